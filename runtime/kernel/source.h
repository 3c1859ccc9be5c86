/* The text that a device compiles. */
#ifndef OKL_SOURCE_H
#define OKL_SOURCE_H

#include "plan.h"

/* One self-contained file, from malloc; NULL if memory ran out. Of the job, only the code, the
 * step, the counts and the dtypes matter. */
char *okl__source(const okl_target *target, const okl_job *job, okl_variant variant);

/* Drops unused functions. One starts in column 0 with OKL_FN or OKL_SLOW, after its // comments,
 * and ends with that line or at the next lone brace. It stands before its callers. */
void okl__prune(char *text, size_t length);

#endif
