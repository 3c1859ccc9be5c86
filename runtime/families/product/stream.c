/* The tiles of stream.j2. */
#include "tiling.h"

enum { WARP = 32, MOST_WARPS = 28, STAGES = 2, MOST_HELD = 160 << 10, MOST_BOARD = 40 << 10 };

static int power_above(int64_t count, int most) {
    int power = 1;
    while (power < count && power < most) power *= 2;
    return power;
}

static int held_size(const okl_problem *p, const okl_tiling *t) {
    return t->units[0] ? (int)okl_dtype_size(t->units[0]) : okl__term_size(p, 0);
}

static void choose_ways(const okl_target *target, const okl_problem *p, okl_tiling *t) {
    if (okl__sum_size(p) == 4) okl__choose_units(target, p, false, t);
    t->load_bytes = okl__extent(p, OKL_DOWN) <= 2 ? 4 : 16;
    okl__choose_deep_way(p, t, 1);
    if (t->ways[1] == OKL_GATHERED && okl__is_deep(p, 1)) okl__choose_plain_way(p, t, 1, 16);
    if (t->runs[1] * held_size(p, t) < 8) t->units[0] = t->units[1] = OKL_NO_DTYPE;
    okl__choose_deep_way(p, t, 0);
}

static void choose_stages(const okl_target *target, const okl_problem *p, okl_tiling *t) {
    okl_tiling staged = *t;
    if (!target->matrix_units || t->tall > 1 || t->ways[1] != OKL_BY_RUNS) return;
    for (int side = 1; side < okl__factor_count(p); side++)
        if (okl__factor_code(p, side)->read >= 0 ||
            !okl__plan_stage(p, side, staged.spans, &staged.stages[side - 1]))
            return;
    if (okl__factor_count(p) == 2 || staged.stages[0].bytes == staged.stages[1].bytes) *t = staged;
}

/* Of a warp. */
static int ring_bytes(const okl_tiling *t) {
    return STAGES * t->columns * t->stages[0].bytes;
}

/* What a column of the tile takes on the board. */
static int board_bytes(const okl_problem *p, const okl_tiling *t) {
    const int shares = t->teams * (t->units[0] ? 8 : WARP) / t->tall;
    return t->rows * okl__planes(p->job->step) * (shares | 1) * okl__sum_size(p);
}

/* Every group runs at once if that can be, with as much to do as the others. */
static void choose_group(const okl_target *target, const okl_problem *p, bool sweeps_once,
                         okl_tiling *t) {
    const int each = t->tall * t->columns / okl__planes(p->job->step); /* of a warp's columns */
    const int warps = (int)okl__max(okl__min(okl__min(MOST_WARPS, target->max_group / WARP),
                                             target->shared_bytes * 4 / 5 / (ring_bytes(t) + 1)),
                                    1);
    const int64_t steps = okl__ceil_div(okl__tile_depth(p), WARP / t->tall * t->runs[1]);
    const int64_t all = okl__count_tiles(p, t->rows, each),
                  most = okl__ceil_div(okl__extent(p, OKL_ACROSS), each);
    t->teams = 1;
    const int room =
        (int)okl__min(MOST_BOARD, target->shared_bytes / 2) / (board_bytes(p, t) * each);
    const int64_t waves =
        okl__ceil_div(all, target->units * okl__max(sweeps_once ? okl__min(room, warps) : room, 1));
    const int64_t share = okl__min(okl__ceil_div(all, target->units * waves), most);
    const int64_t sweeps = okl__ceil_div(share, warps), across = okl__ceil_div(share, sweeps);
    while (2 * t->teams * across <= warps && 2 * t->teams <= steps) t->teams *= 2;
    t->across = (int)(sweeps * across) * t->tall;
    t->group = (int)across * t->teams * WARP;
}

okl_tiling okl__stream_tiles(const okl_target *target, const okl_problem *p) {
    okl_tiling t = {OKL_STREAM, .resident = 1, .items = 1};
    choose_ways(target, p, &t);
    t.rows = power_above(okl__extent(p, OKL_DOWN), t.units[0] ? 32 : 32 / okl__sum_size(p));
    const bool deep = okl__is_deep(p, 1);
    t.tall = t.units[0] ? deep && t.rows <= 2 ? 1 : 8 : deep ? 1 : WARP;
    choose_stages(target, p, &t);
    t.columns = t.ways[1] == OKL_BY_RUNS || t.tall > 1 ? 2 : 4;
    t.buffers = t.ways[1] == OKL_MATRIX ? 2 : 1;
    const int size = held_size(p, &t);
    int step = 1, board = 0;
    for (int once = 0; once < 2 && t.depth < okl__tile_depth(p); once++) {
        choose_group(target, p, once, &t);
        step = t.teams * WARP / t.tall * t.runs[1];
        board = (int)okl__max(okl__tile_columns(p, &t) * board_bytes(p, &t),
                              okl__posted_bytes(target, t.group)) +
                t.group / WARP * ring_bytes(&t);
        const int room = (int)okl__min(MOST_HELD, target->shared_bytes - 1024 - board);
        t.depth = (int)okl__max(okl__max(step * t.buffers, t.runs[0]), 16);
        while (t.depth < okl__tile_depth(p) && t.rows * (2 * t.depth * size + 64) <= room)
            t.depth *= 2;
    }
    t.ragged = p->depth % step || p->slice_depth % step;
    const int64_t sweep = okl__ceil_div(t.group / WARP, okl__max(t.teams, 1)) * t.tall * t.columns;
    t.stays_inside =
        !t.ragged && okl__extent(p, OKL_ACROSS) * okl__planes(p->job->step) % sweep == 0;
    t.shared_bytes = t.rows * (t.depth * size + 64) + board;
    return t;
}
