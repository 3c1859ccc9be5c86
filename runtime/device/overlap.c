/* Two views meet if a sum of strides, each taken a bounded number of times, can reach a target.
 * That is a knapsack problem, but an easy one for the strides that slicing makes. */
#include "tensor.h"

#include "base/integers.h"

enum { MAX_TERMS = 2 * OKL_MAX_RANK, MAX_STEPS = 1 << 15 };

typedef struct {
    int64_t stride, most; /* both positive */
    int64_t reach, gcd;   /* of this term and those after it */
} term;

/* Is there a sum of stride * (0 to most) over the terms, from target - slack to target? */
typedef struct {
    int count;
    term terms[MAX_TERMS + 1]; /* the largest stride first */
    int64_t slack;
    int steps;
} problem;

static int64_t gcd(int64_t a, int64_t b) {
    while (b) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void add_term(problem *p, int64_t stride, int64_t most) {
    if (stride == 0 || most == 0) return;
    int at = p->count++;
    for (; at > 0 && p->terms[at - 1].stride < stride; at--) p->terms[at] = p->terms[at - 1];
    p->terms[at] = (term){.stride = stride, .most = most};
}

static void add_axes(problem *p, const okl_tensor *t, int64_t unit) {
    for (int i = 0; i < t->rank; i++)
        if (t->shape[i] > 1) add_term(p, okl__abs(t->strides[i]) * unit, t->shape[i] - 1);
}

/* Folds each term into the next smaller one wherever that one fills the gaps between its steps. */
static void merge_terms(problem *p) {
    int kept = 0;
    for (int i = 0; i < p->count; i++) {
        term small = p->terms[i];
        for (; kept > 0; kept--) {
            const term *large = &p->terms[kept - 1];
            const int64_t ratio = large->stride / small.stride;
            if (large->stride % small.stride || small.most < ratio - 1) break;
            small.most += ratio * large->most;
        }
        p->terms[kept++] = small;
    }
    p->count = kept;
}

static int64_t steps_to_cover(int64_t distance, int64_t stride) {
    return distance <= 0 ? 0 : (distance - 1) / stride + 1;
}

/* The fewest steps of `t` that are worth trying. Steps of the next term can be traded for steps of
 * this one, a common multiple at a time, until this one is nearly used up or that one hardly is. */
static int64_t fewest_steps(const term *t, int64_t least_sum) {
    const term *next = t + 1;
    const int64_t fewest = steps_to_cover(least_sum - next->reach, t->stride);
    const int64_t common = gcd(t->stride, next->stride);
    const int64_t tradable = next->most - (t->stride / common - 1);
    if (tradable <= 0) return fewest;
    const int64_t nearly_all = t->most - (next->stride / common - 1);
    const int64_t traded =
        steps_to_cover(least_sum - (next->reach - tradable * next->stride), t->stride);
    return okl__max(okl__min(nearly_all, traded), fewest);
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each term */
static bool search(problem *p, int index, int64_t target) {
    const term *t = &p->terms[index];
    if (target - p->slack > t->reach) return false;
    if (index == p->count) return true;
    if (target % t->gcd > p->slack) return false;
    if (index == p->count - 1) return true;
    const int64_t fewest = fewest_steps(t, target - p->slack), fitting = target / t->stride;
    for (int64_t steps = okl__min(fitting, t->most); steps >= fewest; steps--)
        if (++p->steps > MAX_STEPS || search(p, index + 1, target - steps * t->stride)) return true;
    return false;
}

static bool solvable(problem *p, int64_t target) {
    merge_terms(p);
    p->terms[p->count] = (term){0};
    for (int i = p->count - 1; i >= 0; i--) {
        term *t = &p->terms[i];
        t->reach = t[1].reach + t->stride * t->most;
        t->gcd = gcd(t->stride, t[1].gcd);
    }
    return search(p, 0, target);
}

static void begin(problem *p, int64_t slack) {
    p->count = p->steps = 0;
    p->slack = slack;
}

/* Can one step or more along `axes->terms[first]` be undone along the later axes, which reach
 * `reach` together? Their steps go either way, so they are counted from the far end. */
static bool can_undo(const problem *axes, int first, int64_t reach) {
    problem p;
    begin(&p, 0);
    add_term(&p, axes->terms[first].stride, axes->terms[first].most - 1);
    for (int i = first + 1; i < axes->count; i++)
        add_term(&p, axes->terms[i].stride, 2 * axes->terms[i].most);
    return solvable(&p, reach - axes->terms[first].stride);
}

bool okl__overlaps_itself(const okl_tensor *t) {
    bool repeats = false;
    for (int i = 0; i < t->rank; i++) {
        if (t->shape[i] == 0) return false;
        repeats |= t->shape[i] > 1 && t->strides[i] == 0;
    }
    if (repeats) return true;
    problem axes;
    begin(&axes, 0);
    add_axes(&axes, t, 1);
    int64_t reach = 0;
    for (int i = axes.count - 1; i >= 0; i--) {
        if (axes.terms[i].stride <= reach && can_undo(&axes, i, reach)) return true;
        reach += axes.terms[i].stride * axes.terms[i].most;
    }
    return false;
}

bool okl__overlaps(const okl_tensor *a, const okl_extent *a_extent, const okl_tensor *b,
                   const okl_extent *b_extent) {
    if (a_extent->place.space != b_extent->place.space || !a_extent->count || !b_extent->count)
        return false;
    const int64_t a_size = (int64_t)okl_dtype_size(a->dtype);
    const int64_t b_size = (int64_t)okl_dtype_size(b->dtype);
    const uint64_t a_first = a_extent->place.start + (uint64_t)(a_extent->low * a_size);
    const uint64_t b_first = b_extent->place.start + (uint64_t)(b_extent->low * b_size);
    const uint64_t a_end = a_extent->place.start + (uint64_t)((a_extent->high + 1) * a_size);
    const uint64_t b_end = b_extent->place.start + (uint64_t)((b_extent->high + 1) * b_size);
    if (a_end <= b_first || b_end <= a_first) return false;
    if (a_first == b_first) return true;

    /* Walk up from a's first byte and down from b's last; the slack is the bytes in an element. */
    problem p;
    begin(&p, a_size + b_size - 2);
    add_axes(&p, a, a_size);
    add_axes(&p, b, b_size);
    return solvable(&p, (int64_t)(b_end - 1 - a_first));
}
