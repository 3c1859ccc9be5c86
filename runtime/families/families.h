/* The table of families. Other layers reach all but the map family through it alone. */
#ifndef OKL_FAMILIES_H
#define OKL_FAMILIES_H

#include "kernel/family.h"

extern const okl_family *const okl__families[]; /* by okl_family_tag */

/* Runs a job that is no check, on the context's device. */
okl_status okl__run(okl_context *ctx, const okl_job *job);

#endif
