/* Plans the kernels of products. */
#pragma once

#include "kernel/plan.h"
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
    int teams;        /* tiled: the teams that share each panel's depth; 0 counts as 1 */
    int buffers;      /* mma and wgmma */
    bool turns;       /* wgmma: its teams take turns at the tiles */
    int down, across; /* a tile is this many times `rows` and `columns`; 0 counts as 1 */
    int pieces;       /* if not 0: the groups of a cluster that share a tile's depth */
    bool general;     /* see general.c */
} okl_tiling;

int64_t okl__count_tiles(const okl_problem *p, int64_t rows, int64_t columns);

/* The depth of each but the last, when a problem or its slices are cut in `count`. */
static inline int64_t okl__cut_depth(const okl_problem *p, int64_t count) {
    const int64_t grain = 64; /* keeps runs and boxes aligned */
    return okl__round_up(okl__ceil_div(okl__tile_depth(p), count), grain);
}

/* The tiled loop's local memory, for terms of `size` bytes: two buffers of two padded panels. */
int okl__panel_bytes(const okl_tiling *t, int size);

/* An axis to halve before one launch can take the problem; -1 if it can already. */
int okl__product_axis_to_split(const okl_problem *p);

/* Picks the fastest kernel that can take the problem, which it may transpose. */
okl_tiling okl__choose_tiling(const okl_target *target, okl_problem *p);

okl_status okl__launch_product(okl_context *ctx, okl_target *target, const okl_problem *p,
                               okl_tiling t);

/* A factor as TMA sees it. */
okl_boxes okl__factor_boxes(const okl_problem *p, int side);

/* A tiling, and how long its steps take on an H100. In the best one, each sum adds 1 to a step. */
typedef struct {
    okl_tiling tiling;
    double per_sum;
    double least; /* of a step, however few groups a multiprocessor has */
} okl_candidate;

/* The pieces that a tile's depth falls into when it is cut in `count`; 0 if it stays whole. */
int okl__pieces(const okl_problem *p, int64_t count);

/* The tiling of one of the candidates up to `end`, with its `pieces` set. The first must have the
 * smallest groups. */
okl_tiling okl__fastest(const okl_target *target, const okl_problem *p, const okl_candidate *from,
                        const okl_candidate *end);

/* Sets the columns and pieces of a wgmma tiling, where cutting its tiles' depth is faster. */
void okl__weigh_wgmma_pieces(const okl_target *target, const okl_problem *p, okl_tiling *t);

/* With tuned kernels, or a general one. The problem needs no splitting, and may be transposed. */
okl_status okl__run_tuned_product(okl_context *ctx, okl_target *target, okl_problem *p);
okl_status okl__run_general_product(okl_context *ctx, okl_target *target, okl_problem *p);
okl_status okl__list_general_products(okl_context *ctx, const okl_job *job);
