/* Plans the kernels of products. */
#pragma once

#include "kernel/plan.h"
#include "subscripts.h"

enum { OKL_PRODUCT_AXES = OKL_BATCH + 3 }; /* that a kernel walks: all that a tensor map can have */
enum { OKL_RING_STAGES = 2 };              /* stream: of a warp */

typedef enum {
    OKL_GATHER,
    OKL_PRIVATE,
    OKL_VECTOR,
    OKL_STREAM,
    OKL_TILED,
    OKL_MMA,
    OKL_WGMMA
} okl_product_loop;

/* How a kernel gets a run of a factor's terms. But for a matrix's, runs lie along the depth. */
typedef enum {
    OKL_MATRIX,      /* in one aligned load, or by TMA */
    OKL_GATHERED,    /* from a matrix, in a load for each */
    OKL_BY_ELEMENTS, /* from NAME_factorN */
    OKL_COPIED,      /* in one aligned load, from where NAME_fetchN says */
    OKL_BY_RUNS      /* from NAME_fetchN and NAME_makeN */
} okl_way;

typedef struct {
    okl_product_loop loop;
    int rows, columns, depth; /* OKL_ROWS, OKL_COLUMNS, which counts both planes, and OKL_DEPTH */
    int group, resident, shared_bytes;
    int runs[2]; /* elements that each factor is read by */
    int items;   /* the most vectors that a thread can bring to the epilogue at once */
    int tall;    /* tiled: a thread's rows; stream: the columns that a warp has side by side */
    int teams;   /* tiled and stream: the teams that share the depth; 0 counts as 1 */
    int buffers; /* mma and wgmma; stream: the steps that wait in registers */
    bool turns;  /* taken by wgmma's teams at the tiles, or by two stretches of stream's rows */
    int down, across;         /* a tile is this many times `rows` and `columns`; 0 counts as 1 */
    int pieces;               /* if not 0: the groups of a cluster that share a tile's depth */
    bool general;             /* see general.c */
    bool ragged;              /* the depth may end within a step */
    bool stays_inside;        /* stream: nor may the columns within a sweep */
    bool one_each;            /* stream: a thread has at most one result */
    bool one_pass;            /* stream: and its buffers hold all that it reads of a matrix */
    okl_stage_plan stages[2]; /* stream: of each plane, if their `bytes` are not 0 */
    okl_way ways[2];
    int load_bytes;             /* the most that a span is loaded by where it is not so aligned */
    int words[2];               /* the registers that a run takes while it is on its way */
    okl_dtype units[2];         /* what matrix units take each factor as, if they do */
    int spans[OKL_TUNED_SITES]; /* for okl_variant.sites */
} okl_tiling;

/* Of results. */
static inline int64_t okl__tile_columns(const okl_problem *p, const okl_tiling *t) {
    return okl__ceil_div(t->columns * okl__max(t->across, 1), okl__planes(p->job->step));
}

/* The local memory in which a group joins the totals of up to 8 folds. */
static inline int okl__posted_bytes(const okl_target *target, int group) {
    return 8 * 8 * (int)okl__ceil_div(group, target->warp);
}

/* For a tiling of wgmma. */
static inline bool okl__goes_by_tma(const okl_tiling *t, int side) {
    return t->ways[side > 0] == OKL_MATRIX && t->runs[side > 0] == 1;
}

uint64_t okl__factor_address(const okl_problem *p, int side);

/* The elements, up to 16 bytes of them, to which all lines of a side's matrices are aligned. */
int okl__alignment(const okl_problem *p, int side);

/* Both set a side's way and its run. With the first, a matrix's runs lie as its memory does, and no
 * run is longer than `most` or 16 bytes. With the second, all lie along the depth. */
void okl__choose_plain_way(const okl_problem *p, okl_tiling *t, int side, int most);
void okl__choose_deep_way(const okl_problem *p, okl_tiling *t, int side);

/* Sets `units`, if the factors can take them. */
bool okl__choose_units(const okl_target *target, const okl_problem *p, bool has_fp8, okl_tiling *t);

uint32_t okl__product_repacks(const okl_target *target, const okl_job *job, okl_tensor *wanted);

okl_tiling okl__stream_tiles(const okl_target *target, const okl_problem *p);
/* False if that loop cannot take the problem. */
bool okl__wgmma_tiles(const okl_target *target, const okl_problem *p, okl_tiling *t);

int64_t okl__count_tiles(const okl_problem *p, int64_t rows, int64_t columns);

/* The depth of each but the last, when a problem or its slices are cut in `count`. */
static inline int64_t okl__cut_depth(const okl_problem *p, int64_t count) {
    const int64_t grain = okl__term_size(p, 0) == 1 ? 128 : 64; /* keeps runs and boxes aligned */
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
