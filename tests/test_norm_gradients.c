/* The gradients of layer_norm and rms_norm, on so many rows that a group takes several in turn. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "support/tensors.h"

#include <stdlib.h>

static const double EPS = 0x1p-17;

/* On a GPU, a row is held by a part of a warp, a warp or a group, or stays in local memory. The
 * last is unaligned. */
static const struct {
    okl_dtype dtype;
    int64_t length, rows_a_unit;
} trials[] = {{OKL_F32, 24, 1201}, {OKL_BF16, 768, 41},  {OKL_F16, 4104, 7}, {OKL_F32, 4096, 7},
              {OKL_F64, 1000, 13}, {OKL_BF16, 16376, 2}, {OKL_F32, 333, 41}};

/* Rows 0 to 3 are huge, tiny, constant, and both huge and constant. */
static okl_tensor make_rows(okl_dtype dtype, int64_t count, int64_t length) {
    const okl_tensor x = uniform(dtype, -1, 3, OKL_SHAPE(count, length));
    const real huge = dtype == OKL_F16 ? 0x1p13L : dtype == OKL_F64 ? 0x1p1000L : 0x1p110L;
    for (int64_t j = 0; j < length; j++) {
        const real v = value_at(&x, j), rows[] = {v * huge, v / huge, 1.5L, huge};
        for (int i = 0; i < COUNT(rows); i++) set_value(&x, i * length + j, rows[i]);
    }
    return x;
}

/* One rounding to the dtype, and 16 in its compute type at the size of the terms. */
static bool is_near(const okl_tensor *got, int64_t at, real wanted, real size) {
    const real slack = 16 * ulp(got->dtype == OKL_F64 ? OKL_F64 : OKL_F32, size);
    return fabsl(value_at(got, at) - wanted) <= ulp(got->dtype, wanted) / 2 + slack;
}

typedef struct {
    real normal, g, d_w, d_b, size;
} column;

/* Adds to the columns' sums, and counts the wrong elements of d_x. `ins` are x, w and d_out. */
static int check_row(const okl_tensor *ins, const okl_tensor *d_x, int64_t row, bool centres,
                     column *columns) {
    const int64_t n = d_x->shape[1], first = row * n;
    real mean = 0, squares = 0, mean_g = 0, along = 0;
    for (int64_t j = 0; centres && j < n; j++) mean += value_at(ins, first + j);
    mean /= n;
    for (int64_t j = 0; j < n; j++) {
        const real d = columns[j].normal = value_at(ins, first + j) - mean;
        squares += d * d;
    }
    const real r = 1 / sqrtl(squares / n + EPS);
    for (int64_t j = 0; j < n; j++) {
        column *c = &columns[j];
        const real seed = value_at(&ins[2], first + j);
        c->normal *= r, c->g = seed * value_at(&ins[1], j);
        c->d_w += seed * c->normal, c->d_b += seed, c->size += fabsl(seed);
        mean_g += centres * c->g / n, along += c->g * c->normal / n;
    }
    int wrong = 0;
    for (int64_t j = 0; j < n; j++)
        wrong += !is_near(d_x, first + j, (columns[j].g - mean_g - columns[j].normal * along) * r,
                          4 * r);
    return wrong;
}

SWEEP(each_row_and_column_is_right, 2 * COUNT(trials)) {
    const okl_dtype dtype = trials[item / 2].dtype;
    const bool centres = item % 2;
    const int64_t n = trials[item / 2].length;
    const int64_t count = trials[item / 2].rows_a_unit * ctx->target.units + 5;
    if (!supported(dtype)) SKIP("the device has no fp64");
    const okl_tensor ins[] = {make_rows(dtype, count, n), uniform(dtype, -2, 1, OKL_SHAPE(n)),
                              whole_numbers(dtype, -2, 2, OKL_SHAPE(count, n))};
    okl_tensor d_x = blank(dtype, OKL_SHAPE(count, n));
    okl_tensor d_w = blank(dtype, OKL_SHAPE(n)), d_b = blank(dtype, OKL_SHAPE(n));
    EXPECT_OK(centres
                  ? okl_layer_norm_grad(ctx, &d_x, &d_w, &d_b, ins[0], ins[1], ins[1], ins[2], EPS,
                                        OKL_AXIS(1))
                  : okl_rms_norm_grad(ctx, &d_x, &d_w, ins[0], ins[1], ins[2], EPS, OKL_AXIS(1)));
    column *columns = calloc((size_t)n, sizeof *columns);
    for (int64_t i = 0; i < count; i++) {
        const int wrong = check_row(ins, &d_x, i, centres, columns);
        if (!EXPECT(!wrong, "row %d of d_x has %d wrong", (int)i, wrong)) break;
    }
    int wrong = 0;
    for (int64_t j = 0; j < n; j++) {
        wrong += !is_near(&d_w, j, columns[j].d_w, columns[j].size);
        wrong += centres && !is_near(&d_b, j, columns[j].d_b, 0);
    }
    EXPECT(!wrong, "d_w and d_b have %d wrong", wrong);
    free(columns);
    release_temps();
}
