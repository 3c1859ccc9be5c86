/* Threads for the cpu back end, and for compiling ahead of time. */
#pragma once

#include <opkiln/core.h>

/* Zeroed but for `count`, it is ready. Threads start when they are first needed. */
typedef struct {
    int count;      /* with the caller's own */
    bool inherited; /* this process is a fork of the one that has the threads */
    _Atomic(struct okl_crew *) crew;
} okl_workers;

typedef void okl_task_fn(void *job, int64_t task);

/* Runs tasks 0 to count - 1 on this thread and the workers, and waits for them all.
 * The caller is in the default floating-point mode; see float_mode.h. */
void okl__parallel(okl_workers *workers, int64_t count, okl_task_fn *run, void *job);

/* OPKILN_THREADS, else the number of cores that this thread may run on. */
int okl__thread_count(void);

void okl__stop_workers(okl_workers *workers);
