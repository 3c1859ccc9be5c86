/* The calls. attention_reference.c judges them. */
#include "attention.h"

#include <inttypes.h>
#include <string.h>

static bool one_in(uint64_t *seed, int n) {
    return random_in(seed, 1, n) == 1;
}

/* Its memory is all ones, which is NaN. */
static okl_tensor in_layout(okl_dtype dtype, head_layout layout, int rank, const int64_t *shape) {
    static const int orders[][4] = {{3, 2, 1, 0}, {3, 1, 2, 0}, {2, 3, 1, 0}};
    const int *order = orders[layout == BY_TOKENS ? 1 : layout == TURNED ? 2 : 0];
    int64_t strides[4], count = layout == BACKWARDS ? 2 : 1;
    for (int n = 0; n < rank; n++) {
        const int d = order[n];
        strides[d] = layout == SHARED && d == 0 ? 0 : count;
        if (strides[d] && shape[d]) count *= shape[d];
        if (layout == PADDED && n < 2) count = (count / 16 + 1) * 16;
        if (layout == ODD_PITCH && n == 0) count++;
    }
    const okl_tensor memory = blank(dtype, OKL_SHAPE(count + (layout == SHIFTED)));
    memset(memory.data, 0xFF, memory.bytes);
    const okl_tensor t = okl_strided(memory, rank, shape, strides, layout == SHIFTED);
    return layout == BACKWARDS ? okl_flip(t, OKL_ALL_AXES) : t;
}

/* Nearly normal, with a deviation of 1; or bytes from -3 to 3. They are drawn from a list, since
 * rounding each would take longer than the reference does. */
static okl_tensor with_normal_values(okl_tensor t, uint64_t *seed) {
    enum { CHOICES = 1024 };
    uint64_t list[CHOICES];
    const int64_t size = size_of(t.dtype), line = t.shape[3], count = count_of(&t);
    for (int i = 0; i < CHOICES; i++) {
        real sum = -3;
        for (int n = 0; n < 3; n++) sum += random_bits(seed) * 0x1p-63L;
        store(t.dtype, &list[i], (number){t.dtype == OKL_I8 ? roundl(1.1L * sum) : sum, 0});
    }
    for (int64_t first = 0; first < count; first += line) {
        char *to = element(&t, first);
        for (int64_t c = 0; c < line; c++)
            memcpy(to + c * t.strides[3] * size, &list[random_bits(seed) % CHOICES], (size_t)size);
    }
    return t;
}

static void spoil(okl_tensor t, int64_t outer, int64_t from, int64_t to) {
    const int64_t size = size_of(t.dtype);
    for (int64_t g = 0; g < t.shape[1] && t.strides[0]; g++)
        for (int64_t j = from < 0 ? 0 : from; j < to && j < t.shape[2]; j++) {
            char *line = element(&t, ((outer * t.shape[1] + g) * t.shape[2] + j) * t.shape[3]);
            for (int64_t c = 0; c < t.shape[3]; c++)
                memset(line + c * t.strides[3] * size, 0xFF, (size_t)size);
        }
}

static void spoil_both(const attention_call *p, int64_t outer, int64_t from, int64_t to) {
    spoil(p->k, outer, from, to);
    spoil(p->v, outer, from, to);
}

static int64_t wild_index(const attention_call *p, uint64_t *seed, int64_t past) {
    const int64_t most = p->c.with_i32 ? INT32_MAX : p->has & HAS_WINDOW ? 1LL << 40 : INT64_MAX;
    const int64_t choices[] = {-1, past, past + 7, most, -most - 1, p->c.with_i32 ? -5 : 1LL << 32};
    return choices[random_in(seed, 0, COUNT(choices) - 1)];
}

/* The first batch has all its keys. */
static void draw_used(attention_call *p, uint64_t *seed) {
    const attention_case *c = &p->c;
    p->used = blank(c->with_i32 ? OKL_I32 : OKL_I64, OKL_SHAPE(c->batch));
    for (int64_t b = 0; b < c->batch; b++) {
        int64_t used = b ? random_in(seed, one_in(seed, 4) ? 0 : c->keys / 2, c->keys) : c->keys;
        if (c->wild && b) used = wild_index(p, seed, c->keys + 1);
        set_value(&p->used, b, used);
        if (p->has & HAS_PAGES) continue;
        spoil_both(p, b, used, c->keys);
        if (p->has & HAS_WINDOW) spoil_both(p, b, 0, used - c->queries + 1 - c->window);
    }
}

/* Pages are in no order, and the table has rubbish for those that are not in use. */
static void draw_pages(attention_call *p, uint64_t *seed, int64_t each) {
    const attention_case *c = &p->c;
    const int64_t count = p->k.shape[0];
    const okl_tensor order = counting(OKL_I64, OKL_SHAPE(count));
    int64_t *pages = order.data;
    p->pages = blank(p->used.dtype, OKL_SHAPE(c->batch, each));
    for (int64_t n = 0; n < count; n++) {
        const int64_t other = random_in(seed, n, count - 1), page = pages[other];
        pages[other] = pages[n];
        const real used = n < c->batch * each ? value_at(&p->used, n / each) : 0;
        const real left = used - (each ? n % each : 0) * c->places;
        if (left < c->places) spoil_both(p, page, left < 0 ? 0 : (int64_t)left, c->places);
        const bool is_bad = left <= 0 ? one_in(seed, 2) : c->wild && one_in(seed, 5);
        if (n < c->batch * each)
            set_value(&p->pages, n, is_bad ? wild_index(p, seed, count) : page);
    }
}

/* Some rows are wholly masked, and some up to their last keys or from their first. */
static okl_tensor draw_mask(const attention_case *c, uint64_t *seed) {
    const okl_tensor keep = blank(OKL_BOOL, OKL_SHAPE(c->batch, c->queries, c->keys));
    for (int64_t row = 0; row < c->batch * c->queries; row++) {
        const int64_t kind = random_in(seed, 0, 7), edge = random_in(seed, 0, c->keys);
        for (int64_t j = 0; j < c->keys; j++)
            ((bool *)keep.data)[row * c->keys + j] = kind == 0   ? false
                                                     : kind == 1 ? j >= c->keys - 2
                                                     : kind == 2 ? j < edge
                                                                 : random_bits(seed) & 1;
    }
    return keep;
}

static okl_tensor draw_ranges(const attention_call *p, uint64_t *seed) {
    const attention_case *c = &p->c;
    const okl_tensor ends =
        blank(c->with_i32 ? OKL_I32 : OKL_I64, OKL_SHAPE(c->batch, c->queries, 2));
    for (int64_t n = 0; n < count_of(&ends); n++)
        set_value(&ends, n,
                  c->wild && one_in(seed, 4) ? wild_index(p, seed, c->keys + 1)
                  : n % 2                    ? random_in(seed, c->keys / 3, c->keys)
                                             : random_in(seed, 0, c->keys / 2));
    return ends;
}

static okl_tensor draw_extra(const attention_call *p, uint64_t *seed) {
    const attention_case *c = &p->c;
    const int64_t heads = p->q.shape[1], last = p->has & HAS_BIAS ? c->keys : c->width;
    if (p->has & HAS_MASK) return draw_mask(c, seed);
    if (p->has & HAS_RANGES) return draw_ranges(p, seed);
    if (p->has & HAS_SLOPES) return uniform(OKL_F32, 0, 0.05, OKL_SHAPE(heads));
    if (!(p->has & (HAS_BIAS | HAS_GATE))) return (okl_tensor)OKL_EMPTY;
    return with_normal_values(
        in_layout(c->dtype, c->layouts[1], OKL_SHAPE(c->batch, heads, c->queries, last)), seed);
}

static okl_tensor as_taken(const attention_call *p, const okl_tensor *t, bool is_values) {
    if (p->has & HAS_ONE_HEAD) return okl_strided(*t, 2, t->shape + 2, t->strides + 2, t->offset);
    if (!(p->has & HAS_TOKENS_FIRST)) return *t;
    return is_values ? okl_permute(*t, OKL_SHAPE(1, 0, 3, 2)) : okl_transpose(*t, 1, 2);
}

static void list_arguments(attention_call *p) {
    const okl_tensor *all[] = {&p->out,   &p->logs, &p->q,     &p->k, &p->v,
                               &p->pages, &p->used, &p->extra, NULL};
    okl_tensor *tensor = p->tensors;
    for (int i = 0; all[i]; i++)
        if (all[i]->dtype) *tensor++ = as_taken(p, all[i], all[i] == &p->v);
    okl_scalar *scalar = p->scalars;
    *scalar++ = okl_scalar_f64(p->scale);
    if (p->has & MAY_BE_CAUSAL) *scalar++ = okl_scalar_i64(p->c.causal);
    if (p->has & HAS_WINDOW) *scalar++ = okl_scalar_i64(p->c.window);
    if (p->has & HAS_CAP) *scalar = okl_scalar_f64(p->cap);
}

static void complete(attention_case *c, unsigned has, uint64_t *seed) {
    if (!c->batch || has & HAS_ONE_HEAD) c->batch = 1;
    if (!c->key_heads || has & HAS_ONE_HEAD) c->key_heads = 1;
    if (!c->share || has & HAS_ONE_HEAD) c->share = 1;
    if (!c->width) c->width = c->depth;
    if (!c->spread) c->spread = 1;
    if (!c->places) c->places = 16;
    if (!c->window) c->window = random_in(seed, 1, c->keys + 1);
    if (!(has & MAY_BE_CAUSAL)) c->causal = has & IS_CAUSAL;
    if (c->layouts[0] == SHARED) c->layouts[0] = BY_HEADS;
}

attention_call pose_attention(attention_case c) {
    const unsigned has = attention_ops[c.op].has;
    uint64_t seed = c.seed;
    complete(&c, has, &seed);
    doing("%s %s, seed %" PRIu64 ": %" PRId64 " x %" PRId64 " (x %" PRId64 ") heads, %" PRId64
          " queries, %" PRId64 " keys, sizes %" PRId64 " and %" PRId64 ", layouts %d%d%d%d, guise "
          "%d, spread %g, places %" PRId64 ", window %" PRId64 "%s%s%s%s",
          attention_ops[c.op].op()->name, okl_dtype_name(c.dtype), c.seed, c.batch, c.key_heads,
          c.share, c.queries, c.keys, c.depth, c.width, c.layouts[0], c.layouts[1], c.layouts[2],
          c.layouts[3], c.as, c.spread, c.places, c.window, c.causal ? ", causal" : "",
          c.with_i32 ? ", i32" : "", c.wild ? ", wild" : "", c.spoiled ? ", spoiled" : "");
    attention_call p = {c, attention_ops[c.op].op(), has,
                        .scale = (float)(c.spread / sqrt((double)c.depth)), .cap = 3};
    const int64_t heads = c.key_heads * c.share, each = (c.keys + c.places - 1) / c.places;
    const int64_t outer = has & HAS_PAGES ? c.batch * each + 2 : c.batch;
    const int64_t length = has & HAS_PAGES ? c.places : c.keys;
    const okl_dtype cached = has & HAS_BYTE_CACHE ? OKL_I8 : c.dtype;
    p.out = in_layout(has & HAS_GATE ? OKL_F32 : c.dtype, c.layouts[0],
                      OKL_SHAPE(c.batch, heads, c.queries, c.width));
    if (has & HAS_LOGS) p.logs = laid_out(OKL_F32, BY_ROWS, 3, p.out.shape);
    p.q = in_layout(c.dtype, c.layouts[1], OKL_SHAPE(c.batch, heads, c.queries, c.depth));
    p.k = in_layout(cached, c.layouts[2], OKL_SHAPE(outer, c.key_heads, length, c.depth));
    p.v = in_layout(cached, c.layouts[3], OKL_SHAPE(outer, c.key_heads, length, c.width));
    with_normal_values(p.q, &seed), with_normal_values(p.k, &seed), with_normal_values(p.v, &seed);
    for (int n = 0; c.spoiled && cached != OKL_I8 && c.keys && n < 3; n++) {
        const okl_tensor *t = n ? &p.v : &p.k;
        set_value(t, random_in(&seed, 0, count_of(t) - 1), n == 2 ? -INFINITY : NAN);
    }
    if (has & HAS_USED) draw_used(&p, &seed);
    if (has & HAS_PAGES) draw_pages(&p, &seed, each);
    p.extra = draw_extra(&p, &seed);
    list_arguments(&p);
    return p;
}

attention_grad_call pose_attention_grad(attention_case c) {
    attention_grad_call g = {.of = pose_attention(c)};
    const attention_call *p = &g.of;
    const head_layout *layouts = p->c.layouts, own = layouts[0];
    uint64_t seed = c.seed + 1;
    g.d_q = in_layout(c.dtype, own, 4, p->q.shape);
    if (!(p->has & HAS_BYTE_CACHE)) {
        g.d_k = in_layout(c.dtype, own, 4, p->k.shape);
        g.d_v = in_layout(c.dtype, own, 4, p->v.shape);
    }
    if (p->has & (HAS_SLOPES | HAS_BIAS | HAS_GATE))
        g.d_extra = blank(p->extra.dtype, p->extra.rank, p->extra.shape);
    g.d_out = with_normal_values(in_layout(p->out.dtype, layouts[1], 4, p->out.shape), &seed);
    if (p->has & HAS_LOGS) g.d_logs = uniform(OKL_F32, -2, 2, 3, p->out.shape);

    okl_tensor *tensor = g.tensors;
    *tensor++ = as_taken(p, &g.d_q, false);
    if (g.d_k.dtype) *tensor++ = as_taken(p, &g.d_k, false), *tensor++ = as_taken(p, &g.d_v, true);
    if (g.d_extra.dtype) *tensor++ = g.d_extra;
    for (int i = 0; i < p->op->in_count; i++) *tensor++ = p->tensors[p->op->out_count + i];
    *tensor++ = as_taken(p, &g.d_out, false);
    *tensor = g.d_logs;
    return g;
}

bool call_twice(okl_context *on, const okl_op *op, const okl_tensor *tensors,
                const okl_scalar *scalars) {
    okl_tensor again[OKL_MAX_TENSORS];
    memcpy(again, tensors, (size_t)(op->out_count + op->in_count) * sizeof *again);
    for (int i = 0; i < op->out_count; i++)
        again[i].data =
            memset(blank(OKL_U8, OKL_SHAPE((int64_t)again[i].bytes)).data, 0xFF, again[i].bytes);
    bool right = call_on(on, op, tensors, scalars) && call_on(on, op, again, scalars);
    for (int i = 0; right && i < op->out_count; i++)
        right = EXPECT(!memcmp(again[i].data, tensors[i].data, again[i].bytes),
                       "a second call gave other bits");
    return right;
}

bool check_attention(okl_context *on, attention_case c) {
    const attention_call p = pose_attention(c);
    const bool right = call_twice(on ? on : in_guise(c.as), p.op, p.tensors, p.scalars) &&
                       expect_attention_right(&p);
    if (right) expect_gaps_untouched(p.out);
    release_temps();
    return right;
}
