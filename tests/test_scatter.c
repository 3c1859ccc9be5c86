/* Writes at computed places, against plain loops. Most terms are small integers, so that a sum is
 * exact in any order. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "device/pool.h"
#include "spec.h"
#include "support/fake_cuda.h"
#include "support/listed.h"
#include "support/tensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TWO_TO(power) (INT64_C(1) << (power))

typedef enum { SET, ADD, MIN, MAX, WRITES } writing;
typedef enum { SPREAD_OUT, ONE_PLACE, SKEWED, IN_RUNS } aiming;
typedef enum { PLAIN, COLUMN_MAJOR, FLIPPED, GAPPED, SHIFTED } arrangement;

typedef struct {
    int64_t entries, width, places;
    aiming aims;
    arrangement layout;
} trial;

enum { SIMULATED_WRITES = 12000 };

static const okl_op *op_of(writing write) {
    return (const okl_op *[]){spec_op_scatter_set(), spec_op_scatter_add(), spec_op_scatter_min(),
                              spec_op_scatter_max()}[write];
}

static okl_status call(writing write, okl_tensor *table, okl_tensor x, okl_tensor rows) {
    return okl_call(ctx, op_of(write), table, 1, (okl_tensor[]){x, rows}, 2, NULL, 0, 0);
}

static bool takes(writing write, okl_dtype dtype) {
    return among(dtype, (unsigned[]){ALL_DTYPES, REALS | COMPLEXES, REALS, REALS | BOOLS}[write]);
}

static okl_tensor small_integers(okl_dtype dtype, uint64_t seed, int rank, const int64_t *shape) {
    const okl_tensor t = blank(dtype, rank, shape);
    const int low = among(dtype, SINTS | FLOATS | COMPLEXES) ? -7 : 0;
    for (int64_t i = 0, count = count_of(&t); i < count; i++)
        store(dtype, element(&t, i), (number){random_in(&seed, low, 7), random_in(&seed, -7, 7)});
    return t;
}

/* Some are outside the table, and some of those far outside. */
static okl_tensor make_rows(const trial *t, okl_dtype dtype) {
    const okl_tensor rows = blank(dtype, OKL_SHAPE(t->entries));
    uint64_t seed = (uint64_t)t->entries;
    for (int64_t e = 0; e < t->entries; e++) {
        const int64_t any = random_in(&seed, -1, t->places);
        const int64_t rare = t->places / random_in(&seed, 2, t->places + 1);
        const int64_t row = (int64_t[]){any, t->places / 2, rare, e / 45 % t->places}[t->aims];
        const real far = e % 2 ? lowest(dtype) : dtype == OKL_I64 ? TWO_TO(32) : highest(dtype);
        set_value(&rows, e, e % 101 == 100 ? far : row);
    }
    return rows;
}

/* A host matrix's values in another layout, among guard bytes. */
static okl_tensor arranged(okl_tensor t, arrangement layout) {
    if (layout == PLAIN || layout == COLUMN_MAJOR) return layout ? column_major(t) : to_host(t);
    const int64_t rows = t.shape[0], width = t.shape[1];
    const int64_t strides[][2] = {
        [FLIPPED] = {-width, 1}, [GAPPED] = {6 * width + 3, 3}, [SHIFTED] = {width, 1}};
    const int64_t *steps = strides[layout], first = layout == FLIPPED ? (rows - 1) * width : 1;
    const okl_tensor memory = blank(t.dtype, OKL_SHAPE(rows * llabs(steps[0]) + 1));
    const okl_tensor view = okl_strided(memory, 2, t.shape, steps, first);
    for (int64_t i = 0; i < rows * width; i++)
        memcpy(element(&view, i), element(&t, i), size_of(t.dtype));
    return view;
}

/* Any row with a total is written. Integers wrap, which the low 64 bits of a sum show. */
static void fold_by_hand(writing write, const okl_tensor *table, const okl_tensor *x,
                         const okl_tensor *rows) {
    const int64_t width = x->shape[1];
    struct total {
        number value;
        uint64_t bits;
        bool written;
    } *totals = calloc((size_t)count_of(table), sizeof *totals);
    for (int64_t i = 0; i < count_of(x); i++) {
        const real row = value_at(rows, i / width);
        if (row < 0 || row >= table->shape[0]) continue;
        const int64_t at = (int64_t)row * width + i % width;
        struct total *t = &totals[at];
        const number v = load(x->dtype, element(x, i));
        if (!t->written) *t = (struct total){load(x->dtype, element(table, at)), 0, true};
        if (write != ADD) {
            const bool less = v.re < t->value.re || (v.re == t->value.re && signbit(v.re));
            if (isnan(v.re) || (!isnan(t->value.re) && less == (write == MIN))) t->value = v;
        } else if (among(x->dtype, INTS)) {
            t->bits += (uint64_t)(integer)v.re;
        } else {
            t->value = (number){t->value.re + v.re, t->value.im + v.im};
        }
    }
    for (int64_t at = 0; at < count_of(table); at++) {
        struct total *t = &totals[at];
        if (t->bits) t->value.re = wrap_to(x->dtype, (integer)t->value.re + t->bits);
        if (t->written) store(x->dtype, element(table, at), t->value);
    }
    free(totals);
}

/* Takes for each element that is written whichever of its values `got` has, else the last. */
static void set_by_hand(const okl_tensor *table, const okl_tensor *x, const okl_tensor *rows,
                        const okl_tensor *got) {
    const int64_t width = x->shape[1];
    const size_t size = size_of(x->dtype);
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t i = 0; i < count_of(x); i++) {
            const real row = value_at(rows, i / width);
            if (row < 0 || row >= table->shape[0]) continue;
            const int64_t at = (int64_t)row * width + i % width;
            if (pass == 0 || !memcmp(element(got, at), element(x, i), size))
                memcpy(element(table, at), element(x, i), size);
        }
    }
}

/* Random bits; but a NaN, which would win everywhere, is rare and has the usual payload. */
static okl_tensor values_for(writing write, okl_dtype dtype, uint64_t seed, int64_t rows,
                             int64_t width) {
    if (write == ADD && !among(dtype, INTS))
        return small_integers(dtype, seed, OKL_SHAPE(rows, width));
    const okl_tensor t = noise(dtype, seed, OKL_SHAPE(rows, width));
    for (int64_t i = 0; write != SET && among(dtype, FLOATS) && i < rows * width; i++)
        if (!(fabsl(value_at(&t, i)) > 0x1p-126L)) set_value(&t, i, i % 97 ? 1 : NAN);
    return t;
}

/* Returns the call's launches. */
static int64_t try_rows(writing write, okl_dtype dtype, const trial *t) {
    doing("%s %s, %" PRId64 " rows of %" PRId64 " into %" PRId64, op_of(write)->name,
          okl_dtype_name(dtype), t->entries, t->width, t->places);
    const okl_tensor x = values_for(write, dtype, 1, t->entries, t->width);
    const okl_tensor rows = make_rows(t, t->layout == FLIPPED ? OKL_I32 : OKL_I64);
    const okl_tensor wanted = arranged(values_for(write, dtype, 2, t->places, t->width), t->layout);
    okl_tensor table = to_device(wanted);
    const okl_tensor placed_x = to_device(arranged(x, t->layout)), placed_rows = to_device(rows);
    const int64_t before = okl_stat(ctx, "launches");
    const bool ran = EXPECT_OK(call(write, &table, placed_x, placed_rows));
    const int64_t launches = okl_stat(ctx, "launches") - before;
    const okl_tensor got = to_host(table);
    if (write == SET)
        set_by_hand(&wanted, &x, &rows, &got);
    else
        fold_by_hand(write, &wanted, &x, &rows);
    if (ran && EXPECT_SAME(got, wanted)) {
        /* That allows for another NaN. Between the elements, every bit must stay. */
        for (int64_t i = 0; write != SET && i < count_of(&got); i++)
            memcpy(element(&wanted, i), element(&got, i), size_of(dtype));
        EXPECT_MEMORY(got, wanted);
    }
    release_temps();
    return launches;
}

/* Around the edges of vectors, tiles, chunks and digits. */
static const trial trials[] = {
    {1, 1, 1, ONE_PLACE, PLAIN},
    {1, 77, 3, ONE_PLACE, PLAIN},
    {33, 1, 5, SPREAD_OUT, PLAIN},
    {512, 1, 70000, SKEWED, FLIPPED},
    {513, 3, 255, SPREAD_OUT, COLUMN_MAJOR},
    {2049, 1, 256, IN_RUNS, SHIFTED},
    {4099, 1, 3000, SKEWED, PLAIN},
    {1025, 2, 9, ONE_PLACE, GAPPED},
    {700, 16, 40, SKEWED, PLAIN},
    {65, 32, 1000, SKEWED, FLIPPED},
    {100, 37, 7, IN_RUNS, GAPPED},
    {150, 33, 20, SPREAD_OUT, COLUMN_MAJOR},
    {9, 4100, 4, SPREAD_OUT, PLAIN},
    {1100, 64, 600, SKEWED, SHIFTED},
    {140001, 1, 50, SPREAD_OUT, PLAIN},
    {70000, 1, 30000, IN_RUNS, PLAIN},
};

/* Where kernels are compiled, each trial has one dtype for each operator. */
SWEEP(rows, COUNT(trials) * WRITES) {
    const trial *t = &trials[item / WRITES];
    const writing write = item % WRITES;
    if (is_simulated() && t->entries * t->width > SIMULATED_WRITES) SKIP("too large to simulate");
    const bool few = sampling() || (!full && t->entries * t->width > SIMULATED_WRITES);
    for (int i = 0; i < OKL_C128; i++) {
        const okl_dtype dtype = OKL_BOOL + (i + 5 * item) % OKL_C128;
        if (!takes(write, dtype) || !supported(dtype)) continue;
        try_rows(write, dtype, t);
        if (few) break;
    }
}

/* Each takes another kernel, on a target that has just what the case says. */
static const struct way {
    writing write;
    okl_dtype dtype;
    trial trial;
    int launches;
    bool long_atomics;
} ways[] = {
    {ADD, OKL_I64, {9001, 1, 20, SKEWED, PLAIN}, 1, false},
    {ADD, OKL_U64, {5000, 1, 4000, SKEWED, GAPPED}, 1, true},
    {ADD, OKL_I32, {600, 8, 500, SPREAD_OUT, FLIPPED}, 1, false},
    {MAX, OKL_F32, {5000, 1, 4000, SKEWED, PLAIN}, 1, false},
    {MIN, OKL_I64, {9001, 1, 20, SKEWED, PLAIN}, 1, true},
    {MIN, OKL_F64, {3000, 1, 2000, SPREAD_OUT, FLIPPED}, 1, true},
    {MAX, OKL_U64, {400, 1, 20, SKEWED, PLAIN}, 4, false},
    {ADD, OKL_F32, {9001, 1, 20, SKEWED, PLAIN}, 4, false},
    {ADD, OKL_BF16, {2000, 2, 1500, SKEWED, GAPPED}, 4, true},
    {ADD, OKL_F64, {5000, 1, 4000, IN_RUNS, PLAIN}, 4, true},
    {ADD, OKL_F16, {30, 64, 9, SKEWED, PLAIN}, 3, false},
    {ADD, OKL_C64, {4100, 1, 300, SKEWED, PLAIN}, 8, false},
    {SET, OKL_C128, {600, 2, 9, SPREAD_OUT, PLAIN}, 6, false},
    {ADD, OKL_F32, {33000, 1, 9000, SKEWED, PLAIN}, 4, false},
    {SET, OKL_U8, {1, 77, 3, ONE_PLACE, PLAIN}, 1, false},
};

static void try_way(const struct way *w) {
    const okl_target own = ctx->target;
    if (!supported(w->dtype) || (w->long_atomics && !own.long_atomics)) return;
    ctx->target.gpu = true;
    ctx->target.units = 2;
    ctx->target.long_atomics = w->long_atomics;
    ctx->target.whole_bytes = own.whole_bytes ? 4 : 0;
    const int64_t launches = try_rows(w->write, w->dtype, &w->trial);
    const bool planned_again = on_driver(NULL) && launches > w->launches;
    EXPECT(launches == w->launches || planned_again, "%d launches", (int)launches);
    ctx->target = own;
}

BACKEND_TEST(every_way_as_on_a_gpu) {
    ASSERT_OK(okl_open(&ctx, device));
    for (int i = 0; ctx->target.dialect && i < COUNT(ways); i++)
        if (in_sample(i + 1)) try_way(&ways[i]);
    if (!ctx->target.dialect) skip_because("it has no kernels");
    okl_close(ctx);
}

BACKEND_TEST(sums_too_large_for_a_cache_go_in_slices) {
    if (!full) SKIP("only with --full");
    ASSERT_OK(okl_open(&ctx, device));
    if (!ctx->target.dialect)
        skip_because("it has no kernels");
    else
        try_way(&(struct way){ADD, OKL_F32, {9400000, 1, 2340001, SPREAD_OUT, PLAIN}, 5, true});
    okl_close(ctx);
}

BACKEND_TEST(the_listed_kernels_take_any_call) {
    static const okl_dtype dtypes[] = {OKL_F32, OKL_BF16, OKL_I32, OKL_I8};
    if (!strcmp(device, "cpu")) SKIP("it has no kernels");
    for (writing write = SET; write < WRITES; write++) {
        if (!in_sample(write)) continue;
        ASSERT_OK(okl_open(&ctx, device));
        keep_to_listed(ctx, op_of(write),
                       (okl_precompile_options){.dtypes = 1U << dtypes[write], .minimal = true});
        listed.spares_bytes = true;
        for (const trial *t = trials; t < trials + COUNT(trials); t++)
            if (t->entries * t->width <= SIMULATED_WRITES) try_rows(write, dtypes[write], t);
        EXPECT(listed.misses > 0, "no call needed a general kernel");
        okl_close(ctx);
    }
}

static okl_tensor filled(okl_dtype dtype, real value, int rank, const int64_t *shape) {
    const okl_tensor t = blank(dtype, rank, shape);
    set_value(&t, 0, value);
    for (size_t at = size_of(dtype); at < t.bytes; at += size_of(dtype))
        memcpy((char *)t.data + at, t.data, size_of(dtype));
    return t;
}

/* One value on the device, seen in any shape. */
static okl_tensor repeated(okl_dtype dtype, real value, int rank, const int64_t *shape) {
    return okl_strided(to_device(LIST(dtype, value)), rank, shape, (int64_t[OKL_MAX_RANK]){0}, 0);
}

SWEEP(a_sum_does_not_stall, 3) {
    static const struct {
        okl_dtype dtype;
        int64_t count, width;
    } sums[] = {{OKL_BF16, 1000, 1}, {OKL_BF16, 1000, 32}, {OKL_F32, TWO_TO(24) + 4096, 1}};
    const okl_dtype dtype = sums[item].dtype;
    const int64_t count = sums[item].count, width = sums[item].width;
    if (is_simulated() && count > 1000) SKIP("too large to simulate");
    okl_tensor table = to_device(filled(dtype, 0, OKL_SHAPE(1, width)));
    EXPECT_OK(call(ADD, &table, repeated(dtype, 1, OKL_SHAPE(count, width)),
                   repeated(OKL_I64, 0, OKL_SHAPE(count))));
    EXPECT_SAME(table, filled(dtype, count, OKL_SHAPE(1, width)));
    release_temps();
}

/* An old value and two terms for each place, in one column or in many. */
SWEEP(special_values, 3 * 2 * 2) {
    const writing write = ADD + item % 3;
    const okl_dtype dtype = item / 3 % 2 ? OKL_F64 : OKL_F32;
    if (!supported(dtype)) SKIP("the device has no fp64");
    const real tiny = ctx->target.subnormals || dtype == OKL_F64 ? ulp(dtype, 0) : 1;
    const real huge = highest(dtype), eps = ulp(dtype, 1);
    const real cases[][3] = {{1, INFINITY, 2},  {1, -INFINITY, huge}, {1, INFINITY, -INFINITY},
                             {-INFINITY, 1, 2}, {1, NAN, INFINITY},   {NAN, 1, 2},
                             {-NAN, 1, 2},      {1, 2, -NAN},         {-0.0, -0.0, -0.0},
                             {-0.0, -0.0, 0},   {0, -0.0, -0.0},      {-0.0, 3, -3},
                             {0, huge, huge},   {1, huge, -huge},     {tiny, tiny, 5 * tiny},
                             {0, 1 + eps, -1},  {0, -tiny, -huge},    {0, 1, eps}};
    const int64_t count = COUNT(cases), width = item < 6 ? 1 : 32;
    const okl_tensor wanted = blank(dtype, OKL_SHAPE(count, width));
    const okl_tensor x = blank(dtype, OKL_SHAPE(2 * count, width)),
                     rows = blank(OKL_I64, OKL_SHAPE(2 * count));
    for (int64_t i = 0; i < 2 * count * width; i++) {
        const int64_t row = i / width % count;
        set_value(&rows, i / width, row);
        set_value(&x, i, cases[row][1 + i / width / count]);
        set_value(&wanted, i % (count * width), cases[row][0]);
    }
    okl_tensor table = to_device(wanted);
    fold_by_hand(write, &wanted, &x, &rows);
    /* The terms cancel before they meet the old value, which a plain loop would lose. */
    for (int64_t c = 0; write == ADD && c < width; c++) set_value(&wanted, 13 * width + c, 1);
    if (EXPECT_OK(call(write, &table, to_device(x), to_device(rows)))) EXPECT_SAME(table, wanted);
    release_temps();
}

SWEEP(what_is_not_written_keeps_its_bits, 2) {
    const int64_t width = item ? 32 : 1;
    const okl_tensor wanted = noise(OKL_BF16, 3, OKL_SHAPE(2000, width));
    memset(element(&wanted, 7 * width), 0, 2 * width);
    okl_tensor table = to_device(wanted);
    EXPECT_OK(call(ADD, &table, repeated(OKL_BF16, 2, OKL_SHAPE(300, width)),
                   repeated(OKL_I64, 7, OKL_SHAPE(300))));
    for (int64_t c = 0; c < width; c++) set_value(&wanted, 7 * width + c, 600);
    EXPECT_MEMORY(table, wanted);
    release_temps();
}

/* Terms of all sizes, each sum within the bound of `sum`; twice, and with other threads on cpu. */
static void try_accuracy(okl_dtype dtype, const trial *t) {
    doing("%s, %" PRId64 " rows into %" PRId64, okl_dtype_name(dtype), t->entries, t->places);
    const okl_tensor x = uniform(dtype, -0.5, 1, OKL_SHAPE(t->entries, t->width)),
                     rows = make_rows(t, OKL_I64);
    const okl_tensor zeros = filled(dtype, 0, OKL_SHAPE(t->places, t->width));
    number *sums =
        calloc((size_t)count_of(&zeros), sizeof *sums); /* of terms, and of their sizes */
    uint64_t seed = 5;
    for (int64_t i = 0; i < count_of(&x); i++) {
        const real row = value_at(&rows, i / t->width);
        if (row < 0 || row >= t->places) continue;
        const int scale = (int)row % 9 * 20 - 60 - (int)(i % 7 ? 0 : random_in(&seed, 0, 40));
        set_value(&x, i, ldexpl(value_at(&x, i), scale));
        number *sum = &sums[(int64_t)row * t->width + i % t->width];
        *sum = (number){sum->re + value_at(&x, i), sum->im + fabsl(value_at(&x, i))};
    }
    okl_tensor first = to_device(zeros), second = to_device(zeros);
    EXPECT_OK(call(ADD, &first, to_device(x), to_device(rows)));
    const int threads = ctx->workers.count;
    ctx->workers.count = 1;
    EXPECT_OK(call(ADD, &second, to_device(x), to_device(rows)));
    ctx->workers.count = threads;
    EXPECT_MEMORY(second, first);
    const okl_tensor got = to_host(first);
    for (int64_t i = 0; i < count_of(&got); i++)
        if (!EXPECT(fabsl(value_at(&got, i) - sums[i].re) <= 32 * ulp(dtype, sums[i].im),
                    "element %" PRId64 ": got %Lg, wanted %Lg", i, value_at(&got, i), sums[i].re))
            break;
    free(sums);
    release_temps();
}

BACKEND_TEST(sums_are_close_and_repeat) {
    static const trial sums[] = {{200000, 1, 30, SKEWED, PLAIN},
                                 {50000, 1, 20000, SKEWED, PLAIN},
                                 {40000, 1, 200000, SPREAD_OUT, PLAIN},
                                 {5000, 40, 300, SKEWED, PLAIN}};
    if (is_simulated()) SKIP("too large to simulate");
    setenv("OPKILN_THREADS", "3", 1);
    ASSERT_OK(okl_open(&ctx, device));
    for (int i = 0; i < 2 * COUNT(sums); i++) {
        const okl_dtype dtype = i % 2 ? OKL_F64 : OKL_F32;
        if (in_sample(i + 1) && supported(dtype)) try_accuracy(dtype, &sums[i / 2]);
    }
    okl_close(ctx);
}

SWEEP(append, 3) {
    enum { B = 3, H = 4, LENGTH = 9 };
    const int64_t tokens = item ? 2 : 1, size = item == 2 ? 5 : 16, at[B] = {8, -1, 3};
    const okl_tensor wanted = noise(OKL_BF16, 1, OKL_SHAPE(B, H, LENGTH, size));
    const okl_tensor fresh = noise(OKL_BF16, 2, OKL_SHAPE(B, H, tokens, size));
    okl_tensor cache = to_device(item == 2 ? column_major(wanted) : wanted);
    for (int64_t i = 0; i < B * H * tokens; i++) {
        const int64_t t = at[i / tokens / H] + i % tokens;
        if (t >= 0 && t < LENGTH)
            memcpy(element(&wanted, (i / tokens * LENGTH + t) * size), element(&fresh, i * size),
                   2 * size);
    }
    EXPECT_OK(spec_scatter_append(ctx, &cache, to_device(fresh),
                                  to_device(okl_host(at, OKL_I64, OKL_SHAPE(B)))));
    EXPECT_MEMORY(cache, item == 2 ? column_major(wanted) : wanted);
    release_temps();
}

KERNEL_TEST(nan_and_edges_in_bins) {
    okl_tensor counts = to_device(LIST(OKL_I64, 0, 0, 0, 0));
    EXPECT_OK(spec_scatter_tally(ctx, &counts, to_device(LIST(OKL_F32, NAN, -1, 3, 4)), -1, 3));
    EXPECT_VALUES(counts, 1, 0, 0, 1);
    release_temps();
}

SWEEP(counts_of_bytes, 3) {
    const int64_t count = (is_simulated() ? 4096 : 300000) + item, start = item / 2;
    const okl_tensor x = okl_slice(noise(OKL_U8, 1, OKL_SHAPE(count)), 0, start, count, 1);
    const okl_tensor wanted = filled(OKL_I64, TWO_TO(32) - 3, OKL_SHAPE(250));
    okl_tensor counts = to_device(wanted);
    for (const uint8_t *v = element(&x, 0); v <= (uint8_t *)element(&x, count - start - 1); v++)
        if (*v < 250) ((int64_t *)wanted.data)[*v]++;
    EXPECT_OK(spec_scatter_count(ctx, &counts, to_device(x)));
    EXPECT_SAME(counts, wanted);
    release_temps();
}

KERNEL_TEST(a_narrow_integer_wraps_before_it_competes) {
    okl_tensor table = to_device(LIST(OKL_I8, 0, 0));
    EXPECT_OK(spec_scatter_max_tripled(ctx, &table, to_device(LIST(OKL_I8, 50, 10, 100)),
                                       to_device(LIST(OKL_I64, 0, 0, 1))));
    EXPECT_VALUES(table, 30, 44);
    release_temps();
}

SWEEP(recurrences, 2) {
    const trial t = {70, item ? 36 : 1, 5, SPREAD_OUT, PLAIN};
    const okl_tensor x = small_integers(OKL_F32, 1, OKL_SHAPE(t.entries, t.width)),
                     cubes = to_host(x);
    const okl_tensor wanted = filled(OKL_F32, 1, OKL_SHAPE(t.places, t.width)),
                     rows = make_rows(&t, OKL_I64);
    okl_tensor table = to_device(wanted);
    for (int64_t i = 0; i < count_of(&x); i++) set_value(&cubes, i, powl(value_at(&x, i), 3));
    fold_by_hand(ADD, &wanted, &cubes, &rows);
    EXPECT_OK(spec_scatter_power(ctx, &table, to_device(x), to_device(rows), 3));
    EXPECT_SAME(table, wanted);
    release_temps();
}

SWEEP(computed_and_carried_axes_in_turn, 4) {
    enum { E = 5, C = 3, F = 4, G = 3, P = 4, Q = 6 };
    const okl_dtype dtype = item % 2 ? OKL_I32 : OKL_F32;
    const int64_t depth = item < 2 ? 2 : 12;
    const okl_tensor x = small_integers(dtype, 1, OKL_SHAPE(E, C, F, depth, G));
    const okl_tensor p = uniform(OKL_I64, -2, P + 1, OKL_SHAPE(E, F)),
                     q = uniform(OKL_I64, -2, Q + 1, OKL_SHAPE(F, G));
    const okl_tensor wanted =
        okl_flip(small_integers(dtype, 2, OKL_SHAPE(P, C, Q, depth)), OKL_AXIS(2));
    okl_tensor out = to_device(wanted);
    for (int64_t i = 0; i < count_of(&x); i++) {
        const int64_t g = i % G, d = i / G % depth, f = i / G / depth % F;
        const int64_t c = i / G / depth / F % C, e = i / G / depth / F / C;
        const int64_t a = (int64_t)value_at(&p, e * F + f), b = (int64_t)value_at(&q, f * G + g);
        const int64_t at = ((a * C + c) * Q + b) * depth + d;
        if (a >= 0 && a < P && b >= 0 && b < Q)
            set_value(&wanted, at, value_at(&wanted, at) + value_at(&x, i) + e + 2 * c + 3 * d);
    }
    EXPECT_OK(spec_scatter_mixed(ctx, &out, to_device(x), to_device(p), to_device(q)));
    EXPECT_SAME(out, wanted);
    release_temps();
}

/* Element k of the convolution of n ones with n ones. */
static void try_convolving(okl_dtype dtype, int64_t n) {
    const okl_tensor wanted = filled(dtype, 0, OKL_SHAPE(2 * n - 1));
    const okl_tensor ones = to_device(filled(dtype, 1, OKL_SHAPE(n)));
    okl_tensor out = to_device(wanted);
    for (int64_t k = 0; k < 2 * n - 1; k++) set_value(&wanted, k, k < n ? k + 1 : 2 * n - 1 - k);
    EXPECT_OK(spec_scatter_convolve(ctx, &out, ones, ones));
    EXPECT_SAME(out, wanted);
    release_temps();
}

/* Scratch memory goes by the inputs: not by the writes, nor by an output that is barely touched. */
BACKEND_TEST(scratch_is_small) {
    enum { ENTRIES = 3000, WIDTH = 4096, TALL = 1 << 22, BUDGET = 4 << 20 };
    if (is_simulated()) SKIP("too large to simulate");
    if (!in_sample(1)) SKIP("not in the sample");
    ASSERT_OK(okl_open(&ctx, device));
    try_convolving(OKL_C64, 900);
    try_convolving(OKL_BF16, 900);
    okl_tensor table = to_device(filled(OKL_BF16, 0, OKL_SHAPE(2, WIDTH)));
    EXPECT_OK(spec_scatter_outer(ctx, &table, repeated(OKL_BF16, 1, OKL_SHAPE(ENTRIES)),
                                 to_device(filled(OKL_BF16, 1, OKL_SHAPE(WIDTH))),
                                 repeated(OKL_I64, 1, OKL_SHAPE(ENTRIES))));
    EXPECT_SAME(okl_slice(table, 0, 1, 2, 1), filled(OKL_BF16, ENTRIES, OKL_SHAPE(WIDTH)));
    EXPECT(okl__pool_usage(ctx).peak <= BUDGET + (1 << 16), "%" PRIu64 " bytes",
           okl__pool_usage(ctx).peak);
    okl_tensor tall, end = LIST(OKL_BF16, 5, 4);
    ASSERT_OK(okl_alloc(ctx, &tall, OKL_BF16, OKL_SHAPE(TALL, 1)));
    okl_tensor last_two = okl_reshape(okl_slice(tall, 0, TALL - 2, TALL, 1), OKL_SHAPE(2));
    EXPECT_OK(okl_copy(ctx, &last_two, end));
    EXPECT_OK(call(ADD, &tall, repeated(OKL_BF16, 1, OKL_SHAPE(100, 1)),
                   repeated(OKL_I64, TALL - 1, OKL_SHAPE(100))));
    EXPECT_OK(okl_copy(ctx, &end, last_two));
    EXPECT_VALUES(end, 5, 104);
    EXPECT(okl__pool_usage(ctx).peak <= tall.bytes + (1 << 16), "%" PRIu64 " bytes",
           okl__pool_usage(ctx).peak);
    release_temps();
    okl_close(ctx);
}

/* Two rows of a table, over 2^31 elements apart. The memory between them is never touched. */
KERNEL_TEST(offsets_past_2_to_the_31) {
    const int64_t gap = TWO_TO(31) + 48;
    okl_tensor memory;
    if (is_simulated() || UNDER_SANITIZER ||
        sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < 3 * gap ||
        okl_alloc(ctx, &memory, OKL_F8E5M2, OKL_SHAPE(gap + 32)) != OKL_OK)
        SKIP("not enough memory");
    for (int64_t width = 1; width <= 32; width *= 32) {
        okl_tensor table = okl_strided(memory, OKL_SHAPE(2, width), (int64_t[]){-gap, 1}, gap);
        const okl_tensor ones = repeated(OKL_F8E5M2, 1, OKL_SHAPE(3, width));
        EXPECT_OK(call(SET, &table, ones, to_device(LIST(OKL_I64, 0, 1, 2))));
        EXPECT_OK(call(ADD, &table, ones, to_device(LIST(OKL_I64, 1, 0, 1))));
        for (int row = 0; row < 2; row++) {
            okl_tensor got = blank(OKL_F8E5M2, OKL_SHAPE(1, width));
            EXPECT_OK(okl_copy(ctx, &got, okl_slice(table, 0, row, row + 1, 1)));
            EXPECT_SAME(got, filled(OKL_F8E5M2, 2 + row, OKL_SHAPE(width)));
        }
    }
    okl_free(&memory);
    release_temps();
}

SWEEP(more_than_2_to_the_32_writes, 4) {
    if (!ctx->target.gpu || on_driver(NULL) || is_simulated())
        SKIP("it takes minutes without a GPU");
    try_convolving((okl_dtype[]){OKL_I32, OKL_BF16, OKL_F32, OKL_C64}[item],
                   item == 3 ? 46400 : 65600);
}

/* Through NVRTC and a fake driver, which fails the test on whatever would spoil a capture. */
static void compile_for(int arch, int first, int step) {
    install_fake_cuda();
    fake.arch = arch;
    fake.free_bytes = 1 << 28;
    if (okl_open(&ctx, "cuda") == OKL_ERROR_NO_DEVICE) SKIP("NVRTC is not installed");
    for (int i = first; i < COUNT(ways); i += step) {
        const struct way *w = &ways[i];
        if (!in_sample(i)) continue;
        doing("%s %s for sm_%d", op_of(w->write)->name, okl_dtype_name(w->dtype), arch);
        okl_tensor table, x, rows;
        ASSERT_OK(okl_alloc(ctx, &table, w->dtype, OKL_SHAPE(w->trial.places, w->trial.width)));
        ASSERT_OK(okl_alloc(ctx, &x, w->dtype, OKL_SHAPE(w->trial.entries, w->trial.width)));
        ASSERT_OK(okl_alloc(ctx, &rows, OKL_I64, OKL_SHAPE(w->trial.entries)));
        fake.capturing = true;
        EXPECT_OK(call(w->write, &table, x, rows));
        fake.capturing = false;
    }
    okl_close(ctx);
}

TEST(hopper_compiles_and_captures) {
    compile_for(90, 0, 1);
}

TEST(turing_compiles_and_captures) {
    compile_for(75, 1, 3);
}
