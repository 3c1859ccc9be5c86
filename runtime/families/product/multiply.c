/* Each thread takes tiles of sums. For each stretch of the depth it packs the tile's rows, and then
 * one strip of columns at a time, which stays in the first cache while all the rows pass. */
#include <opkiln/maths.h>

#include "base/error.h"
#include "device/context.h"
#include "kernel/block.h"
#include "problem.h"
#include "strips.h"

#include <stdlib.h>
#include <string.h>

enum {
    DOT_DEPTH = 2048, /* of a stretch, where each sum is a dot product */
    THIN_DEPTH = 8,   /* and where memory sets the pace, which prefetches only a few streams */
    CACHE_LINE = 64,
    TILE_ROWS = 192,
    TILE_BYTES = 2048,
    WORK_OF_A_THREAD = 1 << 19, /* products; fewer are not worth waking one */
};

typedef struct {
    const okl_problem *p;
    okl_dtype sum;
    int size, reals;        /* of a sum */
    int width;              /* columns in a strip; 1 where each sum is a dot product of two runs */
    int64_t stretch, pitch; /* of the depth, and the distance of packed rows */
    okl_strip_fn *multiply;
    int64_t tile[2], tiles[2], tile_count;
    char *rooms; /* for each thread: the sums, the rows, and twice a strip of columns */
    int64_t room, sums_bytes;
    _Atomic int64_t next;
} sweep;

typedef struct {
    int64_t at[OKL_MAX_RANK];
    int columns, rows;
    char *sums;
} tile;

static int64_t offset_in(const sweep *s, const tile *t, int operand) {
    int64_t offset = s->p->frame.starts[operand];
    for (int d = 0; d < s->p->frame.rank; d++)
        offset += t->at[d] * s->p->frame.axes[d].strides[operand];
    return offset;
}

static void convert(okl_scalar from, okl_dtype sum, void *to) {
#define AS(type) (from.dtype == OKL_I64 ? (type)from.as.i : AS_OTHER(type))
#define AS_OTHER(type) (from.dtype == OKL_U64 ? (type)from.as.u : (type)from.as.f[0])
    const double imaginary = from.dtype == OKL_C128 ? from.as.f[1] : 0;
    switch (sum) {
    case OKL_F32: *(f32 *)to = AS(f32); break;
    case OKL_F64: *(f64 *)to = AS(f64); break;
    case OKL_C64: *(c64 *)to = (c64){AS(f32), (f32)imaginary}; break;
    case OKL_C128: *(c128 *)to = (c128){AS(f64), imaginary}; break;
    case OKL_I32:
    case OKL_U32: *(u32 *)to = (u32)from.as.u; break;
    default: *(u64 *)to = from.as.u;
    }
}

/* Copies a patch of a factor, from x and z in the tile, to lines of sums that are `pitch` apart. */
static void pack(const sweep *s, const tile *t, int side, int64_t x, int64_t z, okl_patch patch,
                 char *to, int64_t pitch) {
    const okl_factor *f = &s->p->factors[side];
    const okl_tensor *tensor = s->p->job->facts.placed[f->tensor];
    const okl_dtype dtype = okl__factor_dtype(s->p, side);
    const int64_t size = okl__size(s->p->job, f->tensor);
    int64_t at = tensor->offset + x * f->strides[OKL_DOWN - side] + z * f->depth_stride;
    for (int d = 0; d < s->p->frame.rank; d++) at += t->at[d] * f->strides[d];
    const char *from = (const char *)tensor->data + at * size;
    const bool converts = okl__compute_type(dtype) != s->sum;
    if (!converts && patch.length == pitch) {
        okl__widen(dtype, to, from, patch);
        return;
    }
    for (int y = 0; y < patch.rows; y++) {
        const char *line = from + y * patch.row_step * size;
        char *packed = to + y * pitch * s->size;
        if (!converts) okl__widen(dtype, packed, line, (okl_patch){patch.length, 1, patch.step, 0});
        for (int64_t i = 0; converts && i < patch.length; i++)
            convert(okl__element_value(dtype, line + i * patch.step * size), s->sum,
                    packed + i * s->size);
    }
}

static void add_stretch(const sweep *s, const tile *t, int64_t z) {
    const okl_factor *f = s->p->factors;
    const int depth = (int)okl__min(s->stretch, s->p->depth - z);
    const int tall = s->width == 1 ? 1 : OKL_STRIP_ROWS / s->reals;
    const int64_t line = s->pitch * s->size, across = f[1].strides[OKL_ACROSS];
    char *rows = t->sums + s->sums_bytes, *strip = rows + s->tile[1] * line;
    pack(s, t, 0, 0, z, (okl_patch){depth, t->rows, f[0].depth_stride, f[0].strides[OKL_DOWN]},
         rows, s->pitch);
    for (int x = 0; x < t->columns; x += s->width) {
        const int width = (int)okl__min(s->width, t->columns - x);
        if (okl__is_deep(s->p, 1)) {
            /* Columns are read as they lie, and turned once they are in the cache. */
            char *columns = s->width == 1 ? strip : strip + s->width * line;
            pack(s, t, 1, x, z, (okl_patch){depth, width, f[1].depth_stride, across}, columns,
                 s->pitch);
            if (s->width > 1)
                okl__widen(s->sum, strip, columns, (okl_patch){s->width, depth, s->pitch, 1});
        } else {
            pack(s, t, 1, x, z, (okl_patch){width, depth, across, f[1].depth_stride}, strip,
                 s->width);
        }
        for (int64_t y = 0; y < t->rows; y += tall)
            s->multiply(&(okl_strip){rows + y * line, strip,
                                     t->sums + (y * s->reals * s->tile[0] + x) * s->size, depth,
                                     s->reals, s->tile[0] * s->reals});
    }
}

/* Lays a row of sums out as a slot. */
static void take_sums(const sweep *s, const char *sums, int count, void *slot) {
    /* clang-format off */
#define JOIN(complex) \
    for (const complex *re = (const void *)sums, *im = re + s->tile[0]; count--;) \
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

static void finish(const sweep *s, tile t, okl_block *block) {
    const okl_job *job = s->p->job;
    const okl_layout *frame = &s->p->frame;
    const int64_t lanes = okl__block_lanes(job, block->used), size = s->size;
    char *slot = block->slots[job->step->product.a] = block->buffers[job->step->product.a];
    const int64_t left = t.at[OKL_ACROSS], top = t.at[OKL_DOWN];
    for (int64_t x = 0; x < t.columns; x += lanes) {
        const int length = (int)okl__min(lanes, t.columns - x);
        for (int64_t y = 0; y < t.rows; y += lanes / length) {
            const int rows = (int)okl__min(lanes / length, t.rows - y), count = rows * length;
            int64_t at[OKL_MAX_OPERANDS];
            okl_patch patches[OKL_MAX_OPERANDS];
            t.at[OKL_ACROSS] = left + x, t.at[OKL_DOWN] = top + y;
            for (int i = 0; i < frame->count; i++) {
                at[i] = offset_in(s, &t, i);
                patches[i] = (okl_patch){length, rows, frame->axes[OKL_ACROSS].strides[i],
                                         frame->axes[OKL_DOWN].strides[i]};
                if (okl__has(frame->used, i)) okl__fill_slot(block, i, at[i], patches[i]);
            }
            for (int64_t r = 0; r < rows; r++)
                take_sums(s, t.sums + ((y + r) * s->reals * s->tile[0] + x) * size, length,
                          slot + r * length * size);
            memset(slot + count * size, 0, (size_t)((-count & (OKL_GRAIN - 1)) * size));
            okl__run_part(block, &job->step->map, count);
            for (int i = 0; i < job->out_count && i < frame->count; i++)
                okl__empty_slot(block, i, at[i], patches[i]);
        }
    }
}

static void run_thread(void *context, int64_t thread) {
    sweep *s = context;
    const okl_problem *p = s->p;
    okl_block block;
    okl__open_block(&block, p->job, p->frame.used | 1U << p->job->step->product.a);
    tile t = {.sums = s->rooms + thread * s->room};
    /* What lies past a factor's edge is multiplied too, so it has to be defined. */
    memset(t.sums + s->sums_bytes, 0, (size_t)(s->room - s->sums_bytes));
    for (int64_t n; (n = atomic_fetch_add(&s->next, 1)) < s->tile_count;) {
        for (int d = 0; d < p->frame.rank; d++) {
            const int64_t count = d < OKL_BATCH ? s->tiles[d] : okl__extent(p, d);
            t.at[d] = n % count * (d < OKL_BATCH ? s->tile[d] : 1);
            n /= count;
        }
        t.columns = (int)okl__min(s->tile[0], okl__extent(p, OKL_ACROSS) - t.at[OKL_ACROSS]);
        t.rows = (int)okl__min(s->tile[1], okl__extent(p, OKL_DOWN) - t.at[OKL_DOWN]);
        memset(t.sums, 0, (size_t)s->sums_bytes);
        for (int64_t z = 0; z < p->depth; z += s->stretch) add_stretch(s, &t, z);
        finish(s, t, &block);
    }
}

static void choose_kernel(okl_problem *p, sweep *s) {
    if (okl__extent(p, OKL_ACROSS) <= okl__min(OKL_STRIP_ROWS, okl__extent(p, OKL_DOWN) - 1))
        okl__transpose_problem(p);
    okl_strip_kernels kernels = okl__strip_kernels(s->sum, okl__cpu_isa());
    if (okl__cpu_isa() == 2 && 2 * okl__extent(p, OKL_ACROSS) <= kernels.bytes / s->size)
        kernels = okl__strip_kernels(s->sum, 1);
    const bool thin = okl__extent(p, OKL_DOWN) <= OKL_STRIP_ROWS;
    if (thin && okl__is_deep(p, 1) && s->reals == 1 && p->depth >= 32) {
        s->multiply = kernels.dot;
        s->width = 1;
        s->stretch = s->pitch = DOT_DEPTH;
    } else {
        s->multiply = kernels.strip;
        s->width = kernels.bytes / s->size;
        s->pitch = OKL_STRIP_DEPTH;
        s->stretch = thin && !okl__is_deep(p, 1) ? THIN_DEPTH : OKL_STRIP_DEPTH;
    }
}

/* Tiles of even size, and enough of them to keep the threads busy to the end. */
static void choose_tiles(sweep *s, int64_t threads) {
    const int64_t grains[] = {s->width, s->width == 1 ? 1 : OKL_STRIP_ROWS};
    const int64_t bytes = s->stretch == THIN_DEPTH ? 4 * TILE_BYTES : TILE_BYTES;
    s->tiles[0] = okl__ceil_div(okl__extent(s->p, OKL_ACROSS), bytes / s->size);
    s->tiles[1] = okl__ceil_div(okl__extent(s->p, OKL_DOWN), TILE_ROWS / s->reals);
    for (;; s->tiles[s->tile[1] > s->tile[0]] *= 2) {
        for (int d = 0; d < 2; d++)
            s->tile[d] = okl__round_up(okl__ceil_div(okl__extent(s->p, d), s->tiles[d]), grains[d]);
        const int64_t count = s->tiles[0] * s->tiles[1] * okl__batches(s->p);
        if (threads == 1 || count >= 2 * threads || okl__max(s->tile[0], s->tile[1]) <= 64) break;
    }
    for (int d = 0; d < 2; d++) s->tiles[d] = okl__ceil_div(okl__extent(s->p, d), s->tile[d]);
    s->tile_count = s->tiles[0] * s->tiles[1] * okl__batches(s->p);
}

okl_status okl__cpu_product(okl_context *ctx, const okl_job *job) {
    okl_problem problem, *p = &problem;
    okl__pose_problem(job, p);
    sweep s = {.p = p, .sum = job->step->product.dtype};
    s.size = (int)okl_dtype_size(s.sum);
    s.reals = s.sum >= OKL_C64 ? 2 : 1;
    choose_kernel(p, &s);
    const double work = (double)okl__layout_count(&p->frame) * (double)(p->depth + OKL_GRAIN);
    int64_t threads = (int64_t)fmin(ctx->workers.count, 1 + work / WORK_OF_A_THREAD);
    choose_tiles(&s, threads);
    threads = okl__min(threads, s.tile_count);
    s.sums_bytes = okl__round_up(s.tile[1] * s.reals * s.tile[0] * s.size, CACHE_LINE);
    s.room = s.sums_bytes + (s.tile[1] + s.width + s.width) * s.pitch * s.size;
    s.rooms = aligned_alloc(CACHE_LINE, (size_t)(threads * s.room));
    if (!s.rooms) return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory for the panels of matmul");
    okl__parallel(&ctx->workers, threads, run_thread, &s);
    free(s.rooms);
    return OKL_OK;
}
