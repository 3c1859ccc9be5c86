/* What follows a matrix product in the same op, and users' own products. */
#include <opkiln/opkiln.h>

#include "spec.h"
#include "support/products.h"

#include <inttypes.h>

/* The product is m x k x n. It broadcasts against c, and both to the frame. */
static const struct {
    trial product;
    int64_t c[3], frame[3];
} epilogues[] = {
    {{SMALL_GPU, OKL_BF16, 136, 40, 264, BY_ROWS, BY_ROWS, BY_ROWS}, {2, 136, 1}, {2, 136, 264}},
    {{AS_IT_IS, OKL_F32, 1, 9, 70, BY_ROWS, BY_ROWS, BY_COLUMNS}, {1, 19, 70}, {1, 19, 70}},
    {{SMALL_GPU, OKL_F32, 70, 33, 1, BY_ROWS, BY_ROWS, SCATTERED}, {3, 1, 5}, {3, 70, 5}},
    {{SMALL_GPU, OKL_BF16, 1, 64, 72, BY_ROWS, BY_ROWS, BY_ROWS}, {1, 40, 1}, {1, 40, 72}},
    {{SMALL_GPU, OKL_BF16, 72, 64, 136, BY_ROWS, BY_COLUMNS, BY_COLUMNS},
     {1, 1, 136},
     {1, 72, 136}},
    {{SMALL_GPU, OKL_BF16, 250, 72, 376, BY_ROWS, BY_ROWS, BY_ROWS}, {1, 1, 376}, {1, 250, 376}},
    {{SMALL_GPU, OKL_BF16, 250, 72, 904, BY_ROWS, BY_ROWS, BY_ROWS}, {2, 1, 904}, {2, 250, 904}},
    {{SMALL_GPU, OKL_BF16, 130, 72, 200, BY_ROWS, BY_ROWS, BY_ROWS}, {1, 130, 200}, {1, 130, 200}},
    {{OLDER_GPU, OKL_F64, 66, 20, 70, BY_ROWS, BY_ROWS, PADDED_ROWS}, {1, 66, 70}, {1, 66, 70}},
    {{SMALL_GPU, OKL_F32, 2, 3, 4, BY_ROWS, BY_ROWS, BY_ROWS}, {300, 1, 4}, {300, 2, 4}},
    {{SMALL_GPU, OKL_BF16, 20, 0, 24, BY_ROWS, BY_ROWS, BY_ROWS}, {1, 1, 1}, {1, 20, 24}},
    {{SMALL_GPU, OKL_BF16, 2, 60000, 3, BY_ROWS, BY_COLUMNS, BY_ROWS}, {1, 2, 1}, {1, 2, 3}},
    {{SMALL_GPU, OKL_BF16, 3, 60000, 1, BY_ROWS, BY_COLUMNS, BY_ROWS}, {1, 3, 1}, {1, 3, 1}},
    {{AS_IT_IS, OKL_BF16, 40, 2056, 72, BY_ROWS, BY_ROWS, BY_ROWS}, {2, 1, 72}, {2, 40, 72}},
    {{AS_IT_IS, OKL_F32, 40, 900, 36, BY_ROWS, BY_ROWS, BY_ROWS}, {2, 40, 1}, {2, 40, 36}},
};

SWEEP(a_users_epilogue, sampling() ? 2 : COUNT(epilogues)) {
    const trial t = epilogues[item].product;
    const int64_t *frame = epilogues[item].frame;
    if (!supported(t.dtype)) SKIP("no f64");
    const okl_tensor y = laid_out(OKL_F32, t.out, 3, frame);
    const okl_tensor positive = laid_out(OKL_BOOL, t.out, 3, frame);
    const okl_tensor place = laid_out(OKL_I64, BY_ROWS, 3, frame);
    const okl_tensor a = with_whole_values(laid_out(t.dtype, t.a, OKL_SHAPE(t.m, t.k)), 1);
    const okl_tensor b = with_whole_values(laid_out(t.dtype, t.b, OKL_SHAPE(t.k, t.n)), 2);
    const okl_tensor c = with_whole_values(laid_out(t.dtype, BY_ROWS, 3, epilogues[item].c), 3);
    const okl_scalar scale = okl_scalar_f64(0.5);
    const bool ran =
        call_as(t.as, spec_op_busy_product(), (okl_tensor[]){y, positive, place, a, b, c}, &scale);
    const exact_sum *sums = exact_product(a, b, &y);
    const okl_tensor wide_c = broadcast_to(c, 3, frame);
    for (int64_t i = 0; ran && i < count_of(&y); i++) {
        const int64_t column = i % frame[2], row = i / frame[2] % frame[1];
        const real sum = sums[i].value.re, top = t.k && column < t.n ? value_at(&b, column) : 0;
        const int64_t batch = i / frame[2] / frame[1];
        if (!EXPECT(value_at(&y, i) == sum / 2 + value_at(&wide_c, i) + top &&
                        value_at(&positive, i) == (sum > 0) &&
                        value_at(&place, i) == column + 1000 * row + batch * 1000000,
                    "element %" PRId64 ": %Lg, %Lg, %Lg", i, value_at(&y, i),
                    value_at(&positive, i), value_at(&place, i)))
            break;
    }
    expect_gaps_untouched(y);
    expect_gaps_untouched(positive);
    release_temps();
}

/* The last two have no rows, and too many results to be stored one by one. */
static const trial with_places[] = {
    {SMALL_GPU, OKL_BF16, 1, 512, 70, BY_ROWS, BY_COLUMNS, SCATTERED},
    {SMALL_GPU, OKL_F32, 70, 33, 40, BY_ROWS, BY_ROWS, BY_ROWS},
    {SMALL_GPU, OKL_BF16, 136, 72, 264, BY_ROWS, BY_COLUMNS, BY_ROWS},
    {OLDER_GPU, OKL_BF16, 72, 64, 136, BY_ROWS, BY_ROWS, BY_COLUMNS},
    {AS_IT_IS, OKL_BF16, 40, 2056, 72, BY_ROWS, BY_ROWS, PADDED_ROWS},
    {SMALL_GPU, OKL_BF16, 3, 60000, 5, BY_ROWS, BY_COLUMNS, BY_ROWS},
    {SMALL_GPU, OKL_F32, 90, 20, 4, BY_ROWS, BY_ROWS, BY_COLUMNS},
    {SMALL_GPU, OKL_F32, 0, 8, 9, BY_ROWS, BY_ROWS, BY_ROWS},
    {SMALL_GPU, OKL_BF16, 520, 8, 512, BY_ROWS, BY_ROWS, BY_ROWS},
};

/* Rows go backwards and skip every other. The first of them, and some columns, fall outside. */
SWEEP(writes_at_computed_places, sampling() ? 2 : COUNT(with_places)) {
    enum { SHIFT = 2 };
    const trial t = with_places[item];
    const okl_tensor a = with_whole_values(laid_out(t.dtype, t.a, OKL_SHAPE(t.m, t.k)), 1);
    const okl_tensor b = with_whole_values(laid_out(t.dtype, t.b, OKL_SHAPE(t.k, t.n)), 2);
    const okl_tensor row = blank(OKL_I64, OKL_SHAPE(t.m));
    for (int64_t i = 0; i < t.m; i++) set_value(&row, i, 2 * (t.m - i) - (t.m == 1));
    okl_tensor got[6] = {[3] = a, b, row}, wanted[3];
    for (int i = 0; i < 2; i++) {
        okl_tensor *outs = i ? got : wanted;
        outs[0] = laid_out(t.dtype, t.out, OKL_SHAPE(t.m, t.n));
        outs[1] = with_whole_values(laid_out(t.dtype, t.out, OKL_SHAPE(2 * t.m, t.n - 3)), 3);
        outs[2] =
            with_whole_values(laid_out(OKL_F32, t.out, OKL_SHAPE(t.n, t.m + 2 * (t.m == 1))), 4);
    }
    const exact_sum *sums = exact_product(a, b, &wanted[0]);
    for (int64_t i = 0; i < t.m * t.n; i++) {
        const int64_t m = i / t.n, n = i % t.n, to = (int64_t)value_at(&row, m);
        const int64_t width = t.n - 3, length = wanted[2].shape[1];
        set_value(&wanted[0], i, sums[i].value.re);
        if (to < 2 * t.m && n >= SHIFT && n - SHIFT < width)
            set_value(&wanted[1], to * width + n - SHIFT, sums[i].value.re);
        if (m + SHIFT < length) set_value(&wanted[2], n * length + m + SHIFT, sums[i].value.re + 1);
    }
    const okl_scalar shift = okl_scalar_i64(SHIFT);
    const bool ran = call_as(t.as, spec_op_placed_product(), got, &shift);
    for (int i = 0; ran && i < 3; i++) {
        EXPECT_SAME(got[i], wanted[i]);
        expect_gaps_untouched(got[i]);
    }
    release_temps();
}

static real gelu_tanh(real x) {
    return x / (1 + expl(-2 * sqrtl(2 / acosl(-1)) * (x + 0.044715L * x * x * x)));
}

/* The sums are exact, so this is the bound of the activation alone. */
SWEEP(bias_and_gelu, sampling() ? 1 : 12) {
    const okl_dtype dtype = OKL_F8E4M3 + (item / 2 + 2) % 6;
    if (!supported(dtype)) SKIP("no f64");
    const okl_tensor out = laid_out(dtype, BY_ROWS, OKL_SHAPE(250, 496));
    const okl_tensor a = with_whole_values(laid_out(dtype, BY_ROWS, OKL_SHAPE(250, 8)), 4);
    const okl_tensor b = with_whole_values(laid_out(dtype, BY_ROWS, OKL_SHAPE(8, 496)), 5);
    const okl_tensor bias = with_whole_values(blank(dtype, OKL_SHAPE(496)), 6);
    const okl_op *op = item % 2 ? okl_op_matmul_bias() : okl_op_matmul_bias_gelu();
    const bool ran = call_as(SMALL_GPU, op, (okl_tensor[]){out, a, b, bias}, NULL);
    const exact_sum *sums = exact_product(a, b, &out);
    for (int64_t i = 0; ran && i < count_of(&out); i++) {
        const real x = sums[i].value.re + value_at(&bias, i % 496), y = item % 2 ? x : gelu_tanh(x);
        const real condition = x < 0 ? 1 - 1.6L * x - 0.22L * x * x * x : 1;
        const real ulps = item % 2 ? 0 : 8 * condition;
        if (!EXPECT(within(dtype, value_at(&out, i), y, ulps * ulp(compute_of(dtype), y)),
                    "%s of %Lg: got %Lg, wanted %Lg", op->name, x, value_at(&out, i), y))
            break;
    }
    release_temps();
}

SWEEP(factors_of_two_dtypes, sampling() ? 2 : 20) {
    static const okl_dtype left[] = {OKL_BOOL, OKL_I8, OKL_C64, OKL_F16};
    static const okl_dtype right[] = {OKL_BOOL, OKL_BF16, OKL_I64, OKL_U8, OKL_F64};
    static const int64_t rows[] = {40, 2, 72};
    if (!supported(right[item % 5])) SKIP("no f64");
    const int64_t m = rows[item % 3];
    okl_tensor out = laid_out(OKL_C64, item % 2, OKL_SHAPE(m, 48));
    const okl_tensor a = with_whole_values(laid_out(left[item % 4], BY_ROWS, OKL_SHAPE(m, 32)), 7);
    const okl_tensor b =
        with_whole_values(laid_out(right[item % 5], item / 2 % 2, OKL_SHAPE(32, 48)), 8);
    const okl_tensor wanted = blank(OKL_C64, OKL_SHAPE(m, 48));
    const exact_sum *sums = exact_product(a, b, &out);
    for (int64_t i = 0; i < m * 48; i++) store(OKL_C64, element(&wanted, i), sums[i].value);
    if (call_as(item % 3 < 2 ? SMALL_GPU : AS_IT_IS, spec_op_mixed_product(),
                (okl_tensor[]){out, a, b}, NULL)) {
        /* Its fma gives -0 where terms cancel. */
        if (on_driver("rusticl")) EXPECT_OK(okl_add_scalar(ctx, &out, out, 0));
        EXPECT_SAME(out, wanted);
    }
    release_temps();
}
