/* Plans mma.j2. */
#include "base/error.h"
#include "kernels.h"

enum {
    MOST_COLUMNS = 256,
    BLOCK = 16,            /* the rows and the keys of a fragment */
    FEW_ROWS = 64,         /* the most that a tile has where teams share its keys out */
    WARPS = 8,             /* that keep a multiprocessor busy */
    RESERVED = 1024,       /* of its local memory, for each group */
    LEAST_SPLIT = 256,     /* keys */
    JOIN_BYTES = 96 << 10, /* what a multiprocessor reads in the time of a second launch */
    LONG_KEYS = 1 << 24,
};

typedef struct {
    int rows, tall, keys, teams, buffers, resident;
    int cluster, splits; /* groups of a tile. The first is 1, or equals the second. */
    bool hints;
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
    tiling t = {4 * tall, tall, p->n.width > 64 || !okl__only_scales(p) ? 64 : 128, 1, 1, 2, 1,
                1,        false};
    while (!fits(target, p, &t) && t.keys > 32) t.keys /= 2;
    if (!fits(target, p, &t)) t.resident = 1;
    return t;
}

static tiling for_few_rows(const okl_target *target, const okl_attending *p) {
    const int rows = p->rows <= BLOCK ? BLOCK : p->rows <= 2 * BLOCK ? 2 * BLOCK : FEW_ROWS;
    tiling t = {rows, BLOCK, rows, WARPS * BLOCK / rows, 2, 1, 1, 1, false};
    const int64_t keys = okl__min(okl__max(p->n.most_keys, 1), LONG_KEYS);
    const int64_t room = okl__max(target->units / count_tiles(p, rows), 1);
    const int64_t steps = okl__ceil_div(keys, (int64_t)t.teams * t.keys);
    while (2 * t.cluster <= okl__min(room, target->max_cluster) && t.cluster < steps)
        t.cluster *= 2;
    t.splits = (int)okl__max(okl__min(okl__min(room, okl__most_splits(p)), keys / LEAST_SPLIT), 1);
    const int64_t bytes = keys * key_bytes(p);
    if (bytes / t.cluster - bytes / t.splits > JOIN_BYTES)
        t.cluster = 1;
    else
        t.splits = t.cluster;
    t.hints = room > 1;
    if (steps <= t.splits || !fits(target, p, &t)) t.buffers = 1;
    while (!fits(target, p, &t) && t.teams > 1) t.teams /= 2;
    return t;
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
    tiling t = for_many_rows(target, p);
    if (p->rows <= FEW_ROWS || 2 * count_tiles(p, t.rows) <= target->units)
        t = for_few_rows(target, p);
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
