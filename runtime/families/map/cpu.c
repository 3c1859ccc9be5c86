/* The cpu's loop over a frame. Axis 0 and one other span a plane, which is cut into tiles for the
 * caches and those into patches for the slots. */
#include "planner.h"

#include "device/context.h"
#include "kernel/block.h"

#include <stdatomic.h>

enum { TASK_ELEMENTS = 1 << 16, TILE_SIDE = 128, TURNED_LENGTH = 32 };

typedef struct {
    const okl_job *job;
    okl_layout layout;
    int64_t patch[2], tile[2], tiles[2], tile_count, tiles_per_task;
    _Atomic int64_t lowest; /* of a check */
} sweep;

static void note_failures(sweep *s, const int64_t *verdicts, int count) {
    uint64_t found = OKL_NO_FAILURE;
    for (int j = 0; j < count; j++)
        found = (uint64_t)verdicts[j] < found ? (uint64_t)verdicts[j] : found;
    int64_t lowest = atomic_load(&s->lowest);
    while ((int64_t)found < lowest &&
           !atomic_compare_exchange_weak(&s->lowest, &lowest, (int64_t)found)) {
    }
}

static void run_patch(sweep *s, okl_block *block, const int64_t *corner, const int64_t from[2],
                      int length, int rows) {
    const okl_layout_axis *axes = s->layout.axes;
    int64_t at[OKL_MAX_OPERANDS];
    okl_patch patches[OKL_MAX_OPERANDS];
    for (int i = 0; i < s->layout.count; i++) {
        at[i] = corner[i] + from[0] * axes[0].strides[i] + from[1] * axes[1].strides[i];
        patches[i] = (okl_patch){length, rows, axes[0].strides[i], axes[1].strides[i]};
        if (okl__has(block->used, i)) okl__fill_slot(block, i, at[i], patches[i]);
    }
    okl__run_part(block, &s->job->step->map, length * rows);
    if (s->job->step->condition) {
        note_failures(s, block->slots[s->job->step->check_slot], length * rows);
        return;
    }
    for (int i = 0; i < s->job->out_count && i < s->layout.count; i++)
        okl__empty_slot(block, i, at[i], patches[i]);
}

static void run_tile(sweep *s, okl_block *block, int64_t tile) {
    const okl_layout *layout = &s->layout;
    int64_t first[2], end[2], from[2], corner[OKL_MAX_OPERANDS] = {0};
    for (int d = 0; d < 2; d++) {
        first[d] = tile % s->tiles[d] * s->tile[d];
        end[d] = okl__min(first[d] + s->tile[d], layout->axes[d].size);
        tile /= s->tiles[d];
    }
    for (int i = 0; i < layout->count; i++) corner[i] = layout->starts[i];
    for (int d = 2; d < layout->rank; tile /= layout->axes[d++].size)
        for (int i = 0; i < layout->count; i++)
            corner[i] += tile % layout->axes[d].size * layout->axes[d].strides[i];
    for (from[1] = first[1]; from[1] < end[1]; from[1] += s->patch[1])
        for (from[0] = first[0]; from[0] < end[0]; from[0] += s->patch[0])
            run_patch(s, block, corner, from, (int)okl__min(s->patch[0], end[0] - from[0]),
                      (int)okl__min(s->patch[1], end[1] - from[1]));
}

static void run_task(void *context, int64_t task) {
    sweep *s = context;
    okl_block block;
    okl__open_block(&block, s->job, s->layout.used);
    const int64_t end = okl__min((task + 1) * s->tiles_per_task, s->tile_count);
    for (int64_t tile = task * s->tiles_per_task; tile < end; tile++) run_tile(s, &block, tile);
}

/* Makes axis 1 the fastest axis of an input that disagrees with the outputs; false if none does. */
static bool turn(const okl_job *job, okl_layout *layout) {
    if (layout->rank == 1) layout->axes[layout->rank++] = (okl_layout_axis){.size = 1};
    for (int i = job->out_count; i < job->tensor_count; i++) {
        const int d = okl__fastest_axis(layout, i);
        if (d <= 0 || layout->axes[0].strides[i] == 0) continue;
        const okl_layout_axis fastest = layout->axes[d];
        layout->axes[d] = layout->axes[1];
        layout->axes[1] = fastest;
        return true;
    }
    return false;
}

int64_t okl__cpu_map(okl_context *ctx, const okl_job *job) {
    sweep s;
    s.job = job;
    atomic_init(&s.lowest, OKL_NO_FAILURE);
    okl__lay_out(job, &s.layout);
    const bool turned = turn(job, &s.layout);
    const int64_t lanes = okl__block_lanes(job, s.layout.used);
    const int64_t length = s.layout.axes[0].size, rows = s.layout.axes[1].size;
    const int64_t longest =
        turned ? okl__max(TURNED_LENGTH, lanes / rows / OKL_GRAIN * OKL_GRAIN) : lanes;
    s.patch[0] = okl__min(length, longest);
    s.patch[1] = lanes / s.patch[0];
    s.tile[0] = okl__min(length, turned ? okl__round_up(TILE_SIDE, s.patch[0]) : TASK_ELEMENTS);
    s.tile[1] =
        okl__min(rows, okl__round_up(TILE_SIDE * TILE_SIDE / s.tile[0] + (s.tile[0] > TILE_SIDE),
                                     s.patch[1]));
    for (int d = 0; d < 2; d++) s.tiles[d] = okl__ceil_div(s.layout.axes[d].size, s.tile[d]);
    s.tile_count = okl__layout_count(&s.layout) / (length * rows) * s.tiles[0] * s.tiles[1];
    s.tiles_per_task = okl__ceil_div(TASK_ELEMENTS, s.tile[0] * s.tile[1]);
    okl__parallel(&ctx->workers, okl__ceil_div(s.tile_count, s.tiles_per_task), run_task, &s);
    return s.lowest;
}
