/* Folds a tile of uneven rows on the cpu. Short rows are laid end to end to fill a block of terms,
 * and a long one goes a block at a time. */
#include <opkiln/kernel.h>

#include "uneven_cpu.h"

#include <string.h>

enum {
    SHORT_ROW = 128,
    STACK = 64, /* totals of a long row's blocks, which join in pairs */
    VECTOR = 8
};

/* For a short row, a call costs as much as its terms. So these take `count` rows whose lanes lie
 * end to end, and go up to a vector past each. */
typedef void rows_fn(void *to, const void *from, const int *lengths, int count);

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define ROWS_OF(type, bits)                                                                        \
    typedef type __attribute__((vector_size(VECTOR * sizeof(type)), aligned(4))) type##_vector;    \
    typedef bits __attribute__((vector_size(VECTOR * sizeof(type)), aligned(4))) bits##_vector;    \
    static const bits bits##_masks[2 * VECTOR] = {-1, -1, -1, -1, -1, -1, -1, -1};                 \
    OKL_CLONE(sum_##type, (void *to, const void *from, const int *lengths, int count), {           \
        const type *at = from;                                                                     \
        for (int row = 0; row < count; row++) {                                                    \
            int left = lengths[row];                                                               \
            type##_vector v = {0};                                                                 \
            for (; left > VECTOR; left -= VECTOR, at += VECTOR) v += *(const type##_vector *)at;   \
            const type##_vector last = *(const type##_vector *)at;                                 \
            v += (type##_vector)((bits##_vector)last &                                             \
                                 *(const bits##_vector *)(bits##_masks + VECTOR - left));          \
            at += left;                                                                            \
            ((type *)to)[row] = ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7])); \
        }                                                                                          \
    })
#define SPREAD(bytes)                                                                              \
    OKL_CLONE(spread_##bytes, (void *to, const void *from, const int *lengths, int count), {       \
        char *at = to;                                                                             \
        char value[bytes];                                                                         \
        for (ptrdiff_t row = 0; row < count; at += (ptrdiff_t)lengths[row++] * bytes) {            \
            memcpy(value, (const char *)from + row * bytes, bytes);                                \
            for (ptrdiff_t j = 0, length = lengths[row]; j < length; j += VECTOR)                  \
                for (int v = 0; v < VECTOR; v++) memcpy(at + (j + v) * bytes, value, bytes);       \
        }                                                                                          \
    })
/* NOLINTEND(bugprone-macro-parentheses) */
ROWS_OF(f32, i32)
ROWS_OF(f64, i64)
SPREAD(4)
SPREAD(8)
SPREAD(16)

static rows_fn *find_sums(okl_row_slot slot) {
    static rows_fn *const sums[][OKL_ISA_COUNT] = {OKL_CLONES(sum_f32), OKL_CLONES(sum_f64)};
    if (slot.role != OKL_ROW_ADD || (slot.dtype != OKL_F32 && slot.dtype != OKL_F64)) return NULL;
    return sums[slot.dtype == OKL_F64][okl__cpu_isa()];
}

static rows_fn *find_spread(ptrdiff_t lane_size) {
    static rows_fn *const spreads[][OKL_ISA_COUNT] = {OKL_CLONES(spread_4), OKL_CLONES(spread_8),
                                                      OKL_CLONES(spread_16)};
    return spreads[lane_size / 8][okl__cpu_isa()];
}

static void *lane_of(const okl_uneven_tiling *all, void *const *slots, int n, int64_t lane) {
    return (char *)slots[n] + lane * all->sizes[n];
}

static bool is_pair(const okl_uneven_tiling *all, int n) {
    return n + 1 < all->slots && all->job->step->row_slots[n + 1].role == OKL_ROW_PAIRED;
}

static void fold(const okl_uneven_tiling *all, void *const *slots, int n, int lane,
                 okl_lines lines) {
    void *paired = is_pair(all, n) ? lane_of(all, slots, n + 1, lane) : NULL;
    all->folds[n](lane_of(all, slots, n, lane), paired, &lines);
}

void okl__fold_totals(const okl_uneven_tiling *all, void *const *slots, int lane, okl_lines lines) {
    for (int n = 0; n < all->slots; n++)
        if (all->folds[n]) fold(all, slots, n, lane, lines);
}

void okl__copy_totals(const okl_uneven_tiling *all, void *const *to, int to_lane, void *const *from,
                      int from_lane, int count) {
    for (int n = 0; n < all->slots; n++)
        memcpy(lane_of(all, to, n, to_lane), lane_of(all, from, n, from_lane),
               (size_t)count * (size_t)all->sizes[n]);
}

char *okl__lay_totals(const okl_uneven_tiling *all, void **slots, char *room, int64_t lanes) {
    for (int n = 0; n < all->slots; room += okl__round_up(lanes, OKL_GRAIN) * all->sizes[n++])
        slots[n] = room;
    return room;
}

static const okl_part *terms_of(const okl_uneven_tile *tile) {
    return &tile->all->job->step->stages[0].terms;
}

static ptrdiff_t lane_size(const okl_uneven_tile *tile, int operand) {
    return (ptrdiff_t)okl_dtype_size(okl__slot_type(tile->all->job, operand));
}

static int64_t offset_of(const okl_uneven_tile *tile, int operand, int row, uint64_t position) {
    const okl_uneven_rows *rows = &tile->all->rows;
    return tile->corner[operand] + row * rows->frame.axes[0].strides[operand] +
           (int64_t)position * rows->along[operand];
}

static char *element(const okl_uneven_tile *tile, int tensor, int64_t at) {
    const okl_job *job = tile->all->job;
    return (char *)job->facts.placed[tensor]->data + at * okl__size(job, tensor);
}

/* Fills slots with `count` positions of `width` rows, from `position` of `row` on. */
static void fill_block(okl_uneven_tile *tile, uint32_t operands, int row, int width,
                       uint64_t position, int count) {
    const okl_uneven_rows *rows = &tile->all->rows;
    for (; operands; operands &= operands - 1) {
        const int i = __builtin_ctz(operands);
        const int64_t at = offset_of(tile, i, row, position), along = rows->along[i];
        const okl_patch side_by_side = {width, count, rows->frame.axes[0].strides[i], along};
        okl__fill_slot(&tile->terms, i, at,
                       width > 1 ? side_by_side : (okl_patch){count, 1, along, 0});
    }
}

/* Lanes that hold positions one after another. They may run on into later rows. */
typedef struct {
    int lane, count, row;
    uint64_t position;
} run;

static void fill_run(okl_uneven_tile *tile, run r) {
    const okl_uneven_tiling *all = tile->all;
    for (uint32_t left = terms_of(tile)->slots & ~all->spread; left; left &= left - 1) {
        const int i = __builtin_ctz(left);
        const int64_t at = offset_of(tile, i, r.row, r.position), along = all->rows.along[i];
        char *lanes = tile->terms.slots[i] = tile->terms.buffers[i];
        if (i < all->job->tensor_count)
            okl__widen(all->job->facts.dtypes[i], lanes + r.lane * lane_size(tile, i),
                       element(tile, i, at), (okl_patch){r.count, 1, along, 0});
        else
            for (int j = 0; j < r.count; j++) ((int64_t *)lanes)[r.lane + j] = at + j * along;
    }
}

/* Fills the last run of `count` short rows from `first` on, and all that the runs leave out. */
static void end_block(okl_uneven_tile *tile, run last, int first, const int *lengths, int count) {
    const okl_uneven_tiling *all = tile->all;
    const int lanes = last.lane + last.count, padded = (int)okl__round_up(lanes, OKL_GRAIN);
    uint32_t unpadded = terms_of(tile)->slots;
    /* A whole number of grains can be left where they are. */
    if (last.lane == 0 && all->rows.walking &&
        (int64_t)last.position + padded <= all->job->facts.row_length) {
        fill_block(tile, unpadded & ~all->spread, last.row, 1, last.position, padded);
        unpadded = all->spread;
    } else {
        fill_run(tile, last);
    }
    for (; unpadded; unpadded &= unpadded - 1) {
        const int i = __builtin_ctz(unpadded);
        const ptrdiff_t size = lane_size(tile, i);
        char *slot = tile->terms.slots[i] = tile->terms.buffers[i];
        if (okl__has(all->spread, i))
            find_spread(size)(slot, (char *)tile->rows.slots[i] + first * size, lengths, count);
        memset(slot + lanes * size, 0, (size_t)((padded - lanes) * size));
    }
}

static void fold_each_row(okl_uneven_tile *tile, int n, int first, const int *lengths, int count) {
    const okl_uneven_tiling *all = tile->all;
    void **totals = okl__totals_of(&tile->rows), **terms = okl__totals_of(&tile->terms);
    for (int row = first, lane = 0; row < first + count; lane += *lengths++, row++) {
        if (!*lengths) continue;
        fold(all, terms, n, lane, (okl_lines){*lengths, 1, (int64_t)tile->firsts[row], 1});
        for (int m = n; m <= n + is_pair(all, n); m++)
            for (int byte = 0; byte < all->sizes[m]; byte += 4) /* a word takes no call */
                memcpy((char *)lane_of(all, totals, m, row) + byte,
                       (char *)lane_of(all, terms, m, lane) + byte, 4);
    }
}

/* Folds as many short rows from `first` on as one block holds, and returns their number. */
static int fold_short_rows(okl_uneven_tile *tile, int first) {
    const okl_uneven_tiling *all = tile->all;
    const uint64_t *firsts = tile->firsts + first, *ends = tile->ends + first;
    const int rows = tile->width - first;
    int lengths[OKL_BLOCK], count = 0, room = all->lanes - VECTOR;
    run r = {0};
    for (; count < rows; count++) {
        const uint64_t length = ends[count] - firsts[count];
        if (length > SHORT_ROW || (room -= (int)length) < 0) break;
        lengths[count] = (int)length;
        if (!length) continue;
        if (firsts[count] != r.position + (uint64_t)r.count || !r.count || !all->rows_run_on) {
            if (r.count) fill_run(tile, r);
            r = (run){r.lane + r.count, 0, first + count, firsts[count]};
        }
        r.count += (int)length;
    }
    if (!r.count) return count;
    end_block(tile, r, first, lengths, count);
    okl__run_part(&tile->terms, terms_of(tile), r.lane + r.count);
    for (int n = 0; n < all->slots; n++) {
        rows_fn *sums = find_sums(all->job->step->row_slots[n]);
        if (sums)
            sums(lane_of(all, okl__totals_of(&tile->rows), n, first),
                 okl__totals_of(&tile->terms)[n], lengths, count);
        else if (all->folds[n])
            fold_each_row(tile, n, first, lengths, count);
    }
    return count;
}

/* Folds `width` rows from `row` on, which have one range. */
static void fold_long_rows(okl_uneven_tile *tile, int row, int width) {
    const okl_uneven_tiling *all = tile->all;
    void **terms = okl__totals_of(&tile->terms);
    uint64_t at = tile->firsts[row], left = tile->ends[row] - at;
    const uint32_t moving = all->rows.walking | 1U << all->job->step->position;
    int height = 0;
    for (uint64_t blocks = 1; left; blocks++) {
        const int count = (int)u64_min(left, (uint64_t)(all->lanes / width));
        fill_block(tile, terms_of(tile)->slots & (blocks == 1 ? ~0U : moving), row, width, at,
                   count);
        okl__run_part(&tile->terms, terms_of(tile), count * width);
        okl__fold_totals(all, terms, 0, (okl_lines){count, width, (int64_t)at, 1});
        okl__copy_totals(all, tile->stacks, height * width, terms, 0, width);
        for (uint64_t done = blocks; done % 2 == 0; done /= 2)
            okl__fold_totals(all, tile->stacks, --height * width,
                             (okl_lines){.depth = 2, .width = width});
        height++, at += (uint64_t)count, left -= (uint64_t)count;
    }
    okl__fold_totals(all, tile->stacks, 0, (okl_lines){.depth = height, .width = width});
    okl__copy_totals(all, okl__totals_of(&tile->rows), row, tile->stacks, 0, width);
}

void okl__fold_tile(okl_uneven_tile *tile) {
    const okl_uneven_tiling *all = tile->all;
    void **totals = okl__totals_of(&tile->rows);
    const okl_lines start = {.width = tile->width};
    okl__fold_totals(all, totals, 0, start);
    if (all->across) fold_long_rows(tile, 0, tile->width);
    for (int row = 0, count; row < tile->width && !all->across; row += count + !count)
        if (!(count = fold_short_rows(tile, row))) fold_long_rows(tile, row, 1);
    /* Every fold begins with its start, so no sum is -0. */
    okl__fold_totals(all, totals, tile->width, start);
    okl__fold_totals(all, totals, 0, (okl_lines){.depth = 2, .width = tile->width});
}

static okl_patch patch_of(const okl_uneven_tile *tile, int operand) {
    return (okl_patch){tile->width, 1, tile->all->rows.frame.axes[0].strides[operand], 0};
}

uint64_t okl__aim_tile(okl_uneven_tile *tile, int64_t n) {
    const okl_uneven_tiling *all = tile->all;
    const okl_layout *frame = &all->rows.frame;
    const int64_t first = n % all->abreast * all->width;
    tile->width = (int)okl__min(all->width, frame->axes[0].size - first);
    tile->ranges = all->across ? 1 : tile->width;
    for (int i = 0; i < frame->count; i++)
        tile->corner[i] = frame->starts[i] + first * frame->axes[0].strides[i];
    n /= all->abreast;
    for (int d = 1; d < frame->rank; n /= frame->axes[d++].size)
        for (int i = 0; i < frame->count; i++)
            tile->corner[i] += n % frame->axes[d].size * frame->axes[d].strides[i];
    for (int i = 0; i < frame->count; i++)
        if (okl__has(frame->used & ~all->rows.walking, i))
            okl__fill_slot(&tile->rows, i, tile->corner[i], patch_of(tile, i));
    okl__run_part(&tile->rows, &all->job->step->aim, tile->ranges);
    uint64_t length = 0;
    for (int row = 0; row < tile->ranges; row++) length += tile->ends[row] - tile->firsts[row];
    return length;
}

void okl__map_tile(okl_uneven_tile *tile) {
    const okl_job *job = tile->all->job;
    okl__run_part(&tile->rows, &job->step->map, tile->width);
    for (int i = 0; i < job->out_count; i++)
        if (okl__has(job->step->map.slots, i))
            okl__empty_slot(&tile->rows, i, tile->corner[i], patch_of(tile, i));
}

static int64_t stack_lanes(const okl_uneven_tiling *all) {
    return all->across ? STACK * all->width : STACK;
}

int64_t okl__uneven_tile_bytes(const okl_uneven_tiling *all) {
    const int64_t lanes =
        okl__round_up(2 * (int64_t)all->width, OKL_GRAIN) + all->lanes + stack_lanes(all);
    int64_t bytes = sizeof(okl_uneven_tile);
    for (int n = 0; n < all->slots; n++) bytes += lanes * all->sizes[n];
    return bytes;
}

void okl__start_uneven_tiles(okl_uneven_tile *tile, const okl_uneven_tiling *all) {
    const okl_step *step = all->job->step;
    tile->all = all;
    okl__open_block(&tile->rows, all->job, step->walked);
    okl__open_block(&tile->terms, all->job, step->walked);
    tile->firsts = tile->rows.slots[step->position] = tile->rows.buffers[step->position];
    tile->ends = tile->rows.slots[step->end] = tile->rows.buffers[step->end];
    char *room =
        okl__lay_totals(all, okl__totals_of(&tile->rows), tile->room, 2 * (int64_t)all->width);
    memset(tile->room, 0, (size_t)(room - tile->room)); /* the map runs on lanes past the last */
    room = okl__lay_totals(all, okl__totals_of(&tile->terms), room, all->lanes);
    okl__lay_totals(all, tile->stacks, room, stack_lanes(all));
}
