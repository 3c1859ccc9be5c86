#include "needs.h"

#include "../call/moves.h"
#include "../call/run.h"
#include "../call/table.h"
#include "../context.h"
#include "../error.h"
#include "../product/general.h"
#include "../reduce/general.h"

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

/* The variants of the per-element loops that have all these flags. */
static okl_status note_variants(okl_context *dry, const okl_job *job, int flags) {
    okl_variant variants[OKL_MAX_VARIANTS];
    okl_plan plan;
    okl_kernel *kernel;
    for (int i = 0, count = okl__list_variants(&dry->target, job, variants); i < count; i++) {
        plan.variant = variants[i];
        if ((variants[i].flags & flags) == flags)
            OKL_TRY(okl__find_kernel(dry, &dry->target, job, &plan, &kernel));
    }
    return OKL_OK;
}

static okl_status note_moves(okl_context *dry, okl_dtype dtype) {
    okl_tensor parts[2], joined = OKL_EMPTY;
    okl_job move;
    OKL_TRY(okl_alloc(dry, parts, dtype, OKL_SHAPE(1)));
    parts[1] = parts[0];
    okl_status status = okl__make_move(dry, parts, parts, &move);
    if (status == OKL_OK) status = note_variants(dry, &move, 0);
    if (status == OKL_OK) status = okl_concat(dry, &joined, parts, 2, 0);
    okl_free(&joined);
    okl_free(parts);
    return status;
}

static okl_status note_map(okl_context *dry, const okl_job *job) {
    OKL_TRY(note_variants(dry, job, 0));
    const okl_layout endless = {.rank = 1, .axes = {{.size = INT64_MAX}}};
    if (!okl__suits_table(job, &endless)) return OKL_OK;
    const okl_job lookup = okl__lookup_job(job);
    return note_variants(dry, &lookup, 0);
}

static okl_status note_form(okl_context *dry, const okl_op *op, const okl_form *form) {
    static const okl_tensor point = {.rank = 0};
    okl_job job = {form->code, op->out_count, .tensor_count = op->out_count + op->in_count};
    okl__set_dtypes(&job, form->dtypes);
    for (int i = 0; i < job.tensor_count; i++) job.facts.given[i] = job.facts.placed[i] = &point;
    if (job.code->product.dtype)
        OKL_TRY(okl__list_general_products(dry, &job));
    else
        OKL_TRY(job.code->stage_count ? okl__list_general_rows(dry, &job) : note_map(dry, &job));
    OKL_TRY(note_variants(dry, &job, OKL_CHECK));
    for (int i = 0; i < job.tensor_count; i++) OKL_TRY(note_moves(dry, form->dtypes[i]));
    return OKL_OK;
}

/* Apps upload and download with okl_copy, so it comes along: for argmax's i64, too. */
static okl_status note_copies(okl_context *dry, const okl_op *op, const okl_form *form) {
    const okl_op *copy = okl_op_copy();
    for (const okl_form *each = copy->forms; each < copy->forms + copy->form_count; each++)
        if (memchr(form->dtypes, each->dtypes[0], (size_t)op->out_count + op->in_count))
            OKL_TRY(note_form(dry, copy, each));
    return OKL_OK;
}

okl_status okl__note_ops(okl_context *dry, const okl_op *const *ops, int op_count,
                         const okl_precompile_options *options) {
    bool any = false;
    for (int i = 0; i < op_count; i++) {
        const okl_op *op = ops[i];
        for (const okl_form *form = op->forms; form < op->forms + op->form_count; form++) {
            if (options->dtypes && !okl__form_is_within(op, form, options->dtypes)) continue;
            OKL_TRY(note_form(dry, op, form));
            OKL_TRY(note_copies(dry, op, form));
            if (!options->minimal) OKL_TRY(okl__note_usual(dry, op, form));
            any = true;
        }
    }
    return any ? OKL_OK : OKL_FAIL(OKL_ERROR_DTYPE, "none of the ops takes any of the dtypes");
}
