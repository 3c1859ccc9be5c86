/* okl_precompile: lists the kernels on a dry context, then compiles them into the cache. */
#include <opkiln/precompile.h>

#include "backends/devices.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/version.h"
#include "device/cache_folder.h"
#include "device/context.h"
#include "dry.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    okl_context *dry;
    const okl_cross_compiler *compiler;
    const okl_precompile_options *options;
    const char *path;
    int folder;
    const okl_noted *kernels;
    int64_t total, done;
    pthread_mutex_t lock;
    _Atomic okl_status status; /* the first failure, and its message */
    char message[2048];
} batch;

static bool is_cached(const okl_cache_entry *entry) {
    okl_blob image;
    if (!okl__cache_read(entry, &image)) return false;
    free(image.data);
    return true;
}

static okl_status fill_entry(const batch *b, okl_cache_entry *entry, const char *source) {
    if (is_cached(entry) || (okl__cache_claim(entry) && is_cached(entry))) return OKL_OK;
    okl_blob image = {0};
    if (entry->draft >= 0) OKL_TRY(b->compiler->compile(&b->dry->target, source, &image));
    /* Another process may have taken the claim over, and written the entry itself. */
    const bool kept = (image.data && okl__cache_write(entry, image)) || is_cached(entry);
    free(image.data);
    if (kept) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_ARGUMENT, "cannot write in '%s': is it read-only, or the disk full?",
                    b->path);
}

static okl_status compile(const batch *b, const okl_noted *kernel) {
    char *source = okl__noted_source(b->dry, kernel);
    if (!source) return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory for a kernel's source");
    const okl_cache_target target = b->compiler->cache_target(&b->dry->target);
    okl_cache_entry entry;
    okl__cache_open_in(&entry, fcntl(b->folder, F_DUPFD_CLOEXEC, 0), &target, source);
    entry.uncapped = true;
    const okl_status status = fill_entry(b, &entry, source);
    okl__cache_close(&entry);
    free(source);
    if (status != OKL_ERROR_COMPILE) return status;
    return OKL_FAIL(status, "%s, %s loop: %s", kernel->code->name, kernel->variant.loop->name,
                    okl_last_error());
}

static void report(batch *b) {
    const okl_precompile_options *options = b->options;
    if (!options->progress || options->progress(options->user, b->done, b->total)) return;
    if (b->status != OKL_OK || b->done == b->total) return;
    b->status = OKL_ERROR_VALUE;
    snprintf(b->message, sizeof b->message, "stopped, as its progress function asked");
}

static void run_task(void *job, int64_t task) {
    batch *b = job;
    if (b->status != OKL_OK) return;
    const okl_status status = compile(b, &b->kernels[task]);
    pthread_mutex_lock(&b->lock);
    if (status == OKL_OK) {
        b->done++;
        report(b);
    } else if (b->status == OKL_OK) {
        b->status = status;
        snprintf(b->message, sizeof b->message, "%s", okl_last_error());
    }
    pthread_mutex_unlock(&b->lock);
}

static okl_status compile_noted(okl_context *dry, const okl_cross_compiler *compiler,
                                const okl_precompile_options *options) {
    OKL_TRY(compiler->check(&dry->target));
    char usual[PATH_MAX];
    if (!options->folder && !okl__cache_path(usual, sizeof usual))
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "the cache is turned off, and no folder is named");
    batch b = {dry, compiler, options, options->folder ? options->folder : usual,
               .lock = PTHREAD_MUTEX_INITIALIZER};
    /* A folder that is named is for shipping, perhaps to an app that runs as another user. */
    b.folder = okl__open_folder(b.path, options->folder ? 0755 : 0700);
    if (b.folder < 0)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "cannot use the folder '%s': %s", b.path,
                        okl__folder_fault(errno));
    b.kernels = okl__noted(dry, &b.total);
    report(&b);
    okl__parallel(&dry->workers, b.total, run_task, &b);
    /* Another version may have left every kernel that this one needs. */
    if (b.done) okl__stamp(b.folder, compiler->cache_target(&dry->target).label);
    okl__forget_tally(b.folder);
    close(b.folder);
    return b.status == OKL_OK ? OKL_OK : OKL_FAIL(b.status, "%s", b.message);
}

static okl_status check_ops(const okl_op *const *ops, int op_count) {
    if (!ops || op_count < 1) return OKL_FAIL(OKL_ERROR_ARGUMENT, "the list of ops is empty");
    for (int i = 0; i < op_count; i++) {
        if (!ops[i]) return OKL_FAIL(OKL_ERROR_ARGUMENT, "op %d of the list is NULL", i);
        OKL_TRY(okl__check_version("the list", ops[i]));
    }
    return OKL_OK;
}

static okl_status precompile(const char *architecture, const okl_wanted *wanted,
                             const okl_precompile_options *options) {
    okl_target target;
    const okl_cross_compiler *compiler =
        architecture ? okl__find_architecture(architecture, &target) : NULL;
    if (!compiler)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "the architecture is '%.100s'; expected one like sm_90",
                        architecture ? architecture : "NULL");
    if (wanted->op_count || !wanted->sorts) OKL_TRY(check_ops(wanted->ops, wanted->op_count));
    for (size_t i = 0; i < sizeof options->reserved / sizeof *options->reserved; i++)
        if (options->reserved[i])
            return OKL_FAIL(OKL_ERROR_ARGUMENT, "the options' reserved field is not 0");
    okl_context *dry;
    OKL_TRY(okl__open_dry(&dry, &target));
    okl_status status = okl__note_wanted(dry, wanted, options);
    if (status == OKL_OK) status = compile_noted(dry, compiler, options);
    okl_close(dry);
    return status;
}

okl_status okl__precompile(const char *architecture, const okl_wanted *wanted,
                           const okl_precompile_options *options) {
    static const okl_precompile_options usual;
    okl_float_mode mode;
    okl__enter_default_mode(&mode);
    const okl_status status = precompile(architecture, wanted, options ? options : &usual);
    okl__leave_default_mode(&mode);
    return status == OKL_OK ? OKL_OK : OKL_FAIL(status, "precompile: %s", okl_last_error());
}

okl_status okl_precompile(const char *architecture, const okl_op *const *ops, int op_count,
                          const okl_precompile_options *options) {
    return okl__precompile(architecture, &(okl_wanted){ops, op_count, false}, options);
}

okl_status okl_precompile_sorts(const char *architecture, const okl_precompile_options *options) {
    return okl__precompile(architecture, &(okl_wanted){.sorts = true}, options);
}
