#include "pool.h"

#include "base/error.h"
#include "blocks.h"
#include "context.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

/* Sizes are multiples of 256 bytes with at most 6 significant bits, so rounding adds under 3.2% to
 * a large one. Each size has a bin, and a request may be met from the next few bins too. */
enum { UNIT = 256, STEP_BITS = 5, BIN_COUNT = 64 << STEP_BITS, NEARBY_BINS = 8 };
enum { SPARE_BYTES = 16 << 20 };

TAILQ_HEAD(block_queue, okl_pool_block);

struct okl_pool {
    okl_context *context;
    LIST_ENTRY(okl_pool) among_all;
    int visitors; /* threads that are taking its idle memory for another pool */
    okl_usage usage;
    uint64_t cached_bytes;
    struct block_queue held;   /* by tensors, or by graphs */
    struct block_queue cached; /* the longest unused first */
    LIST_HEAD(, okl_pool_block) bins[BIN_COUNT];
};

/* One lock for all pools, since they share the records. It is never held over a driver call. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t visit_ended = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, okl_pool) pools;

void okl__lock_pools(void) {
    pthread_mutex_lock(&lock);
}

void okl__unlock_pools(void) {
    pthread_mutex_unlock(&lock);
}

static int bin_for(size_t bytes, size_t *capacity) {
    const uint64_t last_unit = bytes ? (bytes - 1) / UNIT : 0;
    const int shift = 63 - __builtin_clzll(last_unit | 1U << STEP_BITS) - STEP_BITS;
    *capacity = (((last_unit >> shift) + 1) << shift) * UNIT;
    return (shift << STEP_BITS) + (int)(last_unit >> shift);
}

static void cache(struct okl_pool *pool, okl_pool_block *block) {
    size_t rounded;
    const int bin = bin_for(block->capacity, &rounded);
    LIST_INSERT_HEAD(&pool->bins[bin], block, in_bin);
    TAILQ_INSERT_TAIL(&pool->cached, block, in_pool);
    pool->cached_bytes += block->capacity;
}

static void uncache(struct okl_pool *pool, okl_pool_block *block) {
    LIST_REMOVE(block, in_bin);
    TAILQ_REMOVE(&pool->cached, block, in_pool);
    pool->cached_bytes -= block->capacity;
}

/* Takes a block that is on no list. The lock is let go of meanwhile. */
static void release(okl_context *ctx, okl_pool_block *block) {
    void *data = block->data;
    ctx->pool->usage.reserved -= block->capacity;
    okl__drop_block(block);
    okl__unlock_pools();
    ctx->backend->release(ctx, data);
    okl__lock_pools();
}

static void trim(okl_context *ctx, uint64_t limit) {
    while (ctx->pool->cached_bytes > limit) {
        okl_pool_block *oldest = TAILQ_FIRST(&ctx->pool->cached);
        uncache(ctx->pool, oldest);
        release(ctx, oldest);
    }
}

static uint64_t cache_limit(const okl_context *ctx) {
    const uint64_t useful = 2 * ctx->pool->usage.peak + SPARE_BYTES, fair = ctx->memory / 4;
    return useful < fair ? useful : fair;
}

static void hand_out(okl_pool_block *block, okl_tensor *t) {
    struct okl_pool *pool = t->context->pool;
    TAILQ_INSERT_TAIL(&pool->held, block, in_pool);
    pool->usage.in_use += t->bytes;
    if (pool->usage.in_use > pool->usage.peak) pool->usage.peak = pool->usage.in_use;
    block->context = t->context;
    block->bytes = t->bytes;
    block->era = t->context->recorder.era;
    t->data = block->data;
    t->id = okl__issue_id(block);
}

static bool take_cached(okl_tensor *t, int bin) {
    struct okl_pool *pool = t->context->pool;
    okl_pool_block *block = NULL;
    okl__lock_pools();
    for (int i = 0; i <= NEARBY_BINS && !block; i++) {
        block = LIST_FIRST(&pool->bins[bin + i]);
        if (block && block->capacity < t->bytes) block = NULL; /* it was not rounded up */
    }
    if (block) {
        uncache(pool, block);
        hand_out(block, t);
    }
    okl__unlock_pools();
    return block != NULL;
}

okl_status okl__trim_pool(okl_context *ctx) {
    okl__lock_pools();
    const bool any = ctx->pool->cached_bytes > 0;
    trim(ctx, 0);
    okl__unlock_pools();
    return any ? ctx->backend->sync(ctx) : OKL_OK; /* a driver keeps memory until its last use */
}

/* Contexts of different back ends may share a GPU or the host's memory, so all of them give way. */
static void trim_others(const okl_context *ctx) {
    okl__lock_pools();
    for (struct okl_pool *pool = LIST_FIRST(&pools); pool; pool = LIST_NEXT(pool, among_all)) {
        okl_context *other = pool->context;
        if (other == ctx || !pool->cached_bytes) continue;
        pool->visitors++;
        okl__unlock_pools();
        const bool may = okl__check_context(other) == OKL_OK && !okl__app_captures(other);
        okl__lock_pools();
        if (may) trim(other, 0);
        okl__unlock_pools();
        if (may && other->backend->settle) other->backend->settle(other);
        okl__lock_pools();
        pool->visitors--;
        pthread_cond_broadcast(&visit_ended);
    }
    okl__unlock_pools();
}

/* Rounding up is given up where it is in the way. */
static okl_status allocate(okl_context *ctx, size_t bytes, size_t *capacity, void **data) {
    /* A system that overcommits would promise more than it has, and kill the app later. */
    if (bytes > ctx->memory)
        return OKL_FAIL(OKL_ERROR_MEMORY, "out of memory: it has %" PRIu64 " in all", ctx->memory);
    const uint64_t largest = ctx->largest_block ? ctx->largest_block : ctx->memory;
    const size_t least = bytes ? bytes : *capacity;
    if (*capacity > largest) *capacity = least;
    okl_status status = ctx->backend->alloc(ctx, *capacity, data);
    for (int round = 0; round < 2 && status == OKL_ERROR_MEMORY; round++) {
        const bool may_wait = !okl__app_captures(ctx);
        if (may_wait && round == 0) OKL_TRY(okl__trim_pool(ctx));
        if (may_wait && round == 1) trim_others(ctx);
        status = ctx->backend->alloc(ctx, *capacity = least, data);
    }
    /* Some drivers grant more than they promise, so this is only said once they have refused. */
    if (status != OKL_ERROR_MEMORY || bytes <= largest) return status;
    return OKL_FAIL(status,
                    "its largest allocation is %" PRIu64 " bytes (CL_DEVICE_MAX_MEM_ALLOC_SIZE)",
                    largest);
}

/* With `room` for more than the tensor's bytes, if that can be had. */
static okl_status take(okl_tensor *t, size_t room) {
    okl_context *ctx = t->context;
    size_t capacity;
    if (take_cached(t, bin_for(room, &capacity))) return OKL_OK;

    void *data;
    const okl_status status = allocate(ctx, t->bytes, &capacity, &data);
    if (status != OKL_OK)
        return OKL_FAIL(status, "cannot allocate %zu bytes on %s, with %" PRIu64 " in use: %s",
                        t->bytes, ctx->name, okl__pool_usage(ctx).in_use, okl_last_error());
    okl__lock_pools();
    okl_pool_block *block = okl__new_block();
    if (block) {
        block->data = data;
        block->capacity = capacity;
        ctx->pool->usage.reserved += capacity;
        hand_out(block, t);
    }
    okl__unlock_pools();
    if (block) return OKL_OK;
    ctx->backend->release(ctx, data);
    return OKL_FAIL(OKL_ERROR_MEMORY, "no room to record another allocation");
}

okl_status okl__pool_take(okl_tensor *t) {
    return take(t, t->bytes);
}

static okl_status find(const okl_tensor *t, okl_pool_block **found) {
    okl_pool_block *block = *found = okl__find_block(t->id);
    if (!block) return OKL_FAIL(OKL_ERROR_ARGUMENT, "its memory was freed, or its context closed");
    if (block->context != t->context || block->data != t->data || block->bytes != t->bytes)
        return OKL_FAIL(OKL_ERROR_ARGUMENT,
                        "its data, bytes or context are not those of its allocation; change a "
                        "tensor through views");
    return OKL_OK;
}

okl_status okl__pool_check(const okl_tensor *t) {
    okl_pool_block *block;
    return find(t, &block);
}

static void take_back(okl_context *ctx, okl_pool_block *block, bool captured) {
    struct okl_pool *pool = ctx->pool;
    atomic_store_explicit(&block->id, 0, memory_order_relaxed);
    pool->usage.in_use -= block->bytes;
    if (captured) return; /* the graph will use it at each replay, so it is held until the end */
    TAILQ_REMOVE(&pool->held, block, in_pool);
    if (block->capacity > cache_limit(ctx) || !okl__has_ids_left(block)) {
        release(ctx, block);
        return;
    }
    cache(pool, block);
    trim(ctx, cache_limit(ctx));
}

okl_status okl__pool_give(const okl_tensor *t) {
    const bool captured = okl__app_captures(t->context);
    okl_pool_block *block;
    okl__lock_pools();
    const okl_status status = find(t, &block);
    if (status == OKL_OK) take_back(t->context, block, captured);
    okl__unlock_pools();
    return status;
}

okl_status okl__reserve(okl_reserve *reserve, const okl_tensor *t) {
    okl_pool_block *block;
    okl__lock_pools();
    const okl_status status = find(t, &block);
    if (status == OKL_OK) {
        atomic_store_explicit(&block->id, 0, memory_order_relaxed);
        LIST_INSERT_HEAD(reserve, block, in_bin);
    }
    okl__unlock_pools();
    return status;
}

/* The block may go to an output that outlives the graph, so it must not be far too large. Calls
 * that need ever more would leave a block behind at each size, so they get room to grow. */
okl_status okl__take_reserved(okl_reserve *reserve, okl_tensor *t) {
    struct okl_pool *pool = t->context->pool;
    okl_pool_block *best = NULL;
    int outgrown = 0;
    okl__lock_pools();
    for (okl_pool_block *block = LIST_FIRST(reserve); block; block = LIST_NEXT(block, in_bin)) {
        const bool fits = block->capacity >= t->bytes && block->capacity / 2 <= t->bytes + UNIT;
        if (fits && okl__has_ids_left(block) && (!best || block->capacity < best->capacity))
            best = block;
        outgrown += block->capacity < t->bytes && block->capacity >= t->bytes / 4;
    }
    if (best) {
        LIST_REMOVE(best, in_bin);
        TAILQ_REMOVE(&pool->held, best, in_pool);
        pool->usage.in_use -= best->bytes;
        hand_out(best, t);
    }
    okl__unlock_pools();
    return best ? OKL_OK : take(t, outgrown > 1 ? t->bytes + t->bytes / 2 : t->bytes);
}

void okl__empty_reserve(okl_context *ctx, okl_reserve *reserve, bool captured) {
    okl__lock_pools();
    for (okl_pool_block *block; (block = LIST_FIRST(reserve));) {
        LIST_REMOVE(block, in_bin);
        take_back(ctx, block, captured);
    }
    okl__unlock_pools();
}

okl_usage okl__pool_usage(okl_context *ctx) {
    okl__lock_pools();
    const okl_usage usage = ctx->pool->usage;
    okl__unlock_pools();
    return usage;
}

okl_status okl__open_pool(okl_context *ctx) {
    ctx->pool = calloc(1, sizeof *ctx->pool);
    if (!ctx->pool) return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory");
    TAILQ_INIT(&ctx->pool->held);
    TAILQ_INIT(&ctx->pool->cached);
    ctx->pool->context = ctx;
    okl__lock_pools();
    LIST_INSERT_HEAD(&pools, ctx->pool, among_all);
    okl__unlock_pools();
    return OKL_OK;
}

void okl__close_pool(okl_context *ctx) {
    if (!ctx->pool) return;
    okl__lock_pools();
    while (ctx->pool->visitors && !ctx->inherited) pthread_cond_wait(&visit_ended, &lock);
    LIST_REMOVE(ctx->pool, among_all);
    for (okl_pool_block *block; (block = TAILQ_FIRST(&ctx->pool->held));) {
        block->id = 0;
        TAILQ_REMOVE(&ctx->pool->held, block, in_pool);
        release(ctx, block);
    }
    trim(ctx, 0);
    okl__unlock_pools();
    free(ctx->pool);
}
