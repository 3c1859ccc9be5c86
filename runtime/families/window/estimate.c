/* Roughly what a window costs, for choosing among its tiles. */
#include "window.h"

#include <math.h>
#include <stdlib.h>

enum { DIVISION_LOADS = 4 }; /* that cost as much as one */

double okl__loop_cost(const okl_job *job, int loop) {
    const okl_window *window = okl__window_of(job);
    double cost = 0;
    for (int i = 0; i < window->counter_count; i++) {
        double rounds = 1;
        int outermost = i;
        for (int around = i; around >= 0; around = window->counters[around].outer)
            rounds *= (double)okl__loop_length(job, outermost = around);
        if (loop < 0 || loop == outermost) cost += rounds * window->counters[i].cost;
    }
    return cost;
}

double okl__window_cost(const okl_job *job) {
    return job->step->map.cost + okl__loop_cost(job, -1);
}

/* How many different subscripts the unrolled reads of one element have on an axis. */
static double places_on(const okl_window_tile *tile, const okl_site_axis *axis) {
    double places = (double)axis->most - axis->least + 1;
    for (int loop = 0; loop < OKL_TUNED_LOOPS && axis->counters != UINT32_MAX; loop++)
        if (okl__has(axis->counters, loop))
            places += ((double)axis->ahead - axis->back) * (tile->hand.unrolled[loop] - 1);
    return places;
}

/* Those of a whole tile, roughly. Reads share what lies on a line of their pattern. */
static double loads_of(const okl_job *job, const okl_window_tile *tile, const okl_site *site,
                       const okl_reading *r) {
    double taps = site->reads, box = 1, repeats = 1;
    for (int loop = 0; loop < job->step->window->counter_count && loop < 32; loop++) {
        const int rounds = loop < OKL_TUNED_LOOPS ? tile->hand.unrolled[loop] : 1;
        if (okl__has(site->within, loop))
            taps *= rounds, repeats *= (double)okl__loop_length(job, loop) / rounds;
    }
    for (int d = 0; d < job->facts.placed[site->tensor]->rank; d++)
        box *= places_on(tile, &site->axes[d]);
    double loads = taps, in_vector = places_on(tile, &site->axes[r->vector_axis]);
    for (int k = 0; k < 2; k++) {
        const double lanes = tile->hand.lanes[k], line = places_on(tile, &site->axes[r->axis[k]]);
        const double further = abs(r->slope[k]) * (lanes - 1);
        const double sharing = fmin(1, fmax(taps / box, line / taps));
        loads *= r->steady[k] ? sharing * fmin(lanes, 1 + further / line) +
                                    (1 - sharing) * (further ? lanes : 1)
                              : lanes;
        if (r->axis[k] == r->vector_axis) in_vector += further;
    }
    const double places =
        tile->hand.lanes[OKL_ALONG] * (r->steady[OKL_BETWEEN] ? 1 : tile->hand.lanes[OKL_BETWEEN]);
    return repeats * loads / fmin(r->width, in_vector) +
           (r->is_costly ? DIVISION_LOADS * places : 0);
}

double okl__window_loads(const okl_job *job, const okl_layout *layout,
                         const okl_window_tile *tile) {
    const okl_window *window = okl__window_of(job);
    okl_reading readings[OKL_TUNED_SITES];
    okl__find_readings(job, layout, &tile->hand, readings);
    double loads = 0;
    for (int i = 0; i < window->site_count && i < OKL_TUNED_SITES; i++)
        loads += loads_of(job, tile, &window->sites[i], &readings[i]);
    for (int i = job->out_count; i < job->tensor_count; i++)
        if (okl__has(layout->used, i))
            loads +=
                layout->axes[tile->hand.row_axis].strides[i] ? tile->hand.lanes[OKL_BETWEEN] : 1;
    return loads;
}
