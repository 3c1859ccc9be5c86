/* The folds of the cpu back end, compiled for each instruction set. */
#include <opkiln/kernel.h>

#include "kernel/block.h"
#include "rows.h"

/* clang-format off */
#define ORDERED(X, DTYPE, type) \
    X(DTYPE, type, MIN, min, SINGLE) X(DTYPE, type, ARGMIN, argmin, PICK) \
    X(DTYPE, type, MAX, max, SINGLE) X(DTYPE, type, ARGMAX, argmax, PICK)
#define WRAPPING(X, DTYPE, type) X(DTYPE, type, ADD, add, SINGLE) X(DTYPE, type, MUL, mul, SINGLE)
#define ROUNDING(X, DTYPE, type) X(DTYPE, type, ADD, add, SINGLE) X(DTYPE, type, PRODUCT, product, PAIR)
#define FOLDS(X) \
    ORDERED(X, I32, i32) WRAPPING(X, I32, i32) ORDERED(X, U32, u32) WRAPPING(X, U32, u32) \
    ORDERED(X, I64, i64) WRAPPING(X, I64, i64) ORDERED(X, U64, u64) WRAPPING(X, U64, u64) \
    ORDERED(X, F32, f32) ROUNDING(X, F32, f32) ORDERED(X, F64, f64) ROUNDING(X, F64, f64) \
    ROUNDING(X, C64, c64) ROUNDING(X, C128, c128)
/* clang-format on */

enum { PICK_LANES = 32 };

/* NOLINTBEGIN(bugprone-macro-parentheses,readability-non-const-parameter) */
/* Joins the second half of the lines to the first. */
#define HALVE(join)                                                                                \
    const int64_t count = depth / 2 * width, far = depth * width - count;                          \
    OKL_INDEPENDENT for (int64_t j = 0; j < count; j++)(join);                                     \
    depth -= depth / 2
/* The same three times over, with nothing stored on the way. */
#define TWO(f, n) f(v[j + n * far], v[j + (n + 4) * far])
#define HALVE_THRICE(f)                                                                            \
    const int64_t far = (depth /= 8) * width;                                                      \
    OKL_INDEPENDENT for (int64_t j = 0; j < far; j++) v[j] =                                       \
        f(f(TWO(f, 0), TWO(f, 2)), f(TWO(f, 1), TWO(f, 3)))

#define SINGLE(type, name)                                                                         \
    for (int j = 0; depth == 0 && j < width; j++) v[j] = type##_##name##_start();                  \
    while (depth > 1) {                                                                            \
        if (depth % 8 == 0) {                                                                      \
            HALVE_THRICE(type##_##name);                                                           \
        } else {                                                                                   \
            HALVE(v[j] = type##_##name(v[j], v[j + far]));                                         \
        }                                                                                          \
    }
#define PAIR(type, name)                                                                           \
    for (int j = 0; depth == 0 && j < width; j++) v[j] = type##_##name##_start(&paired[j]);        \
    while (depth > 1) {                                                                            \
        HALVE(type##_##name(&v[j], &paired[j], v[j + far], paired[j + far]));                      \
    }

/* The terms of a lone row: its best value is found first, and then where that first stands. */
#define PICK_IN_ROW(type, better)                                                                  \
    type best[PICK_LANES];                                                                         \
    const int count = lines->depth, whole = count / PICK_LANES * PICK_LANES;                       \
    for (int j = 0; j < PICK_LANES; j++) best[j] = v[0];                                           \
    for (int y = 0; y < whole; y += PICK_LANES)                                                    \
        for (int j = 0; j < PICK_LANES; j++) best[j] = better(best[j], v[y + j]);                  \
    for (int j = 0; j < count - whole; j++) best[j] = better(best[j], v[whole + j]);               \
    for (int half = PICK_LANES / 2; half; half /= 2)                                               \
        OKL_INDEPENDENT for (int j = 0; j < half; j++) best[j] = better(best[j], best[j + half]);  \
    const u32 backwards = -(u32)(lines->step < 0);                                                 \
    u32 at = UINT32_MAX;                                                                           \
    for (int j = 0; j < count; j++) {                                                              \
        const u32 misses = (u32)(v[j] != best[0]) & (u32)(v[j] == v[j]);                           \
        at = u32_min(at, ((u32)j ^ backwards) | -misses);                                          \
    }                                                                                              \
    at ^= backwards;                                                                               \
    v[0] = v[at], paired[0] = lines->first + at * lines->step

/* Terms fold into their first line, so that only that needs positions. */
#define PICK(type, name)                                                                           \
    if (!lines->step) {                                                                            \
        PAIR(type, name)                                                                           \
    } else if (width == 1) {                                                                       \
        PICK_IN_ROW(type, BETTER_##name(type));                                                    \
    } else {                                                                                       \
        for (int64_t j = 0; j < width; j++) paired[j] = lines->first;                              \
        for (int64_t y = 1; y < depth; y++)                                                        \
            OKL_INDEPENDENT for (int64_t j = 0; j < width; j++) type##_##name(                     \
                &v[j], &paired[j], v[j + y * width], lines->first + y * lines->step);              \
    }
#define BETTER_argmin(type) type##_min
#define BETTER_argmax(type) type##_max

#define DEFINE(DTYPE, type, ROLE, name, KIND)                                                      \
    OKL_CLONE(fold_##type##_##name, (void *values, int64_t *paired, const okl_lines *lines), {     \
        type *v = values;                                                                          \
        const int64_t width = lines->width;                                                        \
        int64_t depth = lines->depth;                                                              \
        (void)paired;                                                                              \
        KIND(type, name)                                                                           \
    })
FOLDS(DEFINE)
/* NOLINTEND(bugprone-macro-parentheses,readability-non-const-parameter) */

#define ENTRY(DTYPE, type, ROLE, name, KIND)                                                       \
    [OKL_##DTYPE][OKL_ROW_##ROLE] = OKL_CLONES(fold_##type##_##name),
static okl_fold_fn *const folds[][OKL_ROW_DERIVED + 1][OKL_ISA_COUNT] = {FOLDS(ENTRY)};

okl_fold_fn *okl__find_fold(okl_row_slot slot) {
    return folds[slot.dtype][slot.role][okl__cpu_isa()];
}
