/* With few rows, memory sets the pace. Only the rows are packed: the matrix is read once, in a few
 * long streams, and where it can be straight into registers. */
#include "sweep.h"

#include <math.h>
#include <string.h>

enum {
    ROWS_BYTES = 256 << 10, /* that are packed at a time */
    SUMS_BYTES = 64 << 10,
    TILE_BYTES = 16 << 10,
    TILES_OF_A_THREAD = 4,
    UNPACKED_ROWS = 2, /* for each of which it pays to unpack a matrix anew */
    STREAM_AHEAD = 2048,
    PIECE = 1024, /* of a line that has to be packed */
};

static void pack_rows(okl_tile *t, int64_t z, int depth) {
    const okl_sweep *s = t->sweep;
    const okl_source *source = &t->sources[0];
    const int64_t pitch = okl__padded(s, s->stretch);
    if (source->deep) {
        okl__pack(source, 0, z, okl__lines(t->packed_rows, depth, t->rows, pitch));
        return;
    }
    const int most = PIECE / t->rows;
    for (int n = 0; n < depth; n += most) {
        const int count = (int)okl__min(most, depth - n);
        okl__pack(source, 0, z + n, okl__lines(t->spare, t->rows, count, t->rows));
        okl__turn(t->packed_rows + (int64_t)n * s->size, pitch, t->spare, t->rows, t->rows, count,
                  s->size);
    }
}

/* Runs a kernel on all the rows. */
static void by_rows(const okl_tile *t, okl_strip_fn *const *kernels, okl_strip strip) {
    strip.height = t->rows;
    okl__by_thin_bands(kernels, strip, t->sweep->size);
}

/* One plane of a tile, over one stretch of the depth. */
typedef struct {
    const okl_tile *t;
    const okl_source *source;
    char *sums, *room;
    int64_t z;
    int depth;
} stretch;

/* For the sums from column `x` on, and the packed rows from `z` on. */
static okl_strip strip_at(const stretch *part, int64_t x, int64_t z) {
    const okl_sweep *s = part->t->sweep;
    return (okl_strip){.rows = part->t->packed_rows + z * s->size,
                       .sums = part->sums + x * s->size,
                       .row_pitch = okl__padded(s, s->stretch),
                       .sums_pitch = s->sums_pitch};
}

static void add_dots_in_place(const stretch *part) {
    const okl_tile *t = part->t;
    const int apart = t->columns / OKL_DOT_COLUMNS;
    for (int x = 0, width; x < t->columns; x += width) {
        if (x == apart) x *= OKL_DOT_COLUMNS;
        if (x == t->columns) break;
        okl_strip strip = strip_at(part, x, 0);
        strip.columns = okl__source_at(part->source, x, part->z);
        strip.column_pitch = part->source->pitch;
        strip.depth = part->depth, strip.ahead = STREAM_AHEAD;
        strip.apart = x < apart ? apart : 0;
        /* Further rows have to find the columns in a cache. */
        strip.width = width = x < apart && t->rows <= OKL_THIN_ROWS ? apart : 1;
        by_rows(t, part->source->kernels->dots, strip);
    }
}

/* For the columns from `x` to `end`, and the stretch from `first` on. */
static void add_packed_dots(const stretch *part, int x, int end, int first) {
    const okl_tile *t = part->t;
    const okl_sweep *s = t->sweep;
    const int piece = (int)okl__whole_blocks(s, PIECE);
    for (int count; x < end; x += count) {
        count = end - x < OKL_DOT_COLUMNS ? 1 : OKL_DOT_COLUMNS;
        for (int n = first; n < part->depth; n += piece) {
            okl_strip strip = strip_at(part, x, n);
            strip.columns = t->spare;
            strip.column_pitch = okl__padded(s, PIECE);
            strip.depth = (int)okl__min(piece, part->depth - n);
            strip.apart = count > 1;
            strip.width = 1;
            okl__pack(part->source, x, part->z + n,
                      okl__lines(t->spare, strip.depth, count, strip.column_pitch));
            by_rows(t, okl__matrix_kernels(s->sum)->dots, strip);
        }
    }
}

static bool unpacks_into_sums(const okl_sweep *s, const okl_source *source) {
    return source->block && s->sum == OKL_F32 && okl__extent(s->p, OKL_DOWN) <= UNPACKED_ROWS &&
           source->depth.count == 1 &&
           (s->stretch == s->p->depth || s->stretch % source->block == 0);
}

/* Puts the rows in the order of opkiln/vectors.h. */
static void weave_rows(const okl_tile *t, int depth) {
    const int64_t pitch = okl__padded(t->sweep, t->sweep->stretch);
    for (int64_t y = 0; y < t->rows; y++) {
        const float *from = (const float *)t->packed_rows + y * pitch;
        float *to = (float *)t->packed_columns + y * pitch;
        for (int64_t n = 0; n < (depth & -32); n += 4)
            memcpy(to + n, from + (n & -32) + (n & 4) * 4 + (n & 24) / 2, 4 * sizeof *to);
    }
}

static bool is_finite(const okl_tile *t, const float *sums, int x) {
    for (int64_t y = 0; y < t->rows; y++)
        if (!isfinite(sums[y * t->sweep->sums_pitch + x])) return false;
    return true;
}

/* A quick way through whole grains of one row. Gives how many sums it took. */
static int add_finite_grains(float *restrict sums, const float *restrict found, int count) {
    int done = 0;
    for (; done + OKL_GRAIN <= count; done += OKL_GRAIN, sums += OKL_GRAIN, found += OKL_GRAIN) {
        int others = 0;
        for (int n = 0; n < OKL_GRAIN; n++) others |= found[n] * 0 != 0;
        if (others) break;
        for (int n = 0; n < OKL_GRAIN; n++) sums[n] += found[n];
    }
    return done;
}

/* Adds the columns from `x` on, up to the first that has a sum that is not finite, and gives that.
 */
static int add_finite(const stretch *part, const float *found, int x) {
    const int64_t pitch = part->t->sweep->sums_pitch;
    if (part->t->rows == 1)
        x += add_finite_grains((float *)part->sums + x, found + x, part->t->columns - x);
    int end = x;
    while (end < part->t->columns && is_finite(part->t, found, end)) end++;
    for (int64_t y = 0; y < part->t->rows; y++)
        for (int64_t n = y * pitch + x; n < y * pitch + end; n++)
            ((float *)part->sums)[n] += found[n];
    return end;
}

/* The factor's code multiplies a row as it unpacks. Sums that are not finite are done again. */
static void add_unpacked_dots(const stretch *part) {
    const okl_tile *t = part->t;
    const okl_sweep *s = t->sweep;
    float *const found = (float *)t->spare + OKL_DOT_COLUMNS * okl__padded(s, PIECE);
    const int whole = part->depth - part->depth % part->source->block;
    for (int64_t y = 0; y < t->rows; y++) {
        const int64_t at = y * okl__padded(s, s->stretch);
        const float *const rows[] = {(float *)t->packed_columns + at, (float *)t->packed_rows + at};
        if (whole && okl__unpacked_dots(part->source, 0, part->z, t->columns, whole, rows,
                                        found + y * s->sums_pitch, part->room))
            continue;
        add_packed_dots(part, 0, t->columns, 0);
        return;
    }
    for (int x = 0, end; x < t->columns; x = end) {
        const int wrong = end = add_finite(part, found, x);
        if (whole < part->depth) add_packed_dots(part, x, wrong, whole);
        while (end < t->columns && !is_finite(t, found, end)) end++;
        add_packed_dots(part, wrong, end, 0);
    }
}

static void add_passes(const stretch *part) {
    const okl_tile *t = part->t;
    const okl_sweep *s = t->sweep;
    const okl_source *source = part->source;
    const int in_place = source->kernels ? t->columns & -OKL_GRAIN : 0;
    const int most = t->rows <= OKL_THIN_ROWS && source->kernels ? t->columns : PIECE;
    for (int n = 0; n < part->depth; n += OKL_PASS_DEPTH)
        for (int x = 0, width; x < t->columns; x += width) {
            okl_strip strip = strip_at(part, x, n);
            width = (int)okl__min(most, (x < in_place ? in_place : t->columns) - x);
            strip.width = (int)okl__round_up(width, OKL_GRAIN);
            strip.depth = (int)okl__min(OKL_PASS_DEPTH, part->depth - n);
            if (x < in_place) {
                strip.columns = okl__source_at(source, x, part->z + n);
                strip.column_pitch = source->pitch;
                by_rows(t, source->kernels->pass, strip);
                continue;
            }
            strip.columns = t->spare;
            strip.column_pitch = okl__padded(s, strip.width);
            if (width < strip.width)
                memset(t->spare, 0, (size_t)(strip.depth * strip.column_pitch * s->size));
            okl__pack(source, x, part->z + n,
                      okl__lines(t->spare, width, strip.depth, strip.column_pitch));
            by_rows(t, okl__matrix_kernels(s->sum)->pass, strip);
        }
}

static void add_stretch(const stretch *part) {
    if (!part->source->deep)
        add_passes(part);
    else if (part->source->kernels)
        add_dots_in_place(part);
    else if (unpacks_into_sums(part->t->sweep, part->source))
        add_unpacked_dots(part);
    else
        add_packed_dots(part, 0, part->t->columns, 0);
}

static void run_tile(okl_tile *t) {
    const okl_sweep *s = t->sweep;
    memset(t->sums, 0, (size_t)(s->planes * okl__plane_bytes(s)));
    for (int64_t z = 0; z < s->p->depth; z += s->stretch) {
        const int depth = (int)okl__min(s->stretch, s->p->depth - z);
        if (t->packed_batch != t->batch) {
            pack_rows(t, z, depth);
            if (s->room.columns) weave_rows(t, depth);
            if (depth == s->p->depth) t->packed_batch = t->batch;
        }
        for (int n = 0; n < s->planes; n++)
            add_stretch(&(stretch){t, &t->sources[1 + n], t->sums + n * okl__plane_bytes(s),
                                   t->kept + (int64_t)n * OKL_UNPACK_ROOM, z, depth});
    }
    okl__finish(t, t->sums, 0, 0, t->columns, t->rows);
}

void okl__plan_few_rows(okl_sweep *s, int64_t threads) {
    const int64_t rows = okl__extent(s->p, OKL_DOWN);
    s->run = run_tile;
    s->stretch = okl__min(
        s->p->depth, okl__whole_blocks(s, okl__max(ROWS_BYTES / rows / s->size & -PIECE, PIECE)));
    int64_t most = okl__min(TILE_BYTES, SUMS_BYTES / rows) / s->size;
    if (s->sources[1].deep && threads > 1)
        most = okl__min(most, okl__ceil_div(okl__extent(s->p, OKL_ACROSS) * okl__batches(s->p),
                                            TILES_OF_A_THREAD * threads));
    okl__choose_tiles(s, (int64_t[]){most, rows}, (int64_t[]){OKL_GRAIN, rows}, threads);
    s->sums_pitch = okl__padded(s, s->tile[0]);
    s->room.sums = rows * s->sums_pitch;
    s->room.rows = rows * okl__padded(s, s->stretch);
    for (int n = 1; n <= s->planes; n++)
        if (unpacks_into_sums(s, &s->sources[n]))
            s->room.columns = s->room.rows, s->room.kept = OKL_UNPACK_ROOM / s->size;
    s->room.spare = OKL_PASS_DEPTH * okl__padded(s, PIECE) + (s->room.kept ? s->room.sums : 0);
}
