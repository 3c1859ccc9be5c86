/* One step of keys on the cpu. A band of rows at a time, it multiplies the queries by the keys,
 * turns the products into weights, and multiplies those by the values. */
#include "cpu.h"

#include <string.h>

enum { RUN = 16, AHEAD = 2 * RUN }; /* lines that are read at a time, and fetched before them */

/* Keys, counted from the step's first. */
typedef struct {
    int first, end;
} range;

typedef struct {
    const okl_query_tile *t;
    int64_t key;
    int count;
    okl_found_lines keys, values;
} step;

static int clamp_to(const step *s, int64_t key) {
    return key <= s->key ? 0 : key >= s->key + s->count ? s->count : (int)(key - s->key);
}

static range range_of(const step *s, int row) {
    const int64_t *const at = s->t->rows[row].at;
    return (range){clamp_to(s, at[OKL_AT_FIRST]), clamp_to(s, at[OKL_AT_END])};
}

static char *line_of(const okl_cpu_attention *plan, char *lines, int64_t pitch, int64_t line) {
    return lines + line * pitch * plan->size;
}

static char *score_at(const okl_query_tile *t, int y, int key) {
    return t->scores + ((int64_t)y * OKL_MOST_STEP + key) * t->plan->size;
}

static int strip_width(const okl_cpu_attention *plan, const okl_strip_kernel *kernel) {
    return kernel->bytes / plan->size;
}

/* Many rows: keys and values are packed once for all of them. */

static void copy_lines(const okl_found_lines *found, int first, int end, okl_lines to, int size) {
    for (okl_line_run run; first < end; first += run.count) {
        run = okl__line_run(found, first, end);
        to.from = run.first, to.count = run.count, to.from_pitch = run.pitch;
        found->kernels->copy(&to);
        to.to = (char *)to.to + run.count * to.to_pitch * size;
    }
}

static void pack_keys(step *s) {
    const okl_query_tile *t = s->t;
    const okl_cpu_attention *plan = t->plan;
    const int depth = (int)plan->p->n.depth, width = strip_width(plan, &plan->by_keys);
    okl__find_lines(t, OKL_KEYS, s->key, s->count, t->spare, &s->keys);
    if (s->keys.lines[0] != t->spare)
        copy_lines(&s->keys, 0, s->count, okl__lines(t->spare, depth, 0, plan->depth_pitch),
                   plan->size);
    for (int n = 0; n < s->count; n += width)
        okl__turn(line_of(plan, t->keys, depth, n), width,
                  line_of(plan, t->spare, plan->depth_pitch, n), plan->depth_pitch, depth,
                  (int)okl__min(width, s->count - n), plan->size);
}

static void pack_values(step *s) {
    const okl_cpu_attention *plan = s->t->plan;
    const int width = strip_width(plan, &plan->by_values);
    okl__find_lines(s->t, OKL_VALUES, s->key, s->count, s->t->spare, &s->values);
    copy_lines(&s->values, 0, s->count,
               (okl_lines){.to = s->t->values,
                           .length = (int)plan->p->n.width,
                           .piece = width,
                           .to_pitch = width,
                           .piece_pitch = (int64_t)OKL_MOST_STEP * width},
               plan->size);
}

static void by_packed_keys(const okl_query_tile *t, okl_strip strip, range keys) {
    const okl_cpu_attention *plan = t->plan;
    const int first = keys.first & -strip_width(plan, &plan->by_keys);
    strip.columns = line_of(plan, t->keys, strip.depth, first);
    strip.sums = score_at(t, 0, first), strip.width = keys.end - first;
    plan->by_keys.strip(&strip);
}

static void by_packed_values(const okl_query_tile *t, okl_strip strip, range keys) {
    const okl_cpu_attention *plan = t->plan;
    strip.width = strip_width(plan, &plan->by_values), strip.depth = keys.end - keys.first;
    for (int64_t x = 0; x < plan->p->n.width; x += strip.width) {
        strip.columns =
            t->values + (x * OKL_MOST_STEP + (int64_t)keys.first * strip.width) * plan->size;
        strip.sums = t->fresh + x * plan->size;
        plan->by_values.strip(&strip);
    }
}

/* Few rows: they are read where they lie. A line is too short for the processor to see a stream. */

/* Lines are counted through the keys and then the values. After those it guesses the next keys. */
static uintptr_t address_of(const step *s, int line) {
    const char *const *keys = s->keys.lines;
    if (line < 2 * s->count)
        return (uintptr_t)(line < s->count ? keys[line] : s->values.lines[line - s->count]);
    const uintptr_t pitch = s->count > 1 ? (uintptr_t)(keys[1] - keys[0]) : 0;
    return (uintptr_t)keys[s->count - 1] + (uintptr_t)(line - 2 * s->count + 1) * pitch;
}

static int64_t ahead_of(const step *s, int line) {
    return (int64_t)(address_of(s, line + AHEAD) - address_of(s, line));
}

/* It asks for the first keys at once. The kernels ask for the rest as they go. */
static void find_in_place(step *s) {
    okl__find_lines(s->t, OKL_KEYS, s->key, s->count, s->t->keys, &s->keys);
    for (int line = 0; line < okl__min(AHEAD, s->count); line++)
        for (int64_t at = 0; at < s->t->plan->p->n.depth * s->keys.size; at += OKL_CACHE_LINE)
            __builtin_prefetch(s->keys.lines[line] + at);
    okl__find_lines(s->t, OKL_VALUES, s->key, s->count, s->t->values, &s->values);
}

static void by_keys_in_place(const step *s, okl_strip strip, range keys) {
    const okl_query_tile *t = s->t;
    memset(t->scores, 0, (size_t)(score_at(t, strip.height, 0) - t->scores));
    for (int n = keys.first; n < keys.end;) {
        const okl_line_run run = okl__line_run(&s->keys, n, (int)okl__min(n + RUN, keys.end));
        strip.ahead = ahead_of(s, n);
        strip.columns = run.first, strip.column_pitch = run.pitch, strip.sums = score_at(t, 0, n);
        strip.apart = run.count / OKL_DOT_COLUMNS;
        strip.width = strip.apart ? (int)strip.apart : run.count;
        okl__by_thin_bands(s->keys.kernels->dots, strip, t->plan->size);
        n += strip.apart ? strip.width * OKL_DOT_COLUMNS : run.count;
    }
}

static void by_values_in_place(const step *s, okl_strip strip, range keys) {
    const okl_cpu_attention *plan = s->t->plan;
    memset(strip.sums, 0, (size_t)(strip.height * strip.sums_pitch * plan->size));
    strip.width = (int)okl__round_up(plan->p->n.width, OKL_GRAIN);
    for (int n = keys.first; n < keys.end; n += strip.depth) {
        const okl_line_run run = okl__line_run(&s->values, n, (int)okl__min(n + RUN, keys.end));
        strip.ahead = ahead_of(s, s->count + n);
        strip.columns = run.first, strip.column_pitch = run.pitch, strip.depth = run.count;
        okl__by_thin_bands(s->values.kernels->pass, strip, plan->size);
        strip.rows = (const char *)strip.rows + (int64_t)run.count * plan->size;
    }
}

/* Either way. */

static void multiply_by_keys(const step *s, int top, int height, range keys) {
    const okl_cpu_attention *plan = s->t->plan;
    const okl_strip strip = {.rows = line_of(plan, s->t->queries, plan->depth_pitch, top),
                             .height = height,
                             .depth = (int)plan->p->n.depth,
                             .row_pitch = plan->depth_pitch,
                             .sums_pitch = OKL_MOST_STEP,
                             .row_step = 1,
                             .reals = 1,
                             .fresh = true};
    if (plan->streams)
        by_keys_in_place(s, strip, keys);
    else
        by_packed_keys(s->t, strip, keys);
}

/* Fills the first lines of `fresh`, from the band's weights from row `y` on. */
static void multiply_by_values(const step *s, int y, int height, range keys) {
    const okl_strip strip = {.rows = score_at(s->t, y, keys.first),
                             .sums = s->t->fresh,
                             .height = height,
                             .row_pitch = OKL_MOST_STEP,
                             .sums_pitch = s->t->plan->width_pitch,
                             .row_step = 1,
                             .reals = 1,
                             .fresh = true};
    if (s->t->plan->streams)
        by_values_in_place(s, strip, keys);
    else
        by_packed_values(s->t, strip, keys);
}

/* Leaves weights of 0 for those of the band's keys that are not the row's own. */
static double weigh(const step *s, okl_row *row, int y, range own, range band) {
    const okl_query_tile *t = s->t;
    const okl_softmax_loops *loops = t->plan->loops;
    const int first = band.first & -OKL_GRAIN, end = (band.end + OKL_GRAIN - 1) & -OKL_GRAIN;
    row->at[OKL_AT_KEY] = s->key + first;
    t->plan->p->code->score[t->plan->isa](t->e, row->at, score_at(t, y, first), end - first, 0);
    if (own.first > first) loops->hide(score_at(t, y, first), own.first - first);
    if (own.end < end) loops->hide(score_at(t, y, own.end), end - own.end);
    return loops->weigh(score_at(t, y, first), end - first, &row->weights);
}

static void attend_band(const step *s, int top, int height) {
    const okl_query_tile *t = s->t;
    const okl_cpu_attention *plan = t->plan;
    const int64_t width = plan->p->n.width;
    range own[OKL_MOST_BAND], band = {s->count, 0};
    for (int y = 0; y < height; y++) {
        own[y] = range_of(s, top + y);
        if (own[y].first == own[y].end) continue;
        if (own[y].first < band.first) band.first = own[y].first;
        if (own[y].end > band.end) band.end = own[y].end;
    }
    if (band.first >= band.end) return;
    multiply_by_keys(s, top, height, band);
    double fades[OKL_MOST_BAND];
    for (int y = 0; y < height; y++)
        fades[y] = own[y].first < own[y].end ? weigh(s, &t->rows[top + y], y, own[y], band) : 1;
    multiply_by_values(s, 0, height, band);

    /* A weight of 0 does not hide a value that is not finite. Then each row takes just its own. */
    bool is_spoilt = false;
    for (int y = 0; y < height; y++)
        if (own[y].first < own[y].end && own[y].end - own[y].first < band.end - band.first)
            is_spoilt |=
                !plan->loops->are_finite(line_of(plan, t->fresh, plan->width_pitch, y), width);
    for (int y = 0; y < height; y++) {
        if (own[y].first == own[y].end) continue;
        if (is_spoilt) multiply_by_values(s, y, 1, own[y]);
        plan->loops->add(line_of(plan, t->sums, plan->width_pitch, top + y), fades[y],
                         line_of(plan, t->fresh, plan->width_pitch, is_spoilt ? 0 : y), width);
    }
}

void okl__attend_to_step(const okl_query_tile *t, int64_t key, int count) {
    const okl_cpu_attention *plan = t->plan;
    step s;
    s.t = t, s.key = key, s.count = count;
    if (plan->streams)
        find_in_place(&s);
    else
        pack_keys(&s), pack_values(&s);
    for (int top = 0; top < t->row_count; top += plan->band)
        attend_band(&s, top, (int)okl__min(plan->band, t->row_count - top));
}
