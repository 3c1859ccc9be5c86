/* The step of a gradient gives each output a term for every element of the frame. An output that is
 * broadcast against the frame gets their sum: across the step's own rows if it can, and what is
 * then left through scratch memory and the rows family's total. */
#include "call.h"

#include "families/families.h"

#include <stdlib.h>

typedef struct {
    const okl_call_state *call;
    const okl_job *job;
    okl_tensor outputs[OKL_MAX_TENSORS]; /* in the frame's rank */
    uint32_t summed[OKL_MAX_TENSORS];    /* the axes along which each is broadcast */
    okl_tensor terms[OKL_MAX_TENSORS];   /* what the step writes in place of each, if anything */
} summing;

static uint32_t longer_axes(const okl_tensor *t, const okl_tensor *than) {
    uint32_t axes = 0;
    for (int d = 0; d < t->rank; d++) axes |= (uint32_t)(t->shape[d] != than->shape[d]) << d;
    return axes;
}

static int64_t count_along(const okl_tensor *t, uint32_t axes) {
    int64_t count = 1;
    for (int d = 0; d < t->rank; d++) count *= okl__has(axes, d) ? t->shape[d] : 1;
    return count;
}

static void begin_total(okl_job *sum, okl_dtype to, okl_dtype from) {
    *sum = (okl_job){.facts = {.dtypes = {to, from}}};
    okl__take_own_op(sum, okl__families[OKL_FAMILY_ROWS]->total, okl__compute_type(from));
}

okl_status okl__add_up(const okl_call_state *call, const okl_tensor *to, const okl_tensor *from) {
    const okl_tensor padded = okl__in_rank(to, from->rank);
    okl_job sum;
    begin_total(&sum, to->dtype, from->dtype);
    okl__set_row_major(&sum.facts.frame, from->rank, from->shape);
    sum.facts.reduced = longer_axes(from, &padded);
    sum.facts.row_length = count_along(from, sum.facts.reduced);
    OKL_TRY(okl__place(call->ctx, &sum, 0, &padded));
    OKL_TRY(okl__place(call->ctx, &sum, 1, from));
    return okl__run_step(call, &sum);
}

/* As the totals of empty rows, which read nothing. */
okl_status okl__clear(const okl_call_state *call, const okl_tensor *t) {
    okl_job sum;
    begin_total(&sum, t->dtype, okl__compute_type(t->dtype));
    okl__set_row_major(&sum.facts.frame, t->rank, t->shape);
    for (int i = 0; i < 2; i++) OKL_TRY(okl__place(call->ctx, &sum, i, t));
    return okl__has_elements(t) ? okl__run_step(call, &sum) : OKL_OK;
}

/* The outputs that are summed along all of these axes. */
static uint32_t summed_along(const summing *s, uint32_t axes) {
    uint32_t outputs = 0;
    for (int i = 0; axes && i < s->job->out_count; i++)
        outputs |= (uint32_t)((s->summed[i] & axes) == axes) << i;
    return outputs;
}

/* The axes that tell the step's rows apart. A per-element step has no rows of its own, and takes
 * those that serve the most outputs. */
static uint32_t axes_across(const summing *s) {
    const okl_facts *facts = &s->job->facts;
    uint32_t best = 0;
    for (int d = 0; s->job->step->family == OKL_FAMILY_ROWS && d < facts->frame.rank; d++)
        best |= (uint32_t)(facts->frame.shape[d] > 1 && !okl__has(facts->reduced, d)) << d;
    for (int i = 0; s->job->step->family == OKL_FAMILY_MAP && i < s->job->out_count; i++)
        if (__builtin_popcount(summed_along(s, s->summed[i])) >
            __builtin_popcount(summed_along(s, best)))
            best = s->summed[i];
    return summed_along(s, best) ? best : 0;
}

/* Gives a job a copy of its step, as one of rows in which these outputs are summed across them. */
static void sum_across(okl_job *job, okl_step *step, uint32_t outputs) {
    static const okl_row_slot unused = {OKL_ROW_ADD, OKL_F32, 0}; /* a struct may not be empty */
    *step = *job->step;
    if (step->family == OKL_FAMILY_MAP) step->row_slot_count = 1, step->row_slots = &unused;
    step->family = OKL_FAMILY_ROWS;
    step->across = outputs;
    step->joined = NULL;
    job->step = step;
}

static okl_status make_terms(summing *s, okl_job *job, int i, uint32_t gone) {
    const okl_tensor *frame = &job->facts.frame;
    int64_t shape[OKL_MAX_RANK];
    for (int d = 0; d < frame->rank; d++) shape[d] = okl__has(gone, d) ? 1 : frame->shape[d];
    job->facts.dtypes[i] = okl__slot_type(job, i);
    const okl_status status =
        okl_alloc(s->call->ctx, &s->terms[i], job->facts.dtypes[i], frame->rank, shape);
    if (status == OKL_OK) return okl__place(s->call->ctx, job, i, &s->terms[i]);
    return OKL_FAIL(status, "scratch of shape %s: %s", okl__list_text(frame->rank, shape).text,
                    okl_last_error());
}

/* With `widens`, every output is written in its compute type. */
static okl_status write_terms(summing *s, uint32_t across, bool widens) {
    okl_job job = *s->job;
    okl_step step;
    const uint32_t outputs = summed_along(s, across);
    for (int i = 0; i < job.out_count; i++) {
        const uint32_t gone = okl__has(outputs, i) ? across : 0;
        job.facts.placed[i] = &s->outputs[i];
        if (s->summed[i] != gone || (widens && !okl__is_as_slot(&job, i)))
            OKL_TRY(make_terms(s, &job, i, gone));
    }
    if (outputs) {
        job.facts.reduced = ((1U << job.facts.frame.rank) - 1) & ~across;
        job.facts.row_length = count_along(&job.facts.frame, ~across);
        sum_across(&job, &step, outputs);
    }
    return okl__run_step(s->call, &job);
}

static okl_status attempt(summing *s, uint32_t across, bool widens) {
    for (int i = 0; i < s->job->out_count; i++) s->terms[i] = (okl_tensor)OKL_EMPTY;
    okl_status status = write_terms(s, across, widens);
    for (int i = 0; i < s->job->out_count; i++) {
        if (status == OKL_OK && !okl__is_empty(&s->terms[i]))
            status = okl__add_up(s->call, &s->outputs[i], &s->terms[i]);
        okl_free(&s->terms[i]);
    }
    return status;
}

okl_status okl__run_summed(const okl_call_state *call, okl_job *job) {
    const okl_tensor *frame = &job->facts.frame;
    if (!okl__has_elements(frame)) {
        for (int i = 0; i < job->out_count; i++) OKL_TRY(okl__clear(call, job->facts.placed[i]));
        return OKL_OK;
    }
    bool as_is = true;
    for (int i = 0; i < job->out_count; i++)
        as_is &= okl__has_shape(job->facts.placed[i], frame->rank, frame->shape);
    if (as_is) return okl__run_step(call, job);
    summing *s = calloc(1, sizeof *s); /* the steps below it need the stack */
    if (!s) return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory for a gradient's sums");
    s->call = call, s->job = job;
    for (int i = 0; i < job->out_count; i++) {
        s->outputs[i] = okl__in_rank(job->facts.placed[i], frame->rank);
        s->summed[i] = longer_axes(frame, &s->outputs[i]);
    }
    okl_status status = attempt(s, axes_across(s), false);
    /* A precompiled cache cannot have kernels for each set of outputs that may be summed. */
    if (status == OKL_ERROR_NO_DEVICE) status = attempt(s, 0, true);
    free(s);
    return status;
}

okl_status okl__list_total(okl_context *dry, okl_dtype to, okl_dtype from) {
    static const okl_tensor point = {.rank = 0};
    okl_job sum;
    begin_total(&sum, to, from);
    sum.facts.placed[0] = sum.facts.placed[1] = &point;
    return okl__families[OKL_FAMILY_ROWS]->list(dry, &sum);
}

okl_status okl__list_summed(okl_context *dry, const okl_job *job, uint32_t usual) {
    okl_job other = *job;
    okl_step step;
    for (int i = 0; i < job->out_count; i++) {
        other.facts.dtypes[i] = okl__slot_type(job, i);
        OKL_TRY(okl__list_total(dry, job->facts.dtypes[i], other.facts.dtypes[i]));
    }
    OKL_TRY(okl__families[job->step->family]->list(dry, &other));
    if (!usual || job->step->family != OKL_FAMILY_ROWS) return OKL_OK;
    other = *job;
    sum_across(&other, &step, usual);
    return okl__families[OKL_FAMILY_ROWS]->list(dry, &other);
}
