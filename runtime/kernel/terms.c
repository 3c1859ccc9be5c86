#include "terms.h"

#include <math.h>

const okl_known okl__unknown = {.modulus = 1, .low = -INFINITY, .high = INFINITY};

static bool is_bounded(const okl_known *f) {
    return f->low > -0x1p61 && f->high < 0x1p61;
}

static okl_known fixed(int64_t value) {
    return (okl_known){{true, true},  {0, 0}, OKL_MOST_MODULUS, (uint64_t)value, (double)value,
                       (double)value, true,   .value = value};
}

/* Any function of two integers. */
static okl_known other(const okl_known *a, const okl_known *b) {
    okl_known f = okl__unknown;
    for (int k = 0; k < 2; k++) f.steady[k] = okl__is_still(a, k) && okl__is_still(b, k);
    return f;
}

static okl_known plus(const okl_known *a, const okl_known *b) {
    okl_known f = {.modulus = okl__modulus_of(a->modulus | b->modulus),
                   a->phase + b->phase,
                   a->low + b->low,
                   a->high + b->high};
    for (int k = 0; k < 2; k++) {
        f.steady[k] = a->steady[k] && b->steady[k];
        f.slope[k] = (int64_t)((uint64_t)a->slope[k] + (uint64_t)b->slope[k]);
    }
    return f;
}

static okl_known scaled(const okl_known *a, int64_t by) {
    if (by == 0) return fixed(0);
    const double ends[] = {a->low * (double)by, a->high * (double)by};
    okl_known f = {.modulus = okl__modulus_of(a->modulus * (uint64_t)by),
                   a->phase * (uint64_t)by,
                   ends[by < 0],
                   ends[by > 0]};
    for (int k = 0; k < 2; k++) {
        f.steady[k] = a->steady[k];
        f.slope[k] = (int64_t)((uint64_t)a->slope[k] * (uint64_t)by);
    }
    return f;
}

static okl_known minus(const okl_known *a, const okl_known *b) {
    const okl_known negated = scaled(b, -1);
    return plus(a, &negated);
}

/* Whether no tile crosses a multiple of `block`, which is a power of two. */
static bool stays_in(const okl_terms *all, const okl_known *f, uint64_t block) {
    block = okl__modulus_of(block | f->modulus);
    int64_t low = (int64_t)(f->phase & (block - 1)), high = low;
    for (int k = 0; k < 2; k++) {
        if (!f->steady[k] || f->slope[k] < -OKL_MOST_MODULUS || f->slope[k] > OKL_MOST_MODULUS)
            return false;
        *(f->slope[k] < 0 ? &low : &high) += f->slope[k] * (all->lanes[k] - 1);
    }
    return is_bounded(f) && low >= 0 && high < (int64_t)block;
}

static okl_known divided(const okl_terms *all, const okl_known *a, const okl_known *by,
                         bool gives_remainder) {
    okl_known f = other(a, by);
    if (!by->is_fixed || by->value <= 0) return f;
    const double size = (double)by->value;
    const bool is_natural = a->low >= 0 && is_bounded(a);
    const bool stays = is_natural && stays_in(all, a, (uint64_t)by->value);
    if (gives_remainder) {
        if (stays) f = *a;
        f.is_fixed = false;
        f.modulus = okl__modulus_of(a->modulus | (uint64_t)by->value), f.phase = a->phase;
        f.low = is_natural ? 0 : -size, f.high = fmin(size - 1, is_natural ? a->high : size);
    } else {
        f.steady[0] |= stays, f.steady[1] |= stays;
        f.low = floor(a->low / size);
        f.high = is_natural && a->high < 0x1p52 ? floor(a->high / size) : ceil(a->high / size);
    }
    for (int k = 0; k < 2; k++)
        if (is_natural && !f.steady[k] && a->steady[k] && a->slope[k] % by->value == 0)
            f.steady[k] = true, f.slope[k] = gives_remainder ? 0 : a->slope[k] / by->value;
    return f;
}

static okl_known less(const okl_terms *all, const okl_known *a, const okl_known *b) {
    const okl_known apart = minus(a, b);
    okl_known f = other(a, b);
    if (is_bounded(a) && is_bounded(b) && stays_in(all, &apart, 0))
        f.steady[0] = f.steady[1] = true;
    f.low = 0, f.high = 1;
    return f;
}

static okl_known either(const okl_known *a, const okl_known *b, const okl_known *which) {
    if (which->is_fixed) return which->value ? *a : *b;
    okl_known f = {.modulus = okl__modulus_of(a->modulus | b->modulus | (a->phase - b->phase)),
                   a->phase,
                   fmin(a->low, b->low),
                   fmax(a->high, b->high)};
    for (int k = 0; k < 2; k++) {
        f.steady[k] =
            okl__is_still(which, k) && a->steady[k] && b->steady[k] && a->slope[k] == b->slope[k];
        f.slope[k] = a->slope[k];
    }
    return f;
}

static okl_known of_leaf(const okl_terms *all, const okl_term *term) {
    const okl_known zero = fixed(0);
    if (term->kind == OKL_TERM_UNKNOWN) return other(&zero, &zero);
    if (term->kind == OKL_TERM_SLOT) return all->of_slot(all->asker, term->a);
    return fixed(term->kind == OKL_TERM_NUMBER ? term->a
                                               : (int64_t)all->job->facts.uniforms[term->a]);
}

static okl_known of_term(const okl_terms *all, const okl_term *term) {
    if (term->kind < OKL_TERM_ADD) return of_leaf(all, term);
    const okl_known *a = &all->known[term->a], *b = &all->known[term->b];
    switch (term->kind) {
    case OKL_TERM_ADD: return plus(a, b);
    case OKL_TERM_SUB: return minus(a, b);
    case OKL_TERM_MUL:
        return a->is_fixed ? scaled(b, a->value) : b->is_fixed ? scaled(a, b->value) : other(a, b);
    case OKL_TERM_DIV: return divided(all, a, b, false);
    case OKL_TERM_REM: return divided(all, a, b, true);
    case OKL_TERM_LESS: return less(all, a, b);
    case OKL_TERM_EITHER: return either(a, b, &all->known[term->c]);
    default: return other(a, b);
    }
}

static bool is_costly(const okl_terms *all, int n) {
    const okl_term *terms = all->job->step->window->terms, *term = &terms[n];
    if (term->kind < OKL_TERM_ADD || all->known[n].steady[0]) return false;
    const bool divides = term->kind == OKL_TERM_DIV || term->kind == OKL_TERM_REM;
    return (divides && terms[term->b].kind != OKL_TERM_NUMBER) || all->known[term->a].is_costly ||
           all->known[term->b].is_costly;
}

void okl__study_terms(okl_terms *all) {
    const okl_window *window = all->job->step->window;
    for (int i = 0; window && i < window->term_count && i < OKL_MOST_TERMS; i++) {
        okl_known *f = &all->known[i];
        *f = of_term(all, &window->terms[i]);
        f->is_costly = is_costly(all, i);
        /* What may have wrapped can be anything. */
        if (!is_bounded(f)) f->low = -INFINITY, f->high = INFINITY;
    }
}
