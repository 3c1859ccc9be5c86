/* Runs the passes of an op with named indices, each as a job of its own. */
#include "call.h"

#include <string.h>

typedef struct {
    okl_call_state *call;
    uint64_t choices; /* as the first round has them */
    okl_tensor *scratch;
    bool allocated[OKL_MAX_SCRATCH], viewed[OKL_MAX_SCRATCH];
} memory;

static void shape_of(const okl_call_state *call, const okl_space *space, int64_t *shape) {
    for (int d = 0; d < space->rank; d++) shape[d] = call->measures.extents[space->indices[d]];
}

/* The one that holds the gradient of a matmul, or less than 0. */
static int scratch_of_product(const okl_call_state *call) {
    return call->steps.gradient ? call->steps.gradient->product.scratch - OKL_MAX_TENSORS : -1;
}

/* Returns its rank. */
static int scratch_shape(const okl_call_state *call, const okl_scratch *its, int64_t *shape) {
    const okl_facts *facts = &call->job.facts;
    if (its - call->steps.nest->scratch == scratch_of_product(call)) {
        okl_tensor made;
        okl__product_shape(call, &made);
        memcpy(shape, made.shape, (size_t)made.rank * sizeof *shape);
        return made.rank;
    }
    shape_of(call, &its->shape, shape);
    if (its->lies != OKL_LIES_BY_ROW && its->lies != OKL_LIES_BY_ELEMENT) return its->shape.rank;
    const uint32_t gone = its->lies == OKL_LIES_BY_ROW ? facts->reduced : 0;
    for (int d = 0; d < facts->frame.rank; d++)
        shape[d] = okl__has(gone, d) ? 1 : facts->frame.shape[d];
    return facts->frame.rank;
}

/* So that a pass that is too large fails before any has written. */
static okl_status make_room(memory *m, const okl_pass *pass) {
    const okl_call_state *call = m->call;
    int64_t shape[OKL_MAX_RANK], count;
    shape_of(call, &pass->frame, shape);
    if (pass->frame.rank > 0 && okl__count(OKL_U8, pass->frame.rank, shape, &count) != OKL_OK)
        return OKL_FAIL(OKL_ERROR_SHAPE, "its indices have too many values: %s", okl_last_error());
    for (int i = 0; i < pass->out_count; i++) {
        const int n = pass->views[i].tensor - OKL_MAX_TENSORS;
        if (n < 0 || m->allocated[n]) continue;
        const okl_scratch *its = &call->steps.nest->scratch[n];
        const int rank = scratch_shape(call, its, shape);
        const okl_status status =
            okl_alloc(call->ctx, &m->scratch[n], call->form->dtypes[its->dtype], rank, shape);
        if (status != OKL_OK)
            return OKL_FAIL(status, "scratch of shape %s: %s", okl__list_text(rank, shape).text,
                            okl_last_error());
        m->allocated[n] = true;
    }
    return OKL_OK;
}

/* Of the call, or in scratch. A view is made when it is first read. */
/* NOLINTNEXTLINE(misc-no-recursion): a view is of an earlier tensor */
static okl_status find_tensor(memory *m, int tensor, const okl_tensor **found) {
    const int n = tensor - OKL_MAX_TENSORS;
    const okl_scratch *its = n < 0 ? NULL : &m->call->steps.nest->scratch[n];
    const bool is_view = its && its->lies >= OKL_LIES_FLIPPED;
    *found = its ? &m->scratch[n] : m->call->job.facts.placed[tensor];
    if (!is_view || m->viewed[n]) return OKL_OK;
    const okl_tensor *of;
    int64_t shape[OKL_MAX_RANK];
    OKL_TRY(find_tensor(m, its->of, &of));
    shape_of(m->call, &its->shape, shape);
    m->viewed[n] = true;
    return okl__view_scratch(m->call, its, of, shape, &m->scratch[n], &m->allocated[n]);
}

static void make_view(const okl_tensor *t, const okl_view *view, const okl_tensor *frame,
                      okl_tensor *to) {
    memcpy(to, t, offsetof(okl_tensor, rank));
    to->reserved = 0;
    const bool leads = memchr(view->follows, frame->rank + 1, (size_t)t->rank);
    to->rank = view->kind == OKL_VIEW_WALKED ? frame->rank + leads : 0;
    for (int d = 0; d < to->rank; d++) to->shape[d] = 1, to->strides[d] = 0;
    for (int d = 0; d < t->rank; d++) {
        const int follows = view->follows[d] - 1;
        if ((follows >= 0) != (view->kind == OKL_VIEW_WALKED)) continue;
        const int own = follows >= 0 ? (follows + leads) % to->rank : to->rank++;
        if (follows < 0) to->strides[own] = 0;
        to->shape[own] =
            follows >= 0 && follows < frame->rank ? frame->shape[follows] : t->shape[d];
        /* The strides of an empty tensor, or of an axis of size 1, may be anything. */
        if (t->shape[d] > 1)
            to->strides[own] = (int64_t)((uint64_t)to->strides[own] + (uint64_t)t->strides[d]);
    }
}

static void set_frame(const okl_call_state *call, const okl_pass *pass, okl_facts *facts) {
    if (pass->frame.rank < 0) {
        facts->frame = call->job.facts.frame;
        facts->reduced = call->op->takes_axes ? call->job.facts.reduced : 0;
        facts->row_length = call->op->takes_axes ? call->job.facts.row_length : 1;
        return;
    }
    int64_t shape[OKL_MAX_RANK];
    shape_of(call, &pass->frame, shape);
    okl__set_row_major(&facts->frame, pass->frame.rank, shape);
    facts->reduced = pass->reduced;
    facts->row_length = pass->along >= 0 ? call->measures.extents[pass->along] : pass->reduced != 0;
    for (int d = 0; d < pass->frame.rank; d++)
        if (okl__has(pass->reduced, d)) facts->row_length *= shape[d];
}

static bool has_work(const okl_job *job, const okl_pass *pass) {
    const okl_step *step = pass->code->steps;
    const bool scans = step->family == OKL_FAMILY_SCAN;
    const bool puts = step->family == OKL_FAMILY_SCATTER || (scans && step->aim.run[0]);
    if (puts && !okl__has_elements(job->facts.placed[1])) return false;
    for (int d = 0; step->factors && d < step->factors->rank - step->factors->depth_rank; d++)
        if (job->facts.frame.shape[d] == 0) return false; /* an output may lack that axis */
    const bool has_rows = step->family == OKL_FAMILY_ROWS || (scans && !puts);
    if (!has_rows && !step->factors && !step->attention && pass->frame.rank >= 0)
        return okl__has_elements(&job->facts.frame);
    for (int i = 0; i < job->out_count; i++)
        if (okl__has_elements(job->facts.placed[i])) return true;
    return false;
}

static okl_status run_pass(memory *m, const okl_pass *pass) {
    okl_call_state *call = m->call;
    const okl_facts *whole = &call->job.facts;
    okl_job job; /* too large to clear */
    okl_tensor views[OKL_MAX_TENSORS];
    okl__take_pass(&job, pass, whole->dtypes);
    memcpy(job.facts.given, whole->given, sizeof whole->given);
    memcpy(job.facts.scalars, whole->scalars, (size_t)call->op->scalar_count * sizeof(okl_scalar));
    job.facts.call_frame = whole->call_frame;
    job.facts.round = whole->round;
    job.facts.round_bytes = whole->round_bytes;
    set_frame(call, pass, &job.facts);
    for (int i = 0; i < pass->view_count; i++) {
        const okl_view *view = &pass->views[i];
        if (view->tensor >= OKL_MAX_TENSORS) {
            const okl_tensor *t;
            OKL_TRY(find_tensor(m, view->tensor, &t));
            OKL_TRY(okl__place(call->ctx, &job, i, t));
        } else {
            job.facts.placed[i] = whole->placed[view->tensor];
            job.addresses[i] = call->job.addresses[view->tensor];
        }
        if (view->kind == OKL_VIEW_WHOLE) continue;
        make_view(job.facts.placed[i], view, &job.facts.frame, &views[i]);
        job.facts.placed[i] = &views[i];
    }
    if (!has_work(&job, pass)) return OKL_OK;
    if (job.code->prepare) job.code->prepare(&job.facts); /* the call's own has tested the same */
    okl_steps steps;
    steps.items = job.code->steps;
    steps.count = job.code->step_count;
    return okl__run_steps(call, &job, &steps, pass);
}

static uint64_t choices_of(const okl_call_state *call) {
    const okl_target *target = &call->ctx->target;
    if (!target->dialect) return call->measures.cpu_choices;
    uint64_t choices = call->measures.choices;
    for (int i = 0; i < call->op->out_count; i++)
        if (okl__size(&call->job, i) > target->whole_bytes)
            choices &= ~call->steps.nest->if_whole[i];
    return choices;
}

static bool is_chosen(const memory *m, const okl_pass *pass) {
    return (m->choices & (pass->when | pass->unless)) == pass->when;
}

static void measure_round(okl_call_state *call, int64_t round) {
    if (round == call->job.facts.round) return;
    call->job.facts.round = round;
    call->steps.nest->measure(&call->job.facts, &call->measures);
}

/* Something to do for the passes up to `end`, in each of so many rounds. */
typedef okl_status action(memory *m, const okl_pass *first, const okl_pass *end, int64_t rounds);

static okl_status make_room_for_all(memory *m, const okl_pass *first, const okl_pass *end,
                                    int64_t rounds) {
    okl_call_state *call = m->call;
    if (first->rounds) {
        int64_t most[OKL_MAX_NAMED] = {0};
        const int count = call->steps.nest->named_count;
        for (int64_t round = rounds - 1; round >= 0; round--) {
            measure_round(call, round);
            for (int n = 0; n < count; n++) most[n] = okl__max(most[n], call->measures.extents[n]);
        }
        memcpy(call->measures.extents, most, (size_t)count * sizeof *most);
    }
    for (const okl_pass *pass = first; pass < end; pass++)
        if (is_chosen(m, pass)) OKL_TRY(make_room(m, pass));
    if (first->rounds) call->steps.nest->measure(&call->job.facts, &call->measures);
    return OKL_OK;
}

static okl_status run_all(memory *m, const okl_pass *first, const okl_pass *end, int64_t rounds) {
    for (int64_t round = 0; round < rounds; round++) {
        measure_round(m->call, round);
        for (const okl_pass *pass = first; pass < end; pass++)
            if (is_chosen(m, pass)) OKL_TRY(run_pass(m, pass));
    }
    measure_round(m->call, 0);
    return OKL_OK;
}

static okl_status for_each_stretch(memory *m, action *act) {
    const okl_nest *nest = m->call->steps.nest;
    const okl_pass *const last = nest->passes + nest->pass_count;
    for (const okl_pass *first = nest->passes, *end = first; first < last; first = end) {
        while (end < last && end->rounds == first->rounds) end++;
        const int64_t rounds = first->rounds ? m->call->measures.extents[first->rounds - 1] : 1;
        if (rounds) OKL_TRY(act(m, first, end, rounds));
    }
    return OKL_OK;
}

okl_status okl__run_passes(okl_call_state *call) {
    const int count = call->steps.nest->scratch_count;
    okl_tensor scratch[count + 1];
    memory m = {call, choices_of(call), .scratch = scratch};
    okl_status status = for_each_stretch(&m, make_room_for_all);
    if (status == OKL_OK) status = for_each_stretch(&m, run_all);
    if (status == OKL_OK && call->steps.gradient) {
        const int n = scratch_of_product(call);
        status = okl__write_whole(call, n >= 0 && m.allocated[n] ? &scratch[n] : NULL);
    }
    for (int n = 0; n < count; n++)
        if (m.allocated[n]) okl_free(&scratch[n]);
    return status;
}
