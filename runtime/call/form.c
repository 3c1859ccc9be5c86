/* Picks the form of an op that takes the given dtypes. */
#include "base/text.h"
#include "call.h"

static bool takes(const okl_form *form, const okl_dtype *dtypes, int from, int to) {
    for (int i = to - 1; i >= from; i--)
        if (dtypes[i] != form->dtypes[i] && dtypes[i] != OKL_NO_DTYPE) return false;
    return true;
}

/* The dtypes that a tensor can have beside those that are `agreed`. */
static uint32_t choices_for(const okl_op *op, const okl_dtype *agreed, int tensor) {
    uint32_t choices = 0;
    for (const okl_form *form = op->forms; form < op->forms + op->form_count; form++)
        if (takes(form, agreed, 0, op->out_count + op->in_count))
            choices |= 1U << form->dtypes[tensor];
    return choices;
}

/* With i64 for each i32 that some form takes in its place. Returns a mask of those. */
static uint32_t widen_indices(const okl_op *op, okl_dtype *dtypes) {
    const uint32_t takes_i32 = okl__takes_i32(op);
    uint32_t widened = 0;
    for (int i = 0; takes_i32 >> i; i++) {
        if (!okl__has(takes_i32, i) || dtypes[i] != OKL_I32) continue;
        dtypes[i] = OKL_I64;
        widened |= 1U << i;
    }
    return widened;
}

static okl_status no_form(const okl_call_state *call, const okl_dtype *dtypes) {
    const okl_op *op = call->op;
    const int count = call->job.tensor_count;
    /* The first input, else output, that no form takes together with those before it. */
    okl_dtype agreed[OKL_MAX_TENSORS] = {0};
    uint32_t choices = 0;
    int blamed = 0;
    for (int n = 0; n < count; n++) {
        blamed = (n + op->out_count) % count;
        choices = choices_for(op, agreed, blamed);
        const bool known = dtypes[blamed] <= OKL_C128 && okl__has(choices, (int)dtypes[blamed]);
        if (dtypes[blamed] && !known) break;
        agreed[blamed] = dtypes[blamed];
    }
    /* Of those, only the ones that narrow its choices are named, and the earliest that will do. */
    for (int n = count - 1; n >= 0; n--) {
        const int i = (n + op->out_count) % count;
        agreed[i] = OKL_NO_DTYPE;
        if (choices_for(op, agreed, blamed) != choices) agreed[i] = dtypes[i];
    }
    okl_text text = {0};
    okl__say(&text, "it is %s, but must be", okl_dtype_name(dtypes[blamed]));
    for (int dtype = OKL_BOOL, listed = 0; dtype <= OKL_C128; dtype++) {
        if (!okl__has(choices, dtype)) continue;
        const char *joint = choices >> dtype > 1 ? "," : " or";
        okl__say(&text, "%s %s", listed++ ? joint : "", okl_dtype_name(dtype));
    }
    for (int i = 0, listed = 0; i < count; i++)
        if (agreed[i])
            okl__say(&text, " %s '%s' is %s", listed++ ? "and" : "when", op->params[i],
                     okl_dtype_name(agreed[i]));
    okl__set_error("%s; nothing is promoted, so convert it with cast", text.text);
    return okl__blame(call, blamed, OKL_ERROR_DTYPE);
}

static okl_status check_settled(const okl_call_state *call, const okl_form *other) {
    for (int i = 0; i < call->op->out_count; i++)
        if (other->dtypes[i] != call->form->dtypes[i])
            return okl__blame(
                call, i,
                OKL_FAIL(OKL_ERROR_DTYPE, "the inputs do not imply its dtype: set its .dtype"));
    return OKL_OK;
}

static okl_status check_fp64(const okl_call_state *call) {
    for (int i = 0; i < call->job.tensor_count; i++) {
        const okl_dtype dtype = call->form->dtypes[i];
        if (dtype == OKL_F64 || dtype == OKL_C128)
            return okl__blame(call, i,
                              OKL_FAIL(OKL_ERROR_UNSUPPORTED, "it is %s, but %s has no fp64",
                                       okl_dtype_name(dtype), call->ctx->name));
    }
    if (call->form->code->flags & OKL_CODE_F64)
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "it computes in f64, but %s has no fp64",
                        call->ctx->name);
    return OKL_OK;
}

static okl_status find_form(okl_call_state *call, const okl_dtype *dtypes) {
    const okl_op *op = call->op;
    for (const okl_form *form = op->forms, *end = form + op->form_count; form < end; form++) {
        if (!takes(form, dtypes, 0, call->job.tensor_count)) continue;
        if (call->form) OKL_TRY(check_settled(call, form));
        if (!call->form) call->form = form;
        if (!call->fresh) break;
    }
    return OKL_OK;
}

okl_status okl__pick_form(okl_call_state *call, okl_dtype *dtypes) {
    const okl_op *op = call->op;
    call->form = NULL;
    OKL_TRY(find_form(call, dtypes));
    const uint32_t widened = call->form ? 0 : widen_indices(op, dtypes);
    if (widened) OKL_TRY(find_form(call, dtypes));
    if (!call->form) return no_form(call, dtypes);
    call->job.code = call->form->code;
    okl__find_steps(op, call->form, &call->steps);
    okl__take_step(&call->job, &call->steps, call->steps.count - 1);
    okl__set_dtypes(&call->job, call->form->dtypes);
    for (int i = 0; widened >> i; i++)
        if (okl__has(widened, i)) call->job.facts.dtypes[i] = OKL_I32_AS_I64;
    return call->ctx->target.fp64 ? OKL_OK : check_fp64(call);
}
