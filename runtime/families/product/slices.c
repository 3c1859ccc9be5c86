/* A deep product with few tiles is summed in slices of its depth, side by side. One launch leaves
 * their sums in a scratch tensor, and a second adds those up and runs the epilogue. */
#include "tiling.h"

#include "base/error.h"

enum {
    LAST = OKL_PRODUCT_AXES - 1, /* the axis of the slices */
    MOST_SLICES = 256,
    LEAST_SLICES = 3, /* these three make the second launch pay */
    LEAST_DEPTH = 512,
    LEAST_TERMS = 16384, /* of a tile's slice of factor 1 */
    DEEP = 32768,        /* from here on two slices pay */
    SCRATCH_SHARE = 100, /* of the factors' bytes */
};

static double factor_bytes(const okl_problem *p, int side) {
    const okl_factor *f = &p->factors[side];
    double bytes = (double)okl__term_size(p, side) * (double)(f->depth_stride ? p->depth : 1);
    for (int d = 0; d < p->frame.rank; d++) bytes *= f->strides[d] ? (double)okl__extent(p, d) : 1;
    return bytes;
}

/* 0 if the problem is better left whole. */
static int64_t slice_depth(const okl_target *target, const okl_problem *p,
                           const okl_tiling *tiling) {
    const okl_factors *named = p->job->step->factors;
    for (int d = 0; named && d < named->rank; d++)
        if (p->merged[d].axis == LAST) return 0;
    if (okl__extent(p, LAST) > 1) return 0;
    if (target->few_rounds) return p->depth > LEAST_DEPTH ? LEAST_DEPTH : 0;
    if (p->depth < LEAST_SLICES * (int64_t)LEAST_DEPTH || (named && named->has_totals)) return 0;
    const int64_t columns = okl__tile_columns(p, tiling);
    const int64_t threads = target->units * (int64_t)(target->gpu ? 512 : 2);
    const int64_t frame_bytes =
        okl__layout_count(&p->frame) * okl__sum_size(p) * okl__planes(p->job->step);
    const double room =
        (factor_bytes(p, 0) + factor_bytes(p, 1)) / SCRATCH_SHARE / (double)frame_bytes;
    int64_t count = room < MOST_SLICES ? (int64_t)room : MOST_SLICES;
    const int group = tiling->loop == OKL_WGMMA ? 512 : tiling->group;
    const int64_t busy =
        okl__count_tiles(p, tiling->rows, columns) * (tiling->loop == OKL_PRIVATE ? 1 : group);
    if (tiling->pieces && threads / busy / target->max_cluster < 2)
        return 0; /* they fill the device */
    count = okl__min(count, threads / busy);
    count = okl__min(count, p->depth / okl__max(LEAST_DEPTH, LEAST_TERMS / columns));
    return count < (p->depth < DEEP ? LEAST_SLICES : 2) ? 0 : okl__cut_depth(p, count);
}

/* Makes the problems of both launches from copies of the whole. `sums` has a frame for each plane
 * of each slice. It takes the place of the first launch's operands, and of the second's factor 1.
 */
static void pose(int64_t depth, const okl_tensor *sums, okl_problem *first, okl_problem *second) {
    okl_factor *gathered = &second->factors[1];
    first->slice_depth = depth;
    first->frame.starts[0] = gathered->start = 0;
    int64_t stride = 1;
    for (int d = 0; d < LAST; stride *= okl__extent(first, d++))
        first->frame.axes[d].strides[0] = gathered->strides[d] =
            okl__extent(first, d) > 1 ? stride : 0;
    first->plane_stride = second->plane_stride = stride;
    second->depth = sums->shape[0];
    gathered->depth_stride = sums->strides[0];
    first->frame.rank = (int)okl__max(first->frame.rank, OKL_PRODUCT_AXES);
    first->frame.axes[LAST] = (okl_layout_axis){sums->shape[0], {sums->strides[0]}};
    first->slice_sums = second->slice_sums = sums->data;
}

okl_status okl__run_tuned_product(okl_context *ctx, okl_target *target, okl_problem *p) {
    const okl_tiling tiling = okl__choose_tiling(target, p);
    const int64_t depth = slice_depth(target, p, &tiling);
    if (!depth) return okl__launch_product(ctx, target, p, tiling);
    okl_tensor sums;
    const int64_t sizes[] = {okl__ceil_div(p->depth, depth),
                             okl__layout_count(&p->frame) * okl__planes(p->job->step)};
    OKL_TRY(okl_alloc(ctx, &sums, p->job->step->product.dtype, 2, sizes));
    okl_problem both[] = {*p, *p};
    pose(depth, &sums, &both[0], &both[1]);
    okl_status status = OKL_OK;
    for (int i = 0; i < 2 && status == OKL_OK; i++)
        status = okl__launch_product(ctx, target, &both[i], okl__choose_tiling(target, &both[i]));
    okl_free(&sums);
    return status;
}
