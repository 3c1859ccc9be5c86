/* What calls need of the map family beyond its table: checks, moves and joins. */
#pragma once

#include "kernel/family.h"
#include "loops/map.h"

extern const okl_family okl__map_family;

#define OKL_NO_FAILURE INT64_MAX

/* Waits for the lowest row-major index at which a check's condition fails, or OKL_NO_FAILURE. */
okl_status okl__run_check(okl_context *ctx, const okl_job *job, int64_t *index);

/* Below this many elements no table is looked up: fetching it would take too long. */
enum { OKL_TABLE_FROM = 1 << 20 };

/* Launches the kernel that the planner would choose for fewer elements, in aligned runs. Of the
 * layout it needs only the count, the starts and the size of axis 0. */
okl_status okl__run_dense(okl_context *ctx, const okl_job *job, const okl_layout *layout);

/* The job that copies the bits of one tensor to another of its shape. It points at both. */
okl_status okl__make_move(okl_context *ctx, const okl_tensor *to, const okl_tensor *from,
                          okl_job *job);

/* Copies between tensors of one shape that do not overlap, both on the device or both not. */
okl_status okl__move(okl_context *ctx, const okl_tensor *to, const okl_tensor *from);

/* Copies inputs, one after another, into an output on the same device. Small or narrow inputs that
 * follow each other share a launch of join.j2. */
enum { OKL_JOIN_BUFFERS = 32 };

typedef struct {
    okl_context *ctx;
    okl_tensor out;
    int axis;
    int64_t done, waiting; /* along the axis */
    /* The inputs that wait. */
    okl_tensor first;
    int count, buffer_count, word_count;
    void *buffers[OKL_JOIN_BUFFERS];
    okl_join_args args; /* its table has their records */
} okl_join;

/* Start with a zeroed okl_join that has its first three fields. Inputs are checked, not empty, and
 * apart from the output. */
okl_status okl__join_input(okl_join *join, const okl_tensor *input);
okl_status okl__finish_join(okl_join *join);
