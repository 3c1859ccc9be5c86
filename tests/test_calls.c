/* The ways to call an op, and the rules for outputs, overlap and host tensors. */
#include "spec.h"
#include "support/tensors.h"

#include <stdlib.h>
#include <string.h>

#define F32(...) LIST(OKL_F32, __VA_ARGS__)

KERNEL_TEST(typed_wrappers_take_exact_scalars) {
    const int64_t big = (INT64_C(1) << 60) + 1, x[] = {big - 1, big, big + 1};
    okl_tensor_bool above = {OKL_EMPTY};
    ASSERT_OK(okl_gt_scalar_i64(ctx, &above, okl_host_i64(x, OKL_SHAPE(3)), big));
    EXPECT_SAME(above.t, LIST(OKL_BOOL, 0, 0, 1));
    EXPECT_OK(okl_free(&above.t));

    okl_tensor_u64 top = okl_as_u64(blank(OKL_U64, OKL_SHAPE(1)));
    ASSERT_OK(okl_fill_u64(ctx, &top, UINT64_MAX));
    EXPECT_VALUES(top.t, UINT64_MAX);

    okl_c64 z[] = {{1, 2}};
    okl_tensor_c64 turned = okl_host_c64(z, OKL_SHAPE(1));
    ASSERT_OK(okl_mul_scalar_c64(ctx, &turned, turned, (okl_c64){0, 1}));
    EXPECT_VALUES(turned.t, -2, 1);
}

KERNEL_TEST(typed_wrappers_give_the_output_its_dtype) {
    okl_tensor_f16 half = {OKL_EMPTY};
    ASSERT_OK(okl_cast_f32_f16(ctx, &half, okl_as_f32(F32(1.5, 65520))));
    EXPECT_SAME(half.t, LIST(OKL_F16, 1.5, INFINITY));
    EXPECT_ERROR(okl_cast_f32_f16(ctx, &half, okl_as_f32(half.t)), OKL_ERROR_ARGUMENT,
                 "okl_as_f32");
    EXPECT_ERROR(okl_cast_f32_f16(ctx, &half, (okl_tensor_f32){half.t}), OKL_ERROR_DTYPE, "f32",
                 "f16");
    EXPECT_OK(okl_free(&half.t));
}

KERNEL_TEST(scalars_of_narrow_floats_keep_f32_precision) {
    okl_tensor x = LIST(OKL_F16, 1);
    ASSERT_OK(okl_sub_scalar(ctx, &x, x, 1 + 0x1p-20));
    EXPECT_VALUES(x, -0x1p-20);
}

TEST(ops_can_be_listed_read_and_registered) {
    const okl_op *axpy = okl_find_op("axpy");
    ck_assert_ptr_eq(axpy, okl_op_axpy());
    ck_assert(axpy->out_count == 1 && axpy->in_count == 2 && axpy->scalar_count == 1);
    ck_assert_str_eq(axpy->params[3], "a");
    ck_assert_ptr_nonnull(strstr(axpy->signature, "axpy(x, y; a)"));
    int count = 0;
    for (const okl_op *op; (op = okl_nth_op(count)); count++)
        ck_assert_ptr_eq(okl_find_op(op->name), op);
    ck_assert(!okl_nth_op(-1) && !okl_find_op("adam") && !okl_find_op("") && !okl_find_op(NULL));

    ASSERT_OK(okl_register_op(spec_op_adam()));
    ck_assert_ptr_eq(okl_find_op("adam"), spec_op_adam());
    ck_assert_ptr_eq(okl_nth_op(count), spec_op_adam());
    okl_op future = *spec_op_awkward();
    future.version++;
    EXPECT_ERROR(okl_register_op(&future), OKL_ERROR_ARGUMENT, "version");
}

KERNEL_TEST(an_empty_output_is_allocated_row_major) {
    okl_tensor out = OKL_EMPTY;
    ASSERT_OK(okl_add(ctx, &out, column_major(counting(OKL_F32, OKL_SHAPE(2, 1, 2))),
                      counting(OKL_F32, OKL_SHAPE(3, 1))));
    EXPECT_SHAPE(out, 2, 3, 2);
    EXPECT(out.context == ctx && out.strides[0] == 6 && out.strides[1] == 2 && out.strides[2] == 1,
           "not a row-major device tensor");
    EXPECT_VALUES(out, 0, 1, 1, 2, 2, 3, 2, 3, 3, 4, 4, 5);
    EXPECT_OK(okl_free(&out));
}

KERNEL_TEST(the_output_joins_the_frame) {
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(2, 2));
    ASSERT_OK(okl_add(ctx, &out, F32(1, 2), F32(10)));
    EXPECT_VALUES(out, 11, 12, 11, 12);
}

KERNEL_TEST(host_inputs_may_be_reused_on_return) {
    const okl_tensor x = noise(OKL_U8, 1, OKL_SHAPE(1 << 22)), kept = to_host(x);
    okl_tensor out = OKL_EMPTY;
    ASSERT_OK(okl_add_scalar(ctx, &out, x, 0));
    memset(x.data, 0, x.bytes);
    EXPECT_MEMORY(okl_reshape(to_host(out), OKL_SHAPE(1 << 22)), kept);
    EXPECT_OK(okl_free(&out));
    release_temps();
}

KERNEL_TEST(inputs_are_read_before_outputs_are_written) {
    enum { N = 300, COUNT = N * N };
    for (int on_device = 0; on_device < 2; on_device++) {
        const okl_tensor before = counting(OKL_F32, OKL_SHAPE(COUNT));
        okl_tensor x = placed(before, on_device), later = okl_slice(x, 0, 1, OKL_END, 1);
        ASSERT_OK(okl_copy(ctx, &later, okl_slice(x, 0, 0, COUNT - 1, 1)));
        EXPECT_SAME(later, okl_slice(before, 0, 0, COUNT - 1, 1));

        x = okl_reshape(placed(before, on_device), OKL_SHAPE(N, N));
        ASSERT_OK(okl_copy(ctx, &x, okl_transpose(x, 0, 1)));
        EXPECT_SAME(x, okl_transpose(okl_reshape(before, OKL_SHAPE(N, N)), 0, 1));

        x = placed(F32(2, 3, 4), on_device);
        ASSERT_OK(okl_add(ctx, &x, x, okl_slice(x, 0, 0, 1, 1)));
        EXPECT_VALUES(x, 4, 5, 6);

        x = placed(F32(1, 2, 3, 4), on_device);
        okl_tensor halves = okl_slice(okl_view_as(x, OKL_F16), 0, 0, 4, 1);
        ASSERT_OK(okl_cast(ctx, &halves, x));
        EXPECT_VALUES(halves, 1, 2, 3, 4);
    }
    release_temps();
}

/* These are on either side of each condition of the short way, in runtime/call/plain.c. */
KERNEL_TEST(small_runs_at_every_distance) {
    enum { N = 4100, ROOM = 3 * N };
    const okl_tensor before = counting(OKL_F32, OKL_SHAPE(ROOM));
    const int distances[] = {-N, 4 - N, -4, -1, 0, 1, 4, N - 4, N};
    for (size_t i = 0; i < sizeof distances / sizeof *distances; i++) {
        const int to = N + distances[i];
        const okl_tensor memory = to_device(before), wanted = to_host(before);
        okl_tensor x = okl_slice(memory, 0, N, N + N, 1), out = okl_slice(memory, 0, to, to + N, 1);
        ASSERT_OK(okl_mul_scalar(ctx, &out, x, -2));
        for (int k = 0; k < N; k++) set_value(&wanted, to + k, -2.0 * (N + k));
        EXPECT_SAME(memory, wanted);
        if (abs(distances[i]) < N)
            EXPECT_ERROR(okl_sincos(ctx, &out, &x, okl_slice(to_device(before), 0, 0, N, 1)),
                         OKL_ERROR_ARGUMENT, "may overlap");
    }
    release_temps();
}

KERNEL_TEST(outputs_may_interleave) {
    for (int on_device = 0; on_device < 2; on_device++) {
        const okl_tensor both = placed(blank(OKL_F32, OKL_SHAPE(2, 4)), on_device);
        okl_tensor even = okl_slice(both, 1, 0, OKL_END, 2),
                   odd = okl_slice(both, 1, 1, OKL_END, 2);
        ASSERT_OK(
            spec_safe_root(ctx, &even, &odd, okl_reshape(F32(1, 9, 16, 25), OKL_SHAPE(2, 2)), 0));
        EXPECT_VALUES(both, 1, 2, 3, 18, 4, 32, 5, 50);
    }
}

/* Arithmetic runs as written, so plain C floats give the same bits. */
KERNEL_TEST(adam_in_place) {
    enum { N = 10007 };
    const float rate = 1e-3f, b1 = 0.9f, b2 = 0.999f, c1 = 0.19f, c2 = 0.002f, eps = 1e-8f;
    const okl_tensor w = uniform(OKL_F32, -1, 1, OKL_SHAPE(N)),
                     g = uniform(OKL_F32, -2, 2, OKL_SHAPE(N));
    const okl_tensor m = uniform(OKL_F32, -3, 3, OKL_SHAPE(N)),
                     v = uniform(OKL_F32, 0, 1, OKL_SHAPE(N));
    okl_tensor w1 = to_device(w), m1 = to_host(m), v1 = to_device(v);
    ASSERT_OK(spec_adam(ctx, &w1, &m1, &v1, w1, g, m1, v1, rate, b1, b2, c1, c2, eps));
    for (int i = 0; i < N; i++) {
        float *wi = element(&w, i), *gi = element(&g, i), *mi = element(&m, i),
              *vi = element(&v, i);
        *mi = b1 * *mi + (1 - b1) * *gi;
        *vi = b2 * *vi + (1 - b2) * *gi * *gi;
        *wi -= rate * (*mi / c1) / (sqrtf(*vi / c2) + eps);
    }
    EXPECT_SAME(w1, w);
    EXPECT_SAME(m1, m);
    EXPECT_SAME(v1, v);
}

KERNEL_TEST(operands_of_several_dtypes) {
    const okl_tensor pixels = noise(OKL_U8, 1, OKL_SHAPE(41, 45, 3));
    const okl_tensor mean = okl_reshape(F32(120, 110.5, 100), OKL_SHAPE(3, 1, 1));
    const okl_tensor planes = okl_permute(pixels, OKL_SHAPE(2, 0, 1));
    okl_tensor out = {.dtype = OKL_F16};
    ASSERT_OK(spec_normalize(ctx, &out, planes, mean, F32(0.375)));
    const okl_tensor wanted = blank(OKL_F16, 3, planes.shape);
    for (int i = 0; i < count_of(&wanted); i++)
        set_value(&wanted, i, (value_at(&planes, i) - value_at(&mean, i / (41 * 45))) * 0.375);
    EXPECT_SAME(out, wanted);
    EXPECT_OK(okl_free(&out));
}

KERNEL_TEST(only_written_conversions_round) {
    okl_tensor inlined = LIST(OKL_F16, 9), converted = LIST(OKL_F16, 9);
    ASSERT_OK(spec_rounding(ctx, &inlined, &converted, LIST(OKL_F16, 2048), LIST(OKL_F16, 0.5)));
    EXPECT_VALUES(inlined, 0.5);
    EXPECT_VALUES(converted, 0);
}

KERNEL_TEST(awkward_names) {
    okl_tensor out = F32(0);
    ASSERT_OK(spec_awkward(ctx, &out, F32(9), F32(8), F32(7), F32(6), F32(5), 4, 3, 2, 1));
    EXPECT_VALUES(out, 9 + 16 + 28 + 48 + 80 + 128 + 192 + 256 + 256);
}

KERNEL_TEST(sixteen_tensors_and_scalars_at_rank_16) {
    const int64_t shape[OKL_MAX_RANK] = {2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2};
    okl_tensor ins[15], out = blank(OKL_I32, OKL_MAX_RANK, shape), wanted = to_host(out);
    okl_scalar scalars[16];
    for (int i = 0; i < 16; i++) scalars[i] = okl_scalar_i64(i + 1);
    for (int i = 0; i < 15; i++)
        ins[i] = okl_transpose(okl_flip(noise(OKL_I32, i, OKL_MAX_RANK, shape), OKL_AXIS(i)), i,
                               i % 2 ? 15 : 0);
    for (int64_t at = 0; at < count_of(&out); at++) {
        uint32_t sum = 16;
        for (int i = 0; i < 15; i++) sum += (i + 1) * *(uint32_t *)element(&ins[i], at);
        ((uint32_t *)wanted.data)[at] = sum;
    }
    for (int i = 0; i < 15; i += 2) ins[i] = to_device(ins[i]);
    ASSERT_OK(okl_call(ctx, spec_op_widest(), &out, 1, ins, 15, scalars, 16, 0));
    EXPECT_SAME(out, wanted);
    release_temps();
}
