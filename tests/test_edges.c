/* Per-element ops at infinities, zeros, subnormals and the ends of the range. */
#include <opkiln/opkiln.h>

#include "support/tensors.h"

#define INF INFINITY
#define OF(...) LIST(dtype, __VA_ARGS__)

/* Each test of floats is a sweep over these. f8e4m3 has no infinities. */
static const okl_dtype floats[] = {OKL_F32, OKL_F64, OKL_BF16, OKL_F16, OKL_F8E5M2};
static const okl_dtype complexes[] = {OKL_C64, OKL_C128};
enum { WIDE = 2, FULL_RANGE = 3 }; /* how many of the first are computed as they are; reach 2^127 */

/* Declares `dtype`, its greatest power of two `top`, and `y` for a call to put its output in. */
#define START(list)                                                                                \
    const okl_dtype dtype = (list)[item];                                                          \
    if (!supported(dtype)) SKIP("the device has no fp64");                                         \
    const double top = ldexp(1, ilogbl(highest(part_of(dtype))));                                  \
    okl_tensor y;                                                                                  \
    (void)top;                                                                                     \
    doing("%s", okl_dtype_name(dtype))

#define NEEDS_SUBNORMALS                                                                           \
    if (!okl_stat(ctx, "subnormals")) SKIP("the device flushes subnormals")

/* The call writes to `y`, which has the dtype and the length of the values that follow. */
#define GIVES(call, ...)                                                                           \
    do {                                                                                           \
        const okl_tensor wanted = OF(__VA_ARGS__);                                                 \
        y = blank(dtype, 1, wanted.shape);                                                         \
        if (EXPECT_OK(call)) EXPECT_SAME(y, wanted);                                               \
    } while (0)

/* The same for one value, within `ulps` of the compute type and then the dtype's rounding. */
#define GIVES_NEAR(call, wanted, ulps)                                                             \
    do {                                                                                           \
        y = blank(dtype, OKL_SHAPE(1));                                                            \
        if (EXPECT_OK(call))                                                                       \
            EXPECT(is_near(&y, wanted, ulps), "got %.18Lg, wanted %.18Lg", value_at(&y, 0),        \
                   (real)(wanted));                                                                \
    } while (0)

static bool is_near(const okl_tensor *got, real wanted, real ulps) {
    const real slack = ulps * ulp(compute_of(got->dtype), wanted) + ulp(got->dtype, wanted) / 2;
    return fabsl(value_at(got, 0) - wanted) <= slack;
}

/* lerp */

SWEEP(lerp_is_exact_at_both_ends, COUNT(floats)) {
    START(floats);
    const okl_tensor a = OF(2, INF, -INF, INF, -0.0, 1, -top, NAN, 2);
    const okl_tensor b = OF(INF, 2, INF, INF, 1, -0.0, top, 2, NAN);
    GIVES(okl_lerp(ctx, &y, a, b, 0), 2, INF, -INF, INF, -0.0, 1, -top, NAN, NAN);
    GIVES(okl_lerp(ctx, &y, a, b, 1), INF, 2, INF, INF, 1, -0.0, top, NAN, NAN);
    release_temps();
}

SWEEP(lerp_follows_an_infinite_end, COUNT(floats)) {
    START(floats);
    const okl_tensor a = OF(2, -INF, INF, -INF, top, INF), b = OF(INF, 2, INF, INF, INF, NAN);
    GIVES(okl_lerp(ctx, &y, a, b, 0.25), INF, -INF, INF, NAN, INF, NAN);
    GIVES(okl_lerp(ctx, &y, a, b, 0.75), INF, -INF, INF, NAN, INF, NAN);
    GIVES(okl_lerp(ctx, &y, a, b, -3), -INF, -INF, INF, -INF, -INF, NAN);
    GIVES(okl_lerp(ctx, &y, a, b, 3), INF, INF, INF, INF, INF, NAN);
    GIVES(okl_lerp(ctx, &y, a, b, INF), INF, INF, NAN, INF, INF, NAN);
    GIVES(okl_lerp(ctx, &y, a, b, NAN), NAN, NAN, NAN, NAN, NAN, NAN);
    release_temps();
}

SWEEP(lerp_spans_the_range, COUNT(floats)) {
    START(floats);
    const okl_tensor a = OF(-top, top, -0.0), b = OF(top, top, -0.0);
    GIVES(okl_lerp(ctx, &y, a, b, 0.25), -top / 2, top, -0.0);
    GIVES(okl_lerp(ctx, &y, a, b, 1.25), 1.5 * top, top, -0.0);
    GIVES(okl_lerp(ctx, &y, a, b, -2), -INF, top, -0.0);
    release_temps();
}

/* Activations */

SWEEP(activations_have_their_limits, COUNT(floats)) {
    START(floats);
    const okl_tensor x = OF(-INF, -top, top, INF, NAN);
    GIVES(okl_relu(ctx, &y, x), 0, 0, top, INF, NAN);
    GIVES(okl_sigmoid(ctx, &y, x), 0, 0, 1, 1, NAN);
    GIVES(okl_softplus(ctx, &y, x), 0, 0, top, INF, NAN);
    GIVES(okl_log_sigmoid(ctx, &y, x), -INF, -top, -0.0, -0.0, NAN);
    GIVES(okl_silu(ctx, &y, x), -0.0, -0.0, top, INF, NAN);
    GIVES(okl_mish(ctx, &y, x), -0.0, -0.0, top, INF, NAN);
    GIVES(okl_gelu(ctx, &y, x), -0.0, -0.0, top, INF, NAN);
    GIVES(okl_gelu_tanh(ctx, &y, x), -0.0, -0.0, top, INF, NAN);
    GIVES(okl_elu(ctx, &y, x, 2), -2, -2, top, INF, NAN);
    GIVES(okl_elu(ctx, &y, x, 0), -0.0, -0.0, top, INF, NAN);
    release_temps();
}

SWEEP(a_slope_of_zero_is_flat, COUNT(floats)) {
    START(floats);
    const okl_tensor x = OF(-INF, -top, INF, NAN);
    GIVES(okl_leaky_relu(ctx, &y, x, 0), -0.0, -0.0, INF, NAN);
    GIVES(okl_leaky_relu(ctx, &y, x, 0.5), -INF, -top / 2, INF, NAN);
    GIVES(okl_prelu_scalar(ctx, &y, x, -0.0), 0, 0, INF, NAN);
    GIVES(okl_prelu(ctx, &y, OF(-INF), OF(0, -0.0, 0.5, -1, NAN)), -0.0, 0, -INF, INF, NAN);
    release_temps();
}

SWEEP(swiglu_at_infinities, COUNT(floats)) {
    START(floats);
    const okl_tensor gate = OF(-INF, -top, -1024, -1, 0, 1, INF, NAN);
    GIVES(okl_swiglu(ctx, &y, gate, OF(INF)), NAN, -INF, -INF, -INF, NAN, INF, INF, NAN);
    GIVES(okl_swiglu(ctx, &y, gate, OF(-0.0)), 0, 0, 0, 0, -0.0, -0.0, NAN, NAN);
    GIVES(okl_swiglu(ctx, &y, OF(-INF, -top, INF), OF(top)), -0.0, -0.0, INF);
    release_temps();
}

/* silu alone would underflow in the first, and gate times up overflow in the second. */
SWEEP(swiglu_keeps_a_product_that_fits, FULL_RANGE) {
    START(floats);
    const bool wide = dtype == OKL_F64;
    const real tail = wide ? -2.637485183804879976e-37L : -4.355575024472290958e-9L,
               gate = wide ? -800 : -112;
    GIVES_NEAR(okl_swiglu(ctx, &y, OF(gate), OF(top)), tail, -8 * gate);
    GIVES_NEAR(okl_swiglu(ctx, &y, OF(2), OF(top)), 1.761594155955764888L * top, 9);
    release_temps();
}

SWEEP(swiglu_of_a_subnormal_gate, FULL_RANGE) {
    START(floats);
    NEEDS_SUBNORMALS;
    const real least = ulp(dtype, 0);
    GIVES(okl_swiglu(ctx, &y, OF(least, -3 * least, least), OF(top, top, INF)), least * top / 2,
          -3 * least * top / 2, INF);
    release_temps();
}

/* Arithmetic */

SWEEP(arange_begins_at_its_start, COUNT(floats)) {
    START(floats);
    GIVES(okl_arange(ctx, &y, 3, INF), 3, INF, INF);
    GIVES(okl_arange(ctx, &y, 3, NAN), 3, NAN, NAN);
    GIVES(okl_arange(ctx, &y, -0.0, 1), -0.0, 1, 2);
    GIVES(okl_arange(ctx, &y, -INF, top), -INF, -INF, -INF, -INF);
    release_temps();
}

SWEEP(arange_spans_the_range, COUNT(floats)) {
    START(floats);
    GIVES(okl_arange(ctx, &y, -1.5 * top, top), -1.5 * top, -top / 2, top / 2, 1.5 * top, INF);
    release_temps();
}

/* 3 (2^24 + 1) rounds to 3 2^24 + 4, but to 3 2^24 if the index is rounded first. */
KERNEL_TEST(arange_does_not_round_its_index) {
    okl_tensor y = blank(OKL_F32, OKL_SHAPE((1 << 24) + 2));
    ASSERT_OK(okl_arange(ctx, &y, 0, 3));
    EXPECT_VALUES(okl_slice(y, 0, 1 << 24, (1 << 24) + 2, 1), 50331648, 50331652);
    release_temps();
}

SWEEP(quotients_and_remainders, COUNT(floats)) {
    START(floats);
    const okl_tensor a = OF(top, -top, 1, -1, -0.0, INF, 1),
                     b = OF(0.25, top, INF, INF, 2, 2, -0.0);
    GIVES(okl_floor_div(ctx, &y, a, b), INF, -1, 0, -1, -0.0, NAN, -INF);
    GIVES(okl_mod(ctx, &y, a, b), 0, 0, 1, INF, 0, NAN, NAN);
    GIVES(okl_floor_div(ctx, &y, OF(-1.5 * top), OF(top)), -2);
    GIVES(okl_mod(ctx, &y, OF(-1.5 * top), OF(top)), top / 2);
    release_temps();
}

SWEEP(logaddexp_spans_the_range, COUNT(floats)) {
    START(floats);
    const okl_tensor a = OF(top, -top, INF, -INF, -INF, -INF, INF);
    const okl_tensor b = OF(top, top, INF, -INF, INF, 3, NAN);
    GIVES(okl_logaddexp(ctx, &y, a, b), top, top, INF, -INF, INF, 3, NAN);
    release_temps();
}

/* Complex numbers */

SWEEP(complex_zeros_keep_their_sign, COUNT(complexes)) {
    START(complexes);
    GIVES(okl_recip(ctx, &y, OF(2, 0, 2, -0.0, -0.0, 2, INF, 1, -1, -INF)), 0.5, -0.0, 0.5, 0, -0.0,
          -0.5, 0, -0.0, -0.0, 0);
    GIVES(okl_exp(ctx, &y, OF(-INF, INF, -INF, -INF, INF, -0.0)), 0, 0, 0, -0.0, INF, -0.0);
    GIVES(okl_sqrt(ctx, &y, OF(-0.0, -0.0, -INF, -1, INF, -1)), 0, -0.0, 0, -INF, INF, -0.0);
    release_temps();
}

SWEEP(complex_division_along_an_axis_is_exact, COUNT(complexes)) {
    START(complexes);
    NEEDS_SUBNORMALS;
    const real least = ulp(part_of(dtype), 0);
    GIVES(okl_div(ctx, &y, OF(top, least), OF(1, 0, 0, 1)), top, least, least, -top);
    release_temps();
}

/* Polynomials */

SWEEP(gegenbauer_with_a_whole_alpha_of_zero_or_less, COUNT(floats)) {
    START(floats);
    const okl_tensor x = OF(-INF, 0.5, top, NAN);
    GIVES(okl_gegenbauer_c(ctx, &y, x, 0, 0), 1, 1, 1, 1);
    GIVES(okl_gegenbauer_c(ctx, &y, x, 1, 0), 0, 0, 0, NAN);
    GIVES(okl_gegenbauer_c(ctx, &y, x, 6, 0), 0, 0, 0, NAN);
    /* (1 - 2 x t + t^2)^2 = 1 - 4 x t + (4 x^2 + 2) t^2 - 4 x t^3 + t^4 */
    GIVES(okl_gegenbauer_c(ctx, &y, x, 2, -2), INF, 3, INF, NAN);
    GIVES(okl_gegenbauer_c(ctx, &y, x, 3, -2), INF, -2, -INF, NAN);
    GIVES(okl_gegenbauer_c(ctx, &y, x, 4, -2), 1, 1, 1, NAN);
    GIVES(okl_gegenbauer_c(ctx, &y, x, 5, -2), 0, 0, 0, NAN);
    release_temps();
}

SWEEP(polynomials_with_a_huge_alpha, WIDE) {
    START(floats);
    GIVES(okl_gegenbauer_c(ctx, &y, OF(0, 0.25, -1), 1, top), 0, top / 2, -INF);
    /* 2 alpha (1 + alpha) x^2 - alpha */
    GIVES(okl_gegenbauer_c(ctx, &y, OF(0, 1), 2, top), -top, INF);
    GIVES(okl_laguerre_gen(ctx, &y, OF(top, 0), 1, top), 1, top);
    /* At x = alpha it is 1 - alpha / 2. */
    GIVES(okl_laguerre_gen(ctx, &y, OF(top, 0), 2, top), -top / 2, INF);
    release_temps();
}
