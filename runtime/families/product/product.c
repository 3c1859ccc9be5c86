/* The family of steps that hold a matmul, or a product by indices. */
#include "loops/product.h"
#include "base/error.h"
#include "device/context.h"
#include "kernel/family.h"
#include "kernel/launch.h"
#include "tiling.h"

static okl_status shape(const okl_job *job, const char *const *names, okl_tensor *product) {
    const int left = job->step->product.a, right = job->step->product.b;
    const okl_tensor *a = job->facts.given[left], *b = job->facts.given[right];
    const char *fault = NULL;
    if (a->rank < 2 || b->rank < 2)
        fault = "both need rank 2 or more";
    else if (a->shape[a->rank - 1] != b->shape[b->rank - 2])
        fault = "their inner sizes differ";
    product->rank = (int32_t)okl__max(a->rank, b->rank);
    for (int back = 1; !fault && back <= product->rank; back++) {
        const int64_t x = back <= a->rank && back != 1 ? a->shape[a->rank - back] : 1;
        const int64_t y = back <= b->rank && back != 2 ? b->shape[b->rank - back] : 1;
        if (x != y && x != 1 && y != 1) fault = "their batch axes do not broadcast";
        product->shape[product->rank - back] = x == 1 ? y : x;
    }
    if (!fault) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_SHAPE, "cannot multiply '%s' of shape %s by '%s' of shape %s: %s",
                    names[left], okl__list_text(a->rank, a->shape).text, names[right],
                    okl__list_text(b->rank, b->shape).text, fault);
}

/* Whether a computed factor's coordinates could pass what tuned kernels count in. */
static bool is_vast(const okl_problem *p) {
    int64_t longest = p->depth;
    for (int d = 0; d < p->job->facts.frame.rank; d++)
        longest = okl__max(longest, p->job->facts.frame.shape[d]);
    return longest > OKL_MOST_LENGTH && (p->factors[0].is_computed || p->factors[1].is_computed);
}

static okl_status run_whole(okl_context *ctx, okl_target *target, okl_problem *p) {
    if (is_vast(p)) return okl__run_general_product(ctx, target, p);
    const okl_status status = okl__run_tuned_product(ctx, target, p);
    return status == OKL_ERROR_NO_DEVICE ? okl__run_general_product(ctx, target, p) : status;
}

/* A problem that is too much for one launch is halved until each half fits. */
static okl_status run_in_halves(okl_context *ctx, okl_problem *p) { /* NOLINT(misc-no-recursion) */
    const int axis = okl__product_axis_to_split(p);
    if (axis < 0) OKL_RETURN_FITTED(ctx, target, run_whole(ctx, &target, p))
    const int64_t size = okl__extent(p, axis);
    const int64_t half = size > 512 ? okl__round_up(size / 2, 256) : size / 2;
    okl_problem first = *p;
    okl__narrow_problem(&first, axis, 0, half);
    OKL_TRY(run_in_halves(ctx, &first));
    okl__narrow_problem(p, axis, half, size - half);
    return run_in_halves(ctx, p);
}

static okl_status run(okl_context *ctx, const okl_job *job) {
    okl_problem problem;
    okl__pose_problem(job, false, &problem);
    return run_in_halves(ctx, &problem);
}

static void list_layouts(const okl_step *step, okl_sample_fn *take, void *sampler,
                         okl_sample_call sample) {
    take(sampler, sample);
    sample.transposed = 1U << step->product.b;
    take(sampler, sample);
}

static void list_usual(const okl_step *step, okl_sample_fn *take, void *sampler) {
    static const int64_t rows[] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 384, 512, 1024, 4096, 0};
    static const int64_t sizes[] = {64, 256, 768, 1024, 2048, 3072, 4096, 16384, 0};
    for (const int64_t *m = rows; *m && !step->factors; m++) {
        for (const int64_t *k = sizes; *k; k++)
            for (const int64_t *n = sizes; *n; n++)
                list_layouts(step, take, sampler, (okl_sample_call){3, {*m, *k, *n}, .lean = true});
        if (*m == 1 || *m == 1024)
            list_layouts(step, take, sampler,
                         (okl_sample_call){3, {*m, 1024, 50257}, .lean = true});
    }
}

static uint32_t factors(const okl_step *step) {
    return 1U << step->product.a | 1U << step->product.b;
}

static bool has_role(const okl_job *job, int role, int slot) {
    const okl_step *step = job->step;
    const int factor = slot - step->product.a;
    const bool is_named = step->factors && factor >= 0 && factor < step->factors->count;
    switch ((okl_product_role)role) {
    case OKL_ROLE_LEFT: return slot == step->product.a;
    case OKL_ROLE_RIGHT: return slot == step->product.b;
    case OKL_ROLE_THIRD: return is_named && factor == 2;
    case OKL_ROLE_NAMED: return is_named;
    case OKL_ROLE_UNROLLED: return is_named && step->factors->each[factor].run;
    case OKL_ROLE_TABLES: return step->factors && slot < step->factors->table_count;
    case OKL_ROLE_AIMED: return step->aim.run[0] && slot < job->out_count;
    case OKL_ROLE_RIDERS: return is_named && factor == 0 && step->factors->has_totals;
    }
    return role == OKL_ROLE_SLOTS && okl__holds_sums(step, slot);
}

static bool spell(FILE *out, const okl_job *job, char letter, int slot) {
    const int factor = slot - job->step->product.a;
    switch (letter) {
    case 'o': fputs(job->code->name, out); return true;
    case 'p': fprintf(out, "%d", job->step->position + slot); return true;
    case 'f': fprintf(out, "%d", factor); return true;
    case 't': fputs(okl_dtype_name(okl__term_dtype(job, slot)), out); return true;
    case 'z': fprintf(out, "%zu", okl_dtype_size(okl__term_dtype(job, slot))); return true;
    default: return false;
    }
}

const okl_family okl__product_family = {run,
                                        okl__cpu_product,
                                        okl__list_general_products,
                                        list_usual,
                                        shape,
                                        "matmul",
                                        factors,
                                        has_role,
                                        spell,
                                        okl__product_repacks,
                                        .times = &okl__product__times_op,
                                        .times_plus = &okl__product__times_plus_op};
