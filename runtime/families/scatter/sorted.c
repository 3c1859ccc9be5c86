/* The general way: aim.j2 lists a batch of entries, they are sorted by key, and fold.j2 is launched
 * on ever shorter lists until every run is written. */
#include "planner.h"

#include "base/error.h"
#include "device/context.h"
#include "sort.h"

enum { CHUNK = 32, FEW_ROUNDS = 1024, USUAL_BATCH = 1 << 26 };

typedef struct {
    okl_context *ctx;
    okl_target *target;
    const okl_scatter *s;
    okl_word_list words;
    int64_t batch, chunk, levels_at;
    int entry_bits;
} sorting;

static int64_t part_bytes(const okl_scatter *s) {
    return s->width * (int64_t)okl_dtype_size(okl__slot_type(s->job, 0));
}

/* The room for the words that so many chunks leave, and their values. */
static int64_t level_bytes(const okl_scatter *s, int64_t chunks) {
    return chunks > 1 ? okl__round_up(2 * chunks * (8 + part_bytes(s)), 16) : 0;
}

/* Sizes the batches and chunks to the budget, and returns the bytes of scratch memory. */
static int64_t lay_out(sorting *p) {
    const okl_scatter *s = p->s;
    const int64_t budget = okl__scatter_budget(s);
    int64_t most = okl__min(USUAL_BATCH, budget / (OKL_SORTED_BYTES + 2));
    if (p->ctx->largest_block) most = okl__min(most, (int64_t)p->ctx->largest_block / 64);
    p->batch = okl__batch(s, most);
    p->entry_bits = okl__bit_length((p->batch - 1) | 1);
    int64_t bytes = p->levels_at = okl__round_up(okl__lay_out_words(p->batch, &p->words), 16);
    const int64_t room = okl__max(budget - bytes, bytes / 16) * 7 / 8;
    p->chunk = CHUNK;
    while (level_bytes(s, okl__ceil_div(p->batch, p->chunk)) > room &&
           !(p->target->few_rounds && p->chunk >= FEW_ROUNDS))
        p->chunk *= 2;
    for (int64_t chunks = okl__ceil_div(p->batch, p->chunk); chunks > 1;
         chunks = okl__ceil_div(2 * chunks, CHUNK))
        bytes += level_bytes(s, chunks);
    return bytes;
}

static okl_status list_entries(const sorting *p, int64_t first) {
    const okl_scatter *s = p->s;
    const okl_variant variant =
        okl__scalar_variant(p->target, s, &okl__scatter_aim, s->entries.rank, 2);
    okl_scatter_axis axes[OKL_MAX_RANK];
    const okl_aim_args args = {.first = first,
                               .end = first + p->words.count,
                               .list_at = p->words.list_at,
                               .grid = s->places,
                               .axes = axes,
                               .axes_count = okl__list_axes(&s->entries, &variant, 1, axes),
                               .entry_bits = p->entry_bits};
    okl_plan plan;
    okl__begin_plan(p->target, s->job, &s->frame, &variant, &plan);
    plan.launch.buffers[plan.launch.buffer_count++] = p->words.memory->data;
    plan.launch.groups = (uint32_t)okl__ceil_div(p->words.count, variant.group * variant.items);
    okl__pack_aim(&plan, &args);
    return okl__launch(p->ctx, p->target, s->job, &plan);
}

static okl_status fold_level(const sorting *p, okl_plan *plan, okl_fold_args *args) {
    const int64_t threads = args->chunks * args->width.size, group = plan->variant.group;
    for (int64_t first = 0; first < threads; first += OKL_MOST_GROUPS * group) {
        args->first_thread = first;
        plan->launch.groups =
            (uint32_t)okl__min(okl__ceil_div(threads - first, group), OKL_MOST_GROUPS);
        okl__pack_fold(plan, args);
        OKL_TRY(okl__launch(p->ctx, p->target, p->s->job, plan));
    }
    return OKL_OK;
}

static okl_status fold(const sorting *p, int64_t first) {
    const okl_scatter *s = p->s;
    const int rank = (int)okl__max(s->entries.rank, s->columns.rank);
    okl_variant variant = okl__scalar_variant(p->target, s, &okl__scatter_fold, rank, 4);
    if (s->width > 1) okl__take_vectors(s, &s->columns, false, 4, &variant);
    okl_plan plan;
    okl__begin_plan(p->target, s->job, &s->frame, &variant, &plan);
    plan.launch.buffers[plan.launch.buffer_count++] = p->words.memory->data;
    okl_scatter_axis entries[OKL_MAX_RANK], columns[OKL_MAX_RANK];
    const int64_t width = s->width / variant.vector;
    okl_fold_args args = {.first_entry = first,
                          .list_at = p->words.list_at,
                          .next_list_at = p->levels_at,
                          .grid = s->places,
                          .width = {width, .by = okl__min(width, INT32_MAX)},
                          .entries = entries,
                          .entries_count = okl__list_axes(&s->entries, &variant, 1, entries),
                          .columns = columns,
                          .columns_count =
                              okl__list_axes(&s->columns, &variant, variant.vector, columns),
                          .count = p->words.count,
                          .entry_bits = p->entry_bits};
    for (;; args.level++) {
        args.chunk =
            okl__min(args.level ? CHUNK : p->chunk, okl__round_up(args.count, variant.items));
        args.chunks = okl__ceil_div(args.count, args.chunk);
        args.next_parts_at = args.next_list_at + 2 * args.chunks * 8;
        OKL_TRY(fold_level(p, &plan, &args));
        if (args.chunks == 1) return OKL_OK;
        args.list_at = args.next_list_at;
        args.parts_at = args.next_parts_at;
        args.next_list_at += level_bytes(s, args.chunks);
        args.count = 2 * args.chunks;
    }
}

static okl_status run_batches(sorting *p) {
    const int key_bits = okl__bit_length(p->s->places.count);
    for (int64_t first = 0; first < p->s->entry_count; first += p->batch) {
        p->words.count = okl__min(p->batch, p->s->entry_count - first);
        OKL_TRY(list_entries(p, first));
        OKL_TRY(okl__sort_words(p->ctx, p->target, &p->words, p->entry_bits, key_bits));
        OKL_TRY(fold(p, first));
    }
    return OKL_OK;
}

okl_status okl__fold_sorted(okl_context *ctx, okl_target *target, const okl_scatter *s) {
    okl_tensor scratch;
    sorting p = {ctx, target, s, .words = {.memory = &scratch}};
    const int64_t bytes = lay_out(&p);
    OKL_TRY(okl_alloc(ctx, &scratch, OKL_U8, 1, &bytes));
    const okl_status status = run_batches(&p);
    okl_free(&scratch);
    return status;
}
