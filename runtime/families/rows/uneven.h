/* What the files of the family of uneven rows share. */
#pragma once

#include "rows.h"

typedef struct {
    okl_layout frame;                /* each element of which is a row */
    uint32_t walking;                /* the inputs that have an axis of positions too, */
    int64_t along[OKL_MAX_OPERANDS]; /* and strides on it; the position's own is 1 */
    bool by_row;                     /* the terms read something that differs from row to row */
    int64_t usual_length;            /* a guess, which is right if the rows divide their axis */
} okl_uneven_rows;

void okl__find_uneven_rows(const okl_job *job, okl_uneven_rows *rows);

/* Whether a part's operands stay put along an axis of the frame. */
bool okl__is_same_along(const okl_part *part, const okl_layout_axis *axis);

okl_status okl__cpu_uneven(okl_context *ctx, const okl_job *job);
