/* The general kernels of a reducing op: a short, fixed list that between them take any rows. They
 * stand in for a tuned kernel that is not in the cache when there is no compiler. */
#include "rows.h"

#include "base/error.h"
#include "device/context.h"

enum { GROUP = 256, MOST_SHARED = 32 * 1024, GROUPS_PER_UNIT = 8 };
enum { SHORT_ROW = 16, LONG_ROW = 2048, MANY_ROWS = 1 << 30 };

/* A kernel is a kind and a tier. Each reads an element at a time, so alignment does not matter. */
typedef enum { BY_THREAD, BY_WARP, BY_GROUPS, BY_GROUP, ACROSS, ACROSS_BY_GROUPS, KINDS } kind;

static const struct {
    int team;
    bool across, split;
} kinds[KINDS] = {{1, false, false},     {32, false, false}, {GROUP, false, true},
                  {GROUP, false, false}, {8, true, false},   {8, true, true}};

/* The most axes that a kernel walks. The last tier takes everything, with the first few kinds. */
static const struct tier {
    int kept, reduced, depth;
    bool wide;
    kind kinds;
} tiers[] = {{2, 1, 8, false, KINDS},
             {4, 4, 4, false, KINDS},
             {OKL_MAX_RANK, OKL_MAX_RANK, 1, true, BY_GROUP}};
enum { TIERS = sizeof tiers / sizeof *tiers };

static bool exists(const okl_job *job, const struct tier *tier, kind k) {
    return k < tier->kinds &&
           (!kinds[k].across || GROUP * okl__total_bytes(job->step) <= MOST_SHARED);
}

static okl_row_shape shape_of(const okl_target *target, const okl_job *job, const okl_rows *rows,
                              const struct tier *tier, kind k) {
    const int total = okl__total_bytes(job->step);
    int group = okl__usual_group(target);
    /* Without warps, every thread has its own totals in local memory. */
    while (target->warp == 1 && group > 1 &&
           group * total > okl__min(MOST_SHARED, target->shared_bytes))
        group /= 2;
    const int team = (int)okl__min(kinds[k].team, group);
    okl_row_shape s = {.mode = kinds[k].split || job->step->across ? OKL_SPLIT : OKL_STREAMED,
                       .vector = 1,
                       .depth = tier->depth,
                       .bunch = 1,
                       .team = team,
                       .width = group / team,
                       .loose = (1U << rows->kept.count) - 1,
                       .general = true,
                       .wide = tier->wide,
                       .places = rows->count,
                       .length = rows->length,
                       .pieces = 1,
                       .shared_bytes = okl__min(group * total, MOST_SHARED)};
    s.tiles = okl__ceil_div(s.places, s.width);
    s.chunks = okl__ceil_div(s.length, (int64_t)s.team * s.depth);
    if (s.mode != OKL_SPLIT) return s;
    const int64_t room = s.tiles * s.width, wanted = GROUPS_PER_UNIT * target->units / s.tiles;
    const int64_t most = kinds[k].split ? okl__most_pieces(job, rows, room) : 1;
    s.pieces = okl__max(1, okl__min(okl__min(wanted, s.chunks), most));
    s.scratch_bytes = room * s.pieces * total;
    return s;
}

static kind choose(const okl_target *target, const okl_job *job, const okl_rows *rows,
                   const struct tier *tier) {
    if (rows->length <= SHORT_ROW || rows->count >= MANY_ROWS) return BY_THREAD;
    const bool across = rows->across && rows->kept.axes[0].size >= 8 && exists(job, tier, ACROSS);
    const kind split = across ? ACROSS_BY_GROUPS : BY_GROUPS;
    if (shape_of(target, job, rows, tier, split).pieces >= 4) return split;
    if (across) return ACROSS;
    return rows->length >= LONG_ROW && exists(job, tier, BY_GROUP) ? BY_GROUP : BY_WARP;
}

static void pad(okl_layout *layout, int rank) {
    while (layout->rank < rank) layout->axes[layout->rank++] = (okl_layout_axis){.size = 1};
}

static okl_status run(okl_context *ctx, okl_target *target, const okl_job *job,
                      const okl_rows *rows, const struct tier *tier, kind k) {
    okl_rows padded = *rows;
    padded.across = kinds[k].across;
    pad(&padded.kept, tier->kept);
    pad(&padded.reduced, tier->reduced);
    return okl__run_rows(ctx, target, job, &padded, shape_of(target, job, rows, tier, k));
}

okl_status okl__run_general_rows(okl_context *ctx, okl_target *target, const okl_job *job,
                                 const okl_rows *rows) {
    okl_status status = OKL_ERROR_NO_DEVICE;
    /* Rows that need 64 bits find no kernel in the narrow tiers, and so go on to the last. */
    for (const struct tier *t = tiers; t < tiers + TIERS && status == OKL_ERROR_NO_DEVICE; t++)
        if (rows->kept.rank <= t->kept && rows->reduced.rank <= t->reduced)
            status = run(ctx, target, job, rows, t, choose(target, job, rows, t));
    return status;
}

okl_status okl__list_general_rows(okl_context *ctx, const okl_job *job) {
    const okl_layout point = {.count = okl__operand_count(job)};
    const okl_rows rows = {point, point, .count = 1}; /* empty, so that no sums follow */
    for (const struct tier *t = tiers; t < tiers + TIERS; t++)
        for (kind k = 0; k < KINDS; k++)
            if (exists(job, t, k)) OKL_TRY(run(ctx, &ctx->target, job, &rows, t, k));
    return okl__list_partial_sums(ctx, job);
}
