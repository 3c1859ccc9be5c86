/* What OPKILN_TRACE needs of the rest of the runtime; docs/tracing.md describes the result.
 *
 * A thread opens and closes spans. Once it has closed the outermost, they go as one batch to the
 * context's writer, a thread that adds the device's times as they come. Nothing here fails a call
 * or waits for the device. Transfers and waits need no code: a traced context has a table of its
 * own, around its back end's. */
#pragma once

#include "context.h"

typedef enum {
    OKL_SPAN_CALL,
    OKL_SPAN_REPLAY,
    OKL_SPAN_KERNEL, /* one launch, or one piece of the cpu's work; a graph has one for each */
    OKL_SPAN_COPY,   /* that the app did not ask for; its name is the cause */
    OKL_SPAN_TRANSFER,
    OKL_SPAN_WAIT,
    OKL_SPAN_COMPILE
} okl_span_kind;

typedef struct okl_batch okl_batch;

/* Whether a context of this back end would be traced. */
bool okl__wants_trace(const okl_backend *backend);
/* After the back end's `open`, and before its `close`. */
okl_status okl__open_tracer(okl_context *ctx);
void okl__close_tracer(okl_context *ctx);
void okl__inherit_tracer(okl_context *ctx);

/* All the rest are for a context that has a tracer. They copy what they are given. */
void okl__open_span(okl_context *ctx, okl_span_kind kind, const char *name, int64_t bytes);
void okl__close_span(okl_context *ctx);
/* A span from then until now. `entry` is the kernel's name in the cache. */
void okl__trace_build(okl_context *ctx, const char *name, const char *entry, int64_t began);

/* As a call that succeeded ends: each tensor with the bytes that it moves of that, and whether
 * those are only upper bounds. A tensor with no `name` is not listed. */
void okl__trace_tensor(okl_context *ctx, const char *name, const okl_tensor *t, int64_t bytes);
void okl__trace_as_partial(okl_context *ctx);
/* The bytes of a view's distinct elements. */
int64_t okl__view_bytes(const okl_tensor *t);
/* Closes a call's span. If the call was kept, `graph` is where the graph holds its spans. */
void okl__close_call(okl_context *ctx, okl_status status, okl_batch **graph);
/* As that status, it leaves out a call that has done nothing, and will be made another way. */
#define OKL_CALL_AGAIN ((okl_status)0x101)

/* Opens a replay's span. If it says so, the next two go around each piece of work that is run by
 * itself. */
bool okl__open_replay(okl_context *ctx, const okl_batch *graph, int64_t launches);
void okl__enter_kept_kernel(okl_context *ctx);
void okl__leave_kept_kernel(okl_context *ctx);
void okl__free_batch(okl_batch *batch);

/* Sets `status` to that of `work`, which is a span if the context is traced. */
#define OKL_IN_SPAN(status, ctx, kind, name, bytes, work)                                          \
    do {                                                                                           \
        const bool spans = (ctx)->tracer != NULL;                                                  \
        if (spans) okl__open_span(ctx, kind, name, bytes);                                         \
        (status) = (work);                                                                         \
        if (spans) okl__close_span(ctx);                                                           \
    } while (0)
