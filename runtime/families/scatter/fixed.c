/* Sums floats as integers, which add up to the same bits in any order. A first pass finds each
 * element's top: the biased exponent of its largest term, or 0 if it has none but -0. A second cuts
 * each term into two limbs below that top, and adds them to two i64, which have room for every
 * entry. Most terms of f32 need only the high limb. Where the top is that of infinity, the limbs
 * count the terms that are +inf or NaN, and those that are -inf or NaN. */
#include "planner.h"

#include "base/error.h"
#include "device/context.h"

enum { LIMB_BYTES = 2 * 8, LOST_BITS = 6 }; /* the terms' roundings come to at most 32 ULP */

enum {
    CACHED_BYTES = 20 << 20, /* of an H100's L2, where atomics are done */
    MOST_SLICES = 4,
    WRITES_PER_CELL = 4, /* from which misses cost more than reading the writes again */
};

static int limb_bits(const okl_scatter *s) {
    return 63 - okl__bit_length((s->entry_count - 1) | 1);
}

int64_t okl__fixed_bytes(const okl_scatter *s) {
    const okl_dtype type = okl__slot_type(s->job, 0);
    const int below_top = 2 * limb_bits(s) - (63 - limb_bits(s)) + LOST_BITS - 1;
    const bool precise = okl__rounds_sums(s->job) || below_top >= (type == OKL_F64 ? 53 : 24);
    if (!okl__adds_floats(s->job) || type > OKL_F64 || !precise) return INT64_MAX;
    return okl__round_up(s->cells.count * (LIMB_BYTES + (type == OKL_F64 ? 2 : 1)), 4);
}

static okl_status settle(okl_context *ctx, okl_target *target, const okl_scatter *s, void *scratch,
                         bool clears) {
    const okl_variant variant = okl__scalar_variant(target, s, &okl__scatter_settle, 1, 1);
    okl_settle_args args = {0, s->cells.count * LIMB_BYTES, s->cells, limb_bits(s), clears};
    okl_plan plan;
    okl__begin_plan(target, s->job, &s->frame, &variant, &plan);
    plan.launch.buffers[plan.launch.buffer_count++] = scratch;
    for (; args.first < s->cells.count; args.first += (int64_t)OKL_MOST_GROUPS * variant.group) {
        const int64_t groups = okl__ceil_div(s->cells.count - args.first, variant.group);
        plan.launch.groups = (uint32_t)okl__min(groups, OKL_MOST_GROUPS);
        okl__pack_settle(&plan, &args);
        OKL_TRY(okl__launch(ctx, target, s->job, &plan));
    }
    return OKL_OK;
}

/* Limbs that are a few times too many for the cache are added up a slice at a time. */
static int64_t slices_of(const okl_target *target, const okl_scatter *s) {
    const int64_t busy = s->cells.count * (okl__slot_type(s->job, 0) == OKL_F64 ? 18 : 9);
    const int64_t slices = okl__ceil_div(busy, CACHED_BYTES);
    const bool pays = target->gpu && s->writes / WRITES_PER_CELL >= s->cells.count;
    return pays && slices <= MOST_SLICES && !okl__is_costly(s->job) ? slices : 1;
}

static okl_status meet(okl_context *ctx, okl_target *target, const okl_scatter *s, void *scratch,
                       okl_phase phase) {
    const int64_t count = s->cells.count;
    okl_meet_args args = {.tops_at = count * LIMB_BYTES, .limb_bits = limb_bits(s)};
    args.keys = phase == OKL_LIMBS ? okl__ceil_div(count, slices_of(target, s)) : count;
    for (; args.first_key < count; args.first_key += args.keys) {
        okl_plan plan;
        okl__plan_meet(target, s, phase, args, scratch, &plan);
        OKL_TRY(okl__launch(ctx, target, s->job, &plan));
    }
    return OKL_OK;
}

okl_status okl__sum_fixed(okl_context *ctx, okl_target *target, const okl_scatter *s) {
    okl_tensor scratch;
    OKL_TRY(okl_alloc(ctx, &scratch, OKL_U8, OKL_SHAPE(okl__fixed_bytes(s))));
    okl_status status = settle(ctx, target, s, scratch.data, true);
    if (status == OKL_OK) status = meet(ctx, target, s, scratch.data, OKL_TOPS);
    if (status == OKL_OK) status = meet(ctx, target, s, scratch.data, OKL_LIMBS);
    if (status == OKL_OK) status = settle(ctx, target, s, scratch.data, false);
    okl_free(&scratch);
    return status;
}
