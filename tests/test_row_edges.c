/* Rows whose result is lost in a rounding on the way, unless the op takes care. */
#include <opkiln/opkiln.h>

#include "support/tensors.h"

#define LAST OKL_AXIS(-1)
#define OF(...) LIST(dtype, __VA_ARGS__)

static const okl_dtype floats[] = {OKL_F32, OKL_F64, OKL_BF16, OKL_F16};
enum { WIDE = 2, FULL_RANGE = 3 }; /* how many of the first are computed as they are; reach 2^127 */

#define START(list)                                                                                \
    const okl_dtype dtype = (list)[item];                                                          \
    if (!supported(dtype)) SKIP("the device has no fp64");                                         \
    doing("%s", okl_dtype_name(dtype))

/* Within `ulps` of the compute type, and then the dtype's rounding. */
#define EXPECT_NEAR(t, at, wanted, ulps)                                                           \
    EXPECT(fabsl(value_at(&(t), at) - (wanted)) <=                                                 \
               (ulps)*ulp(compute_of(dtype), wanted) + ulp(dtype, wanted) / 2,                     \
           "got %.18Lg, wanted %.18Lg", value_at(&(t), at), (real)(wanted))

static okl_tensor variance(okl_tensor x) {
    okl_tensor out = blank(x.dtype, 0, NULL);
    EXPECT_OK(okl_var(ctx, &out, x, 0, LAST));
    return out;
}

static okl_tensor normalised(okl_tensor x, double eps) {
    okl_tensor out = blank(x.dtype, 1, x.shape);
    EXPECT_OK(okl_layer_norm(ctx, &out, x, LIST(x.dtype, 1), LIST(x.dtype, 0), eps, LAST));
    return out;
}

SWEEP(the_greatest_term_does_not_swamp_the_others, FULL_RANGE) {
    START(floats);
    const real small = 2.0611536203143807e-9L; /* ln(1 + e^-20) */
    okl_tensor y = blank(dtype, OKL_SHAPE(2)), one = blank(dtype, 0, NULL);
    EXPECT_OK(okl_log_softmax(ctx, &y, OF(0, -20), LAST));
    EXPECT_NEAR(y, 0, -small, 8);
    EXPECT_NEAR(y, 1, -20 - small, 1);
    EXPECT_OK(okl_log_softmax(ctx, &y, OF(80, 100), LAST));
    EXPECT_NEAR(y, 1, -small, 8);
    EXPECT_OK(okl_logsumexp(ctx, &one, OF(0, -20), LAST));
    EXPECT_NEAR(one, 0, small, 8);
    EXPECT_OK(okl_log_softmax(ctx, &y, OF(7, 7), LAST));
    EXPECT_NEAR(y, 0, -M_LN2l, 4);
    EXPECT_OK(okl_log_softmax(ctx, &y, OF(-INFINITY, 7), LAST));
    EXPECT_VALUES(y, -INFINITY, 0);
    release_temps();
}

SWEEP(a_constant_row_has_no_spread, COUNT(floats)) {
    START(floats);
    const real values[] = {dtype == OKL_F16 ? 60001 : 1000000.1L, 0.1L, -highest(dtype), 0};
    const int64_t lengths[] = {3, 1001, full || !sampling() ? 3000017 : 3};
    for (int n = 0; n < COUNT(values) * COUNT(lengths); n++) {
        const real value = values[n % COUNT(values)];
        const int64_t length = lengths[n / COUNT(values)];
        const okl_tensor x = okl_strided(OF(value), 1, &length, (int64_t[]){0}, 0);
        doing("%s, %Lg, %d times", okl_dtype_name(dtype), value, (int)length);
        EXPECT_SAME(variance(x), okl_reshape(OF(0), 0, NULL));
        const okl_tensor y = normalised(x, 1e-5);
        EXPECT(value_at(&y, 0) == 0 && value_at(&y, length - 1) == 0, "%Lg", value_at(&y, 0));
        release_temps();
    }
}

/* All elements are equal but one, which is a step above them. */
SWEEP(a_spread_below_the_means_rounding_is_kept, WIDE) {
    START(floats);
    const int64_t length = 1001;
    const real value = round_to(dtype, 1000000.1L), step = ulp(dtype, value);
    const okl_tensor x = uniform(dtype, value, value, 1, &length);
    set_value(&x, 7, value + step);
    const okl_tensor spread = variance(x), y = normalised(x, 0);
    EXPECT_NEAR(spread, 0, step * step * 1000 / (1001 * 1001), 4);
    EXPECT_NEAR(y, 7, sqrtl(1000), 8);
    EXPECT_NEAR(y, 0, -1 / sqrtl(1000), 8);
    release_temps();
}

SWEEP(norms_work_at_both_ends_of_the_range, FULL_RANGE) {
    START(floats);
    const int top = ilogbl(highest(dtype));
    for (int sign = -1; sign <= 1; sign += 2) {
        const real unit = ldexpl(1, sign * (top - 2));
        const okl_tensor x = OF(unit, 7 * unit), y = normalised(x, 0);
        EXPECT_NEAR(y, 0, -1, 4);
        EXPECT_NEAR(y, 1, 1, 4);
        okl_tensor z = blank(dtype, OKL_SHAPE(2));
        EXPECT_OK(okl_rms_norm(ctx, &z, x, OF(1), 0, LAST));
        EXPECT_NEAR(z, 0, 0.2L, 4);
        EXPECT_NEAR(z, 1, 1.4L, 4);
    }
    /* The squares' sum is finite, but not with eps. */
    const real half = ldexpl(1, (top - 1) / 2);
    okl_tensor z = blank(dtype, OKL_SHAPE(1));
    EXPECT_OK(okl_rms_norm(ctx, &z, OF(half), OF(1), (double)(3 * half * half), LAST));
    EXPECT_NEAR(z, 0, 0.5L, 4);
    /* Beside eps, such a row has no variance at all. */
    const real tiny = ldexpl(1, 16 - top);
    const okl_tensor y = normalised(OF(-tiny, tiny), 0.25);
    EXPECT_NEAR(y, 1, 2 * tiny, 4);
    release_temps();
}

KERNEL_TEST(rows_with_no_variance_give_nan) {
    const okl_dtype dtype = OKL_F32;
    const okl_tensor rows[] = {blank(dtype, OKL_SHAPE(0)), OF(1, INFINITY), OF(INFINITY, INFINITY),
                               OF(-INFINITY, INFINITY), OF(1, NAN)};
    for (int i = 0; i < COUNT(rows); i++) {
        const okl_tensor spread = variance(rows[i]), y = normalised(rows[i], 1e-5);
        EXPECT(isnan(value_at(&spread, 0)) && (i == 0 || isnan(value_at(&y, 0))), "row %d", i);
    }
    release_temps();
}
