/* A context's compiled kernels: in memory, else from the disk cache, else compiled. */
#pragma once

#include "backend.h"

#include <pthread.h>
#include <stdatomic.h>

/* Stands for one source text within a context. */
typedef struct {
    uint64_t words[3];
} okl_kernel_key;

struct okl_kernel {
    okl_kernel_key key;
    okl_kernel *next;
    _Atomic bool ready;
    pthread_mutex_t lock; /* held to build it; afterwards the back end's */
    okl_cache_entry entry;
    _Atomic(void *) memo; /* NULL, or a buffer from `alloc` that is released with the kernel */
    char *absence; /* why it is neither in the cache nor to be compiled, once that is known */

    /* The back end's. */
    void *module, *function;
    int static_shared_bytes, max_group;
    uint64_t grids;              /* a bit for each magnitude of grid that it has been launched on */
    _Atomic int max_cluster;     /* 0 until it has been asked */
    _Atomic bool has_all_shared; /* it may take all of a group's local memory */
};

/* Returns the source, from malloc, or NULL if memory ran out. */
typedef char *okl_source_fn(const void *request);

/* Finds the kernel, which lives as long as the context. `source` is called only if the kernel is
 * not in memory; a kernel that is there costs no allocation. OKL_ERROR_NO_DEVICE means that the
 * cache lacks it and there is no compiler; the context does not look for it again. */
okl_status okl__kernel(okl_context *ctx, okl_kernel_key key, okl_source_fn *source,
                       const void *request, okl_kernel **kernel);

/* Whether the disk cache is waiting for this kernel's image. */
bool okl__wants_image(const okl_kernel *kernel);
/* Hands it over and frees it. An empty image means that there will be none. */
void okl__save_kernel(okl_kernel *kernel, okl_blob image);

okl_status okl__open_kernels(okl_context *ctx);
void okl__close_kernels(okl_context *ctx);
