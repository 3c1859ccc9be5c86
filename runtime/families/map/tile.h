/* The box of the frame that the tiled loop takes at a time, and its place in local memory. */
#pragma once

#include "planner.h"

/* The first `x_rank` axes of the layout make up a run of the outputs, and A is the last of them. */
typedef struct {
    int64_t sizes[OKL_MAX_RANK]; /* on each axis of the layout */
    int x_rank;
    int b;             /* the other axis that may end inside a tile; -1 for none */
    int64_t x_per_a;   /* the elements of a run for each step of A */
    int64_t run, runs; /* the steps of A in a run, and the runs that its size is cut into */
    int64_t halo;      /* the steps of A that are read before the tile */
    int64_t count;     /* of elements, without the halo */
} okl_tile;

/* A tile whose runs have about `write_bytes` in the outputs and `read_bytes` in the inputs. False
 * if the outputs have no runs. */
bool okl__choose_tile(const okl_job *job, const okl_layout *layout, int64_t write_bytes,
                      int64_t read_bytes, okl_tile *tile);

/* Whether memory that is read for `bytes` in a row may as well be read up to the next element. */
static inline bool okl__is_near(int64_t stride_bytes, int64_t bytes) {
    return okl__abs(stride_bytes) < bytes + 16;
}

enum { OKL_CHUNK = 16 };

/* Where a tile's inputs and tables lie in local memory. */
typedef struct {
    const okl_job *job;
    const okl_layout *layout;
    int vector;
    okl_tile tile;
    okl_tile_list tiles, x, y;
    okl_tile_input inputs[OKL_MAX_OPERANDS];
    bool aligned[OKL_MAX_OPERANDS]; /* an input's rows start on sectors */
    int axis_count;
    okl_axis axes[OKL_TILED_AXES];
    int64_t width, turns, entries, shared_bytes;
    bool ragged;
    bool splits; /* runs share sectors with each other */
} okl_placement;

/* Works out the rest from the first four fields; false if the kernel could not describe it. */
bool okl__place_tile(okl_placement *t);
