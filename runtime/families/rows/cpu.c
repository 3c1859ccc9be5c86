/* The cpu's loop over rows. A tile is `width` neighbouring rows, and a chunk is `depth` positions
 * along them. Each chunk folds into one line of totals, and the lines join in pairs on a stack.
 * Long rows are cut into pieces by their shape alone, so the number of threads changes no bit. */
#include "rows.h"

#include "base/error.h"
#include "device/context.h"
#include "kernel/block.h"

#include <stdlib.h>
#include <string.h>

enum {
    TASK_ELEMENTS = 1 << 16,
    SMALL_ELEMENTS = 1 << 14,
    ENOUGH_TASKS = 64,
    SHORT_ROW = 64, /* shorter ones go side by side, SHORT_WIDTH at a time */
    SHORT_WIDTH = 32,
    LINES_AHEAD = 2,
    LEAST_SUMMED = 16, /* rows for each line of partial sums */
    STACK_BYTES = 96 * 1024,
    SMALL_STACK_BYTES = 24 * 1024 /* larger ones are too much for a thread's own stack */
};

typedef struct {
    const okl_job *job;
    const okl_rows *rows;
    uint32_t steady;        /* the inputs whose slots are filled just once for a tile */
    int width, depth, room; /* room: the lanes of a row slot's stack */
    int64_t tiles_abreast, tiles, chunks_abreast, chunks, pieces, tiles_per_task;
    int pass;              /* the stage whose pieces are to be saved, or stage_count for the map */
    char *saved;           /* a line for each tile, piece and total */
    char *rooms;           /* each thread's stacks, unless they are small */
    okl_partials partials; /* each task has a line for each of a tile's rows, */
    bool joins;            /* or with this, one for all of them */
    int64_t room_bytes, tasks;
    _Atomic int64_t next;
    int sizes[OKL_MAX_ROW_SLOTS];
    okl_fold_fn *folds[OKL_MAX_ROW_SLOTS];
    /* The slots that hold a stage's totals are a list, which ends with -1. */
    int16_t first_total[OKL_MAX_ROW_SLOTS], next_total[OKL_MAX_ROW_SLOTS];
} sweep;

typedef struct {
    const sweep *s;
    int64_t tile, corner[OKL_MAX_OPERANDS];
    int width, height; /* of this tile, and of the stacks */
    okl_block block;
    char *stacks[OKL_MAX_ROW_SLOTS];
} worker;

/* Adds the offsets of the `n`th stretch of `step` along the first axis, and returns its length. */
static int locate(const okl_layout *layout, int64_t n, int64_t abreast, int step, int64_t *at) {
    const int64_t first = (layout->rank > 1 ? n % abreast : n) * step;
    for (int i = 0; i < layout->count; i++) at[i] += first * layout->axes[0].strides[i];
    for (int d = 1; d < layout->rank; abreast = layout->axes[d++].size) {
        n /= abreast;
        for (int i = 0; i < layout->count; i++)
            at[i] += n % layout->axes[d].size * layout->axes[d].strides[i];
    }
    return (int)okl__min(step, layout->axes[0].size - first);
}

static okl_patch patch_of(const worker *w, int operand, int depth) {
    const int64_t between = w->s->rows->kept.axes[0].strides[operand];
    const int64_t along = w->s->rows->reduced.axes[0].strides[operand];
    return w->width == 1 ? (okl_patch){depth, 1, along, 0}
                         : (okl_patch){w->width, depth, between, along};
}

/* The processor does not foresee the jump from one line of a tile to the next. */
static void prefetch(const okl_job *job, int tensor, int64_t at, okl_patch patch) {
    const int64_t size = okl__size(job, tensor), ahead = LINES_AHEAD * patch.row_step;
    if (patch.rows > 1 || patch.step != 1 || ahead == 0) return;
    const uintptr_t first =
        (uintptr_t)job->facts.placed[tensor]->data + (uintptr_t)((at + ahead) * size);
    /* NOLINTBEGIN(performance-no-int-to-ptr): the line may lie past the tensor */
    for (int64_t byte = 0; byte < patch.length * size; byte += 64)
        __builtin_prefetch((const void *)(first + (uintptr_t)byte), 0, 2);
    /* NOLINTEND(performance-no-int-to-ptr) */
}

/* Runs a part on `depth` positions from `at` on. It fills the slots of the operands in `operands`,
 * and empties those that are outputs. */
static void run_patch(worker *w, const okl_part *part, uint32_t operands, const int64_t *at,
                      int depth) {
    const okl_job *job = w->s->job;
    for (int i = 0; part->slots >> i; i++) {
        if (okl__has(operands, i)) {
            if (i < job->tensor_count) prefetch(job, i, at[i], patch_of(w, i, depth));
            okl__fill_slot(&w->block, i, at[i], patch_of(w, i, depth));
        } else if (i < job->out_count) {
            w->block.slots[i] = w->block.buffers[i];
        }
    }
    okl__run_part(&w->block, part, depth * w->width);
    for (int i = 0; i < job->out_count; i++)
        if (okl__has(operands, i)) okl__empty_slot(&w->block, i, at[i], patch_of(w, i, depth));
}

/* Runs a part on one chunk. */
static okl_lines run_chunk(worker *w, const okl_part *part, int64_t chunk) {
    const sweep *s = w->s;
    const okl_step *step = s->job->step;
    int64_t at[OKL_MAX_OPERANDS];
    memcpy(at, w->corner, sizeof at);
    const int depth = locate(&s->rows->reduced, chunk, s->chunks_abreast, s->depth, at);
    run_patch(w, part, part->slots & ~(s->steady | step->once | step->across), at, depth);
    const int64_t pace = s->rows->reduced.axes[0].strides[step->position];
    return (okl_lines){depth, w->width, at[step->position], pace ? pace : 1};
}

/* Runs the map for the outputs that have an element for each row. They need no other inputs than
 * steady ones, and the others may be empty. */
static void map_rows(worker *w) {
    const okl_job *job = w->s->job;
    const okl_part *map = &job->step->map;
    const uint32_t inputs = map->slots & ~0U << job->out_count;
    for (int i = 0; inputs >> i; i++) {
        if (!okl__has(inputs & ~w->s->rows->steady, i)) continue;
        const size_t lanes = (size_t)okl__round_up(w->width, OKL_GRAIN);
        w->block.slots[i] =
            memset(w->block.buffers[i], 0, lanes * okl_dtype_size(okl__slot_type(job, i)));
    }
    run_patch(w, map, okl__once(job) | (inputs & w->s->rows->steady & ~w->s->steady), w->corner, 1);
}

#define ADD_LINES(type)                                                                            \
    for (int64_t y = 0; y < height; y++)                                                           \
        for (int64_t x = 0; x < width; x++)                                                        \
    ((type *)sums)[first + y * p->position_step + x] +=                                            \
        ((const type *)w->block.slots[i])[y * width + x]

/* Adds up the tile's rows in an output's slot, which then has one value for each position. */
static void join_rows(const worker *w, int output, int depth) {
    const okl_row_slot slot = {OKL_ROW_ADD, okl__slot_type(w->s->job, output), 0};
    const size_t size = okl_dtype_size(slot.dtype);
    okl_fold_fn *const add = okl__find_fold(slot);
    char *values = w->block.slots[output];
    for (size_t y = 0; y < (size_t)depth; y++) {
        char *line = values + y * (size_t)w->width * size;
        add(line, NULL, &(okl_lines){.depth = w->width, .width = 1});
        memmove(values + y * size, line, size);
    }
}

/* Adds what the map made of a chunk to the task's partial sums. */
static void add_partials(const worker *w, int64_t chunk, int depth) {
    const sweep *s = w->s;
    const okl_partials *p = &s->partials;
    const int64_t position = chunk / s->chunks_abreast * s->rows->reduced.axes[0].size +
                             chunk % s->chunks_abreast * s->depth;
    const int64_t lines = s->joins ? 1 : s->width;
    const int64_t first =
        w->tile / s->tiles_per_task * lines * p->line_step + position * p->position_step;
    const int64_t width = lines == 1 ? depth : w->width, height = lines == 1 ? 1 : depth;
    for (int i = 0; i < s->job->out_count; i++) {
        if (!okl__has(s->job->step->across, i)) continue;
        void *sums = (char *)p->memory.data + p->starts[i];
        if (s->joins) join_rows(w, i, depth);
        if (okl__slot_type(s->job, i) == OKL_F32)
            ADD_LINES(float);
        else
            ADD_LINES(double);
    }
}

/* Makes the slots of a stage's totals start at a line of their stacks. */
static void **aim(worker *w, int stage, int line) {
    const sweep *s = w->s;
    void **slots = w->block.slots + OKL_MAX_OPERANDS;
    for (int n = s->first_total[stage]; n >= 0; n = s->next_total[n])
        slots[n] = w->stacks[n] + (ptrdiff_t)line * w->width * s->sizes[n];
    return slots;
}

/* Folds the lines that start at `slots` into their first. */
static void fold(const sweep *s, int stage, void **slots, okl_lines lines) {
    for (int n = s->first_total[stage]; n >= 0; n = s->next_total[n]) {
        const bool pairs = s->job->step->row_slots[n].role >= OKL_ROW_ARGMIN;
        if (s->folds[n]) s->folds[n](slots[n], pairs ? slots[n + 1] : NULL, &lines);
    }
}

/* Puts a chunk's totals on top of the stacks. A lone row's terms lie a little higher, where their
 * vectors are aligned. */
static void push_chunk(worker *w, int stage, int64_t chunk) {
    const sweep *s = w->s;
    const int top = w->height++, line = w->width == 1 ? (int)okl__round_up(top, OKL_GRAIN) : top;
    void **slots = aim(w, stage, line);
    fold(s, stage, slots, run_chunk(w, &s->job->step->stages[stage].terms, chunk));
    for (int n = s->first_total[stage]; n >= 0 && line > top; n = s->next_total[n])
        for (int byte = 0; byte < s->sizes[n]; byte += 4) /* a word at a time takes no call */
            memcpy(w->stacks[n] + (ptrdiff_t)top * s->sizes[n] + byte, (char *)slots[n] + byte, 4);
}

/* Copies a line of a stage's totals to or from where a piece's are saved. */
static void exchange(worker *w, int stage, int line, int64_t piece, bool saves) {
    const sweep *s = w->s;
    const okl_step *step = s->job->step;
    void **slots = aim(w, stage, line);
    char *saved = s->saved + (w->tile * s->pieces + piece) * s->width * okl__total_bytes(step);
    for (int n = 0; n < step->row_slot_count; n++) {
        if (step->row_slots[n].role == OKL_ROW_DERIVED) continue;
        const size_t bytes = (size_t)w->width * (size_t)s->sizes[n];
        if (step->row_slots[n].stage == stage)
            memcpy(saves ? saved : slots[n], saves ? slots[n] : saved, bytes);
        saved += bytes;
    }
}

static void join_top(worker *w, int stage, int count) {
    w->height -= count;
    fold(w->s, stage, aim(w, stage, w->height++), (okl_lines){.depth = count, .width = w->width});
}

/* Leaves in the first line the totals of chunks, or of saved pieces, `from` to `to`. */
static void fold_all(worker *w, int stage, int64_t from, int64_t to, bool saved) {
    w->height = 0;
    join_top(w, stage, 0);
    for (int64_t n = from; n < to; n++) {
        if (saved)
            exchange(w, stage, w->height++, n, false);
        else
            push_chunk(w, stage, n);
        for (int64_t done = n - from + 1; done % 2 == 0; done /= 2) join_top(w, stage, 2);
    }
    join_top(w, stage, w->height);
}

/* Derives a stage's row values, and repeats its first line for every position of a chunk. */
static void spread(worker *w, int stage) {
    const okl_step *step = w->s->job->step;
    if (step->stages[stage].row.run[0])
        okl__run_part(&w->block, &step->stages[stage].row, w->width);
    if (stage + 1 == step->stage_count && w->s->job->code->flags & OKL_CODE_PER_ROW) return;
    const int rest = w->s->depth - 1;
    const okl_patch patch =
        w->width == 1 ? (okl_patch){rest, 1, 0, 0} : (okl_patch){w->width, rest, 1, 0};
    for (int n = 0; n < step->row_slot_count; n++)
        if (step->row_slots[n].stage == stage)
            okl__widen(step->row_slots[n].dtype,
                       w->stacks[n] + (ptrdiff_t)w->width * w->s->sizes[n], w->stacks[n], patch);
}

static void run_piece(worker *w, int64_t tile, int64_t piece) {
    const sweep *s = w->s;
    const okl_step *step = s->job->step;
    w->tile = tile;
    memcpy(w->corner, s->rows->kept.starts, sizeof w->corner);
    w->width = locate(&s->rows->kept, tile, s->tiles_abreast, s->width, w->corner);
    for (int i = 0; s->steady >> i; i++)
        if (okl__has(s->steady, i))
            okl__fill_slot(&w->block, i, w->corner[i], patch_of(w, i, s->depth));
    const int64_t share = okl__ceil_div(s->chunks, s->pieces);
    const int64_t from = piece * share, to = okl__min(from + share, s->chunks);
    for (int stage = 0; stage < s->pass; stage++) {
        fold_all(w, stage, 0, s->saved ? s->pieces : s->chunks, s->saved);
        spread(w, stage);
    }
    if (s->pass < step->stage_count) {
        fold_all(w, s->pass, from, to, false);
        exchange(w, s->pass, 0, piece, true);
        return;
    }
    for (int64_t chunk = from; chunk < to && !(s->job->code->flags & OKL_CODE_PER_ROW); chunk++) {
        const int depth = run_chunk(w, &step->map, chunk).depth;
        if (step->across) add_partials(w, chunk, depth);
    }
    if (piece == 0 && okl__once(s->job)) map_rows(w);
}

static int64_t pieces_of_pass(const sweep *s) {
    const okl_step *step = s->job->step;
    return s->pass == step->stage_count && s->job->code->flags & OKL_CODE_PER_ROW ? 1 : s->pieces;
}

static void run_thread(void *context, int64_t thread) {
    sweep *s = context;
    worker w;
    w.s = s;
    okl__open_block(&w.block, s->job, s->job->step->walked);
    _Alignas(64) char own[s->rooms ? 1 : s->room_bytes + 1];
    char *room = s->rooms ? s->rooms + thread * s->room_bytes : own;
    memset(room, 0, (size_t)s->room_bytes); /* parts also run on the lanes past the last */
    for (int n = 0; n < s->job->step->row_slot_count; n++) {
        w.block.slots[OKL_MAX_OPERANDS + n] = w.stacks[n] = room;
        room += (ptrdiff_t)s->room * s->sizes[n];
    }
    for (int64_t task; (task = s->next++) < s->tasks;) {
        const int64_t pieces = pieces_of_pass(s), first = task / pieces * s->tiles_per_task;
        for (int64_t tile = first; tile < okl__min(first + s->tiles_per_task, s->tiles); tile++)
            run_piece(&w, tile, task % pieces);
    }
}

static okl_status run_passes(okl_context *ctx, sweep *s) {
    const int64_t groups = okl__ceil_div(s->tiles, s->tiles_per_task);
    const int64_t threads = okl__min(ctx->workers.count, groups * s->pieces);
    if (s->room_bytes > SMALL_STACK_BYTES &&
        !(s->rooms = aligned_alloc(64, (size_t)(threads * s->room_bytes))))
        return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory for the totals of rows");
    const int last = s->job->step->stage_count;
    for (s->pass = s->saved ? 0 : last; s->pass <= last; s->pass++) {
        s->tasks = groups * pieces_of_pass(s);
        atomic_init(&s->next, 0);
        okl__parallel(&ctx->workers, okl__min(threads, s->tasks), run_thread, s);
    }
    free(s->rooms);
    return OKL_OK;
}

/* A chunk stays on one axis, so a very short one gives way to the longest. */
static void lengthen(okl_layout *layout) {
    const okl_layout_axis first = layout->axes[0];
    int longest = 0;
    for (int d = 1; d < layout->rank && first.size < OKL_GRAIN; d++)
        if (layout->axes[d].size > layout->axes[longest].size) longest = d;
    layout->axes[0] = layout->axes[longest];
    layout->axes[longest] = first;
}

static void size_chunks(sweep *s, int slot_bytes) {
    const okl_rows *rows = s->rows;
    const int64_t abreast = rows->kept.axes[0].size, along = rows->reduced.axes[0].size;
    const int lines = 66 - __builtin_clzll((uint64_t)rows->length + 1);
    int lanes = okl__block_lanes(s->job, s->job->step->walked);
    const int64_t short_rows = okl__max(SHORT_WIDTH, lanes / okl__max(along, 1) & -OKL_GRAIN);
    const int64_t widest = rows->across ? lanes : along < SHORT_ROW ? short_rows : 1;
    const bool small = (double)rows->count * (double)rows->length <= SMALL_ELEMENTS;
    const int most = small ? SMALL_STACK_BYTES : STACK_BYTES; /* so it allocates nothing */
    s->width = (int)okl__min(abreast, widest);
    for (;; lanes /= lanes > OKL_GRAIN ? 2 : 1, s->width -= s->width / 2) {
        s->width = (int)okl__min(s->width, lanes);
        s->room = (int)okl__round_up(lanes + lines * s->width, OKL_GRAIN);
        if (s->room * slot_bytes <= most || (lanes <= OKL_GRAIN && s->width == 1)) break;
    }
    s->depth = (int)okl__max(1, okl__min(along, lanes / s->width));
    s->room -= (lanes - s->depth * s->width) & -OKL_GRAIN;
    s->room_bytes = (int64_t)s->room * slot_bytes;
    s->tiles_abreast = okl__ceil_div(abreast, s->width);
    s->tiles = rows->count / abreast * s->tiles_abreast;
    s->chunks_abreast = okl__ceil_div(along, s->depth);
    s->chunks = along ? rows->length / along * s->chunks_abreast : 0;
}

static void share_out(sweep *s) {
    const int64_t length = s->rows->length;
    const int64_t elements = okl__max(1, okl__min(length, INT32_MAX) * s->width);
    int64_t tasks = s->tiles;
    s->tiles_per_task = okl__ceil_div(TASK_ELEMENTS, elements);
    if (s->job->step->across) {
        const int64_t even = okl__max(okl__ceil_div(s->tiles, ENOUGH_TASKS), s->tiles_per_task);
        s->tiles_per_task = okl__min(okl__max(even, LEAST_SUMMED), OKL_MOST_PLAIN_TERMS);
        tasks = okl__ceil_div(s->tiles, s->tiles_per_task);
        /* With few tiles, a line for each of their rows would be much of the frame. */
        s->joins = s->rows->across && s->tiles < LEAST_SUMMED && s->width >= OKL_GRAIN;
        const int64_t each = s->joins ? 1 : s->width;
        s->partials.lines = tasks * each;
        s->partials.line_step = each == 1 ? length : 1;
        s->partials.position_step = each == 1 ? 1 : tasks * each;
    }
    s->pieces = okl__max(1, okl__min(ENOUGH_TASKS / tasks, elements / TASK_ELEMENTS));
    s->pieces = okl__min(s->pieces, okl__most_pieces(s->job, s->rows, s->tiles * s->width));
}

okl_status okl__cpu_rows(okl_context *ctx, const okl_job *job) {
    const okl_step *step = job->step;
    okl_rows rows;
    okl__find_rows(job, &rows);
    if (!rows.count) return okl__sum_partials(ctx, job, &rows, &(okl_partials){0});
    sweep s = {.job = job, .rows = &rows, .steady = rows.steady & ~0U << job->out_count};
    int slot_bytes = 0;
    memset(s.first_total, -1, sizeof s.first_total);
    for (int n = 0; n < step->row_slot_count; n++) {
        const okl_row_slot slot = step->row_slots[n];
        slot_bytes += s.sizes[n] = (int)okl_dtype_size(slot.dtype);
        s.folds[n] = okl__find_fold(slot);
        if (slot.role == OKL_ROW_DERIVED) continue;
        s.next_total[n] = s.first_total[slot.stage];
        s.first_total[slot.stage] = (int16_t)n;
    }
    lengthen(&rows.reduced);
    size_chunks(&s, slot_bytes);
    share_out(&s);
    const int64_t saved = s.pieces > 1 ? s.tiles * s.pieces * s.width * okl__total_bytes(step) : 0;
    OKL_TRY(okl__make_partials(ctx, job, &rows, saved, &s.partials));
    const okl_tensor *memory = &s.partials.memory;
    if (step->across && memory->data) memset(memory->data, 0, memory->bytes);
    s.saved = saved ? memory->data : NULL;
    okl_status status = run_passes(ctx, &s);
    if (status == OKL_OK) status = okl__sum_partials(ctx, job, &rows, &s.partials);
    okl_free(&s.partials.memory);
    return status;
}
