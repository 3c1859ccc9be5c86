/* Conditions on elements. */
#include "spec.h"
#include "support/tensors.h"

KERNEL_TEST(the_lowest_row_major_index_is_named) {
    for (int setting = 0; setting < 4; setting++) {
        doing("setting %d", setting);
        okl_tensor x = uniform(OKL_F32, 1, 2, OKL_SHAPE(301, 407));
        set_value(&x, 54321, -77.5);
        for (int64_t i = 54322; i < count_of(&x); i += 3) set_value(&x, i, -1);
        x = placed(setting & 2 ? column_major(x) : x, setting & 1);
        okl_tensor root = placed(blank(OKL_F32, 2, x.shape), setting & 1), twice = OKL_EMPTY;
        const int64_t before = okl_stat(ctx, "bytes_in_use");
        EXPECT_ERROR(spec_safe_root(ctx, &root, &twice, x, 0), OKL_ERROR_VALUE, "safe_root",
                     "index 54321", "-77.5");
        EXPECT(!twice.data && okl_stat(ctx, "bytes_in_use") == before, "memory was allocated");
        EXPECT_UNTOUCHED(root);
        release_temps();
    }
}

KERNEL_TEST(the_index_is_the_views_and_not_the_memorys) {
    const okl_tensor x = to_device(LIST(OKL_F32, 1, -2, 3, -4, 5, 6));
    okl_tensor root = OKL_EMPTY, twice = blank(OKL_F32, OKL_SHAPE(6));
    EXPECT_ERROR(spec_safe_root(ctx, &root, &twice, okl_flip(x, OKL_ALL_AXES), 0), OKL_ERROR_VALUE,
                 "index 2", "-4");
    twice = blank(OKL_F32, OKL_SHAPE(6, 5));
    EXPECT_ERROR(spec_safe_root(ctx, &root, &twice, okl_reshape(x, OKL_SHAPE(6, 1)), 0),
                 OKL_ERROR_VALUE, "index 5", "-2");
}

KERNEL_TEST(a_refusal_in_place_keeps_the_input_and_the_context) {
    okl_tensor x = to_device(LIST(OKL_F32, 4, 9, NAN)), twice = blank(OKL_F32, OKL_SHAPE(3));
    EXPECT_ERROR(spec_safe_root(ctx, &x, &twice, x, 0), OKL_ERROR_VALUE, "index 2");
    EXPECT_VALUES(x, 4, 9, NAN);
    x = okl_slice(x, 0, 0, 2, 1), twice = okl_slice(twice, 0, 0, 2, 1);
    ASSERT_OK(spec_safe_root(ctx, &x, &twice, x, 0));
    EXPECT_VALUES(x, 2, 3);
    EXPECT_VALUES(twice, 8, 18);
}

KERNEL_TEST(bad_indices_are_refused) {
    const okl_tensor table = to_device(counting(OKL_F32, OKL_SHAPE(6)));
    okl_tensor out = to_device(blank(OKL_F32, OKL_SHAPE(3, 2)));
    EXPECT_ERROR(okl_take(ctx, &out, table, LIST(OKL_I64, 5, 6)), OKL_ERROR_VALUE, "take",
                 "index 1", "6");
    EXPECT_ERROR(okl_take(ctx, &out, table, LIST(OKL_I64, INT64_MIN, 0)), OKL_ERROR_VALUE,
                 "index 0", "-9223372036854775808");
    const okl_tensor rows = okl_reshape(LIST(OKL_I64, 2, 0, 77), OKL_SHAPE(3, 1));
    EXPECT_ERROR(okl_embedding(ctx, &out, okl_reshape(table, OKL_SHAPE(3, 2)), rows),
                 OKL_ERROR_VALUE, "embedding", "index 4", "77");
    EXPECT_ERROR(okl_embedding_or_zero(ctx, &out, okl_reshape(table, OKL_SHAPE(2, 3)), rows),
                 OKL_ERROR_VALUE, "embedding_or_zero", "shape");
    EXPECT_UNTOUCHED(out);
}

KERNEL_TEST(a_caller_inherits_the_condition) {
    const okl_tensor table = LIST(OKL_F32, 1, 2, 3);
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(2));
    EXPECT_ERROR(spec_doubled_entry(ctx, &out, table, LIST(OKL_I64, 0, -3)), OKL_ERROR_VALUE,
                 "doubled_entry", "index 1", "-3");
    EXPECT_UNTOUCHED(out);
    ASSERT_OK(spec_doubled_entry(ctx, &out, table, LIST(OKL_I64, 2, 0)));
    EXPECT_VALUES(out, 6, 2);
}
