/* Per-element steps as compiled C. Every tensor is in host memory. */
#ifndef OKL_MAP_CPU_H
#define OKL_MAP_CPU_H

#include "kernel/job.h"

/* Of a check, it returns the lowest row-major index that fails; INT64_MAX if there is none. */
int64_t okl__cpu_map(okl_context *ctx, const okl_job *job);

#endif
