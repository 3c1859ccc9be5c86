/* The copies that the runtime makes for itself. */
#ifndef OKL_MOVES_H
#define OKL_MOVES_H

#include "kernel/job.h"

/* The job that copies the bits of one tensor to another of its shape. It points at both. */
okl_status okl__make_move(okl_context *ctx, const okl_tensor *to, const okl_tensor *from,
                          okl_job *job);

/* Copies between tensors of one shape that do not overlap, both on the device or both not. */
okl_status okl__move(okl_context *ctx, const okl_tensor *to, const okl_tensor *from);

#endif
