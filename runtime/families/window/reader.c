/* How a window's part reads on the cpu; see okl_reader. */
#include "window.h"

#include "kernel/block.h"

#include <string.h>

/* Past these, clipping a run to its axis could overflow. */
#define MOST_STEP (UINT64_C(1) << 31)
#define MOST_SUBSCRIPT (INT64_C(1) << 62)

static const okl_cpu_reader *reader_of(const okl_lanes *e) {
    return (const okl_cpu_reader *)e->reader;
}

static uint64_t shifted(int64_t subscript, const int64_t *shifts, ptrdiff_t d) {
    return (uint64_t)subscript + (uint64_t)shifts[2 * d] + (uint64_t)shifts[2 * d + 1];
}

static uint64_t step_of(const int64_t *subscripts, int live) {
    return live > 1 ? (uint64_t)subscripts[1] - (uint64_t)subscripts[0] : 0;
}

static bool aim(const okl_lanes *e, int tensor, const int64_t *site) {
    const int live = reader_of(e)->live;
    uint64_t odd = 0;
    for (int d = 0; d < e->facts->placed[tensor]->rank && !odd; d++, site += OKL_BLOCK) {
        const uint64_t step = step_of(site, live);
        odd = step + MOST_STEP > 2 * MOST_STEP;
        for (int j = 2; j < live; j++) odd |= (uint64_t)site[j] - (uint64_t)site[j - 1] - step;
    }
    return !odd;
}

/* Narrows the lanes `from` to `to` to those whose subscripts are inside an axis. */
static void clip(int64_t first, int64_t step, int64_t size, int64_t *from, int64_t *to) {
    if (first < -MOST_SUBSCRIPT || first > MOST_SUBSCRIPT) *to = 0;
    if (*from >= *to) return;
    if (step < 0) first = size - 1 - first, step = -step;
    if (first + *from * step < 0) *from = step ? okl__ceil_div(-first, step) : *to;
    if (first + (*to - 1) * step >= size)
        *to = step && first < size ? okl__ceil_div(size - first, step) : 0;
}

static const void *fetch_run(const okl_lanes *e, int tensor, const int64_t *site,
                             const int64_t *shifts, char *lanes) {
    const okl_job *job = reader_of(e)->job;
    const okl_tensor *t = job->facts.placed[tensor];
    const int live = reader_of(e)->live;
    const size_t size = okl_dtype_size(okl__slot_type(job, tensor));
    int64_t from = 0, to = live;
    uint64_t at = 0, pitch = 0;
    for (int d = 0; d < t->rank; d++, site += OKL_BLOCK) {
        const uint64_t first = shifted(*site, shifts, d), step = step_of(site, live);
        clip((int64_t)first, (int64_t)step, t->shape[d], &from, &to);
        at += first * (uint64_t)t->strides[d], pitch += step * (uint64_t)t->strides[d];
    }
    if (from >= to) return memset(lanes, 0, (size_t)e->count * size);
    const char *first = (const char *)e->memory[tensor] +
                        (int64_t)(at + (uint64_t)from * pitch) * okl__size(job, tensor);
    if (to - from == e->count && pitch == 1 && okl__is_as_slot(job, tensor)) return first;
    if (from) memset(lanes, 0, (size_t)from * size);
    if (to < e->count) memset(lanes + (size_t)to * size, 0, (size_t)(e->count - to) * size);
    const okl_patch patch = {(int)(to - from), 1, to - from > 1 ? (int64_t)pitch : 0, 0};
    okl__widen(job->facts.dtypes[tensor], lanes + (size_t)from * size, first, patch);
    return lanes;
}

static inline __attribute__((always_inline)) void pick(char *to, const char *memory,
                                                       const uint64_t *at, const bool *outside,
                                                       int count, int64_t size) {
    for (int j = 0; j < count; j++, to += size) {
        if (outside[j])
            memset(to, 0, (size_t)size);
        else
            memcpy(to, memory + (int64_t)at[j] * size, (size_t)size);
    }
}

/* Each axis has `pitch` subscripts. */
static void gather(const okl_lanes *e, int tensor, const int64_t *site, int pitch, int count,
                   const int64_t *shifts, void *lanes) {
    const okl_job *job = reader_of(e)->job;
    const okl_tensor *t = job->facts.placed[tensor];
    uint64_t at[OKL_BLOCK];
    bool outside[OKL_BLOCK];
    for (int j = 0; j < count; j++) at[j] = 0, outside[j] = false;
    for (int d = 0; d < t->rank; d++, site += pitch) {
        const uint64_t shift = shifted(0, shifts, d), size = (uint64_t)t->shape[d],
                       stride = (uint64_t)t->strides[d];
        for (int j = 0; j < count; j++) {
            outside[j] |= (uint64_t)site[j] + shift >= size;
            at[j] += ((uint64_t)site[j] + shift) * stride;
        }
    }
    uint32_t narrow[OKL_BLOCK];
    char *to = okl__is_as_slot(job, tensor) ? lanes : (char *)narrow;
    switch (okl__size(job, tensor)) {
    case 1: pick(to, e->memory[tensor], at, outside, count, 1); break;
    case 2: pick(to, e->memory[tensor], at, outside, count, 2); break;
    case 4: pick(to, e->memory[tensor], at, outside, count, 4); break;
    case 8: pick(to, e->memory[tensor], at, outside, count, 8); break;
    default: pick(to, e->memory[tensor], at, outside, count, 16);
    }
    if (to != lanes)
        okl__widen(job->facts.dtypes[tensor], lanes, narrow, (okl_patch){count, 1, 1, 0});
}

static const void *fetch(const okl_lanes *e, int tensor, const int64_t *site, bool even,
                         const int64_t *shifts, void *to) {
    if (even) return fetch_run(e, tensor, site, shifts, to);
    gather(e, tensor, site, OKL_BLOCK, e->count, shifts, to);
    return to;
}

static void fetch_one(const okl_lanes *e, int tensor, const int64_t *site, const int64_t *shifts,
                      void *to) {
    gather(e, tensor, site, 1, 1, shifts, to);
}

okl_cpu_reader okl__cpu_reader(const okl_job *job, char *room) {
    return (okl_cpu_reader){{room, aim, fetch, fetch_one}, job, 0};
}
