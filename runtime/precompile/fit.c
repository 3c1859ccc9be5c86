/* Fits the shapes of a sample call to an op's `require`, by asking it about one size at a time. */
#include "sample.h"

#include "kernel/job.h"

#include <opkiln/indices.h>

enum { LARGEST_GUESS = 1024, MOST_CONDITIONS = 32 };

typedef struct {
    okl_job job;
    okl_tensor *tensors;
    uint32_t open[OKL_MAX_TENSORS]; /* the axes that may change */
    int64_t length;                 /* of the fixed input's last axis */
    const char *met[MOST_CONDITIONS];
    int met_count;
} search;

static bool meets_for_the_first_time(search *s, const char *condition) {
    for (int i = 0; i < s->met_count; i++)
        if (s->met[i] == condition) return false;
    if (s->met_count == MOST_CONDITIONS) return false;
    s->met[s->met_count++] = condition;
    return true;
}

static bool fit(search *s);

static void set_size(const search *s, uint32_t tensors, int axis, int64_t size) {
    for (int i = 0; tensors >> i; i++)
        if (okl__has(tensors, i)) s->tensors[i].shape[axis] = size;
}

/* Tries sizes for an axis of some tensors, in which it has one size. */
static bool vary(search *s, uint32_t tensors, int axis) { /* NOLINT(misc-no-recursion) */
    const int64_t was = s->tensors[__builtin_ctz(tensors)].shape[axis];
    for (int guess = 1; guess <= LARGEST_GUESS; guess++) {
        set_size(s, tensors, axis, guess);
        if (fit(s)) return true;
        set_size(s, tensors, axis, s->length / guess); /* as a number of blocks */
        if (s->length % guess == 0 && fit(s)) return true;
    }
    set_size(s, tensors, axis, was);
    return false;
}

/* Those in which the axis may change too, and has the same size, as blocks and their scales do. */
static uint32_t alike(const search *s, int tensor, int axis) {
    uint32_t found = 0;
    for (int i = 0; i < OKL_MAX_TENSORS; i++)
        if (okl__has(s->open[i], axis) &&
            s->tensors[i].shape[axis] == s->tensors[tensor].shape[axis])
            found |= 1U << i;
    return found;
}

/* Conditions are tested in order, so a size after which another one fails may be a step ahead. */
static bool fit(search *s) { /* NOLINT(misc-no-recursion): once for each condition */
    const char *failed = s->job.code->prepare(&s->job.facts);
    if (!failed) return true;
    if (!meets_for_the_first_time(s, failed)) return false;
    for (int together = 0; together < 2; together++) {
        for (int i = 0; i < OKL_MAX_TENSORS; i++) {
            for (int d = 0; s->open[i] >> d; d++) {
                if (!okl__has(s->open[i], d)) continue;
                const uint32_t tensors = together ? alike(s, i, d) : 1U << i;
                const bool is_new =
                    !together || (tensors != 1U << i && __builtin_ctz(tensors) == i);
                if (is_new && vary(s, tensors, d)) return true;
            }
        }
    }
    return false;
}

void okl__meet_requirements(const okl_op *op, const okl_form *form, int fixed,
                            okl_tensor *tensors) {
    const okl_nest *nest = form->code->nest;
    const int count = op->out_count + op->in_count;
    if (!form->code->prepare || !tensors[fixed].rank) return;
    search s = {
        {.code = form->code}, tensors, .length = tensors[fixed].shape[tensors[fixed].rank - 1]};
    okl__set_dtypes(&s.job, form->dtypes);
    for (int i = 0; i < count; i++) {
        tensors[i].dtype = form->dtypes[i];
        s.job.facts.given[i] = s.job.facts.placed[i] = &tensors[i];
        if (i >= op->out_count && i != fixed) s.open[i] = (1U << tensors[i].rank) - 1;
    }
    for (const okl_named *index = nest->named; index < nest->named + nest->named_count; index++)
        for (int k = 0; k < index->axis_count; k++)
            s.open[index->axes[k].tensor] &= ~(1U << index->axes[k].axis);
    for (int i = 0; i < op->scalar_count; i++)
        s.job.facts.scalars[i] =
            form->dtypes[count + i] < OKL_F8E4M3 ? okl_scalar_i64(1) : okl_scalar_c128(1, 0);
    fit(&s);
}
