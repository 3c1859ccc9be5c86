/* Launches reduce.j2. */
#include "rows.h"

#include "base/error.h"
#include "device/context.h"
#include "kernel/launch.h"

#include <inttypes.h>

enum { MAP_PASS = 255 };

/* Kernels are made for ranks that are powers of two. */
static int padded_rank(const okl_layout *layout) {
    int rank = 1;
    while (rank < layout->rank) rank *= 2;
    return rank;
}

/* With the first axis counted in vectors. Returns how many there are. */
static int list_axes(const okl_layout *layout, int vector, okl_long_axis *axes) {
    const int rank = padded_rank(layout);
    for (int d = 0; d < rank; d++, vector = 1) {
        const bool real = d < layout->rank;
        axes[d].size = real ? okl__max(layout->axes[d].size / vector, 1) : 1;
        axes[d].by = okl__min(axes[d].size, INT32_MAX);
        for (int i = 0; i < layout->count; i++)
            axes[d].steps[i] = real ? layout->axes[d].strides[i] * vector : 0;
    }
    return rank;
}

static bool is_wide(const okl_rows *rows) {
    bool wide = rows->count > OKL_MOST_IN_32_BITS || rows->length > OKL_MOST_IN_32_BITS;
    for (int i = 0; i < rows->kept.count; i++)
        wide |= okl__span(&rows->kept, i) + okl__span(&rows->reduced, i) > OKL_MOST_IN_32_BITS;
    return wide;
}

static okl_variant variant_of(const okl_job *job, const okl_rows *rows, const okl_row_shape *s) {
    okl_variant variant = {
        .loop = &okl__rows_reduce,
        .flags = (s->ragged ? OKL_RAGGED : 0) | (s->wide || is_wide(rows) ? OKL_WIDE : 0),
        .vector = (uint8_t)s->vector,
        .items = (uint8_t)(s->depth * s->bunch + s->ragged),
        .resident = (uint8_t)s->resident,
        .group = (uint16_t)(s->team * s->width),
        .options = {[OKL_OPTION_MODE] = s->mode,
                    [OKL_OPTION_TEAM] = s->team,
                    [OKL_OPTION_BUNCH] = s->bunch,
                    [OKL_OPTION_ACROSS] = rows->across,
                    [OKL_OPTION_LOOSE] = (int)s->loose,
                    [OKL_OPTION_KEPT] = padded_rank(&rows->kept),
                    [OKL_OPTION_REDUCED] = padded_rank(&rows->reduced),
                    [OKL_OPTION_PER_ROW] = !!(job->code->flags & OKL_CODE_PER_ROW),
                    [OKL_OPTION_ONCE] = (int)okl__once(job),
                    [OKL_OPTION_SUMMED] = (int)job->step->across,
                    [OKL_OPTION_STEADY] = (int)s->steady,
                    [OKL_OPTION_COMMON] = (int)s->common,
                    [OKL_OPTION_ROUNDS] = s->rounds,
                    [OKL_OPTION_ADDS] = s->rounds && job->step->traits & OKL_STEP_ADDS,
                    [OKL_OPTION_MOVES] = !!(job->step->traits & OKL_STEP_MOVES),
                    [OKL_OPTION_STASHED] = (int)s->stashed,
                    [OKL_OPTION_MERGES] = s->merges,
                    [OKL_OPTION_EARLY] = s->early ? job->step->stage_count : 0},
    };
    if (!s->general && rows->length)
        okl__tune_sites(job, rows->across ? &rows->kept : &rows->reduced,
                        rows->across ? &rows->reduced : &rows->kept, rows->kept.starts, &variant);
    return variant;
}

static int64_t pieces_of_map(const okl_job *job, const okl_row_shape *s) {
    if (job->step->across) return okl__max(s->chunks, 1); /* a thread keeps to its columns */
    const bool only_finishes = s->early || job->code->flags & OKL_CODE_PER_ROW;
    return s->mode == OKL_SPLIT && only_finishes ? 1 : s->pieces;
}

/* How many tiles the map takes side by side. With sums across rows, a few for each unit. */
static int64_t count_runs(const okl_target *target, const okl_job *job, const okl_row_shape *s) {
    if (!job->step->across) return s->tiles;
    const int groups = s->resident ? s->resident : target->gpu ? 4 : 1;
    const int64_t wave = okl__ceil_div((int64_t)target->units * groups, pieces_of_map(job, s));
    return okl__min(s->tiles, okl__round_up(okl__ceil_div(s->tiles, OKL_MOST_PLAIN_TERMS), wave));
}

static okl_status launch_passes(okl_context *ctx, okl_target *target, const okl_job *job,
                                const okl_rows *rows, const okl_row_shape *s,
                                const okl_partials *partials, okl_plan *plan) {
    okl_long_axis kept[OKL_MAX_RANK], reduced[OKL_MAX_RANK];
    okl_reduce_args args = {
        .places = s->places,
        .length = s->ragged ? rows->length : s->length,
        .chunks = s->chunks,
        .kept = kept,
        .kept_count = list_axes(&rows->kept, rows->across ? s->vector : 1, kept),
        .reduced = reduced,
        .reduced_count = list_axes(&rows->reduced, rows->across ? 1 : s->vector, reduced),
        .abreast = rows->kept.axes[0].size,
        .saved_pieces = s->pieces,
        .tiles = s->tiles,
        .by_pieces = s->pieces,
        .stash = s->shared_bytes - s->stash_bytes,
        .steady = rows->steady,
    };
    if (s->rounds) {
        kept[0].size = okl__round_up(kept[0].size, s->bunch);
        kept[0].by = okl__min(kept[0].size, INT32_MAX);
    }
    for (int i = 0; i < job->out_count; i++) args.partials[i] = partials->starts[i];
    const okl_layout_axis *axis = rows->across ? rows->kept.axes : rows->reduced.axes;
    for (int i = 0; i < rows->kept.count; i++) args.lane_steps[i] = axis->strides[i];
    const int last = s->mode == OKL_SPLIT ? job->step->stage_count : 0;
    for (int pass = 0; pass <= last; pass++) {
        if (pass == 1 && job->step->traits & OKL_STEP_MOVES) continue; /* it rode in pass 0 */
        args.pieces = pass == last ? pieces_of_map(job, s) : s->pieces;
        args.runs = pass == last ? count_runs(target, job, s) : s->tiles;
        args.pass = pass < last ? pass : MAP_PASS;
        okl__pack_reduce(plan, &args);
        plan->launch.groups = (uint32_t)(args.runs * args.pieces);
        OKL_TRY(okl__launch(ctx, target, job, plan));
    }
    return OKL_OK;
}

okl_status okl__run_rows(okl_context *ctx, okl_target *target, const okl_job *job,
                         const okl_rows *rows, okl_row_shape s) {
    if (s.tiles > INT32_MAX / okl__max(s.pieces, pieces_of_map(job, &s)))
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED,
                        "%" PRId64 " rows of %" PRId64 " are too many for one call", rows->count,
                        rows->length);
    okl_plan plan;
    const okl_variant variant = variant_of(job, rows, &s);
    okl__begin_plan(target, job, &rows->kept, &variant, &plan);
    plan.launch.shared_bytes = (uint32_t)s.shared_bytes;
    plan.launch.cluster = okl__in_cluster(&s) ? (uint32_t)s.pieces : 0;
    const int64_t bunches = count_runs(target, job, &s) * s.bunch;
    const int64_t places = s.merges ? bunches : okl__min(s.places, bunches * s.width);
    const int64_t joined = rows->across ? okl__min(s.width, target->warp) : 1;
    okl_partials partials = {okl__ceil_div(places, joined), .line_step = rows->length,
                             .position_step = 1};
    OKL_TRY(okl__make_partials(ctx, job, rows, s.scratch_bytes, &partials));
    plan.launch.buffers[plan.launch.buffer_count++] = partials.memory.data;
    okl_status status = launch_passes(ctx, target, job, rows, &s, &partials, &plan);
    if (status == OKL_OK) status = okl__sum_partials(ctx, job, rows, &partials);
    okl_free(&partials.memory);
    return status;
}
