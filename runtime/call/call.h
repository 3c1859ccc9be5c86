/* What the files of this layer share. */
#pragma once

#include "base/error.h"
#include "device/recording.h"
#include "device/trace.h"
#include "families/sort/sort.h"
#include "steps.h"

/* A call of an op, on its way from the caller's arguments to a job. */
typedef struct {
    okl_context *ctx;
    const okl_op *op;
    const okl_form *form;
    okl_steps steps;
    okl_job job;
    okl_extent extents[OKL_MAX_TENSORS]; /* of the given tensors */
    uint32_t fresh;                      /* the outputs that the call allocates */
    uint32_t owned;                      /* the tensors whose place is in `own`, fresh ones too */
    bool plain;                          /* it goes the way of plain.c */
    okl_tensor own[OKL_MAX_TENSORS];
    okl_tensor reshaped[OKL_MAX_TENSORS]; /* some inputs, in the rank that is read */
    okl_measures measures;                /* of an op with named indices */
} okl_call_state;

/* Picks the form from the given dtypes, where OKL_NO_DTYPE leaves an output's open. An i32 that
 * stands for an i64 becomes that. */
okl_status okl__pick_form(okl_call_state *call, okl_dtype *dtypes);
/* Checks each scalar against its dtype in the form. */
okl_status okl__take_scalars(okl_call_state *call, const okl_scalar *scalars);
/* Finds the frame, checks every shape against it, and describes the fresh outputs. */
okl_status okl__find_frame(okl_call_state *call, okl_axes axes);
/* Checks an output's shape, or gives it to a fresh one. */
okl_status okl__take_output(okl_call_state *call, int i, int rank, const int64_t *shape);

/* For an op with named indices. The first stands in for the frame if it names its outputs' axes. */
okl_status okl__find_named_outputs(okl_call_state *call);
okl_status okl__check_indices(okl_call_state *call);
okl_status okl__run_passes(okl_call_state *call);

/* Of scratch that views the tensor `of`. If that takes a copy, the caller frees it. */
okl_status okl__view_scratch(const okl_call_state *call, const okl_scratch *its,
                             const okl_tensor *of, const int64_t *shape, okl_tensor *view,
                             bool *is_copy);

static inline bool okl__names_outputs(const okl_call_state *call) {
    return call->steps.nest && call->steps.nest->named_outputs;
}

/* Whether every output is empty. */
static inline bool okl__is_idle(const okl_call_state *call) {
    for (int i = 0; i < call->op->out_count; i++)
        if (call->extents[i].count) return false;
    return true;
}

/* Runs the call's own job, or that of a pass. */
okl_status okl__run_steps(okl_call_state *call, okl_job *job, const okl_steps *steps,
                          const okl_pass *pass);

okl_status okl__run_step(const okl_call_state *call, okl_job *job);

/* For a step that okl__gives_terms. */
okl_status okl__run_summed(const okl_call_state *call, okl_job *job);
/* Sums `from` along the axes on which `to` is broadcast against it. */
okl_status okl__add_up(const okl_call_state *call, const okl_tensor *to, const okl_tensor *from);
okl_status okl__clear(const okl_call_state *call, const okl_tensor *t);
/* These ask a dry context for the kernels of those. `usual` is a set of outputs that is worth
 * kernels of its own, which sum it across rows. */
okl_status okl__list_summed(okl_context *dry, const okl_job *job, uint32_t usual);
okl_status okl__list_total(okl_context *dry, okl_dtype to, okl_dtype from);

/* Writes the outputs of a gradient that no pass does: those for a matmul's factors, and zeros.
 * `stored` is the product's gradient, if a pass has made it. */
okl_status okl__write_whole(const okl_call_state *call, const okl_tensor *stored);
okl_status okl__list_whole(okl_context *dry, const okl_op *op, const okl_form *form,
                           const uint8_t *dtypes);
/* Gives `made` the shape of that matmul. */
void okl__product_shape(const okl_call_state *call, okl_tensor *made);

/* For a step on a device whose family `repacks`. It leaves the job's tensors dangling. */
okl_status okl__run_repacked(okl_context *ctx, okl_job *job);

/* Runs a step of the cpu, or keeps it in the graph that is being recorded. */
okl_status okl__run_or_keep(const okl_call_state *call, const okl_job *job);
/* okl__move and okl__sort_rows, for a call that may be recorded or traced. */
okl_status okl__move_or_keep(okl_context *ctx, const okl_tensor *to, const okl_tensor *from);
okl_status okl__sort_or_keep(okl_context *ctx, const okl_sorting *s);
/* A move that the app did not ask for, which a trace shows with its `cause`. */
okl_status okl__copy_aside(okl_context *ctx, const okl_tensor *to, const okl_tensor *from,
                           const char *cause);

/* Tells the context's tracer of a call that has succeeded. */
void okl__trace_call(const okl_call_state *call);

/* Whether a call that failed its check is the catalogue's copy, with a tensor of another context.
 */
bool okl__is_crossing(const okl_context *ctx, const okl_op *op, const okl_arg *args);
okl_status okl__copy_across(okl_context *ctx, const okl_op *op, const okl_arg *args, okl_axes axes);

/* Evaluates the host's share of the op; fails on a condition that does not hold. */
okl_status okl__prepare(okl_call_state *call);
/* Fails at the lowest element where a check's condition does not hold. It waits for the device. */
okl_status okl__check_elements(okl_call_state *call, const okl_job *job, const okl_pass *pass);

/* The tensors whose elements kernels read, or walk. */
uint32_t okl__tensors_read(const okl_call_state *call);
/* Gives every tensor a place that kernels can use. */
okl_status okl__place_tensors(okl_call_state *call);
/* Brings the results to the host outputs. */
okl_status okl__fetch_outputs(okl_call_state *call);

/* Puts "output 'name': " or "input 'name': " before the latest message, and yields `status`. */
okl_status okl__blame(const okl_call_state *call, int tensor, okl_status status);

/* Whether a call whose tensors and form have been taken can go the way of plain.c. If so, it has
 * its frame. If not, nothing has changed that the long way does not set again. */
bool okl__is_plain(okl_call_state *call, okl_axes axes);

/* Launches the kernel that the planner would choose. */
okl_status okl__run_plain(okl_call_state *call);

/* Allocates a tensor with no gaps and the shape, order of axes, directions and repeats of `t`. */
okl_status okl__alloc_like(okl_context *ctx, const okl_tensor *t, okl_tensor *made);
/* A new device tensor with the values of `host`. */
okl_status okl__upload(okl_context *ctx, const okl_tensor *host, const okl_extent *extent,
                       okl_tensor *made);
/* From a tensor that okl__alloc_like made for `host`. */
okl_status okl__download(okl_context *ctx, const okl_tensor *from, const okl_tensor *host,
                         const okl_extent *extent);
