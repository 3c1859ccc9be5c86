/* Recurrences of the tests' own specs. The catalogue's are in the ops suite. */
#include "spec.h"
#include "support/tensors.h"

enum { POINTS = 101, DEEPEST = 5000 };

/* Term `n` of the spec `orderN`, modulo 2^64. */
static uint64_t term(int order, uint64_t x, int n) {
    static uint64_t p[DEEPEST + 8];
    const uint64_t first[4][4] = {{3}, {0, x}, {1, x, 2}, {1, 2, x, -x}};
    for (int k = 0; k < order; k++) p[k] = first[order - 1][k];
    for (int k = order - 1; k < n; k++)
        p[k + 1] = order == 1   ? x * p[k] + k
                   : order == 2 ? p[k] + p[k - 1]
                   : order == 3 ? p[k] + k * p[k - 1] - x * p[k - 2]
                                : p[k] - p[k - 1] + x * p[k - 2] + p[k - 3];
    return p[n];
}

static okl_tensor terms(int order, okl_tensor x, int n) {
    const okl_tensor result = to_host(x);
    const okl_dtype wraps = among(x.dtype, INTS) ? x.dtype : OKL_I64;
    for (int i = 0; i < count_of(&x); i++)
        set_value(&result, i, wrap_to(wraps, term(order, (int64_t)value_at(&x, i), n)));
    return result;
}

KERNEL_TEST(integers_of_orders_1_to_4) {
    static const int degrees[] = {0, 1, 2, 3, 4, 5, 6, 7, 64, 257, 1025, DEEPEST};
    const okl_tensor x = noise(OKL_I64, 1, OKL_SHAPE(POINTS)), bytes = noise(OKL_U8, 1, 1, x.shape);
    okl_tensor out = to_host(x), before = to_host(x), oldest = to_host(x), narrow = to_host(bytes);
    for (int i = 0; i < COUNT(degrees); i++) {
        const int n = degrees[i];
        doing("degree %d", n);
        if (EXPECT_OK(spec_order1(ctx, &out, x, n))) EXPECT_SAME(out, terms(1, x, n));
        if (EXPECT_OK(spec_order2(ctx, &out, x, n))) EXPECT_SAME(out, terms(2, x, n));
        if (EXPECT_OK(spec_order2(ctx, &narrow, bytes, n))) EXPECT_SAME(narrow, terms(2, bytes, n));
        if (EXPECT_OK(spec_order3(ctx, &out, x, n))) EXPECT_SAME(out, terms(3, x, n));
        ASSERT_OK(spec_order4(ctx, &out, &before, &oldest, x, n));
        EXPECT_SAME(out, terms(4, x, n + 3));
        EXPECT_SAME(before, terms(4, x, n + 2));
        EXPECT_SAME(oldest, terms(4, x, n));
    }
}

/* Small whole numbers stay exact however the step is regrouped. */
KERNEL_TEST(floats_of_order_3) {
    if (!supported(OKL_F64)) SKIP("the device has no fp64");
    const okl_tensor x = LIST(OKL_F64, -7, -2, 1, 4);
    okl_tensor out = to_host(x);
    for (int n = 0; n < 20; n++)
        if (EXPECT_OK(spec_order3(ctx, &out, x, n))) EXPECT_SAME(out, terms(3, x, n));
}

KERNEL_TEST(the_highest_degree) {
    if (on_driver("rusticl")) SKIP("llvmpipe ends a kernel's loops after 65,535 rounds");
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(4));
    ASSERT_OK(okl_chebyshev_t(ctx, &out, LIST(OKL_F32, 1, -1, 0.5, -2), 1000000));
    EXPECT_VALUES(out, 1, 1, -0.5, INFINITY);
}

KERNEL_TEST(a_step_that_is_not_linear) {
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(3));
    ASSERT_OK(spec_heron(ctx, &out, LIST(OKL_F32, 3, 7, -1), 1));
    EXPECT_VALUES(out, 2, 4, 0);
    ASSERT_OK(spec_heron(ctx, &out, LIST(OKL_F32, 4, 1024, NAN), 40));
    EXPECT_VALUES(out, 2, 32, NAN);
}

KERNEL_TEST(the_term_before_the_last) {
    const okl_tensor x = uniform(OKL_F32, -0.75, 0.75, OKL_SHAPE(POINTS));
    okl_tensor out = to_host(x);
    ASSERT_OK(spec_legendre_slope(ctx, &out, x, 4));
    for (int i = 0; i < POINTS; i++) {
        const real at = value_at(&x, i), wanted = (35 * at * at * at - 15 * at) / 2;
        /* Two terms, each within 4 (n + 1)^2 eps, times n / (1 - x^2). */
        EXPECT(fabsl(value_at(&out, i) - wanted) <= 200 * FLT_EPSILON * 4 / (1 - at * at),
               "at %Lg: got %Lg, wanted %Lg", at, value_at(&out, i), wanted);
    }
}

KERNEL_TEST(clenshaw_sum) {
    static const int lengths[] = {0, 1, 2, 9, 40};
    const okl_tensor x = uniform(OKL_F32, -1, 1, OKL_SHAPE(POINTS));
    okl_tensor out = to_host(x);
    for (int n = 0; n < COUNT(lengths); n++) {
        const okl_tensor c = okl_flip(uniform(OKL_F32, -1, 1, OKL_SHAPE(lengths[n])), OKL_ALL_AXES);
        ASSERT_OK(spec_clenshaw(ctx, &out, x, to_device(c)));
        for (int i = 0; i < POINTS; i++) {
            real wanted = 0;
            for (int k = 0; k < lengths[n]; k++)
                wanted += value_at(&c, k) * cosl(k * acosl(value_at(&x, i)));
            EXPECT(fabsl(value_at(&out, i) - wanted) <= 4 * powl(lengths[n] + 1, 2) * FLT_EPSILON,
                   "%d terms: got %Lg, wanted %Lg", lengths[n], value_at(&out, i), wanted);
        }
    }
}
