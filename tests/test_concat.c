#include <opkiln/opkiln.h>

#include "support/tensors.h"

#include <inttypes.h>

/* Joins inputs of [rows, width, 3] along axis 1, into the middle of guard bytes. The inputs are
 * slices of one tensor, so the result must be that tensor; `mixed` varies where they lie. */
static void try_inputs(okl_dtype dtype, int64_t rows, int count, int widest, bool mixed) {
    static okl_tensor inputs[1000];
    int64_t ends[COUNT(inputs) + 1] = {0};
    uint64_t seed = count;
    doing("%d inputs of %s", count, okl_dtype_name(dtype));
    for (int i = 0; i < count; i++) ends[i + 1] = ends[i] + random_in(&seed, i == 0, widest);
    const okl_tensor whole = noise(dtype, seed, OKL_SHAPE(rows, ends[count], 3));
    const okl_tensor homes[] = {to_device(whole), whole, to_device(column_major(whole))};
    for (int i = 0; i < count; i++) {
        const int64_t home = random_in(&seed, 0, mixed ? 3 : 0);
        inputs[i] = okl_slice(homes[home % 3], 1, ends[i], ends[i + 1], 1);
        if (home == 3 || (!mixed && i % 2))
            inputs[i] = to_device(column_major(okl_slice(whole, 1, ends[i], ends[i + 1], 1)));
    }
    for (int on_device = 0; on_device < 2; on_device++) {
        const okl_tensor padded =
            placed(blank(dtype, OKL_SHAPE(rows, ends[count] + 2, 3)), on_device);
        okl_tensor out = okl_slice(padded, 1, 1, ends[count] + 1, 1);
        const int64_t before = okl_stat(ctx, "launches");
        ASSERT_OK(okl_concat(ctx, &out, inputs, count, on_device ? 1 : -2));
        const int64_t launches = okl_stat(ctx, "launches") - before;
        EXPECT(count < 100 || launches <= count / 10, "%" PRId64 " launches", launches);
        EXPECT_SAME(out, whole);
        EXPECT_SAME(okl_slice(padded, 1, 0, OKL_END, ends[count] + 1),
                    blank(dtype, OKL_SHAPE(rows, 2, 3)));
    }
    release_temps();
}

KERNEL_TEST(few_large_inputs) {
    try_inputs(OKL_F32, 33, 1, 1001, false);
    try_inputs(OKL_F32, 33, 5, 1001, true);
}

KERNEL_TEST(many_small_inputs_take_few_launches) {
    try_inputs(OKL_F32, 2, 1000, 5, false);
    try_inputs(OKL_F32, 2, 1000, 5, true);
}

KERNEL_TEST(every_element_size) {
    static const okl_dtype dtypes[] = {OKL_BOOL, OKL_C128, OKL_BF16, OKL_I64};
    for (int i = 0; i < (sampling() ? 1 : COUNT(dtypes)); i++) {
        if (!supported(dtypes[i])) continue;
        try_inputs(dtypes[i], 3, 200, 7, true);
        try_inputs(dtypes[i], 40, 3, 2000, true);
    }
}

/* Inputs of [2, rows, width], by turns whole tensors, columns of a wider one, and upside down. */
static void try_narrow(okl_dtype dtype, int64_t rows, const int64_t *widths) {
    okl_tensor inputs[8];
    int64_t ends[COUNT(inputs) + 1] = {0};
    int count = 0;
    for (; widths[count]; count++) ends[count + 1] = ends[count] + widths[count];
    doing("%s, rows of %" PRId64, okl_dtype_name(dtype), ends[count]);
    const okl_tensor whole = noise(dtype, count, OKL_SHAPE(2, rows, ends[count]));
    const okl_axes down = OKL_AXIS(0) | OKL_AXIS(1);
    for (int i = 0; i < count; i++) {
        const okl_tensor part = okl_slice(whole, 2, ends[i], ends[i + 1], 1);
        inputs[i] = i % 3 == 1 ? okl_slice(to_device(whole), 2, ends[i], ends[i + 1], 1)
                               : to_device(blank(dtype, OKL_SHAPE(2, rows, widths[i])));
        if (i % 3 == 2) inputs[i] = okl_flip(inputs[i], down);
        ASSERT_OK(okl_copy(ctx, &inputs[i], part));
    }
    const okl_tensor padded = to_device(blank(dtype, OKL_SHAPE(3, rows, ends[count])));
    okl_tensor out = okl_slice(padded, 0, 0, 2, 1);
    ASSERT_OK(okl_concat(ctx, &out, inputs, count, 2));
    EXPECT_SAME(out, whole);
    EXPECT_SAME(okl_slice(padded, 0, 2, 3, 1), blank(dtype, OKL_SHAPE(1, rows, ends[count])));
    release_temps();
}

KERNEL_TEST(many_short_rows) {
    static const okl_dtype dtypes[] = {OKL_U8, OKL_BF16, OKL_F32, OKL_C128};
    for (int i = 0; i < (sampling() ? 1 : COUNT(dtypes)); i++) {
        if (!supported(dtypes[i])) continue;
        try_narrow(dtypes[i], 6007, (const int64_t[]){1, 2, 0});
        try_narrow(dtypes[i], 1001, (const int64_t[]){3, 1, 2, 1, 5, 1, 16, 0});
        try_narrow(dtypes[i], 131, (const int64_t[]){37, 100, 64, 1, 0});
    }
}

KERNEL_TEST(allocates_its_output) {
    const okl_tensor inputs[] = {counting(OKL_F32, OKL_SHAPE(1, 2)),
                                 blank(OKL_F32, OKL_SHAPE(0, 2)),
                                 to_device(counting(OKL_F32, OKL_SHAPE(2, 2)))};
    okl_tensor out = OKL_EMPTY;
    ASSERT_OK(okl_concat(ctx, &out, inputs, 3, 0));
    EXPECT_SHAPE(out, 3, 2);
    EXPECT_VALUES(out, 0, 1, 0, 1, 2, 3);
    EXPECT_OK(okl_free(&out));
    ASSERT_OK(okl_concat(ctx, &out, &inputs[1], 1, 0));
    EXPECT_SHAPE(out, 0, 2);
    EXPECT_OK(okl_free(&out));
}

KERNEL_TEST(inputs_may_overlap_the_output) {
    for (int on_device = 0; on_device < 2; on_device++) {
        okl_tensor x = placed(counting(OKL_F32, OKL_SHAPE(5)), on_device);
        const okl_tensor inputs[] = {okl_slice(x, 0, 2, 5, 1), okl_slice(x, 0, 0, 2, 1)};
        ASSERT_OK(okl_concat(ctx, &x, inputs, 2, 0));
        EXPECT_VALUES(x, 2, 3, 4, 0, 1);
    }
}

KERNEL_TEST(misfits_are_refused) {
    const okl_tensor a = counting(OKL_F32, OKL_SHAPE(2, 3));
    okl_tensor out = to_device(blank(OKL_F32, OKL_SHAPE(4, 3))), empty = OKL_EMPTY;
#define JOIN(to, axis, second) okl_concat(ctx, to, (okl_tensor[]){a, second}, 2, axis)
    EXPECT_ERROR(JOIN(&out, 0, counting(OKL_F32, OKL_SHAPE(2, 4))), OKL_ERROR_SHAPE, "concat",
                 "[2, 3]", "[2, 4]");
    EXPECT_ERROR(JOIN(&out, 0, counting(OKL_F32, OKL_SHAPE(3))), OKL_ERROR_SHAPE, "concat", "[3]");
    EXPECT_ERROR(JOIN(&out, 0, counting(OKL_I32, OKL_SHAPE(2, 3))), OKL_ERROR_DTYPE, "f32", "i32");
    EXPECT_ERROR(JOIN(&out, 0, counting(OKL_F32, OKL_SHAPE(3, 3))), OKL_ERROR_SHAPE, "[4, 3]",
                 "[5, 3]");
    EXPECT_ERROR(JOIN(&out, 0, okl_slice(a, 0, 0, 9, 1)), OKL_ERROR_ARGUMENT, "concat", "slice");
    EXPECT_ERROR(JOIN(&out, 2, a), OKL_ERROR_SHAPE, "concat", "axis");
    EXPECT_ERROR(JOIN(&empty, -3, a), OKL_ERROR_SHAPE, "concat", "axis");
    EXPECT_ERROR(JOIN(NULL, 0, a), OKL_ERROR_ARGUMENT, "concat");
    EXPECT_ERROR(okl_concat(ctx, &empty, &a, 0, 0), OKL_ERROR_ARGUMENT, "concat");
    EXPECT_ERROR(okl_concat(ctx, &empty, NULL, 2, 0), OKL_ERROR_ARGUMENT, "concat");
    EXPECT_UNTOUCHED(out);
    EXPECT(!empty.data, "the output was allocated");
}
