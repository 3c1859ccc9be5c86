/* Which kernel takes a problem, and with which tiles. */
#include "tiling.h"

enum { FEW_ROWS = 8, TINY = 4, BOX = 64, LEAST_CUT = 2048, MOST_LENGTH = 1 << 30 };

static int sum_size(const okl_problem *p) {
    return (int)okl_dtype_size(p->job->step->product.dtype);
}

static int term_size(const okl_problem *p, int side) {
    return okl__size(p->job, p->factors[side].tensor);
}

int64_t okl__count_tiles(const okl_problem *p, int64_t rows, int64_t columns) {
    return okl__ceil_div(okl__extent(p, OKL_DOWN), rows) *
           okl__ceil_div(okl__extent(p, OKL_ACROSS), columns) * okl__batches(p);
}

int okl__product_axis_to_split(const okl_problem *p) {
    int longest = 0;
    for (int d = 0; d < p->frame.rank; d++) {
        if (d >= OKL_PRODUCT_AXES && okl__extent(p, d) > 1) return d;
        if (okl__extent(p, d) > okl__extent(p, longest)) longest = d;
    }
    return okl__layout_count(&p->frame) > MOST_LENGTH ? longest : -1;
}

static uint64_t factor_address(const okl_problem *p, int side) {
    const okl_factor *f = &p->factors[side];
    const int64_t first = p->job->facts.placed[f->tensor]->offset + f->start;
    return p->job->addresses[f->tensor] + (uint64_t)first * (uint64_t)term_size(p, side);
}

/* The elements, up to 16 bytes of them, to which all of a factor's lines are aligned. */
static int alignment(const okl_problem *p, int side) {
    const okl_factor *f = &p->factors[side];
    const int own = OKL_DOWN - side, size = term_size(p, side);
    const bool deep = okl__is_deep(p, side);
    if ((deep ? f->depth_stride : f->strides[own]) != 1) return 1;
    uint64_t bits = 16 / size | factor_address(p, side) / (uint64_t)size;
    bits |= (uint64_t)(deep ? f->strides[own] : f->depth_stride);
    for (int d = OKL_BATCH; d < OKL_PRODUCT_AXES; d++) bits |= (uint64_t)f->strides[d];
    return (int)(bits & -bits);
}

/* A run is aligned, and wholly inside or outside its factor. */
static int longest_run(const okl_problem *p, int side, int most) {
    const int64_t line = okl__is_deep(p, side) ? p->depth : okl__extent(p, OKL_DOWN - side);
    const int64_t bits = line | alignment(p, side) | most;
    return (int)(bits & -bits);
}

static void set_panel_runs(const okl_problem *p, okl_tiling *t) {
    for (int side = 0; side < 2; side++) {
        const int each = (side ? t->columns : t->rows) * t->depth / t->group;
        t->runs[side] = longest_run(p, side, (int)okl__min(each, t->depth));
    }
}

static okl_tiling private_tiles(const okl_problem *p, int rows, int columns, int depth, int group) {
    okl_tiling t = {OKL_PRIVATE, rows, columns, depth, group, .items = 1};
    t.runs[0] = okl__is_deep(p, 0) ? longest_run(p, 0, depth) : 1;
    t.runs[1] = okl__is_deep(p, 1) ? 1 : longest_run(p, 1, columns);
    return t;
}

static okl_tiling vector_tiles(const okl_target *target, const okl_problem *p) {
    const bool deep = okl__is_deep(p, 1);
    okl_tiling t = {OKL_VECTOR, .rows = 1, .group = okl__usual_group(target), .resident = 2,
                    .items = 1};
    while (t.rows < okl__extent(p, OKL_DOWN)) t.rows *= 2;
    /* Sums and weights have to fit in registers. */
    const int run = t.runs[1] = longest_run(p, 1, 256 / sum_size(p) / t.rows);
    const int loads = t.rows * run * sum_size(p) > 64 ? 4 : 8;
    const int lines = deep ? (int)okl__min(t.rows > 1 ? 4 : 2, 16 / sum_size(p)) : loads;
    t.columns = deep ? lines : run;
    t.depth = deep ? run * loads / lines : lines;
    t.runs[0] = deep && okl__is_deep(p, 0) ? longest_run(p, 0, run) : 1;
    t.shared_bytes = t.group * t.columns * sum_size(p);

    /* Threads go along the depth as far as coalescing needs, and further while groups are few. */
    const int64_t columns = okl__extent(p, OKL_ACROSS);
    const int narrowest = deep ? 1 : 64 / (run * term_size(p, 1));
    for (t.across = t.group; t.across > 1; t.across /= 2) {
        const int along = t.group / t.across;
        const bool idle = t.across / 2 * t.columns >= columns;
        const bool spent = along * t.depth >= okl__tile_depth(p);
        const bool few = okl__count_tiles(p, t.rows, t.across * t.columns) < 3 * target->units / 2;
        if (!idle && (spent || t.across <= narrowest || !(few || (deep && along < 32)))) break;
    }
    return t;
}

/* Local memory holds the panels, and afterwards the sums of teams and pieces. */
static void set_panels(const okl_problem *p, okl_tiling *t, int bytes) {
    const int tiles = t->teams ? t->teams : t->pieces > 0;
    t->shared_bytes = (int)okl__max(bytes, tiles * t->rows * t->columns * sum_size(p));
    set_panel_runs(p, t);
}

int okl__panel_bytes(const okl_tiling *t, int size) {
    return 2 * t->depth * ((t->rows + t->columns) * size + 32);
}

static okl_tiling register_tiles(const okl_target *target, const okl_problem *p) {
    const int size = sum_size(p), depth = size > 4 ? 8 : 16;
    const okl_candidate all[] = {
        {{OKL_TILED, 32, 32, depth, 64, .items = 1, .tall = 4}, 1.55, 7500},
        {{OKL_TILED, 64, 64, depth, 256, .items = 1, .tall = 4}, 1.35, 10000},
        {{OKL_TILED, 64, 128, depth, 128, .resident = 3, .items = 2, .tall = 8}, 1.07, 11000},
        {{OKL_TILED, 128, 128, depth, 256, .resident = 2, .items = 2, .tall = 8}, 1, 17500},
        {{OKL_TILED, 64, 128, depth, 256, .resident = 1, .items = 2, .tall = 8, .teams = 2},
         1.17,
         0},
    };
    const bool large = size == 4 && target->shared_bytes >= 40 << 10;
    const bool roomy = target->shared_bytes >= 64 << 10; /* for the sums of two teams */
    okl_tiling t = okl__fastest(target, p, all, all + (large ? 4 + roomy : 2));
    set_panels(p, &t, okl__panel_bytes(&t, size));
    return t;
}

static okl_tiling mma_tiles(const okl_target *target, const okl_problem *p) {
    const bool halves = term_size(p, 0) == 2;
    const int depth = halves ? 32 : 16, columns = halves ? 128 : 64, pad = halves ? 8 : 4;
    const okl_candidate all[] = {
        {{OKL_MMA, 64, 64, depth, 128, 2, .items = 2}, halves ? 1.6 : 1.2, 100 * columns},
        {{OKL_MMA, 128, columns, depth, 2 * columns, 2, .items = 2}, 1, 160 * columns},
        /* These eight warps keep a multiprocessor busy with one tile of f64. */
        {{OKL_MMA, 128, 64, 32, 256, 1, .items = 2}, 1.1, 0},
    };
    const int room = target->shared_bytes >> 10;
    const int count = halves ? 2 : 1 + (room >= 64) + (room >= 160);
    okl_tiling t = okl__fastest(target, p, all, all + count);
    int buffer = 0;
    for (int side = 0; side < 2; side++) {
        const int width = side ? t.columns : t.rows;
        buffer += term_size(p, 0) *
                  (okl__is_deep(p, side) ? width * (t.depth + pad) : t.depth * (width + pad));
    }
    t.buffers = (int)okl__min(t.depth == 32 ? 4 : 3, target->shared_bytes / buffer);
    set_panels(p, &t, t.buffers * buffer);
    return t;
}

static bool suits_tma(const okl_problem *p, int side) {
    const okl_boxes boxes = okl__factor_boxes(p, side);
    for (int d = 1; d < OKL_PRODUCT_AXES; d++)
        if (boxes.strides[d - 1] >> 40 || boxes.strides[d - 1] == 0) return false;
    return p->depth <= MOST_LENGTH && alignment(p, side) == 8;
}

okl_boxes okl__factor_boxes(const okl_problem *p, int side) {
    const okl_factor *f = &p->factors[side];
    const int own = OKL_DOWN - side, deep = okl__is_deep(p, side);
    okl_boxes boxes = {factor_address(p, side), .box = {BOX, BOX, 1, 1, 1}};
    if (side == 0 && deep) boxes.box[1] = (uint32_t)okl__min(okl__extent(p, own), BOX);
    boxes.sizes[deep] = (uint64_t)okl__extent(p, own);
    boxes.sizes[!deep] = (uint64_t)p->depth;
    boxes.strides[0] = 2 * (uint64_t)(deep ? f->strides[own] : f->depth_stride);
    for (int d = OKL_BATCH; d < OKL_PRODUCT_AXES; d++) {
        boxes.sizes[d] = f->strides[d] ? (uint64_t)okl__extent(p, d) : 1;
        boxes.strides[d - 1] = f->strides[d] ? 2 * (uint64_t)f->strides[d] : 16;
    }
    return boxes;
}

static okl_tiling wgmma_tiles(const okl_target *target, const okl_problem *p) {
    okl_tiling t = {OKL_WGMMA, 128, 0, BOX, 384, 1, .runs = {1, 1}, .items = 16};
    int64_t least = INT64_MAX;
    for (int columns = 256; columns >= BOX; columns -= BOX) {
        const int64_t waves = okl__ceil_div(okl__count_tiles(p, t.rows, columns), target->units);
        const int64_t time = waves * okl__max(columns + 32, 112); /* narrow tiles wait for memory */
        if (time < least) least = time, t.columns = columns;
    }
    t.turns = p->depth <= 1024 && okl__count_tiles(p, t.rows, 128) > 2 * (int64_t)target->units;
    if (t.turns) t.columns = (int)okl__min(t.columns, 128);
    if (!t.turns && okl__extent(p, OKL_DOWN) <= BOX) t.rows = BOX, t.group = 256;
    if (okl__tile_depth(p) >= LEAST_CUT) okl__weigh_wgmma_pieces(target, p, &t);
    const int64_t down = okl__ceil_div(okl__extent(p, OKL_DOWN), t.rows);
    const bool pairs = t.columns > BOX && !t.pieces && target->units > 1 && target->max_cluster > 1;
    t.down = pairs && (down % 2 == 0 || down > 32) ? 2 : 1;
    const int buffer = (t.rows + t.columns) * t.depth * 2;
    const int rest = 1024 + t.rows * BOX * 4 + 128; /* alignment, patches and barriers */
    t.buffers = (int)okl__min(8, (target->shared_bytes - rest) / buffer);
    t.shared_bytes = t.buffers * buffer + rest;
    return t;
}

static bool fits(const okl_target *target, const okl_tiling *t) {
    return t->group <= target->max_group && t->shared_bytes <= target->shared_bytes &&
           (t->loop < OKL_MMA || t->buffers >= 2);
}

okl_tiling okl__choose_tiling(const okl_target *target, okl_problem *p) {
    const int64_t rows = okl__extent(p, OKL_DOWN), columns = okl__extent(p, OKL_ACROSS);
    const int group = okl__usual_group(target);
    if (p->slice_sums) return (okl_tiling){OKL_GATHER, 1, 1, 1, group, .runs = {1, 1}, .items = 1};
    if (okl__max(rows, columns) <= 2 * TINY && (p->depth <= 32 || okl__batches(p) >= 1 << 14))
        return private_tiles(p, TINY, TINY, TINY, group);
    const okl_dtype dtype = okl__factor_dtype(p, 0);
    const bool alike = dtype == okl__factor_dtype(p, 1);
    const bool halves = alike && (dtype == OKL_F16 || dtype == OKL_BF16);
    const bool by_tma = halves && target->tensor_maps && suits_tma(p, 0) && suits_tma(p, 1);
    okl_tiling t;
    /* Tensor cores overtake the matrix-vector loop while their tiles are still nearly empty. */
    const int few = !by_tma ? FEW_ROWS : columns >= 512 && okl__is_deep(p, 0) ? 1 : FEW_ROWS / 2;
    if (okl__min(rows, columns) <= few) {
        if (columns < rows) okl__transpose_problem(p);
        if (t = vector_tiles(target, p), fits(target, &t)) return t;
    }
    if (by_tma)
        if (t = wgmma_tiles(target, p), fits(target, &t)) return t;
    if (target->matrix_units && (halves || (alike && dtype == OKL_F64)))
        if (t = mma_tiles(target, p), fits(target, &t)) return t;
    if (!target->gpu) return private_tiles(p, 128, 128 / sum_size(p), 512 / sum_size(p), 1);
    if (t = register_tiles(target, p), fits(target, &t)) return t;
    return private_tiles(p, TINY, TINY, TINY, group);
}
