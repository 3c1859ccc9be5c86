/* Checks of the tensors that callers pass. */
#pragma once

#include "backend.h"

/* What a check learns of a tensor. */
typedef struct {
    int64_t count;     /* of elements */
    int64_t low, high; /* the lowest and highest element offsets from `data`, if count > 0 */
    okl_place place;   /* of `data` */
} okl_extent;

/* True for OKL_EMPTY, with or without a dtype. */
bool okl__is_empty(const okl_tensor *t);

/* Fails unless `t` is a well-formed view, inside live memory of `ctx` or of the host, and aligned
 * for its dtype. The message leaves it to the caller to name the op and the operand. What reaches
 * no element may be anything: the stride of an axis of size 1, or an empty view's offset. */
okl_status okl__check_tensor(okl_context *ctx, const okl_tensor *t, okl_extent *extent);

/* The number of elements; fails on a bad rank, a negative size, or more than 2^62 bytes. */
okl_status okl__count(okl_dtype dtype, int rank, const int64_t *shape, int64_t *count);

/* Turns `axes` into a mask of bits 0 to rank - 1; fails on an axis that is out of range. */
okl_status okl__resolve_axes(okl_axes axes, int rank, uint32_t *mask);

/* The same checks without a message. Each returns a static string that names the cause, or NULL.
 * okl__layout_fault looks at the descriptor alone, and leaves `extent->place` as it was. */
const char *okl__shape_fault(okl_dtype dtype, int rank, const int64_t *shape, int64_t *count);
const char *okl__layout_fault(const okl_tensor *t, okl_extent *extent);
bool okl__axes_mask(okl_axes axes, int rank, uint32_t *mask);

bool okl__has_shape(const okl_tensor *t, int rank, const int64_t *shape);
static inline bool okl__has_elements(const okl_tensor *t) {
    for (int d = 0; d < t->rank; d++)
        if (t->shape[d] == 0) return false;
    return true;
}
/* A view with axes of size 1 in front, up to that rank. */
okl_tensor okl__in_rank(const okl_tensor *t, int rank);
/* Gives `t` a shape that okl__shape_fault has passed, and row-major strides. */
void okl__set_row_major(okl_tensor *t, int rank, const int64_t *shape);

/* Whether views share memory. "No" is always right; "yes" may stand for "too hard to tell".
 * Both take tensors that okl__check_tensor has passed. */
bool okl__overlaps_itself(const okl_tensor *t);
bool okl__overlaps(const okl_tensor *a, const okl_extent *a_extent, const okl_tensor *b,
                   const okl_extent *b_extent);
