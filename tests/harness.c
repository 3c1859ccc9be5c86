/* Runs the tests of one job, and reports their failures. */
#include "harness_job.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/times.h>
#include <time.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 900, MESSAGES_PER_TEST = 8 };

const char *device;
okl_context *ctx;
const char *scratch;
bool full;

typedef struct {
    atomic_int failures;
    bool skipped;
} outcome;

static job *this_job;
static tally *this_test;
static outcome test_outcome;
static _Thread_local outcome *item_outcome; /* in a sweep */
static _Thread_local char activity[256];

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double processor_seconds(void) {
    struct tms used;
    times(&used);
    const clock_t ticks = used.tms_utime + used.tms_stime + used.tms_cutime + used.tms_cstime;
    return (double)ticks / (double)sysconf(_SC_CLK_TCK);
}

/* Steps of the golden ratio spread a sample evenly, and fall in with no period of the cases. */
bool in_sample(int number) {
    const uint32_t place = (uint32_t)(number - this_job->sample.seed) * 0x9E3779B9U;
    return place * UINT64_C(100) >> 32 < (uint64_t)this_job->sample.percent;
}

/* As in_sample, and true of at least one of the `count`. */
static bool in_sample_of(int number, int count) {
    return in_sample(number + this_job->sample.seed / count * count);
}

uint64_t random_bits(uint64_t *state) {
    uint64_t z = *state += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

int64_t random_in(uint64_t *state, int64_t low, int64_t high) {
    return low + (int64_t)(random_bits(state) % (uint64_t)(high - low + 1));
}

void doing(const char *format, ...) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    va_list args;
    va_start(args, format);
    vsnprintf(activity, sizeof activity, format, args);
    va_end(args);
    pthread_mutex_lock(&lock);
    snprintf(this_job->doing, sizeof this_job->doing, "%s %s", this_test->name, activity);
    pthread_mutex_unlock(&lock);
}

static void say(const char *verdict, const char *file, int line, const char *message) {
    char place[256] = "";
    if (file) snprintf(place, sizeof place, " (%s:%d)", file, line);
    printf("%s %s [%s] %s%s%s%s\n", verdict, this_test->name, device ? device : "host", activity,
           *activity ? ": " : "", message, place);
}

void fail_at(const char *file, int line, const char *format, ...) {
    outcome *result = item_outcome ? item_outcome : &test_outcome;
    if (++result->failures > MESSAGES_PER_TEST) return;
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    say("FAIL", file, line, message);
}

bool expect_status(const char *file, int line, okl_status got, okl_status wanted,
                   const char *const *texts) {
    const char *message = got == OKL_OK ? "" : okl_last_error();
    if (got != wanted) {
        fail_at(file, line, "status %d, wanted %d: %s", got, wanted, message);
        return false;
    }
    while (*texts && strstr(message, *texts)) texts++;
    if (*texts) fail_at(file, line, "no \"%s\" in: %s", *texts, message);
    return !*texts;
}

void skip_because(const char *reason) {
    *(item_outcome ? &item_outcome->skipped : &this_job->skipping) = true;
    say("SKIP", NULL, 0, reason);
}

START_TEST(run_body) {
    this_test->test->body(0);
    ck_assert_msg(!test_outcome.failures, "%d expectations failed", test_outcome.failures);
}
END_TEST

static void run_in_check(void) {
    TCase *group = tcase_create("test");
    tcase_add_test(group, run_body);
    tcase_set_timeout(group, TIMEOUT_SECONDS);
    Suite *suite = suite_create(this_test->name);
    suite_add_tcase(suite, group);
    SRunner *runner = srunner_create(suite);
    if (ctx) {
        srunner_set_fork_status(runner, CK_NOFORK);
        alarm(TIMEOUT_SECONDS);
    }
    test_outcome.failures = 0;
    this_job->skipping = false;
    doing("%s", "");
    srunner_run_all(runner, CK_SILENT);
    if (srunner_ntests_failed(runner)) {
        TestResult **results = srunner_failures(runner);
        say("FAIL", tr_lfile(*results), tr_lno(*results), tr_msg(*results));
        free(results);
    } else if (srunner_ntests_run(runner)) {
        ++*(this_job->skipping ? &this_test->skipped : &this_test->passed);
    }
    srunner_free(runner);
}

static void *run_items(void *unused) {
    for (int turn; (turn = this_test->next++) < this_test->count;) {
        const int item = (int)((int64_t)turn * this_test->items / this_test->count);
        const bool spared =
            this_test->test->kind == SPREAD && !in_sample_of(turn, this_test->count);
        outcome result = {.skipped = spared || seconds_now() > this_job->deadline};
        item_outcome = &result;
        alarm(TIMEOUT_SECONDS);
        doing("item %d", item);
        if (!result.skipped) this_test->test->body(item);
        if (!result.failures) ++*(result.skipped ? &this_test->skipped : &this_test->passed);
        item_outcome = NULL;
    }
    return unused;
}

static void run_sweep(void) {
    pthread_t threads[64];
    int started = 0;
    while (started < this_job->threads - 1 && started < COUNT(threads) &&
           pthread_create(&threads[started], NULL, run_items, NULL) == 0)
        started++;
    run_items(NULL);
    while (started) pthread_join(threads[--started], NULL);
}

static bool make_scratch(const char *root) {
    static char folder[PATH_MAX], cache[PATH_MAX + 8];
    snprintf(folder, sizeof folder, "%s/XXXXXX", root);
    scratch = mkdtemp(folder);
    snprintf(cache, sizeof cache, "%s/cache", folder);
    return scratch && setenv("OPKILN_CACHE_DIR", cache, 1) == 0;
}

static void run_tests(const job *work) {
    const double started = seconds_now(), used = processor_seconds();
    for (int i = 0; i < work->tally_count; i++) {
        this_test = work->tallies[i];
        const bool spared = kind_of(work) == OF_KERNELS && !in_sample_of(i, work->tally_count);
        if (is_sweep(kind_of(work)))
            run_sweep();
        else if (spared || seconds_now() > work->deadline)
            this_test->skipped++;
        else
            run_in_check();
    }
    const double took = seconds_now() - started;
    const char *name = this_test->name;
    if (took > 2)
        printf("ran %.*s [%s] in %.0f s, with %.1f s of CPU\n",
               (int)strcspn(name, work->tally_count > 1 ? "." : ""), name, device ? device : "host",
               took, processor_seconds() - used);
}

/* Each context takes PoCL as long as two kernels do, and so does saving a kernel. --full still
 * gives each job its own, which bounds the kernels that a context holds. */
static bool shares_context(const job *work) {
    return !full && (kind_of(work) == OF_KERNELS || is_sweep(kind_of(work)));
}

static bool may_follow(const job *work, const job *next) {
    return shares_context(work) && shares_context(next) && next->device == work->device &&
           next->threads == work->threads;
}

void run_job(job *work, job *end, const char *root) {
    this_job = work;
    this_test = work->tallies[0];
    device = work->device;
    const test_kind kind = kind_of(work);
    if (!EXPECT(make_scratch(root), "cannot make a folder in %s", root)) return;
    if (is_sweep(kind) && this_test->next >= this_test->count) return;
    if (is_sweep(kind) || shares_context(work)) setenv("OPKILN_CACHE_DIR", "", 1);
    const bool needs_context = kind != ONCE && kind != PER_BACKEND;
    if (needs_context && seconds_now() < work->deadline && !EXPECT_OK(okl_open(&ctx, device)))
        return;
    run_tests(work);
    for (job *next = work + 1; next < end; next++)
        if (may_follow(work, next) && !atomic_exchange(&next->taken, true)) run_tests(next);
    if (ctx) okl_close(ctx);
}
