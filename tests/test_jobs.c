/* Jobs that are a view plus an op, and values that every back end must give. */
#include <opkiln/opkiln.h>

#include "support/tensors.h"

/* Each job runs on the host and on the device, in row-major and column-major memory. */
static bool on_device, by_columns;

static bool setting(int which) {
    on_device = which & 1;
    by_columns = which & 2;
    doing("%s, %s-major", on_device ? "device" : "host", by_columns ? "column" : "row");
    return which < 4;
}

#define JOB(name)                                                                                  \
    static void name(void);                                                                        \
    KERNEL_TEST(name) {                                                                            \
        for (int which = 0; setting(which); which++) name();                                       \
    }                                                                                              \
    static void name(void)

static okl_tensor given(okl_tensor t) {
    return placed(by_columns ? column_major(t) : t, on_device);
}

#define MATRIX(dtype, rows, cols, ...)                                                             \
    given(okl_reshape(LIST(dtype, __VA_ARGS__), OKL_SHAPE(rows, cols)))

static okl_tensor copied(okl_tensor view) {
    okl_tensor out = given(blank(view.dtype, view.rank, view.shape));
    EXPECT_OK(okl_copy(ctx, &out, view));
    return out;
}

JOB(zero_a_tensor) {
    okl_tensor t = MATRIX(OKL_F32, 2, 3, 1, NAN, 3, INFINITY, 5, 6);
    ASSERT_OK(okl_fill(ctx, &t, 0));
    EXPECT_VALUES(t, 0, 0, 0, 0, 0, 0);
}

JOB(copy_bool) {
    EXPECT_VALUES(copied(MATRIX(OKL_BOOL, 2, 3, 1, 0, 0, 1, 1, 0)), 1, 0, 0, 1, 1, 0);
}

JOB(scale_in_place_by_a_device_element) {
    okl_tensor x = MATRIX(OKL_F32, 2, 3, 1, 2, 3, 4, 5, 6);
    ASSERT_OK(okl_mul(ctx, &x, x, okl_slice(to_device(LIST(OKL_F32, 9, -2, 9)), 0, 1, 2, 1)));
    EXPECT_VALUES(x, -2, -4, -6, -8, -10, -12);
    okl_tensor z = MATRIX(OKL_C64, 2, 2, 1, 2, 3, 4, 5, 6, 7, 8);
    ASSERT_OK(okl_mul(ctx, &z, z, okl_reshape(to_device(LIST(OKL_C64, 2, 1)), 0, NULL)));
    EXPECT_VALUES(z, 0, 5, 2, 11, 4, 17, 6, 23);
}

JOB(gather_and_scatter) {
    const okl_tensor memory = placed(counting(OKL_I32, OKL_SHAPE(12)), on_device);
    okl_tensor view = okl_strided(memory, OKL_SHAPE(2, 3), (int64_t[]){6, -2}, 5);
    EXPECT_VALUES(copied(view), 5, 3, 1, 11, 9, 7);
    ASSERT_OK(okl_copy(ctx, &view, MATRIX(OKL_I32, 2, 3, -1, -2, -3, -4, -5, -6)));
    EXPECT_VALUES(memory, 0, -3, 2, -2, 4, -1, 6, -6, 8, -5, 10, -4);
}

JOB(transpose) {
    EXPECT_VALUES(copied(okl_transpose(given(counting(OKL_F32, OKL_SHAPE(2, 3))), 0, 1)), 0, 3, 1,
                  4, 2, 5);
    const okl_tensor batch = given(counting(OKL_F32, OKL_SHAPE(2, 2, 3)));
    EXPECT_VALUES(copied(okl_transpose(batch, -1, -2)), 0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11);
    EXPECT_VALUES(copied(okl_permute(batch, OKL_SHAPE(2, 0, 1))), 0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8,
                  11);
}

JOB(colour_channels_to_planes_and_back) {
    const okl_tensor pixels = noise(OKL_U8, 1, OKL_SHAPE(2, 37, 53, 3));
    const okl_tensor planes = copied(okl_permute(given(pixels), OKL_SHAPE(0, 3, 1, 2)));
    EXPECT_SAME(planes, okl_permute(pixels, OKL_SHAPE(0, 3, 1, 2)));
    EXPECT_SAME(copied(okl_permute(planes, OKL_SHAPE(0, 2, 3, 1))), pixels);
}

JOB(reverse) {
    const okl_tensor x = given(counting(OKL_F32, OKL_SHAPE(2, 2, 3)));
    EXPECT_VALUES(copied(okl_flip(x, OKL_AXIS(0) | OKL_AXIS(-1))), 8, 7, 6, 11, 10, 9, 2, 1, 0, 5,
                  4, 3);
}

JOB(broadcast_in_dim) {
    const okl_tensor x = given(counting(OKL_F32, OKL_SHAPE(2, 3)));
    EXPECT_VALUES(copied(okl_broadcast_in_dim(x, OKL_SHAPE(3, 2, 2), (int64_t[]){2, 0})), 0, 3, 0,
                  3, 1, 4, 1, 4, 2, 5, 2, 5);
}

JOB(join) {
    const okl_tensor parts[] = {MATRIX(OKL_F32, 2, 2, 1, 2, 3, 4), MATRIX(OKL_F32, 2, 1, 5, 6)};
    okl_tensor out = given(blank(OKL_F32, OKL_SHAPE(2, 3)));
    ASSERT_OK(okl_concat(ctx, &out, parts, 2, -1));
    EXPECT_VALUES(out, 1, 2, 5, 3, 4, 6);
}

JOB(known_values) {
    const okl_tensor small = given(LIST(OKL_F32, 1, 2, 3)), big = given(LIST(OKL_F32, 10, 20, 30));
    okl_tensor out = given(blank(OKL_F32, OKL_SHAPE(3)));
    ASSERT_OK(okl_add(ctx, &out, small, big));
    EXPECT_VALUES(out, 11, 22, 33);
    ASSERT_OK(okl_sub(ctx, &out, big, small));
    EXPECT_VALUES(out, 9, 18, 27);
    ASSERT_OK(okl_mul(ctx, &out, given(LIST(OKL_F32, 2, 3, 4)), given(LIST(OKL_F32, 10, 10, 10))));
    EXPECT_VALUES(out, 20, 30, 40);
    out = given(blank(OKL_F32, OKL_SHAPE(5)));
    ASSERT_OK(okl_relu(ctx, &out, given(LIST(OKL_F32, -3, -1, 0, 1, 3))));
    EXPECT_VALUES(out, 0, 0, 0, 1, 3);
}
