/* Calls of gradients with a frame: the shapes that they take, and their sums where an input is
 * broadcast. Inputs are small whole numbers, so that sums are exact in any order. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "spec.h"
#include "support/listed.h"
#include "support/tensors.h"

#include <stdlib.h>
#include <string.h>

enum { RANK = 4, MOST_INPUTS = 3, ALL = (1 << RANK) - 1 };

/* A tensor has the frame's size on the axes in a mask, and is broadcast on the others. */
static okl_tensor make(okl_dtype dtype, const int64_t *frame, uint32_t axes, int rank,
                       uint64_t *seed) {
    int64_t shape[RANK];
    for (int d = 0; d < RANK; d++) shape[d] = axes >> d & 1 ? frame[d] : 1;
    const okl_tensor t = blank(dtype, rank, shape + RANK - rank);
    for (int64_t i = 0; i < count_of(&t); i++) set_value(&t, i, random_in(seed, -1, 1));
    return t;
}

static int least_rank(uint32_t axes) {
    return axes ? RANK - __builtin_ctz(axes) : 0;
}

/* The row-major index in such a tensor of the frame's element `n`. */
static int64_t index_in(const int64_t *frame, uint32_t axes, int64_t n) {
    int64_t index = 0, step = 1;
    for (int d = RANK - 1; d >= 0; n /= frame[d--])
        if (axes >> d & 1) index += n % frame[d] * step, step *= frame[d];
    return index;
}

static int64_t count_in(const int64_t *frame, uint32_t axes) {
    int64_t count = 1;
    for (int d = 0; d < RANK; d++) count *= axes >> d & 1 ? frame[d] : 1;
    return count;
}

/* The same values on the device; if `messy`, perhaps column-major, reversed, or on the host. */
static okl_tensor laid_out(okl_tensor t, bool messy, uint64_t *seed) {
    const int64_t way = messy && t.rank && count_of(&t) ? random_in(seed, 0, 5) : -1;
    if (way == 0) return to_device(column_major(t));
    if (way != 1) return way == 2 ? to_host(t) : to_device(t);
    const okl_tensor reversed = okl_flip(blank(t.dtype, t.rank, t.shape), OKL_AXIS(-1));
    for (int64_t i = 0; i < count_of(&t); i++) set_value(&reversed, i, value_at(&t, i));
    return to_device(reversed);
}

typedef struct {
    real value, size; /* the second is the sum of the terms' magnitudes */
} total;

static void add(total *to, real term) {
    to->value += term, to->size += fabsl(term);
}

static total *new_totals(int64_t count) {
    return calloc((size_t)count + 1, sizeof(total));
}

/* Rounded once, unless f32 cannot hold the partial sums. It frees `wanted`. */
static void expect_totals(okl_tensor got, const okl_tensor *like, total *wanted, int output) {
    const bool fits = expect_shape(__FILE__, __LINE__, got, like->rank, like->shape);
    got = to_host(got);
    for (int64_t i = 0; fits && i < count_of(&got); i++) {
        const real value = value_at(&got, i), exact = round_to(got.dtype, wanted[i].value);
        const real slack =
            wanted[i].size < 0x1p24L ? 0 : ulp(got.dtype, exact) + 0x1p-20L * wanted[i].size;
        if (!EXPECT(value == exact || fabsl(value - exact) <= slack || same_real(value, exact),
                    "output %d has %Lg at %lld, not %Lg", output, value, (long long)i, exact))
            break;
    }
    free(wanted);
}

/* Ops with no product */

typedef enum { AFFINE, CHOOSE, NORM, SPREADS, TOTAL, MODELS } model;

static const okl_op *op_of(model m) {
    const okl_op *ops[] = {spec_op_g_affine_grad(), spec_op_g_choose_grad(), spec_op_g_norm_grad(),
                           spec_op_g_spread_grad(), spec_op_g_total_grad()};
    return ops[m];
}

typedef struct {
    model model;
    okl_dtype dtype;
    int64_t frame[RANK];
    uint32_t axes[MOST_INPUTS], reduced;
    int launches; /* the most on a device, unless 0 */
    bool messy;
} trial;

/* Of an element with the inputs `v` and the seed `g`, in a row whose x sum to `s`: its terms, and
 * as the result, its share of what all the row's terms for x have added. */
static real terms_of(model m, const real *v, real g, real s, real count, real *terms) {
    const real x = v[0], w = v[1];
    terms[2] = g;
    switch (m) {
    case AFFINE: terms[0] = g * w, terms[1] = g * x; return 0;
    case CHOOSE: terms[0] = x > w ? g : 0, terms[1] = x > w ? 0 : g; return 0;
    case NORM: terms[0] = g * w * s, terms[1] = g * x * s; return g * x * w;
    case SPREADS:
        terms[0] = 2 * g * (x - s) * w, terms[1] = g * (x - s) * (x - s);
        return -terms[0];
    default: terms[0] = g * count; return 0;
    }
}

static void work_out(const trial *t, const okl_tensor *ins, int count, uint32_t seeded,
                     total **wanted) {
    const uint32_t kept = ALL & ~t->reduced;
    total *sums = new_totals(count_in(t->frame, kept)),
          *back = new_totals(count_in(t->frame, kept));
    for (int pass = 0; pass < 3; pass++) {
        for (int64_t n = 0; n < count_in(t->frame, ALL); n++) {
            real v[MOST_INPUTS] = {0}, terms[MOST_INPUTS];
            for (int i = 0; i < count; i++)
                v[i] = value_at(&ins[i], index_in(t->frame, t->axes[i], n));
            const int64_t row = index_in(t->frame, kept, n);
            const real g = value_at(&ins[count], index_in(t->frame, seeded, n));
            const real share =
                terms_of(t->model, v, g, sums[row].value, count_in(t->frame, t->reduced), terms);
            if (pass < 2) add(pass ? &back[row] : &sums[row], pass ? share : v[0]);
            for (int i = 0; pass == 2 && i < count; i++) {
                total *to = &wanted[i][index_in(t->frame, t->axes[i], n)];
                add(to, terms[i]);
                if (i == 0) to->value += back[row].value, to->size += back[row].size;
            }
        }
    }
    free(sums), free(back);
}

static okl_tensor without_axes(okl_tensor t, uint32_t axes) {
    int64_t shape[RANK];
    int rank = 0;
    for (int d = 0; d < RANK; d++)
        if (!(axes >> d & 1)) shape[rank++] = t.shape[d];
    return okl_reshape(t, rank, shape);
}

static void check(const trial *t, uint64_t seed) {
    const okl_op *op = op_of(t->model);
    const int count = op->out_count;
    const bool per_row = t->model >= SPREADS;
    const uint32_t seeded = per_row ? ALL & ~t->reduced : ALL;
    okl_tensor host[MOST_INPUTS + 1], ins[MOST_INPUTS + 1], outs[MOST_INPUTS];
    total *wanted[MOST_INPUTS];
    for (int i = 0; i < count; i++) {
        const int rank = i == 0 && op->takes_axes ? RANK : least_rank(t->axes[i]);
        host[i] = make(t->dtype, t->frame, t->axes[i], rank, &seed);
        wanted[i] = new_totals(count_of(&host[i]));
        outs[i] = laid_out(blank(t->dtype, rank, host[i].shape), t->messy, &seed);
    }
    host[count] = make(t->dtype, t->frame, seeded, RANK, &seed);
    work_out(t, host, count, seeded, wanted);
    if (per_row && seed % 2) host[count] = without_axes(host[count], t->reduced);
    for (int i = 0; i <= count; i++) ins[i] = laid_out(host[i], t->messy, &seed);
    const int64_t before = okl_stat(ctx, "launches");
    EXPECT_OK(okl_call(ctx, op, outs, count, ins, count + 1, NULL, 0, t->reduced));
    const int64_t launches = okl_stat(ctx, "launches") - before;
    EXPECT(!t->launches || launches <= t->launches, "it took %d launches", (int)launches);
    for (int i = 0; i < count; i++) expect_totals(outs[i], &host[i], wanted[i], i);
    release_temps();
}

/* Each sum across rows takes a small launch more, or two where that splits its rows. */
static const trial trials[] = {
    {AFFINE, OKL_F32, {1, 1, 30, 100}, {ALL, ALL, ALL}, .launches = 1},
    {AFFINE, OKL_BF16, {1, 3, 50, 256}, {ALL, 8, 8}, .launches = 5},
    {NORM, OKL_BF16, {1, 3, 50, 768}, {ALL, 8, 8}, 8, .launches = 5},
    {NORM, OKL_F32, {1, 1, 700, 24}, {ALL, 8, 8}, 8, .launches = 5},
    {NORM, OKL_F32, {1, 1, 5, 30001}, {ALL, 8, 8}, .reduced = 8},
    {NORM, OKL_F16, {2, 3, 20, 64}, {ALL, 9, 0}, .reduced = 8},
    {NORM, OKL_F32, {1, 1, 1, 300}, {ALL, 8, 8}, 8, .launches = 1},
    {SPREADS, OKL_F32, {1, 1, 3, 20000}, {ALL, 8}, .reduced = 8},
    {SPREADS, OKL_F64, {1, 1, 60, 50}, {ALL, 4}, .reduced = 8},
    {SPREADS, OKL_F32, {3, 4, 5, 6}, {3, 12}, .reduced = 10},
    {TOTAL, OKL_F32, {1, 7, 30, 16}, {ALL}, 4, .launches = 1},
    {AFFINE, OKL_F32, {1, 1, 300, 200}, {ALL, 4, 4}, .launches = 5},
    {AFFINE, OKL_BF16, {1, 1, 1, 70001}, {ALL, 0, 0}, .launches = 9},
    {AFFINE, OKL_F32, {1, 1, 90, 1000}, {ALL, 0, 8}, .launches = 9},
    {AFFINE, OKL_F16, {6, 5, 7, 8}, {ALL, 2, 2}, .launches = 5},
    {AFFINE, OKL_F32, {1, 9, 20, 33}, .axes = {4, 8, 12}},
    {CHOOSE, OKL_BF16, {1, 1, 900, 40}, {ALL, 8}, .launches = 3},
    {CHOOSE, OKL_F8E4M3, {1, 1, 70, 40}, .axes = {4, 8}},
    {AFFINE, OKL_F32, {1, 1, 0, 40}, .axes = {ALL, 8, 0}},
    {NORM, OKL_F32, {1, 1, 5, 0}, {ALL, 4, 8}, .reduced = 8},
    {SPREADS, OKL_BF16, {1, 1, 0, 5}, {ALL, 8}, .reduced = 8},
};

/* They count launches, so they cannot share a context with other threads. */
BACKEND_TEST(chosen_shapes) {
    ASSERT_OK(okl_open(&ctx, device));
    for (int i = 0; i < COUNT(trials); i++) {
        doing("trial %d", i);
        const bool is_due = !ctx->target.dialect || i == 1 || i == 2 || in_sample(i);
        if (is_due && supported(trials[i].dtype)) check(&trials[i], (uint64_t)i);
    }
    okl_close(ctx);
}

static okl_dtype draw_dtype(uint64_t *seed) {
    const okl_dtype dtype =
        (okl_dtype[]){OKL_F32, OKL_F32, OKL_BF16, OKL_F16, OKL_F64}[random_in(seed, 0, 4)];
    return supported(dtype) ? dtype : OKL_F32;
}

static void draw_frame(int64_t *frame, int64_t most, uint64_t *seed) {
    static const int64_t sizes[] = {1, 1, 2, 3, 5, 8, 16, 33, 64, 200, 1024};
    do {
        for (int d = 0; d < RANK; d++) frame[d] = sizes[random_in(seed, 0, COUNT(sizes) - 1)];
    } while (count_in(frame, ALL) > most);
    if (random_in(seed, 0, 19) == 0) frame[random_in(seed, 0, RANK - 1)] = 0;
}

static int rounds(int on_cpu, int on_device) {
    return (sampling() ? on_device : on_cpu) * (full ? 2 : 1);
}

SWEEP(seeded_broadcasts, rounds(200, 30)) {
    uint64_t seed = (uint64_t)item;
    trial t = {(model)(item % MODELS), draw_dtype(&seed), .messy = item % 3};
    draw_frame(t.frame, is_simulated() ? 2000 : 30000, &seed);
    const okl_op *op = op_of(t.model);
    uint32_t covered = 0;
    for (int i = op->out_count - 1; i >= 0; i--)
        covered |= t.axes[i] = (uint32_t)random_in(&seed, 0, ALL);
    if (op->takes_axes) t.axes[0] |= ALL & ~covered, t.reduced = (uint32_t)random_in(&seed, 1, ALL);
    if (random_in(&seed, 0, 1)) t.axes[0] = ALL;
    if (t.model >= SPREADS && t.dtype == OKL_F16) t.dtype = OKL_BF16;
    doing("seed %d", item);
    check(&t, seed);
}

/* The terms are those of the same call with nothing broadcast. */
SWEEP(any_step_is_summed, 12) {
    const okl_op *ops[] = {spec_op_g_drawn_grad(), spec_op_g_looked_grad(), spec_op_g_power_grad(),
                           spec_op_g_running_grad()};
    const okl_op *op = ops[item % 4];
    const int64_t frame[RANK] = {1, 3, 10, 72};
    const uint32_t axes = (uint32_t[]){8, 6, 0}[item / 4];
    uint64_t seed = (uint64_t)item;
    okl_tensor ins[] = {make(OKL_F32, frame, ALL, 3, &seed), blank(OKL_F32, 3, frame + 1),
                        LIST(OKL_I32, 2, -3, 5), make(OKL_F32, frame, ALL, 3, &seed)};
    const okl_tensor w = make(OKL_F32, frame, axes, least_rank(axes), &seed);
    for (int64_t n = 0; n < count_of(ins); n++)
        set_value(&ins[1], n, value_at(&w, index_in(frame, axes, n)));
    okl_tensor terms[] = {blank(OKL_F32, 3, frame + 1), blank(OKL_F32, 3, frame + 1)};
    okl_tensor outs[] = {blank(OKL_F32, 3, frame + 1), blank(OKL_F32, w.rank, w.shape)};
    const okl_axes along = op->takes_axes ? OKL_AXIS(-1) : 0;
    doing("%s, with w on axes %#x", op->name, axes);
    EXPECT_OK(okl_call(ctx, op, terms, 2, ins, 4, NULL, 0, along));
    ins[1] = w;
    EXPECT_OK(okl_call(ctx, op, outs, 2, ins, 4, NULL, 0, along));
    total *wanted = new_totals(count_of(&w));
    for (int64_t n = 0; n < count_of(ins); n++)
        add(&wanted[index_in(frame, axes, n)], value_at(&terms[1], n));
    EXPECT_SAME(outs[0], terms[0]);
    expect_totals(outs[1], &w, wanted, 1);
    release_temps();
}

/* Ops with a matmul. Its frame's last two axes are m and n. */

typedef enum { PLAIN, BIASED, SQUARED, ONLY_C, ONLY_B, SELF, HALF, MIXED, PRODUCTS } product_model;

typedef struct {
    product_model model;
    okl_dtype dtype;
    int64_t frame[RANK], depth;
    uint32_t axes[MOST_INPUTS]; /* of the frame that a, b and c have */
    int launches;
    bool messy;
} product_trial;

static const okl_op *product_op(product_model m) {
    const okl_op *ops[] = {okl_op_matmul_grad(),  spec_op_g_biased_grad(), spec_op_g_squared_grad(),
                           spec_op_g_biased_c(),  spec_op_g_squared_b(),   spec_op_g_self_grad(),
                           spec_op_g_half_grad(), spec_op_g_mixed_grad()};
    return ops[m];
}

/* The row-major index in factor `side` of the term `k` of the frame's element `n`. */
static int64_t index_of_term(const product_trial *t, int side, int64_t n, int64_t k) {
    const int64_t batch = index_in(t->frame, t->axes[side] & 3, n);
    const uint32_t own = t->axes[side] & (side ? 8 : 4);
    const int64_t at = index_in(t->frame, own, n), length = count_in(t->frame, own);
    return side ? (batch * t->depth + k) * length + at : (batch * length + at) * t->depth + k;
}

/* `ins` are a, b, c and the seed. */
static void multiply_out(const product_trial *t, const okl_tensor *ins, total **wanted) {
    const uint32_t axes = (t->axes[0] & 7) | (t->axes[1] & 11);
    const int64_t count = count_in(t->frame, ALL);
    total *g = new_totals(count_in(t->frame, axes));
    for (int64_t n = 0; n < count; n++) {
        real term = value_at(&ins[2], index_in(t->frame, t->axes[2], n));
        const bool squares = t->model == SQUARED || t->model == ONLY_B;
        for (int64_t k = 0; squares && k < t->depth; k++)
            term += value_at(&ins[0], index_of_term(t, 0, n, k)) *
                    value_at(&ins[1], index_of_term(t, 1, n, k));
        term = (squares ? term : 1) * value_at(&ins[3], n);
        add(&g[index_in(t->frame, axes, n)], term);
        add(&wanted[2][index_in(t->frame, t->axes[2], n)], term);
    }
    for (int64_t n = 0; n < count; n++) {
        if (index_in(t->frame, ALL & ~axes, n)) continue;
        const real stored = round_to(t->dtype, g[index_in(t->frame, axes, n)].value);
        for (int side = t->model == HALF; side < 2; side++)
            for (int64_t k = 0; k < t->depth; k++)
                add(&wanted[side && t->model != SELF && t->model != HALF]
                           [index_of_term(t, side, n, k)],
                    stored * value_at(&ins[!side], index_of_term(t, !side, n, k)));
    }
    free(g);
}

static void check_product(const product_trial *t, uint64_t seed) {
    const okl_op *op = product_op(t->model);
    okl_tensor host[MOST_INPUTS + 1], ins[MOST_INPUTS + 1], outs[MOST_INPUTS];
    total *wanted[MOST_INPUTS];
    for (int i = 0; i < MOST_INPUTS; i++) {
        int64_t frame[RANK] = {t->frame[0], t->frame[1], t->frame[2], t->frame[3]};
        const uint32_t axes = t->axes[i] | (i < 2 ? 8U >> i : 0);
        if (i < 2) frame[RANK - 1 - i] = t->depth;
        host[i] = make(t->model == MIXED && i == 0 ? OKL_BF16 : t->dtype, frame, axes,
                       least_rank(axes | (i < 2 ? 4 : 0)), &seed);
        wanted[i] = new_totals(count_of(&host[i]));
    }
    if (op->in_count == 2) host[1] = host[0];
    host[3] = make(t->dtype, t->frame, ALL, RANK, &seed);
    multiply_out(t, host, wanted);
    for (int i = 0; i < op->in_count; i++)
        ins[i] = laid_out(host[i + 1 < op->in_count ? i : 3], t->messy, &seed);
    const int first = t->model == ONLY_C ? 2 : t->model == ONLY_B;
    for (int i = 0; i < op->out_count; i++) {
        const okl_tensor *like = &host[first + i];
        outs[i] = laid_out(blank(like->dtype, like->rank, like->shape), t->messy, &seed);
    }
    const int64_t before = okl_stat(ctx, "launches");
    EXPECT_OK(okl_call(ctx, op, outs, op->out_count, ins, op->in_count, NULL, 0, 0));
    const int64_t launches = okl_stat(ctx, "launches") - before;
    EXPECT(!t->launches || launches == t->launches, "it took %d launches", (int)launches);
    for (int i = 0; i < MOST_INPUTS; i++)
        if (i >= first && i < first + op->out_count)
            expect_totals(outs[i - first], &host[i], wanted[i], i);
        else
            free(wanted[i]);
    release_temps();
}

static const product_trial product_trials[] = {
    {PLAIN, OKL_BF16, {2, 3, 40, 72}, 64, {7, 8}, .launches = 2},
    {PLAIN, OKL_F32, {1, 1, 70, 33}, 45, {4, 8}, .launches = 2},
    {PLAIN, OKL_F32, {1, 6, 20, 1}, 30, {4, 10}, .launches = 2},
    {PLAIN, OKL_F16, {3, 4, 16, 24}, 8, .axes = {5, 10}},
    {PLAIN, OKL_F8E5M2, {1, 2, 16, 32}, 16, {6, 8}, .launches = 2},
    {BIASED, OKL_BF16, {1, 3, 64, 48}, 32, .axes = {6, 8, 8}},
    {BIASED, OKL_F32, {4, 1, 9, 11}, 7, .axes = {0, 8, 5}},
    {SQUARED, OKL_BF16, {1, 3, 64, 48}, 32, .axes = {6, 8, 8}},
    {SQUARED, OKL_F32, {1, 1, 30, 20}, 10, {4, 8, 12}, .launches = 3},
    {ONLY_B, OKL_F32, {1, 1, 30, 20}, 10, {4, 8, 8}, .launches = 2},
    {SELF, OKL_BF16, {1, 2, 40, 40}, 40, {6, 10}, .launches = 2},
    {HALF, OKL_F32, {1, 1, 17, 17}, 17, {4, 8}, .launches = 1},
    {MIXED, OKL_F32, {1, 2, 30, 20}, 50, {6, 8}, .launches = 2},
    {PLAIN, OKL_F32, {1, 0, 5, 6}, 7, .axes = {6, 8}},
    {PLAIN, OKL_F32, {1, 1, 5, 6}, 0, .axes = {4, 8}},
    {SQUARED, OKL_F32, {1, 0, 5, 6}, 7, .axes = {4, 8, 2}},
};

BACKEND_TEST(chosen_products) {
    ASSERT_OK(okl_open(&ctx, device));
    for (int i = 0; i < COUNT(product_trials); i++) {
        doing("trial %d", i);
        if (!ctx->target.dialect || i == 0 || in_sample(i))
            check_product(&product_trials[i], (uint64_t)i);
    }
    okl_close(ctx);
}

SWEEP(seeded_products, rounds(160, 24)) {
    uint64_t seed = (uint64_t)item;
    product_trial t = {(product_model)(item % PRODUCTS), draw_dtype(&seed), .messy = item % 3};
    draw_frame(t.frame, is_simulated() ? 500 : 8000, &seed);
    t.depth = random_in(&seed, 0, 40);
    for (int i = 0; i < MOST_INPUTS; i++) t.axes[i] = (uint32_t)random_in(&seed, 0, ALL);
    if (item % 5) t.axes[0] |= 4, t.axes[1] |= 8;
    if (t.model == MIXED && t.dtype != OKL_F64) t.dtype = OKL_F32;
    if (t.model == SELF || t.model == HALF)
        t.frame[2] = t.frame[3] = t.depth, t.frame[0] %= 4, t.frame[1] %= 7,
        t.axes[1] = t.axes[0] |= 12;
    doing("seed %d", item);
    check_product(&t, seed);
}

/* Terms that went through memory would take the frame's bytes, and each batch's product as many. */
BACKEND_TEST(sums_take_little_scratch) {
    static const int64_t weights[][3] = {
        {1, 1, 256}, {1, 1, 256}, {16, 256, 1}, {1, 1, 1}, {1, 256, 256}};
    for (int i = 0; i < COUNT(weights); i++) {
        if (i && strcmp(device, "cpu") != 0 && !in_sample(i)) continue;
        ASSERT_OK(okl_open(&ctx, device));
        ctx->target.units = 2;
        okl_tensor ins[4], outs[3];
        for (int n = 0; n < 3; n++) {
            const int64_t *shape = n ? weights[i] : (const int64_t[]){16, 256, 256};
            ins[n] = unfilled(ctx, OKL_F32, 3, shape), outs[n] = unfilled(ctx, OKL_F32, 3, shape);
        }
        const okl_op *op = i == 0 ? op_of(NORM) : i < 4 ? op_of(AFFINE) : product_op(PLAIN);
        ins[op->in_count - 1] = ins[0];
        const int64_t before = okl_stat(ctx, "peak_bytes");
        EXPECT_OK(okl_call(ctx, op, outs, op->out_count, ins, op->in_count, NULL, 0,
                           op->takes_axes ? OKL_AXIS(-1) : 0));
        const int64_t taken = okl_stat(ctx, "peak_bytes") - before;
        EXPECT(taken < (int64_t)ins->bytes / 6, "case %d took %lld bytes", i, (long long)taken);
        okl_close(ctx);
    }
}

BACKEND_TEST(general_kernels_take_them_too) {
    ASSERT_OK(okl_open(&ctx, device));
    if (!ctx->target.dialect) SKIP("cpu has one loop");
    const okl_precompile_options options = {.dtypes = 1U << OKL_BF16, .minimal = true};
    const okl_backend *backend = ctx->backend;
    const trial some[] = {{NORM, OKL_BF16, {1, 1, 40, 12}, {ALL, 8, 8}, .reduced = 8},
                          {AFFINE, OKL_BF16, {1, 1, 10, 12}, .axes = {ALL, 8, 4}},
                          {NORM, OKL_BF16, {1, 1, 10, 12}, {ALL, 4, 8}, .reduced = 8}};
    for (int i = 0; i <= (full ? COUNT(some) : 0); i++) {
        ctx->backend = backend;
        keep_to_listed(ctx, i < COUNT(some) ? op_of(some[i].model) : product_op(SQUARED), options);
        listed.spares_bytes = true;
        if (i < COUNT(some))
            check(&some[i], 1);
        else
            check_product(&product_trials[7], 1);
        EXPECT(listed.misses > 0, "the tuned kernels ran");
    }
    okl_close(ctx);
}

/* Calls */

static okl_tensor on_device(okl_tensor list, int rank, const int64_t *shape) {
    return to_device(okl_reshape(list, rank, shape));
}

KERNEL_TEST(outputs_are_allocated_or_take_their_inputs_places) {
    okl_tensor x = on_device(LIST(OKL_F32, 1, 2, 3, 4, 5, 6), OKL_SHAPE(2, 3));
    okl_tensor w = to_device(LIST(OKL_F32, 1, -1, 2)), b = on_device(LIST(OKL_F32, 0), 0, NULL);
    okl_tensor g = on_device(LIST(OKL_F32, 1, 1, 1, 2, 3, -1), OKL_SHAPE(2, 3));
    okl_tensor fresh[] = {OKL_EMPTY, OKL_EMPTY, OKL_EMPTY};
    EXPECT_OK(spec_g_affine_grad(ctx, &fresh[0], &fresh[1], &fresh[2], x, w, b, g));
    EXPECT_SHAPE(fresh[0], 2, 3), EXPECT_SHAPE(fresh[1], 3);
    EXPECT(fresh[2].rank == 0, "d_b has rank %d", fresh[2].rank);
    EXPECT_VALUES(fresh[0], 1, -1, 2, 2, -3, -2);
    EXPECT_VALUES(fresh[1], 9, 17, -3);
    EXPECT_VALUES(fresh[2], 7);
    EXPECT_OK(spec_g_affine_grad(ctx, &g, &w, &b, x, w, b, g));
    EXPECT_SAME(g, fresh[0]), EXPECT_SAME(w, fresh[1]), EXPECT_SAME(b, fresh[2]);
    for (int i = 0; i < COUNT(fresh); i++) okl_free(&fresh[i]);
    release_temps();
}

KERNEL_TEST(a_product_may_overwrite_what_the_next_reads) {
    okl_tensor a = on_device(LIST(OKL_F32, 1, 2, 3, 4), OKL_SHAPE(2, 2));
    okl_tensor g = on_device(LIST(OKL_F32, 1, 0, 2, -1), OKL_SHAPE(2, 2));
    const okl_tensor b = on_device(LIST(OKL_F32, 5, 6, 7, 8), OKL_SHAPE(2, 2));
    EXPECT_OK(okl_matmul_grad(ctx, &g, &a, a, b, g));
    EXPECT_VALUES(g, 5, 7, 4, 6);
    EXPECT_VALUES(a, 7, -3, 10, -4);
    release_temps();
}

KERNEL_TEST(an_input_that_only_gives_its_shape_gets_zeros) {
    const okl_tensor x = LIST(OKL_F32, 1, 2), like = LIST(OKL_F32, 7, 8, 9);
    okl_tensor d_x = blank(OKL_F32, OKL_SHAPE(2)), d_like = blank(OKL_F32, OKL_SHAPE(3));
    const okl_tensor bad = LIST(OKL_F32, 1, 99);
    EXPECT_ERROR(spec_g_sized_grad(ctx, &d_x, &d_like, bad, like, x), OKL_ERROR_VALUE, "x = 99");
    EXPECT_ERROR(spec_g_sized_like(ctx, &d_like, bad, like, x), OKL_ERROR_VALUE, "x = 99");
    EXPECT_UNTOUCHED(d_x), EXPECT_UNTOUCHED(d_like);
    EXPECT_OK(spec_g_sized_grad(ctx, &d_x, &d_like, x, like, x));
    EXPECT_VALUES(d_x, 3, 6), EXPECT_VALUES(d_like, 0, 0, 0);
    d_like = blank(OKL_F32, OKL_SHAPE(3));
    EXPECT_OK(spec_g_sized_like(ctx, &d_like, x, like, x));
    EXPECT_VALUES(d_like, 0, 0, 0);
    release_temps();
}

DEVICE_TEST(misfits_are_refused) {
    const okl_tensor x = counting(OKL_F32, OKL_SHAPE(2, 3)), w = counting(OKL_F32, OKL_SHAPE(3));
    const okl_tensor two = counting(OKL_F32, OKL_SHAPE(2)),
                     square = counting(OKL_F32, OKL_SHAPE(3, 3));
    okl_tensor d_x = blank(OKL_F32, OKL_SHAPE(2, 3)), d_w = blank(OKL_F32, OKL_SHAPE(3));
    okl_tensor wide = blank(OKL_F32, OKL_SHAPE(2, 3)), d_square = blank(OKL_F32, OKL_SHAPE(3, 3));
    const okl_status shape = OKL_ERROR_SHAPE;
    EXPECT_ERROR(spec_g_choose_grad(ctx, &d_x, &d_w, x, w, w), shape, "'d_out'", "[3]", "[2, 3]");
    EXPECT_ERROR(spec_g_choose_grad(ctx, &d_x, &d_w, x, w, two), shape, "'d_out'", "broadcast");
    EXPECT_ERROR(spec_g_choose_grad(ctx, &d_x, &wide, x, w, x), shape, "'d_y'", "[2, 3]", "[3]");
    EXPECT_ERROR(spec_g_spread_grad(ctx, &d_x, &d_w, x, w, w, OKL_AXIS(1)), shape, "'d_out'",
                 "[2]");
    EXPECT_ERROR(spec_g_spread_grad(ctx, &d_x, &d_w, x, w, x, OKL_AXIS(1)), shape, "'d_out'",
                 "[2, 1]");
    EXPECT_ERROR(spec_g_total_grad(ctx, &d_x, x, two, OKL_AXIS(2)), shape, "axis");
    EXPECT_ERROR(okl_matmul_grad(ctx, &d_x, &d_square, x, square, w), shape, "'d_out'", "[2, 3]");
    EXPECT_ERROR(okl_matmul_grad(ctx, &d_x, &wide, x, x, x), shape, "inner sizes differ");
    EXPECT_ERROR(spec_g_biased_c(ctx, &d_w, x, square, w, w), shape, "'d_out'", "[2, 3]");
    EXPECT_ERROR(spec_g_choose_grad(ctx, &d_x, &d_x, x, x, x), OKL_ERROR_ARGUMENT, "overlap");
    EXPECT_UNTOUCHED(d_x), EXPECT_UNTOUCHED(d_w), EXPECT_UNTOUCHED(wide),
        EXPECT_UNTOUCHED(d_square);
    release_temps();
}

static void call_some(okl_tensor *outs, const okl_tensor *ins) {
    const okl_tensor x = ins[0], w = ins[1], column = ins[2], square = ins[3];
    EXPECT_OK(spec_g_norm_grad(ctx, &outs[0], &outs[1], &outs[2], x, w, column, x, OKL_AXIS(-1)));
    EXPECT_OK(spec_g_squared_grad(ctx, &outs[3], &outs[4], &outs[5], square, x, w, x));
}

/* The values are not whole, so the order of the sums shows. */
BACKEND_TEST(replays_give_the_same_bits) {
    ASSERT_OK(okl_open(&ctx, device));
    if (ctx->target.dialect && !in_sample(0)) SKIP("not in the sample");
    const okl_tensor ins[] = {to_device(uniform(OKL_F32, -1, 1, OKL_SHAPE(9, 40, 24))),
                              to_device(uniform(OKL_F32, -1, 1, OKL_SHAPE(24))),
                              to_device(uniform(OKL_F32, -1, 1, OKL_SHAPE(40, 1))),
                              to_device(uniform(OKL_F32, -1, 1, OKL_SHAPE(40, 40)))};
    static const int of[] = {0, 1, 2, 3, 0, 1};
    okl_tensor called[COUNT(of)], replayed[COUNT(of)];
    for (int i = 0; i < COUNT(of); i++) {
        const okl_tensor like = blank(OKL_F32, ins[of[i]].rank, ins[of[i]].shape);
        called[i] = to_device(like), replayed[i] = to_device(like);
    }
    okl_graph *graph;
    ASSERT_OK(okl_record(ctx));
    call_some(replayed, ins);
    ASSERT_OK(okl_record_end(ctx, &graph));
    for (int i = 0; i < COUNT(of); i++) EXPECT_UNTOUCHED(replayed[i]);
    call_some(called, ins);
    for (int round = 0; round < 2; round++) {
        EXPECT_OK(okl_replay(graph));
        for (int i = 0; i < COUNT(of); i++) EXPECT_MEMORY(replayed[i], called[i]);
    }
    okl_graph_free(graph);
    release_temps();
    okl_close(ctx);
}
