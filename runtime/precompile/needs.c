/* Which kernels ops need. These ask a dry context for them. */
#include "dry.h"

#include "base/error.h"
#include "call/call.h"
#include "families/families.h"
#include "families/map/map.h"
#include "families/sort/sort.h"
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
    OKL_TRY(okl_alloc(dry, inputs, dtype, OKL_SHAPE(1 << 14, 1)));
    inputs[1] = inputs[0];
    okl_status status = okl__make_move(dry, inputs, inputs, &move);
    if (status == OKL_OK) status = okl__families[move.step->family]->list(dry, &move);
    for (int axis = 0; axis < 2 && status == OKL_OK; axis++) { /* long rows, and short ones */
        status = okl_concat(dry, &joined, inputs, 2, axis);
        okl_free(&joined);
    }
    okl_free(inputs);
    return status;
}

/* Up to so many i64 inputs of one step are listed with i32 tensors in every mix. */
enum { MOST_MIXED = 4 };

typedef struct {
    okl_context *dry;
    const okl_op *op;
    const okl_form *form;
    bool usual; /* also the tuned kernels of the calls that each family takes for usual */
    okl_status status;
} lister;

/* The inputs for which an i32 tensor leads to this form, if to no other. */
static uint32_t narrowable(const okl_op *op, const okl_form *form) {
    uint32_t inputs = okl__takes_i32(op);
    for (int i = 0; inputs >> i; i++)
        if (form->dtypes[i] != OKL_I64) inputs &= ~(1U << i);
    return inputs;
}

/* A call that the op refuses, through its `require` perhaps, needs no kernel. Nor does one whose
 * named outputs are too large for any device. */
static void try_call(lister *l, const okl_sample_call *sample, uint32_t narrow) {
    const okl_op *op = l->op;
    const int count = op->out_count + op->in_count;
    okl_tensor tensors[OKL_MAX_TENSORS];
    okl_scalar scalars[OKL_MAX_SCALARS];
    uint8_t dtypes[OKL_MAX_TENSORS];
    for (int i = 0; i < count; i++) dtypes[i] = okl__has(narrow, i) ? OKL_I32 : l->form->dtypes[i];
    okl_status status =
        okl__make_sample(l->dry, op, &(okl_form){l->form->code, dtypes}, sample, tensors);
    if (status == OKL_OK)
        status =
            okl__call_with_guesses(l->dry, op, tensors, scalars, op->takes_axes ? sample->axes : 0);
    for (int i = 0; i < count; i++) okl_free(&tensors[i]);
    if (status == OKL_ERROR_MEMORY && okl__leading_rank(op, l->form) < 0) l->status = status;
}

static void try_sample(void *state, okl_sample_call sample) {
    lister *l = state;
    const uint32_t narrow = narrowable(l->op, l->form);
    if (l->status == OKL_OK) try_call(l, &sample, 0);
    if (l->status == OKL_OK && narrow) try_call(l, &sample, narrow);
}

/* Whether a gradient's input may be broadcast: against another, or a seed that shapes the frame. */
static bool may_sum(const okl_op *op, const okl_gradient *gradient) {
    const uint32_t inputs = ((1U << op->in_count) - 1) << op->out_count;
    return !op->takes_axes || __builtin_popcount(inputs & ~op->whole & ~gradient->seeds) > 1;
}

/* The outputs for all inputs but the first, as for a norm's weights. */
static uint32_t of_weights(const okl_op *op, const okl_gradient *gradient, const okl_pass *pass) {
    uint32_t outputs = 0;
    for (int i = 0; i < (pass ? pass->out_count : op->out_count); i++) {
        const int output = pass ? pass->views[i].tensor : i;
        outputs |= (uint32_t)(output < op->out_count && gradient->of[output] > op->out_count) << i;
    }
    return outputs;
}

/* Lists the steps of the form, or of one of its passes, with i32 tensors for those in `narrow`. */
static okl_status note_steps(lister *l, const okl_pass *pass, okl_steps *steps, uint32_t narrow) {
    static const okl_tensor point = {.rank = 0};
    okl_job job = {l->form->code, .out_count = l->op->out_count,
                   .tensor_count = l->op->out_count + l->op->in_count};
    okl__set_dtypes(&job, l->form->dtypes);
    for (int i = 0; i < OKL_MAX_TENSORS; i++) {
        job.facts.given[i] = job.facts.placed[i] = &point;
        if (okl__has(narrow, i)) job.facts.dtypes[i] = OKL_I32_AS_I64;
    }
    if (pass) okl__take_pass(&job, pass, job.facts.dtypes);
    for (int i = 0; i < steps->count; i++) {
        okl__take_step(&job, steps, i);
        const okl_family *family = okl__families[job.step->family];
        OKL_TRY(family->list(l->dry, &job));
        if (steps->gradient && okl__gives_terms(&job, pass) && may_sum(l->op, steps->gradient))
            OKL_TRY(okl__list_summed(l->dry, &job, of_weights(l->op, steps->gradient, pass)));
        if (l->usual && !narrow && family->list_usual) family->list_usual(job.step, try_sample, l);
        OKL_TRY(l->status);
    }
    return OKL_OK;
}

static okl_status note_mixes(lister *l, const okl_pass *pass, okl_steps *steps) {
    uint32_t seen = pass ? 0 : UINT32_MAX;
    for (int i = 0; pass && i < pass->code->dtype_count; i++)
        if (pass->dtypes[i] < OKL_MAX_TENSORS) seen |= 1U << pass->dtypes[i];
    const uint32_t all = narrowable(l->op, l->form) & seen;
    const bool mixes = __builtin_popcount(all) <= MOST_MIXED;
    for (uint32_t narrow = all; narrow; narrow = mixes ? (narrow - 1) & all : 0)
        OKL_TRY(note_steps(l, pass, steps, narrow));
    return note_steps(l, pass, steps, 0);
}

/* What a gradient's call does beside its passes. It may copy its scratch. */
static okl_status note_whole(lister *l, const okl_step *step) {
    uint8_t narrowed[OKL_MAX_TENSORS];
    for (int i = 0; i < l->op->out_count + l->op->in_count; i++)
        narrowed[i] = okl__has(narrowable(l->op, l->form), i) ? OKL_I32 : l->form->dtypes[i];
    const okl_nest *nest = l->form->code->nest;
    for (int n = 0; n < nest->scratch_count; n++)
        OKL_TRY(note_moves(l->dry, l->form->dtypes[nest->scratch[n].dtype]));
    OKL_TRY(okl__list_whole(l->dry, l->op, l->form, l->form->dtypes));
    OKL_TRY(okl__list_whole(l->dry, l->op, l->form, narrowed));
    if (l->usual && okl__is_matmul(step))
        okl__families[step->family]->list_usual(step, try_sample, l);
    return l->status;
}

static okl_status note_form(okl_context *dry, const okl_op *op, const okl_form *form, bool usual) {
    lister l = {dry, op, form, usual, OKL_OK};
    okl_steps steps;
    okl__find_steps(op, form, &steps);
    if (!steps.nest) OKL_TRY(note_mixes(&l, NULL, &steps));
    if (steps.nest && steps.gradient) OKL_TRY(note_whole(&l, steps.items));
    for (int i = 0; steps.nest && i < steps.nest->pass_count; i++) {
        const okl_pass *pass = &steps.nest->passes[i];
        steps.items = pass->code->steps;
        steps.count = pass->code->step_count;
        OKL_TRY(note_mixes(&l, pass, &steps));
    }
    for (int i = 0; i < op->out_count + op->in_count; i++)
        OKL_TRY(note_moves(dry, form->dtypes[i]));
    return OKL_OK;
}

/* Apps upload and download with okl_copy, so it comes along: for argmax's i64 and i32 indices too.
 */
static okl_status note_copies(okl_context *dry, const okl_op *op, const okl_form *form) {
    const okl_op *copy = okl_op_copy();
    for (const okl_form *each = copy->forms; each < copy->forms + copy->form_count; each++)
        if (memchr(form->dtypes, each->dtypes[0], (size_t)op->out_count + op->in_count) ||
            (each->dtypes[0] == OKL_I32 && narrowable(op, form)))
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

/* Copies of each dtype and of the indices come along, since a sort of any layout needs them. */
static okl_status note_sorts(okl_context *dry, uint32_t dtypes) {
    const uint32_t sorted = (dtypes ? dtypes : UINT32_MAX) & ((2U << OKL_F64) - (1U << OKL_BOOL));
    const okl_op *copy = okl_op_copy();
    for (okl_dtype dtype = OKL_BOOL; dtype <= OKL_F64; dtype++)
        if (okl__has(sorted, dtype)) OKL_TRY(okl__list_sorts(dry, dtype));
    for (const okl_form *each = copy->forms; sorted && each < copy->forms + copy->form_count;
         each++)
        if (okl__has(sorted | 1U << OKL_I64, each->dtypes[0]))
            OKL_TRY(note_form(dry, copy, each, false));
    return sorted ? OKL_OK : OKL_FAIL(OKL_ERROR_DTYPE, "none of the dtypes can be sorted");
}

okl_status okl__note_wanted(okl_context *dry, const okl_wanted *wanted,
                            const okl_precompile_options *options) {
    const okl_status of_ops = okl__note_ops(dry, wanted->ops, wanted->op_count, options);
    if (!wanted->sorts || (of_ops != OKL_OK && of_ops != OKL_ERROR_DTYPE)) return of_ops;
    const okl_status of_sorts = note_sorts(dry, options->dtypes);
    return of_sorts == OKL_ERROR_DTYPE && of_ops == OKL_OK ? OKL_OK : of_sorts;
}
