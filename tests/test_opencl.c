/* The OpenCL back end beside an app's own queues and buffers. */
#include "backends/devices.h"
#include "backends/opencl/opencl.h"
#include "device/tensor.h"
#include "harness.h"
#include "support/probe.h"

#include <dlfcn.h>
#include <string.h>

#define ONLY_ON_OPENCL                                                                             \
    if (ctx->backend != &okl__opencl_backend) SKIP("not OpenCL");                                  \
    const okl_opencl_state *state = ctx->state

static okl_cl_mem sub_buffer(okl_cl_mem whole, size_t origin, size_t size) {
    enum { REGION = 0x1220 };
    okl_cl_mem (*create)(okl_cl_mem, uint64_t, unsigned, const void *, int *);
    void *symbol = dlsym(RTLD_DEFAULT, "clCreateSubBuffer");
    if (!symbol) symbol = dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clCreateSubBuffer");
    memcpy(&create, &symbol, sizeof symbol);
    return create(whole, 0, REGION, (size_t[]){origin, size}, NULL);
}

static okl_tensor wrap(okl_cl_mem buffer, size_t bytes) {
    return okl_wrap(ctx, buffer, bytes, OKL_U8, OKL_SHAPE((int64_t)bytes));
}

static bool overlaps(okl_tensor a, okl_tensor b) {
    okl_extent a_extent, b_extent;
    ASSERT_OK(okl__check_tensor(ctx, &a, &a_extent));
    ASSERT_OK(okl__check_tensor(ctx, &b, &b_extent));
    return okl__overlaps(&a, &a_extent, &b, &b_extent);
}

DEVICE_TEST(an_apps_queue_is_used_and_outlives_the_context) {
    ONLY_ON_OPENCL;
    okl_context *on;
    okl_cl_queue queue = okl__cl.create_queue(state->context, state->device, 0, NULL);
    ASSERT_OK(okl_open_opencl(&on, queue));
    ck_assert_ptr_eq(okl_native(on), queue);
    ck_assert_str_eq(okl_device_name(on), okl_device_name(ctx));
    EXPECT_OK(run_probe(on, (probe){1, 1, false}));
    okl_close(on);
    ck_assert(okl__cl.finish(queue) == 0 && okl__cl.release_queue(queue) == 0);

    queue = okl__cl.create_queue(state->context, state->device,
                                 OKL_CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (!queue) return;
    EXPECT_ERROR(okl_open_opencl(&on, queue), OKL_ERROR_ARGUMENT, "out-of-order");
    okl__cl.release_queue(queue);
}

DEVICE_TEST(sub_buffers_and_host_pointers_are_resolved) {
    ONLY_ON_OPENCL;
    static _Alignas(4096) char host[8192];
    for (int on_host = 0; on_host < 2; on_host++) {
        okl_cl_mem whole =
            okl__cl.create_buffer(state->context, on_host ? OKL_CL_MEM_USE_HOST_PTR : 0,
                                  sizeof host, on_host ? host : NULL, NULL);
        okl_cl_mem half = sub_buffer(whole, 4096, 4096);
        ck_assert(!overlaps(wrap(half, 4096), wrap(whole, 4096)));
        ck_assert(overlaps(wrap(half, 4096), wrap(whole, 4097)));
        ck_assert(overlaps(wrap(half, 1), okl_host(host + 4096, OKL_U8, 0, NULL)) == on_host);
        okl__cl.release_buffer(half);
        okl__cl.release_buffer(whole);
    }
}

DEVICE_TEST(short_and_foreign_buffers_are_refused) {
    ONLY_ON_OPENCL;
    okl_extent extent;
    okl_cl_mem buffer = okl__cl.create_buffer(state->context, 0, 100, NULL, NULL);
    okl_tensor t = wrap(buffer, 101);
    EXPECT_ERROR(okl__check_tensor(ctx, &t, &extent), OKL_ERROR_ARGUMENT, "101", "100");
    okl_context *other;
    ASSERT_OK(okl_open(&other, device));
    t = okl_wrap(other, buffer, 100, OKL_U8, 0, NULL);
    EXPECT_ERROR(okl__check_tensor(other, &t, &extent), OKL_ERROR_ARGUMENT,
                 "another OpenCL context");
    okl_close(other);
    okl__cl.release_buffer(buffer);
}

static int waits;

static int count_wait(okl_cl_queue queue) {
    (void)queue;
    return waits++, 0;
}

static okl_status refuse(okl_context *on, size_t bytes, void **data) {
    (void)on, (void)bytes, (void)data;
    return OKL_ERROR_MEMORY;
}

/* The app may be holding it back until this very call has returned. */
BACKEND_TEST(giving_way_does_not_wait_for_an_apps_queue) {
    if (strncmp(device, "opencl", 6) != 0) SKIP("not OpenCL");
    okl_context *on_apps, *needy;
    okl_tensor t;
    ASSERT_OK(okl_open(&ctx, device));
    ASSERT_OK(okl_open_opencl(&on_apps, okl_native(ctx)));
    ASSERT_OK(okl_alloc(on_apps, &t, OKL_U8, OKL_SHAPE(1)));
    ASSERT_OK(okl_free(&t));
    ASSERT_OK(okl_open(&needy, "cpu"));
    okl_backend full_up = *needy->backend;
    full_up.alloc = refuse;
    needy->backend = &full_up;
    const struct okl_opencl_api real = okl__cl;
    okl__cl.finish = count_wait;
    ck_assert_int_eq(okl_alloc(needy, &t, OKL_U8, OKL_SHAPE(1)), OKL_ERROR_MEMORY);
    okl__cl = real;
    ck_assert(waits == 0 && okl_stat(on_apps, "bytes_reserved") == 0);
    okl_close(needy);
    okl_close(on_apps);
    okl_close(ctx);
}
