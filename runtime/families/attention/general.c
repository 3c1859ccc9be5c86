/* Plans general.j2. */
#include "base/error.h"
#include "device/context.h"
#include "kernels.h"

enum {
    GROUP = 128,
    KEYS = 64,
    FEW_ROWS = 8,
    LEAST_SPLIT = 4 * KEYS,
    GROUPS_A_UNIT = 8,
    MOST_ROUNDS = 50000, /* of a thread's loops, where a target has few_rounds */
};

static int64_t shared_bytes(const okl_attending *p, const okl_variant *v) {
    const int64_t size = (int64_t)okl_dtype_size(p->code->type), quad = 16 / size;
    const int *o = v->options, rows = o[OKL_OPTION_ROWS];
    return rows * (16 + (KEYS + o[OKL_OPTION_TEAM] + 2 * quad) * size) +
           (rows + KEYS) * (o[OKL_OPTION_DEPTH] + quad) * size;
}

/* The one that takes any call. */
static okl_variant plain(const okl_target *target, const okl_attending *p) {
    const int group = (int)okl__min(okl__usual_group(target), 64), team = group < 16 ? 4 : 16;
    const int quad = 16 / (int)okl_dtype_size(p->code->type);
    okl_variant v = {&okl__attention_general, OKL_WIDE, 1, 1, .group = (uint16_t)group};
    v.options[OKL_OPTION_TEAM] = team;
    v.options[OKL_OPTION_ROWS] = group / team * 2;
    v.options[OKL_OPTION_KEYS] = KEYS;
    v.options[OKL_OPTION_DEPTH] = 4 * quad;
    v.options[OKL_OPTION_WIDTH] = 64;
    return v;
}

static okl_variant tuned(const okl_target *target, const okl_attending *p) {
    okl_variant v = plain(target, p);
    int *const o = v.options;
    const int quad = 16 / (int)okl_dtype_size(p->code->type);
    for (int side = OKL_QUERIES; side <= OKL_VALUES; side++)
        if (p->sides[side].alignment == 16) o[OKL_OPTION_BYTES] |= 16 << 5 * side;
    if (!target->gpu || target->few_rounds || target->max_group < GROUP) return v;
    const okl_variant small = v;
    const bool is_few = p->rows <= FEW_ROWS;
    v.flags = 0;
    v.group = GROUP;
    o[OKL_OPTION_TEAM] = is_few && p->n.width > 16 * quad ? 32 : 16;
    o[OKL_OPTION_ROWS] = p->rows > 32 ? 16 * quad : is_few ? FEW_ROWS : 32;
    if (p->rows <= 4 && o[OKL_OPTION_TEAM] == 32) o[OKL_OPTION_ROWS] = 4;
    o[OKL_OPTION_DEPTH] = (is_few ? 16 : 8) * quad;
    o[OKL_OPTION_WIDTH] = p->n.width > 16 * quad ? 128 : 16 * quad;
    return shared_bytes(p, &v) <= target->shared_bytes ? v : small;
}

static int64_t count_splits(const okl_target *target, const okl_attending *p, const okl_variant *v,
                            int64_t groups) {
    const int64_t keys = okl__min(okl__max(p->n.most_keys, 1), 1 << 20);
    const int64_t wanted = (int64_t)target->units * (target->gpu ? GROUPS_A_UNIT : 1) / groups;
    const int64_t splits = okl__min(okl__min(wanted, keys / LEAST_SPLIT), okl__most_splits(p));
    if (!target->few_rounds) return okl__max(splits, 1);
    const int64_t staged = (v->options[OKL_OPTION_ROWS] + KEYS) * (p->n.depth + 16) + KEYS * 64;
    const int64_t rounds = staged / v->group + p->n.depth + KEYS;
    const int64_t all = p->n.most_keys == INT64_MAX ? keys : p->n.most_keys;
    return okl__max(okl__ceil_div(all / KEYS + 1, okl__max(MOST_ROUNDS / rounds, 1)), 1);
}

static okl_status launch(okl_context *ctx, okl_target *target, const okl_attending *p,
                         okl_variant v, bool may_split) {
    okl_general_args args = {
        .slabs = okl__max(okl__ceil_div(p->n.width, v.options[OKL_OPTION_WIDTH]), 1),
        .tiles = okl__ceil_div(p->rows, v.options[OKL_OPTION_ROWS])};
    const int64_t groups = p->bundles * args.tiles * args.slabs;
    args.splits = may_split ? count_splits(target, p, &v, groups) : 1;
    if (groups > INT32_MAX / args.splits)
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "its rows need more than 2^31 groups of threads");
    v.options[OKL_OPTION_SPLIT] = args.splits > 1;
    okl_plan plan;
    args.counts = okl__begin_attention(target, p, &v, &plan);
    plan.launch.buffers[plan.launch.buffer_count++] = NULL;
    plan.launch.shared_bytes = (uint32_t)shared_bytes(p, &v);
    plan.launch.groups = (uint32_t)(groups * args.splits);
    okl__pack_general(&plan, &args);
    return okl__launch_split(ctx, target, p, &plan, args.splits);
}

okl_status okl__attend_generally(okl_context *ctx, okl_target *target, const okl_attending *p) {
    const okl_status status = launch(ctx, target, p, tuned(target, p), true);
    return status == OKL_ERROR_NO_DEVICE ? launch(ctx, target, p, plain(target, p), false) : status;
}

okl_status okl__list_attention(okl_context *dry, const okl_job *job) {
    const okl_attending p = {
        job,       job->step->attention, {1, 1, 1, 1, 1, .outer = {1, 1, 1, 1, 1, 1}}, .outers = 1,
        .rows = 1, .bundles = 1};
    return launch(dry, &dry->target, &p, plain(&dry->target, &p), false);
}
