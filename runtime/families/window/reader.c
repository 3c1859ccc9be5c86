/* How a window's part reads on the cpu; see okl_reader. */
#include "window.h"

#include "kernel/block.h"

#include <string.h>

/* Past these, clipping a run to its axis could overflow. */
#define MOST_STEP (UINT64_C(1) << 31)
#define MOST_SUBSCRIPT (INT64_C(1) << 62)
#define NOWHERE (UINT64_C(1) << 63) /* no element's offset */

static const okl_cpu_reader *reader_of(const okl_lanes *e) {
    return (const okl_cpu_reader *)e->reader;
}

static uint64_t shifted(int64_t subscript, const int64_t *shifts, ptrdiff_t d) {
    return (uint64_t)subscript + (uint64_t)shifts[2 * d] + (uint64_t)shifts[2 * d + 1];
}

static uint64_t step_of(const int64_t *subscripts, int live) {
    return live > 1 ? (uint64_t)subscripts[1] - (uint64_t)subscripts[0] : 0;
}

static uint32_t aim(const okl_lanes *e, int tensor, const int64_t *site) {
    const int live = reader_of(e)->live;
    uint32_t axes = 0;
    for (int d = 0; d < e->facts->placed[tensor]->rank; d++, site += OKL_BLOCK) {
        const uint64_t step = step_of(site, live);
        uint64_t odd = step + MOST_STEP > 2 * MOST_STEP;
        for (int j = 2; j < live; j++) odd |= (uint64_t)site[j] - (uint64_t)site[j - 1] - step;
        axes |= (uint32_t)(odd != 0) << d;
    }
    return axes;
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

/* What the axes that step evenly make of a read: the lanes inside them, and where those lie. */
typedef struct {
    int64_t from, to;
    uint64_t at, pitch; /* `at` is for lane 0 */
} run;

/* Each axis has `lanes` subscripts. */
static inline run find_run(const okl_tensor *t, const int64_t *site, int lanes, int live,
                           uint32_t odd, const int64_t *shifts) {
    run r = {.to = live};
    for (int d = 0; d < t->rank; d++, site += lanes) {
        if (okl__has(odd, d)) continue;
        const uint64_t first = shifted(*site, shifts, d), step = step_of(site, live);
        clip((int64_t)first, (int64_t)step, t->shape[d], &r.from, &r.to);
        r.at += first * (uint64_t)t->strides[d], r.pitch += step * (uint64_t)t->strides[d];
    }
    return r;
}

static inline __attribute__((always_inline)) void
pick(char *to, const char *memory, const uint64_t *at, int count, int64_t size) {
    for (int j = 0; j < count; j++, to += size) {
        if (at[j] == NOWHERE)
            memset(to, 0, (size_t)size);
        else
            memcpy(to, memory + (int64_t)at[j] * size, (size_t)size);
    }
}

/* Reads the lanes of a run whose `odd` axes go anywhere. */
static void gather(const okl_lanes *e, int tensor, const int64_t *site, uint32_t odd,
                   const int64_t *shifts, const run *r, void *lanes) {
    const okl_job *job = reader_of(e)->job;
    const okl_tensor *t = job->facts.placed[tensor];
    const int count = (int)(r->to - r->from);
    uint64_t at[OKL_BLOCK];
    for (int j = 0; j < count; j++) at[j] = r->at + (uint64_t)(r->from + j) * r->pitch;
    for (site += r->from; odd; odd &= odd - 1) {
        const ptrdiff_t d = __builtin_ctz(odd);
        const uint64_t shift = shifted(0, shifts, d), size = (uint64_t)t->shape[d],
                       stride = (uint64_t)t->strides[d];
        for (int j = 0; j < count; j++) {
            const uint64_t subscript = (uint64_t)site[d * OKL_BLOCK + j] + shift;
            at[j] = subscript < size && at[j] != NOWHERE ? at[j] + subscript * stride : NOWHERE;
        }
    }
    uint32_t narrow[OKL_BLOCK];
    char *to = okl__is_as_slot(job, tensor) ? lanes : (char *)narrow;
    switch (okl__size(job, tensor)) {
    case 1: pick(to, e->memory[tensor], at, count, 1); break;
    case 2: pick(to, e->memory[tensor], at, count, 2); break;
    case 4: pick(to, e->memory[tensor], at, count, 4); break;
    case 8: pick(to, e->memory[tensor], at, count, 8); break;
    default: pick(to, e->memory[tensor], at, count, 16);
    }
    if (to != lanes)
        okl__widen(job->facts.dtypes[tensor], lanes, narrow, (okl_patch){count, 1, 1, 0});
}

static const char *start_of(const okl_lanes *e, int tensor, const run *r) {
    const int64_t at = (int64_t)(r->at + (uint64_t)r->from * r->pitch);
    return (const char *)e->memory[tensor] + at * okl__size(reader_of(e)->job, tensor);
}

static const void *fetch(const okl_lanes *e, int tensor, const int64_t *site, uint32_t odd,
                         const int64_t *shifts, void *to) {
    const okl_job *job = reader_of(e)->job;
    const run r =
        find_run(job->facts.placed[tensor], site, OKL_BLOCK, reader_of(e)->live, odd, shifts);
    const int count = (int)(r.to - r.from);
    if (!odd && count == e->count && r.pitch == 1 && okl__is_as_slot(job, tensor))
        return start_of(e, tensor, &r);
    const size_t size = okl_dtype_size(okl__slot_type(job, tensor));
    if (r.from >= r.to) return memset(to, 0, (size_t)e->count * size);
    char *lanes = (char *)to + (size_t)r.from * size;
    if (r.from) memset(to, 0, (size_t)r.from * size);
    if (r.to < e->count) memset(lanes + (size_t)count * size, 0, (size_t)(e->count - r.to) * size);
    if (odd)
        gather(e, tensor, site, odd, shifts, &r, lanes);
    else
        okl__widen(job->facts.dtypes[tensor], lanes, start_of(e, tensor, &r),
                   (okl_patch){count, 1, count > 1 ? (int64_t)r.pitch : 0, 0});
    return to;
}

static void fetch_one(const okl_lanes *e, int tensor, const int64_t *site, const int64_t *shifts,
                      void *to) {
    const okl_job *job = reader_of(e)->job;
    const run r = find_run(job->facts.placed[tensor], site, 1, 1, 0, shifts);
    if (r.from < r.to)
        okl__widen(job->facts.dtypes[tensor], to, start_of(e, tensor, &r), (okl_patch){1, 1, 1, 0});
    else
        memset(to, 0, okl_dtype_size(okl__slot_type(job, tensor)));
}

okl_cpu_reader okl__cpu_reader(const okl_job *job, uint32_t steady, char *room) {
    return (okl_cpu_reader){{room, steady, aim, fetch, fetch_one}, job, 0};
}
