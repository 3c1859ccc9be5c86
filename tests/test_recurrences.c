/* Recurrences of the tests' own specs. The catalogue's are in the ops suite. */
#include "spec.h"

#include "support/fake_cuda.h"
#include "support/tensors.h"

#include <complex.h>
#include <time.h>

enum { POINTS = 101, DEEPEST = 5000 };

/* Term `n` of the spec `orderN`, modulo 2^64. */
static uint64_t term(int order, uint64_t x, int n) {
    static uint64_t p[DEEPEST + 8];
    const uint64_t first[4][4] = {{3}, {0, x}, {1, x, 2}, {1, 2, x, -x}};
    for (int k = 0; k < order; k++) p[k] = first[order - 1][k];
    for (int k = order - 1; k < n; k++)
        p[k + 1] = order == 1   ? x * p[k] + k
                   : order == 2 ? p[k] + p[k - 1]
                   : order == 3 ? p[k] + k * p[k - 1] - x * p[k - 2]
                                : p[k] - p[k - 1] + x * p[k - 2] + p[k - 3];
    return p[n];
}

static okl_tensor terms(int order, okl_tensor x, int n) {
    const okl_tensor result = to_host(x);
    const okl_dtype wraps = among(x.dtype, INTS) ? x.dtype : OKL_I64;
    for (int i = 0; i < count_of(&x); i++)
        set_value(&result, i, wrap_to(wraps, term(order, (int64_t)value_at(&x, i), n)));
    return result;
}

KERNEL_TEST(integers_of_orders_1_to_4) {
    static const int degrees[] = {0, 1, 2, 3, 4, 5, 6, 7, 64, 257, 1025, DEEPEST};
    const okl_tensor x = noise(OKL_I64, 1, OKL_SHAPE(POINTS)), bytes = noise(OKL_U8, 1, 1, x.shape);
    okl_tensor out = to_host(x), before = to_host(x), oldest = to_host(x), narrow = to_host(bytes);
    for (int i = 0; i < COUNT(degrees); i++) {
        const int n = degrees[i];
        doing("degree %d", n);
        if (EXPECT_OK(spec_order1(ctx, &out, x, n))) EXPECT_SAME(out, terms(1, x, n));
        if (EXPECT_OK(spec_order2(ctx, &out, x, n))) EXPECT_SAME(out, terms(2, x, n));
        if (EXPECT_OK(spec_order2(ctx, &narrow, bytes, n))) EXPECT_SAME(narrow, terms(2, bytes, n));
        if (EXPECT_OK(spec_order3(ctx, &out, x, n))) EXPECT_SAME(out, terms(3, x, n));
        ASSERT_OK(spec_order4(ctx, &out, &before, &oldest, x, n));
        EXPECT_SAME(out, terms(4, x, n + 3));
        EXPECT_SAME(before, terms(4, x, n + 2));
        EXPECT_SAME(oldest, terms(4, x, n));
    }
}

/* Small whole numbers stay exact however the step is regrouped. */
KERNEL_TEST(floats_of_order_3) {
    if (!supported(OKL_F64)) SKIP("the device has no fp64");
    const okl_tensor x = LIST(OKL_F64, -7, -2, 1, 4);
    okl_tensor out = to_host(x);
    for (int n = 0; n < 20; n++)
        if (EXPECT_OK(spec_order3(ctx, &out, x, n))) EXPECT_SAME(out, terms(3, x, n));
}

KERNEL_TEST(the_highest_degree) {
    if (on_driver("rusticl")) SKIP("llvmpipe ends a kernel's loops after 65,535 rounds");
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(4));
    ASSERT_OK(okl_chebyshev_t(ctx, &out, LIST(OKL_F32, 1, -1, 0.5, -2), 1000000));
    EXPECT_VALUES(out, 1, 1, -0.5, INFINITY);
}

KERNEL_TEST(a_step_that_is_not_linear) {
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(3));
    ASSERT_OK(spec_heron(ctx, &out, LIST(OKL_F32, 3, 7, -1), 1));
    EXPECT_VALUES(out, 2, 4, 0);
    ASSERT_OK(spec_heron(ctx, &out, LIST(OKL_F32, 4, 1024, NAN), 40));
    EXPECT_VALUES(out, 2, 32, NAN);
}

KERNEL_TEST(the_term_before_the_last) {
    const okl_tensor x = uniform(OKL_F32, -0.75, 0.75, OKL_SHAPE(POINTS));
    okl_tensor out = to_host(x);
    ASSERT_OK(spec_legendre_slope(ctx, &out, x, 4));
    for (int i = 0; i < POINTS; i++) {
        const real at = value_at(&x, i), wanted = (35 * at * at * at - 15 * at) / 2;
        /* Two terms, each within 4 (n + 1)^2 eps, times n / (1 - x^2). */
        EXPECT(fabsl(value_at(&out, i) - wanted) <= 200 * FLT_EPSILON * 4 / (1 - at * at),
               "at %Lg: got %Lg, wanted %Lg", at, value_at(&out, i), wanted);
    }
}

KERNEL_TEST(clenshaw_sum) {
    static const int lengths[] = {0, 1, 2, 9, 40};
    const okl_tensor x = uniform(OKL_F32, -1, 1, OKL_SHAPE(POINTS));
    okl_tensor out = to_host(x);
    for (int n = 0; n < COUNT(lengths); n++) {
        const okl_tensor c = okl_flip(uniform(OKL_F32, -1, 1, OKL_SHAPE(lengths[n])), OKL_ALL_AXES);
        ASSERT_OK(spec_clenshaw(ctx, &out, x, to_device(c)));
        for (int i = 0; i < POINTS; i++) {
            real wanted = 0;
            for (int k = 0; k < lengths[n]; k++)
                wanted += value_at(&c, k) * cosl(k * acosl(value_at(&x, i)));
            EXPECT(fabsl(value_at(&out, i) - wanted) <= 4 * powl(lengths[n] + 1, 2) * FLT_EPSILON,
                   "%d terms: got %Lg, wanted %Lg", lengths[n], value_at(&out, i), wanted);
        }
    }
}

/* Coupled ones */

/* Around a vector, a pack, a warp's elements and a block. */
static const int counts[] = {1, 17, 65, 513, 1100};

static okl_tensor like(okl_tensor t, okl_dtype dtype) {
    return blank(dtype, t.rank, t.shape);
}

KERNEL_TEST(leapfrog) {
    enum { STEPS = 100 };
    const real h = 0.125;
    for (int c = 0; c < COUNT(counts); c++) {
        const okl_tensor x0 = uniform(OKL_F32, -1, 1, OKL_SHAPE(counts[c]));
        const okl_tensor v0 = okl_flip(x0, OKL_ALL_AXES);
        okl_tensor x = like(x0, OKL_F32), v = like(x0, OKL_F32);
        ASSERT_OK(spec_swing(ctx, &x, &v, x0, v0, (double)h, STEPS));
        for (int i = 0; i < counts[c]; i++) {
            real p = value_at(&x0, i), q = value_at(&v0, i);
            for (int k = 0; k < STEPS; k++) {
                q -= h / 2 * p;
                p += h * q;
                q -= h / 2 * p;
            }
            EXPECT(hypotl(value_at(&x, i) - p, value_at(&v, i) - q) <= 3 * STEPS * FLT_EPSILON,
                   "element %d of %d", i, counts[c]);
        }
    }
}

KERNEL_TEST(three_orders_and_types) {
    enum { MOST = 70 };
    static const int degrees[] = {0, 1, 2, 3, 4, 31, 32, 33, MOST};
    const okl_tensor x = noise(OKL_I64, 2, OKL_SHAPE(POINTS));
    okl_tensor got[4], wanted[4];
    const okl_dtype dtypes[] = {OKL_I64, OKL_U32, OKL_F32, OKL_F32};
    for (int i = 0; i < 4; i++) got[i] = like(x, dtypes[i]), wanted[i] = like(x, dtypes[i]);
    for (const int *n = degrees; n < degrees + COUNT(degrees); n++) {
        doing("degree %d", *n);
        for (int i = 0; i < POINTS; i++) {
            uint64_t a = (uint64_t)(int64_t)value_at(&x, i);
            uint32_t b[MOST + 1] = {1, (uint32_t)a};
            int64_t room[MOST + 3] = {0, 0, 0, 1, 2}, *const c = room + 2;
            for (int k = 0; k < *n; k++) {
                if (k >= 1) b[k + 1] = b[k - 1] * (uint32_t)a + b[k];
                if (k >= 2) c[k + 1] = b[k] % 7 - c[k - 2];
                a = 3 * a + b[k + 1] + c[k - 2] + k;
            }
            const real values[] = {(int64_t)a, b[*n], c[*n], c[*n - 2]};
            for (int out = 0; out < 4; out++) set_value(&wanted[out], i, values[out]);
        }
        ASSERT_OK(spec_braid(ctx, &got[0], &got[1], &got[2], &got[3], x, *n));
        for (int out = 0; out < 4; out++) EXPECT_SAME(got[out], wanted[out]);
    }
    EXPECT_ERROR(spec_braid(ctx, &got[0], &got[1], &got[2], &got[3], x, 1000001), OKL_ERROR_VALUE,
                 "the degree 'n'", "1000001");
}

KERNEL_TEST(coupled_steps_share_their_weights) {
    const okl_tensor x = uniform(OKL_F32, -1, 1, OKL_SHAPE(7, 37));
    okl_tensor cosine = to_host(x), sine = to_host(x), totals = blank(OKL_F32, OKL_SHAPE(7));
    ASSERT_OK(spec_circle(ctx, &cosine, &sine, x, 40));
    for (int i = 0; i < count_of(&x); i++) {
        const real at = value_at(&x, i);
        EXPECT(hypotl(value_at(&cosine, i) - cosl(at), value_at(&sine, i) - sinl(at)) <=
                   8 * FLT_EPSILON,
               "at %Lg", at);
    }
    ASSERT_OK(spec_circle_total(ctx, &totals, x, OKL_AXIS(1)));
    for (int i = 0; i < 7; i++)
        EXPECT(fabsl(value_at(&totals, i) - 37) <= 37 * 20 * FLT_EPSILON, "row %d", i);
}

/* Those that stop */

static int escape_time(long double complex c, real radius, int most) {
    long double complex z = 0;
    int k = 0;
    for (; k < most && !(cabsl(z) > radius); k++) z = z * z + c;
    return k;
}

KERNEL_TEST(mandelbrot) {
    enum { SIDE = 45, MOST = 60 };
    okl_tensor few = blank(OKL_I64, OKL_SHAPE(7));
    const okl_tensor known = LIST(OKL_C64, 0, 0, 1, 0, -2, 0, 0, 1, 3, 0, NAN, 0, INFINITY, NAN);
    ASSERT_OK(spec_escape(ctx, &few, known, 1000));
    EXPECT_VALUES(few, 1000, 3, 1000, 1000, 1, 1000, 1);
    ASSERT_OK(spec_escape(ctx, &few, known, 0));
    EXPECT_VALUES(few, 0, 0, 0, 0, 0, 0, 0);

    const okl_tensor c = blank(OKL_C64, OKL_SHAPE(SIDE, SIDE));
    for (int row = 0; row < SIDE; row++)
        for (int x = 0; x < SIDE; x++)
            store(OKL_C64, element(&c, row * SIDE + x),
                  (number){x / 16.0 - 2.03, row / 16.0 - 1.4});
    okl_tensor out = like(c, OKL_I64), other = like(c, OKL_I64);
    ASSERT_OK(spec_escape(ctx, &out, c, MOST));
    for (int i = 0; i < SIDE * SIDE; i++) {
        /* Rounding can move only a point that is within it of a change of count. */
        const number at = load(OKL_C64, element(&c, i));
        int least = MOST, most = 0;
        for (int way = 0; way < 5; way++) {
            const long double complex near = at.re + I * at.im + (way ? 1e-6 * cpowl(I, way) : 0);
            const int count = escape_time(near, 2, MOST);
            least = count < least ? count : least, most = count > most ? count : most;
        }
        EXPECT(least <= value_at(&out, i) && value_at(&out, i) <= most, "%Lg%+Lgi took %Lg, not %d",
               at.re, at.im, value_at(&out, i), least);
    }
    ASSERT_OK(spec_escape(ctx, &other, column_major(c), MOST));
    EXPECT_SAME(other, out);
    other = blank(OKL_I64, OKL_SHAPE(SIDE * SIDE));
    ASSERT_OK(spec_escape_in_fold(ctx, &other, okl_reshape(c, 1, other.shape)));
    EXPECT_SAME(other, out);
}

/* Each step takes the fourth power. */
KERNEL_TEST(any_radius_and_steps_that_overflow) {
    const okl_tensor z = LIST(OKL_C64, 3, 4, 0x1p-100, 0, 0, 0, 0x1p70, 0x1p70, 0x1p31, 0x1p31);
    okl_tensor taken = like(z, OKL_I64), last = to_host(z);
    ASSERT_OK(spec_escape_from(ctx, &taken, &last, z, 5));
    EXPECT_VALUES(taken, 1, 50, 50, 0, 0);
    EXPECT_VALUES(okl_slice(last, 0, 0, 1, 1), -527, -336);
    ASSERT_OK(spec_escape_from(ctx, &taken, &last, z, 0));
    EXPECT_VALUES(taken, 0, 0, 50, 0, 0);
    ASSERT_OK(spec_escape_from(ctx, &taken, &last, z, 0x1p-101F));
    EXPECT_VALUES(taken, 0, 0, 50, 0, 0);
    ASSERT_OK(spec_escape_from(ctx, &taken, &last, z, -1));
    EXPECT_VALUES(taken, 0, 0, 0, 0, 0);
    ASSERT_OK(spec_escape_from(ctx, &taken, &last, z, 0x1p127F));
    EXPECT_VALUES(taken, 3, 50, 50, 1, 2);
    ASSERT_OK(spec_escape_from(ctx, &taken, &last, z, NAN));
    EXPECT_VALUES(taken, 50, 50, 50, 50, 50);
}

typedef struct {
    int64_t taken, peak, last;
} flight;

static flight hail(real from, int64_t most) {
    flight f = {0, (int64_t)from, (int64_t)from};
    for (; f.taken < most && f.last > 1; f.taken++) {
        f.last = f.last % 2 ? 3 * f.last + 1 : f.last / 2;
        f.peak = f.last > f.peak ? f.last : f.peak;
    }
    return f;
}

static int64_t hail_length(real from) {
    return hail(from, 500).taken;
}

KERNEL_TEST(until_stops_the_whole_family) {
    static const int limits[] = {1, 2, 30, 1000000};
    for (int c = 0; c < COUNT(counts); c++) {
        const okl_tensor x = whole_numbers(OKL_I64, -5, 2000, OKL_SHAPE(counts[c]));
        okl_tensor taken = to_host(x), peak = to_host(x), before = to_host(x);
        for (const int *most = limits; most < limits + COUNT(limits); most++) {
            ASSERT_OK(spec_hail(ctx, &taken, &peak, &before, x, *most));
            for (int i = 0; i < counts[c]; i++) {
                const flight f = hail(value_at(&x, i), *most);
                EXPECT(value_at(&taken, i) == f.taken && value_at(&peak, i) == f.peak &&
                           value_at(&before, i) == hail(value_at(&x, i), *most - 1).last,
                       "%Lg, for at most %d steps", value_at(&x, i), *most);
            }
        }
    }
}

KERNEL_TEST(an_element_that_has_stopped_stays_so) {
    okl_tensor out = blank(OKL_I64, OKL_SHAPE(5));
    ASSERT_OK(spec_first_above(ctx, &out, LIST(OKL_F32, 0, 1, 5, 7, NAN),
                               to_device(LIST(OKL_F32, 1, 5, 0, 0, 7, 0))));
    EXPECT_VALUES(out, 0, 1, 4, 6, 6);
}

KERNEL_TEST(until_may_read_the_new_term) {
    okl_tensor root = blank(OKL_F32, OKL_SHAPE(4)), taken = like(root, OKL_I64);
    ASSERT_OK(spec_settle(ctx, &root, &taken, LIST(OKL_F32, 1, 4, 1024, NAN)));
    EXPECT_VALUES(root, 1, 2, 32, NAN);
    EXPECT_VALUES(taken, 0, 4, 9, 99);
}

KERNEL_TEST(first_terms_take_no_steps) {
    const okl_tensor x = LIST(OKL_I64, -1, 0, 1, 20, 1000);
    okl_tensor term = to_host(x), taken = to_host(x);
    ASSERT_OK(spec_fibonacci_past(ctx, &term, &taken, x, 10));
    EXPECT_VALUES(term, 1, 1, 2, 21, 55);
    EXPECT_VALUES(taken, 0, 0, 2, 7, 9);
    ASSERT_OK(spec_fibonacci_past(ctx, &term, &taken, x, 0));
    EXPECT_VALUES(term, 0, 0, 0, 0, 0);
    EXPECT_VALUES(taken, 0, 0, 0, 0, 0);
}

/* A zero would never stop, and kernels fill their idle places with those. */
KERNEL_TEST(idle_places_take_no_steps) {
    const okl_tensor all = whole_numbers(OKL_I64, 8, 15, OKL_SHAPE(198));
    okl_tensor out = blank(OKL_I64, OKL_SHAPE(99));
    for (int step = 1; step <= 2; step++) {
        const okl_tensor x = to_device(okl_slice(all, 0, 0, 99 * step, step));
        clock_t spent[2];
        ASSERT_OK(spec_halvings(ctx, &out, x, 0));
        for (int is_high = 0; is_high < 2; is_high++) {
            const clock_t start = clock();
            for (int call = 0; call < 40; call++)
                ASSERT_OK(spec_halvings(ctx, &out, x, is_high ? 1000000 : 10));
            spent[is_high] = clock() - start;
        }
        EXPECT_SAME(out, whole_numbers(OKL_I64, 3, 3, 1, out.shape));
        EXPECT(spent[1] < 5 * spent[0] + CLOCKS_PER_SEC / 20, "a high degree slows the call");
    }
}

KERNEL_TEST(a_step_may_draw) {
    okl_tensor throws = blank(OKL_I64, OKL_SHAPE(POINTS, 200));
    okl_tensor out = blank(OKL_I64, OKL_SHAPE(POINTS)), place = to_host(out), top = to_host(out);
    ASSERT_OK(spec_die(ctx, &throws, 7));
    ASSERT_OK(spec_first_six(ctx, &out, 7));
    ASSERT_OK(spec_walk(ctx, &place, &top, 7, 200));
    for (int i = 0; i < POINTS; i++) {
        real at = 0, highest = 0;
        for (int k = 0; k < 200; k++) {
            at += value_at(&throws, 200 * i + k) - 2;
            highest = fmaxl(highest, at);
        }
        EXPECT(value_at(&place, i) == at && value_at(&top, i) == highest, "walker %d", i);
        int k = 0;
        while (k < 200 && value_at(&throws, 200 * i + k) != 5) k++;
        EXPECT(value_at(&out, i) == k, "player %d took %Lg, not %d", i, value_at(&out, i), k);
    }
}

/* A degree for each element */

KERNEL_TEST(each_element_has_its_degree) {
    for (int c = 0; c < COUNT(counts); c++) {
        const okl_tensor x = noise(OKL_I64, 3, OKL_SHAPE(counts[c]));
        const okl_tensor n = whole_numbers(OKL_I64, -2, 40, 1, x.shape);
        okl_tensor last = to_host(x), before = to_host(x), taken = to_host(x);
        ASSERT_OK(spec_own_order3(ctx, &last, &before, &taken, x, n));
        for (int i = 0; i < counts[c]; i++) {
            const int degree = (int)value_at(&n, i);
            const int64_t at = (int64_t)value_at(&x, i);
            EXPECT(value_at(&last, i) == (degree < 0 ? 0 : (int64_t)term(3, at, degree)) &&
                       value_at(&before, i) ==
                           (degree < 1 ? 0 : (int64_t)term(3, at, degree - 1)) &&
                       value_at(&taken, i) == (degree < 2 ? 0 : degree - 2),
                   "element %d of %d, of degree %d", i, counts[c], degree);
        }
    }
}

KERNEL_TEST(a_degree_out_of_range_gives_nan) {
    const okl_tensor n = LIST(OKL_I64, 0, 3, -1, 1000001, 0x1p32, -0x1p63, 200);
    okl_tensor out = like(n, OKL_F32), pairs = like(n, OKL_C64), ints = to_host(n);
    ASSERT_OK(spec_own_hail(ctx, &ints, LIST(OKL_I64, 27),
                            LIST(OKL_U32, 0, 3, 110, 112, 1000000, 1000001, 0xffffffff)));
    EXPECT_VALUES(ints, 0, 3, 110, 111, 111, 0, 0);
    if (on_driver("rusticl")) SKIP("llvmpipe ends a kernel's loops after 65,535 rounds");
    ASSERT_OK(spec_own_power(ctx, &out, LIST(OKL_F32, -2), n));
    EXPECT_VALUES(out, 1, -8, NAN, NAN, NAN, NAN, INFINITY);
    ASSERT_OK(spec_own_power(ctx, &pairs, LIST(OKL_C64, 1, 1), n));
    EXPECT_VALUES(okl_slice(pairs, 0, 0, 6, 1), 1, 0, -2, 2, NAN, NAN, NAN, NAN, NAN, NAN, NAN,
                  NAN);
    out = blank(OKL_F32, OKL_SHAPE(2));
    ASSERT_OK(spec_own_power(ctx, &out, LIST(OKL_F32, -1), LIST(OKL_I64, 999999, 1000000)));
    EXPECT_VALUES(out, -1, 1);
}

/* As with one degree for all, a term that is too large is an infinity of the right sign. */
KERNEL_TEST(a_linear_step_overflows_rightly) {
    const okl_tensor x = uniform(OKL_F32, 20, 30, OKL_SHAPE(POINTS));
    const okl_tensor n = whole_numbers(OKL_U32, 0, 60, 1, x.shape);
    for (int i = 0; i < POINTS; i += 2) set_value(&x, i, -value_at(&x, i));
    okl_tensor out = to_host(x), folded = to_host(x);
    ASSERT_OK(spec_own_hermite(ctx, &out, x, n));
    for (int i = 0; i < POINTS; i++) {
        real older = 0, p = 1;
        for (int k = 0; k < value_at(&n, i); k++) {
            const real next = 2 * value_at(&x, i) * p - 2 * k * older;
            older = p, p = next;
        }
        EXPECT(value_at(&out, i) == (float)p || fabsl(value_at(&out, i) / p - 1) < 60 * FLT_EPSILON,
               "degree %Lg: got %Lg, wanted %Lg", value_at(&n, i), value_at(&out, i), p);
    }
    ASSERT_OK(spec_hermite_in_fold(ctx, &folded, x, n));
    EXPECT_SAME(folded, out);
}

/* Beside other work */

KERNEL_TEST(one_loop_feeds_another) {
    const okl_tensor x = whole_numbers(OKL_I64, 0, 999, OKL_SHAPE(POINTS)), wanted = to_host(x);
    okl_tensor out = to_host(x);
    for (int i = 0; i < POINTS; i++) {
        const real at = value_at(&x, i);
        set_value(&wanted, i, hail_length(hail_length(at)) + term(1, (uint64_t)at, 3));
    }
    if (EXPECT_OK(spec_hail_twice(ctx, &out, x))) EXPECT_SAME(out, wanted);
    if (EXPECT_OK(spec_hail_checked(ctx, &out, LIST(OKL_I64, 26))))
        EXPECT_VALUES(okl_slice(out, 0, 0, 1, 1), 26);
    EXPECT_ERROR(spec_hail_checked(ctx, &out, LIST(OKL_I64, 27)), OKL_ERROR_VALUE, "< 100");
}

KERNEL_TEST(before_and_after_reducers) {
    static const int64_t shapes[][2] = {{70, 3}, {3, 300}};
    for (int s = 0; s < COUNT(shapes); s++) {
        const int64_t rows = shapes[s][0], width = shapes[s][1];
        const okl_tensor x = whole_numbers(OKL_I64, 0, 99, 2, shapes[s]);
        const okl_tensor totals = blank(OKL_I64, 1, &rows), of = to_host(x), to = to_host(x);
        for (int row = 0; row < rows; row++) {
            int64_t sum = 0, lengths = 0, top = 0;
            for (int64_t i = row * width; i < (row + 1) * width; i++) {
                const int64_t at = (int64_t)value_at(&x, i);
                sum += at, lengths += hail_length(at), top = at > top ? at : top;
            }
            set_value(&totals, row, lengths);
            for (int64_t i = row * width; i < (row + 1) * width; i++) {
                set_value(&of, i, value_at(&x, i) + hail_length(sum));
                set_value(&to, i, hail(value_at(&x, i), top % 50).taken);
            }
        }
        okl_tensor each = like(totals, OKL_I64), all = like(x, OKL_I64);
        if (EXPECT_OK(spec_hail_total(ctx, &each, x, OKL_AXIS(1)))) EXPECT_SAME(each, totals);
        each = like(totals, OKL_I64);
        if (EXPECT_OK(spec_hail_rows(ctx, &each, x))) EXPECT_SAME(each, totals);
        if (EXPECT_OK(spec_hail_of_total(ctx, &all, x, OKL_AXIS(1)))) EXPECT_SAME(all, of);
        if (EXPECT_OK(spec_hail_to_total(ctx, &all, x, OKL_AXIS(1)))) EXPECT_SAME(all, to);
    }
}

KERNEL_TEST(in_windows_segments_and_places) {
    const okl_tensor x = whole_numbers(OKL_I64, 0, 99, OKL_SHAPE(POINTS));
    const okl_tensor ptr = LIST(OKL_I64, 0, 1, 1, 70, POINTS);
    const okl_tensor windows = to_host(x), segments = LIST(OKL_I64, 0, 0, 0, 0);
    const okl_tensor tally = whole_numbers(OKL_I64, 0, 0, OKL_SHAPE(120));
    okl_tensor out = to_host(tally);
    for (int i = 0, row = 0; i < POINTS; i++) {
        const int64_t length = hail_length(value_at(&x, i));
        int64_t sum = 0;
        for (int64_t d = 0; d < 3 && i + d < POINTS; d++)
            sum += hail(value_at(&x, i + d), 40 * d).taken;
        set_value(&windows, i, sum);
        while (i >= value_at(&ptr, row + 1)) row++;
        set_value(&segments, row, value_at(&segments, row) + length);
        set_value(&tally, length, value_at(&tally, length) + 1);
    }
    if (EXPECT_OK(spec_hail_tally(ctx, &out, x))) EXPECT_SAME(out, tally);
    out = like(windows, OKL_I64);
    if (EXPECT_OK(spec_hail_windows(ctx, &out, x))) EXPECT_SAME(out, windows);
    out = like(segments, OKL_I64);
    if (EXPECT_OK(spec_hail_segments(ctx, &out, x, ptr))) EXPECT_SAME(out, segments);
}

KERNEL_TEST(in_an_epilogue) {
    enum { M = 19, K = 8, N = 35 };
    const okl_tensor a = whole_numbers(OKL_F32, 0, 3, OKL_SHAPE(M, K));
    const okl_tensor b = whole_numbers(OKL_F32, 0, 3, OKL_SHAPE(K, N));
    okl_tensor out = blank(OKL_I64, OKL_SHAPE(M, N));
    ASSERT_OK(spec_hail_product(ctx, &out, a, b));
    for (int m = 0; m < M; m++)
        for (int n = 0; n < N; n++) {
            real sum = 0;
            for (int k = 0; k < K; k++) sum += value_at(&a, m * K + k) * value_at(&b, k * N + n);
            EXPECT(value_at(&out, m * N + n) == hail_length(sum), "at %d, %d", m, n);
        }
}

/* Along an index */

/* Rows and their length. The last is past the highest degree. */
static const int64_t sequences[][2] = {{3, 0}, {70, 5}, {3, 1500}, {1, 1000003}};

static bool is_too_long(const int64_t *shape) {
    return shape[1] > 2000 && (on_driver("rusticl") || is_simulated());
}

static bool is_near(const okl_tensor *t, int64_t at, real wanted, int ulps) {
    return fabsl(value_at(t, at) - wanted) <= ulps * FLT_EPSILON;
}

KERNEL_TEST(filters) {
    const real a = 0.25, a1 = -0.5, a2 = 0.25;
    for (int s = 0; s < COUNT(sequences) && !is_too_long(sequences[s]); s++) {
        const okl_tensor x = uniform(OKL_F32, -1, 1, 2, sequences[s]);
        okl_tensor once = to_host(x), twice = to_host(x), surprise = to_host(x), rung = to_host(x);
        okl_tensor last = blank(OKL_F32, 1, x.shape);
        ASSERT_OK(spec_smooth(ctx, &once, x, (float)a));
        ASSERT_OK(spec_smooth_twice(ctx, &twice, &surprise, &last, x, (float)a));
        ASSERT_OK(spec_resonate(ctx, &rung, x, (float)a1, (float)a2));
        for (int64_t b = 0, i = 0; b < x.shape[0]; b++) {
            real y = 0, z = 0, newer = 0, older = 0;
            bool agrees = true;
            for (; i < (b + 1) * x.shape[1]; i++) {
                const real d = value_at(&x, i) - y,
                           next = value_at(&x, i) - a1 * newer - a2 * older;
                y += a * d, z += a * (y - z), older = newer, newer = next;
                agrees &= is_near(&once, i, y, 8) && is_near(&twice, i, z, 16) &&
                          is_near(&surprise, i, d, 16) && is_near(&rung, i, next, 16);
            }
            EXPECT(agrees && is_near(&last, b, z, 16), "row %d of shape %d", (int)b, s);
        }
    }
}

KERNEL_TEST(a_tridiagonal_solve) {
    for (int s = 0; s < COUNT(sequences) - 1; s++) {
        const okl_tensor side = uniform(OKL_F32, -1, 1, 2, sequences[s]);
        const okl_tensor on = uniform(OKL_F32, 3, 4, 2, side.shape);
        const okl_tensor above = okl_flip(side, OKL_AXIS(1)), right = okl_flip(on, OKL_AXIS(1));
        okl_tensor c = to_device(on), d = to_device(on), x = to_host(on);
        okl_tensor backwards = okl_flip(x, OKL_AXIS(1));
        ASSERT_OK(spec_eliminate(ctx, &c, &d, side, on, above, right));
        ASSERT_OK(
            spec_substitute(ctx, &backwards, okl_flip(c, OKL_AXIS(1)), okl_flip(d, OKL_AXIS(1))));
        for (int64_t i = 0; i < count_of(&x); i++) {
            real sum = value_at(&on, i) * value_at(&x, i);
            if (i % x.shape[1]) sum += value_at(&side, i) * value_at(&x, i - 1);
            if ((i + 1) % x.shape[1]) sum += value_at(&above, i) * value_at(&x, i + 1);
            EXPECT(is_near(&right, i, sum, 64), "equation %d of shape %d", (int)i, s);
        }
    }
}

KERNEL_TEST(the_last_state_of_a_network) {
    static const int shapes[][4] = {{2, 0, 3, 4}, {3, 50, 2, 5}, {2, 40, 33, 20}};
    for (int s = 0; s < COUNT(shapes); s++) {
        const int rows = shapes[s][0], length = shapes[s][1], in = shapes[s][2], out = shapes[s][3];
        const okl_tensor x = uniform(OKL_F32, -1, 1, OKL_SHAPE(rows, length, in));
        const okl_tensor w = uniform(OKL_F32, -0.25, 0.25, OKL_SHAPE(out, in));
        const okl_tensor keep = uniform(OKL_F32, -0.5, 0.5, OKL_SHAPE(out));
        okl_tensor h = blank(OKL_F32, OKL_SHAPE(rows, out));
        ASSERT_OK(spec_last_state(ctx, &h, x, w, keep));
        for (int i = 0; i < rows * out; i++) {
            real state = 0;
            for (int t = 0; t < length; t++) {
                state *= value_at(&keep, i % out);
                for (int d = 0; d < in; d++)
                    state += value_at(&w, i % out * in + d) *
                             value_at(&x, (i / out * length + t) * in + d);
                state = tanhl(state);
            }
            EXPECT(is_near(&h, i, state, 32), "state %d of shape %d", i, s);
        }
    }
}

KERNEL_TEST(until_along_an_index) {
    const okl_tensor x = okl_reshape(LIST(OKL_I32, 4, 6, 1, -9, 11, 0, 0, 0), OKL_SHAPE(2, 4));
    okl_tensor total = to_host(x), bought = like(x, OKL_I64);
    ASSERT_OK(spec_spend(ctx, &total, &bought, x, 10));
    EXPECT_VALUES(total, 4, 10, 10, 10, 0, 0, 0, 0);
    EXPECT_VALUES(bought, 1, 2, 2, 2, 0, 0, 0, 0);
}

KERNEL_TEST(along_sparse_rows) {
    const okl_tensor x = whole_numbers(OKL_I32, 0, 99, OKL_SHAPE(POINTS));
    const okl_tensor ptr = LIST(OKL_I64, -3, 2, 2, 3, 80, 0x7fffffff, 1, 0);
    okl_tensor peak = blank(OKL_I32, OKL_SHAPE(7)), last = to_host(peak);
    ASSERT_OK(spec_sparse_rows(ctx, &peak, &last, ptr, x));
    for (int i = 0; i < 7; i++) {
        int y = 7, top = INT32_MIN;
        for (int p = 0; p < POINTS; p++) {
            if (p < value_at(&ptr, i) || p >= value_at(&ptr, i + 1)) continue;
            y = (3 * y + (int)value_at(&x, p)) % 101;
            top = y > top ? y : top;
        }
        EXPECT(value_at(&peak, i) == top && value_at(&last, i) == y,
               "row %d: got %Lg and %Lg, wanted %d and %d", i, value_at(&peak, i),
               value_at(&last, i), top, y);
    }
}

/* Through NVRTC and a fake driver. Only there do warps have more than one thread. */
TEST(kernels_compile_for_nvidia) {
    install_fake_cuda();
    fake.arch = 90;
    fake.free_bytes = 1 << 28;
    if (okl_open(&ctx, "cuda") == OKL_ERROR_NO_DEVICE) SKIP("NVRTC is not installed");
    okl_tensor x = unfilled(ctx, OKL_F32, OKL_SHAPE(4096)), y = unfilled(ctx, OKL_F32, 1, x.shape);
    okl_tensor z = unfilled(ctx, OKL_F32, 1, x.shape), ints = unfilled(ctx, OKL_I64, 1, x.shape);
    EXPECT_OK(spec_escape(ctx, &ints, unfilled(ctx, OKL_C64, 1, x.shape), 100));
    EXPECT_OK(spec_swing(ctx, &x, &y, z, z, 0.5, 100));
    EXPECT_OK(spec_circle(ctx, &x, &y, z, 100));
    EXPECT_OK(spec_own_hermite(ctx, &x, y, unfilled(ctx, OKL_U32, 1, x.shape)));
    okl_close(ctx);
}
