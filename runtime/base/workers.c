#include "workers.h"

#include "clock.h"
#include "integers.h"
#include "settings.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* Waking a thread takes as long as a small op does. So one that runs out of work watches for more,
 * for that many nanoseconds, before it sleeps. */
enum { MAX_THREADS = 1024, WATCH_TIME = 50000 };
/* It stops watching if others have taken all of so many batches in a row. */
enum { MOST_MISSES = 4 };

typedef struct {
    okl_task_fn *run;
    void *job;
    int64_t count;
    _Atomic int64_t next;
} batch;

/* Where threads wait for a word to change. */
typedef struct {
    _Atomic int asleep;
    pthread_cond_t woken;
} dormitory;

typedef struct okl_crew {
    _Atomic(batch *) open;  /* the batch that workers may still join */
    _Atomic unsigned posts; /* counts the batches, and then the order to stop */
    _Atomic unsigned helping;
    _Atomic bool busy, stopping;
    int started, watch_time;
    pthread_mutex_t lock;
    dormitory workers, caller;
    pthread_t threads[];
} crew;

static long core_count(void) {
    cpu_set_t allowed;
    const long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : sysconf(_SC_NPROCESSORS_ONLN);
    return okl__max(1, okl__min(cores, MAX_THREADS));
}

int okl__thread_count(void) {
    return (int)okl__number_setting("OPKILN_THREADS", 1, MAX_THREADS, core_count());
}

static void relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Watches until the deadline, and then sleeps. Whoever changes the word next looks at `asleep`, so
 * either that thread sees this one, or this one sees the change. */
static void await_change(crew *w, dormitory *room, _Atomic unsigned *word, unsigned seen,
                         int64_t deadline) {
    while (*word == seen && okl__now() < deadline) relax();
    if (*word != seen) return;
    pthread_mutex_lock(&w->lock);
    room->asleep++;
    while (*word == seen) pthread_cond_wait(&room->woken, &w->lock);
    room->asleep--;
    pthread_mutex_unlock(&w->lock);
}

static void wake(crew *w, dormitory *room, int count) {
    if (count <= 0) return;
    pthread_mutex_lock(&w->lock); /* once it is had, all that were counted are waiting */
    pthread_mutex_unlock(&w->lock);
    while (count--) pthread_cond_signal(&room->woken);
}

/* Says whether there was a task left. */
static bool drain(batch *b) {
    bool ran = false;
    for (int64_t task; (task = b->next++) < b->count; ran = true) b->run(b->job, task);
    return ran;
}

static void *work(void *argument) {
    crew *w = argument;
    for (int64_t deadline = 0, misses = 0;;) {
        const unsigned seen = w->posts;
        if (w->stopping) return NULL;
        w->helping++;
        batch *b = w->open;
        const bool ran = b && drain(b);
        w->helping--;
        wake(w, &w->caller, w->caller.asleep);
        misses = ran ? 0 : misses + 1;
        if (misses < MOST_MISSES) deadline = okl__now() + w->watch_time;
        await_change(w, &w->workers, &w->posts, seen, deadline);
    }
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
    /* Without a core each, one that watches would keep another from its work. */
    *made = (crew){.watch_time = workers->count <= core_count() ? WATCH_TIME : 0,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .workers.woken = PTHREAD_COND_INITIALIZER,
                   .caller.woken = PTHREAD_COND_INITIALIZER};
    if (atomic_compare_exchange_strong(&workers->crew, &w, made)) return made;
    free(made);
    return w;
}

/* Runs the batch with the workers' help; false if they cannot be had. */
static bool share(okl_workers *workers, batch *b) {
    crew *w = crew_of(workers);
    if (!w || atomic_exchange(&w->busy, true)) return false;
    const int helpers = (int)okl__min(b->count, workers->count) - 1;
    w->open = b;
    w->posts++;
    if (w->started < helpers) start_threads(w, helpers);
    wake(w, &w->workers, helpers - (w->started - w->workers.asleep));
    drain(b);
    w->open = NULL;
    for (unsigned left; (left = w->helping);)
        await_change(w, &w->caller, &w->helping, left, okl__now() + w->watch_time);
    w->busy = false;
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
        w->stopping = true;
        w->posts++;
        wake(w, &w->workers, w->started);
        for (int i = 0; i < w->started; i++) pthread_join(w->threads[i], NULL);
    }
    free(w);
}
