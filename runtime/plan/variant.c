/* The variants of an op's kernels. They follow from its code and dtypes, never from a size. */
#include "plan.h"

enum {
    GROUP = 256,
    MOST_LANES = 16,  /* of a thread */
    MOST_VALUES = 64, /* lanes times slots, which live in registers */
    MOST_COST = 1024, /* lanes times instructions, which bounds the time to compile */
};

static int lane_limit(const okl_part *part) {
    const int slots = __builtin_popcount(part->slots);
    int lanes = MOST_LANES;
    while (lanes > 1 && (lanes * slots > MOST_VALUES || lanes * (int64_t)part->cost > MOST_COST))
        lanes /= 2;
    return lanes;
}

int okl__vector(const okl_job *job, const okl_part *part, uint32_t operands) {
    int64_t widest = 1;
    for (int i = 0; i < job->tensor_count; i++)
        if (okl__has(operands, i)) widest = okl__max(widest, okl__size(job, i));
    return (int)okl__min(16 >> __builtin_ctzll(widest), lane_limit(part));
}

/* How many vectors a thread should hold. */
static int items_for(const okl_target *target, const okl_job *job, const okl_part *part,
                     int vector) {
    if (!target->gpu) return 1;
    int moved = 0;
    for (int i = 0; i < job->tensor_count; i++)
        moved += okl__has(part->slots, i) ? okl__size(job, i) : 0;
    /* Memory is fastest when a thread moves little more than one full vector. A thread that has
     * much to compute spends less of its time waiting, so it needs more on the way. */
    const int by_cost = (int)part->cost >= 4 * moved ? 48 : 20;
    const int wanted = job->code->flags & OKL_CODE_STEPS ? 128 : by_cost;
    const int limit = lane_limit(part), most = vector == 1 ? 8 : 4;
    int items = 1;
    while (2 * items * vector <= limit && items < most && items * vector * moved < wanted)
        items *= 2;
    return items;
}

uint16_t okl__usual_group(const okl_target *target) {
    uint16_t group = GROUP;
    while (group > target->max_group && group > 1) group /= 2;
    return group;
}

static okl_variant make(const okl_target *target, const char *loop, int flags, int vector,
                        int items) {
    return (okl_variant){.loop = loop,
                         .flags = (uint8_t)flags,
                         .vector = (uint8_t)vector,
                         .items = (uint8_t)items,
                         .group = okl__usual_group(target),
                         .by_value = target->param_bytes > 0};
}

/* A recurrence takes many registers, and smaller groups share them out with less left over. */
static okl_variant in_small_groups(const okl_job *job, okl_variant variant) {
    if (job->code->flags & OKL_CODE_STEPS && variant.group == GROUP) variant.group /= 2;
    return variant;
}

okl_variant okl__dense_variant(const okl_target *target, const okl_job *job) {
    const okl_part *part = &job->code->map;
    const int vector = okl__vector(job, part, part->slots);
    return in_small_groups(job,
                           make(target, "dense", 0, vector, items_for(target, job, part, vector)));
}

okl_variant okl__strided_variant(const okl_target *target, const okl_job *job, bool vectors,
                                 int flags) {
    const okl_part *part = flags & OKL_CHECK ? &job->code->check : &job->code->map;
    const int vector = vectors ? okl__vector(job, part, part->slots) : 1;
    return in_small_groups(
        job, make(target, "strided", flags, vector, items_for(target, job, part, vector)));
}

okl_variant okl__tiled_variant(const okl_target *target, const okl_job *job, int flags) {
    return make(target, "tiled", flags,
                okl__vector(job, &job->code->map, (1U << job->out_count) - 1), 1);
}

int okl__list_variants(const okl_target *target, const okl_job *job, okl_variant *list) {
    const okl_code *code = job->code;
    const bool can_be_wide = code->index_count || code->subscripted;
    int count = 0;
    for (int wide = 0; wide <= (can_be_wide ? OKL_WIDE : 0); wide += OKL_WIDE) {
        if (code->map.slots >> job->tensor_count == 0) {
            list[count] = okl__dense_variant(target, job);
            list[count++].flags |= wide;
        }
        list[count++] = okl__strided_variant(target, job, false, wide);
        for (int flags = wide; flags <= (wide | OKL_RAGGED); flags += OKL_RAGGED) {
            list[count] = okl__strided_variant(target, job, true, flags);
            count += list[count].vector > 1;
            list[count++] = okl__tiled_variant(target, job, flags);
        }
        if (code->condition)
            list[count++] = okl__strided_variant(target, job, false, wide | OKL_CHECK);
    }
    return count;
}
