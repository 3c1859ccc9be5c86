/* For each stretch of the depth, a block of columns is packed into the second cache, and the tile's
 * rows pass it a few at a time. Those are packed as the first block meets them. */
#include "sweep.h"

#include <string.h>

enum {
    TILE_ROWS = 1026,
    TILE_BYTES = 4096,
    STRETCH_BYTES = 2048, /* of a row, as a rule */
    BLOCK_BYTES = 192 << 10,
    BAND = 8 * OKL_STRIP_ROWS, /* rows that are packed together, or finished together */
};

static int64_t strip_width(const okl_sweep *s) {
    return s->kernel.bytes / s->size;
}

static bool has_one_stretch(const okl_sweep *s) {
    return s->p->depth <= s->stretch;
}

static void pack_columns(okl_tile *t, int plane, int64_t x, int64_t z, int columns, int depth) {
    const okl_sweep *s = t->sweep;
    const okl_source *source = &t->sources[1 + plane];
    char *const packed = t->packed_columns + plane * s->room.columns * s->size;
    const int width = (int)strip_width(s);
    const int64_t strip = (int64_t)depth * s->kernel.bytes, pitch = okl__padded(s, depth);
    /* What lies past the edge is multiplied too, so it has to be defined. */
    if (columns % width) memset(packed + columns / width * strip, 0, (size_t)strip);
    if (!source->deep)
        okl__pack(
            source, x, z,
            (okl_lines){packed, NULL, columns, depth, width, width, 0, (int64_t)depth * width});
    for (int n = 0; source->deep && n < columns; n += width) {
        const int count = (int)okl__min(width, columns - n);
        okl__pack(source, x + n, z, okl__lines(t->spare, depth, count, pitch));
        okl__turn(packed + n / width * strip, width, t->spare, pitch, depth, count, s->size);
    }
    for (int64_t n = 0; s->kernel.takes_pairs && n < columns; n += width)
        okl__pair_lines((uint32_t *)packed + n * ((depth + 1) / 2), (uint32_t *)packed + n * depth,
                        width, depth, width);
}

static void pack_rows(okl_tile *t, int64_t y, int64_t z, int rows, int depth, char *to) {
    const okl_sweep *s = t->sweep;
    const okl_source *source = &t->sources[0];
    const int64_t pitch = okl__padded(s, s->stretch);
    const bool pairs = s->kernel.takes_pairs;
    if (!source->deep) {
        okl__pack(source, y, z, okl__lines(to, rows, depth, BAND));
        if (pairs) okl__pair_lines((uint32_t *)to, (uint32_t *)to, rows, depth, BAND);
        return;
    }
    okl__pack(source, y, z, okl__lines(pairs ? t->spare : to, depth, rows, pitch));
    for (int64_t n = 0; pairs && n < rows; n++) {
        char *const line = to + n * pitch * s->size;
        okl__narrow(OKL_I16, line, t->spare + n * pitch * s->size, (okl_patch){depth, 1, 1, 0});
        memset(line + depth * sizeof(int16_t), 0, sizeof(int16_t));
    }
}

/* Multiplies a band of rows by the packed columns. */
static void add_band(okl_tile *t, okl_strip strip, int64_t top, int64_t z, bool packs) {
    const okl_sweep *s = t->sweep;
    const int rows = strip.height, tall = OKL_STRIP_ROWS / s->reals, depth = strip.depth;
    const bool is_kept = s->block < s->tile[0], deep = t->sources[0].deep;
    const int64_t pitch = okl__padded(s, s->stretch);
    char *packed = t->packed_rows + (is_kept ? top * pitch * s->size : 0);
    strip.row_pitch = deep ? pitch : 1;
    strip.row_step = deep ? 1 : BAND;
    if (s->kernel.takes_pairs) strip.depth = (depth + 1) / 2;
    if (packs && !deep) pack_rows(t, top, z, rows, depth, packed);
    for (int y = 0; y < rows; y += tall) {
        strip.height = (int)okl__min(tall, rows - y);
        strip.rows = packed;
        if (packs && deep) pack_rows(t, top + y, z, strip.height, depth, packed);
        okl_strip each = strip;
        for (int plane = 0; plane < s->planes; plane++) {
            s->kernel.strip(&each);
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
        for (int64_t x = 0; x < t->columns; x += s->block) {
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

static bool fits_pairs(const okl_sweep *s) {
    bool fits = s->sum == OKL_I32;
    for (int n = 0; n <= s->planes; n++) {
        const okl_dtype dtype = okl__factor_dtype(s->p, n);
        fits &= dtype == OKL_I8 || dtype == OKL_U8 || dtype == OKL_I16;
    }
    return fits;
}

void okl__plan_many_rows(okl_sweep *s, int64_t threads) {
    const int64_t across = okl__extent(s->p, OKL_ACROSS), depth = okl__max(s->p->depth, 1);
    s->run = run_tile;
    s->kernel = okl__strip_kernel(s->sum, fits_pairs(s), across);
    const int64_t width = strip_width(s);
    s->stretch = okl__whole_blocks(s, stretch_bytes(s) / s->size);
    if (depth <= s->stretch * 5 / 4) s->stretch = depth;
    okl__choose_tiles(s, (int64_t[]){TILE_BYTES / s->size / s->planes, TILE_ROWS / s->reals},
                      (int64_t[]){width, OKL_STRIP_ROWS}, threads);
    const int64_t blocks =
        okl__ceil_div(s->tile[0] * s->stretch * s->size * s->planes, BLOCK_BYTES);
    s->block = okl__round_up(okl__ceil_div(s->tile[0], blocks), width);
    s->sums_pitch = okl__padded(s, has_one_stretch(s) ? s->block : s->tile[0]);
    const int64_t pitch = okl__padded(s, s->stretch);
    s->room.sums = (has_one_stretch(s) ? BAND : s->tile[1]) * s->reals * s->sums_pitch;
    s->room.rows = okl__round_up(s->block < s->tile[0] ? s->tile[1] : 1, BAND) * pitch;
    s->room.columns = s->block * s->stretch;
    s->room.spare = okl__max(width, OKL_STRIP_ROWS) * pitch;
}
