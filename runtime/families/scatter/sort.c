/* Launches sort.j2, and sorts on the host. */
#include "sort.h"

#include "base/error.h"
#include "kernel/launch.h"
#include "loops/scatter.h"

#include <string.h>

enum { COUNTS, MOVES, COMPARES };
enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, TEAM = 32, ITEMS = 8, MOST_COMPARED = 512 };
enum { HOST_DIGIT_BITS = 11 };

/* Each group reads the counts of all, so their number goes as the root of the words'. */
static int64_t most_groups(int64_t count) {
    int64_t groups = 1;
    while (groups < 1024 && 16 * groups * groups < count) groups *= 2;
    return groups;
}

int64_t okl__lay_out_words(int64_t count, okl_word_list *words) {
    words->count = count;
    words->list_at = most_groups(count) * DIGITS * 4;
    words->spare_at = words->list_at + 8 * count;
    return words->spare_at + 8 * count;
}

static int shared_bytes(int group) {
    return (1 + 2 * (int)okl__ceil_div(group, TEAM)) * DIGITS * 4;
}

static okl_status launch(okl_context *ctx, okl_target *target, const okl_word_list *words,
                         okl_sort_args args) {
    okl_job job;
    okl__take_own_op(&job, &okl__scatter__words_op, OKL_U64);
    okl__set_dtypes(&job, okl__scatter__words_op.forms->dtypes);
    job.facts.placed[0] = job.facts.placed[1] = words->memory;
    okl_variant variant = {&okl__scatter_sort, .vector = 1, .items = ITEMS,
                           .group = okl__usual_group(target)};
    while (variant.group > TEAM && shared_bytes(variant.group) > target->shared_bytes)
        variant.group /= 2;
    const okl_layout layout = {.count = 2, .starts = {words->spare_at / 8, words->list_at / 8}};
    okl_plan plan;
    okl__begin_plan(target, &job, &layout, &variant, &plan);
    plan.launch.buffers[plan.launch.buffer_count++] = words->memory->data;
    plan.launch.shared_bytes = (uint32_t)shared_bytes(variant.group);
    const int64_t share = okl__ceil_div(words->count, most_groups(words->count));
    args.count = words->count;
    args.share =
        args.pass == COMPARES ? variant.group : okl__round_up(share, variant.group * ITEMS);
    plan.launch.groups = (uint32_t)okl__ceil_div(args.count, args.share);
    okl__pack_sort(&plan, &args);
    return okl__launch(ctx, target, &job, &plan);
}

okl_status okl__sort_words(okl_context *ctx, okl_target *target, okl_word_list *words, int low,
                           int bits) {
    const bool few = words->count <= MOST_COMPARED && bits < 64;
    for (int passes = few ? 1 : (int)okl__ceil_div(bits, DIGIT_BITS); passes > 0; passes--) {
        const int taken = bits / passes;
        okl_sort_args args = {.mask = (int64_t)((UINT64_C(1) << taken) - 1), .shift = low};
        if (!few) OKL_TRY(launch(ctx, target, words, args));
        args.pass = few ? COMPARES : MOVES;
        OKL_TRY(launch(ctx, target, words, args));
        *words = (okl_word_list){words->memory, words->count, words->spare_at, words->list_at};
        low += taken, bits -= taken;
    }
    return OKL_OK;
}

uint64_t *okl__sort_words_here(uint64_t *list, uint64_t *spare, int64_t count, int low, int bits) {
    const int most = count < 1 << HOST_DIGIT_BITS ? DIGIT_BITS - 2 : HOST_DIGIT_BITS;
    for (int passes = (int)okl__ceil_div(bits, most); passes > 0 && count > 1; passes--) {
        const int taken = bits / passes;
        const uint64_t mask = (UINT64_C(1) << taken) - 1;
        uint32_t next[(1 << HOST_DIGIT_BITS) + 1];
        memset(next, 0, (mask + 2) * sizeof *next);
        for (int64_t i = 0; i < count; i++) next[(list[i] >> low & mask) + 1]++;
        for (uint64_t digit = 0; digit < mask; digit++) next[digit + 1] += next[digit];
        for (int64_t i = 0; i < count; i++) spare[next[list[i] >> low & mask]++] = list[i];
        uint64_t *const sorted = spare;
        spare = list, list = sorted;
        low += taken, bits -= taken;
    }
    return list;
}
