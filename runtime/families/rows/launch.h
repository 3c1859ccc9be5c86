/* Launches reduce.j2. */
#ifndef OKL_ROWS_LAUNCH_H
#define OKL_ROWS_LAUNCH_H

#include "shape.h"

/* Runs a job on a device, with the kernel of this shape. */
okl_status okl__run_rows(okl_context *ctx, okl_target *target, const okl_job *job,
                         const okl_rows *rows, okl_row_shape s);

#endif
