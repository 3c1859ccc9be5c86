/* Reducers on the inputs that break them, in apps' own specs, and on bad calls. */
#include <opkiln/opkiln.h>

#include "spec.h"
#include "support/tensors.h"

#include <stdlib.h>
#include <string.h>

#define LAST OKL_AXIS(-1)
#define TWO_TO(power) (INT64_C(1) << (power))

typedef okl_status reducer(okl_context *, okl_tensor *, okl_tensor, okl_axes);

/* The result of an op that allocates its own output, as a host tensor. */
static okl_tensor reduced(reducer *op, okl_tensor x, okl_axes axes) {
    okl_tensor out = OKL_EMPTY;
    if (!EXPECT_OK(op(ctx, &out, x, axes))) return x;
    const okl_tensor result = to_host(out);
    okl_free(&out);
    return result;
}

#define EXPECT_GIVES(op, x, axes, ...)                                                             \
    do {                                                                                           \
        const okl_tensor given = reduced(op, x, axes);                                             \
        EXPECT_VALUES(given, __VA_ARGS__);                                                         \
    } while (0)

static okl_tensor matrix(okl_tensor list, int64_t rows) {
    return okl_reshape(list, OKL_SHAPE(rows, list.shape[0] / rows));
}

static okl_tensor repeated(okl_dtype dtype, real value, int rank, const int64_t *shape) {
    return okl_strided(to_device(LIST(dtype, value)), rank, shape, (int64_t[OKL_MAX_RANK]){0}, 0);
}

static void expect_near(okl_tensor got, int64_t index, real wanted) {
    EXPECT(fabsl(value_at(&got, index) - wanted) <= 8 * FLT_EPSILON * fabsl(wanted),
           "got %Lg, wanted %Lg", value_at(&got, index), wanted);
}

KERNEL_TEST(nan_and_ties) {
    EXPECT_GIVES(okl_amax, LIST(OKL_F32, 2, NAN, 7), LAST, NAN);
    EXPECT_GIVES(okl_argmin, LIST(OKL_I32, 4, -0x1p31, 0), LAST, 1);
    const okl_tensor x = matrix(
        LIST(OKL_F32, 1, NAN, 9, NAN, -INFINITY, -INFINITY, -INFINITY, -INFINITY, -0.0, 0, -1, 0),
        3);
    EXPECT_GIVES(okl_argmax, x, LAST, 1, 0, 0);
    EXPECT_GIVES(okl_argmax, okl_flip(x, LAST), LAST, 0, 0, 0);
    EXPECT_GIVES(okl_argmax, okl_transpose(x, 0, 1), OKL_ALL_AXES, 3);
    const okl_tensor zeros = uniform(OKL_F32, 0, 0, OKL_SHAPE(5000));
    set_value(&zeros, 70, 1);
    set_value(&zeros, 4100, 1);
    EXPECT_GIVES(okl_argmax, zeros, LAST, 70);
    set_value(&zeros, 4090, 1);
    EXPECT_GIVES(okl_argmax, okl_flip(zeros, LAST), LAST, 4999 - 4100);
}

KERNEL_TEST(sums_do_not_stall) {
    okl_tensor ones = OKL_EMPTY;
    ASSERT_OK(okl_copy(ctx, &ones, repeated(OKL_F32, 1, OKL_SHAPE(TWO_TO(25), 2))));
    EXPECT_GIVES(okl_sum, ones, OKL_AXIS(0), 0x1p25, 0x1p25);
    okl_free(&ones);
    EXPECT_GIVES(okl_sum, uniform(OKL_BF16, 1, 1, OKL_SHAPE(1024)), LAST, 1024);
    EXPECT_GIVES(okl_mean, LIST(OKL_F16, 60000, 60000), LAST, 60000);
}

/* Equal terms make every rounding of a running sum go the same way. */
KERNEL_TEST(long_sums_keep_their_bound) {
    const int64_t length = TWO_TO(20) + 12;
    const okl_tensor got =
        reduced(okl_sum, repeated(OKL_F32, 0.7F, OKL_SHAPE(full ? 4096 : 32, length)), LAST);
    expect_near(got, 0, (real)0.7F * length);
}

KERNEL_TEST(nothing_overflows_on_the_way) {
    const okl_tensor x = matrix(LIST(OKL_F32, 0x3p125, 0x4p125, 0x3p-140, 0x4p-140), 2);
    EXPECT_GIVES(okl_norm2, x, LAST, 0x5p125, 0x5p-140);
    EXPECT_GIVES(okl_mean, LIST(OKL_F32, 0x6p125, 0x4p125), LAST, 0x5p125);
    EXPECT_GIVES(okl_prod,
                 matrix(LIST(OKL_F32, 0x1p120, 0x3p-140, 0x1p120, 0x1p-101, 0x1p120, 0, 0x1p120,
                             0x1p120, 0x1p120, -2, 0x1p120, 1),
                        3),
                 LAST, 1.5, 0, -INFINITY);
    EXPECT_GIVES(okl_softmax, matrix(LIST(OKL_F32, 1000, 1000, -INFINITY, 0), 2), LAST, 0.5, 0.5, 0,
                 1);
    EXPECT_GIVES(okl_logsumexp,
                 matrix(LIST(OKL_F32, 1000, 0, -INFINITY, -INFINITY, INFINITY, 0), 3), LAST, 1000,
                 -INFINITY, INFINITY);
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(2)), one = blank(OKL_F32, 0, NULL);
    const okl_tensor w = LIST(OKL_F32, 2, 3);
    EXPECT_OK(okl_layer_norm(ctx, &out, LIST(OKL_F32, 0x6p125, 0x4p125), w, w, 1e-5, LAST));
    EXPECT(fabsl(value_at(&out, 0) - 4) < 1e-6 && fabsl(value_at(&out, 1)) < 1e-6, "layer_norm");
    /* The first element is further from the mean than f32 reaches. */
    okl_tensor three = blank(OKL_F32, OKL_SHAPE(3));
    const okl_tensor far = LIST(OKL_F32, 0x7p125, -0x7p125, -0x7p125), ones = LIST(OKL_F32, 1);
    EXPECT_OK(okl_layer_norm(ctx, &three, far, ones, ones, 1e-5, LAST));
    EXPECT(fabsl(value_at(&three, 0) - 1 - M_SQRT2) < 2e-6, "layer_norm far from the mean");
    EXPECT_OK(okl_var(ctx, &one, LIST(OKL_F32, 0x3p62, -0x3p62), 0, LAST));
    EXPECT_VALUES(one, 0x9p124);
}

KERNEL_TEST(empty_rows_and_rank_0) {
    const okl_tensor none = blank(OKL_F32, OKL_SHAPE(0, 3));
    EXPECT_GIVES(okl_sum, none, OKL_AXIS(0), 0, 0, 0);
    EXPECT_GIVES(okl_prod, none, OKL_ALL_AXES, 1);
    EXPECT_GIVES(okl_all, none, OKL_ALL_AXES, 1);
    EXPECT_GIVES(okl_any, none, OKL_ALL_AXES, 0);
    EXPECT_GIVES(spec_log_sum, none, OKL_AXIS(0), 0, 0, 0);
    EXPECT_SHAPE(reduced(okl_amax, none, LAST), 0);
    EXPECT_SHAPE(reduced(okl_softmax, none, OKL_AXIS(0)), 0, 3);
    EXPECT_GIVES(okl_sum, okl_reshape(LIST(OKL_F32, 5), 0, NULL), OKL_ALL_AXES, 5);
    EXPECT_GIVES(okl_sum, LIST(OKL_F32, 5, 6), 0, 5, 6);
}

KERNEL_TEST(bad_calls_write_nothing) {
    const okl_tensor x = counting(OKL_F32, OKL_SHAPE(2, 3));
    okl_tensor out = to_device(blank(OKL_F32, OKL_SHAPE(3))), fresh = OKL_EMPTY;
    EXPECT_ERROR(okl_amax(ctx, &out, blank(OKL_F32, OKL_SHAPE(0, 3)), OKL_AXIS(0)), OKL_ERROR_SHAPE,
                 "amax", "axis 0", "[0, 3]", "empty");
    EXPECT_ERROR(okl_argmin(ctx, &fresh, blank(OKL_F32, OKL_SHAPE(0)), LAST), OKL_ERROR_SHAPE,
                 "[0]");
    EXPECT_ERROR(okl_sum(ctx, &out, x, OKL_AXIS(2)), OKL_ERROR_SHAPE, "axis 2", "[2, 3]");
    EXPECT_ERROR(okl_sum(ctx, &out, x, OKL_AXIS(-3)), OKL_ERROR_SHAPE, "axis -3", "[2, 3]");
    EXPECT_ERROR(okl_sum(ctx, &out, x, LAST), OKL_ERROR_SHAPE, "'out'", "[3]", "[2]");
    EXPECT_ERROR(okl_softmax(ctx, &out, x, LAST), OKL_ERROR_SHAPE, "[3]", "[2, 3]");
    EXPECT_ERROR(okl_softmax(ctx, &out, LIST(OKL_F32, 1), LAST), OKL_ERROR_SHAPE, "[3]", "[1]");
    EXPECT_ERROR(okl_dot(ctx, &out, x, LIST(OKL_F32, 1, 2), LAST), OKL_ERROR_SHAPE, "[2]",
                 "[2, 3]");
    EXPECT_ERROR(okl_sum(ctx, &out, counting(OKL_I32, OKL_SHAPE(3, 2)), LAST), OKL_ERROR_DTYPE,
                 "i64");
    EXPECT_ERROR(okl_dot(ctx, &fresh, repeated(OKL_F32, 1, OKL_SHAPE(TWO_TO(32), 1)),
                         repeated(OKL_F32, 1, OKL_SHAPE(TWO_TO(32))), OKL_ALL_AXES),
                 OKL_ERROR_SHAPE, "4294967296");
    EXPECT_ERROR(spec_log_sum(ctx, &out, okl_flip(x, LAST), OKL_AXIS(0)), OKL_ERROR_VALUE, "x > 0",
                 "index 2");
    EXPECT_UNTOUCHED(out);
    ck_assert(!fresh.data);
}

KERNEL_TEST(outputs_may_overlap_inputs) {
    const int64_t lengths[] = {100, 70001};
    for (int i = 0; i < COUNT(lengths); i++) {
        okl_tensor x = to_device(uniform(OKL_F32, -3, 3, OKL_SHAPE(3, lengths[i])));
        const okl_tensor wanted = reduced(okl_softmax, x, LAST);
        EXPECT_OK(okl_softmax(ctx, &x, x, LAST));
        EXPECT_SAME(x, wanted);
    }
    const okl_tensor a = to_device(uniform(OKL_I32, 1, 1, OKL_SHAPE(600, 600)));
    okl_tensor v = to_device(uniform(OKL_I32, 1, 1, OKL_SHAPE(600)));
    EXPECT_OK(okl_dot(ctx, &v, a, v, LAST));
    EXPECT_SAME(v, uniform(OKL_I32, 600, 600, OKL_SHAPE(600)));
}

KERNEL_TEST(several_outputs) {
    const okl_tensor x = matrix(LIST(OKL_F32, 1, 8, 3, 6, 2, 4), 2);
    okl_tensor least = OKL_EMPTY, most = blank(OKL_I64, OKL_SHAPE(2, 1));
    okl_tensor centre = blank(OKL_F32, OKL_SHAPE(2, 1));
    ASSERT_OK(spec_summary(ctx, &least, &most, &centre, x, LAST));
    EXPECT_SHAPE(least, 2, 1);
    EXPECT_VALUES(least, 1, 2);
    EXPECT_VALUES(most, 1, 0);
    EXPECT_VALUES(centre, 4, 4);
    okl_free(&least);
    okl_tensor y = to_host(x), centres = to_host(x);
    EXPECT_OK(spec_centred(ctx, &y, &centres, x, OKL_AXIS(0)));
    EXPECT_VALUES(y, -2.5, 3, -0.5, 2.5, -3, 0.5);
    EXPECT_VALUES(centres, 3.5, 5, 3.5, 3.5, 5, 3.5);
}

KERNEL_TEST(the_rest_of_the_language_works_inside) {
    const okl_tensor x = matrix(LIST(OKL_F32, 1, 2, 1, 4, 4, 8), 2);
    okl_tensor names = blank(OKL_F16, OKL_SHAPE(2)), powers = blank(OKL_F32, OKL_SHAPE(2));
    EXPECT_GIVES(spec_centroid, x, LAST, 1, 1.25);
    EXPECT_GIVES(spec_above_mean, x, LAST, 1, 1);
    EXPECT_GIVES(spec_log_sum, x, LAST, 1, 7);
    EXPECT_GIVES(spec_variation, counting(OKL_F32, OKL_SHAPE(1001)), LAST, 1000);
    EXPECT_OK(spec_label(ctx, &names, LIST(OKL_F16, 10, 20, 30), x, LAST));
    EXPECT_VALUES(names, 20, 30);
    EXPECT_OK(spec_power_of_powers(ctx, &powers, x, 2, LAST));
    EXPECT_VALUES(powers, 4 * 6 * 6, 16 * 96 * 96);
}

KERNEL_TEST(more_than_2_to_the_32_elements) {
    const int64_t rows = TWO_TO(full ? 22 : 0) + 1, length = full ? 1025 : 5;
    const okl_tensor threes = repeated(OKL_U8, 3, OKL_SHAPE(rows * length));
    EXPECT_GIVES(okl_sum, threes, LAST, 3.0L * rows * length);
    /* Overlapping rows, of which only the last element of the last is not 0. */
    const okl_tensor memory = uniform(OKL_U8, 0, 0, OKL_SHAPE(rows + length - 1));
    set_value(&memory, rows + length - 2, 1);
    const okl_tensor x =
        okl_strided(to_device(memory), OKL_SHAPE(rows, length), (int64_t[]){1, 1}, 0);
    EXPECT_GIVES(okl_argmax, x, OKL_ALL_AXES, rows * length - 1);
}

KERNEL_TEST(offsets_past_2_to_the_31) {
    const int64_t gap = TWO_TO(31) + 16;
    okl_tensor big = OKL_EMPTY;
    if (okl_alloc(ctx, &big, OKL_U8, OKL_SHAPE(gap + 3)) != OKL_OK) SKIP("no memory for 2 GiB");
    for (int i = 0; i < 2; i++) {
        okl_tensor part = okl_slice(big, 0, i * gap, i * gap + 3, 1);
        EXPECT_OK(okl_copy(ctx, &part, LIST(OKL_U8, 1, 2 + 9 * i, 3)));
    }
    const okl_tensor x = okl_strided(big, OKL_SHAPE(2, 3), (int64_t[]){gap, 1}, 0);
    EXPECT_GIVES(okl_sum, x, LAST, 6, 15);
    EXPECT_GIVES(okl_argmax, x, OKL_ALL_AXES, 4);
    okl_free(&big);
}

BACKEND_TEST(scratch_is_small_and_threads_change_no_bit) {
    okl_tensor x = uniform(OKL_F32, -3, 3, OKL_SHAPE(3, 500001)), results[2];
    for (int i = 0; i < 2; i++) {
        setenv("OPKILN_THREADS", i ? "3" : "1", 1);
        ASSERT_OK(okl_open(&ctx, device));
        results[i] = blank(OKL_F32, OKL_SHAPE(3));
        EXPECT_OK(okl_var(ctx, &results[i], x, 1, LAST));
        /* A device also holds a copy of the input. */
        const int64_t extra = okl_stat(ctx, "peak_bytes") % (int64_t)x.bytes;
        EXPECT(extra > 0 && extra < (int64_t)x.bytes / 100, "%ld bytes of scratch", (long)extra);
        okl_close(ctx);
    }
    EXPECT(!memcmp(results[0].data, results[1].data, results[0].bytes), "the bits differ");
}
