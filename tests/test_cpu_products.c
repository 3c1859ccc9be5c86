/* What only the cpu's products have: large tiles, threads, and ways of their own to round weights.
 */
#include <opkiln/opkiln.h>

#include "support/reference_packed.h"
#include "support/tensors.h"

#include <string.h>

static const char *const LINEARS[] = {"linear_q4_0", "linear_q8_0", "linear_q4_k", "linear_q6_k",
                                      "linear_mxfp4"};
static const okl_dtype ROUNDINGS[] = {OKL_BF16, OKL_F16, OKL_F32};

static okl_tensor product(okl_context *on, const char *name, okl_tensor x, okl_tensor w,
                          okl_dtype dtype, int64_t columns) {
    okl_tensor out = blank(dtype, OKL_SHAPE(x.shape[0], columns));
    ASSERT_OK(okl_call(on, okl_find_op(name), &out, 1, (okl_tensor[]){x, w}, 2, NULL, 0, 0));
    return out;
}

/* Each row of x picks one weight of a block. The others add 0, or NaN if they are not finite. */
static void expect_picked(okl_context *on, const char *op, okl_dtype dtype, okl_tensor w,
                          int rows) {
    const block_format *format = format_in(op);
    const int64_t columns = w.shape[0];
    const okl_tensor x = blank(dtype, OKL_SHAPE(rows, format->weights));
#define PICKED(row) ((37 * (row) + 5 * rows) % format->weights)
    memset(x.data, 0, x.bytes);
    for (int m = 0; m < rows; m++) set_value(&x, m * format->weights + PICKED(m), 1);
    const okl_tensor out = product(on, op, x, w, dtype, columns);
    const real most = highest(dtype);
    for (int64_t n = 0; n < columns; n++) {
        real weights[LONGEST_BLOCK];
        int wild = 0;
        format->unpack(element(&w, n * format->bytes), weights);
#define ROUNDED(k) round_to(dtype, round_to(OKL_F32, weights[k]))
        for (int k = 0; k < format->weights; k++)
            wild += !(fabsl(weights[k]) <= most) && !isfinite(ROUNDED(k));
        for (int m = 0; m < rows; m++) {
            const real weight = ROUNDED(PICKED(m)), got = value_at(&out, m * columns + n);
            const real wanted = wild > !isfinite(weight) ? NAN : weight + 0;
            if (!EXPECT(same_real(got + 0, wanted), "%s %s, row %d of %d, block %d: %Lg, not %Lg",
                        op, okl_dtype_name(dtype), m, rows, (int)n, got, wanted))
                return;
        }
    }
}

TEST(every_scale_gives_the_rounded_weight) {
    okl_context *on = with_threads(2);
    for (int f = 0; f < COUNT(LINEARS); f++) {
        const block_format *format = format_in(LINEARS[f]);
        const int64_t blocks = format->scales && format->weights == 32 ? 1 << 16 : 1 << 11;
        for (int d = 0; d < COUNT(ROUNDINGS); d++) {
            const okl_tensor w = noise(OKL_U8, (uint64_t)d, OKL_SHAPE(blocks, 1, format->bytes));
            for (int64_t n = 0; n < blocks; n++) {
                const uint16_t scale = (uint16_t)(n * 40503); /* odd, so each comes once */
                memcpy(element(&w, n * format->bytes + format->scale_at), &scale, sizeof scale);
            }
            expect_picked(on, LINEARS[f], ROUNDINGS[d], w, 1);
            expect_picked(on, LINEARS[f], ROUNDINGS[d], w, (int[]){13, 3, 2}[d]);
            release_temps();
        }
    }
    okl_close(on);
}

static okl_tensor matrix(okl_dtype dtype, int64_t rows, int64_t columns, bool by_columns,
                         bool whole) {
    const okl_tensor t =
        blank(dtype, OKL_SHAPE(by_columns ? columns : rows, by_columns ? rows : columns));
    uint64_t seed = (uint64_t)(rows * 31 + columns);
    _Alignas(16) char values[64][16];
    for (int i = 0; i < 64; i++)
        store(dtype, values[i], (number){whole ? i % 7 - 3 : (i - 30) / 7.0L, 0});
    for (int64_t i = 0, size = size_of(dtype); i < rows * columns; i++)
        memcpy((char *)t.data + i * size, values[random_bits(&seed) % 64], (size_t)size);
    return by_columns ? okl_transpose(t, 0, 1) : t;
}

/* Each is m, k and n, and has more than one tile, block of columns or stretch of the depth. */
static const int64_t SIZES[][3] = {{1040, 651, 130}, {70, 1301, 1050}, {20, 2601, 300},
                                   {1, 70001, 37},   {5, 14001, 131},  {1, 301, 9001},
                                   {11, 200, 3001},  {3001, 140, 4}};

/* `to` becomes the matrix times `by`. */
static void apply(const okl_tensor *t, const double *by, double *to) {
    for (int64_t y = 0; y < t->shape[0]; y++) {
        to[y] = 0;
        for (int64_t x = 0; x < t->shape[1]; x++)
            to[y] += (double)value_at(t, y * t->shape[1] + x) * by[x];
    }
}

/* Small integers sum exactly, so the product times a vector is one factor times the other's. */
TEST(large_products_are_exact) {
    static const okl_dtype dtypes[] = {OKL_F32, OKL_I8, OKL_F64, OKL_C64};
    static double picks[1 << 14], middle[1 << 17], wanted[1 << 12], got[1 << 12];
    okl_context *on = with_threads(2);
    uint64_t seed = 1;
    for (int i = 0; i < COUNT(picks); i++) picks[i] = (double)random_in(&seed, 1, 1000);
    for (int i = 0; i < COUNT(SIZES); i++)
        for (int layout = 0; layout < 4; layout++) {
            const okl_dtype dtype = dtypes[(i + layout) % (full || i < 3 ? 4 : 2)];
            const okl_tensor a = matrix(dtype, SIZES[i][0], SIZES[i][1], layout & 1, true);
            const okl_tensor b = matrix(dtype, SIZES[i][1], SIZES[i][2], layout & 2, true);
            const okl_tensor out = dtype == OKL_I8
                                       ? product(on, "matmul_i8", a, b, OKL_I32, b.shape[1])
                                       : product(on, "matmul", a, b, dtype, b.shape[1]);
            apply(&b, picks, middle), apply(&a, middle, wanted), apply(&out, picks, got);
            int64_t wrong = 0;
            for (int64_t m = 0; m < a.shape[0]; m++) wrong += got[m] != wanted[m];
            EXPECT(!wrong, "sizes %d, layout %d, %s", i, layout, okl_dtype_name(dtype));
            release_temps();
        }
    okl_close(on);
}

static okl_tensor converted(okl_context *on, okl_tensor t, okl_dtype dtype) {
    okl_tensor to = blank(dtype, t.rank, t.shape);
    ASSERT_OK(okl_cast(on, &to, t));
    return to;
}

/* Multiplies every `step`th row by 2 to that power. */
static void scale_rows(okl_tensor t, int64_t step, int power) {
    for (int64_t y = step / 2; y < t.shape[0]; y += step)
        for (int64_t n = y * t.shape[1]; n < (y + 1) * t.shape[1]; n++)
            set_value(&t, n, ldexpl(value_at(&t, n), power));
}

/* The instruction that some processors have for bf16 takes a subnormal factor or sum for 0. */
TEST(bf16_products_keep_what_is_tiny) {
    static const int powers[][2] = {{0, 0}, {-131, 100}, {100, -131}, {-66, -66}, {-56, -56}};
    static const int64_t sizes[][3] = {{130, 1301, 200}, {20, 130, 300}, {50, 64, 20}};
    okl_context *on = with_threads(2);
    for (int i = 0; i < 4 * COUNT(sizes) * COUNT(powers); i++) {
        const int64_t *size = sizes[i / 4 % COUNT(sizes)];
        const int *power = powers[i / 4 / COUNT(sizes)];
        const okl_tensor a = matrix(OKL_BF16, size[0], size[1], i & 1, true);
        const okl_tensor b = matrix(OKL_BF16, size[1], size[2], i & 2, true);
        scale_rows(a, 37, power[0]), scale_rows(okl_transpose(b, 0, 1), 19, power[1]);
        const okl_tensor exact = product(on, "matmul", converted(on, a, OKL_F64),
                                         converted(on, b, OKL_F64), OKL_F64, size[2]);
        doing("case %d", i);
        EXPECT_SAME(product(on, "matmul", a, b, OKL_BF16, size[2]), converted(on, exact, OKL_BF16));
        release_temps();
    }
    okl_close(on);
}

enum { CONTEXTS = 3 };

static void expect_same_bits(okl_context *const *on, const char *op, okl_tensor x, okl_tensor w,
                             int64_t columns) {
    const okl_tensor alone = product(on[0], op, x, w, x.dtype, columns);
    for (int i = 1; i < CONTEXTS; i++)
        EXPECT_SAME(product(on[i], op, x, w, x.dtype, columns), alone);
}

TEST(threads_change_no_bit) {
    okl_context *const on[CONTEXTS] = {with_threads(1), with_threads(2), with_threads(7)};
    for (int i = 0; i < 2 * COUNT(SIZES); i++) {
        const int64_t *size = SIZES[i / 2];
        doing("sizes %d, layout %d", i / 2, i % 2);
        expect_same_bits(on, "matmul", matrix(OKL_F32, size[0], size[1], false, false),
                         matrix(OKL_F32, size[1], size[2], i % 2, false), size[2]);
        release_temps();
    }
    /* Tiles with a tiny factor take another kernel, and which those are depends on the threads. */
    const okl_tensor rows = uniform(OKL_BF16, -9, 9, OKL_SHAPE(300, 900));
    const okl_tensor columns = matrix(OKL_BF16, 900, 500, true, false);
    for (int64_t n = 0; n < count_of(&rows); n += 7) set_value(&rows, n, value_at(&rows, n) / 4096);
    set_value(&columns, 130, 0x1p-100);
    expect_same_bits(on, "matmul", rows, columns, 500);
    /* Random scales make some sums infinite, and those are done again. */
    for (int f = 0; f < COUNT(LINEARS); f++) {
        const block_format *format = format_in(LINEARS[f]);
        const okl_tensor w =
            noise(OKL_U8, 5, OKL_SHAPE(5003, 512 / format->weights, format->bytes));
        for (int i = 0; i < 4; i++) {
            doing("%s, case %d", LINEARS[f], i);
            const okl_tensor x =
                matrix(i % 2 ? OKL_BF16 : OKL_F32, i < 2 ? 1 : 7 * i - 7, 512, false, false);
            expect_same_bits(on, LINEARS[f], x, w, w.shape[0]);
        }
        release_temps();
    }
    for (int i = 0; i < CONTEXTS; i++) okl_close(on[i]);
}
