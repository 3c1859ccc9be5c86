/* A job with a product, as matrices with strides. */
#pragma once

#include "kernel/layout.h"

/* The first axes of a problem. Any others are batch axes, the longest first. */
enum { OKL_ACROSS, OKL_DOWN, OKL_BATCH };

enum { OKL_MOST_LENGTH = 1 << 30 }; /* of an axis that a tuned kernel counts along */

/* A factor is a matrix, or is computed by the op's code. Then its strides are only 0 where it does
 * not change, 1 along what it reads with the least gaps, and 2 elsewhere. */
typedef struct {
    int tensor;
    int64_t start;                 /* from the tensor's offset; all of these count elements */
    int64_t strides[OKL_MAX_RANK]; /* on the problem's axes */
    int64_t depth_stride;          /* on the axis that is summed */
    bool is_computed;
    bool has_runs; /* those of its okl_factor_code are right, and lie along the depth */
} okl_factor;

/* An axis of the job's frame, whose coordinate is `position / inner % extent` for the position
 * along an axis of the problem. */
enum { OKL_DEPTH_AXIS = OKL_MAX_RANK };
typedef struct {
    int axis;
    int64_t inner;
} okl_merged;

/* Factor 0 moves down and the others across. An axis of size 1, and each one past the frame's rank,
 * has strides of 0. */
typedef struct {
    const okl_job *job;
    okl_layout frame;      /* of the epilogue's operands */
    okl_factor factors[3]; /* the third is there if the step has two planes of sums */
    int64_t depth;
    bool on_cpu;
    bool swapped; /* factor 0 is the op's second: this is the transposed product, of one plane */
    okl_merged merged[OKL_MAX_RANK]; /* for a product by indices */
    int64_t origins[OKL_MAX_RANK];   /* the position at which each axis starts */
    int64_t slice_depth;             /* these three are for slices.c, and otherwise 0 */
    void *slice_sums;
    int64_t plane_stride;
} okl_problem;

/* Describes a job whose frame is not empty. The outputs run across rather than down. */
void okl__pose_problem(const okl_job *job, bool on_cpu, okl_problem *p);
void okl__pose_named_problem(const okl_job *job, okl_problem *p);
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

static inline int okl__factor_count(const okl_problem *p) {
    return 1 + okl__planes(p->job->step);
}

static inline int okl__own_axis(int side) {
    return side ? OKL_ACROSS : OKL_DOWN;
}

/* What a factor is loaded as, or converted to. */
static inline okl_dtype okl__term_dtype(const okl_job *job, int tensor) {
    const int dtype = job->facts.dtypes[tensor];
    return dtype == OKL_I32_AS_I64 && job->step->factors ? OKL_I64 : (okl_dtype)dtype;
}

static inline okl_dtype okl__factor_dtype(const okl_problem *p, int side) {
    return okl__term_dtype(p->job, p->factors[side].tensor);
}

static inline int okl__term_size(const okl_problem *p, int side) {
    return (int)okl_dtype_size(okl__factor_dtype(p, side));
}

static inline int okl__sum_size(const okl_problem *p) {
    return (int)okl_dtype_size(p->job->step->product.dtype);
}

/* For a product by indices. */
static inline const okl_factor_code *okl__factor_code(const okl_problem *p, int side) {
    return &p->job->step->factors->each[p->factors[side].tensor - p->job->step->product.a];
}

/* Whether a factor's memory runs along the depth rather than along its own axis. */
static inline bool okl__is_deep(const okl_problem *p, int side) {
    const okl_factor *f = &p->factors[side];
    return (uint64_t)okl__abs(f->depth_stride) - 1 <
           (uint64_t)okl__abs(f->strides[okl__own_axis(side)]) - 1; /* a stride of 0 comes last */
}

/* It fails only for want of memory for the threads' panels, before anything is written. */
okl_status okl__cpu_product(okl_context *ctx, const okl_job *job);
