/* The variants of an op's kernels. They follow from its code and dtypes, never from a size. */
#include "planner.h"

/* How many vectors a thread should hold. */
static int items_for(const okl_target *target, const okl_job *job, int vector) {
    const okl_part *part = &job->step->map;
    if (!target->gpu) return 1;
    int moved = 0;
    for (int i = 0; i < job->tensor_count; i++)
        if (okl__has(part->slots, i) && vector * okl__size(job, i) <= 16)
            moved += okl__size(job, i);
    /* Memory is fastest when a thread moves little more than one full vector. A thread that has
     * much to compute spends less of its time waiting, so it needs more on the way. */
    const int by_cost = (int)part->cost >= 4 * moved ? 48 : 20;
    const int wanted = job->code->flags & OKL_CODE_RECURS ? 128 : by_cost;
    const int limit = okl__lane_limit(part), most = vector == 1 ? 8 : 4;
    int items = 1;
    while (2 * items * vector <= limit && items < most && items * vector * moved < wanted)
        items *= 2;
    return items;
}

static okl_variant make(const okl_target *target, const okl_loop *loop, int flags, int vector,
                        int items) {
    return (okl_variant){.loop = loop,
                         .flags = (uint8_t)flags,
                         .vector = (uint8_t)vector,
                         .items = (uint8_t)items,
                         .group = okl__usual_group(target),
                         .by_value = target->param_bytes > 0};
}

okl_variant okl__direct_variant(const okl_target *target, const okl_job *job, const okl_loop *loop,
                                bool vectors, int flags) {
    const int vector = vectors ? okl__vector(job, job->step->walked) : 1;
    okl_variant variant = make(target, loop, flags, vector, items_for(target, job, vector));
    /* A recurrence takes many registers, and smaller groups share them out with less left over. */
    if (job->code->flags & OKL_CODE_RECURS && variant.group == OKL_USUAL_GROUP) variant.group /= 2;
    return variant;
}

okl_variant okl__seeded_variant(const okl_target *target, const okl_job *job, int flags) {
    if (!(job->code->flags & OKL_CODE_DRAWS)) return (okl_variant){0};
    uint32_t others = job->step->walked;
    for (int i = job->out_count; i < job->tensor_count; i++) {
        const okl_dtype type = okl__slot_type(job, i);
        others &= ~((uint32_t)(type == OKL_U64 || type == OKL_I64 || type == OKL_U32) << i);
    }
    const int vector = okl__vector(job, others);
    if (vector == okl__vector(job, job->step->walked)) return (okl_variant){0};
    return make(target, &okl__map_strided, flags, vector, items_for(target, job, vector));
}

okl_variant okl__tiled_variant(const okl_target *target, const okl_job *job, int flags) {
    return make(target, &okl__map_tiled, flags, okl__vector(job, (1U << job->out_count) - 1), 1);
}

int okl__list_variants(const okl_target *target, const okl_job *job, okl_variant *list) {
    const okl_code *code = job->code;
    const bool can_be_wide = code->index_count || code->subscripted;
    int count = 0;
    for (int wide = 0; wide <= (can_be_wide ? OKL_WIDE : 0); wide += OKL_WIDE) {
        if (okl__can_be_dense(job))
            list[count++] = okl__direct_variant(target, job, &okl__map_dense, true, wide);
        list[count++] = okl__direct_variant(target, job, &okl__map_strided, false, wide);
        if (job->step->condition) continue;
        for (int flags = wide; flags <= (wide | OKL_RAGGED); flags += OKL_RAGGED) {
            list[count] = okl__direct_variant(target, job, &okl__map_strided, true, flags);
            count += list[count].vector > 1;
            list[count] = okl__seeded_variant(target, job, flags);
            count += list[count].vector > 1;
            list[count++] = okl__tiled_variant(target, job, flags);
        }
    }
    return count;
}
