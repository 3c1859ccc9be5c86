/* What the planners of this family share. A sort is gone through twice. A rehearsal finds its
 * kernels and the sizes of its scratch memory, so that nothing is written unless all of it runs. */
#pragma once

#include "kernel/launch.h"
#include "loops/sort.h"
#include "order.h"

/* Scratch memory: two lists of values, two of their indices, and counts. */
enum { OKL_SPARE_VALUES = 0, OKL_SPARE_PLACES = 2, OKL_COUNTS = 4, OKL_SPARES };

typedef struct {
    okl_context *ctx;
    okl_target *target;
    bool rehearsing;
    int size, place_size; /* of an element, and of an index in scratch memory */
    okl_order order;
    int64_t bytes[OKL_SPARES];
    okl_tensor spares[OKL_SPARES];
} okl_sorter;

/* Rows of values and of their indices. Either may be NULL. Indices that are read are then
 * positions. */
typedef struct {
    const okl_tensor *values, *indices;
    int64_t length, pitch; /* indices, and values that are written, have no gaps */
} okl_listing;

/* One launch's way from one listing to the first elements of each of its rows. */
typedef struct {
    int64_t rows;
    okl_listing from, to;
} okl_leg;

const okl_tensor *okl__spare(okl_sorter *s, int which, int64_t bytes);
/* The scratch listing that `from` is not, with the shape of `like`, and indices if it has any. */
okl_listing okl__other_listing(okl_sorter *s, int64_t rows, const okl_listing *from,
                               const okl_listing *like);

typedef struct {
    okl_job job;
    okl_plan plan;
    okl_lists of;
} okl_sort_launch;

/* Between these two, the planner packs its arguments, which take `of`. */
void okl__begin_leg(const okl_sorter *s, const okl_leg *leg, const okl_variant *variant,
                    okl_sort_launch *launch);
okl_status okl__launch_leg(okl_sorter *s, okl_sort_launch *launch, int64_t groups,
                           int64_t shared_bytes);

/* network.j2, for rows up to the first one's length. */
int64_t okl__longest_network(const okl_sorter *s);
okl_status okl__sort_by_network(okl_sorter *s, const okl_leg *leg);
/* whole.j2, likewise. */
int64_t okl__longest_whole(const okl_sorter *s);
okl_status okl__sort_locally(okl_sorter *s, const okl_leg *leg);
/* best.j2, where it is the best way. */
bool okl__has_few_best(const okl_sorter *s, const okl_leg *leg);
okl_status okl__take_best(okl_sorter *s, okl_leg leg);
/* count.j2 and move.j2, which shorten no row. */
okl_status okl__sort_by_digits(okl_sorter *s, const okl_leg *leg);
/* narrow.j2. Its rows hold what the call wants, but are yet to be sorted. */
okl_status okl__narrow_rows(okl_sorter *s, const okl_leg *leg, const okl_sorting *call);
