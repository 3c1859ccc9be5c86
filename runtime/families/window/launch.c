/* Plans and launches slide.j2 for a tile. */
#include "window.h"

#include "kernel/launch.h"
#include <stdlib.h>
#define KNOB(name, usual) (getenv("K_" name) ? atoi(getenv("K_" name)) : (usual))

enum { MOST_TURNS = OKL_MAX_RANK + 2, GROUP_ROW = 32, LONGEST_FLAT_ROW = 48, SPREAD = 2 };

/* As before.j2 takes them apart. */
static int site_option(const okl_reading *r) {
    return r->filled | r->near << 1 | r->steady[0] << 2 | r->steady[1] << 3 | r->axis[0] << 4 |
           (r->slope[0] + 8) << 8 | r->axis[1] << 12 | (r->slope[1] + 8) << 16 |
           r->vector_axis << 20 | __builtin_ctz((unsigned)r->width) << 24 | r->phase << 27;
}

static int loop_option(int rounds, int64_t length) {
    return (rounds - 1) | (length <= OKL_SUM_BLOCK) << 7 | (rounds > 1 && length % rounds == 0) << 8 | (length == rounds) << 9;
}

static void tune(const okl_job *job, const okl_layout *layout, const okl_window_tile *tile,
                 int *options) {
    const okl_window *window = okl__window_of(job);
    okl_reading readings[OKL_TUNED_SITES];
    okl__find_readings(job, layout, tile, readings);
    for (int i = 0; i < window->site_count && i < OKL_TUNED_SITES; i++)
        options[OKL_OPTION_SITE_0 + i] = site_option(&readings[i]);
    for (int i = 0; i < window->counter_count && i < OKL_TUNED_LOOPS; i++)
        options[OKL_OPTION_LOOPS_0 + i / 3] |=
            loop_option(tile->unrolled[i], okl__loop_length(job, i)) << i % 3 * 10;
    for (int i = 0; i < layout->count; i++) {
        if (!okl__has(layout->used, i)) continue;
        const int64_t along = tile->lanes[0] > 1 ? layout->axes[0].strides[i] : 0;
        const bool by_one = along == 1 && (i >= job->tensor_count ||
                                           okl__walks_by_vectors(job, layout, i, tile->lanes[0]));
        options[OKL_OPTION_ONE_STEP] |= by_one << i;
        options[OKL_OPTION_STILL_V] |= !along << i;
        options[OKL_OPTION_STILL_R] |=
            (tile->lanes[1] == 1 || !layout->axes[tile->row_axis].strides[i]) << i;
    }
}

static bool is_wide(const okl_job *job, const okl_layout *layout) {
    bool wide = false;
    for (int i = 0; i < layout->count; i++) {
        int64_t low, high;
        okl__reach(layout, i, &low, &high);
        wide |= high - low > OKL_MOST_IN_32_BITS;
    }
    for (int i = 0; i < okl__window_of(job)->counter_count; i++)
        wide |= okl__loop_length(job, i) > OKL_MOST_IN_32_BITS;
    return wide;
}

/* The same turn in steps of `factor`. */
static okl_turn coarser(const okl_turn *turn, int64_t factor, int count) {
    okl_turn made;
    made.size = okl__ceil_div(turn->size, factor);
    for (int i = 0; i < count; i++) made.steps[i] = turn->steps[i] * factor;
    for (int k = 0; k < 3; k++) made.moves[k] = turn->moves[k] * factor;
    return made;
}

static okl_turn turn_of(const okl_layout *layout, const okl_window_tile *tile, int d) {
    okl_turn turn;
    turn.size = layout->axes[d].size;
    for (int i = 0; i < layout->count; i++) turn.steps[i] = layout->axes[d].strides[i];
    turn.moves[OKL_ALONG] = d == 0;
    turn.moves[OKL_BETWEEN] = d && d == tile->row_axis;
    turn.moves[SPREAD] = d && d == tile->group_axis;
    return coarser(&turn,
                   d == 0                ? tile->lanes[0]
                   : d == tile->row_axis ? tile->lanes[1]
                                         : 1,
                   layout->count);
}

/* A group is a piece of a row by some steps along its other axis, or takes whole short rows. */
static int list_turns(const okl_layout *layout, const okl_window_tile *tile, int group,
                      okl_turn *turns) {
    int count = 0;
    turns[count++] = turn_of(layout, tile, 0);
    if (tile->group_axis) turns[count++] = turn_of(layout, tile, tile->group_axis);
    const int row = KNOB("GX", GROUP_ROW);
    if (tile->group_axis && turns[0].size > LONGEST_FLAT_ROW && group > row) {
        const int64_t across = okl__min(group / row, turns[1].size);
        turns[count++] = coarser(&turns[0], row, layout->count);
        turns[count++] = coarser(&turns[1], across, layout->count);
        turns[0].size = row, turns[1].size = across;
    }
    for (int d = 1; d < layout->rank; d++)
        if (d != tile->group_axis) turns[count++] = turn_of(layout, tile, d);
    return count;
}

okl_status okl__launch_window(okl_context *ctx, okl_target *target, const okl_job *job,
                              const okl_layout *layout, const okl_window_tile *tile) {
    static const okl_window_tile single = {.lanes = {1, 1}};
    const bool is_general = !tile;
    if (is_general) tile = &single;
    okl_variant variant = {.loop = &okl__window_slide,
                           .flags = is_general || is_wide(job, layout) ? OKL_WIDE : 0,
                           .vector = (uint8_t)tile->lanes[0],
                           .items = (uint8_t)tile->lanes[1],
                           .resident = (uint8_t)KNOB("RES", 0),
                           .group = KNOB("G", okl__usual_group(target))};
    okl_turn turns[MOST_TURNS];
    okl_slide_args args = {.threads = 1, .turns = turns};
    args.turns_count = list_turns(layout, tile, variant.group, turns);
    variant.options[OKL_OPTION_TURNS] = is_general ? OKL_MAX_RANK : args.turns_count;
    while (args.turns_count < variant.options[OKL_OPTION_TURNS])
        turns[args.turns_count++] = (okl_turn){.size = 1};
    if (!is_general) tune(job, layout, tile, variant.options);
    if (KNOB("SHOW", 0)) {
        fprintf(stderr, "tile %dx%d ra %d ga %d U %d %d %d sites", tile->lanes[0], tile->lanes[1],
                tile->row_axis, tile->group_axis, tile->unrolled[0], tile->unrolled[1],
                tile->unrolled[2]);
        for (int i = 0; i < 4; i++) fprintf(stderr, " %x", variant.options[OKL_OPTION_SITE_0 + i]);
        fprintf(stderr, "\n");
    }
    for (int d = 0; d < args.turns_count; d++) args.threads *= turns[d].size;
    for (int i = 0; i < layout->count; i++) {
        args.lane_steps[i] = layout->axes[0].strides[i];
        args.row_steps[i] = layout->axes[tile->row_axis].strides[i];
    }
    args.ends[OKL_ALONG] = layout->axes[0].size;
    args.ends[OKL_BETWEEN] = layout->axes[tile->row_axis].size;
    args.ends[SPREAD] = layout->axes[tile->group_axis].size;
    okl_plan plan;
    okl__begin_plan(target, job, layout, &variant, &plan);
    plan.launch.groups = (uint32_t)okl__ceil_div(args.threads, variant.group);
    okl__pack_slide(&plan, &args);
    return okl__launch(ctx, target, job, &plan);
}
