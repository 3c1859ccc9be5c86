/* Subscripts in rows, uneven rows and scatters, which devices read by vectors where they can. The
 * specs are those of specs/sites.ops, and the references plain loops. */
#include <opkiln/opkiln.h>

#include "base/error.h"
#include "base/integers.h"
#include "spec.h"
#include "support/grids.h"

#include <math.h>

typedef enum { DOTS, STEPS, GAPS, SPANS, ADDS, MOVES, KINDS } kind;

typedef struct {
    okl_tensor u, v, at;
} problem;

static int64_t place(const problem *p, int64_t i) {
    return (int64_t)value_at(&p->at, i);
}

/* Without what a fold along j makes of it. */
static real term(kind k, const problem *p, int64_t c, int64_t i, int64_t j) {
    const okl_tensor *u = &p->u, *v = &p->v;
    const int64_t rows = u->shape[1];
    real sum = 0;
    switch (k) {
    case DOTS: return grid_at(u, c, place(p, i), j) * grid_at(v, place(p, c % rows), i, j);
    case STEPS:
        return grid_at(u, c, i, j) + grid_at(u, c, i - 1, j) - grid_at(u, c, i, j + 1) +
               2 * grid_at(u, c, i, j - 3);
    case GAPS: return grid_at(u, c, place(p, i), j);
    case SPANS:
        for (int64_t n = okl__max(place(p, i), 0); n < okl__min(i + 3, rows); n++)
            sum += grid_at(u, c, place(p, n), j + 1) + grid_at(v, c, n, j);
        return sum;
    case ADDS:
        for (int64_t n = 0; n < rows; n++)
            sum += place(p, n) == i ? grid_at(u, c, place(p, rows - 1 - n), j) : 0;
        return sum;
    default: return grid_at(u, c, place(p, rows - 1 - i), j) - grid_at(u, c, rows - 1 - i, j - 2);
    }
}

/* `out` has its old values, and `totals` gets those of the rows or the planes. */
static void work_out(kind k, const problem *p, const okl_tensor *out, const okl_tensor *totals) {
    const int64_t rows = out->shape[1], length = out->shape[2];
    real total = 0;
    for (int64_t row = 0; row < out->shape[0] * rows; row++) {
        const int64_t c = row / rows, i = row % rows;
        real most = k == GAPS ? -INFINITY : 0;
        for (int64_t j = 0; j < length && k == GAPS; j++) most = fmaxl(most, term(k, p, c, i, j));
        if (k == DOTS || i == 0) total = 0;
        for (int64_t j = 0; j < length; j++) {
            const real value = term(k, p, c, i, j), old = value_at(out, row * length + j);
            set_value(out, row * length + j, value - most + (k == ADDS ? old : 0));
            total += value;
        }
        set_value(totals, k == DOTS ? row : c, total);
    }
}

static okl_status call(okl_context *on, kind k, const problem *p, okl_tensor *out,
                       okl_tensor *totals) {
    switch (k) {
    case DOTS: return spec_site_dots(on, totals, p->u, p->v, p->at);
    case STEPS: return spec_site_steps(on, out, totals, p->u);
    case GAPS: return spec_site_gaps(on, out, p->u, p->at);
    case SPANS: return spec_site_spans(on, out, p->u, p->v, p->at);
    case ADDS: return spec_site_adds(on, out, p->u, p->at);
    default: return spec_site_moves(on, out, p->u, p->at);
    }
}

static void expect_equal(const okl_tensor *got, const okl_tensor *wanted) {
    for (int64_t n = 0; n < count_of(got); n++)
        if (!EXPECT(value_at(got, n) == value_at(wanted, n), "element %lld is %Lg, not %Lg",
                    (long long)n, value_at(got, n), value_at(wanted, n)))
            return;
}

static void try_random(okl_context *on, kind k, uint64_t seed, okl_dtype dtype) {
    const int order = random_in(&seed, 0, 2) ? 0 : (int)random_in(&seed, 1, 2);
    int64_t shape[3];
    draw_grid(shape, order, &seed);
    doing("kind %d, %s, order %d, %s", k, okl_dtype_name(dtype), order,
          okl__list_text(3, shape).text);
    problem p = {.at = blank(seed % 2 ? OKL_I32 : OKL_I64, 1, shape + 1)};
    p.u = new_grid(dtype, shape, order, &seed);
    p.v = new_grid(dtype, shape, order, &seed);
    for (int64_t i = 0; i < shape[1]; i++) {
        const int64_t far = random_in(&seed, 0, 9) ? 1 : INT32_MAX / 512;
        set_value(&p.at, i, random_in(&seed, -1, shape[1]) * far);
    }
    okl_tensor out = new_grid(dtype, shape, order, &seed);
    okl_tensor totals = blank(dtype, k == DOTS ? 2 : 1, shape);
    const okl_tensor wanted = to_host(out), wanted_totals = to_host(totals);
    work_out(k, &p, &wanted, &wanted_totals);
    if (!EXPECT_OK(call(on, k, &p, &out, &totals))) return;
    if (k != DOTS) expect_equal(&out, &wanted);
    if (k <= STEPS) expect_equal(&totals, &wanted_totals);
}

SWEEP(seeded_layouts, full ? 720 : 144) {
    static const okl_dtype dtypes[] = {OKL_F32, OKL_BF16, OKL_F64};
    const okl_dtype dtype = dtypes[item / KINDS % COUNT(dtypes)];
    if (!supported(dtype)) SKIP("no fp64");
    try_random(ctx, item % KINDS, (uint64_t)item, dtype);
}
