/* Trains a transformer on the bytes of a file. Each MPI rank takes some rows of every batch and
 * has all the weights. The ranks add their gradients, so they all take the same step. */
#include "../shared/program.h"
#include "model.h"
#include "text.h"
#include "train.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, ranks;

typedef struct {
    model m;
    pass p;
    okl_tensor batch;                 /* this rank's rows, each a byte longer than the context */
    okl_tensor step, one, loss, norm; /* of one element */
    okl_tensor exact, mean, power;    /* what AdamW keeps for each weight */
    okl_graph *graphs[2];             /* a step; with several ranks, its two halves */
} trainer;

static okl_tensor make(okl_context *ctx, okl_dtype dtype, int axes, const int64_t *shape) {
    okl_tensor t;
    check(okl_alloc(ctx, &t, dtype, axes, shape));
    return t;
}

static void find_gradient(trainer *t) {
    model *m = &t->m;
    const double targets = (double)(m->o.batch * m->o.context);
    const okl_tensor logits = forward(m, &t->p), next = okl_slice(t->batch, 1, 1, OKL_END, 1);
    okl_tensor d_logits = OKL_EMPTY;
    check(train_loss(m->ctx, &t->loss, logits, next, targets));
    check(train_loss_grad(m->ctx, &d_logits, logits, next, t->one, targets));
    backward(m, &t->p, d_logits);
}

static void update(trainer *t) {
    model *m = &t->m;
    check(train_norm(m->ctx, &t->norm, m->d_w.all, OKL_ALL_AXES));
    check(train_adamw(m->ctx, &m->w.all, &t->exact, &t->mean, &t->power, m->d_w.all, t->norm,
                      t->exact, t->mean, t->power, t->step, m->o.clip, m->o.rate,
                      (double)m->o.steps));
    check(train_advance(m->ctx, &t->step, &m->seed, t->step, m->seed));
}

/* A host promises more memory than it has, and then kills the process that comes to use it. */
static void check_memory(okl_context *ctx, options o, int64_t rows) {
    const double has = 1e-9 * (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    MPI_Comm host;
    double needs = okl_native(ctx) ? 0 : 1e-9 * least_bytes(o, rows); /* only cpu has no stream */
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Allreduce(MPI_IN_PLACE, &needs, 1, MPI_DOUBLE, MPI_SUM, host);
    MPI_Comm_free(&host);
    if (needs > has) fail("these sizes need %.1f GB of memory, and the host has %.1f", needs, has);
}

/* Allocates all that training needs and records a step. Nothing runs yet. */
static trainer make_trainer(okl_context *ctx, options o) {
    const int64_t first = o.batch * rank / ranks, rows = o.batch * (rank + 1) / ranks - first;
    check_memory(ctx, o, rows);
    trainer t = {make_model(ctx, o), .batch = make(ctx, OKL_U8, OKL_SHAPE(rows, o.context + 1))};
    t.p = make_pass(&t.m, okl_slice(t.batch, 1, 0, o.context, 1), first, o.dropout);
    t.step = make(ctx, OKL_I32, 0, NULL);
    t.one = make(ctx, OKL_F32, 0, NULL);
    t.exact = make(ctx, OKL_F32, 1, t.m.w.all.shape);
    t.mean = make(ctx, OKL_F32, 1, t.m.w.all.shape);
    t.power = make(ctx, OKL_F32, 1, t.m.w.all.shape);

    check(okl_record(ctx));
    find_gradient(&t);
    if (ranks > 1) { /* their exchange waits for the device, so it cannot be recorded */
        check(okl_record_end(ctx, &t.graphs[0]));
        check(okl_record(ctx));
    }
    update(&t);
    check(okl_record_end(ctx, &t.graphs[ranks > 1]));
    return t;
}

static void start(trainer *t) {
    model *m = &t->m;
    const uint64_t seed = (uint64_t)m->o.seed;
    check(train_noise(m->ctx, &t->exact, seed, 1 / sqrt((double)m->o.width)));
    check(okl_cast(m->ctx, &m->w.all, t->exact));
    check(okl_fill(m->ctx, &t->mean, 0));
    check(okl_fill(m->ctx, &t->power, 0));
    check(okl_fill(m->ctx, &t->one, 1));
    check(okl_fill(m->ctx, &t->step, 0));
    check(okl_copy(m->ctx, &m->seed, okl_host(&seed, OKL_U64, 0, NULL)));
    check(train_advance(m->ctx, &t->step, &m->seed, t->step, m->seed));
}

/* Replaces a tensor with its sum over the ranks, which passes through the host's `room`. */
static void add_over_ranks(okl_context *ctx, okl_tensor t, float *room) {
    okl_tensor host = okl_host(room, OKL_F32, t.rank, t.shape);
    const int64_t count = t.rank ? t.shape[0] : 1;
    check(okl_cast(ctx, &host, t));
    for (int64_t at = 0; at < count; at += INT_MAX) {
        const int some = count - at < INT_MAX ? (int)(count - at) : INT_MAX;
        MPI_Allreduce(MPI_IN_PLACE, room + at, some, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    }
    check(okl_cast(ctx, &t, host));
}

static float value_of(okl_context *ctx, okl_tensor t) {
    float value = 0;
    okl_tensor host = okl_host(&value, OKL_F32, 0, NULL);
    check(okl_copy(ctx, &host, t));
    return value;
}

static void report(const trainer *t, int64_t step) {
    const float loss = value_of(t->m.ctx, t->loss), norm = value_of(t->m.ctx, t->norm);
    if (!isfinite(loss + norm))
        fail("the model has blown up by step %" PRId64 "; try a lower --rate", step);
    printf("step %5" PRId64 "  loss %.7f  norm %.7f\n", step, loss, norm);
    if (fflush(stdout) != 0) fail("cannot write the output");
}

static void learn(trainer *t, const text *file) {
    okl_context *ctx = t->m.ctx;
    const options o = t->m.o;
    uint8_t *rows = allocate((size_t)t->batch.shape[0], (size_t)file->row);
    float *room = allocate(ranks > 1 ? (size_t)t->exact.shape[0] : 0, sizeof *room);
    double first = 0; /* the end of the first step, which may have loaded kernels */
    for (int64_t step = 1; step <= o.steps; step++) {
        read_rows(file, rows, (uint64_t)((o.seed + step) * o.batch + t->p.first),
                  t->batch.shape[0]);
        check(okl_copy(ctx, &t->batch, okl_host(rows, OKL_U8, 2, t->batch.shape)));
        check(okl_replay(t->graphs[0]));
        if (ranks > 1) {
            add_over_ranks(ctx, t->m.d_w.all, room);
            add_over_ranks(ctx, t->loss, room);
            check(okl_replay(t->graphs[1]));
        }
        if (rank == 0 && (step == 1 || step % o.every == 0 || step == o.steps)) report(t, step);
        if (step == 1) first = seconds();
    }
    if (rank == 0 && o.steps > 1)
        fprintf(stderr, "%d x %s: %" PRId64 " weights, %.3f ms a step\n", ranks,
                okl_device_name(ctx), t->exact.shape[0],
                1e3 * (seconds() - first) / (double)(o.steps - 1));
    free(rows);
    free(room);
}

/* Goes on from the start of the file, with no dropout. Control characters are shown as '?'. */
static void write_sample(trainer *t, const text *file) {
    model *m = &t->m;
    const int64_t length = m->o.context;
    pass p = make_pass(m, okl_slice(t->p.text, 0, 0, 1, 1), 0, 0);
    okl_tensor drawn = OKL_EMPTY;
    okl_graph *draw;
    check(okl_record(m->ctx));
    const okl_tensor logits = okl_slice(forward(m, &p), 1, length - 1, length, 1);
    check(okl_sample(m->ctx, &drawn, okl_reshape(logits, OKL_SHAPE(1, BYTES)), m->seed));
    check(train_advance(m->ctx, &t->step, &m->seed, t->step, m->seed));
    check(okl_record_end(m->ctx, &draw));

    uint8_t *row = allocate((size_t)file->row, 1), *byte = row + length;
    okl_tensor host = okl_host(byte, OKL_U8, OKL_SHAPE(1));
    read_rows(file, row, 0, 1);
    putchar('\n');
    for (int64_t i = 0; i < m->o.sample; i++) {
        check(okl_copy(m->ctx, &p.text, okl_host(row, OKL_U8, OKL_SHAPE(1, length))));
        check(okl_replay(draw));
        check(okl_cast(m->ctx, &host, drawn));
        putchar(iscntrl(*byte) && *byte != '\n' && *byte != '\t' ? '?' : *byte);
        memmove(row, row + 1, (size_t)length);
    }
    if (putchar('\n') == EOF || fflush(stdout) != 0) fail("cannot write the output");
    okl_graph_free(draw);
    free(p.states);
    free(row);
}

/* A rank that fails just exits, and mpirun then ends the others. */
int main(int argc, char **argv) {
    const options o = parse_options(argc, argv);
    const text file = open_text(o.path, o.context + 1);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (o.batch < ranks) fail("%d ranks need a --batch of at least %d", ranks, ranks);

    okl_context *ctx;
    check(okl_open(&ctx, o.device));
    trainer t = make_trainer(ctx, o);
    start(&t);
    learn(&t, &file);
    if (rank == 0 && o.sample) write_sample(&t, &file);

    okl_graph_free(t.graphs[0]);
    okl_graph_free(t.graphs[1]);
    okl_close(ctx); /* which frees its tensors */
    free(t.p.states);
    free(t.m.w.blocks);
    free(t.m.d_w.blocks);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
