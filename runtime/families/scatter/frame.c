/* Finds the entries, columns and places of a job. */
#include "scatter.h"

enum { SCRATCH_PER_BYTE = 3, LEAST_BUDGET = 4 << 20 };

static uint32_t carried_axes(const okl_job *job) {
    const okl_tensor *out = job->facts.placed[0];
    uint32_t axes = 0;
    for (int d = 0; d < out->rank; d++)
        axes |= (uint32_t)(out->shape[d] > 1 && out->strides[d]) << d;
    return axes;
}

static int64_t lay_out(const okl_job *job, uint32_t axes, okl_layout *layout) {
    okl__take_axes(job, job->step->walked, axes, layout);
    okl__merge_axes(layout);
    return okl__layout_count(layout);
}

/* Of the offsets that the axes of some views add up to. */
static okl_grid grid_of(const okl_tensor *const *views, int count) {
    int64_t low = 0, span = 0, gap = 0;
    for (int i = 0; i < count; i++) {
        for (int d = 0; d < views[i]->rank; d++) {
            if (views[i]->shape[d] < 2) continue;
            const int64_t far = (views[i]->shape[d] - 1) * views[i]->strides[d];
            low += okl__min(far, 0), span += okl__abs(far);
            for (int64_t step = okl__abs(views[i]->strides[d]), rest; step; gap = step, step = rest)
                rest = gap % step;
        }
    }
    if (!gap) return (okl_grid){.count = 1, .inverse = 1};
    const int shift = __builtin_ctzll((uint64_t)gap);
    const uint64_t odd = (uint64_t)gap >> shift;
    uint64_t inverse = odd; /* each of Newton's steps doubles the bits that are right */
    while (odd * inverse != 1) inverse *= 2 - odd * inverse;
    return (okl_grid){span / gap + 1, low, gap, shift, (int64_t)inverse};
}

void okl__find_scatter(const okl_job *job, okl_scatter *s) {
    const uint32_t carried = carried_axes(job);
    s->job = job;
    s->writes = lay_out(job, OKL_ALL_AXES, &s->frame);
    s->width = 1;
    for (int d = 0; carried >> d; d++)
        s->width *= okl__has(carried, d) ? job->facts.frame.shape[d] : 1;
    s->entry_count = s->writes / s->width;
    s->places = grid_of(job->facts.placed + 1, 1);
    s->cells = grid_of(job->facts.placed, 2);
    s->general = false;
    s->wide = okl__max(s->writes, s->cells.count * s->cells.gap) > OKL_MOST_IN_32_BITS;
    for (int i = job->out_count; i < job->tensor_count; i++)
        s->wide |= okl__span(&s->frame, i) > OKL_MOST_IN_32_BITS;
}

void okl__split_frame(okl_scatter *s) {
    const uint32_t carried = carried_axes(s->job);
    lay_out(s->job, ~carried, &s->entries);
    lay_out(s->job, carried, &s->columns);
}

int64_t okl__scatter_budget(const okl_scatter *s) {
    int64_t bytes = 0;
    for (int i = 2; i < s->job->tensor_count; i++) {
        const okl_tensor *t = s->job->facts.placed[i];
        int64_t own = okl__size(s->job, i);
        for (int d = 0; d < t->rank; d++) own *= t->strides[d] ? t->shape[d] : 1;
        bytes += okl__min(own, (int64_t)t->bytes);
    }
    return okl__max(SCRATCH_PER_BYTE * bytes, LEAST_BUDGET);
}

/* A key and a number in the batch share 64 bits. */
static int64_t largest_batch(const okl_grid *grid) {
    const int bits = (int)okl__min(64 - okl__bit_length(grid->count), 31);
    return okl__min(INT64_C(1) << bits, OKL_MOST_IN_32_BITS);
}

bool okl__can_sort(const okl_scatter *s) {
    return !okl__rounds_sums(s->job) || s->entry_count <= largest_batch(&s->places);
}

int64_t okl__batch(const okl_scatter *s, int64_t wanted) {
    if (okl__rounds_sums(s->job)) return s->entry_count;
    const int64_t most = okl__min(wanted, largest_batch(&s->places));
    return okl__ceil_div(s->entry_count, okl__ceil_div(s->entry_count, most));
}
