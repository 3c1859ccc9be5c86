/* Plans the kernels of templates/loops/product*.j2. Like the planner, it touches no device. */
#ifndef OKL_TILING_H
#define OKL_TILING_H

#include "../plan/plan.h"
#include "problem.h"

enum { OKL_PRODUCT_AXES = OKL_BATCH + 3 }; /* that a kernel walks: all that a tensor map can have */

typedef enum {
    OKL_GATHER,
    OKL_PRIVATE,
    OKL_VECTOR,
    OKL_TILED,
    OKL_MMA,
    OKL_WGMMA
} okl_product_loop;

typedef struct {
    okl_product_loop loop;
    int rows, columns, depth; /* the loop's OKL_ROWS, OKL_COLUMNS and OKL_DEPTH */
    int group, resident, shared_bytes;
    int runs[2];      /* elements that each factor is read by */
    int items;        /* the most vectors that a thread can bring to the epilogue at once */
    int tall;         /* tiled: a thread's rows */
    int stages;       /* mma and wgmma */
    bool turns;       /* wgmma: its teams take turns at the tiles */
    int down, across; /* a tile is this many times `rows` and `columns`; 0 counts as 1 */
    int pieces;       /* if not 0: the groups of a cluster that share a tile's depth */
    bool general;     /* see general.h */
} okl_tiling;

int64_t okl__count_tiles(const okl_problem *p, int64_t rows, int64_t columns);

/* The depth of each of `count` parts of a problem or of its slices, but for the last. */
static inline int64_t okl__part_depth(const okl_problem *p, int64_t count) {
    const int64_t grain = 64; /* keeps runs and boxes aligned */
    return okl__round_up(okl__ceil_div(okl__tile_depth(p), count), grain);
}

/* The tiled loop's local memory, for terms of `size` bytes: two stages of two padded panels. */
int okl__panel_bytes(const okl_tiling *t, int size);

/* An axis to halve before one launch can take the problem; -1 if it can already. */
int okl__product_axis_to_split(const okl_problem *p);

/* Picks the fastest kernel that can take the problem, which it may transpose. */
okl_tiling okl__choose_tiling(const okl_target *target, okl_problem *p);

void okl__plan_product(const okl_target *target, const okl_problem *p, const okl_tiling *tiling,
                       okl_plan *plan);
/* Ends the arguments, with the two factors' maps if there are any. */
void okl__end_product_plan(const okl_target *target, const okl_tensor_map *maps, okl_plan *plan);

/* A factor as TMA sees it. */
okl_boxes okl__factor_boxes(const okl_problem *p, int side);

#endif
