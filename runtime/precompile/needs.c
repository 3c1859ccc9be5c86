/* Which kernels ops need. These ask a dry context for them. */
#include "dry.h"

#include "base/error.h"
#include "call/steps.h"
#include "families/families.h"
#include "families/map/map.h"
#include "sample.h"

#include <opkiln/ops/copy.h>

#include <string.h>

bool okl__form_is_within(const okl_op *op, const okl_form *form, uint32_t dtypes) {
    const int count = op->out_count + op->in_count;
    for (const okl_form *other = op->forms; other < op->forms + op->form_count; other++) {
        /* The first tensor, inputs before outputs, that tells the two apart is a choice. */
        for (int n = 0; n < count; n++) {
            const int i = (n + op->out_count) % count;
            if (other->dtypes[i] == form->dtypes[i]) continue;
            if (!okl__has(dtypes, form->dtypes[i])) return false;
            break;
        }
    }
    return true;
}

static okl_status note_moves(okl_context *dry, okl_dtype dtype) {
    okl_tensor inputs[2], joined = OKL_EMPTY;
    okl_job move;
    OKL_TRY(okl_alloc(dry, inputs, dtype, OKL_SHAPE(1)));
    inputs[1] = inputs[0];
    okl_status status = okl__make_move(dry, inputs, inputs, &move);
    if (status == OKL_OK) status = okl__families[move.step->family]->list(dry, &move);
    if (status == OKL_OK) status = okl_concat(dry, &joined, inputs, 2, 0);
    okl_free(&joined);
    okl_free(inputs);
    return status;
}

typedef struct {
    okl_context *dry;
    const okl_op *op;
    const okl_form *form;
    okl_status status;
} sampler;

/* A call that the op refuses, through its `require` perhaps, needs no kernel. */
static void try_call(void *state, okl_sample sample) {
    sampler *s = state;
    const okl_op *op = s->op;
    okl_tensor tensors[OKL_MAX_TENSORS];
    okl_scalar scalars[OKL_MAX_SCALARS];
    for (int i = 0; i < op->scalar_count; i++) scalars[i] = okl_scalar_i64(1);
    if (s->status != OKL_OK) return;
    okl_status status = okl__make_sample(s->dry, op, s->form, &sample, tensors);
    if (status == OKL_OK)
        status = okl_call(s->dry, op, tensors, op->out_count, tensors + op->out_count, op->in_count,
                          scalars, op->scalar_count, sample.axes);
    for (int i = 0; i < op->out_count + op->in_count; i++) okl_free(&tensors[i]);
    if (status == OKL_ERROR_MEMORY) s->status = status;
}

/* With `usual`, also the tuned kernels of the calls that each family takes for usual. */
static okl_status note_form(okl_context *dry, const okl_op *op, const okl_form *form, bool usual) {
    static const okl_tensor point = {.rank = 0};
    okl_job job = {form->code, .out_count = op->out_count,
                   .tensor_count = op->out_count + op->in_count};
    okl__set_dtypes(&job, form->dtypes);
    for (int i = 0; i < job.tensor_count; i++) job.facts.given[i] = job.facts.placed[i] = &point;
    okl_steps steps;
    okl__find_steps(op, form, &steps);
    sampler s = {dry, op, form, OKL_OK};
    for (int i = 0; i < steps.count; i++) {
        okl__take_step(&job, &steps, i);
        const okl_family *family = okl__families[job.step->family];
        OKL_TRY(family->list(dry, &job));
        if (usual && family->list_usual) family->list_usual(job.step, try_call, &s);
        OKL_TRY(s.status);
    }
    for (int i = 0; i < job.tensor_count; i++) OKL_TRY(note_moves(dry, form->dtypes[i]));
    return OKL_OK;
}

/* Apps upload and download with okl_copy, so it comes along: for argmax's i64, too. */
static okl_status note_copies(okl_context *dry, const okl_op *op, const okl_form *form) {
    const okl_op *copy = okl_op_copy();
    for (const okl_form *each = copy->forms; each < copy->forms + copy->form_count; each++)
        if (memchr(form->dtypes, each->dtypes[0], (size_t)op->out_count + op->in_count))
            OKL_TRY(note_form(dry, copy, each, false));
    return OKL_OK;
}

okl_status okl__note_ops(okl_context *dry, const okl_op *const *ops, int op_count,
                         const okl_precompile_options *options) {
    bool any = false;
    for (int i = 0; i < op_count; i++) {
        const okl_op *op = ops[i];
        for (const okl_form *form = op->forms; form < op->forms + op->form_count; form++) {
            if (options->dtypes && !okl__form_is_within(op, form, options->dtypes)) continue;
            OKL_TRY(note_form(dry, op, form, !options->minimal));
            OKL_TRY(note_copies(dry, op, form));
            any = true;
        }
    }
    return any ? OKL_OK : OKL_FAIL(OKL_ERROR_DTYPE, "none of the ops takes any of the dtypes");
}
