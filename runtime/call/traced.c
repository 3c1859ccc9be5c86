/* What a trace says of a call of an op. */
#include "call.h"

/* Whether subscripts decide which elements it reaches, and so perhaps only a few. */
static bool is_partial(const okl_call_state *call) {
    const okl_nest *nest = call->steps.nest;
    bool partial = call->job.code->subscripted || (nest && nest->kept);
    for (int i = 0; nest && i < nest->named_count; i++)
        partial |= nest->named[i].rule != OKL_AXES_AGREE;
    return partial;
}

void okl__trace_call(const okl_call_state *call) {
    const int outputs = call->op->out_count;
    const uint32_t read = okl__tensors_read(call);
    for (int i = 0; i < call->job.tensor_count; i++) {
        const okl_tensor *t = okl__has(call->fresh, i) ? &call->own[i] : call->job.facts.given[i];
        okl__trace_tensor(call->ctx, call->op->params[i], t, i < outputs || okl__has(read, i));
    }
    if (is_partial(call)) okl__trace_as_partial(call->ctx);
}
