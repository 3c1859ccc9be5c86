/* Chooses a thread's tile, and its group. A tile starts as one vector, and doubles a side while
 * that saves enough loads. The figures are from an H100. */
#include "window.h"

#include "kernel/plan.h"

#include <math.h>

enum {
    MOST_ROWS = 8,
    MOST_ROW_AXES = 4, /* that are tried */
    MOST_MEMBERS = 8,
    LONGEST_WHOLE = 32, /* of the loops that are unrolled whole */
    MOST_ROUNDS = 16,   /* of the others */
    MOST_CODE = 7168,   /* lanes times unrolled cost, which bounds the time to compile */
    FEW_BYTES = 192,    /* a tile that loads no more leaves registers for many other threads */
    HEAVY = 160, /* the cost of an element from which memory is no longer what it waits for */
    ENOUGH_THREADS = 768,  /* for each multiprocessor */
    BUSY_THREADS = 512,    /* that keep one busy, given all its registers */
    LONGEST_FLAT_ROW = 48, /* in tiles */
    FEW_TAPS = 9,          /* loads, which leave room for the sums in 32 registers */
};

typedef struct {
    const okl_target *target;
    const okl_job *job;
    const okl_layout *layout;
    const okl_window *window;
    int most_code, most_lanes, most_members;
    bool is_heavy;
} needs;

static int lanes_of(const okl_window_tile *tile) {
    return tile->lanes[OKL_ALONG] * tile->lanes[OKL_BETWEEN];
}

bool okl__is_shared(const okl_job *job, int loop) {
    return job->step->window->counters[loop].sums &&
           okl__loop_length(job, loop) >= 4 * (int64_t)OKL_SUM_BLOCK;
}

bool okl__walks_by_vectors(const okl_job *job, const okl_layout *layout, int tensor, int lanes) {
    const int vector = (int)okl__min(lanes, 16 / okl__size(job, tensor));
    bool suits = layout->axes[0].strides[tensor] == 1 && layout->axes[0].size % lanes == 0 &&
                 !(lanes & (lanes - 1));
    for (int d = 1; d < layout->rank; d++) suits &= layout->axes[d].strides[tensor] % vector == 0;
    return suits && !okl__phase(job, layout, tensor, vector);
}

/* From the inside out: whole while that fits, and then the first that does not in part. */
static void unroll(const needs *n, okl_window_tile *tile) {
    const int64_t most = n->most_code / lanes_of(tile);
    int64_t inside[OKL_TUNED_LOOPS] = {0};
    bool is_open[OKL_TUNED_LOOPS] = {0}; /* it holds a loop that stays one */
    for (int loop = n->window->counter_count - 1; loop >= 0; loop--) {
        const okl_counter *its = &n->window->counters[loop];
        int64_t cost = its->cost + 1;
        bool stays = true;
        if (loop < OKL_TUNED_LOOPS) {
            const int64_t length = okl__loop_length(n->job, loop);
            int rounds = is_open[loop] ? 1 : MOST_ROUNDS;
            cost += inside[loop];
            stays = is_open[loop] || length < 1 || length > LONGEST_WHOLE || length * cost > most;
            while (rounds > 1 && (4 * cost * rounds > most || 4 * (int64_t)rounds > length))
                rounds /= 2;
            tile->unrolled[loop] = stays ? rounds : (int)length;
            cost *= tile->unrolled[loop];
        }
        if (its->outer >= 0 && its->outer < OKL_TUNED_LOOPS)
            inside[its->outer] += cost, is_open[its->outer] |= stays;
    }
}

/* For each element, with those past the end of the rows. */
static double loads_with(const needs *n, okl_window_tile *tile) {
    const int64_t rows = n->layout->axes[tile->row_axis].size;
    unroll(n, tile);
    return okl__window_loads(n->job, n->layout, tile) / lanes_of(tile) *
           (double)okl__round_up(rows, tile->lanes[OKL_BETWEEN]) / (double)rows;
}

static bool fills_device(const needs *n, int lanes, int members) {
    return okl__layout_count(n->layout) / lanes * members >=
           (int64_t)n->target->units * ENOUGH_THREADS;
}

/* A vector of the first output, or the whole of a very short row. */
static int first_lanes(const needs *n) {
    const int64_t length = n->layout->axes[0].size;
    int lanes = (int)okl__min(16 / okl__size(n->job, 0), n->most_lanes);
    if (length <= 4 && length <= n->most_lanes) return (int)length;
    while (lanes > 1 && (!okl__walks_by_vectors(n->job, n->layout, 0, lanes) ||
                         (n->is_heavy && !fills_device(n, lanes, n->most_members))))
        lanes /= 2;
    return lanes;
}

/* Rows go along the axis that saves most loads, and a group spreads over the next best. Of equals,
 * the cache does more for the faster, so that is left to it; but a loop that stays one needs it. */
static void choose_axes(const needs *n, okl_window_tile *tile) {
    const double worth = 0.9 * loads_with(n, tile);
    double least[2] = {worth, worth};
    int best[2] = {0, 0};
    for (int d = 1; d < n->layout->rank && d <= MOST_ROW_AXES; d++) {
        okl_window_tile rows = *tile;
        rows.row_axis = d;
        rows.lanes[OKL_BETWEEN] =
            (int)okl__min(n->is_heavy ? MOST_ROWS : 2, n->layout->axes[d].size);
        const double loads = loads_with(n, &rows) * (n->is_heavy ? 1 + 0.01 * d : 1 - 0.01 * d);
        if (loads < least[0]) {
            least[1] = least[0], best[1] = best[0];
            least[0] = loads, best[0] = d;
        } else if (loads < least[1]) {
            least[1] = loads, best[1] = d;
        }
    }
    tile->row_axis = best[0] ? best[0] : n->layout->rank > 1;
    tile->group_axis = best[1] ? best[1] : best[0];
}

static bool may_double(const needs *n, const okl_window_tile *tile, int k) {
    const int side = 2 * tile->lanes[k], lanes = 2 * lanes_of(tile);
    if (lanes > n->most_lanes || !fills_device(n, lanes, n->most_members)) return false;
    if (k == OKL_BETWEEN)
        return tile->row_axis &&
               side <= (n->is_heavy || tile->lanes[OKL_ALONG] == 1 ? MOST_ROWS : MOST_ROWS / 2);
    return n->is_heavy && side * okl__size(n->job, 0) <= 32 && side <= 8 &&
           okl__walks_by_vectors(n->job, n->layout, 0, side);
}

/* A tile with few loads doubles for no saving, until a thread has enough bytes on the way. */
static void grow(const needs *n, okl_window_tile *tile) {
    for (double loads = loads_with(n, tile);;) {
        okl_window_tile best = *tile;
        double least = INFINITY;
        for (int k = OKL_BETWEEN; k >= OKL_ALONG; k--) {
            okl_window_tile doubled = *tile;
            doubled.lanes[k] *= 2;
            const double its = may_double(n, tile, k) ? loads_with(n, &doubled) : INFINITY;
            if (its < 0.9 * least) least = its, best = doubled;
        }
        const bool is_small =
            least * lanes_of(&best) * tile->lanes[OKL_ALONG] * okl__size(n->job, 0) <= FEW_BYTES &&
            lanes_of(tile) * okl__size(n->job, 0) < 32;
        if (!(least < 0.78 * loads || (is_small && least < 1.2 * loads))) return;
        *tile = best, loads = least;
    }
}

/* Long rows are cut into pieces, so that a group also spreads over the axes that share loads. */
static bool choose_box(const needs *n, okl_window_tile *tile) {
    const okl_layout_axis *axes = n->layout->axes;
    const int rows = tile->lanes[OKL_BETWEEN];
    if (!tile->group_axis || axes[0].size / tile->lanes[OKL_ALONG] <= LONGEST_FLAT_ROW)
        return false;
    const bool is_apart = tile->row_axis != tile->group_axis;
    const bool is_solid =
        is_apart && !n->is_heavy && axes[tile->row_axis].size >= 16 * (int64_t)rows;
    const int64_t across = okl__ceil_div(axes[tile->group_axis].size, is_apart ? 1 : rows);
    const int side = is_solid ? 4 : 8;
    if (4 * across < 3 * okl__round_up(across, side)) return false;
    tile->box[1] = side, tile->box[2] = is_solid ? side : 1;
    tile->box[0] = OKL_USUAL_GROUP / tile->box[1] / tile->box[2];
    if (is_solid && lanes_of(tile) <= 4) tile->resident = 4;
    return true;
}

static void choose_group(const needs *n, okl_window_tile *tile) {
    const int usual = okl__usual_group(n->target), lanes = lanes_of(tile);
    tile->members = tile->box[0] = tile->box[1] = tile->box[2] = 1;
    while (tile->members < n->most_members && !fills_device(n, lanes, tile->members))
        tile->members *= 2;
    tile->group = usual;
    if (tile->members > 1) {
        const bool has_many = okl__layout_count(n->layout) / lanes * tile->members >=
                              (int64_t)n->target->units * BUSY_THREADS;
        if (has_many && n->target->max_group >= BUSY_THREADS &&
            n->target->shared_bytes >= 16 * BUSY_THREADS)
            tile->group = BUSY_THREADS;
    } else if (usual == OKL_USUAL_GROUP && !choose_box(n, tile)) {
        tile->group = usual / 2;
    }
    /* A small window waits for memory, so it gains from every thread that a device can hold. */
    if (!n->is_heavy && n->window->counter_count && tile->group == OKL_USUAL_GROUP / 2 &&
        lanes <= 8 && n->job->out_count == 1 && okl__size(n->job, 0) <= 4 &&
        okl__window_loads(n->job, n->layout, tile) <= FEW_TAPS)
        tile->resident = 16;
    /* Left to itself, the compiler keeps too few registers to start a long loop's loads early. */
    if (n->is_heavy && !fills_device(n, 2 * lanes, tile->members))
        tile->resident = (int)okl__min(BUSY_THREADS / tile->group, 16);
}

static needs needs_of(const okl_target *target, const okl_job *job, const okl_layout *layout) {
    needs n = {target,
               job,
               layout,
               okl__window_of(job),
               target->gpu ? MOST_CODE : MOST_CODE / 16,
               .most_members = 1};
    n.is_heavy = okl__window_cost(job) >= HEAVY;
    int64_t cost = job->step->map.cost;
    for (int loop = 0; loop < n.window->counter_count; loop++) {
        cost += n.window->counters[loop].cost;
        while (loop < OKL_TUNED_LOOPS && okl__is_shared(job, loop) &&
               n.most_members < okl__min(MOST_MEMBERS, okl__usual_group(target)) &&
               okl__loop_length(job, loop) / OKL_SUM_BLOCK >= 4 * (int64_t)n.most_members)
            n.most_members *= 2;
    }
    /* Registers allow 128 bytes of outputs, or their sums, for each thread. */
    int64_t bytes = 0;
    for (int i = 0; i < job->out_count; i++)
        bytes += okl__max(n.is_heavy ? 2 : 4, okl__size(job, i));
    n.most_lanes = target->gpu ? 64 : 4;
    while (n.most_lanes > 1 &&
           (n.most_lanes * cost > n.most_code / 2 || n.most_lanes * bytes > 128))
        n.most_lanes /= 2;
    return n;
}

okl_window_tile okl__choose_window_tile(const okl_target *target, const okl_job *job,
                                        const okl_layout *layout) {
    const needs n = needs_of(target, job, layout);
    okl_window_tile tile = {.lanes = {first_lanes(&n), 1}};
    if (fills_device(&n, 2 * tile.lanes[OKL_ALONG], n.most_members)) {
        choose_axes(&n, &tile);
        grow(&n, &tile);
    }
    unroll(&n, &tile);
    choose_group(&n, &tile);
    return tile;
}
