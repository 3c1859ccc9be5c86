/* What the files of the CUDA back end share: devices and contexts. */
#pragma once

#include "cuda_api.h"
#include "device/context.h"

typedef struct {
    okl_cu_context context;
    int ordinal, device, arch, driver_version;
    bool owns_stream;
} okl_cuda_state;

extern okl_driver okl__cuda_driver;
extern const okl_cross_compiler okl__cuda_cross;

/* A typical GPU of an architecture, 90 for compute capability 9.0. It needs no driver. */
okl_target okl__cuda_target(int arch);

okl_status okl__cuda_open(okl_context *ctx, int ordinal, void *const *native);
void okl__cuda_close(okl_context *ctx);

/* Turns a driver's result into a status and a message. `doing` reads as "launching a kernel". */
okl_status okl__cuda_status(okl_context *ctx, unsigned result, const char *doing);

/* Makes the device's context current until okl__cuda_leave. Returns the driver's result. */
static inline unsigned okl__cuda_enter(const okl_context *ctx, bool *pushed) {
    const okl_cuda_state *state = ctx->state;
    okl_cu_context current = NULL;
    unsigned result = okl__cu.current_context(&current);
    *pushed = false;
    if (result || current == state->context) return result;
    result = okl__cu.push_context(state->context);
    *pushed = result == 0;
    return result;
}

static inline void okl__cuda_leave(bool pushed) {
    okl_cu_context popped;
    if (pushed) okl__cu.pop_context(&popped);
}
