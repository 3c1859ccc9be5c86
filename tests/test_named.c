/* Calls of ops with named indices, with the specs of specs/named.ops: shapes, places and errors. */
#include <opkiln/opkiln.h>

#include "spec.h"
#include "support/tensors.h"

#include <math.h>

KERNEL_TEST(outputs_of_different_shapes_are_allocated) {
    okl_tensor next = OKL_EMPTY, length = OKL_EMPTY;
    const okl_tensor rate = okl_reshape(LIST(OKL_F32, 4), OKL_SHAPE(1, 1));
    EXPECT_OK(
        spec_descend(ctx, &next, &length, LIST(OKL_F32, 5, 6, 7), LIST(OKL_F32, 1, 1, 2), rate));
    EXPECT_SHAPE(next, 3);
    EXPECT(length.rank == 0, "the length has rank %d", length.rank);
    EXPECT_VALUES(next, 3, 4, 3);
    EXPECT_VALUES(length, 34);
    okl_free(&next), okl_free(&length);
}

KERNEL_TEST(an_empty_output_leaves_the_others_to_be_written) {
    okl_tensor next = blank(OKL_F32, OKL_SHAPE(0)), length = blank(OKL_F32, 0, NULL);
    EXPECT_OK(spec_descend(ctx, &next, &length, next, next, LIST(OKL_F32, 1)));
    EXPECT_VALUES(length, 0);
}

KERNEL_TEST(an_output_may_be_its_input) {
    okl_tensor r = to_device(LIST(OKL_F32, 5, 6, 7)), length = to_device(blank(OKL_F32, 0, NULL));
    EXPECT_OK(spec_descend(ctx, &r, &length, r, LIST(OKL_F32, 1, 1, 2), LIST(OKL_F32, 4)));
    EXPECT_VALUES(r, 3, 4, 3);
    EXPECT_VALUES(length, 34);
    okl_tensor x = to_device(counting(OKL_F32, OKL_SHAPE(3000)));
    EXPECT_OK(spec_backwards(ctx, &x, x));
    EXPECT_SAME(x, okl_flip(counting(OKL_F32, OKL_SHAPE(3000)), OKL_AXIS(0)));
}

KERNEL_TEST(outputs_that_are_updated_keep_their_values) {
    for (int on_device = 0; on_device < 2; on_device++) {
        okl_tensor totals = okl_slice(placed(LIST(OKL_F32, 100, 7, 200, 7), on_device), 0, 0, 4, 2);
        EXPECT_OK(spec_row_totals(ctx, &totals, counting(OKL_F32, OKL_SHAPE(2, 3))));
        EXPECT_VALUES(okl_strided(totals, OKL_SHAPE(4), (const int64_t[]){1}, 0), 103, 7, 212, 7);
        okl_tensor square = placed(counting(OKL_F32, OKL_SHAPE(2, 2)), on_device);
        EXPECT_OK(spec_on_diagonal(ctx, &square, LIST(OKL_F32, 8, 9)));
        EXPECT_VALUES(square, 8, 1, 2, 9);
    }
}

/* A whole team folds each row, and a race checker sees whether more than one reads the old total.
 */
KERNEL_TEST(long_rows_are_added_to_old_totals) {
    okl_tensor totals = to_device(LIST(OKL_F32, 1, 2));
    EXPECT_OK(spec_row_totals(ctx, &totals, counting(OKL_F32, OKL_SHAPE(2, 1000))));
    EXPECT_VALUES(totals, 499501, 1499502);
}

DEVICE_TEST(axes_that_disagree_are_named) {
    okl_tensor next = blank(OKL_F32, OKL_SHAPE(3)), length = blank(OKL_F32, 0, NULL),
               none = OKL_EMPTY;
    const okl_tensor one = LIST(OKL_F32, 1), two = LIST(OKL_F32, 1, 2),
                     three = LIST(OKL_F32, 1, 2, 3);
    EXPECT_ERROR(spec_descend(ctx, &next, &length, three, two, one), OKL_ERROR_SHAPE, "index 'i'",
                 "axis 0 of 'r', of size 3", "axis 0 of 'p', of size 2");
    EXPECT_ERROR(spec_descend(ctx, &next, &length, three, one, one), OKL_ERROR_SHAPE, "of size 1");
    EXPECT_ERROR(spec_descend(ctx, &next, &length, two, two, one), OKL_ERROR_SHAPE,
                 "'next', of size 3");
    EXPECT_ERROR(spec_descend(ctx, &next, &length, three, three, two), OKL_ERROR_SHAPE, "'rate'",
                 "one element");
    EXPECT_ERROR(spec_descend(ctx, &length, &next, three, three, one), OKL_ERROR_SHAPE, "'next'",
                 "1 subscript");
    EXPECT_ERROR(spec_first_few(ctx, &none, two, 3), OKL_ERROR_SHAPE, "range of 3",
                 "'x', of size 2");
    EXPECT_ERROR(spec_ramp(ctx, &none), OKL_ERROR_SHAPE, "allocate it first");
    EXPECT_ERROR(spec_on_diagonal(ctx, &none, two), OKL_ERROR_SHAPE, "allocate it first");
    EXPECT_UNTOUCHED(next);
    EXPECT_UNTOUCHED(length);
    EXPECT(!none.data, "a failed call allocated its output");
}

KERNEL_TEST(ranges_narrow_an_axis_or_come_from_the_output) {
    okl_tensor few = OKL_EMPTY, none = OKL_EMPTY, ramp = blank(OKL_I32, OKL_SHAPE(3));
    EXPECT_OK(spec_first_few(ctx, &few, LIST(OKL_F32, 4, 5, 6), 2));
    EXPECT_VALUES(few, 4, 5);
    EXPECT_OK(spec_first_few(ctx, &none, LIST(OKL_F32, 4, 5, 6), -1));
    EXPECT_SHAPE(none, 0);
    EXPECT_OK(spec_ramp(ctx, &ramp));
    EXPECT_VALUES(ramp, 0, 1, 2);
    okl_free(&few), okl_free(&none);
}

static void expect_between(okl_dtype dtype, int64_t lo, int64_t hi, const real wanted[5]) {
    okl_tensor outs[5];
    for (int i = 0; i < 5; i++) outs[i] = blank(i < 4 ? dtype : OKL_I64, 0, NULL);
    doing("%s from %lld to %lld", okl_dtype_name(dtype), (long long)lo, (long long)hi);
    EXPECT_OK(spec_between(ctx, outs, outs + 1, outs + 2, outs + 3, outs + 4,
                           LIST(dtype, 9, -2, 3, 3), lo, hi));
    for (int i = 0; i < 5; i++) EXPECT_VALUES(outs[i], wanted[i]);
}

KERNEL_TEST(ranges_are_cut_and_may_be_empty) {
    expect_between(OKL_F32, 1, INT64_MAX, (const real[]){4, -18, 3, -2, 2});
    expect_between(OKL_F32, INT64_MIN, 2, (const real[]){7, -18, 9, -2, 0});
    expect_between(OKL_F32, 3, 1, (const real[]){0, 1, -INFINITY, INFINITY, -1});
    expect_between(OKL_I8, 4, 9, (const real[]){0, 1, -128, 127, -1});
}

KERNEL_TEST(i32_tensors_do_for_i64_ones) {
    const okl_tensor table = LIST(OKL_F32, 10, 20, 30), at = LIST(OKL_I32, 2, 0, 1);
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(3));
    EXPECT_OK(spec_looked_up(ctx, &out, table, at));
    EXPECT_VALUES(out, 30, 10, 20);
    okl_tensor_f32 typed = okl_as_f32(blank(OKL_F32, OKL_SHAPE(3)));
    EXPECT_OK(okl_take_or_zero_f32(ctx, &typed, okl_as_f32(table),
                                   (okl_tensor_i64){LIST(OKL_I32, 2, -1, 1)}));
    EXPECT_VALUES(typed.t, 30, 0, 20);
    EXPECT_ERROR(okl_take(ctx, &out, table, LIST(OKL_I16, 2, 0, 1)), OKL_ERROR_DTYPE, "'i'", "i16");
    EXPECT_ERROR(okl_add(ctx, &out, LIST(OKL_I64, 1, 2, 3), at), OKL_ERROR_DTYPE, "i32");
}

KERNEL_TEST(a_failed_require_names_the_index) {
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(3));
    EXPECT_ERROR(spec_looked_up(ctx, &out, LIST(OKL_F32, 10, 20), LIST(OKL_I32, 1, 0, 2)),
                 OKL_ERROR_VALUE, "i < len(table)", "at i = 2, at = 2");
    EXPECT_UNTOUCHED(out);
}

/* As one fold in another, the larger would take 2^36 terms. */
KERNEL_TEST(chained_products_are_two_products) {
    for (int64_t n = 3; n <= (is_simulated() ? 12 : 512); n = n == 3 ? 12 : n + 500) {
        okl_tensor ones = blank(OKL_F32, OKL_SHAPE(n, n)), out = blank(OKL_F32, OKL_SHAPE(n, n));
        const okl_tensor wanted = blank(OKL_F32, OKL_SHAPE(n, n));
        for (int64_t i = 0; i < n * n; i++) set_value(&ones, i, 1), set_value(&wanted, i, n * n);
        ones = to_device(ones);
        okl_tensor placed_out = to_device(out);
        const int64_t before = okl_stat(ctx, "launches");
        EXPECT_OK(spec_chained(ctx, &placed_out, ones, ones, ones));
        EXPECT(okl_stat(ctx, "launches") - before >= (n == 3 ? 1 : 2), "too few passes");
        EXPECT_SAME(placed_out, wanted);
    }
}

KERNEL_TEST(folds_beside_a_frame) {
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(2, 2));
    const okl_tensor x = okl_reshape(LIST(OKL_F32, 1, 3, 10, 20), OKL_SHAPE(2, 2));
    EXPECT_OK(spec_share_of(ctx, &out, x, LIST(OKL_F32, 1, 2, 5), OKL_AXIS(1)));
    EXPECT_VALUES(out, -1, 1, -5, 5);
    EXPECT_OK(spec_unpacked(ctx, &out, x));
    EXPECT_VALUES(out, 4, 24, 220, 840);
}
