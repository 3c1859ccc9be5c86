/* Attention on the cpu. A thread takes a tile of one bundle's rows, and walks their keys a step at
 * a time. Only the problem decides how it is cut up, so any number of threads gives the same bits.
 */
#pragma once

#include "cpu_softmax.h"
#include "kernel/block.h"
#include "kernel/strips.h"
#include "problem.h"

enum { OKL_MOST_STEP = 128, OKL_MOST_BAND = 12 };

typedef struct {
    const okl_attending *p;
    int size;             /* of the type that it computes in */
    bool streams;         /* rows are few, so keys and values are not packed */
    int rows, band, step; /* the most of a tile's rows, a band's rows, and a step's keys */
    int isa;
    const okl_softmax_loops *loops;
    okl_strip_kernel by_keys, by_values;
    int64_t depth_pitch, width_pitch; /* of lines in a thread's room, in elements */
} okl_cpu_attention;

typedef struct {
    int64_t at[OKL_AT_COUNT];
    okl_weights weights; /* that go with its line of `sums` */
} okl_row;

/* A thread's tile, and its room. */
typedef struct {
    const okl_cpu_attention *plan;
    const okl_lanes *e;
    okl_row *rows;
    int row_count;
    char *queries, *sums; /* a line for each row */
    char *scores, *fresh; /* a line for each row of a band */
    char *spare;          /* a line for each key of a step, on its way into strips */
    char *keys, *values;  /* packed in strips; or if it streams, their spare room */
} okl_query_tile;

/* cpu_lines.c */

/* The keys or values of a step: where they lie, or else widened into some spare room. */
typedef struct {
    const okl_matrix_kernels *kernels;
    int size;
    const char *lines[OKL_MOST_STEP];
} okl_found_lines;

/* Evenly spaced lines among those. The pitch counts elements. */
typedef struct {
    const char *first;
    int count;
    int64_t pitch;
} okl_line_run;

void okl__read_line(const okl_query_tile *t, int side, const int64_t *at, void *to);
/* Runs the op's code on a row's means, and stores what that gives. */
void okl__write_line(const okl_query_tile *t, int side, const int64_t *at, void *means,
                     double log_sum);
void okl__find_lines(const okl_query_tile *t, int side, int64_t key, int count, char *spare,
                     okl_found_lines *found);
/* The longest that starts at line `first`, and ends by `end`. */
okl_line_run okl__line_run(const okl_found_lines *found, int first, int end);

/* cpu_step.c */

/* Adds those keys to each row whose range has them. */
void okl__attend_to_step(const okl_query_tile *t, int64_t key, int count);
