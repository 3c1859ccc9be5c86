#include "plan.h"

enum {
    MOST_LANES = 16,  /* of a thread */
    MOST_VALUES = 64, /* lanes times slots, which live in registers */
    MOST_COST = 1024, /* lanes times instructions, which bounds the time to compile */
};

int okl__lane_limit(const okl_part *part) {
    const int slots = __builtin_popcount(part->slots);
    int lanes = MOST_LANES;
    while (lanes > 1 && (lanes * slots > MOST_VALUES || lanes * (int64_t)part->cost > MOST_COST))
        lanes /= 2;
    return lanes;
}

int okl__vector(const okl_job *job, uint32_t operands) {
    int64_t widest = 1;
    for (int i = 0; i < job->tensor_count; i++)
        if (okl__has(operands, i)) widest = okl__max(widest, okl__size(job, i));
    return (int)okl__min(16 >> __builtin_ctzll(widest), okl__lane_limit(&job->step->map));
}

uint16_t okl__usual_group(const okl_target *target) {
    uint16_t group = OKL_USUAL_GROUP;
    while (group > target->max_group && group > 1) group /= 2;
    return group;
}

static bool is_wide(const okl_job *job, const okl_layout *layout) {
    int64_t low, high;
    for (int i = job->tensor_count; i < layout->count; i++) {
        okl__reach(layout, i, &low, &high);
        if (layout->starts[i] + high > INT32_MAX) return true;
    }
    for (int i = 0; job->code->subscripted >> i; i++) {
        if (!okl__has(job->code->subscripted, i)) continue;
        const okl_tensor *t = job->facts.placed[i];
        uint64_t span = 0;
        for (int d = 0; d < t->rank; d++) {
            if (t->shape[d] > INT32_MAX) return true;
            if (t->shape[d] > 1)
                span += (uint64_t)(t->shape[d] - 1) * (uint64_t)okl__abs(t->strides[d]);
        }
        if (span > OKL_MOST_IN_32_BITS) return true;
    }
    return false;
}

void okl__begin_plan(const okl_target *target, const okl_job *job, const okl_layout *layout,
                     const okl_variant *variant, okl_plan *plan) {
    okl_launch *launch = &plan->launch;
    plan->target = target;
    plan->variant = *variant;
    if (is_wide(job, layout)) plan->variant.flags |= OKL_WIDE;
    launch->group_size = variant->group;
    launch->shared_bytes = launch->cluster = 0;
    launch->buffer_count = job->tensor_count;
    for (int i = 0; i < job->tensor_count; i++) {
        const okl_tensor *t = job->facts.placed[i];
        launch->buffers[i] = t->context ? t->data : NULL; /* a host tensor is here only if unread */
    }
    plan->operands = layout->count;
    plan->starts = (int)okl__min(job->tensor_count, layout->count);
    uint64_t *word = launch->words;
    for (int i = 0; i < layout->count; i++)
        *word++ = (uint64_t)layout->starts[i] * (uint64_t)okl__size(job, i);
    for (int i = 0; i < job->code->uniform_count; i++) *word++ = job->facts.uniforms[i];
    for (uint32_t left = okl__rebased(job); left; left &= left - 1) {
        const int i = __builtin_ctz(left);
        const uint64_t offset = (uint64_t)job->facts.placed[i]->offset * okl__size(job, i);
        *word++ = offset + target->flat * (uintptr_t)launch->buffers[i];
    }
    plan->word_count = (int)(word - launch->words);
}

void okl__end_plan(okl_plan *plan, size_t bytes) {
    okl_launch *launch = &plan->launch;
    /* Kernels would add each tensor's start to its address again for every element. */
    for (int i = 0; plan->target->flat && i < plan->starts; i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        launch->buffers[i] = (void *)((uintptr_t)launch->buffers[i] + launch->words[i]);
        launch->words[i] = 0;
    }
    launch->word_count = (int)(bytes / sizeof(uint64_t));
    plan->variant.by_value =
        okl__words_by_value(plan->target, launch->buffer_count, launch->word_count);
}
