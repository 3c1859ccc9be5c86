/* Each row is taken in order. Totals of f32 are kept in f64, and sums of f64 with what they lose.
 */
#include <opkiln/kernel.h>

#include "kernel/block.h"
#include "running.h"

#define SAME(x) (x)
#define ZERO(type) ((type){0})

OKL_FN f64 f64_mul(f64 a, f64 b) {
    return a * b;
}
OKL_FN f64 f64_minus_zero(void) {
    return -0.0;
}
OKL_FN c128 c128_minus_zero(void) {
    return f64_complex(-0.0, -0.0);
}
OKL_FN f64 f64_sum(f64 *total, f64 *lost, f64 x) {
    const f64 sum = *total + x, share = sum - *total;
    *lost += (*total - (sum - share)) + (x - share);
    *total = sum;
    return f64_isfinite(sum) && *lost != 0 ? sum + *lost : sum;
}
OKL_FN c128 c128_sum(c128 *total, c128 *lost, c128 z) {
    return f64_complex(f64_sum(&total->re, &lost->re, z.re), f64_sum(&total->im, &lost->im, z.im));
}
OKL_FN void f64_log_sum(f64 *top, f64 *rest, f64 x) {
    const f64 share = f64_exp(*top == x ? 0 : -f64_abs(*top - x));
    *rest = *top < x ? (*rest + 1) * share : *rest + share;
    *top = f64_max(*top, x);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and statements */
/* A row's state is `h`, of type `wide`, and `g`, of type `other`. `step` takes lane j. */
#define LOOP(type, wide, other, pair, start, empty, step)                                          \
    type *const x = of->values;                                                                    \
    pair *const y = of->paired;                                                                    \
    const int count = of->count, abreast = of->abreast;                                            \
    wide *const hs = of->state;                                                                    \
    other *const gs = (void *)((char *)of->state + (size_t)abreast * OKL_STATE_BYTES / 2);         \
    (void)y;                                                                                       \
    for (int j = 0; of->first && j < abreast; j++) {                                               \
        other g = ZERO(other);                                                                     \
        const wide h = start;                                                                      \
        hs[j] = h, gs[j] = g;                                                                      \
        if (count == 0) empty;                                                                     \
    }                                                                                              \
    if (abreast == 1) {                                                                            \
        wide h = *hs;                                                                              \
        other g = *gs;                                                                             \
        for (int j = 0; j < count; j++) step;                                                      \
        *hs = h, *gs = g;                                                                          \
        return;                                                                                    \
    }                                                                                              \
    for (int from = 0; from < count; from += abreast) {                                            \
        OKL_INDEPENDENT for (int r = 0; r < abreast; r++) {                                        \
            const int j = from + r;                                                                \
            wide h = hs[r];                                                                        \
            other g = gs[r];                                                                       \
            step;                                                                                  \
            hs[r] = h, gs[r] = g;                                                                  \
        }                                                                                          \
    }

/* clang-format off */
#define PLAIN(t, name) \
    LOOP(t, t, t, t, t##_##name##_start(), x[j] = h, x[j] = h = t##_##name(h, x[j]))
#define PICK(t, name) \
    LOOP(t, t, i64, i64, t##_##name##_start(&g), (x[j] = h, y[j] = g), \
         (t##_##name(&h, &g, x[j], y[j]), x[j] = h, y[j] = g))
#define WIDE_SUM(t, w, up, down) \
    LOOP(t, w, w, t, w##_minus_zero(), x[j] = ZERO(t), x[j] = down(h = w##_add(h, up(x[j]))))
#define KEPT_SUM(t) \
    LOOP(t, t, t, t, t##_minus_zero(), x[j] = ZERO(t), x[j] = t##_sum(&h, &g, x[j]))
#define SCALED(t, w, up, down) \
    LOOP(t, w, i64, i64, w##_product_start(&g), (x[j] = down(h), y[j] = g), \
         (w##_product(&h, &g, up(x[j]), y[j]), x[j] = down(h), y[j] = g))
#define EXPONENTIALS(t) \
    LOOP(t, f64, f64, t, -f64_inf(), (void)0, (f64_log_sum(&h, &g, x[j]), x[j] = (t)h, y[j] = (t)g))
#define LINE(t, w, up, down, resets) \
    LOOP(t, w, w, t, ZERO(w), (void)0, { \
        const w a = up(y[j]); \
        const w b = up(x[j]); \
        y[j] = down(h); \
        h = resets && !w##_nonzero(a) ? b : w##_add(w##_mul(a, h), b); \
        x[j] = down(h); \
    })

#define ORDERED(X, DTYPE, t) \
    X(DTYPE, MIN, PLAIN(t, min)) X(DTYPE, ARGMIN, PICK(t, argmin)) \
    X(DTYPE, MAX, PLAIN(t, max)) X(DTYPE, ARGMAX, PICK(t, argmax))
#define INTEGER(X, DTYPE, t) \
    ORDERED(X, DTYPE, t) X(DTYPE, ADD, PLAIN(t, add)) X(DTYPE, MUL, PLAIN(t, mul)) \
    X(DTYPE, AFFINE, LINE(t, t, SAME, SAME, false))
#define INEXACT(X, DTYPE, t, w, up, down) \
    X(DTYPE, PRODUCT, SCALED(t, w, up, down)) X(DTYPE, AFFINE, LINE(t, w, up, down, false)) \
    X(DTYPE, RESETTING, LINE(t, w, up, down, true))
#define FOLDS(X) \
    INTEGER(X, I32, i32) INTEGER(X, U32, u32) INTEGER(X, I64, i64) INTEGER(X, U64, u64) \
    ORDERED(X, F32, f32) X(F32, LOG_SUM, EXPONENTIALS(f32)) \
    ORDERED(X, F64, f64) X(F64, LOG_SUM, EXPONENTIALS(f64)) \
    INEXACT(X, F32, f32, f64, (f64), (f32)) X(F32, ADD, WIDE_SUM(f32, f64, (f64), (f32))) \
    INEXACT(X, F64, f64, f64, SAME, SAME) X(F64, ADD, KEPT_SUM(f64)) \
    INEXACT(X, C64, c64, c128, c128_from_c64, c64_from_c128) \
    X(C64, ADD, WIDE_SUM(c64, c128, c128_from_c64, c64_from_c128)) \
    INEXACT(X, C128, c128, c128, SAME, SAME) X(C128, ADD, KEPT_SUM(c128))

#define DEFINE(DTYPE, ROLE, ...) \
    OKL_FN void DTYPE##_##ROLE(const okl_running *of) { __VA_ARGS__ } \
    OKL_CLONE(DTYPE##_##ROLE, (const okl_running *of), { DTYPE##_##ROLE(of); })
#define ENTRY(DTYPE, ROLE, ...) [OKL_##DTYPE][OKL_ROW_##ROLE] = OKL_CLONES(DTYPE##_##ROLE),
/* clang-format on */
FOLDS(DEFINE)
/* NOLINTEND(bugprone-macro-parentheses) */

static okl_running_fn *const folds[][OKL_ROW_CARRIED + 1][OKL_ISA_COUNT] = {FOLDS(ENTRY)};

okl_running_fn *okl__find_running(okl_row_slot slot) {
    return folds[slot.dtype][slot.role][okl__cpu_isa()];
}
