/* What a family of kernels provides. */
#pragma once

#include "device/backend.h"
#include "job.h"

#include <stdio.h>

/* A call of any op, made up from a few sizes. */
typedef struct {
    int rank;
    int64_t shape[OKL_MAX_RANK]; /* of the frame; for a product, batch axes and then M, K, N */
    okl_axes axes;
    bool lean;           /* plain inputs but the first have only the last axis, as weights do */
    uint32_t transposed; /* the tensors, outputs first, whose last two axes are swapped in memory */
} okl_sample_call;

typedef void okl_sample_fn(void *sampler, okl_sample_call sample);

typedef struct okl_family {
    /* Both write the outputs, which are not empty. The first plans kernels and launches them. */
    okl_status (*run)(okl_context *ctx, const okl_job *job);
    okl_status (*run_on_cpu)(okl_context *ctx, const okl_job *job);
    /* Asks a dry context for enough kernels to run the step on any tensors. These have rank 0. */
    okl_status (*list)(okl_context *dry, const okl_job *job);

    /* The rest may be NULL. This hands over the calls whose tuned kernels are worth having. */
    void (*list_usual)(const okl_step *step, okl_sample_fn *take, void *sampler);
    /* For whole inputs that shape the frame: what they make, its name, and which they are. */
    okl_status (*shape)(const okl_job *job, const char *const *params, okl_tensor *made);
    const char *made_name;
    uint32_t (*whole_inputs)(const okl_step *step);
    /* What it adds to the roles and placeholders of templates/loop.j2. `spell` says if it did. */
    bool (*has_role)(const okl_job *job, int role, int slot);
    bool (*spell)(FILE *out, const okl_job *job, char letter, int slot);
    /* The job's views of an input that is better read from a copy with the `wanted` strides, or 0.
     */
    uint32_t (*repacks)(const okl_target *target, const okl_job *job, okl_tensor *wanted);
    /* The ops of its own that the call of a gradient runs. */
    const okl_op *total, *times, *times_plus;
} okl_family;
