/* Plans and launches slide.j2 for a tile. */
#include "window.h"

#include "kernel/launch.h"

_Static_assert(OKL_TUNED_LOOPS == 3 * (OKL_WINDOW_OPTIONS - OKL_OPTION_LOOPS_0),
               "the options must hold three loops each");

/* As before.j2 takes it apart. */
static int loop_option(int rounds, int64_t length) {
    return (rounds - 1) | (length <= OKL_SUM_BLOCK) << 7 |
           (rounds > 1 && length % rounds == 0) << 8 | (length == rounds) << 9;
}

static void tune(const okl_job *job, const okl_layout *layout, const okl_window_tile *tile,
                 okl_variant *variant) {
    int *const options = variant->options;
    const okl_window *window = okl__window_of(job);
    okl_reading readings[OKL_TUNED_SITES];
    okl__find_readings(job, layout, &tile->hand, readings);
    for (int i = 0; i < window->site_count && i < OKL_TUNED_SITES; i++)
        variant->sites[i] = okl__site_option(&readings[i]);
    for (int i = 0; i < window->counter_count && i < OKL_TUNED_LOOPS; i++) {
        const int rounds = tile->hand.unrolled[i];
        const int64_t length = okl__loop_length(job, i);
        const bool is_shared =
            tile->members > 1 && rounds < length && okl__most_sharers(job, i) > 1;
        options[OKL_OPTION_LOOPS_0 + i / 3] |= loop_option(rounds, length) << i % 3 * 10;
        options[OKL_OPTION_TEAM_LOOPS] |= is_shared << i;
    }
    for (int i = 0; i < layout->count; i++) {
        if (!okl__has(layout->used, i)) continue;
        const int64_t along = tile->hand.lanes[0] > 1 ? layout->axes[0].strides[i] : 0;
        const bool by_one =
            along == 1 &&
            (i >= job->tensor_count || okl__walks_by_vectors(job, layout, i, tile->hand.lanes[0]));
        options[OKL_OPTION_ONE_STEP] |= by_one << i;
        options[OKL_OPTION_STILL_V] |= !along << i;
        options[OKL_OPTION_STILL_R] |=
            (tile->hand.lanes[1] == 1 || !layout->axes[tile->hand.row_axis].strides[i]) << i;
    }
}

static bool is_wide(const okl_job *job, const okl_layout *layout) {
    bool wide = false;
    for (int i = 0; i < layout->count; i++) wide |= okl__span(layout, i) > OKL_MOST_IN_32_BITS;
    for (int i = 0; i < okl__window_of(job)->counter_count; i++)
        wide |= okl__loop_length(job, i) > OKL_MOST_IN_32_BITS;
    return wide;
}

/* The row axis and the one that a group spreads over come next after axis 0. Returns how many. */
static int list_axes(const okl_layout *layout, const okl_window_tile *tile, okl_tiled_axis *axes,
                     int *options) {
    int order[OKL_MAX_RANK] = {0}, rank = 1;
    if (tile->group_axis) order[rank++] = tile->group_axis;
    if (tile->hand.row_axis && tile->hand.row_axis != tile->group_axis && tile->box[2] > 1)
        order[rank++] = tile->hand.row_axis;
    for (int d = 1, first = rank; d < layout->rank; d++)
        if ((first < 2 || d != order[1]) && (first < 3 || d != order[2])) order[rank++] = d;
    for (int n = 0; n < rank; n++) {
        const okl_layout_axis *axis = &layout->axes[order[n]];
        const bool has_rows = n && order[n] == tile->hand.row_axis;
        const int box = n < 3 ? tile->box[n] : 1, lanes = n == 0     ? tile->hand.lanes[0]
                                                          : has_rows ? tile->hand.lanes[1]
                                                                     : 1;
        if (n < 3) options[OKL_OPTION_BOX_0 + n] = box;
        if (has_rows) options[OKL_OPTION_ROW_AXIS] = n;
        axes[n].size = axis->size;
        axes[n].boxes = okl__ceil_div(axis->size, (int64_t)box * lanes);
        for (int i = 0; i < layout->count; i++) axes[n].steps[i] = axis->strides[i];
    }
    return rank;
}

okl_status okl__launch_window(okl_context *ctx, okl_target *target, const okl_job *job,
                              const okl_layout *layout, const okl_window_tile *tile) {
    const okl_window_tile single = {
        .hand.lanes = {1, 1}, .group = okl__usual_group(target), .members = 1, .box = {1, 1, 1}};
    const bool is_general = !tile;
    if (is_general) tile = &single;
    okl_variant variant = {.loop = &okl__window_slide,
                           .flags = is_general || is_wide(job, layout) ? OKL_WIDE : 0,
                           .vector = (uint8_t)tile->hand.lanes[0],
                           .items = (uint8_t)tile->hand.lanes[1],
                           .resident = (uint8_t)tile->resident,
                           .group = (uint16_t)tile->group,
                           .options = {[OKL_OPTION_BOX_0] = 1, 1, 1}};
    okl_tiled_axis axes[OKL_MAX_RANK];
    okl_slide_args args = {axes, list_axes(layout, tile, axes, variant.options)};
    while (is_general && args.axes_count < OKL_MAX_RANK)
        axes[args.axes_count++] = (okl_tiled_axis){.boxes = 1, .size = 1};
    const int teams = variant.options[OKL_OPTION_TEAMS] = tile->group / tile->members;
    variant.options[OKL_OPTION_RANK] = args.axes_count;
    if (!is_general) tune(job, layout, tile, &variant);
    int64_t boxes = 1;
    for (int d = 0; d < args.axes_count; d++) boxes *= axes[d].boxes;
    const bool in_boxes = tile->box[0] * tile->box[1] * tile->box[2] > 1;
    okl_plan plan;
    okl__begin_plan(target, job, layout, &variant, &plan);
    plan.launch.groups = (uint32_t)okl__ceil_div(boxes, in_boxes ? 1 : teams);
    plan.launch.shared_bytes = tile->members > 1 ? 16U * (uint32_t)tile->group : 16;
    okl__pack_slide(&plan, &args);
    return okl__launch(ctx, target, job, &plan);
}
