/* The loops of a running softmax on the cpu. Their arrays have one type, f32 or f64. */
#pragma once

#include <opkiln/core.h>

/* Over some of a row's keys: the greatest score, and the sum of the weights exp(score - top). */
typedef struct {
    double top, total;
} okl_weights;

typedef struct {
    /* Turns scores into weights, and adds those to `so_far`. `count` is a multiple of OKL_GRAIN.
     * Gives the factor by which the earlier weights have faded. */
    double (*weigh)(void *scores, int count, okl_weights *so_far);
    void (*hide)(void *scores, int count); /* makes them -inf */
    bool (*are_finite)(const void *values, int64_t count);
    /* These multiply `sums` by `fade`, and add `more`; the second, `more` times `scale`. */
    void (*add)(void *sums, double fade, const void *more, int64_t count);
    void (*add_to_doubles)(double *sums, double fade, const void *more, double scale,
                           int64_t count);
    void (*divide)(void *means, const double *sums, double total, int64_t count);
} okl_softmax_loops;

const okl_softmax_loops *okl__softmax_loops(okl_dtype type);

/* What a weight is multiplied by when the greatest score rises. */
double okl__fade(double old_top, double new_top);
