/* What a job asks of reduce.j2, however its rows come to be held. Only the planner's files use it.
 */
#pragma once

#include "rows.h"

enum {
    MOST_LANES = 32,  /* of a thread */
    MOST_HELD = 128,  /* bytes of registers for its inputs, and as many for its totals */
    MOST_COST = 2048, /* lanes times instructions, which bounds the time to compile */
    WARP = 32,
};

typedef struct {
    const okl_target *target;
    const okl_job *job;
    const okl_rows *rows;
    bool per_row;    /* the outputs have one element for each row */
    bool rereads;    /* a row is needed more than once */
    bool sums;       /* some outputs are summed across rows */
    uint32_t folded; /* the operands that the stages read */
    int lanes;       /* the most that a thread can hold */
    int held;        /* bytes of registers that each takes */
    int loaded;      /* bytes that the first stage reads for a lane */
    int64_t cost;    /* of all the parts, for a lane */
    int usual_depth, most_depth, most_group, most_shared;
} needs;

/* Fills in `n`, and starts a shape: its vectors, and what each operand does with them. */
okl_row_shape okl__weigh_rows(const okl_target *target, const okl_job *job, const okl_rows *rows,
                              needs *n);

static inline int64_t power_above(int64_t n) {
    return n <= 1 ? 1 : INT64_C(2) << (63 - __builtin_clzll((uint64_t)n - 1));
}

static inline int64_t clamp(int64_t n, int64_t low, int64_t high) {
    return okl__min(okl__max(n, low), high);
}

/* Bytes of local memory for the totals of so many threads, at most. */
static inline int64_t board_bytes(const needs *n, const okl_row_shape *s, int64_t threads) {
    const int64_t each = okl__total_bytes(n->job->step);
    if (n->rows->across) return threads * s->vector * each;
    return okl__ceil_div(threads, n->target->warp) * s->bunch * each;
}
