/* Runs a scatter's parts on pieces of its layouts. */
#include "cpu.h"

void okl__offsets_at(const okl_layout *layout, int64_t n, int64_t *at) {
    for (int i = 0; i < layout->count; i++) at[i] = 0;
    for (const okl_layout_axis *axis = layout->axes; n; axis++) {
        const int64_t rest = n < axis->size ? 0 : n / axis->size;
        for (int i = 0; i < layout->count; i++) at[i] += (n - rest * axis->size) * axis->strides[i];
        n = rest;
    }
}

void okl__open_hand(okl_hand *h, const okl_scatter *s) {
    const okl_job *job = s->job;
    const okl_tensor *out = job->facts.placed[0];
    okl__open_block(&h->block, job, job->step->walked);
    h->s = s;
    h->out = (char *)out->data + out->offset * okl__size(job, 0);
    h->lanes = okl__block_lanes(job, job->step->walked);
    h->values = h->block.slots[0] = h->block.buffers[0];
    h->places = h->block.slots[job->step->position] = h->block.buffers[job->step->position];
}

int okl__take_piece(okl_hand *h, const okl_layout *layout, int64_t first, int64_t end) {
    const int64_t row = layout->axes[0].size, x = first % row,
                  most = okl__min(end - first, h->lanes);
    h->length = (int)okl__min(most, row - x);
    h->rows = 1;
    if (h->length == row && layout->rank > 1)
        h->rows =
            (int)okl__min(most / row, layout->axes[1].size - first / row % layout->axes[1].size);
    okl__offsets_at(layout, first, h->at);
    return h->length * h->rows;
}

static okl_patch patch_of(const okl_hand *h, const okl_layout *layout, int operand) {
    return (okl_patch){h->length, h->rows, layout->axes[0].strides[operand],
                       h->rows > 1 ? layout->axes[1].strides[operand] : 0};
}

void okl__run_piece(okl_hand *h, const okl_layout *layout, const int64_t *shifts,
                    const okl_part *part) {
    const uint32_t written = 1U | 1U << h->s->job->step->position;
    for (uint32_t left = part->slots & ~written; left; left &= left - 1) {
        const int i = __builtin_ctz(left);
        okl__fill_slot(&h->block, i, layout->starts[i] + h->at[i] + (shifts ? shifts[i] : 0),
                       patch_of(h, layout, i));
    }
    okl__run_part(&h->block, part, h->length * h->rows);
}

void okl__add_columns(okl_hand *h, const okl_layout *layout) {
    const okl_patch p = patch_of(h, layout, 0);
    int64_t *place = h->places;
    for (int y = 0; y < p.rows; y++)
        for (int x = 0; x < p.length; x++, place++)
            *place += *place == OKL_NOWHERE ? 0 : h->at[0] + y * p.row_step + x * p.step;
}

int okl__take_writes(okl_hand *h, int64_t first, int64_t end) {
    const okl_scatter *s = h->s;
    const int count = okl__take_piece(h, &s->frame, first, end);
    okl__run_piece(h, &s->frame, NULL, &s->job->step->aim);
    okl__run_piece(h, &s->frame, NULL, &s->job->step->map);
    if (s->width > 1) okl__add_columns(h, &s->frame);
    return count;
}
