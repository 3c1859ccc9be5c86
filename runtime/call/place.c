/* Decides where kernels find each tensor of a call: where it is, or in memory of the call's own. */
#include "call.h"
#include "families/families.h"

/* Whether each element of an input lies just where the output has the same element. */
static bool in_place(const okl_call_state *call, int input, int output) {
    const okl_tensor *in = call->job.facts.given[input], *out = call->job.facts.given[output];
    const uint64_t size = okl_dtype_size(in->dtype);
    if (okl__names_outputs(call) ? !okl__has(call->steps.nest->in_place[output], input)
                                 : okl__has(call->op->whole | call->job.code->subscripted, input))
        return false;
    if (call->job.code->flags & OKL_CODE_PER_ROW) return false;
    if (call->steps.gradient && call->steps.nest) return false; /* a later pass may read it */
    if (size != okl_dtype_size(out->dtype) ||
        call->extents[input].count != call->extents[output].count)
        return false;
    if (call->job.addresses[input] + (uint64_t)in->offset * size !=
        call->job.addresses[output] + (uint64_t)out->offset * size)
        return false;
    for (int d = 1; d <= in->rank && d <= out->rank; d++) {
        const int64_t length = in->shape[in->rank - d];
        if (length != out->shape[out->rank - d]) return false;
        if (length > 1 && in->strides[in->rank - d] != out->strides[out->rank - d]) return false;
    }
    return true;
}

static bool would_be_overwritten(const okl_call_state *call, int input) {
    const okl_tensor *const *given = call->job.facts.given;
    for (int i = 0; i < call->op->out_count; i++)
        if (!okl__has(call->owned, i) &&
            okl__overlaps(given[input], &call->extents[input], given[i], &call->extents[i]) &&
            !in_place(call, input, i))
            return true;
    return false;
}

static okl_status adopt(okl_call_state *call, int i) {
    call->owned |= 1U << i;
    return okl__place(call->ctx, &call->job, i, &call->own[i]);
}

/* The call's tensors that a pass walks. */
static uint32_t walked_by(const okl_pass *pass) {
    uint32_t views = 0, tensors = 0;
    for (int n = 0; n < pass->code->step_count; n++) views |= pass->code->steps[n].walked;
    for (int i = 0; i < pass->view_count; i++)
        if (okl__has(views, i) && pass->views[i].tensor < OKL_MAX_TENSORS)
            tensors |= 1U << pass->views[i].tensor;
    return tensors;
}

uint32_t okl__tensors_read(const okl_call_state *call) {
    uint32_t read = call->job.code->subscripted;
    if (call->steps.nest) read |= call->steps.nest->single;
    if (okl__names_outputs(call)) return read;
    for (int n = 0; call->steps.nest && n < call->steps.nest->pass_count; n++)
        read |= walked_by(&call->steps.nest->passes[n]);
    for (int n = 0; call->steps.nest && n < call->steps.nest->scratch_count; n++) {
        const okl_scratch *its = &call->steps.nest->scratch[n];
        if (its->lies >= OKL_LIES_FLIPPED && its->of < OKL_MAX_TENSORS) read |= 1U << its->of;
    }
    for (const okl_step *step = call->steps.items; step <= okl__last_step(&call->steps); step++) {
        const okl_family *family = okl__families[step->family];
        read |= step->walked | (family->whole_inputs ? family->whole_inputs(step) : 0);
    }
    return read;
}

/* Of a host tensor. An input whose metadata alone is read needs no memory on the device. */
static bool must_travel(const okl_call_state *call, int i) {
    return call->extents[i].count > 0 &&
           (i < call->op->out_count || okl__has(okl__tensors_read(call), i));
}

static okl_status place(okl_call_state *call, int i) {
    okl_context *ctx = call->ctx;
    const okl_tensor *t = call->job.facts.given[i];
    okl_tensor *own = &call->own[i];
    if (okl__has(call->fresh, i)) {
        const okl_tensor described = *own;
        OKL_TRY(okl_alloc(ctx, own, described.dtype, described.rank, described.shape));
        return adopt(call, i);
    }
    if (okl__is_idle(call)) return OKL_OK;
    const bool is_input = i >= call->op->out_count;
    if (!t->context && ctx->target.dialect) {
        if (!must_travel(call, i)) return OKL_OK;
        const bool is_kept = call->steps.nest && okl__has(call->steps.nest->kept, i);
        OKL_TRY(is_input || is_kept ? okl__upload(ctx, t, &call->extents[i], own)
                                    : okl__alloc_like(ctx, t, own));
        return adopt(call, i);
    }
    if (!is_input || !would_be_overwritten(call, i)) return OKL_OK;
    OKL_TRY(okl__alloc_like(ctx, t, own));
    OKL_TRY(adopt(call, i));
    return okl__copy_aside(ctx, own, t, "an input overlaps an output");
}

/* A call that waits is refused before it has put anything in the graph. */
static okl_status check_capture(const okl_call_state *call) {
    if (!call->ctx->backend->capturing && !okl__keeps(call->ctx)) return OKL_OK;
    for (int i = 0; i < call->job.tensor_count; i++) {
        if (okl__has(call->fresh, i) || call->job.facts.given[i]->context || !must_travel(call, i))
            continue;
        const okl_status status = okl__may_wait(call->ctx, "it is a host tensor");
        return status == OKL_OK ? OKL_OK : okl__blame(call, i, status);
    }
    bool checks = call->steps.items->condition;
    for (int i = 0; call->steps.nest && i < call->steps.nest->pass_count; i++)
        checks |= call->steps.nest->passes[i].code->steps->condition != NULL;
    return checks ? okl__may_wait(call->ctx, "its `require` reads elements") : OKL_OK;
}

okl_status okl__place_tensors(okl_call_state *call) {
    if (!okl__is_idle(call)) OKL_TRY(check_capture(call));
    for (int i = 0; i < call->job.tensor_count; i++) {
        const okl_status status = place(call, i);
        if (status != OKL_OK) return okl__blame(call, i, status);
    }
    return OKL_OK;
}

okl_status okl__fetch_outputs(okl_call_state *call) {
    for (int i = 0; i < call->op->out_count; i++)
        if (okl__has(call->owned & ~call->fresh, i))
            OKL_TRY(okl__download(call->ctx, &call->own[i], call->job.facts.given[i],
                                  &call->extents[i]));
    return OKL_OK;
}
