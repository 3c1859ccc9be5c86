/* Which kernel takes a problem, and with which tiles. */
#include "tiling.h"

enum { FEW_ROWS = 8, TINY = 4 };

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
    return okl__layout_count(&p->frame) > OKL_MOST_LENGTH ? longest : -1;
}

/* Where each thread reads a run alone. */
static void set_own_run(const okl_problem *p, okl_tiling *t, int side, bool is_long, int most) {
    okl__choose_plain_way(p, t, side, is_long ? most : 1);
}

static void set_panel_runs(const okl_problem *p, okl_tiling *t) {
    for (int side = 0; side < 2; side++) {
        const int width = side ? t->columns / okl__planes(p->job->step) : t->rows;
        const bool is_flat = p->factors[side].is_computed && !okl__is_deep(p, side);
        const int each = is_flat && t->loop == OKL_TILED ? 1 : width * t->depth / t->group;
        okl__choose_plain_way(p, t, side, (int)okl__min(each, t->depth));
        if (t->loop != OKL_MMA || t->units[side] == OKL_F64) continue;
        /* Fragments of bytes cannot be turned. */
        const bool turns = okl__term_size(p, side) == 1 && !okl__is_deep(p, side);
        if (p->factors[side].is_computed ? p->factors[side].has_runs : turns)
            okl__choose_deep_way(p, t, side);
    }
}

static okl_tiling private_tiles(const okl_problem *p, int rows, int columns, int depth, int group) {
    okl_tiling t = {OKL_PRIVATE, rows, columns, depth, group, .items = 1};
    set_own_run(p, &t, 0, okl__is_deep(p, 0), depth);
    set_own_run(p, &t, 1, !okl__is_deep(p, 1) && !p->factors[1].is_computed,
                columns / okl__planes(p->job->step));
    return t;
}

static okl_tiling vector_tiles(const okl_target *target, const okl_problem *p) {
    const bool deep = okl__is_deep(p, 1);
    okl_tiling t = {OKL_VECTOR, .rows = 1, .group = okl__usual_group(target), .resident = 2,
                    .items = 1};
    while (t.rows < okl__extent(p, OKL_DOWN)) t.rows *= 2;
    /* Sums and weights have to fit in registers. */
    const int planes = okl__planes(p->job->step);
    set_own_run(p, &t, 1, deep || !p->factors[1].is_computed,
                256 / okl__sum_size(p) / t.rows / planes);
    const int run = t.runs[1], loads = (t.rows * run * okl__sum_size(p) > 64 ? 4 : 8) / planes;
    const int lines =
        deep ? (int)okl__min(t.rows > 1 ? 4 / planes : 2, 16 / okl__sum_size(p)) : loads;
    t.columns = planes * (deep ? lines : run);
    t.depth = deep ? run * loads / lines : lines;
    set_own_run(p, &t, 0, deep && okl__is_deep(p, 0), run);
    t.shared_bytes = t.group * t.columns * okl__sum_size(p);

    /* Threads go along the depth as far as coalescing needs, and further while groups are few. */
    const int64_t columns = okl__extent(p, OKL_ACROSS);
    const int narrowest = deep ? 1 : 64 / (run * okl__term_size(p, 1));
    for (t.across = t.group; t.across > 1; t.across /= 2) {
        const int along = t.group / t.across;
        const bool idle = t.across / 2 * t.columns >= columns * planes;
        const bool spent = along * t.depth >= okl__tile_depth(p);
        const bool few =
            okl__count_tiles(p, t.rows, okl__tile_columns(p, &t)) < 3 * target->units / 2;
        if (!idle && (spent || t.across <= narrowest || !(few || (deep && along < 32)))) break;
    }
    return t;
}

/* Local memory holds the panels, and afterwards the sums of teams and pieces. */
static void set_panels(const okl_problem *p, okl_tiling *t, int bytes) {
    const int tiles = t->teams ? t->teams : t->pieces > 0;
    t->shared_bytes = (int)okl__max(bytes, tiles * t->rows * t->columns * okl__sum_size(p));
}

int okl__panel_bytes(const okl_tiling *t, int size) {
    return 2 * t->depth * ((t->rows + t->columns) * size + 32);
}

static okl_tiling register_tiles(const okl_target *target, const okl_problem *p) {
    const int size = okl__sum_size(p), depth = size > 4 ? 8 : 16;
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
    set_panel_runs(p, &t);
    set_panels(p, &t, okl__panel_bytes(&t, size));
    return t;
}

static okl_tiling mma_tiles(const okl_target *target, const okl_problem *p,
                            const okl_dtype *units) {
    const int size = (int)okl_dtype_size(units[0]);
    const bool narrow = size <= 2;
    const int depth = narrow ? 64 / size : 16, columns = narrow ? 128 : 64,
              pad = narrow ? 16 / size : 4;
    const okl_candidate all[] = {
        {{OKL_MMA, 64, 64, depth, 128, 2, .items = 2}, narrow ? 1.6 : 1.2, 100 * columns},
        {{OKL_MMA, 128, columns, depth, 2 * columns, 2, .items = 2}, 1, 160 * columns},
        /* These eight warps keep a multiprocessor busy with one tile of f64. */
        {{OKL_MMA, 128, 64, 32, 256, 1, .items = 2}, 1.1, 0},
    };
    const int room = target->shared_bytes >> 10;
    const int count = narrow ? 2 : 1 + (room >= 64) + (room >= 160);
    okl_tiling t = okl__fastest(target, p, all, all + count);
    t.load_bytes = 16, t.units[0] = units[0], t.units[1] = units[1];
    set_panel_runs(p, &t);
    t.ragged = p->depth % t.depth;
    int buffer = 0;
    for (int side = 0; side < 2; side++) {
        const int width = side ? t.columns : t.rows;
        const bool deep = okl__is_deep(p, side) || t.ways[side] != OKL_MATRIX;
        buffer += size * (deep ? width * (t.depth + pad) : t.depth * (width + pad));
    }
    t.buffers = (int)okl__min(t.depth >= 32 ? 4 : 3, target->shared_bytes / buffer);
    set_panels(p, &t, t.buffers * buffer);
    return t;
}

static bool fits(const okl_target *target, const okl_tiling *t) {
    return t->group <= target->max_group && t->shared_bytes <= target->shared_bytes &&
           (t->loop < OKL_MMA || t->buffers >= 2);
}

/* The most rows for which a matrix is better read straight into registers. */
static int few_rows(const okl_target *target, const okl_problem *p, const okl_tiling *wgmma,
                    bool has_units) {
    const int wide = okl__extent(p, OKL_ACROSS) < okl__extent(p, OKL_DOWN) ? 0 : 1;
    if (p->factors[wide].is_computed && p->factors[wide].has_runs && target->gpu) {
        if (!wgmma) return has_units ? 64 : 32;
        return wgmma->ways[wide] == OKL_BY_RUNS && p->depth >= 512 ? 32 : 16;
    }
    /* Tensor cores overtake the matrix-vector loop while their tiles are still nearly empty. */
    if (!wgmma || !okl__goes_by_tma(wgmma, wide)) return FEW_ROWS;
    return okl__extent(p, OKL_ACROSS) >= 512 && okl__is_deep(p, 0) ? 1 : FEW_ROWS / 2;
}

static bool streams(const okl_target *target, const okl_problem *p, bool has_units) {
    const okl_factor *f = p->factors;
    if (!target->gpu || target->max_group < 32 || !p->job->step->factors || p->depth == 0 ||
        p->depth > OKL_MOST_LENGTH)
        return false;
    if (f[1].is_computed) return f[1].has_runs;
    if (!okl__is_deep(p, 1) || p->depth < 256) return false;
    /* It also starts and ends sooner than `vector`, if it has a warp's columns for every unit. */
    const bool is_layer = has_units && okl__term_size(p, 1) == 2 && okl__alignment(p, 1) == 8 &&
                          okl__layout_count(&p->frame) == okl__extent(p, OKL_ACROSS) &&
                          okl__extent(p, OKL_ACROSS) >= 4 * (int64_t)target->units;
    return f[0].is_computed || okl__factor_count(p) > 2 || is_layer;
}

okl_tiling okl__choose_tiling(const okl_target *target, okl_problem *p) {
    const int64_t rows = okl__extent(p, OKL_DOWN), columns = okl__extent(p, OKL_ACROSS);
    const int group = okl__usual_group(target), planes = okl__planes(p->job->step);
    if (p->slice_sums && !p->slice_depth)
        return (okl_tiling){OKL_GATHER, 1, 1, 1, group, .runs = {1, 1}, .items = 1};
    if (okl__max(rows, columns) <= 2 * TINY && (p->depth <= 32 || okl__batches(p) >= 1 << 14))
        return private_tiles(p, TINY, TINY, TINY, group);
    okl_tiling t, wgmma, mma = {.loop = OKL_MMA};
    const bool has_units = okl__choose_units(target, p, false, &mma);
    const bool has_wgmma = okl__wgmma_tiles(target, p, &wgmma) && fits(target, &wgmma);
    if ((planes > 1 ? rows : okl__min(rows, columns)) <=
        few_rows(target, p, has_wgmma ? &wgmma : NULL, has_units)) {
        const bool turns = columns < rows && planes == 1;
        if (turns) okl__transpose_problem(p);
        if (streams(target, p, has_units) && (t = okl__stream_tiles(target, p), fits(target, &t)))
            return t;
        if (okl__extent(p, OKL_DOWN) <= FEW_ROWS && (t = vector_tiles(target, p), fits(target, &t)))
            return t;
        if (turns) okl__transpose_problem(p);
    }
    if (has_wgmma) return wgmma;
    if (has_units && (t = mma_tiles(target, p, mma.units), fits(target, &t))) return t;
    if (!target->gpu)
        return private_tiles(p, 128, 128 / okl__sum_size(p), 512 / okl__sum_size(p), 1);
    if (t = register_tiles(target, p), fits(target, &t)) return t;
    return private_tiles(p, TINY, TINY, TINY, group);
}
