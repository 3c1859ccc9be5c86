/* A deep product with few tiles is summed in slices of its depth, side by side. One launch leaves
 * their sums in a scratch tensor, and a second adds those up and runs the epilogue. */
#ifndef OKL_SLICES_H
#define OKL_SLICES_H

#include "tiling.h"

/* The depth of a slice, or 0 if the problem is better left whole. */
int64_t okl__slice_depth(const okl_target *target, const okl_problem *p, const okl_tiling *tiling);

typedef struct {
    okl_job job;
    okl_problem slicing, gathering;
} okl_slices;

/* Poses both problems. `sums` starts at `address`, and has a frame of sums for each slice. */
void okl__pose_slices(const okl_problem *p, int64_t depth, const okl_tensor *sums, uint64_t address,
                      okl_slices *slices);

#endif
