/* Cuts attention on the cpu into tiles of rows and pieces of their keys, and hands those to the
 * threads. */
#include "cpu.h"

#include "base/error.h"
#include "device/context.h"
#include "kernels.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    WORK_OF_A_THREAD = 1 << 17, /* products; fewer are not worth waking one */
    ENOUGH_TASKS = 64,
    FEWEST_ROWS = 16 * OKL_STRIP_ROWS, /* of a tile that packs its keys, if there are so many */
    MOST_ROWS = 2 * FEWEST_ROWS,
    LEAST_PACKED_PIECE = 8 * OKL_MOST_STEP,
    LINES_BYTES = 1 << 20,  /* of a tile's rows, or a step's keys and values */
    PIECES_BYTES = 2 << 20, /* of all their totals */
    STEPS_IN_A_SUM = 32,    /* after which it goes into a total */
};

/* A row's weights and its weighed values, over the keys of one piece. */
typedef struct {
    okl_weights weights;
    double sums[];
} total;

typedef struct {
    okl_cpu_attention plan;
    int64_t tiles_of_a_bundle, tiles, pieces;
    int64_t total_bytes, room_bytes;
    char *rooms;
    char *totals; /* a tile's worth for each task if there are pieces, else for each thread */
    _Atomic int64_t next;
    _Atomic int pieces_done[ENOUGH_TASKS];
} work;

/* The keys from `first` to `end`. */
typedef struct {
    int64_t first, end;
} span;

static uint64_t length_of(span keys) {
    return keys.first < keys.end ? (uint64_t)keys.end - (uint64_t)keys.first : 0;
}

/* The last rows of each bundle come first, since they tend to have the most keys. */
static int64_t first_row(const work *w, int64_t tile) {
    return (w->tiles_of_a_bundle - 1 - tile % w->tiles_of_a_bundle) * w->plan.rows;
}

/* The heads of one query are neighbours, so that neighbouring rows have much the same range. */
static void begin_row(const work *w, const okl_lanes *e, int64_t tile, int y, int64_t *at) {
    const okl_attending *p = w->plan.p;
    const uint32_t bundle = tile / w->tiles_of_a_bundle, row = first_row(w, tile) + y;
    const uint32_t share = p->n.share, sharers = (uint32_t)p->n.heads / share;
    memset(at, 0, OKL_AT_FIRST * sizeof *at);
    at[OKL_AT_QUERY] = row / share, at[OKL_AT_HEAD] = bundle % sharers * share + row % share;
    int64_t outer = bundle / sharers;
    for (int i = p->code->outer_rank - 1; i >= 0; outer /= p->n.outer[i--])
        at[OKL_AT_OUTER + i] = outer % p->n.outer[i];
    p->code->begin(e, at);
}

static int rows_of(const work *w, int64_t tile) {
    return (int)okl__min(w->plan.rows, w->plan.p->rows - first_row(w, tile));
}

static void take_in(span *keys, const int64_t *at) {
    if (at[OKL_AT_FIRST] == at[OKL_AT_END]) return;
    keys->first = okl__min(keys->first, at[OKL_AT_FIRST]);
    keys->end = okl__max(keys->end, at[OKL_AT_END]);
}

static span piece_of(span keys, int64_t piece, int64_t pieces) {
    const uint64_t length = length_of(keys), steps = length / OKL_MOST_STEP + 1;
    const uint64_t from = steps * piece / pieces * OKL_MOST_STEP;
    const uint64_t to = piece + 1 < pieces ? steps * (piece + 1) / pieces * OKL_MOST_STEP : length;
    return (span){(int64_t)((uint64_t)keys.first + from), (int64_t)((uint64_t)keys.first + to)};
}

/* It starts at the first key that a row has left, and is empty if there is none. */
static span next_step(const okl_query_tile *t, span left) {
    span step = {left.end, left.first};
    for (const okl_row *row = t->rows; row < t->rows + t->row_count; row++)
        if (row->at[OKL_AT_END] > okl__max(left.first, row->at[OKL_AT_FIRST]))
            step.first = okl__min(step.first, okl__max(left.first, row->at[OKL_AT_FIRST]));
    if (length_of((span){step.first, left.end}) > (uint64_t)t->plan->step)
        left.end = step.first + t->plan->step;
    for (const okl_row *row = t->rows; row < t->rows + t->row_count; row++)
        if (row->at[OKL_AT_FIRST] < left.end)
            step.end = okl__max(step.end, okl__min(left.end, row->at[OKL_AT_END]));
    return step;
}

static total *total_of(const work *w, int64_t holder, int y) {
    return (total *)(w->totals + (holder * w->plan.rows + y) * w->total_bytes);
}

static void add_to_total(total *to, okl_weights weights, const void *sums,
                         const okl_softmax_loops *loops, int64_t width) {
    const double top =
        weights.top > to->weights.top || isnan(weights.top) ? weights.top : to->weights.top;
    const double fade = okl__fade(to->weights.top, top), scale = okl__fade(weights.top, top);
    to->weights = (okl_weights){top, to->weights.total * fade + weights.total * scale};
    loops->add_to_doubles(to->sums, fade, sums, scale, width);
}

static void clear_sums(const okl_query_tile *t) {
    memset(t->sums, 0, (size_t)(t->row_count * t->plan->width_pitch * t->plan->size));
    for (int y = 0; y < t->row_count; y++) t->rows[y].weights = (okl_weights){-INFINITY, 0};
}

static void add_sums(const work *w, const okl_query_tile *t, int64_t holder) {
    const okl_cpu_attention *plan = t->plan;
    for (int y = 0; y < t->row_count; y++)
        add_to_total(total_of(w, holder, y), t->rows[y].weights,
                     t->sums + y * plan->width_pitch * plan->size, plan->loops, plan->p->n.width);
}

static void run_piece(const work *w, const okl_query_tile *t, span left, int64_t holder) {
    memset(total_of(w, holder, 0), 0, (size_t)(t->row_count * w->total_bytes));
    for (int y = 0; y < t->row_count; y++) total_of(w, holder, y)->weights.top = -INFINITY;
    clear_sums(t);
    for (int64_t steps = 1;; steps++) {
        const span step = next_step(t, left);
        if (step.first >= step.end) break;
        okl__attend_to_step(t, step.first, (int)(step.end - step.first));
        left.first = step.end;
        if (steps % STEPS_IN_A_SUM == 0) add_sums(w, t, holder), clear_sums(t);
    }
    add_sums(w, t, holder);
}

/* Joins the pieces in order, and writes the results. */
static void finish(const work *w, const okl_query_tile *t, int64_t holder) {
    const okl_attending *p = t->plan->p;
    for (int y = 0; y < t->row_count; y++) {
        total *const all = total_of(w, holder, y);
        for (int64_t piece = 1; piece < w->pieces; piece++) {
            const total *const its = total_of(w, holder + piece, y);
            add_to_total(all, its->weights, its->sums, okl__softmax_loops(OKL_F64), p->n.width);
        }
        const double top = all->weights.top, weight = all->weights.total;
        const double log_sum = isinf(top) ? top : top + log(weight);
        t->rows[y].at[OKL_AT_KEY] = 0;
        t->plan->loops->divide(t->fresh, all->sums, weight, p->n.width);
        okl__write_line(t, OKL_RESULTS, t->rows[y].at, t->fresh, log_sum);
        if (p->code->side_count > OKL_SUMMARIES)
            okl__write_line(t, OKL_SUMMARIES, t->rows[y].at, t->fresh, log_sum);
    }
}

/* Shares out a thread's room, and gives its bytes. With no room, it only counts them. */
static int64_t lay_out(const okl_cpu_attention *plan, char *room, okl_query_tile *t) {
    const int64_t depth = plan->depth_pitch * plan->size, width = plan->width_pitch * plan->size;
    char *rows;
    char **const parts[] = {&t->keys,   &t->values, &t->queries, &t->sums,
                            &t->scores, &t->fresh,  &t->spare,   &rows};
    const int64_t bytes[] = {plan->step * depth,
                             plan->step * width,
                             plan->rows * depth,
                             plan->rows * width,
                             (int64_t)plan->band * OKL_MOST_STEP * plan->size,
                             plan->band * width,
                             plan->streams ? 0 : plan->step * okl__max(depth, width),
                             plan->rows * (int64_t)sizeof(okl_row)};
    int64_t used = 0;
    for (size_t n = 0; n < sizeof bytes / sizeof *bytes; n++) {
        *parts[n] = room ? room + used : NULL;
        used += okl__round_up(bytes[n], OKL_CACHE_LINE);
    }
    t->rows = (okl_row *)rows;
    return used;
}

static void run_thread(void *context, int64_t thread) {
    work *w = context;
    const okl_cpu_attention *plan = &w->plan;
    const void *memory[OKL_MAX_TENSORS];
    const okl_lanes e = okl__lanes_of(plan->p->job, memory);
    okl_query_tile t = {.plan = plan, .e = &e};
    lay_out(plan, w->rooms + thread * w->room_bytes, &t);
    /* What lies past the edge of a strip is multiplied too, so it has to be defined. */
    if (!plan->streams) memset(t.keys, 0, (size_t)(t.queries - t.keys));
    for (int64_t task; (task = w->next++) < w->tiles * w->pieces;) {
        const int64_t tile = task / w->pieces, piece = task % w->pieces;
        const int64_t holder = w->pieces > 1 ? task : thread;
        span keys = {INT64_MAX, INT64_MIN};
        t.row_count = rows_of(w, tile);
        for (int y = 0; y < t.row_count; y++) {
            begin_row(w, &e, tile, y, t.rows[y].at);
            take_in(&keys, t.rows[y].at);
            okl__read_line(&t, OKL_QUERIES, t.rows[y].at,
                           t.queries + y * plan->depth_pitch * plan->size);
        }
        run_piece(w, &t, piece_of(keys, piece, w->pieces), holder);
        if (w->pieces == 1 || ++w->pieces_done[tile] == w->pieces) finish(w, &t, holder - piece);
    }
}

static int64_t padded(int64_t count, int size) {
    return okl__padded_pitch(okl__round_up(count, OKL_GRAIN), size);
}

static okl_cpu_attention plan_for(const okl_attending *p) {
    const okl_dtype type = p->code->type;
    okl_cpu_attention plan = {.p = p,
                              .size = (int)okl_dtype_size(type),
                              .isa = okl__cpu_isa(),
                              .loops = okl__softmax_loops(type)};
    const int64_t lines = okl__max(LINES_BYTES / ((p->n.depth + p->n.width + 1) * plan.size), 1);
    plan.streams = p->rows <= OKL_MOST_BAND || lines < OKL_MOST_STEP;
    plan.step = (int)okl__min(lines, OKL_MOST_STEP);
    plan.rows = plan.band = (int)okl__min(okl__min(p->rows, lines), OKL_MOST_BAND);
    int64_t width = p->n.width;
    if (!plan.streams) {
        const int64_t most =
            p->rows * p->bundles < (int64_t)ENOUGH_TASKS * MOST_ROWS ? FEWEST_ROWS : MOST_ROWS;
        plan.band = OKL_STRIP_ROWS;
        plan.rows =
            (int)okl__round_up(okl__ceil_div(p->rows, okl__ceil_div(p->rows, most)), plan.band);
        plan.by_keys = okl__strip_kernel(type, OKL_NO_DTYPE, OKL_MOST_STEP);
        plan.by_values = okl__strip_kernel(type, OKL_NO_DTYPE, width);
        width = okl__round_up(width, plan.by_values.bytes / plan.size);
    }
    plan.depth_pitch = padded(p->n.depth, plan.size), plan.width_pitch = padded(width, plan.size);
    return plan;
}

/* The most keys that one of the first few tiles has. */
static double longest_tile(const work *w) {
    const void *memory[OKL_MAX_TENSORS];
    const okl_lanes e = okl__lanes_of(w->plan.p->job, memory);
    double longest = 0;
    for (int64_t tile = 0; tile < okl__min(w->tiles, ENOUGH_TASKS); tile++) {
        span keys = {INT64_MAX, INT64_MIN};
        int64_t at[OKL_AT_COUNT];
        begin_row(w, &e, tile, 0, at), take_in(&keys, at);
        begin_row(w, &e, tile, rows_of(w, tile) - 1, at), take_in(&keys, at);
        longest = fmax(longest, (double)length_of(keys));
    }
    return longest;
}

okl_status okl__cpu_attention(okl_context *ctx, const okl_job *job) {
    okl_attending p;
    OKL_TRY(okl__find_attention(job, &p));
    if (!p.rows || !p.bundles) return OKL_OK;
    work w = {.plan = plan_for(&p)};
    w.tiles_of_a_bundle = okl__ceil_div(p.rows, w.plan.rows);
    w.tiles = w.tiles_of_a_bundle * p.bundles;
    w.total_bytes = (int64_t)sizeof(total) + p.n.width * (int64_t)sizeof(double);
    const int64_t tile_bytes = okl__round_up(w.plan.rows * w.total_bytes, OKL_CACHE_LINE);
    const double keys = longest_tile(&w);
    const int64_t most = okl__min(ENOUGH_TASKS, PIECES_BYTES / tile_bytes) / w.tiles;
    w.pieces = (int64_t)fmax(
        1, fmin((double)most, keys / (w.plan.streams ? OKL_MOST_STEP : LEAST_PACKED_PIECE)));
    const double products = (double)(p.rows * p.bundles) * (keys + OKL_GRAIN) *
                            (double)(p.n.depth + p.n.width + p.code->score_cost + OKL_GRAIN);
    const int64_t threads = (int64_t)fmin((double)okl__min(ctx->workers.count, w.tiles * w.pieces),
                                          1 + products / WORK_OF_A_THREAD);
    w.room_bytes = lay_out(&w.plan, NULL, &(okl_query_tile){0});
    const int64_t holders = w.pieces > 1 ? w.tiles * w.pieces : threads;
    w.rooms =
        aligned_alloc(OKL_CACHE_LINE, (size_t)(threads * w.room_bytes + holders * tile_bytes));
    if (!w.rooms)
        return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory for the tiles of attention");
    w.totals = w.rooms + threads * w.room_bytes;
    okl__parallel(&ctx->workers, threads, run_thread, &w);
    free(w.rooms);
    return OKL_OK;
}
