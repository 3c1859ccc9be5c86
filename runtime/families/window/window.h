/* What the files of this family share. */
#pragma once

#include "kernel/family.h"
#include "loops/window.h"

#include <opkiln/indices.h>

/* A thread's tile has two directions: along a row, which is the layout's axis 0, and between rows.
 */
enum { OKL_ALONG, OKL_BETWEEN };

/* Any further sites are read an element at a time, and any further loops are not unrolled. */
enum {
    OKL_TUNED_SITES = OKL_WINDOW_OPTIONS - OKL_OPTION_SITE_0,
    OKL_TUNED_LOOPS = 3 * (OKL_OPTION_SITE_0 - OKL_OPTION_LOOPS_0)
};

typedef struct {
    int lanes[2];
    int row_axis, group_axis; /* of the layout; 0 for none */
    int group, resident;
    int members; /* of a team, which shares out the loops that okl__is_shared takes */
    int box[3];  /* a group's threads along axis 0, the group axis and the row axis; or all 1 */
    int unrolled[OKL_TUNED_LOOPS]; /* rounds */
} okl_window_tile;

/* What is known of a site's subscripts. Each says more than the one before. */
typedef enum {
    OKL_ANYWHERE,
    OKL_FILLED, /* its tensor has an element */
    OKL_NEARBY, /* they fit an offset */
    OKL_INSIDE
} okl_reach;

/* How a kernel can read a site. */
typedef struct {
    okl_reach reach;
    bool steady[2]; /* in that direction one subscript steps by a constant, and no other changes */
    int axis[2], slope[2];
    int vector_axis, width; /* vectors of that many elements lie along that axis */
    int phase;              /* where the subscript of a tile's first element lies in one */
} okl_reading;

/* That of a step with no sites has no entries. */
const okl_window *okl__window_of(const okl_job *job);
int64_t okl__loop_length(const okl_job *job, int loop);
bool okl__is_shared(const okl_job *job, int loop);
/* Of one element, with every round of its loops, as in okl_part. */
double okl__window_cost(const okl_job *job);

/* The loads of a whole tile, after those that are the same have been merged. */
double okl__window_loads(const okl_job *job, const okl_layout *layout, const okl_window_tile *tile);

/* For each of the first OKL_TUNED_SITES sites. */
void okl__find_readings(const okl_job *job, const okl_layout *layout, const okl_window_tile *tile,
                        okl_reading *readings);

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
