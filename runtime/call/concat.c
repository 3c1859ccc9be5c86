/* okl_concat: its checks, and bringing the inputs and the output to the device. */
#include "base/float_mode.h"
#include "call.h"
#include "families/map/map.h"

#include <stdlib.h>

typedef struct {
    okl_context *ctx;
    const okl_tensor *inputs;
    int count, axis;
    int64_t shape[OKL_MAX_RANK], elements; /* of the result */
    int64_t host_elements;                 /* of the inputs that need uploading */
    bool fresh, overlapped;
    bool reads_host;
    okl_extent extent; /* of a given output */
} concat;

static bool needs_upload(const concat *c, const okl_tensor *t) {
    return !t->context && c->ctx->target.dialect;
}

static okl_status check_fit(concat *c, const okl_tensor *input) {
    const okl_tensor *first = c->inputs;
    if (input->dtype != first->dtype)
        return OKL_FAIL(OKL_ERROR_DTYPE,
                        "it is %s, but input 0 is %s; nothing is promoted, so convert it with cast",
                        okl_dtype_name(input->dtype), okl_dtype_name(first->dtype));
    bool fits = input->rank == first->rank;
    for (int d = 0; fits && d < input->rank; d++)
        fits = d == c->axis || input->shape[d] == first->shape[d];
    if (!fits)
        return OKL_FAIL(OKL_ERROR_SHAPE,
                        "it has shape %s, but input 0 has %s, and they may differ only on axis %d",
                        okl__list_text(input->rank, input->shape).text,
                        okl__list_text(first->rank, first->shape).text, c->axis);
    if (__builtin_add_overflow(c->shape[c->axis], input->shape[c->axis], &c->shape[c->axis]))
        return OKL_FAIL(OKL_ERROR_SHAPE, "it makes axis %d too long", c->axis);
    return OKL_OK;
}

static okl_status check_input(concat *c, const okl_tensor *out, const okl_tensor *input) {
    okl_extent extent;
    OKL_TRY(okl__check_tensor(c->ctx, input, &extent));
    if (input == c->inputs) {
        if (c->axis < -input->rank || c->axis >= input->rank)
            return OKL_FAIL(OKL_ERROR_SHAPE, "axis %d is out of range for its shape %s", c->axis,
                            okl__list_text(input->rank, input->shape).text);
        if (c->axis < 0) c->axis += input->rank;
        for (int d = 0; d < input->rank; d++) c->shape[d] = d == c->axis ? 0 : input->shape[d];
    }
    OKL_TRY(check_fit(c, input));
    OKL_TRY(okl__count(input->dtype, input->rank, c->shape, &c->elements));
    c->reads_host |= !input->context && extent.count;
    if (needs_upload(c, input))
        c->host_elements += extent.count;
    else if (!c->fresh && !c->overlapped)
        c->overlapped = okl__overlaps(input, &extent, out, &c->extent);
    return OKL_OK;
}

static okl_status check_output(const concat *c, const okl_tensor *out) {
    const okl_tensor *first = c->inputs;
    if (out->dtype && out->dtype != first->dtype)
        return OKL_FAIL(OKL_ERROR_DTYPE,
                        "the output is %s, but the inputs are %s; convert them with cast",
                        okl_dtype_name(out->dtype), okl_dtype_name(first->dtype));
    if (c->fresh) return OKL_OK;
    if (!okl__has_shape(out, first->rank, c->shape))
        return OKL_FAIL(OKL_ERROR_SHAPE, "the output has shape %s, but the result has %s",
                        okl__list_text(out->rank, out->shape).text,
                        okl__list_text(first->rank, c->shape).text);
    if (okl__overlaps_itself(out))
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "the output may overlap itself");
    return OKL_OK;
}

static okl_status check(concat *c, const okl_tensor *out) {
    OKL_TRY(okl__check_context(c->ctx));
    if (!out || !c->inputs)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "`%s` is NULL", out ? "inputs" : "out");
    if (c->count < 1)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "it needs at least one input, but `count` is %d",
                        c->count);
    c->fresh = okl__is_empty(out);
    okl_status status = c->fresh ? OKL_OK : okl__check_tensor(c->ctx, out, &c->extent);
    if (status != OKL_OK) return OKL_FAIL(status, "the output: %s", okl_last_error());
    for (int i = 0; i < c->count; i++) {
        status = check_input(c, out, &c->inputs[i]);
        if (status != OKL_OK) return OKL_FAIL(status, "input %d: %s", i, okl_last_error());
    }
    const okl_dtype dtype = c->inputs->dtype;
    if (!c->ctx->target.fp64 && (dtype == OKL_F64 || dtype == OKL_C128))
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "the inputs are %s, but %s has no fp64",
                        okl_dtype_name(dtype), c->ctx->name);
    return check_output(c, out);
}

/* The next row-major stretch of `packed` that has the shape of `input`. */
static okl_tensor take_packed(const okl_tensor *packed, const okl_tensor *input, int64_t *taken) {
    okl_tensor view = *packed;
    okl__set_row_major(&view, input->rank, input->shape);
    view.offset = *taken;
    *taken += view.strides[0] * view.shape[0];
    return view;
}

/* All the host inputs go to the device in one piece. */
static okl_status upload_inputs(const concat *c, okl_tensor *uploaded) {
    const size_t bytes = (size_t)c->host_elements * okl_dtype_size(c->inputs->dtype);
    void *memory = malloc(bytes);
    if (!memory)
        return OKL_FAIL(OKL_ERROR_MEMORY, "no host memory to pack %zu bytes of inputs", bytes);
    const okl_tensor packed = okl_host(memory, c->inputs->dtype, 1, &c->host_elements);
    okl_status status = OKL_OK;
    int64_t taken = 0;
    for (const okl_tensor *input = c->inputs; status == OKL_OK && input < c->inputs + c->count;
         input++) {
        if (!needs_upload(c, input) || input->shape[c->axis] == 0) continue;
        const okl_tensor view = take_packed(&packed, input, &taken);
        status = okl__copy_aside(c->ctx, &view, input, "packing a host tensor");
    }
    const okl_extent extent = {.count = taken, .high = taken - 1};
    if (status == OKL_OK) status = okl__upload(c->ctx, &packed, &extent, uploaded);
    free(memory);
    return status;
}

/* The cpu has no launches to share. */
static okl_status move_each(const concat *c, const okl_tensor *to) {
    int64_t done = 0;
    for (const okl_tensor *input = c->inputs; input < c->inputs + c->count; input++) {
        const int64_t length = input->shape[c->axis];
        const okl_tensor share = okl_slice(*to, c->axis, done, done + length, 1);
        if (length) OKL_TRY(okl__move_or_keep(c->ctx, &share, input));
        done += length;
    }
    return OKL_OK;
}

static okl_status copy_inputs(const concat *c, const okl_tensor *to) {
    if (!c->ctx->target.dialect) return move_each(c, to);
    okl_tensor uploaded = OKL_EMPTY;
    if (c->host_elements) OKL_TRY(upload_inputs(c, &uploaded));
    okl_join join = {.ctx = c->ctx, .out = *to, .axis = c->axis};
    okl_status status = OKL_OK;
    int64_t taken = 0;
    for (const okl_tensor *input = c->inputs; status == OKL_OK && input < c->inputs + c->count;
         input++) {
        if (input->shape[c->axis] == 0) continue;
        const okl_tensor placed =
            needs_upload(c, input) ? take_packed(&uploaded, input, &taken) : *input;
        status = okl__join_input(&join, &placed);
    }
    if (status == OKL_OK) status = okl__finish_join(&join);
    okl_free(&uploaded);
    return status;
}

static okl_status run(const concat *c, okl_tensor *out) {
    okl_tensor own = OKL_EMPTY;
    okl_status status;
    if (c->elements && (c->reads_host || (!c->fresh && !out->context)))
        OKL_TRY(okl__may_wait(c->ctx, "an input or the output is a host tensor"));
    if (c->fresh) {
        OKL_TRY(okl_alloc(c->ctx, &own, c->inputs->dtype, c->inputs->rank, c->shape));
        status = c->elements ? copy_inputs(c, &own) : OKL_OK;
        if (status == OKL_OK)
            *out = own;
        else
            okl_free(&own);
        return status;
    }
    if (c->elements == 0) return OKL_OK;
    if (!c->overlapped && !needs_upload(c, out)) return copy_inputs(c, out);
    OKL_TRY(okl__alloc_like(c->ctx, out, &own));
    status = copy_inputs(c, &own);
    if (status == OKL_OK)
        status = needs_upload(c, out)
                     ? okl__download(c->ctx, &own, out, &c->extent)
                     : okl__copy_aside(c->ctx, out, &own, "an input overlaps an output");
    okl_free(&own);
    return status;
}

static void trace(const concat *c, const okl_tensor *out) {
    enum { MOST_LISTED = 8 };
    okl__trace_tensor(c->ctx, "out", out, okl__view_bytes(out));
    for (int i = 0; i < c->count; i++) {
        const char *name = i < MOST_LISTED ? "input" : i == c->count - 1 ? "..., last" : NULL;
        okl__trace_tensor(c->ctx, name, &c->inputs[i], okl__view_bytes(&c->inputs[i]));
    }
}

okl_status okl_concat(okl_context *ctx, okl_tensor *out, const okl_tensor *inputs, int count,
                      int axis) {
    concat c = {.ctx = ctx, .inputs = inputs, .count = count, .axis = axis};
    const bool watched = okl__begin_call(ctx, "concat");
    okl_float_mode mode;
    okl__enter_default_mode(&mode);
    okl_status status = check(&c, out);
    if (status == OKL_OK) status = run(&c, out);
    okl__leave_default_mode(&mode);
    if (status == OKL_OK && ctx->tracer) trace(&c, out);
    if (watched) okl__end_call(ctx, status);
    return status == OKL_OK ? OKL_OK : OKL_FAIL(status, "concat: %s", okl_last_error());
}
