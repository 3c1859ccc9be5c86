#include "recording.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "blocks.h"
#include "trace.h"

#include <stdlib.h>
#include <string.h>

_Thread_local okl_graph *okl__keeper;

okl_status okl_record(okl_context *ctx) {
    OKL_TRY(okl__check_context(ctx));
    okl_recorder *r = &ctx->recorder;
    okl_status status = OKL_OK;
    pthread_mutex_lock(&r->lock);
    okl_graph *graph = r->graph ? NULL : okl__new_graph(ctx);
    if (graph) {
        r->era++;
        r->calls = 0;
        r->end = &graph->work;
        ctx->watched = true;
        r->graph = graph;
    } else {
        status = r->graph ? OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_record: it is recording already")
                          : OKL_FAIL(OKL_ERROR_MEMORY, "okl_record: out of host memory");
    }
    pthread_mutex_unlock(&r->lock);
    return status;
}

static okl_status finish(okl_context *ctx, okl_graph *graph) {
    for (const okl_work *work = graph->work; work; work = work->next) graph->launches++;
    if (!graph->work || !ctx->backend->make_graph) return OKL_OK;
    okl_float_mode mode;
    okl__enter_default_mode(&mode);
    const okl_status status = ctx->backend->make_graph(ctx, graph->work, &graph->native);
    okl__leave_default_mode(&mode);
    return status;
}

okl_status okl_record_end(okl_context *ctx, okl_graph **graph) {
    if (graph) *graph = NULL;
    OKL_TRY(okl__check_context(ctx));
    if (!graph)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_record_end: the place for the graph is NULL");
    pthread_mutex_lock(&ctx->recorder.lock);
    okl_graph *made = atomic_exchange(&ctx->recorder.graph, NULL);
    ctx->watched = ctx->tracer != NULL;
    pthread_mutex_unlock(&ctx->recorder.lock);
    if (!made) return OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_record_end: the context is not recording");
    const okl_status status = finish(ctx, made);
    if (status == OKL_OK) {
        *graph = made;
        return OKL_OK;
    }
    okl_graph_free(made);
    return OKL_FAIL(status, "okl_record_end: %s", okl_last_error());
}

static bool begin_keeping(okl_context *ctx, const char *name) {
    okl_recorder *r = &ctx->recorder;
    pthread_mutex_lock(&r->lock);
    okl__keeper = r->graph;
    if (!okl__keeper) {
        pthread_mutex_unlock(&r->lock);
        return false;
    }
    r->name = name;
    r->first_work = r->end;
    r->first_use = okl__keeper->use_count;
    return true;
}

bool okl__begin_call(okl_context *ctx, const char *name) {
    if (!okl__is_open(ctx) || !ctx->watched) return false;
    if (ctx->tracer) okl__open_span(ctx, OKL_SPAN_CALL, name, 0);
    return (ctx->recorder.graph && begin_keeping(ctx, name)) || ctx->tracer;
}

void okl__end_call(okl_context *ctx, okl_status status) {
    if (ctx->tracer) okl__close_call(ctx, status, okl__keeper ? &okl__keeper->spans : NULL);
    if (!okl__keeper) return;
    okl_recorder *r = &ctx->recorder;
    if (status == OKL_OK) {
        r->calls++;
    } else {
        r->end = r->first_work;
        okl__free_work(*r->end);
        *r->end = NULL;
        okl__keeper->use_count = r->first_use;
    }
    okl__keeper = NULL;
    pthread_mutex_unlock(&r->lock);
}

static okl_status lack_of_memory(void) {
    return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory for the recording");
}

okl_status okl__keep_work(okl_context *ctx, okl_work_fn *run, size_t bytes, void **data) {
    okl_work *work = malloc(sizeof *work + bytes);
    if (!work) return lack_of_memory();
    work->next = NULL;
    work->run = run;
    *ctx->recorder.end = work;
    ctx->recorder.end = &work->next;
    *data = work->data;
    return OKL_OK;
}

/* Launches are kept without the words that they do not use, which are most of their bytes. */
typedef struct {
    okl_kernel *kernel;
    size_t bytes;
    char launch[];
} kept_launch;

okl_kernel *okl__kept_launch(const void *data, okl_launch *launch) {
    const kept_launch *kept = data;
    memcpy(launch, kept->launch, kept->bytes);
    return kept->kernel;
}

static okl_status run_launch(okl_context *ctx, const void *data) {
    okl_launch launch;
    okl_kernel *kernel = okl__kept_launch(data, &launch);
    return ctx->backend->launch(ctx, kernel, &launch);
}

okl_status okl__keep_launch(okl_context *ctx, okl_kernel *kernel, const okl_launch *launch) {
    const size_t bytes = offsetof(okl_launch, words) + (size_t)launch->word_count * 8;
    void *data;
    OKL_TRY(okl__keep_work(ctx, run_launch, sizeof(kept_launch) + bytes, &data));
    kept_launch *kept = data;
    kept->kernel = kernel;
    kept->bytes = bytes;
    memcpy(kept->launch, launch, bytes);
    return OKL_OK;
}

bool okl__is_settled(const okl_context *ctx, const okl_tensor *t) {
    if (!okl__keeps(ctx) || !t->id || !okl__keeper->work) return false;
    const okl_work *last = (const okl_work *)ctx->recorder.end; /* `next` is its first field */
    if (last->run != run_launch) return false;
    okl_launch launch;
    okl__kept_launch(last->data, &launch);
    for (int i = 0; i < launch.buffer_count; i++)
        if ((uintptr_t)launch.buffers[i] - (uintptr_t)t->data < t->bytes) return false;
    return true;
}

/* A block says where it was last listed, which may have been in another graph. */
static okl_use *find_use(const okl_graph *graph, const okl_pool_block *block) {
    const bool listed = block->use < graph->use_count && graph->uses[block->use].id == block->id;
    return listed ? &graph->uses[block->use] : NULL;
}

static okl_status make_room_for_use(okl_graph *graph) {
    if (graph->use_count < graph->use_room) return OKL_OK;
    const size_t room = 2 * graph->use_room + 64;
    okl_use *grown = realloc(graph->uses, room * sizeof *grown);
    if (!grown) return lack_of_memory();
    graph->uses = grown;
    graph->use_room = room;
    return OKL_OK;
}

okl_status okl__keep_use(const okl_tensor *t) {
    okl_graph *graph = okl__keeper;
    okl_pool_block *block = okl__find_block(t->id);
    if (!block || find_use(graph, block)) return OKL_OK;
    OKL_TRY(make_room_for_use(graph));
    const okl_recorder *r = &t->context->recorder;
    block->use = graph->use_count++;
    graph->uses[block->use] = (okl_use){t->id, r->calls + 1, r->name};
    return OKL_OK;
}

/* A call writes all that it allocates before it reads any, so earlier calls' memory will do. */
okl_status okl__take_kept(okl_tensor *t) {
    OKL_TRY(make_room_for_use(okl__keeper));
    OKL_TRY(okl__take_reserved(&okl__keeper->scratch, t));
    return okl__keep_use(t);
}

/* What the graph uses, and was both allocated and freed in the recording, becomes its scratch. */
static okl_status give(okl_graph *graph, const okl_tensor *t) {
    OKL_TRY(okl__pool_check(t));
    const okl_pool_block *block = okl__find_block(t->id);
    const bool is_new = graph && block && block->era == t->context->recorder.era;
    okl_use *use = is_new ? find_use(graph, block) : NULL;
    if (!use) return okl__pool_give(t);
    use->id = 0;
    return okl__reserve(&graph->scratch, t);
}

okl_status okl__give_kept(const okl_tensor *t) {
    if (okl__keeper) return give(okl__keeper, t);
    okl_recorder *r = &t->context->recorder;
    pthread_mutex_lock(&r->lock);
    const okl_status status = give(r->graph, t);
    pthread_mutex_unlock(&r->lock);
    return status;
}
