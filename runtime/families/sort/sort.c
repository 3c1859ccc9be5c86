#include "order.h"

#include "device/context.h"
#include "kernel/family.h"

const okl_family okl__sort_family = {0};

okl_order okl__order_of(const okl_sorting *s) {
    static const uint64_t tops[] = {
        [OKL_F8E4M3] = 0x7e, [OKL_F8E5M2] = 0x7c,    [OKL_BF16] = 0x7f80,
        [OKL_F16] = 0x7c00,  [OKL_F32] = 0x7f800000, [OKL_F64] = UINT64_C(0x7ff) << 52,
    };
    const okl_dtype dtype = s->x->dtype;
    const uint64_t all = UINT64_MAX >> (64 - 8 * okl_dtype_size(dtype)), high = all ^ all >> 1;
    const bool is_float = dtype >= OKL_F8E4M3;
    const bool is_signed = is_float || (dtype >= OKL_I8 && dtype <= OKL_I64);
    return (okl_order){.sign = is_float ? high : 0,
                       .top = is_float || dtype == OKL_BOOL ? tops[dtype] : all,
                       .flip = (is_signed ? high : 0) ^ (s->descending ? all : 0)};
}

uint64_t okl__last_bits(const okl_sorting *s) {
    const okl_order order = okl__order_of(s);
    return s->descending && order.sign ? order.sign | order.top : ~order.flip;
}

/* An even number of digits ends where it began. */
bool okl__sorts_in_place(const okl_sorting *s) {
    return s->k == s->length && okl_dtype_size(s->x->dtype) > 1;
}

okl_status okl__sort_rows(okl_context *ctx, const okl_sorting *s) {
    return ctx->target.dialect ? okl__sort_on_device(ctx, s) : okl__sort_on_cpu(ctx, s);
}
