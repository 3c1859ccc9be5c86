/* What the terms of a product by indices say of its factors' reads. */
#pragma once

#include "kernel/terms.h"
#include "problem.h"

typedef struct {
    okl_terms terms;
    int along, run;
} okl_study;

enum { OKL_AT_ORIGIN = -2 }; /* in place of an axis: just the frame's first element */

/* Over the whole frame, with slopes along one of its axes if that is not -1. Runs have that length. */
void okl__study_factors(const okl_job *job, int along, int run, okl_study *study);

/* The site of a factor's largest tensor, or NULL if it has none. */
const okl_site *okl__largest_read(const okl_job *job, const okl_factor_code *code);

/* How many elements a site moves with a step along that axis; false if that changes. */
bool okl__site_step(const okl_study *study, const okl_site *site, int64_t *step);

/* Whether its subscripts on one axis, and the spans from them, stay inside the tensor. */
bool okl__stays_inside(const okl_study *study, const okl_site *site, int d);

/* Sets the entries of okl_variant.sites for a factor's spans, as before.j2 takes them apart. If it
 * `may_copy` and a run is 16 aligned bytes of a tensor, it is fetched as their address, and this
 * returns true. */
bool okl__plan_spans(const okl_problem *p, int side, bool may_copy, int *sites);
