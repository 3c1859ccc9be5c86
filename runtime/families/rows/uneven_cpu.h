/* A tile of uneven rows on the cpu: a block of neighbouring rows, in the hands of one thread. */
#pragma once

#include "kernel/block.h"
#include "uneven.h"

/* What all the tiles of a job have in common. */
typedef struct {
    const okl_job *job;
    okl_uneven_rows rows;
    bool across;             /* a tile's rows all have one range, and go through it side by side */
    int slots, lanes, width; /* row slots, terms in a block, and rows in a tile */
    int64_t abreast;         /* tiles along the frame's first axis */
    uint32_t spread;         /* the terms' operands that change with the row alone */
    bool rows_run_on;        /* no other changes with it */
    int sizes[OKL_MAX_ROW_SLOTS];
    okl_fold_fn *folds[OKL_MAX_ROW_SLOTS];
} okl_uneven_tiling;

typedef struct {
    const okl_uneven_tiling *all;
    int width, ranges;       /* its rows, and their different ranges */
    uint64_t *firsts, *ends; /* unsigned, since their differences may not fit */
    int64_t corner[OKL_MAX_OPERANDS];
    void *stacks[OKL_MAX_ROW_SLOTS];
    okl_block rows, terms;
    _Alignas(64) char room[];
} okl_uneven_tile;

/* With its room. */
int64_t okl__uneven_tile_bytes(const okl_uneven_tiling *all);
void okl__start_uneven_tiles(okl_uneven_tile *tile, const okl_uneven_tiling *all);

/* Makes it the `n`th tile, and returns the sum of the lengths of its ranges. */
uint64_t okl__aim_tile(okl_uneven_tile *tile, int64_t n);
/* Leaves the totals of the ranges, which may have been cut, in the row slots of `rows`. */
void okl__fold_tile(okl_uneven_tile *tile);
void okl__map_tile(okl_uneven_tile *tile);

/* Points each row slot at so many lanes from `room` on, and returns where they end. */
char *okl__lay_totals(const okl_uneven_tiling *all, void **slots, char *room, int64_t lanes);
void okl__copy_totals(const okl_uneven_tiling *all, void *const *to, int to_lane, void *const *from,
                      int from_lane, int count);
/* Folds lines that start at `lane` into the first. */
void okl__fold_totals(const okl_uneven_tiling *all, void *const *slots, int lane, okl_lines lines);

static inline void **okl__totals_of(okl_block *block) {
    return block->slots + OKL_MAX_OPERANDS;
}
