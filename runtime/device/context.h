/* An open device. */
#pragma once

#include "backend.h"
#include "base/workers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

/* See recording.h. */
typedef struct {
    _Atomic(struct okl_graph *) graph; /* NULL unless the context is recording */
    _Atomic uint64_t era;              /* the number of recordings that have begun */
    pthread_mutex_t lock; /* held to change any of this, and over a call that is kept */
    int64_t calls;
    struct okl_work **end; /* of the graph's list */
    /* Of the call that is being kept. */
    const char *name;
    struct okl_work **first_work;
    size_t first_use;
} okl_recorder;

struct okl_context {
    const okl_backend *backend;
    okl_target target;
    _Atomic int64_t launches, compiled, cache_hits;

    /* Set by the back end. */
    void *state; /* the context allocates it */
    void *native;
    uint64_t memory;        /* of the device, in bytes */
    uint64_t largest_block; /* that its driver promises to allocate; 0 for no limit */
    bool ends_at_exit;      /* its driver may crash on work that comes late in exit() */
    okl_cache_target cache_target;

    struct okl_pool *pool;
    struct okl_kernels *kernels;
    okl_workers workers;
    okl_recorder recorder;
    struct okl_tracer *tracer; /* NULL unless it is traced; see trace.h */
    _Atomic bool watched; /* it records or is traced; the back end's `open` can see the latter */
    LIST_HEAD(, okl_graph) graphs; /* under the pools' lock */
    bool inherited;                /* this process is a fork of the one that opened the context */
    char name[128];
};

/* Fails unless `ctx` is open and usable in this process. It never reads a closed context. */
okl_status okl__check_context(okl_context *ctx);

/* As okl__check_context, but true for a lost or inherited device too, and sets no message. */
bool okl__is_open(const okl_context *ctx);

/* Whether the app is capturing the context's stream in a CUDA graph of its own. */
bool okl__app_captures(okl_context *ctx);
/* Whether this call's launches go into a graph, the app's or an okl_graph, and do not run. */
bool okl__capturing(okl_context *ctx);

/* For a call that will wait for the device `because`: fails in a capture or a recording. */
okl_status okl__may_wait(okl_context *ctx, const char *because);

/* From now on okl__check_context says that the device is lost. */
void okl__lose_device(okl_context *ctx);

/* Opens a context; `device` and `native` go to the back end's `open`. */
okl_status okl__open_context(okl_context **ctx, const okl_backend *backend, int device,
                             void *const *native);
