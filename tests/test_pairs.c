/* All-pairs folds that are written by broadcasting, against plain loops. */
#include <opkiln/opkiln.h>

#include "spec.h"
#include "support/tensors.h"

#define LAST OKL_AXIS(-1)

/* p is [batches, rows, 1] and q is [batches, 1, length], every `step` elements. */
static const struct trial {
    int64_t batches, rows, length, step;
} trials[] = {{1, 256, 1024, 1}, {1, 13, 4099, 1}, {3, 21, 200, 1}, {1, 70, 777, 3},
              {1, 9, 300000, 1}, {1, 3001, 64, 1}, {2, 8, 65, 2},   {1, 100, 17, 1}};

/* Small whole numbers, so that sums are exact in any order. */
static okl_tensor points(okl_dtype dtype, uint64_t seed, const struct trial *t, bool along) {
    const int64_t count = along ? t->length : t->rows;
    const okl_tensor all = blank(dtype, OKL_SHAPE(t->batches * count * t->step));
    for (int64_t i = 0; i < count_of(&all); i++) set_value(&all, i, random_in(&seed, -2, 2));
    return okl_strided(all, OKL_SHAPE(t->batches, along ? 1 : count, along ? count : 1),
                       (int64_t[]){count * t->step, t->step, t->step}, 0);
}

#define EACH_ROW for (int64_t i = 0; i < t->batches * t->rows; i++)
#define ALONG_ROW                                                                                  \
    for (int64_t first = i / t->rows * t->length, j = first; j < first + t->length; j++)

SWEEP(sums, COUNT(trials)) {
    const struct trial *t = &trials[item];
    if (is_simulated() && t->rows * t->length > 60000) SKIP("too large for a simulator");
    const okl_dtype dtype = item % 3 == 2 && supported(OKL_F64) ? OKL_F64 : OKL_F32;
    okl_tensor in[5], got[2], wanted[2];
    for (int k = 0; k < 5; k++) in[k] = points(dtype, k, t, k >= 2);
    for (int k = 0; k < 2; k++) got[k] = to_device(wanted[k] = blank(dtype, 3, in[0].shape));
    EXPECT_OK(spec_pull(ctx, &got[0], &got[1], to_device(in[0]), to_device(in[1]), to_device(in[2]),
                        to_device(in[3]), to_device(in[4]), LAST));
    EACH_ROW {
        real x = 0, y = 0;
        ALONG_ROW {
            const real dx = value_at(&in[2], j) - value_at(&in[0], i);
            x += dx * value_at(&in[4], j);
            y += (value_at(&in[3], j) - value_at(&in[1], i)) * dx * dx;
        }
        set_value(&wanted[0], i, x);
        set_value(&wanted[1], i, y);
    }
    for (int k = 0; k < 2; k++) EXPECT_SAME(got[k], wanted[k]);
    release_temps();
}

SWEEP(picks, COUNT(trials)) {
    const struct trial *t = &trials[item];
    const okl_tensor p = points(OKL_F32, 1, t, false), q = points(OKL_F32, 2, t, true);
    for (int64_t i = 0; i < count_of(&p); i++) set_value(&p, i, i * 37 % 1000);
    for (int64_t j = 0; j < count_of(&q); j++) set_value(&q, j, j * 7 % 1013);
    const okl_tensor wanted = blank(OKL_I64, 3, p.shape);
    okl_tensor got = to_device(wanted);
    EXPECT_OK(spec_closest(ctx, &got, to_device(p), to_device(q), LAST));
    EACH_ROW {
        real least = INFINITY;
        ALONG_ROW {
            const real d = fabsl(value_at(&p, i) - value_at(&q, j));
            if (d < least) least = d, set_value(&wanted, i, j - first);
        }
    }
    EXPECT_SAME(got, wanted);
    release_temps();
}

SWEEP(two_stages_and_an_output_for_each_pair, COUNT(trials)) {
    const struct trial *t = &trials[item];
    const okl_tensor p = points(OKL_F32, 1, t, false), q = points(OKL_F32, 2, t, true);
    const okl_tensor wanted = blank(OKL_F32, OKL_SHAPE(t->batches, t->rows, t->length));
    okl_tensor got = to_device(wanted);
    EXPECT_OK(spec_gaps(ctx, &got, to_device(p), to_device(q), LAST));
    EACH_ROW {
        real least = INFINITY, most = 0, sum = 0;
        ALONG_ROW {
            const real d = fabsl(value_at(&p, i) - value_at(&q, j));
            least = fminl(least, d), most = fmaxl(most, d), sum += d;
        }
        ALONG_ROW set_value(&wanted, i * t->length + j - first,
                            fabsl(value_at(&p, i) - value_at(&q, j)) - least + sum -
                                most * t->length);
    }
    EXPECT_SAME(got, wanted);
    release_temps();
}

/* Equal terms make every rounding of a running sum go the same way. */
KERNEL_TEST(long_sums_keep_their_bound) {
    const int64_t length = 1 << 20;
    okl_tensor got = blank(OKL_F32, OKL_SHAPE(8));
    EXPECT_OK(okl_dot(ctx, &got, uniform(OKL_F32, 1, 1, OKL_SHAPE(8, 1)),
                      uniform(OKL_F32, 0.7F, 0.7F, OKL_SHAPE(length)), LAST));
    EXPECT(fabsl(value_at(&got, 7) / (0.7F * (real)length) - 1) <= 32 * FLT_EPSILON, "%Lg",
           value_at(&got, 7));
    release_temps();
}
