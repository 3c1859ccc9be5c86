/* Attention a row at a time in f64, for the references of it and of its gradient. */
#ifndef SUPPORT_ATTENTION_ROWS_H
#define SUPPORT_ATTENTION_ROWS_H

#include "attention.h"

/* The keys and values of one batch and head, and room for a row. */
typedef struct {
    const attention_call *p;
    int64_t keys;
    double *k, *v, *q, *weights;
    double *sums, *sizes, *squares, *plain; /* of the terms; the last has no weights */
} bundle;

typedef struct {
    int64_t b, h, i;
    int64_t first, end; /* of its keys */
    real at;            /* its own place among them */
} query;

typedef struct {
    double total, log, score_size;
} weighing;

/* Its memory is among the thread's temps. */
bundle new_bundle(const attention_call *p);
/* Gives zeros if `outer` is outside the tensor. */
void read_line(const okl_tensor *t, int64_t outer, int64_t head, int64_t at, double *to);
/* Where a batch's key lies in the cache: on its first axis, and `at` its third. */
int64_t find_key(const attention_call *p, int64_t b, int64_t j, int64_t *at);
void read_cache(const bundle *u, int64_t b, int64_t g);
/* Reads a query and finds its range. It leaves weights that add up to the total, and their sums. */
weighing weigh(const bundle *u, query *r);
/* `size` is that of the terms, by which the score's error goes. */
double score_of(const bundle *u, const query *r, int64_t j, double *size);
/* The share of a weight that may be lost in the compute type. */
double error_of_weights(const bundle *u, const query *r, const weighing *w);

#endif
