/* The three ways of a scatter on a device, and what their planners share. Each writes no output
 * until all its kernels are found and fit. */
#pragma once

#include "scatter.h"

/* In one launch: `=` by plain stores, and the other writes by atomics on the output. */
bool okl__can_put(const okl_target *target, const okl_scatter *s);
okl_status okl__put(okl_context *ctx, okl_target *target, const okl_scatter *s);
bool okl__can_meet(const okl_target *target, const okl_scatter *s);
okl_status okl__meet(okl_context *ctx, okl_target *target, const okl_scatter *s);

/* Sums of real floats, by atomics on integers. The first gives INT64_MAX for what it cannot sum. */
int64_t okl__fixed_bytes(const okl_scatter *s);
okl_status okl__sum_fixed(okl_context *ctx, okl_target *target, const okl_scatter *s);

/* Any write, by sorting the entries, if okl__can_sort them. */
enum { OKL_SORTED_BYTES = 17 }; /* of scratch memory for an entry, without the columns' parts */
okl_status okl__fold_sorted(okl_context *ctx, okl_target *target, const okl_scatter *s);

/* A plan of meet.j2, which lacks only its scratch memory. */
typedef enum { OKL_PLAIN, OKL_TOPS, OKL_LIMBS } okl_phase;
void okl__plan_meet(const okl_target *target, const okl_scatter *s, okl_phase phase,
                    okl_meet_args args, void *scratch, okl_plan *plan);

/* Whether the parts take many registers, and are not worth running twice. */
static inline bool okl__is_costly(const okl_job *job) {
    return job->step->map.cost + job->step->aim.cost >= 256;
}

/* A kernel that walks `rank` axes an element at a time, with up to so many in hand. */
okl_variant okl__scalar_variant(const okl_target *target, const okl_scatter *s,
                                const okl_loop *loop, int rank, int lanes);
/* Gives it vectors along a layout's first axis, if every operand allows, and up to `items`. */
void okl__take_vectors(const okl_scatter *s, const okl_layout *layout, bool may_be_ragged,
                       int items, okl_variant *variant);
/* Lists a layout's axes for a variant, the first in vectors, and returns how many there are. */
int okl__list_axes(const okl_layout *layout, const okl_variant *variant, int vector,
                   okl_scatter_axis *axes);

enum { OKL_MOST_GROUPS = 1 << 22 }; /* in a launch, so that its threads can be counted in 32 bits */
