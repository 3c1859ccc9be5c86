/* Poses a product by indices: finds which factors are matrices, and merges the frame's axes. */
#include "subscripts.h"

#include <string.h>

enum { MOST_FLAT_STEP = 4, LONG_ENOUGH = 128 };

/* Axes of the frame that are one run for every operand and matrix. */
typedef struct {
    okl_layout_axis frame;
    int64_t steps[3];
    int fastest; /* of the frame's axes in it */
    uint32_t axes;
} group;

typedef struct {
    okl_problem *p;
    const okl_factors *code;
    const int64_t *shape;
    int kept;                       /* the frame's axes that are not folded */
    int64_t steps[3][OKL_MAX_RANK]; /* in the largest tensor that each reads; 0 where uneven */
} posing;

/* A matrix is a read that steps evenly along every axis, and stays inside its tensor. */
static void find_steps(posing *s, okl_study *study) {
    const okl_job *job = s->p->job;
    for (int d = 0; d < s->code->rank; d++) {
        if (s->shape[d] > 1) okl__study_factors(job, d, 1, study);
        for (int n = 0; n < s->code->count && s->shape[d] > 1; n++) {
            const okl_site *site = okl__largest_read(job, &s->code->each[n]);
            s->p->factors[n].is_computed |= !site || !okl__site_step(study, site, &s->steps[n][d]);
        }
    }
}

static void find_matrices(posing *s) {
    const okl_job *job = s->p->job;
    okl_study study;
    find_steps(s, &study);
    okl__study_factors(job, -1, 1, &study);
    for (int n = 0; n < s->code->count; n++) {
        okl_factor *f = &s->p->factors[n];
        f->is_computed |=
            s->code->each[n].read < 0 || job->facts.dtypes[f->tensor] == OKL_I32_AS_I64;
        for (int d = 0; !f->is_computed && d < job->facts.placed[f->tensor]->rank; d++)
            f->is_computed =
                !okl__stays_inside(&study, okl__largest_read(job, &s->code->each[n]), d);
    }
    okl__study_factors(job, OKL_AT_ORIGIN, 1, &study);
    for (int n = 0; n < s->code->count; n++) {
        okl_factor *f = &s->p->factors[n];
        const okl_tensor *t = job->facts.placed[f->tensor];
        for (int d = 0; !f->is_computed && d < t->rank; d++) {
            const okl_known *at =
                okl__known(&study.terms, okl__largest_read(job, &s->code->each[n])->axes[d].term);
            f->is_computed = at->low != at->high;
            if (t->shape[d] > 1) f->start += (int64_t)at->low * t->strides[d];
        }
    }
}

static bool could_run(const posing *s, int n) {
    const okl_factor_code *code = &s->code->each[n];
    if (!code->run || s->p->depth == 0 || s->shape[s->code->rank - 1] % code->run) return false;
    const okl_term *term = &s->p->job->step->window->terms[code->assumes];
    if (term->kind == OKL_TERM_UNIFORM) return s->p->job->facts.uniforms[term->a];
    return term->kind == OKL_TERM_NUMBER && term->a;
}

/* Whether a matrix goes through the depth in even steps, with its axes in that order. */
static bool merges(const posing *s, int n, const int *order, int count) {
    for (int i = 1; i < count; i++)
        if (s->steps[n][order[i]] != s->steps[n][order[i - 1]] * s->shape[order[i - 1]])
            return false;
    return true;
}

/* The folded axes of more than one element, as factor n steps along them. Returns their number. */
static int order_depth(const posing *s, int n, bool runs_first, int *order) {
    int count = 0;
    for (int d = s->code->rank - 1; d >= s->kept; d--) {
        if (s->shape[d] <= 1) continue;
        int i = count++;
        for (; i > runs_first && okl__abs(s->steps[n][order[i - 1]]) > okl__abs(s->steps[n][d]);
             i--)
            order[i] = order[i - 1];
        order[i] = d;
    }
    return count;
}

static void merge_depth(posing *s) {
    okl_factor *f = s->p->factors;
    const int count = s->code->count, last = s->code->rank - 1;
    int order[OKL_MAX_RANK], lead = count - 1;
    while (lead && f[lead].is_computed) lead--;
    int rank = order_depth(s, lead, false, order);
    /* Runs are worth more than a matrix, where a kernel can copy them or would unpack them. */
    bool runs_first = false;
    for (int n = 0; n < count; n++) {
        const bool gains = s->code->each[n].run == OKL_PACKED_RUN ||
                           (!s->p->on_cpu && okl__size(s->p->job, f[n].tensor) < 4);
        runs_first |= gains && could_run(s, n) && (f[n].is_computed || !merges(s, n, order, rank));
    }
    if (runs_first) rank = order_depth(s, lead, true, order);
    for (int d = s->kept; d <= last; d++) s->p->merged[d] = (okl_merged){OKL_DEPTH_AXIS, 1};
    for (int i = 1; i < rank; i++)
        s->p->merged[order[i]].inner = s->p->merged[order[i - 1]].inner * s->shape[order[i - 1]];
    for (int n = 0; n < count; n++) {
        f[n].is_computed |= !merges(s, n, order, rank);
        f[n].has_runs = rank && could_run(s, n) && order[0] == last;
        f[n].depth_stride = rank ? s->steps[n][order[0]] : 0;
    }
    if (count < 3) return;
    f[1].is_computed = f[2].is_computed = f[1].is_computed || f[2].is_computed;
    f[1].has_runs = f[2].has_runs = f[1].has_runs && f[2].has_runs;
}

static group group_of(const posing *s, int d) {
    okl_layout alone;
    okl__take_axes(s->p->job, s->p->frame.used, 1U << d, &alone);
    group made = {.frame.size = s->shape[d], .fastest = d, .axes = 1U << d};
    memcpy(made.frame.strides, alone.axes[0].strides, (size_t)alone.count * sizeof(int64_t));
    for (int n = 0; n < s->code->count; n++)
        made.steps[n] =
            s->p->factors[n].is_computed ? okl__has(s->code->each[n].axes, d) : s->steps[n][d];
    return made;
}

static bool absorb(posing *s, group *inner, const group *outer) {
    const int64_t size = inner->frame.size;
    for (int n = 0; n < s->code->count; n++) {
        const bool is_computed = s->p->factors[n].is_computed;
        if (outer->steps[n] != inner->steps[n] * (is_computed ? 1 : size)) return false;
        if (is_computed && size * outer->frame.size > OKL_MOST_LENGTH) return false;
        /* The cpu reads a stack of matrices best one by one, wherever they lie. */
        const bool jumps = outer->steps[n] && !s->steps[n][outer->fastest];
        if (s->p->on_cpu && s->code->each[n].locate && jumps && size >= LONG_ENOUGH) return false;
    }
    for (int i = 0; i < s->p->frame.count; i++)
        if (outer->frame.strides[i] != inner->frame.strides[i] * size) return false;
    s->p->merged[outer->fastest].inner = size;
    inner->frame.size *= outer->frame.size;
    inner->axes |= outer->axes;
    return true;
}

/* Returns their number. */
static int find_groups(posing *s, group *groups) {
    int count = 0, merged = 0;
    for (int d = 0; d < s->kept; d++) {
        s->p->merged[d] = (okl_merged){OKL_MAX_RANK - 1, 1};
        if (s->shape[d] == 1) continue;
        const group added = group_of(s, d);
        int i = count++;
        for (; i && okl__abs(groups[i - 1].frame.strides[0]) > okl__abs(added.frame.strides[0]);
             i--)
            groups[i] = groups[i - 1];
        groups[i] = added;
    }
    for (int i = 0; i < count; i++)
        if (!merged || !absorb(s, &groups[merged - 1], &groups[i])) groups[merged++] = groups[i];
    return merged;
}

/* How well a group would do as an axis of the problem; 0 if it cannot be that one. */
static double merit(const posing *s, const group *g, int axis) {
    if (axis >= OKL_BATCH) return (double)g->frame.size;
    const int side = axis == OKL_ACROSS;
    if (side ? g->steps[0] : g->steps[1] || g->steps[2]) return 0;
    const int gaps = 2 * (s->steps[side][g->fastest] != 1) + (g->frame.strides[0] != 1);
    return (double)okl__min(g->frame.size, LONG_ENOUGH) * (4 - gaps) + 1 -
           1 / (double)g->frame.size;
}

/* Makes the best of the groups an axis, and takes it off their list. */
static void place_group(posing *s, group *groups, int *count, int axis) {
    okl_problem *p = s->p;
    group best = {.frame.size = 1};
    int which = -1;
    for (int i = 0; i < *count; i++)
        if (merit(s, &groups[i], axis) > (which < 0 ? 0 : merit(s, &best, axis)))
            best = groups[which = i];
    if (which >= 0) groups[which] = groups[--*count];
    if (which >= 0 && axis >= OKL_BATCH) p->frame.rank = axis + 1;
    p->frame.axes[axis] = best.frame;
    for (int d = 0; d < s->kept; d++)
        if (okl__has(best.axes, d)) p->merged[d].axis = axis;
    for (int n = 0; n < s->code->count; n++) {
        okl_factor *f = &p->factors[n];
        const bool is_flat = axis == okl__own_axis(n) && which >= 0 &&
                             (uint64_t)okl__abs(s->steps[n][best.fastest]) - 1 < MOST_FLAT_STEP;
        f->strides[axis] = best.steps[n] * (f->is_computed && !is_flat ? 2 : 1);
        if (f->is_computed && axis == okl__own_axis(n)) f->depth_stride = 1 + is_flat;
    }
}

void okl__pose_named_problem(const okl_job *job, okl_problem *p) {
    const okl_factors *code = job->step->factors;
    posing s = {p, code, job->facts.frame.shape, .kept = code->rank - code->depth_rank};
    p->depth = job->facts.row_length;
    for (int n = 0; n < 3; n++) p->factors[n] = (okl_factor){.tensor = job->step->product.a + n};
    okl__take_axes(job, job->step->map.slots | job->step->aim.slots, 0, &p->frame);
    find_matrices(&s);
    merge_depth(&s);
    group groups[OKL_MAX_RANK];
    int count = find_groups(&s, groups);
    p->frame.rank = OKL_BATCH;
    for (int axis = 0; axis < OKL_MAX_RANK; axis++) place_group(&s, groups, &count, axis);
}
