/* The window family, with the specs of specs/windows.ops, against plain loops. */
#include <opkiln/opkiln.h>

#include "base/error.h"
#include "base/integers.h"
#include "device/context.h"
#include "spec.h"
#include "support/grids.h"
#include "support/listed.h"

#include <math.h>

typedef enum { FILTERED, POOLED, STAR, TURNED, KINDS } kind;

typedef struct {
    okl_tensor u, v;
    int64_t size, stride, pad, gap, half;
} problem;

static real expected(kind k, const problem *p, int output, int64_t c, int64_t i, int64_t j) {
    const okl_tensor *u = &p->u, *v = &p->v;
    if (k == STAR)
        return grid_at(v, c, i, j) + grid_at(u, c - 1, i, j) + grid_at(u, c + 2, i, j) +
               grid_at(u, c, i - 2, j) + grid_at(u, c, i + 1, j) + grid_at(u, c, i, j - 5) +
               grid_at(u, c, i, j - 1) + grid_at(u, c, i, j + 1) + grid_at(u, c, i, j + 4) -
               2 * grid_at(u, c, i, j);
    if (k == TURNED)
        return (j < p->half ? -grid_at(u, c, i, j + p->half) : grid_at(u, c, i, j - p->half)) +
               grid_at(v, c, i / 2, j % p->half) + grid_at(u, c, i, 9 - j);
    real sum = 0, taps = 0, most = u->dtype == OKL_I8 ? -128 : -INFINITY;
    for (int64_t a = 0; a < p->size; a++) {
        for (int64_t b = 0; b < p->size; b++) {
            const int64_t y = p->stride * i + (k == FILTERED ? p->gap : 1) * a - p->pad,
                          x = p->stride * j + b - p->pad;
            sum += grid_at(u, c, y, x) * grid_at(v, c, a, b);
            if (grid_holds(u, c, y, x)) taps++, most = fmaxl(most, grid_at(u, c, y, x));
        }
    }
    return k == FILTERED ? sum : output ? taps : most;
}

static okl_status call(okl_context *on, kind k, const problem *p, okl_tensor *outs) {
    switch (k) {
    case FILTERED: return spec_filtered(on, outs, p->u, p->v, p->stride, p->pad, p->gap);
    case POOLED: return spec_pooled(on, outs, outs + 1, p->u, p->size, p->stride, p->pad);
    case STAR: return spec_star(on, outs, p->u, p->v);
    default: return spec_turned(on, outs, p->u, p->v, p->half);
    }
}

static void expect_right(kind k, const problem *p, int output, const okl_tensor *got) {
    const int64_t rows = got->shape[1], length = got->shape[2];
    const okl_tensor wanted = blank(got->dtype, 3, got->shape);
    for (int64_t n = 0; n < count_of(got); n++) {
        const real value = expected(k, p, output, n / length / rows, n / length % rows, n % length);
        set_value(&wanted, n, value);
        if (!EXPECT(value_at(got, n) == value_at(&wanted, n), "element %lld is %Lg, not %Lg",
                    (long long)n, value_at(got, n), value))
            return;
    }
}

static void try_random(okl_context *on, kind k, uint64_t seed, okl_dtype dtype) {
    const int order = (int)random_in(&seed, 0, 2);
    int64_t shape[3];
    draw_grid(shape, order, &seed);
    problem p = {.size = random_in(&seed, 1, 5)};
    p.stride = random_in(&seed, 1, 2), p.pad = random_in(&seed, 0, 4),
    p.gap = random_in(&seed, 1, 2);
    p.half = okl__max(shape[2] / 2, 1);
    doing("kind %d, %s, order %d, %s, size %d", k, okl_dtype_name(dtype), order,
          okl__list_text(3, shape).text, (int)p.size);
    p.u = new_grid(dtype, shape, order, &seed);
    const int64_t filter[] = {shape[0], p.size, p.size};
    p.v = new_grid(dtype, k <= POOLED ? filter : shape, k <= POOLED ? 0 : order, &seed);
    okl_tensor outs[2];
    for (int i = 0; i < 2; i++) outs[i] = new_grid(dtype, shape, order, &seed);
    if (!EXPECT_OK(call(on, k, &p, outs))) return;
    for (int i = 0; i <= (k == POOLED); i++) expect_right(k, &p, i, &outs[i]);
}

SWEEP(seeded_layouts, full ? 640 : 160) {
    static const okl_dtype dtypes[] = {OKL_F32, OKL_BF16, OKL_I8, OKL_F64};
    const okl_dtype dtype = dtypes[item / KINDS % COUNT(dtypes)];
    if (!supported(dtype)) SKIP("no fp64");
    okl_context *own = item / 16 % 4 ? open_as_gpu() : ctx;
    if (own) try_random(own, item % KINDS, (uint64_t)item, dtype);
    if (own != ctx) okl_close(own);
}

BACKEND_TEST(the_general_kernel_takes_any_call) {
    okl_context *own = open_as_gpu();
    if (!own || !own->target.dialect) {
        okl_close(own);
        SKIP("cpu has one loop");
    }
    keep_to_listed(own, spec_op_filtered(),
                   (okl_precompile_options){.dtypes = 1 << OKL_F32, .minimal = true});
    for (uint64_t seed = 0; seed < 8; seed++) try_random(own, FILTERED, seed, OKL_F32);
    EXPECT(listed.misses > 0, "no tuned kernel was asked for");
    okl_close(own);
}

/* Small weights are copied, with the channels fastest. */
KERNEL_TEST(many_channels_last) {
    if (is_simulated()) SKIP("too large to simulate");
    uint64_t seed = 1;
    const int64_t shape[] = {32, 25, 24};
    const problem p = {new_grid(OKL_F32, shape, 1, &seed),
                       new_grid(OKL_F32, (const int64_t[]){32, 3, 3}, 0, &seed),
                       3,
                       1,
                       1,
                       1,
                       0};
    okl_tensor out = new_grid(OKL_F32, shape, 1, &seed);
    okl_context *own = open_as_gpu();
    if (own && EXPECT_OK(call(own, FILTERED, &p, &out))) expect_right(FILTERED, &p, 0, &out);
    okl_close(own);
}

/* Too long to unroll whole, and no multiple of what is unrolled. */
SWEEP(long_filters, 2) {
    uint64_t seed = (uint64_t)item;
    const int64_t size = item ? 35 : 47, shape[] = {1, is_simulated() ? 2 : 9, item ? 64 : 21};
    const problem p = {new_grid(OKL_F32, shape, 0, &seed),
                       new_grid(OKL_F32, (const int64_t[]){1, 2, size}, 0, &seed),
                       .size = size,
                       .stride = 1,
                       .pad = 1,
                       .gap = 1};
    okl_tensor out = blank(OKL_F32, 3, shape);
    okl_context *own = open_as_gpu();
    if (own && EXPECT_OK(call(own, FILTERED, &p, &out))) expect_right(FILTERED, &p, 0, &out);
    okl_close(own);
}

/* Kernels divide by multiplying, where all elements have one divisor. */
KERNEL_TEST(division_by_a_scalar) {
    enum { EDGES = 64 * 3 };
    const okl_tensor x = blank(OKL_I64, OKL_SHAPE(2 * (int64_t)EDGES));
    int64_t *values = x.data;
    for (int n = 0; n < 2 * EDGES; n++) {
        const uint64_t size = (UINT64_C(1) << n % EDGES / 3) + (uint64_t)(n % 3 - 1);
        values[n] = (int64_t)(n < EDGES ? size : -size);
    }
    uint64_t seed = 1;
    for (int n = 0; n < 3 * EDGES; n += is_simulated() ? 23 : 1) {
        const int64_t by = n < 2 * EDGES ? values[n] : (int64_t)random_bits(&seed) >> n % 64;
        okl_tensor quotients = blank(OKL_I64, 1, x.shape), rests = blank(OKL_I64, 1, x.shape);
        if (!EXPECT_OK(spec_divided(ctx, &quotients, &rests, x, by))) return;
        for (int i = 0; i < 2 * EDGES; i++) {
            const int64_t a = values[i], negated = (int64_t)(0 - (uint64_t)a);
            const int64_t quotient = by == 0 ? 0 : by == -1 ? negated : a / by;
            const int64_t rest = by == 0 || by == -1 ? 0 : a % by;
            if (!EXPECT(((int64_t *)quotients.data)[i] == quotient &&
                            ((int64_t *)rests.data)[i] == rest,
                        "%lld by %lld", (long long)a, (long long)by))
                return;
        }
    }
}

/* The end of a range wraps as any integer does, and the range is then empty. */
KERNEL_TEST(a_window_longer_than_its_axis) {
    const okl_tensor x = LIST(OKL_F32, 1, 2, 3, 4);
    okl_tensor total = blank(OKL_F32, OKL_SHAPE(4)), most = blank(OKL_F32, OKL_SHAPE(4));
    EXPECT_OK(spec_sliding_sum(ctx, &total, &most, x, INT64_MAX - 1));
    EXPECT_VALUES(total, 10, 9, 0, 0);
    EXPECT_VALUES(most, 4, 4, -INFINITY, -INFINITY);
}

KERNEL_TEST(a_tensor_of_the_highest_rank) {
    const okl_tensor x =
        counting(OKL_F32, OKL_SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 8));
    okl_tensor y = blank(OKL_F32, OKL_SHAPE(8));
    EXPECT_OK(spec_last_axis(ctx, &y, x));
    EXPECT_VALUES(y, 1, 2, 3, 4, 5, 6, 7, 0);
}
