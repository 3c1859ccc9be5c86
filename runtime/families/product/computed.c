/* Reads a factor by the op's own code: whole blocks in vectors, and the rest value by value. */
#include "panels.h"
#include "subscripts.h"

#include <string.h>

enum { STREAM_AHEAD = 1024, MOST_FILLED = 256 };

static const okl_factor_code *code_of(const okl_source *source) {
    return okl__factor_code(source->p, source->factor);
}

static int last_axis(const okl_source *source) {
    return source->p->job->facts.frame.rank - 1;
}

static int64_t last_extent(const okl_source *source) {
    return source->p->job->facts.frame.shape[last_axis(source)];
}

void okl__locate(const okl_source *source, int64_t x, int64_t z, int64_t *at) {
    const okl_problem *p = source->p;
    const okl_tensor *frame = &p->job->facts.frame;
    for (int d = 0; d < frame->rank; d++) {
        const int axis = p->merged[d].axis;
        at[d] = 0;
        if (frame->shape[d] == 1) continue;
        const int64_t own = axis == okl__own_axis(source->factor) ? x : 0;
        at[d] = (axis == OKL_DEPTH_AXIS ? z : source->at[axis] + own) / p->merged[d].inner %
                frame->shape[d];
    }
}

/* Values along the last axis from `at` on, which land `step` sums apart. */
static void fill(const okl_source *source, int64_t *at, int64_t count, char *to, int64_t step) {
    const okl_problem *p = source->p;
    const okl_dtype type = okl__compute_type(okl__factor_dtype(p, source->factor));
    const okl_dtype sum = p->job->step->product.dtype;
    const int64_t size = (int64_t)okl_dtype_size(sum), first = at[last_axis(source)];
    const bool is_direct = step == 1 && type == sum;
    _Alignas(64) char values[MOST_FILLED * 16];
    for (int64_t done = 0; done < count; done += MOST_FILLED) {
        void *const slots[] = {is_direct ? to + done * size : values, at};
        okl_lanes lanes = *source->lanes;
        lanes.slots = slots, lanes.count = (int)okl__min(MOST_FILLED, count - done);
        at[last_axis(source)] = first + done;
        code_of(source)->fill.run[okl__cpu_isa()](&lanes);
        for (int64_t i = 0; !is_direct && i < lanes.count; i++)
            okl__make_sums(p, type, to + (done + i) * step * size,
                           values + i * okl_dtype_size(type), 1, 0);
    }
    at[last_axis(source)] = first;
}

/* Where other folded axes go faster than the last, along which the code runs. */
static void read_crosswise(const okl_source *source, int64_t x, int64_t z, const okl_lines *lines) {
    const int64_t step = source->p->merged[last_axis(source)].inner;
    const int64_t size = (int64_t)okl_dtype_size(source->p->job->step->product.dtype);
    for (int64_t y = 0; y < lines->count; y++)
        for (int64_t phase = 0; phase < okl__min(step, lines->length); phase++)
            for (int64_t n = phase, count; n < lines->length; n += count * step) {
                int64_t at[OKL_MAX_RANK];
                okl__locate(source, x + y, z + n, at);
                count = okl__min(last_extent(source) - at[last_axis(source)],
                                 okl__ceil_div(lines->length - n, step));
                fill(source, at, count, (char *)lines->to + (y * lines->to_pitch + n) * size, step);
            }
}

/* Of `lines` lines from `at` on, over `length` values of the last axis. */
static okl_blocks blocks_at(const okl_source *source, const int64_t *at, int lines, int length) {
    return (okl_blocks){.e = source->lanes,
                        .at = at,
                        .axis = source->own.count ? source->own.axes[0] : -1,
                        .lines = lines,
                        .first = (uint32_t)(at[last_axis(source)] / source->block),
                        .count = (uint32_t)(length / source->block),
                        .ahead = STREAM_AHEAD,
                        .apart = source->apart,
                        .has_avx512 = okl__cpu_isa() == 2};
}

/* Writes what it can of the start of some lines, and returns how much that is. */
static int unpack(const okl_source *source, const int64_t *at, const okl_lines *lines) {
    if (!source->block || at[last_axis(source)] % source->block || lines->length < source->block)
        return 0;
    okl_blocks blocks = blocks_at(source, at, lines->count, lines->length);
    blocks.to = lines->to, blocks.pitch = lines->to_pitch;
    if (source->apart) blocks.ahead = source->apart * lines->count;
    return code_of(source)->unpack(&blocks) ? (int)blocks.count * source->block : 0;
}

/* Lines that step along one axis of the frame, and stay on one stretch of the last. */
static void read_patch(const okl_source *source, const int64_t *first, okl_lines lines) {
    const int64_t size = (int64_t)okl_dtype_size(source->p->job->step->product.dtype);
    const int last = last_axis(source), block = source->block;
    int64_t at[OKL_MAX_RANK];
    for (int left = lines.length, done; left; left -= done) {
        memcpy(at, first, (size_t)(last + 1) * sizeof *at);
        at[last] += lines.length - left;
        okl_lines rest = lines;
        rest.to = (char *)lines.to + (lines.length - left) * size, rest.length = left;
        if ((done = unpack(source, at, &rest))) continue;
        done = block && at[last] % block ? (int)okl__min(left, block - at[last] % block) : left;
        for (int64_t y = 0; y < lines.count; y++, okl__advance(source, &source->own, at, 1))
            fill(source, at, done, (char *)rest.to + y * lines.to_pitch * size, 1);
    }
}

static void read_lengthwise(const okl_source *source, int64_t x, int64_t z,
                            const okl_lines *lines) {
    const int64_t size = (int64_t)okl_dtype_size(source->p->job->step->product.dtype);
    okl_lines patch = *lines;
    for (int64_t y = 0; y < lines->count; y += patch.count) {
        int64_t at[OKL_MAX_RANK];
        okl__locate(source, x + y, z, at);
        patch.count = okl__steps_left(source, &source->own, at, lines->count - y);
        for (int64_t n = 0; n < lines->length; n += patch.length) {
            patch.to = (char *)lines->to + (y * lines->to_pitch + n) * size;
            patch.length =
                (int)okl__min(lines->length - n, last_extent(source) - at[last_axis(source)]);
            read_patch(source, at, patch);
            okl__advance(source, &source->depth, at, patch.length);
        }
    }
}

bool okl__unpacked_dots(const okl_source *source, int64_t x, int64_t z, int count, int depth,
                        const float *const *rows, float *sums, void *room) {
    for (int y = 0, lines; y < count; y += lines) {
        int64_t at[OKL_MAX_RANK];
        okl__locate(source, x + y, z, at);
        lines = okl__steps_left(source, &source->own, at, count - y);
        okl_blocks blocks = blocks_at(source, at, lines, depth);
        blocks.row = rows[0], blocks.plain_row = rows[1];
        blocks.room = room, blocks.to = sums + y, blocks.pitch = 1;
        if (!code_of(source)->unpack(&blocks)) return false;
    }
    return true;
}

static okl_walk walk_of(const okl_problem *p, int axis) {
    okl_walk walk = {0};
    for (int d = 0; d < p->job->facts.frame.rank; d++) {
        if (p->merged[d].axis != axis || p->job->facts.frame.shape[d] <= 1) continue;
        int i = walk.count++;
        for (; i && p->merged[walk.axes[i - 1]].inner > p->merged[d].inner; i--)
            walk.axes[i] = walk.axes[i - 1];
        walk.axes[i] = d;
    }
    return walk;
}

/* How far the largest tensor that it reads has one line from the next, or 0. */
static int64_t bytes_between_lines(const okl_source *source) {
    const okl_job *job = source->p->job;
    const okl_site *site = okl__largest_read(job, code_of(source));
    okl_study study;
    int64_t step = 0;
    if (!site || !source->own.count) return 0;
    okl__study_factors(job, source->own.axes[0], 1, &study);
    if (!okl__site_step(&study, site, &step) || step < 0 || step > OKL_MOST_LENGTH) return 0;
    return step * okl__size(job, site->tensor);
}

static bool can_unpack(const okl_source *source) {
    const okl_tensor *frame = &source->p->job->facts.frame;
#ifdef __x86_64__
    if (!okl__cpu_isa()) return false;
#endif
    for (int d = 0; d < frame->rank; d++)
        if (frame->shape[d] > OKL_MOST_LENGTH) return false;
    return code_of(source)->unpack &&
           source->p->job->step->product.dtype ==
               okl__compute_type(okl__factor_dtype(source->p, source->factor));
}

void okl__open_computed(okl_source *source) {
    source->own = walk_of(source->p, okl__own_axis(source->factor));
    source->depth = walk_of(source->p, OKL_DEPTH_AXIS);
    if (okl__open_even_read(source)) return;
    const bool is_crosswise = source->p->merged[last_axis(source)].inner > 1;
    source->deep = true;
    source->read = is_crosswise ? read_crosswise : read_lengthwise;
    if (is_crosswise || !can_unpack(source)) return;
    source->block = code_of(source)->block;
    source->apart = bytes_between_lines(source);
}
