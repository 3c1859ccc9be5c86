/* Plans the loops for long rows, which go by digits. No group waits for another. */
#include "planner.h"

#include "base/error.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, SUMS = DIGITS + 32, TEAM = 32 };
enum { RANGE_BYTES = 48 };                     /* okl_range of narrow.j2 */
enum { MOST_RUNS = 1024, MOST_UNSUMMED = 32 }; /* of a row */
enum { USUAL_ITEMS = 16, MOST_ITEMS = 24, FAR_APART = 1 << 18, LARGE_SORT = 1 << 22 };
enum { SUM_DIGITS = 8, THREADS_PER_UNIT = 4096, MOST_RESIDENT = 16 };

static okl_variant variant_of(const okl_sorter *s, const okl_loop *loop, int group, int items) {
    return (okl_variant){loop, .flags = s->place_size == 8 ? OKL_WIDE : 0, .vector = 1,
                         .items = (uint8_t)items, .group = (uint16_t)group};
}

/* Cuts rows into tiles of about one length, and those into enough runs to fill the device. Returns
 * the bytes of a table. */
static int64_t cut_rows(const okl_sorter *s, const okl_leg *leg, const okl_variant *variant,
                        okl_radix_args *args) {
    const int64_t length = leg->from.length;
    const int64_t tiles = okl__ceil_div(length, (int64_t)variant->group * variant->items);
    const int64_t groups = (int64_t)s->target->units * THREADS_PER_UNIT / variant->group;
    int64_t runs = okl__min(okl__ceil_div(groups, leg->rows), MOST_RUNS);
    if (s->target->few_rounds) runs = MOST_RUNS;
    args->tile = okl__round_up(okl__ceil_div(length, tiles), okl__min(variant->group, TEAM));
    args->tiles = okl__ceil_div(length, args->tile);
    args->run_tiles = okl__min(okl__ceil_div(args->tiles, runs), INT32_MAX / args->tile);
    args->runs = okl__ceil_div(args->tiles, args->run_tiles);
    args->summed = args->runs > MOST_UNSUMMED;
    return leg->rows * (args->runs + args->summed) * DIGITS * s->place_size;
}

static okl_status launch(okl_sorter *s, const okl_leg *leg, const okl_variant *variant,
                         okl_radix_args args, int64_t row_groups, int64_t shared_bytes) {
    okl_sort_launch l;
    okl__begin_leg(s, leg, variant, &l);
    l.plan.launch.buffers[l.plan.launch.buffer_count++] = s->spares[OKL_COUNTS].data;
    args.of = l.of;
    okl__pack_radix(&l.plan, &args);
    return okl__launch_leg(s, &l, leg->rows * row_groups, shared_bytes);
}

static okl_status sum_table(okl_sorter *s, int64_t rows, const okl_radix_args *args) {
    if (!args->summed) return OKL_OK;
    okl_variant variant = variant_of(s, &okl__sort_sum, okl__usual_group(s->target), USUAL_ITEMS);
    variant.vector = (uint8_t)okl__min(SUM_DIGITS, variant.group);
    return launch(s, &(okl_leg){.rows = rows}, &variant, *args, DIGITS / variant.vector,
                  (int64_t)variant.group * s->place_size);
}

static int64_t holder_bytes(const okl_sorter *s, const okl_variant *v) {
    return s->target->warp == TEAM ? 0 : okl__ceil_div(v->group, TEAM) * DIGITS * 4;
}

static int64_t rank_bytes(const okl_variant *v, int lists) {
    return (int64_t)lists * SUMS * (v->flags & OKL_WIDE ? 8 : 4) +
           okl__ceil_div(v->group, TEAM) * DIGITS * 2;
}

/* Without warps, each item costs barriers. */
static int usual_items(const okl_sorter *s) {
    return s->target->warp == TEAM ? USUAL_ITEMS : USUAL_ITEMS / 2;
}

static int64_t whole_bytes(const okl_sorter *s, const okl_variant *v) {
    return rank_bytes(v, 1) + (int64_t)v->group * v->items * (s->size + 2) + holder_bytes(s, v);
}

/* The smallest kernel for rows of this length, else the largest that fits, else one with no items.
 */
static okl_variant whole_variant(const okl_sorter *s, int64_t length) {
    const bool warps = s->target->warp == TEAM;
    const int resident_threads = !warps ? OKL_USUAL_GROUP : s->size == 8 ? 512 : 1024;
    const int64_t most_group = okl__min(resident_threads, s->target->max_group);
    okl_variant v = {&okl__sort_whole, .vector = 1}, fitting = v;
    for (v.group = warps ? TEAM : OKL_USUAL_GROUP; v.group <= most_group; v.group *= 2) {
        v.resident = (uint8_t)okl__min(resident_threads / v.group, MOST_RESIDENT);
        for (int quarters = warps ? 3 : 4; quarters <= 4; quarters++) {
            v.items = (uint8_t)(usual_items(s) * quarters / 4);
            if (whole_bytes(s, &v) > s->target->shared_bytes) return fitting;
            if ((int64_t)v.group * v.items >= length) return v;
            fitting = v;
        }
    }
    return fitting;
}

int64_t okl__longest_whole(const okl_sorter *s) {
    const okl_variant v = whole_variant(s, INT32_MAX);
    return (int64_t)v.group * v.items;
}

okl_status okl__sort_locally(okl_sorter *s, const okl_leg *leg) {
    const okl_variant v = whole_variant(s, leg->from.length);
    return launch(s, leg, &v, (okl_radix_args){0}, 1, whole_bytes(s, &v));
}

static int64_t move_bytes(const okl_sorter *s, const okl_variant *v) {
    const int64_t widest = okl__max(s->size, v->options[OKL_OPTION_INDEXED] ? s->place_size : 0);
    return rank_bytes(v, 2) + (int64_t)DIGITS * s->place_size +
           okl__max(widest * v->group * v->items, holder_bytes(s, v));
}

/* A tile stores a short stretch for each digit, and memory takes longer ones better. That is worth
 * the registers where indices go too, and the stretches lie far apart. */
static okl_variant move_variant(const okl_sorter *s, const okl_leg *leg) {
    okl_variant v = variant_of(s, &okl__sort_move, okl__usual_group(s->target), usual_items(s));
    const bool indexed = leg->to.indices != NULL;
    const bool large = leg->from.length >= FAR_APART && leg->rows * leg->from.length >= LARGE_SORT;
    v.options[OKL_OPTION_INDEXED] = indexed;
    v.resident = s->size == 8 || indexed ? 3 : 4;
    if (s->target->warp == TEAM && indexed && large && s->size >= 4 && s->place_size == 4)
        v.items = MOST_ITEMS, v.resident = 2;
    while (v.items > USUAL_ITEMS && move_bytes(s, &v) > s->target->shared_bytes) v.items -= 4;
    while (v.group > TEAM && move_bytes(s, &v) > s->target->shared_bytes) v.group /= 2;
    return v;
}

okl_status okl__sort_by_digits(okl_sorter *s, const okl_leg *leg) {
    const okl_variant move = move_variant(s, leg);
    const okl_variant count = variant_of(s, &okl__sort_count, move.group, move.items);
    okl_radix_args args = {0};
    args.notes_at = cut_rows(s, leg, &move, &args);
    okl__spare(s, OKL_COUNTS, args.notes_at + leg->rows * args.tiles * DIGITS * 4);
    okl_leg pass = *leg;
    for (int left = s->size - 1; left >= 0; left--, args.shift += DIGIT_BITS) {
        okl_listing like = leg->to;
        if (left % 2) like.values = NULL;
        pass.to = left ? okl__other_listing(s, leg->rows, &pass.from, &like) : leg->to;
        OKL_TRY(launch(s, &pass, &count, args, args.runs, (int64_t)2 * DIGITS * 4));
        OKL_TRY(sum_table(s, leg->rows, &args));
        OKL_TRY(launch(s, &pass, &move, args, args.tiles, move_bytes(s, &move)));
        pass.from = pass.to;
    }
    return OKL_OK;
}

okl_status okl__narrow_rows(okl_sorter *s, const okl_leg *leg, const okl_sorting *call) {
    okl_variant variant =
        variant_of(s, &okl__sort_narrow, okl__usual_group(s->target), s->size == 8 ? 8 : 12);
    variant.resident = s->size == 8 || s->place_size == 8 ? 4 : 5;
    const int64_t shared_bytes =
        RANGE_BYTES + (int64_t)2 * (SUMS + DIGITS) * s->place_size + (int64_t)2 * DIGITS * 4;
    okl_radix_args args = {.best = call->k, .last_bits = (int64_t)okl__last_bits(call)};
    int64_t table_bytes = cut_rows(s, leg, &variant, &args);
    if (args.runs == 1) table_bytes = 0;
    args.notes_at = 2 * table_bytes;
    okl__spare(s, OKL_COUNTS, args.notes_at + leg->rows * args.runs * RANGE_BYTES);
    for (;; args.pass++) {
        args.next_table_at = table_bytes - args.table_at;
        OKL_TRY(launch(s, leg, &variant, args, args.runs, shared_bytes));
        if (args.pass == s->size || args.runs == 1) return OKL_OK;
        args.table_at = args.next_table_at;
        OKL_TRY(sum_table(s, leg->rows, &args));
    }
}
