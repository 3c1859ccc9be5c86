/* What a planner can tell a kernel about the sites of a step; see include/opkiln/indices.h. */
#pragma once

#include "plan.h"

#include <opkiln/indices.h>

/* A thread's tile has two directions: along a row, which is the layout's axis 0, and between rows.
 */
enum { OKL_ALONG, OKL_BETWEEN };

enum { OKL_TUNED_LOOPS = 9 }; /* any further loops are not unrolled */

/* The elements that a thread reads for at once. */
typedef struct {
    int lanes[2];
    int row_axis;                  /* of the layout; 0 for none */
    int unrolled[OKL_TUNED_LOOPS]; /* rounds */
    bool overshoots;               /* whole tiles may lie past the end of an axis */
    bool ragged;                   /* and they may start anywhere in a row */
} okl_hand;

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
    bool is_costly;         /* each element along a row takes a long division */
    bool is_unit;           /* the tensor has stride 1 along an axis */
    int vector_axis, width; /* which is that one; vectors of so many elements lie along it */
    int phase;              /* where the subscript of a tile's first element lies in one */
} okl_reading;

/* That of a step with no sites has no entries. */
const okl_window *okl__window_of(const okl_job *job);
int64_t okl__loop_length(const okl_job *job, int loop);

/* The operands that a site's subscripts depend on. */
uint32_t okl__site_slots(const okl_job *job, const okl_site *site);

/* For each of the first OKL_TUNED_SITES sites. */
void okl__find_readings(const okl_job *job, const okl_layout *layout, const okl_hand *hand,
                        okl_reading *readings);

/* For okl_variant.sites, as templates/sites.j2 takes it apart. */
int okl__site_option(const okl_reading *reading);

/* Tunes the sites of a loop whose vectors lie along the first axis of `along`, and have nothing to
 * do with each other. `others`, if not NULL, has the rest of the frame's axes. Returns whether any
 * site goes by vectors. */
bool okl__tune_sites(const okl_job *job, const okl_layout *along, const okl_layout *others,
                     const int64_t *starts, okl_variant *variant);
