/* Bad calls get a status and a message that names the cause, and write and allocate nothing. */
#include "spec.h"
#include "support/tensors.h"

/* A good input, and a good output for it that no refused call may touch. */
static okl_tensor x, out, empty;
static int64_t bytes_before, launches_before;

static void set_up(void) {
    x = to_device(counting(OKL_F32, OKL_SHAPE(2, 3)));
    out = to_device(blank(OKL_F32, OKL_SHAPE(2, 3)));
    empty = (okl_tensor)OKL_EMPTY;
    okl_tensor pooled; /* the two above are not the pool's under a checker; okl_close frees it */
    EXPECT_OK(okl_alloc(ctx, &pooled, OKL_U8, OKL_SHAPE(1)));
    bytes_before = okl_stat(ctx, "bytes_in_use");
    launches_before = okl_stat(ctx, "launches");
}

static void expect_nothing_done(void) {
    EXPECT(!empty.data && !empty.rank, "an empty output was changed");
    EXPECT(bytes_before > 0 && okl_stat(ctx, "bytes_in_use") == bytes_before,
           "memory was allocated");
    EXPECT(okl_stat(ctx, "launches") == launches_before, "a kernel was launched");
    EXPECT_UNTOUCHED(out);
}

#define REFUSALS(name)                                                                             \
    static void name(void);                                                                        \
    DEVICE_TEST(name) {                                                                            \
        set_up();                                                                                  \
        name();                                                                                    \
        expect_nothing_done();                                                                     \
    }                                                                                              \
    static void name(void)

REFUSALS(wrong_dtypes) {
    const okl_tensor ints = counting(OKL_I32, OKL_SHAPE(2, 3));
    okl_tensor halves = {.dtype = OKL_F16};
    EXPECT_ERROR(okl_add(ctx, &out, x, ints), OKL_ERROR_DTYPE, "add", "f32", "i32", "cast");
    EXPECT_ERROR(okl_sin(ctx, &empty, ints), OKL_ERROR_DTYPE, "sin", "i32", "f32");
    EXPECT_ERROR(okl_neg(ctx, &out, ints), OKL_ERROR_DTYPE, "neg", "out", "f32", "i32");
    EXPECT_ERROR(okl_neg(ctx, &halves, x), OKL_ERROR_DTYPE, "neg", "f16", "f32");
    EXPECT_ERROR(okl_lt(ctx, &out, x, x), OKL_ERROR_DTYPE, "lt", "bool");
    EXPECT_ERROR(okl_select(ctx, &out, x, x, x), OKL_ERROR_DTYPE, "select", "bool");
    EXPECT_ERROR(okl_cast(ctx, &empty, x), OKL_ERROR_DTYPE, "cast", "dtype");
    okl_tensor unknown = x;
    unknown.dtype = (okl_dtype)99;
    EXPECT_ERROR(okl_neg(ctx, &out, unknown), OKL_ERROR_ARGUMENT, "neg", "okl_dtype");
}

REFUSALS(wrong_shapes) {
    EXPECT_ERROR(okl_add(ctx, &empty, x, blank(OKL_F32, OKL_SHAPE(2, 4))), OKL_ERROR_SHAPE, "add",
                 "[2, 3]", "[2, 4]");
    EXPECT_ERROR(okl_neg(ctx, &out, okl_transpose(x, 0, 1)), OKL_ERROR_SHAPE, "neg", "[2, 3]",
                 "[3, 2]");
    okl_tensor row = okl_slice(out, 0, 0, 1, 1), other = blank(OKL_F32, OKL_SHAPE(1, 2, 3));
    EXPECT_ERROR(okl_neg(ctx, &row, x), OKL_ERROR_SHAPE, "neg", "out", "[1, 3]", "[2, 3]");
    EXPECT_ERROR(okl_sincos(ctx, &out, &other, x), OKL_ERROR_SHAPE, "sincos", "[2, 3]",
                 "[1, 2, 3]");
    EXPECT_ERROR(okl_take(ctx, &out, x, LIST(OKL_I64, 0)), OKL_ERROR_SHAPE, "take", "table", "rank",
                 "subscript");
    EXPECT_ERROR(spec_stencil(ctx, &empty, okl_reshape(x, OKL_SHAPE(6))), OKL_ERROR_SHAPE,
                 "stencil", "subscript");
}

REFUSALS(a_shape_is_never_guessed) {
    empty.dtype = OKL_F32;
    EXPECT_ERROR(okl_fill(ctx, &empty, 1), OKL_ERROR_SHAPE, "fill", "out");
    EXPECT_ERROR(okl_embedding(ctx, &empty, x, LIST(OKL_I64, 0)), OKL_ERROR_SHAPE, "embedding",
                 "out");
}

REFUSALS(bad_views) {
    okl_tensor beyond = x, below = x, deep = x, crooked = blank(OKL_F32, OKL_SHAPE(4, 3));
    beyond.offset = 1;
    below.strides[0] = -3;
    deep.rank = OKL_MAX_RANK + 1;
    crooked = okl_host((char *)crooked.data + 1, OKL_F32, OKL_SHAPE(2, 3));
    EXPECT_ERROR(okl_lerp(ctx, &out, x, beyond, 0), OKL_ERROR_ARGUMENT, "lerp", "b", "24");
    EXPECT_ERROR(okl_swiglu(ctx, &empty, below, x), OKL_ERROR_ARGUMENT, "swiglu", "gate");
    EXPECT_ERROR(okl_neg(ctx, &beyond, x), OKL_ERROR_ARGUMENT, "neg", "out");
    EXPECT_ERROR(okl_neg(ctx, &out, deep), OKL_ERROR_ARGUMENT, "neg", "rank 17");
    EXPECT_ERROR(okl_neg(ctx, &out, crooked), OKL_ERROR_ARGUMENT, "neg", "align");
    EXPECT_ERROR(okl_swiglu(ctx, &out, x, okl_transpose(x, 0, 2)), OKL_ERROR_ARGUMENT, "up",
                 "axis");
    EXPECT_ERROR(okl_neg(ctx, &out, empty), OKL_ERROR_ARGUMENT, "neg", "x");
}

REFUSALS(freed_and_foreign_tensors) {
    okl_tensor gone = OKL_EMPTY, foreign = OKL_EMPTY;
    ASSERT_OK(okl_alloc(ctx, &gone, OKL_F32, OKL_SHAPE(2, 3)));
    okl_tensor view = gone;
    ASSERT_OK(okl_free(&gone));
    EXPECT_ERROR(okl_neg(ctx, &out, view), OKL_ERROR_ARGUMENT, "neg", "freed");
    EXPECT_ERROR(okl_neg(ctx, &view, x), OKL_ERROR_ARGUMENT, "neg", "out", "freed");

    okl_context *other;
    ASSERT_OK(okl_open(&other, "cpu"));
    ASSERT_OK(okl_alloc(other, &foreign, OKL_F32, OKL_SHAPE(2, 3)));
    EXPECT_ERROR(okl_neg(ctx, &out, foreign), OKL_ERROR_ARGUMENT, "neg", "context");
    okl_close(other);
    EXPECT_ERROR(okl_neg(ctx, &out, foreign), OKL_ERROR_ARGUMENT, "neg", "context");
    EXPECT_ERROR(okl_neg(other, &out, x), OKL_ERROR_ARGUMENT, "context");
}

REFUSALS(overlapping_outputs) {
    okl_tensor folded = okl_strided(out, OKL_SHAPE(2, 3), (int64_t[]){2, 1}, 0);
    okl_tensor repeated = okl_strided(out, OKL_SHAPE(2, 3), (int64_t[]){0, 1}, 0);
    okl_tensor mirrored = okl_flip(out, OKL_ALL_AXES);
    EXPECT_ERROR(okl_neg(ctx, &folded, x), OKL_ERROR_ARGUMENT, "neg", "out", "overlap");
    EXPECT_ERROR(okl_neg(ctx, &repeated, x), OKL_ERROR_ARGUMENT, "neg", "out", "overlap");
    EXPECT_ERROR(okl_sincos(ctx, &out, &mirrored, x), OKL_ERROR_ARGUMENT, "sincos", "overlap");
    EXPECT_ERROR(okl_sincos(ctx, &empty, &empty, x), OKL_ERROR_ARGUMENT, "sincos");
}

REFUSALS(a_dtype_is_tied_only_to_operands_that_restrict_it) {
    const okl_tensor ints = LIST(OKL_I32, 0), bytes = LIST(OKL_U8, 0), mask = LIST(OKL_BOOL, 1);
    EXPECT_ERROR(okl_embedding(ctx, &out, x, bytes), OKL_ERROR_DTYPE, "'row'", "must be i64;");
    EXPECT_ERROR(okl_lt(ctx, &out, x, x), OKL_ERROR_DTYPE, "must be bool;");
    EXPECT_ERROR(okl_select(ctx, &out, mask, x, ints), OKL_ERROR_DTYPE, "f32 when 'a' is f32;");
    EXPECT_ERROR(okl_add(ctx, &out, ints, ints), OKL_ERROR_DTYPE, "i32 when 'a' is i32;");
}

REFUSALS(scalars_that_do_not_fit) {
    static const double misfits[] = {0.5, 256, -1, NAN, INFINITY};
    for (int i = 0; i < COUNT(misfits); i++)
        EXPECT_ERROR(okl_add_scalar(ctx, &empty, LIST(OKL_U8, 1), misfits[i]), OKL_ERROR_VALUE,
                     "add_scalar", "u8");
    EXPECT_ERROR(okl_add_scalar(ctx, &empty, LIST(OKL_I64, 1), 0x1p63), OKL_ERROR_VALUE, "i64");
    EXPECT_ERROR(okl_legendre_p(ctx, &out, x, 1000001), OKL_ERROR_VALUE, "legendre_p",
                 "the degree 'n' of 'p' is 1000001");
    const okl_scalar imaginary = okl_scalar_c128(1, 1), untyped = {0};
    EXPECT_ERROR(okl_call(ctx, okl_op_add_scalar(), &out, 1, &x, 1, &imaginary, 1, 0),
                 OKL_ERROR_VALUE, "add_scalar");
    EXPECT_ERROR(okl_call(ctx, okl_op_add_scalar(), &out, 1, &x, 1, &untyped, 1, 0),
                 OKL_ERROR_DTYPE, "add_scalar");
}

REFUSALS(malformed_calls) {
    const okl_op *neg = okl_op_neg();
    okl_op future = *neg;
    future.version++;
    EXPECT_ERROR(okl_neg(NULL, &out, x), OKL_ERROR_ARGUMENT, "context");
    EXPECT_ERROR(okl_neg(ctx, NULL, x), OKL_ERROR_ARGUMENT, "neg");
    EXPECT_ERROR(okl_call(ctx, NULL, &out, 1, &x, 1, NULL, 0, 0), OKL_ERROR_ARGUMENT, "op");
    EXPECT_ERROR(okl_call(ctx, &future, &out, 1, &x, 1, NULL, 0, 0), OKL_ERROR_ARGUMENT, "version");
    EXPECT_ERROR(okl_call(ctx, okl_op_add(), &out, 1, &x, 1, NULL, 0, 0), OKL_ERROR_ARGUMENT, "add",
                 "2");
    EXPECT_ERROR(okl_call(ctx, neg, &out, 1, NULL, 1, NULL, 0, 0), OKL_ERROR_ARGUMENT, "neg");
    EXPECT_ERROR(okl_call(ctx, okl_op_elu(), &out, 1, &x, 1, NULL, 1, 0), OKL_ERROR_ARGUMENT,
                 "elu");
    EXPECT_ERROR(okl_call(ctx, neg, &out, 1, &x, 1, NULL, 0, OKL_AXIS(0)), OKL_ERROR_ARGUMENT,
                 "axes");
}

REFUSALS(no_memory_left) {
    const okl_tensor vast = okl_strided(x, OKL_SHAPE(INT64_C(1) << 50), (int64_t[]){0}, 0);
    okl_tensor second = OKL_EMPTY;
    EXPECT_ERROR(okl_sincos(ctx, &empty, &second, vast), OKL_ERROR_MEMORY, "sincos");
}

REFUSALS(a_condition_on_scalars_is_checked_on_the_host) {
    EXPECT_ERROR(spec_positive_scale(ctx, &out, x, -2), OKL_ERROR_VALUE, "positive_scale", "s > 0");
    EXPECT_ERROR(spec_positive_scale(ctx, &empty, x, NAN), OKL_ERROR_VALUE, "positive_scale");
}
