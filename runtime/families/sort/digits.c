/* Plans the loops for long rows, which go by digits. No group waits for another. */
#include "planner.h"

#include "base/error.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, SUMS = DIGITS + 32, TEAM = 32 };
enum { RANGE_BYTES = 48 };                     /* okl_range of narrow.j2 */
enum { MOST_RUNS = 1024, MOST_UNSUMMED = 32 }; /* of a row */
enum { SUM_DIGITS = 8, THREADS_PER_UNIT = 2048 };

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
    okl_variant variant = variant_of(s, &okl__sort_sum, okl__usual_group(s->target), 16);
    variant.vector = (uint8_t)okl__min(SUM_DIGITS, variant.group);
    return launch(s, &(okl_leg){.rows = rows}, &variant, *args, DIGITS / variant.vector,
                  (int64_t)variant.group * s->place_size);
}

static int64_t move_bytes(const okl_sorter *s, const okl_variant *v) {
    const int64_t teams = okl__ceil_div(v->group, TEAM);
    const int64_t widest = okl__max(s->size, v->options[OKL_OPTION_INDEXED] ? s->place_size : 0);
    const int64_t holders = s->target->warp == TEAM ? 0 : teams * DIGITS * 4;
    return (int64_t)(2 * SUMS + DIGITS) * s->place_size + teams * DIGITS * 2 +
           okl__max(widest * v->group * v->items, holders);
}

static okl_variant move_variant(const okl_sorter *s, bool indexed) {
    const bool warps = s->target->warp == TEAM;
    okl_variant v = variant_of(s, &okl__sort_move, okl__usual_group(s->target), warps ? 16 : 8);
    v.options[OKL_OPTION_INDEXED] = indexed;
    while (v.group > TEAM && move_bytes(s, &v) > s->target->shared_bytes) v.group /= 2;
    v.resident = (uint8_t)(s->size == 8 || indexed ? 3 : 4);
    return v;
}

okl_status okl__sort_by_digits(okl_sorter *s, const okl_leg *leg) {
    const okl_variant move = move_variant(s, leg->to.indices);
    const okl_variant count = variant_of(s, &okl__sort_count, move.group, move.items);
    okl_radix_args args = {0};
    args.notes_at = cut_rows(s, leg, &move, &args);
    okl__spare(s, OKL_COUNTS, args.notes_at + leg->rows * args.tiles * DIGITS * 4);
    okl_leg pass = *leg;
    for (int left = s->size - 1; left >= 0; left--, args.shift += DIGIT_BITS) {
        okl_listing like = leg->to;
        if (left % 2) like.values = NULL;
        pass.to = left ? okl__other_listing(s, leg->rows, &pass.from, &like) : leg->to;
        OKL_TRY(launch(s, &pass, &count, args, args.runs, (DIGITS + 1) * INT64_C(4)));
        OKL_TRY(sum_table(s, leg->rows, &args));
        OKL_TRY(launch(s, &pass, &move, args, args.tiles, move_bytes(s, &move)));
        pass.from = pass.to;
    }
    return OKL_OK;
}

okl_status okl__narrow_rows(okl_sorter *s, const okl_leg *leg) {
    const okl_variant variant = variant_of(s, &okl__sort_narrow, okl__usual_group(s->target), 16);
    const int64_t shared_bytes =
        RANGE_BYTES + (int64_t)2 * (SUMS + DIGITS) * s->place_size + (int64_t)2 * DIGITS * 4;
    okl_radix_args args = {0};
    const int64_t table_bytes = cut_rows(s, leg, &variant, &args);
    args.notes_at = 2 * table_bytes;
    okl__spare(s, OKL_COUNTS, args.notes_at + leg->rows * args.runs * RANGE_BYTES);
    for (;; args.pass++) {
        args.shift = DIGIT_BITS * okl__max(s->size - 1 - args.pass, 0);
        args.next_table_at = table_bytes - args.table_at;
        OKL_TRY(launch(s, leg, &variant, args, args.runs, shared_bytes));
        if (args.pass == s->size) return OKL_OK;
        args.table_at = args.next_table_at;
        OKL_TRY(sum_table(s, leg->rows, &args));
    }
}
