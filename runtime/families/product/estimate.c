/* Weighs sizes of tile, and numbers of pieces, by how evenly they load the multiprocessors. */
#include "tiling.h"

enum { LEAST_PIECE = 256, EPILOGUE_STEPS = 48 }; /* both along the depth */

int okl__pieces(const okl_problem *p, int64_t count) {
    if (count < 2) return 0;
    return (int)okl__ceil_div(okl__tile_depth(p), okl__cut_depth(p, count));
}

static double estimate(const okl_target *target, const okl_problem *p, const okl_candidate *c,
                       int pieces) {
    const okl_tiling *t = &c->tiling;
    const int64_t count = okl__max(pieces, 1);
    /* Clusters of more than two leave some multiprocessors over. */
    const int64_t units = okl__max(count > 2 ? target->units * 7 / 8 : target->units, 1);
    const int64_t rounds =
        okl__ceil_div(okl__count_tiles(p, t->rows, okl__tile_columns(p, t)) * count, units);
    const double step = (double)(rounds * t->rows * t->columns) * c->per_sum;
    const int64_t steps =
        okl__cut_depth(p, count) + (1 + (pieces > 0) + (t->teams > 1)) * EPILOGUE_STEPS;
    return (step > c->least ? step : c->least) * (double)steps;
}

okl_tiling okl__fastest(const okl_target *target, const okl_problem *p, const okl_candidate *from,
                        const okl_candidate *end) {
    okl_tiling best = from->tiling;
    double least = estimate(target, p, from, 0);
    const int64_t most =
        okl__max(okl__min(target->max_cluster, okl__tile_depth(p) / LEAST_PIECE), 1);
    for (const okl_candidate *c = from; c < end; c++) {
        for (int count = 1; count <= most && c->tiling.group <= target->max_group; count++) {
            const int pieces = okl__pieces(p, count);
            const double time = estimate(target, p, c, pieces);
            if (time < least) least = time, best = c->tiling, best.pieces = pieces;
        }
    }
    return best;
}

/* In nanoseconds on an H100, less what every tiling takes. */
static double wgmma_time(const okl_problem *p, const okl_tiling *t, int64_t tiles) {
    const double step = t->rows > 64 ? 2.2 * (t->columns + 16) : 1.3 * (t->columns + 32);
    const double busy = step * (double)okl__cut_depth(p, okl__max(t->pieces, 1)) / t->depth;
    if (!t->pieces) return busy;
    /* Larger clusters keep apart the groups that read the same panels, so each reads the L2 cache.
     */
    const double bytes =
        (double)(tiles * okl__tile_depth(p) * okl__term_size(p, 0)) * (t->rows + t->columns);
    const double fed = t->pieces > 2 ? bytes / 9200 : 0;
    const double join = 2000 + 0.1 * t->rows * t->columns + 100 * t->pieces;
    return (busy > fed ? busy : fed) + join;
}

void okl__weigh_wgmma_pieces(const okl_target *target, const okl_problem *p, okl_tiling *t) {
    const int64_t whole = okl__count_tiles(p, t->rows, okl__tile_columns(p, t));
    /* Narrow tiles that fill half of the units give way only to wide ones that are much faster. */
    const bool is_busy = 2 * whole > target->units;
    if (is_busy && (whole > target->units || t->rows <= 64)) return;
    double least = wgmma_time(p, t, whole) * (is_busy ? 0.8 : 1);
    const int widest = is_busy ? 192 : 128;
    for (okl_tiling cut = *t; cut.columns <= widest;
         cut.columns += 64 * okl__planes(p->job->step)) {
        const int64_t tiles = okl__count_tiles(p, cut.rows, okl__tile_columns(p, &cut));
        for (int count = 2; count <= target->max_cluster; count++) {
            /* Each piece needs a group to itself, and all need room at once. */
            if (tiles * count > (count > 2 ? target->units * 3 / 4 : target->units)) break;
            cut.pieces = okl__pieces(p, count);
            const double time = wgmma_time(p, &cut, tiles);
            if (time < least) least = time, *t = cut;
        }
    }
}
