/* The shape of a call's frame, and of its outputs. */
#include "base/text.h"
#include "call.h"
#include "families/families.h"

typedef struct {
    int64_t size;
    const okl_tensor *owner; /* the tensor that gave it that size */
    const char *name;
} broadcast_axis;

typedef struct {
    int rank;
    broadcast_axis axes[OKL_MAX_RANK]; /* the last one first */
} broadcast;

static okl_list_text shape_text(const okl_tensor *t) {
    return okl__list_text(t->rank, t->shape);
}

static okl_status join(broadcast *all, const okl_tensor *t, const char *name) {
    for (int d = 0; d < t->rank; d++) {
        const int64_t size = t->shape[t->rank - 1 - d];
        if (d >= all->rank || all->axes[d].size == 1) {
            all->axes[d] = (broadcast_axis){size, t, name};
        } else if (size != 1 && size != all->axes[d].size) {
            return OKL_FAIL(
                OKL_ERROR_SHAPE,
                "'%s' has shape %s, which does not broadcast with %s, the shape of '%s'", name,
                shape_text(t).text, shape_text(all->axes[d].owner).text, all->axes[d].name);
        }
    }
    if (t->rank > all->rank) all->rank = t->rank;
    return OKL_OK;
}

/* An op with named outputs takes one element in any rank, unless an index runs along it. */
static bool takes_any_rank(const okl_call_state *call, int i) {
    if (!okl__names_outputs(call) || i < call->op->out_count || call->extents[i].count != 1)
        return false;
    const okl_nest *nest = call->steps.nest;
    for (const okl_named *index = nest->named; index < nest->named + nest->named_count; index++)
        for (int k = 0; k < index->axis_count; k++)
            if (index->axes[k].tensor == i) return false;
    return true;
}

static void reshape_element(okl_call_state *call, int i, int rank) {
    okl_tensor *t = &call->reshaped[i];
    *t = *call->job.facts.given[i];
    t->rank = rank;
    for (int d = 0; d < rank; d++) t->shape[d] = t->strides[d] = 1;
    call->job.facts.given[i] = call->job.facts.placed[i] = t;
}

static okl_status refuse_rank(const okl_call_state *call, int i, int wanted) {
    const okl_tensor *const *given = call->job.facts.given;
    okl_text others = {0};
    for (int k = 0; k < call->job.tensor_count; k++)
        if (k != i && k >= call->op->out_count)
            okl__say(&others, "; '%s' has shape %s", call->op->params[k],
                     shape_text(given[k]).text);
    okl__set_error("it has rank %d (shape %s), but the op reads it with %d subscript%s%s",
                   given[i]->rank, shape_text(given[i]).text, wanted, wanted == 1 ? "" : "s",
                   others.text);
    return okl__blame(call, i, OKL_ERROR_SHAPE);
}

static okl_status check_subscripts(okl_call_state *call) {
    const okl_code *code = call->job.code;
    for (int i = 0; code->subscripted >> i; i++) {
        const okl_tensor *t = call->job.facts.given[i];
        if (!okl__has(code->subscripted, i) || t->rank == code->ranks[i]) continue;
        if (!takes_any_rank(call, i)) return refuse_rank(call, i, code->ranks[i]);
        reshape_element(call, i, code->ranks[i]);
    }
    return OKL_OK;
}

okl_status okl__take_output(okl_call_state *call, int i, int rank, const int64_t *shape) {
    const okl_tensor *given = call->job.facts.given[i];
    if (!okl__has(call->fresh, i)) {
        if (okl__has_shape(given, rank, shape)) return OKL_OK;
        return OKL_FAIL(OKL_ERROR_SHAPE, "it has shape %s, but the result has %s",
                        shape_text(given).text, okl__list_text(rank, shape).text);
    }
    okl_tensor *own = &call->own[i];
    *own = (okl_tensor){.dtype = call->form->dtypes[i]};
    OKL_TRY(okl__count(own->dtype, rank, shape, &call->extents[i].count));
    okl__set_row_major(own, rank, shape);
    own->bytes = (size_t)call->extents[i].count * okl_dtype_size(own->dtype);
    call->job.facts.given[i] = call->job.facts.placed[i] = own;
    return OKL_OK;
}

/* A caller's output keeps the reduced axes, with size 1, if it has the frame's rank. */
static bool keeps_axes(const okl_call_state *call) {
    for (int i = 0; i < call->op->out_count; i++)
        if (!okl__has(call->fresh, i))
            return call->job.facts.given[i]->rank == call->job.facts.frame.rank;
    return false;
}

/* Finds the rows of a reducing op's frame, and turns `shape` into that of the outputs. */
static okl_status find_rows(okl_call_state *call, okl_axes axes, int *rank, int64_t *shape) {
    okl_facts *facts = &call->job.facts;
    const okl_tensor *frame = &facts->frame;
    if (okl__resolve_axes(axes, frame->rank, &facts->reduced) != OKL_OK)
        return OKL_FAIL(OKL_ERROR_SHAPE, "%s (shape %s)", okl_last_error(), shape_text(frame).text);
    const int count = __builtin_popcount(facts->reduced);
    if (call->job.code->flags & OKL_CODE_SCANS && count != 1)
        return OKL_FAIL(OKL_ERROR_SHAPE,
                        "a scan runs over one axis, but `axes` names %d (shape %s)", count,
                        shape_text(frame).text);
    const bool per_row = call->job.code->flags & OKL_CODE_PER_ROW, keeps = keeps_axes(call);
    facts->row_length = 1;
    *rank = 0;
    for (int d = 0; d < frame->rank; d++) {
        const bool reduced = okl__has(facts->reduced, d);
        if (reduced && per_row && !frame->shape[d] && call->job.code->flags & OKL_CODE_PICKS)
            return OKL_FAIL(OKL_ERROR_SHAPE,
                            "axis %d of shape %s is empty, so it has no greatest or least element",
                            d, shape_text(frame).text);
        if (reduced) facts->row_length *= frame->shape[d];
        if (!reduced || !per_row || keeps)
            shape[(*rank)++] = reduced && per_row ? 1 : frame->shape[d];
    }
    return OKL_OK;
}

/* A seed for each row is viewed along the frame. */
static okl_status take_seed(okl_call_state *call, int i) {
    okl_facts *facts = &call->job.facts;
    const okl_tensor *seed = facts->given[i], *frame = &facts->frame;
    const uint32_t reduced = call->steps.gradient->per_row ? facts->reduced : 0;
    const bool keeps = seed->rank == frame->rank;
    okl_tensor *view = &call->reshaped[i];
    *view = *seed;
    view->rank = frame->rank;
    int64_t shape[OKL_MAX_RANK];
    int rank = 0;
    for (int d = 0; d < frame->rank; d++) {
        const bool is_reduced = okl__has(reduced, d);
        view->shape[d] = is_reduced ? 1 : frame->shape[d];
        view->strides[d] = is_reduced ? 0 : seed->strides[rank];
        if (keeps || !is_reduced) shape[rank++] = view->shape[d];
    }
    if (!okl__has_shape(seed, rank, shape))
        return OKL_FAIL(OKL_ERROR_SHAPE,
                        "it has shape %s, but is the gradient of a result of shape %s",
                        shape_text(seed).text, okl__list_text(rank, shape).text);
    if (!keeps) facts->given[i] = facts->placed[i] = view;
    return OKL_OK;
}

static okl_status take_gradients(okl_call_state *call) {
    const okl_gradient *gradient = call->steps.gradient;
    for (int i = call->job.tensor_count; i-- > 0;) {
        okl_status status = OKL_OK;
        if (okl__has(gradient->seeds, i)) {
            status = take_seed(call, i);
        } else if (i < call->op->out_count) {
            const okl_tensor *input = call->job.facts.given[gradient->of[i]];
            status = okl__take_output(call, i, input->rank, input->shape);
        }
        if (status != OKL_OK) return okl__blame(call, i, status);
    }
    return OKL_OK;
}

/* The tensors that take no part in broadcasting. Seeds stand where the outputs did. */
static uint32_t outside_frame(const okl_call_state *call) {
    const okl_op *op = call->op;
    const uint32_t outputs = (1U << op->out_count) - 1;
    if (!call->steps.gradient) return op->whole | (op->takes_axes ? outputs : call->fresh);
    return op->whole | outputs | (op->takes_axes ? call->steps.gradient->seeds : 0);
}

okl_status okl__find_frame(okl_call_state *call, okl_axes axes) {
    const okl_op *op = call->op;
    if (axes && !op->takes_axes)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "it takes no axes, so `axes` must be 0");
    OKL_TRY(check_subscripts(call));
    if (okl__names_outputs(call)) return okl__find_named_outputs(call);
    if (call->job.code->flags & OKL_CODE_NO_FRAME && call->fresh == (1U << op->out_count) - 1)
        return okl__blame(
            call, 0,
            OKL_FAIL(OKL_ERROR_SHAPE, "the inputs do not imply its shape: allocate it first"));
    okl_tensor made;
    broadcast all;
    all.rank = 0;
    const okl_family *family = okl__families[call->job.step->family];
    if (family->shape) {
        OKL_TRY(family->shape(&call->job, op->params, &made));
        OKL_TRY(join(&all, &made, family->made_name));
    }
    const uint32_t outside = outside_frame(call);
    for (int n = 0; n < call->job.tensor_count; n++) {
        const int i = n < op->in_count ? n + op->out_count : n - op->in_count;
        if (!okl__has(outside, i)) OKL_TRY(join(&all, call->job.facts.given[i], op->params[i]));
    }
    int64_t shape[OKL_MAX_RANK];
    for (int d = 0; d < all.rank; d++) shape[d] = all.axes[all.rank - 1 - d].size;
    if (op->takes_axes || call->steps.gradient) {
        int64_t count;
        OKL_TRY(okl__count(OKL_U8, all.rank, shape, &count));
        okl__set_row_major(&call->job.facts.frame, all.rank, shape);
    }
    if (op->takes_axes) OKL_TRY(find_rows(call, axes, &all.rank, shape));
    if (call->steps.gradient) return take_gradients(call);
    for (int i = 0; i < op->out_count; i++) {
        const okl_status status = okl__take_output(call, i, all.rank, shape);
        if (status != OKL_OK) return okl__blame(call, i, status);
    }
    if (!op->takes_axes) okl__set_row_major(&call->job.facts.frame, all.rank, shape);
    return OKL_OK;
}
