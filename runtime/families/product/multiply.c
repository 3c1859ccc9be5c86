/* Plans a product on the cpu, hands its tiles to the threads, and runs their epilogues. */
#include <opkiln/maths.h>

#include "base/error.h"
#include "device/context.h"
#include "sweep.h"

#include <stdlib.h>
#include <string.h>

enum {
    WORK_OF_A_THREAD = 1 << 19, /* products; fewer are not worth waking one */
    FEW_ROWS = 12,
    SOME_ROWS = 256,
    LONG_DEPTH = 128,
};

typedef struct {
    okl_sweep sweep;
    char *rooms;
    int64_t room, tile_count, threads;
} work;

/* Each thread has a share of neighbouring tiles, so that what it fetches ahead is its own to read.
 * The first line of its room counts those that are taken. */
static _Atomic int64_t *taken_of(const work *w, int64_t thread) {
    return (_Atomic int64_t *)(w->rooms + thread * w->room);
}

/* From the thread's own share and then from the others', of which it has `emptied` some; or -1. */
static int64_t next_tile(const work *w, int64_t thread, int64_t *emptied) {
    const int64_t each = w->tile_count / w->threads, rest = w->tile_count % w->threads;
    for (; *emptied < w->threads; ++*emptied) {
        const int64_t owner = (thread + *emptied) % w->threads, count = each + (owner < rest);
        _Atomic int64_t *const taken = taken_of(w, owner);
        const int64_t n = *taken < count ? (*taken)++ : count;
        if (n < count) return owner * each + okl__min(owner, rest) + n;
    }
    return -1;
}

static int64_t offset_of(const okl_tile *t, int operand, int64_t x, int64_t y) {
    const okl_layout *frame = &t->sweep->p->frame;
    int64_t offset = frame->starts[operand] + x * frame->axes[OKL_ACROSS].strides[operand] +
                     y * frame->axes[OKL_DOWN].strides[operand];
    for (int d = 0; d < frame->rank; d++) offset += t->at[d] * frame->axes[d].strides[operand];
    return offset;
}

/* Lays a row of sums out as a slot. */
static void take_sums(const okl_sweep *s, const char *sums, int count, void *slot) {
    /* clang-format off */
#define JOIN(complex) \
    for (const complex *re = (const void *)sums, *im = re + s->sums_pitch; count--;) \
        ((complex *)slot)[count] = \
            (complex){re[count].re - im[count].im, re[count].im + im[count].re}
    /* clang-format on */
    if (s->reals == 1)
        memcpy(slot, sums, (size_t)count * (size_t)s->size);
    else if (s->sum == OKL_C64)
        JOIN(c64);
    else
        JOIN(c128);
}

/* Runs the epilogue on as many sums as a block holds. Its lanes go along the axis `inner`. */
static void finish_patch(okl_tile *t, const char *sums, const int64_t *first, const int *size,
                         int inner) {
    const okl_sweep *s = t->sweep;
    const okl_job *job = s->p->job;
    const okl_layout *frame = &s->p->frame;
    okl_block *block = &t->block;
    const int64_t count = (int64_t)size[0] * size[1], bytes = s->size;
    int64_t at[OKL_MAX_OPERANDS];
    okl_patch patches[OKL_MAX_OPERANDS];
    for (int i = 0; i < frame->count; i++) {
        at[i] = offset_of(t, i, first[0], first[1]);
        patches[i] = (okl_patch){size[inner], size[!inner], frame->axes[inner].strides[i],
                                 frame->axes[!inner].strides[i]};
        if (okl__has(frame->used, i)) okl__fill_slot(block, i, at[i], patches[i]);
    }
    for (int n = job->step->product.a; okl__holds_sums(job->step, n); n++) {
        char *slot = block->slots[n] = block->buffers[n];
        if (inner == OKL_DOWN)
            okl__turn(slot, size[1], sums, s->sums_pitch, size[0], size[1], s->size);
        for (int64_t y = 0; inner == OKL_ACROSS && y < size[1]; y++)
            take_sums(s, sums + y * s->reals * s->sums_pitch * bytes, size[0],
                      slot + y * size[0] * bytes);
        memset(slot + count * bytes, 0, (size_t)((-count & (OKL_GRAIN - 1)) * bytes));
        sums += okl__plane_bytes(s);
    }
    okl__run_part(block, &job->step->map, (int)count);
    for (int i = 0; i < job->out_count && i < frame->count; i++)
        okl__empty_slot(block, i, at[i], patches[i]);
}

void okl__finish(okl_tile *t, const char *sums, int64_t left, int64_t top, int columns, int rows) {
    const okl_sweep *s = t->sweep;
    const okl_layout_axis *axes = s->p->frame.axes;
    const bool runs_down =
        okl__abs(axes[OKL_DOWN].strides[0]) < okl__abs(axes[OKL_ACROSS].strides[0]);
    const int inner = runs_down && rows > 1 && s->reals == 1 ? OKL_DOWN : OKL_ACROSS;
    const int lanes = okl__block_lanes(s->p->job, t->block.used);
    int most[2];
    most[inner] = (int)okl__min(lanes, inner == OKL_DOWN ? rows : columns);
    most[!inner] = lanes / most[inner];
    for (int y = 0; y < rows; y += most[1])
        for (int x = 0; x < columns; x += most[0])
            finish_patch(
                t, sums + (y * s->sums_pitch * s->reals + x) * s->size,
                (int64_t[]){left + x, top + y},
                (int[]){(int)okl__min(most[0], columns - x), (int)okl__min(most[1], rows - y)},
                inner);
}

static int64_t bytes_for(const okl_sweep *s, int64_t sums) {
    return okl__round_up(sums * s->size, OKL_CACHE_LINE);
}

static void run_thread(void *context, int64_t thread) {
    work *w = context;
    const okl_sweep *s = &w->sweep;
    const okl_problem *p = s->p;
    okl_tile t;
    t.sweep = s;
    t.sums = w->rooms + thread * w->room + OKL_CACHE_LINE;
    t.packed_rows = t.sums + bytes_for(s, s->planes * s->room.sums);
    t.packed_columns = t.packed_rows + bytes_for(s, s->room.rows);
    t.spare = t.packed_columns + bytes_for(s, s->planes * s->room.columns);
    t.kept = t.spare + bytes_for(s, s->room.spare);
    for (int n = 0; s->room.kept && n < s->planes; n++)
        memset(t.kept + n * s->room.kept * s->size, 0, OKL_CACHE_LINE);
    t.packed_batch = -1;
    okl__open_block(&t.block, p->job,
                    p->frame.used | ((1U << s->planes) - 1) << p->job->step->product.a);
    for (int n = 0; n <= s->planes; n++) {
        t.sources[n] = s->sources[n];
        t.sources[n].at = t.at, t.sources[n].lanes = &t.block.lanes;
    }
    for (int64_t n, emptied = 0; (n = next_tile(w, thread, &emptied)) >= 0;) {
        t.batch = n / s->tiles[0];
        for (int d = 0; d < p->frame.rank; d++) {
            const int64_t count = d < OKL_BATCH ? s->tiles[d] : okl__extent(p, d);
            t.at[d] = n % count * (d < OKL_BATCH ? s->tile[d] : 1);
            n /= count;
        }
        t.columns = (int)okl__min(s->tile[0], okl__extent(p, OKL_ACROSS) - t.at[OKL_ACROSS]);
        t.rows = (int)okl__min(s->tile[1], okl__extent(p, OKL_DOWN) - t.at[OKL_DOWN]);
        for (int side = 0; side <= s->planes; side++) okl__aim_source(&t.sources[side]);
        s->run(&t);
    }
}

void okl__choose_tiles(okl_sweep *s, const int64_t *most, const int64_t *grains, int64_t threads) {
    for (int d = 0; d < 2; d++) s->tiles[d] = okl__ceil_div(okl__extent(s->p, d), most[d]);
    for (;; s->tiles[s->tile[1] > s->tile[0] && s->tile[1] > grains[1]]++) {
        for (int d = 0; d < 2; d++)
            s->tile[d] = okl__round_up(okl__ceil_div(okl__extent(s->p, d), s->tiles[d]), grains[d]);
        const int64_t count = s->tiles[0] * s->tiles[1] * okl__batches(s->p);
        const bool is_even = count % threads == 0 || count >= 4 * threads;
        if (is_even || okl__max(s->tile[0], s->tile[1]) <= 64) break;
    }
    for (int d = 0; d < 2; d++) s->tiles[d] = okl__ceil_div(okl__extent(s->p, d), s->tile[d]);
}

int64_t okl__whole_blocks(const okl_sweep *s, int64_t depth) {
    int block = 1;
    for (int n = 0; n <= s->planes; n++) block = (int)okl__max(block, s->sources[n].block);
    return okl__max(depth / block, 1) * block;
}

static void open_sources(okl_sweep *s) {
    for (int n = 0; n <= s->planes; n++) okl__open_source(&s->sources[n], s->p, n);
}

static void transpose(okl_problem *p, okl_sweep *s) {
    if (s->planes > 1) return;
    okl__transpose_problem(p);
    open_sources(s);
}

/* Turns the problem if that suits, and says whether it has few rows. */
static bool orient(okl_problem *p, okl_sweep *s) {
    const bool is_long = p->depth >= LONG_DEPTH;
    const int64_t few = is_long ? FEW_ROWS : OKL_STRIP_ROWS, across = okl__extent(p, OKL_ACROSS);
    open_sources(s);
    if (across < okl__extent(p, OKL_DOWN) && across <= (s->sources[0].deep ? few : OKL_STRIP_ROWS))
        transpose(p, s);
    const int64_t rows = okl__extent(p, OKL_DOWN), columns = okl__extent(p, OKL_ACROSS);
    const bool deep = s->sources[1].deep;
    if (s->reals == 1 && rows <= few && p->depth >= (deep ? OKL_GRAIN : 1)) return true;
    /* As rows, a large matrix that runs along the depth needs no turning. */
    if (deep && is_long && rows > OKL_STRIP_ROWS && rows <= SOME_ROWS && 2 * rows <= columns)
        transpose(p, s);
    return false;
}

okl_status okl__cpu_product(okl_context *ctx, const okl_job *job) {
    okl_problem problem, *p = &problem;
    okl__pose_problem(job, true, p);
    work w = {.sweep = {.p = p, .sum = job->step->product.dtype}};
    okl_sweep *s = &w.sweep;
    s->size = (int)okl_dtype_size(s->sum);
    s->reals = s->sum >= OKL_C64 ? 2 : 1;
    s->planes = okl__planes(job->step);
    const double products = (double)okl__layout_count(&p->frame) * (double)(p->depth + OKL_GRAIN);
    int64_t threads = (int64_t)fmin(ctx->workers.count, 1 + products / WORK_OF_A_THREAD);
    (orient(p, s) ? okl__plan_few_rows : okl__plan_many_rows)(s, threads);
    w.tile_count = s->tiles[0] * s->tiles[1] * okl__batches(p);
    w.threads = threads = okl__min(threads, w.tile_count);
    w.room = OKL_CACHE_LINE + bytes_for(s, s->planes * s->room.sums) + bytes_for(s, s->room.rows) +
             bytes_for(s, s->planes * s->room.columns) + bytes_for(s, s->room.spare) +
             bytes_for(s, s->planes * s->room.kept);
    w.rooms = aligned_alloc(OKL_CACHE_LINE, (size_t)(threads * w.room));
    if (!w.rooms)
        return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory for the panels of a product");
    for (int64_t n = 0; n < threads; n++) atomic_init(taken_of(&w, n), 0);
    okl__parallel(&ctx->workers, threads, run_thread, &w);
    free(w.rooms);
    return OKL_OK;
}
