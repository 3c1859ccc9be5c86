/* A dry context plans calls for a target as a real one would, but has no memory and runs nothing:
 * it notes each kernel that is asked of it, once. Only one thread may call on it. */
#ifndef OKL_DRY_H
#define OKL_DRY_H

#include "kernel/plan.h"

/* A kernel, as far as its source goes. */
typedef struct {
    const okl_code *code;
    okl_step step;
    int out_count, tensor_count;
    uint8_t dtypes[OKL_MAX_DTYPES];
    okl_variant variant;
} okl_noted;

okl_status okl__open_dry(okl_context **ctx, const okl_target *target);

/* The kernels so far, in the order of their first use. The list lasts until the next call. */
const okl_noted *okl__noted(const okl_context *ctx, int64_t *count);

/* From malloc; NULL if memory ran out. Any thread may ask. */
char *okl__noted_source(const okl_context *ctx, const okl_noted *kernel);

#endif
