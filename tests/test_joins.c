/* Rows too long to hold, whose first two stages share a pass on a device. The rows are those that
 * make a running maximum or mean move most, or not at all. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "spec.h"
#include "support/reference_rows.h"

#define LAST OKL_AXIS(-1)

enum { LENGTH = 270001, SHORTER = 52001 }; /* more than a cluster holds; than a group does */

typedef enum { NOISE, RISING, FALLING, OFFSET, PEAK, TIES, STEP, WIDENING, MASKED, KINDS } kind;

static real draw(kind k, int64_t i, int64_t length, okl_dtype dtype, uint64_t *seed) {
    const real noise = (real)random_in(seed, -(1 << 20), 1 << 20) / (1 << 20);
    const real along = (real)i / (real)length, million = round_to(dtype, 1000000.1L);
    switch (k) {
    case RISING: return along / 3;
    case FALLING: return -5 * along;
    case OFFSET: return 1000 + noise;
    case PEAK: return i == length - 77 ? 0 : noise - 8;
    case TIES: return i % 50021 == 50000 ? 7 : noise;
    case STEP: return million + (i == length / 3) * ulp(dtype, million);
    case WIDENING: return ldexpl(noise, (int)(180 * along) - 120);
    case MASKED: return i < length - 300 ? -INFINITY : noise;
    default: return 3 * noise;
    }
}

/* A row of each kind up to `kinds`, on the first axis or the last. */
static okl_tensor make_rows(okl_dtype dtype, int64_t count, kind kinds, int64_t length, bool last) {
    const okl_tensor x = blank(dtype, OKL_SHAPE(last ? count : length, last ? length : count));
    uint64_t seed = 5;
    for (int64_t r = 0; r < count; r++)
        for (int64_t i = 0; i < length; i++)
            set_value(&x, last ? r * length + i : i * count + r,
                      draw(r % kinds, i, length, dtype, &seed));
    return x;
}

static const struct trial {
    const char *op;
    okl_dtype dtype;
    bool last;
    int units; /* of the device, which decides if rows are cut; 0 for its own, 2 with clusters */
} trials[] = {
    {"softmax", OKL_F32, true, 64},     {"log_softmax", OKL_F32, true, 64},
    {"logsumexp", OKL_F32, true, 64},   {"var", OKL_F32, true, 64},
    {"layer_norm", OKL_F32, true, 64},  {"softmax", OKL_F64, true, 1},
    {"log_softmax", OKL_BF16, true, 1}, {"var", OKL_F64, true, 1},
    {"layer_norm", OKL_F32, true, 1},   {"var", OKL_F32, false, 0},
    {"logsumexp", OKL_F64, false, 0},   {"softmax", OKL_F32, false, 0},
    {"layer_norm", OKL_BF16, true, 2},  {"log_softmax", OKL_F64, true, 2},
};

BACKEND_TEST(the_catalogue_keeps_its_bounds) {
    ASSERT_OK(okl_open(&ctx, device));
    const int units = ctx->target.units, cluster = ctx->target.max_cluster;
    const int64_t length = is_simulated() ? 3001 : SHORTER;
    if (is_simulated()) ctx->target.max_group = 16; /* so that those rows are long too */
    for (const struct trial *t = trials; t < trials + COUNT(trials); t++) {
        const bool sampled =
            full || (t - trials) % (sampling() && !is_simulated() ? COUNT(trials) : 3) == 1;
        if (!sampled || !supported(t->dtype)) continue;
        doing("%s, trial %d", t->op, (int)(t - trials));
        ctx->target.units = t->units ? t->units : units;
        ctx->target.max_cluster = t->units == 2 ? cluster : 0;
        const okl_op *op = okl_find_op(t->op);
        const row_reference *reference = find_row_reference(t->op);
        const bool has_mean = op->scalar_count > 0;
        okl_tensor in[3], placed[3], out = OKL_EMPTY;
        in[0] = make_rows(t->dtype, KINDS, has_mean ? MASKED : KINDS, length, t->last);
        for (int k = 1; k < 3; k++)
            in[k] = okl_strided(LIST(t->dtype, 2 - k), 2, in->shape, (int64_t[]){0, 0}, 0);
        for (int k = 0; k < 3; k++) placed[k] = to_device(in[k]);
        const okl_scalar scalar = okl_scalar_f64((double)reference->scalar);
        const uint32_t axes = t->last ? 2 : 1;
        EXPECT_OK(
            okl_call(ctx, op, &out, 1, placed, op->in_count, &scalar, op->scalar_count, axes));
        judge_rows(reference, to_host(out), in, op->in_count, axes);
        okl_free(&out);
        release_temps();
    }
    okl_close(ctx);
}

/* One row of `usual`, with `odd` near its end. */
static okl_tensor row_with(real usual, real odd) {
    const okl_tensor x = uniform(OKL_F32, 0, 0, OKL_SHAPE(LENGTH));
    for (int64_t i = 0; i < LENGTH; i++) set_value(&x, i, i == LENGTH - 5000 ? odd : usual);
    return x;
}

KERNEL_TEST(infinities_and_nan_give_what_they_do_in_short_rows) {
    const real rows[][3] = {{-INFINITY, -INFINITY, -INFINITY}, {1, INFINITY, INFINITY},
                            {-INFINITY, -FLT_MAX, -FLT_MAX},   {1, NAN, NAN},
                            {-FLT_MAX, FLT_MAX, FLT_MAX},      {-INFINITY, 2, 2}};
    for (int i = 0; i < COUNT(rows); i++) {
        doing("row %d", i);
        const okl_tensor x = row_with(rows[i][0], rows[i][1]);
        okl_tensor one = blank(OKL_F32, 0, NULL), y = blank(OKL_F32, OKL_SHAPE(LENGTH));
        EXPECT_OK(okl_logsumexp(ctx, &one, x, LAST));
        EXPECT_VALUES(one, rows[i][2]);
        EXPECT_OK(okl_softmax(ctx, &y, x, LAST));
        const real first = value_at(&y, 0), odd = value_at(&y, LENGTH - 5000);
        EXPECT(isfinite(rows[i][2]) ? first == 0 && odd == 1 : isnan(first) && isnan(odd),
               "softmax gave %Lg and %Lg", first, odd);
        EXPECT_OK(okl_var(ctx, &one, x, 0, LAST));
        EXPECT_VALUES(one, i == 4 ? INFINITY : NAN);
        release_temps();
    }
}

static void expect_near(okl_tensor got, int64_t at, real wanted, real scale) {
    EXPECT(fabsl(value_at(&got, at) - wanted) <= 32 * FLT_EPSILON * scale,
           "element %d: got %.10Lg, wanted %.10Lg", (int)at, value_at(&got, at), wanted);
}

SWEEP(an_apps_own_specs, 4) {
    const okl_tensor both = make_rows(OKL_F32, 2, KINDS, LENGTH, true);
    const okl_tensor v = okl_slice(both, 0, 0, 1, 1), x = okl_slice(both, 0, 1, 2, 1);
    real exps = 0, weighted = 0, logs = 0, mean = 0, squares = 0, products = 0;
    for (int64_t i = 0; i < LENGTH; i++) {
        set_value(&v, i, value_at(&v, i) + 9 * value_at(&x, i) + 5);
        const real e = exp((double)value_at(&x, i));
        exps += e, weighted += e * value_at(&v, i), logs += e * value_at(&x, i);
        mean += value_at(&x, i) / LENGTH;
    }
    for (int64_t i = 0; i < LENGTH; i++) {
        squares += (value_at(&x, i) - mean) * (value_at(&x, i) - mean) / LENGTH;
        products += (value_at(&x, i) - mean) * value_at(&v, i) / LENGTH;
    }
    okl_tensor one = blank(OKL_F32, OKL_SHAPE(1)), y = blank(OKL_F32, OKL_SHAPE(1, LENGTH));
    if (item == 0 && EXPECT_OK(spec_expected(ctx, &one, x, v, LAST)))
        expect_near(one, 0, weighted / exps, weighted / exps);
    if (item == 1 && EXPECT_OK(spec_covariance(ctx, &one, x, v, LAST)))
        expect_near(one, 0, products, products);
    if (item == 2 && EXPECT_OK(spec_entropy(ctx, &one, x, LAST)))
        expect_near(one, 0, logl(exps) - logs / exps, logl(exps));
    if (item == 3 && EXPECT_OK(spec_standard(ctx, &y, x, LAST)))
        expect_near(y, 0, -mean / sqrtl(squares), 2);
    release_temps();
}

KERNEL_TEST(a_launch_is_saved) {
    if (!ctx->target.dialect) SKIP("cpu does not join stages");
    const okl_tensor x = to_device(row_with(1, 2));
    okl_tensor one = to_device(blank(OKL_F32, 0, NULL));
    const int64_t before = okl_stat(ctx, "launches");
    EXPECT_OK(okl_var(ctx, &one, x, 0, LAST));
    EXPECT(okl_stat(ctx, "launches") - before <= 2, "a launch for each stage");
    release_temps();
}
