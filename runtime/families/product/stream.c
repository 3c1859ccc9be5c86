/* The tiles of stream.j2. */
#include "tiling.h"

enum { WARP = 32, MOST_WARPS = 28, MOST_HELD = 160 << 10, MOST_BOARD = 40 << 10 };
enum { SENT_LINE = 2048 }; /* bytes of a row; more would take the cache from the other factor */
/* Of the registers that a run takes on its way. With more than few it is loaded in narrower pieces,
 * which fit it closer; with more than many, the largest group would spill. */
enum { FEW_WORDS = 10, MANY_WORDS = 16 };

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
    if (t->units[0] && t->load_bytes == 16 && t->words[1] > FEW_WORDS) {
        t->load_bytes = 8;
        okl__choose_deep_way(p, t, 1);
    }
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

/* Whether the rows can be copied to local memory as they are, in the background. */
static bool may_send_rows(const okl_problem *p, const okl_tiling *t) {
    const int size = held_size(p, t);
    return t->units[0] && !t->stages[0].bytes && t->ways[0] == OKL_MATRIX &&
           okl__term_size(p, 0) == size && t->runs[1] * size >= 16;
}

static int held_bytes(const okl_tiling *t, int line) {
    return (1 + t->turns) * t->rows * (line + 64);
}

/* Of a warp. */
static int ring_bytes(const okl_tiling *t) {
    return OKL_RING_STAGES * t->columns * t->stages[0].bytes;
}

/* What a column of the tile takes on the board. */
static int board_bytes(const okl_problem *p, const okl_tiling *t) {
    const int shares = t->teams * (t->units[0] ? 8 : WARP) / t->tall;
    return t->rows * okl__planes(p->job->step) * (shares | 1) * okl__sum_size(p);
}

static int most_warps(const okl_target *target, const okl_tiling *t) {
    const bool needs_registers =
        t->units[0] && t->tall > 1 && (t->words[1] > MANY_WORDS || t->rows > 16);
    const int64_t most = okl__min(needs_registers ? 16 : MOST_WARPS, target->max_group / WARP);
    return (int)okl__max(okl__min(most, target->shared_bytes * 4 / 5 / (ring_bytes(t) + 1)), 1);
}

/* Every group runs at once if that can be, with as much to do as the others. */
static void choose_group(const okl_target *target, const okl_problem *p, bool sweeps_once,
                         okl_tiling *t) {
    const int each = t->tall * t->columns / okl__planes(p->job->step); /* of a warp's columns */
    const int warps = most_warps(target, t);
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
    while (t->teams > 1 && okl__tile_columns(p, t) * board_bytes(p, t) > target->shared_bytes / 2)
        t->teams /= 2;
    t->group = (int)across * t->teams * WARP;
}

/* Finds what a single row lets the kernel leave out. */
static void shorten(const okl_problem *p, int step, okl_tiling *t) {
    t->one_each =
        t->rows == 1 && t->tall == 1 && !p->slice_depth && okl__tile_columns(p, t) <= t->group;
    t->one_pass = t->one_each && t->ways[1] == OKL_MATRIX && !t->turns &&
                  t->across * t->teams * WARP == t->group &&
                  p->depth <= okl__min(step * t->buffers, t->depth);
    if (!t->one_pass) return;
    t->buffers = (int)okl__ceil_div(p->depth, step);
    t->depth = (int)okl__max(step * t->buffers, t->runs[0]);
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
        t.turns = once && may_send_rows(p, &t) && 2 * held_bytes(&t, t.depth * size) <= room;
        const int64_t wanted =
            t.turns ? okl__min(okl__tile_depth(p), SENT_LINE / size) : okl__tile_depth(p);
        while (t.depth < wanted && held_bytes(&t, 2 * t.depth * size) <= room) t.depth *= 2;
    }
    t.ragged = p->depth % step || p->slice_depth % step;
    const int64_t sweep = okl__ceil_div(t.group / WARP, okl__max(t.teams, 1)) * t.tall * t.columns;
    t.stays_inside =
        !t.ragged && okl__extent(p, OKL_ACROSS) * okl__planes(p->job->step) % sweep == 0;
    shorten(p, step, &t);
    t.shared_bytes = held_bytes(&t, t.depth * size) + board;
    return t;
}
