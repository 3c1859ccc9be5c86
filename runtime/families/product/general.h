/* The general kernels of a product: a short, fixed list that between them take any problem. They
 * stand in for a tuned kernel that is not in the cache when there is no compiler. */
#ifndef OKL_PRODUCT_GENERAL_H
#define OKL_PRODUCT_GENERAL_H

#include "device/backend.h"
#include "problem.h"

/* The problem needs no splitting, and may be transposed. */
okl_status okl__run_general_product(okl_context *ctx, okl_target *target, okl_problem *p);

/* Launches each of them once, on a dry context. The job's tensors have rank 0. */
okl_status okl__list_general_products(okl_context *ctx, const okl_job *job);

#endif
