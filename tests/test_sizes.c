/* Sizes at which 16- and 32-bit counters give out. */
#include <opkiln/opkiln.h>

#include "support/tensors.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define TWO_TO(power) (INT64_C(1) << (power))

/* A device may be the host's own memory, which is granted first and found missing later. */
static bool allocate_big(okl_tensor *t, okl_dtype dtype, int64_t count) {
    *t = (okl_tensor)OKL_EMPTY;
    if (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < 3 * count * size_of(dtype)) return false;
    const okl_status status = okl_alloc(ctx, t, dtype, OKL_SHAPE(count));
    return status != OKL_ERROR_MEMORY && EXPECT_OK(status);
}

static void expect_all(okl_tensor t, int byte) {
    const okl_tensor wanted = blank(OKL_U8, OKL_SHAPE(TWO_TO(24))), got = to_host(wanted);
    memset(wanted.data, byte, wanted.bytes);
    for (int64_t at = 0, count; at < t.shape[0]; at += count) {
        count = t.shape[0] - at < got.shape[0] ? t.shape[0] - at : got.shape[0];
        okl_tensor part = okl_slice(got, 0, 0, count, 1);
        ASSERT_OK(okl_copy(ctx, &part, okl_slice(t, 0, at, at + count, 1)));
        if (!EXPECT(!memcmp(got.data, wanted.data, count), "not all %d from %" PRId64, byte, at))
            break;
    }
    release_temps();
}

/* Two small matrices, over 2^31 elements apart, as they are and transposed, written and read. */
static void try_far_apart(okl_dtype dtype) {
    enum { ROWS = 70, COLS = 67 };
    const int64_t gap = TWO_TO(31) + 1234;
    okl_tensor big;
    if (!allocate_big(&big, dtype, gap + ROWS * COLS)) SKIP("not enough memory");
    const okl_tensor x = uniform(dtype, 1, 100, OKL_SHAPE(2, ROWS, COLS)), minus = to_host(x);
    for (int64_t i = 0; i < count_of(&x); i++) set_value(&minus, i, -value_at(&x, i));
    const int64_t strides[][3] = {{gap, COLS, 1}, {gap, 1, ROWS}, {-gap, COLS, 1}};
    for (int i = 0; i < COUNT(strides); i++) {
        doing("%s, strides %d", okl_dtype_name(dtype), i);
        okl_tensor far = okl_strided(big, 3, x.shape, strides[i], i == 2 ? gap : 0);
        okl_tensor back = to_device(blank(dtype, 3, x.shape));
        EXPECT_OK(okl_neg(ctx, &far, to_device(x)));
        okl_tensor second = blank(dtype, OKL_SHAPE(1, ROWS, COLS));
        EXPECT_OK(okl_copy(ctx, &second, okl_slice(far, 0, 1, 2, 1)));
        EXPECT_SAME(second, okl_slice(minus, 0, 1, 2, 1));
        EXPECT_OK(okl_neg(ctx, &back, far));
        EXPECT_SAME(back, x);
    }
    EXPECT_OK(okl_free(&big));
}

KERNEL_TEST(wide_indices) {
    try_far_apart(OKL_I8);
    if (full) try_far_apart(OKL_F16);
}

KERNEL_TEST(more_than_2_to_the_32_elements) {
    const int64_t count = TWO_TO(32) + 3;
    okl_tensor big;
    if (!allocate_big(&big, OKL_U8, count)) SKIP("no memory for 4 GiB");
    const okl_tensor six = okl_strided(to_device(LIST(OKL_U8, 6)), 1, &count, (int64_t[]){0}, 0);
    EXPECT_OK(okl_add_scalar(ctx, &big, six, 1));
    expect_all(big, 7);
    if (full) {
        EXPECT_OK(okl_add_scalar(ctx, &big, big, 1));
        expect_all(big, 8);
        okl_tensor last = okl_slice(big, 0, count - 2, OKL_END, 1), out = okl_view_as(big, OKL_I8);
        EXPECT_OK(okl_fill(ctx, &last, 200));
        EXPECT_ERROR(okl_cast_checked(ctx, &out, big), OKL_ERROR_VALUE, "4294967297", "200");
    }
    EXPECT_OK(okl_free(&big));
}

KERNEL_TEST(subscripts_past_2_to_the_32) {
    const int64_t last = TWO_TO(32) + 2;
    okl_tensor big, got = blank(OKL_U8, OKL_SHAPE(3));
    if (!allocate_big(&big, OKL_U8, last + 1)) SKIP("no memory for 4 GiB");
    okl_tensor ends = okl_slice(big, 0, 2, OKL_END, TWO_TO(32));
    EXPECT_OK(okl_copy(ctx, &ends, LIST(OKL_U8, 11, 22)));
    EXPECT_OK(okl_take_or_zero(ctx, &got, big, LIST(OKL_I64, last, 2, last + 1)));
    EXPECT_VALUES(got, 22, 11, 0);
    EXPECT_OK(okl_free(&big));
}

KERNEL_TEST(a_size_that_wraps_is_refused) {
    okl_tensor x = to_device(LIST(OKL_U8, 6)), out = OKL_EMPTY;
    x.rank = 2;
    x.shape[0] = x.shape[1] = TWO_TO(32);
    x.strides[0] = x.strides[1] = 0;
    EXPECT_ERROR(okl_neg(ctx, &out, x), OKL_ERROR_ARGUMENT, "neg", "4294967296");
    okl_tensor column = x, row = x;
    column.shape[1] = row.shape[0] = 1;
    EXPECT_ERROR(okl_add(ctx, &out, column, row), OKL_ERROR_SHAPE, "add", "4294967296");
    EXPECT(!out.data, "the output was allocated");
}

KERNEL_TEST(long_thin_transposes) {
    for (int flip = 0; flip < 2; flip++) {
        const okl_tensor x = noise(OKL_U8, 1, OKL_SHAPE(flip ? 2 : 2097153, flip ? 2097153 : 2));
        okl_tensor out = to_device(blank(OKL_U8, OKL_SHAPE(x.shape[1], x.shape[0])));
        ASSERT_OK(okl_copy(ctx, &out, okl_transpose(to_device(x), 0, 1)));
        EXPECT_SAME(out, okl_transpose(x, 0, 1));
        release_temps();
    }
}
