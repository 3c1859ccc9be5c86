/* What okl_sort and okl_topk need of this family. No op has a step of it. */
#pragma once

#include "device/backend.h"

/* The first k of each row's stable order. Of a tensor only its memory, offset and dtype matter. */
typedef struct {
    const okl_tensor *x;                /* its rows have no gaps */
    const okl_tensor *values, *indices; /* [rows, k] with no gaps at all; one may be NULL */
    int64_t rows, length, k;            /* none is 0 */
    int64_t pitch;                      /* from one row of x to the next */
    bool descending;
} okl_sorting;

/* Whether the values may take the very place of x. Otherwise no two tensors may overlap. */
bool okl__sorts_in_place(const okl_sorting *s);

/* It has its memory and its kernels before it writes. */
okl_status okl__sort_rows(okl_context *ctx, const okl_sorting *s);

/* Asks a dry context for every kernel that a dtype may need. */
okl_status okl__list_sorts(okl_context *dry, okl_dtype dtype);
