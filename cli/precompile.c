/* opkiln precompile */
#include "cli.h"

#include "base/settings.h"
#include "device/cache_folder.h"
#include "precompile/dry.h"

#include <opkiln/precompile.h>

#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BAR = 30, QUIET_SECONDS = 30 };

typedef struct {
    const char *label;
    bool terminal; /* elsewhere there is a plain line now and then */
    double start, shown;
    int64_t total;
} meter;

static atomic_int interruption;

static void note_signal(int number) {
    interruption = number;
}

/* The first signal lets the kernels in hand be written; a second one ends the process at once. */
static void catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction once = {.sa_handler = note_signal,
                                   .sa_flags = SA_RESETHAND | SA_RESTART};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction old;
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &once, NULL);
    }
}

static bool show_progress(void *user, int64_t done, int64_t total) {
    meter *m = user;
    const double now = seconds();
    m->total = total;
    if (m->terminal && (now - m->shown >= 0.1 || done == 0 || done == total)) {
        char bar[BAR + 1] = "";
        for (int i = 0; i < BAR; i++) bar[i] = i < done * BAR / total ? '#' : '.';
        fprintf(stderr, "\r%s [%s] %" PRId64 "/%" PRId64 ", %.0f s", m->label, bar, done, total,
                now - m->start);
        m->shown = now;
    } else if (now - m->shown >= QUIET_SECONDS) {
        fprintf(stderr, "%s: %" PRId64 " of %" PRId64 " kernels so far\n", m->label, done, total);
        m->shown = now;
    }
    return !interruption;
}

static bool takes_any(const okl_op *op, uint32_t dtypes) {
    for (int f = 0; f < op->form_count; f++)
        if (!dtypes || okl__form_is_within(op, &op->forms[f], dtypes)) return true;
    return false;
}

/* An app's own op may have either name. */
static bool names_a_sort(const char *name) {
    return (!strcmp(name, "sort") || !strcmp(name, "topk")) && !okl_find_op(name);
}

/* The named ops and the library's; else the spec files'; else the catalogue and the sorts. */
static okl_wanted choose_ops(const cli_args *args, uint32_t dtypes) {
    const cli_own own = load_own_ops(args);
    const int first = own.first;
    int known = 0;
    while (okl_nth_op(known)) known++;
    const okl_op **ops = must_allocate((size_t)known + args->count, sizeof(const okl_op *));
    okl_wanted wanted = {ops, .sorts = !first && !args->count};
    for (int i = own.files; i < args->count; i++) {
        if (names_a_sort(args->operands[i])) {
            wanted.sorts = true;
            continue;
        }
        const okl_op *op = ops[wanted.op_count++] = find_op(args->operands[i]);
        if (!takes_any(op, dtypes))
            quit(EXIT_USAGE, "%s takes none of the dtypes; see 'opkiln ops %s'", op->name,
                 op->name);
    }
    const bool takes_all = args->count == own.files || flag(args, "--library", NULL);
    for (int i = first; i < known && takes_all; i++) ops[wanted.op_count++] = okl_nth_op(i);
    return wanted;
}

static int64_t count_kernels(const okl_target *target, const okl_wanted *wanted,
                             const okl_precompile_options *options) {
    okl_context *dry;
    int64_t count;
    must(okl__open_dry(&dry, target));
    must(okl__note_wanted(dry, wanted, options));
    okl__noted(dry, &count);
    okl_close(dry);
    return count;
}

static void fill(const char *path, const char *label, const okl_wanted *wanted,
                 okl_precompile_options options) {
    meter m = {label, isatty(STDERR_FILENO), .start = seconds(), .shown = seconds()};
    options.user = &m;
    const int64_t before = access(path, R_OK) ? 0 : folder_usage(path).entries;
    const okl_status status = okl__precompile(label, wanted, &options);
    if (m.terminal && m.total) fputc('\n', stderr);
    if (interruption) {
        fputs("opkiln: interrupted; the same command goes on from here\n", stderr);
        signal(interruption, SIG_DFL);
        raise(interruption);
    }
    if (status != OKL_OK)
        quit(status == OKL_ERROR_DTYPE ? EXIT_USAGE : EXIT_FAILED, "%s", okl_last_error());
    printf("%s: %" PRId64 " kernels, %" PRId64 " of them new, in %.1f s\n", label, m.total,
           folder_usage(path).entries - before, seconds() - m.start);
    fflush(stdout);
}

/* So that a long run does not fail at its last architecture. */
static void check_compiler(const char *archs) {
    for (const char *const *name = split(archs, ","); *name; name++) {
        okl_target target;
        const okl_status status = find_architecture(*name, &target)->check(&target);
        if (status == OKL_ERROR_UNSUPPORTED) quit(EXIT_USAGE, "%s", okl_last_error());
        must(status);
    }
}

static void set_jobs(const char *jobs) {
    if (!jobs) return;
    if (okl__parse_number(jobs) < 1 || okl__parse_number(jobs) > 1024)
        quit(EXIT_USAGE, "--jobs is '%.100s'; expected a number from 1 to 1024", jobs);
    setenv("OPKILN_THREADS", jobs, 1);
}

static void run(const cli_args *args) {
    const char *archs = flag(args, "--arch", NULL), *dtypes = flag(args, "--dtype", NULL);
    if (!archs) quit(EXIT_USAGE, "--arch is needed, as in: --arch sm_80,sm_90");
    okl_target target;
    for (const char *const *name = split(archs, ","); *name; name++)
        find_architecture(*name, &target);
    okl_precompile_options options = {.folder = flag(args, "--folder", NULL),
                                      .minimal = flag(args, "--minimal", NULL),
                                      .progress = show_progress};
    for (const char *const *name = dtypes ? split(dtypes, ",") : NULL; name && *name; name++)
        options.dtypes |= 1U << find_dtype(*name);
    set_jobs(flag(args, "--jobs", NULL));
    const okl_wanted wanted = choose_ops(args, options.dtypes);

    const char *path = flag(args, "--dry-run", NULL) ? NULL : cache_folder(args);
    if (path) check_compiler(archs);
    if (path) catch_signals();
    for (const char *const *name = split(archs, ","); *name; name++) {
        const okl_cache_target cache = find_architecture(*name, &target)->cache_target(&target);
        if (path)
            fill(path, cache.label, &wanted, options);
        else
            printf("%s: %" PRId64 " kernels\n", cache.label,
                   count_kernels(&target, &wanted, &options));
    }
    if (!path) return;
    const double size = (double)folder_usage(path).bytes / (1 << 20);
    printf("%s holds %.1f MiB\n", path, size);
    if (size > (double)okl__cache_cap_mb())
        fputs("opkiln: that is over the cap, so an app that adds a kernel would evict others; make "
              "the folder read-only, or raise OPKILN_CACHE_MAX_MB\n",
              stderr);
}

const cli_command precompile_command = {
    .name = "precompile",
    .operands = " [FILE.ops] [OP...]",
    .summary = "fill a cache for CUDA architectures, with no GPU",
    .details =
        "Compiles enough kernels for every call of the ops, so that an app needs no NVRTC\n"
        "and its cache may be read-only. The ops are copy, those named, and all of\n"
        "--library; else the spec file's; else the catalogue. What the cache has is skipped.\n"
        "The name sort or topk stands for both of those, which the catalogue includes.\n\n"
        "  opkiln precompile add softmax matmul --arch sm_90 --dtype f32,bf16 --folder kernels",
    .most = INT_MAX,
    .flags = {{"--arch", "LIST", "the architectures, such as sm_80,sm_90"},
              {"--dtype", "LIST", "the dtypes (default: all)"},
              {"--folder", "DIR", "the cache (default: the one that apps use)"},
              {"--minimal", "", "leave out the tuned kernels of usual shapes"},
              {"--jobs", "N", "compiles at once (default: one for each core)"},
              {"--dry-run", "", "only count the kernels"},
              LIBRARY_FLAGS},
    .run = run,
};
