/* A scatter on the cpu. Wide rows, and floats that are summed into a large output, are sorted.
 * Other sums go through tables, and other writes are made in order. No result depends on the
 * threads. */
#include "cpu.h"

#include "base/error.h"
#include "device/context.h"

#include <string.h>

enum { WIDE_ROW = 32, MOST_TABLES = 64, WRITES_PER_CELL = 16, CELLS_PER_WRITE = 8, LINE = 64 };

/* Each task sums its share of the writes into a table of its own, with a sum for each cell. */
typedef struct {
    const okl_scatter *s;
    const okl_summer *summer;
    char *tables;
    int64_t count, bytes, share;
} tabling;

static void fill_table(void *context, int64_t task) {
    const tabling *t = context;
    char *table = t->tables + task * t->bytes;
    okl_hand h;
    okl__open_hand(&h, t->s);
    t->summer->clear(table, t->s->cells.count);
    const int64_t end = okl__min((task + 1) * t->share, t->s->writes);
    for (int64_t n = task * t->share, count; n < end; n += count) {
        count = okl__take_writes(&h, n, end);
        t->summer->add(table, &t->s->cells, h.places, h.values, (int)count);
    }
}

/* A sum that is as it began adds nothing, and its cell may be no element of the output. */
static void empty_tables(void *context, int64_t task) {
    const tabling *t = context;
    const okl_grid *cells = &t->s->cells;
    const size_t size = (size_t)t->summer->size;
    okl_write_fn *const write = okl__writer(t->s->job->facts.dtypes[0], OKL_WRITE_ADD);
    _Alignas(8) char untouched[OKL_LARGEST_SUM];
    t->summer->clear(untouched, 1);
    okl_hand h;
    okl__open_hand(&h, t->s);
    const int64_t end = okl__min((task + 1) * OKL_TASK_WRITES, cells->count);
    for (int64_t key = task * OKL_TASK_WRITES; key < end; key += h.lanes) {
        const int count = (int)okl__min(h.lanes, end - key);
        char *sums = t->tables + key * size;
        for (int64_t i = 1; i < t->count; i++) t->summer->join(sums, sums + i * t->bytes, count);
        for (int j = 0; j < count; j++)
            h.places[j] = memcmp(sums + j * size, untouched, size)
                              ? cells->low + (key + j) * cells->gap
                              : OKL_NOWHERE;
        t->summer->finish(h.values, sums, count);
        write(h.out, h.places, h.values, count);
    }
}

static okl_status sum_in_tables(okl_context *ctx, tabling *t) {
    okl_tensor scratch;
    OKL_TRY(okl_alloc(ctx, &scratch, OKL_U8, OKL_SHAPE(t->count * t->bytes)));
    t->tables = scratch.data;
    t->share = okl__round_up(okl__ceil_div(t->s->writes, t->count), OKL_BLOCK);
    okl__parallel(&ctx->workers, t->count, fill_table, t);
    okl__parallel(&ctx->workers, okl__ceil_div(t->s->cells.count, OKL_TASK_WRITES), empty_tables,
                  t);
    return okl_free(&scratch);
}

static okl_status write_in_order(const okl_scatter *s) {
    okl_write_fn *const write = okl__writer(s->job->facts.dtypes[0], s->job->step->write);
    okl_hand h;
    okl__open_hand(&h, s);
    for (int64_t n = 0, count; n < s->writes; n += count) {
        count = okl__take_writes(&h, n, s->writes);
        write(h.out, h.places, h.values, (int)count);
    }
    return OKL_OK;
}

okl_status okl__cpu_scatter(okl_context *ctx, const okl_job *job) {
    okl_scatter s;
    okl__find_scatter(job, &s);
    if (s.width >= WIDE_ROW && okl__can_sort(&s, s.entry_count, &s.places)) {
        okl__split_frame(&s);
        return okl__cpu_fold_rows(ctx, &s);
    }
    if (job->step->write != OKL_WRITE_ADD || s.entry_count == 1) return write_in_order(&s);

    tabling t = {&s, .summer = okl__summer(okl__slot_type(job, 0))};
    t.bytes = okl__round_up(s.cells.count * t.summer->size, LINE);
    const int64_t room = okl__scatter_budget(&s) / t.bytes;
    const int64_t worthwhile =
        s.writes / okl__max(OKL_TASK_WRITES, WRITES_PER_CELL * s.cells.count);
    t.count = okl__max(okl__min(okl__min(room, worthwhile), MOST_TABLES), 1);
    if (!okl__adds_floats(job)) return t.count > 1 ? sum_in_tables(ctx, &t) : write_in_order(&s);
    const bool fits = room > 0 || (okl__rounds_sums(job) && t.bytes < 16 * s.writes);
    if ((fits && s.cells.count <= CELLS_PER_WRITE * s.writes) ||
        !okl__can_sort(&s, s.writes, &s.cells))
        return sum_in_tables(ctx, &t);
    return okl__cpu_sum_sorted(ctx, &s);
}
