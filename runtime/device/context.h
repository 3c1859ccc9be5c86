/* An open device. */
#pragma once

#include "backend.h"
#include "base/workers.h"

#include <stdatomic.h>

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
    bool inherited; /* this process is a fork of the one that opened the context */
    char name[128];
};

/* Fails unless `ctx` is open and usable in this process. It never reads a closed context. */
okl_status okl__check_context(okl_context *ctx);

/* As okl__check_context, but true for a lost or inherited device too, and sets no message. */
bool okl__is_open(const okl_context *ctx);

/* Whether launches are being recorded in a CUDA graph, not run. */
bool okl__capturing(okl_context *ctx);

/* For a call that will wait for the device `because`: fails in a capture, before it records. */
okl_status okl__may_wait(okl_context *ctx, const char *because);

/* From now on okl__check_context says that the device is lost. */
void okl__lose_device(okl_context *ctx);

/* Opens a context; `device` and `native` go to the back end's `open`. */
okl_status okl__open_context(okl_context **ctx, const okl_backend *backend, int device,
                             void *const *native);
