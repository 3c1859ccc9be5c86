/* A scatter's frame is entries by columns. Each entry aims at one place, and its columns lie along
 * the output from there. */
#pragma once

#include "kernel/launch.h"
#include "loops/scatter.h"

typedef struct {
    const okl_job *job;
    okl_layout frame, entries, columns;
    int64_t entry_count, width, writes;
    okl_grid places; /* the offsets that entries can aim at */
    okl_grid cells;  /* those of all the output's elements */
    bool wide;       /* a count or an offset needs 64 bits */
    bool general;    /* only the kernels that are precompiled may be used */
} okl_scatter;

/* The first leaves out `entries` and `columns`, which only those who sort need. */
void okl__find_scatter(const okl_job *job, okl_scatter *s);
void okl__split_frame(okl_scatter *s);

/* The bytes of scratch memory that a call may take. */
int64_t okl__scatter_budget(const okl_scatter *s);

static inline bool okl__adds_floats(const okl_job *job) {
    return job->step->write == OKL_WRITE_ADD && job->facts.dtypes[0] >= OKL_F8E4M3;
}

/* Whether the output is narrower than its sums, so that each must be written just once. */
static inline bool okl__rounds_sums(const okl_job *job) {
    return okl__adds_floats(job) && okl__size(job, 0) < 4;
}

/* Whether the entries can be sorted, and how many to take at a time: at most `wanted`, if there is
 * a choice. */
bool okl__can_sort(const okl_scatter *s);
int64_t okl__batch(const okl_scatter *s, int64_t wanted);

static inline int64_t okl__key_of(const okl_grid *grid, int64_t offset) {
    return (int64_t)((((uint64_t)offset - (uint64_t)grid->low) >> grid->shift) *
                     (uint64_t)grid->inverse);
}

/* How many bits `n` has. */
static inline int okl__bit_length(int64_t n) {
    return n ? 64 - __builtin_clzll((uint64_t)n) : 0;
}

okl_status okl__cpu_scatter(okl_context *ctx, const okl_job *job);
