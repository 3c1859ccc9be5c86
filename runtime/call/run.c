#include "run.h"

#include "../context.h"
#include "../cpu/cpu.h"
#include "../error.h"
#include "../kernels.h"
#include "../plan/source.h"
#include "../product/product.h"
#include "../reduce/reduce.h"
#include "../tensor.h"
#include "table.h"

static char *write_source(const void *asked) {
    const okl_request *r = asked;
    return okl__source(r->target, r->job, *r->variant);
}

static uint64_t mix(uint64_t hash, uint64_t value) {
    return ((hash ^ hash >> 32) + value) * UINT64_C(0x9E3779B97F4A7C15);
}

okl_status okl__find_kernel(okl_context *ctx, okl_target *target, const okl_job *job,
                            const okl_plan *plan, okl_kernel **kernel) {
    const okl_variant *v = &plan->variant;
    const uint64_t usual = v->flags | (uint64_t)v->vector << 8 | (uint64_t)v->items << 16 |
                           (uint64_t)v->resident << 24 | (uint64_t)v->group << 32 |
                           (uint64_t)v->by_value << 48;
    uint64_t rest = mix((uintptr_t)v->loop, (uint64_t)job->tensor_count);
    for (int i = 0; i < job->code->dtype_count; i++) rest = mix(rest, job->facts.dtypes[i]);
    for (int i = 0; i < v->macro_count; i++) rest = mix(rest, (uint64_t)v->macros[i].value);
    const okl_kernel_key key = {{job->code->hash, usual, rest}};
    const okl_request r = {target, job, v};
    OKL_TRY(okl__kernel(ctx, key, write_source, &r, kernel));
    return ctx->backend->fit ? ctx->backend->fit(ctx, *kernel, &plan->launch, target) : OKL_OK;
}

okl_status okl__launch(okl_context *ctx, okl_target *target, const okl_job *job,
                       const okl_plan *plan) {
    okl_kernel *kernel;
    OKL_TRY(okl__find_kernel(ctx, target, job, plan, &kernel));
    atomic_fetch_add_explicit(&ctx->launches, 1, memory_order_relaxed);
    return ctx->backend->launch(ctx, kernel, &plan->launch);
}

/* A part on its way through the pieces of a layout. */
typedef struct {
    okl_context *ctx;
    const okl_job *job;
    const okl_part *part;
    void *verdict; /* of a check: device memory for one u32 */
    int64_t lowest;
} pass;

static okl_status launch_piece(pass *p, okl_target *target, const okl_layout *layout) {
    okl_context *ctx = p->ctx;
    okl_plan plan;
    okl__plan(target, p->job, p->part, layout, &plan);
    if (!p->verdict) return okl__launch(ctx, target, p->job, &plan);
    uint32_t found = UINT32_MAX;
    plan.launch.buffers[0] = p->verdict;
    plan.launch.words[0] = 0;
    OKL_TRY(ctx->backend->upload(ctx, p->verdict, 0, &found, sizeof found));
    OKL_TRY(okl__launch(ctx, target, p->job, &plan));
    OKL_TRY(ctx->backend->download(ctx, &found, p->verdict, 0, sizeof found));
    if (found != UINT32_MAX)
        p->lowest = okl__min(p->lowest, layout->starts[p->job->code->check_slot] + found);
    return OKL_OK;
}

static okl_status run_piece(pass *p, const okl_layout *layout) {
    OKL_RETURN_FITTED(p->ctx, target, launch_piece(p, &target, layout))
}

/* Kernels count in 32 bits, so a layout that needs more is halved until each piece fits. */
static okl_status run_pieces(pass *p, const okl_layout *layout) { /* NOLINT(misc-no-recursion) */
    const int d = okl__axis_to_split(p->job, layout);
    if (d < 0) return run_piece(p, layout);
    const int64_t size = layout->axes[d].size;
    const int64_t half = size > 256 ? okl__round_up(size / 2, 128) : size / 2;
    okl_layout piece = *layout;
    piece.axes[d].size = half;
    okl__merge_axes(&piece);
    OKL_TRY(run_pieces(p, &piece));
    piece = *layout;
    piece.axes[d].size = size - half;
    for (int i = 0; i < piece.count; i++) piece.starts[i] += half * piece.axes[d].strides[i];
    okl__merge_axes(&piece);
    return run_pieces(p, &piece);
}

okl_status okl__run(okl_context *ctx, const okl_job *job) {
    if (job->code->product.dtype) return okl__run_product(ctx, job);
    if (job->code->stage_count) return okl__run_reduction(ctx, job);
    if (!ctx->target.dialect) {
        atomic_fetch_add_explicit(&ctx->launches, 1, memory_order_relaxed);
        okl__cpu_map(ctx, job);
        return OKL_OK;
    }
    okl_layout layout;
    okl__lay_out(job, &job->code->map, &layout);
    pass p = {.ctx = ctx, .job = job, .part = &job->code->map};
    if (!okl__is_dense(job, &layout)) return run_pieces(&p, &layout);
    return okl__suits_table(job, &layout) ? okl__run_by_table(ctx, job) : run_piece(&p, &layout);
}

okl_status okl__run_check(okl_context *ctx, const okl_job *job, int64_t *index) {
    if (!ctx->target.dialect) {
        *index = okl__cpu_check(ctx, job);
        return OKL_OK;
    }
    okl_layout layout;
    okl__lay_out(job, &job->code->check, &layout);
    okl_tensor verdict;
    OKL_TRY(okl_alloc(ctx, &verdict, OKL_U32, 0, NULL));
    pass p = {ctx, job, &job->code->check, verdict.data, OKL_NO_FAILURE};
    const okl_status status = run_pieces(&p, &layout);
    okl_free(&verdict);
    *index = p.lowest;
    return status;
}
