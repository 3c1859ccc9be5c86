/* With few rows, memory sets the pace. Only the rows are packed: the matrix is read once, in a few
 * long streams, and where it can be straight into registers. */
#include "sweep.h"

#include <string.h>

enum {
    ROWS_BYTES = 256 << 10, /* that are packed at a time */
    SUMS_BYTES = 64 << 10,
    TILE_BYTES = 16 << 10,
    TILES_OF_A_THREAD = 4,
    PIECE = 1024, /* of a line that has to be packed */
};

static void pack_rows(okl_tile *t, int64_t z, int depth) {
    const okl_sweep *s = t->sweep;
    const okl_source *source = &t->sources[0];
    const void *from = okl__source_at(source, 0, z);
    const int64_t pitch = okl__padded(s, s->stretch);
    if (from == t->rows_from && s->stretch == s->p->depth) return;
    t->rows_from = from;
    if (source->deep) {
        okl__pack(source, 0, z,
                  (okl_lines){t->packed_rows, NULL, depth, t->rows, depth, pitch, 0, 0});
        return;
    }
    const int most = PIECE / t->rows;
    for (int n = 0; n < depth; n += most) {
        const int count = (int)okl__min(most, depth - n);
        okl__pack(source, 0, z + n,
                  (okl_lines){t->spare, NULL, t->rows, count, t->rows, t->rows, 0, 0});
        okl__turn(&(okl_lines){t->packed_rows + (int64_t)n * s->size, t->spare, t->rows, count,
                               t->rows, pitch, t->rows, 0},
                  s->size);
    }
}

/* Runs a kernel on all the rows. */
static void by_rows(const okl_tile *t, okl_strip_fn *const *kernels, okl_strip strip) {
    for (int left = t->rows; left; left -= strip.height) {
        strip.height = left == OKL_THIN_ROWS + 1 ? 2 : (int)okl__min(left, OKL_THIN_ROWS);
        kernels[strip.height - 1](&strip);
        strip.rows = (const char *)strip.rows + strip.height * strip.row_pitch * t->sweep->size;
        strip.sums = (char *)strip.sums + strip.height * strip.sums_pitch * t->sweep->size;
    }
}

/* For the sums from column `x` on, and the packed rows from `z` on. */
static okl_strip strip_at(const okl_tile *t, int64_t x, int64_t z) {
    const okl_sweep *s = t->sweep;
    return (okl_strip){.rows = t->packed_rows + z * s->size,
                       .sums = t->sums + x * s->size,
                       .row_pitch = okl__padded(s, s->stretch),
                       .sums_pitch = s->sums_pitch};
}

static void add_dots_in_place(okl_tile *t, int64_t z, int depth) {
    const okl_source *source = &t->sources[1];
    const int apart = t->columns / OKL_DOT_COLUMNS;
    for (int x = 0, width; x < t->columns; x += width) {
        if (x == apart) x *= OKL_DOT_COLUMNS;
        if (x == t->columns) break;
        okl_strip strip = strip_at(t, x, 0);
        strip.columns = okl__source_at(source, x, z);
        strip.column_pitch = source->pitch;
        strip.depth = depth;
        strip.apart = x < apart ? apart : 0;
        /* Further rows have to find the columns in a cache. */
        strip.width = width = x < apart && t->rows <= OKL_THIN_ROWS ? apart : 1;
        by_rows(t, source->kernels->dots, strip);
    }
}

static void add_packed_dots(okl_tile *t, int64_t z, int depth) {
    const okl_sweep *s = t->sweep;
    for (int x = 0, count; x < t->columns; x += count) {
        count = t->columns - x < OKL_DOT_COLUMNS ? 1 : OKL_DOT_COLUMNS;
        for (int n = 0; n < depth; n += PIECE) {
            okl_strip strip = strip_at(t, x, n);
            strip.columns = t->spare;
            strip.column_pitch = okl__padded(s, PIECE);
            strip.depth = (int)okl__min(PIECE, depth - n);
            strip.apart = count > 1;
            strip.width = 1;
            okl__pack(
                &t->sources[1], x, z + n,
                (okl_lines){t->spare, NULL, strip.depth, count, PIECE, strip.column_pitch, 0, 0});
            by_rows(t, okl__matrix_kernels(s->sum)->dots, strip);
        }
    }
}

static void add_passes(okl_tile *t, int64_t z, int depth) {
    const okl_sweep *s = t->sweep;
    const okl_source *source = &t->sources[1];
    const int in_place = source->kernels ? t->columns & -OKL_GRAIN : 0;
    const int most = t->rows <= OKL_THIN_ROWS && source->kernels ? t->columns : PIECE;
    for (int n = 0; n < depth; n += OKL_PASS_DEPTH)
        for (int x = 0, width; x < t->columns; x += width) {
            okl_strip strip = strip_at(t, x, n);
            width = (int)okl__min(most, (x < in_place ? in_place : t->columns) - x);
            strip.width = (int)okl__round_up(width, OKL_GRAIN);
            strip.depth = (int)okl__min(OKL_PASS_DEPTH, depth - n);
            if (x < in_place) {
                strip.columns = okl__source_at(source, x, z + n);
                strip.column_pitch = source->pitch;
                by_rows(t, source->kernels->pass, strip);
                continue;
            }
            strip.columns = t->spare;
            strip.column_pitch = okl__padded(s, strip.width);
            if (width < strip.width)
                memset(t->spare, 0, (size_t)(strip.depth * strip.column_pitch * s->size));
            okl__pack(
                source, x, z + n,
                (okl_lines){t->spare, NULL, width, strip.depth, width, strip.column_pitch, 0, 0});
            by_rows(t, okl__matrix_kernels(s->sum)->pass, strip);
        }
}

static void run_tile(okl_tile *t) {
    const okl_sweep *s = t->sweep;
    memset(t->sums, 0, (size_t)(s->room.sums * s->size));
    for (int64_t z = 0; z < s->p->depth; z += s->stretch) {
        const int depth = (int)okl__min(s->stretch, s->p->depth - z);
        pack_rows(t, z, depth);
        if (!t->sources[1].deep)
            add_passes(t, z, depth);
        else if (t->sources[1].kernels)
            add_dots_in_place(t, z, depth);
        else
            add_packed_dots(t, z, depth);
    }
    okl__finish(t, t->sums, 0, 0, t->columns, t->rows);
}

void okl__plan_few_rows(okl_sweep *s, int64_t threads) {
    const int64_t rows = okl__extent(s->p, OKL_DOWN);
    s->run = run_tile;
    s->stretch = okl__min(s->p->depth, okl__max(ROWS_BYTES / rows / s->size & -PIECE, PIECE));
    int64_t most = okl__min(TILE_BYTES, SUMS_BYTES / rows) / s->size;
    if (okl__is_deep(s->p, 1) && threads > 1)
        most = okl__min(most, okl__ceil_div(okl__extent(s->p, OKL_ACROSS) * okl__batches(s->p),
                                            TILES_OF_A_THREAD * threads));
    okl__choose_tiles(s, (int64_t[]){most, rows}, (int64_t[]){OKL_GRAIN, rows}, threads);
    s->sums_pitch = okl__padded(s, s->tile[0]);
    s->room.sums = rows * s->sums_pitch;
    s->room.rows = rows * okl__padded(s, s->stretch);
    s->room.spare = OKL_PASS_DEPTH * okl__padded(s, PIECE);
}
