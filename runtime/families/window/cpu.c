/* The cpu's loop over a window's frame: runs along one axis, so that most sites step evenly. */
#include "window.h"

#include "base/error.h"
#include "device/context.h"
#include "kernel/block.h"

#include <math.h>
#include <stdlib.h>

enum { TASK_COST = 1 << 19, SHORT_RUN = 32, SMALL_ROOM = 24 * 1024 };

typedef struct {
    const okl_job *job;
    okl_layout layout;
    int64_t lanes, abreast, runs, runs_per_task, room_bytes;
    uint32_t steady; /* as in okl_reader */
    char *rooms;     /* one for each thread, unless they are small */
    _Atomic int64_t next;
} sweep;

static void run_one(const sweep *s, okl_block *block, okl_cpu_reader *reader, int64_t run) {
    const okl_layout *layout = &s->layout;
    const int64_t first = run % s->abreast * s->lanes, *steps = layout->axes[0].strides;
    int64_t at[OKL_MAX_OPERANDS];
    for (int i = 0; i < layout->count; i++) at[i] = layout->starts[i] + first * steps[i];
    run /= s->abreast;
    for (int d = 1; d < layout->rank; run /= layout->axes[d++].size)
        for (int i = 0; i < layout->count; i++)
            at[i] += run % layout->axes[d].size * layout->axes[d].strides[i];
    const int live = reader->live = (int)okl__min(s->lanes, layout->axes[0].size - first);
    for (int i = 0; i < layout->count; i++)
        if (okl__has(layout->used, i))
            okl__fill_slot(block, i, at[i], (okl_patch){live, 1, steps[i], 0});
    okl__run_part(block, &s->job->step->map, live);
    for (int i = 0; i < s->job->out_count && i < layout->count; i++)
        okl__empty_slot(block, i, at[i], (okl_patch){live, 1, steps[i], 0});
}

static void run_thread(void *context, int64_t thread) {
    sweep *s = context;
    okl_block block;
    _Alignas(64) char room[SMALL_ROOM];
    okl_cpu_reader reader =
        okl__cpu_reader(s->job, s->steady, s->rooms ? s->rooms + thread * s->room_bytes : room);
    okl__open_block(&block, s->job, s->layout.used);
    block.lanes.reader = &reader.base;
    for (int64_t run; (run = atomic_fetch_add(&s->next, s->runs_per_task)) < s->runs;)
        for (const int64_t end = okl__min(run + s->runs_per_task, s->runs); run < end; run++)
            run_one(s, &block, &reader, run);
}

/* A short axis gives way to the first that is not, or to the longest. */
static void lengthen(okl_layout *layout) {
    int best = 0;
    for (int d = 1; d < layout->rank && layout->axes[best].size < SHORT_RUN; d++)
        if (layout->axes[d].size > layout->axes[best].size) best = d;
    const okl_layout_axis chosen = layout->axes[best];
    for (int d = best; d > 0; d--) layout->axes[d] = layout->axes[d - 1];
    layout->axes[0] = chosen;
}

static uint32_t steady_sites(const sweep *s, int64_t lanes) {
    const okl_hand hand = {.lanes = {(int)lanes, 1}};
    okl_reading readings[OKL_TUNED_SITES];
    uint32_t steady = 0;
    okl__find_readings(s->job, &s->layout, &hand, readings);
    for (int i = 0; i < s->job->step->window->site_count && i < OKL_TUNED_SITES; i++)
        steady |= (uint32_t)readings[i].steady[OKL_ALONG] << i;
    return steady;
}

/* Shorter runs can stay within a period of `%` or `/`, and so make more sites steady. */
static void choose_lanes(sweep *s) {
    s->lanes = okl__min(okl__block_lanes(s->job, s->layout.used), s->layout.axes[0].size);
    s->steady = steady_sites(s, s->lanes);
    const uint32_t most = s->lanes > SHORT_RUN ? steady_sites(s, SHORT_RUN) : 0;
    for (int64_t lanes = OKL_BLOCK; most & ~s->steady; lanes /= 2)
        if (lanes < s->lanes) s->lanes = lanes, s->steady = steady_sites(s, lanes);
}

okl_status okl__cpu_window(okl_context *ctx, const okl_job *job) {
    sweep s;
    s.job = job;
    okl__lay_out(job, &s.layout);
    lengthen(&s.layout);
    choose_lanes(&s);
    const int64_t length = s.layout.axes[0].size;
    s.abreast = okl__ceil_div(length, s.lanes);
    s.runs = okl__layout_count(&s.layout) / length * s.abreast;
    s.runs_per_task = (int64_t)fmax(1, TASK_COST / ((double)s.lanes * (okl__window_cost(job) + 4)));
    s.room_bytes = (int64_t)job->step->window->room * OKL_ROOM_LANES;
    s.rooms = NULL;
    atomic_init(&s.next, 0);
    const int64_t threads = okl__min(ctx->workers.count, okl__ceil_div(s.runs, s.runs_per_task));
    if (s.room_bytes > SMALL_ROOM &&
        !(s.rooms = aligned_alloc(64, (size_t)(threads * s.room_bytes))))
        return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory for the arrays of a window");
    okl__parallel(&ctx->workers, threads, run_thread, &s);
    free(s.rooms);
    return OKL_OK;
}
