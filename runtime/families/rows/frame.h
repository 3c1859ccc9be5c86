/* The frame of a reducing job, as rows. */
#ifndef OKL_ROWS_FRAME_H
#define OKL_ROWS_FRAME_H

#include "kernel/layout.h"

typedef struct {
    okl_layout kept, reduced; /* the lead's fastest axis is first in each; `kept` has the starts */
    int64_t count, length;
    int64_t elements[OKL_MAX_TENSORS]; /* how many different ones each tensor has in the frame */
    int lead;                          /* the tensor with the most bytes there */
    bool across;                       /* the lead's fastest axis of all is a kept one */
} okl_rows;

void okl__find_rows(const okl_job *job, okl_rows *rows);

/* No fewer than the bytes of all of a row's totals, in a struct. */
int okl__total_bytes(const okl_step *step);

/* The most pieces that a row can be cut into with their totals under 1% of the lead's bytes, given
 * that room is made for `count` rows. */
int64_t okl__most_pieces(const okl_job *job, const okl_rows *rows, int64_t count);

#endif
