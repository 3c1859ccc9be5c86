#include "cuda_device.h"

#include "backends/signals.h"
#include "base/error.h"
#include "nvrtc.h"

#include <stdio.h>

enum { OLDEST_DRIVER = 12000, LARGE_PARAMS_DRIVER = 12010, LARGE_PARAMS_ARCH = 70 };
enum { SMALL_PARAM_BYTES = 4096, CLUSTER_ARCH = 90, PORTABLE_CLUSTER = 8 };

struct okl_cuda_api okl__cu;

static const char *name_of(unsigned result) {
    const char *name = NULL;
    return okl__cu.error_name(result, &name) == 0 && name ? name : "an unknown error";
}

static bool is_sticky(unsigned result) {
#define IS_RESULT(name, value) result == (value) ||
    return OKL_CUDA_STICKY_ERRORS(IS_RESULT) false;
#undef IS_RESULT
}

okl_status okl__cuda_status(okl_context *ctx, unsigned result, const char *doing) {
    if (result == 0) return OKL_OK;
    if (result == OKL_CUDA_ERROR_DEINITIALIZED)
        return OKL_FAIL(OKL_ERROR_DEVICE, "the process is exiting, and CUDA has shut down");
    const bool lost = is_sticky(result);
    if (lost) okl__lose_device(ctx);
    return OKL_FAIL(result == OKL_CUDA_ERROR_OUT_OF_MEMORY ? OKL_ERROR_MEMORY : OKL_ERROR_DEVICE,
                    "CUDA reported %s (%u) while %s%s", name_of(result), result, doing,
                    lost ? "; the device is lost until the process restarts" : "");
}

static okl_status start(okl_devices *devices) {
    static const char *const symbols[] = {OKL_CUDA_SYMBOLS(OKL_AS_NAME) NULL};
    if (okl__load_library("libcuda.so.1", symbols, &okl__cu) != OKL_OK)
        return OKL_FAIL(OKL_ERROR_NO_DEVICE, "the NVIDIA driver is missing (%s)", okl_last_error());
    int count = 0;
    unsigned result = okl__cu.init(0);
    if (!result) result = okl__cu.device_count(&count);
    for (int i = 0; !result && i < count && i < OKL_MAX_DEVICES; i++) {
        struct okl_device *item = &devices->items[devices->count++];
        int device;
        item->gpu = true;
        result = okl__cu.device(&device, i);
        if (!result) result = okl__cu.device_name(item->name, sizeof item->name - 1, device);
    }
    if (result || count < 1)
        return OKL_FAIL(OKL_ERROR_NO_DEVICE, "the NVIDIA driver offers no GPU (%s)",
                        name_of(result));
    return OKL_OK;
}

okl_driver okl__cuda_driver = {.title = "CUDA", .start = start, .lock = PTHREAD_MUTEX_INITIALIZER};

static int shared_kib(int arch) {
    if (arch < 80) return arch < 70 ? 48 : arch == 75 ? 64 : 96;
    if (arch == 80 || arch == 87) return 163;
    return arch >= 90 && arch < 120 ? 227 : 99;
}

okl_target okl__cuda_target(int arch) {
    const int units = arch < 80 ? 40 : arch < 90 ? 108 : 132;
    okl_target target = {.dialect = "cuda",
                         .units = units,
                         .max_group = 1024,
                         .max_cluster = arch >= CLUSTER_ARCH ? PORTABLE_CLUSTER : 0,
                         .shared_bytes = shared_kib(arch) << 10,
                         .param_bytes = arch >= LARGE_PARAMS_ARCH ? 32764 : SMALL_PARAM_BYTES,
                         .whole_bytes = 16,
                         .progress = true,
                         .long_atomics = true,
                         .gpu = true,
                         .flat = true,
                         .tensor_maps = arch == 90, /* later GPUs have no wgmma */
                         .fp64 = true,
                         .subnormals = true,
                         .exact_division = true};
    okl__set_ptx(&target, arch);
    return target;
}

static unsigned describe(okl_context *ctx, okl_cuda_state *state) {
    okl_target *target = &ctx->target;
    int major = 0, minor = 0, units = 0, max_group = 0, shared_bytes = 0;
    const struct {
        int *value;
        unsigned name;
    } facts[] = {
        {&major, OKL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {&minor, OKL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {&units, OKL_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {&max_group, OKL_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
        {&shared_bytes, OKL_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
    };
    size_t memory = 0;
    unsigned result = okl__cu.version(&state->driver_version);
    if (!result) result = okl__cu.device(&state->device, state->ordinal);
    if (!result) result = okl__cu.device_memory(&memory, state->device);
    for (size_t i = 0; !result && i < sizeof facts / sizeof *facts; i++)
        result = okl__cu.device_attribute(facts[i].value, facts[i].name, state->device);
    state->arch = 10 * major + minor;
    *target = okl__cuda_target(state->arch);
    target->units = units;
    target->max_group = max_group;
    if (shared_bytes) target->shared_bytes = shared_bytes; /* older GPUs have none to opt in to */
    if (state->driver_version < LARGE_PARAMS_DRIVER) target->param_bytes = SMALL_PARAM_BYTES;
    ctx->memory = memory;
    ctx->cache_target = okl__nvrtc_cache_target(state->arch);
    return result;
}

static okl_status make_stream(okl_context *ctx, okl_cuda_state *state) {
    okl_cu_stream stream;
    OKL_TRY(okl__cuda_status(ctx, okl__cu.create_stream(&stream, OKL_CU_STREAM_NON_BLOCKING),
                             "making a stream"));
    ctx->native = stream;
    state->owns_stream = true;
    return OKL_OK;
}

static okl_status adopt_stream(okl_context *ctx, const okl_cuda_state *state, void *stream) {
    if ((uintptr_t)stream == OKL_CU_STREAM_PER_THREAD)
        return OKL_FAIL(OKL_ERROR_ARGUMENT,
                        "CU_STREAM_PER_THREAD is another stream in each thread, "
                        "and a context needs one order; create a stream");
    okl_cu_context owner;
    OKL_TRY(okl__cuda_status(ctx, okl__cu.stream_context(stream, &owner), "looking at the stream"));
    if (owner != state->context)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "the stream is not of this device's primary context");
    ctx->native = stream;
    return OKL_OK;
}

okl_status okl__cuda_open(okl_context *ctx, int ordinal, void *const *native) {
    okl_cuda_state *state = ctx->state;
    state->ordinal = ordinal;
    snprintf(ctx->name, sizeof ctx->name, "cuda:%d (%s)", ordinal,
             okl__cuda_driver.devices.items[ordinal].name);
    OKL_TRY(okl__cuda_status(ctx, describe(ctx, state), "describing the device"));
    if (state->driver_version < OLDEST_DRIVER)
        return OKL_FAIL(OKL_ERROR_NO_DEVICE,
                        "the NVIDIA driver is for CUDA %d; 12 or later is needed",
                        state->driver_version / 1000);
    okl_cu_context context;
    okl_signal_guard guard;
    okl__guard_signals(&guard, true);
    const unsigned result = okl__cu.retain_context(&context, state->device);
    okl__restore_signals(&guard);
    OKL_TRY(okl__cuda_status(ctx, result, "opening the device"));
    state->context = context;
    bool pushed;
    OKL_TRY(okl__cuda_status(ctx, okl__cuda_enter(ctx, &pushed), "opening the device"));
    const okl_status status = native ? adopt_stream(ctx, state, *native) : make_stream(ctx, state);
    okl__cuda_leave(pushed);
    return status;
}

void okl__cuda_close(okl_context *ctx) {
    okl_cuda_state *state = ctx->state;
    bool pushed;
    if (state->owns_stream && okl__cuda_enter(ctx, &pushed) == 0) {
        okl__cu.destroy_stream(ctx->native);
        okl__cuda_leave(pushed);
    }
    if (state->context) okl__cu.release_context(state->device);
}
