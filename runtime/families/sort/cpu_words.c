/* Sorts words by radix. It takes enough of the highest bits that differ to tell most words apart,
 * and then sorts each run that those leave tied. */
#include "cpu.h"

#include <string.h>

enum { MOST_INSERTED = 24 };

typedef struct {
    const okl_sort_crew *crew;
    const okl_cpu_loops *loops;
    char *from, *to;
    int low;
    okl_field field;
    int64_t starts[OKL_MOST_PARTS + 1];
    uint64_t least[OKL_MOST_PARTS], most[OKL_MOST_PARTS];
} radix;

static char *part_of(const radix *r, char *words, int64_t part) {
    return words + r->starts[part] * r->loops->size;
}

static int64_t length_of(const radix *r, int64_t part) {
    return r->starts[part + 1] - r->starts[part];
}

static int64_t *counts_of(const radix *r, int64_t part) {
    return r->crew->counts + (part << OKL_MOST_DIGIT_BITS);
}

static void bound_part(void *job, int64_t part) {
    radix *r = job;
    r->loops->bound(part_of(r, r->from, part), length_of(r, part), r->least + part, r->most + part);
}

static void count_part(void *job, int64_t part) {
    const radix *r = job;
    memset(counts_of(r, part), 0, (r->field.mask + 1) * sizeof(int64_t));
    r->loops->count(counts_of(r, part), part_of(r, r->from, part), length_of(r, part), r->field);
}

static void move_part(void *job, int64_t part) {
    const radix *r = job;
    r->loops->move(r->to, counts_of(r, part), part_of(r, r->from, part), length_of(r, part),
                   r->field);
}

static void copy_part(void *job, int64_t part) {
    const radix *r = job;
    memcpy(part_of(r, r->to, part), part_of(r, r->from, part),
           (size_t)(length_of(r, part) * r->loops->size));
}

static void untie_part(void *job, int64_t part) {
    const radix *r = job;
    const okl_sort_crew alone = {r->crew->workers, 1, counts_of(r, part)};
    const int size = r->loops->size;
    for (int64_t at = r->starts[part], n;
         (n = r->loops->find_run(r->from, &at, r->starts[part + 1], r->field)); at += n)
        okl__sort_cpu_words(&alone, r->loops, r->from + at * size, r->to + at * size, n, r->low);
}

static void in_parts(radix *r, okl_task_fn *run) {
    okl__parallel(r->crew->workers, r->crew->parts, run, r);
}

static void turn_about(radix *r) {
    char *const sorted = r->to;
    r->to = r->from, r->from = sorted;
}

static void sort_by_digit(radix *r) {
    in_parts(r, count_part);
    int64_t next = 0;
    for (uint64_t digit = 0; digit <= r->field.mask; digit++) {
        for (int part = 0; part < r->crew->parts; part++) {
            const int64_t count = counts_of(r, part)[digit];
            counts_of(r, part)[digit] = next, next += count;
        }
    }
    in_parts(r, move_part);
    turn_about(r);
}

/* Moves the starts of the parts so that none cuts a run. */
static void untie(radix *r, int64_t n) {
    const int size = r->loops->size;
    for (int part = 1; part < r->crew->parts; part++) {
        int64_t at = okl__max(r->starts[part], r->starts[part - 1]);
        const uint64_t last =
            (okl__word_at(r->from, size, at - 1) - r->field.base) >> r->field.shift;
        while (at < n &&
               (okl__word_at(r->from, size, at) - r->field.base) >> r->field.shift == last)
            at++;
        r->starts[part] = at;
    }
    in_parts(r, untie_part);
}

static void sort_many(radix *r, int64_t n) {
    const char *const words = r->from;
    for (int part = 0; part <= r->crew->parts; part++)
        r->starts[part] = okl__part_start(r->crew, n, part);
    in_parts(r, bound_part);
    uint64_t least = UINT64_MAX, most = 0;
    for (int part = 0; part < r->crew->parts; part++) {
        least = r->least[part] < least ? r->least[part] : least;
        most = r->most[part] > most ? r->most[part] : most;
    }
    least = least >> r->low << r->low;
    const int high = okl__bits_in(most - least), bits = high - r->low;
    if (bits <= 0) return;

    /* Floats spend their first bits on an exponent. */
    const int length_bits = okl__bits_in((uint64_t)n - 1);
    const int64_t enough = okl__min(bits, length_bits + (bits > 32 ? 11 : 8));
    const int64_t widest = okl__min(length_bits, OKL_MOST_DIGIT_BITS);
    const int passes = (int)okl__ceil_div(enough, widest);
    const int taken = (int)okl__min(bits, passes * widest);
    r->field = (okl_field){least, .shift = high - taken};
    for (int left = passes; left; left--) {
        const int digit_bits = (high - r->field.shift) / left;
        r->field.mask = (UINT64_C(1) << digit_bits) - 1;
        sort_by_digit(r);
        r->field.shift += digit_bits;
    }
    if (r->from != words) in_parts(r, copy_part), turn_about(r);
    r->field = (okl_field){least, UINT64_MAX, high - taken};
    if (taken < bits) untie(r, n);
}

void okl__sort_cpu_words(const okl_sort_crew *crew, const okl_cpu_loops *loops, void *words,
                         void *spare, int64_t n, int low) {
    if (n <= MOST_INSERTED) {
        loops->insert(words, n);
        return;
    }
    radix r;
    r.crew = crew, r.loops = loops, r.from = words, r.to = spare, r.low = low;
    sort_many(&r, n);
}
