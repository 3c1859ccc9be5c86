/* All pairs with one fold inside another, from specs/windows.ops, against plain loops. Values are
 * small whole numbers, so that sums are exact in any order, and ties are many. */
#include <opkiln/opkiln.h>

#include "spec.h"
#include "support/tensors.h"

#include <math.h>

static okl_tensor points(int64_t count, int64_t width, uint64_t seed) {
    const okl_tensor t = blank(OKL_F32, OKL_SHAPE(count, width));
    for (int64_t i = 0; i < count * width; i++) set_value(&t, i, random_in(&seed, -3, 3));
    return t;
}

static float distance(const float *a, const float *b, int64_t width, bool squared) {
    float sum = 0;
    for (int64_t d = 0; d < width; d++)
        sum += squared ? (a[d] - b[d]) * (a[d] - b[d]) : fabsf(a[d] - b[d]);
    return sum;
}

/* By a thread for each result, and by teams that share the sum out. */
KERNEL_TEST(forces) {
    for (const int64_t *n = (const int64_t[]){37, 300, 5503, 0};
         *n && (*n < 100 || !is_simulated()); n++) {
        const okl_tensor p = points(*n, 3, 1), m = okl_reshape(points(*n, 1, 2), OKL_SHAPE(*n));
        okl_tensor got = blank(OKL_F32, OKL_SHAPE(*n, 3));
        EXPECT_OK(spec_pulls(ctx, &got, p, m));
        const float *x = p.data, *mass = m.data;
        for (int64_t i = 0; i < 3 * *n; i += 1 + *n / 1000) {
            float sum = 0;
            for (int64_t j = 0; j < *n; j++)
                sum += (x[3 * j + i % 3] - x[i]) * mass[j] *
                       distance(x + 3 * j, x + i / 3 * 3, 3, false);
            if (!EXPECT(value_at(&got, i) == sum, "element %d of %d bodies", (int)i, (int)*n))
                break;
        }
    }
}

/* Points, their width, and centres: with rounds one and several at a time, whole and cut short; by
 * teams; and as rows. */
static const int64_t sizes[][3] = {{2000, 4, 21}, {2000, 37, 21}, {500, 20, 15},  {500, 20, 32},
                                   {40, 17, 250}, {260, 3, 1501}, {260, 36, 333}, {5, 18, 300}};

static const int64_t *case_of(int item, int64_t *count) {
    const int64_t *size = sizes[item];
    *count = is_simulated() && size[0] > 9 ? 9 : size[0];
    return size;
}

SWEEP(the_first_of_equal_picks, COUNT(sizes)) {
    int64_t count;
    const int64_t *size = case_of(item, &count), width = size[1];
    const okl_tensor x = points(count, width, 3), c = points(size[2], width, 4);
    float *centres = c.data;
    /* The first point is at the last centre. Where there are NaNs, all pick the first of those. */
    for (int64_t d = 0; d < width; d++) centres[(size[2] - 1) * width + d] = ((float *)x.data)[d];
    for (int has_nan = 0; has_nan < 2; has_nan++) {
        if (has_nan) centres[size[2] / 2 * width] = centres[(size[2] - 2) * width] = NAN;
        okl_tensor got = blank(OKL_I64, OKL_SHAPE(count));
        const okl_tensor wanted = blank(OKL_I64, OKL_SHAPE(count));
        for (int64_t i = 0; i < count; i++) {
            float least = INFINITY;
            for (int64_t j = 0; j < size[2] && !isnan(least); j++) {
                const float far =
                    distance((float *)x.data + i * width, centres + j * width, width, true);
                if (far < least || isnan(far)) least = far, set_value(&wanted, i, j);
            }
        }
        EXPECT_OK(spec_nearest_centre(ctx, &got, x, c));
        EXPECT_SAME(got, wanted);
    }
}

SWEEP(totals_of_each_kind, COUNT(sizes)) {
    int64_t count;
    const int64_t *size = case_of(item, &count), width = size[1];
    const okl_tensor x = points(count, width, 5), c = points(size[2], width, 6);
    okl_tensor got[4], wanted[4];
    for (int n = 0; n < 4; n++) {
        got[n] = blank(n < 2 ? OKL_F32 : OKL_I64, OKL_SHAPE(count));
        wanted[n] = blank(got[n].dtype, OKL_SHAPE(count));
    }
    for (int64_t i = 0; i < count; i++) {
        float sum = 0, least = INFINITY, most = -1;
        int64_t odd = 0;
        for (int64_t j = 0; j < size[2]; j++) {
            const float far =
                distance((float *)x.data + i * width, (float *)c.data + j * width, width, false);
            sum += far + (float)(j % 5), least = fminf(least, far), odd += (int64_t)far & 1;
            if (far > most) most = far, set_value(&wanted[3], i, j);
        }
        set_value(&wanted[0], i, sum), set_value(&wanted[1], i, least);
        set_value(&wanted[2], i, odd);
    }
    EXPECT_OK(spec_pair_totals(ctx, got, got + 1, got + 2, got + 3, x, c));
    for (int n = 0; n < 4; n++) EXPECT_SAME(got[n], wanted[n]);
}
