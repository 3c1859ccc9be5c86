/* Plans wgmma.j2. */
#include "base/error.h"
#include "device/context.h"
#include "kernels.h"

#include <string.h>

enum {
    BOX = 64, /* columns */
    LINE = 128,
    TEAM = 128, /* threads */
    TEAM_ROWS = 64,
    MOST_COLUMNS = 256,
    MAP_RANK = 5,
    MOST_LENGTH = 1 << 29, /* of a map's axis; see okl_coordinate */
    BAND_BYTES = 24 << 20,
    LEAST_SPLIT = 1024, /* keys, of which several groups could each take a part */
};

/* False if TMA cannot bring this side. `repeats` is as in okl_tasks_args. */
static bool find_boxes(const okl_attending *p, int side, okl_boxes *boxes, int64_t *repeats) {
    const okl_side_code *code = &p->code->sides[side];
    const okl_tensor *t = p->sides[side].tensor;
    if (p->sides[side].alignment < 16 || code->across < 0 || code->along < 0 || t->rank > MAP_RANK)
        return false;
    *boxes = (okl_boxes){p->job->addresses[code->tensor] + 2 * (uint64_t)t->offset,
                         {1, 1, 1, 1, 1},
                         {16, 16, 16, 16},
                         {BOX, 1, 1, 1, 1},
                         2};
    for (int d = 0, next = 2; d < t->rank; d++) {
        const int axis = d == code->across ? 0 : d == code->along ? 1 : next++;
        if (t->shape[d] < 1 || t->shape[d] > MOST_LENGTH) return false;
        if (t->shape[d] == 1) continue;
        if (t->strides[d] < (axis < 2) || t->strides[d] >> 39) return false;
        repeats[axis] = t->strides[d] ? 0 : t->shape[d];
        if (t->strides[d]) boxes->sizes[axis] = (uint64_t)t->shape[d];
        if (t->strides[d] && axis) boxes->strides[axis - 1] = 2 * (uint64_t)t->strides[d];
    }
    return true;
}

static int64_t count_tasks(const okl_attending *p, int64_t teams) {
    return p->bundles * okl__ceil_div(p->rows, teams * TEAM_ROWS);
}

/* Those of the group that has the most tasks. */
static int64_t busiest_rows(const okl_target *target, const okl_attending *p, int64_t teams) {
    return okl__ceil_div(count_tasks(p, teams), target->units) * teams * TEAM_ROWS;
}

/* Few rows, or few tasks with many keys, are better left to a kernel that shares the keys out. */
static bool suits(const okl_target *target, const okl_attending *p) {
    const okl_dtype unit = p->sides[OKL_QUERIES].dtype;
    if (!target->tensor_maps || p->code->type != OKL_F32 || (unit != OKL_F16 && unit != OKL_BF16) ||
        p->sides[OKL_KEYS].dtype != unit || p->sides[OKL_VALUES].dtype != unit)
        return false;
    if (!p->n.depth || !p->n.width || okl__max(p->n.depth, p->n.width) > MOST_COLUMNS) return false;
    /* The warps that fetch have few registers, and NVRTC can crash on a call of sin there. */
    if (!p->code->finds_cheaply) return false;
    const bool fills = 2 * count_tasks(p, 2) > target->units;
    return p->rows > TEAM_ROWS && (fills || p->n.most_keys < LEAST_SPLIT);
}

/* The size of an okl_board. */
static int shared_bytes(const int *o) {
    const int deep = (int)okl__ceil_div(o[OKL_OPTION_DEPTH], BOX) * LINE;
    const int wide = (int)okl__ceil_div(o[OKL_OPTION_WIDTH], BOX) * LINE;
    return o[OKL_OPTION_ROWS] * (o[OKL_OPTION_QUERY_BUFFERS] * deep + 64) +
           o[OKL_OPTION_BUFFERS] * o[OKL_OPTION_KEYS] * (deep + wide) + 512;
}

/* A thread holds a tile's scores, the weights of the one before, and its sums. Narrow heads leave
 * registers for a third team, with which a row takes 8/9 of the time. */
static void choose_tiles(const okl_target *target, const okl_attending *p, int *o) {
    const int width = o[OKL_OPTION_WIDTH];
    const bool is_narrow = okl__max(o[OKL_OPTION_DEPTH], width) <= BOX;
    const bool has_three = is_narrow && !o[OKL_OPTION_STRIP] &&
                           8 * busiest_rows(target, p, 3) < 9 * busiest_rows(target, p, 2);
    o[OKL_OPTION_ROWS] = (2 + has_three) * TEAM_ROWS;
    o[OKL_OPTION_KEYS] = width > 192 || (o[OKL_OPTION_STRIP] == 4 && width > BOX) ? 64
                         : width > 128                                            ? 96
                                                                                  : 128;
    o[OKL_OPTION_BUFFERS] = is_narrow ? 4 : 2;
    o[OKL_OPTION_QUERY_BUFFERS] = 2;
    if (shared_bytes(o) > target->shared_bytes) o[OKL_OPTION_QUERY_BUFFERS] = 1;
    while (shared_bytes(o) > target->shared_bytes && o[OKL_OPTION_KEYS] > 64)
        o[OKL_OPTION_KEYS] -= 32;
}

/* As okl_put_fragments can store them: a vector, a pair, or 0 for an element. */
static int stored_bytes(const okl_side *results) {
    const int pair = 2 * (int)okl_dtype_size(results->dtype);
    if (pair == 4 && results->alignment == 16) return 16;
    return results->alignment >= pair ? pair : 0;
}

static okl_variant choose_variant(const okl_target *target, const okl_attending *p) {
    okl_variant v = {&okl__attention_wgmma, 0, 1, 1, .resident = 1};
    int *const o = v.options;
    o[OKL_OPTION_DEPTH] = (int)okl__round_up(p->n.depth, 16);
    o[OKL_OPTION_WIDTH] = (int)okl__round_up(p->n.width, 32);
    o[OKL_OPTION_UNIT] = p->sides[OKL_QUERIES].dtype;
    o[OKL_OPTION_SCALES] = okl__only_scales(p);
    o[OKL_OPTION_ROUGH] = 1;
    o[OKL_OPTION_BYTES] = (p->sides[OKL_QUERIES].alignment & 16) |
                          stored_bytes(&p->sides[OKL_RESULTS]) << 5 * OKL_RESULTS;
    const int size = p->strip.tensor ? okl__size(p->job, p->code->strip) : 0;
    o[OKL_OPTION_STRIP] = size <= 4 && p->strip.alignment >= 2 * size ? size : 0;
    choose_tiles(target, p, o);
    v.group = (uint16_t)((o[OKL_OPTION_ROWS] / TEAM_ROWS + 1) * TEAM);
    return v;
}

/* With no tasks, it clears `drawn`. */
static okl_status launch(okl_context *ctx, okl_target *target, const okl_attending *p,
                         const okl_variant *v, okl_tasks_args args, void *drawn) {
    okl_plan plan;
    args.counts = okl__begin_attention(target, p, v, &plan);
    plan.launch.buffers[plan.launch.buffer_count++] = drawn;
    plan.launch.shared_bytes = (uint32_t)shared_bytes(v->options);
    plan.launch.groups = (uint32_t)okl__max(okl__min(args.tasks, target->units), 1);
    okl__pack_tasks(&plan, &args);
    return okl__launch(ctx, target, p->job, &plan);
}

okl_status okl__attend_by_wgmma(okl_context *ctx, okl_target *target, const okl_attending *p) {
    okl_box_map maps[2];
    okl_boxes boxes[2];
    okl_tasks_args args = {.maps = maps, .maps_count = 2};
    if (!suits(target, p) || !find_boxes(p, OKL_KEYS, &boxes[0], args.repeats[0]) ||
        !find_boxes(p, OKL_VALUES, &boxes[1], args.repeats[1]))
        return OKL_ERROR_NO_DEVICE;
    const okl_variant v = choose_variant(target, p);
    /* Past the depth, a key must have zeros. */
    const bool is_padded =
        v.options[OKL_OPTION_DEPTH] == p->n.depth || boxes[0].sizes[0] == (uint64_t)p->n.depth;
    if (!is_padded || shared_bytes(v.options) > target->shared_bytes || v.group > target->max_group)
        return OKL_ERROR_NO_DEVICE;
    for (int i = 0; i < 2; i++) {
        okl_tensor_map map;
        boxes[i].box[1] = (uint32_t)v.options[OKL_OPTION_KEYS];
        OKL_TRY(ctx->backend->map_tensor(ctx, &boxes[i], &map));
        memcpy(&maps[i], &map, sizeof *maps);
    }
    const int64_t keys = okl__max(okl__min(p->n.most_keys, (int64_t)boxes[0].sizes[1]), 1);
    args.band =
        okl__min(okl__ceil_div(BAND_BYTES, 2 * keys * (p->n.depth + p->n.width)), p->bundles);
    args.tasks_in_bundle = okl__ceil_div(p->rows, v.options[OKL_OPTION_ROWS]);
    const int64_t tasks = p->bundles * args.tasks_in_bundle;

    okl_tensor drawn = {0}; /* counts the tasks past each group's first two */
    okl_status status = OKL_OK;
    if (tasks > 2 * (int64_t)target->units) {
        OKL_TRY(okl_alloc(ctx, &drawn, OKL_U32, 0, NULL));
        status = launch(ctx, target, p, &v, args, drawn.data);
    }
    args.tasks = tasks;
    if (status == OKL_OK) status = launch(ctx, target, p, &v, args, drawn.data);
    okl_free(&drawn);
    return status;
}
