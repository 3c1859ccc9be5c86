/* A dry context plans calls for a target as a real one would, but has no memory and runs nothing:
 * it notes each kernel that is asked of it, once. Only one thread may call on it. */
#pragma once

#include "kernel/plan.h"

#include <opkiln/precompile.h>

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

/* Whether every dtype that a caller chooses to get this form is in the mask. Those that the op
 * fixes, or that follow from the others, need not be. */
bool okl__form_is_within(const okl_op *op, const okl_form *form, uint32_t dtypes);

/* Enough kernels for every call of the ops, and for copying and joining tensors of their dtypes. */
okl_status okl__note_ops(okl_context *dry, const okl_op *const *ops, int op_count,
                         const okl_precompile_options *options);

/* What is to be precompiled: ops, okl_sort and okl_topk, or both. */
typedef struct {
    const okl_op *const *ops;
    int op_count;
    bool sorts;
} okl_wanted;

okl_status okl__note_wanted(okl_context *dry, const okl_wanted *wanted,
                            const okl_precompile_options *options);
okl_status okl__precompile(const char *architecture, const okl_wanted *wanted,
                           const okl_precompile_options *options);
