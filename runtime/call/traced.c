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

/* The most elements of an input that one element of the frame reads, if the op is a plain gather:
 * one step that reads it in no loop. Otherwise 0. */
static int64_t reads_of(const okl_call_state *call, int input) {
    const okl_nest *nest = call->steps.nest;
    const okl_step *step = okl__last_step(&call->steps);
    if (call->steps.gradient || (nest && nest->pass_count != 1)) return 0;
    /* A map does not list its reads, but each costs an instruction. */
    if (!nest && step->family == OKL_FAMILY_MAP && !(call->job.code->flags & OKL_CODE_RECURS))
        return step->map.cost;
    if (step->family != OKL_FAMILY_WINDOW || !step->window) return 0;
    int64_t reads = 0;
    for (int i = 0; i < step->window->site_count; i++) {
        const okl_site *site = &step->window->sites[i];
        if ((nest ? nest->passes->views[site->tensor].tensor : site->tensor) != input) continue;
        if (site->within) return 0;
        reads += site->reads;
    }
    return reads;
}

static int64_t bytes_read(const okl_call_state *call, int input, const okl_tensor *out) {
    const okl_tensor *t = call->job.facts.given[input];
    if (!okl__has(okl__tensors_read(call), input)) return 0;
    /* Such a frame has no more elements than its first output. */
    double gathered = (double)reads_of(call, input) * (double)okl_dtype_size(t->dtype);
    for (int d = 0; d < out->rank; d++) gathered *= (double)out->shape[d];
    const int64_t bytes = okl__view_bytes(t);
    return gathered > 0 && gathered < (double)bytes ? (int64_t)gathered : bytes;
}

static const okl_tensor *tensor_of(const okl_call_state *call, int i) {
    return okl__has(call->fresh, i) ? &call->own[i] : call->job.facts.given[i];
}

void okl__trace_call(const okl_call_state *call) {
    for (int i = 0; i < call->job.tensor_count; i++) {
        const okl_tensor *t = tensor_of(call, i);
        okl__trace_tensor(call->ctx, call->op->params[i], t,
                          i < call->op->out_count ? okl__view_bytes(t)
                                                  : bytes_read(call, i, tensor_of(call, 0)));
    }
    if (is_partial(call)) okl__trace_as_partial(call->ctx);
}
