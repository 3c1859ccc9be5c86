/* Chooses how the threads of a window make up groups. The figures are from an H100. */
#include "needs.h"

enum {
    LEAST_TEAMS = 4,
    BUSY_THREADS = 512,    /* that keep a multiprocessor busy, given all its registers */
    LONGEST_FLAT_ROW = 48, /* in tiles */
    FEW_TAPS = 9,          /* loads, which leave room for the totals in 48 registers */
    MOST_RESIDENT = 16,
};

static int64_t count_threads(const needs *n, const okl_window_tile *tile) {
    return okl__layout_count(n->layout) / lanes_of(tile) * tile->members;
}

/* Whether its totals alone take 64 registers. */
static bool is_full(const needs *n, const okl_window_tile *tile) {
    return lanes_of(tile) * n->held > 128;
}

/* Whether a stencil's rows have no vectors. Each piece of such a row would read a sector more. */
static bool is_off_alignment(const needs *n, const okl_window_tile *tile) {
    int moving = 0;
    for (int i = 0; i < n->window->site_count; i++)
        moving += okl__site_slots(n->job, &n->window->sites[i]) != 0;
    return tile->hand.lanes[OKL_ALONG] == 1 && moving == 1;
}

/* Long rows are cut into pieces, so that a group also spreads over the axes that share loads. */
static bool choose_box(const needs *n, okl_window_tile *tile) {
    const okl_layout_axis *axes = n->layout->axes;
    const int rows = tile->hand.lanes[OKL_BETWEEN];
    if (!tile->group_axis || axes[0].size / tile->hand.lanes[OKL_ALONG] <= LONGEST_FLAT_ROW)
        return false;
    const bool is_apart = tile->hand.row_axis != tile->group_axis;
    const bool is_solid =
        is_apart && !n->is_heavy && axes[tile->hand.row_axis].size >= 16 * (int64_t)rows;
    const int64_t across = okl__ceil_div(axes[tile->group_axis].size, is_apart ? 1 : rows);
    const int side = is_solid ? 4 : 8;
    if (4 * across < 3 * okl__round_up(across, side)) return false;
    tile->box[1] = side, tile->box[2] = is_solid ? side : 1;
    tile->box[0] = OKL_USUAL_GROUP / tile->box[1] / tile->box[2];
    return true;
}

static void choose_size(const needs *n, okl_window_tile *tile) {
    const okl_target *target = n->target;
    const int64_t threads = count_threads(n, tile);
    tile->group = okl__usual_group(target);
    if (tile->members == 1 && tile->group == OKL_USUAL_GROUP) {
        if (!is_off_alignment(n, tile) && choose_box(n, tile)) return;
        tile->group /= 2;
    }
    if (tile->members > 1 && 4 * threads >= 3 * (int64_t)target->units * BUSY_THREADS &&
        target->max_group >= BUSY_THREADS && target->shared_bytes >= 16 * BUSY_THREADS &&
        !is_full(n, tile)) {
        tile->group = BUSY_THREADS;
        return;
    }
    /* Few threads with much to do go in small groups, which reach more of the device. */
    while (n->is_heavy && threads < (int64_t)target->units * tile->group &&
           tile->group > okl__max(target->warp, (int64_t)LEAST_TEAMS * tile->members))
        tile->group /= 2;
}

static int sites_along(const needs *n, const okl_window_tile *tile) {
    okl_reading r[OKL_TUNED_SITES];
    okl__find_readings(n->job, n->layout, &tile->hand, r);
    int count = 0;
    for (int i = 0; i < n->window->site_count && i < OKL_TUNED_SITES; i++)
        count += r[i].slope[OKL_ALONG] || !r[i].steady[OKL_ALONG];
    return count;
}

/* The threads that must fit on a multiprocessor, which sets their registers; 0 to leave that to the
 * compiler, though it keeps too few to start a loop's loads early. */
static int resident_threads(const needs *n, const okl_window_tile *tile) {
    const int lanes = lanes_of(tile);
    const bool are_few = 2 * count_threads(n, tile) <= (int64_t)n->target->units * BUSY_THREADS;
    if (n->is_heavy && !fills_device(n, 2 * lanes, tile->members))
        return BUSY_THREADS >> (is_full(n, tile) || are_few);
    if (tile->box[2] > 1 && lanes <= 4) return 1024;
    if (!n->window->counter_count) return 0;
    /* A small window waits for memory, so it gains from many threads. */
    if (!n->is_heavy && tile->group == OKL_USUAL_GROUP / 2 && lanes <= 8 &&
        n->job->out_count == 1 && okl__size(n->job, 0) <= 4 &&
        okl__window_loads(n->job, n->layout, tile) <= FEW_TAPS)
        return 1280;
    const bool is_a_column = lanes > 1 && tile->hand.lanes[OKL_ALONG] == 1;
    if (n->held > 4 || !(is_full(n, tile) || is_a_column)) return 0;
    return sites_along(n, tile) <= 1 ? BUSY_THREADS : 0;
}

void okl__choose_window_group(const needs *n, okl_window_tile *tile) {
    tile->members = tile->box[0] = tile->box[1] = tile->box[2] = 1;
    while (tile->members < n->most_members && !fills_device(n, lanes_of(tile), tile->members))
        tile->members *= 2;
    choose_size(n, tile);
    const int64_t groups = okl__ceil_div(resident_threads(n, tile), tile->group);
    tile->resident = (int)okl__min(groups, MOST_RESIDENT);
}
