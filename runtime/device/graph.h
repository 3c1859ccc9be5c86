/* A graph is a list of work: launches on a device, jobs on the cpu. A back end may turn a list of
 * launches into something that it runs faster. */
#pragma once

#include "context.h"
#include "pool.h"

#include <opkiln/graph.h>

typedef okl_status okl_work_fn(okl_context *ctx, const void *data);

typedef struct okl_work {
    struct okl_work *next;
    okl_work_fn *run;
    max_align_t data[];
} okl_work;

/* An allocation that a graph needs, and the first of its calls that does. */
typedef struct {
    uint64_t id; /* 0 once the graph has taken the memory over */
    int64_t call;
    const char *name;
} okl_use;

struct okl_graph {
    okl_context *context; /* NULL once that is closed */
    LIST_ENTRY(okl_graph) in_context;
    pthread_mutex_t lock; /* held over a replay, since replays share the scratch */
    okl_work *work;
    int64_t launches;
    void *native; /* from the back end's make_graph, or NULL */
    okl_use *uses;
    size_t use_count, use_room;
    okl_reserve scratch;
    struct okl_batch *spans; /* of its calls, if the context is traced */
    bool captured;           /* a graph of the app's holds its launches */
};

/* NULL if memory ran out. */
okl_graph *okl__new_graph(okl_context *ctx);
/* Frees a list from this item on. */
void okl__free_work(okl_work *work);
/* Frees what the context's graphs hold of it, and any that is still being recorded. */
void okl__close_graphs(okl_context *ctx);

/* Gives back what okl__keep_launch kept. */
okl_kernel *okl__kept_launch(const void *data, okl_launch *launch);
