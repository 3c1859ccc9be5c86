/* Copies of checked tensors that are not empty. On failure nothing stays allocated. */
#include "call.h"

#include <stdlib.h>

/* `t` without its gaps, over no memory yet. */
static okl_tensor compact(const okl_tensor *t) {
    okl_tensor packed = {.dtype = t->dtype, .rank = t->rank};
    int64_t count = 1;
    for (int d = 0; d < t->rank; d++) packed.shape[d] = t->shape[d];
    for (;;) {
        int next = -1;
        for (int d = 0; d < t->rank; d++) {
            if (t->shape[d] == 1 || t->strides[d] == 0 || packed.strides[d]) continue;
            if (next < 0 || okl__abs(t->strides[d]) < okl__abs(t->strides[next])) next = d;
        }
        if (next < 0) break;
        packed.strides[next] = t->strides[next] < 0 ? -count : count;
        if (t->strides[next] < 0) packed.offset += (t->shape[next] - 1) * count;
        count *= t->shape[next];
    }
    packed.bytes = (size_t)count * okl_dtype_size(t->dtype);
    return packed;
}

/* Gives `t`, which says how many bytes it needs, memory on the device. */
static okl_status back(okl_context *ctx, okl_tensor *t) {
    okl_tensor memory;
    OKL_TRY(okl_alloc(ctx, &memory, OKL_U8, OKL_SHAPE((int64_t)t->bytes)));
    t->data = memory.data;
    t->bytes = memory.bytes;
    t->context = ctx;
    t->id = memory.id;
    return OKL_OK;
}

static okl_status back_on_host(okl_tensor *t) {
    t->data = malloc(t->bytes);
    return t->data ? OKL_OK
                   : OKL_FAIL(OKL_ERROR_MEMORY, "no host memory for a copy of %zu bytes", t->bytes);
}

okl_status okl__alloc_like(okl_context *ctx, const okl_tensor *t, okl_tensor *made) {
    *made = compact(t);
    return back(ctx, made);
}

/* Uploads all the bytes from the lowest element to the highest. */
static okl_status upload_span(okl_context *ctx, const okl_tensor *host, int64_t low, size_t bytes,
                              okl_tensor *made) {
    *made = *host;
    made->offset -= low;
    made->bytes = bytes;
    OKL_TRY(back(ctx, made));
    const char *start = (const char *)host->data + (size_t)low * okl_dtype_size(host->dtype);
    const okl_status status = ctx->backend->upload(ctx, made->data, 0, start, bytes);
    if (status != OKL_OK) okl_free(made);
    return status;
}

okl_status okl__upload(okl_context *ctx, const okl_tensor *host, const okl_extent *extent,
                       okl_tensor *made) {
    const size_t span = (size_t)(extent->high - extent->low + 1) * okl_dtype_size(host->dtype);
    okl_tensor packed = compact(host);
    if (span <= packed.bytes) return upload_span(ctx, host, extent->low, span, made);
    OKL_TRY(back_on_host(&packed));
    okl_status status = okl__copy_aside(ctx, &packed, host, "packing a host tensor");
    if (status == OKL_OK) status = upload_span(ctx, &packed, 0, packed.bytes, made);
    free(packed.data);
    return status;
}

okl_status okl__download(okl_context *ctx, const okl_tensor *from, const okl_tensor *host,
                         const okl_extent *extent) {
    const size_t size = okl_dtype_size(host->dtype), bytes = (size_t)extent->count * size;
    if (extent->high - extent->low + 1 == extent->count)
        return ctx->backend->download(ctx, (char *)host->data + (size_t)extent->low * size,
                                      from->data, 0, bytes);
    okl_tensor packed = compact(host);
    OKL_TRY(back_on_host(&packed));
    okl_status status = ctx->backend->download(ctx, packed.data, from->data, 0, bytes);
    if (status == OKL_OK)
        status = okl__copy_aside(ctx, host, &packed, "unpacking to a host tensor");
    free(packed.data);
    return status;
}
