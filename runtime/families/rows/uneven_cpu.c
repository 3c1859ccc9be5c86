/* The cpu's loop over rows of uneven length. A tile is a block of rows. Its short rows are laid end
 * to end to fill a block of terms, and a long one goes a block at a time. Tiles with much of the
 * work are cut into pieces by their lengths alone, so the number of threads changes no bit. */
#include <opkiln/kernel.h>

#include "base/error.h"
#include "device/context.h"
#include "kernel/block.h"
#include "uneven.h"

#include <string.h>

enum {
    TASK_TERMS = 1 << 15,
    MOST_TERMS = 1 << 18, /* of a tile that is run as soon as it is met */
    MOST_PIECES = 64,
    LINE_BYTES = 16 * 1024, /* the most for a tile's totals */
    SHORT_ROW = 128,
    STACK = 64, /* totals of a long row's blocks, which join in pairs */
    SUM_LANES = 8
};

/* Folds `count` short rows, whose terms lie end to end. */
typedef void sums_fn(void *totals, const void *terms, const int *lengths, int count);

typedef struct worker worker;

typedef struct {
    const okl_job *job;
    okl_uneven_rows rows;
    int slots, lanes, width; /* row slots, terms in a block, and rows in a tile */
    int64_t abreast, tiles, tiles_per_task;
    int sizes[OKL_MAX_ROW_SLOTS];
    okl_fold_fn *folds[OKL_MAX_ROW_SLOTS];
    char *workers;
    int64_t worker_bytes, threads;
    uint64_t *put_off; /* for each tile that is still to do, its terms; 0 for the others */

    /* A round of tasks. */
    void (*task)(worker *w, int64_t number);
    int64_t tasks;
    _Atomic int64_t next;
    uint64_t most_terms;            /* of a tile that the round does not put off */
    int64_t tile, pieces;           /* the one that it cuts */
    void *saved[OKL_MAX_ROW_SLOTS]; /* a line of totals for each piece */
} sweep;

struct worker {
    const sweep *s;
    int width;               /* of this tile */
    uint64_t *firsts, *ends; /* of its rows; unsigned, since their differences may not fit */
    int64_t corner[OKL_MAX_OPERANDS];
    void *stacks[OKL_MAX_ROW_SLOTS];
    okl_block rows, terms;
    _Alignas(64) char room[];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
/* For a short row, a call of a fold costs as much as the terms. These read up to a vector past one.
 */
#define SUMS(type, bits)                                                                           \
    typedef type type##_lanes __attribute__((vector_size(SUM_LANES * sizeof(type)), aligned(4)));  \
    typedef bits type##_mask __attribute__((vector_size(SUM_LANES * sizeof(type)), aligned(4)));   \
    static const bits type##_masks[2 * SUM_LANES] = {-1, -1, -1, -1, -1, -1, -1, -1};              \
    OKL_CLONE(sum_##type, (void *totals, const void *terms, const int *lengths, int count), {      \
        const type *at = terms;                                                                    \
        for (int row = 0; row < count; row++) {                                                    \
            int left = lengths[row];                                                               \
            type##_lanes v = {0};                                                                  \
            for (; left > SUM_LANES; left -= SUM_LANES, at += SUM_LANES)                           \
                v += *(const type##_lanes *)at;                                                    \
            const type##_mask mask = *(const type##_mask *)(type##_masks + SUM_LANES - left);      \
            v += (type##_lanes)((type##_mask) * (const type##_lanes *)at & mask);                  \
            at += left;                                                                            \
            ((type *)totals)[row] =                                                                \
                ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));                 \
        }                                                                                          \
    })
/* NOLINTEND(bugprone-macro-parentheses) */
SUMS(f32, i32)
SUMS(f64, i64)

static sums_fn *find_sums(okl_row_slot slot) {
    static sums_fn *const sums[][OKL_ISA_COUNT] = {OKL_CLONES(sum_f32), OKL_CLONES(sum_f64)};
    if (slot.role != OKL_ROW_ADD || (slot.dtype != OKL_F32 && slot.dtype != OKL_F64)) return NULL;
    return sums[slot.dtype == OKL_F64][okl__cpu_isa()];
}

OKL_CLONE(count_up, (uint64_t * to, int count, uint64_t first, uint64_t step), {
    for (int j = 0; j < count; j++, first += step) to[j] = first;
})

/* Lanes of the terms that hold positions one after another, or with a `step` of 0 the same. Unless
 * the terms go by row, they may run on into later rows. */
typedef struct {
    int lane, count, row, step;
    uint64_t position;
} run;

/* With `alone` it is the whole block, whose slots may then be the tensors' own memory. */
static void fill_run(worker *w, run r, bool alone) {
    static void (*const count_up[])(uint64_t *, int, uint64_t, uint64_t) = OKL_CLONES(count_up);
    const okl_job *job = w->s->job;
    const okl_uneven_rows *rows = &w->s->rows;
    for (uint32_t left = job->step->stages[0].terms.slots; left; left &= left - 1) {
        const int i = __builtin_ctz(left);
        const bool is_position = i == job->step->position;
        const int64_t at = w->corner[i] + r.row * rows->frame.axes[0].strides[i];
        char *lanes = w->terms.slots[i] = w->terms.buffers[i];
        if (i >= job->tensor_count) {
            count_up[okl__cpu_isa()]((uint64_t *)lanes + r.lane, r.count,
                                     is_position ? r.position : (uint64_t)at,
                                     is_position ? (uint64_t)r.step : 0);
            continue;
        }
        const int64_t size = okl__size(job, i), along = rows->along[i];
        const int64_t lane_size = (int64_t)okl_dtype_size(okl__slot_type(job, i));
        char *first =
            (char *)job->facts.placed[i]->data + (at + (int64_t)r.position * along) * size;
        if (alone && okl__is_as_slot(job, i) && along == 1)
            w->terms.slots[i] = first;
        else
            okl__widen(job->facts.dtypes[i], lanes + r.lane * lane_size, first,
                       (okl_patch){r.count, 1, along * r.step, 0});
    }
}

/* Fills the block's last run, and works out its terms. Parts also run on some lanes past the last,
 * which repeat it unless the axis is known to go on. */
static void run_terms(worker *w, run last) {
    const okl_job *job = w->s->job;
    const int count = last.lane + last.count, padded = (int)okl__round_up(count, OKL_GRAIN);
    const bool goes_on =
        w->s->rows.walking && (int64_t)last.position + padded <= job->facts.row_length;
    if (last.lane == 0 && goes_on) {
        fill_run(w, (run){0, padded, last.row, 1, last.position}, true);
    } else {
        fill_run(w, last, false);
        const uint64_t position = last.position + (uint64_t)last.count - 1;
        if (padded > count) fill_run(w, (run){count, padded - count, last.row, 0, position}, false);
    }
    okl__run_part(&w->terms, &job->step->stages[0].terms, count);
}

static void **totals_of(okl_block *block) {
    return block->slots + OKL_MAX_OPERANDS;
}

static void *lane_of(const sweep *s, void *const *slots, int n, int64_t lane) {
    return (char *)slots[n] + lane * s->sizes[n];
}

static bool is_pair(const sweep *s, int n) {
    return n + 1 < s->slots && s->job->step->row_slots[n + 1].role == OKL_ROW_PAIRED;
}

/* Folds row slot `n`, and its pair, from `lane` on. */
static void fold(const sweep *s, void *const *slots, int n, int lane, okl_lines lines) {
    void *paired = is_pair(s, n) ? lane_of(s, slots, n + 1, lane) : NULL;
    s->folds[n](lane_of(s, slots, n, lane), paired, &lines);
}

static void fold_all(const sweep *s, void *const *slots, int lane, okl_lines lines) {
    for (int n = 0; n < s->slots; n++)
        if (s->folds[n]) fold(s, slots, n, lane, lines);
}

static void copy_total(const sweep *s, int n, void *const *to, int to_lane, void *const *from,
                       int from_lane) {
    for (int byte = 0; byte < s->sizes[n]; byte += 4) /* a word at a time takes no call */
        memcpy((char *)lane_of(s, to, n, to_lane) + byte,
               (char *)lane_of(s, from, n, from_lane) + byte, 4);
}

/* Folds as many short rows from `first` on as one block holds, and returns the next row. */
static int fold_short_rows(worker *w, int first) {
    const sweep *s = w->s;
    int lengths[OKL_BLOCK], rows = 0;
    run r = {.step = 1};
    for (int row = first; row < w->width; row++) {
        const uint64_t length = w->ends[row] - w->firsts[row];
        if (length > SHORT_ROW || r.lane + r.count + (int)length > s->lanes) break;
        lengths[rows++] = (int)length;
        if (!length) continue;
        if (!r.count || s->rows.by_row || w->firsts[row] != r.position + (uint64_t)r.count) {
            if (r.count) fill_run(w, r, false);
            r = (run){r.lane + r.count, 0, row, 1, w->firsts[row]};
        }
        r.count += (int)length;
    }
    if (!r.count) return first + rows;
    run_terms(w, r);
    void **totals = totals_of(&w->rows), **terms = totals_of(&w->terms);
    for (int n = 0; n < s->slots; n++) {
        sums_fn *sums = find_sums(s->job->step->row_slots[n]);
        if (sums) sums(lane_of(s, totals, n, first), terms[n], lengths, rows);
        for (int i = 0, lane = 0; !sums && s->folds[n] && i < rows; lane += lengths[i++]) {
            if (!lengths[i]) continue;
            fold(s, terms, n, lane, (okl_lines){lengths[i], 1, (int64_t)w->firsts[first + i], 1});
            for (int m = n; m <= n + is_pair(s, n); m++)
                copy_total(s, m, totals, first + i, terms, lane);
        }
    }
    return first + rows;
}

static void fold_long_row(worker *w, int row) {
    const sweep *s = w->s;
    uint64_t at = w->firsts[row], left = w->ends[row] - at;
    int height = 0;
    for (uint64_t blocks = 1; left; blocks++) {
        const int count = left < (uint64_t)s->lanes ? (int)left : s->lanes;
        run_terms(w, (run){0, count, row, 1, at});
        fold_all(s, totals_of(&w->terms), 0, (okl_lines){count, 1, (int64_t)at, 1});
        for (int n = 0; n < s->slots; n++)
            copy_total(s, n, w->stacks, height, totals_of(&w->terms), 0);
        for (uint64_t done = blocks; done % 2 == 0; done /= 2)
            fold_all(s, w->stacks, --height, (okl_lines){.depth = 2, .width = 1});
        height++, at += (uint64_t)count, left -= (uint64_t)count;
    }
    if (height > 1) fold_all(s, w->stacks, 0, (okl_lines){.depth = height, .width = 1});
    for (int n = 0; n < s->slots; n++) copy_total(s, n, totals_of(&w->rows), row, w->stacks, 0);
}

static void fold_rows(worker *w) {
    fold_all(w->s, totals_of(&w->rows), 0, (okl_lines){.width = w->width});
    for (int row = 0; row < w->width;) {
        const int next = fold_short_rows(w, row);
        if (next == row) fold_long_row(w, row);
        row = next + (next == row);
    }
}

static okl_patch patch_of(const worker *w, int operand) {
    return (okl_patch){w->width, 1, w->s->rows.frame.axes[0].strides[operand], 0};
}

/* Fills the slots of a tile's rows and aims them. Returns their terms, or fewer if that is absurd.
 */
static uint64_t open_tile(worker *w, int64_t tile) {
    const sweep *s = w->s;
    const okl_layout *frame = &s->rows.frame;
    const int64_t first = tile % s->abreast * s->width;
    w->width = (int)okl__min(s->width, frame->axes[0].size - first);
    for (int i = 0; i < frame->count; i++)
        w->corner[i] = frame->starts[i] + first * frame->axes[0].strides[i];
    tile /= s->abreast;
    for (int d = 1; d < frame->rank; tile /= frame->axes[d++].size)
        for (int i = 0; i < frame->count; i++)
            w->corner[i] += tile % frame->axes[d].size * frame->axes[d].strides[i];
    for (int i = 0; i < frame->count; i++)
        if (okl__has(frame->used & ~s->rows.walking, i))
            okl__fill_slot(&w->rows, i, w->corner[i], patch_of(w, i));
    okl__run_part(&w->rows, &s->job->step->aim, w->width);
    uint64_t terms = 0;
    for (int row = 0; row < w->width; row++) terms += w->ends[row] - w->firsts[row];
    return terms;
}

static void close_tile(worker *w) {
    const okl_job *job = w->s->job;
    okl__run_part(&w->rows, &job->step->map, w->width);
    for (int i = 0; i < job->out_count; i++)
        if (okl__has(job->step->map.slots, i))
            okl__empty_slot(&w->rows, i, w->corner[i], patch_of(w, i));
}

static void run_tile(worker *w, int64_t tile) {
    const uint64_t terms = open_tile(w, tile);
    if ((w->s->put_off[tile] = terms > w->s->most_terms ? terms : 0)) return;
    fold_rows(w);
    close_tile(w);
}

static void run_new_tiles(worker *w, int64_t task) {
    const int64_t first = task * w->s->tiles_per_task;
    for (int64_t tile = first; tile < okl__min(first + w->s->tiles_per_task, w->s->tiles); tile++)
        run_tile(w, tile);
}

static void run_put_off_tile(worker *w, int64_t tile) {
    if (w->s->put_off[tile]) run_tile(w, tile);
}

/* Cuts the rows to one piece of the line that they make, and saves their totals. */
static void run_piece(worker *w, int64_t piece) {
    const sweep *s = w->s;
    uint64_t wanted = open_tile(w, s->tile) / (uint64_t)s->pieces + 1;
    uint64_t unwanted = wanted * (uint64_t)piece;
    for (int row = 0; row < w->width; row++) {
        const uint64_t skipped = u64_min(unwanted, w->ends[row] - w->firsts[row]);
        w->firsts[row] += skipped, unwanted -= skipped;
        const uint64_t taken = u64_min(wanted, w->ends[row] - w->firsts[row]);
        w->ends[row] = w->firsts[row] + taken, wanted -= taken;
    }
    fold_rows(w);
    for (int n = 0; n < s->slots; n++)
        memcpy(lane_of(s, s->saved, n, piece * w->width), totals_of(&w->rows)[n],
               (size_t)w->width * (size_t)s->sizes[n]);
}

static void join_pieces(worker *w, int64_t task) {
    const sweep *s = w->s;
    (void)task;
    open_tile(w, s->tile);
    fold_all(s, s->saved, 0, (okl_lines){.depth = (int)s->pieces, .width = w->width});
    for (int n = 0; n < s->slots; n++)
        memcpy(totals_of(&w->rows)[n], s->saved[n], (size_t)w->width * (size_t)s->sizes[n]);
    close_tile(w);
}

/* Points the row slots at `lanes` each from `room` on, and returns where they end. */
static char *lay_slots(const sweep *s, void **slots, char *room, int64_t lanes) {
    for (int n = 0; n < s->slots; room += okl__round_up(lanes, OKL_GRAIN) * s->sizes[n++])
        slots[n] = room;
    return room;
}

static void run_thread(void *context, int64_t thread) {
    sweep *s = context;
    const okl_step *step = s->job->step;
    worker *w = (worker *)(s->workers + thread * s->worker_bytes);
    w->s = s;
    okl__open_block(&w->rows, s->job, step->walked);
    okl__open_block(&w->terms, s->job, step->walked);
    w->firsts = w->rows.slots[step->position] = w->rows.buffers[step->position];
    w->ends = w->rows.slots[step->end] = w->rows.buffers[step->end];
    char *room = lay_slots(s, totals_of(&w->rows), w->room, s->width);
    memset(w->room, 0, (size_t)(room - w->room)); /* the map also runs on lanes past the last */
    lay_slots(s, w->stacks, lay_slots(s, totals_of(&w->terms), room, s->lanes), STACK);
    for (int64_t task; (task = s->next++) < s->tasks;) s->task(w, task);
}

static void run_round(okl_context *ctx, sweep *s, void (*task)(worker *, int64_t), int64_t tasks) {
    s->task = task;
    s->tasks = tasks;
    atomic_init(&s->next, 0);
    okl__parallel(&ctx->workers, okl__min(s->threads, tasks), run_thread, s);
}

static void run_rounds(okl_context *ctx, sweep *s) {
    s->most_terms = MOST_TERMS;
    run_round(ctx, s, run_new_tiles, okl__ceil_div(s->tiles, s->tiles_per_task));
    s->most_terms = 0;
    for (int64_t tile = 0; tile < s->tiles; tile++) s->most_terms += s->put_off[tile] / MOST_PIECES;
    if (!s->most_terms) return;
    run_round(ctx, s, run_put_off_tile, s->tiles);
    for (s->tile = 0; s->tile < s->tiles; s->tile++) {
        if (!s->put_off[s->tile]) continue;
        s->pieces = (int64_t)u64_min(s->put_off[s->tile] / TASK_TERMS, MOST_PIECES);
        run_round(ctx, s, run_piece, s->pieces);
        run_round(ctx, s, join_pieces, 1);
    }
}

/* A tile stays on one axis, so a very short one gives way to the longest. */
static void lengthen(okl_layout *frame) {
    const okl_layout_axis first = frame->axes[0];
    int longest = 0;
    for (int d = 1; d < frame->rank && first.size < OKL_GRAIN; d++)
        if (frame->axes[d].size > frame->axes[longest].size) longest = d;
    frame->axes[0] = frame->axes[longest];
    frame->axes[longest] = first;
}

okl_status okl__cpu_uneven(okl_context *ctx, const okl_job *job) {
    const okl_step *step = job->step;
    sweep s = {.job = job, .slots = step->row_slot_count};
    okl__find_uneven_rows(job, &s.rows);
    lengthen(&s.rows.frame);
    int64_t slot_bytes = 0;
    for (int n = 0; n < s.slots; n++) {
        slot_bytes += s.sizes[n] = (int)okl_dtype_size(step->row_slots[n].dtype);
        s.folds[n] = okl__find_fold(step->row_slots[n]);
    }
    const int64_t rows = okl__layout_count(&s.rows.frame), along = s.rows.frame.axes[0].size;
    const int64_t rows_per_task = okl__ceil_div(TASK_TERMS, s.rows.usual_length);
    s.lanes = okl__block_lanes(job, step->walked);
    s.width = (int)okl__min(okl__min(along, rows_per_task),
                            okl__min(s.lanes, LINE_BYTES / okl__max(slot_bytes, 1)));
    s.abreast = okl__ceil_div(along, s.width);
    s.tiles = rows / along * s.abreast;
    s.tiles_per_task = rows_per_task / s.width;
    const bool small = job->facts.row_length && job->facts.row_length <= MOST_TERMS / s.width;
    s.threads = small ? okl__min(ctx->workers.count, s.tiles) : ctx->workers.count;

    const int64_t line = okl__round_up(s.width, OKL_GRAIN), saved = small ? 0 : MOST_PIECES * line;
    s.worker_bytes = (int64_t)sizeof(worker) + (line + s.lanes + STACK) * slot_bytes;
    const int64_t bytes = s.threads * s.worker_bytes + saved * slot_bytes + 8 * s.tiles;
    okl_tensor scratch = OKL_EMPTY;
    OKL_TRY(okl_alloc(ctx, &scratch, OKL_U8, 1, &bytes));
    s.workers = scratch.data;
    s.put_off = (uint64_t *)lay_slots(&s, s.saved, s.workers + s.threads * s.worker_bytes, saved);
    run_rounds(ctx, &s);
    okl_free(&scratch);
    return OKL_OK;
}
