/* The running totals of the cpu back end. */
#pragma once

#include <opkiln/code.h>

enum { OKL_STATE_BYTES = 32 }; /* that a row takes for one fold */

/* `count` lanes, which are steps along so many rows `abreast`. */
typedef struct {
    void *values, *paired, *state;
    int count, abreast;
    bool first; /* the rows start here. If they are empty, the first lanes get the totals of nothing
                 */
} okl_running;

/* Turns the terms in a slot, and in the one paired with it, into their running totals. */
typedef void okl_running_fn(const okl_running *of);
okl_running_fn *okl__find_running(okl_row_slot slot);
