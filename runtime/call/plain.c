/* The short way for the commonest small call: a per-element op on row-major device tensors of one
 * shape. It has nothing to broadcast, copy or sort. */
#include "call.h"

#include "families/map/map.h"

enum { VECTOR_BYTES = 16 };

static uint64_t first_byte(const okl_call_state *call, int i) {
    return call->job.addresses[i] + (uint64_t)call->extents[i].low * okl__size(&call->job, i);
}

static bool fills_frame(const okl_tensor *t, const okl_tensor *frame) {
    bool same = t->context && t->rank == frame->rank;
    for (int d = 0; same && d < frame->rank; d++)
        same = t->shape[d] == frame->shape[d] && t->strides[d] == frame->strides[d];
    return same;
}

/* Whether a tensor lies apart from an output or, being an input, just where that does. */
static bool spares(const okl_call_state *call, int i, int output) {
    const okl_job *job = &call->job;
    const okl_tensor *const *given = job->facts.given;
    if (!okl__overlaps(given[i], &call->extents[i], given[output], &call->extents[output]))
        return true;
    return i >= job->out_count && first_byte(call, i) == first_byte(call, output) &&
           okl__size(job, i) == okl__size(job, output);
}

bool okl__is_plain(okl_call_state *call, okl_axes axes) {
    const okl_code *code = call->job.code;
    if (axes || call->op->takes_axes || call->fresh || call->steps.nest || call->steps.count > 1 ||
        call->job.step->family != OKL_FAMILY_MAP || call->op->whole || code->subscripted ||
        code->index_count || !call->ctx->target.dialect)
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
    okl_layout run; /* too large to clear */
    run.count = call->job.tensor_count;
    run.axes[0].size = call->extents[0].count;
    for (int i = 0; i < run.count; i++) run.starts[i] = call->extents[i].low;
    return okl__run_dense(call->ctx, &call->job, &run);
}
