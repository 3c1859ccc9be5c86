/* okl_copy where a tensor is of another context than the call's. */
#include "call.h"

#include "base/float_mode.h"
#include "families/map/map.h"

#include <stdlib.h>

enum { PIECE_BYTES = 8 << 20 };

/* The copy between two devices' contexts. */
typedef struct {
    okl_context *here, *there; /* of the output, and of the input */
    okl_tensor out, x;
    okl_extent out_extent, x_extent;
    okl_tensor packed, staged; /* x without its gaps, there and here, if those are needed */
} crossing;

static bool is_foreign(const okl_context *ctx, const okl_tensor *t) {
    return t && t->context && t->context != ctx && okl__is_open(t->context);
}

bool okl__is_crossing(const okl_context *ctx, const okl_op *op, const okl_arg *args) {
    /* It is weak so that an app which never copies does not link the op. */
    extern const okl_op okl__copy_op __attribute__((weak));
    return op == &okl__copy_op && okl__is_open(ctx) && args[0].tensor && args[1].tensor &&
           (is_foreign(ctx, args[0].tensor) || is_foreign(ctx, args[1].tensor));
}

static okl_status as_copys(okl_status status) {
    return status == OKL_OK ? OKL_OK : OKL_FAIL(status, "copy: %s", okl_last_error());
}

static okl_status check_context(okl_context *ctx) {
    OKL_TRY(okl__check_context(ctx));
    if (!ctx->recorder.graph && !okl__app_captures(ctx)) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_UNSUPPORTED,
                    "a graph cannot hold a copy between contexts, and %s is %s", ctx->name,
                    ctx->recorder.graph ? "recording" : "being captured");
}

static okl_status check_tensor(const okl_tensor *t, const char *name, okl_extent *extent) {
    okl_status status = okl__is_open(t->context) ? check_context(t->context) : OKL_OK;
    if (status == OKL_OK)
        status = okl__check_tensor(okl__is_open(t->context) ? t->context : NULL, t, extent);
    return status == OKL_OK ? OKL_OK : OKL_FAIL(status, "%s: %s", name, okl_last_error());
}

static okl_status check(okl_context *ctx, crossing *c) {
    OKL_TRY(check_context(ctx));
    if (!okl__is_empty(&c->out)) OKL_TRY(check_tensor(&c->out, "output 'out'", &c->out_extent));
    return check_tensor(&c->x, "input 'x'", &c->x_extent);
}

static bool has_gaps(const okl_tensor *t, const okl_extent *extent) {
    return (extent->high - extent->low + 1) * (int64_t)okl_dtype_size(t->dtype) >
           okl__view_bytes(t);
}

/* Sends the bytes from the lowest element of `from` to its highest, to element `at` of `to`. */
static okl_status send(const crossing *c, const okl_tensor *to, int64_t at, const okl_tensor *from,
                       const okl_extent *extent) {
    const size_t size = okl_dtype_size(from->dtype), start = (size_t)extent->low * size;
    const size_t bytes = (size_t)(extent->high - extent->low + 1) * size;
    const okl_backend *here = c->here->backend, *there = c->there->backend;
    if (here->fetch && here->driver == there->driver)
        return here->fetch(c->here, (char *)to->data + (size_t)at * size, c->there,
                           (const char *)from->data + start, bytes);
    /* One piece is used again and again, since new pages would cost more than the transfers. */
    const size_t room = bytes < PIECE_BYTES ? bytes : PIECE_BYTES;
    void *host = malloc(room);
    if (!host) return OKL_FAIL(OKL_ERROR_MEMORY, "no host memory for a copy of %zu bytes", room);
    okl_status status = OKL_OK;
    for (size_t done = 0; status == OKL_OK && done < bytes; done += room) {
        const size_t piece = bytes - done < room ? bytes - done : room;
        status = there->download(c->there, host, from->data, start + done, piece);
        if (status == OKL_OK)
            status = here->upload(c->here, to->data, (size_t)at * size + done, host, piece);
    }
    free(host);
    return status;
}

/* Whether the bytes of `x` can go straight to the output. Two contexts may borrow one memory. */
static bool lie_alike(const crossing *c, const okl_tensor *x, const okl_extent *extent) {
    const okl_tensor *out = &c->out;
    for (int d = 0; d < out->rank; d++)
        if (out->shape[d] > 1 && out->strides[d] != x->strides[d]) return false;
    const uintptr_t size = okl_dtype_size(x->dtype), bytes = (uintptr_t)extent->count * size;
    const uintptr_t to = (uintptr_t)out->data + (uintptr_t)c->out_extent.low * size;
    const uintptr_t from = (uintptr_t)x->data + (uintptr_t)extent->low * size;
    if (!c->here->target.flat) return out->id && x->id;
    return to + bytes <= from || from + bytes <= to;
}

static okl_tensor broadcast_to(const okl_tensor *t, const okl_tensor *like) {
    okl_tensor view = okl__in_rank(t, like->rank);
    for (int d = 0; d < view.rank; d++) {
        if (view.shape[d] == 1) view.strides[d] = 0;
        view.shape[d] = like->shape[d];
    }
    return view;
}

static okl_status cross(crossing *c) {
    okl_tensor x = c->x;
    okl_extent extent = c->x_extent;
    if (has_gaps(&x, &extent)) {
        OKL_TRY(okl__alloc_like(c->there, &x, &c->packed));
        OKL_TRY(okl__copy_aside(c->there, &c->packed, &x, "packing for another context"));
        x = c->packed;
        OKL_TRY(okl__check_tensor(c->there, &x, &extent));
    }
    x = broadcast_to(&x, &c->out);
    if (lie_alike(c, &x, &extent)) return send(c, &c->out, c->out_extent.low, &x, &extent);
    OKL_TRY(okl_alloc(c->here, &c->staged, x.dtype, OKL_SHAPE(extent.high - extent.low + 1)));
    OKL_TRY(send(c, &c->staged, 0, &x, &extent));
    const okl_tensor staged =
        okl_strided(c->staged, x.rank, x.shape, x.strides, x.offset - extent.low);
    return okl__copy_aside(c->here, &c->out, &staged, "unpacking from another context");
}

/* The output exists by now, and the call is known to be right. */
static okl_status run_between_devices(crossing *c) {
    const bool watched = okl__begin_call(c->here, "copy");
    okl_float_mode mode;
    okl__enter_default_mode(&mode);
    okl_status status = check_context(c->here); /* another thread may have begun to record */
    if (status == OKL_OK) status = okl__check_tensor(c->here, &c->out, &c->out_extent);
    if (status == OKL_OK && c->out_extent.count) status = cross(c);
    okl_free(&c->packed);
    okl_free(&c->staged);
    okl__leave_default_mode(&mode);
    if (status == OKL_OK && c->here->tracer) {
        okl__trace_tensor(c->here, "out", &c->out, 0);
        okl__trace_tensor(c->here, "x", &c->x, 0);
    }
    if (watched) okl__end_call(c->here, status);
    return as_copys(status);
}

/* The cpu's work is done when its calls return, so to others its tensors are host memory. */
static okl_tensor seen_from(const okl_context *ctx, okl_tensor t) {
    if (t.context != ctx) t.context = NULL, t.id = 0;
    return t;
}

static bool is_device(const okl_context *ctx) {
    return ctx && ctx->target.dialect;
}

static okl_status run(crossing *c, const okl_op *op) {
    if (is_device(c->here) && is_device(c->there) && c->here != c->there)
        return run_between_devices(c);
    okl_context *on = is_device(c->there) || !c->here ? c->there : c->here;
    okl_tensor out = seen_from(on, c->out);
    const okl_tensor x = seen_from(on, c->x);
    return okl_call(on, op, &out, 1, &x, 1, NULL, 0, 0);
}

okl_status okl__copy_across(okl_context *ctx, const okl_op *op, const okl_arg *args,
                            okl_axes axes) {
    okl_tensor *out = (okl_tensor *)args[0].tensor;
    crossing c = {.out = *out, .x = *(const okl_tensor *)args[1].tensor};
    const bool fresh = okl__is_empty(out);
    c.here = fresh ? ctx : out->context;
    c.there = c.x.context;
    OKL_TRY(as_copys(check(ctx, &c)));
    /* Dtypes and shapes are checked as for any call, with a host tensor in the place of x. */
    static const uint64_t element[2];
    okl_tensor stand_in = {(void *)element, sizeof element, .dtype = c.x.dtype, .rank = c.x.rank};
    for (int d = 0; d < c.x.rank; d++) stand_in.shape[d] = c.x.shape[d];
    const okl_arg checked[] = {{&c.out, args[0].dtype}, {&stand_in, args[1].dtype}};
    OKL_TRY(okl_describe(c.here ? c.here : c.there, op, checked, NULL, axes));
    if (fresh) OKL_TRY(as_copys(okl_alloc(ctx, &c.out, c.x.dtype, c.x.rank, c.x.shape)));
    const okl_status status = run(&c, op);
    if (fresh && status == OKL_OK) *out = c.out;
    if (fresh && status != OKL_OK) okl_free(&c.out);
    return status;
}
