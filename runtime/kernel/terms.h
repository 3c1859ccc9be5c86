/* Works out what can be known of the terms of a step, from what is known of its slots. */
#pragma once

#include "job.h"

#include <opkiln/indices.h>

enum { OKL_MOST_TERMS = 192, OKL_MOST_MODULUS = 1 << 12 };

/* What is known of an integer, in every thread's tile. That has two directions. Arithmetic wraps,
 * and so do slopes and phases. */
typedef struct {
    bool steady[2];
    int64_t slope[2];
    uint64_t modulus, phase; /* at the tile's first element; the modulus is a power of two */
    double low, high;
    bool is_fixed;
    bool is_costly; /* it takes a division by more than a constant for each element of a row */
    int64_t value;
} okl_known;

extern const okl_known okl__unknown;

typedef struct {
    const okl_job *job;
    int lanes[2]; /* of a tile */
    okl_known (*of_slot)(const void *asker, int slot);
    const void *asker;
    okl_known known[OKL_MOST_TERMS]; /* too large to clear */
} okl_terms;

/* Fills in `known`. */
void okl__study_terms(okl_terms *all);

static inline const okl_known *okl__known(const okl_terms *all, int term) {
    return term < OKL_MOST_TERMS ? &all->known[term] : &okl__unknown;
}

static inline bool okl__is_still(const okl_known *f, int direction) {
    return f->steady[direction] && f->slope[direction] == 0;
}

/* The greatest power of two that divides `bits`, as far as a modulus goes. */
static inline uint64_t okl__modulus_of(uint64_t bits) {
    bits |= OKL_MOST_MODULUS;
    return bits & -bits;
}
