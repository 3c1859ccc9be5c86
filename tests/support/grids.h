/* Tensors of rank 3 for the tests of subscripts. Their values are small whole numbers, so that sums
 * are exact in any order. */
#ifndef SUPPORT_GRIDS_H
#define SUPPORT_GRIDS_H

#include "tensors.h"

/* A context whose planner takes the tiles of a large call on a GPU, however small the call is. */
okl_context *open_as_gpu(void);

/* A shape whose fastest axis, in one of three orders, has a length around those of vectors. */
void draw_grid(int64_t *shape, int order, uint64_t *seed);
/* With its axes in that order, and perhaps flipped or off its alignment. */
okl_tensor new_grid(okl_dtype dtype, const int64_t *shape, int order, uint64_t *seed);

bool grid_holds(const okl_tensor *t, int64_t c, int64_t i, int64_t j);
/* 0 outside it. */
real grid_at(const okl_tensor *t, int64_t c, int64_t i, int64_t j);

#endif
