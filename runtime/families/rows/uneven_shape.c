/* Fits uneven.j2 to a job. It touches no device. */
#include "uneven.h"

enum {
    MOST_DEPTH = 7,
    MOST_RUN = 8,
    MOST_VECTOR = 4,
    MOST_LANES = 16,
    MOST_COST = 1024, /* lanes times instructions, which bounds the time to compile */
    MOST_HELD = 160,  /* bytes of registers for a thread's operands and terms */
    MOST_SHARED = 32 * 1024,
    LOOP_REGISTERS = 19, /* that the plainest kernel needs beside its terms */
    LEAST_COLUMNS = 4,
    SECTOR_THREADS = 8,
    LINE_THREADS = 32,
};

int okl__uneven_total(const okl_step *step) {
    return step->row_slot_count == 1 ? (int)okl_dtype_size(step->row_slots[0].dtype)
                                     : okl__total_bytes(step);
}

int64_t okl__uneven_room(const okl_step *step, const okl_uneven_shape *t, bool wide) {
    const int64_t fan = okl__max(t->depth, 3), chunk = (int64_t)t->team * t->depth;
    const int64_t nodes = chunk + chunk / fan + chunk / fan / fan;
    return nodes * t->width * t->vector * okl__uneven_total(step) + chunk + 32 +
           (int64_t)t->team * (16 * t->width + (wide ? 26 : 14));
}

/* Of the registers that a term takes while its reads are under way. */
static int64_t lane_bytes(const okl_job *job) {
    int64_t bytes = okl__uneven_total(job->step);
    for (int i = job->out_count; i < job->tensor_count; i++)
        if (okl__has(job->step->stages[0].terms.slots, i)) bytes += okl__max(4, okl__size(job, i));
    return bytes;
}

/* Groups wait much at barriers, so a multiprocessor should hold as many as it has registers for. */
static int resident_groups(const okl_job *job, const okl_uneven_rows *rows,
                           const okl_uneven_shape *t) {
    const okl_step *step = job->step;
    const int64_t cost = step->aim.cost + step->stages[0].terms.cost + step->map.cost;
    if (t->across || t->general || cost > 64) return cost > 256 ? 2 : t->adjacent ? 3 : 4;
    const int64_t others = LOOP_REGISTERS + (rows->by_row || !job->facts.row_length);
    const int64_t registers = okl__round_up(others + t->items * lane_bytes(job) / 4, 8);
    return (int)okl__max(2, okl__min(65536 / OKL_USUAL_GROUP / registers, 6));
}

/* Takes neighbouring columns, if that lets the terms read a tensor by vectors. */
static bool try_vectors(const okl_job *job, const okl_uneven_rows *rows, int vector,
                        okl_uneven_shape *t) {
    const okl_layout *frame = &rows->frame;
    if (frame->axes[0].size % vector) return false;
    okl_variant variant = {.vector = (uint8_t)vector};
    bool gains = okl__tune_sites(job, frame, NULL, frame->starts, &variant);
    uint32_t packed = 0;
    for (int i = job->out_count; i < job->tensor_count; i++) {
        const bool fits = okl__has(job->step->stages[0].terms.slots, i) &&
                          frame->axes[0].strides[i] == 1 && vector * okl__size(job, i) <= 16 &&
                          okl__is_aligned(job, frame, i, vector) && rows->along[i] % vector == 0;
        packed |= (uint32_t)fits << i, gains |= fits;
    }
    if (gains) t->adjacent = true, t->packed = packed, t->vector = vector;
    return gains;
}

okl_uneven_shape okl__shape_uneven(const okl_target *target, const okl_job *job,
                                   const okl_uneven_rows *rows, bool general) {
    const okl_step *step = job->step;
    const okl_layout_axis *columns = rows->frame.axes;
    const int group = okl__usual_group(target);
    const int64_t most = okl__max(1, MOST_COST / (step->stages[0].terms.cost + 1));
    int64_t lanes = okl__min(most, okl__min(MOST_HELD / lane_bytes(job) + 1, MOST_LANES));
    okl_uneven_shape t = {.general = general, .width = 1, .vector = 1, .depth = MOST_DEPTH};
    t.across =
        !general && columns->size >= LEAST_COLUMNS && okl__is_same_along(&step->aim, columns);
    int vector = MOST_VECTOR;
    while (t.across && vector > 1 &&
           (vector > okl__min(lanes, 16 / okl__uneven_total(step)) ||
            !try_vectors(job, rows, vector, &t)))
        vector /= 2;
    if (t.adjacent) lanes = okl__min(most, 2 * lanes); /* its lanes share their addresses */
    /* Columns of one thread share the reads that do not depend on them. */
    while (t.across && t.width * t.vector < columns->size) {
        if (!t.adjacent && t.width >= SECTOR_THREADS && t.vector < MOST_VECTOR &&
            4 * t.vector <= lanes)
            t.vector *= 2;
        else if (t.width < okl__min(LINE_THREADS, group))
            t.width *= 2;
        else
            break;
    }
    if (!t.across) t.depth = (int)(okl__min(lanes, MOST_DEPTH) - 1) | 1;
    t.team = group / t.width;
    while (okl__uneven_room(step, &t, true) > okl__min(MOST_SHARED, target->shared_bytes)) {
        if (t.depth > 1)
            t.depth -= 2;
        else if (t.team > 1 && t.team * t.width > target->warp)
            t.team /= 2;
        else
            break;
    }
    t.items = t.across ? (int)okl__min(okl__ceil_div(lanes, t.vector), MOST_RUN) : t.depth;
    t.resident = resident_groups(job, rows, &t);
    return t;
}
