/* The family of writes at computed places. It chooses among the ways of planner.h. */
#include "planner.h"

#include "base/error.h"
#include "device/context.h"
#include "kernel/family.h"

enum {
    WIDE_ROW = 32,        /* from so many columns on, an entry costs less to sort than to write */
    FEW_WRITES = 1 << 22, /* so many atomics take about as long as the launches of a sort */
    CELLS_PER_WRITE = 4,  /* the most that are worth clearing */
    FEW_CELLS = 1 << 16,  /* cost no more than a launch */
};

static bool suits_atomics(const okl_scatter *s) {
    return s->width < WIDE_ROW || s->writes <= FEW_WRITES;
}

/* It goes over the writes twice, so its rows must be narrower. */
static bool suits_fixed_point(const okl_scatter *s) {
    const int64_t bytes = okl__fixed_bytes(s), budget = okl__scatter_budget(s);
    if (bytes == INT64_MAX) return false;
    const int64_t sorted = s->entry_count * OKL_SORTED_BYTES;
    /* A narrow sum is sorted in one batch, which may be too long or take more memory. */
    if (!okl__can_sort(s)) return true;
    if (okl__rounds_sums(s->job) && sorted > budget && bytes < sorted) return true;
    return bytes <= budget && s->cells.count <= okl__max(CELLS_PER_WRITE * s->writes, FEW_CELLS) &&
           s->width < WIDE_ROW / 2 && !okl__is_costly(s->job);
}

static okl_status run_best(okl_context *ctx, okl_target *target, okl_scatter *s) {
    if (okl__can_put(target, s)) return okl__put(ctx, target, s);
    if (okl__can_meet(target, s) && suits_atomics(s)) return okl__meet(ctx, target, s);
    if (suits_fixed_point(s)) return okl__sum_fixed(ctx, target, s);
    okl__split_frame(s);
    return okl__fold_sorted(ctx, target, s);
}

static okl_status run_fitted(okl_context *ctx, okl_target *target, okl_scatter *s) {
    const okl_status status = run_best(ctx, target, s);
    if (status != OKL_ERROR_NO_DEVICE || s->general) return status;
    s->general = true;
    return run_best(ctx, target, s);
}

static okl_status run(okl_context *ctx, const okl_job *job) {
    okl_scatter s;
    okl__find_scatter(job, &s);
    OKL_RETURN_FITTED(ctx, target, run_fitted(ctx, &target, &s))
}

static okl_status list(okl_context *dry, const okl_job *job) {
    okl_target *target = &dry->target;
    okl_scatter s;
    okl__find_scatter(job, &s);
    okl__split_frame(&s);
    s.general = true;
    if (okl__can_put(target, &s)) OKL_TRY(okl__put(dry, target, &s));
    if (okl__can_meet(target, &s)) OKL_TRY(okl__meet(dry, target, &s));
    if (okl__fixed_bytes(&s) < INT64_MAX) OKL_TRY(okl__sum_fixed(dry, target, &s));
    s.entry_count = 2; /* which may collide */
    const bool sorts = !okl__can_put(target, &s);
    s.entry_count = 1;
    return sorts ? okl__fold_sorted(dry, target, &s) : OKL_OK;
}

static bool has_role(const okl_job *job, int role, int slot) {
    return role == OKL_ROLE_PLACE && job->step->family == OKL_FAMILY_SCATTER &&
           slot == job->step->position;
}

const okl_family okl__scatter_family = {run, okl__cpu_scatter, list, .has_role = has_role};
