#include "sample.h"

#include "base/error.h"
#include "call/steps.h"

#include <string.h>

enum { FILTER_SIDE = 3 };

okl_status okl__alloc_described(okl_context *ctx, okl_tensor *t, int fastest) {
    const okl_tensor wanted = *t;
    *t = (okl_tensor)OKL_EMPTY;
    if (wanted.rank < 2) return okl_alloc(ctx, t, wanted.dtype, wanted.rank, wanted.shape);
    if (fastest < 0) fastest += wanted.rank;
    int64_t shape[OKL_MAX_RANK], places[OKL_MAX_RANK];
    for (int d = 0; d < wanted.rank; d++) {
        places[d] = d == fastest ? wanted.rank - 1 : d - (d > fastest);
        shape[places[d]] = wanted.shape[d];
    }
    OKL_TRY(okl_alloc(ctx, t, wanted.dtype, wanted.rank, shape));
    *t = okl_permute(*t, wanted.rank, places);
    return OKL_OK;
}

/* Keeps the last `rank` axes, or repeats the first until there are as many. */
static void set_rank(okl_tensor *t, int rank) {
    const okl_tensor was = *t;
    t->rank = rank;
    for (int d = 0; d < rank; d++) {
        const int from = was.rank - rank + d;
        t->shape[d] = was.rank ? was.shape[from < 0 ? 0 : from] : 1;
    }
}

static void describe(const okl_op *op, const okl_code *code, const okl_step *step,
                     const okl_sample_call *sample, int i, okl_tensor *t) {
    t->rank = sample->rank;
    memcpy(t->shape, sample->shape, sizeof t->shape);
    if (step->family == OKL_FAMILY_PRODUCT) {
        const int64_t *const mkn = sample->shape + --t->rank - 2;
        t->shape[t->rank - 2] = mkn[i == step->product.b && i != step->product.a];
        t->shape[t->rank - 1] = mkn[i == step->product.a ? 1 : 2];
        if (i == step->product.a || i == step->product.b) return;
    }
    if (okl__has(code->subscripted, i))
        set_rank(t, code->ranks[i]);
    else if (sample->lean && i > op->out_count && t->rank)
        set_rank(t, 1);
}

/* A seed has the shape of the result, and each output that of its input. */
static void describe_gradients(const okl_op *op, const okl_gradient *gradient,
                               const okl_sample_call *sample, okl_tensor *tensors) {
    okl_tensor result = tensors[0];
    uint32_t reduced = 0;
    if (gradient->per_row) okl__axes_mask(sample->axes, result.rank, &reduced);
    for (int d = 0; d < result.rank; d++)
        if (okl__has(reduced, d)) result.shape[d] = 1;
    for (int i = 0; i < op->out_count + op->in_count; i++) {
        if (okl__has(gradient->seeds, i)) tensors[i] = result;
        if (i < op->out_count) tensors[i] = tensors[gradient->of[i]];
    }
}

int okl__leader(const okl_op *op, const okl_code *code) {
    int best = 0;
    for (int i = op->out_count, rank = 0; i < op->out_count + op->in_count && rank < 2; i++)
        if (code->ranks[i] > rank) rank = code->ranks[best = i];
    return best;
}

static int rank_of(const okl_op *op, const okl_code *code, int tensor) {
    return tensor < op->out_count ? code->nest->out_ranks[tensor] : code->ranks[tensor];
}

int okl__leading_rank(const okl_op *op, const okl_form *form) {
    okl_steps steps;
    okl__find_steps(op, form, &steps);
    if (!steps.nest || !steps.nest->named_outputs) return -1;
    return rank_of(op, form->code, okl__leader(op, form->code));
}

/* Axes that share an index take the size of the leader's, else of the first. */
static void tie_axes(const okl_nest *nest, int lead, okl_tensor *tensors) {
    for (const okl_named *index = nest->named; index < nest->named + nest->named_count; index++) {
        int64_t size = -1;
        const okl_tensor_axis *const end = index->axes + index->axis_count;
        for (const okl_tensor_axis *at = index->axes; at < end; at++)
            if (size < 0 || at->tensor == lead) size = tensors[at->tensor].shape[at->axis];
        for (const okl_tensor_axis *at = index->axes; at < end; at++)
            tensors[at->tensor].shape[at->axis] = size;
    }
}

/* Where the leader is read at computed places, another input is taken for a filter if it alone
 * gives an index its range. Such axes are short, and those with no index have size 1. */
static void shrink_filters(const okl_op *op, const okl_nest *nest, int lead, okl_tensor *tensors) {
    uint32_t indexed[OKL_MAX_TENSORS] = {0}, taps[OKL_MAX_TENSORS] = {0};
    for (const okl_named *index = nest->named; index < nest->named + nest->named_count; index++) {
        for (const okl_tensor_axis *at = index->axes; at < index->axes + index->axis_count; at++) {
            indexed[at->tensor] |= 1U << at->axis;
            if (index->axis_count == 1 && index->rule == OKL_AXES_AGREE)
                taps[at->tensor] |= 1U << at->axis;
        }
    }
    if (indexed[lead] == (1U << tensors[lead].rank) - 1) return;
    for (int i = op->out_count; i < op->out_count + op->in_count; i++) {
        for (int d = 0; taps[i] && i != lead && d < tensors[i].rank; d++) {
            if (okl__has(taps[i], d)) tensors[i].shape[d] = FILTER_SIDE;
            if (!okl__has(indexed[i], d)) tensors[i].shape[d] = 1;
        }
    }
}

/* Each tensor has the last axes of the sample, after as many of size 1 as it needs. */
static void describe_named(const okl_op *op, const okl_code *code, const okl_sample_call *sample,
                           okl_tensor *tensors) {
    const int count = op->out_count + op->in_count, lead = okl__leader(op, code);
    for (int i = 0; i < count; i++) {
        const int rank = tensors[i].rank = rank_of(op, code, i);
        for (int d = 0, from = sample->rank - rank; d < rank; d++, from++)
            tensors[i].shape[d] = from < 0 ? 1 : sample->shape[from];
    }
    shrink_filters(op, code->nest, lead, tensors);
    tie_axes(code->nest, lead, tensors);
}

okl_status okl__describe_sample(const okl_op *op, const okl_form *form,
                                const okl_sample_call *sample, okl_tensor tensors[OKL_MAX_TENSORS],
                                uint32_t *left) {
    const int count = op->out_count + op->in_count;
    const uint32_t outputs = (1U << op->out_count) - 1;
    memset(tensors, 0, OKL_MAX_TENSORS * sizeof *tensors);
    okl_steps steps;
    okl__find_steps(op, form, &steps);
    const okl_step *step = okl__last_step(&steps);
    const okl_nest *nest = steps.nest;
    if (okl__is_matmul(step) && sample->rank < 3)
        return OKL_FAIL(OKL_ERROR_SHAPE, "%s: a product's shape is M, K, N, after any batch axes",
                        op->name);
    if (nest && nest->named_outputs) {
        describe_named(op, form->code, sample, tensors);
        okl__meet_requirements(op, form, okl__leader(op, form->code), tensors);
        *left = outputs & ~nest->needed;
    } else {
        for (int i = 0; i < count; i++) describe(op, form->code, step, sample, i, &tensors[i]);
        if (nest) tie_axes(nest, -1, tensors);
        if (steps.gradient) describe_gradients(op, steps.gradient, sample, tensors);
        *left = op->takes_axes ? outputs : 0;
    }
    for (int i = 0; i < count; i++) {
        if (okl__has(*left, i)) tensors[i] = (okl_tensor)OKL_EMPTY;
        tensors[i].dtype = form->dtypes[i];
    }
    return OKL_OK;
}

okl_status okl__make_sample(okl_context *ctx, const okl_op *op, const okl_form *form,
                            const okl_sample_call *sample, okl_tensor tensors[OKL_MAX_TENSORS]) {
    uint32_t left = 0;
    okl_status status = okl__describe_sample(op, form, sample, tensors, &left);
    for (int i = 0; i < op->out_count + op->in_count; i++) {
        const int fastest = okl__has(sample->transposed, i) ? OKL_TRANSPOSED : OKL_ROW_MAJOR_ORDER;
        if (status != OKL_OK)
            tensors[i] = (okl_tensor)OKL_EMPTY;
        else if (!okl__has(left, i))
            status = okl__alloc_described(ctx, &tensors[i], fastest);
    }
    return status;
}

okl_status okl__call_with_guesses(okl_context *ctx, const okl_op *op, okl_tensor *tensors,
                                  okl_scalar scalars[OKL_MAX_SCALARS], okl_axes axes) {
    const int count = op->scalar_count;
    okl_status status = OKL_ERROR_VALUE;
    /* All 1; falling to 1, as a window's size, stride and padding do; rising from 0, as the ends
     * of a range do; and all 1 again, for its message. */
    for (int guess = 0; guess < (count ? 4 : 1) && status == OKL_ERROR_VALUE; guess++) {
        for (int i = 0; i < count; i++)
            scalars[i] = okl_scalar_i64(guess == 1 ? count - i : guess == 2 ? i : 1);
        status = okl_call(ctx, op, tensors, op->out_count, tensors + op->out_count, op->in_count,
                          scalars, count, axes);
    }
    return status;
}
