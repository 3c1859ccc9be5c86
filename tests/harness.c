/* Runs the tests of one job, and reports their failures. */
#include "harness_job.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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
        outcome result = {.skipped = seconds_now() > this_job->deadline};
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

void run_job(job *work, const char *root) {
    this_job = work;
    this_test = work->tallies[0];
    device = work->device;
    const test_kind kind = this_test->test->kind;
    if (!EXPECT(make_scratch(root), "cannot make a folder in %s", root)) return;
    if (kind == SPREAD && this_test->next >= this_test->count) return;
    /* A sweep never reads a kernel back, and saving one makes PoCL compile it twice. */
    if (kind == SPREAD) setenv("OPKILN_CACHE_DIR", "", 1);
    const bool needs_context = kind == ON_CONTEXT || kind == SPREAD;
    if (needs_context && seconds_now() < work->deadline && !EXPECT_OK(okl_open(&ctx, device)))
        return;
    for (int i = 0; i < work->tally_count; i++) {
        this_test = work->tallies[i];
        if (kind == SPREAD)
            run_sweep();
        else if (seconds_now() > work->deadline)
            this_test->skipped++;
        else
            run_in_check();
    }
    if (ctx) okl_close(ctx);
}
