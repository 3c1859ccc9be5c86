/* Fits reduce.j2 to a job. It touches no device. */
#include "rows.h"

enum {
    MOST_LANES = 32,  /* of a thread */
    MOST_HELD = 128,  /* bytes of registers for its inputs, and as many for its totals */
    MOST_COST = 2048, /* lanes times instructions, which bounds the time to compile */
    MOST_DEPTH = 16,
    MOST_BUNCH = 8,
    FEW_CHUNKS = 4,
    MOST_SHARED = 32 * 1024,
    WARP = 32,
};

typedef struct {
    const okl_target *target;
    const okl_job *job;
    const okl_rows *rows;
    bool per_row; /* the outputs have one element for each row */
    bool rereads; /* a row is needed more than once */
    bool sums;    /* some outputs are summed across rows */
    int lanes;    /* the most that a thread can hold */
    int loaded;   /* bytes that the first stage reads for a lane */
    int64_t cost; /* of all the parts, for a lane */
    int usual_depth, most_depth, most_group, most_shared;
} needs;

static int64_t power_above(int64_t n) {
    return n <= 1 ? 1 : INT64_C(2) << (63 - __builtin_clzll((uint64_t)n - 1));
}

static int64_t clamp(int64_t n, int64_t low, int64_t high) {
    return okl__min(okl__max(n, low), high);
}

static void weigh_lanes(needs *n, uint32_t steady) {
    const okl_job *job = n->job;
    const okl_step *step = job->step;
    uint32_t folded = 0;
    int64_t held = 0, cost = step->map.cost;
    for (int s = 0; s < step->stage_count; s++) {
        cost += step->stages[s].terms.cost;
        folded |= step->stages[s].terms.slots;
    }
    n->cost = okl__max(cost, 1);
    for (int i = job->out_count; i < job->tensor_count; i++) {
        if (okl__has(steady, i)) continue;
        if (okl__has(folded, i)) held += okl__max(4, okl__size(job, i));
        if (okl__has(step->stages[0].terms.slots, i)) n->loaded += okl__size(job, i);
    }
    for (int i = 0; i < job->out_count; i++)
        if (okl__has(step->across, i)) held += okl__max(4, okl__size(job, i));
    /* Such a thread stays for many rows, and does best with many registers. */
    const int room = n->sums ? 3 * MOST_HELD : MOST_HELD;
    n->lanes = n->target->gpu ? MOST_LANES : MOST_LANES / 4;
    while (n->lanes > 1 && (n->lanes * held > room || n->lanes * cost > MOST_COST)) n->lanes /= 2;
}

/* The tensors that cannot go by such vectors. In ragged rows they need only be as far from
 * alignment as the lead is. */
static uint32_t find_loose(const okl_job *job, const okl_rows *rows, int vector, bool ragged) {
    const okl_layout *both[] = {&rows->kept, &rows->reduced};
    const okl_layout_axis *axis = both[!rows->across]->axes;
    const int64_t phase = ragged ? okl__phase(job, &rows->kept, rows->lead, vector) : 0;
    uint32_t loose = 0;
    for (int i = job->tensor_count; i < rows->kept.count; i++)
        loose |= (uint32_t)(axis->strides[i] != 1) << i;
    for (int i = 0; i < job->tensor_count; i++) {
        bool fits = axis->strides[i] == 1 && vector * okl__size(job, i) <= 16 &&
                    okl__phase(job, &rows->kept, i, vector) == phase;
        for (int k = 0; k < 2; k++)
            for (const okl_layout_axis *a = both[k]->axes; a < both[k]->axes + both[k]->rank; a++)
                fits &= a == axis ||
                        !((a->strides[i] - ragged * a->strides[rows->lead]) & (vector - 1));
        loose |= (uint32_t)!fits << i;
    }
    return loose;
}

static bool ragged_pays(const needs *n, int vector) {
    const okl_rows *rows = n->rows;
    return vector * okl__size(n->job, rows->lead) >= (vector > 2 ? 8 : 16) && !rows->across &&
           !rows->tiled && !n->sums && rows->reduced.rank == 1 && n->most_group >= WARP &&
           rows->length / vector / vector >= 4;
}

/* Going an element at a time costs little for a tensor that is small or constant along a vector. */
static bool try_vector(const needs *n, okl_row_shape *s, int vector, bool ragged) {
    const okl_rows *rows = n->rows;
    const okl_layout_axis *axis = rows->across ? rows->kept.axes : rows->reduced.axes;
    if (ragged ? !ragged_pays(n, vector) : axis->size % vector != 0) return false;
    s->vector = vector;
    s->ragged = ragged;
    s->loose = find_loose(n->job, rows, vector, ragged);
    for (int i = 0; i < n->job->tensor_count && vector > 1; i++) {
        const bool matters = axis->strides[i] && !okl__has(n->job->step->across, i) &&
                             rows->elements[i] > rows->elements[rows->lead] / 4;
        if (okl__has(s->loose, i) && (matters || i == rows->lead)) return false;
    }
    return true;
}

static void choose_vector(const needs *n, okl_row_shape *s) {
    int vector = (int)okl__min(16 / okl__size(n->job, n->rows->lead), n->lanes);
    while (n->rows->across && vector > 1 && vector * okl__total_bytes(n->job->step) > MOST_HELD)
        vector /= 2;
    while (!try_vector(n, s, vector, false) && !try_vector(n, s, vector, true)) vector /= 2;
    s->places = n->rows->count / (n->rows->across ? vector : 1);
    s->length = n->rows->length / (n->rows->across ? 1 : vector);
}

/* Bytes of local memory for each thread of a group, at most. */
static int64_t board_bytes(const needs *n, const okl_row_shape *s, int64_t threads) {
    const int64_t each = okl__total_bytes(n->job->step);
    if (n->rows->across) return threads * s->vector * each;
    return okl__ceil_div(threads, n->target->warp) * s->bunch * each;
}

/* The fewest vectors a member, from a short list, with which `threads` cover a row. */
static int depth_for(const okl_row_shape *s, int64_t threads) {
    const int64_t depth = okl__max(1, okl__ceil_div(s->length, threads));
    return (int)(depth > 8 ? okl__round_up(depth, 2) : depth);
}

/* The threads that it takes to read `bytes` in a run. */
static int64_t threads_for(const needs *n, const okl_row_shape *s, int bytes) {
    return clamp(bytes / (s->vector * okl__size(n->job, n->rows->lead)), 1, WARP);
}

/* Stores must fill whole sectors, so they need neighbours; but each member costs a shuffle. */
static int64_t least_team(const needs *n, const okl_row_shape *s) {
    if (n->rows->across) return 1;
    if (s->ragged) return 2 * s->vector;
    if (n->per_row) return s->length <= n->usual_depth ? 1 : threads_for(n, s, 16);
    if (s->vector == 1) return okl__min(power_above(s->length + 1) / 4, threads_for(n, s, 32));
    const bool cheap = okl__size(n->job, n->rows->lead) >= 4;
    return okl__min(power_above(s->length), threads_for(n, s, cheap ? 256 : 32));
}

static bool hold_in_team(const needs *n, okl_row_shape *s) {
    const int64_t usual = okl__min(n->most_group, 256);
    const int64_t most = okl__min(n->most_group, n->rereads ? 512 : 256);
    /* Across rows, or in a large team, each member adds much to the gathering of each stage. */
    const bool costly = n->rows->across || s->length > 256 * (int64_t)n->usual_depth;
    const int depth = costly && n->per_row && n->rereads ? n->most_depth : n->usual_depth;
    const int64_t team =
        okl__max(clamp(least_team(n, s), 1, most), power_above(okl__ceil_div(s->length, depth)));
    while (n->rereads && team * s->width > most && s->width > threads_for(n, s, 64)) s->width /= 2;
    if (team * s->width > most) return false;
    s->team = (int)team;
    s->width = (int)okl__max(s->width, usual / team);
    s->depth = depth_for(s, team);
    /* A few registers too many would leave one group alone, with no loads while it gathers. */
    if (!n->sums && team * s->width > 256 && s->depth * s->vector > MOST_LANES / 2) s->resident = 2;
    while (!n->rows->across && !s->ragged && 2 * s->bunch * s->depth <= n->usual_depth &&
           s->bunch < MOST_BUNCH && board_bytes(n, s, 2 * team * s->width) <= n->most_shared)
        s->bunch *= 2;
    return true;
}

/* Narrow elements have more arithmetic for each byte, and wide ones need more registers for it. So
 * they are more often faster to read again, from the cache, than to hold. */
static bool gains_from_cluster(const needs *n, const okl_row_shape *s, int size) {
    const bool fits_a_group = s->length * s->width <= (int64_t)n->most_group * n->most_depth;
    return n->target->max_cluster > 1 && !n->sums &&
           (size == 4 || (size < 4 && !fits_a_group && !n->per_row));
}

static bool hold_in_groups(const needs *n, okl_row_shape *s) {
    const int size = okl__size(n->job, n->rows->lead);
    const int cluster = gains_from_cluster(n, s, size) ? n->target->max_cluster : 1;
    const int least = size >= 4 ? 512 : 256,
              most = (int)okl__min(size > 4 || n->sums ? 512 : 1024, n->most_group);
    for (int group = (int)okl__min(least, most); group <= most; group *= 2) {
        s->team = group / s->width;
        const int64_t pieces = okl__ceil_div(s->length, (int64_t)s->team * n->most_depth);
        if (pieces > (s->team >= cluster ? cluster : 1)) continue;
        s->mode = pieces > 1 ? OKL_CLUSTER : OKL_HELD;
        s->pieces = pieces;
        s->resident = size > 4 || n->sums || group < least ? 0 : 1024 / group;
        s->depth = depth_for(s, s->team * pieces);
        return true;
    }
    return false;
}

static int64_t resident_threads(const needs *n) {
    return (int64_t)n->target->units * 2048;
}

static void stream(const needs *n, okl_row_shape *s, int64_t group) {
    s->mode = OKL_STREAMED;
    s->team = (int)(okl__min(group, n->most_group) / s->width);
    s->depth = n->usual_depth;
    s->chunks = okl__ceil_div(s->length, (int64_t)s->team * s->depth);
}

/* Cuts rows into pieces if there are too few of them to fill the device. */
static bool split(const needs *n, okl_row_shape *s) {
    const int64_t tiles = okl__ceil_div(s->places, (int64_t)s->width * s->bunch);
    const int64_t room = tiles * s->width * (n->rows->across ? s->vector : s->bunch);
    /* With vectors across rows, each piece has many totals to save and restore. */
    const int64_t threads = resident_threads(n) / (n->rows->across && s->vector > 1 ? 4 : 1);
    const int64_t wanted = threads / s->team / s->width / tiles;
    const int64_t pieces =
        okl__min(okl__min(wanted, s->chunks), okl__most_pieces(n->job, n->rows, room));
    /* Sums across rows need the rows' totals first, so that the map can go down the columns. */
    if (!n->sums && (s->chunks <= FEW_CHUNKS || pieces < (n->rereads ? 4 : 2))) return false;
    s->mode = OKL_SPLIT;
    s->pieces = okl__ceil_div(s->chunks, okl__ceil_div(s->chunks, okl__max(pieces, 1)));
    s->scratch_bytes = room * s->pieces * okl__total_bytes(n->job->step);
    return true;
}

/* Where rows are many and read once, smaller teams spend less on gathering their totals. */
static void shrink_team(const needs *n, okl_row_shape *s) {
    int team = s->team;
    while (team > WARP && s->length < (int64_t)FEW_CHUNKS * team * n->usual_depth &&
           s->places * team >= 4 * resident_threads(n))
        team /= 2;
    if (team == s->team) return;
    s->width *= s->team / team;
    stream(n, s, (int64_t)s->width * team);
}

static void choose_mode(const needs *n, okl_row_shape *s) {
    if (hold_in_team(n, s) || (n->rereads && hold_in_groups(n, s))) return;
    stream(n, s, 256);
    if (split(n, s)) return;
    /* Rows that are read again do best in few large groups, so that they stay in the cache. */
    stream(n, s, n->rereads ? 1024 : 256);
    if (n->rereads || n->rows->across || !(n->job->code->flags & OKL_CODE_PICKS)) return;
    /* Picks cost more to join, so long rows take larger chunks. */
    if (s->chunks < 2 * (int64_t)FEW_CHUNKS || 2 * s->depth > n->most_depth) return;
    s->depth *= 2;
    s->chunks = okl__ceil_div(s->chunks, 2);
}

/* All pairs. A thread takes a bunch of rows, and teams are as small as still fills the device. */
static void tile(const needs *n, okl_row_shape *s) {
    const okl_rows *rows = n->rows;
    const int64_t abreast = rows->kept.axes[0].size, group = okl__min(n->most_group, 128);
    const int each = okl__total_bytes(n->job->step);
    const int lanes = n->target->gpu ? MOST_LANES : MOST_LANES / 2;
    s->bunch = MOST_BUNCH;
    while (s->bunch > 1 && (s->bunch * each > MOST_HELD || s->bunch * s->vector > lanes ||
                            s->bunch * s->vector * n->cost > MOST_COST ||
                            board_bytes(n, s, group) > n->most_shared))
        s->bunch /= 2;
    s->depth = (int)clamp(okl__min(lanes, MOST_COST / n->cost) / (s->bunch * s->vector), 1, 4);
    s->rounds = OKL_MOST_PLAIN_TERMS / 2;
    s->places = rows->count / abreast * okl__round_up(abreast, s->bunch);
    const int64_t wanted = power_above(resident_threads(n) / (s->places / s->bunch));
    const int64_t most = power_above(s->length / s->depth / FEW_CHUNKS + 1) / 2;
    s->mode = OKL_STREAMED;
    s->team = (int)clamp(okl__max(okl__min(wanted, most), threads_for(n, s, 64)), 1, group);
    s->width = (int)group / s->team;
    s->resident = 0;
    s->chunks = okl__ceil_div(s->length, (int64_t)s->team * s->depth);
    split(n, s);
}

okl_row_shape okl__shape_rows(const okl_target *target, const okl_job *job, const okl_rows *rows) {
    const bool per_row = job->code->flags & OKL_CODE_PER_ROW;
    needs n = {target,
               job,
               rows,
               per_row,
               .rereads = job->step->stage_count > 1 || !per_row,
               .sums = job->step->across != 0};
    okl_row_shape s = {OKL_HELD, .bunch = 1, .width = 1, .chunks = 1, .pieces = 1};
    /* The lead goes by vectors whatever it is. */
    s.steady = rows->steady & ~(rows->length ? 1U << rows->lead : 0);
    s.common = rows->across || rows->tiled ? rows->common : 0;
    weigh_lanes(&n, s.steady);
    n.most_group = (int)okl__min(1024, power_above(target->max_group + 1) / 2);
    n.most_shared = (int)okl__min(MOST_SHARED, target->shared_bytes);
    choose_vector(&n, &s);
    while (n.most_group > 1 && board_bytes(&n, &s, n.most_group) > n.most_shared) n.most_group /= 2;
    n.most_depth = (int)okl__min(n.lanes / s.vector, MOST_DEPTH);
    n.usual_depth =
        (int)okl__min(n.most_depth, power_above((rows->across && !n.rereads ? 128 : 64) /
                                                (s.vector * okl__max(n.loaded, 1))));
    if (rows->across)
        s.width = (int)okl__min(okl__min(WARP, n.most_group),
                                power_above(rows->kept.axes[0].size / s.vector));
    if (rows->tiled)
        tile(&n, &s);
    else
        choose_mode(&n, &s);
    if (!n.rereads && !rows->across && !rows->tiled && s.mode != OKL_SPLIT) shrink_team(&n, &s);
    /* Asking for few threads leaves the compiler the registers to start all of a chunk's loads. */
    if (n.sums || (!n.rereads && (rows->across || s.mode == OKL_HELD)))
        s.resident = 512 / (s.team * s.width);
    s.tiles = okl__ceil_div(s.places, (int64_t)s.width * s.bunch);
    s.shared_bytes = board_bytes(&n, &s, (int64_t)s.team * s.width);
    if (s.mode == OKL_CLUSTER) s.shared_bytes += s.pieces * board_bytes(&n, &s, s.width);
    return s;
}
