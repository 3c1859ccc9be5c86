/* The catalogue's ops with named indices: windows, products, packed weights, sparse rows, gathers,
 * scatters and losses.
 * OPKILN_TEST_OPS="bincount histogram" leaves the others out of the sweep. */
#include <opkiln/opkiln.h>

#include "support/reference_gradients.h"

#include <opkiln/code.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Against the references */

typedef enum { ROW_MAJOR, CHANNELS_LAST, SPACED, ON_HOST, LAYOUTS } layout;

/* The same values in another layout. A matrix with its channels last is column-major; a spaced
 * tensor starts off any alignment, runs backwards, and has gaps. */
static okl_tensor arranged(okl_tensor t, layout how) {
    int64_t strides[OKL_MAX_RANK], count = 1;
    for (int n = 0; n < t.rank; n++) {
        static const int last_first[][4] = {{0}, {0, 1}, {1, 2, 0}, {1, 3, 2, 0}};
        const int d = how == CHANNELS_LAST ? last_first[t.rank - 1][n] : t.rank - 1 - n;
        strides[d] = count;
        count *= t.shape[d] + (how == SPACED || !t.shape[d]);
    }
    const int64_t offset = how == SPACED;
    okl_tensor view =
        okl_strided(blank(t.dtype, OKL_SHAPE(count + offset)), t.rank, t.shape, strides, offset);
    if (how == SPACED) view = okl_flip(view, OKL_AXIS(0));
    for (int64_t i = 0; i < count_of(&t); i++)
        memcpy(element(&view, i), element(&t, i), size_of(t.dtype));
    return placed(view, how != ON_HOST);
}

/* Some value within the slack must round to what was got. */
static bool is_near(okl_dtype dtype, real got, real wanted, const index_answer *answer, real lost) {
    if (among(dtype, INTS)) return got == wrap_to(dtype, (integer)wanted);
    if (dtype == OKL_BOOL) return got == wanted;
    const real usual = answer->ulps ? answer->ulps * ulp(compute_of(dtype), answer->size) : 0;
    const real slack = lost ? lost * answer->size : usual;
    const real low = round_to(dtype, wanted - slack), high = round_to(dtype, wanted + slack);
    return isnan(got) ? isnan(low) || isnan(high) : got >= low && got <= high;
}

static void judge(const index_problem *p, okl_tensor out) {
    if (!expect_shape(__FILE__, __LINE__, out, p->out.rank, p->out.shape)) return;
    out = to_host(out);
    const okl_dtype part = part_of(out.dtype);
    const real lost = strncmp(okl_device_name(ctx), "cuda", 4) ? 0 : p->lost_on_cuda;
    for (int64_t i = 0; i < count_of(&out); i++) {
        const index_answer *answer = &p->answers[i];
        const number got = load(out.dtype, element(&out, i)), wanted = answer->value;
        if (!EXPECT(is_near(part, got.re, wanted.re, answer, lost) &&
                        (part == out.dtype || is_near(part, got.im, wanted.im, answer, lost)),
                    "element %" PRId64 ": got %.17Lg%+Lgi, wanted %.17Lg%+Lgi", i, got.re, got.im,
                    wanted.re, wanted.im))
            return;
        memset(element(&out, i), GUARD, size_of(out.dtype));
    }
    EXPECT_UNTOUCHED(out);
}

static okl_status call(const okl_op *op, const index_problem *p, layout how, okl_tensor *out) {
    okl_tensor ins[COUNT(p->ins)];
    okl_scalar scalars[COUNT(p->scalars)];
    for (int i = 0; i < op->in_count; i++) ins[i] = arranged(p->ins[i], how);
    for (int i = 0; i < op->scalar_count; i++) scalars[i] = okl_scalar_f64((double)p->scalars[i]);
    return okl_call(ctx, op, out, 1, ins, op->in_count, scalars, op->scalar_count, 0);
}

static void try_problem(const index_reference *reference, okl_dtype dtype, int size, int turn) {
    const layout how = (layout)(turn % LAYOUTS);
    const okl_dtype index_dtype = (turn + turn / LAYOUTS) % 2 ? OKL_I32 : OKL_I64;
    doing("%s %s, %s indices, size %d, layout %d", reference->name, okl_dtype_name(dtype),
          okl_dtype_name(index_dtype), size, how);
    const okl_op *op = okl_find_op(reference->name);
    const index_problem p = pose_index_problem(reference, dtype, index_dtype, size);
    okl_tensor out = arranged(p.out, how), fresh = OKL_EMPTY;
    if (EXPECT_OK(call(op, &p, how, &out))) judge(&p, out);
    if (how == ROW_MAJOR && reference->needs_output) {
        EXPECT_ERROR(call(op, &p, how, &fresh), OKL_ERROR_SHAPE, op->params[0]);
    } else if (how == ROW_MAJOR && EXPECT_OK(call(op, &p, how, &fresh))) {
        expect_shape(__FILE__, __LINE__, fresh, out.rank, out.shape);
        EXPECT_SAME(fresh, out);
        okl_free(&fresh);
    }
    release_temps();
}

static okl_dtype nth_of(unsigned types, int n) {
    for (n %= __builtin_popcount(types); n > 0; n--) types &= types - 1;
    return (okl_dtype)__builtin_ctz(types);
}

/* Where kernels are compiled, an item is one call. Elsewhere it is a dtype: its small sizes in each
 * layout, and its large ones in one. */
SWEEP(match_references, index_reference_count *(sampling() ? INDEX_SIZES : OKL_C128)) {
    const index_reference *reference = &index_references[item % index_reference_count];
    const int n = item / index_reference_count, turn = n + item % index_reference_count;
    const okl_dtype dtype = nth_of(reference->types, sampling() ? 5 * turn : n);
    const char *chosen = getenv("OPKILN_TEST_OPS");
    if (chosen && !strstr(chosen, reference->name)) SKIP("not in OPKILN_TEST_OPS");
    if (!supported(dtype)) SKIP("the device has no fp64");
    if (strstr(reference->name, "quantize") && !okl_stat(ctx, "exact_division"))
        SKIP("the device's division is not exact");
    const int sizes = is_simulated() ? SMALL_SIZES : INDEX_SIZES;
    if (sampling()) {
        try_problem(reference, dtype, n % sizes, turn);
        return;
    }
    /* Items past the op's last dtype come round to its first, in other layouts. */
    const bool again = n >= __builtin_popcount(reference->types);
    for (int size = 0; size < (again && !full ? SMALL_SIZES : sizes); size++)
        for (int i = 0; i < (size < SMALL_SIZES && !again ? LAYOUTS : 1); i++)
            try_problem(reference, dtype, size, turn + (size + n / 2) * (LAYOUTS + 1) + i);
}

TEST(every_op_has_a_reference) {
    const okl_op *op;
    for (int n = 0; (op = okl_nth_op(n)); n++) {
        const index_reference *reference = find_index_reference(op->name);
        if (op == okl_op_compress()) continue;       /* it has two outputs; see scan_cases */
        if (op == okl_op_attention_grad()) continue; /* it has a suite */
        if (find_gradient_reference(op->name)) continue;
        if (!op->forms->code->nest || !EXPECT(reference, "%s has no reference", op->name)) continue;
        int x = op->out_count;
        while (op->forms->code->takes_i32 >> x & 1 && op->forms[1].dtypes[x] == OKL_I64) x++;
        unsigned types = 0;
        for (int i = 0; i < op->form_count; i++) types |= ONLY(op->forms[i].dtypes[x]);
        EXPECT(types == reference->types, "%s has other dtypes than its reference", op->name);
    }
}

/* Known values */

static okl_tensor shaped(okl_tensor t, int rank, const int64_t *shape) {
    return okl_reshape(t, rank, shape);
}

static okl_tensor filled(okl_dtype dtype, real value, int rank, const int64_t *shape) {
    return uniform(dtype, value, value, rank, shape);
}

KERNEL_TEST(a_window_meets_the_border) {
    static const okl_dtype dtypes[] = {OKL_F32, OKL_I8};
    for (int i = 0; i < COUNT(dtypes); i++) {
        okl_tensor out = blank(dtypes[i], OKL_SHAPE(1, 2, 3, 4));
        EXPECT_OK(okl_max_pool2d(ctx, &out, filled(dtypes[i], -5, OKL_SHAPE(1, 2, 5, 7)), 3, 2, 1));
        EXPECT_SAME(out, filled(dtypes[i], -5, 4, out.shape));
    }
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(1, 1, 2, 2));
    EXPECT_OK(okl_avg_pool2d(ctx, &out, filled(OKL_F32, 4, OKL_SHAPE(1, 1, 3, 3)), 2, 2, 1));
    EXPECT_VALUES(out, 1, 2, 2, 4);
    release_temps();
}

KERNEL_TEST(pixels_lie_at_the_centres_of_their_cells) {
    okl_tensor wide = blank(OKL_F32, OKL_SHAPE(1, 1, 1, 4));
    EXPECT_OK(okl_resize_bilinear(ctx, &wide, shaped(LIST(OKL_F32, 0, 8), OKL_SHAPE(1, 1, 1, 2))));
    EXPECT_VALUES(wide, 0, 2, 6, 8);
    okl_tensor narrow = blank(OKL_F32, OKL_SHAPE(1, 1, 1, 2));
    EXPECT_OK(okl_resize_bilinear(ctx, &narrow, wide));
    EXPECT_VALUES(narrow, 1, 7);
    release_temps();
}

KERNEL_TEST(bad_row_pointers_read_nothing) {
    for (okl_dtype dtype = OKL_I32; dtype <= OKL_I64; dtype++) {
        const okl_tensor col = LIST(dtype, 0, 1, 2), a = LIST(OKL_F32, 1, 2, 4);
        const okl_tensor x = filled(OKL_F32, 1, OKL_SHAPE(3, 2));
        const okl_tensor ptrs[] = {LIST(dtype, 0, INT32_MAX, 1, -5),
                                   LIST(dtype, lowest(dtype), highest(dtype), lowest(dtype), 0)};
        for (int i = 0; i < COUNT(ptrs); i++) {
            okl_tensor y = blank(OKL_F32, OKL_SHAPE(3)), z = blank(OKL_F32, OKL_SHAPE(3, 2));
            EXPECT_OK(okl_csr_matvec(ctx, &y, ptrs[i], col, a, LIST(OKL_F32, 1, 1, 1)));
            EXPECT_VALUES(y, 7, 0, 0);
            EXPECT_OK(okl_csr_matmul(ctx, &z, ptrs[i], col, a, x));
            EXPECT_VALUES(z, 7, 7, 0, 0, 0, 0);
        }
    }
    release_temps();
}

KERNEL_TEST(nan_and_edges_in_bins) {
    okl_tensor counts = LIST(OKL_I64, 0, 0, 0, 0, 0);
    EXPECT_OK(okl_histogram(ctx, &counts, LIST(OKL_F32, NAN, -1, 9, 10), -1, 9));
    EXPECT_VALUES(counts, 1, 0, 0, 0, 1);
    EXPECT_OK(okl_histogram(ctx, &counts, LIST(OKL_F32, INFINITY, -INFINITY, 1, 3), -1, 9));
    EXPECT_VALUES(counts, 1, 1, 1, 0, 1);
    release_temps();
}

KERNEL_TEST(a_scattered_sum_does_not_stall) {
    okl_tensor table = filled(OKL_BF16, 0, OKL_SHAPE(2, 1));
    EXPECT_OK(okl_index_add(ctx, &table, filled(OKL_BF16, 1, OKL_SHAPE(1000, 1)),
                            filled(OKL_I64, 0, OKL_SHAPE(1000))));
    EXPECT_VALUES(table, 1000, 0);
    release_temps();
}

KERNEL_TEST(an_element_that_is_put_twice_holds_one_value_whole) {
    enum { WRITES = 300 };
    okl_tensor table = blank(OKL_C64, OKL_SHAPE(1, 1));
    const okl_tensor x = blank(OKL_C64, OKL_SHAPE(WRITES, 1));
    for (int i = 0; i < WRITES; i++) store(OKL_C64, element(&x, i), (number){i + 1, -i - 1});
    EXPECT_OK(okl_index_put(ctx, &table, x, filled(OKL_I32, 0, OKL_SHAPE(WRITES))));
    const number held = load(OKL_C64, table.data);
    EXPECT(held.re >= 1 && held.re <= WRITES && held.im == -held.re, "%Lg%+Lgi", held.re, held.im);
    release_temps();
}

KERNEL_TEST(losses_at_the_ends_of_the_range) {
    static const real rows[][4] = {/* two logits, the target, and the loss */
                                   {0, -20, 0, 2.06115362e-9},
                                   {1000, 980, 0, 2.06115362e-9},
                                   {0, -20, 1, 20},
                                   {3e38, 3e38, 1, M_LN2},
                                   {3e38, -3e38, 0, 0},
                                   {3e38, -3e38, 1, INFINITY},
                                   {5, -INFINITY, 0, 0},
                                   {5, -INFINITY, 1, INFINITY},
                                   {5, INFINITY, 1, NAN},
                                   {-INFINITY, -INFINITY, 0, NAN},
                                   {5, NAN, 0, NAN},
                                   {NAN, INFINITY, -100, 0},
                                   {1, 2, 2, NAN}};
    const okl_tensor x = blank(OKL_F32, OKL_SHAPE(COUNT(rows), 2));
    const okl_tensor target = blank(OKL_I64, OKL_SHAPE(COUNT(rows)));
    for (int i = 0; i < 2 * COUNT(rows); i++) set_value(&x, i, rows[i / 2][i % 2]);
    for (int i = 0; i < COUNT(rows); i++) set_value(&target, i, rows[i][2]);
    okl_tensor loss = blank(OKL_F32, OKL_SHAPE(COUNT(rows)));
    EXPECT_OK(okl_cross_entropy(ctx, &loss, x, target));
    for (int i = 0; i < COUNT(rows); i++) {
        const real got = value_at(&loss, i), wanted = rows[i][3];
        EXPECT(same_real(got, wanted) || fabsl(got / wanted - 1) < 1e-6L, "row %d: got %Lg", i,
               got);
    }
    release_temps();
}

KERNEL_TEST(a_block_of_zeros_has_a_scale_and_a_product_of_0) {
    const okl_tensor zeros = filled(OKL_F32, 0, OKL_SHAPE(1, 32));
    const okl_tensor x = filled(OKL_F32, 3, OKL_SHAPE(1, 32));
    okl_tensor q4 = blank(OKL_U8, OKL_SHAPE(1, 1, 18)), q8 = blank(OKL_U8, OKL_SHAPE(1, 1, 34));
    okl_tensor y = blank(OKL_F32, OKL_SHAPE(1, 1)), z = blank(OKL_F32, OKL_SHAPE(1, 1));
    EXPECT_OK(okl_quantize_q4_0(ctx, &q4, zeros));
    EXPECT_OK(okl_quantize_q8_0(ctx, &q8, zeros));
    EXPECT_OK(okl_linear_q4_0(ctx, &y, x, q4));
    EXPECT_OK(okl_linear_q8_0(ctx, &z, x, q8));
    EXPECT(load(OKL_F16, q4.data).re == 0 && load(OKL_F16, q8.data).re == 0, "the scales");
    EXPECT(value_at(&y, 0) == 0 && value_at(&z, 0) == 0, "the products");
    release_temps();
}

KERNEL_TEST(both_functions_named_matmul_i8_keep_their_meaning) {
    const okl_tensor a = filled(OKL_I8, 100, OKL_SHAPE(1, 1));
    okl_tensor_i8 narrow = {blank(OKL_I8, OKL_SHAPE(1, 1))};
    okl_tensor wide = blank(OKL_I32, OKL_SHAPE(1, 1));
    EXPECT_OK(okl_matmul_i8(ctx, &narrow, okl_as_i8(a), okl_as_i8(a)));
    EXPECT_VALUES(narrow.t, 16);
    EXPECT_OK(okl_matmul_i8_untyped(ctx, &wide, a, a));
    EXPECT_VALUES(wide, 10000);
    release_temps();
}

/* Bad calls */

DEVICE_TEST(packed_tensors_that_do_not_fit_are_refused_with_both_shapes) {
    const okl_tensor x = blank(OKL_BF16, OKL_SHAPE(3, 64)), i = LIST(OKL_I64, 0);
    const okl_tensor w = blank(OKL_U8, OKL_SHAPE(5, 2, 18)), odd = okl_slice(x, 1, 0, 63, 1);
    okl_tensor out = blank(OKL_BF16, OKL_SHAPE(3, 5)), fresh = OKL_EMPTY;
    EXPECT_ERROR(okl_linear_q8_0(ctx, &out, x, w), OKL_ERROR_VALUE, "== 34", "[3, 64]",
                 "[5, 2, 18]");
    EXPECT_ERROR(okl_linear_q4_0(ctx, &out, odd, w), OKL_ERROR_VALUE, "[3, 63]", "[5, 2, 18]");
    EXPECT_ERROR(okl_linear_q4_0(ctx, &out, x, okl_slice(w, 1, 0, 1, 1)), OKL_ERROR_VALUE,
                 "[3, 64]", "[5, 1, 18]");
    EXPECT_ERROR(okl_linear_q4_k(ctx, &out, x, w), OKL_ERROR_VALUE, "== 144");
    EXPECT_ERROR(okl_linear_q6_k(ctx, &out, x, w), OKL_ERROR_VALUE, "== 210");
    EXPECT_ERROR(okl_linear_mxfp4(ctx, &out, x, w), OKL_ERROR_VALUE, "== 17");
    EXPECT_ERROR(okl_linear_q4_0(ctx, &out, x, shaped(w, OKL_SHAPE(5, 36))), OKL_ERROR_SHAPE,
                 "[5, 36]", "3 subscripts", "[3, 64]");
    EXPECT_ERROR(okl_q8_0(ctx, &fresh, w, i, i), OKL_ERROR_VALUE, "== 34", "[5, 2, 18]");
    EXPECT_ERROR(okl_quantize_q4_0(ctx, &fresh, odd), OKL_ERROR_VALUE, "% 32", "[3, 63]");
    EXPECT_ERROR(okl_quantize_q8_0(ctx, (okl_tensor[]){w}, x), OKL_ERROR_SHAPE, "[5, 2, 18]");
    EXPECT(!fresh.data, "an output was allocated");
    EXPECT_UNTOUCHED(out);
    release_temps();
}

DEVICE_TEST(bad_products_are_refused) {
    const okl_tensor x = blank(OKL_F32, OKL_SHAPE(1, 2, 4, 6)), one = LIST(OKL_F32, 1);
    const okl_tensor w = blank(OKL_F32, OKL_SHAPE(3, 2, 5, 5));
    const okl_tensor a = blank(OKL_F8E4M3, OKL_SHAPE(2, 3)), b = blank(OKL_F8E4M3, OKL_SHAPE(3, 4));
    const okl_tensor three = blank(OKL_F32, OKL_SHAPE(3, 1));
    okl_tensor out = OKL_EMPTY;
    EXPECT_ERROR(okl_conv2d(ctx, &out, x, w, 0, 1), OKL_ERROR_VALUE, "stride >= 1");
    EXPECT_ERROR(okl_conv2d(ctx, &out, x, w, 1, -1), OKL_ERROR_VALUE, "pad >= 0");
    EXPECT_ERROR(okl_conv2d(ctx, &out, x, w, 2, 0), OKL_ERROR_VALUE, "shape(w, 2) <=");
    EXPECT_ERROR(okl_conv2d(ctx, &out, x, okl_slice(w, 1, 0, 1, 1), 1, 1), OKL_ERROR_SHAPE,
                 "[1, 2, 4, 6]", "[3, 1, 5, 5]");
    EXPECT_ERROR(okl_matmul_fp8(ctx, &out, a, a, one, one), OKL_ERROR_SHAPE, "'a'", "'b'");
    EXPECT_ERROR(okl_matmul_fp8(ctx, &out, a, b, three, one), OKL_ERROR_VALUE, "[3, 1]", "[2, 3]");
    EXPECT_ERROR(okl_matmul_fp8(ctx, &out, a, b, one, three), OKL_ERROR_VALUE, "b_scale");
    EXPECT_ERROR(okl_matmul_fp8(ctx, &out, a, b, one, okl_transpose(three, 0, 1)), OKL_ERROR_VALUE,
                 "[1, 3]", "[3, 4]");
    EXPECT_ERROR(okl_matmul_fp8(ctx, &out, a, b, LIST(OKL_F32, 1, 1), one), OKL_ERROR_SHAPE,
                 "'a_scale'", "rank 1");
    EXPECT(!out.data, "an output was allocated");
    release_temps();
}

DEVICE_TEST(bad_windows_are_refused) {
    const okl_tensor x = blank(OKL_F32, OKL_SHAPE(1, 2, 4, 6));
    const okl_tensor w = blank(OKL_F32, OKL_SHAPE(2, 1, 3, 3));
    okl_tensor out = OKL_EMPTY;
    EXPECT_ERROR(okl_depthwise_conv2d(ctx, &out, x, w, 0, 1), OKL_ERROR_VALUE, "stride >= 1");
    EXPECT_ERROR(okl_depthwise_conv2d(ctx, &out, x, w, 1, -1), OKL_ERROR_VALUE, "pad >= 0");
    EXPECT_ERROR(okl_depthwise_conv2d(ctx, &out, x, w, 1, INT64_MAX), OKL_ERROR_VALUE, "pad");
    EXPECT_ERROR(okl_depthwise_conv2d(ctx, &out, okl_slice(x, 2, 0, 2, 1), w, 2, 0),
                 OKL_ERROR_VALUE, "shape(w, 2) <=", "[1, 2, 2, 6]");
    EXPECT_ERROR(okl_depthwise_conv2d(ctx, &out, x, blank(OKL_F32, OKL_SHAPE(2, 2, 3, 3)), 1, 1),
                 OKL_ERROR_VALUE, "shape(w, 1) == 1");
    EXPECT_ERROR(okl_depthwise_conv2d(ctx, &out, x, okl_slice(w, 0, 0, 1, 1), 1, 1),
                 OKL_ERROR_SHAPE, "'x'", "'w'");
    for (int i = 0; i < 2; i++) {
        okl_status (*const pool)(okl_context *, okl_tensor *, okl_tensor, int64_t, int64_t,
                                 int64_t) = i ? okl_max_pool2d : okl_avg_pool2d;
        EXPECT_ERROR(pool(ctx, &out, x, 0, 1, 0), OKL_ERROR_VALUE, "size >= 1");
        EXPECT_ERROR(pool(ctx, &out, x, 2, 0, 0), OKL_ERROR_VALUE, "stride >= 1");
        EXPECT_ERROR(pool(ctx, &out, x, 2, 1, -1), OKL_ERROR_VALUE, "pad >= 0");
        EXPECT_ERROR(pool(ctx, &out, x, 3, 1, 2), OKL_ERROR_VALUE, "pad <= size / 2");
        EXPECT_ERROR(pool(ctx, &out, x, 5, 2, 0), OKL_ERROR_VALUE, "shape(x, 2) >=");
        EXPECT_ERROR(pool(ctx, &out, okl_slice(x, 3, 0, 0, 1), 2, 1, 1), OKL_ERROR_VALUE,
                     "shape(x, 3) >=");
        EXPECT_ERROR(pool(ctx, &out, shaped(x, OKL_SHAPE(2, 4, 6)), 2, 2, 0), OKL_ERROR_SHAPE,
                     "'x'", "rank 3");
    }
    EXPECT(!out.data, "an output was allocated");
    out = blank(OKL_F32, OKL_SHAPE(1, 2, 2, 2));
    EXPECT_ERROR(okl_max_pool2d(ctx, &out, x, 2, 2, 0), OKL_ERROR_SHAPE, "'out'");
    EXPECT_ERROR(okl_resize_bilinear(ctx, &out, okl_slice(x, 2, 0, 0, 1)), OKL_ERROR_VALUE,
                 "shape(x, 2) >= 1");
    EXPECT_ERROR(okl_resize_bilinear(ctx, &out, okl_slice(x, 1, 0, 1, 1)), OKL_ERROR_SHAPE,
                 "'out'");
    EXPECT_UNTOUCHED(out);
    release_temps();
}

DEVICE_TEST(bad_rows_and_bins_are_refused) {
    const okl_tensor i = LIST(OKL_I64, 0, 1, 2), v = LIST(OKL_F32, 1, 2, 3);
    const okl_tensor x = blank(OKL_F32, OKL_SHAPE(3, 4)), two = okl_slice(i, 0, 0, 2, 1);
    okl_tensor out = OKL_EMPTY, table = blank(OKL_F32, OKL_SHAPE(5, 2));
    okl_tensor counts = blank(OKL_I64, OKL_SHAPE(4)), none = okl_slice(counts, 0, 0, 0, 1);
    EXPECT_ERROR(okl_csr_matvec(ctx, &out, none, i, v, v), OKL_ERROR_VALUE, "len(ptr) >= 1");
    EXPECT_ERROR(okl_csr_matvec(ctx, &out, i, two, v, v), OKL_ERROR_VALUE, "len(col) == len(a)");
    EXPECT_ERROR(okl_csr_matmul(ctx, &out, i, two, v, x), OKL_ERROR_VALUE, "len(col) == len(a)");
    EXPECT_ERROR(okl_csr_matvec(ctx, &out, LIST(OKL_U32, 0, 3), i, v, v), OKL_ERROR_DTYPE, "'ptr'");
    EXPECT_ERROR(okl_cross_entropy(ctx, &out, x, two), OKL_ERROR_SHAPE, "'x'", "'target'");
    EXPECT_ERROR(okl_take_along(ctx, &out, x, shaped(i, OKL_SHAPE(1, 3))), OKL_ERROR_SHAPE, "'x'",
                 "'i'");
    EXPECT_ERROR(okl_index_add(ctx, &table, x, i), OKL_ERROR_SHAPE, "'table'");
    EXPECT_ERROR(okl_index_put(ctx, &table, okl_slice(x, 1, 0, 2, 1), two), OKL_ERROR_SHAPE, "'x'",
                 "'row'");
    EXPECT_ERROR(okl_bincount(ctx, &counts, v), OKL_ERROR_DTYPE, "'x'");
    EXPECT_ERROR(okl_histogram(ctx, &none, v, 0, 1), OKL_ERROR_VALUE, "len(counts) >= 1");
    EXPECT_ERROR(okl_histogram(ctx, &counts, v, 1, 1), OKL_ERROR_VALUE, "lo < hi");
    EXPECT_ERROR(okl_histogram(ctx, &counts, v, NAN, 1), OKL_ERROR_VALUE, "lo < hi");
    EXPECT_ERROR(okl_histogram(ctx, &counts, v, 0, INFINITY), OKL_ERROR_VALUE, "isnormal");
    EXPECT(!out.data, "an output was allocated");
    EXPECT_UNTOUCHED(table);
    EXPECT_UNTOUCHED(counts);
    release_temps();
}
