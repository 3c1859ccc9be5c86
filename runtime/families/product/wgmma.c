/* The tiles of wgmma.j2. */
#include "tiling.h"

enum { BOX = 64, LINE = 128, LEAST_CUT = 2048, MAKERS = 256 };

okl_boxes okl__factor_boxes(const okl_problem *p, int side) {
    const okl_factor *f = &p->factors[side];
    const int own = okl__own_axis(side), deep = okl__is_deep(p, side > 0);
    const uint32_t size = (uint32_t)okl__term_size(p, side);
    okl_boxes boxes = {okl__factor_address(p, side), .box = {LINE / size, BOX, 1, 1, 1}, size};
    if (side == 0 && deep) boxes.box[1] = (uint32_t)okl__min(okl__extent(p, own), BOX);
    boxes.sizes[deep] = (uint64_t)okl__extent(p, own);
    boxes.sizes[!deep] = (uint64_t)p->depth;
    boxes.strides[0] = size * (uint64_t)(deep ? f->strides[own] : f->depth_stride);
    for (int d = OKL_BATCH; d < OKL_PRODUCT_AXES; d++) {
        boxes.sizes[d] = f->strides[d] ? (uint64_t)okl__extent(p, d) : 1;
        boxes.strides[d - 1] = f->strides[d] ? size * (uint64_t)f->strides[d] : 16;
    }
    return boxes;
}

static bool suits_tma(const okl_problem *p, const okl_tiling *t, int side) {
    const int size = okl__term_size(p, side);
    if (p->factors[side].is_computed || t->units[side] != okl__factor_dtype(p, side)) return false;
    for (int n = side; n < (side ? okl__factor_count(p) : 1); n++) {
        const okl_boxes boxes = okl__factor_boxes(p, n);
        for (int d = 1; d < OKL_PRODUCT_AXES; d++)
            if (boxes.strides[d - 1] >> 40 || boxes.strides[d - 1] == 0) return false;
    }
    return okl__alignment(p, side) * size == 16 && (size == 2 || okl__is_deep(p, side));
}

/* False if threads would have to make a factor in runs that are too short. */
static bool choose_way(const okl_problem *p, okl_tiling *t, int side) {
    const int size = (int)okl_dtype_size(t->units[side]);
    t->runs[side] = 1;
    if (suits_tma(p, t, side)) return true;
    okl__choose_deep_way(p, t, side);
    const bool is_unaligned_half = t->ways[side] == OKL_GATHERED && okl__term_size(p, side) == 2;
    return t->runs[side] * size >= 16 && (!is_unaligned_half || p->factors[!side].is_computed);
}

static void choose_for_boxes(const okl_target *target, const okl_problem *p, okl_tiling *t) {
    const int planes = okl__planes(p->job->step);
    int64_t least = INT64_MAX;
    for (int columns = 256; columns >= BOX * planes; columns -= BOX * planes) {
        const int64_t waves =
            okl__ceil_div(okl__count_tiles(p, t->rows, columns / planes), target->units);
        const int64_t time = waves * okl__max(columns + 32, 112); /* narrow tiles wait for memory */
        if (time < least) least = time, t->columns = columns;
    }
    t->turns = p->depth * okl__term_size(p, 0) <= 2048 &&
               okl__count_tiles(p, t->rows, 128 / planes) > 2 * (int64_t)target->units;
    if (t->turns) t->columns = (int)okl__min(t->columns, 128);
    if (!t->turns && okl__extent(p, OKL_DOWN) <= BOX) t->rows = BOX;
    if (okl__tile_depth(p) >= LEAST_CUT) okl__weigh_wgmma_pieces(target, p, t);
}

/* Sums of fp8 take a second set of registers. */
static bool is_rough(const okl_tiling *t) {
    return t->units[0] == OKL_F8E4M3 || t->units[0] == OKL_F8E5M2;
}

/* Roughly, in cycles for each line of a panel. */
static double line_time(const okl_tiling *t, int side) {
    static const double times[] = {[OKL_MATRIX] = 1.5,
                                   [OKL_GATHERED] = 6,
                                   [OKL_BY_ELEMENTS] = 16,
                                   [OKL_COPIED] = 1.5,
                                   [OKL_BY_RUNS] = 3.5};
    return okl__goes_by_tma(t, side) ? 0 : times[t->ways[side]] * t->depth / BOX;
}

/* In cycles. A step takes the longest of multiplying, making the panels, and reading them. */
static double made_time(const okl_target *target, const okl_problem *p, const okl_tiling *t) {
    const int64_t count = okl__max(t->pieces, 1);
    const int64_t tiles = okl__count_tiles(p, t->rows, okl__tile_columns(p, t)) * count;
    if (t->pieces && tiles > (count > 2 ? target->units * 3 / 4 : target->units)) return 1e300;
    /* Makers that have no run save no time. */
    const double lines = (double)okl__max(t->columns, MAKERS * t->runs[1] / t->depth);
    const double making =
        (line_time(t, 0) * t->rows + line_time(t, 1) * lines) * (t->columns > 128 ? 1.5 : 1);
    const double busy = (double)okl__max(t->rows * t->columns / 32, 3 * (t->rows + t->columns));
    const double step = (busy > making ? busy : making) + (busy + making) / 4;
    const double ends = t->rows * t->columns / 8. + (t->pieces ? 5000 : 1500);
    return (double)okl__ceil_div(tiles, target->units) *
           (step * (double)okl__cut_depth(p, count) / t->depth + ends);
}

static void choose_for_threads(const okl_target *target, const okl_problem *p, okl_tiling *t,
                               int most_sums) {
    double least = 1e300;
    okl_tiling tried = *t;
    for (tried.rows = BOX; tried.rows <= 256; tried.rows *= 2) {
        tried.columns = BOX * okl__planes(p->job->step);
        for (; tried.columns <= (okl__goes_by_tma(t, 1) && !is_rough(t) ? 256 : 128) &&
               tried.rows * tried.columns <= most_sums;
             tried.columns *= 2) {
            const bool cuts = tried.rows <= 128 && okl__tile_depth(p) >= LEAST_CUT;
            for (int count = 1; count <= (cuts ? okl__max(target->max_cluster, 1) : 1); count++) {
                tried.pieces = okl__pieces(p, count);
                const double time = made_time(target, p, &tried);
                if (time < least) least = time, *t = tried;
            }
        }
    }
}

static bool is_widened(const okl_problem *p, const okl_tiling *t, int side) {
    return t->ways[side] == OKL_MATRIX && t->units[side] != okl__factor_dtype(p, side);
}

/* Whether two groups can share the making of the columns' panel. A warp must make whole lines of
 * it, and hold its share of the rows' panel in eight runs a thread. */
static bool passes_on(const okl_problem *p, const okl_tiling *t) {
    if (!okl__is_deep(p, 1)) return false;
    if (is_widened(p, t, 1))
        return okl__goes_by_tma(t, 0) || (is_widened(p, t, 0) && t->runs[0] == 16);
    return okl__goes_by_tma(t, 0) && (t->ways[1] == OKL_BY_ELEMENTS || t->ways[1] == OKL_BY_RUNS);
}

bool okl__wgmma_tiles(const okl_target *target, const okl_problem *p, okl_tiling *t) {
    *t = (okl_tiling){OKL_WGMMA, 128, .resident = 1, .items = 16, .load_bytes = 16};
    if (!target->tensor_maps || p->depth > OKL_MOST_LENGTH || p->depth == 0 ||
        !okl__choose_units(target, p, true, t) || t->units[0] == OKL_F64 || !choose_way(p, t, 0) ||
        !choose_way(p, t, 1))
        return false;
    t->depth = LINE / (int)okl_dtype_size(t->units[0]);
    t->ragged = p->depth % t->depth || t->depth > p->depth;
    const bool is_made = !okl__goes_by_tma(t, 0) || !okl__goes_by_tma(t, 1);
    if (is_made || is_rough(t))
        choose_for_threads(target, p, t, is_made && is_rough(t) ? 128 * 128 : 256 * 128);
    else
        choose_for_boxes(target, p, t);
    const int multipliers = 2 * (int)okl__min(t->rows, 128);
    /* An instruction on 256 columns takes more registers than a thread of 512 has. */
    t->group = multipliers + (is_made && t->columns <= 128 ? MAKERS : 128);
    const int64_t down = okl__ceil_div(okl__extent(p, OKL_DOWN), t->rows);
    const bool pairs = t->columns > BOX && !t->pieces && target->units > 1 &&
                       target->max_cluster > 1 && (okl__goes_by_tma(t, 1) || passes_on(p, t));
    t->down = pairs && (down % 2 == 0 || down > 32) ? 2 : 1;
    const int buffer = (t->rows + t->columns) * LINE;
    const int rest = 1024 + multipliers * LINE + 128; /* alignment, patches and barriers */
    t->buffers = (int)okl__min(8, (target->shared_bytes - rest) / buffer);
    t->shared_bytes = t->buffers * buffer + rest;
    return t->buffers >= 2 + is_made;
}
