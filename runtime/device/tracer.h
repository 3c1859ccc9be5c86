/* What the files of the tracer share. */
#pragma once

#include "trace.h"
#include "trace_file.h"

#include <semaphore.h>

typedef struct {
    uint8_t kind;
    bool partial, failed, recorded;
    bool has_ticket;        /* from the back end's timer, and not read yet */
    bool is_timed;          /* `times` are known */
    bool is_placed;         /* on the device's track */
    int parent;             /* its index, or -1; a span comes after its parent */
    uint32_t name, details; /* where the batch's text has them, escaped; 0 for none */
    int64_t bytes;
    int64_t began, ended; /* on the host */
    uint64_t ticket;
    okl_times times; /* by the device's clock; once placed, by the host's */
    int64_t busy;    /* the time of the kernels inside it */
} okl_span;

/* Calls that follow each other on the host do so on the device, so they can share a track. A
 * context has as many lanes as it has had calls at once. */
typedef struct okl_lane {
    struct okl_lane *next;
    int track;
    _Atomic int thread; /* that is in it, or 0 */
    /* That thread's. */
    okl_batch *batch;
    int open;    /* the innermost span */
    int skipped; /* those inside it for which there was no memory */
    int listed;  /* the last kernel of a replay to have been entered */
    /* The writer's. */
    int64_t end;
    bool is_named;
} okl_lane;

struct okl_batch {
    STAILQ_ENTRY(okl_batch) in_queue;
    okl_buffer spans, text;
    okl_lane *lane;
    int thread;
    bool wants_times, lacks_room;
    int64_t kernels;
    int read; /* the spans before this one have no ticket */
};

typedef STAILQ_HEAD(okl_batches, okl_batch) okl_batches;

/* Of batches that wait to be written. Beyond it, kernels go untimed until the device catches up. */
enum { OKL_MOST_BACKLOG = 64 << 20 };

typedef struct okl_tracer {
    okl_context *context;
    const okl_backend *backend; /* the real one */
    okl_backend table;
    const okl_timer *timer; /* NULL on cpu, and where the device cannot be timed */
    _Atomic(okl_lane *) lanes;
    LIST_ENTRY(okl_tracer) among_all;

    pthread_mutex_t lock; /* over `posted` */
    okl_batches posted;
    _Atomic int64_t backlog;
    _Atomic bool is_direct; /* it has no thread, so each caller writes */
    bool has_thread;
    pthread_t thread;
    sem_t stop;

    pthread_mutex_t writing; /* over the rest */
    okl_batches running;
    okl_buffer events;
    bool knows_offset, has_noticed;
    int64_t offset;   /* from the device's clock to the host's */
    int64_t last_end; /* by the device's */
} okl_tracer;

static inline okl_span *okl__spans(const okl_batch *batch) {
    return (okl_span *)(void *)batch->spans.data;
}

static inline int okl__span_count(const okl_batch *batch) {
    return (int)(batch->spans.size / sizeof(okl_span));
}

/* trace.c. The lane that this thread is in, or NULL. */
okl_lane *okl__own_lane(const okl_tracer *tracer);
void okl__forget_thread(void);

/* trace_table.c */
void okl__fill_traced_table(okl_tracer *tracer);

/* tracer.c. The first takes the batch over; the second may write what waits, to make room. */
void okl__post_batch(okl_tracer *tracer, okl_batch *batch);
bool okl__has_room(okl_tracer *tracer);

/* trace_events.c. These add to the tracer's `events`. The second needs every ticket read. */
void okl__put_host_events(okl_tracer *tracer, const okl_batch *batch);
void okl__put_device_events(okl_tracer *tracer, okl_batch *batch);
