/* Shares tiles of uneven rows among the cpu's threads. Those with much of the work are cut into
 * pieces by their lengths alone, so the number of threads changes no bit. */
#include "uneven_cpu.h"

#include "base/error.h"
#include "device/context.h"

enum {
    TASK_TERMS = 1 << 15,
    MOST_TERMS = 1 << 18, /* of a tile that is run as soon as it is met */
    MOST_PIECES = 64,
    LINE_BYTES = 16 * 1024, /* the most for a tile's totals */
    MOST_COLUMNS = 64
};

typedef struct sweep sweep;
typedef void task_fn(sweep *s, okl_uneven_tile *tile, int64_t task);

struct sweep {
    okl_uneven_tiling all;
    int64_t tiles, tiles_per_task, threads;
    char *rooms;       /* a tile for each thread */
    uint64_t *put_off; /* for each tile that is still to do, its terms; 0 for the others */

    /* A round of tasks. */
    task_fn *run;
    int64_t tasks;
    _Atomic int64_t next;
    uint64_t most_terms;            /* of a tile that the round does not put off */
    int64_t cut, pieces;            /* the one that it cuts */
    void *saved[OKL_MAX_ROW_SLOTS]; /* a line of totals for each piece */
};

static void run_tile(sweep *s, okl_uneven_tile *tile, int64_t n) {
    uint64_t terms = okl__aim_tile(tile, n);
    if (s->all.across) terms *= (uint64_t)tile->width;
    s->put_off[n] = terms > s->most_terms ? terms : 0;
    if (s->put_off[n]) return;
    okl__fold_tile(tile);
    okl__map_tile(tile);
}

static void run_new_tiles(sweep *s, okl_uneven_tile *tile, int64_t task) {
    const int64_t first = task * s->tiles_per_task;
    for (int64_t n = first; n < okl__min(first + s->tiles_per_task, s->tiles); n++)
        run_tile(s, tile, n);
}

static void run_put_off_tile(sweep *s, okl_uneven_tile *tile, int64_t n) {
    if (s->put_off[n]) run_tile(s, tile, n);
}

/* Takes as much as it can of `length` from `*left`. */
static uint64_t take(uint64_t *left, uint64_t length) {
    if (length > *left) length = *left;
    *left -= length;
    return length;
}

/* Cuts the ranges to one piece of the line that they make, and saves their totals. */
static void run_piece(sweep *s, okl_uneven_tile *tile, int64_t piece) {
    uint64_t wanted = okl__aim_tile(tile, s->cut) / (uint64_t)s->pieces + 1;
    uint64_t unwanted = wanted * (uint64_t)piece;
    for (int row = 0; row < tile->ranges; row++) {
        tile->firsts[row] += take(&unwanted, tile->ends[row] - tile->firsts[row]);
        tile->ends[row] = tile->firsts[row] + take(&wanted, tile->ends[row] - tile->firsts[row]);
    }
    okl__fold_tile(tile);
    okl__copy_totals(&s->all, s->saved, (int)piece * tile->width, okl__totals_of(&tile->rows), 0,
                     tile->width);
}

static void join_pieces(sweep *s, okl_uneven_tile *tile, int64_t task) {
    (void)task;
    okl__aim_tile(tile, s->cut);
    okl__fold_totals(&s->all, s->saved, 0,
                     (okl_lines){.depth = (int)s->pieces, .width = tile->width});
    okl__copy_totals(&s->all, okl__totals_of(&tile->rows), 0, s->saved, 0, tile->width);
    okl__map_tile(tile);
}

static void run_thread(void *context, int64_t thread) {
    sweep *s = context;
    okl_uneven_tile *tile = (void *)(s->rooms + thread * okl__uneven_tile_bytes(&s->all));
    okl__start_uneven_tiles(tile, &s->all);
    for (int64_t task; (task = s->next++) < s->tasks;) s->run(s, tile, task);
}

static void run_round(okl_context *ctx, sweep *s, task_fn *run, int64_t tasks) {
    s->run = run;
    s->tasks = tasks;
    atomic_init(&s->next, 0);
    okl__parallel(&ctx->workers, okl__min(s->threads, tasks), run_thread, s);
}

/* First the small tiles, then those with a small part of what is left, then the others in turn. */
static void run_rounds(okl_context *ctx, sweep *s) {
    s->most_terms = MOST_TERMS;
    run_round(ctx, s, run_new_tiles, okl__ceil_div(s->tiles, s->tiles_per_task));
    s->most_terms = 0;
    for (int64_t n = 0; n < s->tiles; n++) s->most_terms += s->put_off[n] / MOST_PIECES;
    if (!s->most_terms) return;
    run_round(ctx, s, run_put_off_tile, s->tiles);
    for (s->cut = 0; s->cut < s->tiles; s->cut++) {
        s->pieces = okl__min((int64_t)(s->put_off[s->cut] / TASK_TERMS), MOST_PIECES);
        if (!s->pieces) continue;
        run_round(ctx, s, run_piece, s->pieces);
        run_round(ctx, s, join_pieces, 1);
    }
}

/* A tile stays on one axis, so a very short one gives way to the longest. */
static void lengthen(okl_layout *frame) {
    const okl_layout_axis first = frame->axes[0];
    int longest = 0;
    for (int d = 1; d < frame->rank && first.size < OKL_GRAIN / 2; d++)
        if (frame->axes[d].size > frame->axes[longest].size) longest = d;
    frame->axes[0] = frame->axes[longest];
    frame->axes[longest] = first;
}

/* Returns the bytes of a row's totals. */
static int64_t describe(const okl_job *job, okl_uneven_tiling *all) {
    const okl_step *step = job->step;
    *all = (okl_uneven_tiling){job, .slots = step->row_slot_count, .rows_run_on = true};
    okl__find_uneven_rows(job, &all->rows);
    lengthen(&all->rows.frame);
    const okl_layout_axis *first = all->rows.frame.axes;
    all->across = okl__is_same_along(&step->aim, first);
    all->lanes = okl__block_lanes(job, step->walked);
    for (int i = 0; i < all->rows.frame.count; i++) {
        if (!okl__has(step->stages[0].terms.slots, i) || !first->strides[i]) continue;
        all->rows_run_on &= !okl__has(all->rows.walking, i);
        all->spread |= 1U << i & ~all->rows.walking;
    }
    int64_t bytes = 0;
    for (int n = 0; n < all->slots; n++) {
        bytes += all->sizes[n] = (int)okl_dtype_size(step->row_slots[n].dtype);
        all->folds[n] = okl__find_fold(step->row_slots[n]);
    }
    return bytes;
}

okl_status okl__cpu_uneven(okl_context *ctx, const okl_job *job) {
    sweep s;
    okl_uneven_tiling *all = &s.all;
    const int64_t total_bytes = okl__max(describe(job, all), 1);
    const int64_t along = all->rows.frame.axes[0].size;
    const int64_t rows_per_task = okl__ceil_div(TASK_TERMS, all->rows.usual_length);
    all->width = (int)okl__min(okl__min(along, all->across ? MOST_COLUMNS : rows_per_task),
                               okl__min(all->lanes, LINE_BYTES / total_bytes));
    all->abreast = okl__ceil_div(along, all->width);
    s.tiles = okl__layout_count(&all->rows.frame) / along * all->abreast;
    s.tiles_per_task = okl__ceil_div(rows_per_task, all->width);

    const bool cuts = !job->facts.row_length || job->facts.row_length > MOST_TERMS / all->width;
    s.threads = cuts ? ctx->workers.count : okl__min(ctx->workers.count, s.tiles);
    const int64_t room_bytes = s.threads * okl__uneven_tile_bytes(all);
    const int64_t saved = cuts ? MOST_PIECES * all->width : 0;
    const int64_t bytes = room_bytes + saved * total_bytes + s.tiles * (int64_t)sizeof *s.put_off;
    okl_tensor scratch = OKL_EMPTY;
    OKL_TRY(okl_alloc(ctx, &scratch, OKL_U8, 1, &bytes));
    s.rooms = scratch.data;
    s.put_off = (uint64_t *)okl__lay_totals(all, s.saved, s.rooms + room_bytes, saved);
    run_rounds(ctx, &s);
    okl_free(&scratch);
    return OKL_OK;
}
