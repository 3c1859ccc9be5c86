/* The family of steps that weigh values by the softmax of a product. */
#include "base/error.h"
#include "device/context.h"
#include "kernel/family.h"
#include "kernels.h"

/* In order of preference. */
static okl_attend_fn *const ways[] = {okl__attend_by_wgmma, okl__attend_by_mma,
                                      okl__attend_generally};

static okl_status run_fitted(okl_context *ctx, okl_target *target, const okl_attending *p) {
    okl_status status = OKL_ERROR_NO_DEVICE;
    for (size_t i = 0; i < sizeof ways / sizeof *ways && status == OKL_ERROR_NO_DEVICE; i++)
        status = ways[i](ctx, target, p);
    return status;
}

static okl_status run(okl_context *ctx, const okl_job *job) {
    okl_attending p;
    OKL_TRY(okl__find_attention(job, &p));
    OKL_RETURN_FITTED(ctx, target, run_fitted(ctx, &target, &p))
}

/* Many queries, of a spec whose last axes are heads, length and size. */
static void list_usual(const okl_step *step, okl_sample_fn *take, void *sampler) {
    (void)step;
    for (int64_t size = 64; size <= 256; size *= 2)
        take(sampler, (okl_sample_call){.rank = 3, {32, 4096, size}});
}

static bool has_role(const okl_job *job, int role, int n) {
    const okl_attention_code *code = job->step->attention;
    switch ((okl_attention_role)role) {
    case OKL_ROLE_OWN: return n == 0;
    case OKL_ROLE_SIDES: return n < code->side_count;
    case OKL_ROLE_LINES: return n < code->side_count && code->sides[n].tensor >= 0;
    case OKL_ROLE_SUMMARIES: return n < code->side_count && n == OKL_SUMMARIES;
    case OKL_ROLE_STRIP: return n == code->strip;
    }
    return false;
}

static bool spell(FILE *out, const okl_job *job, char letter, int n) {
    const okl_attention_code *code = job->step->attention;
    const okl_side_code *side = &code->sides[okl__min(n, code->side_count - 1)];
    const okl_dtype dtype = job->facts.dtypes[side->dtype];
    switch (letter) {
    case 'o': fputs(job->code->name, out); return true;
    case 'c': fputs(okl_dtype_name(code->type), out); return true;
    case 'k': fputs(okl_dtype_name(okl__slot_type(job, n)), out); return true;
    case 'u': fprintf(out, "%d", code->outer_rank); return true;
    case 't': fputs(okl_dtype_name(dtype), out); return true;
    case 'z': fprintf(out, "%zu", okl_dtype_size(dtype)); return true;
    case 'm': fprintf(out, "%d", side->tensor); return true;
    case 'r': fprintf(out, "%d", job->code->ranks[side->tensor]); return true;
    case 'x': fprintf(out, "%d", side->across); return true;
    case 'y': fprintf(out, "%d", side->along); return true;
    default: return false;
    }
}

const okl_family okl__attention_family = {run,        okl__cpu_attention,   okl__list_attention,
                                          list_usual, .has_role = has_role, .spell = spell};
