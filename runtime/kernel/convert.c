/* Loads and stores for the cpu back end, compiled for each instruction set. */
#include <opkiln/kernel.h>

#include "base/settings.h"
#include "block.h"

#define AS_IT_IS(x) (x)
#define NOT_ZERO(x) ((x) != 0)

/* dtype, its element, its compute type, and the conversions each way */
#define DTYPES(X)                                                                                  \
    X(BOOL, u8, i32, NOT_ZERO, (u8))                                                               \
    X(I8, i8, i32, AS_IT_IS, (i8))                                                                 \
    X(I16, i16, i32, AS_IT_IS, (i16))                                                              \
    X(U8, u8, i32, AS_IT_IS, (u8))                                                                 \
    X(U16, u16, i32, AS_IT_IS, (u16))                                                              \
    X(F8E4M3, u8, f32, f8e4m3_widen, (u8)f8e4m3_narrow)                                            \
    X(F8E5M2, u8, f32, f8e5m2_widen, (u8)f8e5m2_narrow)                                            \
    X(BF16, u16, f32, bf16_widen, (u16)bf16_narrow)                                                \
    X(F16, u16, f32, f16_widen, (u16)f16_narrow)                                                   \
    X(I32_AS_I64, i32, i64, AS_IT_IS, (i32))                                                       \
    X(U32, word, word, AS_IT_IS, AS_IT_IS)                                                         \
    X(U64, pair, pair, AS_IT_IS, AS_IT_IS)                                                         \
    X(C128, quad, quad, AS_IT_IS, AS_IT_IS)

/* The wide dtypes are copied as bits. A complex number is only as aligned as its components. */
typedef u32 __attribute__((may_alias)) word;
typedef u64 __attribute__((may_alias, aligned(4))) pair;
typedef struct __attribute__((may_alias)) {
    u64 halves[2];
} quad;

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are statements, types and casts */
/* The usual steps are spelled out, so that the compiler makes vector loops of them. */
#define ALONG_ROW(p, statement)                                                                    \
    if ((p).step == 1)                                                                             \
        for (int64_t x = 0, at = 0; x < (p).length; x++, at++) statement;                          \
    else if ((p).step == -1)                                                                       \
        for (int64_t x = 0, at = 0; x < (p).length; x++, at--) statement;                          \
    else if ((p).step == 0)                                                                        \
        for (int64_t x = 0, at = 0; x < (p).length; x++) statement;                                \
    else                                                                                           \
        for (int64_t x = 0, at = 0; x < (p).length; x++, at += (p).step) statement

/* Rounds in vectors, and then stores one by one. The last chunk may overlap the one before. */
enum { CHUNK = 32 };
#define IN_CHUNKS(p, element, narrow)                                                              \
    for (int64_t done = 0; done < (p).length; done += CHUNK) {                                     \
        const int64_t start = okl__min(done, (p).length - CHUNK);                                  \
        element chunk[CHUNK];                                                                      \
        for (int x = 0; x < CHUNK; x++) chunk[x] = narrow(from[start + x]);                        \
        _Pragma("GCC unroll 4") for (int x = 0; x < CHUNK; x++) to[(start + x) * (p).step] =       \
            chunk[x];                                                                              \
    }

#define CONVERSIONS(NAME, element, lane, widen, narrow)                                            \
    OKL_CLONE(widen_##NAME, (void *lanes, const void *first, okl_patch p), {                       \
        for (int64_t y = 0; y < p.rows; y++) {                                                     \
            lane *restrict to = (lane *)lanes + y * p.length;                                      \
            const element *restrict from = (const element *)first + y * p.row_step;                \
            if (p.step == 2) /* as one of a pair has */                                            \
                for (int64_t x = 0; x < p.length; x++) to[x] = widen(from[2 * x]);                 \
            else                                                                                   \
                ALONG_ROW(p, to[x] = widen(from[at]));                                             \
        }                                                                                          \
    })                                                                                             \
    OKL_CLONE(narrow_##NAME, (void *first, const void *lanes, okl_patch p), {                      \
        for (int64_t y = 0; y < p.rows; y++) {                                                     \
            element *restrict to = (element *)first + y * p.row_step;                              \
            const lane *restrict from = (const lane *)lanes + y * p.length;                        \
            if (p.step == 1)                                                                       \
                for (int x = 0; x < p.length; x++) to[x] = narrow(from[x]);                        \
            else if (sizeof(element) == sizeof(lane) || p.length < CHUNK)                          \
                for (int x = 0; x < p.length; x++) to[x * p.step] = narrow(from[x]);               \
            else                                                                                   \
                IN_CHUNKS(p, element, narrow)                                                      \
        }                                                                                          \
    })
/* NOLINTEND(bugprone-macro-parentheses) */
DTYPES(CONVERSIONS) /* NOLINT(bugprone-signed-char-misuse,cert-str34-c): i8 is a number */

typedef void conversion(void *to, const void *from, okl_patch patch);
#define ENTRY(NAME, ...) [OKL_##NAME] = {OKL_CLONES(widen_##NAME), OKL_CLONES(narrow_##NAME)},
static conversion *const conversions[][2][OKL_ISA_COUNT] = {DTYPES(ENTRY)};

OKL_FN void count_up(int64_t *restrict to, int64_t first, okl_patch p) {
    for (int y = 0; y < p.rows; y++, to += p.length) {
        uint64_t value = (uint64_t)(first + y * p.row_step);
        for (int x = 0; x < p.length; x++, value += (uint64_t)p.step) to[x] = (int64_t)value;
    }
}
OKL_CLONE(count_up, (int64_t * to, int64_t first, okl_patch p), { count_up(to, first, p); })

static int isa;

__attribute__((constructor)) static void find_isa(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    isa = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    isa += isa && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#endif
    isa = (int)okl__number_setting("OPKILN_CPU_ISA", 0, isa, isa);
}

int okl__cpu_isa(void) {
    return isa;
}

static okl_dtype converted_as(okl_dtype dtype) {
    const size_t size = okl_dtype_size(dtype);
    return size < 4 ? dtype : okl__bits_type(size);
}

void okl__widen(okl_dtype dtype, void *lanes, const void *first, okl_patch patch) {
    conversions[converted_as(dtype)][0][isa](lanes, first, patch);
}

void okl__narrow(okl_dtype dtype, void *first, const void *lanes, okl_patch patch) {
    conversions[converted_as(dtype)][1][isa](first, lanes, patch);
}

void okl__count_up(int64_t *lanes, int64_t first, okl_patch patch) {
    static void (*const clones[])(int64_t *, int64_t, okl_patch) = OKL_CLONES(count_up);
    clones[isa](lanes, first, patch);
}

okl_scalar okl__element_value(okl_dtype dtype, const void *element) {
    union {
        i32 i32;
        u32 u32;
        i64 i64;
        u64 u64;
        f32 f32[2];
        f64 f64[2];
    } lane;
    okl__widen(dtype, &lane, element, (okl_patch){1, 1, 1, 0});
    switch (okl__compute_type(dtype)) {
    case OKL_I32: return okl_scalar_i64(lane.i32);
    case OKL_U32: return okl_scalar_u64(lane.u32);
    case OKL_I64: return okl_scalar_i64(lane.i64);
    case OKL_U64: return okl_scalar_u64(lane.u64);
    case OKL_F32: return okl_scalar_f64(lane.f32[0]);
    case OKL_F64: return okl_scalar_f64(lane.f64[0]);
    case OKL_C64: return okl_scalar_c128(lane.f32[0], lane.f32[1]);
    default: return okl_scalar_c128(lane.f64[0], lane.f64[1]);
    }
}
