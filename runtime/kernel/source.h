/* The text that a device compiles. */
#ifndef OKL_SOURCE_H
#define OKL_SOURCE_H

#include "plan.h"

/* One self-contained file, from malloc; NULL if memory ran out. Of the job, only the code, the
 * step, the counts and the dtypes matter. */
char *okl__source(const okl_target *target, const okl_job *job, okl_variant variant);

#endif
