/* The CUDA back end: memory, kernels and launches. */
#include "base/error.h"
#include "cuda_device.h"
#include "device/graph.h"
#include "device/kernels.h"

enum { DEFAULT_SHARED_BYTES = 48 << 10 };
enum { DEPENDENT_CAPTURE_DRIVER = 12030 }; /* older graphs have no edges for such launches */

static bool stream_is_capturing(okl_context *ctx) {
    unsigned capture = 0;
    return okl__cu.is_capturing(ctx->native, &capture) == 0 && capture;
}

static bool capturing(okl_context *ctx) {
    bool pushed;
    const bool answer = okl__cuda_enter(ctx, &pushed) == 0 && stream_is_capturing(ctx);
    okl__cuda_leave(pushed);
    return answer;
}

static okl_status alloc(okl_context *ctx, size_t bytes, void **data) {
    okl_cuda_errand e;
    okl_cu_pointer pointer = 0;
    unsigned result = okl__cuda_begin_errand(ctx, &e);
    if (!result) result = okl__cu.alloc(&pointer, bytes);
    okl__cuda_end_errand(&e);
    *data = (void *)(uintptr_t)pointer; /* NOLINT(performance-no-int-to-ptr) */
    return okl__cuda_status(ctx, result, "allocating");
}

static void release(okl_context *ctx, void *data) {
    okl_cuda_errand e;
    if (okl__cuda_begin_errand(ctx, &e) == 0) {
        if (!stream_is_capturing(ctx)) okl__cu.sync_stream(ctx->native);
        okl__cu.release((uintptr_t)data);
    }
    okl__cuda_end_errand(&e);
}

/* A kernel that followed a bad pointer would cost the whole process its device. */
static const char *wrap_fault(okl_context *ctx, void *data, size_t bytes) {
    const okl_cuda_state *state = ctx->state;
    const okl_cu_pointer pointer = (uintptr_t)data;
    unsigned type = 0, managed = 0;
    int ordinal = 0;
    okl_cu_pointer start = 0;
    size_t size = 0;
    unsigned names[] = {OKL_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, OKL_CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        OKL_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        OKL_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        OKL_CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&type, &managed, &ordinal, &start, &size};
    bool pushed;
    /* Memory that a graph allocates does not exist yet while the graph is captured. */
    const bool known =
        okl__cuda_enter(ctx, &pushed) == 0 && !stream_is_capturing(ctx) &&
        okl__cu.pointer_attributes(sizeof names / sizeof *names, names, values, pointer) == 0;
    okl__cuda_leave(pushed);
    if (!known) return NULL;
    if (!type) return "okl_wrap: the pointer is not CUDA memory; okl_host takes host memory";
    if (type == OKL_CU_MEMORYTYPE_DEVICE && !managed && ordinal != state->ordinal)
        return "okl_wrap: the memory is on another GPU";
    if (pointer - start < size && bytes > size - (pointer - start))
        return "okl_wrap: the bytes reach past the end of the CUDA allocation";
    return NULL;
}

/* Enters the context for something that ends in a wait, which a graph cannot hold. */
static okl_status begin_wait(okl_context *ctx, bool *pushed) {
    OKL_TRY(okl__cuda_status(ctx, okl__cuda_enter(ctx, pushed), "entering its context"));
    if (!stream_is_capturing(ctx)) return OKL_OK;
    okl__cuda_leave(*pushed);
    return OKL_FAIL(OKL_ERROR_UNSUPPORTED,
                    "a call that waits for the device cannot be captured in a CUDA graph");
}

static okl_status end_wait(okl_context *ctx, bool pushed, unsigned result, const char *doing) {
    if (!result) result = okl__cu.sync_stream(ctx->native);
    okl__cuda_leave(pushed);
    return okl__cuda_status(ctx, result, doing);
}

static okl_status upload(okl_context *ctx, void *data, size_t at, const void *host, size_t bytes) {
    if (!bytes) return OKL_OK;
    bool pushed;
    OKL_TRY(begin_wait(ctx, &pushed));
    const unsigned result = okl__cu.upload((uintptr_t)data + at, host, bytes, ctx->native);
    return end_wait(ctx, pushed, result, "copying to the device");
}

static okl_status download(okl_context *ctx, void *host, void *data, size_t at, size_t bytes) {
    if (!bytes) return OKL_OK;
    bool pushed;
    OKL_TRY(begin_wait(ctx, &pushed));
    const unsigned result = okl__cu.download(host, (uintptr_t)data + at, bytes, ctx->native);
    return end_wait(ctx, pushed, result, "copying from the device");
}

static okl_status sync_stream(okl_context *ctx) {
    bool pushed;
    OKL_TRY(begin_wait(ctx, &pushed));
    return end_wait(ctx, pushed, 0, "waiting for the device");
}

static okl_status load(okl_context *ctx, okl_kernel *kernel, okl_blob image) {
    okl_cuda_errand e;
    okl_cu_module module = NULL;
    okl_cu_function function = NULL;
    unsigned result = okl__cuda_begin_errand(ctx, &e);
    if (!result) result = okl__cu.load_module(&module, image.data);
    if (!result) {
        result = okl__cu.function(&function, module, "okl_kernel");
        if (!result)
            result = okl__cu.function_attribute(&kernel->static_shared_bytes,
                                                OKL_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
        if (result) okl__cu.unload_module(module);
    }
    okl__cuda_end_errand(&e);
    kernel->module = module;
    kernel->function = function;
    return okl__cuda_status(ctx, result, "loading a kernel");
}

static void unload(okl_context *ctx, okl_kernel *kernel) {
    okl_cuda_errand e;
    if (okl__cuda_begin_errand(ctx, &e) == 0) okl__cu.unload_module(kernel->module);
    okl__cuda_end_errand(&e);
}

/* A driver runs no cubin from a later major version than its own. An NVRTC that lacks the GPU is as
 * good as none. */
okl_status okl__cuda_find_nvrtc(const okl_context *ctx, const okl_nvrtc **nvrtc) {
    const okl_cuda_state *state = ctx->state;
    const okl_status status = okl__find_nvrtc(state->arch, state->driver_version / 1000, nvrtc);
    return status == OKL_ERROR_UNSUPPORTED ? OKL_ERROR_NO_DEVICE : status;
}

static okl_status check_compiler(okl_context *ctx) {
    const okl_nvrtc *nvrtc;
    return okl__cache_content(&ctx->cache_target) != OKL_NO_ENTRIES
               ? OKL_OK
               : okl__cuda_find_nvrtc(ctx, &nvrtc);
}

static okl_status compile(okl_context *ctx, okl_kernel *kernel, const char *source,
                          okl_blob *image) {
    const okl_cuda_state *state = ctx->state;
    const okl_nvrtc *nvrtc;
    OKL_TRY(okl__cuda_find_nvrtc(ctx, &nvrtc));
    OKL_TRY(okl__nvrtc_compile(nvrtc, state->arch, source, image));
    return load(ctx, kernel, *image);
}

static unsigned allow_shared(const okl_context *ctx, okl_kernel *kernel, const okl_launch *run) {
    const int64_t bytes = (int64_t)run->shared_bytes + kernel->static_shared_bytes;
    if (bytes <= DEFAULT_SHARED_BYTES || kernel->has_all_shared) return 0;
    const unsigned result = okl__cu.set_function_attribute(
        kernel->function, OKL_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        ctx->target.shared_bytes - kernel->static_shared_bytes);
    if (!result) kernel->has_all_shared = true;
    return result;
}

static okl_cu_config config_of(const okl_context *ctx, const okl_launch *run) {
    return (okl_cu_config){.grid = {run->groups, 1, 1},
                           .block = {run->group_size, 1, 1},
                           .shared_bytes = run->shared_bytes,
                           .stream = ctx->native};
}

/* A small GPU, or a slice of one, may have no room for a kernel's usual cluster. */
static okl_status ask_cluster(okl_context *ctx, okl_kernel *kernel, const okl_launch *run) {
    const okl_cu_config config = config_of(ctx, run);
    okl_cuda_errand e;
    int most = 0;
    unsigned result = okl__cuda_begin_errand(ctx, &e);
    if (!result) result = allow_shared(ctx, kernel, run);
    if (!result)
        result =
            okl__cu.max_cluster(&most, kernel->function, (const struct CUlaunchConfig_st *)&config);
    okl__cuda_end_errand(&e);
    if (!result) kernel->max_cluster = most > 1 ? most : 1;
    return okl__cuda_status(ctx, result, "asking for the size of a cluster");
}

static okl_status check_arguments(const okl_context *ctx, const okl_launch *run) {
    if (okl__words_by_value(&ctx->target, run->buffer_count, run->word_count)) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_UNSUPPORTED,
                    "the kernel's arguments pass the %d bytes that this device and driver allow",
                    ctx->target.param_bytes);
}

static okl_status fit(okl_context *ctx, okl_kernel *kernel, const okl_launch *run,
                      okl_target *target) {
    OKL_TRY(check_arguments(ctx, run)); /* so that a recording never keeps such a launch */
    if (run->cluster < 2) return OKL_OK;
    if (!kernel->max_cluster) OKL_TRY(ask_cluster(ctx, kernel, run));
    return okl__lower(&target->max_cluster, run->cluster, kernel->max_cluster) ? OKL_PLAN_AGAIN
                                                                               : OKL_OK;
}

/* A stream other than the context's is one that make_graph is capturing. */
unsigned okl__cuda_enqueue(okl_context *ctx, okl_cu_config config, uint32_t cluster,
                           okl_cu_function function, void **params) {
    /* A kernel may start before the last has ended, since each begins with griddepcontrol.wait. */
    const okl_cuda_state *state = ctx->state;
    const bool early = state->driver_version >= DEPENDENT_CAPTURE_DRIVER ||
                       (config.stream == ctx->native && !stream_is_capturing(ctx));
    okl_cu_attribute attributes[] = {
        {OKL_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {early}},
        {OKL_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {cluster, 1, 1}},
    };
    config.attributes = attributes;
    config.attribute_count = ctx->target.ptx < OKL_DEPENDENT_LAUNCH_ARCH ? 0U : 1U + (cluster > 0);
    return okl__cu.launch((const struct CUlaunchConfig_st *)&config, function, params, NULL);
}

/* Only a kernel that makes stamps has the last parameter. */
static inline unsigned enqueue(okl_context *ctx, okl_cu_stream stream, const okl_kernel *kernel,
                               const okl_launch *run, okl_cu_pointer stamp) {
    void *params[OKL_MAX_BUFFERS + 2];
    for (int i = 0; i < run->buffer_count; i++) params[i] = (void *)&run->buffers[i];
    params[run->buffer_count] = (void *)run->words;
    params[run->buffer_count + 1] = &stamp;
    okl_cu_config config = config_of(ctx, run);
    config.stream = stream;
    const unsigned result = stamp && !ctx->target.stamps ? okl__cuda_stamp(ctx, stream, stamp) : 0;
    return result ? result : okl__cuda_enqueue(ctx, config, run->cluster, kernel->function, params);
}

okl_status okl__cuda_launch(okl_context *ctx, okl_kernel *kernel, const okl_launch *run,
                            okl_cu_pointer stamp) {
    OKL_TRY(check_arguments(ctx, run));
    bool pushed;
    unsigned result = okl__cuda_enter(ctx, &pushed);
    if (!result) result = allow_shared(ctx, kernel, run);
    if (!result) result = enqueue(ctx, ctx->native, kernel, run, stamp);
    okl__cuda_leave(pushed);
    return result ? okl__cuda_status(ctx, result, "launching a kernel") : OKL_OK;
}

static okl_status launch(okl_context *ctx, okl_kernel *kernel, const okl_launch *run) {
    return okl__cuda_launch(ctx, kernel, run, 0);
}

static okl_status fetch(okl_context *ctx, void *to, okl_context *other, const void *from,
                        size_t bytes) {
    return okl__cuda_fetch(ctx, to, other, from, bytes, 0);
}

static unsigned capture(okl_context *ctx, okl_cu_stream stream, const okl_work *work,
                        okl_cu_graph *graph) {
    unsigned result = okl__cu.begin_capture(stream, OKL_CU_STREAM_CAPTURE_MODE_RELAXED);
    if (result) return result;
    for (int64_t node = 0; work && !result; work = work->next, node++) {
        okl_launch run;
        okl_kernel *kernel = okl__kept_launch(work->data, &run);
        result = allow_shared(ctx, kernel, &run);
        if (!result) result = enqueue(ctx, stream, kernel, &run, okl__cuda_graph_stamp(ctx, node));
    }
    const unsigned ended = okl__cu.end_capture(stream, graph);
    return result ? result : ended;
}

/* It takes a stream of its own. The context's may be the legacy one, which cannot be captured, or
 * be getting work from other threads or from the app. */
static okl_status make_graph(okl_context *ctx, const okl_work *list, void **native) {
    okl_cuda_errand e;
    okl_cu_stream stream = NULL;
    okl_cu_graph graph = NULL;
    okl_cu_executable executable = NULL;
    unsigned result = okl__cuda_begin_errand(ctx, &e);
    if (!result) result = okl__cu.create_stream(&stream, OKL_CU_STREAM_NON_BLOCKING);
    if (!result) result = capture(ctx, stream, list, &graph);
    if (!result) result = okl__cu.instantiate(&executable, graph, 0);
    if (graph) okl__cu.destroy_graph(graph);
    if (stream) okl__cu.destroy_stream(stream);
    okl__cuda_end_errand(&e);
    if (!result) *native = executable;
    return okl__cuda_status(ctx, result, "making a graph");
}

okl_status okl__cuda_launch_graph(okl_context *ctx, void *native) {
    bool pushed;
    unsigned result = okl__cuda_enter(ctx, &pushed);
    if (!result) result = okl__cu.launch_graph(native, ctx->native);
    okl__cuda_leave(pushed);
    return okl__cuda_status(ctx, result, "launching a graph");
}

static void free_graph(okl_context *ctx, void *native) {
    okl_cuda_errand e;
    if (okl__cuda_begin_errand(ctx, &e) == 0) okl__cu.destroy_executable(native);
    okl__cuda_end_errand(&e);
}

static okl_status map_tensor(okl_context *ctx, const okl_boxes *boxes, okl_tensor_map *map) {
    static const uint32_t steps[] = {1, 1, 1, 1, 1};
    void *address = (void *)(uintptr_t)boxes->address; /* NOLINT(performance-no-int-to-ptr) */
    bool pushed;
    unsigned result = okl__cuda_enter(ctx, &pushed);
    if (!result)
        result = okl__cu.map_tensor(
            (struct CUtensorMap_st *)map,
            boxes->element_size == 1 ? OKL_CU_TENSOR_MAP_DATA_TYPE_UINT8
                                     : OKL_CU_TENSOR_MAP_DATA_TYPE_UINT16,
            sizeof steps / sizeof *steps, address, boxes->sizes, boxes->strides, boxes->box, steps,
            OKL_CU_TENSOR_MAP_INTERLEAVE_NONE, OKL_CU_TENSOR_MAP_SWIZZLE_128B,
            OKL_CU_TENSOR_MAP_L2_PROMOTION_L2_128B, OKL_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    okl__cuda_leave(pushed);
    return okl__cuda_status(ctx, result, "describing a tensor to TMA");
}

const okl_backend okl__cuda_backend = {
    .name = "cuda",
    .state_bytes = sizeof(okl_cuda_state),
    .driver = &okl__cuda_driver,
    .open = okl__cuda_open,
    .close = okl__cuda_close,
    .alloc = alloc,
    .release = release,
    .upload = upload,
    .download = download,
    .launch = launch,
    .sync = sync_stream,
    .compile = compile,
    .load = load,
    .unload = unload,
    .fit = fit,
    .check_compiler = check_compiler,
    .wrap_fault = wrap_fault,
    .capturing = capturing,
    .map_tensor = map_tensor,
    .make_graph = make_graph,
    .launch_graph = okl__cuda_launch_graph,
    .free_graph = free_graph,
    .fetch = fetch,
    .timer = &okl__cuda_timer,
    .cross = &okl__cuda_cross,
};
