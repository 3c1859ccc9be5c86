/* What the files of the OpenCL back end share. */
#pragma once

#include "device/context.h"
#include "opencl_api.h"

#include <pthread.h>

typedef struct {
    okl_cl_device device;
    okl_cl_context context;
    const char *options;
    bool on_host;    /* the device is the host's processor */
    bool owns_queue; /* and so nothing of the app's holds it back */
    int local_bytes; /* as the driver reports it */
    /* Held over calls that make buffers or use the queue. The standard lets threads make them
     * together, but NVIDIA's driver crashes then. */
    pthread_mutex_t lock;
    _Atomic unsigned launches;
    _Atomic(okl_cl_event) milestone; /* of a recent launch */
} okl_opencl_state;

/* Turns a driver's result into a status and a message. `doing` reads as "launching a kernel". */
okl_status okl__opencl_status(int result, const char *doing);

extern okl_driver okl__opencl_driver;
okl_status okl__opencl_open(okl_context *ctx, int index, void *const *native);
void okl__opencl_close(okl_context *ctx);

okl_status okl__opencl_compile(okl_context *ctx, okl_kernel *kernel, const char *source,
                               okl_blob *image);
okl_status okl__opencl_load(okl_context *ctx, okl_kernel *kernel, okl_blob image);
void okl__opencl_unload(okl_context *ctx, okl_kernel *kernel);
okl_status okl__opencl_fit(okl_context *ctx, okl_kernel *kernel, const okl_launch *run,
                           okl_target *target);
/* Gives the launch's event, which the caller releases, unless `ticket` is NULL. */
okl_status okl__opencl_launch(okl_context *ctx, okl_kernel *kernel, const okl_launch *run,
                              uint64_t *ticket);

extern const okl_timer okl__opencl_timer;
