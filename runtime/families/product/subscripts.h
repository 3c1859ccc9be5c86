/* What the terms of a product by indices say of its factors' reads. */
#pragma once

#include "kernel/terms.h"
#include "problem.h"

typedef struct {
    okl_terms terms;
    int along, run;
    int runs; /* if not 0: slopes are over so many runs, and bounds are those of the first of them
               */
} okl_study;

enum { OKL_AT_ORIGIN = -2 }; /* in place of an axis: just the frame's first element */

/* Over the whole frame, with slopes along one of its axes if that is not -1. Runs have that length.
 */
void okl__study_factors(const okl_job *job, int along, int run, okl_study *study);

/* The site of a factor's largest tensor, or NULL if it has none. */
const okl_site *okl__largest_read(const okl_job *job, const okl_factor_code *code);

/* How many elements a site moves with a step along that axis; false if that changes. */
bool okl__site_step(const okl_study *study, const okl_site *site, int64_t *step);

/* Whether its subscripts on one axis, and the spans from them, stay inside the tensor. */
bool okl__stays_inside(const okl_study *study, const okl_site *site, int d);

/* Sets the entries of okl_variant.sites for a factor's spans, as before.j2 takes them apart, and
 * returns the registers that a fetch fills. If it `may_copy` and a run is 16 aligned bytes of a
 * tensor, that is fetched as their address, and this returns -1. */
int okl__plan_spans(const okl_problem *p, int side, int load_bytes, bool may_copy, int *sites);

/* Where the bytes of a factor's largest tensor lie, for each place along its own axis and each
 * warp's worth of runs: from `start` past its first element, in steps of `column` and `step`. */
typedef struct {
    int tensor;
    int64_t start, column, step, end; /* the last is that of the tensor */
    int bytes;                        /* with those around them that aligned copies bring */
    int skews;                        /* the low bits of their address that are not always 0 */
} okl_stage_plan;

/* If its spans of that tensor do lie so, this marks them as staged in `sites`. */
bool okl__plan_stage(const okl_problem *p, int side, int *sites, okl_stage_plan *plan);
