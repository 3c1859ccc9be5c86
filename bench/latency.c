/* Host time: of a small op, and of an op's first call. */
#include "device.h"
#include "job.h"
#include "measure.h"

#include <ftw.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH = 2000, FIRST_CALLS = 3 };

static _Thread_local long mallocs;

#if defined __GLIBC__ && !defined __SANITIZE_ADDRESS__ && !defined __SANITIZE_THREAD__
static const bool counts_mallocs = true;
/* These take the place of the C library's own in the whole process, the drivers included. */
#define COUNT(name, original, params, args)                                                        \
    void *original params;                                                                         \
    OKL_API void *name params {                                                                    \
        mallocs++;                                                                                 \
        return original args;                                                                      \
    }
COUNT(malloc, __libc_malloc, (size_t size), (size))
COUNT(calloc, __libc_calloc, (size_t nmemb, size_t size), (nmemb, size))
COUNT(realloc, __libc_realloc, (void *ptr, size_t size), (ptr, size))
COUNT(aligned_alloc, __libc_memalign, (size_t alignment, size_t size), (alignment, size))
#else
static const bool counts_mallocs = false;
#endif

/* Microseconds a call, for a batch of the op or, without a job, of bare launches. */
static double time_batch(job *j, long *malloc_count) {
    double start = now_us();
    long before = mallocs;
    for (int i = 0; i < BATCH; i++) j ? must(call(j)) : dev.launch();
    *malloc_count = mallocs - before;
    must(okl_sync(dev.ctx));
    return (now_us() - start) / BATCH;
}

void measure_small(const row *r, result *res) {
    double ours[REPEATS], bare[REPEATS] = {0};
    long our_mallocs = 0, bare_mallocs = 0;
    job j = make_job(r);
    fill_inputs(&j);
    for (int i = 0; i < REPEATS; i++) {
        ours[i] = time_batch(&j, &our_mallocs);
        if (dev.launch) bare[i] = time_batch(NULL, &bare_mallocs);
    }
    res->us = median(ours, REPEATS);
    res->floor_us = median(bare, REPEATS);
    if (counts_mallocs)
        snprintf(res->note, sizeof res->note, "mallocs in %d calls: %ld; in bare launches: %ld",
                 BATCH, our_mallocs, bare_mallocs);
    res->outcome = check(&j, res->note, sizeof res->note) ? MEASURED : WRONG;
    free_job(&j);
}

/* The inputs stay unfilled, since filling them might load the compiler. */
double time_first_call(const row *r) {
    job j = make_job(r);
    must(okl_alloc(dev.ctx, j.out, r->out ? r->out : j.in->dtype, j.in->rank, j.in->shape));
    must(okl_sync(dev.ctx));
    double start = now_us();
    must(call(&j));
    must(okl_sync(dev.ctx));
    return now_us() - start;
}

/* 0 if the process fails. The drivers' own caches start empty too. */
static double time_in_new_process(const row *r, const char *cache) {
    char command[512], reply[64] = "";
    snprintf(command, sizeof command,
             "OPKILN_CACHE_DIR=%s POCL_CACHE_DIR=%s/pocl CUDA_CACHE_DISABLE=1 "
             "/proc/%d/exe --first-call --device %s --row '%s' first",
             cache, cache, (int)getpid(), dev.name, r->name);
    FILE *child = popen(command, "r"); /* NOLINT(cert-env33-c): no text of the user's is in it */
    if (!child) die("cannot start a process");
    bool replied = fgets(reply, sizeof reply, child);
    return pclose(child) == 0 && replied ? strtod(reply, NULL) : 0;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

void measure_first(const row *r, result *res) {
    double cold[FIRST_CALLS], warm[FIRST_CALLS];
    res->outcome = MEASURED;
    for (int i = 0; i < FIRST_CALLS; i++) {
        char cache[] = "/tmp/opkiln-bench-XXXXXX";
        if (!mkdtemp(cache)) die("cannot make a folder in /tmp");
        cold[i] = time_in_new_process(r, cache);
        warm[i] = time_in_new_process(r, cache);
        if (cold[i] <= 0 || warm[i] <= 0) res->outcome = FAILED;
        nftw(cache, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    }
    res->us = median(cold, FIRST_CALLS);
    res->warm_us = median(warm, FIRST_CALLS);
}
