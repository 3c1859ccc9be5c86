#include "tile.h"

enum { A = 0, B = 1, LINE = 128, MOST_ENTRY = 0xFFFF, WIDTH = 8 };

static bool add_axis(okl_placement *t, okl_tile_list *to, const okl_axis *axis) {
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a run has an axis */
    if (axis->size == 1) return true;
    if (t->axis_count == OKL_TILED_AXES) return false;
    if (to->rank++ == 0) to->first = t->axis_count;
    to->count *= axis->size;
    t->axes[t->axis_count++] = *axis;
    return true;
}

/* In whole lines, within which chunks are swizzled. */
static int64_t reserve(okl_placement *t, int64_t bytes) {
    const int64_t start = t->shared_bytes;
    t->shared_bytes += okl__round_up(bytes, LINE);
    return start;
}

/* `size` steps of `factor` along an axis of the layout, with the inputs' steps in bytes. */
static okl_axis axis_of(const okl_placement *t, int d, int64_t size, int64_t factor) {
    okl_axis axis;
    axis.size = size;
    axis.bounds[A] = d == t->tile.x_rank - 1 ? factor : 0;
    axis.bounds[B] = d == t->tile.b ? factor : 0;
    for (int i = 0; i < t->layout->count; i++) {
        const int64_t bytes = i < t->job->out_count ? 1 : okl__size(t->job, i);
        axis.steps[i] = t->layout->axes[d].strides[i] * factor * bytes;
    }
    return axis;
}

/* Tiles that share sectors should run at about the same time. So next comes the axis on which some
 * tensor's shortest pieces go on, and go on in the fewest tiles. The outputs matter most. */
static int next_axis(const okl_placement *t, const int64_t *counts, uint32_t left) {
    int next = __builtin_ctz(left);
    double least = 0;
    for (int i = 0; i < t->job->tensor_count; i++) {
        for (int d = 0; d < t->layout->rank; d++) {
            const int64_t piece =
                okl__abs(t->layout->axes[d].strides[i]) * t->tile.sizes[d] * okl__size(t->job, i);
            const double distance =
                (double)piece * (double)counts[d] * (i < t->job->out_count ? 1 : 4);
            if (okl__has(left, d) && piece && (least == 0 || distance < least))
                least = distance, next = d;
        }
    }
    return next;
}

static bool list_tiles(okl_placement *t) {
    int64_t counts[OKL_MAX_RANK];
    uint32_t left = 0;
    for (int d = 0; d < t->layout->rank; d++) {
        const int64_t halo = d == t->tile.x_rank - 1 ? t->tile.halo : 0;
        counts[d] = okl__ceil_div(t->layout->axes[d].size + halo, t->tile.sizes[d]);
        left |= (uint32_t)(counts[d] > 1) << d;
    }
    while (left) {
        const int d = next_axis(t, counts, left);
        const okl_axis axis = axis_of(t, d, counts[d], t->tile.sizes[d]);
        if (!add_axis(t, &t->tiles, &axis)) return false;
        left &= ~(1U << d);
    }
    return true;
}

/* Finds the axes of the box that make up a row of an input, and returns them as a mask. */
static uint32_t find_row(okl_placement *t, const okl_axis *box, int operand) {
    okl_tile_input *in = &t->inputs[operand];
    uint32_t row = 0;
    in->bytes = okl__size(t->job, operand);
    for (bool whole = true; whole;) {
        int next = -1;
        for (int d = 0; d < t->layout->rank; d++) {
            const int64_t step = okl__abs(box[d].steps[operand]);
            if (step && box[d].size > 1 && !okl__has(row, d) &&
                (next < 0 || step < okl__abs(box[next].steps[operand])))
                next = d;
        }
        if (next < 0 || !okl__is_near(box[next].steps[operand], in->bytes)) break;
        const int64_t step = box[next].steps[operand];
        /* The end of the frame cuts off the end of a row, so no other axis may follow A or B. */
        whole =
            box[next].size == t->layout->axes[next].size && !(box[next].bounds[A] && t->tile.halo);
        for (int k = A; k <= B; k++) in->cuts[k] = !whole && box[next].bounds[k] ? step : 0;
        in->bytes += (box[next].size - 1) * okl__abs(step);
        in->lowest += (box[next].size - 1) * okl__min(step, 0);
        row |= 1U << next;
    }
    return row;
}

/* The most bytes by which a row of an input can start past a chunk. */
static int64_t find_slack(okl_placement *t, const okl_axis *box, int operand, uint32_t row) {
    const int size = okl__size(t->job, operand);
    int64_t bits = OKL_SECTOR;
    for (int d = 0; d < t->layout->rank; d++)
        if (!okl__has(row, d) && box[d].size > 1) bits |= box[d].steps[operand];
    for (int d = 0; d < t->tiles.rank; d++) bits |= t->axes[t->tiles.first + d].steps[operand];
    const int64_t start = okl__phase(t->job, t->layout, operand, OKL_SECTOR / size) * size +
                          t->inputs[operand].lowest -
                          t->tile.halo * box[t->tile.x_rank - 1].steps[operand];
    t->aligned[operand] = (bits | start) % OKL_SECTOR == 0;
    const int64_t alignment = okl__min(bits & -bits, OKL_CHUNK);
    return OKL_CHUNK - alignment + (start & (alignment - 1));
}

/* Turns an input's steps in `box` into those in local memory. They stay the same modulo 16, so
 * that chunks are aligned on both sides. */
static bool place_input(okl_placement *t, okl_axis *box, int operand) {
    okl_tile_input *in = &t->inputs[operand];
    const uint32_t row = find_row(t, box, operand);
    const int64_t slack = find_slack(t, box, operand, row);
    int64_t extent = in->bytes;
    in->chunks = okl__ceil_div(in->bytes + slack, OKL_CHUNK);
    for (int d = 0; d < t->layout->rank; d++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the box has every axis */
        const int64_t step = box[d].steps[operand];
        if (okl__has(row, d) || step == 0 || box[d].size == 1) continue;
        const int64_t pitch = extent + slack + ((step - extent - slack) & (OKL_CHUNK - 1));
        const okl_axis rows = {box[d].size, {step, pitch}, {box[d].bounds[A], box[d].bounds[B]}};
        extent += (box[d].size - 1) * pitch;
        if (extent > INT32_MAX || !add_axis(t, &in->rows, &rows)) return false;
        in->by_a |= box[d].bounds[A];
        box[d].steps[operand] = pitch;
    }
    const int64_t before = okl__round_up(-in->lowest, OKL_CHUNK);
    in->place = reserve(t, before + in->lowest + extent + OKL_CHUNK) + before;
    in->rows.table = reserve(t, in->rows.count * OKL_CHUNK);
    return true;
}

static bool list_runs(okl_placement *t, const okl_axis *box) {
    const int a = t->tile.x_rank - 1;
    okl_axis run = box[a], runs = box[a];
    run.size = t->tile.run + t->tile.halo;
    runs.size = t->tile.runs;
    runs.bounds[A] = t->tile.run;
    for (int i = 0; i < t->layout->count; i++) runs.steps[i] *= t->tile.run;
    bool fits = true;
    for (int d = 0; d <= a; d++) fits = fits && add_axis(t, &t->x, d == a ? &run : &box[d]);
    /* Runs that are neighbours in a warp should be neighbours in the inputs, so A comes last. */
    for (int d = a + 1; d < t->layout->rank; d++) fits = fits && add_axis(t, &t->y, &box[d]);
    return fits && add_axis(t, &t->y, &runs);
}

/* Finds the bias of an operand's x table; false if the entries would not fit. */
static bool fit_entries(okl_placement *t, int operand) {
    int64_t span = 0;
    for (const okl_axis *axis = t->axes + t->x.first; axis < t->axes + t->x.first + t->x.rank;
         axis++) {
        const int64_t far = (axis->size - 1) * axis->steps[operand];
        t->inputs[operand].bias -= okl__min(far, 0);
        span += okl__abs(far);
    }
    t->inputs[operand].varies = span > 0;
    return span <= MOST_ENTRY;
}

/* How many vectors cover any run, from the start of the sector that holds its first element. */
static void count_vectors(okl_placement *t) {
    const int64_t sector = OKL_SECTOR / okl__size(t->job, 0);
    const int64_t length = t->tile.run * t->tile.x_per_a;
    int64_t bits = okl__phase(t->job, t->layout, 0, (int)sector) | sector;
    for (int d = 0; d < t->tiles.rank; d++) bits |= t->axes[t->tiles.first + d].steps[0];
    for (int d = 0; d < t->y.rank; d++) bits |= t->axes[t->y.first + d].steps[0];
    const int64_t reach =
        t->tile.halo ? okl__round_up(length, sector) : length + sector - (bits & -bits);
    const int64_t vectors = okl__ceil_div(reach, t->vector), pair = sector / t->vector;
    t->turns = okl__ceil_div(vectors, okl__max(WIDTH, pair));
    t->width = okl__round_up(okl__ceil_div(vectors, t->turns), pair);
    t->entries = okl__round_up(sector + t->turns * t->width * t->vector, OKL_CHUNK);
    t->splits = !t->tile.halo && (bits | length) % sector;
    t->ragged =
        (bits | length | t->layout->axes[t->tile.x_rank - 1].size * t->tile.x_per_a) % t->vector;
}

bool okl__place_tile(okl_placement *t) {
    const okl_layout *layout = t->layout;
    t->axis_count = 0;
    t->shared_bytes = 0;
    t->tiles = t->x = t->y = (okl_tile_list){.count = 1};
    okl_axis box[OKL_MAX_RANK];
    for (int d = 0; d < layout->rank; d++)
        box[d] = axis_of(t, d, t->tile.sizes[d] + (d == t->tile.x_rank - 1 ? t->tile.halo : 0), 1);
    if (!list_tiles(t)) return false;
    const uint32_t sources = layout->used >> t->job->out_count << t->job->out_count;
    for (int i = 0; i < layout->count; i++) {
        t->inputs[i] = (okl_tile_input){.rows.count = 1};
        if (okl__has(sources, i) && i < t->job->tensor_count && !place_input(t, box, i))
            return false;
    }
    if (!list_runs(t, box)) return false;
    for (int i = 0; i < layout->count; i++)
        if (okl__has(sources, i) && !fit_entries(t, i)) return false;
    count_vectors(t);
    t->x.table = reserve(t, __builtin_popcount(sources) * t->entries * 2);
    t->y.table = reserve(t, t->y.count * (layout->count + 2) * 4);
    return true;
}
