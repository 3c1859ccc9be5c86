/* Reads a factor that is one read with evenly stepping subscripts, as in a convolution or an
 * einsum. A line is a few stretches, each along one axis of the frame, and all lines are cut alike.
 */
#include "panels.h"
#include "subscripts.h"

#include <string.h>

enum { MOST_STRETCHES = 64 };

typedef struct {
    int first, end;                    /* in the line */
    uint64_t sums[1 + OKL_MOST_TESTS]; /* at its first element, less what the line itself adds */
} stretch;

typedef struct {
    const okl_source *source;
    okl_dtype dtype;
    const char *memory;
    int64_t element, sum;               /* their bytes */
    uint64_t steps[1 + OKL_MOST_TESTS]; /* along a stretch */
    int count;
    stretch all[MOST_STRETCHES];
} cutting;

/* What a walk's axes add to each of the read's sums. */
static void add_up(const okl_even_read *read, const okl_walk *walk, const int64_t *at,
                   uint64_t *sums) {
    for (int i = 0; i < walk->count; i++)
        for (int k = 0; k < read->count; k++)
            sums[k] += (uint64_t)read->slopes[k][walk->axes[i]] * (uint64_t)at[walk->axes[i]];
}

static void copy(const cutting *c, char *line, int first, int end, uint64_t offset) {
    if (first < end)
        okl__make_sums(c->source->p, c->dtype, line + first * c->sum,
                       c->memory + (int64_t)offset * c->element, end - first, (int64_t)c->steps[0]);
}

/* Stretches that follow on in memory are copied as one, and the gaps between them cleared after. */
static void read_line(const cutting *c, const uint64_t *sums, char *line) {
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

static void read_lines(const okl_source *source, int64_t x, int64_t z, const okl_lines *lines) {
    const okl_problem *p = source->p;
    const okl_even_read *read = &source->even;
    const okl_walk *along = source->deep ? &source->depth : &source->own;
    const okl_walk *between = source->deep ? &source->own : &source->depth;
    const int tensor = p->factors[source->factor].tensor, rank = p->job->facts.frame.rank;
    cutting c;
    c.source = source, c.dtype = okl__factor_dtype(p, source->factor);
    c.memory = p->job->facts.placed[tensor]->data;
    c.element = okl__size(p->job, tensor);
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
    for (int n = 0; n < lines->length;) {
        for (c.count = 0; c.count < MOST_STRETCHES && n < lines->length; n = c.all[c.count++].end) {
            const int length = okl__steps_left(source, along, at, lines->length - n);
            c.all[c.count] = (stretch){n, n + length, {0}};
            add_up(read, along, at, c.all[c.count].sums);
            okl__advance(source, along, at, length);
        }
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

/* Adds what the study found of each subscript to `sums`: its slope, or else its value. */
static bool gather(const okl_study *study, const okl_site *site, const int *tests, bool slopes,
                   int64_t *sums) {
    const okl_tensor *t = study->terms.job->facts.placed[site->tensor];
    uint64_t offset = 0;
    for (int d = 0; d < t->rank; d++) {
        const okl_known *known = okl__known(&study->terms, site->axes[d].term);
        if (slopes ? !known->steady[0] : known->low != known->high) return false;
        const int64_t found = slopes ? known->slope[0] : (int64_t)known->low;
        offset += (uint64_t)found * (uint64_t)t->strides[d];
        if (tests[d]) sums[tests[d]] = found;
    }
    sums[0] = (int64_t)(offset + (slopes ? 0 : (uint64_t)t->offset));
    return true;
}

bool okl__open_even_read(okl_source *source) {
    const okl_job *job = source->p->job;
    const okl_factor_code *code = okl__factor_code(source->p, source->factor);
    if (code->read < 0) return false;
    const okl_site *site = &job->step->window->sites[code->read];
    const okl_tensor *t = job->facts.placed[site->tensor];
    if (job->facts.dtypes[site->tensor] == OKL_I32_AS_I64) return false;
    okl_even_read *read = &source->even;
    int tests[OKL_MAX_RANK] = {0};
    okl_study study;
    okl__study_factors(job, -1, 1, &study);
    read->count = 1;
    for (int d = 0; d < t->rank; d++) {
        const okl_known *known = okl__known(&study.terms, site->axes[d].term);
        if (!(known->low > -0x1p52 && known->high < 0x1p52)) return false;
        if (okl__stays_inside(&study, site, d)) continue;
        if (read->count > OKL_MOST_TESTS) return false;
        read->sizes[tests[d] = read->count++] = t->shape[d];
    }
    for (int d = 0; d < job->facts.frame.rank; d++) {
        int64_t slopes[1 + OKL_MOST_TESTS] = {0};
        if (job->facts.frame.shape[d] > 1) {
            okl__study_factors(job, d, 1, &study);
            if (!gather(&study, site, tests, true, slopes)) return false;
        }
        for (int k = 0; k < read->count; k++) read->slopes[k][d] = slopes[k];
    }
    okl__study_factors(job, OKL_AT_ORIGIN, 1, &study);
    source->read = read_lines;
    return gather(&study, site, tests, false, read->origins);
}
