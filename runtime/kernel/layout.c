#include "layout.h"

#include <string.h>

static int64_t stride_along_row(const okl_facts *facts, int axis) {
    int64_t stride = okl__has(facts->reduced, axis);
    for (int d = axis + 1; d < facts->frame.rank; d++)
        if (okl__has(facts->reduced, d)) stride *= facts->frame.shape[d];
    return stride;
}

static int64_t stride_on(const okl_job *job, int operand, int axis) {
    const okl_tensor *frame = &job->facts.frame;
    if (operand >= job->tensor_count) {
        const int64_t follows = job->facts.axes[operand - job->tensor_count];
        if (follows == OKL_ROW_MAJOR) return frame->strides[axis];
        if (follows == OKL_ALONG_ROW) return stride_along_row(&job->facts, axis);
        return follows == axis || follows == axis - frame->rank;
    }
    const okl_tensor *t = job->facts.placed[operand];
    int own = axis - (frame->rank - t->rank);
    if (operand < job->out_count && t->rank < frame->rank) { /* the reduced axes are dropped */
        const uint32_t kept = ~job->facts.reduced;
        own = okl__has(kept, axis) ? __builtin_popcount(kept & ((1U << axis) - 1)) : -1;
    }
    return own < 0 || t->shape[own] == 1 ? 0 : t->strides[own];
}

void okl__take_axes(const okl_job *job, uint32_t used, uint32_t frame_axes, okl_layout *layout) {
    const okl_tensor *frame = &job->facts.frame;
    layout->used = used;
    layout->count = okl__operand_count(job);
    layout->rank = 0;
    for (int i = 0; i < layout->count; i++)
        layout->starts[i] = i < job->tensor_count ? job->facts.placed[i]->offset : 0;
    for (int axis = frame->rank; axis-- > 0;) {
        if (frame->shape[axis] == 1 || !okl__has(frame_axes, axis)) continue;
        okl_layout_axis *taken = &layout->axes[layout->rank++];
        taken->size = frame->shape[axis];
        for (int i = 0; i < layout->count; i++)
            taken->strides[i] = okl__has(used, i) ? stride_on(job, i, axis) : 0;
    }
}

/* The first operand that moves along both axes decides. */
static bool is_faster(const okl_layout_axis *a, const okl_layout_axis *b, int count) {
    for (int i = 0; i < count; i++) {
        const int64_t left = okl__abs(a->strides[i]), right = okl__abs(b->strides[i]);
        if (left && right && left != right) return left < right;
    }
    return false;
}

static bool continues(const okl_layout_axis *inner, const okl_layout_axis *outer, int count) {
    for (int i = 0; i < count; i++)
        if (outer->strides[i] != inner->strides[i] * inner->size) return false;
    return true;
}

void okl__merge_axes(okl_layout *layout) {
    okl_layout_axis *axes = layout->axes;
    for (int d = layout->rank - 1; d >= 0; d--)
        if (axes[d].size == 1)
            memmove(&axes[d], &axes[d + 1], (size_t)(--layout->rank - d) * sizeof *axes);
    for (int sorted = 1; sorted < layout->rank; sorted++) {
        for (int d = sorted; d > 0 && is_faster(&axes[d], &axes[d - 1], layout->count); d--) {
            const okl_layout_axis faster = axes[d];
            axes[d] = axes[d - 1];
            axes[d - 1] = faster;
        }
    }
    if (layout->rank == 0) {
        memset(axes, 0, sizeof *axes);
        axes[0].size = 1;
    }
    int last = 0;
    for (int d = 1; d < layout->rank; d++) {
        if (continues(&axes[last], &axes[d], layout->count))
            axes[last].size *= axes[d].size;
        else if (++last != d)
            axes[last] = axes[d];
    }
    layout->rank = last + 1;
}

void okl__face_forward(okl_layout *layout, int operand) {
    for (okl_layout_axis *axis = layout->axes; axis < layout->axes + layout->rank; axis++) {
        if (axis->strides[operand] >= 0) continue;
        for (int i = 0; i < layout->count; i++) {
            layout->starts[i] += (axis->size - 1) * axis->strides[i];
            axis->strides[i] = -axis->strides[i];
        }
    }
}

/* The frame's axes along which a check can come out differently. */
static uint32_t checked_axes(const okl_job *job) {
    uint32_t axes = 0;
    for (int i = 0; i < okl__operand_count(job); i++) {
        if (!okl__has(job->step->walked, i)) continue;
        if (i == job->step->check_slot && !(job->code->flags & OKL_CODE_CHECKS_POSITION)) continue;
        for (int axis = 0; axis < job->facts.frame.rank; axis++)
            axes |= (uint32_t)(stride_on(job, i, axis) != 0) << axis;
    }
    return axes;
}

void okl__lay_out(const okl_job *job, okl_layout *layout) {
    okl__take_axes(job, job->step->walked, job->step->condition ? checked_axes(job) : OKL_ALL_AXES,
                   layout);
    okl__face_forward(layout, 0);
    okl__merge_axes(layout);
}

int64_t okl__layout_count(const okl_layout *layout) {
    int64_t count = 1;
    for (int d = 0; d < layout->rank; d++) count *= layout->axes[d].size;
    return count;
}

void okl__reach(const okl_layout *layout, int operand, int64_t *low, int64_t *high) {
    *low = *high = 0;
    for (int d = 0; d < layout->rank; d++) {
        const int64_t far = (layout->axes[d].size - 1) * layout->axes[d].strides[operand];
        *(far < 0 ? low : high) += far;
    }
}

int64_t okl__span(const okl_layout *layout, int operand) {
    int64_t low, high;
    okl__reach(layout, operand, &low, &high);
    return high - low;
}

int okl__fastest_axis(const okl_layout *layout, int operand) {
    int fastest = -1;
    int64_t least = INT64_MAX;
    for (int d = 0; d < layout->rank; d++) {
        const int64_t stride = okl__abs(layout->axes[d].strides[operand]);
        if (stride && stride < least) least = stride, fastest = d;
    }
    return fastest;
}

int64_t okl__phase(const okl_job *job, const okl_layout *layout, int operand, int vector) {
    const uint64_t start = job->addresses[operand] >> __builtin_ctz(okl__size(job, operand));
    return (int64_t)((start + (uint64_t)layout->starts[operand]) & (uint64_t)(vector - 1));
}

bool okl__is_aligned(const okl_job *job, const okl_layout *layout, int operand, int vector) {
    for (int d = 1; d < layout->rank; d++)
        if (layout->axes[d].strides[operand] % vector) return false;
    return okl__phase(job, layout, operand, vector) == 0;
}
