#include "plan.h"

#include <string.h>

enum { TILED_FROM = 4096 }; /* elements */

int64_t okl__phase(const okl_job *job, const okl_layout *layout, int operand, int vector) {
    const uint64_t start = job->addresses[operand] >> __builtin_ctz(okl__size(job, operand));
    return (int64_t)((start + (uint64_t)layout->starts[operand]) & (uint64_t)(vector - 1));
}

bool okl__outputs_agree(const okl_job *job, const okl_layout *layout, int vector) {
    for (int i = 1; i < job->out_count; i++) {
        if (okl__phase(job, layout, i, vector) != okl__phase(job, layout, 0, vector)) return false;
        for (int d = 0; d < layout->rank; d++)
            if (layout->axes[d].strides[i] != layout->axes[d].strides[0]) return false;
    }
    return true;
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
        if (span > INT32_MAX) return true;
    }
    return false;
}

static void put_origins(const okl_target *target, const okl_job *job, okl_plan *plan) {
    for (uint32_t left = okl__rebased(job->code); left; left &= left - 1) {
        const int i = __builtin_ctz(left);
        const uint64_t offset = (uint64_t)job->facts.placed[i]->offset * okl__size(job, i);
        okl__put_long(plan, (int64_t)(offset + target->flat * (uintptr_t)plan->launch.buffers[i]));
    }
}

void okl__begin_plan(const okl_target *target, const okl_job *job, const okl_layout *layout,
                     okl_variant variant, okl_plan *plan) {
    okl_launch *launch = &plan->launch;
    if (!variant.group) variant.group = okl__usual_group(target);
    if (is_wide(job, layout)) variant.flags |= OKL_WIDE;
    plan->variant = variant;
    launch->group_size = variant.group;
    launch->shared_bytes = launch->cluster = 0;
    launch->buffer_count = job->tensor_count;
    for (int i = 0; i < job->tensor_count; i++) {
        const okl_tensor *t = job->facts.placed[i];
        launch->buffers[i] = t->context ? t->data : NULL; /* a host tensor is here only if unread */
    }
    for (int i = 0; i < layout->count; i++)
        launch->words[i] = (uint64_t)layout->starts[i] * (uint64_t)okl__size(job, i);
    plan->starts = (int)okl__min(job->tensor_count, layout->count);
    const int uniforms = job->code->uniform_count;
    for (int i = 0; i < uniforms; i++) launch->words[layout->count + i] = job->facts.uniforms[i];
    plan->filled = sizeof(uint64_t) * (size_t)(layout->count + uniforms);
    put_origins(target, job, plan);
}

void okl__end_plan(const okl_target *target, okl_plan *plan) {
    if (plan->filled % sizeof(uint64_t)) okl__put(plan, 0);
    okl_launch *launch = &plan->launch;
    /* Kernels would add each tensor's start to its address again for every element. */
    for (int i = 0; target->flat && i < plan->starts; i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        launch->buffers[i] = (void *)((uintptr_t)launch->buffers[i] + launch->words[i]);
        launch->words[i] = 0;
    }
    launch->word_count = (int)(plan->filled / sizeof(uint64_t));
    plan->variant.by_value = okl__words_by_value(target, launch->buffer_count, launch->word_count);
}

void okl__put(okl_plan *plan, int64_t value) {
    const uint32_t low = (uint32_t)value;
    memcpy((char *)plan->launch.words + plan->filled, &low, sizeof low);
    plan->filled += sizeof low;
}

void okl__put_long(okl_plan *plan, int64_t value) {
    memcpy((char *)plan->launch.words + plan->filled, &value, sizeof value);
    plan->filled += sizeof value;
}

void okl__put_divisor(okl_plan *plan, int64_t size) {
    const int shift = size > 1 ? 64 - __builtin_clzll((uint64_t)size - 1) : 0;
    okl__put(plan, size);
    okl__put(plan, (((INT64_C(1) << shift) - size) << 32) / okl__max(size, 1) + 1);
    okl__put(plan, shift);
}

void okl__put_axes(okl_plan *plan, const okl_walk_axis *axes, int count, int room, int operands) {
    for (const okl_walk_axis *axis = axes; axis < axes + count; axis++) {
        okl__put_divisor(plan, axis->size);
        for (int i = 0; i < operands; i++) okl__put(plan, axis->steps[i]);
        okl__put(plan, axis->bounds[0]);
        okl__put(plan, axis->bounds[1]);
    }
    const size_t unused = (size_t)(room - count) * (size_t)(3 + operands + 2) * sizeof(uint32_t);
    memset((char *)plan->launch.words + plan->filled, 0, unused);
    plan->filled += unused;
}

/* Whether some input would be read in pieces too short to fill the memory's bursts, or the rows
 * are too short and odd for vectors, with elements too narrow to do without. */
static bool wants_tiles(const okl_job *job, const okl_layout *layout, const okl_plan *strided) {
    if (layout->rank == 1 || okl__layout_count(layout) < TILED_FROM) return false;
    const int64_t row = layout->axes[0].size;
    for (int i = job->out_count; i < job->tensor_count; i++) {
        const int fastest = okl__fastest_axis(layout, i);
        int moving = 0;
        for (int d = 0; d < layout->rank; d++) moving += layout->axes[d].strides[i] != 0;
        if (moving < 2) continue;
        if (fastest != 0 && layout->axes[0].strides[i] != 0) return true;
        if (row * okl__size(job, i) < 512 && okl__abs(layout->axes[1].strides[i]) > 2 * row)
            return true;
    }
    return strided->variant.vector == 1 && okl__size(job, 0) < 4;
}

void okl__plan(const okl_target *target, const okl_job *job, const okl_part *part,
               const okl_layout *layout, okl_plan *plan) {
    const bool maps = part == &job->code->map;
    if (maps && okl__is_dense(job, layout)) {
        okl__plan_dense(target, job, layout, plan);
    } else {
        okl__plan_strided(target, job, part, layout, plan);
        if (maps && wants_tiles(job, layout, plan)) okl__plan_tiled(target, job, layout, plan);
    }
    okl__end_plan(target, plan);
}
