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
    const int64_t rounds = okl__ceil_div(okl__count_tiles(p, t->rows, t->columns) * count, units);
    const double step = (double)(rounds * t->rows * t->columns) * c->per_sum;
    const int64_t steps = okl__cut_depth(p, count) + (pieces ? 2 : 1) * EPILOGUE_STEPS;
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
