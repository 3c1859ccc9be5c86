/* A job is work for one process: one test, a suite's tests of one kind, or a share of a sweep. */
#ifndef HARNESS_JOB_H
#define HARNESS_JOB_H

#include "harness.h"

#include <stdatomic.h>
#include <sys/types.h>

enum { MAX_TESTS = 1024, MAX_SUITE = 128 };

/* The part of a back end's kernel tests and sweeps that a run takes. */
typedef struct {
    int percent, seed;
} sample_rule;

/* One test on one back end, in shared memory. What neither passed nor was skipped has failed. */
typedef struct {
    const test_case *test;
    char name[96];    /* suite.test */
    int count, items; /* those of a sweep that are run, and all that it has */
    atomic_int next, passed, skipped;
} tally;

/* In shared memory too. */
typedef struct {
    const char *device;
    tally *tallies[MAX_SUITE];
    int tally_count, threads;
    sample_rule sample;
    double deadline; /* after which tests are skipped */
    atomic_bool taken;
    pid_t pid;
    int lane; /* no other running job has it */
    bool skipping;
    char doing[400];
} job;

static inline test_kind kind_of(const job *work) {
    return work->tallies[0]->test->kind;
}
static inline bool is_sweep(test_kind kind) {
    return kind == SPREAD || kind == SPREAD_WHOLE;
}

double seconds_now(void);

/* Runs in a new process, in a new folder under `root`. It may go on to take other jobs of those up
 * to `end`. */
void run_job(job *work, job *end, const char *root);

#endif
