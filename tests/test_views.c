/* Views, and the checks of tensor descriptors. */
#include "device/tensor.h"
#include "harness.h"

static _Alignas(16) float memory[4096];

#define BLOCK(...) okl_host(memory, OKL_F32, OKL_SHAPE(__VA_ARGS__))

static okl_status check(okl_tensor t) {
    okl_extent extent;
    return okl__check_tensor(NULL, &t, &extent);
}

#define EXPECT_FAULT(view, text) EXPECT_ERROR(check(view), OKL_ERROR_ARGUMENT, text)

static int64_t count_of(okl_tensor t) {
    int64_t count = 1;
    for (int i = 0; i < t.rank; i++) count *= t.shape[i];
    return count;
}

/* The offset of the element that is `index` in row-major order. */
static int64_t offset_of(okl_tensor t, int64_t index) {
    int64_t offset = t.offset;
    for (int i = t.rank - 1; i >= 0; index /= t.shape[i--])
        offset += index % t.shape[i] * t.strides[i];
    return offset;
}

static bool visits(okl_tensor t, int count, const int64_t *offsets) {
    bool same = check(t) == OKL_OK && count_of(t) == count;
    for (int i = 0; same && i < count; i++) same = offset_of(t, i) == offsets[i];
    return same;
}

#define VISITS(view, ...) ck_assert(visits(view, OKL_SHAPE(__VA_ARGS__)))

TEST(views_visit_the_right_elements) {
    VISITS(BLOCK(2, 3), 0, 1, 2, 3, 4, 5);
    VISITS(okl_host(memory, OKL_F32, 0, NULL), 0);
    VISITS(okl_transpose(BLOCK(2, 3), 0, -1), 0, 3, 1, 4, 2, 5);
    VISITS(okl_permute(BLOCK(2, 2, 2), OKL_SHAPE(-1, 0, 1)), 0, 2, 4, 6, 1, 3, 5, 7);
    VISITS(okl_slice(BLOCK(2, 5), 1, 1, OKL_END, 2), 1, 3, 6, 8);
    VISITS(okl_slice(BLOCK(2, 5), -1, 4, 5, INT64_MAX), 4, 9);
    VISITS(okl_slice(BLOCK(5), 0, -2, OKL_END, 1), 3, 4);
    VISITS(okl_slice(BLOCK(2, 5), 1, -5, -1, 3), 0, 3, 5, 8);
    VISITS(okl_index(BLOCK(2, 3), 0, 1), 3, 4, 5);
    VISITS(okl_index(okl_flip(BLOCK(2, 3), OKL_AXIS(1)), -1, -1), 0, 3);
    VISITS(okl_unsqueeze(okl_transpose(BLOCK(2, 2), 0, 1), 1), 0, 2, 1, 3);
    VISITS(okl_flip(BLOCK(2, 3), OKL_AXIS(-1)), 2, 1, 0, 5, 4, 3);
    VISITS(okl_flip(BLOCK(2, 3), OKL_ALL_AXES), 5, 4, 3, 2, 1, 0);
    VISITS(okl_flip(okl_host(memory, OKL_F32, 0, NULL), OKL_ALL_AXES), 0);
    VISITS(okl_strided(okl_slice(BLOCK(5), 0, 3, 4, 1), OKL_SHAPE(3), (int64_t[]){-2}, 4), 4, 2, 0);
    VISITS(okl_broadcast_in_dim(BLOCK(2), OKL_SHAPE(2, 3), (int64_t[]){0}), 0, 0, 0, 1, 1, 1);
    VISITS(okl_broadcast_in_dim(BLOCK(2, 1), OKL_SHAPE(2, 2), (int64_t[]){-1, 0}), 0, 1, 0, 1);
    VISITS(okl_reshape(okl_flip(BLOCK(6), OKL_AXIS(0)), OKL_SHAPE(-1, 2)), 5, 4, 3, 2, 1, 0);
    VISITS(okl_view_as(okl_slice(BLOCK(2, 4), 1, 2, 4, 1), OKL_C64), 1, 3);
    VISITS(okl_view_as(okl_slice(BLOCK(2, 2), 1, 1, 2, 1), OKL_U16), 2, 3, 6, 7);
    VISITS(okl_view_as(okl_flip(BLOCK(2), OKL_ALL_AXES), OKL_I32), 1, 0);
}

TEST(axes_come_and_go) {
    ck_assert(okl__has_shape((okl_tensor[]){okl_index(BLOCK(2, 3, 4), 1, 2)}, OKL_SHAPE(2, 4)));
    ck_assert_int_eq(okl_index(BLOCK(3), 0, -3).rank, 0);
    const okl_tensor wanted[] = {BLOCK(1, 2, 3), BLOCK(2, 1, 3), BLOCK(2, 3, 1)};
    for (int axis = -3; axis < 3; axis++) {
        const okl_tensor got = okl_unsqueeze(BLOCK(2, 3), axis), *its = &wanted[(axis + 3) % 3];
        ck_assert(okl__has_shape(&got, 3, its->shape));
        ck_assert_mem_eq(got.strides, its->strides, 3 * sizeof *got.strides);
    }
}

TEST(empty_views_are_sound) {
    EXPECT_OK(check(okl_host(NULL, OKL_F32, OKL_SHAPE(0, 3))));
    const okl_tensor none = okl_slice(BLOCK(2, 3), 1, 3, 3, 1);
    ck_assert_int_eq(none.shape[1], 0);
    EXPECT_OK(check(okl_flip(none, OKL_ALL_AXES)));
    EXPECT_OK(check(okl_reshape(none, OKL_SHAPE(5, 0, 7))));
    ck_assert_int_eq(okl_reshape(none, OKL_SHAPE(-1, 4)).shape[0], 0);
    EXPECT_FAULT(okl_reshape(none, OKL_SHAPE(-1, 0)), "any size");
}

TEST(bad_views_name_their_cause) {
    const okl_tensor t = BLOCK(2, 3);
    EXPECT_FAULT(okl_host(NULL, OKL_F32, 0, NULL), "data is NULL");
    EXPECT_FAULT(okl_host(memory, OKL_NO_DTYPE, OKL_SHAPE(1)), "dtype");
    EXPECT_FAULT(okl_host(memory, OKL_F32, 17, t.shape), "rank");
    EXPECT_FAULT(okl_host(memory, OKL_F32, 1, NULL), "shape is NULL");
    EXPECT_FAULT(BLOCK(2, -3), "negative");
    EXPECT_FAULT(BLOCK(INT64_C(1) << 32, INT64_C(1) << 32), "too large");
    EXPECT_FAULT(BLOCK(0, INT64_C(1) << 32, INT64_C(1) << 32), "too large");
    EXPECT_FAULT(okl_transpose((okl_tensor)OKL_EMPTY, 0, 0), "OKL_EMPTY");
    EXPECT_FAULT(okl_transpose(t, 0, 2), "okl_transpose");
    EXPECT_FAULT(okl_permute(t, OKL_SHAPE(1, -1)), "repeated");
    EXPECT_FAULT(okl_permute(t, OKL_SHAPE(0)), "rank");
    EXPECT_FAULT(okl_slice(t, -3, 0, 1, 1), "axis");
    EXPECT_FAULT(okl_slice(t, 1, 0, 4, 1), "out of range");
    EXPECT_FAULT(okl_slice(t, 1, -4, 3, 1), "out of range");
    EXPECT_FAULT(okl_slice(t, 1, 2, 1, 1), "out of range");
    EXPECT_FAULT(okl_slice(t, 1, 2, -2, 1), "out of range");
    EXPECT_FAULT(okl_index(t, 2, 0), "axis");
    EXPECT_FAULT(okl_index(t, 1, 3), "place");
    EXPECT_FAULT(okl_index(t, 1, -4), "place");
    EXPECT_FAULT(okl_unsqueeze(t, -4), "axis");
    EXPECT_FAULT(okl_unsqueeze(BLOCK(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1), 0), "16");
    EXPECT_FAULT(okl_slice(t, 1, 0, 3, 0), "step");
    EXPECT_FAULT(okl_flip(t, OKL_AXIS(-3)), "okl_flip");
    EXPECT_FAULT(okl_reshape(t, OKL_SHAPE(4, -1)), "number of elements");
    EXPECT_FAULT(okl_reshape(t, OKL_SHAPE(-1, -1)), "more than one");
    EXPECT_FAULT(okl_reshape(okl_transpose(t, 0, 1), OKL_SHAPE(6)), "copy");
    EXPECT_FAULT(okl_strided(t, OKL_SHAPE(3), (int64_t[]){3}, 0), "outside");
    EXPECT_FAULT(okl_strided(t, OKL_SHAPE(3), (int64_t[]){-1}, 1), "outside");
    EXPECT_FAULT(okl_strided(t, OKL_SHAPE(3), (int64_t[]){INT64_MIN}, 0), "outside");
    EXPECT_FAULT(okl_view_as(t, OKL_F64), "multiples");
    EXPECT_FAULT(okl_view_as(okl_transpose(t, 0, 1), OKL_U8), "stride 1");
    EXPECT_FAULT(okl_broadcast_in_dim(t, OKL_SHAPE(2, 4), (int64_t[]){0, 1}), "neither 1");
    EXPECT_FAULT(okl_broadcast_in_dim(t, OKL_SHAPE(2, 3), (int64_t[]){0, 2}), "out of range");
    EXPECT_FAULT(okl_reshape(okl_flip(okl_slice(t, 0, 0, 1, -1), 0), OKL_SHAPE(-1)), "step");
}

TEST(hand_built_descriptors_are_checked) {
    okl_tensor t = BLOCK(2, 3);
    t.reserved = 1;
    EXPECT_FAULT(t, "reserved");
    t = BLOCK(2, 3), t.offset = 1;
    EXPECT_ERROR(check(t), OKL_ERROR_ARGUMENT, "outside", "[2, 3]", "offset 1", "24 bytes");
    t = BLOCK(2, 3), t.bytes = SIZE_MAX;
    EXPECT_FAULT(t, "bytes");
    t = BLOCK(2, 3), t.id = 7;
    EXPECT_FAULT(t, "id");
    t = BLOCK(2, 3), t.context = (okl_context *)memory;
    EXPECT_FAULT(t, "closed");
    EXPECT_FAULT(okl_host((char *)memory + 2, OKL_F32, OKL_SHAPE(1)), "aligned");
    EXPECT_OK(check(okl_host(memory + 1, OKL_C64, OKL_SHAPE(1))));
}

static int64_t awkward(uint64_t *seed) {
    static const int64_t values[] = {INT64_MIN,        INT64_MAX, INT64_C(1) << 32,
                                     INT64_C(1) << 62, -1,        17};
    return random_in(seed, 0, 7) ? random_in(seed, 0, 3) : values[random_in(seed, 0, 5)];
}

static okl_tensor any_view(okl_tensor t, uint64_t *seed) {
    int64_t a[OKL_MAX_RANK + 1], b[OKL_MAX_RANK + 1];
    for (int i = 0; i < COUNT(a); i++) a[i] = awkward(seed), b[i] = awkward(seed);
    const int n = (int)awkward(seed);
    switch (random_in(seed, 0, 10)) {
    case 0: return okl_strided(t, n, a, b, awkward(seed));
    case 1: return okl_reshape(t, n, a);
    case 2: return okl_transpose(t, n, (int)a[0]);
    case 3: return okl_permute(t, n, a);
    case 4: return okl_slice(t, n, a[0], a[1], a[2]);
    case 5: return okl_flip(t, (okl_axes)n);
    case 6: return okl_view_as(t, (okl_dtype)random_in(seed, 0, 18));
    case 7: return okl_broadcast_in_dim(t, n, a, b);
    case 8: return okl_index(t, n, a[0]);
    case 9: return okl_unsqueeze(t, n);
    default: return t;
    }
}

TEST(no_accepted_descriptor_leaves_its_memory) {
    uint64_t seed = 1;
    int accepted = 0;
    for (int round = 0; round < 200000; round++) {
        okl_tensor t = {.data = memory, .bytes = 64, .offset = awkward(&seed)};
        t.dtype = (okl_dtype)random_in(&seed, 0, 18);
        t.rank = (int)awkward(&seed);
        for (int i = 0; i < 4; i++) t.shape[i] = awkward(&seed), t.strides[i] = awkward(&seed);
        t = any_view(t, &seed);
        if (check(t) != OKL_OK || count_of(t) == 0) continue;
        accepted++;
        for (int64_t i = 0; i < 64; i++) {
            const int64_t at = offset_of(t, count_of(t) - 1 - i % count_of(t));
            EXPECT(at >= 0 && at < 64 / (int64_t)okl_dtype_size(t.dtype), "round %d", round);
        }
    }
    ck_assert_int_gt(accepted, 10000);
}

/* Whether strides exist that take `shape` through the elements of `t` in order. */
static bool can_reshape(okl_tensor t, int rank, const int64_t *shape) {
    okl_tensor guess = okl_host(memory, OKL_F32, rank, shape);
    guess.offset = t.offset;
    for (int i = 0; i < rank; i++) guess.strides[i] = offset_of(t, guess.strides[i]) - t.offset;
    for (int64_t i = 0; i < count_of(t); i++)
        if (offset_of(guess, i) != offset_of(t, i)) return false;
    return true;
}

TEST(reshape_works_exactly_when_no_copy_is_needed) {
    uint64_t seed = 2;
    int reshaped = 0;
    for (int round = 0; round < 20000; round++) {
        int64_t from[4], strides[4], to[4], stride = random_in(&seed, -2, 2);
        for (int i = 3; i >= 0; stride *= from[i--]) {
            from[i] = random_in(&seed, 1, 4);
            strides[i] = random_in(&seed, 0, 3) ? stride : random_in(&seed, -8, 8);
        }
        const okl_tensor t = okl_strided(BLOCK(4096), 4, from, strides, 2048);
        int64_t left = count_of(t);
        for (int i = 0; i < 3; left /= to[i++])
            for (to[i] = random_in(&seed, 1, 8); left % to[i];) to[i]--;
        to[3] = left;
        const okl_tensor view = okl_reshape(t, 4, to);
        EXPECT(!view.fault == can_reshape(t, 4, to), "round %d", round);
        reshaped += !view.fault;
        for (int64_t i = 0; !view.fault && i < count_of(t); i++)
            EXPECT(offset_of(view, i) == offset_of(t, i), "round %d", round);
    }
    ck_assert(reshaped > 5000 && reshaped < 18000);
}

TEST(axes_resolve_at_every_rank) {
    for (int rank = 0; rank <= OKL_MAX_RANK; rank++) {
        uint32_t mask;
        ASSERT_OK(okl__resolve_axes(OKL_ALL_AXES, rank, &mask));
        ck_assert_uint_eq(mask, (1U << rank) - 1);
        for (int axis = -OKL_MAX_RANK; axis < OKL_MAX_RANK; axis++) {
            const okl_status status = okl__resolve_axes(OKL_AXIS(axis), rank, &mask);
            if (axis < -rank || axis >= rank)
                EXPECT(status == OKL_ERROR_SHAPE, "axis %d of %d", axis, rank);
            else
                EXPECT(status == OKL_OK && mask == 1U << (axis < 0 ? axis + rank : axis),
                       "axis %d of %d", axis, rank);
        }
    }
    uint32_t mask;
    EXPECT_ERROR(okl__resolve_axes(OKL_AXIS(0) | OKL_AXIS(-3), 2, &mask), OKL_ERROR_SHAPE,
                 "axis -3", "rank 2");
}
