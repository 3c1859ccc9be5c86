/* A deep product with few tiles is summed in slices of its depth, side by side. One launch leaves
 * their sums in a scratch tensor, and a second adds those up and runs the epilogue. */
#include "tiling.h"

#include "loops/product.h"

enum {
    LAST = OKL_PRODUCT_AXES - 1, /* the axis of the slices */
    MOST_SLICES = 256,
    LEAST_SLICES = 3, /* these three make the second launch pay */
    LEAST_DEPTH = 512,
    LEAST_TERMS = 16384, /* of a tile's slice of factor 1 */
    SCRATCH_SHARE = 100, /* of the factors' bytes */
};

static double factor_bytes(const okl_problem *p, int side) {
    const okl_factor *f = &p->factors[side];
    double bytes = (double)okl__size(p->job, f->tensor) * (double)(f->depth_stride ? p->depth : 1);
    for (int d = 0; d < p->frame.rank; d++) bytes *= f->strides[d] ? (double)okl__extent(p, d) : 1;
    return bytes;
}

int64_t okl__slice_depth(const okl_target *target, const okl_problem *p, const okl_tiling *tiling) {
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
    return count < LEAST_SLICES ? 0 : okl__cut_depth(p, count);
}

static void make_slicing_job(const okl_problem *p, const okl_tensor *sums, uint64_t address,
                             okl_slices *s) {
    const okl_code *code = okl__own_form(&okl__product__slice_op, sums->dtype)->code;
    s->job = (okl_job){code,
                       code->steps,
                       1,
                       3,
                       .addresses = {address},
                       .facts = {.placed = {sums}, .dtypes = {sums->dtype}}};
    for (int side = 0; side < 2; side++) {
        const int tensor = p->factors[side].tensor;
        s->job.addresses[1 + side] = p->job->addresses[tensor];
        s->job.facts.placed[1 + side] = p->job->facts.placed[tensor];
        s->job.facts.dtypes[1 + side] = p->job->facts.dtypes[tensor];
    }
}

void okl__pose_slices(const okl_problem *p, int64_t depth, const okl_tensor *sums, uint64_t address,
                      okl_slices *s) {
    okl_problem *first = &s->slicing, *second = &s->gathering;
    make_slicing_job(p, sums, address, s);
    *first = *second = *p;
    first->job = &s->job;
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
