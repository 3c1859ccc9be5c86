/* The general kernels of a reducing op: a short, fixed list that between them take any rows. They
 * stand in for a tuned kernel that is not in the cache when there is no compiler. */
#ifndef OKL_ROWS_GENERAL_H
#define OKL_ROWS_GENERAL_H

#include "shape.h"

okl_status okl__run_general_rows(okl_context *ctx, okl_target *target, const okl_job *job,
                                 const okl_rows *rows);

/* Launches each of them once, on a dry context. The job's tensors have rank 0. */
okl_status okl__list_general_rows(okl_context *ctx, const okl_job *job);

#endif
