/* The general kernels of reducers and products, on devices, against plain loops. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "support/listed.h"
#include "support/tensors.h"

#include <stdlib.h>

/* Each of the first 15 takes another kernel. The last rows are empty. */
static const struct rows {
    okl_axes axes;
    int rank;
    int64_t shape[10];
} rows[] = {
    {0x2, 2, {300, 11}},
    {0x2, 2, {19, 301}},
    {0x2, 2, {2, 40001}},
    {0x2, 2, {19, 2500}},
    {0x1, 2, {70, 45}},
    {0x1, 2, {12001, 31}},
    {0xA, 4, {7, 3, 41, 5}},
    {0xA, 4, {3, 5, 7, 13}},
    {0x5, 3, {131, 2, 301}},
    {0x5, 3, {50, 19, 51}},
    {0x5, 4, {5, 3, 7, 17}},
    {0xA, 5, {1, 121, 2, 103, 15}},
    {0x0AA, 9, {3, 2, 3, 2, 2, 2, 3, 2, 5}},
    {0x2AA, 10, {2, 3, 2, 2, 3, 2, 2, 3, 2, 3}},
    {0x155, 9, {9, 2, 7, 2, 5, 2, 3, 2, 9}},
    {0x2, 2, {5, 0}},
};

/* cpu has no kernels to miss, and only shows that the references are right. */
static void open_general(const okl_op *op, okl_dtype dtype) {
    ASSERT_OK(okl_open(&ctx, device));
    ctx->target.units = 8;
    if (!ctx->target.dialect) return;
    keep_to_listed(ctx, op, (okl_precompile_options){.dtypes = 1U << dtype, .minimal = true});
    listed.spares_bytes = true;
}

static void close_general(int kernels) {
    const int compiled = (int)okl_stat(ctx, "compiled") - listed.spared;
    const bool planned_again = on_driver(NULL) && compiled > kernels;
    if (ctx->target.dialect)
        EXPECT(listed.misses > 0 && (compiled == kernels || planned_again),
               "%d kernels ran, not %d", compiled, kernels);
    release_temps();
    okl_close(ctx);
}

/* Small whole numbers, so that sums are exact in any order. */
static okl_tensor seeded_wholes(okl_dtype dtype, uint64_t seed, int rank, const int64_t *shape) {
    const okl_tensor t = blank(dtype, rank, shape);
    for (int64_t i = 0; i < count_of(&t); i++) set_value(&t, i, random_in(&seed, -4, 4));
    return t;
}

/* An element's row, and its place along it. */
static int64_t row_of(const struct rows *r, int64_t index, int64_t *place) {
    int64_t at[2] = {0, 0}, step[2] = {1, 1};
    for (int d = r->rank - 1; d >= 0; index /= r->shape[d--]) {
        const int reduced = r->axes >> d & 1;
        at[reduced] += index % r->shape[d] * step[reduced];
        step[reduced] *= r->shape[d];
    }
    *place = at[1];
    return at[0];
}

static void check_rows(const okl_op *op, okl_dtype dtype, const struct rows *r) {
    doing("%s, rows %d", op->name, (int)(r - rows));
    const okl_tensor x = seeded_wholes(dtype, 1, r->rank, r->shape), in = to_device(x);
    okl_tensor made = OKL_EMPTY;
    if (!EXPECT_OK(okl_call(ctx, op, &made, 1, &in, 1, NULL, 0, r->axes))) return;
    const okl_tensor got = to_host(made);
    struct {
        real sum, exps, top, first;
    } *all = calloc((size_t)count_of(&got), sizeof *all);
    int64_t place, wrong = 0;
    for (int64_t i = 0; i < count_of(&x); i++) {
        const int64_t row = row_of(r, i, &place);
        const real value = value_at(&x, i);
        all[row].sum += value;
        all[row].exps += exp((double)value);
        if (place == 0 || value > all[row].top) all[row].top = value, all[row].first = place;
    }
    for (int64_t i = 0; i < count_of(&got); i++) {
        if (op == okl_op_softmax()) {
            const real wanted = exp((double)value_at(&x, i)) / all[row_of(r, i, &place)].exps;
            wrong += !(fabsl(value_at(&got, i) - wanted) <= 64 * FLT_EPSILON * wanted);
        } else {
            wrong += value_at(&got, i) != (op == okl_op_sum() ? all[i].sum : all[i].first);
        }
    }
    EXPECT(wrong == 0, "%d elements are wrong", (int)wrong);
    free(all);
}

static void check_reducer(const okl_op *op, okl_dtype dtype, int sample) {
    open_general(op, dtype);
    for (int i = 0; i < COUNT(rows) - (op != okl_op_sum()); i++)
        if (full || i == sample) check_rows(op, dtype, &rows[i]);
    close_general(full ? 15 : 1);
}

BACKEND_TEST(sum) {
    check_reducer(okl_op_sum(), OKL_F32, 5);
}

BACKEND_TEST(argmax) {
    check_reducer(okl_op_argmax(), OKL_BF16, 7);
}

BACKEND_TEST(softmax) {
    check_reducer(okl_op_softmax(), OKL_F32, 2);
}

/* Each of the first 9 takes another kernel. Bits 0 to 2 lay a, b and the output out by columns. */
static const struct product {
    int64_t batch, m, k, n;
    unsigned by_columns;
} products[] = {
    {70, 3, 5, 7, 0},   {2, 3, 301, 77, 0},  {1, 1, 530, 45, 2}, {1, 90, 100, 2, 0},
    {3, 41, 70, 3, 1},  {2, 70, 37, 131, 0}, {1, 65, 17, 9, 1},  {1, 9, 100, 66, 2},
    {1, 30, 33, 20, 3}, {2, 33, 19, 70, 4},  {1, 1, 9001, 1, 0}, {1, 20, 0, 20, 0},
};

static okl_tensor matrices(okl_dtype dtype, int64_t batch, int64_t m, int64_t n, bool by_columns) {
    const okl_tensor t =
        seeded_wholes(dtype, (uint64_t)m, OKL_SHAPE(batch, by_columns ? n : m, by_columns ? m : n));
    return by_columns ? okl_transpose(t, 1, 2) : t;
}

static void check_product(okl_dtype dtype, const struct product *p) {
    doing("%s, product %d", okl_dtype_name(dtype), (int)(p - products));
    const okl_tensor a = matrices(dtype, p->batch, p->m, p->k, p->by_columns & 1);
    const okl_tensor b = matrices(dtype, p->batch, p->k, p->n, p->by_columns & 2);
    const okl_tensor wanted = matrices(dtype, p->batch, p->m, p->n, p->by_columns & 4);
    okl_tensor got = to_device(wanted);
    for (int64_t i = 0; i < count_of(&wanted); i++) {
        const int64_t row = i / p->n, top = row / p->m * p->k;
        real sum = 0;
        for (int64_t z = 0; z < p->k; z++)
            sum += value_at(&a, row * p->k + z) * value_at(&b, (top + z) * p->n + i % p->n);
        set_value(&wanted, i, sum);
    }
    if (EXPECT_OK(okl_matmul(ctx, &got, to_device(a), to_device(b)))) EXPECT_SAME(got, wanted);
}

BACKEND_TEST(matmul) {
    static const okl_dtype dtypes[] = {OKL_F32, OKL_BF16, OKL_I64};
    for (int d = 0; d < (full ? COUNT(dtypes) : 1); d++) {
        open_general(okl_op_matmul(), dtypes[d]);
        for (int i = 0; i < COUNT(products); i++)
            if (full || i == 1 || i == 5) check_product(dtypes[d], &products[i]);
        close_general(full ? 9 : 2);
    }
}
