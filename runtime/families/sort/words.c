/* Plans network.j2 and best.j2, which compare words in local memory. */
#include "planner.h"

#include "base/error.h"

enum { NETWORK_ITEMS = 16 };
enum { FEWEST_BINS = 4, FEWEST_ITEMS = 8, USUAL_ITEMS = 16 };

static int word_bytes(const okl_sorter *s) {
    return s->size < 4 ? 4 : s->size + 4;
}

/* Of the first power of two that is no less. */
static int exponent(int64_t n) {
    return okl__bits_in((uint64_t)n - 1);
}

static int64_t network_bytes(const okl_sorter *s, int64_t group) {
    return group * (NETWORK_ITEMS + 1) * word_bytes(s);
}

static int network_group(const okl_sorter *s) {
    int group = okl__usual_group(s->target);
    while (group > 1 && network_bytes(s, group) > s->target->shared_bytes) group /= 2;
    return group;
}

/* The later rounds take 16 threads. */
int64_t okl__longest_network(const okl_sorter *s) {
    const int64_t group = network_group(s);
    return NETWORK_ITEMS * (group < 16 ? 1 : group);
}

okl_status okl__sort_by_network(okl_sorter *s, const okl_leg *leg) {
    const int row_bits = exponent(leg->from.length), group = network_group(s);
    const okl_variant variant = {&okl__sort_network, .vector = 1, .items = NETWORK_ITEMS,
                                 .resident = s->size == 8 ? 2 : 4, .group = (uint16_t)group};
    okl_sort_launch launch;
    okl__begin_leg(s, leg, &variant, &launch);
    okl__pack_network(&launch.plan,
                      &(okl_network_args){launch.of, row_bits, exponent(group), leg->to.length});
    return okl__launch_leg(s, &launch,
                           okl__ceil_div(leg->rows << row_bits, (int64_t)group * NETWORK_ITEMS),
                           network_bytes(s, group));
}

static int64_t bins_for(int64_t k) {
    return okl__max(INT64_C(2) << exponent(k), FEWEST_BINS);
}

/* At worst, half of a group's words reach their limits. */
static int most_items(const okl_sorter *s) {
    const int64_t per_item = (int64_t)okl__usual_group(s->target) / 2 * word_bytes(s);
    int items = s->size < 8 && s->target->gpu ? 2 * USUAL_ITEMS : USUAL_ITEMS;
    while (items && (items + 4) * per_item > s->target->shared_bytes) items /= 2;
    return items;
}

/* Each bin is compared with every other, which must cost less than a network would. */
bool okl__has_few_best(const okl_sorter *s, const okl_leg *leg) {
    const int64_t length = leg->from.length, k = leg->to.length;
    if (2 * k > okl__usual_group(s->target) || most_items(s) < FEWEST_ITEMS) return false;
    const int64_t bins = bins_for(k);
    return bins <= okl__usual_group(s->target) && length >= 4 * bins && length >= bins * bins / 32;
}

static okl_status launch_best(okl_sorter *s, const okl_leg *leg, int64_t pieces) {
    const int64_t length = leg->from.length, k = leg->to.length, bins = bins_for(k);
    const int64_t group = okl__usual_group(s->target);
    const int64_t slots = INT64_C(1) << exponent(okl__ceil_div(length, pieces));
    const int64_t usual = slots / okl__min(USUAL_ITEMS, most_items(s));
    const int64_t team = pieces > 1 ? group : okl__min(okl__max(usual, bins), group);
    const int64_t items = okl__max(slots / team, FEWEST_ITEMS), teams = group / team;
    const okl_variant variant = {&okl__sort_best, .vector = 1, .items = (uint8_t)items,
                                 .resident = (uint8_t)4, .group = (uint16_t)group};
    okl_sort_launch launch;
    okl__begin_leg(s, leg, &variant, &launch);
    const okl_best_args args = {.of = launch.of,
                                .pieces = pieces,
                                .piece = length / pieces,
                                .longer = length % pieces,
                                .team_bits = exponent(team),
                                .bins = bins,
                                .room = (k - 1) * (team / bins) * items + 1};
    okl__pack_best(&launch.plan, &args);
    return okl__launch_leg(s, &launch, okl__ceil_div(leg->rows * pieces, teams),
                           (group + teams * (args.room + 1)) * word_bytes(s) + 4 * teams);
}

/* The best of a row's pieces make a shorter row, in which equal keys have kept their order. */
okl_status okl__take_best(okl_sorter *s, okl_leg leg) {
    const int64_t longest = (int64_t)okl__usual_group(s->target) * most_items(s);
    while (leg.from.length > longest) {
        const int64_t pieces = okl__ceil_div(leg.from.length, longest);
        const okl_listing like = {.indices = leg.to.indices, .length = pieces * leg.to.length};
        const okl_listing next = okl__other_listing(s, leg.rows, &leg.from, &like);
        OKL_TRY(launch_best(
            s, &(okl_leg){leg.rows, leg.from, {next.values, next.indices, .length = leg.to.length}},
            pieces));
        leg.from = next;
    }
    if (okl__has_few_best(s, &leg) || leg.from.length > okl__longest_network(s))
        return launch_best(s, &leg, 1);
    return okl__sort_by_network(s, &leg);
}
