#include "reference_indices.h"

#include "reference_packed.h"
#include "reference_random.h"

#include <string.h>

static real draw_real(index_problem *p) {
    return (real)(int64_t)random_bits(&p->seed) * 0x1p-61L;
}

/* From -4 to 4, or as much of that as the dtype has. */
static okl_tensor draw(index_problem *p, int rank, const int64_t *shape) {
    const okl_tensor t = blank(p->dtype, rank, shape);
    for (int64_t i = 0; i < count_of(&t); i++) {
        const real re = draw_real(p);
        store(t.dtype, element(&t, i), (number){re, draw_real(p)});
    }
    return t;
}

/* Indices into an axis of that size. They favour its start, and one in sixteen is outside it. */
static okl_tensor draw_indices(index_problem *p, okl_dtype dtype, int64_t size, int rank,
                               const int64_t *shape) {
    const real bad[] = {-1, (real)size, (real)-size, lowest(dtype), highest(dtype), 0x1p32L + 1};
    const okl_tensor t = blank(dtype, rank, shape);
    for (int64_t i = 0; i < count_of(&t); i++) {
        const int64_t kind = random_in(&p->seed, 0, 16 * COUNT(bad) - 1);
        const int64_t among = kind % 4 || size < 3 ? size : 3;
        set_value(&t, i,
                  kind < COUNT(bad) || !size ? bad[kind % COUNT(bad)]
                                             : (real)random_in(&p->seed, 0, among - 1));
    }
    return t;
}

static bool is_within(real index, int64_t size) {
    return index >= 0 && index < size;
}

static number number_at(const okl_tensor *t, int64_t index) {
    return load(t->dtype, element(t, index));
}

static void add_product(index_answer *sum, number a, number b) {
    sum->value.re += a.re * b.re - a.im * b.im;
    sum->value.im += a.re * b.im + a.im * b.re;
    sum->size += (fabsl(a.re) + fabsl(a.im)) * (fabsl(b.re) + fabsl(b.im));
    sum->ulps += a.im || b.im ? 2 : 1;
}

static void keep_greater(index_answer *most, real x) {
    if (isnan(x) || x > most->value.re) most->value.re = x;
}

/* Windows */

typedef struct {
    int64_t image[4], height, width, stride, pad;
} window_size;

static const window_size windows[INDEX_SIZES] = {
    {{2, 3, 9, 13}, 3, 3, 2, 1}, {{1, 8, 6, 16}, 2, 5, 1, 0},   {{1, 1, 1, 3}, 5, 4, 1, 2},
    {{3, 5, 11, 4}, 1, 2, 3, 0}, {{2, 16, 28, 28}, 7, 7, 1, 3}, {{1, 3, 67, 131}, 4, 3, 2, 2}};

static void pose_window(index_problem *p, window_size w) {
    p->ins[0] = draw(p, 4, w.image);
    p->out = blank(p->dtype, OKL_SHAPE(w.image[0], w.image[1],
                                       (w.image[2] + 2 * w.pad - w.height) / w.stride + 1,
                                       (w.image[3] + 2 * w.pad - w.width) / w.stride + 1));
}

static void pose_filter(index_problem *p, int size) {
    const window_size w = windows[size];
    pose_window(p, w);
    p->ins[1] = draw(p, OKL_SHAPE(w.image[1], 1, w.height, w.width));
    p->scalars[0] = w.stride, p->scalars[1] = w.pad;
}

static void pose_pool(index_problem *p, int size) {
    window_size w = windows[size];
    w.width = w.height;
    pose_window(p, w);
    if (among(p->dtype, FLOATS) && size == 0) set_value(p->ins, 40, NAN);
    p->scalars[0] = w.height, p->scalars[1] = w.stride, p->scalars[2] = w.pad;
}

/* An element of the output, as its image among all batches and channels, its row and its column. */
typedef struct {
    int64_t plane, i, j;
} spot;

static spot spot_of(const okl_tensor *out, int64_t at) {
    const int64_t height = out->shape[2], width = out->shape[3];
    return (spot){at / width / height, at / width % height, at % width};
}

static real pixel(const okl_tensor *x, int64_t plane, int64_t i, int64_t j, real outside) {
    if (!is_within(i, x->shape[2]) || !is_within(j, x->shape[3])) return outside;
    return value_at(x, (plane * x->shape[2] + i) * x->shape[3] + j);
}

static void depthwise_conv2d(index_problem *p) {
    const okl_tensor *w = &p->ins[1];
    const int64_t stride = (int64_t)p->scalars[0], pad = (int64_t)p->scalars[1];
    for (int64_t at = 0; at < count_of(&p->out); at++) {
        const spot s = spot_of(&p->out, at);
        p->answers[at] = (index_answer){0};
        for (int64_t a = 0; a < w->shape[2]; a++) {
            for (int64_t b = 0; b < w->shape[3]; b++) {
                const real x =
                    pixel(p->ins, s.plane, s.i * stride - pad + a, s.j * stride - pad + b, 0);
                add_product(&p->answers[at], (number){x, 0},
                            (number){pixel(w, s.plane % w->shape[0], a, b, 0), 0});
            }
        }
    }
}

static void pool(index_problem *p, bool averages) {
    const int64_t size = (int64_t)p->scalars[0], stride = (int64_t)p->scalars[1];
    const int64_t pad = (int64_t)p->scalars[2];
    const real outside = averages ? 0 : -INFINITY;
    for (int64_t at = 0; at < count_of(&p->out); at++) {
        const spot s = spot_of(&p->out, at);
        p->answers[at] = (index_answer){{outside, 0}, .ulps = 3 * averages};
        for (int64_t n = 0; n < size * size; n++) {
            const real x = pixel(p->ins, s.plane, s.i * stride - pad + n / size,
                                 s.j * stride - pad + n % size, outside);
            if (averages)
                add_product(&p->answers[at], (number){x, 0}, (number){1.0L / size / size, 0});
            else
                keep_greater(&p->answers[at], x);
        }
    }
}

static void max_pool2d(index_problem *p) {
    pool(p, false);
}

static void avg_pool2d(index_problem *p) {
    pool(p, true);
}

static void pose_resize(index_problem *p, int size) {
    static const int64_t sides[INDEX_SIZES][2] = {{20, 5}, {6, 16},  {4, 7},
                                                  {1, 1},  {56, 56}, {50, 301}};
    const int64_t *image = windows[size].image;
    p->ins[0] = draw(p, 4, image);
    p->out = blank(p->dtype, OKL_SHAPE(image[0], image[1], sides[size][0], sides[size][1]));
}

/* Where the centre of an output's cell lies among those of the input, held between the outermost.
 */
static real source_of(const index_problem *p, int axis, int64_t at) {
    const real from = p->ins[0].shape[axis], to = p->out.shape[axis];
    return fminl(fmaxl((at + 0.5L) * from / to - 0.5L, 0), from - 1);
}

/* Each pixel weighs in as a tent of radius 1. */
static void resize_bilinear(index_problem *p) {
    for (int64_t at = 0; at < count_of(&p->out); at++) {
        const spot s = spot_of(&p->out, at);
        const real u = source_of(p, 2, s.i), v = source_of(p, 3, s.j);
        real value = 0, size = 0;
        for (int n = 0; n < 4; n++) {
            const int64_t a = (int64_t)u + n / 2, b = (int64_t)v + n % 2;
            const real x = pixel(p->ins, s.plane, a, b, 0);
            value += x * (1 - fabsl(u - a)) * (1 - fabsl(v - b));
            size = fmaxl(size, fabsl(x));
        }
        p->answers[at] = (index_answer){{value, 0}, 8, size};
    }
}

/* Products */

static void pose_conv2d(index_problem *p, int size) {
    const window_size w = windows[size];
    const int64_t outs = (int64_t[INDEX_SIZES]){4, 3, 9, 1, 2, 5}[size];
    pose_window(p, w);
    p->ins[1] = draw(p, OKL_SHAPE(outs, w.image[1], w.height, w.width));
    p->out = blank(p->dtype, OKL_SHAPE(w.image[0], outs, p->out.shape[2], p->out.shape[3]));
    p->scalars[0] = w.stride, p->scalars[1] = w.pad;
}

static void conv2d(index_problem *p) {
    const okl_tensor *w = &p->ins[1];
    const int64_t stride = (int64_t)p->scalars[0], pad = (int64_t)p->scalars[1];
    const int64_t taps = count_of(w) / w->shape[0];
    for (int64_t at = 0; at < count_of(&p->out); at++) {
        const spot s = spot_of(&p->out, at);
        p->answers[at] = (index_answer){0};
        for (int64_t n = 0; n < taps; n++) {
            const spot tap = spot_of(w, n);
            const real x = pixel(p->ins, s.plane / w->shape[0] * w->shape[1] + tap.plane,
                                 s.i * stride - pad + tap.i, s.j * stride - pad + tap.j, 0);
            add_product(&p->answers[at], (number){x, 0},
                        number_at(w, s.plane % w->shape[0] * taps + n));
        }
    }
}

typedef struct {
    int64_t m, k, n;
} product_size;

static const product_size products[INDEX_SIZES] = {{1, 64, 5}, {3, 19, 17},   {9, 32, 2},
                                                   {2, 0, 3},  {1, 1024, 99}, {37, 200, 67}};

/* Row `i` of a by row `j` of b, or by its column. */
static index_answer dot(const okl_tensor *a, int64_t i, const okl_tensor *b, int64_t j,
                        bool by_column) {
    const int64_t depth = a->shape[1];
    index_answer sum = {0};
    for (int64_t k = 0; k < depth; k++)
        add_product(&sum, number_at(a, i * depth + k),
                    number_at(b, by_column ? k * b->shape[1] + j : j * depth + k));
    return sum;
}

static void pose_gated(index_problem *p, int size) {
    const product_size s = products[size];
    for (int i = 0; i < 3; i++) p->ins[i] = draw(p, OKL_SHAPE(i ? s.n : s.m, s.k));
    for (int64_t i = 0; i < s.m * s.k; i++) set_value(p->ins, i, value_at(p->ins, i) / 16);
    p->out = blank(p->dtype, OKL_SHAPE(s.m, s.n));
}

/* The slope of silu stays below 1.1. */
static void gated_linear(index_problem *p) {
    for (int64_t at = 0, n = p->out.shape[1]; at < count_of(&p->out); at++) {
        const index_answer gate = dot(p->ins, at / n, &p->ins[1], at % n, false);
        const index_answer up = dot(p->ins, at / n, &p->ins[2], at % n, false);
        const real silu = gate.value.re / (1 + expl(-gate.value.re));
        p->answers[at] =
            (index_answer){{silu * up.value.re, 0}, 2.1L * gate.ulps + 16, gate.size * up.size};
    }
}

static void pose_i8(index_problem *p, int size) {
    const product_size s = products[size];
    p->ins[0] = noise(OKL_I8, p->seed, OKL_SHAPE(s.m, s.k));
    p->ins[1] = noise(OKL_I8, p->seed + 50, OKL_SHAPE(s.k, s.n));
    p->out = blank(OKL_I32, OKL_SHAPE(s.m, s.n));
}

static void matmul_i8(index_problem *p) {
    for (int64_t at = 0, n = p->out.shape[1]; at < count_of(&p->out); at++)
        p->answers[at] = dot(p->ins, at / n, &p->ins[1], at % n, true);
}

/* Each scale is a matrix, or one element in another rank. */
static void pose_fp8(index_problem *p, int size) {
    const product_size s = products[size];
    p->ins[0] = draw(p, OKL_SHAPE(s.m, s.k));
    p->ins[1] = draw(p, OKL_SHAPE(s.k, s.n));
    p->ins[2] = size % 2 ? blank(OKL_F32, OKL_SHAPE(s.m, 1)) : blank(OKL_F32, OKL_SHAPE(1));
    p->ins[3] = size % 3 ? blank(OKL_F32, OKL_SHAPE(1, s.n)) : blank(OKL_F32, OKL_SHAPE(1, 1, 1));
    for (okl_tensor *scale = p->ins + 2; scale < p->ins + 4; scale++)
        for (int64_t i = 0; i < count_of(scale); i++) set_value(scale, i, draw_real(p));
    p->out = blank(OKL_BF16, OKL_SHAPE(s.m, s.n));
    p->lost_on_cuda = 0x1p-6L;
}

static void matmul_fp8(index_problem *p) {
    for (int64_t at = 0, n = p->out.shape[1]; at < count_of(&p->out); at++) {
        const index_answer sum = dot(p->ins, at / n, &p->ins[1], at % n, true);
        const real scale = value_at(&p->ins[2], at / n % count_of(&p->ins[2])) *
                           value_at(&p->ins[3], at % count_of(&p->ins[3]));
        p->answers[at] =
            (index_answer){{sum.value.re * scale, 0}, sum.ulps + 2, sum.size * fabsl(scale)};
    }
}

/* Packed weights */

/* Of any bytes, but for scales that keep the weights within f16. */
static okl_tensor draw_blocks(index_problem *p, int size) {
    const block_format *f = format_in(p->op);
    const int64_t blocks = (products[size].k + f->weights - 1) / f->weights;
    const okl_tensor w = noise(OKL_U8, p->seed, OKL_SHAPE(products[size].n, blocks, f->bytes));
    for (int64_t at = 0; at < count_of(&w); at += f->bytes) {
        if (!f->scales) set_value(&w, at, (real)random_in(&p->seed, 118, 128));
        for (int64_t i = 0; i < f->scales; i++)
            store(OKL_F16, element(&w, at + f->scale_at + 2 * i), (number){draw_real(p) / 256, 0});
    }
    return w;
}

/* As a matrix of `dtype`, rounded to f32 first. */
static okl_tensor unpacked(const index_problem *p, const okl_tensor *w, okl_dtype dtype) {
    const block_format *f = format_in(p->op);
    const okl_tensor all = blank(dtype, OKL_SHAPE(w->shape[0], w->shape[1] * f->weights));
    real weights[LONGEST_BLOCK];
    for (int64_t i = 0; i < count_of(&all); i++) {
        if (i % f->weights == 0) f->unpack(element(w, i / f->weights * f->bytes), weights);
        set_value(&all, i, round_to(OKL_F32, weights[i % f->weights]));
    }
    return all;
}

/* The rows are a column, and the places in them a row, in reverse. */
static void pose_weights(index_problem *p, int size) {
    p->ins[0] = draw_blocks(p, size);
    const int64_t rows = p->ins[0].shape[0], depth = p->ins[0].shape[1] * format_in(p->op)->weights;
    p->ins[1] = counting(p->index_dtype, OKL_SHAPE(rows, 1));
    p->ins[2] = blank(p->index_dtype, OKL_SHAPE(depth));
    for (int64_t k = 0; k < depth; k++) set_value(&p->ins[2], k, depth - 1 - k);
    p->out = blank(OKL_F32, OKL_SHAPE(rows, depth));
}

static void weights(index_problem *p) {
    const okl_tensor all = unpacked(p, p->ins, OKL_F32);
    for (int64_t at = 0, depth = all.shape[1]; at < count_of(&all); at++)
        p->answers[at].value = number_at(&all, at - at % depth + (depth - 1 - at % depth));
}

static void pose_linear(index_problem *p, int size) {
    p->ins[1] = draw_blocks(p, size);
    p->ins[0] =
        draw(p, OKL_SHAPE(products[size].m, p->ins[1].shape[1] * format_in(p->op)->weights));
    p->out = blank(p->dtype, OKL_SHAPE(products[size].m, products[size].n));
}

static void linear(index_problem *p) {
    const okl_tensor all = unpacked(p, &p->ins[1], p->dtype);
    for (int64_t at = 0, n = p->out.shape[1]; at < count_of(&p->out); at++)
        p->answers[at] = dot(p->ins, at / n, &all, at % n, false);
}

/* The first block is of zeros. */
static void pose_quantize(index_problem *p, int size) {
    const int64_t rows = products[size].n, blocks = (products[size].k + 31) / 32;
    p->ins[0] = draw(p, OKL_SHAPE(rows, 32 * blocks));
    for (int i = 0; blocks && i < 32; i++) set_value(p->ins, i, 0);
    p->out = blank(OKL_U8, OKL_SHAPE(rows, blocks, format_in(p->op)->bytes));
}

static void quantize(index_problem *p) {
    const block_format *f = format_in(p->op);
    for (int64_t block = 0; block < count_of(&p->out) / f->bytes; block++) {
        float values[LONGEST_BLOCK];
        uint8_t bytes[LONGEST_BLOCK];
        for (int i = 0; i < f->weights; i++)
            values[i] = (float)value_at(p->ins, block * f->weights + i);
        f->pack(values, bytes);
        for (int i = 0; i < f->bytes; i++) p->answers[block * f->bytes + i].value.re = bytes[i];
    }
}

/* Sparse rows */

/* Rows are of any length up to `usual`, and one is `longest`. */
static void pose_csr(index_problem *p, int size, int64_t width) {
    static const struct {
        int64_t rows, columns, usual, longest;
    } sizes[INDEX_SIZES] = {{37, 23, 9, 70}, {1, 5, 0, 3},         {5, 4, 0, 0},
                            {64, 1, 2, 2},   {700, 911, 40, 3001}, {3, 100, 600, 1}};
    const int64_t rows = sizes[size].rows, columns = sizes[size].columns;
    p->ins[0] = blank(p->index_dtype, OKL_SHAPE(rows + 1));
    int64_t count = size == 3 ? 2 : 0; /* the first row need not start at the first entry */
    for (int64_t i = 0; i <= rows; i++) {
        set_value(p->ins, i, count);
        count += i == rows / 2 ? sizes[size].longest : random_in(&p->seed, 0, sizes[size].usual);
    }
    p->ins[1] = draw_indices(p, p->index_dtype, columns, OKL_SHAPE(count));
    p->ins[2] = draw(p, OKL_SHAPE(count));
    p->ins[3] = draw(p, width ? 2 : 1, (int64_t[]){columns, width});
    p->out = blank(p->dtype, width ? 2 : 1, (int64_t[]){rows, width});
}

static void pose_matvec(index_problem *p, int size) {
    pose_csr(p, size, 0);
}

static void pose_matmul(index_problem *p, int size) {
    pose_csr(p, size, (int64_t[INDEX_SIZES]){7, 64, 3, 1, 4, 33}[size]);
}

static void csr_product(index_problem *p) {
    const okl_tensor *ptr = p->ins, *col = ptr + 1, *a = ptr + 2, *x = ptr + 3;
    const int64_t width = x->rank == 2 ? x->shape[1] : 1;
    for (int64_t at = 0; at < count_of(&p->out); at++) {
        p->answers[at] = (index_answer){0};
        const int64_t end = (int64_t)value_at(ptr, at / width + 1);
        for (int64_t n = (int64_t)value_at(ptr, at / width); n < end; n++)
            if (is_within(value_at(col, n), x->shape[0]))
                add_product(&p->answers[at], number_at(a, n),
                            number_at(x, (int64_t)value_at(col, n) * width + at % width));
    }
}

/* Gathers and scatters */

/* How many indices, the size of the axis that they point into, and the other axis. */
static const struct {
    int64_t picks, among, across;
} lookups[INDEX_SIZES] = {{37, 11, 5}, {16, 3, 16},    {9, 300, 1},
                          {0, 4, 3},   {301, 50, 132}, {20011, 7001, 1}};

static void pose_take(index_problem *p, int size) {
    const int64_t picks = lookups[size].picks, rows = lookups[size].across;
    p->ins[0] = draw(p, OKL_SHAPE(rows, lookups[size].among));
    p->ins[1] = draw_indices(p, p->index_dtype, lookups[size].among, OKL_SHAPE(rows, picks));
    p->out = blank(p->dtype, OKL_SHAPE(rows, picks));
}

static void take_along(index_problem *p) {
    const int64_t length = p->ins[0].shape[1];
    for (int64_t at = 0; at < count_of(&p->out); at++) {
        const real i = value_at(&p->ins[1], at);
        p->answers[at] = (index_answer){0};
        if (is_within(i, length))
            p->answers[at].value = number_at(p->ins, at / p->out.shape[1] * length + (int64_t)i);
    }
}

static void pose_rows(index_problem *p, int size) {
    const int64_t picks = lookups[size].picks, width = lookups[size].across;
    p->ins[0] = draw(p, OKL_SHAPE(picks, width));
    p->ins[1] = draw_indices(p, p->index_dtype, lookups[size].among, OKL_SHAPE(picks));
    p->out = draw(p, OKL_SHAPE(lookups[size].among, width));
    if (among(p->dtype, FLOATS) && size == 0) set_value(p->ins, 12, NAN);
}

/* Rows that go to one place are made equal, so that the result does not depend on which wins. */
static void pose_put(index_problem *p, int size) {
    pose_rows(p, size);
    const okl_tensor source = draw(p, 2, p->out.shape);
    const int64_t width = source.shape[1];
    for (int64_t at = 0; at < count_of(p->ins); at++) {
        const real row = value_at(&p->ins[1], at / width);
        if (is_within(row, source.shape[0]))
            memcpy(element(p->ins, at), element(&source, (int64_t)row * width + at % width),
                   size_of(p->dtype));
    }
}

static void scatter(index_problem *p, void (*meet)(index_answer *held, number x)) {
    const int64_t width = p->out.shape[1];
    for (int64_t at = 0; at < count_of(p->ins); at++) {
        const real row = value_at(&p->ins[1], at / width);
        if (is_within(row, p->out.shape[0]))
            meet(&p->answers[(int64_t)row * width + at % width], number_at(p->ins, at));
    }
}

static void replace(index_answer *held, number x) {
    held->value = x;
}

static void add(index_answer *held, number x) {
    if (!held->ulps) held->size = fabsl(held->value.re) + fabsl(held->value.im);
    add_product(held, x, (number){1, 0});
}

static void raise_to(index_answer *held, number x) {
    keep_greater(held, x.re);
}

static void index_put(index_problem *p) {
    scatter(p, replace);
}

static void index_add(index_problem *p) {
    scatter(p, add);
}

static void index_max(index_problem *p) {
    scatter(p, raise_to);
}

/* Counts start past what 32 bits hold. */
static void pose_counts(index_problem *p, int size) {
    p->out = blank(OKL_I64, OKL_SHAPE(lookups[size].among));
    for (int64_t i = 0; i < count_of(&p->out); i++) set_value(&p->out, i, 0x1p32L * (i % 3) - 1);
}

static void pose_bincount(index_problem *p, int size) {
    pose_counts(p, size);
    p->ins[0] = draw_indices(p, p->dtype, lookups[size].among,
                             OKL_SHAPE(lookups[size].picks * lookups[size].across));
}

static void bincount(index_problem *p) {
    for (int64_t at = 0; at < count_of(p->ins); at++)
        if (is_within(value_at(p->ins, at), count_of(&p->out)))
            p->answers[(int64_t)value_at(p->ins, at)].value.re++;
}

/* As numpy.linspace works it out: each operation is rounded. */
static real edge(const index_problem *p, int64_t k) {
    if (compute_of(p->dtype) == OKL_F64) {
        const double lo = (double)p->scalars[0], hi = (double)p->scalars[1];
        return (double)k * ((hi - lo) / (double)count_of(&p->out)) + lo;
    }
    const float lo = (float)p->scalars[0], hi = (float)p->scalars[1];
    return (float)k * ((hi - lo) / (float)count_of(&p->out)) + lo;
}

/* Every other value is on an edge, or next to one. */
static void pose_histogram(index_problem *p, int size) {
    pose_counts(p, size);
    p->scalars[0] = round_to(compute_of(p->dtype), size % 2 ? -3 : -0.7L);
    p->scalars[1] = round_to(compute_of(p->dtype), size % 2 ? 3 : 3.3L);
    p->ins[0] = draw(p, OKL_SHAPE(lookups[size].picks * lookups[size].across));
    for (int64_t i = 0; i < count_of(p->ins); i += 2) {
        const real near = edge(p, random_in(&p->seed, 0, count_of(&p->out)));
        const real step = ulp(p->dtype, fmaxl(fabsl(near), 0x1p-20L));
        set_value(p->ins, i, near + (real)random_in(&p->seed, -1, 1) * step);
    }
}

/* Bisects for the last edge that is not above the value. */
static void histogram(index_problem *p) {
    for (int64_t at = 0; at < count_of(p->ins); at++) {
        const real x = value_at(p->ins, at);
        int64_t low = 0, high = count_of(&p->out);
        while (high - low > 1) *(edge(p, (low + high) / 2) <= x ? &low : &high) = (low + high) / 2;
        p->answers[low].value.re += x >= p->scalars[0] && x <= p->scalars[1];
    }
}

/* Rows */

/* In every third row the target's logit swamps the rest. */
static void pose_logits(index_problem *p, int size) {
    static const int64_t shapes[INDEX_SIZES][2] = {{37, 10}, {9, 256},   {5, 1},
                                                   {0, 3},   {67, 1003}, {2, 50257}};
    const int64_t rows = shapes[size][0], classes = shapes[size][1];
    p->ins[0] = draw(p, 2, shapes[size]);
    p->ins[1] = draw_indices(p, p->index_dtype, classes, OKL_SHAPE(rows));
    p->out = blank(p->dtype, OKL_SHAPE(rows));
    for (int64_t i = 0; i < rows; i += 3)
        if (is_within(value_at(&p->ins[1], i), classes))
            set_value(p->ins, i * classes + (int64_t)value_at(&p->ins[1], i), 24);
}

static void cross_entropy(index_problem *p) {
    const int64_t classes = p->ins[0].shape[1];
    for (int64_t i = 0; i < count_of(&p->out); i++) {
        const real target = value_at(&p->ins[1], i);
        p->answers[i] = (index_answer){.value = {target < 0 ? 0 : NAN, 0}};
        if (!is_within(target, classes)) continue;
        const real picked = value_at(p->ins, i * classes + (int64_t)target);
        real others = 0, lead = INFINITY;
        for (int64_t j = 0; j < classes; j++) {
            if (j == (int64_t)target) continue;
            others += expl(value_at(p->ins, i * classes + j) - picked);
            lead = fminl(lead, picked - value_at(p->ins, i * classes + j));
        }
        const real loss = log1pl(others), condition = fminl(fmaxl(lead, 1), 800);
        p->answers[i] = (index_answer){{loss, 0}, (log2l(classes) + 32) * condition, loss};
    }
}

static void pose_sample(index_problem *p, int size) {
    pose_logits(p, size);
    p->ins[1] = LIST(OKL_U64, random_bits(&p->seed));
    p->out = blank(OKL_I64, 1, p->out.shape);
}

static void sample(index_problem *p) {
    const int64_t classes = p->ins[0].shape[1];
    for (int64_t i = 0; i < count_of(&p->out); i++) {
        real best = -INFINITY;
        for (int64_t n = i * classes; n < (i + 1) * classes; n++) {
            const real key =
                value_at(p->ins, n) + gumbel_draw((uint64_t)value_at(&p->ins[1], 0), n);
            if (key > best) best = key, p->answers[i].value.re = (real)(n - i * classes);
        }
    }
}

enum { ACTIVATIONS = ONLY(OKL_BF16) | ONLY(OKL_F16) | ONLY(OKL_F32) };

/* Attention. The suite of that name has its sizes, layouts and bad input in depth. */

enum { PLACES = 4 };

/* Batch, heads, heads of keys, queries, keys, and the sizes of a key and of a value. */
static const int64_t attentions[INDEX_SIZES][7] = {
    {2, 4, 2, 5, 12, 8, 8}, {1, 1, 1, 1, 4, 1, 3},      {3, 3, 1, 1, 36, 16, 16},
    {1, 2, 2, 9, 8, 5, 2},  {1, 2, 1, 70, 132, 32, 32}, {2, 4, 1, 1, 600, 64, 64}};

static void pose_attending(index_problem *p, int size) {
    const int64_t *n = attentions[size];
    const bool paged = strstr(p->op, "paged"), cached = paged || strstr(p->op, "cached");
    const int64_t outer = paged ? 5 : n[0], length = paged ? PLACES : n[4];
    p->ins[0] = draw(p, OKL_SHAPE(n[0], n[1], n[3], n[5]));
    p->ins[1] = draw(p, OKL_SHAPE(outer, n[2], length, n[5]));
    p->ins[2] = draw(p, OKL_SHAPE(outer, n[2], length, n[6]));
    if (paged) p->ins[3] = draw_indices(p, p->index_dtype, outer, OKL_SHAPE(n[0], n[4] / PLACES));
    if (cached) p->ins[3 + paged] = draw_indices(p, p->index_dtype, n[4] + 1, OKL_SHAPE(n[0]));
    if (cached) set_value(&p->ins[3 + paged], 0, n[4] - 1);
    p->out = blank(p->dtype, OKL_SHAPE(n[0], n[1], n[3], n[6]));
    p->scalars[0] = 0x1p-5L;
    p->scalars[1] = cached || size % 3 != 2;
}

/* The line of the cache that has key j of a batch and a head of keys; -1 behind a bad page. */
static int64_t line_of_key(const index_problem *p, int64_t b, int64_t g, int64_t j) {
    const int64_t *cache = p->ins[1].shape;
    if (!p->ins[4].dtype) return (b * cache[1] + g) * cache[2] + j;
    const real page = value_at(&p->ins[3], b * p->ins[3].shape[1] + j / PLACES);
    return is_within(page, cache[0]) ? ((int64_t)page * cache[1] + g) * PLACES + j % PLACES : -1;
}

static void attend_row(index_problem *p, int64_t row) {
    const okl_tensor *q = &p->ins[0], *k = &p->ins[1], *v = &p->ins[2];
    const okl_tensor *used = &p->ins[p->ins[4].dtype ? 4 : 3];
    const int64_t queries = q->shape[2], depth = q->shape[3], width = v->shape[3];
    const int64_t b = row / queries / q->shape[1];
    const int64_t g = row / queries % q->shape[1] / (q->shape[1] / k->shape[1]);
    const int64_t keys = p->ins[4].dtype ? p->ins[3].shape[1] * PLACES : k->shape[2];
    const real last = (used->dtype ? value_at(used, b) : keys) - queries + row % queries;
    index_answer *sums = p->answers + row * width;
    real total = 0;
    memset(sums, 0, (size_t)width * sizeof *sums);
    for (int64_t j = 0; j < keys && (j <= last || !p->scalars[1]); j++) {
        const int64_t line = line_of_key(p, b, g, j);
        real product = 0;
        for (int64_t c = 0; c < depth && line >= 0; c++)
            product += value_at(q, row * depth + c) * value_at(k, line * depth + c);
        const number weight = {expl(p->scalars[0] * product), 0};
        total += weight.re;
        for (int64_t d = 0; d < width && line >= 0; d++)
            add_product(&sums[d], weight, number_at(v, line * width + d));
    }
    /* Weights may be rounded to 16 bits. */
    const real rounding = size_of(p->dtype) == 2 ? 2 * ulp(p->dtype, 1) / FLT_EPSILON : 0;
    for (int64_t d = 0; d < width && total; d++)
        sums[d] = (index_answer){
            {sums[d].value.re / total, 0}, keys + 32 + 2 * depth + rounding, sums[d].size / total};
}

static void attend(index_problem *p) {
    for (int64_t row = 0; row < count_of(&p->out) / p->out.shape[3]; row++) attend_row(p, row);
}

static void pose_rope(index_problem *p, int size) {
    const int64_t *n = attentions[size];
    const okl_dtype angles = p->dtype == OKL_F64 && size % 2 ? OKL_F64 : OKL_F32;
    p->ins[0] = draw(p, OKL_SHAPE(n[0], n[1], n[3], 2 * n[5]));
    p->ins[1] = uniform(angles, -1, 1, OKL_SHAPE(n[4], n[5]));
    p->ins[2] = uniform(angles, -0.9, 1, OKL_SHAPE(n[4], n[5]));
    p->ins[3] = draw_indices(p, p->index_dtype, n[4], OKL_SHAPE(n[0]));
    p->out = blank(p->dtype, 4, p->ins[0].shape);
}

static void rope(index_problem *p) {
    const okl_tensor *x = &p->ins[0];
    const int64_t half = x->shape[3] / 2, length = x->shape[2];
    for (int64_t n = 0; n < count_of(x); n++) {
        const int64_t line = n / half / 2;
        const real at = value_at(&p->ins[3], line / length / x->shape[1]) + line % length;
        p->answers[n] = (index_answer){.ulps = 1};
        if (!is_within(at, p->ins[1].shape[0])) continue;
        const int64_t angle = (int64_t)at * half + n % half;
        const number partner = {n / half % 2 ? value_at(x, n - half) : -value_at(x, n + half), 0};
        add_product(&p->answers[n], number_at(x, n), number_at(&p->ins[1], angle));
        add_product(&p->answers[n], partner, number_at(&p->ins[2], angle));
    }
}

const index_reference index_references[] = {
    {"depthwise_conv2d", FLOATS, false, pose_filter, depthwise_conv2d},
    {"max_pool2d", REALS, false, pose_pool, max_pool2d},
    {"avg_pool2d", FLOATS, false, pose_pool, avg_pool2d},
    {"resize_bilinear", FLOATS, true, pose_resize, resize_bilinear},
    {"csr_matvec", REALS | COMPLEXES, false, pose_matvec, csr_product},
    {"csr_matmul", REALS | COMPLEXES, false, pose_matmul, csr_product},
    {"take_along", ALL_DTYPES, false, pose_take, take_along},
    {"index_put", ALL_DTYPES, true, pose_put, index_put},
    {"index_add", REALS | COMPLEXES, true, pose_rows, index_add},
    {"index_max", REALS, true, pose_rows, index_max},
    {"bincount", INTS | BOOLS, true, pose_bincount, bincount},
    {"histogram", FLOATS, true, pose_histogram, histogram},
    {"cross_entropy", FLOATS, false, pose_logits, cross_entropy},
    {"sample", FLOATS, false, pose_sample, sample},
    {"conv2d", FLOATS, false, pose_conv2d, conv2d},
    {"gated_linear", FLOATS, false, pose_gated, gated_linear},
    {"matmul_i8", ONLY(OKL_I8), false, pose_i8, matmul_i8},
    {"matmul_fp8", ONLY(OKL_F8E4M3) | ONLY(OKL_F8E5M2), false, pose_fp8, matmul_fp8},
    {"attention", FLOATS, false, pose_attending, attend},
    {"attention_cached", FLOATS, false, pose_attending, attend},
    {"attention_paged", FLOATS, false, pose_attending, attend},
    {"rope", FLOATS, false, pose_rope, rope},
    {"q4_0", ONLY(OKL_U8), false, pose_weights, weights},
    {"q8_0", ONLY(OKL_U8), false, pose_weights, weights},
    {"q4_k", ONLY(OKL_U8), false, pose_weights, weights},
    {"q6_k", ONLY(OKL_U8), false, pose_weights, weights},
    {"mxfp4", ONLY(OKL_U8), false, pose_weights, weights},
    {"linear_q4_0", ACTIVATIONS, false, pose_linear, linear},
    {"linear_q8_0", ACTIVATIONS, false, pose_linear, linear},
    {"linear_q4_k", ACTIVATIONS, false, pose_linear, linear},
    {"linear_q6_k", ACTIVATIONS, false, pose_linear, linear},
    {"linear_mxfp4", ACTIVATIONS, false, pose_linear, linear},
    {"quantize_q4_0", ACTIVATIONS, false, pose_quantize, quantize},
    {"quantize_q8_0", ACTIVATIONS, false, pose_quantize, quantize},
};
const int index_reference_count = COUNT(index_references);

const index_reference *find_index_reference(const char *name) {
    for (int i = 0; i < index_reference_count; i++)
        if (!strcmp(index_references[i].name, name)) return &index_references[i];
    return NULL;
}

index_problem pose_index_problem(const index_reference *reference, okl_dtype dtype,
                                 okl_dtype index_dtype, int size) {
    index_problem p = {dtype, index_dtype, .seed = 100 * (uint64_t)dtype + (uint64_t)size,
                       reference->name};
    reference->pose(&p, size);
    p.answers = blank(OKL_U8, OKL_SHAPE(count_of(&p.out), sizeof *p.answers)).data;
    for (int64_t i = 0; i < count_of(&p.out); i++)
        p.answers[i] = (index_answer){.value = number_at(&p.out, i)};
    reference->solve(&p);
    return p;
}
