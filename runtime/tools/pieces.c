#include "pieces.h"

#include "base/float_mode.h"
#include "base/integers.h"
#include "families/map/map.h"

#include <stdlib.h>

enum { PIECE_BYTES = 16 << 20 };

typedef struct {
    okl_context *ctx;
    okl_direction direction;
    okl_piece_fn *visit;
    void *user;
    char *buffer; /* for a piece that the host cannot use where it lies */
} walk;

okl_status okl__check_readable(const okl_tensor *t, okl_extent *extent) {
    if (t->context && !t->fault) {
        OKL_TRY(okl__check_context(t->context));
        OKL_TRY(okl__may_wait(t->context, "it reads the tensor's elements"));
    }
    return okl__check_tensor(t->context, t, extent);
}

static int64_t bytes_of(const okl_tensor *t) {
    int64_t bytes = (int64_t)okl_dtype_size(t->dtype);
    for (int d = 0; d < t->rank; d++) bytes *= t->shape[d];
    return bytes;
}

static bool is_row_major(const okl_tensor *t) {
    int64_t stride = 1;
    for (int d = t->rank - 1; d >= 0; stride *= t->shape[d--])
        if (t->shape[d] > 1 && t->strides[d] != stride) return false;
    return true;
}

/* Hands over a row-major tensor. */
static okl_status visit_packed(const walk *w, const okl_tensor *t) {
    const size_t bytes = (size_t)bytes_of(t), at = (size_t)t->offset * okl_dtype_size(t->dtype);
    if (!okl__on_device(t)) return w->visit(w->user, (char *)t->data + at, bytes);
    if (w->direction == OKL_FROM_TENSOR)
        OKL_TRY(w->ctx->backend->download(w->ctx, w->buffer, t->data, at, bytes));
    OKL_TRY(w->visit(w->user, w->buffer, bytes));
    if (w->direction == OKL_FROM_TENSOR) return OKL_OK;
    return w->ctx->backend->upload(w->ctx, t->data, at, w->buffer, bytes);
}

static okl_status visit_piece(const walk *w, const okl_tensor *t) {
    if (is_row_major(t)) return visit_packed(w, t);
    okl_tensor packed = okl_host(w->buffer, t->dtype, t->rank, t->shape);
    if (okl__on_device(t)) OKL_TRY(okl_alloc(w->ctx, &packed, t->dtype, t->rank, t->shape));
    okl_status status = w->direction == OKL_FROM_TENSOR ? okl__move(w->ctx, &packed, t) : OKL_OK;
    if (status == OKL_OK) status = visit_packed(w, &packed);
    if (status == OKL_OK && w->direction == OKL_INTO_TENSOR) status = okl__move(w->ctx, t, &packed);
    if (packed.id) okl_free(&packed);
    return status;
}

/* The axes before `axis` have size 1. */
static okl_status cut(const walk *w, const okl_tensor *t, int axis) {
    const int64_t bytes = bytes_of(t);
    if (bytes <= PIECE_BYTES) return visit_piece(w, t);
    const int64_t size = t->shape[axis], step = okl__max(1, PIECE_BYTES / (bytes / size));
    for (int64_t at = 0; at < size; at += step) {
        const okl_tensor share = okl_slice(*t, axis, at, okl__min(at + step, size), 1);
        OKL_TRY(cut(w, &share, axis + 1));
    }
    return OKL_OK;
}

okl_status okl__each_piece(const okl_tensor *t, okl_direction direction, okl_piece_fn *visit,
                           void *user) {
    if (!okl__has_elements(t)) return OKL_OK;
    walk w = {t->context, direction, visit, user, NULL};
    if (!okl__on_device(t) && is_row_major(t)) return cut(&w, t, 0);
    const size_t bytes = (size_t)okl__min(bytes_of(t), PIECE_BYTES);
    w.buffer = malloc(bytes);
    if (!w.buffer) return OKL_FAIL(OKL_ERROR_MEMORY, "no host memory for %zu bytes", bytes);
    okl_float_mode mode;
    okl__enter_default_mode(&mode);
    /* A host tensor has no context to pack it. */
    okl_status status = t->context ? OKL_OK : okl_open(&w.ctx, "cpu");
    if (status == OKL_OK) status = cut(&w, t, 0);
    if (!t->context) okl_close(w.ctx);
    okl__leave_default_mode(&mode);
    free(w.buffer);
    return status;
}
