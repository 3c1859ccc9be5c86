/* A job is the work of one process: one test, a suite's device tests, or a share of a sweep. */
#ifndef HARNESS_JOB_H
#define HARNESS_JOB_H

#include "harness.h"

#include <stdatomic.h>
#include <sys/types.h>

enum { MAX_TESTS = 1024, MAX_SUITE = 128 };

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
    double deadline; /* after which tests are skipped */
    pid_t pid;
    double started;
    bool skipping;
    char doing[400];
} job;

double seconds_now(void);

/* Runs in the job's own process, in a new folder under `root`. */
void run_job(job *work, const char *root);

#endif
