/* Matrix products on the cpu back end. */
#ifndef OKL_MULTIPLY_H
#define OKL_MULTIPLY_H

#include "problem.h"

/* It fails only for want of memory for the threads' panels, before anything is written. */
okl_status okl__cpu_product(okl_context *ctx, okl_problem *p);

#endif
