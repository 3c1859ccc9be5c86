/* Reads the factors of a product on the cpu, into panels of the type that is summed. */
#pragma once

#include "problem.h"
#include "strips.h"

/* A factor as a tile sees it. A place is a step along the factor's own axis. */
typedef struct {
    const okl_problem *p;
    int factor;
    bool deep;         /* it is best read in lines along the depth */
    const int64_t *at; /* the tile's first element, on each axis of the problem */
    /* If its lines are contiguous, and widen to the sums' type: */
    const okl_matrix_kernels *kernels;
    int64_t pitch; /* from one of those to the next */
} okl_source;

void okl__open_source(okl_source *source, const okl_problem *p, int factor, const int64_t *at);

/* Where it has place `x` of the tile, at depth `z`. */
const void *okl__source_at(const okl_source *source, int64_t x, int64_t z);

/* Fills in what `lines` describes, less its `from`, with the source's lines from there on. */
void okl__pack(const okl_source *source, int64_t x, int64_t z, okl_lines lines);
