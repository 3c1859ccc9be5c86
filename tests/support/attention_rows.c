#include "attention_rows.h"

#include <string.h>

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

void read_line(const okl_tensor *t, int64_t outer, int64_t head, int64_t at, double *to) {
    const int64_t size = size_of(t->dtype), *step = t->strides;
    const bool inside = outer >= 0 && outer < t->shape[0];
    const int64_t first = inside ? t->offset + outer * step[0] + head * step[1] + at * step[2] : 0;
    for (int64_t c = 0; c < t->shape[3]; c++)
        to[c] = inside ? read_element(t->dtype, (char *)t->data + (first + c * step[3]) * size) : 0;
}

bundle new_bundle(const attention_call *p) {
    const attention_case *c = &p->c;
    const int64_t keys = p->has & HAS_PAGES ? p->pages.shape[1] * c->places : c->keys;
    return (bundle){p,
                    keys,
                    doubles(keys * c->depth),
                    doubles(keys * c->width),
                    doubles(c->depth),
                    doubles(keys),
                    doubles(c->width),
                    doubles(c->width),
                    doubles(c->width),
                    doubles(c->width)};
}

int64_t find_key(const attention_call *p, int64_t b, int64_t j, int64_t *at) {
    const bool paged = p->has & HAS_PAGES;
    *at = paged ? j % p->c.places : j;
    return paged ? (int64_t)value_at(&p->pages, b * p->pages.shape[1] + j / p->c.places) : b;
}

void read_cache(const bundle *u, int64_t b, int64_t g) {
    const attention_call *p = u->p;
    for (int64_t j = 0, at; j < u->keys; j++) {
        const int64_t outer = find_key(p, b, j, &at);
        read_line(&p->k, outer, g, at, u->k + j * p->c.depth);
        read_line(&p->v, outer, g, at, u->v + j * p->c.width);
    }
}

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

double score_of(const bundle *u, const query *r, int64_t j, double *size) {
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

weighing weigh(const bundle *u, query *r) {
    read_line(&u->p->q, r->b, r->h, r->i, u->q);
    find_range(u, r);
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

double error_of_weights(const bundle *u, const query *r, const weighing *w) {
    const double eps = (double)ulp(compute_of(u->p->c.dtype), 1);
    return eps * (16 + sqrt((double)(r->end - r->first)) + 4 * w->score_size);
}
