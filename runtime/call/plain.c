#include "plain.h"

#include "run.h"
#include "table.h"

enum { VECTOR_BYTES = 16 };

static uint64_t first_byte(const okl_call_state *call, int i) {
    return call->job.addresses[i] + (uint64_t)call->extents[i].low * okl__size(&call->job, i);
}

static uint64_t end_byte(const okl_call_state *call, int i) {
    return first_byte(call, i) + (uint64_t)call->extents[i].count * okl__size(&call->job, i);
}

static bool fills_frame(const okl_tensor *t, const okl_tensor *frame) {
    bool same = t->context && t->rank == frame->rank;
    for (int d = 0; same && d < frame->rank; d++)
        same = t->shape[d] == frame->shape[d] && t->strides[d] == frame->strides[d];
    return same;
}

/* Whether a tensor lies apart from an output or, being an input, just where that does. */
static bool spares(const okl_call_state *call, int i, int output) {
    if (call->extents[i].place.space != call->extents[output].place.space) return true;
    const uint64_t first = first_byte(call, i), end = end_byte(call, i);
    const uint64_t out_first = first_byte(call, output), out_end = end_byte(call, output);
    return end <= out_first || out_end <= first ||
           (i >= call->job.out_count && first == out_first && end == out_end);
}

bool okl__is_plain(okl_call_state *call, okl_axes axes) {
    const okl_code *code = call->job.code;
    if (axes || call->fresh || call->op->takes_axes || call->op->whole || code->subscripted ||
        code->index_count || code->condition || !call->ctx->target.dialect)
        return false;
    if (call->extents[0].count == 0 || call->extents[0].count >= OKL_TABLE_FROM) return false;
    okl_facts *facts = &call->job.facts;
    okl__set_row_major(&facts->frame, facts->given[0]->rank, facts->given[0]->shape);
    for (int i = 0; i < call->job.tensor_count; i++) {
        if (!fills_frame(facts->given[i], &facts->frame) || first_byte(call, i) % VECTOR_BYTES)
            return false;
        for (int k = 0; k < i && k < call->job.out_count; k++)
            if (!spares(call, i, k)) return false;
    }
    return true;
}

okl_status okl__run_plain(okl_call_state *call) {
    const okl_job *job = &call->job;
    okl_layout run; /* too large to clear; the dense loop needs no more of it */
    run.count = job->tensor_count;
    run.axes[0].size = call->extents[0].count;
    for (int i = 0; i < run.count; i++) run.starts[i] = call->extents[i].low;
    okl_plan plan;
    okl__plan_dense(&call->ctx->target, job, &run, &plan);
    okl__end_plan(&call->ctx->target, &plan);
    return okl__launch(call->ctx, job, &plan);
}
