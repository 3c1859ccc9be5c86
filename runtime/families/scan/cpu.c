/* A scan on the cpu. A thread takes some rows side by side, from their start to their end. */
#include "scan.h"

#include "device/context.h"
#include "kernel/block.h"
#include "running.h"

#include <string.h>

enum { TASK_ELEMENTS = 1 << 16, SHORT_ROW = 32, SERIAL_ROWS = 8 };

typedef struct {
    okl_scan s;
    int abreast, steps; /* of a patch */
    int64_t bundles, side_bundles, bundles_per_task;
} sweep;

/* Some rows on their way. */
typedef struct {
    okl_block block;
    void *states[OKL_MAX_ROW_SLOTS];
    int64_t at[OKL_MAX_OPERANDS];
    int abreast, steps;
    _Alignas(64) char slots[OKL_BLOCK_BYTES], state[OKL_BLOCK_BYTES / 2];
} bundle;

static bool folds(const okl_row_slot *slot) {
    return okl__is_total(slot) && slot->role != OKL_ROW_PAIRED;
}

static okl_patch patch_of(const okl_scan *s, const bundle *b, int operand, int steps) {
    const int64_t along = s->frame.axes[OKL_ALONG_AXIS].strides[operand];
    if (b->abreast == 1) return (okl_patch){steps, 1, along, 0};
    return (okl_patch){b->abreast, steps, s->frame.axes[OKL_BETWEEN_AXIS].strides[operand], along};
}

static void run_stage(const okl_step *step, bundle *b, int stage, bool first) {
    okl_block *block = &b->block;
    const int count = b->abreast * b->steps;
    okl__run_part(block, &step->stages[stage].terms, count);
    block->lanes.count = count, block->lanes.spare = 0, block->lanes.abreast = b->abreast;
    if (step->stages[stage].row.run[0]) step->stages[stage].row.run[okl__cpu_isa()](&block->lanes);
    for (int n = 0; n < step->row_slot_count; n++) {
        const okl_row_slot *slot = &step->row_slots[n];
        if (slot->stage != stage || !folds(slot)) continue;
        void *const *own = &block->slots[OKL_MAX_OPERANDS + n];
        void *paired = n + 1 < step->row_slot_count ? own[1] : NULL;
        if (paired && (slot->role == OKL_ROW_ARGMIN || slot->role == OKL_ROW_ARGMAX))
            memcpy(paired, block->slots[step->position], (size_t)count * sizeof(int64_t));
        okl__find_running (*slot)(
            &(okl_running){*own, paired, b->states[n], count, b->abreast, first});
    }
}

static void put(const okl_scan *s, bundle *b) {
    const okl_job *job = s->job;
    const size_t size = (size_t)okl__size(job, 0);
    const int count = b->abreast * b->steps;
    const int64_t between = s->frame.axes[OKL_BETWEEN_AXIS].strides[0];
    _Alignas(16) char narrow[OKL_BLOCK * 16], nowhere[16];
    const char *values = okl__is_as_slot(job, 0) ? b->block.slots[0] : narrow;
    okl__run_part(&b->block, &job->step->aim, count);
    if (values == narrow)
        okl__narrow(job->facts.dtypes[0], narrow, b->block.slots[0], (okl_patch){count, 1, 1, 0});
    const int64_t *places = b->block.slots[job->step->position];
    const uintptr_t bin = (uintptr_t)nowhere, out = (uintptr_t)job->facts.placed[0]->data;
    const int64_t abreast = b->abreast;
    /* With no branch, as what is dropped may be at random. */
#define PUT_EACH(bytes)                                                                            \
    for (int r = 0; r < abreast; r++) {                                                            \
        const uintptr_t row = out - bin + (uintptr_t)(b->at[0] + r * between) * (bytes);           \
        for (int64_t j = r; j < count; j += abreast) {                                             \
            const uintptr_t keeps = -(uintptr_t)(places[j] != OKL_NOWHERE);                        \
            const uintptr_t to = bin + ((row + (uintptr_t)places[j] * (bytes)) & keeps);           \
            memcpy((void *)to, values + j * (bytes), bytes);                                       \
        }                                                                                          \
    }
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    switch (size) {
    case 1: PUT_EACH(1) break;
    case 2: PUT_EACH(2) break;
    case 4: PUT_EACH(4) break;
    case 8: PUT_EACH(8) break;
    default: PUT_EACH(16)
    }
    /* NOLINTEND(performance-no-int-to-ptr) */
}

/* Runs the map on so many steps, and writes its outputs. */
static void finish(const okl_scan *s, bundle *b, int steps) {
    const okl_job *job = s->job;
    for (int i = 0; i < job->out_count; i++)
        okl__fill_slot(&b->block, i, b->at[i], patch_of(s, b, i, steps));
    if (okl__scan_puts(job)) b->block.slots[0] = b->block.buffers[0];
    okl__run_part(&b->block, &job->step->map, b->abreast * steps);
    if (okl__scan_puts(job)) {
        put(s, b);
        return;
    }
    for (int i = 0; i < job->out_count; i++)
        okl__empty_slot(&b->block, i, b->at[i], patch_of(s, b, i, steps));
}

/* Brings the last step's running totals, which are those of the rows, to the first lanes. */
static void take_totals(const okl_step *step, bundle *b) {
    for (int n = 0; n < step->row_slot_count && b->steps > 1; n++) {
        const size_t bytes = okl_dtype_size(step->row_slots[n].dtype) * (size_t)b->abreast;
        char *slot = b->block.slots[OKL_MAX_OPERANDS + n];
        memcpy(slot, slot + (size_t)(b->steps - 1) * bytes, bytes);
    }
}

static void run_bundle(const sweep *w, bundle *b, int64_t number) {
    const okl_scan *s = &w->s;
    const okl_job *job = s->job;
    const okl_layout *frame = &s->frame;
    const okl_layout_axis *side = &frame->axes[OKL_BETWEEN_AXIS];
    const int64_t first_row = number % w->side_bundles * w->abreast;
    b->abreast = (int)okl__min(w->abreast, side->size - first_row);
    for (int i = 0; i < frame->count; i++)
        b->at[i] = frame->starts[i] + first_row * side->strides[i];
    number /= w->side_bundles;
    for (int d = OKL_OUTER_AXES; d < frame->rank; number /= frame->axes[d++].size)
        for (int i = 0; i < frame->count; i++)
            b->at[i] += number % frame->axes[d].size * frame->axes[d].strides[i];

    const uint32_t read = frame->used & ~((uint32_t)okl__scan_puts(job) << job->step->position);
    for (int64_t done = 0; done < s->length || !done; done += w->steps) {
        b->steps = (int)okl__min(w->steps, s->length - done);
        for (int i = job->out_count; i < frame->count; i++)
            if (okl__has(read, i))
                okl__fill_slot(&b->block, i, b->at[i], patch_of(s, b, i, b->steps ? b->steps : 1));
        for (int stage = 0; stage < job->step->stage_count; stage++)
            run_stage(job->step, b, stage, !done);
        if (!okl__scans_per_row(job)) finish(s, b, b->steps);
        for (int i = 0; i < frame->count; i++)
            b->at[i] += b->steps * frame->axes[OKL_ALONG_AXIS].strides[i];
    }
    if (!okl__scans_per_row(job)) return;
    take_totals(job->step, b);
    finish(s, b, 1);
}

static void run_task(void *context, int64_t task) {
    const sweep *w = context;
    const okl_step *step = w->s.job->step;
    const size_t lanes = (size_t)okl__round_up((int64_t)w->abreast * w->steps, OKL_GRAIN);
    bundle b;
    okl__open_block(&b.block, w->s.job, step->walked);
    for (int i = 0; i < w->s.frame.count; i++) b.block.slots[i] = b.block.buffers[i];
    char *slots = b.slots, *state = b.state;
    for (int n = 0; n < step->row_slot_count; n++) {
        const size_t bytes = lanes * okl_dtype_size(step->row_slots[n].dtype);
        b.block.slots[OKL_MAX_OPERANDS + n] = memset(slots, 0, bytes), slots += bytes;
        b.states[n] = state;
        state += folds(&step->row_slots[n]) ? (size_t)w->abreast * OKL_STATE_BYTES : 0;
    }
    const int64_t end = okl__min((task + 1) * w->bundles_per_task, w->bundles);
    for (int64_t number = task * w->bundles_per_task; number < end; number++)
        run_bundle(w, &b, number);
}

static void size_patch(const okl_context *ctx, sweep *w) {
    const okl_scan *s = &w->s;
    const okl_step *step = s->job->step;
    int64_t lanes = okl__block_lanes(s->job, step->walked), bytes = 0, states = 0;
    for (int n = 0; n < step->row_slot_count; n++) {
        bytes += (int64_t)okl_dtype_size(step->row_slots[n].dtype);
        states += folds(&step->row_slots[n]);
    }
    while (lanes * bytes > OKL_BLOCK_BYTES) lanes /= 2;
    const int64_t side = s->frame.axes[OKL_BETWEEN_AXIS].size;
    const int64_t share = okl__round_up(okl__ceil_div(s->rows, ctx->workers.count), OKL_GRAIN);
    int64_t abreast = s->serial ? SERIAL_ROWS : 1;
    if (s->length < SHORT_ROW) abreast = lanes / okl__max(s->length, 1);
    if (s->across) abreast = okl__min(lanes, share);
    abreast = okl__min(abreast, OKL_BLOCK_BYTES / 2 / OKL_STATE_BYTES / okl__max(states, 1));
    w->abreast = (int)okl__max(okl__min(abreast, side), 1);
    w->steps = (int)okl__min(lanes / w->abreast, okl__max(s->length, 1));
}

/* Whether two rows could aim at one place, so that their order matters. */
static bool rows_may_meet(const okl_scan *s) {
    bool may = false;
    for (int d = OKL_BETWEEN_AXIS; okl__scan_puts(s->job) && d < s->frame.rank; d++)
        may |= s->frame.axes[d].size > 1 && !s->frame.axes[d].strides[0];
    return may;
}

okl_status okl__cpu_scan(okl_context *ctx, const okl_job *job) {
    sweep w;
    okl__find_scan(job, &w.s);
    size_patch(ctx, &w);
    const int64_t side = w.s.frame.axes[OKL_BETWEEN_AXIS].size;
    w.side_bundles = okl__ceil_div(side, w.abreast);
    w.bundles = w.s.rows / side * w.side_bundles;
    w.bundles_per_task = okl__ceil_div(TASK_ELEMENTS, w.abreast * okl__max(w.s.length, 1));
    if (rows_may_meet(&w.s)) w.bundles_per_task = w.bundles;
    okl__parallel(&ctx->workers, okl__ceil_div(w.bundles, w.bundles_per_task), run_task, &w);
    return OKL_OK;
}
