/* An op's `require`, and what is said when it fails. */
#include "base/text.h"
#include "call.h"
#include "families/map/map.h"
#include "kernel/block.h"

#include <inttypes.h>
#include <string.h>

static void append_scalars(const okl_call_state *call, okl_text *text) {
    for (int i = 0; i < call->op->scalar_count; i++) {
        okl__say(text, ", %s = ", call->op->params[call->job.tensor_count + i]);
        okl__say_scalar(text, call->job.facts.scalars[i], false);
    }
}

static void append_shapes(const okl_call_state *call, uint32_t tensors, okl_text *text) {
    for (int i = 0; i < call->job.tensor_count; i++) {
        const okl_tensor *t = call->job.facts.given[i];
        if (okl__has(tensors, i))
            okl__say(text, ", '%s' has shape %s", call->op->params[i],
                     okl__list_text(t->rank, t->shape).text);
    }
}

/* The rest of the metadata, if the condition speaks of it. */
static void append_layouts(const okl_call_state *call, const char *condition, okl_text *text) {
    for (int i = 0; i < call->job.tensor_count; i++) {
        const okl_tensor *t = call->job.facts.given[i];
        if (strstr(condition, "stride("))
            okl__say(text, ", '%s' has strides %s", call->op->params[i],
                     okl__list_text(t->rank, t->strides).text);
        if (strstr(condition, "buffer_len("))
            okl__say(text, ", buffer_len(%s) = %zu", call->op->params[i],
                     t->bytes / okl_dtype_size(t->dtype));
    }
}

okl_status okl__prepare(okl_call_state *call) {
    const char *failed = call->job.code->prepare ? call->job.code->prepare(&call->job.facts) : NULL;
    if (!failed) return OKL_OK;
    okl_text text = {0};
    append_scalars(call, &text);
    append_shapes(call, UINT32_MAX, &text);
    append_layouts(call, failed, &text);
    /* A text that ends in a space goes on with the value at fault, which is the first uniform. */
    if (failed[strlen(failed) - 1] == ' ')
        return OKL_FAIL(OKL_ERROR_VALUE, "requires %s%" PRId64 ";%s", failed,
                        (int64_t)call->job.facts.uniforms[0], text.text + 1);
    return OKL_FAIL(OKL_ERROR_VALUE, "requires %s, but%s", failed, text.text + 1);
}

/* Of the job's tensor `i`, which is the call's `tensor`. */
static okl_status append_element(const okl_call_state *call, const okl_job *job, int i, int tensor,
                                 const int64_t *position, okl_text *text) {
    const okl_tensor *t = job->facts.placed[i];
    const size_t size = okl_dtype_size(t->dtype);
    int64_t at = t->offset;
    for (int d = 0; d < t->rank; d++)
        if (t->shape[d] > 1) at += position[job->facts.frame.rank - t->rank + d] * t->strides[d];
    uint64_t element[2];
    okl_context *ctx = call->ctx;
    if (t->context)
        OKL_TRY(ctx->backend->download(ctx, element, t->data, (size_t)at * size, size));
    else
        memcpy(element, (const char *)t->data + (size_t)at * size, size);
    okl__say(text, ", %s = ", call->op->params[tensor]);
    okl__say_scalar(text, okl__element_value(t->dtype, element),
                    t->dtype != OKL_F64 && t->dtype != OKL_C128);
    return OKL_OK;
}

/* The tensors whose shapes the condition speaks of. */
static uint32_t measured_in(const okl_call_state *call, const char *condition) {
    static const char *const measures[] = {"shape", "len", "rank"};
    uint32_t tensors = 0;
    for (int i = 0; i < call->job.tensor_count; i++)
        for (size_t m = 0; m < sizeof measures / sizeof *measures; m++) {
            okl_text wanted = {0};
            okl__say(&wanted, "%s(%s", measures[m], call->op->params[i]);
            if (strstr(condition, wanted.text)) tensors |= 1U << i;
        }
    return tensors;
}

/* Says which element of a check's frame it is, and what the inputs hold there. */
static okl_status append_place(const okl_call_state *call, const okl_job *job, const okl_pass *pass,
                               int64_t index, okl_text *text) {
    const okl_tensor *frame = &job->facts.frame;
    int64_t position[OKL_MAX_RANK];
    for (int d = 0; d < frame->rank; d++) position[d] = index / frame->strides[d] % frame->shape[d];
    if (!okl__names_outputs(call)) {
        okl__say(text, " at index %" PRId64, index);
        if (frame->rank > 1)
            okl__say(text, " (element %s)", okl__list_text(frame->rank, position).text);
        for (int i = call->op->out_count; i < call->job.tensor_count; i++)
            if (!okl__has(call->op->whole, i))
                OKL_TRY(append_element(call, job, i, i, position, text));
        return OKL_OK;
    }
    for (int d = 0; d < frame->rank; d++)
        okl__say(text, "%s %s = %" PRId64, d ? "," : " at",
                 call->steps.nest->named[pass->frame.indices[d]].name, position[d]);
    for (int i = 0; i < pass->view_count; i++)
        if (pass->views[i].kind == OKL_VIEW_WALKED)
            OKL_TRY(append_element(call, job, i, pass->views[i].tensor, position, text));
    return OKL_OK;
}

okl_status okl__check_elements(okl_call_state *call, const okl_job *job, const okl_pass *pass) {
    int64_t index;
    okl_context *ctx = call->ctx;
    const bool spans = ctx->tracer && !ctx->target.dialect;
    if (spans) okl__open_span(ctx, OKL_SPAN_KERNEL, "map/cpu", 0);
    const okl_status status = okl__run_check(ctx, job, &index);
    if (spans) okl__close_span(ctx);
    OKL_TRY(status);
    if (index == OKL_NO_FAILURE) return OKL_OK;
    okl_text text = {0};
    OKL_TRY(append_place(call, job, pass, index, &text));
    append_scalars(call, &text);
    const char *condition = job->step->condition;
    append_shapes(call, call->op->whole | measured_in(call, condition), &text);
    append_layouts(call, condition, &text);
    return OKL_FAIL(OKL_ERROR_VALUE, "requires %s, which fails%s", condition, text.text);
}
