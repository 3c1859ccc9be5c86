/* The family of per-element steps. */
#include "base/error.h"
#include "device/context.h"
#include "kernel/launch.h"
#include "planner.h"

/* A job on its way through the pieces of a layout. */
typedef struct {
    okl_context *ctx;
    const okl_job *job;
    void *verdict; /* of a check: device memory for one u32 */
    int64_t lowest;
} pass;

static okl_status launch_piece(pass *p, okl_target *target, const okl_layout *layout) {
    okl_context *ctx = p->ctx;
    okl_plan plan;
    okl__plan_map(target, p->job, layout, &plan);
    if (!p->verdict) return okl__launch(ctx, target, p->job, &plan);
    uint32_t found = UINT32_MAX;
    plan.launch.buffers[0] = p->verdict;
    plan.launch.words[0] = 0;
    OKL_TRY(ctx->backend->upload(ctx, p->verdict, 0, &found, sizeof found));
    OKL_TRY(okl__launch(ctx, target, p->job, &plan));
    OKL_TRY(ctx->backend->download(ctx, &found, p->verdict, 0, sizeof found));
    if (found != UINT32_MAX)
        p->lowest = okl__min(p->lowest, layout->starts[p->job->step->check_slot] + found);
    return OKL_OK;
}

/* Kernels count in 32 bits, so a layout that needs more is halved until each piece fits. */
static okl_status run_pieces(pass *p, const okl_layout *layout) { /* NOLINT(misc-no-recursion) */
    const int d = okl__axis_to_split(p->job, layout);
    if (d < 0) OKL_RETURN_FITTED(p->ctx, target, launch_piece(p, &target, layout))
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

okl_status okl__run_dense(okl_context *ctx, const okl_job *job, const okl_layout *layout) {
    okl_plan plan;
    OKL_RETURN_FITTED(
        ctx, target,
        (okl__plan_dense(&target, job, layout, &plan), okl__launch(ctx, &target, job, &plan)))
}

static okl_status run(okl_context *ctx, const okl_job *job) {
    okl_layout layout;
    okl__lay_out(job, &layout);
    pass p = {.ctx = ctx, .job = job};
    if (!okl__is_dense(job, &layout)) return run_pieces(&p, &layout);
    if (okl__suits_table(job, &layout)) return okl__run_by_table(ctx, job);
    return okl__run_dense(ctx, job, &layout);
}

okl_status okl__run_check(okl_context *ctx, const okl_job *job, int64_t *index) {
    if (!ctx->target.dialect) {
        *index = okl__cpu_map(ctx, job);
        return OKL_OK;
    }
    okl_layout layout;
    okl__lay_out(job, &layout);
    okl_tensor verdict;
    OKL_TRY(okl_alloc(ctx, &verdict, OKL_U32, 0, NULL));
    pass p = {ctx, job, verdict.data, OKL_NO_FAILURE};
    const okl_status status = run_pieces(&p, &layout);
    okl_free(&verdict);
    *index = p.lowest;
    return status;
}

static okl_status run_on_cpu(okl_context *ctx, const okl_job *job) {
    okl__cpu_map(ctx, job);
    return OKL_OK;
}

static okl_status note_variants(okl_context *dry, const okl_job *job) {
    okl_variant variants[OKL_MAX_VARIANTS];
    okl_plan plan;
    okl_kernel *kernel;
    for (int i = 0, count = okl__list_variants(&dry->target, job, variants); i < count; i++) {
        plan.variant = variants[i];
        OKL_TRY(okl__find_kernel(dry, &dry->target, job, &plan, &kernel));
    }
    return OKL_OK;
}

static okl_status list(okl_context *dry, const okl_job *job) {
    OKL_TRY(note_variants(dry, job));
    const okl_layout endless = {.rank = 1, .axes = {{.size = INT64_MAX}}};
    if (!okl__suits_table(job, &endless)) return OKL_OK;
    const okl_job lookup = okl__lookup_job(job);
    return note_variants(dry, &lookup);
}

static bool has_role(const okl_job *job, int role, int slot) {
    return role == OKL_ROLE_VERDICT && job->step->condition && slot == job->step->check_slot;
}

const okl_family okl__map_family = {run, run_on_cpu, list, .has_role = has_role};
