/* The family of steps that hold scans, or recurrences along an index. */
#include "scan.h"

#include "base/error.h"
#include "device/context.h"

enum { BRANCHES = 32, FIRST_POST = 16 }; /* as in prefix.j2 */
enum { LONG_ROW = 64, MANY_ROWS = 1 << 14, MOST_USUAL_ELEMENTS = 1 << 28 };

typedef struct {
    okl_context *ctx;
    okl_target *target;
    const okl_scan *s;
    okl_scan_shape shape;
    int64_t bundles, entries;
    okl_tensor scratch;
} launches;

/* Runs the pieces from `first` to `end` up to a stage, or only clears so many words. */
static okl_status launch(const launches *l, int stop, int64_t first, int64_t end, int64_t cleared) {
    const okl_scan *s = l->s;
    const okl_layout *frame = &s->frame;
    okl_variant variant = l->shape.variant;
    variant.options[OKL_OPTION_STOP] = stop;
    const int64_t side = frame->axes[OKL_BETWEEN_AXIS].size;
    okl_outer_axis outer[OKL_MAX_RANK];
    okl_prefix_args args = {.length = s->length,
                            .piece_length = l->shape.piece_length,
                            .rows = side,
                            .entries = l->entries,
                            .cleared = cleared,
                            .launched = end - first,
                            .bundles = l->bundles / (s->rows / side),
                            .lead = l->shape.lead,
                            .first_piece = first,
                            .pieces = l->shape.pieces,
                            .steady = s->steady,
                            .rank = frame->rank - OKL_OUTER_AXES,
                            .outer = outer,
                            .outer_count = frame->rank - OKL_OUTER_AXES};
    for (int d = 0; d < args.outer_count; d++) outer[d].size = frame->axes[OKL_OUTER_AXES + d].size;
    for (int i = 0; i < frame->count; i++) {
        args.along[i] = frame->axes[OKL_ALONG_AXIS].strides[i];
        args.between[i] = frame->axes[OKL_BETWEEN_AXIS].strides[i];
        for (int d = 0; d < args.outer_count; d++)
            outer[d].steps[i] = frame->axes[OKL_OUTER_AXES + d].strides[i];
    }
    okl_plan plan;
    okl__begin_plan(l->target, s->job, frame, &variant, &plan);
    plan.launch.buffers[plan.launch.buffer_count++] = l->scratch.data;
    plan.launch.shared_bytes = (uint32_t)okl__scan_shared_bytes(l->target, &variant);
    plan.launch.groups =
        (uint32_t)(cleared ? okl__ceil_div(cleared, variant.group) : l->bundles * (end - first));
    okl__pack_prefix(&plan, &args);
    return okl__launch(l->ctx, l->target, s->job, &plan);
}

static okl_status launch_pieces(const launches *l) {
    const int stages = l->s->job->step->stage_count;
    const int64_t pieces = l->shape.pieces;
    if (l->shape.variant.options[OKL_OPTION_MODE] == OKL_LOOKS_BACK) {
        OKL_TRY(launch(l, stages, 0, pieces, l->scratch.shape[0]));
        return launch(l, stages, 0, pieces, 0);
    }
    for (int stop = 0; stop < stages; stop++) OKL_TRY(launch(l, stop, 0, pieces - 1, 0));
    return launch(l, stages, okl__scans_per_row(l->s->job) ? pieces - 1 : 0, pieces, 0);
}

static okl_status run_shape(okl_context *ctx, okl_target *target, const okl_scan *s,
                            okl_scan_shape shape) {
    const int *options = shape.variant.options, team = options[OKL_OPTION_TEAM];
    launches l = {
        ctx, target, s, shape, okl__scan_bundles(s, &shape.variant), .entries = shape.pieces};
    if (l.bundles * shape.pieces > INT32_MAX)
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "its rows need more than 2^31 groups of threads");
    if (target->few_rounds && shape.piece_length > (int64_t)OKL_FEW_STEPS * team)
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "%s ends loops too early for rows as long as these",
                        ctx->name);
    if (shape.pieces == 1) return launch(&l, options[OKL_OPTION_STOP], 0, 1, 0);

    const bool looks = options[OKL_OPTION_MODE] == OKL_LOOKS_BACK;
    for (int64_t nodes = shape.pieces; looks && nodes > 1; l.entries += nodes)
        nodes = okl__ceil_div(nodes, BRANCHES);
    const int64_t rows = l.bundles * (shape.variant.group / team) * shape.variant.vector;
    const int64_t words = rows * l.entries * options[OKL_OPTION_STAGES] * options[OKL_OPTION_WORDS];
    OKL_TRY(okl_alloc(ctx, &l.scratch, looks ? OKL_U64 : OKL_U32, OKL_SHAPE(words + FIRST_POST)));
    const okl_status status = launch_pieces(&l);
    okl_free(&l.scratch);
    return status;
}

/* Only the last launch writes an output, so a missing kernel leaves nothing half done. */
static okl_status run_fitted(okl_context *ctx, okl_target *target, const okl_scan *s) {
    const okl_status status = run_shape(ctx, target, s, okl__shape_scan(target, s));
    if (status != OKL_ERROR_NO_DEVICE) return status;
    const bool by_threads = s->serial || s->length < LONG_ROW || (s->across && s->rows > MANY_ROWS);
    return run_shape(ctx, target, s, okl__general_scan(target, s, !by_threads));
}

static okl_status run(okl_context *ctx, const okl_job *job) {
    okl_scan s;
    okl__find_scan(job, &s);
    OKL_RETURN_FITTED(ctx, target, run_fitted(ctx, &target, &s))
}

static okl_status list(okl_context *dry, const okl_job *job) {
    okl_scan s;
    okl__find_scan(job, &s);
    OKL_TRY(run_shape(dry, &dry->target, &s, okl__general_scan(&dry->target, &s, false)));
    s.length = 1 << 20;
    return s.serial ? OKL_OK
                    : run_shape(dry, &dry->target, &s, okl__general_scan(&dry->target, &s, true));
}

static void list_usual(const okl_step *step, okl_sample_fn *take, void *sampler) {
    (void)step;
    for (int64_t length = 16; length <= 1 << 24; length *= 2) {
        for (int64_t rows = 1; rows <= 1 << 16 && rows * length <= MOST_USUAL_ELEMENTS;
             rows *= 256) {
            take(sampler, (okl_sample_call){2, {rows, length}, .axes = OKL_AXIS(1)});
            if (rows > 1) take(sampler, (okl_sample_call){2, {length, rows}, .axes = OKL_AXIS(0)});
        }
    }
}

const okl_family okl__scan_family = {run,
                                     okl__cpu_scan,
                                     list,
                                     list_usual,
                                     .has_role = okl__has_scan_role,
                                     .spell = okl__spell_for_scan};
