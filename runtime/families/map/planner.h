/* What the files of this family share. */
#pragma once

#include "map.h"

/* Whether the dense loop, which alone takes a layout of any size, can take this one. */
bool okl__can_be_dense(const okl_job *job); /* in some layout */
bool okl__is_dense(const okl_job *job, const okl_layout *layout);
/* An axis to halve before 32 bits can hold every offset; -1 if they can already. */
int okl__axis_to_split(const okl_job *job, const okl_layout *layout);

/* Plans a layout that is dense or needs no splitting. */
void okl__plan_map(const okl_target *target, const okl_job *job, const okl_layout *layout,
                   okl_plan *plan);

/* Lists every variant that okl__plan_map can choose for a job's step and dtypes, on a device that
 * takes its arguments always by value or never, and returns their number. */
enum { OKL_MAX_VARIANTS = 20 };
int okl__list_variants(const okl_target *target, const okl_job *job, okl_variant *list);

/* For the loops. */

enum { OKL_SECTOR = 32 }; /* the bytes that a GPU's memory writes as one */

void okl__plan_dense(const okl_target *target, const okl_job *job, const okl_layout *layout,
                     okl_plan *plan);
void okl__plan_strided(const okl_target *target, const okl_job *job, const okl_layout *layout,
                       okl_plan *plan);
/* It leaves the plan as it is if no tile suits the layout. */
void okl__plan_tiled(const okl_target *target, const okl_job *job, const okl_layout *layout,
                     okl_plan *plan);

/* Of the dense or the strided loop, which go straight from memory to memory. */
okl_variant okl__direct_variant(const okl_target *target, const okl_job *job, const okl_loop *loop,
                                bool vectors, int flags);
/* Of the strided loop, with vectors too long for the inputs that may be seeds; those must not move
 * along a row. Its vector is 0 if the op draws nothing, or has no such input. */
okl_variant okl__seeded_variant(const okl_target *target, const okl_job *job, int flags);
okl_variant okl__tiled_variant(const okl_target *target, const okl_job *job, int flags);
/* Whether every output has the first one's strides and phase. */
bool okl__outputs_agree(const okl_job *job, const okl_layout *layout, int vector);

/* On tensors in host memory. A check gives the same index as okl__run_check. */
int64_t okl__cpu_map(okl_context *ctx, const okl_job *job);

/* Lookups in a table of results, for a dense layout. */
bool okl__suits_table(const okl_job *job, const okl_layout *layout);
okl_status okl__run_by_table(okl_context *ctx, const okl_job *job);
/* The job that then looks the results up, less its table. */
okl_job okl__lookup_job(const okl_job *job);
