/* Reducing ops on the cpu. */
#ifndef OKL_ROWS_CPU_H
#define OKL_ROWS_CPU_H

#include "frame.h"

okl_status okl__cpu_rows(okl_context *ctx, const okl_job *job, okl_rows *rows);

/* `depth` lines of `width` values. Unless `step` is 0 they are terms, whose positions along the row
 * start at `first` and are not stored. */
typedef struct {
    int depth, width;
    int64_t first, step;
} okl_lines;

/* Folds the lines into the first, as a tree; with none, it writes the fold's start there. `paired`
 * is the next slot, for the folds that have one. */
typedef void okl_fold_fn(void *values, int64_t *paired, const okl_lines *lines);
okl_fold_fn *okl__find_fold(okl_row_slot slot);

#endif
