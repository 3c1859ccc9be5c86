/* What the cpu's loops of a scatter share. */
#pragma once

#include "combine.h"
#include "kernel/block.h"

/* The slots of one thread, and the piece of a layout that they hold. */
typedef struct {
    const okl_scatter *s;
    char *out; /* the output's element at offset 0 */
    int lanes, length, rows;
    int64_t at[OKL_MAX_OPERANDS]; /* the piece's first element, from the layout's */
    int64_t *places;
    void *values;
    okl_block block;
} okl_hand;

/* The operands' offsets at a layout's element number `n`. */
void okl__offsets_at(const okl_layout *layout, int64_t n, int64_t *at);

void okl__open_hand(okl_hand *h, const okl_scatter *s);
/* Takes as many of a layout's elements from `first` to `end` as make a patch; returns how many. */
int okl__take_piece(okl_hand *h, const okl_layout *layout, int64_t first, int64_t end);
/* Runs a part on the piece, moved by the operands' `shifts` unless that is NULL. */
void okl__run_piece(okl_hand *h, const okl_layout *layout, const int64_t *shifts,
                    const okl_part *part);
/* Adds the output's offsets within the piece to `places`. */
void okl__add_columns(okl_hand *h, const okl_layout *layout);
/* Takes a piece of the frame, and finds the offset and the value of each write. */
int okl__take_writes(okl_hand *h, int64_t first, int64_t end);

enum { OKL_TASK_WRITES = 1 << 16 };

okl_status okl__cpu_fold_rows(okl_context *ctx, const okl_scatter *s);
/* For `+=`: through so many tables of all the cells, or through one of those that are written. */
okl_status okl__cpu_sum_in_tables(okl_context *ctx, const okl_scatter *s, int64_t count);
okl_status okl__cpu_sum_hashed(okl_context *ctx, const okl_scatter *s);
