/* Tensors over host, borrowed and new memory. */
#include "base/error.h"
#include "context.h"
#include "pool.h"
#include "recording.h"
#include "tensor.h"

static okl_tensor row_major(okl_dtype dtype, int rank, const int64_t *shape) {
    okl_tensor t = {.dtype = dtype};
    int64_t count;
    t.fault = okl__shape_fault(dtype, rank, shape, &count);
    if (t.fault) return t;
    okl__set_row_major(&t, rank, shape);
    t.bytes = (size_t)count * okl_dtype_size(dtype);
    return t;
}

okl_tensor okl_host(const void *data, okl_dtype dtype, int rank, const int64_t *shape) {
    okl_tensor t = row_major(dtype, rank, shape);
    t.data = (void *)data;
    if (!data && t.bytes) t.fault = "okl_host: the data is NULL";
    return t;
}

static const char *wrap_fault(okl_context *ctx, void *data, size_t bytes, size_t needed) {
    if (!okl__is_open(ctx)) return "okl_wrap: the context is NULL or closed";
    if (bytes < needed) return "okl_wrap: the shape needs more bytes than were given";
    if (!data) return needed ? "okl_wrap: the data is NULL" : NULL;
    if (!bytes || ctx->inherited || !ctx->backend->wrap_fault) return NULL;
    return ctx->backend->wrap_fault(ctx, data, bytes);
}

okl_tensor okl_wrap(okl_context *ctx, void *data, size_t bytes, okl_dtype dtype, int rank,
                    const int64_t *shape) {
    okl_tensor t = row_major(dtype, rank, shape);
    if (!t.fault) t.fault = wrap_fault(ctx, data, bytes, t.bytes);
    t.context = ctx;
    t.data = data;
    t.bytes = bytes;
    return t;
}

okl_status okl_alloc(okl_context *ctx, okl_tensor *t, okl_dtype dtype, int rank,
                     const int64_t *shape) {
    OKL_TRY(okl__check_context(ctx));
    if (!t) return OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_alloc: the place for the tensor is NULL");
    okl_tensor made = row_major(dtype, rank, shape);
    int64_t count;
    if (made.fault) return okl__count(dtype, rank, shape, &count);
    made.context = ctx;
    OKL_TRY(okl__keeps(ctx) ? okl__take_kept(&made) : okl__pool_take(&made));
    *t = made;
    return OKL_OK;
}

static okl_status give_back(const okl_tensor *t) {
    if (!t->id)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "its memory is borrowed from the app, not allocated");
    if (!okl__is_open(t->context)) return OKL_FAIL(OKL_ERROR_ARGUMENT, "its context is closed");
    if (t->context->inherited) OKL_TRY(okl__check_context(t->context));
    return t->context->recorder.graph ? okl__give_kept(t) : okl__pool_give(t);
}

okl_status okl_free(okl_tensor *t) {
    if (!t) return OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_free: the pointer to the tensor is NULL");
    if (okl__is_empty(t)) return OKL_OK;
    const okl_status status = give_back(t);
    if (status != OKL_OK) return OKL_FAIL(status, "cannot free the tensor: %s", okl_last_error());
    *t = (okl_tensor)OKL_EMPTY;
    return OKL_OK;
}

okl_status okl_validate(okl_tensor t) {
    okl_extent extent;
    if (t.context && !t.fault) OKL_TRY(okl__check_context(t.context));
    return okl__check_tensor(t.context, &t, &extent);
}
