/* The extents of an op's named indices, and the shapes that they ask for. */
#include "call.h"

#include <inttypes.h>

static okl_list_text shape_text(const okl_call_state *call, int tensor) {
    const okl_tensor *t = call->job.facts.given[tensor];
    return okl__list_text(t->rank, t->shape);
}

static int64_t size_of(const okl_call_state *call, okl_tensor_axis at) {
    return call->job.facts.given[at.tensor]->shape[at.axis];
}

/* If the input has several elements, that is the fault to report. */
static okl_status check_like(const okl_call_state *call, int output, int input) {
    const okl_tensor *const *given = call->job.facts.given;
    const bool fits = given[output]->rank == given[input]->rank && call->extents[output].count == 1;
    if (fits || call->extents[input].count != 1) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_SHAPE, "it has shape %s, but is the gradient of '%s', of shape %s",
                    shape_text(call, output).text, call->op->params[input],
                    shape_text(call, input).text);
}

static okl_status check_operand(const okl_call_state *call, int i) {
    const okl_nest *nest = call->steps.nest;
    if (okl__has(nest->single, i) && call->extents[i].count != 1)
        return OKL_FAIL(
            OKL_ERROR_SHAPE,
            "it has shape %s, but is read without subscripts, so it must have one element",
            shape_text(call, i).text);
    if (okl__has(call->fresh & nest->needed, i))
        return OKL_FAIL(OKL_ERROR_SHAPE, "%s: allocate it first",
                        okl__has(nest->kept, i) ? "the op updates what it holds"
                                                : "the inputs do not imply its shape");
    if (i >= call->op->out_count || okl__has(call->fresh, i)) return OKL_OK;
    if (nest->like[i]) return check_like(call, i, nest->like[i]);
    const int rank = call->job.facts.given[i]->rank, wanted = nest->out_ranks[i];
    if (rank == wanted) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_SHAPE,
                    "it has rank %d (shape %s), but the op writes it with %d subscript%s", rank,
                    shape_text(call, i).text, wanted, wanted == 1 ? "" : "s");
}

static okl_status describe_fresh(okl_call_state *call, int output) {
    const okl_nest *nest = call->steps.nest;
    const okl_tensor *like = call->job.facts.given[nest->like[output]];
    if (nest->like[output]) return okl__take_output(call, output, like->rank, like->shape);
    int64_t shape[OKL_MAX_RANK] = {0};
    for (int n = 0; n < nest->named_count; n++)
        for (int k = 0; k < nest->named[n].axis_count; k++)
            if (nest->named[n].axes[k].tensor == output)
                shape[nest->named[n].axes[k].axis] = call->measures.extents[n];
    return okl__take_output(call, output, nest->out_ranks[output], shape);
}

okl_status okl__find_named_outputs(okl_call_state *call) {
    for (int i = 0; i < call->job.tensor_count; i++) {
        const okl_status status = check_operand(call, i);
        if (status != OKL_OK) return okl__blame(call, i, status);
    }
    if (call->fresh) call->steps.nest->measure(&call->job.facts, &call->measures);
    for (int i = 0; call->fresh >> i; i++) {
        const okl_status status = okl__has(call->fresh, i) ? describe_fresh(call, i) : OKL_OK;
        if (status != OKL_OK) return okl__blame(call, i, status);
    }
    return OKL_OK;
}

static okl_status check_axis(const okl_call_state *call, const okl_named *index, int64_t extent,
                             okl_tensor_axis at) {
    const char *const *names = call->op->params;
    const int64_t size = size_of(call, at);
    if (size == extent) return OKL_OK;
    if (index->rule == OKL_AXES_AGREE) {
        const okl_tensor_axis first = index->axes[0];
        return OKL_FAIL(
            OKL_ERROR_SHAPE,
            "the index '%s' runs along axis %d of '%s', of size %" PRId64
            ", and along axis %d of '%s', of size %" PRId64 "; the shapes are %s and %s",
            index->name, first.axis, names[first.tensor], extent, at.axis, names[at.tensor], size,
            shape_text(call, first.tensor).text, shape_text(call, at.tensor).text);
    }
    if (size > extent && at.tensor >= call->op->out_count) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_SHAPE,
                    "the index '%s' has a range of %" PRId64
                    ", but runs along axis %d of '%s', of size %" PRId64 "; the shape is %s",
                    index->name, extent, at.axis, names[at.tensor], size,
                    shape_text(call, at.tensor).text);
}

okl_status okl__check_indices(okl_call_state *call) {
    const okl_nest *nest = call->steps.nest;
    nest->measure(&call->job.facts, &call->measures);
    for (int n = 0; n < nest->named_count; n++) {
        const okl_named *index = &nest->named[n];
        for (int k = 0; k < index->axis_count; k++)
            OKL_TRY(check_axis(call, index, call->measures.extents[n], index->axes[k]));
    }
    return OKL_OK;
}
