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

/* The names are those of uneven.j2. */
typedef struct {
    bool across, adjacent, general;
    uint32_t packed;
    int team, width, vector, items, depth, resident;
} okl_uneven_shape;

okl_uneven_shape okl__shape_uneven(const okl_target *target, const okl_job *job,
                                   const okl_uneven_rows *rows, bool general);
/* The bytes of okl_total. Local memory is dear, so where that is plain they are exact. */
int okl__uneven_total(const okl_step *step);
/* No fewer than those of okl_room. */
int64_t okl__uneven_room(const okl_step *step, const okl_uneven_shape *t, bool wide);
