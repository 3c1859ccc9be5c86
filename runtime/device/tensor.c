#include "tensor.h"

#include "base/error.h"
#include "context.h"
#include "pool.h"
#include "recording.h"

#include <inttypes.h>

#define MAX_BYTES (INT64_C(1) << 62)

static const struct {
    const char *name;
    int size_log2;
} dtypes[] = {
    [OKL_BOOL] = {"bool", 0},     [OKL_I8] = {"i8", 0},         [OKL_I16] = {"i16", 1},
    [OKL_I32] = {"i32", 2},       [OKL_I64] = {"i64", 3},       [OKL_U8] = {"u8", 0},
    [OKL_U16] = {"u16", 1},       [OKL_U32] = {"u32", 2},       [OKL_U64] = {"u64", 3},
    [OKL_F8E4M3] = {"f8e4m3", 0}, [OKL_F8E5M2] = {"f8e5m2", 0}, [OKL_BF16] = {"bf16", 1},
    [OKL_F16] = {"f16", 1},       [OKL_F32] = {"f32", 2},       [OKL_F64] = {"f64", 3},
    [OKL_C64] = {"c64", 3},       [OKL_C128] = {"c128", 4},
};

static bool is_dtype(okl_dtype dtype) {
    return dtype >= OKL_BOOL && dtype <= OKL_C128;
}

const char *okl_dtype_name(okl_dtype dtype) {
    return is_dtype(dtype) ? dtypes[dtype].name : "none";
}

size_t okl_dtype_size(okl_dtype dtype) {
    return is_dtype(dtype) ? (size_t)1 << dtypes[dtype].size_log2 : 0;
}

bool okl__is_empty(const okl_tensor *t) {
    return !t->data && !t->bytes && !t->context && !t->id && !t->fault && !t->offset && !t->rank &&
           !t->reserved;
}

const char *okl__shape_fault(okl_dtype dtype, int rank, const int64_t *shape, int64_t *count) {
    if (!is_dtype(dtype)) return "the dtype is not set, or is not an okl_dtype";
    if (rank < 0 || rank > OKL_MAX_RANK) return "the rank is not from 0 to 16";
    if (rank && !shape) return "the shape is NULL";
    /* Sizes of 0 are left out, so that an empty tensor's strides and reductions fit too. */
    int64_t product = 1;
    bool empty = false;
    for (int i = 0; i < rank; i++) {
        if (shape[i] < 0) return "the shape has a negative size";
        if (shape[i] == 0)
            empty = true;
        else if (__builtin_mul_overflow(product, shape[i], &product) ||
                 product > MAX_BYTES >> dtypes[dtype].size_log2)
            return "the shape is too large: it holds more than 2^62 bytes";
    }
    *count = empty ? 0 : product;
    return NULL;
}

okl_status okl__count(okl_dtype dtype, int rank, const int64_t *shape, int64_t *count) {
    const char *fault = okl__shape_fault(dtype, rank, shape, count);
    if (!fault) return OKL_OK;
    if (!is_dtype(dtype)) return OKL_FAIL(OKL_ERROR_DTYPE, "%s (got %d)", fault, (int)dtype);
    if (rank < 0 || rank > OKL_MAX_RANK || !shape)
        return OKL_FAIL(OKL_ERROR_SHAPE, "%s (got rank %d)", fault, rank);
    return OKL_FAIL(OKL_ERROR_SHAPE, "%s (got %s %s)", fault, okl_dtype_name(dtype),
                    okl__list_text(rank, shape).text);
}

void okl__set_row_major(okl_tensor *t, int rank, const int64_t *shape) {
    t->rank = rank;
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        t->shape[i] = shape[i];
        t->strides[i] = stride;
        if (shape[i]) stride *= shape[i];
    }
}

bool okl__has_shape(const okl_tensor *t, int rank, const int64_t *shape) {
    bool same = t->rank == rank;
    for (int d = 0; same && d < rank; d++) same = t->shape[d] == shape[d];
    return same;
}

static bool inside_memory(const okl_tensor *t, okl_extent *extent) {
    int64_t low = t->offset, high = t->offset;
    for (int i = 0; i < t->rank; i++) {
        int64_t reach;
        if (__builtin_mul_overflow(t->shape[i] - 1, t->strides[i], &reach)) return false;
        if (reach < 0 ? __builtin_add_overflow(low, reach, &low)
                      : __builtin_add_overflow(high, reach, &high))
            return false;
    }
    extent->low = low;
    extent->high = high;
    return low >= 0 && high < (int64_t)(t->bytes >> dtypes[t->dtype].size_log2);
}

const char *okl__layout_fault(const okl_tensor *t, okl_extent *extent) {
    if (t->fault) return t->fault;
    if (okl__is_empty(t)) return "the tensor is OKL_EMPTY: it was never made, or it was freed";
    if (t->reserved) return "the tensor's `reserved` field is not 0";
    const char *fault = okl__shape_fault(t->dtype, t->rank, t->shape, &extent->count);
    if (fault) return fault;
    if (t->bytes > (uint64_t)MAX_BYTES || t->bytes > UINTPTR_MAX - (uintptr_t)t->data)
        return "the tensor's `bytes` is larger than any memory";
    extent->low = extent->high = 0;
    if (extent->count == 0) return NULL;
    if (!t->data) return "the tensor's data is NULL";
    return inside_memory(t, extent) ? NULL : "the view reaches outside its memory";
}

static okl_status refuse_layout(const okl_tensor *t, const char *fault) {
    if (t->fault || okl__is_empty(t)) return OKL_FAIL(OKL_ERROR_ARGUMENT, "%s", fault);
    return OKL_FAIL(OKL_ERROR_ARGUMENT,
                    "%s (%s, rank %d, shape %s, strides %s, offset %" PRId64 ", in %zu bytes)",
                    fault, okl_dtype_name(t->dtype), t->rank,
                    okl__list_text(t->rank, t->shape).text,
                    okl__list_text(t->rank, t->strides).text, t->offset, t->bytes);
}

static okl_status locate(okl_context *ctx, const okl_tensor *t, okl_place *place) {
    *place = (okl_place){NULL, (uintptr_t)t->data};
    if (!t->context)
        return t->id ? OKL_FAIL(OKL_ERROR_ARGUMENT, "it has an id but no context") : OKL_OK;
    if (t->context != ctx) {
        if (!okl__is_open(t->context)) return OKL_FAIL(OKL_ERROR_ARGUMENT, "its context is closed");
        return OKL_FAIL(OKL_ERROR_ARGUMENT,
                        "it belongs to another context, on %s; okl_copy brings it over",
                        t->context->name);
    }
    if (ctx->target.dialect)
        *place = ctx->target.flat ? (okl_place){ctx, (uintptr_t)t->data} : (okl_place){t->data, 0};
    if (t->id) {
        OKL_TRY(okl__pool_check(t));
        return okl__keeps(ctx) ? okl__keep_use(t) : OKL_OK;
    }
    return t->data && ctx->backend->locate ? ctx->backend->locate(ctx, t->data, t->bytes, place)
                                           : OKL_OK;
}

/* C aligns a complex number as one of its components; a device reads both at once. */
static size_t alignment(const okl_tensor *t) {
    const bool in_c = !t->context || !t->context->target.dialect;
    return (size_t)1 << (dtypes[t->dtype].size_log2 - (in_c && t->dtype >= OKL_C64));
}

okl_status okl__check_tensor(okl_context *ctx, const okl_tensor *t, okl_extent *extent) {
    const char *fault = okl__layout_fault(t, extent);
    if (fault) return refuse_layout(t, fault);
    OKL_TRY(locate(ctx, t, &extent->place));
    if (extent->count && extent->place.start & (alignment(t) - 1))
        return OKL_FAIL(OKL_ERROR_ARGUMENT,
                        "its data is not aligned to the %zu bytes that %s needs", alignment(t),
                        okl_dtype_name(t->dtype));
    return OKL_OK;
}

bool okl__axes_mask(okl_axes axes, int rank, uint32_t *mask) {
    const uint32_t all = (UINT32_C(1) << rank) - 1;
    const uint32_t from_end = (uint32_t)((uint64_t)axes >> (32 - rank));
    *mask = (axes & all) | from_end;
    return axes == OKL_ALL_AXES || axes == ((axes & all) | (uint64_t)from_end << (32 - rank));
}

okl_status okl__resolve_axes(okl_axes axes, int rank, uint32_t *mask) {
    if (okl__axes_mask(axes, rank, mask)) return OKL_OK;
    const int bit = rank + __builtin_ctz(axes >> rank);
    return OKL_FAIL(OKL_ERROR_SHAPE, "axis %d is out of range for rank %d",
                    bit < OKL_MAX_RANK ? bit : bit - 32, rank);
}

okl_tensor okl__in_rank(const okl_tensor *t, int rank) {
    okl_tensor view = *t;
    view.rank = rank;
    for (int d = 0, own = t->rank - rank; d < rank; d++, own++) {
        view.shape[d] = own < 0 ? 1 : t->shape[own];
        view.strides[d] = own < 0 ? 0 : t->strides[own];
    }
    return view;
}
