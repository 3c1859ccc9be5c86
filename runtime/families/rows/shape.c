/* Fits reduce.j2 to a job. It touches no device. */
#include "needs.h"

enum {
    MOST_BUNCH = 8,
    FEW_LANES = 8,
    FEW_CHUNKS = 4,
    MANY_CHUNKS = 128,
    MOST_MOVES = 32,
    MOST_REJOINED = 4096,   /* pieces, where each piece's group joins the totals of them all */
    REGISTERS = 64 * 1024,  /* of a multiprocessor */
    MOST_STASH = 64 * 1024, /* bytes of a group, so that three fit on a multiprocessor */
};

/* The fewest vectors a member, from a short list, with which `threads` cover a row. */
static int depth_for(const okl_row_shape *s, int64_t threads) {
    const int64_t depth = okl__max(1, okl__ceil_div(s->length, threads));
    return (int)(depth > 8 ? okl__round_up(depth, 2) : depth);
}

/* The threads that it takes to read `bytes` in a run. */
static int64_t threads_for(const needs *n, const okl_row_shape *s, int bytes) {
    return clamp(bytes / (s->vector * n->rows->lead_size), 1, WARP);
}

/* Stores must fill whole sectors, so they need neighbours; but each member costs a shuffle. */
static int64_t least_team(const needs *n, const okl_row_shape *s) {
    if (n->rows->across) return 1;
    if (s->ragged) return 2 * s->vector;
    if (n->per_row) return s->length <= n->usual_depth ? 1 : threads_for(n, s, 16);
    if (s->vector == 1) return okl__min(power_above(s->length + 1) / 4, threads_for(n, s, 32));
    const bool cheap = n->rows->lead_size >= 4;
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
    const int size = n->rows->lead_size;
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

/* The rows of all tiles. */
static int64_t room_for(const needs *n, const okl_row_shape *s) {
    const int64_t places = okl__round_up(s->places, (int64_t)s->width * s->bunch);
    return places * (n->rows->across ? s->vector : 1);
}

static void cut(const needs *n, okl_row_shape *s, int64_t pieces) {
    s->mode = OKL_SPLIT;
    s->pieces = okl__ceil_div(s->chunks, okl__ceil_div(s->chunks, pieces));
    s->scratch_bytes = room_for(n, s) * s->pieces * okl__total_bytes(n->job->step);
}

/* Cuts rows into pieces if there are too few of them to fill the device. */
static bool split(const needs *n, okl_row_shape *s) {
    const int64_t tiles = okl__ceil_div(s->places, (int64_t)s->width * s->bunch);
    /* With vectors across rows, each piece has many totals to save and restore. */
    const int64_t threads = resident_threads(n) / (n->rows->across && s->vector > 1 ? 4 : 1);
    const int64_t wanted = threads / s->team / s->width / tiles;
    const int64_t pieces =
        okl__min(okl__min(wanted, s->chunks), okl__most_pieces(n->job, n->rows, room_for(n, s)));
    /* Sums across rows need the rows' totals first, so that the map can go down the columns. */
    if (!n->sums && (s->chunks <= FEW_CHUNKS || pieces < (n->rereads ? 4 : 2))) return false;
    cut(n, s, okl__max(pieces, 1));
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

/* Those of these inputs that are large, and go by whole vectors. */
static uint32_t worth_stashing(const needs *n, const okl_row_shape *s, uint32_t inputs) {
    uint32_t stashed = 0;
    for (int i = n->job->out_count; i < n->job->tensor_count; i++) {
        const bool large = n->rows->elements[i] > n->rows->elements[n->rows->lead] / 4;
        const bool follows = okl__has(inputs & ~s->loose, i);
        stashed |= (uint32_t)(large && follows && s->vector * okl__size(n->job, i) == 16) << i;
    }
    return stashed;
}

/* Keeps the large inputs of a row, as they are stored, in the local memory of a group or a cluster:
 * `room` bytes of it for each `group` threads. */
static bool stash_in(const needs *n, okl_row_shape *shape, int group, int64_t room) {
    okl_row_shape s = *shape;
    s.stashed = worth_stashing(n, &s, n->folded);
    stream(n, &s, group);
    /* Small groups have the registers for longer chunks, and so move their totals less often. */
    const bool is_light = __builtin_popcount(s.stashed) == 1 && n->lanes == MOST_LANES;
    if (group <= 128 && is_light && s.vector == 8 && s.depth == n->most_depth) {
        s.depth *= 2;
        s.chunks = okl__ceil_div(s.chunks, 2);
    }
    const int64_t each = 16 * (int64_t)__builtin_popcount(s.stashed) * s.team * s.depth;
    if (!each || each > room) return false;
    s.pieces = okl__ceil_div(s.chunks, okl__min(room / each, MOST_MOVES));
    if (s.pieces > n->target->max_cluster || s.places * s.pieces < n->target->units) return false;
    s.stash_bytes = okl__ceil_div(s.chunks, s.pieces) * each;
    s.mode = s.pieces > 1 ? OKL_STREAMED_CLUSTER : OKL_STREAMED;
    *shape = s;
    return true;
}

/* In a large cluster, more groups that are smaller hide each other's waits better. */
static bool stash(const needs *n, okl_row_shape *s) {
    if (!n->rereads || n->sums || n->rows->across || n->target->max_cluster < 2) return false;
    const int64_t room = okl__min(MOST_STASH, n->target->shared_bytes / 3);
    okl_row_shape halved = *s;
    if (!stash_in(n, s, 256, room)) return false;
    if (s->pieces >= 4 && stash_in(n, &halved, 128, room / 2)) *s = halved;
    return true;
}

/* With sums across rows, a group stashes its next rows while it holds these. Few threads then keep
 * the memory busy, so each can have many registers, and teams are small. The devices that have
 * matrix units also have such copies. */
static bool hold_and_stash(const needs *n, okl_row_shape *shape) {
    okl_row_shape s = *shape;
    s.stashed = worth_stashing(n, &s, ~s.steady);
    const bool can_copy = s.stashed && n->target->matrix_units && n->most_group >= 256;
    if (!can_copy || n->rows->across || s.length <= WARP) return false;
    int lanes = MOST_LANES;
    while (lanes > n->lanes && (lanes * n->held > 5 * MOST_HELD || lanes * n->cost > MOST_COST))
        lanes /= 2;
    needs roomy = *n;
    roomy.usual_depth = roomy.most_depth = lanes / s.vector;
    if (!hold_in_team(&roomy, &s)) return false;
    const int64_t group = (int64_t)s.team * s.width, vectors = (int64_t)s.depth * s.bunch;
    /* A team of over 256 leaves its row in the stash; see OKL_REFILLS. */
    const int64_t registers = s.team > 256 ? 128 : vectors * s.vector * n->held / 4 + 40;
    s.stash_bytes = 2 * group * vectors * 16 * __builtin_popcount(s.stashed);
    const int64_t bytes = s.stash_bytes + 2 * board_bytes(n, &s, group) + 1024;
    s.resident = (int)okl__min(okl__min(REGISTERS / registers, 512) / group,
                               n->target->shared_bytes / bytes);
    if (s.resident * group < 256) return false;
    *shape = s;
    return true;
}

static void choose_mode(const needs *n, okl_row_shape *s) {
    if (n->sums && hold_and_stash(n, s)) return;
    if (hold_in_team(n, s)) return;
    /* Narrow elements take less room in local memory than in registers. */
    const bool packs = n->rows->lead_size < 4 && !n->per_row;
    if (packs && stash(n, s)) return;
    if (n->rereads && (hold_in_groups(n, s) || stash(n, s))) return;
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

/* All pairs: a thread takes a bunch of rows. Large teams share the work out most evenly, but must
 * have many chunks to pay for their gathering, unless the device would not be full. */
static void tile(const needs *n, okl_row_shape *s) {
    const int64_t abreast = n->rows->kept.axes[0].size, group = okl__min(n->most_group, 128);
    const int64_t lanes = okl__min(MOST_LANES / 2, MOST_COST / n->cost);
    const int each = okl__total_bytes(n->job->step);
    s->bunch = MOST_BUNCH;
    while (s->bunch > 1 && (s->bunch * each > MOST_HELD || (int64_t)s->bunch * s->vector > lanes ||
                            board_bytes(n, s, group) > n->most_shared))
        s->bunch /= 2;
    s->depth = (int)clamp(lanes / s->bunch / s->vector, 1, 4);
    s->rounds = OKL_MOST_PLAIN_TERMS / (s->depth * s->vector) & ~1;
    s->places = n->rows->count / abreast * okl__round_up(abreast, s->bunch);
    const int64_t steps = s->length / s->depth;
    const int64_t filling =
        okl__min(resident_threads(n) / (s->places / s->bunch), steps / FEW_CHUNKS / 2);
    const int64_t team = power_above(okl__max(filling, steps / MANY_CHUNKS));
    s->mode = OKL_STREAMED;
    s->team = (int)okl__min(okl__max(team, threads_for(n, s, 64)), group);
    s->width = (int)group / s->team;
    s->chunks = okl__ceil_div(s->length, (int64_t)s->team * s->depth);
    split(n, s);
}

/* A step with no stages has no rows to hold. Small threads take a stretch of the fastest axis. */
static void take_stretches(needs *n, okl_row_shape *s) {
    const int64_t group = okl__min(n->most_group, 256);
    n->usual_depth = (int)clamp(FEW_LANES / s->vector, 1, okl__min(n->most_depth, s->length));
    s->width =
        (int)(group / okl__min(power_above(okl__ceil_div(s->length, n->usual_depth)), group));
    /* Without warps, each thread of a team's width has a line of partial sums. */
    const int64_t widest = n->target->warp > 1 ? group : okl__min(group, FEW_LANES);
    const int64_t abreast = n->rows->across ? n->rows->kept.axes[0].size / s->vector : 1;
    s->width = (int)okl__max(s->width, okl__min(power_above(abreast), widest));
    stream(n, s, group);
    s->mode = OKL_SPLIT;
    const bool is_light = n->loaded <= 16 && n->cost <= 16;
    s->resident = (is_light && !n->rows->across ? 1024 : 512) / (int)group;
}

/* Partial sums are few, and in the cache. Narrow tiles give them to many groups in one launch. */
static void spread(const needs *n, okl_row_shape *shape) {
    okl_row_shape s = *shape;
    while (s.width > 2 && s.places / s.width < n->target->units / 2) s.width /= 2;
    s.pieces = 1, s.scratch_bytes = 0;
    stream(n, &s, 256);
    if (s.chunks <= FEW_CHUNKS) *shape = s;
}

/* A group's teams add up their partial sums, if local memory has room for half of them. */
static void merge(const needs *n, okl_row_shape *s) {
    int64_t size = 0;
    for (int i = 0; i < n->job->out_count; i++)
        if (okl__has(n->job->step->across, i))
            size = okl__max(size, (int64_t)okl_dtype_size(okl__slot_type(n->job, i)));
    const int64_t bytes = size * s->vector * s->depth * s->bunch * s->team * s->width / 2;
    s->merges = bytes <= (s->stashed ? s->shared_bytes : n->most_shared);
    if (s->merges) s->shared_bytes = okl__max(s->shared_bytes, bytes);
}

static void finish(const needs *n, okl_row_shape *s) {
    s->early &= s->mode >= OKL_STREAMED;
    s->tiles = okl__ceil_div(s->places, (int64_t)s->width * s->bunch);
    s->shared_bytes = board_bytes(n, s, (int64_t)s->team * s->width);
    if (okl__in_cluster(s)) s->shared_bytes += s->pieces * board_bytes(n, s, s->width);
    if (s->stashed && n->sums) s->shared_bytes *= 2;
    if (s->stashed) s->shared_bytes = okl__round_up(s->shared_bytes, 16) + s->stash_bytes;
    if (n->sums && !n->rows->across && s->width > 1) merge(n, s);
}

okl_row_shape okl__shape_rows(const okl_target *target, const okl_job *job, const okl_rows *rows) {
    needs n;
    okl_row_shape s = okl__weigh_rows(target, job, rows, &n);
    if (!job->step->stage_count) {
        take_stretches(&n, &s);
        finish(&n, &s);
        return s;
    }
    if (rows->tiled)
        tile(&n, &s);
    else
        choose_mode(&n, &s);
    if (!n.rereads && !rows->across && !rows->tiled && s.mode != OKL_SPLIT) shrink_team(&n, &s);
    if (rows->across && s.mode != OKL_HELD && okl__adds_partials(job)) spread(&n, &s);
    /* Asking for few threads leaves the compiler the registers to start all of a chunk's loads. */
    if (n.sums ? !s.stashed : !n.rereads && (rows->across || s.mode == OKL_HELD))
        s.resident = 512 / (s.team * s.width);
    finish(&n, &s);
    return s;
}

static bool stream_joined(const needs *n, okl_row_shape *s) {
    stream(n, s, 256);
    if (!split(n, s) && n->rereads) stream(n, s, 1024);
    /* Each move rounds, so a thread may make only so many. */
    if (s->chunks > MOST_MOVES * s->pieces) {
        stream(n, s, 256);
        cut(n, s, okl__ceil_div(s->chunks, MOST_MOVES));
    }
    return s->pieces <= okl__most_pieces(n->job, n->rows, room_for(n, s)) &&
           (!n->rereads || s->pieces <= MOST_REJOINED);
}

bool okl__shape_joined_rows(const okl_target *target, const okl_job *job, const okl_rows *rows,
                            okl_row_shape *shape) {
    needs n;
    okl_row_shape s = okl__weigh_rows(target, job, rows, &n);
    n.rereads = !n.per_row || job->step->stage_count > 2;
    /* A cluster reads a row once too, and in one launch, but its groups wait for each other. */
    const bool many = shape->tiles * shape->pieces >= 2 * (int64_t)target->units;
    if (shape->mode == OKL_CLUSTER && (n.rereads || !many)) return false;
    if (!(shape->stashed && n.rereads ? stash(&n, &s) : stream_joined(&n, &s))) return false;
    finish(&n, &s);
    *shape = s;
    return true;
}
