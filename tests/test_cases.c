/* Inputs that are known to break kernel libraries, with their exact results. */
#include <opkiln/opkiln.h>

#include "support/tensors.h"

#define F32(...) LIST(OKL_F32, __VA_ARGS__)
#define I64(...) LIST(OKL_I64, __VA_ARGS__)

/* The latest output: a fresh one of `dtype`, which the call allocates. */
static okl_tensor y;
static okl_tensor *fresh(okl_dtype dtype) {
    EXPECT_OK(y.data ? okl_free(&y) : OKL_OK);
    y = (okl_tensor){.dtype = dtype};
    return &y;
}

#define Y fresh(OKL_NO_DTYPE)
#define GIVES(call, ...) may_ignore(EXPECT_OK(call) && EXPECT_VALUES(y, __VA_ARGS__))

/* Element `index` of the output, alone, within an activation's bound. */
static void expect_near(int64_t index, real wanted, real condition) {
    const okl_tensor got = to_host(y);
    EXPECT(fabsl(value_at(&got, index) - wanted) <= 8 * condition * ulp(OKL_F32, wanted),
           "got %.12Lg, wanted %.12Lg", value_at(&got, index), wanted);
}

KERNEL_TEST(inner_steps_stay_in_range) {
    GIVES(okl_softplus(ctx, Y, F32(90)), 90);
    ASSERT_OK(okl_softplus(ctx, Y, F32(90, -30)));
    expect_near(1, 9.35762296884e-14L, 30);
    GIVES(okl_gelu_tanh(ctx, Y, F32(12, -14)), 12, -0.0);
    GIVES(okl_tanh(ctx, Y, F32(100)), 1);
}

KERNEL_TEST(infinite_inputs_and_far_tails) {
    GIVES(okl_gelu(ctx, Y, F32(INFINITY, -INFINITY)), INFINITY, -0.0);
    ASSERT_OK(okl_gelu(ctx, Y, F32(INFINITY, -INFINITY, -6)));
    expect_near(2, -5.91952587023e-9L, 36);
}

KERNEL_TEST(no_cancellation_near_zero) {
    GIVES(okl_elu(ctx, Y, F32(-0x1p-30), 1), -0x1p-30);
}

KERNEL_TEST(nan_is_not_dropped) {
    GIVES(okl_clamp(ctx, Y, F32(NAN, 5), -2, 3), NAN, 3);
    GIVES(okl_relu(ctx, Y, F32(NAN, 5)), NAN, 5);
    GIVES(okl_sign(ctx, Y, F32(NAN, 5)), NAN, 1);
    GIVES(okl_maximum(ctx, Y, F32(NAN, 2), F32(2, NAN)), NAN, NAN);
}

KERNEL_TEST(integers_do_not_trap) {
    GIVES(okl_div(ctx, Y, I64(INT64_MIN, 7), I64(-1, 0)), INT64_MIN, 0);
    GIVES(okl_rem(ctx, Y, I64(INT64_MIN, 7), I64(-1, 0)), 0, 0);
    GIVES(okl_abs(ctx, Y, LIST(OKL_I8, -128)), -128);
}

KERNEL_TEST(integers_do_not_pass_through_floats) {
    GIVES(okl_pow(ctx, Y, I64(3, -3, 5, -1), I64(39, 4, -2, -3)), 4052555153018976267, 81, 0, -1);
}

KERNEL_TEST(casts_saturate) {
    GIVES(okl_cast(ctx, fresh(OKL_I32), F32(NAN, INFINITY, -INFINITY)), 0, INT32_MAX, INT32_MIN);
    GIVES(okl_cast(ctx, fresh(OKL_U8), F32(-5.5)), 0);
}

KERNEL_TEST(the_range_test_does_not_round) {
    EXPECT_ERROR(okl_cast_checked(ctx, fresh(OKL_I32), F32(0x1p31 - 128, 0x1p31)), OKL_ERROR_VALUE,
                 "index 1");
    if (!supported(OKL_F64)) SKIP("the device has no fp64");
    EXPECT_ERROR(okl_cast_checked(ctx, fresh(OKL_I64), LIST(OKL_F64, 0x1p63)), OKL_ERROR_VALUE,
                 "index 0");
}

KERNEL_TEST(casts_round_once) {
    if (!supported(OKL_F64)) SKIP("the device has no fp64");
    ASSERT_OK(okl_cast(ctx, fresh(OKL_F16), LIST(OKL_F64, 1 + 0x1p-11 + 0x1p-30)));
    EXPECT_VALUES(okl_view_as(y, OKL_U16), 0x3C01);
    ASSERT_OK(okl_cast(ctx, fresh(OKL_BF16), LIST(OKL_F64, 1 + 0x1p-8 + 0x1p-30)));
    EXPECT_VALUES(okl_view_as(y, OKL_U16), 0x3F81);
}

KERNEL_TEST(fp8_overflow) {
    GIVES(okl_cast(ctx, fresh(OKL_F8E4M3), F32(464, 466, INFINITY)), 448, NAN, NAN);
    GIVES(okl_cast(ctx, fresh(OKL_F8E5M2), F32(61439, 61440)), 57344, INFINITY);
    GIVES(okl_cast_saturate(ctx, fresh(OKL_F8E4M3), F32(464, 466, INFINITY)), 448, 448, 448);
    GIVES(okl_cast_saturate(ctx, fresh(OKL_F8E5M2), F32(61439, 61440)), 57344, 57344);
}

KERNEL_TEST(recurrences_overflow_to_signed_infinities) {
    GIVES(okl_hermite_h(ctx, Y, F32(20), 60), INFINITY);
    GIVES(okl_hermite_h(ctx, Y, F32(-20), 61), -INFINITY);
    ASSERT_OK(okl_hermite_h(ctx, Y, F32(-20, 0), 61));
    const okl_tensor got = to_host(y);
    EXPECT(value_at(&got, 1) == 0, "got %Lg", value_at(&got, 1));
}

KERNEL_TEST(edge_arguments_of_a_recurrence) {
    GIVES(okl_legendre_p(ctx, Y, F32(0.5, NAN, -INFINITY), 3), -0.4375, NAN, -INFINITY);
    GIVES(okl_legendre_p(ctx, Y, F32(NAN), 0), 1);
}

KERNEL_TEST(empty_and_rank_0) {
    ASSERT_OK(okl_add(ctx, Y, blank(OKL_F32, OKL_SHAPE(0, 3)), F32(1, 2, 3)));
    EXPECT_SHAPE(y, 0, 3);
    ASSERT_OK(okl_copy(ctx, Y, okl_flip(okl_reshape(F32(5), 0, NULL), OKL_ALL_AXES)));
    EXPECT(y.rank == 0, "rank %d", y.rank);
    EXPECT_VALUES(y, 5);
}

KERNEL_TEST(unaligned_views) {
    const okl_tensor x = to_device(LIST(OKL_F16, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9));
    const okl_tensor memory = to_device(LIST(OKL_F16, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9));
    okl_tensor out = okl_slice(memory, 0, 1, 9, 1);
    ASSERT_OK(okl_neg(ctx, &out, okl_slice(x, 0, 1, 9, 1)));
    EXPECT_VALUES(memory, 9, -1, -2, -3, -4, -5, -6, -7, -8, 9);

    const okl_tensor parts[] = {to_device(F32(9)), to_device(F32(1, 2, 3, 4, 5, 6, 7, 8))};
    const okl_tensor joined = to_device(F32(-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1));
    out = okl_slice(joined, 0, 1, 10, 1);
    ASSERT_OK(okl_concat(ctx, &out, parts, 2, 0));
    EXPECT_VALUES(joined, -1, 9, 1, 2, 3, 4, 5, 6, 7, 8, -1);
}

KERNEL_TEST(strides_keep_their_sign) {
    for (int on_device = 0; on_device < 2; on_device++) {
        const okl_tensor x = placed(LIST(OKL_I32, 10, 11, 12, 13, 14), on_device);
        GIVES(okl_copy(ctx, Y, okl_strided(x, OKL_SHAPE(3), (int64_t[]){-2}, 4)), 14, 12, 10);
    }
}

/* Runs of the output start anywhere in a sector, and a tile holds a few odd rows. */
KERNEL_TEST(tiles_reach_back_to_the_start_of_a_sector) {
    static const int64_t shapes[][3] = {{14, 32, 15}, {17, 12, 26}, {250, 24, 15}, {154, 12, 20}};
    for (int i = 0; i < COUNT(shapes); i++) {
        const int64_t *s = shapes[i], count = s[0] * s[1] * s[2];
        const okl_tensor x = okl_transpose(noise(OKL_U8, 1, OKL_SHAPE(s[2], s[1], s[0])), 0, 2);
        const okl_tensor in = to_device(x), room = to_device(blank(OKL_U8, OKL_SHAPE(count + 32)));
        for (int offset = 0; offset < 32; offset++) {
            if (is_simulated() && !in_sample(32 * i + offset)) continue;
            doing("shape %d at %d", i, offset);
            okl_tensor out = okl_reshape(okl_slice(room, 0, offset, offset + count, 1), 3, s);
            if (!EXPECT_OK(okl_copy(ctx, &out, in)) || !EXPECT_SAME(out, x)) break;
        }
    }
}
