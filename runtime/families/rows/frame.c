/* The frame of a reducing job, as rows. */
#include "rows.h"

#include <string.h>

enum { LONG_ROW = 64, LEAST_ABREAST = 8 };

static void put_first(okl_layout *layout, int d) {
    if (d <= 0) return;
    const okl_layout_axis axis = layout->axes[d];
    memmove(&layout->axes[1], &layout->axes[0], (size_t)d * sizeof axis);
    layout->axes[0] = axis;
}

static void arrange(okl_layout *layout, int lead) {
    okl__face_forward(layout, lead);
    okl__merge_axes(layout);
    put_first(layout, okl__fastest_axis(layout, lead));
}

/* The operands that do not move along an axis. */
static uint32_t still_on(const okl_layout *layout, int d) {
    uint32_t still = 0;
    for (int i = 0; i < layout->count; i++) still |= (uint32_t)!layout->axes[d].strides[i] << i;
    return still & layout->used;
}

/* How many different values some operands have between them. */
static int64_t elements_in(const okl_rows *rows, uint32_t operands) {
    int64_t count = 1;
    for (int d = 0; d < rows->kept.rank; d++)
        if (operands & ~still_on(&rows->kept, d)) count *= rows->kept.axes[d].size;
    for (int d = 0; d < rows->reduced.rank; d++)
        if (operands & ~still_on(&rows->reduced, d)) count *= rows->reduced.axes[d].size;
    return count;
}

/* The strides of an empty tensor may be anything. */
static uint32_t find_used(const okl_job *job) {
    uint32_t used = job->facts.row_length ? job->step->walked : job->step->map.slots;
    for (int i = 0; i < job->tensor_count; i++) {
        const okl_tensor *t = job->facts.placed[i];
        for (int d = 0; d < t->rank; d++) used &= ~((uint32_t)!t->shape[d] << i);
    }
    return used;
}

static bool leads_better(const okl_job *job, const okl_rows *rows, int i, int64_t count, int size) {
    if (job->code->flags & OKL_CODE_PER_ROW && rows->lead < job->out_count) return true;
    /* What is read once a row matters little to a long one. */
    const bool steady = okl__has(rows->steady, i);
    if (rows->length >= LONG_ROW && steady != okl__has(rows->steady, rows->lead)) return !steady;
    return (double)count * size > (double)rows->elements[rows->lead] * rows->lead_size;
}

/* A tensor that is read through a site leads by the index in its fastest axis. */
static void weigh_site(const okl_job *job, okl_rows *rows, const okl_site *site) {
    const okl_tensor *t = job->facts.placed[site->tensor];
    const int64_t count = elements_in(rows, okl__site_slots(job, site) & rows->kept.used);
    const int size = okl__size(job, site->tensor);
    for (int d = 0; d < t->rank; d++) {
        const uint32_t indices = site->axes[d].slots & rows->kept.used & ~0U << job->tensor_count;
        if (!indices || t->strides[d] != 1 || t->shape[d] < 2) continue;
        const int index = __builtin_ctz(indices);
        if (!leads_better(job, rows, index, count, size)) continue;
        rows->lead = index, rows->lead_size = size, rows->elements[index] = count;
    }
}

/* With no tensor to follow along a long row, draws follow an index, and so share their blocks. */
static void weigh_draws(const okl_job *job, okl_rows *rows) {
    if (!(job->code->flags & OKL_CODE_DRAWS) || rows->length < LONG_ROW) return;
    const uint32_t moving = rows->kept.used & ~rows->steady;
    if (!moving || moving & ((1U << job->tensor_count) - 1) || okl__window_of(job)->site_count)
        return;
    rows->lead = __builtin_ctz(moving), rows->lead_size = sizeof(uint32_t);
    rows->elements[rows->lead] = rows->count * rows->length;
}

static void find_lead(const okl_job *job, okl_rows *rows) {
    rows->lead = 0, rows->lead_size = okl__size(job, 0);
    for (int i = 0; i < job->tensor_count; i++) {
        const int64_t count = okl__has(rows->kept.used, i) ? elements_in(rows, 1U << i) : 0;
        rows->elements[i] = count;
        if (count && leads_better(job, rows, i, count, okl__size(job, i)))
            rows->lead = i, rows->lead_size = okl__size(job, i);
    }
    const okl_window *window = okl__window_of(job);
    for (int i = 0; i < window->site_count && rows->length; i++)
        weigh_site(job, rows, &window->sites[i]);
    weigh_draws(job, rows);
}

/* Where every input is broadcast, looks for the kept axis along which most of them are shared. Any
 * other must lie along the row. */
static bool find_tiles(const okl_job *job, okl_rows *rows) {
    if (rows->across || rows->length < LONG_ROW || job->step->across) return false;
    uint32_t moving = 0, strided = 0;
    for (int i = job->out_count; i < job->tensor_count; i++) {
        if (!okl__has(rows->kept.used & ~rows->steady, i)) continue;
        if (rows->elements[i] / rows->length > rows->count / LEAST_ABREAST) return false;
        moving |= 1U << i;
        strided |= (uint32_t)(okl__abs(rows->reduced.axes[0].strides[i]) > 1) << i;
    }
    const okl_window *window = okl__window_of(job);
    for (int i = 0; i < window->site_count; i++) {
        const uint32_t slots = okl__site_slots(job, &window->sites[i]) & rows->kept.used;
        if (elements_in(rows, slots) / rows->length > rows->count / LEAST_ABREAST) return false;
    }
    int best = -1, most = 0;
    for (int d = 0; d < rows->kept.rank; d++) {
        const uint32_t shared = still_on(&rows->kept, d) & moving;
        if (rows->kept.axes[d].size < LEAST_ABREAST || strided & ~shared) continue;
        if (__builtin_popcount(shared) > most) best = d, most = __builtin_popcount(shared);
    }
    put_first(&rows->kept, best);
    return best >= 0;
}

void okl__find_rows(const okl_job *job, okl_rows *rows) {
    okl_layout *kept = &rows->kept, *reduced = &rows->reduced;
    rows->length = job->facts.row_length;
    const uint32_t used = find_used(job);
    okl__take_axes(job, used, ~job->facts.reduced, kept);
    okl__take_axes(job, used, rows->length ? job->facts.reduced : 0, reduced);
    rows->count = okl__layout_count(kept);
    rows->steady = used;
    for (int d = 0; d < reduced->rank; d++) rows->steady &= still_on(reduced, d);
    find_lead(job, rows);
    memset(reduced->starts, 0, sizeof reduced->starts);
    arrange(kept, rows->lead);
    arrange(reduced, rows->lead);
    for (int i = 0; i < kept->count; i++) kept->starts[i] += reduced->starts[i];
    if (!rows->length) reduced->axes[0].size = 0;
    const int64_t between = kept->axes[0].strides[rows->lead];
    const int64_t along = reduced->axes[0].strides[rows->lead];
    rows->across = between && (!along || between < along);
    rows->tiled = find_tiles(job, rows);
    rows->common = still_on(kept, 0);
}

int okl__total_bytes(const okl_step *step) {
    int bytes = 0;
    for (const okl_row_slot *s = step->row_slots; s < step->row_slots + step->row_slot_count; s++)
        if (s->role != OKL_ROW_DERIVED) bytes += s->dtype == OKL_C128 ? 16 : 8;
    return bytes;
}

int64_t okl__most_pieces(const okl_job *job, const okl_rows *rows, int64_t count) {
    /* An operand that repeats along the row is tiny, but takes as long as any other. */
    const double bytes = (double)rows->count * (double)rows->length * rows->lead_size;
    return okl__max(1, (int64_t)(bytes / 128 / okl__total_bytes(job->step) / (double)count));
}
