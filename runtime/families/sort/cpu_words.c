/* Sorts words by radix. It takes enough of the highest bits that differ to tell most words apart,
 * and then sorts each run that those leave tied. Words that would not stay in a cache are first
 * dealt into buckets that do. */
#include "cpu.h"

#include <string.h>

enum {
    MOST_INSERTED = 24,
    CACHED_BYTES = 1 << 19,
    DIGITS = 1 << OKL_MOST_DIGIT_BITS,
    MOST_BUCKETS = 128
};

typedef struct {
    const okl_sort_crew *crew;
    const okl_cpu_loops *loops;
    char *from, *to;
    int low;
    okl_field field;
    int64_t starts[OKL_MOST_PARTS + 1];
    uint64_t least[OKL_MOST_PARTS], most[OKL_MOST_PARTS];
    const uint8_t *buckets;       /* of each digit */
    const int64_t *bucket_starts; /* up to the end of the last */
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

static void deal_part(void *job, int64_t part) {
    const radix *r = job;
    r->loops->deal(r->to, counts_of(r, part), part_of(r, r->from, part), length_of(r, part),
                   r->field, r->buckets);
}

static void sort_buckets_of_part(void *job, int64_t part) {
    const radix *r = job;
    const okl_sort_crew alone = {r->crew->workers, 1, counts_of(r, part)};
    const int size = r->loops->size;
    for (const int64_t *at = r->bucket_starts; *at < r->starts[part + 1]; at++) {
        if (*at < r->starts[part]) continue;
        char *const dealt = r->to + *at * size, *const home = r->from + *at * size;
        memcpy(home, dealt, (size_t)((at[1] - *at) * size)); /* which brings both into the cache */
        okl__sort_cpu_words(&alone, r->loops, home, dealt, at[1] - *at, r->low);
    }
}

static void in_parts(radix *r, okl_task_fn *run) {
    okl__parallel(r->crew->workers, r->crew->parts, run, r);
}

static void turn_about(radix *r) {
    char *const sorted = r->to;
    r->to = r->from, r->from = sorted;
}

static void sum_counts(const radix *r, int64_t digits) {
    int64_t next = 0;
    for (int64_t digit = 0; digit < digits; digit++) {
        for (int part = 0; part < r->crew->parts; part++) {
            const int64_t count = counts_of(r, part)[digit];
            counts_of(r, part)[digit] = next, next += count;
        }
    }
}

static void sort_by_digit(radix *r) {
    in_parts(r, count_part);
    sum_counts(r, (int64_t)r->field.mask + 1);
    in_parts(r, move_part);
    turn_about(r);
}

/* Neighbouring digits share a bucket, as memory is slow to take stores at many places. Two
 * neighbouring buckets hold more than `usual` words. */
__attribute__((noinline)) static void sort_by_buckets(radix *r, int64_t n) {
    const int64_t usual =
        okl__max(okl__ceil_div(n, MOST_BUCKETS / 2 - 1), CACHED_BYTES / 4 / r->loops->size);
    uint8_t buckets[DIGITS];
    int64_t starts[MOST_BUCKETS + 1] = {0}, end = 0;
    int last = 0;
    in_parts(r, count_part);
    for (int digit = 0; digit < DIGITS; digit++) {
        int64_t total = 0;
        for (int part = 0; part < r->crew->parts; part++) total += counts_of(r, part)[digit];
        if (total && end > starts[last] && end + total - starts[last] > usual) starts[++last] = end;
        for (int part = 0; last < digit && part < r->crew->parts; part++) {
            int64_t *const counts = counts_of(r, part);
            counts[last] += counts[digit], counts[digit] = 0;
        }
        buckets[digit] = (uint8_t)last, end += total;
    }
    starts[last + 1] = n;
    sum_counts(r, last + 1);
    r->buckets = buckets, r->bucket_starts = starts;
    in_parts(r, deal_part);
    in_parts(r, sort_buckets_of_part);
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
    if (bits > OKL_MOST_DIGIT_BITS && n * r->loops->size > CACHED_BYTES) {
        r->field = (okl_field){least, DIGITS - 1, high - OKL_MOST_DIGIT_BITS};
        sort_by_buckets(r, n);
        return;
    }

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
