/* Sorts rows on the cpu: many short ones side by side, the best of a row through a limit, and any
 * others by radix. Threads take whole rows, or parts of one where those are few and long. */
#include "cpu.h"

#include "base/error.h"
#include "device/context.h"
#include "kernel/block.h"

#include <string.h>

enum { LEAST_PART = 1 << 15, LONGEST_GRID = 1 << 13, FEWEST_BINS = 16 };

typedef struct {
    const okl_sorting *s;
    okl_order order;
    const okl_cpu_loops *elements, *words;
    okl_sort_crew crew;
    int64_t tasks, lanes; /* rows at a time */
    int64_t room;         /* for the elements that reach a limit; 0 where none is set */
    char *scratch;
    int64_t task_bytes, spare_at, counts_at, found_at, places_at;
} sorter;

/* A row on its way. */
typedef struct {
    const sorter *by;
    okl_sort_crew crew;
    const char *x;
    int64_t length;
    const int64_t *places; /* the indices of x's elements; NULL for their positions */
    char *values;
    int64_t *indices;
    char *words, *spare;
    okl_field key;
    int position_bits;
    _Atomic bool to_mend;
} row;

static uint64_t key_at(const row *r, int64_t position) {
    uint64_t key = 0; /* the host is little-endian */
    r->by->elements->keys(&key, r->x + position * r->by->elements->size, 1, r->by->order);
    return key;
}

static uint64_t position_mask(const row *r) {
    return (UINT64_C(1) << r->position_bits) - 1;
}

static void in_parts(row *r, okl_task_fn *run) {
    if (r->crew.parts == 1)
        run(r, 0);
    else
        okl__parallel(r->crew.workers, r->crew.parts, run, r);
}

static void make_part(void *job, int64_t part) {
    const row *r = job;
    const okl_cpu_loops *loops = r->by->elements;
    const int64_t first = okl__part_start(&r->crew, r->length, part);
    const int64_t end = okl__part_start(&r->crew, r->length, part + 1);
    if (r->position_bits)
        loops->pack((uint64_t *)r->words, r->x, first, end, r->by->order, r->key, r->position_bits);
    else
        loops->keys(r->words + first * loops->size, r->x + first * loops->size, end - first,
                    r->by->order);
}

/* Where a key and a position would not fit in a word, the key loses its lowest bits. */
static void make_words(row *r) {
    const okl_cpu_loops *loops = r->by->elements;
    r->key = (okl_field){0};
    if (r->position_bits + 8 * loops->size > 64) {
        const int bits = r->position_bits;
        uint64_t most;
        r->position_bits = 0;
        in_parts(r, make_part);
        loops->bound(r->words, r->length, &r->key.base, &most);
        r->key.shift = (int)okl__max(okl__bits_in(most - r->key.base) + bits - 64, 0);
        r->position_bits = bits;
    }
    in_parts(r, make_part);
}

/* Sorts the words that are tied for lack of the lowest `lost` bits of their keys. */
static void untie(const row *r, uint64_t *words, int64_t length, int lost) {
    const okl_sort_crew alone = {r->crew.workers, 1, r->crew.counts};
    const okl_field key = {0, UINT64_MAX, r->position_bits};
    const int still_lost = (int)okl__max(lost + r->position_bits - 64, 0);
    for (int64_t at = 0, n; (n = r->by->words->find_run(words, &at, length, key)); at += n) {
        for (int64_t i = at; i < at + n; i++) {
            const uint64_t position = words[i] & position_mask(r);
            const uint64_t rest = (key_at(r, (int64_t)position) - r->key.base) << (64 - lost);
            words[i] = rest >> (64 - lost + still_lost) << r->position_bits | position;
        }
        okl__sort_cpu_words(&alone, r->by->words, words + at, r->spare, n, r->position_bits);
        if (still_lost) untie(r, words + at, n, still_lost);
    }
}

/* Values wait in scratch memory, as they may be about to replace x. */
static void read_part(void *job, int64_t part) {
    row *r = job;
    const okl_cpu_loops *loops = r->by->elements;
    const int64_t first = okl__part_start(&r->crew, r->by->s->k, part);
    const int64_t n = okl__part_start(&r->crew, r->by->s->k, part + 1) - first;
    if (!r->position_bits) {
        if (!loops->unkey(r->words + first * loops->size, n, r->by->order)) r->to_mend = true;
        return;
    }
    uint64_t *const words = (uint64_t *)r->words + first;
    const uint64_t mask = position_mask(r);
    if (r->values) loops->gather(r->spare + first * loops->size, r->x, words, n, mask);
    if (r->places) okl__cpu_sort_loops(8)->gather(words, r->places, words, n, mask);
    const uint64_t kept = r->places ? UINT64_MAX : mask;
    for (int64_t i = 0, *to = r->indices + first; i < n; i++) to[i] = (int64_t)(words[i] & kept);
}

static void write_part(void *job, int64_t part) {
    const row *r = job;
    const int size = r->by->elements->size;
    const int64_t first = okl__part_start(&r->crew, r->by->s->k, part) * size;
    const int64_t end = okl__part_start(&r->crew, r->by->s->k, part + 1) * size;
    memcpy(r->values + first, (r->position_bits ? r->spare : r->words) + first,
           (size_t)(end - first));
}

static void take_words(row *r) {
    if (r->key.shift) untie(r, (uint64_t *)r->words, r->length, r->key.shift);
    in_parts(r, read_part);
    if (r->to_mend) r->by->elements->mend(r->words, r->by->s->k, r->x, r->length, r->by->order);
    if (r->values) in_parts(r, write_part);
}

static void sort_row(row *r) {
    make_words(r);
    okl__sort_cpu_words(&r->crew, r->by->words, r->words, r->spare, r->length, r->position_bits);
    take_words(r);
}

static row row_at(const sorter *by, char *scratch, int64_t number) {
    const okl_sorting *s = by->s;
    const int size = by->elements->size;
    row r = {by,
             {by->crew.workers, by->crew.parts, (int64_t *)(scratch + by->counts_at)},
             (const char *)s->x->data + (s->x->offset + number * s->pitch) * size,
             s->length,
             .words = scratch,
             .spare = scratch + by->spare_at};
    if (s->values) r.values = (char *)s->values->data + (s->values->offset + number * s->k) * size;
    if (s->indices) r.indices = (int64_t *)s->indices->data + s->indices->offset + number * s->k;
    if (s->indices) r.position_bits = okl__bits_in((uint64_t)(by->room ? by->room : s->length));
    return r;
}

static void sort_side_by_side(const sorter *by, char *scratch, int64_t first, int64_t count) {
    const int64_t length = by->s->length, row_bytes = length * by->words->size;
    okl_field keys[OKL_GRID_BYTES];
    for (int64_t i = 0; i < count; i++) {
        row r = row_at(by, scratch, first + i);
        r.words += i * row_bytes;
        make_words(&r);
        keys[i] = r.key;
    }
    memset(scratch + count * row_bytes, 0, (size_t)((by->lanes - count) * row_bytes));
    by->words->network(scratch, scratch + by->spare_at, length);
    for (int64_t i = 0; i < count; i++) {
        row r = row_at(by, scratch, first + i);
        r.words += i * row_bytes, r.key = keys[i];
        take_words(&r);
    }
}

/* Deals a row into bins, as best.j2 does. No more than k - 1 of those have a key below this one. */
static uint64_t find_limit(const row *r) {
    const okl_cpu_loops *loops = r->by->elements;
    const int64_t k = r->by->s->k, bins = okl__round_up(2 * k, FEWEST_BINS);
    memset(r->words, 0xff, (size_t)(bins * loops->size));
    loops->least(r->words, bins, r->x, r->length, r->by->order);
    okl__sort_cpu_words(&r->crew, loops, r->words, r->spare, bins, 0);
    return okl__word_at(r->words, loops->size, k - 1);
}

/* Lists the elements that reach the limit. A full list is cut to its best, for a stricter limit. */
static void take_best(const row *whole, char *scratch) {
    const sorter *by = whole->by;
    const int size = by->elements->size;
    char *const values = scratch + by->found_at;
    int64_t *const places = (int64_t *)(scratch + by->places_at);
    row found = *whole;
    found.x = found.values = values, found.places = found.indices = places, found.length = 0;
    uint64_t limit = find_limit(whole), bits[OKL_FLAGGED / 64];
    bool beatable = true;
    for (int64_t first = 0; first < whole->length && beatable; first += OKL_FLAGGED) {
        const int64_t n = okl__min(whole->length - first, OKL_FLAGGED);
        const int64_t before = found.length;
        by->elements->reach(bits, whole->x + first * size, n, by->order, limit);
        for (int64_t i = 0; i < n; i += 64)
            for (uint64_t left = bits[i / 64]; left; left &= left - 1)
                places[found.length++] = first + i + __builtin_ctzll(left);
        by->elements->gather(values + before * size, whole->x, (uint64_t *)places + before,
                             found.length - before, UINT64_MAX);
        if (found.length + OKL_FLAGGED <= by->room) continue;
        sort_row(&found);
        found.length = by->s->k, found.to_mend = false;
        limit = key_at(&found, found.length - 1);
        beatable = limit-- > 0;
    }
    found.values = whole->values, found.indices = whole->indices;
    sort_row(&found);
}

static void run_task(void *job, int64_t task) {
    const sorter *by = job;
    char *const scratch = by->scratch + task * by->task_bytes;
    const int64_t share = okl__round_up(okl__ceil_div(by->s->rows, by->tasks), by->lanes);
    const int64_t end = okl__min((task + 1) * share, by->s->rows);
    for (int64_t number = task * share; number < end; number += by->lanes) {
        row r = row_at(by, scratch, number);
        if (by->lanes > 1)
            sort_side_by_side(by, scratch, number, okl__min(by->lanes, end - number));
        else if (by->room)
            take_best(&r, scratch);
        else
            sort_row(&r);
    }
}

static int64_t take_bytes(sorter *by, int64_t bytes) {
    const int64_t at = by->task_bytes;
    by->task_bytes += okl__round_up(bytes, OKL_GRID_BYTES);
    return at;
}

static void lay_out_scratch(sorter *by) {
    const int64_t length = by->room ? by->room : by->s->length, bytes = length * by->words->size;
    const int64_t digits = okl__min(2 * length, 1 << OKL_MOST_DIGIT_BITS);
    take_bytes(by, by->lanes * bytes);
    by->spare_at = take_bytes(by, by->lanes > 1 ? okl__grid_lines(length) * OKL_GRID_BYTES : bytes);
    by->counts_at = take_bytes(by, by->crew.parts * digits * (int64_t)sizeof(int64_t));
    by->found_at = take_bytes(by, by->room * by->elements->size);
    by->places_at = take_bytes(by, by->room * (int64_t)sizeof(int64_t));
}

static void plan(sorter *by) {
    const okl_sorting *s = by->s;
    const int threads = by->crew.workers->count;
    const int64_t lanes = OKL_GRID_BYTES / by->words->size;
    const int64_t longest_grid = okl__cpu_isa() ? LONGEST_GRID : LONGEST_GRID / 64;
    const int64_t parts = okl__min(s->length / LEAST_PART, okl__min(threads, OKL_MOST_PARTS));
    by->lanes = by->crew.parts = 1;
    if (s->rows >= lanes && s->length <= longest_grid && s->length < okl__max(16 * s->k, 64))
        by->lanes = lanes;
    else if (s->length >= okl__max(8 * s->k, 64))
        by->room = 2 * s->k + FEWEST_BINS + OKL_FLAGGED;
    else if (parts > s->rows)
        by->crew.parts = (int)parts;
    const int64_t most = okl__min(s->rows / by->lanes, s->rows * s->length / LEAST_PART);
    by->tasks = by->crew.parts > 1 ? 1 : okl__max(okl__min(most, threads), 1);
    lay_out_scratch(by);
}

okl_status okl__sort_on_cpu(okl_context *ctx, const okl_sorting *s) {
    const int size = (int)okl_dtype_size(s->x->dtype);
    sorter by = {s, okl__order_of(s), okl__cpu_sort_loops(size),
                 okl__cpu_sort_loops(s->indices ? 8 : size), .crew.workers = &ctx->workers};
    plan(&by);
    okl_tensor scratch;
    OKL_TRY(okl_alloc(ctx, &scratch, OKL_U8, OKL_SHAPE(by.tasks * by.task_bytes)));
    by.scratch = scratch.data;
    okl__parallel(&ctx->workers, by.tasks, run_task, &by);
    return okl_free(&scratch);
}
