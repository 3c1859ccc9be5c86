#include "kernel/simd.h"

#include "cpu_softmax.h"
#include "kernel/block.h"

double okl__fade(double old_top, double new_top) {
    if (old_top == new_top) return 1;
    return old_top == -INFINITY ? 0 : exp(old_top - new_top);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */

/* Compilers make vector loops for the greatest of integers, but not of floats. These integers have
 * the floats' order. */
#define GREATEST(real, whole, most, isa)                                                           \
    TARGET_##isa INLINE real real##_greatest_##isa(const real *values, int count) {                \
        whole best = -most, largest = 0;                                                           \
        for (int j = 0; j < count; j++) {                                                          \
            const whole bits = (whole)real##_bits(values[j]), size = bits & most;                  \
            const whole ranked = bits ^ (bits >> (8 * sizeof bits - 1) & most);                    \
            best = ranked > best ? ranked : best, largest = size > largest ? size : largest;       \
        }                                                                                          \
        if (real##_isnan(real##_from_bits(largest))) return real##_nan();                          \
        return real##_from_bits(best < 0 ? best ^ most : best);                                    \
    }

#define TOTAL(real, isa, bytes)                                                                    \
    TARGET_##isa INLINE real real##_total_##isa(const real *values, int count) {                   \
        typedef VECTOR(real, bytes) vector;                                                        \
        typedef VECTOR(real, 16) piece;                                                            \
        union {                                                                                    \
            vector whole;                                                                          \
            piece pieces[(bytes) / 16];                                                            \
        } sums = {{0}};                                                                            \
        for (int j = 0; j < count; j += (bytes) / sizeof(real))                                    \
            sums.whole += *(const vector *)(values + j);                                           \
        piece sum = sums.pieces[0];                                                                \
        EACH(n, (bytes) / 16 - 1) sum += sums.pieces[n + 1];                                       \
        const int last = 16 / sizeof(real) - 1;                                                    \
        return last == 1 ? sum[0] + sum[1] : (sum[0] + sum[last - 1]) + (sum[1] + sum[last]);      \
    }

/* While all scores are -inf their weights are 0, since a later one may be greater. */
#define WEIGH(real, isa)                                                                           \
    TARGET_##isa static double real##_weigh_##isa(void *scores, int count, okl_weights *so_far) {  \
        real *const values = scores;                                                               \
        count &= -OKL_GRAIN;                                                                       \
        const real old = (real)so_far->top, found = real##_greatest_##isa(values, count);          \
        const real top = found > old || real##_isnan(found) ? found : old;                         \
        const real base = top == -real##_inf() ? 0 : top;                                          \
        for (int j = 0; j < count; j++) values[j] = real##_exp(values[j] - base);                  \
        const real total = real##_total_##isa(values, count);                                      \
        const double fade = top == old ? 1 : (real)okl__fade(old, top);                            \
        *so_far = (okl_weights){top, so_far->total * fade + total};                                \
        return fade;                                                                               \
    }

#define LINES(real, isa)                                                                           \
    TARGET_##isa static void real##_hide_##isa(void *scores, int count) {                          \
        for (int j = 0; j < count; j++) ((real *)scores)[j] = -real##_inf();                       \
    }                                                                                              \
    TARGET_##isa static bool real##_are_finite_##isa(const void *values, int64_t count) {          \
        int others = 0;                                                                            \
        for (int64_t j = 0; j < count; j++)                                                        \
            others |= !(real##_abs(((const real *)values)[j]) < real##_inf());                     \
        return !others;                                                                            \
    }                                                                                              \
    TARGET_##isa static void real##_add_##isa(void *restrict sums, double fade,                    \
                                              const void *restrict more, int64_t count) {          \
        for (int64_t j = 0; j < count; j++)                                                        \
            ((real *)sums)[j] = ((real *)sums)[j] * (real)fade + ((const real *)more)[j];          \
    }                                                                                              \
    TARGET_##isa static void real##_add_to_doubles_##isa(double *restrict sums, double fade,       \
                                                         const void *restrict more, double scale,  \
                                                         int64_t count) {                          \
        for (int64_t j = 0; j < count; j++)                                                        \
            sums[j] = sums[j] * fade + ((const real *)more)[j] * scale;                            \
    }                                                                                              \
    TARGET_##isa static void real##_divide_##isa(                                                  \
        void *restrict means, const double *restrict sums, double total, int64_t count) {          \
        for (int64_t j = 0; j < count; j++) ((real *)means)[j] = (real)(sums[j] / total);          \
    }

#define LOOPS(real, whole, most, isa, bytes)                                                       \
    GREATEST(real, whole, most, isa) TOTAL(real, isa, bytes) WEIGH(real, isa) LINES(real, isa)
#define ENTRY(real, isa)                                                                           \
    {                                                                                              \
        real##_weigh_##isa, real##_hide_##isa, real##_are_finite_##isa, real##_add_##isa,          \
            real##_add_to_doubles_##isa, real##_divide_##isa                                       \
    }
#define LEVEL(isa, bytes)                                                                          \
    LOOPS(f32, i32, INT32_MAX, isa, bytes)                                                         \
    LOOPS(f64, i64, INT64_MAX, isa, bytes)                                                         \
    static const okl_softmax_loops level_##isa[] = {ENTRY(f32, isa), ENTRY(f64, isa)};
/* NOLINTEND(bugprone-macro-parentheses) */

LEVEL(0, 16)
#ifdef __x86_64__
LEVEL(1, 32)
LEVEL(2, 64)
static const okl_softmax_loops *const levels[] = {level_0, level_1, level_2};
#else
static const okl_softmax_loops *const levels[] = {level_0};
#endif

const okl_softmax_loops *okl__softmax_loops(okl_dtype type) {
    return &levels[okl__cpu_isa()][type == OKL_F64];
}
