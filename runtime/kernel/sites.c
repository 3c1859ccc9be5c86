/* Works out how the subscripts of each site change over a thread's tile. */
#include "sites.h"

#include "terms.h"

#include <math.h>
#include <string.h>

enum { MOST_SLOPE = 7 };

typedef struct {
    const okl_job *job;
    const okl_layout *layout;
    const okl_hand *hand;
    okl_terms terms;
} analysis;

static okl_known of_slot(const void *asker, int slot) {
    const analysis *all = asker;
    const okl_layout *layout = all->layout;
    if (slot >= layout->count) return okl__unknown; /* a row's total */
    const bool is_index = slot >= all->job->tensor_count && okl__has(layout->used, slot);
    const int axes[] = {0, all->hand->row_axis};
    okl_known f = okl__unknown;
    for (int k = 0; k < 2; k++) {
        f.slope[k] = all->hand->lanes[k] > 1 ? layout->axes[axes[k]].strides[slot] : 0;
        f.steady[k] = is_index || !f.slope[k];
    }
    if (!is_index) return f;
    uint64_t bits = all->hand->ragged && layout->axes[0].strides[slot];
    for (int d = 0; d < layout->rank; d++) {
        const int lanes = d == 0 ? all->hand->lanes[0] : d == axes[1] ? all->hand->lanes[1] : 1;
        if (layout->axes[d].size > lanes || all->hand->overshoots)
            bits |= (uint64_t)(layout->axes[d].strides[slot] * lanes);
    }
    int64_t low, high;
    okl__reach(layout, slot, &low, &high);
    f.modulus = okl__modulus_of(bits);
    f.phase = (uint64_t)layout->starts[slot];
    f.low = (double)(layout->starts[slot] + low);
    f.high = (double)(layout->starts[slot] + high);
    return f;
}

const okl_window *okl__window_of(const okl_job *job) {
    static const okl_window none;
    return job->step->window ? job->step->window : &none;
}

uint32_t okl__site_slots(const okl_job *job, const okl_site *site) {
    uint32_t slots = 0;
    for (int d = 0; d < job->facts.placed[site->tensor]->rank; d++) slots |= site->axes[d].slots;
    return slots;
}

int64_t okl__loop_length(const okl_job *job, int loop) {
    const okl_window *window = job->step->window;
    const okl_term *term = &window->terms[window->counters[loop].length];
    if (term->kind == OKL_TERM_UNIFORM) return (int64_t)job->facts.uniforms[term->a];
    return term->kind == OKL_TERM_NUMBER ? term->a : INT64_MAX;
}

static okl_reach reach_of(const analysis *all, const okl_site_axis *axis, int64_t size) {
    if (size == 0 || axis->counters == UINT32_MAX) return size ? OKL_FILLED : OKL_ANYWHERE;
    const okl_known *f = okl__known(&all->terms, axis->term);
    double low = f->low + axis->least, high = f->high + axis->most;
    for (uint32_t left = axis->counters; left; left &= left - 1) {
        const double last = fmax((double)okl__loop_length(all->job, __builtin_ctz(left)) - 1, 0);
        low += axis->back * last, high += axis->ahead * last;
    }
    if (!(low > -0x1p30 && high < 0x1p30)) return OKL_FILLED;
    const okl_layout_axis *axes = all->layout->axes;
    const bool hangs_over = all->hand->overshoots || axes[0].size % all->hand->lanes[OKL_ALONG] ||
                            axes[all->hand->row_axis].size % all->hand->lanes[OKL_BETWEEN];
    return low >= 0 && high < (double)size && !hangs_over ? OKL_INSIDE : OKL_NEARBY;
}

static void find_slopes(const analysis *all, const okl_site *site, int rank, int k,
                        okl_reading *r) {
    r->steady[k] = true;
    for (int d = 0; d < rank; d++) {
        const okl_known *f = okl__known(&all->terms, site->axes[d].term);
        if (okl__is_still(f, k)) continue;
        r->steady[k] &=
            f->steady[k] && !r->slope[k] && f->slope[k] >= -MOST_SLOPE && f->slope[k] <= MOST_SLOPE;
        r->axis[k] = d, r->slope[k] = r->steady[k] ? (int)f->slope[k] : 0;
    }
}

/* The widest vector in which each element's place is a constant, and that the tile has a use for.
 */
static void find_vectors(const analysis *all, const okl_site *site, int d, okl_reading *r) {
    const okl_job *job = all->job;
    const okl_tensor *t = job->facts.placed[site->tensor];
    const okl_site_axis *axis = &site->axes[d];
    const okl_known *f = okl__known(&all->terms, axis->term);
    const uint64_t size = (uint64_t)okl__size(job, site->tensor);
    const uint64_t address = job->addresses[site->tensor] + (uint64_t)t->offset * size;
    if (axis->counters >> OKL_TUNED_LOOPS || address % size) return;
    uint64_t bits = 16 / size | address / size | (uint64_t)t->shape[d] | f->modulus;
    int64_t span = (int64_t)axis->most - axis->least + 1;
    for (int other_axis = 0; other_axis < t->rank; other_axis++)
        if (other_axis != d && t->shape[other_axis] > 1) bits |= (uint64_t)t->strides[other_axis];
    for (uint32_t left = axis->counters; left; left &= left - 1) {
        const int loop = __builtin_ctz(left), rounds = all->hand->unrolled[loop];
        if (rounds != okl__loop_length(job, loop)) bits |= (uint64_t)rounds;
        span += ((int64_t)axis->ahead - axis->back) * (rounds - 1);
    }
    for (int k = 0; k < 2; k++) {
        if (!r->steady[k]) bits |= f->steady[k] ? (uint64_t)f->slope[k] : 1;
        if (r->axis[k] == d) span += okl__abs(r->slope[k]) * (all->hand->lanes[k] - 1);
    }
    int width = (int)okl__modulus_of(bits);
    while (width > 1 && width / 2 >= span) width /= 2;
    if (width <= r->width && r->is_unit) return;
    r->is_unit = true, r->vector_axis = d;
    r->width = width, r->phase = (int)(f->phase & (uint64_t)(width - 1));
}

static okl_reading reading_of(const analysis *all, const okl_site *site) {
    const okl_tensor *t = all->job->facts.placed[site->tensor];
    okl_reading r = {OKL_INSIDE, .width = 1};
    for (int d = 0; d < t->rank; d++) {
        r.reach = (okl_reach)okl__min(r.reach, reach_of(all, &site->axes[d], t->shape[d]));
        r.is_costly |= okl__known(&all->terms, site->axes[d].term)->is_costly;
    }
    for (int k = 0; k < 2; k++) find_slopes(all, site, t->rank, k, &r);
    /* A site's option has no room for the last axis that a tensor can have. */
    for (int d = 0; d < t->rank && d < OKL_MAX_RANK - 1 && r.reach != OKL_ANYWHERE; d++)
        if (t->strides[d] == 1 && t->shape[d] > 1) find_vectors(all, site, d, &r);
    return r;
}

void okl__find_readings(const okl_job *job, const okl_layout *layout, const okl_hand *hand,
                        okl_reading *readings) {
    const okl_window *window = okl__window_of(job);
    analysis all; /* too large to clear */
    all.job = job, all.layout = layout, all.hand = hand;
    all.terms.job = job, all.terms.of_slot = of_slot, all.terms.asker = &all;
    memcpy(all.terms.lanes, hand->lanes, sizeof hand->lanes);
    okl__study_terms(&all.terms);
    for (int i = 0; i < window->site_count && i < OKL_TUNED_SITES; i++)
        readings[i] = reading_of(&all, &window->sites[i]);
}

int okl__site_option(const okl_reading *r) {
    return (int)r->reach | r->steady[0] << 2 | r->steady[1] << 3 | r->axis[0] << 4 |
           (r->slope[0] + 8) << 8 | r->axis[1] << 12 | (r->slope[1] + 8) << 16 |
           (r->vector_axis + r->is_unit) << 20 | __builtin_ctz((unsigned)r->width) << 24 |
           r->phase << 27;
}

bool okl__tune_sites(const okl_job *job, const okl_layout *along, const okl_layout *others,
                     const int64_t *starts, okl_variant *variant) {
    if (!job->step->window || (others && along->rank + others->rank > OKL_MAX_RANK)) return false;
    okl_layout layout = *along;
    memcpy(layout.starts, starts, (size_t)layout.count * sizeof *starts);
    for (int d = 0; others && d < others->rank; d++) layout.axes[layout.rank++] = others->axes[d];
    const okl_hand hand = {
        {variant->vector, 1}, .overshoots = true, .ragged = variant->flags & OKL_RAGGED};
    okl_reading readings[OKL_TUNED_SITES];
    const okl_window *window = okl__window_of(job);
    okl__find_readings(job, &layout, &hand, readings);
    bool has_vectors = false;
    for (int i = 0; i < window->site_count && i < OKL_TUNED_SITES; i++) {
        readings[i].steady[OKL_BETWEEN] = false;
        variant->sites[i] = okl__site_option(&readings[i]);
        has_vectors |= readings[i].width > 1 && readings[i].slope[OKL_ALONG];
    }
    return has_vectors;
}
