/* Plans meet.j2. */
#include "planner.h"

enum {
    FEW_SLOTS = 1024,        /* of a table with tags, */
    MANY_SLOTS = 4096,       /* and of one in a large call */
    TAGGED_WRITES = 1 << 14, /* after so many, another group starts afresh */
    MOST_WRITES = 1 << 20,   /* of any group; see OKL_SMALL */
    MOST_COPIES = 32,        /* one for each bank of local memory */
    COPIED_BYTES = 40 << 10, /* the most of a table with copies */
    WRITES_PER_SLOT = 8,     /* that pay for clearing it and passing it on */
    LARGE_GROUP = 1024,
    THREADS_PER_UNIT = 2048,
    FEW_ROUNDS = 256,
};

bool okl__can_meet(const okl_target *target, const okl_scatter *s) {
    const int size = okl__size(s->job, 0);
    switch (s->job->step->write) {
    case OKL_WRITE_SET: return false;
    case OKL_WRITE_ADD: return size >= 4 && !okl__adds_floats(s->job);
    default: return size == 4 || (size == 8 && target->long_atomics);
    }
}

/* Lays out a table of the arguments' slots and copies, and returns its bytes. */
static int64_t lay_out(const okl_job *job, okl_phase phase, bool tagged, okl_meet_args *args) {
    const bool wide = phase == OKL_PLAIN && okl__size(job, 0) == 8;
    const bool adds = job->step->write == OKL_WRITE_ADD;
    const int64_t slots = args->slots + 1;
    args->slot_bits = okl__bit_length(args->slots - 1);
    args->slot_bytes = args->copies * (wide && !adds ? 8 : 4);
    args->highs_at = slots * args->slot_bytes / 4;
    args->tags_at = args->highs_at + (phase == OKL_LIMBS ? args->highs_at
                                      : wide && adds     ? 2 * slots
                                                         : 0);
    args->table_words = args->tags_at + (tagged ? args->slots : 0);
    return okl__round_up(4 * args->table_words, 16);
}

/* Whether there is work for the largest groups, which need the fewest tables. */
static bool is_large(const okl_target *target, const okl_scatter *s) {
    return target->gpu && !s->general && s->writes / target->units >= TAGGED_WRITES;
}

/* Chooses the table, and says whether it needs tags. */
static bool size_table(const okl_target *target, const okl_scatter *s, okl_phase phase,
                       okl_meet_args *args) {
    const int64_t worthwhile = s->writes / target->units / WRITES_PER_SLOT;
    args->slots = s->cells.count * (phase == OKL_LIMBS ? 2 : 1);
    args->copies = 1;
    if (s->general || args->slots > okl__max(worthwhile, FEW_SLOTS) ||
        lay_out(s->job, phase, false, args) > target->shared_bytes) {
        args->slots = is_large(target, s) ? MANY_SLOTS : FEW_SLOTS;
        while (lay_out(s->job, phase, true, args) > target->shared_bytes && args->slots > 1)
            args->slots /= 2;
        return true;
    }
    const int64_t room = okl__min(COPIED_BYTES, target->shared_bytes);
    for (args->copies = target->gpu ? MOST_COPIES : 1;; args->copies /= 2) {
        const bool fits = lay_out(s->job, phase, false, args) <= room;
        if (args->copies == 1 || (fits && args->slots * args->copies <= worthwhile)) return false;
    }
}

/* How many vectors a group should take: whole tiles, and enough to pay for its table. */
static int64_t share_of(const okl_target *target, const okl_variant *variant,
                        const okl_meet_args *args) {
    const int64_t tile = (int64_t)variant->group * variant->items;
    const int64_t resident = okl__min(okl__max(target->shared_bytes / (4 * args->table_words), 1),
                                      THREADS_PER_UNIT / variant->group);
    int64_t share = okl__ceil_div(args->vectors, target->units * (target->gpu ? resident : 1));
    const int64_t most = variant->options[OKL_OPTION_TAGGED] ? TAGGED_WRITES : MOST_WRITES;
    share = okl__max(okl__min(share, most / variant->vector),
                     okl__ceil_div(args->vectors, OKL_MOST_GROUPS));
    if (target->few_rounds) share = okl__min(share, FEW_ROUNDS * tile);
    return okl__round_up(share, tile);
}

void okl__plan_meet(const okl_target *target, const okl_scatter *s, okl_phase phase,
                    okl_meet_args args, void *scratch, okl_plan *plan) {
    const bool tagged = size_table(target, s, phase, &args);
    okl_variant variant = okl__scalar_variant(target, s, &okl__scatter_meet, s->frame.rank, 4);
    okl__take_vectors(s, &s->frame, true, tagged ? 1 : 2, &variant);
    while (is_large(target, s) && !okl__is_costly(s->job) &&
           2 * variant.group <= okl__min(LARGE_GROUP, target->max_group))
        variant.group *= 2;
    variant.options[OKL_OPTION_PHASE] = phase;
    variant.options[OKL_OPTION_GAPS] =
        s->general || s->cells.gap > 1 || s->cells.low || s->width > 1;
    variant.options[OKL_OPTION_TAGGED] = tagged;
    variant.options[OKL_OPTION_RACES] = target->whole_bytes >= (phase ? 4 : okl__size(s->job, 0));
    variant.options[OKL_OPTION_LONG_ATOMICS] = target->long_atomics;
    okl__begin_plan(target, s->job, &s->frame, &variant, plan);
    plan->launch.buffers[plan->launch.buffer_count++] = scratch;

    okl_scatter_axis axes[OKL_MAX_RANK];
    args.vectors = okl__ceil_div(s->writes, variant.vector);
    args.writes = s->writes;
    args.share = share_of(target, &variant, &args);
    args.grid = s->cells;
    args.axes = axes;
    args.axes_count = okl__list_axes(&s->frame, &variant, variant.vector, axes);
    plan->launch.groups = (uint32_t)okl__ceil_div(args.vectors, args.share);
    plan->launch.shared_bytes = (uint32_t)okl__round_up(4 * args.table_words, 16);
    okl__pack_meet(plan, &args);
}

okl_status okl__meet(okl_context *ctx, okl_target *target, const okl_scatter *s) {
    okl_plan plan;
    okl__plan_meet(target, s, OKL_PLAIN, (okl_meet_args){0}, NULL, &plan);
    return okl__launch(ctx, target, s->job, &plan);
}
