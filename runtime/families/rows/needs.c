#include "needs.h"

enum { MOST_DEPTH = 16, MOST_SHARED = 32 * 1024 };

static void weigh_lanes(needs *n, uint32_t steady) {
    const okl_job *job = n->job;
    const okl_step *step = job->step;
    int64_t held = 0, cost = step->map.cost;
    for (int s = 0; s < step->stage_count; s++) {
        cost += step->stages[s].terms.cost;
        n->folded |= step->stages[s].terms.slots;
    }
    /* A per-element step that is here for its sums across rows has no stages. */
    const uint32_t first = step->stage_count ? step->stages[0].terms.slots : step->map.slots;
    n->folded |= first;
    n->cost = okl__max(cost, 1);
    for (int i = job->out_count; i < job->tensor_count; i++) {
        if (okl__has(steady, i)) continue;
        if (okl__has(n->folded, i)) held += okl__max(4, okl__size(job, i));
        if (okl__has(first, i)) n->loaded += okl__size(job, i);
    }
    const okl_window *window = okl__window_of(job);
    for (int i = 0; i < window->site_count; i++) {
        const okl_site *site = &window->sites[i];
        if (okl__site_slots(job, site) & ~steady) n->loaded += okl__size(job, site->tensor);
    }
    for (int i = 0; i < job->out_count; i++)
        if (okl__has(step->across, i)) held += okl__max(4, okl__size(job, i));
    n->held = (int)held;
    /* Such a thread stays for many rows, and does best with many registers. */
    const int room = n->sums ? 3 * MOST_HELD : MOST_HELD;
    n->lanes = n->target->gpu ? MOST_LANES : MOST_LANES / 4;
    /* Draws have no loads to wait for, and their code is long. */
    if (job->code->flags & OKL_CODE_DRAWS) n->lanes = (int)okl__min(n->lanes, MOST_LANES / 2);
    /* PoCL 3.1 may never finish compiling several copies of a nest of loops. */
    if (!n->target->gpu && step->traits & OKL_STEP_NESTS) n->lanes = 1;
    while (n->lanes > 1 && (n->lanes * held > room || n->lanes * cost > MOST_COST)) n->lanes /= 2;
}

/* The tensors that cannot go by such vectors. In ragged rows they need only be as far from
 * alignment as the lead is. */
static uint32_t find_loose(const okl_job *job, const okl_rows *rows, int vector, bool ragged) {
    const okl_layout *both[] = {&rows->kept, &rows->reduced};
    const okl_layout_axis *axis = both[!rows->across]->axes;
    const bool has_phase = ragged && rows->lead < job->tensor_count;
    const int64_t phase = has_phase ? okl__phase(job, &rows->kept, rows->lead, vector) : 0;
    uint32_t loose = 0;
    for (int i = job->tensor_count; i < rows->kept.count; i++)
        loose |= (uint32_t)(axis->strides[i] != 1) << i;
    for (int i = 0; i < job->tensor_count; i++) {
        bool fits = axis->strides[i] == 1 && vector * okl__size(job, i) <= 16 &&
                    okl__phase(job, &rows->kept, i, vector) == phase;
        for (int k = 0; k < 2; k++)
            for (const okl_layout_axis *a = both[k]->axes; a < both[k]->axes + both[k]->rank; a++)
                fits &= a == axis ||
                        !((a->strides[i] - ragged * a->strides[rows->lead]) & (vector - 1));
        loose |= (uint32_t)!fits << i;
    }
    return loose;
}

static bool ragged_pays(const needs *n, int vector) {
    const okl_rows *rows = n->rows;
    const bool leads_a_site =
        rows->lead >= n->job->tensor_count && okl__window_of(n->job)->site_count;
    return vector * rows->lead_size >= (vector > 2 ? 8 : 16) && !rows->across && !rows->tiled &&
           !n->sums && rows->reduced.rank == 1 && !leads_a_site && n->most_group >= WARP &&
           rows->length / vector / vector >= 4;
}

/* Going an element at a time costs little for a tensor that is small or constant along a vector. */
static bool try_vector(const needs *n, okl_row_shape *s, int vector, bool ragged) {
    const okl_rows *rows = n->rows;
    const okl_layout_axis *axis = rows->across ? rows->kept.axes : rows->reduced.axes;
    if (ragged ? !ragged_pays(n, vector) : axis->size % vector != 0) return false;
    s->vector = vector;
    s->ragged = ragged;
    s->loose = find_loose(n->job, rows, vector, ragged);
    for (int i = 0; i < n->job->tensor_count && vector > 1; i++) {
        const bool matters = axis->strides[i] && !okl__has(n->job->step->across, i) &&
                             rows->elements[i] > rows->elements[rows->lead] / 4;
        if (okl__has(s->loose, i) && (matters || i == rows->lead)) return false;
    }
    return true;
}

static void choose_vector(const needs *n, okl_row_shape *s) {
    int vector = (int)okl__min(16 / n->rows->lead_size, n->lanes);
    while (n->rows->across && vector > 1 && vector * okl__total_bytes(n->job->step) > MOST_HELD)
        vector /= 2;
    while (!try_vector(n, s, vector, false) && !try_vector(n, s, vector, true)) vector /= 2;
    s->places = n->rows->count / (n->rows->across ? vector : 1);
    s->length = n->rows->length / (n->rows->across ? 1 : vector);
}

okl_row_shape okl__weigh_rows(const okl_target *target, const okl_job *job, const okl_rows *rows,
                              needs *n) {
    const okl_step *step = job->step;
    const bool per_row = job->code->flags & OKL_CODE_PER_ROW;
    const bool early =
        step->traits & OKL_STEP_EARLY && !rows->tiled && !(step->traits & OKL_STEP_MOVES);
    *n = (needs){target, job, rows, per_row, .sums = step->across != 0};
    n->rereads = step->stage_count > 1 || !(per_row || early);
    okl_row_shape s = {OKL_HELD, .bunch = 1, .width = 1, .chunks = 1, .pieces = 1, .early = early};
    /* The lead goes by vectors whatever it is. */
    s.steady = rows->steady & ~(rows->length ? 1U << rows->lead : 0);
    if (n->sums && rows->length == 1) s.steady = 0; /* so that the others do too */
    s.common = rows->across || rows->tiled ? rows->common : 0;
    weigh_lanes(n, s.steady);
    n->most_group = (int)okl__min(1024, power_above(target->max_group + 1) / 2);
    n->most_shared = (int)okl__min(MOST_SHARED, target->shared_bytes);
    choose_vector(n, &s);
    while (n->most_group > 1 && board_bytes(n, &s, n->most_group) > n->most_shared)
        n->most_group /= 2;
    n->most_depth = (int)okl__min(n->lanes / s.vector, MOST_DEPTH);
    const int in_flight = rows->across && !n->rereads ? 128 : 64; /* bytes of a thread */
    n->usual_depth =
        (int)okl__min(n->most_depth, power_above(in_flight / (s.vector * okl__max(n->loaded, 1))));
    if (n->sums && !rows->across) {
        /* A few lanes too many cost less than the barriers of a team that is over a warp. */
        const int64_t in_a_warp = okl__ceil_div(s.length, WARP);
        const bool fits = in_a_warp > n->most_depth && 2 * in_a_warp <= 3 * (int64_t)n->most_depth;
        n->usual_depth = fits && n->lanes < MOST_LANES ? (int)in_a_warp : n->most_depth;
    }
    if (rows->across)
        s.width = (int)okl__min(okl__min(WARP, n->most_group),
                                power_above(rows->kept.axes[0].size / s.vector));
    return s;
}
