/* Works out how the subscripts of each site change over a thread's tile. */
#include "sites.h"

#include <math.h>
#include <string.h>

enum { MOST_TERMS = 192, MOST_SLOPE = 7, MOST_MODULUS = 1 << 12 };

/* What is known of an integer, in every thread. Arithmetic wraps, and so do slopes and phases. */
typedef struct {
    bool steady[2];
    int64_t slope[2];
    uint64_t modulus, phase; /* at the tile's first element; the modulus is a power of two */
    double low, high;
    bool is_fixed;
    bool is_costly; /* it takes a division by more than a constant for each element of a row */
    int64_t value;
} fact;

typedef struct {
    const okl_job *job;
    const okl_layout *layout;
    const okl_hand *hand;
    fact facts[MOST_TERMS];
} analysis;

static const fact unknown = {.modulus = 1, .low = -INFINITY, .high = INFINITY};

static uint64_t lowest_bit(uint64_t bits) {
    bits |= MOST_MODULUS;
    return bits & -bits;
}

static bool is_bounded(const fact *f) {
    return f->low > -0x1p61 && f->high < 0x1p61;
}

static bool is_still(const fact *f, int k) {
    return f->steady[k] && f->slope[k] == 0;
}

static fact fixed(int64_t value) {
    return (fact){{true, true},  {0, 0},        MOST_MODULUS, (uint64_t)value,
                  (double)value, (double)value, true,         .value = value};
}

/* Any function of two integers. */
static fact other(const fact *a, const fact *b) {
    fact f = unknown;
    for (int k = 0; k < 2; k++) f.steady[k] = is_still(a, k) && is_still(b, k);
    return f;
}

static fact of_slot(const analysis *all, int slot) {
    const okl_layout *layout = all->layout;
    if (slot >= layout->count) return unknown; /* a row's total */
    const bool is_index = slot >= all->job->tensor_count && okl__has(layout->used, slot);
    const int axes[] = {0, all->hand->row_axis};
    fact f = unknown;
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
    f.modulus = lowest_bit(bits);
    f.phase = (uint64_t)layout->starts[slot];
    f.low = (double)(layout->starts[slot] + low);
    f.high = (double)(layout->starts[slot] + high);
    return f;
}

static fact plus(const fact *a, const fact *b) {
    fact f = {.modulus = lowest_bit(a->modulus | b->modulus),
              a->phase + b->phase,
              a->low + b->low,
              a->high + b->high};
    for (int k = 0; k < 2; k++) {
        f.steady[k] = a->steady[k] && b->steady[k];
        f.slope[k] = (int64_t)((uint64_t)a->slope[k] + (uint64_t)b->slope[k]);
    }
    return f;
}

static fact scaled(const fact *a, int64_t by) {
    if (by == 0) return fixed(0);
    const double ends[] = {a->low * (double)by, a->high * (double)by};
    fact f = {.modulus = lowest_bit(a->modulus * (uint64_t)by),
              a->phase * (uint64_t)by,
              ends[by < 0],
              ends[by > 0]};
    for (int k = 0; k < 2; k++) {
        f.steady[k] = a->steady[k];
        f.slope[k] = (int64_t)((uint64_t)a->slope[k] * (uint64_t)by);
    }
    return f;
}

static fact minus(const fact *a, const fact *b) {
    const fact negated = scaled(b, -1);
    return plus(a, &negated);
}

/* Whether no tile crosses a multiple of `block`, which is a power of two. */
static bool stays_in(const analysis *all, const fact *f, uint64_t block) {
    block = lowest_bit(block | f->modulus);
    int64_t low = (int64_t)(f->phase & (block - 1)), high = low;
    for (int k = 0; k < 2; k++) {
        if (!f->steady[k] || f->slope[k] < -MOST_MODULUS || f->slope[k] > MOST_MODULUS)
            return false;
        *(f->slope[k] < 0 ? &low : &high) += f->slope[k] * (all->hand->lanes[k] - 1);
    }
    return is_bounded(f) && low >= 0 && high < (int64_t)block;
}

static fact divided(const analysis *all, const fact *a, const fact *by, bool gives_remainder) {
    fact f = other(a, by);
    if (!by->is_fixed || by->value <= 0) return f;
    const double size = (double)by->value;
    const bool is_natural = a->low >= 0 && is_bounded(a);
    const bool stays = is_natural && stays_in(all, a, (uint64_t)by->value);
    if (gives_remainder) {
        if (stays) f = *a;
        f.is_fixed = false;
        f.modulus = lowest_bit(a->modulus | (uint64_t)by->value), f.phase = a->phase;
        f.low = is_natural ? 0 : -size, f.high = size;
    } else {
        f.steady[0] |= stays, f.steady[1] |= stays;
        f.low = floor(a->low / size), f.high = ceil(a->high / size);
    }
    return f;
}

static fact less(const analysis *all, const fact *a, const fact *b) {
    const fact apart = minus(a, b);
    fact f = other(a, b);
    if (is_bounded(a) && is_bounded(b) && stays_in(all, &apart, 0))
        f.steady[0] = f.steady[1] = true;
    f.low = 0, f.high = 1;
    return f;
}

static fact either(const fact *a, const fact *b, const fact *which) {
    if (which->is_fixed) return which->value ? *a : *b;
    fact f = {.modulus = lowest_bit(a->modulus | b->modulus | (a->phase - b->phase)),
              a->phase,
              fmin(a->low, b->low),
              fmax(a->high, b->high)};
    for (int k = 0; k < 2; k++) {
        f.steady[k] =
            is_still(which, k) && a->steady[k] && b->steady[k] && a->slope[k] == b->slope[k];
        f.slope[k] = a->slope[k];
    }
    return f;
}

static fact of_leaf(const analysis *all, const okl_term *term) {
    const fact zero = fixed(0);
    if (term->kind == OKL_TERM_UNKNOWN) return other(&zero, &zero);
    if (term->kind == OKL_TERM_SLOT) return of_slot(all, term->a);
    return fixed(term->kind == OKL_TERM_NUMBER ? term->a
                                               : (int64_t)all->job->facts.uniforms[term->a]);
}

static fact of_term(const analysis *all, const okl_term *term) {
    if (term->kind < OKL_TERM_ADD) return of_leaf(all, term);
    const fact *a = &all->facts[term->a], *b = &all->facts[term->b];
    switch (term->kind) {
    case OKL_TERM_ADD: return plus(a, b);
    case OKL_TERM_SUB: return minus(a, b);
    case OKL_TERM_MUL:
        return a->is_fixed ? scaled(b, a->value) : b->is_fixed ? scaled(a, b->value) : other(a, b);
    case OKL_TERM_DIV: return divided(all, a, b, false);
    case OKL_TERM_REM: return divided(all, a, b, true);
    case OKL_TERM_LESS: return less(all, a, b);
    case OKL_TERM_EITHER: return either(a, b, &all->facts[term->c]);
    default: return other(a, b);
    }
}

static bool is_costly(const analysis *all, int n) {
    const okl_term *terms = all->job->step->window->terms, *term = &terms[n];
    if (term->kind < OKL_TERM_ADD || all->facts[n].steady[OKL_ALONG]) return false;
    const bool divides = term->kind == OKL_TERM_DIV || term->kind == OKL_TERM_REM;
    return (divides && terms[term->b].kind != OKL_TERM_NUMBER) || all->facts[term->a].is_costly ||
           all->facts[term->b].is_costly;
}

static const fact *fact_of(const analysis *all, const okl_site_axis *axis) {
    return axis->term < MOST_TERMS ? &all->facts[axis->term] : &unknown;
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
    const fact *f = fact_of(all, axis);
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
        const fact *f = fact_of(all, &site->axes[d]);
        if (is_still(f, k)) continue;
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
    const fact *f = fact_of(all, axis);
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
    int width = (int)lowest_bit(bits);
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
        r.is_costly |= fact_of(all, &site->axes[d])->is_costly;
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
    for (int i = 0; i < window->term_count && i < MOST_TERMS; i++) {
        all.facts[i] = of_term(&all, &window->terms[i]);
        all.facts[i].is_costly = is_costly(&all, i);
        /* What may have wrapped can be anything. */
        if (!is_bounded(&all.facts[i])) all.facts[i].low = -INFINITY, all.facts[i].high = INFINITY;
    }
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
    okl__find_readings(job, &layout, &hand, readings);
    bool has_vectors = false;
    for (int i = 0; i < job->step->window->site_count && i < OKL_TUNED_SITES; i++) {
        readings[i].steady[OKL_BETWEEN] = false;
        variant->sites[i] = okl__site_option(&readings[i]);
        has_vectors |= readings[i].width > 1 && readings[i].slope[OKL_ALONG];
    }
    return has_vectors;
}
