/* The inner loops of matrix products on the cpu, for any family. */
#pragma once

#include "base/integers.h"

#include <opkiln/code.h>

enum {
    OKL_CACHE_LINE = 64,
    OKL_STRIP_ROWS = 6,
    OKL_THIN_ROWS = 3,   /* that a kernel for few rows takes at once */
    OKL_DOT_COLUMNS = 4, /* and the columns that go with them */
    OKL_PASS_DEPTH = 8,  /* memory prefetches only a few streams */
};

/* Rows and sums are of the type that is summed. All distances count elements. */
typedef struct {
    const void *rows, *columns;
    void *sums;
    int height, width, depth;
    int64_t row_pitch, column_pitch, sums_pitch;
    int64_t row_step; /* along the depth; only `strip` takes any but 1 */
    int64_t apart;    /* for `dots` */
    int64_t ahead;    /* for `dots` and `pass`: how far on to prefetch, in bytes */
    int reals;        /* for `strip`: 2 if the sums are complex */
    bool fresh;       /* for `strip`: the sums are set rather than added to */
} okl_strip;

typedef void okl_strip_fn(const okl_strip *strip);

/* For many rows. Columns are packed in strips: for each step of the depth, `bytes` of them. A
 * complex row is summed as two real ones, its real and its imaginary components, each against both
 * of the columns'. The kernel writes OKL_STRIP_ROWS rows of sums, and whole strips. */
typedef struct {
    okl_strip_fn *strip;
    int bytes;
    okl_dtype pairs; /* OKL_I16 or OKL_BF16, if each word of a factor has two steps of the depth */
    okl_strip_fn *careful; /* if not NULL, it takes the place of `strip` where pairs are tiny */
} okl_strip_kernel;

/* Copies `count` lines of `length` elements, as sums. Each is cut into pieces of `piece`, which is
 * a multiple of 32 bytes of sums or the whole line, and those land `piece_pitch` apart. */
typedef struct {
    void *to;
    const void *from;
    int length, count, piece;
    int64_t to_pitch, from_pitch, piece_pitch;
} okl_lines;

/* Lines of one piece, with no `from`. */
static inline okl_lines okl__lines(void *to, int length, int count, int64_t pitch) {
    return (okl_lines){to, NULL, length, count, length, pitch, 0, 0};
}

/* These read a matrix where it lies. Those that multiply are listed by their number of rows. */
typedef struct {
    /* Columns run along the depth. With each of `width` it takes those 1, 2 and 3 `apart` on. */
    okl_strip_fn *dots[OKL_THIN_ROWS];
    /* Columns lie side by side, and `column_pitch` is a step of the depth. */
    okl_strip_fn *pass[OKL_THIN_ROWS];
    void (*copy)(const okl_lines *lines);
} okl_matrix_kernels;

/* A distance for lines of that many elements, at which they do not fight for a cache's sets. */
static inline int64_t okl__padded_pitch(int64_t count, int size) {
    return (okl__round_up(count * size, OKL_CACHE_LINE) | OKL_CACHE_LINE) / size;
}

/* For rows of `width` sums. `fits` is a dtype of pairs that holds all the factors' values, or none.
 */
okl_strip_kernel okl__strip_kernel(okl_dtype sum, okl_dtype fits, int64_t width);
/* NULL for a dtype that has none. The sums are of its compute type. */
const okl_matrix_kernels *okl__matrix_kernels(okl_dtype dtype);
/* Runs one of their lists on any number of rows, whose elements have `size` bytes. */
void okl__by_thin_bands(okl_strip_fn *const *kernels, okl_strip strip, int size);
/* Makes a column of each of `count` lines of `length` elements, which have `size` bytes. */
void okl__turn(void *to, int64_t to_pitch, const void *from, int64_t from_pitch, int length,
               int count, int size);
