/* Steps of rows whose outputs differ in shape: one for each element, one for each row, and one that
 * is summed across rows. The frame is [i, j, k, l], and a row is [j, l]. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "spec.h"
#include "support/listed.h"
#include "support/tensors.h"

#include <stdlib.h>

enum { PER_ROW = 0x5, PER_COLUMN = 0xA, ALL = 0xF, OUTPUTS = 3 };

typedef struct {
    int64_t shape[4];
    okl_dtype dtype;
    bool by_columns; /* column-major, so that neighbours in memory are in different rows */
} trial;

static const trial trials[] = {
    {{700, 1, 1, 24}, OKL_F32, false},  {{37, 1, 1, 768}, OKL_BF16, false},
    {{9, 1, 1, 1003}, OKL_F32, false},  {{3, 1, 1, 70001}, OKL_F32, false},
    {{40, 1, 1, 9000}, OKL_F64, false}, {{96, 1, 1, 50}, OKL_F32, true},
    {{12, 1, 1, 9001}, OKL_F16, true},  {{5, 3, 7, 20}, OKL_F32, false},
    {{6, 9, 2, 11}, OKL_F64, true},     {{20011, 1, 1, 3}, OKL_F32, false},
    {{1, 1, 1, 300}, OKL_F32, false},   {{50, 1, 1, 1}, OKL_F32, false},
    {{5, 1, 3, 0}, OKL_F32, false},     {{0, 3, 1, 40}, OKL_F32, false},
    {{0, 1, 1, 0}, OKL_F32, false},     {{2, 1, 1, 300000}, OKL_F32, false},
};

/* Whole numbers from -1 to 1, so that sums are exact in any order, on the axes in `axes`. */
static okl_tensor make(const trial *t, uint32_t axes, uint64_t seed) {
    int64_t shape[4];
    int rank = 0;
    for (int d = 0; d < 4; d++)
        if (axes >> d & 1) shape[rank++] = t->shape[d];
    const okl_tensor made = blank(t->dtype, rank, shape);
    for (int64_t i = 0; seed && i < count_of(&made); i++)
        set_value(&made, i, random_in(&seed, -1, 1));
    return t->by_columns && count_of(&made) ? column_major(made) : made;
}

static const okl_op *op_with(bool sums) {
    return sums ? spec_op_three_ways() : spec_op_two_ways();
}

static void check(const trial *t, bool sums) {
    doing("trial %d%s", (int)(t - trials), sums ? ", with sums across rows" : "");
    const uint32_t axes[OUTPUTS] = {ALL, PER_ROW, PER_COLUMN};
    const okl_tensor x = make(t, ALL, 1), w = make(t, PER_COLUMN, 2), own = make(t, PER_ROW, 3);
    okl_tensor outs[OUTPUTS], wanted[OUTPUTS];
    for (int i = 0; i < OUTPUTS; i++) outs[i] = to_device(wanted[i] = make(t, axes[i], 0));
    const okl_tensor ins[] = {to_device(x), to_device(w), to_device(own)};
    const int64_t before = okl_stat(ctx, "launches");
    EXPECT_OK(okl_call(ctx, op_with(sums), outs, OUTPUTS - !sums, ins, 3, NULL, 0, 0));
    EXPECT(ctx->target.dialect || okl_stat(ctx, "launches") - before <= 1, "it took several steps");
    const int64_t *n = t->shape, length = n[1] * n[3];
    real *columns = calloc((size_t)length + 1, sizeof *columns);
#define AT(p) (((row / n[2] * n[1] + (p) / n[3]) * n[2] + row % n[2]) * n[3] + (p) % n[3])
    for (int64_t row = 0; row < n[0] * n[2]; row++) {
        real sum = 0, top = -INFINITY;
        for (int64_t p = 0; p < length; p++) {
            sum += value_at(&x, AT(p)) * value_at(&w, p);
            top = fmaxl(top, value_at(&x, AT(p)));
        }
        const int64_t i = row / n[2];
        set_value(&wanted[1], row, sum + value_at(&own, row) + i);
        for (int64_t p = 0; p < length; p++) {
            set_value(&wanted[0], AT(p), value_at(&x, AT(p)) * value_at(&w, p) - sum);
            columns[p] += value_at(&x, AT(p)) * value_at(&own, row) + top;
        }
    }
    for (int64_t p = 0; p < length; p++) set_value(&wanted[2], p, columns[p]);
    free(columns);
    for (int i = 0; i < OUTPUTS - !sums; i++) EXPECT_SAME(outs[i], wanted[i]);
    release_temps();
}

SWEEP(each_output_gets_its_shape, 2 * COUNT(trials)) {
    if (!supported(trials[item / 2].dtype)) SKIP("the device has no fp64");
    const int64_t *n = trials[item / 2].shape;
    if (is_simulated() && n[0] * n[1] * n[2] * n[3] > 20000) SKIP("too large for a simulator");
    check(&trials[item / 2], item % 2);
}

BACKEND_TEST(general_kernels_take_them_too) {
    ASSERT_OK(okl_open(&ctx, device));
    if (!ctx->target.dialect) SKIP("cpu has one loop");
    const okl_precompile_options options = {.dtypes = 1U << OKL_F32, .minimal = true};
    keep_to_listed(ctx, op_with(true), options);
    listed.spares_bytes = true;
    for (int i = 0; i < COUNT(trials); i++)
        if (trials[i].dtype == OKL_F32 && (full || i == 2 || i == 12)) check(&trials[i], true);
    EXPECT(listed.misses > 0, "the tuned kernels ran");
    okl_close(ctx);
}

/* The outputs for each element need no total, so they are written as the row is summed. */
SWEEP(a_step_in_place_with_its_length, 3) {
    const int64_t shapes[][2] = {{7, 100}, {300, 9001}, {1, 400003}}, *shape = shapes[item];
    const trial t = {{shape[0], shape[1], 1, 1}, OKL_F32, false};
    const okl_tensor r = make(&t, 0x3, 1), p = make(&t, 0x3, 2), lengths = make(&t, 0x1, 0);
    okl_tensor next = to_device(r), got = to_device(lengths);
    EXPECT_OK(spec_row_step(ctx, &next, &got, next, to_device(p), 2));
    for (int64_t i = 0, at = 0; i < shape[0]; i++) {
        real sum = 0;
        for (int64_t j = 0; j < shape[1]; j++, at++) {
            const real v = value_at(&r, at) - 2 * value_at(&p, at);
            set_value(&r, at, v);
            sum += v * v;
        }
        set_value(&lengths, i, sum);
    }
    EXPECT_SAME(next, r);
    EXPECT_SAME(got, lengths);
    release_temps();
}

/* On a GPU with clusters, these are held by a team, by a group's local memory and by a cluster's.
 */
SWEEP(cross_entropy_with_its_gradient, 4) {
    const int64_t length = (int64_t[]){1000, 20000, 50257, 128256}[item];
    const int64_t count = ctx->target.max_cluster > 1 ? 2 * ctx->target.units : 3;
    const okl_tensor x = uniform(OKL_BF16, -4, 4, OKL_SHAPE(count, length));
    const okl_tensor t = blank(OKL_I64, OKL_SHAPE(count));
    for (int64_t i = 0; i < count; i++) set_value(&t, i, (i * 7919 + length - 1) % length);
    okl_tensor loss = blank(OKL_F32, OKL_SHAPE(count)), dx = blank(OKL_BF16, 2, x.shape);
    EXPECT_OK(spec_loss_and_slope(ctx, &loss, &dx, x, t));
    for (int64_t i = 0; i < count; i += 1 + count / 9) {
        const int64_t first = i * length, target = (int64_t)value_at(&t, i);
        real sum = 0;
        int wrong = 0;
        for (int64_t j = 0; j < length; j++) sum += exp((double)value_at(&x, first + j));
        for (int64_t j = 0; j < length; j++) {
            const real wanted = exp((double)value_at(&x, first + j)) / sum - (j == target);
            wrong += !(fabsl(value_at(&dx, first + j) - wanted) <= 0.51L * ulp(OKL_BF16, wanted));
        }
        const real wanted = logl(sum) - value_at(&x, first + target);
        EXPECT(!wrong && fabsl(value_at(&loss, i) - wanted) <= 8 * ulp(OKL_F32, 16),
               "row %d: %d wrong, and a loss of %Lg for %Lg", (int)i, wrong, value_at(&loss, i),
               wanted);
    }
    release_temps();
}
