/* The cpu's innermost loops of a scatter: how values of a compute type meet elements or sums. */
#pragma once

#include "scatter.h"

/* Value j goes to element places[j] of `out`, unless that is OKL_NOWHERE; with no places, to j. */
typedef void okl_write_fn(void *out, const int64_t *places, const void *values, int count);
okl_write_fn *okl__writer(okl_dtype dtype, okl_write write);

/* Running sums. Those of floats have twice their precision, so that a long one does not stall. */
typedef struct {
    int size;
    void (*clear)(void *sums, int64_t count);
    /* Value j goes to the sum whose key is that of places[j]; with no places, to sum j. */
    void (*add)(void *sums, const okl_grid *grid, const int64_t *places, const void *values,
                int count);
    void (*join)(void *sums, const void *more, int64_t count);
    void (*finish)(void *values, const void *sums, int count);
} okl_summer;

enum { OKL_LARGEST_SUM = 32 };
const okl_summer *okl__summer(okl_dtype compute_type);
