/* Times kernels by the GPU's own clock. Events between them would end the overlap of one kernel's
 * start with the last one's end, on which small kernels live.
 *
 * A stamp is two readings: as a kernel starts, and once all before it have ended. So one kernel's
 * stamp also ends the one before, and only the last of a launch or a graph needs a marker after it.
 * Stamps go to a ring in host memory. Those of a graph cannot know their place there, so they go to
 * the device, and the marker moves them. */
#include "base/error.h"
#include "cuda_device.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { RING = 4 * OKL_MOST_TIMED, MARKER_GROUP = 256 };

typedef struct {
    _Atomic int64_t started, waited; /* 0 until they are written */
} stamp;

struct okl_cuda_timer {
    pthread_mutex_t lock; /* keeps work and its marker together, and the ring in their order */
    stamp *ring; /* not the driver's memory, which it takes away at exit or at the app's reset */
    _Atomic uint64_t used;
    okl_cu_pointer mapped, of_graph;
    okl_cu_module module;
    okl_cu_function marker;
};

/* to[(first + i) & mask] = i < count ? from[i] : its own stamp, for i up to count. It is PTX, which
 * the driver compiles, since there may be no NVRTC. */
#define MARKER(target, wait)                                                                       \
    ".version 7.8\n.target " target "\n.address_size 64\n"                                         \
    ".entry okl_kernel(.param .u64 to, .param .u64 from, .param .u32 first, .param .u32 count,\n"  \
    "                  .param .u32 mask) {\n"                                                      \
    "  .reg .pred p; .reg .u32 i, j, k; .reg .u64 at, started, waited;\n"                          \
    "  mov.u64 started, %globaltimer;\n" wait "  mov.u64 waited, %globaltimer;\n"                  \
    "  mov.u32 i, %tid.x; mov.u32 j, %ctaid.x; mov.u32 k, %ntid.x; mad.lo.u32 i, j, k, i;\n"       \
    "  ld.param.u32 k, [count]; setp.gt.u32 p, i, k; @p ret;\n"                                    \
    "  ld.param.u64 at, [from]; mad.wide.u32 at, i, 16, at; setp.lt.u32 p, i, k;\n"                \
    "  @p ld.volatile.global.v2.u64 {started, waited}, [at];\n"                                    \
    "  ld.param.u32 j, [first]; ld.param.u32 k, [mask]; add.u32 i, i, j; and.b32 i, i, k;\n"       \
    "  ld.param.u64 at, [to]; mad.wide.u32 at, i, 16, at;\n"                                       \
    "  st.global.v2.u64 [at], {started, waited};\n"                                                \
    "  ret;\n}\n"

static struct okl_cuda_timer *timer_of(const okl_context *ctx) {
    return ((okl_cuda_state *)ctx->state)->timer;
}

static unsigned mark(okl_context *ctx, okl_cu_stream stream, okl_cu_pointer to, uint32_t first,
                     uint32_t count) {
    struct okl_cuda_timer *timer = timer_of(ctx);
    uint32_t mask = RING - 1;
    void *params[] = {&to, &timer->of_graph, &first, &count, &mask};
    const okl_cu_config config = {.grid = {count / MARKER_GROUP + 1, 1, 1},
                                  .block = {count ? MARKER_GROUP : 1, 1, 1},
                                  .stream = stream};
    return okl__cuda_enqueue(ctx, config, 0, timer->marker, params);
}

unsigned okl__cuda_stamp(okl_context *ctx, okl_cu_stream stream, okl_cu_pointer place) {
    return mark(ctx, stream, place, 0, 0);
}

okl_cu_pointer okl__cuda_graph_stamp(const okl_context *ctx, int64_t node) {
    const struct okl_cuda_timer *timer = timer_of(ctx);
    return timer && node < OKL_MOST_TIMED ? timer->of_graph + (uint64_t)node * sizeof(stamp) : 0;
}

/* Takes the lock, and clears the stamps of `count` pieces of work and of their marker. */
static okl_cu_pointer begin(okl_context *ctx, int count, uint64_t *ticket) {
    struct okl_cuda_timer *timer = timer_of(ctx);
    pthread_mutex_lock(&timer->lock);
    *ticket = atomic_fetch_add(&timer->used, (uint64_t)count + 1);
    for (uint64_t i = *ticket; i <= *ticket + (uint64_t)count; i++)
        atomic_store_explicit(&timer->ring[i % RING].waited, 0, memory_order_release);
    return timer->mapped + *ticket % RING * sizeof(stamp);
}

/* The work is queued, so a marker that fails must not fail the call. Its times are then lost. */
static okl_status end(okl_context *ctx, okl_status status, uint64_t ticket, int count, int moved) {
    struct okl_cuda_timer *timer = timer_of(ctx);
    if (status == OKL_OK) {
        bool pushed;
        const uint32_t first = (uint32_t)(ticket + (uint64_t)(count - moved));
        if (okl__cuda_enter(ctx, &pushed) ||
            mark(ctx, ctx->native, timer->mapped, first, (uint32_t)moved))
            for (int i = 1; i <= count; i++) timer->ring[(ticket + (uint64_t)i) % RING].waited = -1;
        okl__cuda_leave(pushed);
    }
    pthread_mutex_unlock(&timer->lock);
    return status;
}

static okl_status launch(okl_context *ctx, okl_kernel *kernel, const okl_launch *run,
                         uint64_t *ticket) {
    const okl_status status = okl__cuda_launch(ctx, kernel, run, begin(ctx, 1, ticket));
    return end(ctx, status, *ticket, 1, 0);
}

static okl_status launch_graph(okl_context *ctx, void *native, int count, uint64_t *ticket) {
    begin(ctx, count, ticket);
    return end(ctx, okl__cuda_launch_graph(ctx, native), *ticket, count, count);
}

static okl_status fetch(okl_context *ctx, void *to, okl_context *other, const void *from,
                        size_t bytes, uint64_t *ticket) {
    const okl_status status = okl__cuda_fetch(ctx, to, other, from, bytes, begin(ctx, 1, ticket));
    return end(ctx, status, *ticket, 1, 0);
}

static okl_timing read_times(okl_context *ctx, uint64_t ticket, okl_times *times) {
    const struct okl_cuda_timer *timer = timer_of(ctx);
    const stamp *own = &timer->ring[ticket % RING];
    times->end = timer->ring[(ticket + 1) % RING].waited;
    times->start = own->waited;
    times->ready = own->started;
    if (times->end < 0 || timer->used - ticket > RING) return OKL_UNTIMED;
    return times->start && times->end ? OKL_TIMED : OKL_NOT_YET;
}

static void close_timer(okl_context *ctx) {
    struct okl_cuda_timer *timer = timer_of(ctx);
    okl_cuda_errand e;
    if (okl__cuda_begin_errand(ctx, &e) == 0) {
        if (timer->module) okl__cu.unload_module(timer->module);
        if (timer->of_graph) okl__cu.release(timer->of_graph);
        if (timer->mapped) okl__cu.unregister_memory(timer->ring);
    }
    okl__cuda_end_errand(&e);
    if (timer->ring != MAP_FAILED) munmap(timer->ring, RING * sizeof(stamp));
    free(timer);
    ((okl_cuda_state *)ctx->state)->timer = NULL;
}

static unsigned set_up(okl_context *ctx, struct okl_cuda_timer *timer) {
    static const char plain[] = MARKER("sm_50", ""),
                      early[] = MARKER("sm_90", "  griddepcontrol.launch_dependents;\n"
                                                "  griddepcontrol.wait;\n");
    timer->ring = mmap(NULL, RING * sizeof(stamp), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (timer->ring == MAP_FAILED) return OKL_CUDA_ERROR_OUT_OF_MEMORY;
    unsigned result = okl__cu.register_memory(timer->ring, RING * sizeof(stamp),
                                              OKL_CU_MEMHOSTREGISTER_DEVICEMAP);
    if (!result && (result = okl__cu.mapped_address(&timer->mapped, timer->ring, 0)))
        okl__cu.unregister_memory(timer->ring);
    if (!result) result = okl__cu.alloc(&timer->of_graph, OKL_MOST_TIMED * sizeof(stamp));
    if (!result)
        result = okl__cu.load_module(&timer->module,
                                     ctx->target.ptx < OKL_DEPENDENT_LAUNCH_ARCH ? plain : early);
    return result ? result : okl__cu.function(&timer->marker, timer->module, "okl_kernel");
}

static okl_status open_timer(okl_context *ctx) {
    okl_cuda_state *state = ctx->state;
    state->timer = malloc(sizeof *state->timer);
    if (!state->timer) return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory");
    *state->timer = (struct okl_cuda_timer){PTHREAD_MUTEX_INITIALIZER, .ring = MAP_FAILED};
    okl_cuda_errand e;
    unsigned result = okl__cuda_begin_errand(ctx, &e);
    if (!result) result = set_up(ctx, state->timer);
    okl__cuda_end_errand(&e);
    if (result) close_timer(ctx);
    /* A precompiled kernel makes no stamp, and gets a marker before it too. */
    const okl_nvrtc *nvrtc;
    ctx->target.stamps = !result && okl__cuda_find_nvrtc(ctx, &nvrtc) == OKL_OK;
    return okl__cuda_status(ctx, result, "setting up its timer");
}

const okl_timer okl__cuda_timer = {
    .open = open_timer,
    .launch = launch,
    .read = read_times,
    .close = close_timer,
    .launch_graph = launch_graph,
    .fetch = fetch,
};
