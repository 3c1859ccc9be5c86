/* Reads a factor that is one read with evenly stepping subscripts, as in a convolution or an
 * einsum. A line is a few stretches, each along one axis of the frame, and all lines are cut alike.
 */
#include "panels.h"
#include "subscripts.h"

#include <math.h>
#include <string.h>

enum { MOST_STRETCHES = 64, MOST_SLOPE = 1 << 24 };

typedef struct {
    int first, end;                    /* in the line */
    uint64_t sums[1 + OKL_MOST_TESTS]; /* at its first element, less what the line itself adds */
} stretch;

typedef struct {
    const okl_source *source;
    okl_dtype dtype;
    const okl_matrix_kernels *kernels;                           /* if they can copy a stretch */
    int64_t sum;                                                 /* its bytes */
    uint64_t steps[1 + OKL_MOST_TESTS];                          /* along a stretch */
    int64_t least[1 + OKL_MOST_TESTS], most[1 + OKL_MOST_TESTS]; /* of the subscripts in all */
    int count, joined_count;
    stretch all[MOST_STRETCHES];
    stretch joined[MOST_STRETCHES]; /* where they follow on in memory */
} cutting;

static const okl_tensor *tensor_of(const okl_source *source) {
    return source->p->job->facts.placed[source->p->factors[source->factor].tensor];
}

static const char *element_at(const okl_source *source, uint64_t offset) {
    const okl_tensor *t = tensor_of(source);
    const int64_t size = okl__size(source->p->job, source->p->factors[source->factor].tensor);
    return (const char *)t->data + (t->offset + (int64_t)offset) * size;
}

/* What a walk's axes add to each of the read's sums. */
static void add_up(const okl_even_read *read, const okl_walk *walk, const int64_t *at,
                   uint64_t *sums) {
    for (int i = 0; i < walk->count; i++)
        for (int k = 0; k < read->count; k++)
            sums[k] += (uint64_t)read->slopes[k][walk->axes[i]] * (uint64_t)at[walk->axes[i]];
}

static void copy(const cutting *c, char *line, int first, int end, uint64_t offset) {
    if (first == end) return;
    const okl_lines one = {
        line + first * c->sum, element_at(c->source, offset), end - first, 1, end - first, 0, 0, 0};
    if (c->kernels)
        c->kernels->copy(&one);
    else
        okl__make_sums(c->source->p, c->dtype, one.to, one.from, one.length, (int64_t)c->steps[0]);
}

/* Cuts as much as it can of the line from element `n` on, whose coordinates are `at`. */
static void cut(cutting *c, const okl_walk *along, int64_t *at, int n, int end) {
    const okl_even_read *read = &c->source->even;
    for (int k = 1; k < read->count; k++) c->least[k] = INT64_MAX, c->most[k] = INT64_MIN;
    for (c->count = c->joined_count = 0; c->count < MOST_STRETCHES && n < end;) {
        const int length = okl__steps_left(c->source, along, at, end - n);
        stretch *const s = &c->all[c->count++];
        *s = (stretch){n, n + length, {0}};
        add_up(read, along, at, s->sums);
        okl__advance(c->source, along, at, length);
        for (int k = 1; k < read->count; k++) {
            const int64_t first = (int64_t)s->sums[k],
                          last = first + (length - 1) * (int64_t)c->steps[k];
            c->least[k] = okl__min(c->least[k], okl__min(first, last));
            c->most[k] = okl__max(c->most[k], okl__max(first, last));
        }
        stretch *const before = c->joined_count ? &c->joined[c->joined_count - 1] : NULL;
        if (before && s->sums[0] == before->sums[0] + (uint64_t)(n - before->first) * c->steps[0])
            before->end = s->end;
        else
            c->joined[c->joined_count++] = *s;
        n = s->end;
    }
}

static bool is_inside(const cutting *c, const uint64_t *sums) {
    const okl_even_read *read = &c->source->even;
    bool is = true;
    for (int k = 1; k < read->count; k++)
        is &= sums[k] + (uint64_t)c->least[k] < (uint64_t)read->sizes[k] &&
              sums[k] + (uint64_t)c->most[k] < (uint64_t)read->sizes[k];
    return is;
}

/* Stretches that follow on in memory are copied as one, and the gaps between them cleared after. */
static void read_clipped(const cutting *c, const uint64_t *sums, char *line) {
    const okl_even_read *read = &c->source->even;
    int gaps[MOST_STRETCHES + 1][2], gap_count = 0;
    int first = c->all[0].first, end = first;
    uint64_t offset = 0;
    for (const stretch *s = c->all; s < c->all + c->count; s++) {
        int low = 0, high = s->end - s->first;
        for (int k = 1; k < read->count; k++) {
            const uint64_t start = sums[k] + s->sums[k], size = (uint64_t)read->sizes[k];
            while (low < high && start + (uint64_t)low * c->steps[k] >= size) low++;
            while (low < high && start + (uint64_t)(high - 1) * c->steps[k] >= size) high--;
        }
        if (low == high) continue;
        const uint64_t own = sums[0] + s->sums[0] + (uint64_t)low * c->steps[0];
        low += s->first;
        if (end < low) gaps[gap_count][0] = end, gaps[gap_count++][1] = low;
        if (first == end || own != offset + (uint64_t)(low - first) * c->steps[0]) {
            copy(c, line, first, end, offset);
            first = low, offset = own;
        }
        end = s->first + high;
    }
    copy(c, line, first, end, offset);
    gaps[gap_count][0] = end, gaps[gap_count++][1] = c->all[c->count - 1].end;
    for (int i = 0; i < gap_count; i++)
        if (gaps[i][0] < gaps[i][1])
            memset(line + gaps[i][0] * c->sum, 0, (size_t)((gaps[i][1] - gaps[i][0]) * c->sum));
}

static void read_line(const cutting *c, const uint64_t *sums, char *line) {
    if (!is_inside(c, sums)) {
        read_clipped(c, sums, line);
        return;
    }
    for (const stretch *s = c->joined; s < c->joined + c->joined_count; s++)
        copy(c, line, s->first, s->end, sums[0] + s->sums[0]);
}

static void read_lines(const okl_source *source, int64_t x, int64_t z, const okl_lines *lines) {
    const okl_problem *p = source->p;
    const okl_even_read *read = &source->even;
    const okl_walk *along = source->deep ? &source->depth : &source->own;
    const okl_walk *between = source->deep ? &source->own : &source->depth;
    const int rank = p->job->facts.frame.rank;
    cutting c;
    memset(c.steps, 0, sizeof c.steps);
    c.source = source, c.dtype = okl__factor_dtype(p, source->factor);
    c.sum = (int64_t)okl_dtype_size(p->job->step->product.dtype);
    int64_t at[OKL_MAX_RANK];
    okl__locate(source, x, z, at);
    uint64_t rest[1 + OKL_MOST_TESTS] = {0}, walked[1 + OKL_MOST_TESTS] = {0};
    add_up(read, along, at, walked);
    add_up(read, between, at, walked);
    for (int k = 0; k < read->count; k++) {
        c.steps[k] = along->count ? (uint64_t)read->slopes[k][along->axes[0]] : 0;
        rest[k] = (uint64_t)read->origins[k] - walked[k];
        for (int d = 0; d < rank; d++) rest[k] += (uint64_t)read->slopes[k][d] * (uint64_t)at[d];
    }
    const bool is_plain =
        c.steps[0] == 1 && okl__compute_type(c.dtype) == p->job->step->product.dtype;
    c.kernels = is_plain ? okl__matrix_kernels(c.dtype) : NULL;
    for (int n = 0; n < lines->length; n = c.all[c.count - 1].end) {
        cut(&c, along, at, n, lines->length);
        int64_t line[OKL_MAX_RANK];
        memcpy(line, at, (size_t)rank * sizeof *at);
        for (int64_t y = 0; y < lines->count; y++, okl__advance(source, between, line, 1)) {
            uint64_t sums[1 + OKL_MOST_TESTS];
            memcpy(sums, rest, sizeof sums);
            add_up(read, between, line, sums);
            read_line(&c, sums, (char *)lines->to + y * lines->to_pitch * c.sum);
        }
    }
}

/* From each of the tensor's subscripts, or from their slopes. */
static void make_sums(const okl_source *source, const int64_t *subscripts, int64_t *sums) {
    const okl_tensor *t = tensor_of(source);
    uint64_t offset = 0;
    for (int d = 0; d < t->rank; d++) {
        if (t->shape[d] > 1) offset += (uint64_t)subscripts[d] * (uint64_t)t->strides[d];
        sums[source->even.tests[d]] = subscripts[d];
    }
    sums[0] = (int64_t)offset;
}

static bool find_slopes(okl_source *source, const okl_site *site, int axis, okl_study *study) {
    const okl_problem *p = source->p;
    const int of = p->merged[axis].axis;
    const bool is_batch = of >= OKL_BATCH && of != OKL_DEPTH_AXIS;
    int64_t slopes[OKL_MAX_RANK] = {0}, sums[1 + OKL_MOST_TESTS];
    if (p->job->facts.frame.shape[axis] > OKL_MOST_LENGTH) return false;
    if (p->job->facts.frame.shape[axis] > 1 && !(is_batch && source->even.jumps)) {
        okl__study_factors(p->job, axis, 1, study);
        for (int d = 0; d < tensor_of(source)->rank; d++) {
            const okl_known *known = okl__known(&study->terms, site->axes[d].term);
            slopes[d] = known->slope[0];
            if (!known->steady[0] || slopes[d] < -MOST_SLOPE || slopes[d] > MOST_SLOPE)
                return false;
        }
    }
    make_sums(source, slopes, sums);
    for (int k = 0; k < source->even.count; k++) source->even.slopes[k][axis] = sums[k];
    return true;
}

static bool find_origins(okl_source *source, const okl_site *site, okl_study *study) {
    int64_t subscripts[OKL_MAX_RANK];
    okl__study_factors(source->p->job, OKL_AT_ORIGIN, 1, study);
    for (int d = 0; d < tensor_of(source)->rank; d++) {
        const okl_known *known = okl__known(&study->terms, site->axes[d].term);
        if (known->low != known->high || fabs(known->low) > 0x1p52) return false;
        subscripts[d] = (int64_t)known->low;
    }
    make_sums(source, subscripts, source->even.origins);
    return true;
}

bool okl__open_even_read(okl_source *source) {
    const okl_job *job = source->p->job;
    const okl_factor_code *code = okl__factor_code(source->p, source->factor);
    if (code->read < 0) return false;
    const okl_site *site = &job->step->window->sites[code->read];
    if (job->facts.dtypes[site->tensor] == OKL_I32_AS_I64) return false;
    okl_even_read *read = &source->even;
    okl_study study;
    okl__study_factors(job, -1, 1, &study);
    read->count = 1;
    for (int d = 0; d < tensor_of(source)->rank; d++) {
        read->tests[d] = okl__stays_inside(&study, site, d) ? 0 : read->count++;
        if (read->count > 1 + OKL_MOST_TESTS) return false;
        read->sizes[read->tests[d]] = tensor_of(source)->shape[d];
    }
    read->jumps = code->locate;
    for (int axis = 0; axis < job->facts.frame.rank; axis++)
        if (!find_slopes(source, site, axis, &study)) return read->jumps = false;
    source->read = read_lines;
    return read->jumps || find_origins(source, site, &study);
}

/* A batch whose lines all lie inside the tensor is often a plain matrix. */
void okl__aim_even_read(okl_source *source) {
    const okl_even_read *read = &source->even;
    const okl_walk *walks[] = {&source->own, &source->depth};
    int64_t at[OKL_MAX_RANK], subscripts[OKL_MAX_RANK], steps[2];
    source->kernels = NULL;
    if (!source->p->depth) return;
    okl__locate(source, 0, 0, at);
    for (int i = 0; i < source->own.count; i++) at[source->own.axes[i]] = 0;
    okl__factor_code(source->p, source->factor)->locate(source->lanes, at, subscripts);
    make_sums(source, subscripts, source->even.origins);
    for (int i = 0; i < 2; i++) {
        if (walks[i]->count > 1) return;
        steps[i] = walks[i]->count ? read->slopes[0][walks[i]->axes[0]] : 0;
        for (int k = 1; k < read->count; k++)
            if ((uint64_t)read->origins[k] >= (uint64_t)read->sizes[k] ||
                (walks[i]->count && read->slopes[k][walks[i]->axes[0]]))
                return;
    }
    const int64_t first = read->origins[0] + source->at[okl__own_axis(source->factor)] * steps[0];
    source->first = element_at(source, (uint64_t)first);
    okl__take_as_matrix(source, steps[0], steps[1]);
}
