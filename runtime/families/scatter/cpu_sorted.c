/* The cpu's scatters that sort a list of words, each a key above a number in the batch. The words
 * of one key, a run, then lie together and in their order. */
#include "cpu.h"

#include "base/error.h"
#include "device/context.h"
#include "sort.h"

#include <string.h>

enum { SLICE = 4096, CACHED_WRITES = 1 << 15 };

typedef struct {
    okl_context *ctx;
    const okl_scatter *s;
    const okl_grid *grid;
    const okl_summer *summer; /* NULL unless floats are summed */
    okl_write_fn *write;
    uint64_t *list, *spare;
    char *values; /* of the batch's writes, if they are kept */
    int64_t first, end, count, chunk, slices;
    int bits;
} sorting;

static void list_places(sorting *p, const okl_hand *h, int64_t number, int count) {
    for (int j = 0; j < count; j++) {
        if (h->places[j] == OKL_NOWHERE) continue;
        const uint64_t key = (uint64_t)okl__key_of(p->grid, h->places[j]);
        p->list[p->count++] = key << p->bits | (uint64_t)(number + j);
    }
}

static void sort(sorting *p) {
    uint64_t *const list = p->list;
    p->list = okl__sort_words_here(list, p->spare, p->count, p->bits,
                                   okl__bit_length(p->grid->count - 1));
    if (p->list != list) p->spare = list;
}

static int64_t end_of_run(const sorting *p, int64_t i, int64_t limit) {
    const uint64_t key = p->list[i] >> p->bits;
    while (++i < limit && p->list[i] >> p->bits == key) {
    }
    return i;
}

static int64_t place_at(const sorting *p, int64_t i) {
    return p->grid->low + (int64_t)(p->list[i] >> p->bits) * p->grid->gap;
}

static void write_piece(const sorting *p, okl_hand *h, int64_t place) {
    const okl_layout *columns = &p->s->columns;
    const int count = h->length * h->rows;
    if (columns->axes[0].strides[0] == 1 &&
        (h->rows == 1 || columns->axes[1].strides[0] == h->length)) {
        p->write(h->out + (place + h->at[0]) * okl__size(p->s->job, 0), NULL, h->values, count);
        return;
    }
    for (int j = 0; j < count; j++) h->places[j] = place;
    okl__add_columns(h, columns);
    p->write(h->out, h->places, h->values, count);
}

static void fold_run(const sorting *p, okl_hand *h, int64_t begin, int64_t end) {
    const okl_scatter *s = p->s;
    const int count = h->length * h->rows;
    const bool sums = p->summer && end - begin > 1;
    _Alignas(64) char totals[OKL_BLOCK * OKL_LARGEST_SUM];
    if (sums) p->summer->clear(totals, count);
    for (int64_t i = s->job->step->write == OKL_WRITE_SET ? end - 1 : begin; i < end; i++) {
        int64_t shifts[OKL_MAX_OPERANDS];
        okl__offsets_at(&s->entries, p->first + (int64_t)(p->list[i] & ((1U << p->bits) - 1)),
                        shifts);
        okl__run_piece(h, &s->columns, shifts, &s->job->step->map);
        if (sums)
            p->summer->add(totals, NULL, NULL, h->values, count);
        else
            write_piece(p, h, place_at(p, i));
    }
    if (!sums) return;
    p->summer->finish(h->values, totals, count);
    write_piece(p, h, place_at(p, begin));
}

/* A task has a slice of the columns, of the runs that begin in a chunk of the list. */
static void fold_chunk(void *context, int64_t task) {
    const sorting *p = context;
    const int64_t left = task % p->slices * SLICE, right = okl__min(left + SLICE, p->s->width);
    const int64_t first = task / p->slices * p->chunk, limit = okl__min(first + p->chunk, p->count);
    okl_hand h;
    okl__open_hand(&h, p->s);
    for (int64_t begin = first ? end_of_run(p, first - 1, limit) : 0, end; begin < limit;
         begin = end) {
        end = end_of_run(p, begin, p->count);
        for (int64_t column = left; column < right; column += (int64_t)h.length * h.rows) {
            okl__take_piece(&h, &p->s->columns, column, right);
            fold_run(p, &h, begin, end);
        }
    }
}

static void list_entries(sorting *p) {
    okl_hand h;
    okl__open_hand(&h, p->s);
    for (int64_t n = p->first, count; n < p->end; n += count) {
        count = okl__take_piece(&h, &p->s->entries, n, p->end);
        okl__run_piece(&h, &p->s->entries, NULL, &p->s->job->step->aim);
        list_places(p, &h, n - p->first, (int)count);
    }
}

static void fold_rows(sorting *p) {
    list_entries(p);
    sort(p);
    p->slices = okl__ceil_div(p->s->width, SLICE);
    p->chunk = OKL_TASK_WRITES / okl__min(p->s->width, SLICE);
    okl__parallel(&p->ctx->workers, okl__ceil_div(p->count, p->chunk) * p->slices, fold_chunk, p);
}

static void sum_writes(sorting *p) {
    const size_t size = okl_dtype_size(okl__slot_type(p->s->job, 0));
    okl_hand h;
    okl__open_hand(&h, p->s);
    for (int64_t n = p->first, count; n < p->end; n += count) {
        count = okl__take_writes(&h, n, p->end);
        list_places(p, &h, n - p->first, (int)count);
        memcpy(p->values + (n - p->first) * size, h.values, count * size);
    }
    sort(p);
    _Alignas(64) char totals[OKL_BLOCK * OKL_LARGEST_SUM];
    for (int64_t i = 0; i < p->count;) {
        int runs = 0;
        p->summer->clear(totals, okl__min(h.lanes, p->count - i));
        for (int64_t end; runs < h.lanes && i < p->count; runs++, i = end) {
            end = end_of_run(p, i, p->count);
            h.places[runs] = place_at(p, i);
            p->summer->gather(totals + runs * p->summer->size, p->list + i, (1U << p->bits) - 1,
                              p->values, end - i);
        }
        p->summer->finish(h.values, totals, runs);
        p->write(h.out, h.places, h.values, runs);
    }
}

static okl_status in_batches(sorting p, int64_t count, int64_t most, int64_t value_bytes,
                             void (*run)(sorting *)) {
    const okl_job *job = p.s->job;
    const int64_t batch = okl__batch(p.s, count, p.grid, most);
    okl_tensor scratch;
    OKL_TRY(okl_alloc(p.ctx, &scratch, OKL_U8, OKL_SHAPE(batch * (16 + value_bytes))));
    p.list = scratch.data, p.spare = p.list + batch, p.values = (char *)(p.spare + batch);
    p.bits = okl__bit_length(batch - 1);
    p.summer = okl__adds_floats(job) ? okl__summer(okl__slot_type(job, 0)) : NULL;
    p.write = okl__writer(job->facts.dtypes[0], job->step->write);
    for (; p.first < count; p.first = p.end) {
        p.end = okl__min(p.first + batch, count), p.count = 0;
        run(&p);
    }
    return okl_free(&scratch);
}

okl_status okl__cpu_fold_rows(okl_context *ctx, const okl_scatter *s) {
    return in_batches((sorting){ctx, s, .grid = &s->places}, s->entry_count,
                      okl__scatter_budget(s) / 16, 0, fold_rows);
}

okl_status okl__cpu_sum_sorted(okl_context *ctx, const okl_scatter *s) {
    const int64_t size = (int64_t)okl_dtype_size(okl__slot_type(s->job, 0));
    return in_batches((sorting){ctx, s, .grid = &s->cells}, s->writes, CACHED_WRITES, size,
                      sum_writes);
}
