/* One step of an op over a frame, on tensors that the device can reach. */
#pragma once

#include "base/integers.h"
#include "device/tensor.h"

#include <opkiln/attention.h>
#include <opkiln/indices.h>

typedef struct {
    const okl_code *code;
    const okl_step *step;
    int out_count, tensor_count;
    int step_number;
    uint64_t addresses[OKL_MAX_TENSORS]; /* okl_place.start of each placed tensor */
    okl_facts facts;
} okl_job;

/* Checks a tensor, and has kernels find the job's tensor `i` there. */
static inline okl_status okl__place(okl_context *on, okl_job *job, int i, const okl_tensor *t) {
    okl_extent extent = {0};
    const okl_status status = okl__check_tensor(on, t, &extent);
    job->facts.placed[i] = t;
    job->addresses[i] = extent.place.start;
    return status;
}

static inline int okl__operand_count(const okl_job *job) {
    return job->tensor_count + job->code->index_count;
}

/* The tensors that are both walked and subscripted. A kernel gets their addresses at the start of
 * its walk, and after the op's uniforms, their origins: where each has its element [0, ..., 0]. */
static inline uint32_t okl__rebased(const okl_job *job) {
    return job->code->subscripted & job->step->walked;
}

/* The size of an operand's elements; an index counts in ones. */
static inline int okl__size(const okl_job *job, int operand) {
    static const uint8_t sizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8, 8, 16, 4};
    return operand < job->tensor_count ? sizes[job->facts.dtypes[operand]] : 1;
}

/* The dtype that a slot holds a tensor's values in. */
static inline okl_dtype okl__compute_type(okl_dtype dtype) {
    if ((int)dtype == OKL_I32_AS_I64) return OKL_I64;
    if (okl_dtype_size(dtype) >= 4) return dtype;
    return dtype >= OKL_F8E4M3 ? OKL_F32 : OKL_I32;
}

static inline bool okl__is_matmul(const okl_step *step) {
    return step->family == OKL_FAMILY_PRODUCT && !step->factors;
}

/* Of a step of products: 1, or 2 where they share a factor. */
static inline int okl__planes(const okl_step *step) {
    return step->factors && step->factors->count > 2 ? 2 : 1;
}

static inline bool okl__holds_sums(const okl_step *step, int slot) {
    return step->family == OKL_FAMILY_PRODUCT && slot >= step->product.a &&
           slot < step->product.a + okl__planes(step);
}

static inline okl_dtype okl__slot_type(const okl_job *job, int slot) {
    const okl_step *step = job->step;
    if (okl__holds_sums(step, slot)) return step->product.dtype;
    return slot < job->tensor_count ? okl__compute_type(job->facts.dtypes[slot]) : OKL_I64;
}

/* Whether a tensor's elements are already as its slot holds them. */
static inline bool okl__is_as_slot(const okl_job *job, int tensor) {
    return okl__size(job, tensor) >= 4 && job->facts.dtypes[tensor] != OKL_I32_AS_I64;
}

/* The dtype in which elements of this size are moved. */
static inline okl_dtype okl__bits_type(size_t size) {
    if (size <= 2) return size == 1 ? OKL_U8 : OKL_U16;
    return size == 4 ? OKL_U32 : size == 8 ? OKL_U64 : OKL_C128;
}

/* Gives a job the one step of an op of the runtime's own, in the form with this output. */
static inline void okl__take_own_op(okl_job *job, const okl_op *op, okl_dtype dtype) {
    const okl_form *form = op->forms;
    while (form->dtypes[0] != dtype) form++;
    job->code = form->code;
    job->step = form->code->steps;
    job->step_number = 0;
    job->out_count = op->out_count;
    job->tensor_count = op->out_count + op->in_count;
}

/* Takes the dtypes of a form of the job's code. */
static inline void okl__set_dtypes(okl_job *job, const uint8_t *dtypes) {
    for (int i = 0; i < job->code->dtype_count; i++) {
        const bool moved = i < job->tensor_count && okl__has(job->code->moved, i);
        job->facts.dtypes[i] = moved ? okl__bits_type(okl_dtype_size(dtypes[i])) : dtypes[i];
    }
}
