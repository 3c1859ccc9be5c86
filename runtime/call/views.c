/* Scratch that is a view of another tensor, as a gradient with a frame has. */
#include "call.h"

/* In the frame's shape or, for its rows, in that with one element along each. */
static okl_tensor along_frame(const okl_facts *facts, const okl_tensor *t, bool rows) {
    okl_tensor view = okl__in_rank(t, facts->frame.rank);
    for (int d = 0; d < view.rank; d++) {
        if (view.shape[d] == 1) view.strides[d] = 0;
        view.shape[d] = rows && okl__has(facts->reduced, d) ? 1 : facts->frame.shape[d];
    }
    return view;
}

/* Whether the axes from `first` to `end` step as one, and by what. */
static bool merges(const okl_tensor *t, int first, int end, int64_t *stride) {
    int64_t count = 1;
    *stride = 0;
    for (int d = end - 1; d >= first; count *= t->shape[d--]) {
        if (t->shape[d] == 1) continue;
        if (count == 1) *stride = t->strides[d];
        if ((uint64_t)t->strides[d] != (uint64_t)*stride * (uint64_t)count) return false;
    }
    return true;
}

/* Keeps `own` axes at one end of `t`, and merges the others. */
static bool reshape(okl_tensor *t, bool leading, int own, const int64_t *shape) {
    const okl_tensor from = *t;
    const int kept = (int)okl__min(own, from.rank), rest = leading ? own : 0;
    int64_t stride = 0;
    const int first = leading ? kept : 0;
    if (okl__has_elements(&from) && !merges(&from, first, first + from.rank - kept, &stride))
        return false;
    t->rank = own + 1;
    for (int d = 0; d <= own; d++) {
        const int axis = leading ? d : from.rank - 1 - (own - d);
        t->shape[d] = shape[d];
        t->strides[d] = d == rest ? stride : axis >= 0 && axis < from.rank ? from.strides[axis] : 0;
    }
    return true;
}

static void flip(const okl_facts *facts, okl_tensor *t) {
    const int d = __builtin_ctz(facts->reduced) - (facts->frame.rank - t->rank);
    if (d < 0 || t->shape[d] < 2 || !okl__has_elements(t)) return;
    t->offset += (t->shape[d] - 1) * t->strides[d];
    t->strides[d] = -t->strides[d];
}

okl_status okl__view_scratch(const okl_call_state *call, const okl_scratch *its,
                             const okl_tensor *of, const int64_t *shape, okl_tensor *view,
                             bool *is_copy) {
    const okl_facts *facts = &call->job.facts;
    *view = *of;
    if (its->lies == OKL_LIES_FLIPPED) {
        flip(facts, view);
        return OKL_OK;
    }
    const bool leading = its->lies == OKL_LIES_LEADING;
    *view = along_frame(facts, of, its->lies == OKL_LIES_ROWS);
    if (reshape(view, leading, its->shape.rank - 1, shape)) return OKL_OK;
    const okl_tensor from = *view;
    OKL_TRY(okl_alloc(call->ctx, view, from.dtype, from.rank, from.shape));
    *is_copy = true;
    OKL_TRY(okl__copy_aside(call->ctx, view, &from, "axes that do not merge"));
    reshape(view, leading, its->shape.rank - 1, shape);
    return OKL_OK;
}
