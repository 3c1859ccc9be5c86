/* The steps of a form, whichever release generated it. */
#pragma once

#include "kernel/job.h"

#include <opkiln/indices.h>

/* `items` may point into it, so it is not to be copied. */
typedef struct {
    const okl_step *items;
    int count;
    const okl_nest *nest;         /* NULL, or the passes; the items are then those of the last */
    const okl_gradient *gradient; /* with a matmul or no pass, one item stands for the op's step */
    okl_step upgraded[2];
} okl_steps;

void okl__find_steps(const okl_op *op, const okl_form *form, okl_steps *steps);

/* The inputs for which an i32 tensor does as well as an i64 one. */
uint32_t okl__takes_i32(const okl_op *op);

/* The one that writes the outputs. */
static inline const okl_step *okl__last_step(const okl_steps *steps) {
    return &steps->items[steps->count - 1];
}

/* Whether the step of a gradient, or of one of its passes, writes terms that may need summing. */
static inline bool okl__gives_terms(const okl_job *job, const okl_pass *pass) {
    if (job->step->condition || job->code->flags & OKL_CODE_PER_ROW) return false;
    return !pass || (pass->frame.rank < 0 && pass->views->kind == OKL_VIEW_WHOLE);
}

/* Gives a job the code of a pass. `whole` holds the call's dtypes, and may be the job's own. */
static inline void okl__take_pass(okl_job *job, const okl_pass *pass, const uint8_t *whole) {
    uint8_t dtypes[OKL_MAX_DTYPES];
    for (int i = 0; i < pass->code->dtype_count; i++) dtypes[i] = whole[pass->dtypes[i]];
    job->code = pass->code;
    job->out_count = pass->out_count;
    job->tensor_count = pass->view_count;
    okl__set_dtypes(job, dtypes);
}

static inline void okl__take_step(okl_job *job, const okl_steps *steps, int n) {
    job->step = &steps->items[n];
    job->step_number = n;
}
