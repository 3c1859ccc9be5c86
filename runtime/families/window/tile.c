/* Chooses a thread's tile. It starts as one vector, and doubles a side while that saves enough
 * loads. The figures are from an H100. */
#include "needs.h"

#include <math.h>

enum {
    MOST_ROWS = 8,
    MOST_ROW_AXES = 4, /* that are tried */
    MOST_MEMBERS = 64,
    LEAST_SHARE = 2048, /* of a member, in the cost of one element */
    LONGEST_WHOLE = 32, /* of the loops that are unrolled whole */
    MOST_ROUNDS = 16,   /* of the others */
    MOST_CODE = 7168,   /* lanes times unrolled cost, which bounds the time to compile */
    FEW_BYTES = 192,    /* a tile that loads no more leaves registers for many other threads */
    HEAVY = 160, /* the cost of an element from which memory is no longer what it waits for */
};

int okl__most_sharers(const okl_job *job, int loop) {
    if (!job->step->window->counters[loop].joins) return 1;
    const double most =
        fmin(okl__loop_cost(job, loop) / LEAST_SHARE, (double)okl__loop_length(job, loop) / 2);
    int sharers = 1;
    while (sharers < MOST_MEMBERS && 2 * sharers <= most) sharers *= 2;
    return sharers;
}

bool okl__walks_by_vectors(const okl_job *job, const okl_layout *layout, int tensor, int lanes) {
    const int vector = (int)okl__min(lanes, 16 / okl__size(job, tensor));
    return layout->axes[0].strides[tensor] == 1 && layout->axes[0].size % lanes == 0 &&
           !(lanes & (lanes - 1)) && okl__is_aligned(job, layout, tensor, vector);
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
            tile->hand.unrolled[loop] = stays ? rounds : (int)length;
            cost *= tile->hand.unrolled[loop];
        }
        if (its->outer >= 0 && its->outer < OKL_TUNED_LOOPS)
            inside[its->outer] += cost, is_open[its->outer] |= stays;
    }
}

/* For each element, with those past the end of the rows. */
static double loads_with(const needs *n, okl_window_tile *tile) {
    const int64_t rows = n->layout->axes[tile->hand.row_axis].size;
    unroll(n, tile);
    return okl__window_loads(n->job, n->layout, tile) / lanes_of(tile) *
           (double)okl__round_up(rows, tile->hand.lanes[OKL_BETWEEN]) / (double)rows;
}

/* Whether a tile that large leaves enough threads. A small one is worth a larger team. */
static bool may_take(const needs *n, int lanes) {
    return fills_device(n, lanes, (int)okl__min(n->most_members, lanes < 8 ? 32 : 8));
}

/* A vector of the first output, or the whole of a very short row. */
static int first_lanes(const needs *n) {
    const int64_t length = n->layout->axes[0].size;
    int lanes = (int)okl__min(16 / okl__size(n->job, 0), n->most_lanes);
    if (length <= 4 && length <= n->most_lanes) return (int)length;
    while (lanes > 1 && (!okl__walks_by_vectors(n->job, n->layout, 0, lanes) ||
                         (n->is_heavy && !may_take(n, lanes))))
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
        rows.hand.row_axis = d;
        rows.hand.lanes[OKL_BETWEEN] =
            (int)okl__min(n->is_heavy ? MOST_ROWS : 2, n->layout->axes[d].size);
        const double loads = loads_with(n, &rows) * (n->is_heavy ? 1 + 0.01 * d : 1 - 0.01 * d);
        if (loads < least[0]) {
            least[1] = least[0], best[1] = best[0];
            least[0] = loads, best[0] = d;
        } else if (loads < least[1]) {
            least[1] = loads, best[1] = d;
        }
    }
    tile->hand.row_axis = best[0] ? best[0] : n->layout->rank > 1;
    tile->group_axis = best[1] ? best[1] : best[0];
}

static bool may_double(const needs *n, const okl_window_tile *tile, int k) {
    const int side = 2 * tile->hand.lanes[k], lanes = 2 * lanes_of(tile);
    if (lanes > n->most_lanes || !may_take(n, lanes)) return false;
    if (k == OKL_BETWEEN)
        return tile->hand.row_axis &&
               side <=
                   (n->is_heavy || tile->hand.lanes[OKL_ALONG] == 1 ? MOST_ROWS : MOST_ROWS / 2);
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
            doubled.hand.lanes[k] *= 2;
            const double its = may_double(n, tile, k) ? loads_with(n, &doubled) : INFINITY;
            if (its < 0.9 * least) least = its, best = doubled;
        }
        const bool is_small =
            least * lanes_of(&best) * tile->hand.lanes[OKL_ALONG] * okl__size(n->job, 0) <=
                FEW_BYTES &&
            lanes_of(tile) * okl__size(n->job, 0) < 32;
        if (!(least < 0.78 * loads || (is_small && least < 1.2 * loads))) return;
        *tile = best, loads = least;
    }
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
        n.held = okl__max(n.held, n.window->counters[loop].held);
        if (loop < OKL_TUNED_LOOPS)
            n.most_members = (int)okl__max(n.most_members, okl__most_sharers(job, loop));
    }
    n.most_members = (int)okl__min(n.most_members, okl__usual_group(target));
    /* Registers allow 128 bytes of outputs for each thread, and twice that of running totals. */
    int64_t bytes = 0;
    for (int i = 0; i < job->out_count; i++)
        bytes += okl__max(n.is_heavy ? 2 : 4, okl__size(job, i));
    bytes = okl__max(bytes, n.held / 2);
    n.most_lanes = target->gpu ? 64 : 4;
    while (n.most_lanes > 1 &&
           (n.most_lanes * cost > n.most_code / 2 || n.most_lanes * bytes > 128))
        n.most_lanes /= 2;
    return n;
}

okl_window_tile okl__choose_window_tile(const okl_target *target, const okl_job *job,
                                        const okl_layout *layout) {
    const needs n = needs_of(target, job, layout);
    okl_window_tile tile = {.hand.lanes = {first_lanes(&n), 1}};
    if (may_take(&n, 2 * tile.hand.lanes[OKL_ALONG])) {
        choose_axes(&n, &tile);
        grow(&n, &tile);
    }
    unroll(&n, &tile);
    okl__choose_window_group(&n, &tile);
    return tile;
}
