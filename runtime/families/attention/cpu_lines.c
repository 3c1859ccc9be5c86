/* Reads and writes the lines of attention's sides on the cpu. */
#include "cpu.h"

#include <string.h>

static int64_t columns_of(const okl_attending *p, int side) {
    return side < OKL_VALUES ? p->n.depth : side == OKL_SUMMARIES ? 1 : p->n.width;
}

static bool widens(const okl_attending *p, int side) {
    return p->sides[side].tensor && okl__compute_type(p->sides[side].dtype) == p->code->type;
}

/* NULL for a line outside its tensor. */
static const char *line_at(const okl_query_tile *t, int side, const int64_t *at) {
    const okl_attending *p = t->plan->p;
    const okl_side_code *code = &p->code->sides[side];
    const char *const origin = t->e->memory[code->tensor];
    const int64_t offset = code->line(t->e, at);
    if (offset == OKL_NOWHERE || !origin) return NULL;
    return origin + offset * okl__size(p->job, code->tensor);
}

void okl__read_line(const okl_query_tile *t, int side, const int64_t *at, void *to) {
    const okl_attending *p = t->plan->p;
    const int count = (int)columns_of(p, side);
    const char *const line = widens(p, side) ? line_at(t, side, at) : NULL;
    if (line)
        okl__widen(p->sides[side].dtype, to, line, (okl_patch){count, 1, p->sides[side].step, 0});
    else
        p->code->sides[side].loop[t->plan->isa](t->e, at, to, count, 0);
}

void okl__write_line(const okl_query_tile *t, int side, const int64_t *at, void *means,
                     double log_sum) {
    const okl_attending *p = t->plan->p;
    const int count = (int)columns_of(p, side);
    if (!count) return;
    p->code->sides[side].loop[t->plan->isa](t->e, at, means, count, log_sum);
    okl__narrow(p->sides[side].dtype, (char *)line_at(t, side, at), means,
                (okl_patch){count, 1, p->sides[side].step, 0});
}

/* For lines that step along an axis, where the first and the last tell of the rest. */
static bool find_even_lines(const okl_query_tile *t, int side, int64_t *at, int count,
                            okl_found_lines *found) {
    const char *const first = line_at(t, side, at);
    at[OKL_AT_KEY] += count - 1;
    const char *const last = line_at(t, side, at);
    if (!first || !last) return false;
    const int64_t pitch = (last - first) / okl__max(count - 1, 1);
    for (int j = 0; j < count; j++) found->lines[j] = first + j * pitch;
    return true;
}

static bool find_in_place(const okl_query_tile *t, int side, int64_t *at, int count,
                          okl_found_lines *found) {
    const okl_attending *p = t->plan->p;
    const okl_side *its = &p->sides[side];
    found->kernels = widens(p, side) && its->step == 1 ? okl__matrix_kernels(its->dtype) : NULL;
    found->size = (int)okl_dtype_size(its->dtype);
    if (!found->kernels || (side == OKL_VALUES && t->plan->streams && p->n.width % OKL_GRAIN))
        return false;
    if (p->code->sides[side].along >= 0) return find_even_lines(t, side, at, count, found);
    for (int j = 0; j < count; j++, at[OKL_AT_KEY]++)
        if (!(found->lines[j] = line_at(t, side, at))) return false;
    return true;
}

void okl__find_lines(const okl_query_tile *t, int side, int64_t key, int count, char *spare,
                     okl_found_lines *found) {
    const okl_cpu_attention *plan = t->plan;
    const int64_t pitch = side == OKL_KEYS ? plan->depth_pitch : plan->width_pitch;
    const int64_t columns = columns_of(plan->p, side);
    int64_t at[OKL_AT_COUNT];
    memcpy(at, t->rows[0].at, sizeof at);
    at[OKL_AT_KEY] = key;
    if (find_in_place(t, side, at, count, found)) return;
    found->kernels = okl__matrix_kernels(plan->p->code->type), found->size = plan->size;
    for (int j = 0; j < count; j++) {
        char *const line = spare + j * pitch * plan->size;
        at[OKL_AT_KEY] = key + j;
        okl__read_line(t, side, at, line);
        memset(line + columns * plan->size, 0, (size_t)((-columns & (OKL_GRAIN - 1)) * plan->size));
        found->lines[j] = line;
    }
}

okl_line_run okl__line_run(const okl_found_lines *found, int first, int end) {
    const char *const *lines = found->lines + first;
    const int most = end - first;
    const int64_t bytes = most > 1 ? lines[1] - lines[0] : 0;
    int count = 1;
    while (count < most && lines[count] - lines[count - 1] == bytes) count++;
    return (okl_line_run){lines[0], count, bytes >> __builtin_ctz((unsigned)found->size)};
}
