#include "tile.h"

enum { LONGEST_RUN = 1024 }; /* elements; each has an entry in a table */

/* The fewest steps of `bytes` that add up to whole sectors. */
static int64_t steps_per_sector(int64_t bytes) {
    return OKL_SECTOR / okl__min(bytes & -bytes, OKL_SECTOR);
}

/* About `wanted` steps of `bytes`, such that an axis of `size` falls into even pieces. */
static int64_t piece_of(int64_t size, int64_t wanted, int64_t bytes) {
    const int64_t pieces = okl__max(1, (size + wanted / 2) / wanted);
    const int64_t even = pieces >= 8 ? wanted : okl__ceil_div(size, pieces);
    const int64_t unit = steps_per_sector(bytes);
    return okl__min(size, unit <= even ? okl__round_up(even, unit) : even);
}

/* Widens the tile along an operand's fastest axes, until its runs have about `wanted` bytes. */
static void grow(const okl_layout *layout, int operand, int size, int64_t wanted, int64_t *sizes) {
    uint32_t taken = 0;
    for (int64_t bytes = size; 3 * bytes <= 2 * wanted;) {
        int next = -1;
        int64_t step = INT64_MAX;
        for (int d = 0; d < layout->rank; d++) {
            const int64_t own = okl__abs(layout->axes[d].strides[operand]) * size;
            if (own && own < step && !okl__has(taken, d)) step = own, next = d;
        }
        if (next < 0 || !okl__is_near(step, bytes)) return;
        const int64_t whole = layout->axes[next].size;
        sizes[next] = okl__max(sizes[next], piece_of(whole, okl__ceil_div(wanted, step), step));
        if (sizes[next] < whole) return;
        bytes += (whole - 1) * step;
        taken |= 1U << next;
    }
}

/* A few more runs than the `fewest` are worth having if they divide a whole axis: an input's rows
 * can then go on past it. */
static int64_t even_runs(int64_t size, int64_t fewest) {
    for (int64_t runs = fewest; runs <= 4 * fewest; runs++)
        if (size % runs == 0) return runs;
    return fewest;
}

/* Takes the axes of a run, and cuts the last into several runs if that would be too long. */
static void take_run(okl_tile *tile, const okl_layout *layout, int size) {
    int64_t length = 1;
    for (int d = 0; d < layout->rank && tile->sizes[d] > 1; d++) {
        if (layout->axes[d].strides[0] != length || 2 * length > LONGEST_RUN) return;
        const bool whole = tile->sizes[d] == layout->axes[d].size;
        const int64_t fewest = okl__ceil_div(tile->sizes[d], LONGEST_RUN / length);
        const int64_t runs = whole ? even_runs(tile->sizes[d], fewest) : fewest;
        const int64_t run = okl__ceil_div(tile->sizes[d], runs);
        const int64_t unit = steps_per_sector(length * size);
        tile->x_rank = d + 1;
        tile->x_per_a = length;
        tile->runs = runs;
        tile->run = runs > 1 && unit <= run && !whole ? okl__round_up(run, unit) : run;
        tile->sizes[d] = tile->run * runs;
        if (tile->run != layout->axes[d].size) return;
        length *= tile->run;
    }
}

/* A halo is worth having if tiles would share sectors, and it is small beside the tile. */
static void add_halo(okl_tile *tile, const okl_job *job, const okl_layout *layout) {
    const int a = tile->x_rank - 1, sector = OKL_SECTOR / okl__size(job, 0);
    const int64_t size = layout->axes[a].size;
    int64_t bits = okl__phase(job, layout, 0, sector) | tile->run * tile->x_per_a;
    for (int d = a + 1; d < layout->rank; d++) bits |= layout->axes[d].strides[0];
    const int64_t alignment = okl__min(bits & -bits, sector);
    const int64_t halo = okl__ceil_div(sector - alignment, tile->x_per_a);
    const int64_t share = halo * tile->x_per_a <= 2 * (int64_t)sector ? 3 : 8;
    if (tile->sizes[a] >= size || halo == 0 || share * halo > tile->sizes[a]) return;
    tile->halo = halo;
    /* Moving the runs back leaves elements at the end, which should not need a tile to themselves.
     * Longer runs must start as well aligned as the halo assumes. */
    const int64_t pieces = okl__ceil_div(size, tile->sizes[a]) * tile->runs;
    if (pieces * tile->run >= size + halo || pieces >= 8 * tile->runs) return;
    const int64_t unit = steps_per_sector(tile->x_per_a * okl__size(job, 0));
    const int64_t least = alignment / okl__min(tile->x_per_a & -tile->x_per_a, alignment);
    tile->run = okl__round_up(okl__ceil_div(size + halo, pieces), tile->run % unit ? least : unit);
    tile->sizes[a] = tile->run * tile->runs;
}

/* Past the run, the tile's size on an axis must divide the layout's, but for B: the one that would
 * shrink the most. */
static void choose_b(okl_tile *tile, const okl_layout *layout) {
    int64_t b_size = 1, b_shrunk = 1;
    for (int d = tile->x_rank; d < layout->rank; d++) {
        const int64_t size = tile->sizes[d];
        while (layout->axes[d].size % tile->sizes[d]) tile->sizes[d]--;
        if (tile->sizes[d] < size && size * b_shrunk >= b_size * tile->sizes[d])
            tile->b = d, b_size = size, b_shrunk = tile->sizes[d];
    }
    if (tile->b >= 0) tile->sizes[tile->b] = b_size;
}

bool okl__choose_tile(const okl_job *job, const okl_layout *layout, int64_t write_bytes,
                      int64_t read_bytes, okl_tile *tile) {
    *tile = (okl_tile){.b = -1, .count = 1};
    for (int d = 0; d < layout->rank; d++) tile->sizes[d] = 1;
    grow(layout, 0, okl__size(job, 0), write_bytes, tile->sizes);
    for (int i = job->out_count; i < job->tensor_count; i++)
        grow(layout, i, okl__size(job, i), read_bytes, tile->sizes);
    take_run(tile, layout, okl__size(job, 0));
    if (tile->x_rank == 0) return false;
    add_halo(tile, job, layout);
    choose_b(tile, layout);
    for (int d = 0; d < layout->rank; d++) tile->count *= tile->sizes[d];
    return true;
}
