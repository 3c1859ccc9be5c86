/* What a job asks of slide.j2. Only the planner's files use it. */
#pragma once

#include "window.h"

enum { ENOUGH_THREADS = 768 }; /* for each multiprocessor */

typedef struct {
    const okl_target *target;
    const okl_job *job;
    const okl_layout *layout;
    const okl_window *window;
    int most_code, most_lanes, most_members;
    int64_t held; /* bytes of running totals for each lane */
    bool is_heavy;
} needs;

static inline int lanes_of(const okl_window_tile *tile) {
    return tile->hand.lanes[OKL_ALONG] * tile->hand.lanes[OKL_BETWEEN];
}

static inline bool fills_device(const needs *n, int lanes, int members) {
    return okl__layout_count(n->layout) / lanes * members >=
           (int64_t)n->target->units * ENOUGH_THREADS;
}

/* Fills in all but the tile's hand. */
void okl__choose_window_group(const needs *n, okl_window_tile *tile);
