/* The sizes, layouts and values of a seeded product by indices. */
#include "einsums.h"

#include "base/integers.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define PICK(seed, list) (list)[random_in(seed, 0, COUNT(list) - 1)]

static bool one_in(uint64_t *seed, int times) {
    return !random_in(seed, 0, times - 1);
}

/* Sizes */

/* The rows of the smaller side, and the largest edges of the other side and of the depth. */
static const struct {
    int64_t fewest, most, wide, deep;
} classes[SIZE_CLASSES] = {
    {1, 1, 2048, 4096}, {17, 64, 1024, 1024}, {2, 4, 1024, 2048},   {129, 520, 1024, 512},
    {1, 1, 256, 512},   {5, 16, 1024, 2048},  {1, 24, 16, 47104},   {65, 128, 1024, 512},
    {1, 40, 32, 128},   {9, 16, 128, 16384},  {17, 128, 128, 8192},
};

static int64_t some_edge(uint64_t *seed, int64_t most) {
    const int64_t edge = most >> random_in(seed, 0, 3);
    return edge + edge / 2 * random_in(seed, 0, 1);
}

static int64_t near(uint64_t *seed, int64_t edge, bool aligned) {
    static const int steps[] = {0, 0, 0, 0, 8, -8, 16, -16, 32, -32}, misses[] = {1, -1, 2, 4, -3};
    const int64_t size =
        edge + (aligned || one_in(seed, 2) ? PICK(seed, steps) : PICK(seed, misses));
    return size < 1 ? edge : size;
}

static int64_t round_up(int64_t size, int64_t unit) {
    return (size + unit - 1) / unit * unit;
}

/* Shares an extent among a side's indices. The last takes most of it. */
static void share(einsum_call *c, side s, int64_t extent, uint64_t *seed) {
    static const int taps[] = {1, 2, 3, 3, 3, 3, 4, 5}, others[] = {1, 2, 2, 3, 4, 7, 8, 14};
    static const int units[] = {8, 16, 32, 64};
    const char *letter = c->letters[s];
    for (; *letter && letter[1]; letter++) {
        const int64_t size = s == DEPTH ? PICK(seed, taps) : PICK(seed, others);
        c->size[(int)*letter] = okl__min(size, extent);
        extent /= c->size[(int)*letter];
    }
    if (s == DEPTH && c->tidy && letter > c->letters[s])
        extent = round_up(extent, PICK(seed, units));
    if (*letter) c->size[(int)*letter] = extent;
}

static void draw_sizes(einsum_call *c, int size_class, int64_t most_terms, uint64_t *seed) {
    const einsum *e = c->e;
    const int64_t fewest = classes[size_class].fewest, most = classes[size_class].most;
    const int64_t batches = *c->letters[BATCH] ? random_in(seed, 1, 6) : 1;
    int64_t few = one_in(seed, 3) ? most + random_in(seed, -1, 0) : random_in(seed, fewest, most);
    if (c->tidy && few > 16) few = round_up(few, 8);
    few = *c->letters[LEFT] ? okl__max(few, 1) : 1;
    /* A whole GPU takes its largest tiles only where there are enough for all of it. */
    const bool spread = most_terms > 1 << 26 && c->as == AS_IT_IS && classes[size_class].wide > 256;
    int64_t wide = some_edge(seed, classes[size_class].wide << 4 * spread);
    int64_t deep = some_edge(seed, classes[size_class].deep);
    /* An element of a factor costs the reference as much as 64 terms do. */
    while (batches * (1 + e->more_products) * (few * wide + 64 * (few + wide)) * deep >
           most_terms) {
        const bool narrow = wide * classes[size_class].deep < deep * classes[size_class].wide;
        if (wide <= 8 && deep <= 32) break;
        *(wide <= 8 || (narrow && !spread && deep > 32) || (spread && deep > 256) ? &deep
                                                                                  : &wide) /= 2;
    }
    wide = near(seed, wide, c->tidy && !one_in(seed, 4));
    deep = near(seed, deep, c->tidy);
    if (e->block && (c->tidy || one_in(seed, 2))) deep = round_up(deep, e->block);
    const bool turned = *c->letters[LEFT] && one_in(seed, 5) != !!(e->flags & CONVOLVES);
    share(c, BATCH, batches, seed);
    share(c, LEFT, turned ? wide : few, seed);
    share(c, RIGHT, turned ? few : wide, seed);
    share(c, DEPTH, deep, seed);
    if (one_in(seed, 30)) c->size[(int)"mnk"[random_in(seed, 0, 2)]] = 0;
    if (e->block) {
        const int64_t blocks = round_up(c->size['k'], e->block) / e->block;
        c->size['K'] = blocks - (blocks && one_in(seed, 16)); /* the rest reads as 0 */
        c->size['B'] = e->bytes;
    }
    if (e->measure) e->measure(c, seed);
}

/* Layouts */

typedef enum { PLAIN, PADDED, TURNED, SHIFTED, PERMUTED, FLIPPED, GAPPED, REPEATED } view;

/* Its memory is all ones: NaN, in a float dtype. An axis of `channels`, unless 0, goes last. */
static okl_tensor in_view(okl_dtype dtype, view v, int channels, int rank, const int64_t *shape,
                          uint64_t *seed) {
    int order[OKL_MAX_RANK]; /* the fastest axis first */
    for (int n = 0; n < rank; n++) order[n] = rank - 1 - n;
    if (channels) {
        memmove(order + 1, order, (size_t)(rank - 1 - channels) * sizeof *order);
        order[0] = channels;
    }
    for (int n = 1; n < (v == PERMUTED ? rank : v == TURNED && rank > 1 ? 2 : 0); n++) {
        const int other = v == TURNED ? 0 : (int)random_in(seed, 0, n), axis = order[n];
        order[n] = order[other], order[other] = axis;
    }
    const int odd = (int)random_in(seed, 0, rank - 1), per_line = 16 / size_of(dtype);
    int64_t strides[OKL_MAX_RANK], span = 1;
    int64_t offset = v == SHIFTED ? random_in(seed, 1, okl__max(per_line - 1, 1)) : 0;
    for (int n = 0; n < rank; n++) {
        const int axis = order[n], steps[] = {[FLIPPED] = -1, [GAPPED] = 2, [REPEATED] = 0};
        const int step = v >= FLIPPED && n == odd ? steps[v] : 1;
        const int64_t size = okl__max(shape[axis], 1);
        strides[axis] = span * step;
        if (step < 0) offset += span * (size - 1);
        span *= okl__max(size * (step < 0 ? 1 : step), 1);
        if (v == PADDED && n == odd % 2) span = round_up(span + 1, per_line);
        if (v == SHIFTED && n == odd % 2) span += random_in(seed, 0, per_line - 1);
    }
    /* Half of them end with their memory, so that a checker sees a read past the end. */
    const int64_t count = span + (v == SHIFTED ? offset : 0) + 64 * (v != PLAIN && one_in(seed, 2));
    const okl_tensor memory = blank(dtype, OKL_SHAPE(count));
    memset(memory.data, 0xFF, memory.bytes);
    return okl_strided(memory, rank, shape, strides, offset);
}

static view draw_view(const einsum_call *c, bool output, uint64_t *seed) {
    static const view aligned[] = {PLAIN, PLAIN, PLAIN, PLAIN, PLAIN, PADDED, TURNED};
    if (c->tidy && !one_in(seed, 12)) return PICK(seed, aligned);
    return one_in(seed, 4) ? PLAIN : (view)random_in(seed, PADDED, output ? GAPPED : REPEATED);
}

/* Values */

static number draw_value(const einsum_call *c, okl_dtype dtype, char kind, uint64_t *seed) {
    static const real scales[] = {0.5, 1, 2, -0.5, -1, -2};
    const real re = random_bits(seed) * 0x1p-63L - 1, im = random_bits(seed) * 0x1p-63L - 1;
    if (kind == '@') return (number){random_in(seed, -1, c->size['R']), 0};
    if (kind == '*') return (number){PICK(seed, scales) * (c->whole ? 1 : 1 + re / 2), 0};
    if (among(dtype, INTS)) return (number){wrap_to(dtype, random_bits(seed)), 0};
    return c->whole ? (number){rintl(3.4L * re), rintl(3.4L * im)} : (number){re, im};
}

/* Rounding is slow, so elements are drawn from a palette. */
static void fill(const einsum_call *c, okl_tensor t, char kind, uint64_t *seed) {
    char palette[1024][2 * sizeof(double)];
    for (int n = 0; n < COUNT(palette); n++)
        store(t.dtype, palette[n], draw_value(c, t.dtype, kind, seed));
    for (int64_t n = 0, count = count_of(&t); n < count; n++)
        memcpy(element(&t, n), palette[random_bits(seed) % COUNT(palette)], size_of(t.dtype));
    for (int64_t n = 0, count = count_of(&t); kind == '%' && n < count; n += t.shape[t.rank - 1]) {
        uint8_t scale[2];
        store(OKL_F16, scale, draw_value(c, OKL_F16, '*', seed));
        *(uint8_t *)element(&t, n) = scale[0];
        *(uint8_t *)element(&t, n + 1) = scale[1];
    }
}

/* An infinity at a factor's edge becomes NaN if it meets the zeros that pad a tile. */
static void put_infinities(const einsum_call *c, uint64_t *seed) {
    const int outs = c->op->out_count;
    const okl_tensor *t = &c->tensors[outs + random_in(seed, 0, c->op->in_count > 1)];
    if (!among(t->dtype, FLOATS) || t->dtype == OKL_F8E4M3 || !count_of(t)) return;
    set_value(t, count_of(t) - 1, INFINITY);
    if (one_in(seed, 2)) set_value(t, 0, -INFINITY);
}

/* The call */

/* Those of matrix units are taken more often. */
static const okl_form *draw_form(const okl_op *op, uint64_t *seed) {
    const okl_form *form = &op->forms[random_in(seed, 0, op->form_count - 1)];
    if (size_of(form->dtypes[op->out_count]) <= 2) return form;
    return &op->forms[random_in(seed, 0, op->form_count - 1)];
}

static void describe(const einsum_call *c, uint64_t seed) {
    char text[200] = "";
    for (int n = 0; n < c->op->out_count + c->op->in_count; n++) {
        const okl_tensor *t = &c->tensors[n];
        for (int axis = 0; axis < t->rank; axis++)
            snprintf(text + strlen(text), sizeof text - strlen(text), "%c%" PRId64 ":%" PRId64,
                     axis ? ',' : ' ', t->shape[axis], t->strides[axis]);
        if (t->offset)
            snprintf(text + strlen(text), sizeof text - strlen(text), "+%" PRId64, t->offset);
    }
    doing("seed %" PRIu64 ", %s %s, guise %d%s%s, sizes:strides%s", seed, c->op->name,
          okl_dtype_name(c->dtype), c->as, c->whole ? ", whole" : "",
          c->in_place ? ", in place" : "", text);
}

static void draw_tensors(einsum_call *c, const okl_form *form, uint64_t *seed) {
    const einsum *e = c->e;
    const bool channels_last = e->flags & CONVOLVES && !one_in(seed, 3);
    const char *text = e->axes;
    for (int n = 0; *text; n++, text += *text == ' ') {
        const char kind = strchr("*%@", *text) ? *text++ : ' ';
        const int rank = (int)strcspn(text, " ");
        int64_t shape[OKL_MAX_RANK];
        for (int axis = 0; axis < rank; axis++)
            shape[axis] = c->size[(int)(c->axes[n][axis] = *text++)];
        const bool output = n < c->op->out_count;
        const okl_dtype dtype = kind == '@' && one_in(seed, 2) ? OKL_I32 : form->dtypes[n];
        view v = draw_view(c, output, seed);
        if (kind == '%' && v == REPEATED) v = PLAIN;
        const int channels = channels_last && rank > 2 ? 1 + !!strchr(c->axes[n], 'b') : 0;
        c->tensors[n] = in_view(dtype, v, channels, rank, shape, seed);
        if (!output || e->flags & (KEEPS | MAY_OVERLAP)) fill(c, c->tensors[n], kind, seed);
        if (e->flags & MAY_OVERLAP && n && !strcmp(c->axes[n], c->axes[0]) && one_in(seed, 2))
            c->tensors[c->in_place = n] = c->tensors[0];
    }
}

void draw_einsum(einsum_call *c, const einsum *e, int size_class, int64_t most_terms,
                 uint64_t seed) {
    static const guise guises[] = {AS_IT_IS, AS_IT_IS, SMALL_GPU, SMALL_GPU, OLDER_GPU};
    uint64_t state = seed * 0x2545F4914F6CDD1D;
    *c = (einsum_call){e, e->op(), .as = PICK(&state, guises)};
    const okl_form *form = draw_form(c->op, &state);
    c->dtype = form->dtypes[c->op->out_count];
    c->whole = e->flags & WHOLE_ONLY || !one_in(&state, 4);
    c->tidy = random_in(&state, 0, 4) < 3;
    const char *text = e->indices;
    for (int s = 0; s < SIDES; s++, text += strcspn(text, ",") + 1)
        memcpy(c->letters[s], text, strcspn(text, ","));
    draw_sizes(c, size_class, most_terms, &state);
    draw_tensors(c, form, &state);
    if (!e->finish && !e->fold && one_in(&state, 4)) put_infinities(c, &state);
    describe(c, seed);
}
