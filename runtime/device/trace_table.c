/* The table of a traced context. It puts spans around the back end's functions, and sends launches
 * through its timer. */
#include "tracer.h"

/* This thread's innermost span, if it is of that kind and what it starts now can be timed. */
static okl_span *to_time(okl_context *ctx, okl_span_kind kind) {
    const okl_lane *lane = okl__own_lane(ctx->tracer);
    if (!lane || lane->skipped || !lane->batch->wants_times || okl__app_captures(ctx)) return NULL;
    okl_span *span = &okl__spans(lane->batch)[lane->open];
    return span->kind == kind ? span : NULL;
}

static okl_status launch(okl_context *ctx, okl_kernel *kernel, const okl_launch *run) {
    okl_span *span = to_time(ctx, OKL_SPAN_KERNEL);
    if (!span) return ctx->tracer->backend->launch(ctx, kernel, run);
    const okl_status status = ctx->tracer->timer->launch(ctx, kernel, run, &span->ticket);
    span->has_ticket = status == OKL_OK;
    return status;
}

static okl_status launch_graph(okl_context *ctx, void *native) {
    okl_span *span = to_time(ctx, OKL_SPAN_REPLAY);
    if (!span) return ctx->tracer->backend->launch_graph(ctx, native);
    const okl_batch *batch = okl__own_lane(ctx->tracer)->batch;
    uint64_t ticket;
    const okl_status status =
        ctx->tracer->timer->launch_graph(ctx, native, (int)batch->kernels, &ticket);
    for (; status == OKL_OK && span < okl__spans(batch) + okl__span_count(batch); span++)
        if (span->kind == OKL_SPAN_KERNEL) span->ticket = ticket++, span->has_ticket = true;
    return status;
}

static okl_status fetch(okl_context *ctx, void *to, okl_context *other, const void *from,
                        size_t bytes) {
    okl__open_span(ctx, OKL_SPAN_TRANSFER, "between contexts", (int64_t)bytes);
    okl_span *span = to_time(ctx, OKL_SPAN_TRANSFER);
    const okl_status status =
        span ? ctx->tracer->timer->fetch(ctx, to, other, from, bytes, &span->ticket)
             : ctx->tracer->backend->fetch(ctx, to, other, from, bytes);
    if (span) span->has_ticket = status == OKL_OK;
    okl__close_span(ctx);
    return status;
}

static okl_status upload(okl_context *ctx, void *data, size_t at, const void *host, size_t bytes) {
    const okl_backend *real = ctx->tracer->backend;
    okl_status status;
    OKL_IN_SPAN(status, ctx, OKL_SPAN_TRANSFER, "upload", (int64_t)bytes,
                real->upload(ctx, data, at, host, bytes));
    return status;
}

static okl_status download(okl_context *ctx, void *host, void *data, size_t at, size_t bytes) {
    const okl_backend *real = ctx->tracer->backend;
    okl_status status;
    OKL_IN_SPAN(status, ctx, OKL_SPAN_TRANSFER, "download", (int64_t)bytes,
                real->download(ctx, host, data, at, bytes));
    return status;
}

static okl_status sync_device(okl_context *ctx) {
    const okl_backend *real = ctx->tracer->backend;
    okl_status status;
    OKL_IN_SPAN(status, ctx, OKL_SPAN_WAIT, "sync", 0, real->sync(ctx));
    return status;
}

void okl__fill_traced_table(okl_tracer *tracer) {
    okl_backend *table = &tracer->table;
    *table = *tracer->backend;
    if (!table->launch) return; /* the cpu has nothing to transfer or wait for */
    table->launch = launch;
    table->upload = upload;
    table->download = download;
    table->sync = sync_device;
    if (table->launch_graph) table->launch_graph = launch_graph;
    if (table->fetch) table->fetch = fetch;
}
