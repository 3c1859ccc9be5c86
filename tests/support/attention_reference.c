/* Attention a row at a time in f64, and how far a result may be from that. */
#include "attention.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_TERMS = 1 << 25 }; /* past it, rows are sampled */

/* The keys and values of one batch and head, and room for a row. */
typedef struct {
    const attention_call *p;
    int64_t keys;
    double *k, *v, *q, *weights;
    double *sums, *sizes, *squares, *plain; /* of the terms; the last has no weights */
} bundle;

static double *doubles(int64_t count) {
    return blank(OKL_F64, OKL_SHAPE(count)).data;
}

static double read_element(okl_dtype dtype, const char *from) {
    if (dtype != OKL_BF16) return (double)load(dtype, from).re;
    const uint16_t halves[] = {0, *(const uint16_t *)from}; /* the large calls are of this dtype */
    float value;
    memcpy(&value, halves, sizeof value);
    return value;
}

static void read_line(const okl_tensor *t, int64_t outer, int64_t head, int64_t at, double *to) {
    const int64_t size = size_of(t->dtype), *step = t->strides;
    const bool inside = outer >= 0 && outer < t->shape[0];
    const int64_t first = inside ? t->offset + outer * step[0] + head * step[1] + at * step[2] : 0;
    for (int64_t c = 0; c < t->shape[3]; c++)
        to[c] = inside ? read_element(t->dtype, (char *)t->data + (first + c * step[3]) * size) : 0;
}

static void read_cache(const bundle *u, int64_t b, int64_t g) {
    const attention_call *p = u->p;
    const bool paged = p->has & HAS_PAGES;
    for (int64_t j = 0; j < u->keys; j++) {
        const int64_t at = paged ? j % p->c.places : j;
        const int64_t outer =
            paged ? (int64_t)value_at(&p->pages, b * p->pages.shape[1] + j / p->c.places) : b;
        read_line(&p->k, outer, g, at, u->k + j * p->c.depth);
        read_line(&p->v, outer, g, at, u->v + j * p->c.width);
    }
}

typedef struct {
    int64_t b, h, i;
    int64_t first, end; /* of its keys */
    real at;            /* its own place among them */
} query;

static void find_range(const bundle *u, query *r) {
    const attention_call *p = u->p;
    const attention_case *c = &p->c;
    r->at = (p->has & HAS_USED ? value_at(&p->used, r->b) : c->keys) - c->queries + r->i;
    real first = p->has & HAS_WINDOW ? r->at + 1 - c->window : 0;
    real end = c->causal ? r->at + 1 : u->keys;
    if (p->has & HAS_RANGES) {
        first = value_at(&p->extra, 2 * (r->b * c->queries + r->i));
        end = value_at(&p->extra, 2 * (r->b * c->queries + r->i) + 1);
    }
    r->first = (int64_t)fminl(fmaxl(first, 0), u->keys);
    r->end = (int64_t)fminl(fmaxl(end, r->first), u->keys);
}

/* `size` is that of the terms, by which the score's error goes. */
static double score_of(const bundle *u, const query *r, int64_t j, double *size) {
    const attention_call *p = u->p;
    const attention_case *c = &p->c;
    double sum = 0, sizes = 0, added = 0;
    for (int64_t n = 0; n < c->depth; n++) {
        sum += u->q[n] * u->k[j * c->depth + n];
        sizes += fabs(u->q[n] * u->k[j * c->depth + n]);
    }
    const int64_t row = (r->b * p->q.shape[1] + r->h) * c->queries + r->i;
    if (p->has & HAS_SLOPES) added = (double)(value_at(&p->extra, r->h) * (j - r->at));
    if (p->has & HAS_BIAS) added = (double)value_at(&p->extra, row * c->keys + j);
    *size = fabs(p->scale) * sizes + fabs(added);
    if (p->has & HAS_MASK && !((bool *)p->extra.data)[(r->b * c->queries + r->i) * c->keys + j])
        return -INFINITY;
    return p->has & HAS_CAP ? p->cap * tanh(p->scale * sum / p->cap) : p->scale * sum + added;
}

typedef struct {
    double total, log, score_size;
} weighing;

static weighing weigh(const bundle *u, const query *r) {
    weighing w = {0};
    double top = -INFINITY, size;
    for (int64_t j = r->first; j < r->end; j++) {
        u->weights[j] = score_of(u, r, j, &size);
        if (isnan(u->weights[j]) || u->weights[j] > top) top = u->weights[j];
        w.score_size = fmax(w.score_size, size);
    }
    for (int64_t j = r->first; j < r->end; j++) w.total += u->weights[j] = exp(u->weights[j] - top);
    w.log = isinf(top) ? top : top + log(w.total);
    const int64_t width = u->p->c.width;
    for (int64_t d = 0; d < width; d++) u->sums[d] = u->sizes[d] = u->squares[d] = u->plain[d] = 0;
    for (int64_t j = r->first; j < r->end; j++) {
        const double weight = u->weights[j] / w.total, *v = u->v + j * width;
        for (int64_t d = 0; d < width; d++) {
            u->sums[d] += weight * v[d];
            u->sizes[d] += fabs(weight * v[d]);
            u->squares[d] += weight * v[d] * weight * v[d];
            u->plain[d] += v[d] * v[d];
        }
    }
    return w;
}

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
    read_line(&p->q, r.b, r.h, r.i, u->q);
    find_range(u, &r);
    const weighing w = weigh(u, &r);
    const int64_t row = (r.b * p->q.shape[1] + r.h) * c->queries + r.i;
    const double eps = (double)ulp(compute_of(c->dtype), 1);
    const double share = eps * (16 + sqrt((double)(r.end - r.first)) + 4 * w.score_size);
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
    const int64_t keys = p->has & HAS_PAGES ? p->pages.shape[1] * c->places : c->keys;
    const int64_t rows = c->share * c->queries;
    const bundle u = {p,
                      keys,
                      doubles(keys * c->depth),
                      doubles(keys * c->width),
                      doubles(c->depth),
                      doubles(keys),
                      doubles(c->width),
                      doubles(c->width),
                      doubles(c->width),
                      doubles(c->width)};
    const int64_t gap = c->batch * c->key_heads * rows * keys * (c->depth + c->width) / MOST_TERMS;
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
