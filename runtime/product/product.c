#include "product.h"

#include "../call/run.h"
#include "../context.h"
#include "../error.h"
#include "../tensor.h"
#include "general.h"
#include "multiply.h"
#include "slices.h"

okl_status okl__product_shape(const okl_job *job, const char *const *names, okl_tensor *product) {
    const int left = job->code->product.a, right = job->code->product.b;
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

static okl_status launch(okl_context *ctx, okl_target *target, const okl_problem *p,
                         okl_tiling tiling) {
    okl_plan plan;
    okl_tensor_map maps[2];
    okl__plan_product(target, p, &tiling, &plan);
    for (int side = 0; side < 2 && tiling.loop == OKL_WGMMA; side++) {
        const okl_boxes boxes = okl__factor_boxes(p, side);
        OKL_TRY(ctx->backend->map_tensor(ctx, &boxes, &maps[side]));
    }
    okl__end_product_plan(target, tiling.loop == OKL_WGMMA ? maps : NULL, &plan);
    return okl__launch(ctx, target, p->job, &plan);
}

static okl_status run_tuned(okl_context *ctx, okl_target *target, okl_problem *p) {
    const okl_tiling tiling = okl__choose_tiling(target, p);
    const int64_t depth = okl__slice_depth(target, p, &tiling);
    if (!depth) return launch(ctx, target, p, tiling);
    okl_tensor sums;
    okl_extent extent;
    const int64_t shape[] = {okl__ceil_div(p->depth, depth), okl__layout_count(&p->frame)};
    OKL_TRY(okl_alloc(ctx, &sums, p->job->code->product.dtype, 2, shape));
    okl_status status = okl__check_tensor(ctx, &sums, &extent);
    okl_slices slices;
    okl__pose_slices(p, depth, &sums, extent.place.start, &slices);
    okl_problem *steps[] = {&slices.slicing, &slices.gathering};
    for (int i = 0; i < 2 && status == OKL_OK; i++)
        status = launch(ctx, target, steps[i], okl__choose_tiling(target, steps[i]));
    okl_free(&sums);
    return status;
}

static okl_status run_whole(okl_context *ctx, okl_target *target, okl_problem *p) {
    const okl_status status = run_tuned(ctx, target, p);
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

okl_status okl__run_product(okl_context *ctx, const okl_job *job) {
    okl_problem problem;
    okl__pose_problem(job, &problem);
    if (ctx->target.dialect) return run_in_halves(ctx, &problem);
    atomic_fetch_add_explicit(&ctx->launches, 1, memory_order_relaxed);
    return okl__cpu_product(ctx, &problem);
}
