#include "workers.h"

#include "settings.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_THREADS = 1024 };

typedef struct {
    okl_task_fn *run;
    void *job;
    int64_t count;
    _Atomic int64_t next;
} batch;

typedef struct okl_crew {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    batch *open; /* the batch that workers may still join */
    int helping, started;
    bool busy, stopping;
    pthread_t threads[];
} crew;

int okl__thread_count(void) {
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    if (cores > MAX_THREADS) cores = MAX_THREADS;
    return (int)okl__number_setting("OPKILN_THREADS", 1, MAX_THREADS, cores < 1 ? 1 : cores);
}

static void drain(batch *b) {
    for (int64_t task; (task = b->next++) < b->count;) b->run(b->job, task);
}

static void *work(void *argument) {
    crew *w = argument;
    pthread_mutex_lock(&w->lock);
    while (!w->stopping) {
        batch *b = w->open;
        if (!b) {
            pthread_cond_wait(&w->posted, &w->lock);
            continue;
        }
        w->helping++;
        pthread_mutex_unlock(&w->lock);
        drain(b);
        pthread_mutex_lock(&w->lock);
        w->open = NULL;
        if (--w->helping == 0) pthread_cond_signal(&w->finished);
    }
    pthread_mutex_unlock(&w->lock);
    return NULL;
}

/* Threads inherit the floating-point mode, and here a mask that leaves signals to the app. */
static void start_threads(crew *w, int wanted) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (w->started < wanted && pthread_create(&w->threads[w->started], NULL, work, w) == 0)
        w->started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static crew *crew_of(okl_workers *workers) {
    crew *w = workers->crew;
    if (w) return w;
    crew *made = malloc(sizeof *made + (size_t)workers->count * sizeof(pthread_t));
    if (!made) return NULL;
    *made = (crew){.lock = PTHREAD_MUTEX_INITIALIZER,
                   .posted = PTHREAD_COND_INITIALIZER,
                   .finished = PTHREAD_COND_INITIALIZER};
    if (atomic_compare_exchange_strong(&workers->crew, &w, made)) return made;
    free(made);
    return w;
}

/* Runs the batch with the workers' help; false if they cannot be had. */
static bool share(okl_workers *workers, batch *b) {
    crew *w = crew_of(workers);
    if (!w) return false;
    const int helpers = (int)(b->count < workers->count ? b->count : workers->count) - 1;
    pthread_mutex_lock(&w->lock);
    const bool taken = w->busy;
    if (!taken) {
        w->busy = true;
        w->open = b;
        if (w->started < helpers) start_threads(w, helpers);
    }
    pthread_mutex_unlock(&w->lock);
    if (taken) return false;

    for (int i = 0; i < helpers; i++) pthread_cond_signal(&w->posted);
    drain(b);
    pthread_mutex_lock(&w->lock);
    w->open = NULL;
    while (w->helping) pthread_cond_wait(&w->finished, &w->lock);
    w->busy = false;
    pthread_mutex_unlock(&w->lock);
    return true;
}

void okl__parallel(okl_workers *workers, int64_t count, okl_task_fn *run, void *job) {
    batch b = {.run = run, .job = job, .count = count};
    if (count < 2 || workers->count < 2 || workers->inherited || !share(workers, &b))
        for (int64_t task = 0; task < count; task++) run(job, task);
}

void okl__stop_workers(okl_workers *workers) {
    crew *w = workers->crew;
    if (w && !workers->inherited) {
        pthread_mutex_lock(&w->lock);
        w->stopping = true;
        pthread_cond_broadcast(&w->posted);
        pthread_mutex_unlock(&w->lock);
        for (int i = 0; i < w->started; i++) pthread_join(w->threads[i], NULL);
    }
    free(w);
}
