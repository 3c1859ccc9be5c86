/* Overlap, against marking every byte. The tensors' memory is never touched. */
#include "device/tensor.h"
#include "harness.h"

static _Alignas(16) char anchor[16];

static bool overlaps(okl_tensor a, okl_tensor b) {
    okl_extent a_extent, b_extent;
    return !EXPECT_OK(okl__check_tensor(NULL, &a, &a_extent)) ||
           !EXPECT_OK(okl__check_tensor(NULL, &b, &b_extent)) ||
           okl__overlaps(&a, &a_extent, &b, &b_extent);
}

enum { SMALL_BYTES = 1 << 13 };

/* Returns whether any byte was marked twice. */
static bool mark(const okl_tensor *t, bool *marks) {
    const int64_t size = (int64_t)okl_dtype_size(t->dtype);
    int64_t count = 1;
    for (int i = 0; i < t->rank; i++) count *= t->shape[i];
    bool twice = false;
    for (int64_t index = 0; index < count; index++) {
        int64_t at = t->offset, rest = index;
        for (int i = 0; i < t->rank; rest /= t->shape[i++])
            at += rest % t->shape[i] * t->strides[i];
        for (int64_t byte = at * size; byte < (at + 1) * size; byte++) {
            twice |= marks[byte];
            marks[byte] = true;
        }
    }
    return twice;
}

static okl_tensor any_strides(uint64_t *seed) {
    static const okl_dtype dtypes[] = {OKL_U8, OKL_U8, OKL_F16, OKL_F32, OKL_F64};
    const okl_dtype dtype = dtypes[random_in(seed, 0, 4)];
    const int64_t size = (int64_t)okl_dtype_size(dtype), step = random_in(seed, 1, 3);
    const int rank = (int)random_in(seed, 0, 3);
    int64_t shape[3], strides[3];
    for (int i = 0; i < rank; i++) {
        shape[i] = random_in(seed, 0, 9);
        strides[i] = step * random_in(seed, -56 / size, 56 / size);
    }
    return okl_strided(okl_host(anchor, dtype, OKL_SHAPE(SMALL_BYTES / size)), rank, shape, strides,
                       (SMALL_BYTES / 2 + random_in(seed, -40, 40)) / size);
}

TEST(small_views_match_brute_force) {
    uint64_t seed = 3;
    int met = 0, folded = 0;
    for (int round = 0; round < 60000; round++) {
        const okl_tensor a = any_strides(&seed), b = any_strides(&seed);
        bool in_a[SMALL_BYTES] = {0}, in_b[SMALL_BYTES] = {0}, shared = false;
        const bool twice = mark(&a, in_a);
        mark(&b, in_b);
        for (int i = 0; i < SMALL_BYTES; i++) shared |= in_a[i] & in_b[i];
        EXPECT(overlaps(a, b) == shared && overlaps(b, a) == shared, "round %d", round);
        EXPECT(okl__overlaps_itself(&a) == twice, "round %d", round);
        met += shared;
        folded += twice;
    }
    ck_assert(met > 5000 && met < 55000 && folded > 2000);
}

typedef struct {
    int64_t start, stop, step;
} range;

static range any_range(uint64_t *seed, int64_t size) {
    const int64_t start = random_in(seed, 0, random_in(seed, 0, 2) ? size / 4 : size - 1);
    return (range){start, random_in(seed, 0, 2) ? size : random_in(seed, start + 1, size),
                   random_in(seed, 1, random_in(seed, 0, 3) ? 3 : 50)};
}

static bool ranges_meet(range a, range b) {
    for (int64_t at = a.start; at < a.stop && at < b.stop; at += a.step)
        if (at >= b.start && (at - b.start) % b.step == 0) return true;
    return false;
}

/* Two slices of one tensor meet if their ranges do on every axis. */
TEST(slices_of_huge_tensors_are_exact) {
    uint64_t seed = 4;
    int met = 0;
    for (int round = 0; round < 20000; round++) {
        const int rank = (int)random_in(&seed, 1, OKL_MAX_RANK);
        const int bits = 48 / rank < 17 ? 48 / rank : 17;
        int64_t shape[OKL_MAX_RANK];
        for (int i = 0; i < rank; i++) shape[i] = random_in(&seed, 2, INT64_C(1) << bits);
        okl_tensor a = okl_host(anchor, OKL_F32, rank, shape), b = a;
        bool meet = true;
        for (int i = 0; i < rank; i++) {
            if (round % 4 && random_in(&seed, 0, rank) > 3) continue;
            const range x = any_range(&seed, shape[i]), y = any_range(&seed, shape[i]);
            a = okl_slice(a, i, x.start, x.stop, x.step);
            b = okl_slice(b, i, y.start, y.stop, y.step);
            meet &= ranges_meet(x, y);
        }
        a = okl_flip(okl_transpose(a, 0, -1), OKL_AXIS(0));
        EXPECT(overlaps(a, b) == meet, "round %d: wanted %d", round, meet);
        EXPECT(!okl__overlaps_itself(&a), "round %d", round);
        met += meet;
    }
    ck_assert(met > 2000 && met < 18000);
}

TEST(interleaved_views_of_different_dtypes) {
    const okl_tensor pairs = okl_host(anchor, OKL_F32, OKL_SHAPE(1000003, 1001, 2));
    const okl_tensor first = okl_slice(pairs, 2, 0, 1, 1), bytes = okl_view_as(pairs, OKL_U8);
    ck_assert(!overlaps(first, okl_slice(bytes, 2, 4, 8, 1)));
    ck_assert(overlaps(first, okl_slice(bytes, 2, 3, 8, 2)));
    ck_assert(overlaps(okl_slice(pairs, 2, 1, 2, 1), okl_view_as(pairs, OKL_C64)));
}

TEST(separate_spaces_never_meet) {
    const okl_tensor t = okl_host(anchor, OKL_U8, OKL_SHAPE(16));
    okl_extent here, there;
    ASSERT_OK(okl__check_tensor(NULL, &t, &here));
    there = here;
    there.place.space = anchor;
    ck_assert(okl__overlaps(&t, &here, &t, &here) && !okl__overlaps(&t, &here, &t, &there));
}

/* The views share element 2^60, and an unbounded search could try 8^32 sums to find it. */
TEST(hard_cases_give_up_with_yes) {
    uint64_t seed = 5;
    okl_tensor views[2];
    for (int v = 0; v < 2; v++) {
        int64_t shape[OKL_MAX_RANK], strides[OKL_MAX_RANK], offset = INT64_C(1) << 60;
        for (int i = 0; i < OKL_MAX_RANK; i++) {
            shape[i] = 8;
            strides[i] = random_in(&seed, INT64_C(1) << 51, INT64_C(1) << 52);
            offset -= strides[i] * random_in(&seed, 0, 7);
        }
        views[v] = okl_strided(okl_host(anchor, OKL_U8, OKL_SHAPE(INT64_C(1) << 62)), OKL_MAX_RANK,
                               shape, strides, offset);
    }
    ck_assert(overlaps(views[0], views[1]));
    ck_assert(okl__overlaps_itself(&views[0]));
}
