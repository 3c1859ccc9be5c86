/* The family of per-element steps, and what calls need of it beyond its table. */
#ifndef OKL_MAP_H
#define OKL_MAP_H

#include "kernel/family.h"
#include "kernel/layout.h"

extern const okl_family okl__map_family;

#define OKL_NO_FAILURE INT64_MAX

/* Waits for the lowest row-major index at which a check's condition fails, or OKL_NO_FAILURE. */
okl_status okl__run_check(okl_context *ctx, const okl_job *job, int64_t *index);

/* Below this many elements no table is looked up: fetching it would take too long. */
enum { OKL_TABLE_FROM = 1 << 20 };

/* Launches the kernel that the planner would choose for fewer elements, in aligned runs. Of the
 * layout it needs only the count, the starts and the size of axis 0. */
okl_status okl__run_dense(okl_context *ctx, const okl_job *job, const okl_layout *layout);

#endif
