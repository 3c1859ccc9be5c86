/* Sorting on the cpu. A row becomes words, which are unsigned numbers: its keys, or where indices
 * are wanted, 64 bits with a key above a position. */
#pragma once

#include "base/integers.h"
#include "base/workers.h"
#include "order.h"

enum { OKL_GRID_BYTES = 64, OKL_GRID_STEP = 8 }; /* of a line of a grid; lines taken at once */
enum { OKL_MOST_DIGIT_BITS = 11, OKL_MOST_PARTS = 64, OKL_FLAGGED = 512 };

/* The bits of a word, or of a key, that count: (word - base) >> shift & mask. */
typedef struct {
    uint64_t base, mask;
    int shift;
} okl_field;

/* The inner loops for one size of element or word, on one instruction set. */
typedef struct {
    int size;
    /* On elements. `least` lowers each of `bins` keys; `reach` sets a bit for each key up to the
     * limit, among OKL_FLAGGED or fewer. */
    void (*keys)(void *keys, const void *x, int64_t n, okl_order order);
    void (*least)(void *bins, int64_t count, const void *x, int64_t n, okl_order order);
    void (*reach)(uint64_t *bits, const void *x, int64_t n, okl_order order, uint64_t limit);
    void (*pack)(uint64_t *words, const void *x, int64_t first, int64_t end, okl_order order,
                 okl_field key, int position_bits);
    void (*gather)(void *to, const void *x, const uint64_t *words, int64_t n, uint64_t mask);
    /* Turns sorted keys into values. False if there are zeros or NaNs, which `mend` takes from x.
     */
    bool (*unkey)(void *keys, int64_t n, okl_order order);
    void (*mend)(void *values, int64_t k, const void *x, int64_t n, okl_order order);
    /* On words. */
    void (*bound)(const void *words, int64_t n, uint64_t *least, uint64_t *most);
    void (*count)(int64_t *counts, const void *words, int64_t n, okl_field digit);
    void (*move)(void *to, int64_t *next, const void *words, int64_t n, okl_field digit);
    void (*deal)(void *to, int64_t *next, const void *words, int64_t n, okl_field digit,
                 const uint8_t *buckets); /* as `move`, with a `next` for each digit's bucket */
    void (*insert)(void *words, int64_t n);
    /* From `at` on, finds the next two or more words with one field. Returns their number, or 0. */
    int64_t (*find_run)(const void *words, int64_t *at, int64_t n, okl_field field);
    /* Sorts a row for each word of a line, side by side in a grid of okl__grid_lines(n) lines. */
    void (*network)(void *rows, void *grid, int64_t n);
} okl_cpu_loops;

const okl_cpu_loops *okl__cpu_sort_loops(int size);

static inline int64_t okl__grid_lines(int64_t n) {
    return okl__max(INT64_C(1) << okl__bits_in((uint64_t)n - 1), OKL_GRID_STEP);
}

static inline uint64_t okl__word_at(const void *words, int size, int64_t i) {
    if (size <= 2) return size == 1 ? ((const uint8_t *)words)[i] : ((const uint16_t *)words)[i];
    return size == 4 ? ((const uint32_t *)words)[i] : ((const uint64_t *)words)[i];
}

/* Threads that share a row, each with a part of it. */
typedef struct {
    okl_workers *workers;
    int parts;
    int64_t *counts; /* 2^OKL_MOST_DIGIT_BITS for each part, or 2 for each word if that is less */
} okl_sort_crew;

static inline int64_t okl__part_start(const okl_sort_crew *crew, int64_t n, int64_t part) {
    return crew->parts == 1 ? part * n : okl__min(part * okl__ceil_div(n, crew->parts), n);
}

/* Words that differ only below bit `low` are in order already. `spare` is as large as `words`. */
void okl__sort_cpu_words(const okl_sort_crew *crew, const okl_cpu_loops *loops, void *words,
                         void *spare, int64_t n, int low);
