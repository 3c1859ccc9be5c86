/* Chooses a thread's tile. It starts from one vector, and doubles a side while that saves enough.
 */
#include "window.h"

#include <math.h>
#include <stdlib.h>
#define KNOB(name, usual) (getenv("K_" name) ? atoi(getenv("K_" name)) : (usual))

enum {
    MOST_LANES = 32,
    MOST_ROWS = 8,
    MOST_ROW_AXES = 4,  /* that are tried */
    LONGEST_WHOLE = 32, /* of the loops that are unrolled whole */
    MOST_CODE = 4096,   /* lanes times unrolled cost, which bounds the time to compile */
    LOAD = 8,           /* in instructions, with its address and its test */
    SETUP = 80,         /* of a thread */
    THREADS_PER_UNIT = 384,
};

typedef struct {
    const okl_target *target;
    const okl_job *job;
    const okl_layout *layout;
    const okl_window *window;
    int loops, most_code, most_lanes;
    double cost;
} needs;

typedef struct {
    okl_window_tile tile;
    double loads, time; /* for each element */
} trial;

/* From the inside out: whole while that fits, and then the first that does not in part. */
static void unroll(const needs *n, okl_window_tile *tile) {
    const int64_t most = n->most_code / (tile->lanes[0] * tile->lanes[1]);
    int64_t inside[OKL_TUNED_LOOPS] = {0};
    bool is_open[OKL_TUNED_LOOPS] = {0}; /* it holds a loop that stays one */
    for (int loop = n->window->counter_count - 1; loop >= 0; loop--) {
        const okl_counter *its = &n->window->counters[loop];
        int64_t cost = its->cost + 1;
        bool stays = true;
        if (loop < n->loops) {
            const int64_t length = okl__loop_length(n->job, loop);
            int rounds = is_open[loop] ? 1 : okl__min(tile->lanes[0], 8) > 4 ? 8 : 4;
            cost += inside[loop];
            stays = is_open[loop] || length < 1 || length > LONGEST_WHOLE || length * cost > most;
            while (stays && rounds > 1 && (4 * rounds * cost > most || rounds >= length))
                rounds /= 2;
            tile->unrolled[loop] = stays ? rounds : (int)length;
            cost *= tile->unrolled[loop];
        }
        if (its->outer >= 0 && its->outer < n->loops)
            inside[its->outer] += cost, is_open[its->outer] |= stays;
    }
}

double okl__window_cost(const okl_job *job) {
    const okl_window *window = okl__window_of(job);
    double cost = job->step->map.cost;
    for (int i = 0; i < window->counter_count; i++) {
        double rounds = 1;
        for (int loop = i; loop >= 0; loop = window->counters[loop].outer)
            rounds *= (double)okl__loop_length(job, loop);
        cost += rounds * window->counters[i].cost;
    }
    return cost;
}

/* How many different subscripts the unrolled reads of one element have on an axis. */
static double places_on(const okl_window_tile *tile, const okl_site_axis *axis) {
    double places = (double)axis->most - axis->least + 1;
    for (int loop = 0; loop < OKL_TUNED_LOOPS && axis->counters != UINT32_MAX; loop++)
        if (okl__has(axis->counters, loop))
            places += (double)axis->pace * (tile->unrolled[loop] - 1);
    return places;
}

/* Those of a whole tile, roughly. Reads share what lies on a line of their pattern. */
static double loads_of(const needs *n, const okl_window_tile *tile, const okl_site *site,
                       const okl_reading *r) {
    double taps = site->reads, box = 1, repeats = 1;
    for (int loop = 0; loop < n->window->counter_count && loop < 32; loop++) {
        const int rounds = loop < n->loops ? tile->unrolled[loop] : 1;
        if (okl__has(site->within, loop))
            taps *= rounds, repeats *= (double)okl__loop_length(n->job, loop) / rounds;
    }
    for (int d = 0; d < n->job->facts.placed[site->tensor]->rank; d++)
        box *= places_on(tile, &site->axes[d]);
    double loads = taps, in_vector = places_on(tile, &site->axes[r->vector_axis]);
    for (int k = 0; k < 2; k++) {
        const double lanes = tile->lanes[k], line = places_on(tile, &site->axes[r->axis[k]]);
        const double further = abs(r->slope[k]) * (lanes - 1);
        const double sharing = fmin(1, fmax(taps / box, line / taps));
        loads *= r->steady[k] ? sharing * fmin(lanes, 1 + further / line) +
                                    (1 - sharing) * (further ? lanes : 1)
                              : lanes;
        if (r->axis[k] == r->vector_axis) in_vector += further;
    }
    return repeats * loads / fmin(r->width, in_vector);
}

static trial try_tile(const needs *n, okl_window_tile tile) {
    const okl_layout_axis *axes = n->layout->axes;
    okl_reading readings[OKL_TUNED_SITES];
    unroll(n, &tile);
    okl__find_readings(n->job, n->layout, &tile, readings);
    const int lanes = tile.lanes[0] * tile.lanes[1];
    trial t = {tile, 0, n->cost + 3.0 * SETUP / lanes};
    for (int i = 0; i < n->window->site_count && i < OKL_TUNED_SITES; i++)
        t.loads += loads_of(n, &tile, &n->window->sites[i], &readings[i]) / lanes;
    for (int i = n->job->out_count; i < n->job->tensor_count; i++)
        if (okl__has(n->layout->used, i))
            t.loads += 1.0 / (axes[tile.row_axis].strides[i] ? 1 : tile.lanes[1]) / tile.lanes[0];
    /* A part's cost counts each fetch as it would be with no sharing; here they come on top. */
    const int64_t rows = axes[tile.row_axis].size;
    t.time =
        (t.time / 3 + LOAD * t.loads) * (double)okl__round_up(rows, tile.lanes[1]) / (double)rows;
    return t;
}

bool okl__walks_by_vectors(const okl_job *job, const okl_layout *layout, int tensor, int lanes) {
    const int vector = (int)okl__min(lanes, 16 / okl__size(job, tensor));
    bool suits = layout->axes[0].strides[tensor] == 1 && layout->axes[0].size % lanes == 0 &&
                 !(lanes & (lanes - 1));
    for (int d = 1; d < layout->rank; d++) suits &= layout->axes[d].strides[tensor] % vector == 0;
    return suits && !okl__phase(job, layout, tensor, vector);
}

/* A vector of the first output, or the whole of a very short row. */
static int first_lanes(const needs *n) {
    const int64_t length = n->layout->axes[0].size;
    int lanes = (int)okl__min(16 / okl__size(n->job, 0), n->most_lanes);
    if (length <= 4 && length <= n->most_lanes) return (int)length;
    while (lanes > 1 && !okl__walks_by_vectors(n->job, n->layout, 0, lanes)) lanes /= 2;
    return lanes;
}

static bool has_threads_for(const needs *n, int lanes) {
    return okl__layout_count(n->layout) / lanes >= (int64_t)n->target->units * THREADS_PER_UNIT;
}

/* Rows go along the axis that shares most, and a group spreads over the next best. Of equals the
 * slower axis has the rows, as the cache does more for the faster. */
static void choose_axes(const needs *n, okl_window_tile *tile) {
    const double alone = try_tile(n, *tile).loads;
    double least[2] = {INFINITY, 0.9 * alone};
    int best[2] = {0, 0};
    for (int d = 1; d < n->layout->rank && d <= MOST_ROW_AXES; d++) {
        okl_window_tile rows = *tile;
        rows.row_axis = d, rows.lanes[1] = (int)okl__min(4, n->layout->axes[d].size);
        const double loads = try_tile(n, rows).loads;
        if (loads < 0.9 * alone ? loads <= least[0] : !best[0]) {
            if (least[0] < least[1]) least[1] = least[0], best[1] = best[0];
            least[0] = loads, best[0] = d;
        } else if (loads < least[1]) {
            least[1] = loads, best[1] = d;
        }
    }
    tile->row_axis = best[0];
    tile->group_axis = best[1] || least[0] >= 0.9 * alone ? best[1] : best[0];
}

static trial grown(const needs *n, const trial *t, int k) {
    okl_window_tile tile = t->tile;
    const int lanes = 2 * tile.lanes[0] * tile.lanes[1];
    tile.lanes[k] *= 2;
    const bool fits = k == OKL_ALONG
                          ? tile.lanes[k] * okl__size(n->job, 0) <= 32 &&
                                okl__walks_by_vectors(n->job, n->layout, 0, tile.lanes[k])
                          : tile.row_axis && tile.lanes[k] <= MOST_ROWS;
    return fits && lanes <= n->most_lanes && has_threads_for(n, lanes) ? try_tile(n, tile) : *t;
}

static int most_lanes(const needs *n) {
    int64_t cost = n->job->step->map.cost, bytes = 0;
    for (int loop = 0; loop < n->window->counter_count; loop++)
        cost += n->window->counters[loop].cost;
    for (int i = 0; i < n->job->out_count; i++) bytes += okl__max(4, okl__size(n->job, i));
    int lanes = n->target->gpu ? MOST_LANES : 4;
    while (lanes > 1 && (lanes * cost > n->most_code || lanes * bytes > 4 * MOST_LANES)) lanes /= 2;
    return lanes;
}

okl_window_tile okl__choose_window_tile(const okl_target *target, const okl_job *job,
                                        const okl_layout *layout) {
    needs n = {target, job, layout, okl__window_of(job),
               .most_code = KNOB("CODE", target->gpu ? MOST_CODE : MOST_CODE / 8)};
    n.loops = (int)okl__min(n.window->counter_count, OKL_TUNED_LOOPS);
    n.cost = okl__window_cost(job);
    n.most_lanes = most_lanes(&n);
    okl_window_tile tile = {.lanes = {first_lanes(&n), 1}};
    /* A thread with long loops is better alone than one of too few. */
    while (n.loops && tile.lanes[0] % 2 == 0 && tile.lanes[0] < layout->axes[0].size &&
           !has_threads_for(&n, tile.lanes[0]) && n.cost > 256)
        tile.lanes[0] /= 2;
    if (!has_threads_for(&n, 2 * tile.lanes[0]) && !KNOB("V", 0)) {
        unroll(&n, &tile);
        return tile;
    }
    choose_axes(&n, &tile);
    if (KNOB("V", 0)) {
        tile.lanes[0] = KNOB("V", 0), tile.lanes[1] = KNOB("R", 1);
        tile.row_axis = KNOB("RA", tile.row_axis), tile.group_axis = KNOB("GA", tile.group_axis);
        unroll(&n, &tile);
        return tile;
    }
    for (trial best = try_tile(&n, tile);;) {
        const trial along = grown(&n, &best, OKL_ALONG), between = grown(&n, &best, OKL_BETWEEN);
        const trial *better =
            along.time < 0.9 * between.time || between.time >= best.time ? &along : &between;
        if (!(better->time < 0.93 * best.time)) return best.tile;
        best = *better;
    }
}
