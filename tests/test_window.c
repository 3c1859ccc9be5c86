/* The window family, with the specs of specs/windows.ops, against plain loops. Values are small
 * whole numbers, so that sums are exact in any order. */
#include <opkiln/opkiln.h>

#include "base/error.h"
#include "base/integers.h"
#include "device/context.h"
#include "spec.h"
#include "support/listed.h"
#include "support/tensors.h"

#include <math.h>

typedef enum { FILTERED, POOLED, STAR, TURNED, KINDS } kind;

typedef struct {
    okl_tensor u, v;
    int64_t size, stride, pad, gap, half;
} problem;

/* A context whose planner takes the tiles of a large call on a GPU, however small the call is. */
static okl_context *open_as_gpu(void) {
    okl_context *own = NULL;
    if (!EXPECT_OK(okl_open(&own, device))) return NULL;
    own->target.gpu = own->target.dialect != NULL;
    own->target.units = own->target.dialect ? 0 : own->target.units;
    return own;
}

/* Of rank 3: in a random order of axes, perhaps flipped or off its alignment. */
static okl_tensor laid_out(okl_dtype dtype, const int64_t *shape, int order, uint64_t *seed) {
    static const int64_t orders[][3] = {{0, 1, 2}, {1, 2, 0}, {0, 2, 1}};
    const int64_t skipped = random_in(seed, 0, 7) == 0;
    int64_t strides[3], count = 1;
    for (int n = 2; n >= 0; n--)
        strides[orders[order][n]] = count, count *= shape[orders[order][n]];
    const okl_tensor memory = blank(dtype, OKL_SHAPE(count + skipped));
    for (int64_t i = 0; i < count + skipped; i++) set_value(&memory, i, random_in(seed, -1, 2));
    const okl_tensor t = okl_strided(memory, 3, shape, strides, skipped);
    return random_in(seed, 0, 7) ? t : okl_flip(t, OKL_AXIS(random_in(seed, 0, 2)));
}

static bool holds(const okl_tensor *t, int64_t c, int64_t i, int64_t j) {
    return c >= 0 && c < t->shape[0] && i >= 0 && i < t->shape[1] && j >= 0 && j < t->shape[2];
}

static real at(const okl_tensor *t, int64_t c, int64_t i, int64_t j) {
    return holds(t, c, i, j) ? value_at(t, (c * t->shape[1] + i) * t->shape[2] + j) : 0;
}

static real expected(kind k, const problem *p, int output, int64_t c, int64_t i, int64_t j) {
    const okl_tensor *u = &p->u, *v = &p->v;
    if (k == STAR)
        return at(v, c, i, j) + at(u, c - 1, i, j) + at(u, c + 2, i, j) + at(u, c, i - 2, j) +
               at(u, c, i + 1, j) + at(u, c, i, j - 5) + at(u, c, i, j - 1) + at(u, c, i, j + 1) +
               at(u, c, i, j + 4) - 2 * at(u, c, i, j);
    if (k == TURNED)
        return (j < p->half ? -at(u, c, i, j + p->half) : at(u, c, i, j - p->half)) +
               at(v, c, i / 2, j % p->half) + at(u, c, i, 9 - j);
    real sum = 0, taps = 0, most = u->dtype == OKL_I8 ? -128 : -INFINITY;
    for (int64_t a = 0; a < p->size; a++) {
        for (int64_t b = 0; b < p->size; b++) {
            const int64_t y = p->stride * i + (k == FILTERED ? p->gap : 1) * a - p->pad,
                          x = p->stride * j + b - p->pad;
            sum += at(u, c, y, x) * at(v, c, a, b);
            if (holds(u, c, y, x)) taps++, most = fmaxl(most, at(u, c, y, x));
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
    static const int64_t lengths[] = {1, 3, 7, 8, 16, 24, 32, 33, 208, 400};
    const int order = (int)random_in(&seed, 0, 2), fastest = (const int[]){2, 0, 1}[order];
    int64_t shape[3];
    for (int d = 0; d < 3; d++)
        shape[d] = d == fastest ? lengths[random_in(&seed, 0, is_simulated() ? 6 : 9)]
                                : random_in(&seed, 1, is_simulated() ? 5 : 19);
    problem p = {.size = random_in(&seed, 1, 5)};
    p.stride = random_in(&seed, 1, 2), p.pad = random_in(&seed, 0, 4),
    p.gap = random_in(&seed, 1, 2);
    p.half = okl__max(shape[2] / 2, 1);
    doing("kind %d, %s, order %d, %s, size %d", k, okl_dtype_name(dtype), order,
          okl__list_text(3, shape).text, (int)p.size);
    p.u = laid_out(dtype, shape, order, &seed);
    const int64_t filter[] = {shape[0], p.size, p.size};
    p.v = laid_out(dtype, k <= POOLED ? filter : shape, k <= POOLED ? 0 : order, &seed);
    okl_tensor outs[2];
    for (int i = 0; i < 2; i++) outs[i] = laid_out(dtype, shape, order, &seed);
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
    const problem p = {laid_out(OKL_F32, shape, 1, &seed),
                       laid_out(OKL_F32, (const int64_t[]){32, 3, 3}, 0, &seed),
                       3,
                       1,
                       1,
                       1,
                       0};
    okl_tensor out = laid_out(OKL_F32, shape, 1, &seed);
    okl_context *own = open_as_gpu();
    if (own && EXPECT_OK(call(own, FILTERED, &p, &out))) expect_right(FILTERED, &p, 0, &out);
    okl_close(own);
}

static okl_tensor points(int64_t count, int64_t width, uint64_t seed) {
    const okl_tensor t = blank(OKL_F32, OKL_SHAPE(count, width));
    for (int64_t i = 0; i < count * width; i++) set_value(&t, i, random_in(&seed, -3, 3));
    return t;
}

static float distance(const float *a, const float *b, int64_t width, bool squared) {
    float sum = 0;
    for (int64_t d = 0; d < width; d++)
        sum += squared ? (a[d] - b[d]) * (a[d] - b[d]) : fabsf(a[d] - b[d]);
    return sum;
}

/* As a window, as rows, and as a window whose teams share the sum out. */
KERNEL_TEST(all_pairs) {
    for (const int64_t *n = (const int64_t[]){37, 300, 5503, 0};
         *n && (*n < 100 || !is_simulated()); n++) {
        const okl_tensor p = points(*n, 3, 1), m = okl_reshape(points(*n, 1, 2), OKL_SHAPE(*n));
        okl_tensor got = blank(OKL_F32, OKL_SHAPE(*n, 3));
        EXPECT_OK(spec_pulls(ctx, &got, p, m));
        const float *x = p.data, *mass = m.data;
        for (int64_t i = 0; i < 3 * *n; i += 1 + *n / 1000) {
            float sum = 0;
            for (int64_t j = 0; j < *n; j++)
                sum += (x[3 * j + i % 3] - x[i]) * mass[j] *
                       distance(x + 3 * j, x + i / 3 * 3, 3, false);
            if (!EXPECT(value_at(&got, i) == sum, "element %d of %d bodies", (int)i, (int)*n))
                break;
        }
    }
}

KERNEL_TEST(the_first_of_equal_picks) {
    for (int64_t width = 4; width <= 37; width += 33) {
        const int64_t count = is_simulated() ? 20 : 2000, centres = 21;
        const okl_tensor x = points(count, width, 3), c = points(centres, width, 4);
        okl_tensor got = blank(OKL_I64, OKL_SHAPE(count));
        const okl_tensor wanted = blank(OKL_I64, OKL_SHAPE(count));
        for (int64_t i = 0; i < count; i++) {
            float least = INFINITY;
            for (int64_t j = 0; j < centres; j++) {
                const float far =
                    distance((float *)x.data + i * width, (float *)c.data + j * width, width, true);
                if (far < least) least = far, set_value(&wanted, i, j);
            }
        }
        EXPECT_OK(spec_nearest_centre(ctx, &got, x, c));
        EXPECT_SAME(got, wanted);
    }
}
