/* Matrix products for tests: operands in every layout, devices in disguise, and the reference. */
#ifndef SUPPORT_PRODUCTS_H
#define SUPPORT_PRODUCTS_H

#include "tensors.h"

/* Of the last two axes. The padded ones have aligned lines whatever their length; the last has a
 * gap after each element, goes backwards, and starts unaligned. */
typedef enum { BY_ROWS, BY_COLUMNS, PADDED_ROWS, PADDED_COLUMNS, SCATTERED, LAYOUTS } matrix_layout;

/* A host tensor whose memory, gaps included, is all ones: NaN, in a float dtype. */
okl_tensor laid_out(okl_dtype dtype, matrix_layout layout, int rank, const int64_t *shape);
/* The values of a host tensor in such a one. A vector stays as it is. */
okl_tensor copy_laid_out(okl_tensor t, matrix_layout layout);
/* Sets its elements: any bits of an integer, or floats from -1 to 1. Returns `t`. */
okl_tensor with_random_values(okl_tensor t, uint64_t seed);
/* The same with small whole numbers, whose sums are exact. */
okl_tensor with_whole_values(okl_tensor t, uint64_t seed);

/* A small GPU takes the largest tiles at small sizes, and an older one has no TMA. */
typedef enum { AS_IT_IS, SMALL_GPU, OLDER_GPU, GUISES } guise;
/* A context for `device` whose planner sees it in that guise. */
okl_context *in_guise(guise as);
/* Calls an op on copies of the memory under host tensors, outputs first, and copies the outputs'
 * memory back. An input that is the first output is that on the device too. */
bool call_on(okl_context *on, const okl_op *op, const okl_tensor *tensors,
             const okl_scalar *scalars);
static inline bool call_as(guise as, const okl_op *op, const okl_tensor *tensors,
                           const okl_scalar *scalars) {
    return call_on(in_guise(as), op, tensors, scalars);
}

/* A product of m x k by k x n. */
typedef struct {
    guise as;
    okl_dtype dtype;
    int64_t m, k, n;
    matrix_layout a, b, out;
} trial;

/* An element of a product, and the sum of its terms' sizes. Integers wrap at 64 bits. */
typedef struct {
    number value;
    real size;
} exact_sum;
/* Those of the last two axes of a frame that the operands broadcast to, for each batch in turn. */
exact_sum *exact_product(okl_tensor a, okl_tensor b, const okl_tensor *frame);
okl_tensor broadcast_to(okl_tensor t, int rank, const int64_t *shape);

/* Whether `got` is the rounding of a value that is at most `slack` from `wanted`. */
bool within(okl_dtype dtype, real got, real wanted, real slack);
/* The gaps must be as laid_out left them. It spoils the elements. */
void expect_gaps_untouched(okl_tensor out);

#endif
