/* The cpu has no launches for a graph to hold, so it holds jobs, moves and sorts: each as it would
 * have been handed to its family, with copies of the tensors that it points at. A trace shows the
 * same pieces in place of kernels. */
#include "call.h"

#include "families/families.h"
#include "families/map/map.h"

static const char *const cpu_loops[] = {
    [OKL_FAMILY_MAP] = "map/cpu",         [OKL_FAMILY_ROWS] = "rows/cpu",
    [OKL_FAMILY_PRODUCT] = "product/cpu", [OKL_FAMILY_WINDOW] = "window/cpu",
    [OKL_FAMILY_UNEVEN] = "uneven/cpu",   [OKL_FAMILY_SCATTER] = "scatter/cpu",
    [OKL_FAMILY_SCAN] = "scan/cpu",       [OKL_FAMILY_ATTENTION] = "attention/cpu"};

/* The copy is a borrowed tensor, since the graph's scratch has no id by the time of a replay. */
static const okl_tensor *borrow(const okl_tensor *t, okl_tensor *copy) {
    if (!t) return NULL;
    *copy = *t;
    copy->id = 0;
    return copy;
}

typedef struct {
    okl_job job;
    okl_step step;
    okl_tensor tensors[];
} kept_job;

static okl_status run_job(okl_context *ctx, const void *data) {
    const okl_job *job = &((const kept_job *)data)->job;
    return okl__families[job->step->family]->run_on_cpu(ctx, job);
}

static okl_status keep_job(const okl_call_state *call, const okl_job *job) {
    const int given = call->job.tensor_count;
    const size_t bytes = (size_t)(given + job->tensor_count) * sizeof(okl_tensor);
    void *data;
    OKL_TRY(okl__keep_work(call->ctx, run_job, sizeof(kept_job) + bytes, &data));
    kept_job *kept = data;
    kept->job = *job;
    kept->step = *job->step; /* those of release 0.1 last only as long as the call */
    kept->job.step = &kept->step;
    okl_facts *facts = &kept->job.facts;
    for (int i = 0; i < given; i++) facts->given[i] = borrow(facts->given[i], &kept->tensors[i]);
    for (int i = 0; i < job->tensor_count; i++)
        facts->placed[i] = borrow(facts->placed[i], &kept->tensors[given + i]);
    return OKL_OK;
}

static okl_status run_now(okl_context *ctx, const okl_job *job) {
    atomic_fetch_add_explicit(&ctx->launches, 1, memory_order_relaxed);
    return okl__families[job->step->family]->run_on_cpu(ctx, job);
}

okl_status okl__run_or_keep(const okl_call_state *call, const okl_job *job) {
    okl_context *ctx = call->ctx;
    okl_status status;
    OKL_IN_SPAN(status, ctx, OKL_SPAN_KERNEL, cpu_loops[job->step->family], 0,
                okl__keeps(ctx) ? keep_job(call, job) : run_now(ctx, job));
    return status;
}

static okl_status run_move(okl_context *ctx, const void *data) {
    const okl_tensor *ends = data;
    return okl__move(ctx, &ends[0], &ends[1]);
}

static okl_status keep_move(okl_context *ctx, const okl_tensor *to, const okl_tensor *from) {
    void *data;
    OKL_TRY(okl__keep_work(ctx, run_move, 2 * sizeof(okl_tensor), &data));
    okl_tensor *ends = data;
    borrow(to, &ends[0]);
    borrow(from, &ends[1]);
    return OKL_OK;
}

okl_status okl__move_or_keep(okl_context *ctx, const okl_tensor *to, const okl_tensor *from) {
    if (!ctx->watched || ctx->target.dialect) return okl__move(ctx, to, from);
    okl_status status;
    OKL_IN_SPAN(status, ctx, OKL_SPAN_KERNEL, cpu_loops[OKL_FAMILY_MAP], 0,
                (okl__keeps(ctx) ? keep_move : okl__move)(ctx, to, from));
    return status;
}

okl_status okl__copy_aside(okl_context *ctx, const okl_tensor *to, const okl_tensor *from,
                           const char *cause) {
    okl_status status;
    OKL_IN_SPAN(status, ctx, OKL_SPAN_COPY, cause, okl__view_bytes(to),
                okl__move_or_keep(ctx, to, from));
    return status;
}

typedef struct {
    okl_sorting sorting;
    okl_tensor x, values, indices;
} kept_sort;

static okl_status run_sort(okl_context *ctx, const void *data) {
    return okl__sort_rows(ctx, &((const kept_sort *)data)->sorting);
}

static okl_status keep_sort(okl_context *ctx, const okl_sorting *s) {
    void *data;
    OKL_TRY(okl__keep_work(ctx, run_sort, sizeof(kept_sort), &data));
    kept_sort *kept = data;
    kept->sorting = *s;
    kept->sorting.x = borrow(s->x, &kept->x);
    kept->sorting.values = borrow(s->values, &kept->values);
    kept->sorting.indices = borrow(s->indices, &kept->indices);
    return OKL_OK;
}

okl_status okl__sort_or_keep(okl_context *ctx, const okl_sorting *s) {
    if (!ctx->watched || ctx->target.dialect) return okl__sort_rows(ctx, s);
    okl_status status;
    OKL_IN_SPAN(status, ctx, OKL_SPAN_KERNEL, "sort/cpu", 0,
                (okl__keeps(ctx) ? keep_sort : okl__sort_rows)(ctx, s));
    return status;
}
