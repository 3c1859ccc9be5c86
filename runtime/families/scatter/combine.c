#include <opkiln/kernel.h>

#include "combine.h"

#define AS_IT_IS(x) (x)
#define NOT_ZERO(x) ((x) != 0)

/* dtype, its element, its compute type, and the conversions each way */
#define REALS(X)                                                                                   \
    X(BOOL, u8, i32, NOT_ZERO, (u8))                                                               \
    X(I8, i8, i32, AS_IT_IS, (i8))                                                                 \
    X(I16, i16, i32, AS_IT_IS, (i16))                                                              \
    X(I32, i32, i32, AS_IT_IS, AS_IT_IS)                                                           \
    X(I64, i64, i64, AS_IT_IS, AS_IT_IS)                                                           \
    X(U8, u8, i32, AS_IT_IS, (u8))                                                                 \
    X(U16, u16, i32, AS_IT_IS, (u16))                                                              \
    X(U32, u32, u32, AS_IT_IS, AS_IT_IS)                                                           \
    X(U64, u64, u64, AS_IT_IS, AS_IT_IS)                                                           \
    X(F8E4M3, u8, f32, f8e4m3_widen, (u8)f8e4m3_narrow)                                            \
    X(F8E5M2, u8, f32, f8e5m2_widen, (u8)f8e5m2_narrow)                                            \
    X(BF16, u16, f32, bf16_widen, (u16)bf16_narrow)                                                \
    X(F16, u16, f32, f16_widen, (u16)f16_narrow)                                                   \
    X(F32, f32, f32, AS_IT_IS, AS_IT_IS)                                                           \
    X(F64, f64, f64, AS_IT_IS, AS_IT_IS)

/* Asks for an element that a later round will write. Its number may be anything. */
enum { AHEAD = 24, CACHED_SUMS = 1 << 14 };
static inline void ask_for(const void *first, int64_t number, size_t size) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    __builtin_prefetch((const void *)((uintptr_t)first + (uint64_t)number * size), 1);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and casts */
#define WRITER(name, element, lane, result)                                                        \
    static void name(void *out, const int64_t *places, const void *values, int count) {            \
        element *restrict to = out;                                                                \
        const lane *restrict from = values;                                                        \
        if (!places)                                                                               \
            for (int64_t j = 0, at = 0; j < count; at = ++j) to[at] = result;                      \
        else                                                                                       \
            for (int64_t j = 0, at; j < count; j++) {                                              \
                if (j + AHEAD < count) ask_for(to, places[j + AHEAD], sizeof *to);                 \
                if ((at = places[j]) != OKL_NOWHERE) to[at] = result;                              \
            }                                                                                      \
    }
#define ANY_WRITERS(NAME, element, lane, widen, narrow)                                            \
    WRITER(set_##NAME, element, lane, narrow(from[j]))                                             \
    WRITER(add_##NAME, element, lane, narrow(lane##_add(widen(to[at]), from[j])))
#define REAL_WRITERS(NAME, element, lane, widen, narrow)                                           \
    ANY_WRITERS(NAME, element, lane, widen, narrow)                                                \
    WRITER(min_##NAME, element, lane, narrow(lane##_min(widen(to[at]), from[j])))                  \
    WRITER(max_##NAME, element, lane, narrow(lane##_max(widen(to[at]), from[j])))
/* NOLINTEND(bugprone-macro-parentheses) */

/* c64 is moved as a u64, though it is only as aligned as its components. */
typedef u64 __attribute__((may_alias, aligned(4))) pair;
WRITER(set_pair, pair, pair, from[j])
REALS(REAL_WRITERS) /* NOLINT(bugprone-signed-char-misuse,cert-str34-c): i8 is a number */
ANY_WRITERS(C64, c64, c64, AS_IT_IS, AS_IT_IS)
ANY_WRITERS(C128, c128, c128, AS_IT_IS, AS_IT_IS)

okl_write_fn *okl__writer(okl_dtype dtype, okl_write write) {
#define ENTRY(NAME, ...) [OKL_##NAME] = {set_##NAME, add_##NAME, min_##NAME, max_##NAME},
    static okl_write_fn *const writers[][4] = {
        [OKL_C64] = {set_C64, add_C64}, [OKL_C128] = {set_C128, add_C128}, REALS(ENTRY)};
    return dtype == OKL_U64 && write == OKL_WRITE_SET ? set_pair : writers[dtype][write];
}

/* A sum, and what its roundings have lost. */
typedef struct {
    f64 sum, lost;
} long_sum;

static inline long_sum long_add(long_sum a, f64 b) {
    const f64 sum = a.sum + b, taken = sum - a.sum;
    return (long_sum){sum, a.lost + ((a.sum - (sum - taken)) + (b - taken))};
}
static inline long_sum long_join(long_sum a, long_sum b) {
    return long_add((long_sum){a.sum, a.lost + b.lost}, b.sum);
}
static inline f64 long_finish(long_sum a) {
    return a.lost != 0 && isfinite(a.lost) ? a.sum + a.lost : a.sum;
}

#define PLUS(a, b) ((a) + (b))
#define EACH_PART(parts) for (int64_t k = 0; k < (parts); k++)

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and casts */
#define SUMMER(name, parts, lane, sum, zero, add, join, finish)                                    \
    static void clear_##name(void *sums, int64_t count) {                                          \
        EACH_PART(parts *count)((sum *)sums)[k] = zero;                                            \
    }                                                                                              \
    static void add_##name(void *sums, const okl_grid *of, const int64_t *places,                  \
                           const void *values, int count) {                                        \
        sum *restrict to = sums;                                                                   \
        const lane *restrict from = values;                                                        \
        if (!places) {                                                                             \
            EACH_PART(parts *(int64_t)count) to[k] = add(to[k], from[k]);                          \
            return;                                                                                \
        }                                                                                          \
        const okl_grid grid = *of;                                                                 \
        for (int64_t j = 0; j < count; j++) {                                                      \
            if (grid.count > CACHED_SUMS && j + AHEAD < count)                                     \
                ask_for(to, okl__key_of(&grid, places[j + AHEAD]), parts * sizeof *to);            \
            if (places[j] == OKL_NOWHERE) continue;                                                \
            sum *const own = to + parts * okl__key_of(&grid, places[j]);                           \
            EACH_PART(parts) own[k] = add(own[k], from[parts * j + k]);                            \
        }                                                                                          \
    }                                                                                              \
    static void join_##name(void *sums, const void *more, int64_t count) {                         \
        sum *restrict to = sums;                                                                   \
        EACH_PART(parts *count) to[k] = join(to[k], ((const sum *)more)[k]);                       \
    }                                                                                              \
    static void finish_##name(void *values, const void *sums, int count) {                         \
        EACH_PART(parts *(int64_t)count)((lane *)values)[k] = finish(((const sum *)sums)[k]);      \
    }                                                                                              \
    static const okl_summer name##_summer = {parts * sizeof(sum), clear_##name, add_##name,        \
                                             join_##name, finish_##name};
/* NOLINTEND(bugprone-macro-parentheses) */

SUMMER(u32, 1, u32, u32, 0, PLUS, PLUS, AS_IT_IS)
SUMMER(u64, 1, u64, u64, 0, PLUS, PLUS, AS_IT_IS)
SUMMER(f32, 1, f32, f64, -0.0, PLUS, PLUS, (f32))
SUMMER(c64, 2, f32, f64, -0.0, PLUS, PLUS, (f32))
SUMMER(f64, 1, f64, long_sum, ((long_sum){-0.0, 0}), long_add, long_join, long_finish)
SUMMER(c128, 2, f64, long_sum, ((long_sum){-0.0, 0}), long_add, long_join, long_finish)

const okl_summer *okl__summer(okl_dtype compute_type) {
    switch (compute_type) {
    case OKL_F32: return &f32_summer;
    case OKL_F64: return &f64_summer;
    case OKL_C64: return &c64_summer;
    case OKL_C128: return &c128_summer;
    default: return okl_dtype_size(compute_type) == 4 ? &u32_summer : &u64_summer;
    }
}
