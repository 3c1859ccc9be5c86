/* The family of rows of uneven length, and the launches of uneven.j2. The host never sees a length,
 * so it only guesses how many rows make a good tile. */
#include "uneven.h"

#include "base/error.h"
#include "device/context.h"
#include "kernel/launch.h"

#include <inttypes.h>
#include <string.h>

enum {
    UNKNOWN_LENGTH = 32,
    USUAL_CHUNKS = 4, /* of a tile */
    MOST_CHUNKS = 12, /* of a tile that is not shared */
    FEW_CHUNKS = 64,  /* if no tile can have more, they are not worth two more launches */
    MOST_SHARERS = 4  /* on a multiprocessor */
};

bool okl__is_same_along(const okl_part *part, const okl_layout_axis *axis) {
    for (int i = 0; part->slots >> i; i++)
        if (okl__has(part->slots, i) && axis->strides[i]) return false;
    return true;
}

void okl__find_uneven_rows(const okl_job *job, okl_uneven_rows *rows) {
    const okl_step *step = job->step;
    const uint32_t used = step->walked & ~(1U << step->position | 1U << step->end);
    *rows = (okl_uneven_rows){.usual_length = job->facts.row_length};
    okl__take_axes(job, used, OKL_ALL_AXES, &rows->frame);
    okl__merge_axes(&rows->frame);
    for (int i = job->out_count; i < job->tensor_count; i++) {
        const okl_tensor *t = job->facts.placed[i];
        if (!okl__has(used, i) || t->rank <= job->facts.frame.rank) continue;
        rows->walking |= 1U << i;
        rows->along[i] = t->shape[0] > 1 ? t->strides[0] : 0;
    }
    rows->along[step->position] = 1;
    for (int d = 0; d < rows->frame.rank; d++) {
        const okl_layout_axis *axis = &rows->frame.axes[d];
        rows->by_row |= !okl__is_same_along(&step->stages[0].terms, axis);
        if (!okl__is_same_along(&step->aim, axis))
            rows->usual_length = okl__ceil_div(rows->usual_length, axis->size);
    }
    if (!rows->usual_length) rows->usual_length = UNKNOWN_LENGTH;
}

static bool is_wide(const okl_job *job, const okl_uneven_rows *rows) {
    const okl_layout *frame = &rows->frame;
    const int64_t axis = job->facts.row_length;
    bool wide = !axis || okl__max(axis, okl__layout_count(frame)) > OKL_MOST_IN_32_BITS;
    for (int i = 0; i < frame->count; i++)
        wide |= okl__span(frame, i) + axis * okl__abs(rows->along[i]) > OKL_MOST_IN_32_BITS;
    return wide;
}

/* The operands of the terms whose offsets are not just the positions. */
static uint32_t find_loose(const okl_job *job, const okl_uneven_rows *rows, bool all) {
    uint32_t loose = 0;
    for (int i = 0; i < rows->frame.count; i++) {
        bool plain = rows->along[i] == 1 && !all;
        for (int d = 0; d < rows->frame.rank; d++) plain &= !rows->frame.axes[d].strides[i];
        loose |= (uint32_t)!plain << i;
    }
    return loose & job->step->stages[0].terms.slots;
}

static okl_frame_axis describe(const okl_layout_axis *axis) {
    okl_frame_axis described = {.size = axis->size, .by = okl__min(axis->size, INT32_MAX)};
    memcpy(described.steps, axis->strides, sizeof described.steps);
    return described;
}

/* Fills in how the rows are cut into tiles. */
static void cut(const okl_target *target, const okl_job *job, const okl_uneven_rows *all,
                const okl_uneven_shape *t, okl_uneven_args *args) {
    const int run = t->across ? t->items : 1;
    const int64_t chunk = (int64_t)t->team * t->depth;
    const int64_t groups = (int64_t)target->units * t->resident;
    const int64_t leaves = okl__ceil_div(all->usual_length, run);
    args->places = okl__layout_count(&all->frame) / args->columns.size;
    args->abreast = okl__ceil_div(args->columns.size, (int64_t)t->width * t->vector);
    const int64_t spread = okl__max(chunk / leaves, args->places * args->abreast / groups);
    const int64_t rows = okl__min(spread, USUAL_CHUNKS * chunk / leaves);
    args->rows = okl__max(1, okl__min(okl__min(rows, t->team), args->places));
    args->tiles = okl__ceil_div(args->places, args->rows) * args->abreast;
    const int64_t longest = okl__ceil_div(job->facts.row_length, run);
    const bool small = longest && longest <= FEW_CHUNKS * chunk / args->rows;
    args->limit = small ? 0 : MOST_CHUNKS;
}

static okl_status launch_sharing(okl_context *ctx, okl_target *target, const okl_job *job,
                                 const okl_uneven_shape *t, okl_plan *own, okl_uneven_args *args) {
    okl_plan shared = *own;
    shared.variant.options[OKL_OPTION_SHARING] = 1;
    shared.variant.resident = (uint8_t)okl__min(t->resident, MOST_SHARERS);
    shared.launch.groups = (uint32_t)target->units * shared.variant.resident;
    okl_kernel *kernel; /* no output may be written until both kernels are known to fit */
    OKL_TRY(okl__find_kernel(ctx, target, job, &shared, &kernel));
    const int64_t share_bytes =
        16 + 2 * (int64_t)t->width * t->vector * okl__uneven_total(job->step);
    const int64_t bytes = 4 * okl__round_up(args->tiles, 4) + shared.launch.groups * share_bytes;
    okl_tensor scratch = OKL_EMPTY;
    OKL_TRY(okl_alloc(ctx, &scratch, OKL_U8, 1, &bytes));
    own->launch.buffers[job->tensor_count] = shared.launch.buffers[job->tensor_count] =
        scratch.data;
    okl_status status = okl__launch(ctx, target, job, own);
    for (args->joins = 0; args->joins < 2 && status == OKL_OK; args->joins++) {
        okl__pack_uneven(&shared, args);
        status = okl__launch(ctx, target, job, &shared);
    }
    okl_free(&scratch);
    return status;
}

static okl_status launch(okl_context *ctx, okl_target *target, const okl_job *job,
                         const okl_uneven_rows *rows, bool general) {
    const okl_layout *frame = &rows->frame;
    const okl_step *step = job->step;
    const okl_uneven_shape chosen = okl__shape_uneven(target, job, rows, general), *t = &chosen;
    const okl_layout_axis lone = {.size = 1};
    okl_frame_axis kept[OKL_MAX_RANK];
    const int rank = (int)okl__max(frame->rank - t->across, 1);
    for (int d = 0; d < rank; d++)
        kept[d] = describe(d + t->across < frame->rank ? &frame->axes[d + t->across] : &lone);
    okl_uneven_args args = {.columns = describe(t->across ? frame->axes : &lone),
                            .kept = kept,
                            .kept_count = rank,
                            .rank = rank,
                            .walking = rows->walking,
                            .by_row = rows->by_row};
    memcpy(args.along, rows->along, sizeof args.along);
    cut(target, job, rows, t, &args);
    if (args.tiles > OKL_MOST_IN_32_BITS)
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "%" PRId64 " rows are too many for one call",
                        okl__layout_count(frame));
    okl_variant variant = {
        .loop = &okl__rows_uneven,
        .flags = t->general || is_wide(job, rows) ? OKL_WIDE : 0,
        .vector = (uint8_t)t->vector,
        .items = (uint8_t)t->items,
        .resident = (uint8_t)t->resident,
        .group = (uint16_t)(t->team * t->width),
        .options = {[OKL_OPTION_TEAM] = t->team,
                    [OKL_OPTION_BUNCH] = t->across ? t->depth : 1,
                    [OKL_OPTION_ACROSS] = t->across,
                    [OKL_OPTION_ADJACENT] = t->adjacent,
                    [OKL_OPTION_PACKED] = (int)t->packed,
                    [OKL_OPTION_LOOSE] = (int)find_loose(job, rows, t->general),
                    [OKL_OPTION_KEPT] = general || rank > 2 ? OKL_MAX_RANK : rank,
                    [OKL_OPTION_POSITION] = step->position,
                    [OKL_OPTION_STOP] = step->end},
    };
    if (t->adjacent) okl__tune_sites(job, frame, NULL, frame->starts, &variant);
    okl_plan plan;
    okl__begin_plan(target, job, frame, &variant, &plan);
    plan.launch.shared_bytes = (uint32_t)okl__uneven_room(step, t, plan.variant.flags & OKL_WIDE);
    plan.launch.groups = (uint32_t)args.tiles;
    plan.launch.buffers[plan.launch.buffer_count++] = NULL; /* the scratch memory */
    okl__pack_uneven(&plan, &args);
    return args.limit ? launch_sharing(ctx, target, job, t, &plan, &args)
                      : okl__launch(ctx, target, job, &plan);
}

static okl_status run_fitted(okl_context *ctx, okl_target *target, const okl_job *job,
                             const okl_uneven_rows *rows) {
    const okl_status status = launch(ctx, target, job, rows, false);
    return status == OKL_ERROR_NO_DEVICE ? launch(ctx, target, job, rows, true) : status;
}

static okl_status run(okl_context *ctx, const okl_job *job) {
    okl_uneven_rows rows;
    okl__find_uneven_rows(job, &rows);
    OKL_RETURN_FITTED(ctx, target, run_fitted(ctx, &target, job, &rows))
}

/* The general kernels, which take any rows. */
static okl_status list(okl_context *dry, const okl_job *job) {
    const okl_uneven_rows one = {
        {.count = okl__operand_count(job), .rank = 1, .axes = {{.size = 1}}}, .usual_length = 1};
    okl_job unbounded = *job;
    unbounded.facts.row_length = 0;
    return launch(dry, &dry->target, &unbounded, &one, true);
}

const okl_family okl__uneven_family = {run, okl__cpu_uneven, .list = list};
