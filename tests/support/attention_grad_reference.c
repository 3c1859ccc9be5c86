/* The gradient of attention in f64, and how far a result may be from that. */
#include "attention_rows.h"

#include <inttypes.h>
#include <string.h>

/* A term's weight. `slack` bounds its error in the compute type. With 16-bit inputs it may also be
 * out by a rounding of `noise`, whose sign is taken to be random. */
typedef struct {
    double value, slack, noise;
} weight;

typedef struct {
    double sum, slack, noises, factors; /* the last two are sums of squares */
} total;

/* One for each element of each output, in row-major order. */
typedef struct {
    total *q, *k, *v, *extra;
} totals;

static total *zeros_for(const okl_tensor *t) {
    const okl_tensor room = blank(OKL_F64, OKL_SHAPE(t->dtype ? count_of(t) + 1 : 1, 4));
    return memset(room.data, 0, room.bytes);
}

static void add(total *to, weight w, const double *factors, int64_t count) {
    for (int64_t n = 0; n < count; n++) {
        const double factor = factors[n];
        to[n].sum += w.value * factor;
        to[n].slack += w.slack * fabs(factor);
        to[n].noises += w.noise * factor * w.noise * factor;
        to[n].factors += factor * factor;
    }
}

static weight dot(const double *a, const double *b, int64_t count) {
    weight w = {0};
    for (int64_t n = 0; n < count; n++)
        w.value += a[n] * b[n], w.slack += fabs(a[n] * b[n]), w.noise += pow(a[n] * b[n], 2);
    return (weight){w.value, w.slack, sqrt(w.noise)};
}

static weight times(weight w, double factor) {
    return (weight){w.value * factor, w.slack * fabs(factor), w.noise * fabs(factor)};
}

/* Of the gate, and of the mean that it multiplies. */
static void through_gate(const bundle *u, int64_t row, double error, double *d_mean, total *to) {
    const int64_t width = u->p->c.width;
    for (int64_t d = 0; d < width; d++) {
        const weight mean = {u->sums[d], error * u->sizes[d],
                             sqrt(u->squares[d]) + fabs(u->sums[d])};
        add(&to[row * width + d], mean, &d_mean[d], 1);
        d_mean[d] *= (double)value_at(&u->p->extra, row * width + d);
    }
}

static void add_row(const attention_grad_call *g, const bundle *u, query r, const totals *to,
                    double *d_mean) {
    const attention_call *p = u->p;
    const int64_t depth = p->c.depth, width = p->c.width;
    const int64_t row = (r.b * p->q.shape[1] + r.h) * p->c.queries + r.i;
    const weighing w = weigh(u, &r);
    if (w.log == -INFINITY) return;
    const double error = 2 * error_of_weights(u, &r, &w);
    read_line(&g->d_out, r.b, r.h, r.i, d_mean);
    if (p->has & HAS_GATE) through_gate(u, row, error, d_mean, to->extra);

    /* What the gradients of all the row's weights have taken from them. */
    weight shift = {dot(d_mean, u->sums, width).value, dot(d_mean, u->sizes, width).slack, 0};
    for (int64_t j = r.first; j < r.end; j++) {
        const weight each = times(dot(d_mean, u->v + j * width, width), u->weights[j] / w.total);
        shift.noise = hypot(shift.noise, fabs(each.value) + (p->has & HAS_GATE ? each.noise : 0));
    }
    shift.noise += fabs(shift.value);
    if (p->has & HAS_LOGS) shift.value -= (double)value_at(&g->d_logs, row), shift.slack += 2;

    for (int64_t j = r.first, at; j < r.end; j++) {
        double size;
        const double share = u->weights[j] / w.total, score = score_of(u, &r, j, &size);
        const weight own = dot(d_mean, u->v + j * width, width);
        const double gap = own.value - shift.value;
        const weight d_score =
            times((weight){gap, error * (own.slack + shift.slack),
                           fabs(gap) + shift.noise + (p->has & HAS_GATE ? own.noise : 0)},
                  share);
        weight d_product = times(d_score, p->scale);
        if (p->has & HAS_CAP) /* the slope keeps only the error of the score where it is near 0 */
            d_product.value *= 1 - pow(score / p->cap, 2);
        add(&to->q[row * depth], d_product, u->k + j * depth, depth);
        if (p->has & HAS_SLOPES) add(&to->extra[r.h], d_score, &(double){(double)(j - r.at)}, 1);
        if (p->has & HAS_BIAS) add(&to->extra[row * p->c.keys + j], d_score, &(double){1}, 1);
        const int64_t outer = find_key(p, r.b, j, &at);
        if (!g->d_k.dtype || outer < 0 || outer >= p->k.shape[0]) continue;
        const int64_t line = (outer * p->c.key_heads + r.h / p->c.share) * p->k.shape[2] + at;
        add(&to->k[line * depth], d_product, u->q, depth);
        add(&to->v[line * width], (weight){share, error * share, share}, d_mean, width);
    }
}

/* An element that has no terms must be exactly 0. The noise is taken to 6 deviations or more. */
static bool expect_totals(const attention_call *p, const char *name, const okl_tensor *got,
                          const total *wanted) {
    const okl_dtype dtype = p->c.dtype;
    const double unit = size_of(dtype) > 2 ? 0 : (double)ulp(dtype, 1) / 2;
    const double least = (double)fmaxl(ulp(dtype, 0), size_of(dtype) > 4 ? 0 : 0x1p-126L);
    for (int64_t n = 0; got->dtype && n < count_of(got); n++) {
        const total t = wanted[n];
        const double slack = t.slack + 5 * (unit * sqrt(t.noises) + least * sqrt(t.factors));
        const real value = value_at(got, n);
        if (!EXPECT(t.factors ? within(got->dtype, value, t.sum, slack) : value == 0,
                    "element %" PRId64 " of %s is %.9Lg, not %.9g within %.2g", n, name, value,
                    t.sum, slack))
            return false;
    }
    return true;
}

bool expect_attention_grad_right(const attention_grad_call *g) {
    const attention_call *p = &g->of;
    const attention_case *c = &p->c;
    const bundle u = new_bundle(p);
    const totals to = {zeros_for(&g->d_q), zeros_for(&g->d_k), zeros_for(&g->d_v),
                       zeros_for(&g->d_extra)};
    double *d_mean = blank(OKL_F64, OKL_SHAPE(c->width)).data;
    for (int64_t b = 0; b < c->batch; b++)
        for (int64_t h = 0; h < c->key_heads * c->share; h++) {
            if (h % c->share == 0) read_cache(&u, b, h / c->share);
            for (int64_t i = 0; i < c->queries; i++)
                add_row(g, &u, (query){b, h, .i = i}, &to, d_mean);
        }
    return expect_totals(p, "d_q", &g->d_q, to.q) && expect_totals(p, "d_k", &g->d_k, to.k) &&
           expect_totals(p, "d_v", &g->d_v, to.v) &&
           expect_totals(p, "the last gradient", &g->d_extra, to.extra);
}
