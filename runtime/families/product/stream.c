/* The tiles of stream.j2. */
#include "tiling.h"

#include "knob.h"

enum { WARP = 32, MOST_STAGED = 160 << 10 };

static int power_above(int64_t count, int most) {
    int power = 1;
    while (power < count && power < most) power *= 2;
    return power;
}

static int64_t warp_tiles(const okl_problem *p, const okl_tiling *t) {
    return okl__count_tiles(p, t->rows, t->tall * t->columns / okl__planes(p->job->step));
}

/* Every group runs at once if that can be, with as many on each multiprocessor. */
static void choose_group(const okl_target *target, const okl_problem *p, okl_tiling *t) {
    const int64_t steps = okl__ceil_div(okl__tile_depth(p), WARP / t->tall * t->runs[1]);
    t->resident = KNOB("RES", t->rows > 4 ? 1 : 2);
    const int warps = (int)okl__min(KNOB("WARPS", t->columns > 4 ? 16 : 28) / t->resident, target->max_group / WARP);
    const int64_t groups = (int64_t)target->units * t->resident;
    const int64_t waves = okl__ceil_div(warp_tiles(p, t), groups * warps);
    const int64_t most = okl__ceil_div(okl__extent(p, OKL_ACROSS) * okl__planes(p->job->step), t->tall * t->columns);
    const int across = (int)okl__min(okl__ceil_div(warp_tiles(p, t), groups * waves), most);
    t->teams = 1;
    while (2 * t->teams * across <= warps && 2 * t->teams <= steps) t->teams *= 2;
    t->teams = KNOB("TEAMS", t->teams);
    t->across = across * t->tall;
    t->group = across * t->teams * WARP;
}

okl_tiling okl__stream_tiles(const okl_target *target, const okl_problem *p) {
    okl_tiling t = {OKL_STREAM, .items = 1};
    if (okl__sum_size(p) == 4) okl__choose_units(target, p, false, &t);
    okl__choose_deep_way(p, &t, 1);
    if (t.ways[1] == OKL_GATHERED && okl__is_deep(p, 1)) okl__choose_plain_way(p, &t, 1, 16);
    if (t.units[1] && t.runs[1] * okl_dtype_size(t.units[1]) < 8) t.units[0] = t.units[1] = OKL_NO_DTYPE;
    const int size = t.units[0] ? (int)okl_dtype_size(t.units[0]) : okl__term_size(p, 0);
    okl__choose_deep_way(p, &t, 0);
    t.rows = power_above(okl__extent(p, OKL_DOWN), t.units[0] ? 32 : 32 / okl__max(okl__sum_size(p), 4));
    const bool deep = okl__is_deep(p, 1);
    t.tall = KNOB("LINES", t.units[0] ? deep && t.rows <= 2 ? 1 : 8 : deep ? 1 : WARP);
    /* A thread has as many columns as leave enough warps, and its registers hold. */
    const bool is_light = t.ways[1] != OKL_GATHERED && t.runs[1] * okl__term_size(p, 1) <= 128;
    t.columns = is_light && t.rows <= 2 ? 8 : is_light && !t.units[0] ? 4 : 2;
    while (t.columns > 2 && warp_tiles(p, &t) * okl__tile_depth(p) < (int64_t)target->units * 12 * 2048) t.columns /= 2;
    t.columns = KNOB("COLS", t.columns);
    choose_group(target, p, &t);

    const int step = t.teams * WARP / t.tall * t.runs[1];
    const int room = (int)okl__min(MOST_STAGED, (target->shared_bytes - 2048) / t.resident);
    t.depth = (int)okl__max(step, t.runs[0]);
    while (t.depth < okl__tile_depth(p) && t.rows * (2 * t.depth * size + 64) <= room) t.depth *= 2;
    t.ragged = p->depth % step || p->slice_depth % step;
    const int partials = t.teams * (t.units[0] ? 8 : WARP) / t.tall + 1;
    t.shared_bytes = (int)okl__max(t.rows * (t.depth * size + 64), (int64_t)t.rows * t.across * t.columns * partials * okl__sum_size(p));
    return t;
}
