/* The family of steps that read around each element: stencils, filters, gathers and all pairs. */
#include "window.h"

#include "base/error.h"
#include "device/context.h"
#include "kernel/launch.h"

enum {
    MOST_ELEMENTS = 1 << 28, /* of a launch; with those past the ends, its threads fit 31 bits */
    MOST_REPACKED = 1 << 20, /* bytes */
    LEAST_REUSE = 64,        /* elements of the frame for each that is repacked */
};

static okl_status run_fitted(okl_context *ctx, okl_target *target, const okl_job *job,
                             const okl_layout *layout) {
    const okl_window_tile tile = okl__choose_window_tile(target, job, layout);
    const okl_status status = okl__launch_window(ctx, target, job, layout, &tile);
    return status == OKL_ERROR_NO_DEVICE ? okl__launch_window(ctx, target, job, layout, NULL)
                                         : status;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static okl_status run_pieces(okl_context *ctx, const okl_job *job, const okl_layout *layout) {
    if (okl__layout_count(layout) <= MOST_ELEMENTS)
        OKL_RETURN_FITTED(ctx, target, run_fitted(ctx, &target, job, layout))
    int d = layout->rank - 1;
    while (layout->axes[d].size == 1) d--;
    okl_layout piece = *layout;
    const int64_t size = layout->axes[d].size;
    const int64_t half = piece.axes[d].size = size > 256 ? okl__round_up(size / 2, 128) : size / 2;
    OKL_TRY(run_pieces(ctx, job, &piece));
    piece.axes[d].size = size - half;
    for (int i = 0; i < piece.count; i++) piece.starts[i] += half * piece.axes[d].strides[i];
    return run_pieces(ctx, job, &piece);
}

/* The axis that should be the fastest of a small tensor that loops read with gaps, or -1. */
static int axis_to_repack(const okl_job *job, const okl_layout *layout, const okl_site *site,
                          const okl_reading *r) {
    const okl_tensor *t = job->facts.placed[site->tensor];
    if (!site->within || r->reach == OKL_ANYWHERE || !r->slope[OKL_ALONG] ||
        okl__has(layout->used, site->tensor))
        return -1;
    double count = 1;
    for (int d = 0; d < t->rank; d++) count *= (double)t->shape[d];
    const int d = r->axis[OKL_ALONG];
    const bool is_small = count * okl__size(job, site->tensor) <= MOST_REPACKED &&
                          count * LEAST_REUSE <= (double)okl__layout_count(layout);
    return is_small && okl__abs(t->strides[d]) > 1 && t->shape[d] >= 16 ? d : -1;
}

static okl_status repack(okl_context *ctx, okl_job *job, int tensor, int fastest,
                         okl_tensor *made) {
    const okl_tensor *t = job->facts.placed[tensor];
    OKL_TRY(okl_alloc(ctx, made, t->dtype, t->rank, t->shape));
    int64_t stride = t->shape[fastest];
    for (int d = t->rank - 1; d >= 0; d--) {
        made->strides[d] = d == fastest ? 1 : stride;
        if (d != fastest) stride *= t->shape[d];
    }
    okl_job copy = {.facts.placed = {made, t}, .addresses = {0, job->addresses[tensor]}};
    copy.facts.dtypes[0] = copy.facts.dtypes[1] = okl__bits_type((size_t)okl__size(job, tensor));
    okl__take_own_op(&copy, &okl__window__repack_op, copy.facts.dtypes[0]);
    okl__set_row_major(&copy.facts.frame, t->rank, t->shape);
    okl_layout layout;
    okl__lay_out(&copy, &layout);
    OKL_TRY(run_pieces(ctx, &copy, &layout));
    return okl__place(ctx, job, tensor, made);
}

/* Copies the first tensor that is worth it. With no kernel for that, it is read where it lies. */
static okl_status run_repacked(okl_context *ctx, const okl_job *job, const okl_layout *layout) {
    const okl_window *window = job->step->window;
    const okl_hand pair = {.lanes = {2, 1}};
    okl_reading readings[OKL_TUNED_SITES];
    okl__find_readings(job, layout, &pair, readings);
    for (int i = 0; i < window->site_count && i < OKL_TUNED_SITES; i++) {
        const int d = axis_to_repack(job, layout, &window->sites[i], &readings[i]);
        if (d < 0) continue;
        okl_job changed = *job;
        okl_layout moved;
        okl_tensor copy = OKL_EMPTY;
        okl_status status = repack(ctx, &changed, window->sites[i].tensor, d, &copy);
        const bool is_missing = status == OKL_ERROR_NO_DEVICE;
        if (status == OKL_OK) {
            changed.code->prepare(&changed.facts);
            okl__lay_out(&changed, &moved);
            status = run_pieces(ctx, &changed, &moved);
        }
        okl_free(&copy);
        if (!is_missing) return status;
    }
    return run_pieces(ctx, job, layout);
}

static okl_status run(okl_context *ctx, const okl_job *job) {
    okl_layout layout;
    okl__lay_out(job, &layout);
    const bool may_repack = job->step->window->counter_count && ctx->target.gpu;
    return may_repack ? run_repacked(ctx, job, &layout) : run_pieces(ctx, job, &layout);
}

static okl_status list(okl_context *dry, const okl_job *job) {
    const okl_layout point = {.count = okl__operand_count(job), .rank = 1, .axes = {{.size = 1}}};
    return okl__launch_window(dry, &dry->target, job, &point, NULL);
}

const okl_family okl__window_family = {run, okl__cpu_window, .list = list};
