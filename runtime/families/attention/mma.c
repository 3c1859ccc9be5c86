/* Plans mma.j2. */
#include "base/error.h"
#include "kernels.h"

enum {
    MOST_COLUMNS = 256,
    BLOCK = 16,             /* the rows and the keys of a fragment */
    FEW_ROWS = 64,          /* the most that a tile has where teams share its keys out */
    WARPS = 4,              /* of a group, two of which keep a multiprocessor busy */
    RESERVED = 1024,        /* of its local memory, for each group */
    RING_BYTES = 16 << 10,  /* of a warp */
    JOIN_BYTES = 128 << 10, /* what a multiprocessor reads in the time of a second launch */
    PART_BYTES = 4 << 10,   /* and in the time that that takes over each split */
    LEAST_SHARE = 256,      /* of keys, for each team of a group where the device is full anyway */
    FEW_SPLITS = 4,         /* up to here, a multiprocessor's second group is worth filling */
    MOST_HINTS = 2,         /* steps */
    HINTED_BYTES = 9 << 20, /* which the device's shared cache can keep */
    LONG_KEYS = 1 << 24,
};

typedef struct {
    int rows, tall, keys, teams, buffers, resident;
    int cluster, splits; /* groups of a tile. The first is 1, or equals the second. */
    int hints;
} tiling;

static bool suits(const okl_target *target, const okl_attending *p) {
    const okl_dtype unit = p->sides[OKL_KEYS].dtype;
    return target->matrix_units && target->max_group >= OKL_USUAL_GROUP &&
           p->code->type == OKL_F32 && (unit == OKL_F16 || unit == OKL_BF16) &&
           p->sides[OKL_QUERIES].dtype == unit && p->sides[OKL_VALUES].dtype == unit &&
           okl__min(p->n.depth, p->n.width) > 0 && okl__max(p->n.depth, p->n.width) <= MOST_COLUMNS;
}

static int64_t pitch(int64_t columns) {
    return 2 * okl__round_up(columns, 64);
}

static int64_t key_bytes(const okl_attending *p) {
    return pitch(p->n.depth) + pitch(p->n.width);
}

static int64_t shared_bytes(const okl_attending *p, const tiling *t) {
    const int64_t width = okl__round_up(p->n.width, BLOCK);
    const int64_t parts = t->teams * t->splits > 1 ? t->rows * (4 * width + 32) : 0;
    const int64_t inbox = t->cluster > 1 ? 16 + okl__min(p->rows, t->rows) * width * 8 : 0;
    const int64_t ring = okl__max(key_bytes(p) * t->buffers * t->keys, parts);
    return t->rows * (pitch(p->n.depth) + 16) + t->teams * ring + inbox;
}

static bool fits(const okl_target *target, const okl_attending *p, const tiling *t) {
    return (shared_bytes(p, t) + RESERVED) * t->resident <= target->shared_bytes + RESERVED;
}

static int64_t count_tiles(const okl_attending *p, int rows) {
    return p->bundles * okl__ceil_div(p->rows, rows);
}

static tiling for_many_rows(const okl_target *target, const okl_attending *p) {
    const int tall = p->n.width > 128 ? BLOCK : 2 * BLOCK;
    const int keys = p->n.width > 64 || !okl__only_scales(p) ? 64 : 128;
    tiling t = {WARPS * tall, tall, keys, 1, 1, 2, 1, 1, 0};
    while (!fits(target, p, &t) && t.keys > 32) t.keys /= 2;
    if (!fits(target, p, &t)) t.resident = 1;
    if (!fits(target, p, &t)) t.rows = WARPS * BLOCK, t.tall = BLOCK;
    return t;
}

static int64_t count_slots(const okl_target *target, const tiling *t) {
    return (int64_t)target->units * t->resident;
}

/* A short second wave of groups would leave most of the device idle. Large clusters leave part of
 * it over. */
static bool spills(const okl_target *target, const okl_attending *p, const tiling *t) {
    const int64_t slots = count_slots(target, t) * (t->cluster > 2 ? 7 : 8) / 8;
    const int64_t groups = count_tiles(p, t->rows) * t->splits;
    return groups > slots && groups < 2 * slots;
}

/* For tiles that fill the device as they are. */
static tiling thin_out(tiling t, int64_t keys) {
    t.cluster = t.splits = 1;
    while (t.teams > okl__max(keys / LEAST_SHARE, 1)) t.teams /= 2;
    return t;
}

/* Multiprocessors get equal shares of the memory's speed, so those with a group more end late. */
static bool is_uneven(const okl_target *target, int64_t groups) {
    return groups > target->units && 7 * groups < 6 * okl__round_up(groups, target->units);
}

/* Shares each tile's keys out among groups, but only for one wave, since more would cost a cache
 * that is nearly empty. For its sake too, a second launch must gain twice its cost over a cluster.
 */
static tiling split(const okl_target *target, const okl_attending *p, tiling t, int64_t keys) {
    const int64_t tiles = count_tiles(p, t.rows), room = count_slots(target, &t) / tiles;
    const int64_t step = (int64_t)t.teams * t.keys, steps = okl__ceil_div(keys, step);
    const int64_t bytes = keys * key_bytes(p), most_cluster = okl__min(t.cluster, room);
    t.cluster = t.splits = 1;
    tiling apart = t;
    while (t.cluster <= most_cluster / 2 && t.cluster < steps) t.splits = t.cluster *= 2;
    if (t.cluster > 1 && spills(target, p, &t)) t.splits = t.cluster /= 2;

    const int64_t wanted = okl__max(target->units / tiles, okl__min(room, FEW_SPLITS));
    const int64_t most = okl__min(okl__min(wanted, steps), okl__most_splits(p));
    while (apart.splits < most && apart.splits < bytes / PART_BYTES / apart.splits) apart.splits++;
    const int64_t saved = bytes / t.splits - bytes / apart.splits;
    if (saved > (t.cluster > 1 ? 2 * JOIN_BYTES : JOIN_BYTES)) t = apart;

    const int64_t own_steps = okl__ceil_div(steps, t.splits);
    const int64_t kept = HINTED_BYTES / (tiles * t.splits * step * key_bytes(p));
    t.hints = (int)okl__min(okl__min(own_steps, kept), MOST_HINTS);
    if (own_steps == 1) t.buffers = 1;
    return t;
}

/* A tiling that fits however it is split, with its `cluster` as the largest that it may have. */
static tiling shape_teams(const okl_target *target, const okl_attending *p, int cluster) {
    const int rows = p->rows <= BLOCK ? BLOCK : FEW_ROWS;
    tiling t = {rows, BLOCK, rows, WARPS * BLOCK / rows, 2, 2, cluster, 2, 0};
    if (rows == BLOCK && key_bytes(p) * 2 * BLOCK <= RING_BYTES) t.keys *= 2;
    if (key_bytes(p) * t.buffers * t.keys > RING_BYTES * rows / BLOCK) t.buffers = 1;
    if (!fits(target, p, &t)) t.resident = 1, t.teams *= rows == BLOCK ? 2 : 1;
    while (!fits(target, p, &t) && t.teams > 1) t.teams /= 2;
    return t;
}

static tiling for_few_rows(const okl_target *target, const okl_attending *p) {
    tiling t = shape_teams(target, p, target->max_cluster);
    if (!fits(target, p, &t)) t = shape_teams(target, p, 1);
    const int64_t keys = okl__min(okl__max(p->n.most_keys, 1), LONG_KEYS);
    const bool is_full = count_tiles(p, t.rows) > count_slots(target, &t);
    const int most_cluster = t.rows == BLOCK ? t.cluster : 1;
    t = is_full ? thin_out(t, keys) : split(target, p, t, keys);
    while (t.splits == t.cluster && t.cluster <= most_cluster / 2 &&
           keys / t.cluster / t.teams >= LEAST_SHARE &&
           is_uneven(target, count_tiles(p, t.rows) * t.cluster))
        t.splits = t.cluster *= 2, t.hints = 0;
    return t;
}

static tiling choose_tiling(const okl_target *target, const okl_attending *p) {
    const tiling many = for_many_rows(target, p);
    if (p->rows > FEW_ROWS && 2 * count_tiles(p, many.rows) > target->units) return many;
    const tiling few = for_few_rows(target, p);
    return shared_bytes(p, &few) <= target->shared_bytes ? few : many;
}

/* A bit for each; see OKL_IS_PLAIN. */
static int find_plain_sides(const okl_attending *p, okl_mma_args *args) {
    int plain = 0;
    for (int side = OKL_QUERIES; side <= OKL_VALUES; side++) {
        const okl_side_code *code = &p->code->sides[side];
        const okl_tensor *t = p->sides[side].tensor;
        if (p->sides[side].alignment < 4 || code->looks_up) continue;
        if (side != OKL_QUERIES) {
            if (code->along < 0 || t->shape[code->along] > OKL_MOST_IN_32_BITS ||
                okl__abs(t->strides[code->along]) > INT32_MAX / 2)
                continue;
            args->steps[side] = 2 * t->strides[code->along];
            args->lengths[side] = t->shape[code->along];
        }
        plain |= 1 << side;
    }
    return plain;
}

okl_status okl__attend_by_mma(okl_context *ctx, okl_target *target, const okl_attending *p) {
    if (!suits(target, p)) return OKL_ERROR_NO_DEVICE;
    const tiling t = choose_tiling(target, p);
    if (shared_bytes(p, &t) > target->shared_bytes) return OKL_ERROR_NO_DEVICE;

    okl_mma_args args = {.splits = t.splits, .tiles = okl__ceil_div(p->rows, t.rows)};
    const int plain = find_plain_sides(p, &args);
    int bytes = 0;
    for (int side = OKL_QUERIES; side <= OKL_RESULTS; side++)
        if (p->sides[side].alignment >= 4) bytes |= p->sides[side].alignment << 5 * side;
    const okl_variant variant = {
        .loop = &okl__attention_mma,
        .flags = p->n.depth % BLOCK || p->n.width % BLOCK ? OKL_RAGGED : 0,
        .vector = 1,
        .items = 1,
        .resident = (uint8_t)t.resident,
        .group = (uint16_t)(32 * t.rows / t.tall * t.teams),
        .options = {[OKL_OPTION_DEPTH] = (int)okl__round_up(p->n.depth, BLOCK),
                    [OKL_OPTION_WIDTH] = (int)okl__round_up(p->n.width, BLOCK),
                    [OKL_OPTION_SCALES] = okl__only_scales(p),
                    [OKL_OPTION_ROUGH] = 1,
                    [OKL_OPTION_BYTES] = bytes,
                    [OKL_OPTION_SPLIT] = t.splits > t.cluster,
                    [OKL_OPTION_ROWS] = t.rows,
                    [OKL_OPTION_KEYS] = t.keys,
                    [OKL_OPTION_UNIT] = p->sides[OKL_KEYS].dtype,
                    [OKL_OPTION_BUFFERS] = t.buffers,
                    [OKL_OPTION_TALL] = t.tall,
                    [OKL_OPTION_HINTS] = t.hints,
                    [OKL_OPTION_PLAIN] = plain,
                    [OKL_OPTION_CLUSTER] = t.cluster}};
    okl_plan plan;
    args.counts = okl__begin_attention(target, p, &variant, &plan);
    plan.launch.buffers[plan.launch.buffer_count++] = NULL;
    plan.launch.shared_bytes = (uint32_t)shared_bytes(p, &t);
    plan.launch.groups = (uint32_t)(count_tiles(p, t.rows) * t.splits);
    plan.launch.cluster = t.cluster > 1 ? (uint32_t)t.cluster : 0;
    okl__pack_mma(&plan, &args);
    return okl__launch_split(ctx, target, p, &plan, t.splits / t.cluster);
}
