/* What the files of the CUDA back end share: devices and contexts. */
#pragma once

#include "cuda_api.h"
#include "device/context.h"
#include "nvrtc.h"

enum { OKL_DEPENDENT_LAUNCH_ARCH = 90 };

typedef struct {
    okl_cu_context context;
    int ordinal, device, arch, driver_version;
    bool owns_stream;
    _Atomic uint64_t peers;       /* the ordinals whose memory it has asked to reach */
    struct okl_cuda_timer *timer; /* NULL unless the context is traced */
} okl_cuda_state;

extern okl_driver okl__cuda_driver;
extern const okl_cross_compiler okl__cuda_cross;

/* A typical GPU of an architecture, 90 for compute capability 9.0. It needs no driver. */
okl_target okl__cuda_target(int arch);

okl_status okl__cuda_open(okl_context *ctx, int ordinal, void *const *native);
void okl__cuda_close(okl_context *ctx);

/* Turns a driver's result into a status and a message. `doing` reads as "launching a kernel". */
okl_status okl__cuda_status(okl_context *ctx, unsigned result, const char *doing);

/* Makes the device's context current until okl__cuda_leave. Returns the driver's result. */
static inline unsigned okl__cuda_enter(const okl_context *ctx, bool *pushed) {
    const okl_cuda_state *state = ctx->state;
    okl_cu_context current = NULL;
    unsigned result = okl__cu.current_context(&current);
    *pushed = false;
    if (result || current == state->context) return result;
    result = okl__cu.push_context(state->context);
    *pushed = result == 0;
    return result;
}

static inline void okl__cuda_leave(bool pushed) {
    okl_cu_context popped;
    if (pushed) okl__cu.pop_context(&popped);
}

/* A visit for calls that stay off the stream. Unless the thread's capture mode is relaxed, they
 * would spoil a graph that the app is capturing, even on another stream. */
typedef struct {
    bool pushed, relaxed;
    unsigned mode;
} okl_cuda_errand;

static inline unsigned okl__cuda_begin_errand(okl_context *ctx, okl_cuda_errand *e) {
    *e = (okl_cuda_errand){.mode = OKL_CU_STREAM_CAPTURE_MODE_RELAXED};
    const unsigned result = okl__cuda_enter(ctx, &e->pushed);
    e->relaxed = !result && okl__cu.swap_capture_mode(&e->mode) == 0;
    return result;
}

static inline void okl__cuda_end_errand(okl_cuda_errand *e) {
    if (e->relaxed) okl__cu.swap_capture_mode(&e->mode);
    okl__cuda_leave(e->pushed);
}

/* cuda.c. A `stamp` is 0, or the place for one; see cuda_timer.c. */
okl_status okl__cuda_find_nvrtc(const okl_context *ctx, const okl_nvrtc **nvrtc);
unsigned okl__cuda_enqueue(okl_context *ctx, okl_cu_config config, uint32_t cluster,
                           okl_cu_function function, void **params);
okl_status okl__cuda_launch(okl_context *ctx, okl_kernel *kernel, const okl_launch *run,
                            okl_cu_pointer stamp);
okl_status okl__cuda_launch_graph(okl_context *ctx, void *native);

/* cuda_peer.c */
okl_status okl__cuda_fetch(okl_context *ctx, void *to, okl_context *other, const void *from,
                           size_t bytes, okl_cu_pointer stamp);

/* cuda_timer.c. The first queues a marker that makes a stamp. */
unsigned okl__cuda_stamp(okl_context *ctx, okl_cu_stream stream, okl_cu_pointer place);
okl_cu_pointer okl__cuda_graph_stamp(const okl_context *ctx, int64_t node);
extern const okl_timer okl__cuda_timer;
