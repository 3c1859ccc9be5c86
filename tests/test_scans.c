/* Scans and recurrences along an index, in every way that they run, against plain loops. */
#include <opkiln/opkiln.h>

#include "spec.h"

#include "device/context.h"
#include "support/listed.h"
#include "support/scans.h"

#include <opkiln/code.h>

#include <stdlib.h>
#include <string.h>

/* To register the specs would show them to every other suite. */
static const okl_op *op_named(const char *name) {
    const okl_op *const specs[] = {spec_op_decayed(),        spec_op_twice(),
                                   spec_op_spread(),         spec_op_running_mean(),
                                   spec_op_shares(),         spec_op_cdf(),
                                   spec_op_drawdown(),       spec_op_passing(),
                                   spec_op_less_mean_peak(), spec_op_reaches(),
                                   spec_op_smoothed(),       spec_op_offsets(),
                                   spec_op_segments(),       spec_op_queued(),
                                   spec_op_longest_queue(),  NULL};
    for (int i = 0; specs[i]; i++)
        if (!strcmp(specs[i]->name, name)) return specs[i];
    return okl_find_op(name);
}

static int64_t attempt(const scan_trial *trial) {
    return try_scan(op_named(trial->name), trial);
}

static bool is_gpu(void) {
    return ctx->target.warp > 1;
}

TEST(every_scan_has_a_reference) {
    int count = 0;
    for (int n = 0; n < scan_reference_count; n++) {
        const okl_op *op = op_named(scan_references[n].name);
        unsigned types = 0;
        for (int i = 0; i < op->form_count; i++) types |= ONLY(op->forms[i].dtypes[op->out_count]);
        EXPECT(types == scan_references[n].types, "%s has other dtypes", op->name);
    }
    for (int n = 0; okl_nth_op(n); n++) {
        const okl_op *op = okl_nth_op(n);
        if (!(op->forms->code->flags & OKL_CODE_SCANS)) continue;
        count += EXPECT(find_scan_reference(op->name), "%s has no reference", op->name);
    }
    ck_assert_int_ge(count, CATALOGUE_SCANS);
}

SWEEP(every_form, CATALOGUE_SCANS *OKL_C128) {
    static const scan_trial shapes[] = {{.shape = {9, 1003}, .axis = 1},
                                        {.shape = {300, 40}, .axis = 0},
                                        {.shape = {1, 70000}, .axis = 1},
                                        {.shape = {70, 6}, .axis = 1}};
    const scan_reference *reference = &scan_references[item % CATALOGUE_SCANS];
    const okl_dtype dtype = OKL_BOOL + item / CATALOGUE_SCANS;
    if (!among(dtype, reference->types)) return;
    if (!supported(dtype)) SKIP("no fp64");
    for (int i = 0; i < COUNT(shapes); i++) {
        if (sampling() && i != item / 7 % COUNT(shapes)) continue;
        scan_trial trial = shapes[i];
        trial.name = reference->name, trial.dtype = dtype, trial.rank = 2;
        if (is_simulated() && trial.shape[1] > 2000) trial.shape[1] = 9000;
        attempt(&trial);
    }
}

static okl_dtype any_dtype(const scan_reference *reference, uint64_t *seed) {
    for (;;) {
        const okl_dtype dtype =
            random_in(seed, 0, 1) ? OKL_F32 : random_in(seed, OKL_BOOL, OKL_C128);
        if (among(dtype, reference->types) && supported(dtype)) return dtype;
    }
}

/* Lengths lie around the powers of two, where runs, teams, tiles and pieces end. */
static scan_trial any_trial(int round, int most_bits) {
    uint64_t seed = (uint64_t)round;
    const scan_reference *reference = &scan_references[round % scan_reference_count];
    scan_trial t = {reference->name, any_dtype(reference, &seed), 2, .axis = 1};
    if (op_named(t.name)->takes_axes) {
        t.rank = (int)random_in(&seed, 1, 4);
        t.axis = strcmp(t.name, "running_mean") ? (int)random_in(&seed, 0, t.rank - 1) : t.rank - 1;
    }
    const int64_t bits = random_in(&seed, 1, most_bits), off = random_in(&seed, -2, 3);
    t.shape[t.axis] =
        off > 1 ? random_in(&seed, 1, 1L << bits) : (1L << bits) + (off < -1 ? 0 : off);
    int64_t left = random_in(&seed, 0, most_bits - bits);
    for (int d = t.rank - 1; d >= 0; d--) {
        if (d == t.axis) continue;
        const int64_t own = d > (t.axis == 0) ? random_in(&seed, 0, left) : left;
        t.shape[d] = random_in(&seed, 0, 1) ? 1L << own : random_in(&seed, 1, 1L << own);
        left -= own;
    }
    const scan_layout usual =
        random_in(&seed, 0, 1) ? random_in(&seed, BY_ROWS, BY_COLUMNS) : PADDED;
    for (int i = 0; i < COUNT(t.layouts); i++)
        t.layouts[i] = random_in(&seed, 0, 3) ? usual : random_in(&seed, 0, SCAN_LAYOUTS - 1);
    return t;
}

static int rounds(void) {
    const char *asked = getenv("OPKILN_TEST_ROUNDS");
    return asked ? (int)strtol(asked, NULL, 10) : full ? 1000 : 210;
}

SWEEP(seeded, rounds()) {
    const scan_trial trial = any_trial(item, is_simulated() ? 11 : is_gpu() ? 20 : 16);
    if (ctx->target.few_rounds && strstr(trial.name, "queue") && trial.shape[1] > 4096) {
        const okl_tensor x = blank(OKL_F32, 2, trial.shape);
        okl_tensor out = blank(OKL_F32, 2, trial.shape);
        EXPECT(spec_queued(ctx, &out, x) == OKL_ERROR_UNSUPPORTED, "it was not refused");
        return;
    }
    attempt(&trial);
}

/* Each is planned for a GPU of so many units, whose groups may or may not wait for each other. */
static const struct way {
    scan_trial trial;
    int units, launches[2];
} ways[] = {
    {{"cumsum", OKL_F32, 2, {70, 5}, .axis = 1}, 2, {1, 1}},
    {{"cumsum", OKL_BF16, 2, {67, 250}, .axis = 1, {PADDED, PADDED}}, 2, {1, 1}},
    {{"cumsum", OKL_I8, 2, {3, 3000}, .axis = 1, {BY_ROWS, FLIPPED}}, 1, {1, 1}},
    {{"cumsum", OKL_F32, 1, {50001}, .axis = 0}, 4, {2, 2}},
    {{"linear_scan", OKL_F32, 2, {2, 30000}, .axis = 1, {BY_ROWS, BY_ROWS, SHIFTED}}, 4, {2, 2}},
    {{"twice", OKL_F32, 1, {40000}, .axis = 0}, 4, {3, 2}},
    {{"drawdown", OKL_F32, 2, {2, 20001}, .axis = 1}, 4, {3, 2}},
    {{"cumprod", OKL_F32, 3, {2, 130, 44}, .axis = 1}, 2, {1, 1}},
    {{"cummax", OKL_I16, 2, {9000, 3}, .axis = 0}, 8, {2, 2}},
    {{"logcumsumexp", OKL_F32, 2, {5000, 8}, .axis = 0}, 8, {2, 2}},
    {{"queued", OKL_F32, 2, {45, 100}, .axis = 1}, 2, {1, 1}},
    {{"longest_queue", OKL_F32, 2, {40, 70}, .axis = 1, {BY_ROWS, BY_COLUMNS}}, 2, {1, 1}},
};

BACKEND_TEST(every_way_as_on_a_gpu) {
    if (!strcmp(device, "cpu")) SKIP("it has no kernels");
    ASSERT_OK(okl_open(&ctx, device));
    const bool may_wait = ctx->target.progress;
    for (int i = 0; i < COUNT(ways) * (1 + may_wait); i++) {
        const struct way *w = &ways[i % COUNT(ways)];
        ctx->target.gpu = true, ctx->target.units = w->units,
        ctx->target.progress = i >= COUNT(ways);
        if (!in_sample(i) || (ctx->target.progress && w->launches[0] == 1)) continue;
        const int64_t launches = attempt(&w->trial);
        EXPECT(launches == w->launches[ctx->target.progress] || on_driver(NULL), "%d launches",
               (int)launches);
    }
    okl_close(ctx);
}

BACKEND_TEST(the_listed_kernels_take_any_call) {
    static const scan_trial trials[] = {
        {"linear_scan", OKL_F32, 4, {3, 5, 7, 2}, .axis = 2, {PADDED, BY_COLUMNS, FLIPPED}},
        {"linear_scan", OKL_F32, 2, {2, 9001}, .axis = 1},
        {"drawdown", OKL_I32, 2, {9001, 2}, .axis = 0},
        {"reaches", OKL_F32, 2, {5, 0}, .axis = 1},
        {"queued", OKL_F32, 2, {5, 300}, .axis = 1}};
    if (!strcmp(device, "cpu")) SKIP("it has no kernels");
    for (int i = 0; i < COUNT(trials); i++) {
        if (!in_sample(i)) continue;
        ASSERT_OK(okl_open(&ctx, device));
        ctx->target.units = 8;
        keep_to_listed(ctx, op_named(trials[i].name),
                       (okl_precompile_options){.dtypes = 1U << trials[i].dtype, .minimal = true});
        listed.spares_bytes = true;
        attempt(&trials[i]);
        EXPECT(listed.misses > 0, "no general kernel was tried");
        okl_close(ctx);
    }
}

KERNEL_TEST(rows_may_be_empty) {
    attempt(&(scan_trial){"cumsum", OKL_F32, 2, {3, 0}, .axis = 1});
    attempt(&(scan_trial){"cdf", OKL_F32, 2, {0, 3}, .axis = 1});
    attempt(&(scan_trial){"passing", OKL_F32, 2, {3, 0}, .axis = 1});
    attempt(&(scan_trial){"longest_queue", OKL_F32, 2, {3, 0}, .axis = 1});
}

BACKEND_TEST(threads_change_no_bit) {
    if (strcmp(device, "cpu") != 0) SKIP("only on cpu");
    const okl_tensor x = uniform(OKL_F32, -1, 1, OKL_SHAPE(300, 1000));
    okl_tensor sums[2] = {blank(OKL_F32, 2, x.shape), blank(OKL_F32, 2, x.shape)};
    for (int i = 0; i < 2; i++) {
        setenv("OPKILN_THREADS", i ? "5" : "1", 1);
        ASSERT_OK(okl_open(&ctx, device));
        EXPECT_OK(okl_linear_scan(ctx, &sums[i], x, x, OKL_AXIS(0)));
        if (i) EXPECT_MEMORY(sums[0], sums[1]);
        okl_close(ctx);
    }
}
