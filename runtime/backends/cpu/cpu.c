/* The host as a device. Ops run as compiled C before their call returns, so this is only memory. */
#include "base/error.h"
#include "device/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

static okl_status open_cpu(okl_context *ctx, int device, void *const *native) {
    (void)device, (void)native;
    ctx->target = (okl_target){.units = ctx->workers.count,
                               .flat = true,
                               .fp64 = true,
                               .subnormals = true,
                               .exact_division = true};
    struct sysinfo host;
    ctx->memory = sysinfo(&host) == 0 ? ((uint64_t)host.totalram + host.totalswap) * host.mem_unit
                                      : UINT64_MAX;
    snprintf(ctx->name, sizeof ctx->name, "cpu (%d thread%s)", ctx->workers.count,
             ctx->workers.count == 1 ? "" : "s");
    return OKL_OK;
}

static okl_status alloc(okl_context *ctx, size_t bytes, void **data) {
    (void)ctx;
    const bool huge = bytes / HUGE_PAGE >= 2;
    if (posix_memalign(data, huge ? HUGE_PAGE : CACHE_LINE, bytes) != 0)
        return OKL_FAIL(OKL_ERROR_MEMORY, "out of memory");
    if (huge) madvise(*data, bytes, MADV_HUGEPAGE);
    return OKL_OK;
}

static void release(okl_context *ctx, void *data) {
    (void)ctx;
    free(data);
}

static okl_status upload(okl_context *ctx, void *data, size_t at, const void *host, size_t bytes) {
    (void)ctx;
    if (bytes) memmove((char *)data + at, host, bytes);
    return OKL_OK;
}

static okl_status download(okl_context *ctx, void *host, void *data, size_t at, size_t bytes) {
    (void)ctx;
    if (bytes) memmove(host, (char *)data + at, bytes);
    return OKL_OK;
}

static okl_status sync_cpu(okl_context *ctx) {
    (void)ctx;
    return OKL_OK;
}

const okl_backend okl__cpu_backend = {
    .name = "cpu",
    .open = open_cpu,
    .alloc = alloc,
    .release = release,
    .upload = upload,
    .download = download,
    .sync = sync_cpu,
};
