/* Scans on known values, with computed places and inside folds; their refusals, and their sizes. */
#include <opkiln/opkiln.h>

#include "spec.h"

#include "device/context.h"
#include "support/tensors.h"

#include <string.h>

static okl_tensor scanned(const okl_op *op, okl_tensor x) {
    okl_tensor out = blank(x.dtype, x.rank, x.shape);
    EXPECT_OK(okl_call(ctx, op, &out, 1, &x, 1, NULL, 0, OKL_AXIS(0)));
    return out;
}

/* A list with so many of one value in its middle. */
static okl_tensor stretched(okl_tensor ends, int at, int64_t count, real value) {
    const okl_tensor t = uniform(ends.dtype, value, value, OKL_SHAPE(ends.shape[0] + count));
    for (int i = 0; i < ends.shape[0]; i++)
        set_value(&t, i + (i >= at) * count, value_at(&ends, i));
    return t;
}

static real last_of(okl_tensor t) {
    return value_at(&t, count_of(&t) - 1);
}

KERNEL_TEST(a_running_sum_does_not_stall) {
    EXPECT(last_of(scanned(okl_op_cumsum(), uniform(OKL_BF16, 1, 1, OKL_SHAPE(1000)))) == 1000,
           "1000 bf16 ones");
    const int64_t count = is_simulated() ? 3000 : 100000;
    const okl_tensor sums = scanned(okl_op_cumsum(), stretched(LIST(OKL_F32, 0x1p26), 1, count, 1));
    for (int64_t i = 0; i <= count; i += 97)
        if (!EXPECT(fabsl(value_at(&sums, i) - (0x1p26L + i)) <= 8 * ulp(OKL_F32, 0x1p26), "at %ld",
                    (long)i))
            break;
}

KERNEL_TEST(special_values_pass_on) {
    EXPECT_VALUES(scanned(okl_op_cumsum(), LIST(OKL_F32, -0.0, -0.0, 1, INFINITY, 2, -INFINITY, 3)),
                  -0.0, -0.0, 1, INFINITY, INFINITY, NAN, NAN);
    EXPECT_VALUES(scanned(okl_op_cummax(), LIST(OKL_F32, -INFINITY, -0.0, 0, -1, 5, NAN, 9)),
                  -INFINITY, -0.0, 0, 0, 5, NAN, NAN);
    EXPECT_VALUES(scanned(okl_op_logcumsumexp(),
                          LIST(OKL_F32, -INFINITY, -INFINITY, 1000, INFINITY, INFINITY, 0, NAN)),
                  -INFINITY, -INFINITY, 1000, INFINITY, INFINITY, INFINITY, NAN);
    const real small = last_of(scanned(okl_op_logcumsumexp(), LIST(OKL_F32, 0, -20)));
    EXPECT(fabsl(small / 2.06115362e-9L - 1) < 1e-6, "a swamped term gives %Lg", small);
    const okl_tensor endless = stretched(LIST(OKL_F32, 1, INFINITY), 2, 20000, 1);
    EXPECT(last_of(scanned(okl_op_cumsum(), endless)) == INFINITY, "an infinite sum");
}

KERNEL_TEST(products_do_not_overflow_on_the_way) {
    EXPECT_VALUES(scanned(okl_op_cumprod(), LIST(OKL_F32, 0x1p100, 0x1p100, 0x1p-120, 0, 0x1p100)),
                  0x1p100, INFINITY, 0x1p80, 0, 0);
    EXPECT(last_of(scanned(okl_op_cumprod(), stretched(LIST(OKL_F32, 0), 1, 9000, 3))) == 0,
           "0 * 3^n");
    okl_tensor h = blank(OKL_F32, OKL_SHAPE(9002));
    const okl_tensor twos = uniform(OKL_F32, 2, 2, 1, h.shape),
                     halves = uniform(OKL_F32, .5, .5, 1, h.shape);
    EXPECT_OK(
        okl_linear_scan(ctx, &h, twos, stretched(LIST(OKL_F32, 1, 1), 0, 9000, 0), OKL_AXIS(0)));
    EXPECT_SAME(h, stretched(LIST(OKL_F32, 1, 3), 0, 9000, 0));
    EXPECT_OK(okl_linear_scan(ctx, &h, halves, stretched(LIST(OKL_F32, INFINITY), 1, 9001, 0),
                              OKL_AXIS(0)));
    EXPECT(last_of(h) == INFINITY, "inf / 2^n is %Lg", last_of(h));
}

KERNEL_TEST(a_segment_forgets_a_nan_before_it) {
    const okl_tensor x = stretched(LIST(OKL_F32, NAN, 1), 2, 9000, 1);
    const okl_tensor starts = stretched(LIST(OKL_BOOL, 0, 1), 2, 9000, 0);
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(1, 9002));
    EXPECT_OK(
        spec_segments(ctx, &out, okl_reshape(x, 2, out.shape), okl_reshape(starts, 2, out.shape)));
    EXPECT(isnan(value_at(&out, 0)) && last_of(out) == 9001, "it ends at %Lg", last_of(out));
}

KERNEL_TEST(the_first_step_forgets_a_first_term_of_nan) {
    okl_tensor out = to_device(blank(OKL_F32, OKL_SHAPE(3)));
    EXPECT_OK(spec_last_positive(ctx, &out, LIST(OKL_F32, 1, 0, 2)));
    EXPECT_VALUES(out, 1, 1, 2);
    EXPECT_OK(spec_lagged(ctx, &out, LIST(OKL_F32, 1, 2, 3)));
    EXPECT_VALUES(out, NAN, 1, 2);
}

KERNEL_TEST(it_works_in_place_and_on_broadcasts) {
    okl_tensor x = to_device(counting(OKL_F32, OKL_SHAPE(2, 3)));
    EXPECT_OK(okl_cumsum(ctx, &x, x, OKL_AXIS(1)));
    EXPECT_VALUES(x, 0, 1, 3, 3, 7, 12);
    EXPECT_OK(okl_cumsum(ctx, &x, okl_flip(x, OKL_AXIS(1)), OKL_AXIS(1)));
    EXPECT_VALUES(x, 3, 4, 4, 12, 19, 22);
    EXPECT_OK(okl_linear_scan(ctx, &x, okl_reshape(LIST(OKL_F32, 2, -1), OKL_SHAPE(2, 1)),
                              LIST(OKL_F32, 1, 2, 3), OKL_AXIS(-1)));
    EXPECT_VALUES(x, 1, 4, 11, 1, 1, 2);
}

KERNEL_TEST(a_host_input_may_be_for_a_total_alone) {
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(2));
    EXPECT_OK(spec_over_total(ctx, &out, LIST(OKL_F32, 1, 2), LIST(OKL_F32, 3, 1), OKL_AXIS(0)));
    EXPECT_VALUES(out, 0.25, 0.75);
}

DEVICE_TEST(a_scan_takes_one_axis) {
    const okl_tensor x = counting(OKL_F32, OKL_SHAPE(2, 3));
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(2, 3));
    EXPECT_ERROR(okl_cumsum(ctx, &out, x, 0), OKL_ERROR_SHAPE, "one axis", "names 0");
    EXPECT_ERROR(okl_cumsum(ctx, &out, x, OKL_ALL_AXES), OKL_ERROR_SHAPE, "one axis", "names 2");
    EXPECT_ERROR(spec_less_mean_peak(ctx, &out, x, OKL_ALL_AXES), OKL_ERROR_SHAPE, "one axis");
    EXPECT_ERROR(okl_cummax(ctx, &out, x, OKL_AXIS(2)), OKL_ERROR_SHAPE, "axis");
    EXPECT_UNTOUCHED(out);
}

/* Computed places */

static void try_compress(okl_dtype dtype, int64_t length, int64_t room) {
    doing("%s, %ld into %ld", okl_dtype_name(dtype), (long)length, (long)room);
    const okl_tensor x = noise(dtype, 5, OKL_SHAPE(length)), keep = blank(OKL_BOOL, 1, x.shape);
    const okl_tensor wanted = blank(dtype, OKL_SHAPE(room));
    okl_tensor out = to_device(wanted), count = blank(OKL_I64, 0, NULL);
    uint64_t seed = 1;
    int64_t kept = 0;
    for (int64_t i = 0; i < length; i++) {
        set_value(&keep, i, random_in(&seed, 0, 9) < i / 700 % 11);
        if (value_at(&keep, i) && kept++ < room)
            memcpy(element(&wanted, kept - 1), element(&x, i), (size_t)size_of(dtype));
    }
    EXPECT_OK(okl_compress(ctx, &out, &count, x, keep));
    EXPECT_MEMORY(out, wanted);
    EXPECT_VALUES(count, kept);
    release_temps();
}

SWEEP(compress, OKL_C128 - OKL_BOOL) {
    const okl_dtype dtype = OKL_I8 + item;
    if (!supported(dtype)) SKIP("no fp64");
    const int64_t length = is_simulated() ? 5001 : item % 2 ? 200001 : 8192;
    try_compress(dtype, length, item % 3 ? length : length / 4);
    if (!sampling()) try_compress(dtype, 0, 3), try_compress(dtype, 1000, 0);
}

KERNEL_TEST(each_row_is_compressed) {
    const okl_tensor x =
        okl_reshape(LIST(OKL_F32, 1, -2, 3, -4, -5, -6, -7, 8, 9), OKL_SHAPE(3, 3));
    for (int turned = 0; turned < 2; turned++) {
        okl_tensor out = uniform(OKL_F32, 0, 0, OKL_SHAPE(3, 2));
        EXPECT_OK(spec_positives(ctx, &out, turned ? column_major(x) : x));
        EXPECT_VALUES(out, 1, 3, 0, 0, 8, 9);
    }
    okl_tensor rows = uniform(OKL_F32, 0, 0, OKL_SHAPE(3, 3));
    EXPECT_OK(spec_even_rows(ctx, &rows, x));
    EXPECT_VALUES(rows, 1, -1, 2, 0, 0, 0, -4, -9, -15);
    okl_tensor sums = LIST(OKL_F32, 0, 0, 100);
    EXPECT_OK(
        spec_run_sums(ctx, &sums, LIST(OKL_F32, 1, 2, 3, 4, 5), LIST(OKL_BOOL, 1, 0, 1, 1, 0)));
    EXPECT_VALUES(sums, 3, 3, 109);
}

/* Beside folds */

KERNEL_TEST(scans_nest_with_named_indices) {
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(2, 3)), kept = blank(OKL_BOOL, OKL_SHAPE(1, 4));
    EXPECT_OK(spec_summed_area(ctx, &out, counting(OKL_F32, OKL_SHAPE(2, 3))));
    EXPECT_VALUES(out, 0, 1, 3, 3, 8, 15);
    EXPECT_OK(
        spec_filtered_sums(ctx, &out, counting(OKL_F32, OKL_SHAPE(2, 3)), LIST(OKL_F32, 1, 10)));
    EXPECT_VALUES(out, 0, 1, 13, 3, 37, 82);
    const okl_tensor logits = LIST(OKL_F32, logl(5), logl(3), 0, 0);
    EXPECT_OK(spec_nucleus(ctx, &kept, okl_reshape(logits, 2, kept.shape), 0.7));
    EXPECT_VALUES(kept, 1, 1, 0, 0);
}

KERNEL_TEST(a_fold_carries_what_cannot_be_stored) {
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(3));
    EXPECT_OK(spec_taylor_exp(ctx, &out, LIST(OKL_F32, 0, 1, -3), 30));
    EXPECT(value_at(&out, 0) == 1 && fabsl(value_at(&out, 1) - expl(1)) < 1e-6 &&
               fabsl(value_at(&out, 2) - expl(-3)) < 2e-6,
           "exp(1) is %Lg", value_at(&out, 1));
    EXPECT_OK(spec_row_drawdowns(ctx, &out, LIST(OKL_I64, 0, 4, 4, 7),
                                 LIST(OKL_F32, 3, 9, 4, 8, 2, 1, 5)));
    EXPECT_VALUES(out, 5, -INFINITY, 1);
    const okl_tensor x = LIST(OKL_F32, 4, -1, 0, 2, -3, 1, 1);
    okl_tensor peaks = blank(OKL_F32, 1, x.shape);
    EXPECT_OK(spec_window_peaks(ctx, &peaks, x));
    for (int i = 0; i < 7; i++) {
        real h = 0, sum = 0, most = -INFINITY;
        for (int p = i < 2 ? 0 : i - 2; p < i + 3 && p < 7; p++) {
            h = h / 2 + value_at(&x, p), sum += expl(value_at(&x, p));
            most = fmaxl(most, h + logl(sum));
        }
        EXPECT(fabsl(value_at(&peaks, i) - most) < 1e-5, "window %d gives %Lg", i,
               value_at(&peaks, i));
    }
}

/* Sizes */

BACKEND_TEST(scratch_is_small) {
    if (is_simulated()) SKIP("too large for a simulator");
    ASSERT_OK(okl_open(&ctx, device));
    okl_tensor x = unfilled(ctx, OKL_F32, OKL_SHAPE(1 << 22));
    EXPECT_OK(okl_fill(ctx, &x, 1));
    const int64_t before = okl_stat(ctx, "bytes_in_use");
    EXPECT_OK(spec_shares(ctx, &x, x, OKL_AXIS(0)));
    EXPECT(okl_stat(ctx, "peak_bytes") - before < before / 100, "over 1%%");
    EXPECT_VALUES(okl_slice(x, 0, (1 << 21) - 1, 1 << 21, 1), 0.5);
    okl_close(ctx);
}

static okl_tensor repeated(okl_tensor one, int64_t count) {
    return okl_strided(to_device(one), 1, &count, (int64_t[]){0}, 0);
}

BACKEND_TEST(a_row_may_be_longer_than_2_to_the_32) {
    if (!full) SKIP("only with --full");
    ASSERT_OK(okl_open(&ctx, device));
    const int64_t length = (1L << 32) + 1001;
    const okl_tensor ones = repeated(LIST(OKL_U8, 1), length);
    okl_tensor h = OKL_EMPTY;
    if (ctx->target.few_rounds || okl_alloc(ctx, &h, OKL_U8, 1, &length) != OKL_OK) {
        skip_because("the device cannot hold it");
    } else {
        EXPECT_OK(okl_linear_scan(ctx, &h, ones, ones, OKL_AXIS(0)));
        EXPECT_VALUES(okl_slice(h, 0, 0, length, (1L << 31) + 1), 1, 2, 3);
        EXPECT_VALUES(okl_slice(h, 0, length - 1, length, 1), 1001 % 256);
        okl_tensor count = blank(OKL_I64, 0, NULL);
        EXPECT_OK(okl_compress(ctx, &h, &count, repeated(LIST(OKL_U8, 7), length),
                               repeated(LIST(OKL_BOOL, 1), length)));
        EXPECT_VALUES(count, length);
        EXPECT_VALUES(okl_slice(h, 0, 1000, length, 1L << 31), 7, 7, 7);
    }
    release_temps();
    okl_close(ctx);
}
