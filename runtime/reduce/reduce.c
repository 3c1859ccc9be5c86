/* Launches templates/loops/reduce.j2. */
#include "reduce.h"

#include "../call/run.h"
#include "../context.h"
#include "../error.h"
#include "cpu.h"
#include "general.h"

#include <inttypes.h>

enum { MAP_PASS = 255 };

/* Kernels are made for ranks that are powers of two. */
static int padded_rank(const okl_layout *layout) {
    int rank = 1;
    while (rank < layout->rank) rank *= 2;
    return rank;
}

/* Appends okl_long_axis items, with the first axis counted in vectors. */
static void put_axes(okl_plan *plan, const okl_layout *layout, int vector) {
    for (int d = 0; d < padded_rank(layout); d++, vector = 1) {
        const bool real = d < layout->rank;
        const int64_t size = real ? okl__max(layout->axes[d].size / vector, 1) : 1;
        okl__put_long(plan, size);
        for (int i = 0; i < layout->count; i++)
            okl__put_long(plan, real ? layout->axes[d].strides[i] * vector : 0);
        okl__put_divisor(plan, okl__min(size, INT32_MAX));
        okl__put(plan, 0);
    }
}

static bool is_wide(const okl_rows *rows) {
    const int64_t most = INT32_MAX - (1 << 24); /* the rest is for threads that run past the end */
    bool wide = rows->count > most || rows->length > most;
    for (int i = 0; i < rows->kept.count; i++) {
        int64_t low[2], high[2];
        okl__reach(&rows->kept, i, &low[0], &high[0]);
        okl__reach(&rows->reduced, i, &low[1], &high[1]);
        wide |= high[0] - low[0] + high[1] - low[1] > most;
    }
    return wide;
}

/* Leaves the last arguments to launch_pass. */
static void plan_rows(const okl_target *target, const okl_job *job, const okl_rows *rows,
                      const okl_row_shape *s, okl_plan *plan) {
    const okl_variant variant = {.loop = "reduce",
                                 .shares = "totals",
                                 .flags =
                                     (s->ragged ? OKL_RAGGED : 0) | (is_wide(rows) ? OKL_WIDE : 0),
                                 .vector = (uint8_t)s->vector,
                                 .items = (uint8_t)(s->depth * s->bunch + s->ragged),
                                 .resident = (uint8_t)s->resident,
                                 .group = (uint16_t)(s->team * s->width),
                                 .macro_count = 8,
                                 .macros = {{"MODE", s->mode},
                                            {"TEAM", s->team},
                                            {"BUNCH", s->bunch},
                                            {"ACROSS", rows->across},
                                            {"LOOSE", (int)s->loose},
                                            {"KEPT", padded_rank(&rows->kept)},
                                            {"REDUCED", padded_rank(&rows->reduced)},
                                            {"PER_ROW", !!(job->code->flags & OKL_CODE_PER_ROW)}}};
    okl__begin_plan(target, job, &rows->kept, variant, plan);
    if (s->wide) plan->variant.flags |= OKL_WIDE;
    plan->launch.shared_bytes = (uint32_t)s->shared_bytes;
    plan->launch.cluster = s->mode == OKL_CLUSTER ? (uint32_t)s->pieces : 0;
    okl__put_long(plan, s->places);
    okl__put_long(plan, s->ragged ? rows->length : s->length);
    okl__put_long(plan, s->chunks);
    const okl_layout_axis *axis = rows->across ? rows->kept.axes : rows->reduced.axes;
    for (int i = 0; i < rows->kept.count; i++) okl__put_long(plan, axis->strides[i]);
    put_axes(plan, &rows->kept, rows->across ? s->vector : 1);
    put_axes(plan, &rows->reduced, rows->across ? 1 : s->vector);
}

static okl_status launch_pass(okl_context *ctx, okl_target *target, const okl_job *job,
                              const okl_row_shape *s, okl_plan *plan, int pass) {
    const bool finishes =
        s->mode == OKL_SPLIT && pass == MAP_PASS && job->code->flags & OKL_CODE_PER_ROW;
    const int64_t pieces = finishes ? 1 : s->pieces;
    const size_t filled = plan->filled;
    okl__put(plan, pieces);
    okl__put(plan, s->pieces);
    okl__put(plan, pass);
    okl__end_plan(target, plan);
    plan->filled = filled;
    plan->launch.groups = (uint32_t)(s->tiles * pieces);
    return okl__launch(ctx, target, job, plan);
}

okl_status okl__run_rows(okl_context *ctx, okl_target *target, const okl_job *job,
                         const okl_rows *rows, okl_row_shape s) {
    if (s.tiles > INT32_MAX / s.pieces)
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED,
                        "%" PRId64 " rows of %" PRId64 " are too many for one call", rows->count,
                        rows->length);
    okl_plan plan;
    plan_rows(target, job, rows, &s, &plan);
    okl_tensor scratch = OKL_EMPTY;
    if (s.scratch_bytes) OKL_TRY(okl_alloc(ctx, &scratch, OKL_U8, 1, &s.scratch_bytes));
    plan.launch.buffers[plan.launch.buffer_count++] = scratch.data;
    okl_status status = OKL_OK;
    for (int pass = 0; s.mode == OKL_SPLIT && pass < job->code->stage_count && status == OKL_OK;
         pass++)
        status = launch_pass(ctx, target, job, &s, &plan, pass);
    if (status == OKL_OK) status = launch_pass(ctx, target, job, &s, &plan, MAP_PASS);
    okl_free(&scratch);
    return status;
}

static okl_status run_on_device(okl_context *ctx, okl_target *target, const okl_job *job,
                                const okl_rows *rows) {
    const okl_status status =
        okl__run_rows(ctx, target, job, rows, okl__shape_rows(target, job, rows));
    return status == OKL_ERROR_NO_DEVICE ? okl__run_general_rows(ctx, target, job, rows) : status;
}

okl_status okl__run_reduction(okl_context *ctx, const okl_job *job) {
    okl_rows rows;
    okl__find_rows(job, &rows);
    if (!ctx->target.dialect) return okl__cpu_reduce(ctx, job, &rows);
    OKL_RETURN_FITTED(ctx, target, run_on_device(ctx, &target, job, &rows))
}
