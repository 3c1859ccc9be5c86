/* The OpenCL back end: memory, and its table. */
#include "opencl.h"

#include "base/error.h"

static okl_status alloc(okl_context *ctx, size_t bytes, void **data) {
    okl_opencl_state *state = ctx->state;
    int result = 0;
    /* Unless told to, drivers look for the memory only at first use. That is too late for the pool
     * to make room, and PoCL then aborts if there is none. */
    const uint64_t flags = OKL_CL_MEM_READ_WRITE | (state->on_host ? OKL_CL_MEM_ALLOC_HOST_PTR : 0);
    pthread_mutex_lock(&state->lock);
    okl_cl_mem buffer = okl__cl.create_buffer(state->context, flags, bytes, NULL, &result);
    if (result == OKL_CL_OUT_OF_RESOURCES) result = OKL_CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (!result && !state->on_host) {
        result = okl__cl.migrate(ctx->native, 1, &buffer,
                                 OKL_CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL);
        if (result) okl__cl.release_buffer(buffer);
    }
    pthread_mutex_unlock(&state->lock);
    *data = buffer;
    return okl__opencl_status(result, "allocating");
}

static void release(okl_context *ctx, void *data) {
    okl_opencl_state *state = ctx->state;
    pthread_mutex_lock(&state->lock);
    okl__cl.release_buffer(data);
    pthread_mutex_unlock(&state->lock);
}

#define ASK(buffer, name, value)                                                                   \
    (okl__cl.buffer_info(buffer, name, sizeof(value), &(value), NULL) == 0)

static bool find_place(okl_cl_mem buffer, okl_place *place) {
    void *parent = NULL, *host = NULL;
    size_t offset = 0;
    uint64_t flags = 0;
    if (!ASK(buffer, OKL_CL_MEM_ASSOCIATED_MEMOBJECT, parent)) return false;
    if (parent && !ASK(buffer, OKL_CL_MEM_OFFSET, offset)) return false;
    okl_cl_mem whole = parent ? parent : buffer;
    if (!ASK(whole, OKL_CL_MEM_FLAGS, flags)) return false;
    if (flags & OKL_CL_MEM_USE_HOST_PTR && !ASK(whole, OKL_CL_MEM_HOST_PTR, host)) return false;
    *place = (okl_place){host ? NULL : whole, (uintptr_t)host + offset};
    return true;
}

static okl_status locate(okl_context *ctx, void *data, size_t bytes, okl_place *place) {
    const okl_opencl_state *state = ctx->state;
    unsigned type = 0;
    void *owner = NULL;
    size_t size = 0;
    if (!ASK(data, OKL_CL_MEM_TYPE, type) || type != OKL_CL_MEM_OBJECT_BUFFER ||
        !ASK(data, OKL_CL_MEM_CONTEXT, owner) || !ASK(data, OKL_CL_MEM_SIZE, size) ||
        !find_place(data, place))
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "its data is not an OpenCL buffer");
    if (owner != state->context)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "its buffer belongs to another OpenCL context");
    if (bytes > size)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "it claims %zu bytes of a buffer of %zu", bytes, size);
    return OKL_OK;
}

static okl_status upload(okl_context *ctx, void *data, size_t at, const void *host, size_t bytes) {
    if (!bytes) return OKL_OK;
    okl_opencl_state *state = ctx->state;
    pthread_mutex_lock(&state->lock);
    const int result = okl__cl.upload(ctx->native, data, true, at, bytes, host, 0, NULL, NULL);
    pthread_mutex_unlock(&state->lock);
    return okl__opencl_status(result, "copying to the device");
}

static okl_status download(okl_context *ctx, void *host, void *data, size_t at, size_t bytes) {
    if (!bytes) return OKL_OK;
    okl_opencl_state *state = ctx->state;
    pthread_mutex_lock(&state->lock);
    const int result = okl__cl.download(ctx->native, data, true, at, bytes, host, 0, NULL, NULL);
    pthread_mutex_unlock(&state->lock);
    return okl__opencl_status(result, "copying from the device");
}

static okl_status launch(okl_context *ctx, okl_kernel *kernel, const okl_launch *run) {
    return okl__opencl_launch(ctx, kernel, run, NULL);
}

static okl_status sync_queue(okl_context *ctx) {
    return okl__opencl_status(okl__cl.finish(ctx->native), "waiting for the device");
}

/* The app may be holding a queue of its own back. */
static void settle(okl_context *ctx) {
    if (((okl_opencl_state *)ctx->state)->owns_queue) okl__cl.finish(ctx->native);
}

const okl_backend okl__opencl_backend = {
    .name = "opencl",
    .state_bytes = sizeof(okl_opencl_state),
    .driver = &okl__opencl_driver,
    .open = okl__opencl_open,
    .close = okl__opencl_close,
    .alloc = alloc,
    .release = release,
    .locate = locate,
    .upload = upload,
    .download = download,
    .launch = launch,
    .sync = sync_queue,
    .compile = okl__opencl_compile,
    .load = okl__opencl_load,
    .unload = okl__opencl_unload,
    .fit = okl__opencl_fit,
    .settle = settle,
    .timer = &okl__opencl_timer,
};
