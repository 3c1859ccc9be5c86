/* Attention on the cpu, a row at a time. */
#include "base/error.h"
#include "kernel/block.h"
#include "kernels.h"

#include <math.h>

typedef union {
    float f32;
    double f64;
} real;

static double get(const okl_attending *p, real value) {
    return p->code->type == OKL_F32 ? value.f32 : value.f64;
}

static real held(const okl_attending *p, double value) {
    return p->code->type == OKL_F32 ? (real){.f32 = (float)value} : (real){.f64 = value};
}

static double element(const okl_attending *p, const okl_lanes *e, int side, int64_t *at,
                      int64_t column) {
    real value;
    at[OKL_AT_COLUMN] = column;
    p->code->sides[side].loop(e, at, &value, 1, 0);
    return get(p, value);
}

static void put(const okl_attending *p, const okl_lanes *e, int side, int64_t *at, int64_t column,
                double mean, double log_sum) {
    const okl_side_code *code = &p->code->sides[side];
    real value = held(p, mean);
    at[OKL_AT_COLUMN] = column;
    code->loop(e, at, &value, 1, log_sum);
    const int64_t place = code->line(e, at) + column * p->sides[side].step;
    okl__narrow(p->sides[side].dtype,
                (char *)e->memory[code->tensor] + place * okl__size(p->job, code->tensor), &value,
                (okl_patch){1, 1, 1, 1});
}

static void attend(const okl_attending *p, const okl_lanes *e, int64_t *at, int64_t from) {
    double top = -INFINITY, total = 0, sums[OKL_BLOCK] = {0};
    const int64_t columns = okl__min(p->n.width - from, OKL_BLOCK);
    for (at[OKL_AT_KEY] = at[OKL_AT_FIRST]; at[OKL_AT_KEY] < at[OKL_AT_END]; at[OKL_AT_KEY]++) {
        double product = 0;
        for (int64_t c = 0; c < p->n.depth; c++)
            product += element(p, e, OKL_QUERIES, at, c) * element(p, e, OKL_KEYS, at, c);
        real score = held(p, product);
        p->code->score[okl__cpu_isa()](e, at, &score, 1, 0);
        const double s = get(p, score), best = s > top || isnan(s) ? s : top,
                     base = best == -INFINITY ? 0 : best;
        const double fade = exp(top - base), weight = exp(s - base);
        top = best, total = total * fade + weight;
        for (int64_t c = 0; c < columns; c++)
            sums[c] = sums[c] * fade + weight * element(p, e, OKL_VALUES, at, from + c);
    }
    const double log_sum = isinf(top) ? top : top + log(total);
    for (int64_t c = 0; c < columns; c++)
        put(p, e, OKL_RESULTS, at, from + c, sums[c] / total, log_sum);
    if (!from && p->code->side_count > OKL_SUMMARIES) put(p, e, OKL_SUMMARIES, at, 0, 0, log_sum);
}

okl_status okl__cpu_attention(okl_context *ctx, const okl_job *job) {
    (void)ctx;
    okl_attending p;
    okl_block block;
    OKL_TRY(okl__find_attention(job, &p));
    okl__open_block(&block, job, 0);
    for (int64_t row = 0; row < p.bundles * p.rows; row++) {
        int64_t at[OKL_AT_COUNT] = {[OKL_AT_QUERY] = row % p.n.queries,
                                    row / p.n.queries % p.n.heads};
        int64_t outer = row / p.n.queries / p.n.heads;
        for (int i = p.code->outer_rank - 1; i >= 0; outer /= p.n.outer[i--])
            at[OKL_AT_OUTER + i] = outer % p.n.outer[i];
        p.code->begin(&block.lanes, at);
        for (int64_t from = 0; !from || from < p.n.width; from += OKL_BLOCK)
            attend(&p, &block.lanes, at, from);
    }
    return OKL_OK;
}
