/* The OpenCL back end: devices and contexts. */
#include "backends/signals.h"
#include "base/error.h"
#include "opencl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 16, TEXT_BYTES = 1024 };
/* NVIDIA refuses a launch that takes all the local memory that it reports. */
enum { DRIVERS_LOCAL_BYTES = 128 };

/* -w, because PoCL prints a count of warnings to stderr. */
#define OPTIONS "-cl-std=CL1.2 -w"

struct okl_opencl_api okl__cl;

okl_status okl__opencl_status(int result, const char *doing) {
    if (result == 0) return OKL_OK;
    const bool memory = result == OKL_CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                        result == OKL_CL_OUT_OF_HOST_MEMORY || result == OKL_CL_INVALID_BUFFER_SIZE;
    return OKL_FAIL(memory ? OKL_ERROR_MEMORY : OKL_ERROR_DEVICE,
                    "OpenCL reported error %d%s while %s", result, memory ? " (out of memory)" : "",
                    doing);
}

typedef struct {
    char text[TEXT_BYTES];
} info_text;

static info_text platform_text(okl_cl_platform platform, unsigned name) {
    info_text info = {0};
    okl__cl.platform_info(platform, name, TEXT_BYTES - 1, info.text, NULL);
    return info;
}

static info_text device_text(okl_cl_device device, unsigned name) {
    info_text info = {0};
    okl__cl.device_info(device, name, TEXT_BYTES - 1, info.text, NULL);
    return info;
}

static int by_name(const void *a, const void *b) {
    return strcmp(platform_text(*(const okl_cl_platform *)a, OKL_CL_PLATFORM_NAME).text,
                  platform_text(*(const okl_cl_platform *)b, OKL_CL_PLATFORM_NAME).text);
}

static int index_of(const okl_devices *devices, okl_cl_device device) {
    for (int i = 0; i < devices->count; i++)
        if (devices->items[i].handle == device) return i;
    return -1;
}

static void add_devices(okl_devices *devices, okl_cl_platform platform, uint64_t type) {
    okl_cl_device found[OKL_MAX_DEVICES];
    unsigned count = 0;
    if (okl__cl.devices(platform, type, OKL_MAX_DEVICES, found, &count) != 0) return;
    for (unsigned i = 0; i < count && i < OKL_MAX_DEVICES && devices->count < OKL_MAX_DEVICES;
         i++) {
        if (index_of(devices, found[i]) >= 0) continue;
        struct okl_device *item = &devices->items[devices->count++];
        *item = (struct okl_device){.gpu = type == OKL_CL_DEVICE_TYPE_GPU, .handle = found[i]};
        memcpy(item->name, device_text(found[i], OKL_CL_DEVICE_NAME).text, sizeof item->name - 1);
    }
}

/* GPUs come first, then accelerators, then CPUs. Loaders order platforms as they please, so within
 * a kind they go by name. */
static okl_status start(okl_devices *devices) {
    static const char *const symbols[] = {OKL_OPENCL_SYMBOLS(OKL_AS_NAME) NULL};
    static const uint64_t types[] = {OKL_CL_DEVICE_TYPE_GPU, OKL_CL_DEVICE_TYPE_ACCELERATOR,
                                     OKL_CL_DEVICE_TYPE_CPU};
    /* What is linked or preloaded, as Oclgrind is, comes before the system's loader. */
    if (okl__load_library(NULL, symbols, &okl__cl) != OKL_OK &&
        okl__load_library("libOpenCL.so.1", symbols, &okl__cl) != OKL_OK)
        return OKL_FAIL(OKL_ERROR_NO_DEVICE, "the OpenCL loader is missing (%s)", okl_last_error());
    okl_cl_platform platforms[MAX_PLATFORMS];
    unsigned count = 0;
    if (okl__cl.platforms(MAX_PLATFORMS, platforms, &count) != 0 || count == 0)
        return OKL_FAIL(OKL_ERROR_NO_DEVICE, "no OpenCL driver is installed; PoCL is one for CPUs");
    if (count > MAX_PLATFORMS) count = MAX_PLATFORMS;
    qsort(platforms, count, sizeof(okl_cl_platform), by_name);
    for (size_t kind = 0; kind < sizeof types / sizeof *types; kind++)
        for (unsigned i = 0; i < count; i++) add_devices(devices, platforms[i], types[kind]);
    return devices->count ? OKL_OK
                          : OKL_FAIL(OKL_ERROR_NO_DEVICE, "no OpenCL driver offers a device");
}

okl_driver okl__opencl_driver = {"OpenCL", start, .lock = PTHREAD_MUTEX_INITIALIZER};

/* Asks about a device, and keeps the first failure. */
typedef struct {
    okl_cl_device device;
    int result;
} survey;

static void *ask(survey *s, unsigned name, size_t size, void *value) {
    if (!s->result) s->result = okl__cl.device_info(s->device, name, size, value, NULL);
    return value;
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type's name */
#define ASK(s, type, name) (*(type *)ask(s, name, sizeof(type), &(type){0}))

static int at_most(uint64_t value, uint64_t limit) {
    return (int)(value < limit ? value : limit);
}

static bool has_extension(survey *s, const char *name) {
    size_t size = 0;
    if (!s->result)
        s->result = okl__cl.device_info(s->device, OKL_CL_DEVICE_EXTENSIONS, 0, NULL, &size);
    char *extensions = calloc(size + 1, 1);
    if (!extensions) s->result = OKL_CL_OUT_OF_HOST_MEMORY;
    ask(s, OKL_CL_DEVICE_EXTENSIONS, size, extensions);
    const bool has = extensions && strstr(extensions, name);
    free(extensions);
    return has;
}

static int compute_capability(survey *s) {
    if (!has_extension(s, "cl_nv_device_attribute_query")) return 0;
    const unsigned major = ASK(s, unsigned, OKL_CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV);
    return (int)(10 * major + ASK(s, unsigned, OKL_CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
}

static void note_drivers_ways(okl_context *ctx, bool on_host, okl_cl_platform platform) {
    const info_text name = platform_text(platform, OKL_CL_PLATFORM_NAME);
    const bool pocl = !strcmp(name.text, "Portable Computing Language");
    /* Other drivers refuse a struct by value, as rusticl 22.3 does, or have every thread copy it
     * to memory of its own, as AMD's does. */
    if (!ctx->target.ptx && (ctx->target.gpu || !pocl)) ctx->target.param_bytes = 0;
    /* OpenCL promises nothing of a race, and a compiler may cut a wide access into words. */
    ctx->target.whole_bytes = ctx->target.ptx ? 16 : pocl || !on_host ? 4 : 0;
    ctx->ends_at_exit = on_host && !pocl;
}

static void survey_target(survey *s, okl_opencl_state *state, okl_target *target) {
    size_t item_sizes[16] = {0};
    ask(s, OKL_CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof item_sizes, item_sizes);
    const uint64_t floats = ASK(s, uint64_t, OKL_CL_DEVICE_SINGLE_FP_CONFIG);
    target->dialect = "opencl";
    okl__set_ptx(target, compute_capability(s));
    target->units = at_most(ASK(s, unsigned, OKL_CL_DEVICE_MAX_COMPUTE_UNITS), INT32_MAX);
    target->max_group = at_most(ASK(s, size_t, OKL_CL_DEVICE_MAX_WORK_GROUP_SIZE), item_sizes[0]);
    state->local_bytes = at_most(ASK(s, uint64_t, OKL_CL_DEVICE_LOCAL_MEM_SIZE), INT32_MAX);
    target->shared_bytes = state->local_bytes - DRIVERS_LOCAL_BYTES;
    /* Past 4 KB, what a driver reports may include space that it keeps for itself. */
    target->param_bytes = at_most(ASK(s, size_t, OKL_CL_DEVICE_MAX_PARAMETER_SIZE), 4096);
    const uint64_t type = ASK(s, uint64_t, OKL_CL_DEVICE_TYPE);
    /* A device with no vectors for one thread, such as llvmpipe, puts threads side by side. */
    target->gpu = type & OKL_CL_DEVICE_TYPE_GPU ||
                  ASK(s, unsigned, OKL_CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT) == 1;
    target->few_rounds = !strncmp(device_text(s->device, OKL_CL_DEVICE_NAME).text, "llvmpipe", 8);
    state->on_host = type & OKL_CL_DEVICE_TYPE_CPU;
    target->long_atomics = has_extension(s, "cl_khr_int64_base_atomics");
    target->fp64 = ASK(s, uint64_t, OKL_CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
    target->subnormals = floats & OKL_CL_FP_DENORM;
    target->exact_division = floats & OKL_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
}

/* A text that could not be read must not pass for another driver's. */
static okl_cache_target survey_cache_target(survey *s, okl_cl_platform platform,
                                            const char *options) {
    static const unsigned names[] = {OKL_CL_DEVICE_NAME, OKL_CL_DEVICE_VERSION,
                                     OKL_CL_DRIVER_VERSION};
    char text[5 * TEXT_BYTES] = "", *end = stpcpy(text, options);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        *end++ = '\n';
        end += strlen(ask(s, names[i], TEXT_BYTES - 1, end));
    }
    *end++ = '\n';
    if (!s->result)
        s->result =
            okl__cl.platform_info(platform, OKL_CL_PLATFORM_VERSION, TEXT_BYTES - 1, end, NULL);
    return okl__cache_target("opencl", text);
}

static okl_status describe(okl_context *ctx, okl_opencl_state *state, okl_cl_platform *platform) {
    survey s = {.device = state->device};
    survey_target(&s, state, &ctx->target);
    ctx->memory = ASK(&s, uint64_t, OKL_CL_DEVICE_GLOBAL_MEM_SIZE);
    ctx->largest_block = ASK(&s, uint64_t, OKL_CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    *platform = ASK(&s, okl_cl_platform, OKL_CL_DEVICE_PLATFORM);
    if (!s.result) note_drivers_ways(ctx, state->on_host, *platform);
    const bool little_endian = ASK(&s, unsigned, OKL_CL_DEVICE_ENDIAN_LITTLE);
    state->options =
        ctx->target.exact_division ? OPTIONS " -cl-fp32-correctly-rounded-divide-sqrt" : OPTIONS;
    ctx->cache_target = survey_cache_target(&s, *platform, state->options);
    OKL_TRY(okl__opencl_status(s.result, "describing the device"));
    if (!little_endian) return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "the device is big-endian");

    const info_text name = device_text(s.device, OKL_CL_DEVICE_NAME);
    const int index = index_of(&okl__opencl_driver.devices, s.device);
    if (index < 0) /* an app's sub-device has no number */
        snprintf(ctx->name, sizeof ctx->name, "opencl (%.95s)", name.text);
    else
        snprintf(ctx->name, sizeof ctx->name, "opencl:%d (%.95s)", index, name.text);
    return OKL_OK;
}

static okl_status adopt_queue(okl_context *ctx, okl_opencl_state *state, okl_cl_queue queue) {
    uint64_t properties = 0;
    okl_cl_context context = NULL;
    int result =
        okl__cl.queue_info(queue, OKL_CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    if (!result)
        result = okl__cl.queue_info(queue, OKL_CL_QUEUE_CONTEXT, sizeof(void *), &context, NULL);
    if (!result)
        result =
            okl__cl.queue_info(queue, OKL_CL_QUEUE_DEVICE, sizeof(void *), &state->device, NULL);
    OKL_TRY(okl__opencl_status(result, "looking at the queue"));
    if (properties & OKL_CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "the queue is out-of-order; an in-order one is needed");
    OKL_TRY(okl__opencl_status(okl__cl.retain_context(context), "retaining the context"));
    state->context = context;
    OKL_TRY(okl__opencl_status(okl__cl.retain_queue(queue), "retaining the queue"));
    ctx->native = queue;
    return OKL_OK;
}

static okl_status make_queue(okl_context *ctx, okl_opencl_state *state, okl_cl_platform platform) {
    const intptr_t properties[] = {OKL_CL_CONTEXT_PLATFORM, (intptr_t)platform, 0};
    const uint64_t how = ctx->watched ? OKL_CL_QUEUE_PROFILING_ENABLE : 0;
    int result = 0;
    okl_signal_guard guard;
    okl__guard_signals(&guard, true);
    state->context = okl__cl.create_context(properties, 1, &state->device, NULL, NULL, &result);
    if (!result) ctx->native = okl__cl.create_queue(state->context, state->device, how, &result);
    okl__restore_signals(&guard);
    state->owns_queue = true;
    return okl__opencl_status(result, "opening the device");
}

okl_status okl__opencl_open(okl_context *ctx, int index, void *const *native) {
    okl_opencl_state *state = ctx->state;
    state->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    state->device = okl__opencl_driver.devices.items[index].handle;
    if (native) OKL_TRY(adopt_queue(ctx, state, *native));
    okl_cl_platform platform;
    OKL_TRY(describe(ctx, state, &platform));
    return native ? OKL_OK : make_queue(ctx, state, platform);
}

void okl__opencl_close(okl_context *ctx) {
    okl_opencl_state *state = ctx->state;
    if (state->milestone) okl__cl.release_event(state->milestone);
    if (ctx->native) okl__cl.release_queue(ctx->native);
    if (state->context) okl__cl.release_context(state->context);
}
