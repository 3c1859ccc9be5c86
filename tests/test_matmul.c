/* Matrix products: every kernel, dtype and layout against a reference. */
#include <opkiln/opkiln.h>

#include "spec.h"
#include "support/products.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static void check_product(guise as, okl_tensor out, okl_tensor a, okl_tensor b, uint64_t seed) {
    const okl_tensor tensors[] = {out, with_random_values(a, seed), with_random_values(b, ~seed)};
    if (!call_as(as, okl_op_matmul(), tensors, NULL)) return;
    const exact_sum *wanted = exact_product(a, b, &out);
    const okl_dtype part = part_of(out.dtype);
    const real bound = a.shape[a.rank - 1] * (part == OKL_F64 ? DBL_EPSILON : FLT_EPSILON);
    for (int64_t i = 0, count = count_of(&out); i < count; i++) {
        const number got = load(out.dtype, element(&out, i)), exact = wanted[i].value;
        const bool right = among(part, INTS)
                               ? got.re == wrap_to(part, (integer)exact.re)
                               : within(part, got.re, exact.re, bound * wanted[i].size) &&
                                     within(part, got.im, exact.im, bound * wanted[i].size);
        if (!EXPECT(right, "element %" PRId64 ": got %s, wanted %.17Lg", i,
                    show(out.dtype, element(&out, i)).text, exact.re))
            break;
    }
    expect_gaps_untouched(out);
}

static void run_trial(trial t, uint64_t seed) {
    doing("guise %d, %s, %" PRId64 " x %" PRId64 " x %" PRId64 ", layouts %d %d %d", t.as,
          okl_dtype_name(t.dtype), t.m, t.k, t.n, t.a, t.b, t.out);
    if (supported(t.dtype))
        check_product(t.as, laid_out(t.dtype, t.out, OKL_SHAPE(t.m, t.n)),
                      laid_out(t.dtype, t.a, OKL_SHAPE(t.m, t.k)),
                      laid_out(t.dtype, t.b, OKL_SHAPE(t.k, t.n)), seed);
    release_temps();
}

/* Each kernel, and then each of its tile sizes, with ragged edges. */
enum { SAMPLED = 8 };
static const trial kernels[] = {
    {AS_IT_IS, OKL_F32, 3, 5, 7, BY_ROWS, BY_COLUMNS, BY_ROWS},
    {AS_IT_IS, OKL_F32, 136, 200, 72, BY_ROWS, BY_ROWS, BY_ROWS},
    {SMALL_GPU, OKL_BF16, 1, 1032, 520, BY_ROWS, BY_ROWS, BY_ROWS},
    {SMALL_GPU, OKL_F16, 1, 50001, 2, BY_ROWS, BY_COLUMNS, BY_ROWS},
    {SMALL_GPU, OKL_C64, 31, 17, 65, BY_COLUMNS, SCATTERED, SCATTERED},
    {SMALL_GPU, OKL_F32, 252, 36, 248, BY_ROWS, BY_ROWS, PADDED_ROWS},
    {SMALL_GPU, OKL_F64, 250, 70, 252, BY_ROWS, BY_ROWS, PADDED_ROWS},
    {AS_IT_IS, OKL_BF16, 200, 136, 264, BY_ROWS, BY_ROWS, PADDED_ROWS},
    {AS_IT_IS, OKL_C128, 33, 130, 21, SCATTERED, BY_COLUMNS, BY_COLUMNS},
    {SMALL_GPU, OKL_F16, 3, 2120, 77, BY_ROWS, BY_COLUMNS, PADDED_ROWS},
    {SMALL_GPU, OKL_I8, 131, 67, 7, SCATTERED, BY_ROWS, BY_ROWS},
    {SMALL_GPU, OKL_U64, 254, 34, 250, BY_ROWS, BY_ROWS, BY_COLUMNS},
    {OLDER_GPU, OKL_F16, 248, 200, 232, BY_COLUMNS, BY_COLUMNS, BY_ROWS},
    {OLDER_GPU, OKL_BF16, 65, 131, 70, BY_ROWS, BY_ROWS, BY_ROWS},
    {SMALL_GPU, OKL_BF16, 500, 328, 904, BY_ROWS, BY_ROWS, PADDED_ROWS},
    {SMALL_GPU, OKL_BF16, 136, 2056, 920, BY_ROWS, BY_ROWS, PADDED_ROWS},
    {SMALL_GPU, OKL_BF16, 250, 136, 376, BY_ROWS, BY_ROWS, PADDED_ROWS},
    {SMALL_GPU, OKL_F8E4M3, 500, 176, 376, BY_ROWS, BY_COLUMNS, PADDED_ROWS},
    {SMALL_GPU, OKL_F8E4M3, 500, 184, 500, BY_ROWS, BY_COLUMNS, BY_ROWS},
    {SMALL_GPU, OKL_F8E5M2, 500, 176, 500, BY_ROWS, BY_COLUMNS, BY_ROWS},
    {SMALL_GPU, OKL_F16, 100, 65, 449, PADDED_COLUMNS, PADDED_COLUMNS, BY_ROWS},
    {SMALL_GPU, OKL_BF16, 9, 9000, 16, BY_ROWS, BY_COLUMNS, BY_COLUMNS},
    {OLDER_GPU, OKL_F64, 10, 3001, 9, BY_ROWS, BY_ROWS, BY_ROWS},
    {SMALL_GPU, OKL_I32, 12, 5004, 20, BY_ROWS, BY_COLUMNS, SCATTERED},
    {SMALL_GPU, OKL_F32, 60, 36, 500, BY_ROWS, BY_ROWS, BY_ROWS},
    {SMALL_GPU, OKL_F32, 60, 36, 1000, BY_ROWS, BY_ROWS, BY_ROWS},
    {SMALL_GPU, OKL_F32, 125, 1101, 250, BY_ROWS, BY_ROWS, PADDED_ROWS},
    {SMALL_GPU, OKL_F64, 250, 1030, 125, BY_ROWS, BY_ROWS, PADDED_ROWS},
    {AS_IT_IS, OKL_BF16, 3, 136, 520, BY_ROWS, BY_ROWS, BY_ROWS},
    /* Where there are clusters, these take them; the last three in slices too, with an empty piece.
     */
    {AS_IT_IS, OKL_BF16, 40, 2056, 72, BY_ROWS, BY_ROWS, BY_ROWS},
    {SMALL_GPU, OKL_F16, 120, 2120, 56, PADDED_ROWS, PADDED_COLUMNS, SCATTERED},
    {SMALL_GPU, OKL_BF16, 56, 4104, 120, BY_ROWS, BY_ROWS, PADDED_ROWS},
    {SMALL_GPU, OKL_F16, 120, 8200, 120, BY_ROWS, BY_ROWS, BY_ROWS},
    {AS_IT_IS, OKL_BF16, 70, 1301, 67, BY_ROWS, BY_ROWS, BY_ROWS},
    {OLDER_GPU, OKL_F16, 248, 1304, 120, BY_ROWS, BY_ROWS, BY_ROWS},
    {SMALL_GPU, OKL_F64, 250, 1030, 60, BY_ROWS, BY_ROWS, BY_COLUMNS},
    {SMALL_GPU, OKL_F32, 252, 1100, 120, BY_ROWS, BY_ROWS, PADDED_ROWS},
    {SMALL_GPU, OKL_I16, 61, 1100, 127, BY_ROWS, SCATTERED, BY_ROWS},
    {SMALL_GPU, OKL_C128, 62, 1030, 60, BY_ROWS, BY_ROWS, BY_ROWS},
    {AS_IT_IS, OKL_BF16, 24, 19208, 24, BY_ROWS, BY_COLUMNS, BY_ROWS},
    {AS_IT_IS, OKL_F64, 10, 22530, 12, BY_ROWS, BY_ROWS, BY_ROWS},
    {AS_IT_IS, OKL_F32, 12, 22532, 20, BY_ROWS, BY_ROWS, BY_ROWS},
};

/* With --full, each also in all four orientations. */
WHOLE_SWEEP(every_kernel, sampling() ? SAMPLED : COUNT(kernels) * (full ? 4 : 1)) {
    trial t = kernels[item % COUNT(kernels)];
    const int turns = item / COUNT(kernels);
    if (t.a != SCATTERED) t.a ^= turns & 1;
    if (t.b != SCATTERED) t.b ^= turns >> 1;
    run_trial(t, item);
}

static int64_t near_an_edge(uint64_t *seed, int64_t most) {
    static const int misses[] = {0, 0, 0, 1, -1, 2, 4, -4, 8, -8};
    int64_t edge = most >> random_in(seed, 0, 3);
    edge += edge / 2 * random_in(seed, 0, 1);
    const int64_t size = edge + misses[random_in(seed, 0, COUNT(misses) - 1)];
    return size < 1 ? edge + 1 : size;
}

/* Every dtype, and those of tensor cores more often. */
SWEEP(sizes_around_the_edges, sampling() ? 0 : full ? 480 : 96) {
    static const int64_t most[][3] = {
        {4, 16, 4}, {4, 1024, 256}, {256, 512, 4}, {64, 64, 64}, {256, 128, 256}};
    static const okl_dtype more[] = {OKL_BF16, OKL_F16, OKL_F64,  OKL_BF16,
                                     OKL_F32,  OKL_F16, OKL_BF16, OKL_F64};
    uint64_t seed = item;
    const int64_t *sizes = most[item % COUNT(most)];
    trial t = {random_in(&seed, 0, GUISES - 1),
               .dtype = item % 24 < 16 ? OKL_I8 + item % 24 : (int)more[item % 8]};
    t.m = near_an_edge(&seed, sizes[0]);
    t.k = near_an_edge(&seed, sizes[1]);
    t.n = near_an_edge(&seed, sizes[2]);
    t.a = random_in(&seed, 0, LAYOUTS - 1);
    t.b = random_in(&seed, 0, LAYOUTS - 1);
    t.out = random_in(&seed, 0, LAYOUTS - 1);
    run_trial(t, seed);
}

/* Batch shapes of the two factors: plain, broadcast, foldable into rows or columns, and with more
 * axes than a kernel walks. */
static const int64_t batches[][2][5] = {
    {{1, 1, 1, 2, 3}, {1, 1, 1, 2, 3}}, {{1, 1, 2, 1, 3}, {1, 1, 1, 4, 3}},
    {{1, 1, 1, 2, 3}, {1, 1, 1, 1, 1}}, {{1, 1, 1, 1, 1}, {1, 1, 1, 3, 1}},
    {{2, 1, 3, 1, 2}, {1, 2, 1, 2, 1}},
};
static const trial batched[] = {
    {SMALL_GPU, OKL_BF16, 40, 24, 72, BY_ROWS, BY_ROWS, BY_ROWS},
    {AS_IT_IS, OKL_F32, 3, 5, 7, BY_ROWS, BY_COLUMNS, BY_ROWS},
    {SMALL_GPU, OKL_F32, 1, 40, 24, BY_ROWS, BY_COLUMNS, PADDED_ROWS},
    {SMALL_GPU, OKL_F64, 20, 10, 18, PADDED_COLUMNS, BY_COLUMNS, BY_COLUMNS},
};

SWEEP(batches_broadcast, sampling() ? 1 : COUNT(batched)) {
    const trial t = batched[item];
    for (int i = 0; supported(t.dtype) && i < COUNT(batches); i++) {
        int64_t a[7] = {[5] = t.m, t.k}, b[7] = {[5] = t.k, t.n}, out[7] = {[5] = t.m, t.n};
        for (int d = 0; d < 5; d++) {
            a[d] = batches[i][0][d], b[d] = batches[i][1][d];
            out[d] = a[d] > b[d] ? a[d] : b[d];
        }
        doing("batches %d", i);
        const int skipped = i == 2 ? 5 : 0;
        check_product(t.as, laid_out(t.dtype, t.out, 7, out), laid_out(t.dtype, t.a, 7, a),
                      laid_out(t.dtype, t.b, 7 - skipped, b + skipped), i);
    }
    release_temps();
}

static okl_tensor matrix(okl_tensor list, int64_t rows) {
    return okl_reshape(list, OKL_SHAPE(rows, list.shape[0] / rows));
}

KERNEL_TEST(known_values) {
    const okl_tensor a = matrix(LIST(OKL_F32, 1, 2, 3, 4, 5, 6), 2);
    const okl_tensor b = matrix(LIST(OKL_F32, 7, 8, 9, 10, 11, 12), 3);
    for (int on_device = 0; on_device < 2; on_device++) {
        okl_tensor out = OKL_EMPTY;
        ASSERT_OK(okl_matmul(ctx, &out, placed(a, on_device), placed(b, on_device)));
        EXPECT_SHAPE(out, 2, 2);
        EXPECT_VALUES(out, 58, 64, 139, 154);
        EXPECT_OK(spec_reversed_product(ctx, &out, placed(b, on_device), placed(a, on_device)));
        EXPECT_VALUES(out, 58, 64, 139, 154);
        EXPECT_OK(spec_squared(ctx, &out, out));
        EXPECT_VALUES(out, 12260, 13568, 29468, 32612);
        EXPECT_OK(okl_free(&out));
    }
    release_temps();
}

KERNEL_TEST(empty_sums_are_zero) {
    for (int on_device = 0; on_device < 2; on_device++) {
        okl_tensor out = placed(matrix(LIST(OKL_F32, NAN, NAN, NAN, NAN), 2), on_device);
        EXPECT_OK(okl_matmul(ctx, &out, placed(blank(OKL_F32, OKL_SHAPE(2, 0)), on_device),
                             placed(blank(OKL_F32, OKL_SHAPE(0, 2)), on_device)));
        EXPECT_VALUES(out, 0, 0, 0, 0);
    }
    okl_tensor none = OKL_EMPTY;
    ASSERT_OK(okl_matmul(ctx, &none, blank(OKL_F32, OKL_SHAPE(0, 3, 4)),
                         blank(OKL_F32, OKL_SHAPE(4, 5))));
    EXPECT_SHAPE(none, 0, 3, 5);
    EXPECT_OK(okl_free(&none));
    release_temps();
}

KERNEL_TEST(bad_shapes_are_refused) {
    okl_tensor out = to_device(blank(OKL_F32, OKL_SHAPE(2, 5)));
    const okl_tensor a = blank(OKL_F32, OKL_SHAPE(2, 3)), b = blank(OKL_F32, OKL_SHAPE(3, 5));
    EXPECT_ERROR(okl_matmul(ctx, &out, a, blank(OKL_F32, OKL_SHAPE(4, 5))), OKL_ERROR_SHAPE,
                 "matmul", "'a' of shape [2, 3]", "'b' of shape [4, 5]", "inner sizes");
    EXPECT_ERROR(okl_matmul(ctx, &out, a, blank(OKL_F32, OKL_SHAPE(1, 5))), OKL_ERROR_SHAPE,
                 "inner sizes");
    EXPECT_ERROR(okl_matmul(ctx, &out, a, blank(OKL_F32, OKL_SHAPE(3))), OKL_ERROR_SHAPE, "[3]",
                 "rank 2");
    EXPECT_ERROR(okl_matmul(ctx, &out, blank(OKL_F32, 0, NULL), b), OKL_ERROR_SHAPE, "[]",
                 "rank 2");
    EXPECT_ERROR(okl_matmul(ctx, &out, blank(OKL_F32, OKL_SHAPE(4, 2, 3)),
                            blank(OKL_F32, OKL_SHAPE(6, 3, 5))),
                 OKL_ERROR_SHAPE, "[4, 2, 3]", "[6, 3, 5]", "batch");
    EXPECT_ERROR(okl_matmul(ctx, &out, a, blank(OKL_F32, OKL_SHAPE(3, 4))), OKL_ERROR_SHAPE,
                 "[2, 5]", "[2, 4]");
    EXPECT_ERROR(okl_matmul_bias(ctx, &out, a, b, blank(OKL_F32, OKL_SHAPE(4))), OKL_ERROR_SHAPE,
                 "'bias'", "[4]", "[2, 5]");
    EXPECT_ERROR(okl_matmul(ctx, &out, a, blank(OKL_I32, OKL_SHAPE(3, 5))), OKL_ERROR_DTYPE,
                 "cast");
    EXPECT_UNTOUCHED(out);
    release_temps();
}

SWEEP(the_same_bits_every_time, !full ? 4 : COUNT(kernels)) {
    const trial t = kernels[item];
    if (!supported(t.dtype)) SKIP("no f64");
    const okl_tensor a = with_random_values(laid_out(t.dtype, t.a, OKL_SHAPE(t.m, t.k)), 1);
    const okl_tensor b = with_random_values(laid_out(t.dtype, t.b, OKL_SHAPE(t.k, t.n)), 2);
    okl_tensor outs[3];
    for (int i = 0; i < COUNT(outs); i++) {
        outs[i] = laid_out(t.dtype, t.out, OKL_SHAPE(t.m, t.n));
        if (call_as(t.as, okl_op_matmul(), (okl_tensor[]){outs[i], a, b}, NULL))
            EXPECT_MEMORY(outs[i], outs[0]);
    }
    release_temps();
}

#define TWO_TO(power) (INT64_C(1) << (power))

static okl_tensor all_ones(int64_t count) {
    okl_tensor t = OKL_EMPTY;
    if (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < 3 * count ||
        okl_alloc(ctx, &t, OKL_U8, OKL_SHAPE(count)) != OKL_OK)
        return (okl_tensor)OKL_EMPTY;
    EXPECT_OK(okl_fill(ctx, &t, 1));
    return t;
}

/* Sums of u8 wrap at 256, so the large ones below show only the elements that are not 1. */
KERNEL_TEST(more_than_2_to_the_32_elements) {
    if (!full) SKIP("only with --full");
    const int64_t side = TWO_TO(16) + 16, count = side * side;
    okl_tensor all = all_ones(count), out = to_device(blank(OKL_U8, OKL_SHAPE(1, 1)));
    if (!all.context) SKIP("no memory for 4 GiB");
    okl_tensor last = okl_slice(all, 0, count - 1, OKL_END, 1), square = matrix(all, side);
    EXPECT_OK(okl_fill(ctx, &last, 5));
    doing("the depth");
    EXPECT_OK(okl_matmul(ctx, &out, matrix(all, 1), matrix(all, count)));
    EXPECT_VALUES(out, 24);

    doing("a factor");
    out = to_device(blank(OKL_U8, OKL_SHAPE(side, 1)));
    EXPECT_OK(okl_matmul(ctx, &out, square, matrix(okl_slice(all, 0, 0, side, 1), side)));
    const okl_tensor wanted = blank(OKL_U8, OKL_SHAPE(side));
    for (int64_t i = 0; i < side; i++) set_value(&wanted, i, i < side - 1 ? 16 : 20);
    EXPECT_SAME(out, wanted);

    doing("the output");
    const okl_tensor column = noise(OKL_U8, 1, OKL_SHAPE(side, 1)),
                     row = noise(OKL_U8, 2, OKL_SHAPE(1, side));
    EXPECT_OK(okl_matmul(ctx, &square, column, row));
    for (int64_t y = side - 1; y >= 0; y -= side / 17) {
        const okl_tensor got = blank(OKL_U8, OKL_SHAPE(side));
        EXPECT_OK(
            okl_copy(ctx, (okl_tensor[]){got}, okl_slice(all, 0, y * side, (y + 1) * side, 1)));
        for (int64_t x = 0; x < side; x++)
            set_value(&wanted, x, (int)(value_at(&column, y) * value_at(&row, x)) % 256);
        EXPECT_SAME(got, wanted);
    }
    EXPECT_OK(okl_free(&all));
    release_temps();
}
