/* From a tiling to a variant, a grid and the okl_problem of templates/loops/product.j2. */
#include "tiling.h"

#include <string.h>

enum { BAND_ROWS = 2048 };

static int epilogue_vector(const okl_problem *p, int64_t tile_columns) {
    const okl_job *job = p->job;
    const okl_layout *frame = &p->frame;
    const int vector = okl__vector(job, &job->code->map, frame->used);
    bool suits = vector <= tile_columns && okl__extent(p, OKL_ACROSS) % vector == 0;
    for (int i = 0; i < job->tensor_count; i++) {
        const int64_t step = frame->axes[OKL_ACROSS].strides[i];
        if (step == 0) continue;
        suits &= step == 1 && okl__phase(job, frame, i, vector) == 0;
        for (int d = OKL_DOWN; d < frame->rank; d++)
            suits &= frame->axes[d].strides[i] % vector == 0;
    }
    return suits ? vector : 1;
}

/* Which factors are deep. One that each thread reads alone, an element at a time, takes the same
 * kernel either way. */
static int deep_sides(const okl_problem *p, const okl_tiling *t) {
    int sides = 0;
    for (int side = 0; side < 2; side++) {
        const bool alone = t->loop <= OKL_PRIVATE || (t->loop == OKL_VECTOR && side == 0);
        if (!alone || t->runs[side] > 1) sides |= okl__is_deep(p, side) << side;
    }
    return sides;
}

static okl_variant variant_of(const okl_problem *p, const okl_tiling *t, int64_t tile_columns) {
    static const char *const loops[] = {"product_gather", "product_private", "product_vector",
                                        "product_tiled",  "product_mma",     "product_wgmma"};
    const int vector = t->general ? 1 : epilogue_vector(p, tile_columns);
    const int lanes = okl__vector(p->job, &p->job->code->map, 0);
    const okl_variant variant = {
        .loop = loops[t->loop],
        .shares = "product",
        .vector = (uint8_t)vector,
        .items = (uint8_t)okl__min(t->items, lanes / vector),
        .resident = (uint8_t)t->resident,
        .group = (uint16_t)t->group,
        .macro_count = 12,
        .macros = {{"SWAP", p->swapped},
                   {"DEEP", deep_sides(p, t)},
                   {"RUN_0", t->runs[0]},
                   {"RUN_1", t->runs[1]},
                   {"ROWS", t->rows},
                   {"COLUMNS", t->columns},
                   {"DEPTH", t->depth},
                   {"HEIGHT", t->tall},
                   {"STAGES", t->stages},
                   {"TURNS", t->turns},
                   {"CLUSTER", t->down},
                   {"IN_PIECES", t->pieces > 0}},
    };
    return variant;
}

static void put_steps(const okl_problem *p, const okl_tiling *t, okl_plan *plan) {
    const okl_factor *f = p->factors;
    const int sizes[] = {okl__size(p->job, f[0].tensor), okl__size(p->job, f[1].tensor)};
    okl__put_long(plan, p->depth);
    okl__put_long(plan, p->slice_depth);
    okl__put_long(plan, t->pieces ? okl__part_depth(p, t->pieces) : 0);
    for (int side = 0; side < 2; side++) okl__put_long(plan, f[side].start * sizes[side]);
    for (int side = 0; side < 2; side++) okl__put_long(plan, f[side].depth_stride * sizes[side]);
    for (int d = 0; d < OKL_PRODUCT_AXES; d++) {
        for (int i = 0; i < p->frame.count; i++)
            okl__put_long(plan, p->frame.axes[d].strides[i] * okl__size(p->job, i));
        for (int side = 0; side < 2; side++) okl__put_long(plan, f[side].strides[d] * sizes[side]);
    }
}

void okl__plan_product(const okl_target *target, const okl_problem *p, const okl_tiling *t,
                       okl_plan *plan) {
    const int64_t cluster = okl__max(t->down, 1);
    const int64_t rows = t->rows * cluster, columns = t->columns * okl__max(t->across, 1);
    const int64_t down = okl__ceil_div(okl__extent(p, OKL_DOWN), rows);
    const int64_t across = okl__ceil_div(okl__extent(p, OKL_ACROSS), columns);
    const int64_t tiles = down * across * okl__batches(p) * okl__max(t->pieces, 1);
    const int64_t band = okl__min(down, BAND_ROWS / rows);
    okl__begin_plan(target, p->job, &p->frame, variant_of(p, t, columns), plan);
    if (p->slice_sums) plan->launch.buffers[p->factors[1].tensor] = p->slice_sums;
    put_steps(p, t, plan);
    const int64_t counts[] = {
        okl__extent(p, OKL_ACROSS), okl__extent(p, OKL_DOWN), columns, rows, tiles, down, band};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) okl__put(plan, counts[i]);
    okl__put(plan, t->pieces);
    okl__put_divisor(plan, band * across);
    okl__put_divisor(plan, down * across);
    for (int d = OKL_BATCH; d < OKL_PRODUCT_AXES - 1; d++)
        okl__put_divisor(plan, okl__extent(p, d));

    int64_t groups = t->loop <= OKL_PRIVATE ? okl__ceil_div(tiles, t->group) : tiles;
    if (t->loop == OKL_WGMMA) groups = okl__min(tiles, target->units / cluster) * cluster;
    plan->launch.groups = (uint32_t)groups;
    plan->launch.shared_bytes = (uint32_t)t->shared_bytes;
    plan->launch.cluster = (uint32_t)(cluster > 1 ? cluster : t->pieces);
}

void okl__end_product_plan(const okl_target *target, const okl_tensor_map *maps, okl_plan *plan) {
    if (maps) {
        while (plan->filled % _Alignof(okl_tensor_map)) okl__put(plan, 0);
        memcpy((char *)plan->launch.words + plan->filled, maps, 2 * sizeof *maps);
        plan->filled += 2 * sizeof *maps;
    }
    okl__end_plan(target, plan);
}
