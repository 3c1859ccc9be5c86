/* Weighs sizes of tile, and numbers of pieces, by how evenly they load the multiprocessors. */
#ifndef OKL_ESTIMATE_H
#define OKL_ESTIMATE_H

#include "tiling.h"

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

#endif
