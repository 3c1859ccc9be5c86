/* For each stretch of the depth, a block of columns is packed into the second cache, and the tile's
 * rows pass it a few at a time. Those are packed as the first block meets them. */
#include "kernel/pairs.h"
#include "sweep.h"

#include <string.h>

enum {
    TILE_ROWS = 1026,
    TILE_BYTES = 4096,
    STRETCH_BYTES = 2048, /* of a row, as a rule */
    BLOCK_BYTES = 192 << 10,
    PAIRED_DEPTH = 64,         /* under which pairs of bf16 do not pay for their packing */
    BAND = 8 * OKL_STRIP_ROWS, /* rows that are packed together, or finished together */
};

static int64_t strip_width(const okl_sweep *s) {
    return s->kernel.bytes / s->size;
}

static bool has_one_stretch(const okl_sweep *s) {
    return s->p->depth <= s->stretch;
}

/* What that much of the depth takes in a packed line. */
static int steps_of(const okl_sweep *s, int64_t depth) {
    return (int)(s->kernel.pairs ? (depth + 1) / 2 : depth);
}

/* Rows that lie side by side are paired only once they are packed. */
static int64_t row_pitch(const okl_sweep *s) {
    return okl__padded(s, s->sources[0].deep ? steps_of(s, s->stretch) : s->stretch);
}

static bool is_tiny(const okl_sweep *s, const char *packed, int64_t count) {
    return s->kernel.careful && okl__has_tiny_pairs((const uint32_t *)packed, count);
}

/* Packs up to a strip's width of lines along the depth. Pairs come through the spare room, unless
 * they lie as they are. */
static void pack_deep(okl_tile *t, const okl_source *source, int64_t x, int64_t z,
                      okl_lines lines) {
    const okl_sweep *s = t->sweep;
    const okl_dtype pairs = s->kernel.pairs;
    if (!pairs) {
        okl__pack(source, x, z, lines);
        return;
    }
    const bool as_they_are = source->kernels && okl__factor_dtype(s->p, source->factor) == pairs &&
                             lines.length % 2 == 0;
    const int64_t pitch = okl__padded(s, lines.length);
    uint32_t *const sums = (uint32_t *)t->spare + s->room.spare - OKL_STRIP_ROWS * pitch;
    for (int64_t y = 0; y < lines.count; y++) {
        uint32_t *const to = (uint32_t *)lines.to + y * lines.to_pitch;
        if (as_they_are) {
            const char *const from = okl__source_at(source, x + y, z);
            for (int64_t n = 0; n < (int64_t)2 * lines.length; n += OKL_CACHE_LINE)
                __builtin_prefetch(from + (int64_t)2 * OKL_STRIP_ROWS * source->pitch + n, 0, 2);
            memcpy(to, from, (size_t)2 * lines.length);
            continue;
        }
        if (y % OKL_STRIP_ROWS == 0)
            okl__pack(source, x + y, z,
                      okl__lines(sums, lines.length, (int)okl__min(OKL_STRIP_ROWS, lines.count - y),
                                 pitch));
        okl__pair_along(pairs, to, sums + y % OKL_STRIP_ROWS * pitch, lines.length);
    }
}

static void pack_columns(okl_tile *t, int plane, int64_t x, int64_t z, int columns, int depth) {
    const okl_sweep *s = t->sweep;
    const okl_source *source = &t->sources[1 + plane];
    char *const packed = t->packed_columns + plane * s->room.columns * s->size;
    const int width = (int)strip_width(s), steps = steps_of(s, depth);
    const int64_t strip = (int64_t)(source->deep ? steps : depth) * s->kernel.bytes;
    const int64_t pitch = okl__padded(s, steps);
    /* What lies past the edge is multiplied too, so it has to be defined. */
    if (columns % width) memset(packed + columns / width * strip, 0, (size_t)strip);
    if (!source->deep)
        okl__pack(
            source, x, z,
            (okl_lines){packed, NULL, columns, depth, width, width, 0, (int64_t)depth * width});
    for (int64_t n = 0; n < columns; n += width) {
        const int count = (int)okl__min(width, columns - n);
        char *const to = packed + n * steps * s->size;
        if (source->deep) {
            pack_deep(t, source, x + n, z, okl__lines(t->spare, depth, count, pitch));
            okl__turn(to, width, t->spare, pitch, steps, count, s->size);
        } else if (s->kernel.pairs) {
            okl__pair_lines(s->kernel.pairs, (uint32_t *)to, (uint32_t *)packed + n * depth, width,
                            depth, width);
        }
        t->has_tiny_columns |= is_tiny(s, to, (int64_t)steps * width);
    }
}

static void pack_rows(okl_tile *t, int64_t y, int64_t z, int rows, int depth, char *to) {
    const okl_sweep *s = t->sweep;
    const okl_source *source = &t->sources[0];
    const int64_t pitch = source->deep ? row_pitch(s) : BAND;
    const int steps = steps_of(s, depth);
    if (source->deep) {
        pack_deep(t, source, y, z, okl__lines(to, depth, rows, pitch));
    } else {
        okl__pack(source, y, z, okl__lines(to, rows, depth, pitch));
        if (s->kernel.pairs)
            okl__pair_lines(s->kernel.pairs, (uint32_t *)to, (uint32_t *)to, rows, depth, pitch);
    }
    for (int64_t n = 0; s->kernel.careful && n < (source->deep ? rows : steps); n++)
        t->has_tiny_rows |= is_tiny(s, to + n * pitch * s->size, source->deep ? steps : rows);
}

/* Multiplies a band of rows by the packed columns. */
static void add_band(okl_tile *t, okl_strip strip, int64_t top, int64_t z, bool packs) {
    const okl_sweep *s = t->sweep;
    const int rows = strip.height, tall = OKL_STRIP_ROWS / s->reals, depth = strip.depth;
    const bool is_kept = s->block < s->tile[0], deep = t->sources[0].deep;
    const int64_t pitch = row_pitch(s);
    char *packed = t->packed_rows + (is_kept ? top * pitch * s->size : 0);
    strip.row_pitch = deep ? pitch : 1;
    strip.row_step = deep ? 1 : BAND;
    strip.depth = steps_of(s, depth);
    if (packs && !deep) pack_rows(t, top, z, rows, depth, packed);
    for (int y = 0; y < rows; y += tall) {
        strip.height = (int)okl__min(tall, rows - y);
        strip.rows = packed;
        if (packs && deep) pack_rows(t, top + y, z, strip.height, depth, packed);
        okl_strip each = strip;
        for (int plane = 0; plane < s->planes; plane++) {
            (t->has_tiny_rows || t->has_tiny_columns ? s->kernel.careful : s->kernel.strip)(&each);
            each.columns = (const char *)each.columns + s->room.columns * s->size;
            each.sums = (char *)each.sums + okl__plane_bytes(s);
        }
        strip.sums = (char *)strip.sums + OKL_STRIP_ROWS * s->sums_pitch * s->size;
        if (is_kept || !deep) packed += tall * strip.row_pitch * s->size;
    }
}

static void run_tile(okl_tile *t) {
    const okl_sweep *s = t->sweep;
    for (int64_t z = 0; z < s->p->depth || z == 0; z += s->stretch) {
        const int depth = (int)okl__min(s->stretch, s->p->depth - z);
        t->has_tiny_rows = false;
        for (int64_t x = 0; x < t->columns; x += s->block) {
            t->has_tiny_columns = false;
            const int columns = (int)okl__min(s->block, t->columns - x);
            for (int plane = 0; depth && plane < s->planes; plane++)
                pack_columns(t, plane, x, z, columns, depth);
            for (int64_t y = 0; y < t->rows; y += BAND) {
                const int rows = (int)okl__min(BAND, t->rows - y);
                const int64_t at = has_one_stretch(s) ? 0 : y * s->reals * s->sums_pitch + x;
                const okl_strip strip = {.columns = t->packed_columns,
                                         .sums = t->sums + at * s->size,
                                         .height = rows,
                                         .width = columns,
                                         .depth = depth,
                                         .sums_pitch = s->sums_pitch,
                                         .reals = s->reals,
                                         .fresh = z == 0};
                add_band(t, strip, y, z, depth && x == 0);
                if (z + depth == s->p->depth) okl__finish(t, strip.sums, x, y, columns, rows);
            }
        }
    }
}

/* Where memory has a say in the pace, the large factor is read in long lines. */
static int64_t stretch_bytes(const okl_sweep *s) {
    if (okl__extent(s->p, OKL_ACROSS) <= BAND && s->sources[0].deep) return STRETCH_BYTES * 2;
    if (okl__extent(s->p, OKL_DOWN) <= BAND && !s->sources[1].deep) return STRETCH_BYTES / 4;
    return STRETCH_BYTES;
}

static okl_dtype pairs_that_fit(const okl_sweep *s) {
    bool are_short = s->sum == OKL_I32, are_bf16 = s->sum == OKL_F32 && s->p->depth >= PAIRED_DEPTH;
    for (int n = 0; n <= s->planes; n++) {
        const okl_dtype dtype = okl__factor_dtype(s->p, n);
        are_short &= dtype == OKL_I8 || dtype == OKL_U8 || dtype == OKL_I16;
        are_bf16 &= dtype == OKL_BF16 || dtype == OKL_F8E4M3 || dtype == OKL_F8E5M2;
    }
    return are_short ? OKL_I16 : are_bf16 ? OKL_BF16 : OKL_NO_DTYPE;
}

void okl__plan_many_rows(okl_sweep *s, int64_t threads) {
    const int64_t across = okl__extent(s->p, OKL_ACROSS), depth = okl__max(s->p->depth, 1);
    s->run = run_tile;
    s->kernel = okl__strip_kernel(s->sum, pairs_that_fit(s), across);
    const int64_t width = strip_width(s);
    s->stretch =
        okl__whole_blocks(s, stretch_bytes(s) / s->size * (s->kernel.pairs == OKL_BF16 ? 2 : 1));
    if (depth <= s->stretch * 5 / 4) s->stretch = depth;
    okl__choose_tiles(s, (int64_t[]){TILE_BYTES / s->size / s->planes, TILE_ROWS / s->reals},
                      (int64_t[]){width, OKL_STRIP_ROWS}, threads);
    const int64_t blocks =
        okl__ceil_div(s->tile[0] * steps_of(s, s->stretch) * s->size * s->planes, BLOCK_BYTES);
    s->block = okl__round_up(okl__ceil_div(s->tile[0], blocks), width);
    s->sums_pitch = okl__padded(s, has_one_stretch(s) ? s->block : s->tile[0]);
    const int64_t pitch = okl__padded(s, s->stretch);
    s->room.sums = (has_one_stretch(s) ? BAND : s->tile[1]) * s->reals * s->sums_pitch;
    s->room.rows = okl__round_up(s->block < s->tile[0] ? s->tile[1] : 1, BAND) * row_pitch(s);
    s->room.columns = s->block * s->stretch;
    s->room.spare = (okl__max(width, OKL_STRIP_ROWS) + OKL_STRIP_ROWS) * pitch;
}
