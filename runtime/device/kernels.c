#include "kernels.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/exit.h"
#include "base/version.h"
#include "trace.h"

#include <stdlib.h>
#include <string.h>

enum { BUCKET_BITS = 12 };

/* Chains only grow, at their heads, so finding a kernel takes no lock. */
struct okl_kernels {
    _Atomic(okl_kernel *) buckets[1 << BUCKET_BITS];
};

static _Atomic(okl_kernel *) *bucket_of(okl_context *ctx, const okl_kernel_key *key) {
    uint64_t hash = 0;
    for (int i = 0; i < 3; i++)
        hash = (hash ^ hash >> 32 ^ key->words[i]) * UINT64_C(0x9E3779B97F4A7C15);
    return &ctx->kernels->buckets[hash >> (64 - BUCKET_BITS)];
}

static okl_kernel *find(okl_kernel *chain, const okl_kernel_key *key) {
    while (chain && memcmp(&chain->key, key, sizeof *key) != 0) chain = chain->next;
    return chain;
}

static okl_kernel *find_or_add(_Atomic(okl_kernel *) *bucket, const okl_kernel_key *key) {
    okl_kernel *head = *bucket, *added = NULL, *found;
    while (!(found = find(head, key))) {
        if (!added && !(added = malloc(sizeof *added))) return NULL;
        *added = (okl_kernel){.key = *key,
                              .next = head,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .entry = OKL_NO_CACHE_ENTRY};
        if (atomic_compare_exchange_strong(bucket, &head, added)) return added;
    }
    if (added) free(added);
    return found;
}

static okl_status compile(okl_context *ctx, okl_kernel *kernel, const char *source,
                          okl_blob *image) {
    if (okl__is_exiting())
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "its kernel is not compiled yet, and the process is "
                                               "exiting, so the compiler is gone");
    const okl_status status = ctx->backend->compile(ctx, kernel, source, image);
    okl__watch_for_exit();
    return status;
}

static bool load_cached(okl_context *ctx, okl_kernel *kernel) {
    okl_blob image;
    if (!okl__cache_read(&kernel->entry, &image)) return false;
    const bool loaded = ctx->backend->load(ctx, kernel, image) == OKL_OK;
    okl__watch_for_exit();
    free(image.data);
    if (loaded)
        ctx->cache_hits++;
    else
        okl__log("the driver refused %s: %s", kernel->entry.name, okl_last_error());
    return loaded;
}

static okl_status build(okl_context *ctx, okl_kernel *kernel, const char *source) {
    okl_cache_entry *entry = &kernel->entry;
    const int64_t began = ctx->tracer ? okl__now() : 0;
    okl__cache_open(entry, &ctx->cache_target, source);
    /* Whoever held the claim before may have written the entry meanwhile. */
    if (load_cached(ctx, kernel) || (okl__cache_claim(entry) && load_cached(ctx, kernel))) {
        okl__log("loaded %s", entry->name);
        if (ctx->tracer) okl__trace_build(ctx, "cache load", entry->name, began);
        okl__cache_close(entry);
        return OKL_OK;
    }
    okl_blob image = {0};
    const okl_status status = compile(ctx, kernel, source, &image);
    if (status == OKL_OK) {
        okl__log("compiled %s", entry->name);
        if (ctx->tracer) okl__trace_build(ctx, "compile", entry->name, began);
        ctx->compiled++;
    }
    if (status != OKL_OK || image.data || !okl__wants_image(kernel))
        okl__save_kernel(kernel, image);
    return status;
}

/* The thread's message says why there is no compiler. */
static void note_absence(const okl_context *ctx, okl_kernel *kernel) {
    const bool is_stale = okl__cache_content(&ctx->cache_target) == OKL_OTHERS_ENTRIES;
    okl__log("the cache lacks %s, and there is no compiler", kernel->entry.name);
    okl__set_error("its kernel is not in the cache%s (see 'opkiln precompile'): %s",
                   is_stale ? ", which another version of opkiln filled; precompile again with "
                              "this one, " OKL_VERSION_TEXT
                            : "",
                   okl_last_error());
    kernel->absence = strdup(okl_last_error());
}

static okl_status build_once(okl_context *ctx, okl_kernel *kernel, okl_source_fn *source,
                             const void *request) {
    okl_status status = OKL_OK;
    pthread_mutex_lock(&kernel->lock);
    if (kernel->absence) {
        status = OKL_FAIL(OKL_ERROR_NO_DEVICE, "%s", kernel->absence);
    } else if (!kernel->ready && ctx->backend->note) {
        status = ctx->backend->note(ctx, request);
        kernel->ready = status == OKL_OK;
    } else if (!kernel->ready) {
        char *text = source(request);
        status = text ? build(ctx, kernel, text)
                      : OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory for a kernel's source");
        free(text);
        if (status == OKL_ERROR_NO_DEVICE) note_absence(ctx, kernel);
        kernel->ready = status == OKL_OK;
    }
    pthread_mutex_unlock(&kernel->lock);
    return status;
}

okl_status okl__kernel(okl_context *ctx, okl_kernel_key key, okl_source_fn *source,
                       const void *request, okl_kernel **kernel) {
    okl_kernel *found = find_or_add(bucket_of(ctx, &key), &key);
    if (!found) return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory for a kernel");
    if (!found->ready) OKL_TRY(build_once(ctx, found, source, request));
    *kernel = found;
    return OKL_OK;
}

bool okl__wants_image(const okl_kernel *kernel) {
    return kernel->entry.draft >= 0;
}

void okl__save_kernel(okl_kernel *kernel, okl_blob image) {
    if (image.data) okl__cache_write(&kernel->entry, image);
    okl__cache_close(&kernel->entry);
    free(image.data);
}

okl_status okl__open_kernels(okl_context *ctx) {
    ctx->kernels = calloc(1, sizeof *ctx->kernels);
    return ctx->kernels ? OKL_OK : OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory");
}

void okl__close_kernels(okl_context *ctx) {
    for (int i = 0; ctx->kernels && i < 1 << BUCKET_BITS; i++) {
        for (okl_kernel *kernel = ctx->kernels->buckets[i], *next; kernel; kernel = next) {
            next = kernel->next;
            okl__cache_close(&kernel->entry);
            if (kernel->memo) ctx->backend->release(ctx, kernel->memo);
            if (kernel->ready) ctx->backend->unload(ctx, kernel);
            free(kernel->absence);
            free(kernel);
        }
    }
    free(ctx->kernels);
}
