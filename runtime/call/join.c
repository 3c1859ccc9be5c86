#include "join.h"

#include "../context.h"
#include "../error.h"
#include "moves.h"
#include "run.h"
#include "transfer.h"

#include <string.h>

enum {
    SMALL_BYTES = 512 * 1024,    /* a launch of its own would take longer than the copy */
    SHORT_ROW_BYTES = 16 * 1024, /* written apart, such rows would share too many sectors */
    MOST_ELEMENTS = 1 << 30,
};

/* The share of the output that the next `length` steps of the axis take. */
static okl_tensor take_share(okl_join *join, int64_t length) {
    join->done += length;
    return okl_slice(join->out, join->axis, join->done - length, join->done, 1);
}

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

static void put_strides(const okl_tensor *t, uint64_t *words) {
    for (int d = 0; d < t->rank; d++)
        words[d] = (uint64_t)t->strides[t->rank - 1 - d] * okl_dtype_size(t->dtype);
}

static okl_status launch(okl_join *join, okl_target *target, const okl_tensor *share) {
    okl_job job;
    OKL_TRY(okl__make_move(join->ctx, share, share, &job));
    const okl_layout offset = {.count = 1, .starts = {share->offset}};
    const int vector = 16 / okl__size(&job, 0), items = 2;
    okl_plan plan;
    okl__begin_plan(target, &job, &offset,
                    (okl_variant){.loop = "join", .vector = (uint8_t)vector, .items = items},
                    &plan);
    plan.launch.buffer_count = 1 + OKL_JOIN_BUFFERS;
    for (int i = 0; i < OKL_JOIN_BUFFERS; i++)
        plan.launch.buffers[1 + i] = i < join->buffer_count ? join->buffers[i] : NULL;
    plan.launch.groups = (uint32_t)okl__ceil_div(elements(share, 0),
                                                 (int64_t)plan.launch.group_size * vector * items);
    okl__put(&plan, elements(share, 0));
    okl__put(&plan, share->rank);
    okl__put(&plan, join->count);
    okl__put(&plan, share->rank - 1 - join->axis);
    okl__put_divisor(&plan, elements(share, join->axis + 1));
    for (int d = 0; d < OKL_MAX_RANK; d++)
        okl__put_divisor(&plan, d < share->rank ? share->shape[share->rank - 1 - d] : 1);
    okl__put(&plan, has_no_gaps(share, 0) && okl__phase(&job, &offset, 0, vector) == 0);
    join->words[join->word_count] = (uint64_t)share->shape[join->axis]; /* ends the last part */
    put_strides(share, join->words);
    memcpy((char *)plan.launch.words + plan.filled, join->words, sizeof join->words);
    plan.filled += sizeof join->words;
    okl__end_plan(target, &plan);
    return okl__launch(join->ctx, target, &job, &plan);
}

static okl_status copy_waiting(okl_join *join, const okl_tensor *share) {
    if (join->count == 1) return okl__move(join->ctx, share, &join->first);
    OKL_RETURN_FITTED(join->ctx, target, launch(join, &target, share))
}

okl_status okl__finish_join(okl_join *join) {
    if (join->count == 0) return OKL_OK;
    const okl_tensor share = take_share(join, join->waiting);
    const okl_status status = copy_waiting(join, &share);
    join->count = join->buffer_count = 0;
    join->waiting = 0;
    return status;
}

/* Which of the kernel's buffers reaches the part, or the next free one. */
static int find_buffer(const okl_join *join, const okl_tensor *part) {
    int i = 0;
    while (i < join->buffer_count && !join->ctx->target.flat && join->buffers[i] != part->data) i++;
    return i;
}

static bool has_rows(const okl_join *join, const okl_tensor *part) {
    return has_no_gaps(part, join->axis) && has_no_gaps(&join->out, join->axis);
}

static bool can_wait(const okl_join *join, const okl_tensor *part) {
    const int64_t size = (int64_t)okl_dtype_size(part->dtype), count = elements(part, 0);
    const bool short_rows =
        has_rows(join, part) && elements(part, join->axis) * size < SHORT_ROW_BYTES;
    return join->ctx->target.dialect && count <= MOST_ELEMENTS &&
           (count * size < SMALL_BYTES || short_rows);
}

static bool has_room(const okl_join *join, const okl_tensor *part) {
    const int64_t length = part->shape[join->axis];
    return join->word_count + 2 + part->rank < OKL_JOIN_WORDS &&
           find_buffer(join, part) < OKL_JOIN_BUFFERS &&
           elements(part, 0) / length * (join->waiting + length) <= MOST_ELEMENTS;
}

okl_status okl__join_part(okl_join *join, const okl_tensor *part) {
    const bool waits = can_wait(join, part);
    if (!waits || !has_room(join, part)) OKL_TRY(okl__finish_join(join));
    if (join->count++ == 0) {
        join->first = *part;
        join->word_count = part->rank;
    }
    const int buffer = find_buffer(join, part);
    if (buffer == join->buffer_count) join->buffers[join->buffer_count++] = part->data;
    uint64_t *record = join->words + join->word_count;
    record[0] = (2 * (uint64_t)buffer + has_rows(join, part)) << 32 | (uint64_t)join->waiting;
    record[1] = (uintptr_t)part->data - (uintptr_t)join->buffers[buffer] +
                (uint64_t)part->offset * okl_dtype_size(part->dtype);
    put_strides(part, record + 2);
    join->word_count += 2 + part->rank;
    join->waiting += part->shape[join->axis];
    return waits ? OKL_OK : okl__finish_join(join);
}
