/* The life of a context. */
#include "context.h"

#include "base/error.h"
#include "base/exit.h"
#include "base/float_mode.h"
#include "base/settings.h"
#include "kernels.h"
#include "pool.h"
#include "recording.h"
#include "trace.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Contexts lie in one table, so any pointer can be checked without following it. Entries are taken
 * in turn, so a stale pointer stays invalid for as long as possible. */
enum { MAX_CONTEXTS = 4096 };
enum { VACANT, CHANGING, USABLE, LOST, FORKED };

static okl_context contexts[MAX_CONTEXTS];
static _Atomic unsigned char states[MAX_CONTEXTS];
static _Atomic unsigned next_entry;

static int state_of(const okl_context *ctx) {
    const uintptr_t at = (uintptr_t)ctx - (uintptr_t)contexts;
    if (at >= sizeof contexts || at % sizeof *ctx) return VACANT;
    return states[at / sizeof *ctx];
}

static bool change_state(const okl_context *ctx, unsigned char from, unsigned char to) {
    return atomic_compare_exchange_strong(&states[ctx - contexts], &from, to);
}

bool okl__is_open(const okl_context *ctx) {
    return state_of(ctx) >= USABLE;
}

okl_status okl__check_context(okl_context *ctx) {
    switch (state_of(ctx)) {
    case USABLE:
        if (!ctx->ends_at_exit || !okl__is_exiting()) return OKL_OK;
        return OKL_FAIL(OKL_ERROR_DEVICE, "the process is exiting, and %s has shut down",
                        ctx->name);
    case LOST:
        return OKL_FAIL(OKL_ERROR_DEVICE, "%s: the device is lost after an earlier fault",
                        ctx->name);
    case FORKED:
        return OKL_FAIL(OKL_ERROR_DEVICE, "%s was opened before fork(), and a child cannot use it",
                        ctx->name);
    default:
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "the context is %s",
                        ctx ? "closed, or was never opened" : "NULL");
    }
}

bool okl__app_captures(okl_context *ctx) {
    return ctx->backend->capturing && ctx->backend->capturing(ctx);
}

bool okl__capturing(okl_context *ctx) {
    return okl__keeps(ctx) || okl__app_captures(ctx);
}

okl_status okl__may_wait(okl_context *ctx, const char *because) {
    if (ctx->recorder.graph)
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED,
                        "%s, so the call waits for the device and cannot be recorded in a graph",
                        because);
    if (!okl__app_captures(ctx)) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_UNSUPPORTED,
                    "%s, so the call waits for the device and cannot be captured in a CUDA graph",
                    because);
}

void okl__lose_device(okl_context *ctx) {
    change_state(ctx, USABLE, LOST);
}

static void enter_child(void) {
    okl__unlock_pools();
    for (int i = 0; i < MAX_CONTEXTS; i++) {
        if (states[i] < USABLE) continue;
        contexts[i].inherited = contexts[i].workers.inherited = true;
        pthread_mutex_init(&contexts[i].recorder.lock, NULL);
        if (contexts[i].tracer) okl__inherit_tracer(&contexts[i]);
        if (contexts[i].target.dialect) states[i] = FORKED;
    }
}

/* Threads will be running this code, so a plugin that has linked it in must stay loaded. */
static void settle_in(void) {
    pthread_atfork(okl__lock_pools, okl__unlock_pools, enter_child);
    Dl_info self;
    if (dladdr(contexts, &self))
        (void)dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
}

static okl_context *take_entry(void) {
    for (int tries = 0; tries < MAX_CONTEXTS; tries++) {
        okl_context *ctx = &contexts[next_entry++ % MAX_CONTEXTS];
        if (change_state(ctx, VACANT, CHANGING)) return memset(ctx, 0, sizeof *ctx);
    }
    return NULL;
}

static void take_down(okl_context *ctx) {
    okl__stop_workers(&ctx->workers);
    okl__close_graphs(ctx);
    okl__close_kernels(ctx);
    okl__close_pool(ctx);
    okl__close_tracer(ctx);
    if (ctx->backend->close && ctx->state) ctx->backend->close(ctx);
    free(ctx->state);
    change_state(ctx, CHANGING, VACANT);
}

okl_status okl__open_context(okl_context **ctx, const okl_backend *backend, int device,
                             void *const *native) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, settle_in);
    okl_context *made = take_entry();
    if (!made) return OKL_FAIL(OKL_ERROR_MEMORY, "%d contexts are open already", MAX_CONTEXTS);
    made->backend = backend;
    made->watched = okl__wants_trace(backend);
    pthread_mutex_init(&made->recorder.lock, NULL);
    made->workers.count = okl__thread_count();
    okl_float_mode mode;
    okl__enter_default_mode(&mode);
    made->state = calloc(1, backend->state_bytes + 1); /* as 0 may give NULL */
    okl_status status = made->state ? backend->open(made, device, native)
                                    : OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory");
    if (status == OKL_OK && made->watched) status = okl__open_tracer(made);
    okl__leave_default_mode(&mode);
    if (!made->target.warp) made->target.warp = 1;
    made->target.round_bytes = okl__number_setting("OPKILN_ROUND_BYTES", 1, INT64_C(1) << 40,
                                                   (made->target.gpu ? 384 : 32) << 20);
    if (status == OKL_OK) status = okl__open_pool(made);
    if (status == OKL_OK && made->target.dialect) status = okl__open_kernels(made);
    if (status != OKL_OK) {
        take_down(made);
        return status;
    }
    change_state(made, CHANGING, USABLE);
    okl__log("opened %s", made->name);
    *ctx = made;
    return OKL_OK;
}

void okl_close(okl_context *ctx) {
    if (!okl__is_open(ctx)) return;
    /* A child must not enter its parent's driver, and keeps the entry from being used again. */
    if (change_state(ctx, FORKED, CHANGING)) return;
    if (change_state(ctx, USABLE, CHANGING))
        (void)ctx->backend->sync(ctx);
    else if (!change_state(ctx, LOST, CHANGING))
        return;
    take_down(ctx);
}

okl_status okl_sync(okl_context *ctx) {
    OKL_TRY(okl__check_context(ctx));
    if (ctx->recorder.graph) return okl__may_wait(ctx, "okl_sync asks for finished work");
    return ctx->backend->sync(ctx);
}

okl_status okl_trim(okl_context *ctx) {
    OKL_TRY(okl__check_context(ctx));
    OKL_TRY(okl__may_wait(ctx, "okl_trim gives memory back"));
    return okl__trim_pool(ctx);
}

void *okl_native(okl_context *ctx) {
    return okl__is_open(ctx) ? ctx->native : NULL;
}

const char *okl_device_name(okl_context *ctx) {
    return okl__is_open(ctx) ? ctx->name : "none";
}

int64_t okl_stat(okl_context *ctx, const char *name) {
    if (!okl__is_open(ctx) || !name) return -1;
    const okl_usage usage = okl__pool_usage(ctx);
    const struct {
        const char *name;
        int64_t value;
    } stats[] = {
        {"compiled", ctx->compiled},
        {"cache_hits", ctx->cache_hits},
        {"launches", ctx->launches},
        {"fp64", ctx->target.fp64},
        {"subnormals", ctx->target.subnormals},
        {"exact_division", ctx->target.exact_division},
        {"bytes_in_use", (int64_t)usage.in_use},
        {"bytes_reserved", (int64_t)usage.reserved},
        {"peak_bytes", (int64_t)usage.peak},
    };
    for (size_t i = 0; i < sizeof stats / sizeof *stats; i++)
        if (strcmp(stats[i].name, name) == 0) return stats[i].value;
    return -1;
}
