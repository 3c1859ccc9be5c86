/* A deep product with few tiles is summed in slices of its depth, side by side. One launch leaves
 * their sums in a scratch tensor, and a second adds those up and runs the epilogue. */
#include "tiling.h"

#include "base/error.h"
#include "loops/product.h"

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
    double bytes = (double)okl__size(p->job, f->tensor) * (double)(f->depth_stride ? p->depth : 1);
    for (int d = 0; d < p->frame.rank; d++) bytes *= f->strides[d] ? (double)okl__extent(p, d) : 1;
    return bytes;
}

/* 0 if the problem is better left whole. */
static int64_t slice_depth(const okl_target *target, const okl_problem *p,
                           const okl_tiling *tiling) {
    if (okl__extent(p, LAST) > 1 || okl__has(p->job->code->subscripted, p->factors[1].tensor))
        return 0;
    if (target->few_rounds) return p->depth > LEAST_DEPTH ? LEAST_DEPTH : 0;
    if (p->depth < LEAST_SLICES * (int64_t)LEAST_DEPTH) return 0;
    const int64_t columns = tiling->columns * okl__max(tiling->across, 1);
    const int64_t threads = target->units * (int64_t)(target->gpu ? 512 : 2);
    const int64_t frame_bytes =
        okl__layout_count(&p->frame) * (int64_t)okl_dtype_size(p->job->step->product.dtype);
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

static okl_job slicing_job(const okl_problem *p) {
    const okl_dtype dtype = p->job->step->product.dtype;
    okl_job job = {.facts = {.dtypes = {dtype}}};
    okl__take_own_op(&job, &okl__product__slice_op, dtype);
    for (int side = 0; side < 2; side++) {
        const int tensor = p->factors[side].tensor;
        job.addresses[1 + side] = p->job->addresses[tensor];
        job.facts.placed[1 + side] = p->job->facts.placed[tensor];
        job.facts.dtypes[1 + side] = p->job->facts.dtypes[tensor];
    }
    return job;
}

/* Makes the problems of both launches from copies of `p`. `sums` has a frame for each slice. */
static void pose(const okl_problem *p, int64_t depth, const okl_tensor *sums, okl_problem *first,
                 okl_problem *second) {
    first->swapped = false;
    first->slice_depth = depth;
    first->frame = (okl_layout){.used = 1, .count = 3, .rank = OKL_PRODUCT_AXES};
    for (int side = 0; side < 2; side++) {
        first->factors[side].tensor = 1 + side;
        first->frame.starts[1 + side] = p->frame.starts[p->factors[side].tensor];
    }

    /* The second problem's strides count the elements of the factor that the sums replace. */
    okl_factor *gathered = &second->factors[1];
    const int64_t scale =
        (int64_t)okl_dtype_size(sums->dtype) / okl__size(p->job, gathered->tensor);
    int64_t stride = 1;
    for (int d = 0; d < LAST; stride *= okl__extent(p, d++)) {
        first->frame.axes[d] =
            (okl_layout_axis){okl__extent(p, d), {okl__extent(p, d) > 1 ? stride : 0}};
        gathered->strides[d] = stride * scale;
    }
    second->depth = okl__ceil_div(p->depth, depth);
    first->frame.axes[LAST] = (okl_layout_axis){second->depth, {stride}};
    gathered->depth_stride = stride * scale;
    gathered->start = second->frame.starts[gathered->tensor] = 0;
    second->slice_sums = sums->data;
}

okl_status okl__run_tuned_product(okl_context *ctx, okl_target *target, okl_problem *p) {
    const okl_tiling tiling = okl__choose_tiling(target, p);
    const int64_t depth = slice_depth(target, p, &tiling);
    if (!depth) return okl__launch_product(ctx, target, p, tiling);
    okl_tensor sums;
    const int64_t sizes[] = {okl__ceil_div(p->depth, depth), okl__layout_count(&p->frame)};
    OKL_TRY(okl_alloc(ctx, &sums, p->job->step->product.dtype, 2, sizes));
    okl_job job = slicing_job(p);
    okl_status status = okl__place(ctx, &job, 0, &sums);
    okl_problem both[] = {*p, *p};
    both[0].job = &job;
    pose(p, depth, &sums, &both[0], &both[1]);
    for (int i = 0; i < 2 && status == OKL_OK; i++)
        status = okl__launch_product(ctx, target, &both[i], okl__choose_tiling(target, &both[i]));
    okl_free(&sums);
    return status;
}
