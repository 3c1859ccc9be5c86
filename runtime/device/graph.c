/* The life of a graph, and its replay. */
#include "graph.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "blocks.h"
#include "trace.h"

#include <inttypes.h>
#include <stdlib.h>

okl_graph *okl__new_graph(okl_context *ctx) {
    okl_graph *graph = malloc(sizeof *graph);
    if (!graph) return NULL;
    *graph = (okl_graph){.context = ctx, .lock = PTHREAD_MUTEX_INITIALIZER};
    okl__lock_pools();
    LIST_INSERT_HEAD(&ctx->graphs, graph, in_context);
    okl__unlock_pools();
    return graph;
}

void okl__free_work(okl_work *work) {
    for (okl_work *next; work; work = next) {
        next = work->next;
        free(work);
    }
}

static void leave_context(okl_context *ctx, okl_graph *graph) {
    if (graph->native) ctx->backend->free_graph(ctx, graph->native);
    okl__empty_reserve(ctx, &graph->scratch, graph->captured);
    okl__lock_pools();
    LIST_REMOVE(graph, in_context);
    okl__unlock_pools();
    graph->context = NULL;
}

void okl_graph_free(okl_graph *graph) {
    if (!graph) return;
    /* A child must not enter its parent's driver. */
    okl_context *ctx = graph->context;
    if (ctx && !(ctx->inherited && ctx->target.dialect)) leave_context(ctx, graph);
    okl__free_work(graph->work);
    okl__free_batch(graph->spans);
    free(graph->uses);
    free(graph);
}

void okl__close_graphs(okl_context *ctx) {
    okl_graph_free(ctx->recorder.graph);
    while (!LIST_EMPTY(&ctx->graphs)) leave_context(ctx, LIST_FIRST(&ctx->graphs));
}

static okl_status check(const okl_graph *graph) {
    if (!graph) return OKL_FAIL(OKL_ERROR_ARGUMENT, "the graph is NULL");
    okl_context *ctx = graph->context;
    if (!ctx) return OKL_FAIL(OKL_ERROR_ARGUMENT, "the graph's context is closed");
    OKL_TRY(okl__check_context(ctx));
    if (ctx->recorder.graph)
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED,
                        "the context is recording, and one graph cannot hold another");
    for (const okl_use *use = graph->uses; use < graph->uses + graph->use_count; use++)
        if (use->id && !okl__find_block(use->id))
            return OKL_FAIL(OKL_ERROR_ARGUMENT,
                            "a tensor of the graph's call %" PRId64 " (%s) was freed", use->call,
                            use->name);
    return OKL_OK;
}

static okl_status run_timed(okl_context *ctx, const okl_work *work) {
    okl__enter_kept_kernel(ctx);
    const okl_status status = work->run(ctx, work->data);
    okl__leave_kept_kernel(ctx);
    return status;
}

static okl_status run(okl_graph *graph, bool timed) {
    okl_context *ctx = graph->context;
    atomic_fetch_add_explicit(&ctx->launches, graph->launches, memory_order_relaxed);
    /* The app's capture takes kernels, but not the launch of a graph. */
    const bool captured = okl__app_captures(ctx);
    graph->captured |= captured;
    if (graph->native && !captured) return ctx->backend->launch_graph(ctx, graph->native);
    for (const okl_work *work = graph->work; work; work = work->next)
        OKL_TRY(timed ? run_timed(ctx, work) : work->run(ctx, work->data));
    return OKL_OK;
}

okl_status okl_replay(okl_graph *graph) {
    okl_status status = check(graph);
    if (status == OKL_OK) {
        okl_float_mode mode;
        okl__enter_default_mode(&mode);
        pthread_mutex_lock(&graph->lock);
        okl_context *ctx = graph->context;
        status = run(graph, ctx->tracer && okl__open_replay(ctx, graph->spans, graph->launches));
        if (ctx->tracer) okl__close_span(ctx);
        pthread_mutex_unlock(&graph->lock);
        okl__leave_default_mode(&mode);
    }
    return status == OKL_OK ? OKL_OK : OKL_FAIL(status, "okl_replay: %s", okl_last_error());
}
