/* The cpu's scatters of wide rows. A batch of entries is listed as words, each a key above a number
 * in the batch, and sorted. The words of one key, a run, then lie together and in their order. */
#include "cpu.h"

#include "base/error.h"
#include "device/context.h"
#include "sort.h"

enum { SLICE = 4096 };

typedef struct {
    const okl_scatter *s;
    const okl_summer *summer; /* NULL unless floats are summed */
    okl_write_fn *write;
    const uint64_t *list;
    int64_t first, count, chunk, slices;
    int bits;
} sorting;

static int64_t end_of_run(const sorting *p, int64_t i, int64_t limit) {
    const uint64_t key = p->list[i] >> p->bits;
    while (++i < limit && p->list[i] >> p->bits == key) {
    }
    return i;
}

static int64_t place_at(const sorting *p, int64_t i) {
    return p->s->places.low + (int64_t)(p->list[i] >> p->bits) * p->s->places.gap;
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

/* Lists those of the batch's entries that write somewhere, and returns their number. */
static int64_t list_entries(const sorting *p, int64_t end, uint64_t *list) {
    const okl_scatter *s = p->s;
    okl_hand h;
    okl__open_hand(&h, s);
    int64_t listed = 0;
    for (int64_t n = p->first, count; n < end; n += count) {
        count = okl__take_piece(&h, &s->entries, n, end);
        okl__run_piece(&h, &s->entries, NULL, &s->job->step->aim);
        for (int j = 0; j < count; j++) {
            if (h.places[j] == OKL_NOWHERE) continue;
            const uint64_t key = (uint64_t)okl__key_of(&s->places, h.places[j]);
            list[listed++] = key << p->bits | (uint64_t)(n - p->first + j);
        }
    }
    return listed;
}

okl_status okl__cpu_fold_rows(okl_context *ctx, const okl_scatter *s) {
    const okl_job *job = s->job;
    const int64_t batch = okl__batch(s, okl__scatter_budget(s) / 16);
    okl_tensor scratch;
    OKL_TRY(okl_alloc(ctx, &scratch, OKL_U64, OKL_SHAPE(2 * batch)));
    uint64_t *const words = scratch.data;
    sorting p = {.s = s,
                 .summer = okl__adds_floats(job) ? okl__summer(okl__slot_type(job, 0)) : NULL,
                 .write = okl__writer(job->facts.dtypes[0], job->step->write),
                 .chunk = OKL_TASK_WRITES / okl__min(s->width, SLICE),
                 .slices = okl__ceil_div(s->width, SLICE),
                 .bits = okl__bit_length(batch - 1)};
    for (; p.first < s->entry_count; p.first += batch) {
        p.count = list_entries(&p, okl__min(p.first + batch, s->entry_count), words);
        p.list = okl__sort_words_here(words, words + batch, p.count, p.bits,
                                      okl__bit_length(s->places.count - 1));
        okl__parallel(&ctx->workers, okl__ceil_div(p.count, p.chunk) * p.slices, fold_chunk, &p);
    }
    return okl_free(&scratch);
}
