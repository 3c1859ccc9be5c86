/* What the files of this family share. */
#pragma once

#include "kernel/family.h"
#include "kernel/sites.h"
#include "loops/window.h"

typedef struct {
    okl_hand hand;
    int group_axis; /* of the layout; 0 for none */
    int group, resident;
    int members; /* of a team, which shares out the loops that are worth it */
    int box[3];  /* a group's threads along axis 0, the group axis and the row axis; or all 1 */
} okl_window_tile;

/* The most threads that are worth sharing a loop's rounds out among. */
int okl__most_sharers(const okl_job *job, int loop);
/* Of one element, with every round of its loops, as in okl_part. */
double okl__window_cost(const okl_job *job);
/* The share of that in an outermost loop, or with -1 in all of them. */
double okl__loop_cost(const okl_job *job, int loop);

/* The loads of a whole tile, after those that are the same have been merged. */
double okl__window_loads(const okl_job *job, const okl_layout *layout, const okl_window_tile *tile);

/* Whether a walked tensor can go by aligned vectors along rows of that many elements. */
bool okl__walks_by_vectors(const okl_job *job, const okl_layout *layout, int tensor, int lanes);

okl_window_tile okl__choose_window_tile(const okl_target *target, const okl_job *job,
                                        const okl_layout *layout);

/* With no tile, it launches the general kernel. The layout has under 2^30 elements. */
okl_status okl__launch_window(okl_context *ctx, okl_target *target, const okl_job *job,
                              const okl_layout *layout, const okl_window_tile *tile);

okl_status okl__cpu_window(okl_context *ctx, const okl_job *job);

/* What a part on the cpu is handed. `live` of its lanes are elements, and the rest only pad. */
typedef struct {
    okl_reader base;
    const okl_job *job;
    int live;
} okl_cpu_reader;

okl_cpu_reader okl__cpu_reader(const okl_job *job, uint32_t steady, char *room);
