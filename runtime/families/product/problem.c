#include "problem.h"

#include <string.h>

/* One axis of a problem, with all its strides. */
typedef struct {
    okl_layout_axis frame;
    int64_t factors[3];
} axis;

static const axis UNIT = {.frame.size = 1};

static axis get_axis(const okl_problem *p, int d) {
    const okl_factor *f = p->factors;
    return (axis){p->frame.axes[d], {f[0].strides[d], f[1].strides[d], f[2].strides[d]}};
}

static void set_axis(okl_problem *p, int d, axis to) {
    p->frame.axes[d] = to.frame;
    for (int side = 0; side < 3; side++) p->factors[side].strides[d] = to.factors[side];
}

static int64_t stride_from_end(const okl_problem *p, const okl_tensor *t, int back) {
    const int d = t->rank - 1 - back;
    return d < 0 || t->shape[d] == 1 || p->depth == 0 ? 0 : t->strides[d];
}

static axis axis_from_end(okl_problem *p, int back) {
    const okl_job *job = p->job;
    okl_layout alone;
    okl__take_axes(job, p->frame.used, 1U << (job->facts.frame.rank - 1 - back), &alone);
    axis found = UNIT;
    if (alone.rank == 0) return found;
    found.frame.size = alone.axes[0].size;
    memcpy(found.frame.strides, alone.axes[0].strides, (size_t)alone.count * sizeof(int64_t));
    for (int side = 0; side < 2; side++)
        if (back != side)
            found.factors[side] =
                stride_from_end(p, job->facts.placed[p->factors[side].tensor], back);
    return found;
}

/* Makes `outer` one with axis d, if the two are one run for every operand. */
static bool absorb(okl_problem *p, int d, const axis *outer) {
    const axis inner = get_axis(p, d);
    if (d < OKL_BATCH && outer->factors[d]) return false;
    if (inner.frame.size == 1) {
        set_axis(p, d, *outer);
        return true;
    }
    for (int side = 0; side < 2; side++)
        if (outer->factors[side] != inner.factors[side] * inner.frame.size) return false;
    for (int i = 0; i < p->frame.count; i++)
        if (outer->frame.strides[i] != inner.frame.strides[i] * inner.frame.size) return false;
    p->frame.axes[d].size *= outer->frame.size;
    return true;
}

/* A batch that shares one factor is often just more rows of the other. */
static void add_batch_axis(okl_problem *p, axis added) {
    if (added.frame.size == 1) return;
    for (int d = p->frame.rank - 1; d >= 0; d--)
        if (absorb(p, d, &added)) return;
    int d = p->frame.rank++;
    for (; d > OKL_BATCH && okl__extent(p, d - 1) < added.frame.size; d--)
        set_axis(p, d, get_axis(p, d - 1));
    set_axis(p, d, added);
}

static void pose_matmul(const okl_job *job, okl_problem *p) {
    const okl_tensor *a = job->facts.placed[job->step->product.a];
    const okl_tensor *b = job->facts.placed[job->step->product.b];
    p->depth = a->shape[a->rank - 1];
    p->factors[0] = (okl_factor){job->step->product.a, .depth_stride = stride_from_end(p, a, 0)};
    p->factors[1] = (okl_factor){job->step->product.b, .depth_stride = stride_from_end(p, b, 1)};
    p->factors[2] = (okl_factor){0};
    okl__take_axes(job, job->step->map.slots, 0, &p->frame);
    p->frame.rank = OKL_BATCH;
    for (int d = 0; d < OKL_MAX_RANK; d++)
        set_axis(p, d, d < OKL_BATCH ? axis_from_end(p, d) : UNIT);
    for (int back = OKL_BATCH; back < job->facts.frame.rank; back++)
        add_batch_axis(p, axis_from_end(p, back));
}

void okl__pose_problem(const okl_job *job, bool on_cpu, okl_problem *p) {
    p->on_cpu = on_cpu;
    p->job = job;
    p->swapped = false;
    p->slice_depth = p->plane_stride = 0;
    p->slice_sums = NULL;
    memset(p->origins, 0, sizeof p->origins);
    (job->step->factors ? okl__pose_named_problem : pose_matmul)(job, p);
    const int64_t across = okl__abs(p->frame.axes[OKL_ACROSS].strides[0]);
    const int64_t down = okl__abs(p->frame.axes[OKL_DOWN].strides[0]);
    if (down && (!across || down < across) && okl__planes(job->step) == 1)
        okl__transpose_problem(p);
}

void okl__transpose_problem(okl_problem *p) {
    const axis across = get_axis(p, OKL_ACROSS);
    set_axis(p, OKL_ACROSS, get_axis(p, OKL_DOWN));
    set_axis(p, OKL_DOWN, across);
    const okl_factor first = p->factors[0];
    p->factors[0] = p->factors[1];
    p->factors[1] = first;
    p->swapped = !p->swapped;
    const int64_t origin = p->origins[OKL_ACROSS];
    p->origins[OKL_ACROSS] = p->origins[OKL_DOWN], p->origins[OKL_DOWN] = origin;
    for (int d = 0; p->job->step->factors && d < p->job->step->factors->rank; d++)
        if (p->merged[d].axis < OKL_BATCH) p->merged[d].axis = OKL_DOWN - p->merged[d].axis;
}

void okl__narrow_problem(okl_problem *p, int d, int64_t first, int64_t size) {
    for (int i = 0; i < p->frame.count; i++)
        p->frame.starts[i] += first * p->frame.axes[d].strides[i];
    for (int side = 0; side < okl__factor_count(p); side++)
        p->factors[side].start += first * p->factors[side].strides[d];
    p->origins[d] += first;
    p->frame.axes[d].size = size;
    if (size == 1) set_axis(p, d, UNIT);
}
