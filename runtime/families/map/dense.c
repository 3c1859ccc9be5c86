/* Plans dense.j2. */
#include "planner.h"

bool okl__can_be_dense(const okl_job *job) {
    const bool has_indices = job->step->walked >> job->tensor_count;
    const bool gathers = job->code->subscripted && !(job->code->flags & OKL_CODE_DRAWS);
    return !has_indices || (!gathers && !job->step->condition);
}

bool okl__is_dense(const okl_job *job, const okl_layout *layout) {
    const okl_layout_axis *axis = layout->axes;
    if (layout->rank > 1 || !okl__can_be_dense(job) || axis->size >> 36) return false;
    for (int i = job->tensor_count; layout->used >> i; i++)
        if (okl__has(layout->used, i) && axis->strides[i] != 1) return false;
    const int vector = okl__vector(job, layout->used);
    for (int i = 0; i < job->tensor_count; i++) {
        if (!okl__has(layout->used, i)) continue;
        if ((axis->strides[i] != 1 && axis->size > 1) || okl__phase(job, layout, i, vector))
            return false;
    }
    return true;
}

void okl__plan_dense(const okl_target *target, const okl_job *job, const okl_layout *layout,
                     okl_plan *plan) {
    const okl_variant variant = okl__direct_variant(target, job, &okl__map_dense, true, 0);
    okl__begin_plan(target, job, layout, &variant, plan);
    const int64_t count = layout->axes[0].size, tail = count & (variant.vector - 1);
    const int64_t vectors = count >> __builtin_ctz(variant.vector);
    const int64_t each = (int64_t)variant.group * variant.items, rest = vectors & (each - 1);
    const int64_t full = vectors >> __builtin_ctzll(each);
    plan->launch.groups = (uint32_t)(full + (rest > 0) + (tail > 0));
    okl__pack_dense(plan, &(okl_dense_args){.tail_start = count - tail,
                                            .full_groups = full,
                                            .rest = rest,
                                            .tail_group = full + (rest > 0),
                                            .tail = tail});
}
