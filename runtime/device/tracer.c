/* The life of a context's tracer, and its writer. */
#include "tracer.h"

#include "base/error.h"
#include "base/integers.h"
#include "base/settings.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PERIOD_NS = 10000000, WRITE_BYTES = 1 << 20 };

static pthread_mutex_t all_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, okl_tracer) all; /* that have threads */

/* Its memory, or more, so that the backlog also bounds the tickets that are out. */
static int64_t weight(const okl_batch *batch) {
    return okl__max((int64_t)(sizeof *batch + batch->spans.room + batch->text.room),
                    batch->kernels * (OKL_MOST_BACKLOG / OKL_MOST_TIMED));
}

static void discard(okl_tracer *tracer, okl_batch *batch) {
    tracer->backlog -= weight(batch);
    okl__free_batch(batch);
    if (tracer->events.size >= WRITE_BYTES) okl__write_events(&tracer->events);
}

/* Whether the device is done with the batch. At the `last`, what is not done is left out. */
static bool read_tickets(okl_tracer *tracer, okl_batch *batch, bool last) {
    const okl_timer *timer = tracer->timer;
    for (; batch->read < okl__span_count(batch); batch->read++) {
        okl_span *span = &okl__spans(batch)[batch->read];
        if (!span->has_ticket) continue;
        const okl_timing timing = timer->read(tracer->context, span->ticket, &span->times);
        if (timing == OKL_NOT_YET && !last) return false;
        span->is_timed = timing == OKL_TIMED;
        if (timer->forget) timer->forget(span->ticket);
    }
    return true;
}

static void write_batches(okl_tracer *tracer, bool last) {
    okl_batches fresh = STAILQ_HEAD_INITIALIZER(fresh);
    pthread_mutex_lock(&tracer->lock);
    STAILQ_CONCAT(&fresh, &tracer->posted);
    pthread_mutex_unlock(&tracer->lock);
    for (okl_batch *batch; (batch = STAILQ_FIRST(&fresh));) {
        STAILQ_REMOVE_HEAD(&fresh, in_queue);
        okl__put_host_events(tracer, batch);
        if (batch->wants_times)
            STAILQ_INSERT_TAIL(&tracer->running, batch, in_queue);
        else
            discard(tracer, batch);
    }
    for (okl_batch *batch;
         (batch = STAILQ_FIRST(&tracer->running)) && read_tickets(tracer, batch, last);) {
        STAILQ_REMOVE_HEAD(&tracer->running, in_queue);
        okl__put_device_events(tracer, batch);
        discard(tracer, batch);
    }
    okl__write_events(&tracer->events);
}

static void write_now(okl_tracer *tracer) {
    pthread_mutex_lock(&tracer->writing);
    write_batches(tracer, false);
    pthread_mutex_unlock(&tracer->writing);
}

void okl__post_batch(okl_tracer *tracer, okl_batch *batch) {
    tracer->backlog += weight(batch);
    pthread_mutex_lock(&tracer->lock);
    STAILQ_INSERT_TAIL(&tracer->posted, batch, in_queue);
    pthread_mutex_unlock(&tracer->lock);
    if (tracer->is_direct) write_now(tracer);
}

bool okl__has_room(okl_tracer *tracer) {
    if (tracer->backlog > OKL_MOST_BACKLOG / 2) write_now(tracer);
    return tracer->backlog < OKL_MOST_BACKLOG;
}

static void *keep_writing(void *data) {
    okl_tracer *tracer = data;
    for (;;) {
        struct timespec due;
        clock_gettime(CLOCK_REALTIME, &due);
        due.tv_nsec += PERIOD_NS;
        due = (struct timespec){due.tv_sec + due.tv_nsec / 1000000000, due.tv_nsec % 1000000000};
        if (sem_timedwait(&tracer->stop, &due) == 0) return NULL;
        write_now(tracer);
    }
}

/* Under all_lock. */
static void stop_thread(okl_tracer *tracer) {
    tracer->is_direct = true;
    sem_post(&tracer->stop);
    pthread_join(tracer->thread, NULL);
    tracer->has_thread = false;
    LIST_REMOVE(tracer, among_all);
}

/* The app need not close its contexts, and may go on using them while it exits. */
static void write_at_exit(void) {
    pthread_mutex_lock(&all_lock);
    for (okl_tracer *tracer; (tracer = LIST_FIRST(&all));) {
        stop_thread(tracer);
        write_now(tracer);
    }
    pthread_mutex_unlock(&all_lock);
}

/* The app's signals are not for this thread. Without it, callers write. */
static void start_thread(okl_tracer *tracer) {
    sigset_t every, apps;
    sigfillset(&every);
    pthread_mutex_lock(&all_lock);
    pthread_sigmask(SIG_SETMASK, &every, &apps);
    tracer->has_thread = pthread_create(&tracer->thread, NULL, keep_writing, tracer) == 0;
    pthread_sigmask(SIG_SETMASK, &apps, NULL);
    tracer->is_direct = !tracer->has_thread;
    if (tracer->has_thread) LIST_INSERT_HEAD(&all, tracer, among_all);
    pthread_mutex_unlock(&all_lock);
    atexit(write_at_exit); /* again, to come before the handlers of a driver that is new */
}

static void enter_child(void) {
    pthread_mutex_init(&all_lock, NULL);
    LIST_INIT(&all);
    okl__forget_thread();
    okl__leave_trace_file_to_parent();
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, enter_child);
}

static void start_empty(okl_tracer *tracer) {
    pthread_mutex_init(&tracer->lock, NULL);
    pthread_mutex_init(&tracer->writing, NULL);
    STAILQ_INIT(&tracer->posted);
    STAILQ_INIT(&tracer->running);
}

/* What waits is the parent's to write, and its threads may have been in the middle of anything. */
void okl__inherit_tracer(okl_context *ctx) {
    okl_tracer *tracer = ctx->tracer;
    start_empty(tracer);
    tracer->events = (okl_buffer){0};
    tracer->lanes = NULL;
    tracer->backlog = 0;
    tracer->has_thread = false;
    tracer->is_direct = true;
}

static const char *wanted_file(void) {
    const char *pattern = okl__setting("OPKILN_TRACE");
    return pattern ? pattern : "";
}

bool okl__wants_trace(const okl_backend *backend) {
    return !backend->note && *wanted_file();
}

static void start_timer(okl_context *ctx, okl_tracer *tracer) {
    const okl_timer *timer = tracer->backend->timer;
    if (timer && timer->open(ctx) == OKL_OK) tracer->timer = timer;
    if (tracer->timer || !ctx->target.dialect) return;
    char text[512];
    snprintf(text, sizeof text, "%s has no device times: %.300s", ctx->name,
             timer ? okl_last_error() : "its back end has no timer");
    okl__put_notice(&tracer->events, text);
}

okl_status okl__open_tracer(okl_context *ctx) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    okl_tracer *tracer = calloc(1, sizeof *tracer);
    if (!tracer) return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory");
    const okl_status status = okl__hold_trace_file(wanted_file());
    if (status != OKL_OK) {
        free(tracer);
        return status;
    }
    tracer->context = ctx;
    tracer->backend = ctx->backend;
    start_empty(tracer);
    sem_init(&tracer->stop, 0, 0);
    start_timer(ctx, tracer);
    okl__fill_traced_table(tracer);
    ctx->backend = &tracer->table;
    ctx->tracer = tracer;
    start_thread(tracer);
    return OKL_OK;
}

void okl__close_tracer(okl_context *ctx) {
    okl_tracer *tracer = ctx->tracer;
    if (!tracer) return;
    pthread_mutex_lock(&all_lock);
    if (tracer->has_thread) stop_thread(tracer);
    pthread_mutex_unlock(&all_lock);
    write_batches(tracer, true);
    okl__release_trace_file();
    ctx->backend = tracer->backend;
    ctx->tracer = NULL;
    if (tracer->timer && tracer->timer->close) tracer->timer->close(ctx);
    for (okl_lane *lane = tracer->lanes, *next; lane; lane = next) {
        next = lane->next;
        free(lane);
    }
    free(tracer->events.data);
    free(tracer);
}
