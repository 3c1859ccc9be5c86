#include "fake_cuda.h"

#include "faults.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>

enum { STATIC_SHARED = 16, HEADER = 256 };

struct fake_cuda fake;
static unsigned capture_mode;
static char *latest_block;
static okl_cu_stream captured; /* the stream that opkiln itself is capturing, or NULL */
static char streams[64];
static unsigned stream_count;
static char second_context, marker_module;
static int64_t gpu_clock;

#define SECOND_CONTEXT ((okl_cu_context)&second_context)

#define MAY_FAIL                                                                                   \
    if (strikes(DRIVER, __func__)) return fake.failure
#define IN_CONTEXT EXPECT(current_gpu() >= 0, "%s: no context", __func__)
#define RELAXED EXPECT(capture_mode == OKL_CU_STREAM_CAPTURE_MODE_RELAXED, "%s: unsafe", __func__)
#define NOT_CAPTURING EXPECT(!fake.capturing, "%s: in a capture", __func__)
#define ANSWER(place, value)                                                                       \
    MAY_FAIL;                                                                                      \
    *(place) = (value);                                                                            \
    return 0

static int gpu_of(okl_cu_context context) {
    return context == FAKE_CONTEXT ? 0 : context == SECOND_CONTEXT ? 1 : -1;
}

static int current_gpu(void) {
    return fake.depth ? gpu_of(fake.stack[fake.depth - 1]) : -1;
}

static char *at(okl_cu_pointer pointer) {
    return (char *)(uintptr_t)pointer; /* NOLINT(performance-no-int-to-ptr) */
}

static unsigned version(int *value) {
    ANSWER(value, fake.version);
}

static unsigned error_name(unsigned result, const char **name) {
    (void)result;
    *name = "CUDA_ERROR_FAKE";
    return 0;
}

static unsigned get_device(int *handle, int ordinal) {
    ANSWER(handle, ordinal);
}

static unsigned device_attribute(int *value, unsigned name, int handle) {
    (void)handle;
    ANSWER(value, name == OKL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? fake.arch / 10
                  : name == OKL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? fake.arch % 10
                  : name == OKL_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
                      ? fake.most_shared
                      : 1024);
}

static unsigned device_memory(size_t *bytes, int handle) {
    (void)handle;
    ANSWER(bytes, 1 << 30);
}

static unsigned retain_context(okl_cu_context *context, int handle) {
    ANSWER(context, (fake.resources++, handle ? SECOND_CONTEXT : FAKE_CONTEXT));
}

static unsigned release_context(int handle) {
    (void)handle;
    fake.resources--;
    return 0;
}

static unsigned current_context(okl_cu_context *context) {
    ANSWER(context, fake.depth ? fake.stack[fake.depth - 1] : NULL);
}

static unsigned push_context(okl_cu_context context) {
    fake.pushes++;
    ANSWER(&fake.stack[fake.depth++], context);
}

static unsigned pop_context(okl_cu_context *context) {
    IN_CONTEXT;
    *context = fake.stack[--fake.depth];
    return 0;
}

static bool is_made(okl_cu_stream stream) {
    return (uintptr_t)stream - (uintptr_t)streams < sizeof streams;
}

static unsigned create_stream(okl_cu_stream *stream, unsigned flags) {
    IN_CONTEXT;
    EXPECT(flags == OKL_CU_STREAM_NON_BLOCKING, "a blocking stream");
    char *made = &streams[stream_count++ % sizeof streams];
    *made = (char)current_gpu();
    ANSWER(stream, (fake.resources++, (okl_cu_stream)made));
}

static unsigned destroy_stream(okl_cu_stream stream) {
    EXPECT(is_made(stream), "the app's stream was destroyed");
    EXPECT(stream != captured, "its capture has not ended");
    return release_context(0);
}

/* The handle of an app's stream stands for its context, too. */
static unsigned stream_context(okl_cu_stream stream, okl_cu_context *context) {
    IN_CONTEXT;
    ANSWER(context, stream && !is_made(stream) ? (okl_cu_context)stream : FAKE_CONTEXT);
}

static unsigned sync_stream(okl_cu_stream stream) {
    (void)stream;
    IN_CONTEXT, NOT_CAPTURING;
    ANSWER(&fake.waits, fake.waits + 1);
}

static unsigned note_order(char what, okl_cu_stream stream) {
    const size_t length = strlen(fake.order) % (sizeof fake.order - 2);
    const int gpu = is_made(stream) ? *(char *)stream : 0;
    EXPECT(gpu == current_gpu(), "%c: the stream is not of the current context", what);
    memcpy(fake.order + length, (char[]){what, (char)('0' + gpu), 0}, 3);
    return 0;
}

static unsigned create_event(okl_cu_event *event, unsigned flags) {
    IN_CONTEXT;
    EXPECT(flags == OKL_CU_EVENT_DISABLE_TIMING, "an event that is timed");
    ANSWER(event, (fake.resources++, (okl_cu_event)fake.stack[fake.depth - 1]));
}

static unsigned record_event(okl_cu_event event, okl_cu_stream stream) {
    NOT_CAPTURING;
    EXPECT(gpu_of((okl_cu_context)event) == current_gpu(), "the event is of another context");
    MAY_FAIL;
    return note_order('r', stream);
}

static unsigned wait_for_event(okl_cu_stream stream, okl_cu_event event, unsigned flags) {
    NOT_CAPTURING;
    EXPECT(event && !flags, "not an event");
    MAY_FAIL;
    return note_order('w', stream);
}

static unsigned destroy_event(okl_cu_event event) {
    EXPECT(event, "not an event");
    return release_context(0);
}

static unsigned can_access_peer(int *can, int from, int to) {
    EXPECT(from != to, "a GPU is not its own peer");
    ANSWER(can, fake.has_peers);
}

static unsigned enable_peer(okl_cu_context peer, unsigned flags) {
    IN_CONTEXT, RELAXED;
    EXPECT(fake.has_peers && gpu_of(peer) == 1 - current_gpu() && !flags, "not a peer");
    ANSWER(&fake.peers_enabled, fake.peers_enabled + 1);
}

static unsigned copy_peer(okl_cu_pointer to, okl_cu_context here, okl_cu_pointer from,
                          okl_cu_context there, size_t bytes, okl_cu_stream stream) {
    NOT_CAPTURING;
    EXPECT(gpu_of(here) == current_gpu() && gpu_of(there) >= 0, "the wrong contexts");
    MAY_FAIL;
    memcpy(at(to), at(from), bytes);
    gpu_clock += FAKE_NANOSECONDS;
    return note_order('c', stream);
}

static unsigned register_memory(void *memory, size_t bytes, unsigned flags) {
    IN_CONTEXT, RELAXED;
    EXPECT(memory && bytes && flags == OKL_CU_MEMHOSTREGISTER_DEVICEMAP, "it is not to be mapped");
    ANSWER(&fake.resources, fake.resources + 1);
}

static unsigned unregister_memory(void *memory) {
    IN_CONTEXT, RELAXED;
    EXPECT(memory, "it is NULL");
    return release_context(0);
}

static unsigned mapped_address(okl_cu_pointer *pointer, void *memory, unsigned flags) {
    (void)flags;
    ANSWER(pointer, (uintptr_t)memory);
}

static unsigned is_capturing(okl_cu_stream stream, unsigned *status) {
    (void)stream;
    IN_CONTEXT;
    ANSWER(status, fake.capturing);
}

static unsigned swap_capture_mode(unsigned *mode) {
    const unsigned old = capture_mode;
    capture_mode = *mode;
    *mode = old;
    return 0;
}

static unsigned alloc(okl_cu_pointer *pointer, size_t bytes) {
    IN_CONTEXT, RELAXED;
    MAY_FAIL;
    void *block = bytes > fake.free_bytes ? NULL : calloc(1, HEADER + bytes);
    if (!block) return OKL_CUDA_ERROR_OUT_OF_MEMORY;
    fake.free_bytes -= bytes;
    fake.resources++;
    latest_block = (char *)memcpy(block, &bytes, sizeof bytes) + HEADER;
    *pointer = (uintptr_t)latest_block;
    return 0;
}

static unsigned release(okl_cu_pointer pointer) {
    IN_CONTEXT, RELAXED;
    fake.free_bytes += *(size_t *)(at(pointer) - HEADER);
    free(at(pointer) - HEADER);
    return release_context(0);
}

/* Only the latest block is known. */
static unsigned pointer_attributes(unsigned count, unsigned *names, void **values,
                                   okl_cu_pointer pointer) {
    const size_t size = *(size_t *)(latest_block - HEADER);
    for (unsigned i = 0; i < count && pointer - (uintptr_t)latest_block < size; i++) {
        if (names[i] == OKL_CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)values[i] = OKL_CU_MEMORYTYPE_DEVICE;
        if (names[i] == OKL_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            *(okl_cu_pointer *)values[i] = (uintptr_t)latest_block;
        if (names[i] == OKL_CU_POINTER_ATTRIBUTE_RANGE_SIZE) *(size_t *)values[i] = size;
    }
    return 0;
}

static unsigned upload(okl_cu_pointer to, const void *from, size_t bytes, okl_cu_stream stream) {
    memcpy(at(to), from, bytes);
    return sync_stream(stream);
}

static unsigned download(void *to, okl_cu_pointer from, size_t bytes, okl_cu_stream stream) {
    memcpy(to, at(from), bytes);
    return sync_stream(stream);
}

static unsigned load_module(okl_cu_module *module, const void *image) {
    IN_CONTEXT, RELAXED;
    const bool is_marker = strncmp(image, ".version", 8) == 0;
    EXPECT(is_marker || memcmp(image, "\177ELF", 4) == 0, "the image is not a cubin");
    ANSWER(module, (fake.resources++, is_marker ? (void *)&marker_module : (void *)&fake));
}

static unsigned unload_module(okl_cu_module module) {
    IN_CONTEXT;
    EXPECT(module == (okl_cu_module)&fake || module == (okl_cu_module)&marker_module,
           "not a module");
    return release_context(0);
}

static unsigned function(okl_cu_function *found, okl_cu_module module, const char *name) {
    EXPECT(strcmp(name, "okl_kernel") == 0, "%s", name);
    ANSWER(found, (okl_cu_function)module);
}

static unsigned function_attribute(int *value, unsigned name, okl_cu_function kernel) {
    (void)name, (void)kernel;
    ANSWER(value, STATIC_SHARED);
}

static unsigned set_function_attribute(okl_cu_function kernel, unsigned name, int value) {
    (void)kernel;
    if (name != OKL_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return 0;
    EXPECT(value + STATIC_SHARED <= fake.most_shared, "more shared memory than there is");
    ANSWER(&fake.shared_limit, value);
}

static unsigned max_cluster(int *size, okl_cu_function kernel,
                            const struct CUlaunchConfig_st *config) {
    IN_CONTEXT;
    okl_cu_config asked;
    memcpy(&asked, config, sizeof asked);
    EXPECT(kernel && asked.block[0] && (int)asked.shared_bytes <= fake.shared_limit,
           "a bad question");
    fake.cluster_questions++;
    ANSWER(size, fake.max_cluster);
}

/* A launch of the marker in cuda_timer.c; with no `to`, of any other kernel. */
typedef struct {
    okl_cu_pointer to, from;
    uint32_t first, count, mask;
} marking;

static marking marked_nodes[64]; /* the first of the latest graph */
static int marked_count;

static void run_marking(const marking *m) {
    if (!m->to) gpu_clock += FAKE_NANOSECONDS;
    for (uint32_t i = 0; m->to && !fake.stalls && i <= m->count; i++) {
        _Atomic int64_t *to = (void *)at(m->to + 16 * (uint64_t)((m->first + i) & m->mask));
        const int64_t *from = (const void *)at(m->from + 16 * (uint64_t)i);
        for (int k = 0; k < 2; k++) to[k] = i < m->count ? from[k] : gpu_clock;
    }
}

static void queue_marking(okl_cu_stream stream, marking m) {
    if (!captured || stream != captured)
        run_marking(&m);
    else if (marked_count < COUNT(marked_nodes))
        marked_nodes[marked_count++] = m;
}

static unsigned launch(const struct CUlaunchConfig_st *config, okl_cu_function kernel,
                       void **params, void **extra) {
    IN_CONTEXT;
    MAY_FAIL;
    if (kernel == (okl_cu_function)&marker_module) {
        NOT_CAPTURING;
        queue_marking(((const okl_cu_config *)config)->stream,
                      (marking){*(okl_cu_pointer *)params[0], *(okl_cu_pointer *)params[1],
                                *(uint32_t *)params[2], *(uint32_t *)params[3],
                                *(uint32_t *)params[4]});
        fake.markers++;
        return 0;
    }
    memcpy(&fake.config, config, sizeof fake.config);
    queue_marking(fake.config.stream, (marking){0});
    memcpy(fake.attributes, fake.config.attributes,
           fake.config.attribute_count * sizeof *fake.attributes);
    for (int i = 0; i < 2; i++) memcpy(&fake.arguments[i], params[i], 8);
    EXPECT(kernel && !extra && (int)fake.config.shared_bytes <= fake.shared_limit, "a bad launch");
    EXPECT(fake.config.attribute_count < 2 || (int)fake.attributes[1].value[0] <= fake.max_cluster,
           "a cluster of %u", fake.attributes[1].value[0]);
    const bool is_node = captured && fake.config.stream == captured;
    fake.launches += !is_node;
    fake.nodes += is_node;
    fake.early_nodes += is_node && fake.config.attribute_count && fake.attributes[0].value[0];
    return 0;
}

static unsigned begin_capture(okl_cu_stream stream, unsigned mode) {
    IN_CONTEXT;
    EXPECT(is_made(stream) && mode == OKL_CU_STREAM_CAPTURE_MODE_RELAXED,
           "it would spoil the app's work");
    fake.nodes = fake.early_nodes = marked_count = 0;
    ANSWER(&captured, stream);
}

static unsigned end_capture(okl_cu_stream stream, okl_cu_graph *graph) {
    IN_CONTEXT;
    EXPECT(captured && stream == captured, "no capture has begun");
    captured = NULL;
    ANSWER(graph, (fake.resources++, (okl_cu_graph)&fake));
}

static unsigned destroy_graph(okl_cu_graph graph) {
    EXPECT(graph == (okl_cu_graph)&fake, "not a graph");
    return release_context(0);
}

static unsigned instantiate(okl_cu_executable *made, okl_cu_graph graph, unsigned long long flags) {
    IN_CONTEXT, RELAXED;
    EXPECT(graph == (okl_cu_graph)&fake && !flags, "not a graph");
    ANSWER(made, (fake.resources++, (okl_cu_executable)&fake));
}

static unsigned launch_graph(okl_cu_executable graph, okl_cu_stream stream) {
    IN_CONTEXT, NOT_CAPTURING;
    EXPECT(graph == (okl_cu_executable)&fake, "not an executable graph");
    fake.config.stream = stream;
    for (int i = 0; i < marked_count; i++) run_marking(&marked_nodes[i]);
    ANSWER(&fake.graph_launches, fake.graph_launches + 1);
}

static unsigned destroy_executable(okl_cu_executable graph) {
    IN_CONTEXT, RELAXED;
    EXPECT(graph == (okl_cu_executable)&fake, "not an executable graph");
    return release_context(0);
}

static unsigned map_tensor(struct CUtensorMap_st *map, unsigned type, uint32_t rank, void *address,
                           const uint64_t *sizes, const uint64_t *strides, const uint32_t *box,
                           const uint32_t *steps, unsigned interleave, unsigned swizzle,
                           unsigned promotion, unsigned fill) {
    (void)interleave, (void)swizzle, (void)promotion, (void)fill;
    IN_CONTEXT;
    MAY_FAIL;
    bool valid = (uintptr_t)map % 64 == 0 && (uintptr_t)address % 16 == 0 && rank <= 5 &&
                 box[0] << type <= 128;
    for (uint32_t d = 0; d < rank; d++)
        valid &= sizes[d] - 1 <= UINT32_MAX && box[d] - 1 < 256 && steps[d] == 1 &&
                 (d == 0 || (strides[d - 1] % 16 == 0 && strides[d - 1] >> 40 == 0));
    EXPECT(valid, "a bad tensor map");
    fake.maps++;
    return 0;
}

void add_fake_gpu(void) {
    okl__cuda_driver.devices.items[okl__cuda_driver.devices.count++] =
        (struct okl_device){.name = "Second fake", .gpu = true};
}

void install_fake_cuda(void) {
    gpu_clock = 1000000;
    fake = (struct fake_cuda){.arch = 90,
                              .version = 13000,
                              .max_cluster = 8,
                              .free_bytes = 1 << 20,
                              .most_shared = 100 << 10,
                              .shared_limit = 48 << 10};
    okl__cuda_driver.devices = (okl_devices){1, {{.name = "Fake", .gpu = true}}};
    okl__cu = (struct okl_cuda_api){
        .version = version,
        .error_name = error_name,
        .device = get_device,
        .device_attribute = device_attribute,
        .device_memory = device_memory,
        .retain_context = retain_context,
        .release_context = release_context,
        .current_context = current_context,
        .push_context = push_context,
        .pop_context = pop_context,
        .create_stream = create_stream,
        .destroy_stream = destroy_stream,
        .stream_context = stream_context,
        .sync_stream = sync_stream,
        .create_event = create_event,
        .record_event = record_event,
        .wait_for_event = wait_for_event,
        .destroy_event = destroy_event,
        .can_access_peer = can_access_peer,
        .enable_peer = enable_peer,
        .copy_peer = copy_peer,
        .register_memory = register_memory,
        .unregister_memory = unregister_memory,
        .mapped_address = mapped_address,
        .is_capturing = is_capturing,
        .swap_capture_mode = swap_capture_mode,
        .alloc = alloc,
        .release = release,
        .pointer_attributes = pointer_attributes,
        .upload = upload,
        .download = download,
        .load_module = load_module,
        .unload_module = unload_module,
        .function = function,
        .function_attribute = function_attribute,
        .set_function_attribute = set_function_attribute,
        .map_tensor = map_tensor,
        .max_cluster = max_cluster,
        .launch = launch,
        .begin_capture = begin_capture,
        .end_capture = end_capture,
        .destroy_graph = destroy_graph,
        .instantiate = instantiate,
        .launch_graph = launch_graph,
        .destroy_executable = destroy_executable,
    };
}
