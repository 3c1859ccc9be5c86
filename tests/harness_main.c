/* The test program: chooses tests, and runs them in parallel processes. This one never touches a
 * driver, as none survives a fork. */
#include "harness_job.h"

#include <ftw.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "usage: opkiln-tests [OPTION]... [SUITE | SUITE.TEST | -SUITE | -SUITE.TEST]...\n"
    "  --full          every op, dtype and loop, in place of a sample\n"
    "  --devices LIST  default host,cpu,opencl,cuda; host is the tests that need no device\n"
    "  --jobs N        cores to keep busy; default all\n"
    "  --threads N     threads in each process of a sweep; default 8 on cuda, else 1\n"
    "  --seconds N     skip what has not started by then\n"
    "  --sample LIST   the percentage to take of kernel tests and sweeps, on every back end or\n"
    "                  on those named: 25, or opencl=25,host=50; default 100\n"
    "  --seed N        take another sample; small samples of 0, 1 and 2 hardly overlap\n"
    "  --items N       at most N items of each sweep, evenly spread\n"
    "  --list          print the names of the chosen tests\n"
    "Names with a minus are left out; put -- before the first of them.\n";

enum { MAX_JOBS = 4096 };

static test_case tests[MAX_TESTS];
static int test_count;
static struct {
    tally tallies[MAX_JOBS];
    job jobs[MAX_JOBS];
} * shared;
static int tally_count, job_count, cores, threads, crashes, most_items, seed;
static const char *percentages = "100";
static double deadline = 1e18;
static char root[PATH_MAX];

static void die(const char *problem, const char *detail) {
    fprintf(stderr, "opkiln-tests: %s%s\n", problem, detail);
    exit(2);
}

/* The text may go on after a comma. */
static int number_in(const char *text, long least, long most) {
    char *end;
    const long value = strtol(text, &end, 10);
    if (end == text || (*end && *end != ',') || value < least || value > most)
        die("not a number, or out of range: ", text);
    return (int)value;
}

static int positive(const char *text) {
    return number_in(text, 1, 1000000);
}

/* A back end's name stands for each of its devices, as opencl does for opencl:1. */
static sample_rule sample_on(const char *name) {
    sample_rule sample = {100, seed};
    for (const char *at = percentages; *at; at += strcspn(at, ","), at += *at == ',') {
        const size_t length = strcspn(at, "=,");
        const bool named = at[length] == '=';
        const int percent = number_in(named ? at + length + 1 : at, 1, 100);
        if (!named || !strncmp(at, name, length)) sample.percent = percent;
    }
    return sample;
}

void add_test(test_case test) {
    if (test_count == MAX_TESTS) die("too many tests", "");
    tests[test_count++] = test;
}

static tally tally_of(const test_case *test) {
    tally result = {.test = test, .count = test->count(), .items = test->count()};
    if (most_items && result.count > most_items) result.count = most_items;
    const char *suite = strstr(test->file, "test_") + strlen("test_");
    snprintf(result.name, sizeof result.name, "%.*s%s", (int)strlen(suite) - 1, suite, test->name);
    return result;
}

static bool names(const char *pattern, const test_case *test) {
    const tally named = tally_of(test);
    const size_t length = strlen(pattern);
    return !strncmp(named.name, pattern, length) &&
           (!named.name[length] || named.name[length] == '.');
}

static void choose_tests(char **patterns) {
    bool any_named = false, named[MAX_TESTS] = {0}, dropped[MAX_TESTS] = {0};
    for (; *patterns; patterns++) {
        const bool minus = **patterns == '-';
        bool found = false;
        for (int i = 0; i < test_count; i++)
            if (names(*patterns + minus, &tests[i])) found = (minus ? dropped : named)[i] = true;
        if (!found) die("no such suite or test (try --list): ", *patterns);
        any_named |= !minus;
    }
    int kept = 0;
    for (int i = 0; i < test_count; i++)
        if ((named[i] || !any_named) && !dropped[i]) tests[kept++] = tests[i];
    test_count = kept;
}

static bool is_present(const char *name) {
    const pid_t pid = fork();
    if (pid == 0) {
        okl_context *probe;
        const okl_status status = okl_open(&probe, name);
        if (status == OKL_OK) printf("%s is %s\n", name, okl_device_name(probe));
        if (status == OKL_ERROR_NO_DEVICE) printf("SKIP [%s] %s\n", name, okl_last_error());
        _exit(status == OKL_ERROR_NO_DEVICE ? 77 : 0);
    }
    int status = 0;
    waitpid(pid, &status, 0);
    return !WIFEXITED(status) || WEXITSTATUS(status) != 77;
}

static void add_job(const char *name, tally *test, int thread_count) {
    const test_kind kind = test->test->kind;
    for (job *old = shared->jobs; old < shared->jobs + job_count; old++) {
        const test_case *first = old->tallies[0]->test;
        if ((kind == ON_CONTEXT || kind == OF_KERNELS) && first->kind == kind &&
            old->device == name && !strcmp(first->file, test->test->file) &&
            old->tally_count < MAX_SUITE) {
            old->tallies[old->tally_count++] = test;
            return;
        }
    }
    if (job_count == MAX_JOBS) die("too many jobs", "");
    shared->jobs[job_count++] = (job){.device = name,
                                      .tallies = {test},
                                      .tally_count = 1,
                                      .threads = thread_count,
                                      .sample = sample_on(name ? name : "host"),
                                      .deadline = deadline};
}

/* CUDA contexts are costly and NVRTC compiles in threads; an OpenCL compiler may hold one lock. */
static void add_sweep(const char *name, tally *test) {
    int each = threads ? threads : strncmp(name, "cuda", 4) ? 1 : 8;
    if (each > cores) each = cores;
    for (int used = 0; used < cores && used < test->count; used += each) add_job(name, test, each);
}

static void plan(const char *name) {
    const bool host = !strcmp(name, "host");
    const bool present = host || is_present(name);
    const int percent = sample_on(name).percent;
    if (present && percent < 100) printf("%s takes a sample of %d%%\n", name, percent);
    device = host ? NULL : name; /* a sweep's count may depend on it */
    for (const test_case *test = tests; test < tests + test_count; test++) {
        if ((test->kind == ONCE) != host) continue;
        if (tally_count == MAX_JOBS) die("too many devices", "");
        tally *counts = &shared->tallies[tally_count++];
        *counts = tally_of(test);
        if (!present)
            counts->skipped = counts->count;
        else if (is_sweep(test->kind))
            add_sweep(name, counts);
        else
            add_job(device, counts, 1);
    }
}

/* Returns the cores that the job leaves free. */
static int finish_a_job(void) {
    int status;
    const pid_t pid = wait(&status);
    if (pid < 0) die("lost a process", "");
    job *done = shared->jobs;
    while (done->pid != pid) done++;
    done->pid = 0;
    if (status) {
        crashes++;
        printf("FAIL [%s] %s: %s\n", done->device ? done->device : "host", done->doing,
               WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the process exited");
    }
    return done->threads;
}

/* Sweeps go last: their small items even out the ends of the other jobs. */
static int by_turn(const void *a, const void *b) {
    const job *x = a, *y = b;
    const int order = is_sweep(kind_of(x)) - is_sweep(kind_of(y));
    const int kernels = (kind_of(x) == OF_KERNELS) - (kind_of(y) == OF_KERNELS);
    return order ? order : kernels ? kernels : (int)(x->tallies[0] - y->tallies[0]);
}

static int free_lane(void) {
    bool used[MAX_JOBS + 1] = {0};
    for (const job *work = shared->jobs; work < shared->jobs + job_count; work++)
        if (work->pid) used[work->lane] = true;
    int lane = 0;
    while (used[lane]) lane++;
    return lane;
}

/* PoCL may crash when two processes with one cache compile the same source at once. */
static void enter_lane(int lane) {
    char folder[PATH_MAX + 16];
    const char *placed = getenv("POCL_CACHE_DIR");
    snprintf(folder, sizeof folder, "%s/lane-%d", placed && *placed ? placed : root, lane);
    setenv("POCL_CACHE_DIR", folder, 1);
}

static void run_jobs(void) {
    int busy = 0;
    job *const end = shared->jobs + job_count;
    qsort(shared->jobs, job_count, sizeof(job), by_turn);
    for (job *work = shared->jobs; work < end; work++) {
        while (busy >= cores) busy -= finish_a_job();
        if (atomic_exchange(&work->taken, true)) continue;
        work->lane = free_lane();
        const pid_t pid = fork();
        if (pid < 0) die("cannot fork", "");
        if (pid == 0) {
            enter_lane(work->lane);
            run_job(work, end, root);
            exit(0);
        }
        work->pid = pid;
        busy += work->threads;
    }
    while (busy) busy -= finish_a_job();
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
    (void)info, (void)type, (void)walk;
    remove(path);
    return 0;
}

/* The drivers' own caches go there too, unless the user has placed them. */
static void make_root(void) {
    const char *parent = getenv("TMPDIR");
    snprintf(root, sizeof root, "%s/opkiln-tests-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(root)) die("cannot make ", root);
    setenv("OPKILN_CACHE_DIR", "", 1);
    setenv("POCL_CACHE_DIR", root, 0);
    setenv("CUDA_CACHE_PATH", root, 0);
    setenv("MESA_SHADER_CACHE_DIR", root, 0);
}

static int summarize(void) {
    int passed = 0, failed = 0, skipped = 0;
    for (const tally *t = shared->tallies; t < shared->tallies + tally_count; t++) {
        passed += t->passed;
        skipped += t->skipped;
        failed += t->count - t->passed - t->skipped;
    }
    if (failed < crashes) failed = crashes; /* such as a sanitizer's report at exit */
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed != 0;
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"full", 0, NULL, 'f'},    {"devices", 1, NULL, 'd'}, {"jobs", 1, NULL, 'j'},
        {"threads", 1, NULL, 't'}, {"seconds", 1, NULL, 's'}, {"list", 0, NULL, 'l'},
        {"sample", 1, NULL, 'n'},  {"seed", 1, NULL, 'e'},    {"items", 1, NULL, 'i'},
        {"help", 0, NULL, 'h'},    {NULL, 0, NULL, 0}};
    static char all_devices[] = "host,cpu,opencl,cuda";
    char *devices = all_devices;
    bool list = false;
    cores = (int)sysconf(_SC_NPROCESSORS_ONLN);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'f': full = true; break;
        case 'd': devices = optarg; break;
        case 'j': cores = positive(optarg); break;
        case 't': threads = positive(optarg); break;
        case 's': deadline = seconds_now() + positive(optarg); break;
        case 'n': percentages = optarg; break;
        case 'e': seed = number_in(optarg, 0, 1000000); break;
        case 'i': most_items = positive(optarg); break;
        case 'l': list = true; break;
        default: fputs(usage, option == 'h' ? stdout : stderr); return option == 'h' ? 0 : 2;
        }
    }
    choose_tests(argv + optind);
    if (list) {
        for (int i = 0; i < test_count; i++) puts(tally_of(&tests[i]).name);
        return 0;
    }
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) die("out of memory", "");
    make_root();
    for (const char *name; (name = strsep(&devices, ","));) plan(name);
    run_jobs();
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return summarize();
}
