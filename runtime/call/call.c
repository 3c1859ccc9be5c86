/* The way of every call: check, place, run each step. Nothing is written before all checks have
 * passed. */
#include "call.h"

#include "base/float_mode.h"
#include "base/version.h"
#include "families/families.h"

okl_status okl__blame(const okl_call_state *call, int tensor, okl_status status) {
    return OKL_FAIL(status, "%s '%s': %s", tensor < call->op->out_count ? "output" : "input",
                    call->op->params[tensor], okl_last_error());
}

static okl_status take_tensor(okl_call_state *call, int i, okl_arg arg, okl_dtype *dtype) {
    const okl_tensor *t = arg.tensor;
    if (!t) return OKL_FAIL(OKL_ERROR_ARGUMENT, "the pointer is NULL");
    call->job.facts.given[i] = call->job.facts.placed[i] = t;
    if (i < call->op->out_count && okl__is_empty(t)) {
        call->fresh |= 1U << i;
    } else {
        OKL_TRY(okl__check_tensor(call->ctx, t, &call->extents[i]));
        call->job.addresses[i] = call->extents[i].place.start;
    }
    *dtype = t->dtype ? t->dtype : arg.dtype;
    if (arg.dtype == OKL_I64 && *dtype == OKL_I32 && okl__has(okl__takes_i32(call->op), i))
        return OKL_OK;
    if (arg.dtype && *dtype != arg.dtype)
        return OKL_FAIL(OKL_ERROR_DTYPE, "it is %s, but this typed wrapper takes %s; see cast",
                        okl_dtype_name(*dtype), okl_dtype_name(arg.dtype));
    return OKL_OK;
}

static okl_status check_outputs_apart(const okl_call_state *call, const okl_arg *args) {
    const okl_tensor *const *given = call->job.facts.given;
    const char *const *names = call->op->params;
    for (int i = 0; i < call->op->out_count; i++) {
        const bool fresh = okl__has(call->fresh, i);
        if (!fresh && okl__overlaps_itself(given[i]))
            return OKL_FAIL(OKL_ERROR_ARGUMENT,
                            "output '%s' may overlap itself: shape %s, strides %s", names[i],
                            okl__list_text(given[i]->rank, given[i]->shape).text,
                            okl__list_text(given[i]->rank, given[i]->strides).text);
        for (int k = 0; k < i; k++) {
            const bool shared =
                fresh || okl__has(call->fresh, k)
                    ? args[i].tensor == args[k].tensor
                    : okl__overlaps(given[i], &call->extents[i], given[k], &call->extents[k]);
            if (shared)
                return OKL_FAIL(OKL_ERROR_ARGUMENT, "outputs '%s' and '%s' may overlap", names[k],
                                names[i]);
        }
    }
    return OKL_OK;
}

static okl_status check(okl_call_state *call, const okl_arg *args, const okl_scalar *scalars,
                        okl_axes axes) {
    OKL_TRY(okl__check_context(call->ctx));
    if (call->op->scalar_count && !scalars)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "the list of scalars is NULL");
    call->job.facts.call_frame = &call->job.facts.frame;
    call->job.facts.round = 0;
    call->job.facts.round_bytes = call->ctx->target.round_bytes;
    okl_dtype dtypes[OKL_MAX_TENSORS];
    for (int i = 0; i < call->job.tensor_count; i++) {
        const okl_status status = take_tensor(call, i, args[i], &dtypes[i]);
        if (status != OKL_OK) return okl__blame(call, i, status);
    }
    OKL_TRY(okl__pick_form(call, dtypes));
    OKL_TRY(okl__take_scalars(call, scalars));
    call->plain = okl__is_plain(call, axes);
    if (!call->plain) {
        OKL_TRY(okl__find_frame(call, axes));
        OKL_TRY(check_outputs_apart(call, args));
    }
    OKL_TRY(okl__prepare(call));
    return call->steps.nest ? okl__check_indices(call) : OKL_OK;
}

okl_status okl__run_step(const okl_call_state *call, okl_job *job) {
    okl_context *ctx = call->ctx;
    const okl_family *family = okl__families[job->step->family];
    if (ctx->target.dialect)
        return family->repacks ? okl__run_repacked(ctx, job) : family->run(ctx, job);
    return okl__run_or_keep(call, job);
}

okl_status okl__run_steps(okl_call_state *call, okl_job *job, const okl_steps *steps,
                          const okl_pass *pass) {
    const bool has_elements = okl__has_elements(&job->facts.frame);
    for (int i = 0; i < steps->count; i++) {
        okl__take_step(job, steps, i);
        if (call->steps.gradient && okl__gives_terms(job, pass))
            OKL_TRY(okl__run_summed(call, job));
        else if (!job->step->condition)
            OKL_TRY(okl__run_step(call, job));
        else if (has_elements)
            OKL_TRY(okl__check_elements(call, job, pass));
    }
    return OKL_OK;
}

static okl_status run(okl_call_state *call) {
    if (call->plain) return okl__run_plain(call);
    OKL_TRY(okl__place_tensors(call));
    if (okl__is_idle(call)) return OKL_OK;
    if (call->steps.nest) {
        OKL_TRY(okl__run_passes(call));
    } else {
        /* Subscripts use the strides of the places. */
        if (call->owned & call->job.code->subscripted) OKL_TRY(okl__prepare(call));
        OKL_TRY(okl__run_steps(call, &call->job, &call->steps, NULL));
    }
    return call->owned ? okl__fetch_outputs(call) : OKL_OK;
}

static okl_status check_op(const okl_op *op) {
    if (!op) return OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_call: the op is NULL");
    return okl__check_version("okl_call", op);
}

/* The state is too large to clear on every call. */
static inline okl_status begin(okl_call_state *call, okl_context *ctx, const okl_op *op,
                               const okl_arg *args) {
    OKL_TRY(check_op(op));
    if (!args) return OKL_FAIL(OKL_ERROR_ARGUMENT, "%s: the list of tensors is NULL", op->name);
    call->ctx = ctx;
    call->op = op;
    call->fresh = call->owned = 0;
    call->job.out_count = op->out_count;
    call->job.tensor_count = op->out_count + op->in_count;
    return OKL_OK;
}

okl_status okl_describe(okl_context *ctx, const okl_op *op, const okl_arg *args,
                        const okl_scalar *scalars, okl_axes axes) {
    okl_call_state call;
    OKL_TRY(begin(&call, ctx, op, args));
    okl_float_mode mode;
    okl__enter_default_mode(&mode);
    const okl_status status = check(&call, args, scalars, axes);
    okl__leave_default_mode(&mode);
    if (status != OKL_OK) return OKL_FAIL(status, "%s: %s", op->name, okl_last_error());
    for (int i = 0; call.fresh >> i; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): take_tensor has looked */
        if (okl__has(call.fresh, i)) *(okl_tensor *)args[i].tensor = call.own[i];
    return OKL_OK;
}

okl_status okl_call_args(okl_context *ctx, const okl_op *op, const okl_arg *args,
                         const okl_scalar *scalars, okl_axes axes) {
    okl_call_state call;
    OKL_TRY(begin(&call, ctx, op, args));
    const bool watched = okl__begin_call(ctx, op->name);
    okl_float_mode mode;
    okl__enter_default_mode(&mode);
    okl_status status = check(&call, args, scalars, axes);
    if (status == OKL_OK) status = run(&call);
    okl__leave_default_mode(&mode);
    if (status != OKL_OK) {
        if (okl__is_crossing(ctx, op, args)) {
            if (watched) okl__end_call(ctx, OKL_CALL_AGAIN);
            return okl__copy_across(ctx, op, args, axes);
        }
        okl__set_error("%s: %s", op->name, okl_last_error());
    }
    for (int i = 0; call.owned >> i; i++) {
        if (!okl__has(call.owned, i)) continue;
        if (status == OKL_OK && okl__has(call.fresh, i))
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): take_tensor has looked */
            *(okl_tensor *)args[i].tensor = call.own[i];
        else
            okl_free(&call.own[i]);
    }
    if (!watched) return status;
    if (status == OKL_OK && ctx->tracer) okl__trace_call(&call);
    okl__end_call(ctx, status);
    return status;
}

okl_status okl_call(okl_context *ctx, const okl_op *op, okl_tensor *outs, int out_count,
                    const okl_tensor *ins, int in_count, const okl_scalar *scalars,
                    int scalar_count, okl_axes axes) {
    OKL_TRY(check_op(op));
    if (out_count != op->out_count || in_count != op->in_count || scalar_count != op->scalar_count)
        return OKL_FAIL(OKL_ERROR_ARGUMENT,
                        "%s: takes %d outputs, %d inputs and %d scalars, but got %d, %d and %d",
                        op->name, op->out_count, op->in_count, op->scalar_count, out_count,
                        in_count, scalar_count);
    okl_arg args[OKL_MAX_TENSORS] = {{0}};
    for (int i = 0; outs && i < out_count; i++) args[i].tensor = &outs[i];
    for (int i = 0; ins && i < in_count; i++) args[out_count + i].tensor = &ins[i];
    return okl_call_args(ctx, op, args, scalars, axes);
}
