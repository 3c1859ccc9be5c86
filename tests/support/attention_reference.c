/* How far a result of attention may be from its value in f64. */
#include "attention_rows.h"

#include <inttypes.h>

enum { MOST_TERMS = 1 << 25 }; /* past it, rows are sampled */

/* With 16-bit inputs the weights may be rounded to that type. The worst case of that would hide a
 * lost key in a long row, so this counts on the values' signs being random, to 9 deviations. */
static double slack_of_weights(const bundle *u, const weighing *w, int64_t d) {
    const okl_dtype dtype = u->p->c.dtype;
    if (size_of(dtype) != 2) return 0;
    const double unit = (double)ulp(dtype, 1) / 2, least = (double)ulp(dtype, 0) / 2;
    return unit * (fmin(4 * sqrt(u->squares[d]), u->sizes[d]) + fabs(u->sums[d])) +
           4 * least * sqrt(u->plain[d]) / w->total;
}

/* An infinite value may meet a weight that has become 0. */
static bool is_near(const okl_tensor *t, int64_t index, double wanted, double slack) {
    const real got = value_at(t, index);
    if (isnan(wanted)) return isnan(got);
    if (isinf(wanted)) return got == wanted || (isnan(got) && t->rank == 4);
    return within(t->dtype, got, wanted, slack);
}

static bool expect_row(const bundle *u, query r) {
    const attention_call *p = u->p;
    const attention_case *c = &p->c;
    const weighing w = weigh(u, &r);
    const int64_t row = (r.b * p->q.shape[1] + r.h) * c->queries + r.i;
    const double eps = (double)ulp(compute_of(c->dtype), 1);
    const double share = error_of_weights(u, &r, &w);
    for (int64_t d = 0; d < c->width; d++) {
        const int64_t index = row * c->width + d;
        double wanted = u->sums[d], slack = 0;
        if (r.end > r.first) slack = share * u->sizes[d] + slack_of_weights(u, &w, d);
        slack = fmin(slack, 8); /* however large the scores, it is a mean of values */
        if (p->has & HAS_GATE) {
            const double gate = (double)value_at(&p->extra, index);
            slack = fabs(gate) * slack + eps * (fabs(gate * wanted) + (double)d);
            wanted = gate * wanted + (double)d;
        }
        if (!EXPECT(is_near(&p->out, index, wanted, slack),
                    "[%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "], of keys %" PRId64
                    " to %" PRId64 ", is %.9Lg, not %.9g within %.2g",
                    r.b, r.h, r.i, d, r.first, r.end, value_at(&p->out, index), wanted, slack))
            return false;
    }
    return !(p->has & HAS_LOGS) ||
           EXPECT(is_near(&p->logs, row, w.log, share),
                  "the logsumexp of [%" PRId64 ", %" PRId64 ", %" PRId64 "] is %.9Lg, not %.9g",
                  r.b, r.h, r.i, value_at(&p->logs, row), w.log);
}

/* A row outside the sample must at least have been written. */
static bool expect_written(const attention_call *p, query r) {
    const int64_t row = (r.b * p->q.shape[1] + r.h) * p->c.queries + r.i;
    return p->c.spoiled || p->has & HAS_MASK ||
           EXPECT(isfinite(value_at(&p->out, row * p->c.width + row % p->c.width)),
                  "row [%" PRId64 ", %" PRId64 ", %" PRId64 "] is not finite", r.b, r.h, r.i);
}

bool expect_attention_right(const attention_call *p) {
    const attention_case *c = &p->c;
    const int64_t rows = c->share * c->queries;
    const bundle u = new_bundle(p);
    const int64_t gap =
        c->batch * c->key_heads * rows * u.keys * (c->depth + c->width) / MOST_TERMS;
    uint64_t seed = c->seed;
    for (int64_t b = 0; b < c->batch; b++)
        for (int64_t g = 0; g < c->key_heads; g++) {
            read_cache(&u, b, g);
            for (int64_t n = 0; n < rows; n++) {
                const query r = {b, g * c->share + n / c->queries, .i = n % c->queries};
                const bool taken = n == 0 || n == rows - 1 || random_in(&seed, 0, gap) == 0;
                if (!(taken ? expect_row(&u, r) : expect_written(p, r))) return false;
            }
        }
    return true;
}
