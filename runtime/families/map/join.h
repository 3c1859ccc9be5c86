/* Copies inputs, one after another, into an output on the same device. Small or narrow inputs that
 * follow each other share a launch of join.j2. */
#ifndef OKL_JOIN_H
#define OKL_JOIN_H

#include "loops/map.h"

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

#endif
