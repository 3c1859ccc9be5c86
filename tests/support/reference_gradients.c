#include "reference_gradients.h"

#include "products.h"

#include <stdio.h>
#include <string.h>

static real draw_real(gradient_problem *p) {
    return (real)(int64_t)random_bits(&p->seed) * 0x1p-61L;
}

/* From -4 to 4. */
static okl_tensor draw(gradient_problem *p, int rank, const int64_t *shape) {
    const okl_tensor t = blank(p->dtype, rank, shape);
    for (int64_t i = 0; i < count_of(&t); i++) set_value(&t, i, draw_real(p));
    return t;
}

/* The answer for an element of a view of input `n`. */
static index_answer *answer_at(const gradient_problem *p, int n, const okl_tensor *view,
                               int64_t index) {
    const ptrdiff_t bytes = (char *)element(view, index) - (char *)p->ins[n].data;
    return &p->answers[n][bytes / size_of(p->dtype)];
}

static void add_term(index_answer *sum, real term) {
    sum->value.re += term, sum->size += fabsl(term), sum->ulps++;
}

static real least_normal(const gradient_problem *p) {
    return p->dtype == OKL_F64 ? DBL_MIN : FLT_MIN;
}

/* Norms and softmaxes */

enum { BATCH = 1, DOWN = 2, ALONG = 4, KINDS = 7 };

/* The rows' axis, and the axes on which each weight is not broadcast. */
static const struct rows {
    int64_t shape[3];
    uint32_t axis, weights[2];
    double eps;
} row_sizes[GRADIENT_SIZES] = {{{3, 7, 40}, ALONG, {ALONG, ALONG}, 0x1p-17},
                               {{1, 12, 24}, DOWN, {DOWN, DOWN}, 0x1p-17},
                               {{1, 23, 33}, ALONG, {DOWN, 0}, 0},
                               {{2, 5, 1}, ALONG, {BATCH | DOWN, BATCH}, 0.25},
                               {{2, 35, 768}, ALONG, {ALONG, ALONG}, 0x1p-17},
                               {{1, 3, 20011}, ALONG, {ALONG, ALONG}, 0x1p-17},
                               {{1, 200, 256}, DOWN, {DOWN, ALONG}, 0x1p-17},
                               {{7, 500, 16}, ALONG, {ALONG, 0}, 0.125},
                               {{1, 21, 4096}, ALONG, {ALONG, ALONG}, 0x1p-17}};

/* A view with the frame's shape, whose last axis is that of the rows. */
static okl_tensor by_rows(const gradient_problem *p, int n) {
    const okl_tensor t = broadcast_to(p->ins[n], 3, p->ins[0].shape);
    return p->axes == DOWN ? okl_transpose(t, 1, 2) : t;
}

/* Rows are in turn plain, positive, far from 0, of mixed sizes, constant, constant but for one
 * step, and swamped by one element. Then come the same at each end of the range. */
static real draw_for_row(gradient_problem *p, int64_t row, int64_t i) {
    const real x = draw_real(p), level = round_to(p->dtype, 1.1L + (real)(row % 5));
    const real kinds[KINDS] = {x,
                               fabsl(x),
                               8 + x / 8,
                               ldexpl(x, -(int)(i % 9)),
                               level,
                               level + (i == 1) * ulp(p->dtype, level),
                               i == 1 ? 0 : x - 27};
    const int top = ilogbl(highest(p->dtype));
    return ldexpl(kinds[row % KINDS], (int[]){0, top - 5, 16 - top}[row / KINDS % 3]);
}

static void pose_rows(gradient_problem *p, int size) {
    const struct rows *r = &row_sizes[size];
    p->axes = r->axis;
    p->scalars[0] = okl_scalar_f64(r->eps);
    p->ins[0] = blank(p->dtype, 3, r->shape);
    const okl_tensor x = by_rows(p, 0);
    const int64_t length = x.shape[2];
    for (int64_t n = 0; n < count_of(&x); n++)
        set_value(&x, n, draw_for_row(p, n / length, n % length));
    /* Where no weight is shared by rows, two of them are not finite. */
    if (r->eps == 0) set_value(&x, 21 * length + 5, NAN), set_value(&x, 22 * length + 5, INFINITY);
    for (int k = 1; k < p->op->out_count; k++) {
        int64_t shape[3];
        for (int d = 0; d < 3; d++) shape[d] = r->weights[k - 1] >> d & 1 ? r->shape[d] : 1;
        const int rank = r->weights[k - 1] & BATCH ? 3 : 2;
        p->ins[k] = draw(p, rank, shape + 3 - rank);
    }
    p->ins[p->op->out_count] = draw(p, 3, r->shape);
}

/* The first row is masked in part. */
static void pose_masked(gradient_problem *p, int size) {
    pose_rows(p, size);
    const okl_tensor x = by_rows(p, 0);
    for (int64_t i = 1; i < x.shape[2]; i += 3)
        set_value(&x, i, p->dtype == OKL_F8E4M3 ? lowest(p->dtype) : -INFINITY);
}

/* An element of a row. `y` is the op's result before any weight, and `reach` is what its error is
 * in proportion to. */
typedef struct {
    real x, seed, y, reach;
} cell;

typedef struct {
    okl_tensor ins[4];
    int64_t first, length;
    real ulps;
    cell *cells;
} row;

#define EACH(c) for (cell * (c) = r->cells; (c) < r->cells + r->length; (c)++)

static int64_t index_of(const row *r, const cell *c) {
    return r->first + (c - r->cells);
}

static void for_each_row(gradient_problem *p, void (*solve)(const gradient_problem *, row *)) {
    row whole = {.first = 0}, *r = &whole;
    for (int n = 0; n < p->op->in_count; n++) r->ins[n] = by_rows(p, n);
    r->length = r->ins[0].shape[2];
    r->ulps = log2l(r->length) + 32;
    r->cells = blank(OKL_U8, OKL_SHAPE(r->length, sizeof(cell))).data;
    for (; r->first < count_of(r->ins); r->first += r->length) {
        EACH(c) {
            c->x = value_at(r->ins, index_of(r, c));
            c->seed = value_at(&r->ins[p->op->out_count], index_of(r, c));
        }
        solve(p, r);
    }
}

static void give(const gradient_problem *p, const row *r, const cell *c, real value, real size) {
    *answer_at(p, 0, r->ins, index_of(r, c)) = (index_answer){{value, 0}, r->ulps, size};
}

/* The rounding of x - amax(x) counts as a condition number does. */
static void exponentiate(const gradient_problem *p, row *r) {
    real top = -INFINITY, total = 0;
    EACH(c) top = fmaxl(top, c->x);
    EACH(c) total += c->y = expl(c->x - top);
    EACH(c) {
        c->y /= total;
        c->reach = c->y * fminl(fmaxl(top - c->x, 1), 800) + least_normal(p);
    }
}

static void softmax_row(const gradient_problem *p, row *r) {
    real mean = 0, size = 0;
    exponentiate(p, r);
    EACH(c) mean += c->y * c->seed, size += c->reach * fabsl(c->seed);
    EACH(c) give(p, r, c, c->y * (c->seed - mean), c->reach * (fabsl(c->seed) + size));
}

static void log_softmax_row(const gradient_problem *p, row *r) {
    real total = 0, size = 0;
    exponentiate(p, r);
    EACH(c) total += c->seed, size += fabsl(c->seed);
    EACH(c) give(p, r, c, c->seed - c->y * total, fabsl(c->seed) + c->reach * size);
}

/* The mean comes off twice, as the first one is rounded. Returns the mean distance from it. */
static real centre(row *r) {
    real distance = 0;
    for (int turn = 0; turn < 2; turn++) {
        real total = 0;
        EACH(c) total += c->x;
        EACH(c) c->x -= total / r->length;
    }
    EACH(c) distance += fabsl(c->x);
    return distance / r->length;
}

/* A weight's gradient has the error of its terms, and that of their sum. */
static void add_to_weight(const gradient_problem *p, const row *r, const cell *c, int n) {
    index_answer *sum = answer_at(p, n, &r->ins[n], index_of(r, c));
    sum->value.re += c->seed * (n == 1 ? c->y : 1);
    sum->size += fabsl(c->seed) * (n == 1 ? c->reach : 1);
    if (sum->ulps) return;
    sum->ulps = log2l((real)count_of(r->ins) / count_of(&p->ins[n])) + 32 + (n == 1 ? r->ulps : 0);
}

/* With g the seed times w, d_x is (g - mean(g) - y mean(g y)) over the root. rms_norm, which has
 * no b, lacks the second term. */
static void norm_row(const gradient_problem *p, row *r) {
    const bool centred = p->op->out_count == 3;
    const real distance = centred ? centre(r) : 0, share = 1 / (real)r->length;
    real squares = 0, mean = 0, mean_size = 0, along = 0, along_size = 0;
    EACH(c) squares += c->x * c->x;
    const real scale = 1 / sqrtl(squares * share + p->scalars[0].as.f[0]);
    EACH(c) {
        c->y = c->x * scale;
        c->reach = (fabsl(c->x) + distance) * scale + least_normal(p);
        for (int n = 1; n < p->op->out_count; n++) add_to_weight(p, r, c, n);
        const real g = c->seed *= value_at(&r->ins[1], index_of(r, c));
        along += g * c->y * share, along_size += fabsl(g) * c->reach * share;
        if (centred) mean += g * share, mean_size += fabsl(g) * share;
    }
    EACH(c) {
        give(p, r, c, (c->seed - mean - c->y * along) * scale,
             (fabsl(c->seed) + mean_size + c->reach * along_size) * scale);
    }
}

/* clang-format off */
static void softmax(gradient_problem *p) { for_each_row(p, softmax_row); }
static void log_softmax(gradient_problem *p) { for_each_row(p, log_softmax_row); }
static void norm(gradient_problem *p) { for_each_row(p, norm_row); }
/* clang-format on */

/* Ops with named indices */

/* The operands of the op's own problem, and a seed. */
static void pose_named(gradient_problem *p, int size) {
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)(strlen(p->op->name) - strlen("_grad")), p->op->name);
    const index_problem of = pose_index_problem(find_index_reference(name), p->dtype,
                                                size % 2 ? OKL_I32 : OKL_I64, size % INDEX_SIZES);
    memcpy(p->ins, of.ins, sizeof p->ins);
    for (int i = 0; i < COUNT(of.scalars); i++)
        p->scalars[i] = okl_scalar_f64((double)of.scalars[i]);
    p->ins[p->op->in_count - 1] = draw(p, of.out.rank, of.out.shape);
}

/* softmax, less 1 at the target: there it is minus the sum of the others. */
static void cross_entropy(gradient_problem *p) {
    const int64_t classes = p->ins[0].shape[1];
    row whole = {{p->ins[0]}, .length = classes, .ulps = log2l(classes) + 32}, *r = &whole;
    r->cells = blank(OKL_U8, OKL_SHAPE(classes, sizeof(cell))).data;
    for (int64_t i = 0; i < p->ins[0].shape[0]; i++, r->first += classes) {
        const real target = value_at(&p->ins[1], i);
        const real seed = target < classes ? value_at(&p->ins[2], i) : NAN;
        if (target < 0) continue;
        EACH(c) c->x = value_at(p->ins, index_of(r, c));
        exponentiate(p, r);
        real others = 0, size = 0;
        EACH(c) {
            give(p, r, c, c->y * seed, c->reach * fabsl(seed));
            if (c - r->cells != target) others += c->y, size += c->reach;
        }
        if (target < classes)
            give(p, r, r->cells + (int64_t)target, -others * seed, size * fabsl(seed));
    }
}

/* Most picks are of the table's first three rows, and many rows are never picked. */
static void pose_embedding(gradient_problem *p, int size) {
    /* The table's rows and width, and the shape of the picks. */
    static const int64_t sizes[GRADIENT_SIZES][4] = {
        {20, 12, 3, 7},   {4, 64, 1, 9},     {1, 1, 5, 3},      {6, 5, 0, 2},    {500, 132, 4, 75},
        {3, 8, 10, 1001}, {5000, 1, 7, 900}, {40, 1024, 2, 32}, {2000, 33, 1, 1}};
    const int64_t *n = sizes[size];
    p->ins[0] = blank(p->dtype, 2, n);
    p->ins[1] = blank(size % 2 ? OKL_I32 : OKL_I64, OKL_SHAPE(n[2], n[3], 1));
    for (int64_t i = 0; i < n[2] * n[3]; i++)
        set_value(&p->ins[1], i, random_in(&p->seed, 0, i % 3 && n[0] > 3 ? 2 : n[0] - 1));
    p->ins[2] = draw(p, OKL_SHAPE(n[2], n[3], n[1]));
}

static void embedding(gradient_problem *p) {
    const int64_t width = p->ins[0].shape[1];
    for (int64_t at = 0; at < count_of(&p->ins[2]); at++)
        add_term(&p->answers[0][(int64_t)value_at(&p->ins[1], at / width) * width + at % width],
                 value_at(&p->ins[2], at));
}

/* Products */

static void pose_product(gradient_problem *p, int size) {
    /* The batches of a and of b, then m, k and n. */
    static const int64_t sizes[GRADIENT_SIZES][5] = {
        {3, 1, 5, 8, 12},   {1, 2, 9, 4, 7},    {2, 2, 1, 17, 3},
        {1, 1, 16, 16, 16}, {2, 1, 64, 72, 40}, {1, 1, 3, 300, 130},
        {1, 5, 33, 20, 65}, {1, 1, 2000, 8, 4}, {1, 1, 128, 64, 128}};
    const int64_t *n = sizes[size];
    p->ins[0] = draw(p, OKL_SHAPE(n[0], n[2], n[3]));
    p->ins[1] = draw(p, OKL_SHAPE(n[1], n[3], n[4]));
    p->ins[2] = draw(p, OKL_SHAPE(n[0] > n[1] ? n[0] : n[1], n[2], n[4]));
}

static const real *values_of(const okl_tensor *t) {
    real *values = blank(OKL_U8, OKL_SHAPE(count_of(t), sizeof(real))).data;
    for (int64_t i = 0; i < count_of(t); i++) values[i] = value_at(t, i);
    return values;
}

static void matmul(gradient_problem *p) {
    const real *a = values_of(&p->ins[0]), *b = values_of(&p->ins[1]);
    const int64_t m = p->ins[0].shape[1], k = p->ins[0].shape[2], n = p->ins[1].shape[2];
    for (int64_t at = 0; at < count_of(&p->ins[2]); at++) {
        const real seed = value_at(&p->ins[2], at);
        const int64_t batch = at / n / m, line = batch % p->ins[0].shape[0] * m + at / n % m;
        for (int64_t z = 0; z < k; z++) {
            const int64_t in_b = (batch % p->ins[1].shape[0] * k + z) * n + at % n;
            add_term(&p->answers[0][line * k + z], seed * b[in_b]);
            add_term(&p->answers[1][in_b], seed * a[line * k + z]);
        }
    }
}

const gradient_reference gradient_references[] = {
    {"rms_norm_grad", pose_rows, norm},
    {"layer_norm_grad", pose_rows, norm},
    {"softmax_grad", pose_masked, softmax},
    {"log_softmax_grad", pose_masked, log_softmax},
    {"cross_entropy_grad", pose_named, cross_entropy},
    {"embedding_grad", pose_embedding, embedding},
    {"matmul_grad", pose_product, matmul},
};
const int gradient_reference_count = COUNT(gradient_references);

const gradient_reference *find_gradient_reference(const char *name) {
    for (int i = 0; i < gradient_reference_count; i++)
        if (!strcmp(gradient_references[i].name, name)) return &gradient_references[i];
    return NULL;
}

gradient_problem pose_gradient(const char *name, okl_dtype dtype, int size) {
    const gradient_reference *reference = find_gradient_reference(name);
    gradient_problem p = {okl_find_op(name), dtype, .seed = 100 * (uint64_t)dtype + (uint64_t)size};
    (reference ? reference->pose : pose_named)(&p, size);
    return p;
}

void solve_gradient(gradient_problem *p) {
    for (int n = 0; n < p->op->out_count; n++) {
        const okl_tensor memory =
            blank(OKL_U8, OKL_SHAPE(count_of(&p->ins[n]), sizeof(index_answer)));
        p->answers[n] = memset(memory.data, 0, memory.bytes);
    }
    find_gradient_reference(p->op->name)->solve(p);
}
