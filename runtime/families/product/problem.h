/* A job with a matmul, as matrices with strides. */
#pragma once

#include "kernel/layout.h"

/* The first axes of a problem. Any others are batch axes, the longest first. */
enum { OKL_ACROSS, OKL_DOWN, OKL_BATCH };

typedef struct {
    int tensor;
    int64_t start;                 /* from the tensor's offset; all of these count elements */
    int64_t strides[OKL_MAX_RANK]; /* on the problem's axes */
    int64_t depth_stride;          /* on the axis that is summed */
} okl_factor;

/* Factor 0 moves down and factor 1 across, so `OKL_DOWN - side` is a factor's own axis. An axis of
 * size 1, and each one past the frame's rank, has strides of 0. */
typedef struct {
    const okl_job *job;
    okl_layout frame; /* of the epilogue's operands */
    okl_factor factors[2];
    int64_t depth;
    bool swapped;        /* factor 0 is matmul's second operand: this is the transposed product */
    int64_t slice_depth; /* these two are for slices.c, and otherwise 0 */
    void *slice_sums;
} okl_problem;

/* Describes a job whose frame is not empty. The outputs run across rather than down. */
void okl__pose_problem(const okl_job *job, okl_problem *p);
void okl__transpose_problem(okl_problem *p);
/* Keeps `size` places of axis `d`, from `first` on. */
void okl__narrow_problem(okl_problem *p, int d, int64_t first, int64_t size);

static inline int64_t okl__extent(const okl_problem *p, int axis) {
    return p->frame.axes[axis].size;
}

static inline int64_t okl__batches(const okl_problem *p) {
    return okl__layout_count(&p->frame) / okl__extent(p, OKL_ACROSS) / okl__extent(p, OKL_DOWN);
}

static inline int64_t okl__tile_depth(const okl_problem *p) {
    return p->slice_depth ? p->slice_depth : p->depth;
}

static inline okl_dtype okl__factor_dtype(const okl_problem *p, int side) {
    return p->job->facts.dtypes[p->factors[side].tensor];
}

/* Whether a factor's memory runs along the depth rather than along its own axis. */
static inline bool okl__is_deep(const okl_problem *p, int side) {
    const okl_factor *f = &p->factors[side];
    return (uint64_t)okl__abs(f->depth_stride) - 1 <
           (uint64_t)okl__abs(f->strides[OKL_DOWN - side]) - 1; /* a stride of 0 comes last */
}

/* It fails only for want of memory for the threads' panels, before anything is written. */
okl_status okl__cpu_product(okl_context *ctx, const okl_job *job);
