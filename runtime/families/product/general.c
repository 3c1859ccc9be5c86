/* The general kernels of a product: a short, fixed list that between them take any problem. They
 * stand in for a tuned kernel that is not in the cache when there is no compiler. */
#include "tiling.h"

#include "base/error.h"
#include "device/context.h"

enum { TILE_GROUP = 256, FEW_ROWS = 4, TINY = 4, TILE = 64 };

/* Every access takes one element, so alignment does not matter. */
static okl_tiling tiling_of(const okl_target *target, const okl_problem *p, okl_product_loop loop) {
    const int size = okl__sum_size(p);
    const okl_way way = p->job->step->factors ? OKL_BY_ELEMENTS : OKL_MATRIX;
    okl_tiling t = {loop,
                    TINY,
                    TINY,
                    TINY,
                    okl__usual_group(target),
                    .general = true,
                    .runs = {1, 1},
                    .items = 1,
                    .ways = {way, way}};
    if (loop == OKL_VECTOR) {
        t.rows = 1, t.columns = okl__planes(p->job->step), t.depth = way ? 2 : 8;
        t.across = way || okl__is_deep(p, 1) ? 8 : 32;
        while (t.across / 2 >= okl__extent(p, OKL_ACROSS) || t.across > t.group) t.across /= 2;
        t.shared_bytes = t.group * t.columns * size;
    } else if (loop == OKL_TILED) {
        t.rows = t.columns = TILE, t.depth = size > 4 ? 8 : 16, t.tall = 4;
        t.shared_bytes = okl__panel_bytes(&t, size);
    }
    return t;
}

static okl_status run(okl_context *ctx, okl_target *target, okl_problem *p, okl_product_loop loop) {
    if (loop == OKL_TILED && target->max_group < TILE_GROUP) loop = OKL_PRIVATE;
    if (p->swapped && loop != OKL_VECTOR) okl__transpose_problem(p);
    return okl__launch_product(ctx, target, p, tiling_of(target, p, loop));
}

okl_status okl__run_general_product(okl_context *ctx, okl_target *target, okl_problem *p) {
    const int64_t rows = okl__extent(p, OKL_DOWN), columns = okl__extent(p, OKL_ACROSS);
    if (okl__max(rows, columns) <= 2 * TINY && p->depth <= 64)
        return run(ctx, target, p, OKL_PRIVATE);
    if (okl__min(rows, columns) > FEW_ROWS) return run(ctx, target, p, OKL_TILED);
    if (columns < rows && okl__factor_count(p) == 2) okl__transpose_problem(p);
    return run(ctx, target, p, OKL_VECTOR);
}

/* Beside its loop, a kernel depends on which factors are deep, and on whether they are swapped.
 * A product by indices works out every element of its factors. */
okl_status okl__list_general_products(okl_context *ctx, const okl_job *job) {
    static const okl_product_loop loops[] = {OKL_PRIVATE, OKL_VECTOR, OKL_TILED};
    for (unsigned n = 0; n < 8 * sizeof loops / sizeof *loops; n++) {
        if (job->step->factors && (n & 3 || (n & 4 && job->step->factors->count > 2))) continue;
        okl_problem p = {.job = job,
                         .frame = {.count = okl__operand_count(job), .rank = OKL_BATCH},
                         .factors = {{job->step->product.a, .depth_stride = n & 1},
                                     {job->step->product.b, .depth_stride = n >> 1 & 1},
                                     {.tensor = job->step->product.b + 1}}};
        for (int d = 0; d < OKL_MAX_RANK; d++) p.frame.axes[d].size = 1;
        if (n & 4) okl__transpose_problem(&p);
        OKL_TRY(run(ctx, &ctx->target, &p, loops[n / 8]));
    }
    return OKL_OK;
}
