/* The cpu's sums of narrow rows, which are kept apart from the output until they are complete. */
#include "cpu.h"

#include "base/error.h"
#include "device/context.h"

#include <string.h>

enum { LINE = 64, CACHED_SUMS = 1 << 13, BUCKETS_PER_SUM = 4 };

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

okl_status okl__cpu_sum_in_tables(okl_context *ctx, const okl_scatter *s, int64_t count) {
    tabling t = {s, okl__summer(okl__slot_type(s->job, 0)), .count = count};
    t.bytes = okl__round_up(s->cells.count * t.summer->size, LINE);
    t.share = okl__round_up(okl__ceil_div(s->writes, count), OKL_BLOCK);
    okl_tensor scratch;
    OKL_TRY(okl_alloc(ctx, &scratch, OKL_U8, OKL_SHAPE(count * t.bytes)));
    t.tables = scratch.data;
    okl__parallel(&ctx->workers, count, fill_table, &t);
    okl__parallel(&ctx->workers, okl__ceil_div(s->cells.count, OKL_TASK_WRITES), empty_tables, &t);
    return okl_free(&scratch);
}

/* A sum for each place that has been written, in the order in which they came. */
typedef struct {
    const okl_summer *summer;
    char *sums;
    int64_t *places, count, bucket_count;
    uint32_t *buckets; /* 0, or 1 more than a sum's number */
} hashing;

static int64_t number_of(hashing *t, int64_t place) {
    uint64_t hash = (uint64_t)place * UINT64_C(0x9E3779B97F4A7C15);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    int64_t at = (int64_t)((hash >> 34) * (uint64_t)t->bucket_count >> 30);
    for (; t->buckets[at]; at = at + 1 < t->bucket_count ? at + 1 : 0)
        if (t->places[t->buckets[at] - 1] == place) return t->buckets[at] - 1;
    t->places[t->count++] = place;
    t->buckets[at] = (uint32_t)t->count;
    return t->count - 1;
}

/* Takes writes from number `n` on, while there is room for their sums, and returns where it ends.
 */
static int64_t gather(hashing *t, okl_hand *h, int64_t n, int64_t room) {
    static const okl_grid numbers = {.inverse = 1};
    const int64_t writes = h->s->writes;
    t->count = 0;
    memset(t->buckets, 0, (size_t)t->bucket_count * sizeof *t->buckets);
    while (n < writes && t->count + okl__min(h->lanes, writes - n) <= room) {
        const int count = okl__take_writes(h, n, writes);
        const int64_t before = t->count;
        for (int j = 0; j < count; j++)
            if (h->places[j] != OKL_NOWHERE) h->places[j] = number_of(t, h->places[j]);
        t->summer->clear(t->sums + before * t->summer->size, t->count - before);
        t->summer->add(t->sums, &numbers, h->places, h->values, count);
        n += count;
    }
    return n;
}

okl_status okl__cpu_sum_hashed(okl_context *ctx, const okl_scatter *s) {
    const int64_t room = okl__rounds_sums(s->job) ? s->writes : okl__min(s->writes, CACHED_SUMS);
    hashing t = {.summer = okl__summer(okl__slot_type(s->job, 0)),
                 .bucket_count = room * (room > CACHED_SUMS ? 2 : BUCKETS_PER_SUM)};
    okl_tensor scratch;
    OKL_TRY(okl_alloc(ctx, &scratch, OKL_U8,
                      OKL_SHAPE(room * (t.summer->size + 8) + 4 * t.bucket_count)));
    t.sums = scratch.data;
    t.places = (int64_t *)(t.sums + room * t.summer->size);
    t.buckets = (uint32_t *)(t.places + room);
    okl_write_fn *const write = okl__writer(s->job->facts.dtypes[0], OKL_WRITE_ADD);
    okl_hand h;
    okl__open_hand(&h, s);
    for (int64_t n = 0; n < s->writes;) {
        n = gather(&t, &h, n, room);
        for (int64_t i = 0; i < t.count; i += h.lanes) {
            const int count = (int)okl__min(h.lanes, t.count - i);
            t.summer->finish(h.values, t.sums + i * t.summer->size, count);
            write(h.out, t.places + i, h.values, count);
        }
    }
    return okl_free(&scratch);
}
