/* From a tiling to a variant, a grid and the okl_product of shared/tiles.j2. */
#include "tiling.h"

#include "base/error.h"
#include "device/context.h"
#include "device/recording.h"
#include "kernel/launch.h"
#include "loops/product.h"

#include <string.h>

enum { BAND_ROWS = 2048 };
enum { FROM_DEPTH = OKL_PRODUCT_AXES, FROM_ORIGIN, FROM_ANY, DIVIDES = 8, WRAPS = 16 };

static int epilogue_vector(const okl_problem *p, int64_t tile_columns) {
    const okl_job *job = p->job;
    const okl_layout *frame = &p->frame;
    if (p->slice_depth) {
        const int quad = 16 / okl__sum_size(p);
        const bool is_run = frame->axes[OKL_ACROSS].strides[0] == 1;
        return is_run && quad <= tile_columns && okl__extent(p, OKL_ACROSS) % quad == 0 ? quad : 1;
    }
    if (job->step->aim.run[0]) return 1;
    const int vector = okl__vector(job, frame->used);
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
        const bool is_deep = okl__is_deep(p, side) || (t->general && t->ways[side]);
        if (alone && t->ways[side])
            sides |= (t->runs[side] > 1) << side;
        else if (!alone || t->runs[side] > 1)
            sides |= is_deep << side;
    }
    return sides;
}

/* Tells the kernel how to find the coordinates of a computed factor. */
static void set_digits(const okl_problem *p, const okl_tiling *t, int *options, okl_digit *digits) {
    const okl_factors *code = p->job->step->factors;
    options[OKL_OPTION_DIGITS] = code->rank;
    for (int d = 0; d < code->rank; d++) {
        const okl_merged *its = &p->merged[d];
        const int64_t extent =
            d < p->job->facts.frame.rank ? okl__max(p->job->facts.frame.shape[d], 1) : 1;
        const bool is_deep = its->axis == OKL_DEPTH_AXIS;
        const int from = is_deep                                      ? FROM_DEPTH
                         : its->axis < OKL_PRODUCT_AXES && extent > 1 ? its->axis
                                                                      : FROM_ORIGIN;
        bool is_outermost = true;
        for (int other = 0; other < code->rank; other++)
            is_outermost &=
                p->merged[other].axis != its->axis || p->merged[other].inner <= its->inner;
        const int how = t->general    ? FROM_ANY
                        : extent == 1 ? FROM_ORIGIN
                                      : from | (its->inner > 1) * DIVIDES | !is_outermost * WRAPS;
        options[OKL_OPTION_DIGITS_0 + d / 6] |= how << d % 6 * 5;
        digits[d] = (okl_digit){is_deep || extent == 1 ? 0 : p->origins[its->axis],
                                its->inner,
                                extent,
                                okl__min(its->inner, OKL_MOST_LENGTH),
                                okl__min(extent, OKL_MOST_LENGTH),
                                from};
    }
}

/* Two bits for each index of the epilogue: whether it changes across a tile, and down it. */
static int moving_indices(const okl_problem *p) {
    int bits = 0;
    for (int n = okl__operand_count(p->job) - 1; n >= p->job->tensor_count; n--)
        if (okl__has(p->job->step->walked, n))
            bits = bits << 2 | (p->frame.axes[OKL_DOWN].strides[n] != 0) << OKL_DOWN |
                   (p->frame.axes[OKL_ACROSS].strides[n] != 0) << OKL_ACROSS;
    return bits;
}

static okl_variant variant_of(const okl_problem *p, const okl_tiling *t, int64_t tile_columns) {
    static const okl_loop *const loops[] = {
        &okl__product_gather, &okl__product_private, &okl__product_vector, &okl__product_stream,
        &okl__product_tiled,  &okl__product_mma,     &okl__product_wgmma};
    const int vector = t->general || t->loop == OKL_STREAM ? 1 : epilogue_vector(p, tile_columns);
    const int lanes = okl__lane_limit(&p->job->step->map);
    int words = 4;
    for (int side = 0; side < okl__factor_count(p); side++) {
        const okl_way way = t->ways[side > 0];
        if (way == OKL_GATHERED) words = (int)okl__max(words, 16);
        if (way >= OKL_COPIED) words = (int)okl__max(words, okl__factor_code(p, side)->words);
    }
    okl_variant variant = {
        .loop = loops[t->loop],
        .flags = (t->general ? OKL_WIDE : 0) | (t->ragged ? OKL_RAGGED : 0),
        .vector = (uint8_t)vector,
        .items = (uint8_t)okl__max(okl__min(t->items, lanes / vector), 1),
        .resident = (uint8_t)t->resident,
        .group = (uint16_t)t->group,
        .options = {[OKL_OPTION_SWAP] = p->swapped,
                    [OKL_OPTION_DEEP] = deep_sides(p, t),
                    [OKL_OPTION_RUN_0] = t->runs[0],
                    [OKL_OPTION_RUN_1] = t->runs[1],
                    [OKL_OPTION_ROWS] = t->rows,
                    [OKL_OPTION_COLUMNS] = t->columns,
                    [OKL_OPTION_DEPTH] = t->depth,
                    [OKL_OPTION_HEIGHT] = t->tall,
                    [OKL_OPTION_BUFFERS] = t->buffers,
                    [OKL_OPTION_TURNS] = t->turns,
                    [OKL_OPTION_CLUSTER] = t->down,
                    [OKL_OPTION_IN_PIECES] = t->pieces > 0,
                    [OKL_OPTION_TEAMS] = (int)okl__max(t->teams, 1),
                    [OKL_OPTION_PLANES] = okl__planes(p->job->step),
                    [OKL_OPTION_SLICED] = p->slice_depth > 0,
                    [OKL_OPTION_WAYS] = (int)(t->ways[0] | t->ways[1] << 4),
                    [OKL_OPTION_WORDS] = words,
                    [OKL_OPTION_UNIT_0] = t->units[0],
                    [OKL_OPTION_UNIT_1] = t->units[1],
                    [OKL_OPTION_SHARES] = t->shared_bytes > 0,
                    [OKL_OPTION_MOVES] = vector > 1 || t->items > 1 ? moving_indices(p) : 0},
    };
    memcpy(variant.sites, t->spans, sizeof variant.sites);
    return variant;
}

static void set_steps(const okl_problem *p, okl_product *to) {
    _Static_assert(sizeof to->steps / sizeof *to->steps == OKL_PRODUCT_AXES, "as in tiles.j2");
    for (int i = 0; i < p->frame.count; i++) {
        const int size = p->slice_depth ? okl__sum_size(p) : okl__size(p->job, i);
        for (int d = 0; d < OKL_PRODUCT_AXES; d++)
            to->steps[d][i] = p->frame.axes[d].strides[i] * size;
    }
    for (int side = 0; side < okl__factor_count(p); side++) {
        const okl_factor *f = &p->factors[side];
        const int size =
            p->slice_sums && !p->slice_depth ? okl__sum_size(p) : okl__term_size(p, side);
        to->starts[side] = f->start * size;
        to->depth_steps[side] = f->depth_stride * size;
        for (int d = 0; d < OKL_PRODUCT_AXES; d++)
            to->steps[d][p->frame.count + side] = f->strides[d] * size;
    }
}

/* A factor that is staged is found as a matrix of bytes would be, in the place of its own tensor.
 */
static void set_stage(const okl_problem *p, int side, const okl_stage_plan *stage, okl_product *to,
                      okl_launch *launch) {
    const int own = p->factors[side].tensor;
    const int64_t origin = p->origins[OKL_ACROSS] * stage->column;
    launch->buffers[own] = launch->buffers[stage->tensor];
    launch->words[own] = launch->words[stage->tensor] + (uint64_t)origin;
    to->starts[side] = stage->start, to->ends[side] = stage->end - origin;
    to->steps[OKL_ACROSS][p->frame.count + side] = stage->column;
    to->depth_steps[side] = stage->step;
}

/* Whether `stream` may start to load factor 1 while the kernel ahead still runs. */
static bool may_load_early(const okl_context *ctx, const okl_problem *p, const okl_tiling *t) {
    bool may = t->stages[0].bytes || t->ways[1] == OKL_MATRIX;
    for (int side = 1; may && side < okl__factor_count(p); side++) {
        const int tensor =
            t->stages[0].bytes ? t->stages[side - 1].tensor : p->factors[side].tensor;
        may = okl__is_settled(ctx, p->job->facts.placed[tensor]);
    }
    return may;
}

static okl_status pack_with_maps(okl_context *ctx, const okl_problem *p, const okl_tiling *t,
                                 const okl_product *product, okl_plan *plan) {
    okl_box_map maps[3] = {0};
    for (int side = 0; side < okl__factor_count(p); side++) {
        if (!okl__goes_by_tma(t, side)) continue;
        const okl_boxes boxes = okl__factor_boxes(p, side);
        okl_tensor_map map;
        OKL_TRY(ctx->backend->map_tensor(ctx, &boxes, &map));
        memcpy(&maps[side], &map, sizeof *maps);
    }
    okl__pack_wgmma(plan, &(okl_wgmma_args){*product, maps, okl__factor_count(p)});
    return OKL_OK;
}

okl_status okl__launch_product(okl_context *ctx, okl_target *target, const okl_problem *p,
                               okl_tiling t) {
    const int64_t cluster = okl__max(t.down, 1);
    const int64_t rows = t.rows * cluster, columns = okl__tile_columns(p, &t);
    const int64_t down = okl__ceil_div(okl__extent(p, OKL_DOWN), rows);
    const int64_t across = okl__ceil_div(okl__extent(p, OKL_ACROSS), columns);
    const int64_t tiles = down * across * okl__batches(p) * okl__max(t.pieces, 1);
    /* Neighbouring threads of `gather` go across, as the slices' sums lie. */
    const int64_t band = t.loop == OKL_GATHER ? 1 : okl__min(down, BAND_ROWS / rows);
    okl_digit digits[OKL_MAX_RANK];
    okl_variant variant = variant_of(p, &t, columns);
    variant.options[OKL_OPTION_STAGE] = t.stages[0].bytes;
    variant.options[OKL_OPTION_STAGES] = t.stages[0].bytes ? OKL_RING_STAGES : 0;
    variant.options[OKL_OPTION_SKEWS] = t.stages[0].skews | t.stages[1].skews;
    variant.options[OKL_OPTION_STAYS_INSIDE] = t.stays_inside;
    variant.options[OKL_OPTION_IN_A_ROW] = t.loop == OKL_STREAM && tiles == across;
    variant.options[OKL_OPTION_ONE_EACH] = t.one_each;
    variant.options[OKL_OPTION_ONE_PASS] = t.one_pass;
    if (okl__max(t.ways[0], t.ways[1]) >= OKL_BY_ELEMENTS)
        set_digits(p, &t, variant.options, digits);
    okl_product_args args = {{
        .depth = p->depth,
        .slice_depth = p->slice_depth,
        .piece_depth = t.pieces ? okl__cut_depth(p, t.pieces) : 0,
        .plane_step = p->plane_stride * okl__sum_size(p),
        .digits = digits,
        .digits_count = variant.options[OKL_OPTION_DIGITS],
        .columns = okl__extent(p, OKL_ACROSS),
        .rows = okl__extent(p, OKL_DOWN),
        .tile_columns = columns,
        .tile_rows = rows,
        .tiles = tiles,
        .tiles_down = down,
        .band_height = band,
        .pieces = t.pieces,
        .is_settled = t.loop == OKL_STREAM && may_load_early(ctx, p, &t),
        .by_band = band * across,
        .by_matrix = down * across,
        .by_batch = {okl__extent(p, OKL_BATCH), okl__extent(p, OKL_BATCH + 1)},
    }};
    set_steps(p, &args.product);

    okl_plan plan;
    okl__begin_plan(target, p->job, &p->frame, &variant, &plan);
    if (p->slice_sums)
        plan.launch.buffers[p->slice_depth ? 0 : plan.launch.buffer_count++] = p->slice_sums;
    for (int side = 1; t.stages[0].bytes && side < okl__factor_count(p); side++)
        set_stage(p, side, &t.stages[side - 1], &args.product, &plan.launch);
    int64_t groups = t.loop <= OKL_PRIVATE ? okl__ceil_div(tiles, t.group) : tiles;
    if (t.loop == OKL_WGMMA) groups = okl__min(tiles, target->units / cluster) * cluster;
    plan.launch.groups = (uint32_t)groups;
    /* The totals of folds are joined there too. */
    const bool joins = t.shared_bytes && p->job->step->factors && p->job->step->factors->has_totals;
    plan.launch.shared_bytes =
        (uint32_t)okl__max(t.shared_bytes, joins * okl__posted_bytes(target, t.group));
    plan.launch.cluster = (uint32_t)(cluster > 1 ? cluster : t.pieces);
    if (t.loop == OKL_WGMMA)
        OKL_TRY(pack_with_maps(ctx, p, &t, &args.product, &plan));
    else
        okl__pack_product(&plan, &args);
    return okl__launch(ctx, target, p->job, &plan);
}
