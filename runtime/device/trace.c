/* The callers' side of a trace: gathering spans in batches. */
#include "tracer.h"

#include "base/clock.h"
#include "base/integers.h"
#include "tensor.h"

#include <stdlib.h>
#include <unistd.h>

enum { FIRST_TRACK = 5000000 }; /* no thread has such an id */

static _Thread_local int thread_id;

static int this_thread(void) {
    return thread_id ? thread_id : (thread_id = gettid());
}

void okl__forget_thread(void) {
    thread_id = 0;
}

okl_lane *okl__own_lane(const okl_tracer *tracer) {
    const int self = this_thread();
    okl_lane *lane = tracer->lanes;
    while (lane && lane->thread != self) lane = lane->next;
    return lane;
}

/* The oldest free one, so that the others show only calls that did overlap. */
static okl_lane *take_lane(okl_tracer *tracer) {
    static _Atomic int tracks = FIRST_TRACK;
    for (;;) {
        okl_lane *oldest = NULL;
        for (okl_lane *lane = tracer->lanes; lane; lane = lane->next)
            if (!lane->thread) oldest = lane;
        if (!oldest) break;
        if (atomic_compare_exchange_strong(&oldest->thread, &(int){0}, this_thread()))
            return oldest;
    }
    okl_lane *made = malloc(sizeof *made);
    if (!made) return NULL;
    *made = (okl_lane){tracer->lanes, tracks++, .thread = this_thread()};
    while (!atomic_compare_exchange_weak(&tracer->lanes, &made->next, made)) continue;
    return made;
}

static okl_batch *new_batch(void) {
    okl_batch *batch = calloc(1, sizeof *batch);
    if (batch) okl__put_bytes(&batch->text, "", 1);
    return batch;
}

void okl__free_batch(okl_batch *batch) {
    if (!batch) return;
    free(batch->spans.data);
    free(batch->text.data);
    free(batch);
}

static okl_lane *begin_batch(okl_tracer *tracer) {
    const bool has_room = okl__has_room(tracer);
    okl_batch *batch = new_batch();
    okl_lane *lane = batch ? take_lane(tracer) : NULL;
    if (!lane) {
        okl__free_batch(batch);
        return NULL;
    }
    batch->lane = lane;
    batch->thread = this_thread();
    batch->lacks_room = !has_room;
    batch->wants_times = has_room && (tracer->timer || !tracer->context->target.dialect);
    lane->batch = batch;
    lane->open = -1;
    lane->skipped = 0;
    return lane;
}

static uint32_t keep_text(okl_batch *batch, const char *text) {
    const uint32_t at = (uint32_t)batch->text.size;
    okl__put_escaped(&batch->text, text);
    okl__put_bytes(&batch->text, "", 1);
    return at;
}

void okl__open_span(okl_context *ctx, okl_span_kind kind, const char *name, int64_t bytes) {
    okl_lane *lane = okl__own_lane(ctx->tracer);
    if (!lane && !(lane = begin_batch(ctx->tracer))) return;
    okl_batch *batch = lane->batch;
    const okl_span span = {kind, .parent = lane->open, .name = keep_text(batch, name),
                           .bytes = bytes, .began = okl__now()};
    okl__put_bytes(&batch->spans, &span, sizeof span);
    batch->kernels += kind == OKL_SPAN_KERNEL;
    if (batch->spans.failed)
        lane->skipped++;
    else
        lane->open = okl__span_count(batch) - 1;
}

/* This thread's innermost span, and its batch. */
static okl_span *innermost(const okl_context *ctx, okl_batch **batch) {
    const okl_lane *lane = okl__own_lane(ctx->tracer);
    if (!lane || lane->skipped) return NULL;
    *batch = lane->batch;
    return &okl__spans(*batch)[lane->open];
}

void okl__close_span(okl_context *ctx) {
    okl_lane *lane = okl__own_lane(ctx->tracer);
    if (!lane) return;
    if (lane->skipped) {
        lane->skipped--;
    } else {
        okl_span *span = &okl__spans(lane->batch)[lane->open];
        span->ended = okl__now();
        lane->open = span->parent;
    }
    if (lane->skipped || lane->open >= 0) return;
    okl__post_batch(ctx->tracer, lane->batch);
    lane->thread = 0;
}

void okl__trace_build(okl_context *ctx, const char *name, const char *entry, int64_t began) {
    okl__open_span(ctx, OKL_SPAN_COMPILE, name, 0);
    okl_batch *batch;
    okl_span *span = innermost(ctx, &batch);
    if (span) span->began = began, span->details = keep_text(batch, entry);
    okl__close_span(ctx);
}

int64_t okl__view_bytes(const okl_tensor *t) {
    if (!okl__has_elements(t)) return 0;
    int64_t count = 1, span = 1;
    for (int d = 0; d < t->rank; d++) {
        if (t->shape[d] == 1 || t->strides[d] == 0) continue;
        count *= t->shape[d];
        span += (t->shape[d] - 1) * okl__abs(t->strides[d]);
    }
    return okl__min(count, span) * (int64_t)okl_dtype_size(t->dtype);
}

void okl__trace_tensor(okl_context *ctx, const char *name, const okl_tensor *t, int64_t bytes) {
    okl_batch *batch;
    okl_span *span = innermost(ctx, &batch);
    if (!span || batch->text.failed) return;
    if (__builtin_add_overflow(span->bytes, bytes, &span->bytes)) span->bytes = INT64_MAX;
    if (!name) return;
    okl_buffer *text = &batch->text;
    if (span->details) {
        text->size--;
        okl__put_text(text, ", ");
    } else {
        span->details = (uint32_t)text->size;
    }
    okl__put_escaped(text, name);
    okl__put_text(text, ": ");
    okl__put_text(text, okl_dtype_name(t->dtype));
    okl__put_text(text, "[");
    for (int d = 0; d < t->rank; d++) {
        if (d) okl__put_text(text, ", ");
        okl__put_number(text, t->shape[d]);
    }
    okl__put_bytes(text, "]", 2);
}

void okl__trace_as_partial(okl_context *ctx) {
    okl_batch *batch;
    okl_span *span = innermost(ctx, &batch);
    if (span) span->partial = true;
}

/* The outermost spans of `from` go inside `parent`, and all of them begin `now`. */
static void copy_spans(okl_batch *to, const okl_batch *from, int parent, int64_t now) {
    const int first = okl__span_count(to);
    const uint32_t shift = (uint32_t)to->text.size;
    to->text.failed |= from->text.failed || from->spans.failed;
    okl__put_bytes(&to->text, from->text.data, from->text.size);
    okl__put_bytes(&to->spans, from->spans.data, from->spans.size);
    to->kernels += from->kernels;
    for (int i = first; i < okl__span_count(to); i++) {
        okl_span *span = &okl__spans(to)[i];
        span->parent = span->parent < 0 ? parent : span->parent + first;
        span->name += shift;
        if (span->details) span->details += shift;
        span->began = span->ended = now;
    }
}

void okl__close_call(okl_context *ctx, okl_status status, okl_batch **graph) {
    okl_batch *batch;
    okl_span *span = innermost(ctx, &batch);
    if (span && status == OKL_CALL_AGAIN) {
        batch->lane->thread = 0;
        okl__free_batch(batch);
        return;
    }
    if (span && graph) {
        if (status == OKL_OK && (*graph || (*graph = new_batch())))
            copy_spans(*graph, batch, -1, 0);
        span->recorded = true;
        batch->wants_times = false;
    }
    if (span) span->failed = status != OKL_OK;
    okl__close_span(ctx);
}

bool okl__open_replay(okl_context *ctx, const okl_batch *graph, int64_t launches) {
    okl__open_span(ctx, OKL_SPAN_REPLAY, "replay", 0);
    okl_batch *batch;
    const okl_span *span = innermost(ctx, &batch);
    if (!span) return false;
    batch->lacks_room |= launches > OKL_MOST_TIMED;
    batch->wants_times &= graph && graph->kernels == launches && !batch->lacks_room;
    if (!batch->wants_times || !graph) return false;
    batch->lane->listed = 0;
    copy_spans(batch, graph, 0, span->began);
    return batch->wants_times = !batch->spans.failed && !batch->text.failed;
}

void okl__enter_kept_kernel(okl_context *ctx) {
    okl_lane *lane = okl__own_lane(ctx->tracer);
    okl_span *spans = okl__spans(lane->batch);
    while (spans[++lane->listed].kind != OKL_SPAN_KERNEL) continue;
    lane->open = lane->listed;
    spans[lane->open].began = okl__now();
}

void okl__leave_kept_kernel(okl_context *ctx) {
    okl_lane *lane = okl__own_lane(ctx->tracer);
    okl__spans(lane->batch)[lane->open].ended = okl__now();
    lane->open = 0;
}
