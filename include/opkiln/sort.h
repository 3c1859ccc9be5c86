/* Sorting along an axis. */
#ifndef OPKILN_SORT_H
#define OPKILN_SORT_H

#include <opkiln/core.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Stable, in either direction. NaN is greatest and the zeros are equal, but values keep their bits.
 * Either output may be NULL, or OKL_EMPTY to have it allocated; indices are i64. */
OKL_API okl_status okl_sort(okl_context *ctx, okl_tensor *values, okl_tensor *indices, okl_tensor x,
                            int axis, bool descending);
/* The first k of that order. */
OKL_API okl_status okl_topk(okl_context *ctx, okl_tensor *values, okl_tensor *indices, okl_tensor x,
                            int64_t k, int axis, bool descending);

#ifdef __cplusplus
}
#endif
#endif
