/* Where a tile's inputs and tables lie in local memory. */
#ifndef OKL_PLACEMENT_H
#define OKL_PLACEMENT_H

#include "tile.h"

enum { OKL_TILE_AXES = 32, OKL_CHUNK = 16 };

typedef struct {
    const okl_job *job;
    const okl_layout *layout;
    int vector;
    okl_tile tile;
    okl_tile_list tiles, x, y;
    okl_tile_input inputs[OKL_MAX_OPERANDS];
    bool aligned[OKL_MAX_OPERANDS]; /* an input's rows start on sectors */
    int axis_count;
    okl_axis axes[OKL_TILE_AXES];
    int64_t width, turns, entries, shared_bytes;
    bool ragged;
    bool splits; /* runs share sectors with each other */
} okl_placement;

/* Works out the rest from the first four fields; false if the kernel could not describe it. */
bool okl__place_tile(okl_placement *t);

#endif
