/* How reduce.j2 is fitted to a job. Like the planner, this touches no device. */
#ifndef OKL_SHAPE_H
#define OKL_SHAPE_H

#include "frame.h"
#include "kernel/plan.h"

typedef enum { OKL_HELD, OKL_CLUSTER, OKL_STREAMED, OKL_SPLIT } okl_row_mode;

/* The names are those of the template. */
typedef struct {
    okl_row_mode mode;
    int vector, depth, bunch, team, width, resident;
    uint32_t loose;
    bool ragged;
    bool wide;              /* offsets take 64 bits even if they need not */
    int64_t places, length; /* rows, and positions along one; whichever has vectors counts those */
    int64_t tiles, chunks, pieces;
    int64_t shared_bytes, scratch_bytes;
} okl_row_shape;

okl_row_shape okl__shape_rows(const okl_target *target, const okl_job *job, const okl_rows *rows);

#endif
