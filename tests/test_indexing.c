/* Subscripts, `index` and metadata: the catalogue's ops that use them, and the tests' own. */
#include "spec.h"
#include "support/tensors.h"

#include <inttypes.h>
#include <string.h>

static okl_tensor arranged(okl_tensor t, int setting) {
    return placed(setting & 2 ? column_major(t) : t, !(setting & 1));
}

/* A sampling run keeps to one row-major and one column-major setting. */
#define EACH_SETTING for (int setting = 0; setting < 4; setting += sampling() ? 3 : 1)

/* An element of a host matrix, or 0 outside it. */
static real entry(const okl_tensor *t, int64_t i, int64_t j) {
    return i < 0 || j < 0 || i >= t->shape[0] || j >= t->shape[1]
               ? 0
               : value_at(t, i * t->shape[1] + j);
}

static bool expect_near(const okl_tensor *got, int64_t i, real wanted, real slack) {
    return EXPECT(fabsl(value_at(got, i) - wanted) <= slack,
                  "element %" PRId64 ": got %Lg, wanted %Lg", i, value_at(got, i), wanted);
}

static okl_dtype swept_dtype(int item) {
    return sampling() ? OKL_BF16 : (okl_dtype)(OKL_BOOL + item);
}
#define DTYPE_COUNT (sampling() ? 1 : OKL_C128)

/* Moved values keep their bits. Checked ops get good indices only. */
static void try_lookup(const char *name, okl_dtype dtype, int64_t width, int setting) {
    enum { ROWS = 50, PICKS = 173 };
    const bool checked = !strstr(name, "zero");
    doing("%s %s, setting %d", name, okl_dtype_name(dtype), setting);
    const okl_tensor table = noise(dtype, 1, width > 1 ? 2 : 1, (int64_t[]){ROWS, width});
    const okl_tensor picks =
        uniform(OKL_I64, checked ? 0 : -9, ROWS + (checked ? 0 : 9), OKL_SHAPE(PICKS, 1));
    const okl_tensor wanted = blank(dtype, OKL_SHAPE(PICKS, width));
    for (int64_t i = 0; i < PICKS * width; i++) {
        const int64_t row = (int64_t)value_at(&picks, i / width);
        if (row < 0 || row >= ROWS)
            memset(element(&wanted, i), 0, size_of(dtype));
        else
            memcpy(element(&wanted, i), element(&table, row * width + i % width), size_of(dtype));
    }
    okl_tensor out = arranged(blank(dtype, 2, wanted.shape), setting);
    const okl_tensor ins[] = {arranged(table, setting), arranged(picks, setting)};
    if (EXPECT_OK(okl_call(ctx, okl_find_op(name), &out, 1, ins, 2, NULL, 0, 0)))
        EXPECT_MEMORY(out, setting & 2 ? column_major(wanted) : wanted);
}

SWEEP(lookups, DTYPE_COUNT) {
    if (!supported(swept_dtype(item))) SKIP("the device has no fp64");
    EACH_SETTING {
        try_lookup("take", swept_dtype(item), 1, setting);
        try_lookup("take_or_zero", swept_dtype(item), 1, setting);
        try_lookup("embedding", swept_dtype(item), 37, setting);
        try_lookup("embedding_or_zero", swept_dtype(item), 64, setting);
    }
    release_temps();
}

SWEEP(arange, sampling() ? 1 : OKL_F64 - OKL_BOOL) {
    const okl_dtype dtype = swept_dtype(item + 1);
    if (!supported(dtype)) SKIP("the device has no fp64");
    const bool floating = among(dtype, FLOATS);
    const double start = floating ? -20.5 : 100, step = floating ? 0.25 : 3;
    const okl_tensor wanted = blank(dtype, OKL_SHAPE(1501, 3));
    for (int64_t i = 0; i < count_of(&wanted); i++) {
        const int64_t row = i / 3;
        const real value = start + step * row;
        set_value(&wanted, i, floating ? value : wrap_to(dtype, (integer)value));
    }
    EACH_SETTING {
        doing("%s, setting %d", okl_dtype_name(dtype), setting);
        okl_tensor out = arranged(blank(dtype, 2, wanted.shape), setting);
        if (EXPECT_OK(okl_arange(ctx, &out, start, step))) EXPECT_SAME(out, wanted);
    }
    release_temps();
}

KERNEL_TEST(stencil) {
    const okl_tensor u = blank(OKL_F32, OKL_SHAPE(83, 132)), wanted = to_host(u);
    uint64_t seed = 1;
    for (int64_t at = 0; at < count_of(&u); at++) set_value(&u, at, random_in(&seed, 1, 999));
    for (int64_t at = 0; at < count_of(&u); at++) {
        const int64_t i = at / u.shape[1], j = at % u.shape[1];
        set_value(&wanted, at,
                  entry(&u, i - 1, j) + entry(&u, i + 1, j) + entry(&u, i, j - 1) +
                      entry(&u, i, j + 1) - 4 * entry(&u, i, j));
    }
    EACH_SETTING {
        doing("setting %d", setting);
        okl_tensor in = arranged(u, setting), out = to_device(blank(OKL_F32, 2, u.shape));
        ASSERT_OK(spec_stencil(ctx, &out, in));
        EXPECT_SAME(out, wanted);
        ASSERT_OK(spec_stencil(ctx, &in, in));
        EXPECT_SAME(in, wanted);
    }
}

KERNEL_TEST(periodic_and_clamped_borders) {
    okl_tensor next = blank(OKL_I16, OKL_SHAPE(4)), before = to_host(next);
    ASSERT_OK(
        spec_neighbours(ctx, &next, &before, okl_flip(LIST(OKL_I16, 4, 3, 2, 1), OKL_ALL_AXES)));
    EXPECT_VALUES(next, 2, 3, 4, 1);
    EXPECT_VALUES(before, 1, 1, 2, 3);
}

KERNEL_TEST(reads_outside_a_view_give_zero) {
    const okl_tensor memory = to_device(counting(OKL_U8, OKL_SHAPE(4, 5)));
    const okl_tensor inner = okl_slice(okl_slice(memory, 0, 1, 3, 1), 1, 1, 4, 1);
    const okl_tensor i = LIST(OKL_I64, 0, 1, -1, 2, 0, 1, 0x1p32, 0, INT64_MIN, INT64_MAX);
    const okl_tensor j = LIST(OKL_I64, 0, 2, 0, 0, 3, -1, 0, 0x1p32, 0, INT64_MAX);
    okl_tensor out = blank(OKL_U8, OKL_SHAPE(10));
    ASSERT_OK(spec_peek(ctx, &out, inner, i, j));
    EXPECT_VALUES(out, 6, 13, 0, 0, 0, 0, 0, 0, 0, 0);
    ASSERT_OK(spec_peek(ctx, &out, blank(OKL_U8, OKL_SHAPE(0, 3)), i, j));
    EXPECT_VALUES(out, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
}

KERNEL_TEST(rotary_embedding) {
    enum { POSITIONS = 70, WIDTH = 64, HALF = WIDTH / 2 };
    const okl_tensor x = uniform(OKL_F32, -1, 1, OKL_SHAPE(POSITIONS, WIDTH));
    okl_tensor out = blank(OKL_F32, 2, x.shape);
    ASSERT_OK(spec_rotary(ctx, &out, to_device(x), 10000));
    for (int at = 0; at < POSITIONS * WIDTH; at++) {
        const int i = at / WIDTH, j = at % WIDTH;
        const real turn = i * powl(10000, -(real)(j % HALF) / HALF);
        const real partner = j < HALF ? -entry(&x, i, j + HALF) : entry(&x, i, j - HALF);
        /* pow may be 16 ULP off, and the angle's error passes to both terms. */
        const real slack = (34 * turn + 10) * FLT_EPSILON;
        if (!expect_near(&out, at, entry(&x, i, j) * cosl(turn) + partner * sinl(turn), slack))
            break;
    }
}

KERNEL_TEST(bilinear_resize) {
    enum { ROWS = 77, COLS = 19 };
    const okl_tensor image = noise(OKL_U8, 1, OKL_SHAPE(31, 45));
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(ROWS, COLS));
    ASSERT_OK(spec_resize(ctx, &out, to_device(image)));
    for (int at = 0; at < ROWS * COLS; at++) {
        const int row = at / COLS, col = at % COLS;
        const real y = fminl(fmaxl((row + 0.5L) * 31 / ROWS - 0.5, 0), 30);
        const real x = fminl(fmaxl((col + 0.5L) * 45 / COLS - 0.5, 0), 44);
        real wanted = 0;
        for (int i = (int)y; i < y + 1; i++)
            for (int j = (int)x; j < x + 1; j++)
                wanted += (1 - fabsl(y - i)) * (1 - fabsl(x - j)) * entry(&image, i, j);
        if (!expect_near(&out, at, wanted, 255 * (31 + 45) * FLT_EPSILON)) break;
    }
}

KERNEL_TEST(metadata_of_three_operands) {
    for (int on_device = 0; on_device < 2; on_device++) {
#define OF(...) placed(blank(OKL_F32, OKL_SHAPE(__VA_ARGS__)), on_device)
        okl_tensor shapes = blank(OKL_I64, OKL_SHAPE(3, 4)), strides = to_host(shapes);
        ASSERT_OK(spec_axes_of(ctx, &shapes, &strides, OF(2, 3, 4, 5), OF(9, 8, 7, 6),
                               OF(10, 11, 12, 13)));
        EXPECT_VALUES(shapes, 2, 3, 4, 5, 9, 8, 7, 6, 10, 11, 12, 13);

        const okl_tensor a =
            okl_strided(OF(200), OKL_SHAPE(2, 3, 4, 5), (int64_t[]){1, 2, 3, 4}, 0);
        const okl_tensor b = okl_strided(OF(300), OKL_SHAPE(9, 8, 7), (int64_t[]){4, 5, 6}, 7);
        const okl_tensor c = okl_strided(OF(400), OKL_SHAPE(10, 11), (int64_t[]){3, 2}, 0);
        ASSERT_OK(spec_axes_of(ctx, &shapes, &strides, a, b, c));
        EXPECT_VALUES(shapes, 2, 3, 4, 5, 9, 8, 7, 1, 10, 11, 1, 1);
        EXPECT_VALUES(strides, 1, 2, 3, 4, 4, 5, 6, 0, 3, 2, 0, 0);

        okl_tensor ranks = blank(OKL_I64, OKL_SHAPE(3)), lens = to_host(ranks),
                   buffers = to_host(ranks);
        ASSERT_OK(spec_sizes_of(ctx, &ranks, &lens, &buffers, a, b, c));
        EXPECT_VALUES(ranks, 4, 3, 2);
        EXPECT_VALUES(lens, 120, 504, 110);

        static const float array[256];
        const okl_tensor sparse =
            okl_strided(OF(64), OKL_SHAPE(2, 2, 2, 2), (int64_t[]){32, 16, 4, 1}, 0);
        ASSERT_OK(spec_sizes_of(ctx, &ranks, &lens, &buffers, sparse,
                                okl_host(array + 64, OKL_F32, OKL_SHAPE(128)), b));
        EXPECT_VALUES(buffers, 64, 128, 300);
    }
}

KERNEL_TEST(axes_from_the_end_and_absent_axes) {
    okl_tensor shape = blank(OKL_I64, OKL_SHAPE(18));
    ASSERT_OK(spec_shape_of(ctx, &shape, blank(OKL_F32, OKL_SHAPE(4, 0, 3))));
    EXPECT_VALUES(shape, 4, 0, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1);

    okl_tensor out = blank(OKL_I64, OKL_SHAPE(2, 1, 3));
    const okl_tensor x = okl_strided(LIST(OKL_I64, 0, 1, 2), OKL_SHAPE(1, 3), (int64_t[]){7, 1}, 0);
    ASSERT_OK(spec_digits(ctx, &out, x));
    EXPECT_VALUES(out, 3732100, 3732101, 3732102, 3732100, 3732101, 3732102);
}

/* A kernel walks such an operand from wherever suits it, but subscripts count from [0, 0]. */
KERNEL_TEST(walked_and_subscripted_in_any_layout) {
    enum { ROWS = 67, COLS = 75 };
    const okl_tensor zeros = uniform(OKL_I16, 0, 0, OKL_SHAPE(COLS, 1));
    for (int setting = 0; setting < 8; setting++) {
        if (sampling() && setting != 1 && setting != 6) continue;
        doing("setting %d", setting);
        okl_tensor u = uniform(OKL_I16, -9, 9, OKL_SHAPE(ROWS + 1, COLS));
        okl_tensor v = uniform(OKL_I16, -5, 5, OKL_SHAPE(ROWS, COLS));
        u = okl_slice(setting & 2 ? column_major(u) : u, 0, 1, OKL_END, 1);
        if (setting & 4) u = okl_flip(u, OKL_ALL_AXES), v = okl_flip(v, OKL_AXIS(0));
        const okl_tensor wanted = blank(OKL_I16, 2, u.shape), sums = blank(OKL_I16, 1, u.shape);
        for (int64_t i = 0; i < ROWS; i++) {
            real sum = 0;
            for (int64_t j = 0; j < COLS; j++) {
                const real term = entry(&u, i, j) + 2 * entry(&u, i, COLS - 1 - j) +
                                  4 * entry(&v, i, j) * entry(&v, 0, j);
                set_value(&wanted, i * COLS + j, term);
                sum += term;
            }
            set_value(&sums, i, sum);
        }
        u = to_device(u), v = to_device(v);
        okl_tensor outs[] = {to_device(blank(OKL_I16, 2, u.shape)),
                             to_device(blank(OKL_I16, 2, u.shape)),
                             to_device(blank(OKL_I16, 1, u.shape))};
        for (int n = 0; n < COUNT(outs) && setting & 1; n++)
            outs[n] = okl_flip(outs[n], OKL_ALL_AXES);
        EXPECT_OK(spec_mirrored(ctx, &outs[0], u, v));
        EXPECT_SAME(outs[0], wanted);
        EXPECT_OK(spec_mirrored_product(ctx, &outs[1], okl_slice(zeros, 0, 0, ROWS, 1),
                                        okl_transpose(zeros, 0, 1), u, v));
        EXPECT_SAME(outs[1], wanted);
        EXPECT_OK(spec_mirrored_sum(ctx, &outs[2], u, v, OKL_AXIS(1)));
        EXPECT_SAME(outs[2], sums);
    }
    release_temps();
}
