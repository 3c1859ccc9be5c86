/* Folds over rows of uneven length, with the specs of specs/uneven.ops, against plain loops. Values
 * are small whole numbers, so that sums are exact in any order. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "spec.h"
#include "support/fake_cuda.h"
#include "support/listed.h"
#include "support/tensors.h"

#include <stdlib.h>
#include <string.h>

typedef enum { EMPTY, REGULAR, EDGES, POWER_LAW, GIANTS, PATTERNS } pattern;
enum { POINTS = 97 }; /* that a matrix's columns pick from */

/* A row so long that its tile is shared out, on a device and, unless simulated, on the cpu. */
static int64_t giant(void) {
    return is_simulated() ? 23000 : 270001;
}

static int64_t length_of(pattern kind, int64_t row, int64_t longest, uint64_t *seed) {
    static const int edges[] = {0, 1, 6, 7, 8, 0, 0, 48, 49, 50, 128, 129, 511, 513, 1792, 1793};
    switch (kind) {
    case REGULAR: return 27;
    case EDGES: return row < COUNT(edges) ? edges[row] : row % 3;
    case POWER_LAW: return (int64_t)(2 / pow((double)random_in(seed, 1, 1 << 14) * 0x1p-14, 0.7));
    /* The first has short and empty rows on both sides, and the last ends the tile before it. */
    case GIANTS: return row == 9 ? longest : row == 12 || row == 255 ? longest / 5 : row % 5 == 3;
    default: return 0;
    }
}

static okl_tensor pointers(okl_dtype dtype, pattern kind, int64_t rows, int64_t longest) {
    const okl_tensor ptr = blank(dtype, OKL_SHAPE(rows + 1));
    uint64_t seed = 1;
    for (int64_t row = 0, at = 0; row <= rows; at += length_of(kind, row++, longest, &seed))
        set_value(&ptr, row, at);
    return ptr;
}

static int64_t index_at(const okl_tensor *t, int64_t at) {
    return (int64_t)value_at(t, at);
}

/* Some of its columns lie outside the points. */
typedef struct {
    int64_t rows, entries;
    okl_tensor ptr, col, a;
} matrix;

static matrix make_matrix(okl_dtype index, okl_dtype dtype, pattern kind, int64_t longest) {
    matrix m = {.rows = is_simulated() ? 290 : 1301};
    m.ptr = pointers(index, kind, m.rows, longest);
    m.entries = index_at(&m.ptr, m.rows);
    m.col = whole_numbers(index, -1, POINTS, OKL_SHAPE(m.entries));
    m.a = whole_numbers(dtype, -4, 4, OKL_SHAPE(m.entries));
    return m;
}

static real picked(const matrix *m, const okl_tensor *x, int64_t p, int64_t column) {
    const int64_t point = index_at(&m->col, p);
    return point < 0 || point >= POINTS ? 0 : value_at(x, point * (count_of(x) / POINTS) + column);
}

/* Of rank 1 for no columns. */
static void check_product(const matrix *m, int64_t columns) {
    const int rank = columns ? 2 : 1;
    const okl_tensor x = whole_numbers(m->a.dtype, -4, 4, rank, (int64_t[]){POINTS, columns});
    const okl_tensor wanted = blank(x.dtype, rank, (int64_t[]){m->rows, columns});
    okl_tensor y = to_device(wanted);
    for (int64_t i = 0, width = columns + !columns; i < count_of(&wanted); i++) {
        real sum = 0;
        for (int64_t p = index_at(&m->ptr, i / width); p < index_at(&m->ptr, i / width + 1); p++)
            sum += value_at(&m->a, p) * picked(m, &x, p, i % width);
        set_value(&wanted, i, sum);
    }
    const okl_tensor ptr = to_device(m->ptr), col = to_device(m->col), a = to_device(m->a);
    if (EXPECT_OK(
            (columns ? spec_sparse_columns : spec_sparse_dot)(ctx, &y, ptr, col, a, to_device(x))))
        EXPECT_SAME(y, wanted);
    release_temps();
}

static const okl_dtype dtypes[][2] = {
    {OKL_I32, OKL_F32}, {OKL_I64, OKL_F32}, {OKL_I32, OKL_BF16}, {OKL_I64, OKL_F64}};

SWEEP(a_matrix_times_a_vector, COUNT(dtypes)) {
    if (!supported(dtypes[item][1])) SKIP("the device has no fp64");
    for (pattern kind = 0; kind < PATTERNS; kind++) {
        doing("dtypes %d, pattern %d", item, kind);
        const matrix m = make_matrix(dtypes[item][0], dtypes[item][1], kind, giant());
        check_product(&m, 0);
    }
}

/* Too few columns to share a range; one for each thread; several; and more than a tile has. */
static const int64_t widths[][2] = {{3, 23000}, {5, 23000}, {19, 17000}, {131, 4500}};

SWEEP(a_matrix_times_a_matrix, COUNT(widths)) {
    for (pattern kind = 0; kind < PATTERNS; kind++) {
        doing("%d columns, pattern %d", (int)widths[item][0], kind);
        matrix m = make_matrix(OKL_I32, OKL_F32, kind, widths[item][1]);
        m.rows = is_simulated() ? 14 : 270;
        m.ptr = okl_slice(m.ptr, 0, 0, m.rows + 1, 1);
        check_product(&m, widths[item][0]);
    }
}

/* With `strided` the values, columns and output run backwards in memory, and the batch is fastest.
 */
static void check_pull(pattern kind, int64_t batch, bool strided) {
    doing("pattern %d, a batch of %d, %s", kind, (int)batch, strided ? "strided" : "dense");
    matrix m = make_matrix(OKL_I32, OKL_F32, kind, giant());
    const okl_tensor x = whole_numbers(OKL_F32, -2, 2, OKL_SHAPE(POINTS));
    const okl_tensor own = whole_numbers(OKL_F32, -2, 2, OKL_SHAPE(m.rows));
    okl_tensor wanted = blank(OKL_F32, OKL_SHAPE(batch, m.rows)), y = wanted;
    m.a = whole_numbers(OKL_F32, -4, 4, OKL_SHAPE(batch, m.entries));
    if (strided) {
        m.a = okl_flip(column_major(m.a), 1), m.col = okl_flip(m.col, 0);
        y = okl_flip(column_major(y), 1);
    }
    y = to_device(y);
    for (int64_t i = 0; i < count_of(&wanted); i++) {
        const int64_t b = i / m.rows, row = i % m.rows;
        const real mine = value_at(&own, row);
        real sum = mine;
        for (int64_t p = index_at(&m.ptr, row); p < index_at(&m.ptr, row + 1); p++)
            sum += value_at(&m.a, b * m.entries + p) * (picked(&m, &x, p, 0) - mine);
        set_value(&wanted, i, sum);
    }
    if (EXPECT_OK(spec_sparse_pull(ctx, &y, to_device(m.ptr), to_device(m.col), to_device(m.a),
                                   to_device(x), to_device(own))))
        EXPECT_SAME(y, wanted);
    release_temps();
}

SWEEP(terms_that_read_their_row, 4) {
    static const int64_t batches[] = {1, 2, 4, 8};
    check_pull(POWER_LAW, batches[item], item >= 2);
    check_pull(GIANTS, batches[item], item >= 2);
}

/* Ranges that overlap, run backwards, and hang over both ends of an axis. A few are long. */
static void make_spans(okl_tensor *lo, okl_tensor *hi, int64_t rows, int64_t axis) {
    uint64_t seed = 2;
    *lo = blank(OKL_I64, OKL_SHAPE(rows)), *hi = blank(OKL_I64, OKL_SHAPE(rows));
    for (int64_t i = 0; i < rows; i++) {
        const int64_t first = i % 7 ? random_in(&seed, 0, axis) : i % 2 * axis - 9;
        set_value(lo, i, i == 5 ? INT64_MIN : i == 6 ? INT64_MAX : first);
        set_value(hi, i, i == 5 ? INT64_MAX : first + random_in(&seed, -5, i % 50 ? 40 : 900));
    }
}

static int64_t cut_to(const okl_tensor *bounds, int64_t row, int64_t axis) {
    return (int64_t)fminl(fmaxl(value_at(bounds, row), 0), axis);
}

static void check_totals(int64_t axis) {
    doing("an axis of %d", (int)axis);
    enum { ROWS = 300, TOTAL = 0, LEAST, BEST, PRODUCT, ODD, TOTALS };
    okl_tensor lo, hi, got[TOTALS], wanted[TOTALS];
    make_spans(&lo, &hi, ROWS, axis);
    const okl_tensor x = whole_numbers(OKL_F32, -30, 30, OKL_SHAPE(axis));
    if (axis > 1000) set_value(&x, axis - 500, 31), set_value(&x, axis / 2, 31); /* a distant tie */
    for (int n = 0; n < TOTALS; n++) {
        wanted[n] = blank(n == BEST || n == ODD ? OKL_I64 : OKL_F32, OKL_SHAPE(ROWS));
        got[n] = to_device(wanted[n]);
    }
    for (int i = 0; i < ROWS; i++) {
        real totals[TOTALS] = {[LEAST] = INFINITY, [BEST] = -1, [PRODUCT] = 1}, most = -INFINITY;
        for (int64_t p = cut_to(&lo, i, axis); p < cut_to(&hi, i, axis); p++) {
            const real v = value_at(&x, p);
            totals[TOTAL] += v, totals[LEAST] = fminl(totals[LEAST], v);
            if (v > most) most = v, totals[BEST] = p;
            totals[PRODUCT] *= v < 0 ? -1 : 1, totals[ODD] += (int64_t)v & 1;
        }
        for (int n = 0; n < TOTALS; n++) set_value(&wanted[n], i, totals[n]);
    }
    if (EXPECT_OK(spec_span_totals(ctx, got, got + 1, got + 2, got + 3, got + 4, to_device(lo),
                                   to_device(hi), to_device(x))))
        for (int n = 0; n < TOTALS; n++) EXPECT_SAME(got[n], wanted[n]);
    release_temps();
}

KERNEL_TEST(totals_of_every_kind_over_any_ranges) {
    check_totals(1);
    check_totals(200);
    check_totals(giant());
}

static void check_picks(int64_t columns) {
    const int64_t rows = 20, axis = giant();
    okl_tensor lo, hi;
    make_spans(&lo, &hi, rows, axis);
    const okl_tensor x = whole_numbers(OKL_F32, 0, 2000, OKL_SHAPE(2, axis, columns));
    set_value(&x, axis / 3 * columns + 1, NAN), set_value(&x, axis / 2 * columns + 1, NAN);
    const okl_tensor wanted = blank(OKL_I64, OKL_SHAPE(2, rows, columns));
    okl_tensor got = to_device(wanted);
    for (int64_t i = 0; i < count_of(&wanted); i++) {
        const int64_t b = i / columns / rows, row = i / columns % rows;
        int64_t best = -1;
        real least = INFINITY;
        for (int64_t p = cut_to(&lo, row, axis); p < cut_to(&hi, row, axis); p++) {
            const real v = value_at(&x, (b * axis + p) * columns + i % columns);
            if (!isnan(least) && !(v >= least)) least = v, best = p;
        }
        set_value(&wanted, i, best);
    }
    if (EXPECT_OK(spec_span_picks(ctx, &got, to_device(lo), to_device(hi), to_device(x))))
        EXPECT_SAME(got, wanted);
    release_temps();
}

SWEEP(picks_take_the_first, 2) {
    check_picks(item ? 9 : 2);
}

/* Every tile is a large one, and positions are negative or need more than 32 bits. */
KERNEL_TEST(ranges_that_no_axis_cuts) {
    const int64_t rows = is_simulated() ? 70 : 40000;
    const okl_tensor lo = blank(OKL_I64, OKL_SHAPE(rows)), hi = blank(OKL_I64, OKL_SHAPE(rows));
    const okl_tensor wanted = blank(OKL_I64, OKL_SHAPE(rows));
    okl_tensor got = to_device(wanted);
    for (int64_t i = 0; i < rows; i++) {
        const int64_t length = i == 33 ? 2 * giant() : 500 + i % 101;
        const int64_t first = i == 1 ? INT64_MAX - length : (i - 3) * 0x7FFFFFF0 - 100;
        uint64_t sum = 0;
        for (int64_t p = first; p < first + length; p++) sum += (uint64_t)p * (uint64_t)p;
        set_value(&lo, i, first), set_value(&hi, i, first + length);
        set_value(&wanted, i, (int64_t)sum);
    }
    if (EXPECT_OK(spec_span_squares(ctx, &got, to_device(lo), to_device(hi))))
        EXPECT_SAME(got, wanted);
    release_temps();
}

KERNEL_TEST(terms_with_a_recurrence) {
    enum { ROWS = 37, AXIS = 300 };
    okl_tensor lo, hi, wanted = blank(OKL_F32, OKL_SHAPE(ROWS)), got = to_device(wanted);
    make_spans(&lo, &hi, ROWS, AXIS);
    const okl_tensor x = whole_numbers(OKL_F32, -2, 2, OKL_SHAPE(AXIS));
    for (int i = 0; i < ROWS; i++) {
        real sum = 0;
        for (int64_t p = cut_to(&lo, i, AXIS); p < cut_to(&hi, i, AXIS); p++)
            sum += powl(value_at(&x, p), 11);
        set_value(&wanted, i, sum);
    }
    if (EXPECT_OK(spec_span_powers(ctx, &got, to_device(lo), to_device(hi), to_device(x), 11)))
        EXPECT_SAME(got, wanted);
    release_temps();
}

DEVICE_TEST(bad_row_pointers_read_nothing) {
    okl_tensor y = to_device(blank(OKL_F32, OKL_SHAPE(3)));
    EXPECT_OK(spec_sparse_dot(ctx, &y, to_device(LIST(OKL_I32, 0, INT32_MAX, 1, -5)),
                              to_device(LIST(OKL_I32, 0, 1, 2)), to_device(LIST(OKL_F32, 1, 2, 4)),
                              to_device(LIST(OKL_F32, 1, 1, 1))));
    EXPECT_VALUES(y, 7, 0, 0);
    release_temps();
}

/* Adding 0.1 to a running sum errs the same way each time. */
KERNEL_TEST(long_sums_keep_their_bound) {
    const okl_tensor ptr = LIST(OKL_I32, 0, 100, 1800, 20000, is_simulated() ? 50000 : 1 << 23);
    const int64_t entries = index_at(&ptr, 4);
    const okl_tensor col = blank(OKL_I32, OKL_SHAPE(entries)), a = blank(OKL_F32, 1, &entries);
    for (int64_t p = 0; p < entries; p++) ((int32_t *)col.data)[p] = 0, ((float *)a.data)[p] = 0.1F;
    okl_tensor y = blank(OKL_F32, OKL_SHAPE(4));
    EXPECT_OK(spec_sparse_dot(ctx, &y, ptr, col, a, LIST(OKL_F32, 1)));
    for (int i = 0; i < 4; i++) {
        const real sum = (value_at(&ptr, i + 1) - value_at(&ptr, i)) * 0.1F;
        const real error = fabsl(value_at(&y, i) - sum) / ulp(OKL_F32, sum);
        EXPECT(error <= 8, "row %d is off by %Lg ULP", i, error);
    }
    release_temps();
}

BACKEND_TEST(scratch_is_small_and_threads_change_no_bit) {
    if (strcmp(device, "cpu") && !in_sample(1)) SKIP("outside the sample");
    const okl_tensor ptr = pointers(OKL_I32, GIANTS, 5000, 1 << 21);
    const int64_t entries = index_at(&ptr, 5000);
    const okl_tensor col = whole_numbers(OKL_I32, 0, POINTS - 1, OKL_SHAPE(entries));
    const okl_tensor a = uniform(OKL_F32, -3, 3, OKL_SHAPE(entries));
    const okl_tensor x = uniform(OKL_F32, -3, 3, OKL_SHAPE(POINTS));
    okl_tensor results[2];
    for (int i = 0; i < 2; i++) {
        setenv("OPKILN_THREADS", i ? "3" : "1", 1);
        ASSERT_OK(okl_open(&ctx, device));
        results[i] = blank(OKL_F32, OKL_SHAPE(5000));
        EXPECT_OK(spec_sparse_dot(ctx, &results[i], ptr, col, a, x));
        /* A device also holds a copy of the operands. */
        const int64_t extra = okl_stat(ctx, "peak_bytes") % (int64_t)a.bytes;
        EXPECT(extra > 0 && extra < (int64_t)a.bytes / 25, "%ld bytes of scratch", (long)extra);
        okl_close(ctx);
    }
    EXPECT(!memcmp(results[0].data, results[1].data, results[0].bytes), "the bits differ");
}

BACKEND_TEST(the_general_kernels_take_any_rows) {
    if (!strcmp(device, "cpu")) SKIP("cpu has no kernels to miss");
    if (!in_sample(2)) SKIP("outside the sample");
    ASSERT_OK(okl_open(&ctx, device));
    keep_to_listed(ctx, spec_op_span_picks(), (okl_precompile_options){.minimal = true});
    listed.spares_bytes = true;
    check_picks(4);
    EXPECT(listed.misses > 0, "the tuned kernels were listed");
    okl_close(ctx);
}

/* Through NVRTC, over a fake driver. */
TEST(kernels_compile_for_cuda_and_only_large_calls_share) {
    install_fake_cuda();
    fake.free_bytes = SIZE_MAX / 2;
    okl_context *on;
    if (okl_open(&on, "cuda") == OKL_ERROR_NO_DEVICE) SKIP("NVRTC is not installed");
    for (int large = 0; large < 2; large++) {
        okl_tensor ptr, col, a, x, y = OKL_EMPTY;
        ASSERT_OK(okl_alloc(on, &ptr, OKL_I32, OKL_SHAPE(50)));
        ASSERT_OK(okl_alloc(on, &col, OKL_I32, OKL_SHAPE(large ? 1 << 20 : 1000)));
        ASSERT_OK(okl_alloc(on, &a, OKL_F32, 1, col.shape));
        ASSERT_OK(okl_alloc(on, &x, OKL_F32, 2 - large, (int64_t[]){50, 40}));
        const int64_t before = okl_stat(on, "launches");
        EXPECT_OK((large ? spec_sparse_dot : spec_sparse_columns)(on, &y, ptr, col, a, x));
        const int launches = (int)(okl_stat(on, "launches") - before);
        EXPECT(launches == (large ? 3 : 1), "%d launches", launches);
    }
    okl_close(on);
}
