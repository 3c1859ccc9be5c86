/* The inner loops of a product on the cpu, over packed operands. */
#pragma once

#include <opkiln/code.h>

enum {
    OKL_STRIP_ROWS = 6,
    OKL_STRIP_DEPTH = 128, /* the most, and the distance of packed rows */
};

/* A complex row is summed as two real ones, its real and its imaginary components, each against
 * both of the columns. */
typedef struct {
    const void *rows, *columns;
    void *sums; /* are added to */
    int depth, reals;
    int64_t sums_pitch; /* in reals */
} okl_strip;

typedef void okl_strip_fn(const okl_strip *strip);

typedef struct {
    okl_strip_fn *strip;
    okl_strip_fn *dot; /* takes one real row and one column, of any depth */
    int bytes;         /* in a row of the strip */
} okl_strip_kernels;

/* `isa` is at most okl__cpu_isa(). */
okl_strip_kernels okl__strip_kernels(okl_dtype sum, int isa);
