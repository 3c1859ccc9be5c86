/* Choosing the device to open. */
#include "devices.h"

#include "base/error.h"
#include "base/settings.h"
#include "device/context.h"

#include <stdio.h>
#include <string.h>

const okl_backend *const okl__backends[] = {&okl__cuda_backend, &okl__opencl_backend,
                                            &okl__cpu_backend, NULL};

const okl_cross_compiler *okl__find_architecture(const char *name, okl_target *target) {
    for (const okl_backend *const *backend = okl__backends; *backend; backend++)
        if ((*backend)->cross && (*backend)->cross->describe(name, target))
            return (*backend)->cross;
    return NULL;
}

static okl_status open_numbered(okl_context **ctx, const okl_backend *backend, int64_t device,
                                void *const *native) {
    const okl_devices *devices;
    OKL_TRY(okl__list_devices(backend, &devices));
    if (device < 0 || device >= devices->count)
        return OKL_FAIL(OKL_ERROR_NO_DEVICE, "there is no %s device of that number", backend->name);
    return okl__open_context(ctx, backend, (int)device, native);
}

static okl_status open_named(okl_context **ctx, const char *name) {
    const size_t length = strcspn(name, ":");
    const int64_t device = name[length] ? okl__parse_number(name + length + 1) : 0;
    for (int i = 0; okl__backends[i]; i++)
        if (strlen(okl__backends[i]->name) == length &&
            strncmp(okl__backends[i]->name, name, length) == 0)
            return open_numbered(ctx, okl__backends[i], device, NULL);
    return OKL_FAIL(OKL_ERROR_NO_DEVICE, "expected cuda, cuda:N, opencl, opencl:N or cpu");
}

static okl_status open_usable(okl_context **ctx, const okl_backend *backend, int device) {
    okl_context *opened;
    OKL_TRY(okl__open_context(&opened, backend, device, NULL));
    const okl_status status = backend->check_compiler ? backend->check_compiler(opened) : OKL_OK;
    if (status == OKL_OK)
        *ctx = opened;
    else
        okl_close(opened);
    return status;
}

static okl_status open_best(okl_context **ctx) {
    for (int i = 0; okl__backends[i]; i++) {
        const okl_devices *devices;
        if (okl__list_devices(okl__backends[i], &devices) != OKL_OK) {
            okl__log("passing over %s: %s", okl__backends[i]->name, okl_last_error());
            continue;
        }
        for (int device = 0; device < devices->count; device++) {
            if (!devices->items[device].gpu) continue;
            if (open_usable(ctx, okl__backends[i], device) == OKL_OK) return OKL_OK;
            okl__log("passing over %s:%d: %s", okl__backends[i]->name, device, okl_last_error());
        }
    }
    return okl__open_context(ctx, &okl__cpu_backend, 0, NULL);
}

/* Adds the devices that exist to the thread's message. */
static void name_devices(void) {
    char text[2048];
    size_t length = (size_t)snprintf(text, sizeof text, "%.1000s; devices here:", okl_last_error());
    for (int i = 0; okl__backends[i]; i++) {
        const okl_devices *devices;
        if (!okl__backends[i]->driver || okl__list_devices(okl__backends[i], &devices) != OKL_OK)
            continue;
        for (int device = 0; device < devices->count && length < sizeof text; device++)
            length += (size_t)snprintf(text + length, sizeof text - length, " %s:%d (%s),",
                                       okl__backends[i]->name, device, devices->items[device].name);
    }
    okl__set_error("%s cpu", text);
}

static okl_status explain(okl_status status, const char *name, const char *origin) {
    if (status == OKL_OK) return status;
    okl__set_error("cannot open '%.100s'%s: %s", name, origin, okl_last_error());
    if (status == OKL_ERROR_NO_DEVICE) name_devices();
    return status;
}

static okl_status clear(okl_context **ctx) {
    if (!ctx) return OKL_FAIL(OKL_ERROR_ARGUMENT, "the place for the new context is NULL");
    *ctx = NULL;
    return OKL_OK;
}

okl_status okl_open(okl_context **ctx, const char *device) {
    OKL_TRY(clear(ctx));
    if (device) return explain(open_named(ctx, device), device, "");
    const char *setting = okl__setting("OPKILN_DEVICE");
    if (!setting || !*setting) return open_best(ctx);
    return explain(open_named(ctx, setting), setting, " (from OPKILN_DEVICE)");
}

okl_status okl_open_cuda(okl_context **ctx, int device, void *stream) {
    OKL_TRY(clear(ctx));
    char name[24];
    snprintf(name, sizeof name, "cuda:%d", device);
    return explain(open_numbered(ctx, &okl__cuda_backend, device, &stream), name, "");
}

okl_status okl_open_opencl(okl_context **ctx, void *queue) {
    OKL_TRY(clear(ctx));
    if (!queue) return OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_open_opencl: the queue is NULL");
    return explain(open_numbered(ctx, &okl__opencl_backend, 0, &queue), "opencl",
                   " on the app's queue");
}
