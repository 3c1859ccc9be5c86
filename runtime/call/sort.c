/* okl_sort and okl_topk: their checks, and laying their tensors out as rows on the device. */
#include <opkiln/sort.h>

#include "base/float_mode.h"
#include "call.h"
#include "families/sort/sort.h"

#include <inttypes.h>

enum { VALUES, INDICES, OUTPUTS };

/* A tensor that is absent has no dtype. */
typedef struct {
    okl_tensor *given; /* NULL for an output that is not wanted */
    bool fresh;
    okl_extent extent;
    okl_tensor own;    /* what it is on the device, if it is fresh or the host's */
    okl_tensor rows;   /* it or `own`, with the axes in the call's order */
    okl_tensor staged; /* a copy of that with no gaps, if one is needed */
} operand;

typedef struct {
    okl_context *ctx;
    int axis;
    int64_t shape[OKL_MAX_RANK]; /* of the outputs */
    operand x, outs[OUTPUTS];
    okl_sorting sorting;
} sort_call;

static bool is_hosts(const operand *o) {
    return o->given && !o->fresh && !o->given->context;
}

static bool is_remote(const sort_call *c, const operand *o) {
    return is_hosts(o) && c->ctx->target.dialect;
}

static okl_dtype dtype_of(const sort_call *c, const operand *o) {
    return o == &c->outs[INDICES] ? OKL_I64 : c->x.given->dtype;
}

static okl_status check_input(sort_call *c, const int64_t *k) {
    const okl_tensor *x = c->x.given;
    const okl_status status = okl__check_tensor(c->ctx, x, &c->x.extent);
    if (status != OKL_OK) return OKL_FAIL(status, "input 'x': %s", okl_last_error());
    if (x->dtype == OKL_C64 || x->dtype == OKL_C128)
        return OKL_FAIL(OKL_ERROR_DTYPE, "x is %s, but complex numbers have no order",
                        okl_dtype_name(x->dtype));
    if (x->dtype == OKL_F64 && !c->ctx->target.fp64)
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "x is f64, but %s has no fp64", c->ctx->name);
    if (c->axis < -x->rank || c->axis >= x->rank)
        return OKL_FAIL(OKL_ERROR_SHAPE, "axis %d is out of range for x, which has shape %s",
                        c->axis, okl__list_text(x->rank, x->shape).text);
    if (c->axis < 0) c->axis += x->rank;
    const int64_t length = c->sorting.length = x->shape[c->axis];
    c->sorting.k = k ? *k : length;
    if (c->sorting.k < 0)
        return OKL_FAIL(OKL_ERROR_VALUE, "k is %" PRId64 ", which is negative", c->sorting.k);
    if (c->sorting.k > length)
        return OKL_FAIL(OKL_ERROR_VALUE,
                        "k is %" PRId64 ", but axis %d of x has only %" PRId64 " elements",
                        c->sorting.k, c->axis, length);
    for (int d = 0; d < x->rank; d++) c->shape[d] = d == c->axis ? c->sorting.k : x->shape[d];
    return OKL_OK;
}

static okl_status check_output(const sort_call *c, operand *o) {
    const okl_tensor *out = o->given;
    const okl_dtype dtype = dtype_of(c, o);
    const int rank = c->x.given->rank;
    o->fresh = okl__is_empty(out);
    if (!o->fresh) OKL_TRY(okl__check_tensor(c->ctx, out, &o->extent));
    if (out->dtype && out->dtype != dtype)
        return OKL_FAIL(OKL_ERROR_DTYPE, "it is %s, but must be %s", okl_dtype_name(out->dtype),
                        okl_dtype_name(dtype));
    if (o->fresh) return okl__count(dtype, rank, c->shape, &o->extent.count);
    if (!okl__has_shape(out, rank, c->shape))
        return OKL_FAIL(OKL_ERROR_SHAPE, "it has shape %s, but the result has %s",
                        okl__list_text(out->rank, out->shape).text,
                        okl__list_text(rank, c->shape).text);
    if (okl__overlaps_itself(out)) return OKL_FAIL(OKL_ERROR_ARGUMENT, "it may overlap itself");
    return OKL_OK;
}

static bool overlap(const operand *a, const operand *b) {
    return a->given && b->given && !a->fresh && !b->fresh &&
           okl__overlaps(a->given, &a->extent, b->given, &b->extent);
}

static okl_status check(sort_call *c, const int64_t *k) {
    OKL_TRY(okl__check_context(c->ctx));
    OKL_TRY(check_input(c, k));
    for (int i = 0; i < OUTPUTS; i++) {
        const okl_status status = c->outs[i].given ? check_output(c, &c->outs[i]) : OKL_OK;
        if (status != OKL_OK)
            return OKL_FAIL(status, "output '%s': %s", i == VALUES ? "values" : "indices",
                            okl_last_error());
    }
    const operand *values = &c->outs[VALUES], *indices = &c->outs[INDICES];
    if ((values->given && values->given == indices->given) || overlap(values, indices))
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "the outputs 'values' and 'indices' may overlap");
    return OKL_OK;
}

/* The sorted axis goes last, and the others as they lie in `lead`. */
static void order_axes(const sort_call *c, const okl_tensor *lead, int64_t *axes) {
    int count = 0;
    for (int d = 0; d < lead->rank; d++) {
        if (d == c->axis) continue;
        int at = count++;
        for (; at && lead->strides[axes[at - 1]] < lead->strides[d]; at--) axes[at] = axes[at - 1];
        axes[at] = d;
    }
    axes[count] = c->axis;
}

/* Whether no row has gaps, and each is one `pitch` from the last. */
static bool find_pitch(const okl_tensor *t, int64_t *pitch) {
    const int last = t->rank - 1;
    int64_t rows = 1, next;
    *pitch = t->shape[last];
    for (int d = last - 1; d >= 0; rows *= t->shape[d--]) {
        if (t->shape[d] == 1) continue;
        if (rows == 1) *pitch = t->strides[d];
        if (__builtin_mul_overflow(*pitch, rows, &next) || t->strides[d] != next) return false;
    }
    return t->shape[last] == 1 || t->strides[last] == 1;
}

static bool is_dense(const okl_tensor *t) {
    int64_t pitch;
    return find_pitch(t, &pitch) && pitch == t->shape[t->rank - 1];
}

static okl_status stage(const sort_call *c, operand *o) {
    return okl_alloc(c->ctx, &o->staged, o->rows.dtype, o->rows.rank, o->rows.shape);
}

/* Whether the family would write where it has yet to read. */
static bool is_in_the_way(const sort_call *c, const operand *out) {
    const okl_tensor *x = &c->x.rows;
    if (out->own.dtype || out->staged.dtype || c->x.own.dtype || !overlap(out, &c->x)) return false;
    return out != &c->outs[VALUES] || !okl__sorts_in_place(&c->sorting) || !is_dense(x) ||
           out->rows.data != x->data || out->rows.offset != x->offset;
}

static okl_status place_input(sort_call *c) {
    okl_sorting *s = &c->sorting;
    s->x = &c->x.rows;
    if (find_pitch(s->x, &s->pitch) && !is_in_the_way(c, &c->outs[VALUES]) &&
        !is_in_the_way(c, &c->outs[INDICES]))
        return OKL_OK;
    const bool shares = c->outs[VALUES].staged.dtype && okl__sorts_in_place(s);
    if (!shares) OKL_TRY(stage(c, &c->x));
    s->x = shares ? s->values : &c->x.staged;
    s->pitch = s->length;
    return okl__copy_aside(c->ctx, s->x, &c->x.rows, "staging rows to sort");
}

static const okl_tensor *on_device(const operand *o) {
    return o->own.dtype ? &o->own : o->given;
}

static okl_status sort(sort_call *c) {
    const okl_tensor **const targets[] = {&c->sorting.values, &c->sorting.indices};
    operand *const end = c->outs + OUTPUTS;
    const int rank = c->x.given->rank;
    if (is_remote(c, &c->x)) OKL_TRY(okl__upload(c->ctx, c->x.given, &c->x.extent, &c->x.own));
    for (operand *o = c->outs; o < end; o++)
        if (is_remote(c, o)) OKL_TRY(okl__alloc_like(c->ctx, o->given, &o->own));

    int64_t axes[OKL_MAX_RANK];
    order_axes(c, on_device(&c->outs[c->outs[INDICES].given ? INDICES : VALUES]), axes);
    c->x.rows = okl_permute(*on_device(&c->x), rank, axes);
    for (operand *o = c->outs; o < end; o++) {
        if (!o->given) continue;
        o->rows = okl_permute(*on_device(o), rank, axes);
        if (!is_dense(&o->rows)) OKL_TRY(stage(c, o));
        *targets[o - c->outs] = o->staged.dtype ? &o->staged : &o->rows;
    }
    OKL_TRY(place_input(c));
    c->sorting.rows = c->x.extent.count / c->sorting.length;
    OKL_TRY(okl__sort_or_keep(c->ctx, &c->sorting));

    for (operand *o = c->outs; o < end; o++) {
        if (o->staged.dtype)
            OKL_TRY(okl__copy_aside(c->ctx, &o->rows, &o->staged, "unstaging sorted rows"));
        if (is_remote(c, o)) OKL_TRY(okl__download(c->ctx, &o->own, o->given, &o->extent));
    }
    return OKL_OK;
}

static okl_status run(sort_call *c) {
    const bool idle = !c->outs[VALUES].extent.count && !c->outs[INDICES].extent.count;
    if (!idle && (is_hosts(&c->x) || is_hosts(&c->outs[VALUES]) || is_hosts(&c->outs[INDICES])))
        OKL_TRY(okl__may_wait(c->ctx, "the input or an output is a host tensor"));
    for (operand *o = c->outs; o < c->outs + OUTPUTS; o++)
        if (o->fresh)
            OKL_TRY(okl_alloc(c->ctx, &o->own, dtype_of(c, o), c->x.given->rank, c->shape));
    return idle ? OKL_OK : sort(c);
}

static void trace(const sort_call *c, const char *name, const operand *o) {
    const okl_tensor *t = o->fresh ? &o->own : o->given;
    if (t) okl__trace_tensor(c->ctx, name, t, okl__view_bytes(t));
}

static void finish(operand *o, okl_status status) {
    okl_free(&o->staged);
    if (o->fresh && status == OKL_OK)
        *o->given = o->own;
    else
        okl_free(&o->own);
}

/* With no `k` it is a whole sort. */
static okl_status call(okl_context *ctx, okl_tensor *values, okl_tensor *indices, okl_tensor *x,
                       const int64_t *k, int axis, bool descending) {
    sort_call c = {ctx, axis, .x.given = x, .outs = {{.given = values}, {.given = indices}},
                   .sorting.descending = descending};
    const char *name = k ? "topk" : "sort";
    const bool watched = okl__begin_call(ctx, name);
    okl_float_mode mode;
    okl__enter_default_mode(&mode);
    okl_status status = check(&c, k);
    if (status == OKL_OK) status = run(&c);
    if (status == OKL_OK && ctx->tracer) {
        trace(&c, "values", &c.outs[VALUES]);
        trace(&c, "indices", &c.outs[INDICES]);
        trace(&c, "x", &c.x);
    }
    finish(&c.x, status);
    for (int i = 0; i < OUTPUTS; i++) finish(&c.outs[i], status);
    okl__leave_default_mode(&mode);
    if (watched) okl__end_call(ctx, status);
    return status == OKL_OK ? OKL_OK : OKL_FAIL(status, "%s: %s", name, okl_last_error());
}

okl_status okl_sort(okl_context *ctx, okl_tensor *values, okl_tensor *indices, okl_tensor x,
                    int axis, bool descending) {
    return call(ctx, values, indices, &x, NULL, axis, descending);
}

okl_status okl_topk(okl_context *ctx, okl_tensor *values, okl_tensor *indices, okl_tensor x,
                    int64_t k, int axis, bool descending) {
    return call(ctx, values, indices, &x, &k, axis, descending);
}
