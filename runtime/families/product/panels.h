/* Reads the factors of a product on the cpu, into panels of the type that is summed. */
#pragma once

#include "kernel/block.h"
#include "kernel/strips.h"
#include "problem.h"

enum { OKL_MOST_TESTS = 3 };

/* The axes of the job's frame that make up one of a problem's, the fastest first. */
typedef struct {
    int count, axes[OKL_MAX_RANK];
} okl_walk;

/* A read whose subscripts step evenly. Sum 0 is its offset, and the rest are the subscripts that
 * can leave their axes. */
typedef struct {
    int count;
    int tests[OKL_MAX_RANK]; /* the sum of each of the tensor's axes, or 0 */
    bool jumps;              /* from batch to batch, so that each has origins of its own */
    int64_t origins[1 + OKL_MOST_TESTS], sizes[1 + OKL_MOST_TESTS];
    int64_t slopes[1 + OKL_MOST_TESTS][OKL_MAX_RANK];
} okl_even_read;

/* A factor as a tile sees it. A place is a step along the factor's own axis. */
typedef struct okl_source okl_source;
struct okl_source {
    const okl_problem *p;
    int factor;
    bool deep; /* it is read in lines along the depth */
    /* As okl__pack, for lines of one piece. */
    void (*read)(const okl_source *source, int64_t x, int64_t z, const okl_lines *lines);

    /* For a matrix. It has kernels if its lines are contiguous, and widen to the sums' type. */
    const okl_matrix_kernels *kernels;
    const char *first;   /* the tile's */
    int64_t step, pitch; /* along a line, and from one to the next */

    /* For a computed factor. */
    okl_walk own, depth;
    okl_even_read even;
    int block;     /* the length of those that its code unpacks, or 0 */
    int64_t apart; /* roughly, the bytes from one line of those to the next; or 0 */

    /* Each thread sets these. */
    const int64_t *at; /* the tile's first element, on each axis of the problem */
    const okl_lanes *lanes;
};

void okl__open_source(okl_source *source, const okl_problem *p, int factor);
/* Readies it for the tile in hand. */
void okl__aim_source(okl_source *source);
/* Takes it for a matrix, with those steps along its own axis and along the depth. */
void okl__take_as_matrix(okl_source *source, int64_t own, int64_t depth);

/* Where a matrix has place `x` of the tile, at depth `z`. */
const void *okl__source_at(const okl_source *source, int64_t x, int64_t z);

/* Fills in what `lines` describes, less its `from`, with the source's lines from there on. Lines
 * of several pieces run across the depth, and have at most 16 KB. */
void okl__pack(const okl_source *source, int64_t x, int64_t z, okl_lines lines);

/* Makes `length` sums of as many elements of a dtype, which are `step` apart. */
void okl__make_sums(const okl_problem *p, okl_dtype dtype, void *to, const void *from, int length,
                    int64_t step);

/* Computed factors: computed.c and even.c. */

void okl__open_computed(okl_source *source);
/* False unless the factor is such a read. */
bool okl__open_even_read(okl_source *source);
void okl__aim_even_read(okl_source *source);

/* The coordinates in the job's frame of place `x`, at depth `z`. */
void okl__locate(const okl_source *source, int64_t x, int64_t z, int64_t *at);

/* How many steps are left on its fastest axis, or `most` if that is less. */
static inline int okl__steps_left(const okl_source *source, const okl_walk *walk, const int64_t *at,
                                  int64_t most) {
    const int64_t *const shape = source->p->job->facts.frame.shape;
    return (int)okl__min(most, walk->count ? shape[walk->axes[0]] - at[walk->axes[0]] : 1);
}

/* Takes no more steps than those. */
static inline void okl__advance(const okl_source *source, const okl_walk *walk, int64_t *at,
                                int64_t steps) {
    const int64_t *const shape = source->p->job->facts.frame.shape;
    for (int i = 0; i < walk->count; i++, steps = 1) {
        if ((at[walk->axes[i]] += steps) < shape[walk->axes[i]]) return;
        at[walk->axes[i]] = 0;
    }
}

/* Writes the dot products of a row, in both orders of okl_blocks, with `count` lines from place `x`
 * on. The depth is whole blocks of the last folded axis. False if the factor's code cannot. */
bool okl__unpacked_dots(const okl_source *source, int64_t x, int64_t z, int count, int depth,
                        const float *const *rows, float *sums, void *room);
