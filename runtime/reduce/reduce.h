/* Ops that hold reducers. */
#ifndef OKL_REDUCE_H
#define OKL_REDUCE_H

#include "shape.h"

/* Writes the outputs, which are not empty, on any back end. The rows may be. */
okl_status okl__run_reduction(okl_context *ctx, const okl_job *job);
/* Runs it on a device, with the kernel of this shape. */
okl_status okl__run_rows(okl_context *ctx, okl_target *target, const okl_job *job,
                         const okl_rows *rows, okl_row_shape s);

#endif
