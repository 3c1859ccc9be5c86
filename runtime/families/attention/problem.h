/* A step of attention at one call: its sizes, and how its tensors lie. */
#pragma once

#include "kernel/launch.h"
#include "loops/attention.h"

#include <opkiln/attention.h>

typedef struct {
    okl_dtype dtype;
    const okl_tensor *tensor; /* NULL if it is computed, or is not there */
    int64_t step;             /* from column to column, in elements */
    /* With a step of 1: the power of two, up to 16, that divides the address of every line and its
     * length in bytes. Otherwise 0. */
    int alignment;
} okl_side;

typedef struct {
    const okl_job *job;
    const okl_attention_code *code;
    okl_attention_sizes n; /* here `share` is at least 1, and divides `heads` */
    int64_t outers;        /* the product of `n.outer` */
    int64_t rows;          /* that have the same keys and values: share times queries */
    int64_t bundles;       /* of such rows */
    okl_side sides[OKL_SIDE_COUNT], strip;
} okl_attending;

/* Fails if there are 2^31 rows or more, or as many columns. */
okl_status okl__find_attention(const okl_job *job, okl_attending *p);

/* Whether each score is its product times a positive number that is far from overflow. */
bool okl__only_scales(const okl_attending *p);

/* okl__begin_plan for these kernels. It gives the `counts` among their arguments. */
okl_counts okl__begin_attention(const okl_target *target, const okl_attending *p,
                                const okl_variant *variant, okl_plan *plan);
