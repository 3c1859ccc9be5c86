/* Random draws and `position`: the catalogue's ops, and the specs of tests/specs/random.ops.
 * index_ops has the reference of `sample`, and peers/test_random.py the distributions. */
#include <opkiln/opkiln.h>

#include "spec.h"
#include "support/reference_random.h"
#include "support/tensors.h"

#include <opkiln/maths.h>

#include <inttypes.h>

static const uint64_t seed = 0xfedcba9876543210U;

/* Element i of `got`, in row-major order, must be `wanted`, to within `slack`. */
#define EXPECT_NEAR(got, wanted, slack)                                                            \
    do {                                                                                           \
        const okl_tensor host = to_host(got);                                                      \
        for (int64_t i = 0; i < count_of(&host); i++)                                              \
            if (!is_near(__LINE__, &host, i, wanted, slack)) break;                                \
    } while (0)
#define EXPECT_EACH(got, wanted) EXPECT_NEAR(got, wanted, 0)

static bool is_near(int line, const okl_tensor *t, int64_t i, real wanted, real slack) {
    const real got = value_at(t, i), most = slack * fabsl(wanted);
    const bool right =
        got >= round_to(t->dtype, wanted - most) && got <= round_to(t->dtype, wanted + most);
    return EXPECT(right, "line %d, element %" PRId64 ": got %.21Lg, wanted %.21Lg", line, i, got,
                  wanted);
}

static uint32_t word(int64_t n) {
    return philox_word(seed, (uint64_t)n);
}

static okl_tensor fresh(okl_dtype dtype, int64_t count) {
    return to_device(blank(dtype, OKL_SHAPE(count)));
}

enum { DENSE, UNALIGNED, BACKWARDS, COLUMNS, GAPS, LAYOUTS };

static okl_tensor matrix(okl_dtype dtype, int layout) {
    const int64_t rows = is_simulated() ? 5 : 67, cols = 71 + (layout == GAPS);
    const int64_t strides[LAYOUTS][2] = {{cols, 1}, {cols, 1}, {cols, 1}, {1, rows}, {80, 1}};
    const okl_tensor t = okl_strided(fresh(dtype, rows * 80), OKL_SHAPE(rows, cols),
                                     strides[layout], layout == UNALIGNED);
    return layout == BACKWARDS ? okl_flip(t, OKL_ALL_AXES) : t;
}

/* The catalogue */

static real rounded_down(okl_dtype dtype, real x) {
    return x > 0 ? floorl(x / ulp(dtype, x)) * ulp(dtype, x) : 0;
}

static void try_floats(okl_dtype dtype, int layout) {
    const real epsilon = ulp(compute_of(dtype), 1);
    okl_tensor out = matrix(dtype, layout);
    EXPECT_OK(okl_rand(ctx, &out, seed));
    EXPECT_EACH(out, rounded_down(dtype, uniform_draw(dtype, seed, i)));
    EXPECT_OK(okl_randn(ctx, &out, seed));
    EXPECT_NEAR(out, normal_draw(dtype, seed, i), 4 * epsilon);
    const okl_tensor x = uniform(dtype, -4, 4, 2, out.shape);
    for (int quarters = 0; quarters <= 4; quarters++) {
        const real p = quarters / 4.0L;
        EXPECT_OK(okl_dropout(ctx, &out, to_device(x), seed, (double)p));
        EXPECT_NEAR(out, uniform_draw(dtype, seed, i) < p ? 0 : value_at(&x, i) / (1 - p),
                    quarters == 1 ? 3 * epsilon : 0);
    }
}

static real integer_draw(okl_dtype dtype, real low, real high, int64_t i) {
    __extension__ typedef unsigned __int128 wide;
    const wide width = (uint64_t)(high - low);
    if (size_of(dtype) < 8) return low + (uint64_t)(philox_pair(seed, i) * width >> 64);
    const wide below = philox_pair(seed, 2 * i) * width >> 64;
    return low + (uint64_t)((philox_pair(seed, 2 * i + 1) * width + below) >> 64);
}

static okl_status randint(okl_tensor *out, real low, real high) {
    okl_scalar scalars[3] = {okl_scalar_u64(seed)};
    for (int i = 1; i < 3; i++) {
        const real end = i == 1 ? low : high;
        scalars[i] = end < 0 ? okl_scalar_i64((int64_t)end) : okl_scalar_u64((uint64_t)end);
    }
    return okl_call(ctx, okl_op_randint(), out, 1, NULL, 0, scalars, 3, 0);
}

static void try_integers(okl_dtype dtype, int layout) {
    const real low = lowest(dtype), end = highest(dtype) + (size_of(dtype) < 8);
    const real ranges[][2] = {{low, end}, {3, 10}, {end - 1, end}, {low, floorl(end * 2 / 3)}};
    okl_tensor out = matrix(dtype, layout);
    for (int r = 0; r < COUNT(ranges); r++) {
        EXPECT_OK(randint(&out, ranges[r][0], ranges[r][1]));
        EXPECT_EACH(out, integer_draw(dtype, ranges[r][0], ranges[r][1], i));
    }
}

enum { REAL_DTYPES = OKL_F64 - OKL_I8 + 1 };

SWEEP(the_catalogue_matches_its_references, REAL_DTYPES *(sampling() ? 1 : LAYOUTS)) {
    const okl_dtype dtype = OKL_I8 + item % REAL_DTYPES;
    const int layout = item % LAYOUTS;
    doing("%s, layout %d", okl_dtype_name(dtype), layout);
    if (!supported(dtype)) SKIP("the device has no fp64");
    (among(dtype, FLOATS) ? try_floats : try_integers)(dtype, layout);
    release_temps();
}

DEVICE_TEST(bad_scalars_are_refused) {
    okl_tensor bytes = fresh(OKL_U8, 9), longs = fresh(OKL_I64, 9), floats = fresh(OKL_F32, 9);
    EXPECT_ERROR(randint(&bytes, 5, 5), OKL_ERROR_VALUE, "randint", "range_is_empty");
    EXPECT_ERROR(randint(&longs, 5, -5), OKL_ERROR_VALUE, "randint", "range_is_empty");
    EXPECT_ERROR(randint(&bytes, 0, 257), OKL_ERROR_VALUE, "fits(hi - 1, T)");
    EXPECT_ERROR(randint(&bytes, -1, 5), OKL_ERROR_VALUE, "fits(lo, T)");
    const double bad[] = {-0.1, 1.5, NAN};
    for (int i = 0; i < COUNT(bad); i++)
        EXPECT_ERROR(okl_dropout(ctx, &floats, fresh(OKL_F32, 9), seed, bad[i]), OKL_ERROR_VALUE,
                     "dropout", "p ");
    EXPECT_UNTOUCHED(bytes);
    EXPECT_UNTOUCHED(longs);
    EXPECT_UNTOUCHED(floats);
    okl_tensor empty = okl_slice(floats, 0, 0, 0, 1);
    EXPECT_OK(okl_randn(ctx, &empty, seed));
}

KERNEL_TEST(dropout_drops_what_is_not_finite_too) {
    okl_tensor x = to_device(LIST(OKL_F32, INFINITY, NAN, -0.0, 3)), out = fresh(OKL_F32, 4);
    EXPECT_OK(okl_dropout(ctx, &out, x, seed, 0));
    EXPECT_SAME(out, x);
    EXPECT_OK(okl_dropout(ctx, &x, x, seed, 1));
    EXPECT_VALUES(x, 0, 0, 0, 0);
}

KERNEL_TEST(sample_takes_rows_that_are_not_finite) {
    const okl_tensor logits = LIST(OKL_F32, -INFINITY, -3e38, -INFINITY, -INFINITY, -INFINITY,
                                   -INFINITY, 1, NAN, 2, 3e38, INFINITY, INFINITY);
    okl_tensor out = fresh(OKL_I64, 4);
    for (int i = 0; i < 20; i++) {
        const okl_tensor key = to_device(LIST(OKL_U64, i));
        EXPECT_OK(okl_sample(ctx, &out, okl_reshape(logits, OKL_SHAPE(4, 3)), key));
        EXPECT_VALUES(out, 1, -1, -1, 1);
    }
    EXPECT_OK(okl_sample(ctx, &out, blank(OKL_F32, OKL_SHAPE(4, 0)), LIST(OKL_U64, 1)));
    EXPECT_VALUES(out, -1, -1, -1, -1);
}

KERNEL_TEST(sample_is_fair_to_huge_logits) {
    if (!supported(OKL_F64)) SKIP("the device has no fp64");
    const okl_tensor logits = blank(OKL_F64, OKL_SHAPE(1000, 2));
    for (int i = 0; i < 2000; i++) set_value(&logits, i, -1e300);
    okl_tensor out = blank(OKL_I64, OKL_SHAPE(1000));
    EXPECT_OK(okl_sample(ctx, &out, logits, LIST(OKL_U64, 7)));
    real ones = 0;
    for (int i = 0; i < 1000; i++) ones += value_at(&out, i);
    EXPECT(ones > 430 && ones < 570, "%Lg of 1000", ones);
}

/* Too rare to be drawn. */
TEST(the_tails_of_normal_reach_the_last_word) {
    for (int bits = 0; bits < 52; bits++) {
        const uint64_t n = (1ULL << bits) - 1;
        const real wide = u64_normal(n << 11), narrow = u32_normal((uint32_t)n);
        EXPECT(fabsl(wide / normal_quantile(ldexpl(n + 0.5L, -53)) - 1) < 4 * DBL_EPSILON &&
                   u64_normal(~(n << 11)) == -wide,
               "f64, %d bits: %Lg", bits, wide);
        EXPECT(fabsl(narrow / normal_quantile(ldexpl((uint32_t)n + 0.5L, -32)) - 1) <
                   4 * FLT_EPSILON,
               "f32, %d bits: %Lg", bits, narrow);
    }
}

/* Blocks that elements share */

KERNEL_TEST(known_answers) {
    okl_tensor out = fresh(OKL_U32, 4);
    EXPECT_OK(spec_drawn_from(ctx, &out, 0, 0, 1));
    EXPECT_VALUES(out, 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8);
}

/* Each phase of a block, and where the counter's low word, or all of it, wraps. */
static const int64_t firsts[] = {
    0, 1, 2, 3, -6, -600, (1LL << 32) - 7, (1LL << 34) - 9, INT64_MAX - 5};

KERNEL_TEST(counters_may_start_and_step_anywhere) {
    static const int64_t steps[] = {1, 0, 2, 3, 4, -1, 1LL << 32, (1LL << 32) + 1};
    okl_tensor out = fresh(OKL_U32, is_simulated() ? 35 : 1303);
    for (int f = 0; f < COUNT(firsts); f++) {
        for (int s = 0; s < COUNT(steps); s++) {
            const uint64_t first = firsts[f], step = steps[s];
            doing("from %" PRId64 " by %" PRId64, firsts[f], steps[s]);
            EXPECT_OK(spec_drawn_from(ctx, &out, seed, first, step));
            EXPECT_EACH(out, philox_word(seed, first + step * i));
        }
    }
}

SWEEP(reals_may_start_anywhere, 2 * LAYOUTS) {
    const okl_dtype dtype = item % 2 ? OKL_F64 : OKL_F32;
    if (!supported(dtype)) SKIP("the device has no fp64");
    okl_tensor out = matrix(dtype, item / 2);
    for (int f = 0; f < COUNT(firsts); f++) {
        doing("%s from %" PRId64 ", layout %d", okl_dtype_name(dtype), firsts[f], item / 2);
        EXPECT_OK(spec_drawn_reals(ctx, &out, seed, firsts[f]));
        EXPECT_EACH(out, uniform_draw(dtype, seed, (uint64_t)firsts[f] + i));
    }
    release_temps();
}

KERNEL_TEST(neighbours_may_have_other_seeds) {
    okl_tensor out = fresh(OKL_U32, 2000);
    const okl_tensor seeds = blank(OKL_U64, OKL_SHAPE(2000)),
                     n = counting(OKL_U64, OKL_SHAPE(2000));
    for (int i = 0; i < 2000; i++) set_value(&seeds, i, ldexpl(i / 7 % 2, i < 1000 ? 0 : 40));
    EXPECT_OK(spec_drawn_at(ctx, &out, seeds, n));
    EXPECT_EACH(out, philox_word((uint64_t)value_at(&seeds, i), i));
}

SWEEP(maps_draw_the_same_in_any_layout, LAYOUTS) {
    doing("layout %d", item);
    okl_tensor a = matrix(OKL_U32, item), b = matrix(OKL_U32, item), c = matrix(OKL_U32, item);
    EXPECT_OK(spec_drawn_near(ctx, &a, &b, &c, seed));
    EXPECT_EACH(a, word(2 * i));
    EXPECT_EACH(b, philox_word(seed + 1, 2 * i + 1));
    EXPECT_EACH(c, word(i + 1) - word(i - 1) + word(i + 100));
    EXPECT_OK(spec_drawn_twice(ctx, &a, LIST(OKL_U64, seed)));
    EXPECT_EACH(a, word(word(i)));
    okl_tensor bytes = matrix(OKL_U8, item);
    EXPECT_OK(spec_drawn_with(ctx, &bytes, LIST(OKL_U64, seed), bytes));
    EXPECT_EACH(bytes, (uint8_t)(GUARD + word(i)));
    EXPECT_OK(spec_drawn_by_name(ctx, &a, seed));
    EXPECT_EACH(a, word(i));
    release_temps();
}

/* Other places */

static uint64_t total(uint32_t (*term)(int64_t), int64_t first, int64_t step, int64_t count) {
    uint64_t sum = 0;
    for (int64_t k = 0; k < count; k++) sum += term(first + k * step);
    return sum;
}

static uint32_t itself(int64_t n) {
    return (uint32_t)n;
}

SWEEP(position_is_row_major_in_the_frame, LAYOUTS) {
    doing("layout %d", item);
    okl_tensor x = matrix(OKL_F32, item), out = matrix(OKL_I64, item == GAPS ? GAPS : DENSE);
    okl_tensor words = matrix(OKL_U32, item);
    EXPECT_OK(okl_fill(ctx, &x, 0));
    EXPECT_OK(okl_fill(ctx, &words, 0));
    EXPECT_OK(spec_positions(ctx, &out, x));
    EXPECT_EACH(out, i);
    EXPECT_OK(spec_positions(ctx, &out, okl_slice(x, 0, 0, 1, 1)));
    EXPECT_EACH(out, i);
    for (int axis = 0; axis < 2; axis++) {
        const int64_t count = x.shape[axis], step = axis ? 1 : x.shape[1], next = axis ? count : 1;
        okl_tensor sums = fresh(OKL_I64, x.shape[!axis]), drawn = fresh(OKL_U64, x.shape[!axis]);
        EXPECT_OK(spec_summed_positions(ctx, &sums, x, OKL_AXIS(axis)));
        EXPECT_EACH(sums, total(itself, i * next, step, count));
        EXPECT_OK(spec_drawn_sum(ctx, &drawn, words, seed, OKL_AXIS(axis)));
        EXPECT_EACH(drawn, total(word, i * next, step, count));
    }
    release_temps();
}

KERNEL_TEST(on_the_host) {
    okl_tensor out = fresh(OKL_F32, 3);
    EXPECT_OK(spec_drawn_on_host(ctx, &out, -2, 65535));
    const real low_bit = philox_word(UINT64_MAX, UINT64_MAX) & 1;
    EXPECT_EACH(out, uniform_draw(OKL_F32, UINT64_MAX - 1, 65535) + low_bit);
}

static const int64_t fold_sizes[][2] = {{1, 100000}, {1, 100003}, {3, 1001}, {40, 256},
                                        {1000, 9},   {333, 40},   {5, 0}};

SWEEP(in_folds, COUNT(fold_sizes)) {
    const int64_t rows = fold_sizes[item][0], n = fold_sizes[item][1];
    doing("%" PRId64 " rows of %" PRId64, rows, n);
    if (is_simulated() && rows * n > 10000) SKIP("too large for a simulator");
    okl_tensor out = fresh(OKL_U64, rows);
    EXPECT_OK(spec_drawn_rows(ctx, &out, seed, n));
    EXPECT_EACH(out, total(word, i * n, 1, n));
    EXPECT_OK(spec_drawn_columns(ctx, &out, seed, n));
    EXPECT_EACH(out, total(word, i, rows, n));
    release_temps();
}

static uint64_t triangle(int64_t i) {
    uint64_t sum = 0;
    for (int a = 0; a < i % 7; a++) sum += total(word, 100 * i + 10 * a, 1, a);
    return sum;
}

KERNEL_TEST(in_a_loop_of_one_element) {
    okl_tensor out = fresh(OKL_U64, 100);
    EXPECT_OK(spec_drawn_triangle(ctx, &out, seed));
    EXPECT_EACH(out, triangle(i));
}

KERNEL_TEST(in_windows_and_scatters) {
    okl_tensor out = fresh(OKL_U32, 1000), counts = to_device(counting(OKL_U32, OKL_SHAPE(16)));
    EXPECT_OK(spec_drawn_window(ctx, &out, counting(OKL_U32, OKL_SHAPE(1000)), seed));
    EXPECT_EACH(out, (uint32_t)(i + (i + 1) % 1000 + word(i)));
    uint32_t wanted[16] = {0};
    for (int e = 0; e < 1001; e++) wanted[word(e) % 16] += word(e + 1001) >> 20;
    EXPECT_OK(spec_drawn_places(ctx, &counts, seed, 1001));
    EXPECT_EACH(counts, i + wanted[i]);
}

static uint32_t stepped(int64_t i, int64_t count, int steps) {
    uint32_t s = philox_word(seed + 1, i);
    for (int k = 0; k < steps; k++) s = 3 * s + word(k * count + i) + word(k);
    return s + philox_word(seed + 2, i);
}

KERNEL_TEST(in_a_recurrence) {
    okl_tensor out = fresh(OKL_U32, 203);
    EXPECT_OK(spec_drawn_steps(ctx, &out, seed, 37));
    EXPECT_EACH(out, stepped(i, 203, 37));
}

static uint32_t top_bits(int64_t n) {
    return word(n) >> 29;
}

SWEEP(in_products, 2) {
    const int64_t m = item ? 33 : 1, depth = 64, n = 44;
    const okl_tensor a = uniform(OKL_F32, 1, 1, OKL_SHAPE(m, depth));
    okl_tensor out = to_device(blank(OKL_F32, OKL_SHAPE(m, n)));
    EXPECT_OK(spec_drawn_epilogue(ctx, &out, a, uniform(OKL_F32, 2, 2, OKL_SHAPE(depth, n)), seed));
    EXPECT_EACH(out, 2 * depth + (word(i) >> 24));
    EXPECT_OK(spec_drawn_factor(ctx, &out, a, seed));
    EXPECT_EACH(out, total(top_bits, i % n * depth, 1, depth));
    release_temps();
}
