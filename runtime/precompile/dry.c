#include "dry.h"

#include "base/error.h"
#include "device/context.h"
#include "kernel/launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    okl_noted *kernels;
    int64_t count, room;
    uint64_t used; /* of the addresses, which nothing ever follows */
} notes;

static okl_status open_dry(okl_context *ctx, int device, void *const *target) {
    (void)device;
    ctx->target = *(const okl_target *)*target;
    ctx->memory = UINT64_C(1) << 48;
    snprintf(ctx->name, sizeof ctx->name, "a %s target", ctx->target.dialect);
    return OKL_OK;
}

static void close_dry(okl_context *ctx) {
    free(((notes *)ctx->state)->kernels);
}

static okl_status note(okl_context *ctx, const void *request) {
    const okl_job *job = ((const okl_request *)request)->job;
    notes *all = ctx->state;
    if (all->count == all->room) {
        okl_noted *grown = realloc(all->kernels, (size_t)(2 * all->room + 64) * sizeof *grown);
        if (!grown) return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory for a list of kernels");
        all->kernels = grown;
        all->room = 2 * all->room + 64;
    }
    okl_noted *added = &all->kernels[all->count++];
    *added = (okl_noted){job->code, *job->step, job->out_count, job->tensor_count,
                         .variant = *((const okl_request *)request)->variant};
    memcpy(added->dtypes, job->facts.dtypes, (size_t)job->code->dtype_count);
    return OKL_OK;
}

static okl_status alloc(okl_context *ctx, size_t bytes, void **data) {
    notes *all = ctx->state;
    *data = (void *)(uintptr_t)(all->used + 512); /* NOLINT(performance-no-int-to-ptr) */
    all->used += (bytes / 512 + 1) * 512;
    return OKL_OK;
}

/* The rest does nothing. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
/* clang-format off */
static void release(okl_context *c, void *data) {}
static void unload(okl_context *c, okl_kernel *kernel) {}
static okl_status upload(okl_context *c, void *to, size_t at, const void *from, size_t n) { return OKL_OK; }
static okl_status download(okl_context *c, void *to, void *from, size_t at, size_t n) { return OKL_OK; }
static okl_status launch(okl_context *c, okl_kernel *kernel, const okl_launch *run) { return OKL_OK; }
static okl_status map_tensor(okl_context *c, const okl_boxes *boxes, okl_tensor_map *map) { return OKL_OK; }
static okl_status sync_dry(okl_context *c) { return OKL_OK; }
/* clang-format on */
/* NOLINTEND(misc-unused-parameters) */

static const okl_backend dry = {
    .name = "dry",
    .state_bytes = sizeof(notes),
    .open = open_dry,
    .close = close_dry,
    .alloc = alloc,
    .release = release,
    .upload = upload,
    .download = download,
    .launch = launch,
    .sync = sync_dry,
    .unload = unload,
    .map_tensor = map_tensor,
    .note = note,
};

okl_status okl__open_dry(okl_context **ctx, const okl_target *target) {
    void *const native = (void *)target;
    return okl__open_context(ctx, &dry, 0, &native);
}

const okl_noted *okl__noted(const okl_context *ctx, int64_t *count) {
    const notes *all = ctx->state;
    *count = all->count;
    return all->kernels;
}

char *okl__noted_source(const okl_context *ctx, const okl_noted *kernel) {
    okl_job job = {kernel->code, &kernel->step, kernel->out_count,
                   .tensor_count = kernel->tensor_count};
    memcpy(job.facts.dtypes, kernel->dtypes, sizeof kernel->dtypes);
    return okl__source(&(okl_request){&ctx->target, &job, &kernel->variant});
}
