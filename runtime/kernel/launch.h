/* From a plan to a kernel that runs. */
#pragma once

#include "plan.h"

/* All that a kernel's source follows from: what okl__find_kernel gives to okl__kernel. */
typedef struct {
    const okl_target *target;
    const okl_job *job;
    const okl_variant *variant;
} okl_request;

/* One self-contained file for an okl_request, from malloc; NULL if memory ran out. Of the job,
 * only the code, the step, the counts and the dtypes matter. */
char *okl__source(const void *request);

/* Drops unused functions. One starts in column 0 with OKL_FN or OKL_SLOW, after its // comments,
 * and ends with that line or at the next lone brace. It stands before its callers. */
void okl__prune(char *text, size_t length);

/* Finds the kernel of a plan that was made for `target`, and launches it or keeps the launch in a
 * graph. Both may lower the target instead, and yield OKL_PLAN_AGAIN. */
okl_status okl__find_kernel(okl_context *ctx, okl_target *target, const okl_job *job,
                            const okl_plan *plan, okl_kernel **kernel);
okl_status okl__launch(okl_context *ctx, okl_target *target, const okl_job *job,
                       const okl_plan *plan);

/* Returns the status of `attempt`, which plans for `limits` and writes no output until its kernels
 * fit. Each call starts from the device's own limits, so no result depends on earlier calls. */
#define OKL_RETURN_FITTED(ctx, limits, attempt)                                                    \
    for (okl_target limits = (ctx)->target;;) { /* NOLINT(bugprone-macro-parentheses): a name */   \
        const okl_status attempted = (attempt);                                                    \
        if (attempted != OKL_PLAN_AGAIN) return attempted;                                         \
    }
