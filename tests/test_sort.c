/* okl_sort and okl_topk, against qsort on values in long double with positions to break ties. */
#include <opkiln/opkiln.h>

#include "backends/cuda/cuda_device.h"
#include "device/context.h"
#include "precompile/dry.h"
#include "support/fake_cuda.h"
#include "support/tensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WHOLE = -1 }; /* as a k: okl_sort */
enum { VALUES = 1, INDICES = 2, BOTH = 3 };

static okl_status call(okl_tensor *values, okl_tensor *indices, okl_tensor x, int64_t k, int axis,
                       bool descending) {
    return k == WHOLE ? okl_sort(ctx, values, indices, x, axis, descending)
                      : okl_topk(ctx, values, indices, x, k, axis, descending);
}

typedef struct {
    real value;
    bool nan;
    int64_t position;
} entry;

static int compare(const void *left, const void *right, void *descending) {
    const entry *a = left, *b = right;
    int order = a->nan || b->nan ? a->nan - b->nan : (a->value > b->value) - (a->value < b->value);
    if (*(bool *)descending) order = -order;
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

typedef struct {
    okl_tensor values, indices;
} result;

static result reference(okl_tensor x, int64_t k, int axis, bool descending) {
    const int64_t length = x.shape[axis];
    okl_tensor like = x;
    like.shape[axis] = k == WHOLE ? length : k;
    const result r = {blank(x.dtype, x.rank, like.shape), blank(OKL_I64, x.rank, like.shape)};
    const okl_tensor from = okl_transpose(x, axis, -1), values = okl_transpose(r.values, axis, -1),
                     indices = okl_transpose(r.indices, axis, -1);
    entry *entries = malloc((size_t)length * sizeof *entries);
    for (int64_t row = 0, at = 0; row < count_of(&x) / length; row++) {
        for (int64_t i = 0; i < length; i++) {
            real value = value_at(&from, row * length + i);
            if (x.dtype == OKL_BOOL) value = value != 0;
            entries[i] = (entry){isnan(value) ? 0 : value, isnan(value), i};
        }
        qsort_r(entries, (size_t)length, sizeof *entries, compare, &descending);
        for (int64_t i = 0; i < like.shape[axis]; i++, at++) {
            memcpy(element(&values, at), element(&from, row * length + entries[i].position),
                   okl_dtype_size(x.dtype));
            *(int64_t *)element(&indices, at) = entries[i].position;
        }
    }
    free(entries);
    return r;
}

static void expect_bits(okl_tensor got, okl_tensor wanted) {
    got = to_host(got);
    if (!expect_shape(__FILE__, __LINE__, got, wanted.rank, wanted.shape)) return;
    for (int64_t i = 0, count = count_of(&wanted); i < count; i++)
        if (!EXPECT(!memcmp(element(&got, i), element(&wanted, i), okl_dtype_size(wanted.dtype)),
                    "element %" PRId64 " of the %s output is %Lg, not %Lg", i,
                    okl_dtype_name(got.dtype), value_at(&got, i), value_at(&wanted, i)))
            return;
}

typedef enum { NOISE, TIES, CLOSE, RISING, FALLING, EQUAL, PERIODIC, PATTERNS } pattern;

/* TIES has both zeros, NaNs of both signs and the ends of the range; CLOSE differs in low bits. */
static okl_tensor make_input(okl_dtype dtype, pattern kind, uint64_t seed, int rank,
                             const int64_t *shape) {
    const okl_tensor x = noise(dtype, seed, rank, shape);
    const size_t size = okl_dtype_size(dtype);
    const uint64_t sign = UINT64_C(1) << (8 * size - 1);
    const uint64_t few[] = {0, sign, sign - 1, sign - 2, UINT64_MAX, UINT64_MAX - 1, 1, sign + 1};
    const int64_t count = count_of(&x);
    for (int64_t i = 0; kind != NOISE && i < count; i++) {
        const uint64_t draw = random_bits(&seed), step = (sign - 1) / (uint64_t)count + 1;
        const uint64_t bits[PATTERNS] = {
            [TIES] = few[draw % 8],
            [CLOSE] = (draw % 3 << (8 * size - 3)) + (draw >> 20) % 300,
            [RISING] = (uint64_t)i * step,
            [FALLING] = (uint64_t)(count - i) * step,
            [EQUAL] = few[count % 8],
            [PERIODIC] = (uint64_t)(i % 16) * (sign / 17) + draw % 5,
        };
        memcpy((char *)x.data + (size_t)i * size, &bits[kind], size);
    }
    if (kind == TIES && dtype >= OKL_F8E5M2)
        for (int64_t i = 0; i < count; i += 7) set_value(&x, i, i % 2 ? INFINITY : -INFINITY);
    return x;
}

/* The outputs lie between guard bytes. */
static void try_rows(okl_dtype dtype, int64_t rows, int64_t length, int64_t k, int outputs,
                     uint64_t seed) {
    const pattern kind = seed % PATTERNS;
    const bool descending = random_bits(&seed) & 1;
    doing("%s [%" PRId64 ", %" PRId64 "], k %" PRId64 ", pattern %d, outputs %d, descending %d",
          okl_dtype_name(dtype), rows, length, k, kind, outputs, descending);
    const okl_tensor x = make_input(dtype, kind, seed, OKL_SHAPE(rows, length));
    const result wanted = reference(x, k, 1, descending);
    const int64_t count = count_of(&wanted.values);
    okl_tensor padded[2], outs[2];
    for (int i = 0; i < 2; i++) {
        padded[i] = to_device(blank(i ? OKL_I64 : dtype, OKL_SHAPE(count + 2)));
        outs[i] = okl_reshape(okl_slice(padded[i], 0, 1, count + 1, 1), 2, wanted.values.shape);
    }
    EXPECT_OK(call(outputs & VALUES ? outs : NULL, outputs & INDICES ? outs + 1 : NULL,
                   to_device(x), k, -1, descending));
    for (int i = 0; i < 2; i++) {
        if (outputs >> i & 1) expect_bits(outs[i], i ? wanted.indices : wanted.values);
        expect_bits(okl_slice(padded[i], 0, 0, OKL_END, count + 1),
                    blank(outs[i].dtype, OKL_SHAPE(2)));
    }
    release_temps();
}

KERNEL_TEST(a_sort_does_not_go_by_bits) {
    const real inputs[][5] = {{2, -NAN, -INFINITY, NAN, 1}, {0, -0.0L, 0, -1}};
    const int64_t orders[][5] = {{2, 4, 0, 1, 3}, {3, 0, 1, 2}};
    const int64_t lengths[] = {0, 200, 5000, 20000};
    for (int n = 0; n < 2 * COUNT(lengths); n++) {
        const int64_t count = 5 - n % 2, length = n < 2 ? count : lengths[n / 2];
        const int64_t gap = length / count;
        const okl_tensor x = uniform(OKL_F32, -3, 3, OKL_SHAPE(length));
        for (int64_t i = 0; i < count; i++) set_value(&x, i * gap, inputs[n % 2][i]);
        okl_tensor indices = blank(OKL_I64, OKL_SHAPE(length));
        ASSERT_OK(okl_sort(ctx, NULL, &indices, x, 0, false));
        int64_t seen = 0;
        for (const int64_t *at = indices.data; at < (int64_t *)indices.data + length; at++)
            if (*at % gap == 0 && *at / gap < count)
                EXPECT(*at / gap == orders[n % 2][seen++], "in a row of %" PRId64, length);
        ck_assert_int_eq(seen, count);
    }
    release_temps();
}

/* Each way, and the ways from one to another: {rows, length, k}. */
static const int64_t ways[][3] = {{70, 3, WHOLE},   {67, 100, WHOLE}, {3, 1500, 700},
                                  {2, 3000, WHOLE}, {70, 2100, 200},  {2, 9001, WHOLE},
                                  {21, 256, 8},     {2, 20000, 50},   {2, 9001, 300},
                                  {1, 20000, 9000}, {1, 70001, WHOLE}};

SWEEP(every_dtype, OKL_F64) {
    const okl_dtype dtype = OKL_BOOL + item;
    if (!supported(dtype)) SKIP("no fp64");
    for (int i = 0; i < COUNT(ways); i++) {
        if (sampling() && (i + item) % 4) continue;
        try_rows(dtype, ways[i][0], ways[i][1], ways[i][2], BOTH, TIES);
        if (sampling()) continue;
        try_rows(dtype, ways[i][0], ways[i][1], ways[i][2], 1 + (i + item) % 3, NOISE);
        try_rows(dtype, ways[i][0], ways[i][1], ways[i][2], VALUES, TIES + PATTERNS);
        try_rows(dtype, ways[i][0], ways[i][1], ways[i][2], INDICES, CLOSE);
    }
}

/* The planners change their ways at powers of two, and at three times those. */
SWEEP(lengths_around_each_boundary, 32) {
    static const okl_dtype dtypes[] = {OKL_F32, OKL_BF16, OKL_I64, OKL_U8};
    const int bits = item < 19 ? item : item - 18;
    const int64_t boundary = item < 19 ? 1 << bits : 3 << (bits - 1);
    uint64_t seed = (uint64_t)item;
    for (int d = 0; d < (full ? COUNT(dtypes) : 1); d++) {
        for (int64_t length = boundary - (item > 0); length <= boundary + 1; length++) {
            const int64_t rows = length < 10000 ? random_in(&seed, 1, 1 + 20000 / length) : 1;
            try_rows(dtypes[d], rows, length, WHOLE, BOTH, random_bits(&seed));
            for (int i = 0; i < (full ? 8 : 2); i++) {
                const int64_t k = (1 << random_in(&seed, 0, i % 2 || bits < 7 ? bits : 7)) +
                                  random_in(&seed, -1, 1);
                if (k <= length) try_rows(dtypes[d], rows, length, k, BOTH, random_bits(&seed));
            }
        }
    }
}

/* Small enough for a simulator that looks for races. */
DEVICE_TEST(every_loop_in_a_simulator) {
    static const int64_t few[][3] = {{1, 9000, 4200}, {9, 100, WHOLE}, {1, 1500, WHOLE},
                                     {5, 256, 8},     {1, 9000, 20},   {1, 2100, 200}};
    if (!is_simulated() && !full) SKIP("only in Oclgrind, or with --full");
    for (int i = 0; i < COUNT(few); i++)
        try_rows(OKL_BF16, few[i][0], few[i][1], few[i][2], BOTH, (uint64_t)i % 2);
    const int units = ctx->target.units;
    ctx->target.units = 100; /* so that a row has enough runs for sum.j2 */
    try_rows(OKL_U8, 1, 110000, 200, BOTH, NOISE);
    ctx->target.units = units;
}

SWEEP(seeded_sizes, full ? 600 : 40) {
    uint64_t seed = 1000 + (uint64_t)item;
    const okl_dtype dtype = (okl_dtype)random_in(&seed, OKL_BOOL, OKL_F64);
    if (!supported(dtype)) SKIP("no fp64");
    const int64_t most = full && item % 20 == 0 ? 22 : 17;
    const int64_t length = random_in(&seed, 1, INT64_C(1) << random_in(&seed, 1, most));
    const int64_t rows = random_in(&seed, 1, 1 + (INT64_C(1) << most) / length);
    const int64_t k = 1 + random_in(&seed, 0, length - 1) / (1 << random_in(&seed, 0, 12));
    try_rows(dtype, rows, length, item % 3 ? k : WHOLE, (int)random_in(&seed, 1, 3),
             random_bits(&seed));
}

BACKEND_TEST(threads_share_a_long_row) {
    setenv("OPKILN_THREADS", "3", 1);
    if (strcmp(device, "cpu") != 0) SKIP("only on cpu");
    ASSERT_OK(okl_open(&ctx, device));
    for (pattern kind = NOISE; kind <= CLOSE; kind++) {
        try_rows(OKL_F32, 1, 140000, WHOLE, VALUES, kind);
        try_rows(OKL_F64, 1, 100000, kind == TIES ? 50000 : WHOLE, BOTH, kind);
    }
    okl_close(ctx);
}

/* A view of new memory in any order of axes, perhaps with gaps and flips, here or on the device. */
static okl_tensor any_view(okl_dtype dtype, const int64_t *shape, uint64_t *seed) {
    static const int64_t orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {2, 1, 0}};
    const int64_t *order = orders[random_in(seed, 0, 3)];
    int64_t steps[3], sizes[3];
    for (int d = 0; d < 3; d++) {
        steps[d] = random_in(seed, 0, 4) ? 1 : 2;
        sizes[order[d]] = shape[d] * steps[d] + !random_in(seed, 0, 4);
    }
    const okl_tensor memory = make_input(dtype, random_in(seed, NOISE, TIES), *seed, 3, sizes);
    okl_tensor view = okl_permute(placed(memory, random_in(seed, 0, 3)), 3, order);
    for (int d = 0; d < 3; d++) view = okl_slice(view, d, 0, shape[d] * steps[d], steps[d]);
    return random_in(seed, 0, 2) ? view : okl_flip(view, (okl_axes)random_in(seed, 1, 7));
}

SWEEP(any_axis_and_layout, full ? 400 : 60) {
    uint64_t seed = (uint64_t)item;
    const okl_dtype dtype = !sampling() && item % 4 == 1 ? OKL_I8 : OKL_F32;
    const int axis = (int)random_in(&seed, 0, 2);
    int64_t shape[] = {random_in(&seed, 1, 3), random_in(&seed, 1, 3), random_in(&seed, 1, 3)};
    shape[axis] = item % 5 ? random_in(&seed, 1, 300) : 8300;
    const int64_t k = item % 2 ? WHOLE : random_in(&seed, 1, shape[axis]) / (item % 4 ? 1 : 20);
    doing("item %d", item);
    okl_tensor x = any_view(dtype, shape, &seed);
    if (item % 7 == 0) x.strides[random_in(&seed, 0, 2)] = 0;
    const result wanted = reference(to_host(x), k, axis, item & 2);
    okl_tensor outs[2] = {OKL_EMPTY, OKL_EMPTY};
    const int64_t fresh = random_in(&seed, 0, 5);
    if (fresh != 0) outs[0] = any_view(dtype, wanted.values.shape, &seed);
    if (fresh > 1) outs[1] = any_view(OKL_I64, wanted.values.shape, &seed);
    if (EXPECT_OK(call(outs, outs + 1, x, k, item % 3 ? axis : axis - 3, item & 2))) {
        expect_bits(outs[0], wanted.values);
        expect_bits(outs[1], wanted.indices);
    }
    if (fresh == 0) okl_free(outs);
    if (fresh <= 1) okl_free(outs + 1);
    release_temps();
}

/* An output lies on the input: as it is, flipped, or one element along. */
static void try_overlap(okl_dtype dtype, const int64_t *way, int how) {
    const int64_t rows = way[0], length = way[1], k = way[2];
    doing("%s, rows of %" PRId64 ", k %" PRId64 ", overlap %d", okl_dtype_name(dtype), length, k,
          how);
    const okl_tensor memory = to_device(make_input(dtype, TIES, 1, OKL_SHAPE(rows * length + 1)));
    const okl_tensor x = okl_strided(memory, OKL_SHAPE(rows, length), (int64_t[]){length, 1}, 0);
    const result wanted = reference(to_host(x), k, 1, false);
    const int64_t *shape = wanted.values.shape;
    okl_tensor over = okl_strided(memory, 2, shape, (int64_t[]){shape[1], 1}, how == 2);
    if (how == 1) over = okl_flip(over, OKL_ALL_AXES);
    okl_tensor values = how == 3 ? to_device(blank(dtype, 2, shape)) : over;
    okl_tensor indices = how == 3 ? over : to_device(blank(OKL_I64, 2, shape));
    EXPECT_OK(call(&values, how == 4 ? NULL : &indices, x, k, 1, false));
    expect_bits(values, wanted.values);
    if (how != 4) expect_bits(indices, wanted.indices);
    release_temps();
}

KERNEL_TEST(outputs_may_overlap_the_input) {
    for (int i = 0; i < COUNT(ways) - 1; i++) {
        for (int how = 0; how < 5; how++) try_overlap(how == 3 ? OKL_I64 : OKL_F32, ways[i], how);
        if (!sampling()) try_overlap(OKL_U8, ways[i], 0);
    }
}

/* Any device can run the kernels that a small one with no warps gets. */
BACKEND_TEST(small_groups_without_warps) {
    static const int groups[] = {64, 16};
    if (!full) SKIP("only with --full");
    ASSERT_OK(okl_open(&ctx, device));
    if (!ctx->target.dialect) SKIP("it has no groups");
    for (int n = 0; n < COUNT(groups); n++) {
        ctx->target.max_group = groups[n], ctx->target.shared_bytes = 16 << 10;
        ctx->target.warp = 1;
        for (int i = 0; i < COUNT(ways); i++)
            try_rows(OKL_F32, ways[i][0], ways[i][1], ways[i][2], BOTH, (uint64_t)i % 2);
    }
    okl_close(ctx);
}

DEVICE_TEST(empty_tensors_and_no_best) {
    const int64_t cases[][4] = {{0, 5, WHOLE, 5}, {5, 0, WHOLE, 0}, {0, 5, 2, 2}, {5, 7, 0, 0}};
    const int64_t launches = okl_stat(ctx, "launches");
    for (int i = 0; i < COUNT(cases); i++) {
        okl_tensor values = OKL_EMPTY, indices = OKL_EMPTY;
        const okl_tensor x = blank(OKL_BF16, 2, cases[i]);
        ASSERT_OK(call(&values, &indices, x, cases[i][2], 1, true));
        EXPECT_SHAPE(values, cases[i][0], cases[i][3]);
        EXPECT_SHAPE(indices, cases[i][0], cases[i][3]);
        ck_assert(values.dtype == OKL_BF16 && indices.dtype == OKL_I64);
        EXPECT_OK(call(&values, &indices, x, cases[i][2], 1, true));
        EXPECT_OK(call(NULL, NULL, x, cases[i][2], 1, true));
        okl_free(&values), okl_free(&indices);
    }
    ck_assert_int_eq(okl_stat(ctx, "launches"), launches);
    release_temps();
}

DEVICE_TEST(bad_calls_are_refused) {
    const okl_tensor x = to_device(noise(OKL_F32, 1, OKL_SHAPE(2, 6)));
    okl_tensor v = to_device(blank(OKL_F32, OKL_SHAPE(2, 6))), fresh = OKL_EMPTY;
    okl_tensor i = to_device(blank(OKL_I64, OKL_SHAPE(2, 6))), narrow = {.dtype = OKL_I32};
    okl_tensor repeats = okl_strided(v, OKL_SHAPE(2, 6), (int64_t[]){0, 1}, 0);
    okl_tensor within = okl_slice(okl_view_as(i, OKL_F32), 1, 0, 6, 1);
    const int64_t in_use = okl_stat(ctx, "bytes_in_use");
    EXPECT_ERROR(okl_sort(NULL, &v, &i, x, 0, false), OKL_ERROR_ARGUMENT, "sort", "context");
    EXPECT_ERROR(okl_sort(ctx, &v, &i, fresh, 0, false), OKL_ERROR_ARGUMENT, "'x'");
    EXPECT_ERROR(okl_sort(ctx, &v, &i, x, 2, false), OKL_ERROR_SHAPE, "axis 2", "[2, 6]");
    EXPECT_ERROR(okl_sort(ctx, &v, &i, x, -3, false), OKL_ERROR_SHAPE, "axis -3");
    EXPECT_ERROR(okl_sort(ctx, &fresh, NULL, blank(OKL_F32, 0, NULL), 0, false), OKL_ERROR_SHAPE,
                 "axis 0");
    EXPECT_ERROR(okl_topk(ctx, &v, &i, x, -1, 1, true), OKL_ERROR_VALUE, "topk", "-1", "negative");
    EXPECT_ERROR(okl_topk(ctx, &v, &i, x, 7, 1, true), OKL_ERROR_VALUE, "k is 7", "only 6");
    EXPECT_ERROR(okl_sort(ctx, NULL, &i, okl_view_as(i, OKL_C64), 1, false), OKL_ERROR_DTYPE, "c64",
                 "no order");
    EXPECT_ERROR(okl_topk(ctx, &fresh, &i, x, 5, 1, true), OKL_ERROR_SHAPE, "'indices'", "[2, 5]");
    EXPECT_ERROR(okl_sort(ctx, &i, NULL, x, 1, false), OKL_ERROR_DTYPE, "'values'", "be f32");
    EXPECT_ERROR(okl_sort(ctx, &v, &narrow, x, 1, false), OKL_ERROR_DTYPE, "'indices'", "be i64");
    EXPECT_ERROR(okl_sort(ctx, &repeats, &i, x, 1, false), OKL_ERROR_ARGUMENT, "overlap itself");
    EXPECT_ERROR(okl_sort(ctx, &within, &i, x, 1, false), OKL_ERROR_ARGUMENT, "may overlap");
    EXPECT_ERROR(okl_sort(ctx, &fresh, &fresh, x, 1, false), OKL_ERROR_ARGUMENT, "may overlap");
    EXPECT_UNTOUCHED(v);
    EXPECT_UNTOUCHED(i);
    ck_assert(!fresh.data && okl_stat(ctx, "bytes_in_use") == in_use);
    release_temps();
}

/* The planners' scratch memory, which needs no kernel to run. */
static void try_scratch(okl_context *on, okl_dtype dtype, const int64_t *way, int how) {
    const int64_t rows = way[0], length = way[1], k = way[2] == WHOLE ? length : way[2];
    const bool indexed = how & 1, across = how & 2 && k == length;
    const okl_dtype dtypes[] = {dtype, dtype, OKL_I64};
    okl_tensor t[3];
    for (int i = 0; i < 3; i++) {
        t[i] = across ? okl_transpose(unfilled(on, dtypes[i], OKL_SHAPE(k, rows)), 0, 1)
                      : unfilled(on, dtypes[i], OKL_SHAPE(rows, i ? k : length));
        if (!on->target.dialect) memset(t[i].data, 0, t[i].bytes);
    }
    const int64_t before = okl_stat(on, "bytes_in_use");
    EXPECT_OK(okl_topk(on, t + 1, indexed ? t + 2 : NULL, t[0], k, 1, true));
    const int64_t taken = okl_stat(on, "peak_bytes") - before;
    EXPECT(taken <= 3 * rows * length * ((int64_t)okl_dtype_size(dtype) + 8 * indexed),
           "%s, rows of %" PRId64 ", k %" PRId64 ", way %d: %" PRId64 " bytes", okl_device_name(on),
           length, k, how, taken);
    EXPECT(okl_stat(on, "bytes_in_use") == before, "scratch memory is left");
    okl_close(on);
}

TEST(scratch_is_small) {
    static const int64_t sizes[][3] = {{1, 1 << 20, WHOLE}, {60, 17000, WHOLE},
                                       {1, 1 << 20, 128},   {1, 1 << 20, 900000},
                                       {500, 2100, 200},    {1 << 14, 50, WHOLE}};
    static const okl_dtype dtypes[] = {OKL_U8, OKL_F32, OKL_I64};
    const okl_target hopper = okl__cuda_target(90);
    for (int n = 0; n < 8 * COUNT(sizes) * COUNT(dtypes); n++) {
        okl_context *on;
        ASSERT_OK(n & 4 ? okl__open_dry(&on, &hopper) : okl_open(&on, "cpu"));
        try_scratch(on, dtypes[n / 8 % COUNT(dtypes)], sizes[n / 8 / COUNT(dtypes)], n & 3);
    }
}

static int64_t any_size(uint64_t *seed, int bits) {
    return random_in(seed, 1, INT64_C(1) << random_in(seed, 0, bits));
}

static okl_status check_launch(okl_context *on, okl_kernel *kernel, const okl_launch *launch) {
    (void)kernel;
    EXPECT(launch->groups && (int)launch->group_size <= on->target.max_group &&
               (int)launch->shared_bytes <= on->target.shared_bytes,
           "%u groups of %u, with %u bytes", launch->groups, launch->group_size,
           launch->shared_bytes);
    return OKL_OK;
}

/* Each limit leaves some loops out, or gives them less than others. */
TEST(any_limits_give_a_plan) {
    for (uint64_t seed = 0, n = 0; n < 200; n++) {
        const okl_target target = {"opencl",
                                   .warp = 1,
                                   .units = 4,
                                   .gpu = n % 2,
                                   .fp64 = true,
                                   .max_group = (int)random_in(&seed, 1, n % 3 ? 300 : 1024),
                                   .shared_bytes = (int)random_in(&seed, 15 << 10, 64 << 10)};
        ASSERT_OK(okl__open_dry(&ctx, &target));
        okl_backend watched = *ctx->backend;
        watched.launch = check_launch;
        ctx->backend = &watched;
        for (int i = 0; i < 100; i++) {
            const int64_t length = any_size(&seed, 20), k = any_size(&seed, i % 2 ? 7 : 14);
            okl_tensor x =
                unfilled(ctx, (okl_dtype)random_in(&seed, OKL_U8, OKL_U64), OKL_SHAPE(3, length));
            okl_tensor indices = OKL_EMPTY;
            ASSERT_OK(call(NULL, &indices, x, k < length ? k : WHOLE, 1, false));
        }
        okl_close(ctx);
    }
}

/* A dry context notes each kernel once, so no call may add to those that were listed. */
TEST(the_listed_kernels_serve_every_call) {
    static const int architectures[] = {50, 75, 86, 90};
    for (uint64_t n = 0, seed = 1; n < 12; n++) {
        const okl_dtype dtype = (okl_dtype[]){OKL_F32, OKL_BOOL, OKL_F64, OKL_BF16, OKL_I32}[n % 5];
        const okl_target target = okl__cuda_target(architectures[n % 4]);
        int64_t listed, used;
        ASSERT_OK(okl__open_dry(&ctx, &target));
        ASSERT_OK(okl__note_wanted(ctx, &(okl_wanted){.sorts = true},
                                   &(okl_precompile_options){.dtypes = 1U << dtype}));
        okl__noted(ctx, &listed);
        ctx->target.units = (int)random_in(&seed, 2, 160);
        for (int i = 0; i < 2000; i++) {
            const int64_t length = any_size(&seed, i % 2 ? 15 : 33), k = any_size(&seed, 16);
            const int64_t rows = any_size(&seed, length >> 20 ? 1 : 14);
            const int axis = i % 5 > 0;
            okl_tensor outs[2] = {OKL_EMPTY, OKL_EMPTY};
            okl_tensor x =
                unfilled(ctx, dtype, OKL_SHAPE(axis ? rows : length, axis ? length : rows));
            ASSERT_OK(call(i % 7 ? outs : NULL, i % 3 ? outs + 1 : NULL, x, k < length ? k : WHOLE,
                           axis, false));
            okl__noted(ctx, &used);
            ck_assert_msg(used == listed, "%" PRId64 " rows of %" PRId64 ", k %" PRId64, rows,
                          length, k);
            okl_free(outs), okl_free(outs + 1), okl_free(&x);
        }
        okl_close(ctx);
    }
}

/* The fake driver runs no kernel, but fails the test on anything that would spoil a capture. */
static int64_t count_compiles_in_a_capture(void) {
    install_fake_cuda();
    fake.free_bytes = 1 << 28;
    ASSERT_OK(okl_open(&ctx, "cuda"));
    for (int i = 0; i < COUNT(ways); i++) {
        okl_tensor x = unfilled(ctx, OKL_I64, 2, ways[i]), outs[2] = {OKL_EMPTY, OKL_EMPTY};
        fake.capturing = true;
        EXPECT_ERROR(call(outs, NULL, blank(OKL_I64, OKL_SHAPE(5)), WHOLE, 0, false),
                     OKL_ERROR_UNSUPPORTED, "host tensor", "graph");
        EXPECT_OK(call(outs, outs + 1, x, ways[i][2], 1, false));
        EXPECT_OK(call(&x, NULL, x, WHOLE, 0, false));
        fake.capturing = false;
    }
    const int64_t compiled = okl_stat(ctx, "compiled");
    ck_assert_int_gt(okl_stat(ctx, "launches"), COUNT(ways));
    okl_close(ctx);
    release_temps();
    return compiled;
}

TEST(a_first_sort_can_be_captured) {
    install_fake_nvrtc();
    ck_assert_int_gt(count_compiles_in_a_capture(), 0);
}

TEST(a_precompiled_sort_compiles_nothing) {
    if (!real_nvrtc(90)) SKIP("NVRTC is not installed");
    if (!in_sample(0)) SKIP("not in this sample");
    EXPECT_ERROR(okl_precompile_sorts("sm_90", &(okl_precompile_options){.dtypes = 1 << OKL_C64}),
                 OKL_ERROR_DTYPE, "none of the dtypes");
    ASSERT_OK(okl_precompile_sorts("sm_90", &(okl_precompile_options){.dtypes = 1 << OKL_I64}));
    ck_assert_int_eq(count_compiles_in_a_capture(), 0);
}

/* Zeros, and a few other bytes: some lie past 2^31. */
BACKEND_TEST(a_row_of_more_than_2_to_the_31) {
    const int64_t length = (INT64_C(1) << 31) + (1 << 20), places[] = {length - 1, 5, length - 77};
    if (!full) SKIP("only with --full");
    ASSERT_OK(okl_open(&ctx, device));
    if (ctx->memory < UINT64_C(64) << 30 || (ctx->largest_block && ctx->largest_block >> 33 < 3))
        SKIP("the device is too small");
    okl_tensor x = unfilled(ctx, OKL_U8, OKL_SHAPE(length));
    ASSERT_OK(okl_copy(ctx, &x, to_device(LIST(OKL_U8, 0))));
    for (int i = 0; i < COUNT(places); i++) {
        okl_tensor one = okl_slice(x, 0, places[i], places[i] + 1, 1);
        ASSERT_OK(okl_copy(ctx, &one, LIST(OKL_U8, 9 - i)));
    }
    const int64_t ks[] = {5, 1000, 100000, WHOLE};
    for (int n = 0; n < COUNT(ks); n++) {
        okl_tensor outs[2] = {OKL_EMPTY, OKL_EMPTY};
        doing("k %" PRId64, ks[n]);
        ASSERT_OK(call(outs, outs + 1, x, ks[n], 0, true));
        okl_tensor values = blank(OKL_U8, OKL_SHAPE(5)), indices = blank(OKL_I64, OKL_SHAPE(5));
        ASSERT_OK(okl_copy(ctx, &values, okl_slice(outs[0], 0, 0, 5, 1)));
        ASSERT_OK(okl_copy(ctx, &indices, okl_slice(outs[1], 0, 0, 5, 1)));
        EXPECT_VALUES(values, 9, 8, 7, 0, 0);
        EXPECT_VALUES(indices, places[0], places[1], places[2], 0, 1);
        const int64_t k = outs[1].shape[0];
        ASSERT_OK(okl_copy(ctx, &indices, okl_slice(outs[1], 0, k - 1, k, 1)));
        if (k > 5) EXPECT(value_at(&indices, 0) == (k == length ? k - 2 : k - 3), "the last index");
        okl_free(outs), okl_free(outs + 1);
    }
    release_temps();
    okl_close(ctx);
}
