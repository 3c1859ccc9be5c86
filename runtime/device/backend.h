/* What a back end provides. Checks, planning, the pool and the kernel cache lie above it. */
#pragma once

#include "cache.h"

/* All that planning and source assembly may know of a device. */
typedef struct {
    const char *dialect; /* "cuda" or "opencl"; NULL where ops run as compiled C */
    int ptx; /* 90 for compute capability 9.0 if inline PTX works. Planners never ask, and templates
              * only through templates/capabilities.j2. */
    int warp;         /* threads that can swap values in registers; 1 if none can */
    int units;        /* multiprocessors, or cores */
    int max_group;    /* work-items in a group */
    int max_cluster;  /* groups that can reach each other's local memory; 0 for no clusters */
    int shared_bytes; /* the most local memory that a group can be given */
    int param_bytes;  /* the most that a kernel takes by value; 0 if a buffer does better */
    int whole_bytes; /* the widest plain access that stays whole when threads race; 0 if none may */
    int64_t round_bytes; /* the scratch memory for a round of passes; the context sets it */
    bool long_atomics;   /* it can add, and compare and swap, 64 bits */
    bool gpu;            /* it runs best with many small threads */
    bool flat;         /* buffers are addresses in one space, so one can be reached from another */
    bool matrix_units; /* a warp can multiply fragments of f16, bf16 and f64 */
    bool tensor_maps;  /* it has Hopper's TMA and wgmma, and the back end has map_tensor */
    bool few_rounds;   /* as llvmpipe does, it ends a thread's loops after 65,535 rounds in all */
    bool progress;     /* a group that has started goes on running while later ones wait for it */
    bool stamps;       /* kernels are built to note the time, for the back end's timer */
    bool fp64, subnormals, exact_division;
} okl_target;

/* A kernel may have lower limits than its device. This status, which no app sees, says that a
 * launch would pass one, and that the target has been lowered to it. */
#define OKL_PLAN_AGAIN ((okl_status)0x100)

/* Lowers a target's `limit` to what is `allowed` if more was `asked`, and says whether it did. */
static inline bool okl__lower(int *limit, uint32_t asked, int allowed) {
    const bool lowers = (int64_t)asked > allowed && *limit > allowed;
    if (lowers) *limit = allowed;
    return lowers;
}

enum { OKL_MAX_BUFFERS = 64, OKL_MAX_WORDS = 1200 };

/* One run of a kernel on a one-dimensional grid. Every kernel is called `okl_kernel`. It takes the
 * buffers, then the words as one struct by value, then (OpenCL, if shared_bytes) a local pointer.
 * Where okl__words_by_value says no, it takes a global pointer to the words in their place. With
 * no words it takes neither. */
typedef struct {
    uint32_t groups, group_size; /* both at least 1 */
    uint32_t shared_bytes;
    uint32_t cluster; /* CUDA 9.0 on: groups in a cluster; 0 for none */
    int buffer_count, word_count;
    void *buffers[OKL_MAX_BUFFERS]; /* the `data` of device tensors; NULL for one never touched */
    uint64_t words[OKL_MAX_WORDS];
} okl_launch;

static inline bool okl__words_by_value(const okl_target *target, int buffers, int words) {
    return (buffers + words + 1) * 8 <= target->param_bytes;
}

/* Where memory lies. Two buffers can share bytes only if their spaces are equal, and `start` is as
 * aligned as the address that a kernel sees, up to 16 bytes. Host memory is in the NULL space. */
typedef struct {
    const void *space;
    uint64_t start;
} okl_place;

/* A tensor of 8- or 16-bit elements that TMA copies box by box, into lines of 128 swizzled bytes,
 * with zeros for what lies outside it. Axes go fastest first; `strides` are in bytes, from axis 1
 * on. */
typedef struct {
    uint64_t address, sizes[5], strides[4];
    uint32_t box[5], element_size;
} okl_boxes;

typedef struct {
    _Alignas(128) uint64_t opaque[16];
} okl_tensor_map;

typedef struct okl_kernel okl_kernel;
struct okl_work;

/* Compiles for a device that need not be present. */
typedef struct {
    /* A typical device of an architecture, such as "sm_90"; false if the name is not its own. */
    bool (*describe)(const char *architecture, okl_target *target);
    okl_status (*check)(const okl_target *target); /* fails if no compiler here has it */
    okl_cache_target (*cache_target)(const okl_target *target);
    okl_status (*compile)(const okl_target *target, const char *source, okl_blob *image);
} okl_cross_compiler;

/* Nanoseconds by the device's clock, whatever its origin: when a piece of work could have started
 * but for the one before it, when it did start, and when it ended. */
typedef struct {
    int64_t ready, start, end;
} okl_times;

typedef enum { OKL_TIMED, OKL_NOT_YET, OKL_UNTIMED } okl_timing;

enum { OKL_MOST_TIMED = 1 << 17 }; /* kernels in a graph, and about as many that wait to be read */

/* What a trace needs to time a device. The functions that queue work are the back end's of those
 * names, but also give a ticket; a graph's launches get that one and the next ones. They are never
 * called in the app's capture. Nothing may wait for the device. */
typedef struct {
    okl_status (*open)(okl_context *ctx); /* if it fails, the trace has no device times */
    okl_status (*launch)(okl_context *ctx, okl_kernel *kernel, const okl_launch *launch,
                         uint64_t *ticket);
    okl_timing (*read)(okl_context *ctx, uint64_t ticket, okl_times *times);
    /* The rest may be NULL, the last two where the back end's are. */
    void (*forget)(uint64_t ticket);
    void (*close)(okl_context *ctx);
    okl_status (*launch_graph)(okl_context *ctx, void *native, int launches, uint64_t *ticket);
    okl_status (*fetch)(okl_context *ctx, void *to, okl_context *other, const void *from,
                        size_t bytes, uint64_t *ticket);
} okl_timer;

/* Every function may be called from several threads at once. */
typedef struct okl_backend {
    const char *name;
    size_t state_bytes;        /* of ctx->state, which `open` finds zeroed */
    struct okl_driver *driver; /* see backends/driver.h; NULL for the host */
    /* Sets up `ctx` on the app's stream or queue at `native`, or on a new one if that is NULL. */
    okl_status (*open)(okl_context *ctx, int device, void *const *native);
    okl_status (*alloc)(okl_context *ctx, size_t bytes, void **data);
    void (*release)(okl_context *ctx, void *data);
    /* Finds, and as far as the driver allows checks, `bytes` of memory borrowed from the app. It is
     * NULL where the target is flat. */
    okl_status (*locate)(okl_context *ctx, void *data, size_t bytes, okl_place *place);
    /* Both run in order with the launches, and are done with `host` when they return. */
    okl_status (*upload)(okl_context *ctx, void *data, size_t at, const void *host, size_t bytes);
    okl_status (*download)(okl_context *ctx, void *host, void *data, size_t at, size_t bytes);
    okl_status (*launch)(okl_context *ctx, okl_kernel *kernel, const okl_launch *launch);
    okl_status (*sync)(okl_context *ctx);

    /* These fill in `kernel`, or leave nothing to unload. `compile` also gives the image to cache,
     * or leaves it empty and calls okl__save_kernel later. Like `launch`, they are NULL on cpu. */
    okl_status (*compile)(okl_context *ctx, okl_kernel *kernel, const char *source,
                          okl_blob *image);
    okl_status (*load)(okl_context *ctx, okl_kernel *kernel, okl_blob image);
    void (*unload)(okl_context *ctx, okl_kernel *kernel);

    /* The rest may be NULL. `fit` yields OKL_PLAN_AGAIN if the kernel cannot take the launch. */
    okl_status (*fit)(okl_context *ctx, okl_kernel *kernel, const okl_launch *launch,
                      okl_target *target);
    void (*close)(okl_context *ctx);                /* also undoes an `open` that failed */
    okl_status (*check_compiler)(okl_context *ctx); /* fails if no kernel could ever be had */
    const char *(*wrap_fault)(okl_context *ctx, void *data, size_t bytes); /* for okl_wrap */
    bool (*capturing)(okl_context *ctx); /* the app is capturing the launches in a graph */
    void (*settle)(okl_context *ctx);    /* waits until released memory is free, if that is safe */
    okl_status (*map_tensor)(okl_context *ctx, const okl_boxes *boxes, okl_tensor_map *map);
    /* Makes a list of launches into one, for okl_replay. Without these, each is launched again. */
    okl_status (*make_graph)(okl_context *ctx, const struct okl_work *list, void **native);
    okl_status (*launch_graph)(okl_context *ctx, void *native);
    void (*free_graph)(okl_context *ctx, void *native); /* it may still be running */
    /* Copies between addresses, from another context of this flat back end. It comes after the
     * earlier work of both, and before their later work. */
    okl_status (*fetch)(okl_context *ctx, void *to, okl_context *other, const void *from,
                        size_t bytes);
    const okl_timer *timer;
    /* Takes the place of finding or building a kernel, given the `request` of okl__kernel. */
    okl_status (*note)(okl_context *ctx, const void *request);
    const okl_cross_compiler *cross;
} okl_backend;
