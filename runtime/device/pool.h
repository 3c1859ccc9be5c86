/* Device memory. A freed block is reused at once, which is safe because all of a context's work
 * runs in order on one stream or queue. */
#pragma once

#include <opkiln/core.h>
#include <sys/queue.h>

typedef struct {
    uint64_t in_use, peak; /* bytes that tensors asked for: now, and at most */
    uint64_t reserved;     /* bytes held from the driver */
} okl_usage;

okl_status okl__open_pool(okl_context *ctx);
void okl__close_pool(okl_context *ctx);
okl_usage okl__pool_usage(okl_context *ctx);

/* Gives the blocks that no tensor holds back to the driver, and waits until it has them. */
okl_status okl__trim_pool(okl_context *ctx);

/* Sets the `data` and `id` of a tensor whose `context` and `bytes` are set. */
okl_status okl__pool_take(okl_tensor *t);
/* Both fail unless the id, context, data and bytes of `t` are those of a live allocation. */
okl_status okl__pool_check(const okl_tensor *t);
okl_status okl__pool_give(const okl_tensor *t);

/* Blocks that no tensor holds, but that stay in use: the scratch memory of a graph. */
typedef LIST_HEAD(, okl_pool_block) okl_reserve;

/* As okl__pool_give and okl__pool_take. The second turns to the pool if no block here suits. */
okl_status okl__reserve(okl_reserve *reserve, const okl_tensor *t);
okl_status okl__take_reserved(okl_reserve *reserve, okl_tensor *t);
/* Blocks that a graph of the app's has `captured` are not reused. */
void okl__empty_reserve(okl_context *ctx, okl_reserve *reserve, bool captured);

/* Held across fork(), so that a child finds the pools whole. */
void okl__lock_pools(void);
void okl__unlock_pools(void);
