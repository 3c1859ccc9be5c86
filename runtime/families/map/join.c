#include "map.h"

#include "base/error.h"
#include "device/context.h"
#include "kernel/launch.h"

enum {
    SMALL_BYTES = 512 * 1024,    /* a launch of its own would take longer than the copy */
    SHORT_ROW_BYTES = 16 * 1024, /* written apart, such rows would share too many sectors */
    MOST_ELEMENTS = 1 << 30,
    ITEMS = 2, /* vectors for a thread */
};

static int64_t elements(const okl_tensor *t, int from_axis) {
    int64_t count = 1;
    for (int d = from_axis; d < t->rank; d++) count *= t->shape[d];
    return count;
}

/* Whether the axes from this one on are one row-major run. */
static bool has_no_gaps(const okl_tensor *t, int from_axis) {
    for (int d = from_axis; d < t->rank; d++)
        if (t->shape[d] > 1 && t->strides[d] != elements(t, d + 1)) return false;
    return true;
}

static void put_strides(const okl_tensor *t, int64_t *words) {
    for (int d = 0; d < t->rank; d++)
        words[d] = (int64_t)((uint64_t)t->strides[t->rank - 1 - d] * okl_dtype_size(t->dtype));
}

static void begin_plan(const okl_join *join, const okl_target *target, const okl_job *job,
                       const okl_loop *loop, okl_plan *plan) {
    const okl_layout no_operands = {0}; /* so no `words` */
    const okl_variant variant = {loop, .vector = (uint8_t)(16 / okl__size(job, 0)), .items = ITEMS,
                                 .group = okl__usual_group(target)};
    okl__begin_plan(target, job, &no_operands, &variant, plan);
    plan->launch.buffer_count = 1 + OKL_JOIN_BUFFERS;
    for (int i = 0; i < OKL_JOIN_BUFFERS; i++)
        plan->launch.buffers[1 + i] = i < join->buffer_count ? join->buffers[i] : NULL;
}

static bool is_aligned_run(const okl_job *job, const okl_tensor *share) {
    const okl_layout start = {.starts = {share->offset}};
    return has_no_gaps(share, 0) && okl__phase(job, &start, 0, 16 / okl__size(job, 0)) == 0;
}

/* Whether an input's rows have no gaps and are evenly spaced, `pitch` bytes apart. */
static bool has_pitch(const okl_join *join, const uint64_t *record, uint64_t *pitch) {
    uint64_t rows = 1;
    for (int d = join->axis - 1; d >= 0; rows *= (uint64_t)join->out.shape[d--]) {
        const uint64_t stride = record[1 + join->out.rank - d];
        if (rows == 1) *pitch = stride;
        if (join->out.shape[d] > 1 && stride != *pitch * rows) return false;
    }
    return record[0] >> 32 & 1;
}

/* False unless the rows are short, and many enough to fill a tile. */
static bool plan_weave(const okl_join *join, const okl_target *target, const okl_job *job,
                       const okl_tensor *share, okl_plan *plan) {
    const int64_t size = okl__size(job, 0), unit = okl__min(size, 4), units = 16 / unit;
    const int64_t row_bytes = elements(share, join->axis) * size;
    const int64_t rows = elements(share, 0) / elements(share, join->axis);
    const int64_t tile_bytes = (int64_t)okl__usual_group(target) * ITEMS * 16;
    const int64_t padded_bytes = tile_bytes + tile_bytes / 32;
    const int64_t height = tile_bytes / row_bytes / units * units;
    okl_weave_args args = {.offset = share->offset * size,
                           .rows = rows,
                           .columns = row_bytes / unit,
                           .inputs = join->count,
                           .height = height};
    if (height == 0 || rows < height || padded_bytes > target->shared_bytes ||
        3 * join->count >= (int)(sizeof args.table / sizeof *args.table) ||
        !is_aligned_run(job, share))
        return false;
    const uint64_t inner = (uint64_t)(elements(share, join->axis + 1) * size / unit);
    const uint64_t *from = (const uint64_t *)join->args.table + share->rank;
    uint64_t *to = (uint64_t *)args.table;
    uint64_t starts = (uint64_t)args.columns;
    for (int i = 0; i < join->count; i++, from += 2 + share->rank, to += 3) {
        if (!has_pitch(join, from, &to[2])) return false;
        to[0] = from[0] >> 33 << 32 | (uint32_t)from[0] * inner;
        to[1] = from[1];
        starts |= to[0];
    }
    if (starts % (uint64_t)units == 0) return false; /* no vector spans two inputs */
    to[0] = (uint64_t)args.columns;                  /* ends the last input */
    begin_plan(join, target, job, &okl__map_weave, plan);
    plan->launch.groups = (uint32_t)okl__ceil_div(rows, height);
    plan->launch.shared_bytes = (uint32_t)padded_bytes;
    okl__pack_weave(plan, &args);
    return true;
}

static void plan_join(okl_join *join, const okl_target *target, const okl_job *job,
                      const okl_tensor *share, okl_plan *plan) {
    const int size = okl__size(job, 0), vector = 16 / size;
    begin_plan(join, target, job, &okl__map_join, plan);
    plan->launch.groups = (uint32_t)okl__ceil_div(
        elements(share, 0), (int64_t)plan->launch.group_size * vector * ITEMS);
    okl_join_args *args = &join->args;
    args->offset = share->offset * size;
    args->count = elements(share, 0);
    args->rank = share->rank;
    args->inputs = join->count;
    args->joined = share->rank - 1 - join->axis;
    args->inner = elements(share, join->axis + 1);
    for (int d = 0; d < OKL_MAX_RANK; d++)
        args->sizes[d] = d < share->rank ? share->shape[share->rank - 1 - d] : 1;
    args->dense = is_aligned_run(job, share);
    args->table[join->word_count] = share->shape[join->axis]; /* ends the last input */
    put_strides(share, args->table);
    okl__pack_join(plan, args);
}

static okl_status launch(okl_join *join, okl_target *target, const okl_tensor *share) {
    okl_job job;
    okl_plan plan;
    OKL_TRY(okl__make_move(join->ctx, share, share, &job));
    if (!plan_weave(join, target, &job, share, &plan)) plan_join(join, target, &job, share, &plan);
    return okl__launch(join->ctx, target, &job, &plan);
}

static okl_status copy_waiting(okl_join *join, const okl_tensor *share) {
    if (join->count == 1) return okl__move(join->ctx, share, &join->first);
    OKL_RETURN_FITTED(join->ctx, target, launch(join, &target, share))
}

okl_status okl__finish_join(okl_join *join) {
    if (join->count == 0) return OKL_OK;
    const int64_t end = join->done + join->waiting;
    const okl_tensor share = okl_slice(join->out, join->axis, join->done, end, 1);
    const okl_status status = copy_waiting(join, &share);
    join->count = join->buffer_count = 0;
    join->done = end, join->waiting = 0;
    return status;
}

/* Which of the kernel's buffers reaches the input, or the next free one. */
static int find_buffer(const okl_join *join, const okl_tensor *input) {
    int i = 0;
    while (i < join->buffer_count && !join->ctx->target.flat && join->buffers[i] != input->data)
        i++;
    return i;
}

static bool has_rows(const okl_join *join, const okl_tensor *input) {
    return has_no_gaps(input, join->axis) && has_no_gaps(&join->out, join->axis);
}

static bool can_wait(const okl_join *join, const okl_tensor *input) {
    const int64_t size = (int64_t)okl_dtype_size(input->dtype), count = elements(input, 0);
    const bool short_rows =
        has_rows(join, input) && elements(input, join->axis) * size < SHORT_ROW_BYTES;
    return join->ctx->target.dialect && count <= MOST_ELEMENTS &&
           (count * size < SMALL_BYTES || short_rows);
}

static bool has_room(const okl_join *join, const okl_tensor *input) {
    const int64_t length = input->shape[join->axis];
    return join->word_count + 2 + input->rank <
               (int)(sizeof join->args.table / sizeof *join->args.table) &&
           find_buffer(join, input) < OKL_JOIN_BUFFERS &&
           elements(input, 0) / length * (join->waiting + length) <= MOST_ELEMENTS;
}

okl_status okl__join_input(okl_join *join, const okl_tensor *input) {
    const bool waits = can_wait(join, input);
    if (!waits || !has_room(join, input)) OKL_TRY(okl__finish_join(join));
    if (join->count++ == 0) {
        join->first = *input;
        join->word_count = input->rank;
    }
    const int buffer = find_buffer(join, input);
    if (buffer == join->buffer_count) join->buffers[join->buffer_count++] = input->data;
    int64_t *record = join->args.table + join->word_count;
    record[0] = (2 * (int64_t)buffer + has_rows(join, input)) << 32 | join->waiting;
    record[1] = (int64_t)((uintptr_t)input->data - (uintptr_t)join->buffers[buffer] +
                          (uint64_t)input->offset * okl_dtype_size(input->dtype));
    put_strides(input, record + 2);
    join->word_count += 2 + input->rank;
    join->waiting += input->shape[join->axis];
    return waits ? OKL_OK : okl__finish_join(join);
}
