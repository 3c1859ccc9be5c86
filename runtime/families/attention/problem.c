#include "problem.h"

#include "base/error.h"

static okl_side find_side(const okl_job *job, const okl_side_code *code, int64_t columns) {
    okl_side side = {.dtype = job->facts.dtypes[code->dtype]};
    if (code->tensor < 0) return side;
    const okl_tensor *t = side.tensor = job->facts.placed[code->tensor];
    side.step = code->across >= 0 && columns > 1 ? t->strides[code->across] : 1;
    const uint64_t size = (uint64_t)okl__size(job, code->tensor);
    uint64_t bits =
        16 | (job->addresses[code->tensor] + (uint64_t)t->offset * size) | (uint64_t)columns * size;
    for (int d = 0; d < t->rank; d++)
        if (d != code->across && t->shape[d] > 1) bits |= (uint64_t)t->strides[d] * size;
    side.alignment = side.step == 1 ? (int)(bits & -bits) : 0;
    return side;
}

okl_status okl__find_attention(const okl_job *job, okl_attending *p) {
    *p = (okl_attending){job, job->step->attention, .outers = 1};
    okl_attention_sizes *const n = &p->n;
    p->code->measure(&job->facts, n);
    for (int i = 0; i < p->code->outer_rank; i++) p->outers *= n->outer[i];
    if (n->share > n->heads) n->share = n->heads;
    if (n->share < 1 || n->heads % n->share) n->share = 1;
    p->rows = n->share * n->queries;
    p->bundles = p->outers * (n->heads / n->share);
    if (okl__max(p->rows * p->bundles, okl__max(n->depth, n->width)) > OKL_MOST_IN_32_BITS)
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED,
                        "attention takes under 2^31 queries, and heads of a size under 2^31");
    for (int i = 0; i < p->code->side_count; i++)
        p->sides[i] = find_side(job, &p->code->sides[i], i < OKL_VALUES ? n->depth : n->width);
    const okl_side_code strip = {p->code->strip, p->code->strip, .across = p->code->strip_axis};
    const int64_t length =
        strip.tensor < 0 ? 0 : job->facts.placed[strip.tensor]->shape[strip.across];
    if (length > 0 && n->most_keys <= length) p->strip = find_side(job, &strip, length);
    return OKL_OK;
}

bool okl__only_scales(const okl_attending *p) {
    return p->n.scale > 0x1p-64 && p->n.scale < 0x1p64;
}

okl_counts okl__begin_attention(const okl_target *target, const okl_attending *p,
                                const okl_variant *variant, okl_plan *plan) {
    const okl_attention_sizes *n = &p->n;
    okl_layout layout = {.count = p->job->tensor_count};
    for (int i = 0; i < layout.count; i++) layout.starts[i] = p->job->facts.placed[i]->offset;
    okl__begin_plan(target, p->job, &layout, variant, plan);
    okl_counts counts = {.result_step = p->sides[OKL_RESULTS].step,
                         .depth = n->depth,
                         .width = n->width,
                         .queries = n->queries,
                         .heads = n->heads,
                         .rows = p->rows,
                         .bundles = p->bundles,
                         .share = n->share,
                         .sharers = n->heads / n->share};
    for (int i = 0; i < OKL_MOST_OUTER; i++)
        counts.outer[i] = i < p->code->outer_rank ? n->outer[i] : 1;
    return counts;
}
