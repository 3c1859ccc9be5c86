/* Filling a kernel cache ahead of time, so that a deployed app needs no NVRTC. */
#ifndef OPKILN_PRECOMPILE_H
#define OPKILN_PRECOMPILE_H

#include <opkiln/op.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Zero it, then set what differs. */
typedef struct {
    const char *folder; /* NULL for the cache that this process uses */
    uint32_t dtypes;    /* 1 << OKL_F32 | 1 << OKL_BF16, say; 0 for all */
    bool minimal;       /* leaves out the tuned kernels of reducers and matmul */
    /* Called at the start and after each kernel: from any thread, but from one at a time.
     * Returning false ends the run, with OKL_ERROR_VALUE, once the kernels in hand are written. */
    bool (*progress)(void *user, int64_t done, int64_t total);
    void *user;
    uint64_t reserved[4]; /* 0 */
} okl_precompile_options;

/* Compiles enough kernels for every call of these ops on a CUDA architecture, such as "sm_90". It
 * needs NVRTC but no GPU, uses every core unless OPKILN_THREADS is set, and skips what the cache
 * has. `options` may be NULL. */
OKL_API okl_status okl_precompile(const char *architecture, const okl_op *const *ops, int op_count,
                                  const okl_precompile_options *options);
/* The same for every call of okl_sort and okl_topk. */
OKL_API okl_status okl_precompile_sorts(const char *architecture,
                                        const okl_precompile_options *options);

#ifdef __cplusplus
}
#endif
#endif
