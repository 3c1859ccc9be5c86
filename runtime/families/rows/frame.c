/* The frame of a reducing job, as rows. */
#include "rows.h"

#include <string.h>

static int64_t elements_in(const okl_layout *layout, int operand) {
    int64_t count = 1;
    for (int d = 0; d < layout->rank; d++)
        if (layout->axes[d].strides[operand]) count *= layout->axes[d].size;
    return count;
}

static void arrange(okl_layout *layout, int lead) {
    okl__face_forward(layout, lead);
    okl__merge_axes(layout);
    const int d = okl__fastest_axis(layout, lead);
    if (d <= 0) return;
    const okl_layout_axis fastest = layout->axes[d];
    memmove(&layout->axes[1], &layout->axes[0], (size_t)d * sizeof fastest);
    layout->axes[0] = fastest;
}

static double bytes_of(const okl_job *job, const okl_rows *rows, int tensor) {
    return (double)rows->elements[tensor] * okl__size(job, tensor);
}

void okl__find_rows(const okl_job *job, okl_rows *rows) {
    const okl_code *code = job->code;
    okl_layout *kept = &rows->kept, *reduced = &rows->reduced;
    rows->length = job->facts.row_length;
    /* The strides of an empty input may be anything. */
    const uint32_t used = rows->length ? job->step->walked : job->step->map.slots;
    okl__take_axes(job, used, ~job->facts.reduced, kept);
    okl__take_axes(job, used, rows->length ? job->facts.reduced : 0, reduced);
    rows->count = okl__layout_count(kept);
    rows->lead = 0;
    for (int i = 0; i < job->tensor_count; i++) {
        rows->elements[i] = okl__has(used, i) ? elements_in(kept, i) * elements_in(reduced, i) : 0;
        const bool folds = code->flags & OKL_CODE_PER_ROW && rows->lead < job->out_count;
        if (rows->elements[i] &&
            (folds || bytes_of(job, rows, i) > bytes_of(job, rows, rows->lead)))
            rows->lead = i;
    }
    memset(reduced->starts, 0, sizeof reduced->starts);
    arrange(kept, rows->lead);
    arrange(reduced, rows->lead);
    for (int i = 0; i < kept->count; i++) kept->starts[i] += reduced->starts[i];
    if (!rows->length) reduced->axes[0].size = 0;
    const int64_t between = kept->axes[0].strides[rows->lead];
    const int64_t along = reduced->axes[0].strides[rows->lead];
    rows->across = between && (!along || between < along);
}

int okl__total_bytes(const okl_step *step) {
    int bytes = 0;
    for (const okl_row_slot *s = step->row_slots; s < step->row_slots + step->row_slot_count; s++)
        if (s->role != OKL_ROW_DERIVED) bytes += s->dtype == OKL_C128 ? 16 : 8;
    return bytes;
}

int64_t okl__most_pieces(const okl_job *job, const okl_rows *rows, int64_t count) {
    /* An operand that repeats along the row is tiny, but takes as long as any other. */
    const double bytes = (double)rows->count * (double)rows->length * okl__size(job, rows->lead);
    return okl__max(1, (int64_t)(bytes / 128 / okl__total_bytes(job->step) / (double)count));
}
