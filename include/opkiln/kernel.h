/* What op code means on the cpu. On devices, templates/lanes.j2 gives it its meaning.
 * Only generated C files include this. */
#ifndef OPKILN_KERNEL_H
#define OPKILN_KERNEL_H

/* An app compiles its own ops with its own flags, and they must be as exact and as fast. */
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "opkiln's generated code needs exact arithmetic: compile this file with -fno-fast-math"
#endif
#if !defined(__clang__) && defined(__SSE2__) && __FLT_EVAL_METHOD__ != 0
#pragma GCC target("fpmath=sse")
#elif __FLT_EVAL_METHOD__ == 1 || __FLT_EVAL_METHOD__ == 2
#error "opkiln's generated code needs exact arithmetic: compile this file without excess precision"
#endif

#ifdef __clang__
/* Clang's pragmas do not reach calls, negations or `?:`, so flags that loosen those are refused. No
 * macro tells of them. This pragma is an error under most, and Clang then shows its line. */
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma float_control(except, on, push) /* opkiln: compile this file with -fno-fast-math */
#pragma float_control(pop)
/* Under the rest, the optimiser knows one of these answers. */
__attribute__((used)) static void okl__refuse_finite_maths(float x) {
    if (__builtin_constant_p(__builtin_isnan(x)) || __builtin_constant_p(__builtin_isinf(x)))
        __asm__(".error \"opkiln needs NaN and infinity: compile this file with -fno-fast-math\"");
}
#pragma float_control(precise, on)
#pragma clang diagnostic pop
#pragma clang fp contract(off)
#define OKL_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#pragma GCC optimize("O3", "no-unsafe-math-optimizations", "no-associative-math")
#pragma GCC optimize("no-reciprocal-math", "signed-zeros", "no-single-precision-constant")
#pragma GCC optimize("fp-contract=off", "no-trapping-math", "no-math-errno")
#define OKL_INDEPENDENT _Pragma("GCC ivdep")
#endif
#pragma GCC diagnostic ignored "-Woverlength-strings"
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wtautological-compare"

#include <math.h>
#include <opkiln/attention.h>
#include <opkiln/indices.h>

/* Under -ffp-contract=fast, Clang fuses a * b + c whatever the pragmas say, and gives no sign of it
 * until the code runs. So op code is compiled without fma, save where a clone inlines it. */
/* clang-format off */
#if defined(__clang__) && defined(__x86_64__) && (defined(__FMA__) || defined(__FMA4__))
#define OKL_BASE_HAS_FMA
#define OKL_WITHOUT_FMA \
    _Pragma("clang attribute push(__attribute__((target(\"no-fma,no-fma4\"))), apply_to=function)")
#define OKL_END_WITHOUT_FMA _Pragma("clang attribute pop")
#else
#define OKL_WITHOUT_FMA
#define OKL_END_WITHOUT_FMA
#endif

OKL_WITHOUT_FMA
#include <opkiln/maths.h>
OKL_END_WITHOUT_FMA

/* Compiles op code here, and keeps its text for the devices. Its `prepare`, if any, follows. */
#ifdef OKL_BASE_HAS_FMA
#define OKL_CODE(name, ...) \
    static const char name##_text[] = #__VA_ARGS__; \
    OKL_WITHOUT_FMA \
    __attribute__((unused)) static const char *name##_prepare(okl_facts *facts); \
    __VA_ARGS__ \
    OKL_END_WITHOUT_FMA
#else
#define OKL_CODE(name, ...) \
    static const char name##_text[] = #__VA_ARGS__; \
    __VA_ARGS__
#endif
/* The same, for code that only one of them has. */
#define OKL_CPU_CODE(...) OKL_WITHOUT_FMA __VA_ARGS__ OKL_END_WITHOUT_FMA
#define OKL_DEVICE_CODE(name, ...) static const char name[] = #__VA_ARGS__;
/* clang-format on */

/* Compiles `body` once for each instruction set; OKL_CLONES(name) lists the results. */
/* clang-format off */
#if defined(__x86_64__) && !defined(OKL_ONE_ISA)
#define OKL_CLONE(name, params, body) \
    static void name##_base params body \
    __attribute__((target("avx2,fma,f16c"))) \
    static void name##_avx2 params body \
    __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma,f16c"))) \
    static void name##_avx512 params body
#define OKL_CLONES(name) {name##_base, name##_avx2, name##_avx512}
#else
#define OKL_CLONE(name, params, body) static void name##_base params body
#define OKL_CLONES(name) {name##_base, name##_base, name##_base}
#endif

/* The clones of a part. One that finds itself fused hands over to `unfused`, which is slower. */
#define OKL_PART_OR(name, unfused) \
    OKL_CLONE(name, (const okl_lanes *e), { if (okl__fuses()) unfused(e); else name(e); })
#ifdef OKL_BASE_HAS_FMA
#define OKL_PART(name) \
    OKL_WITHOUT_FMA \
    __attribute__((noinline)) static void name##_unfused(const okl_lanes *e) { name(e); } \
    OKL_END_WITHOUT_FMA \
    OKL_PART_OR(name, name##_unfused)
#elif defined(__clang__) && defined(__x86_64__)
#define OKL_PART(name) \
    __attribute__((noinline)) static void name##_base(const okl_lanes *e); \
    OKL_PART_OR(name, name##_base)
#else
#define OKL_PART(name) OKL_CLONE(name, (const okl_lanes *e), { name(e); })
#endif
/* clang-format on */

/* The square is 2^-24 more than `rounded`, which only a fused subtraction sees. */
OKL_FN bool okl__fuses(void) {
    static const volatile float root = 0x1.001p0F, rounded = 0x1.002p0F;
    return root * root - rounded > 0x1p-25F;
}

#define OKL_LANES const okl_lanes
#define OKL_N OKL_BLOCK
#define OKL_EACH OKL_INDEPENDENT for (int j = 0, count = e->count & -OKL_GRAIN; j < count; j++)
#define OKL_COUNT e->count
/* In the serial part of a scan: `j` goes in order, and `r` is its row. */
#define OKL_IN_TURN                                                                                \
    for (int from = 0, abreast = e->abreast, count = e->count; from < count; from += abreast)      \
    OKL_INDEPENDENT for (int r = 0, j = from; r < abreast; r++, j++)
/* Runs over some of the elements, `lane` among them. */
#define OKL_NEAR(lane) for (int j = (lane); j <= (lane); j++)
#define OKL_ROLLED
#define OKL_SLOT(type, slot) ((type *)e->slots[slot])
#define OKL_UNIFORM(word) e->facts->uniforms[word]
#define OKL_DTYPE(number) e->facts->dtypes[number]
#define OKL_MEMORY(tensor) e->memory[tensor]
#define OKL_READ(type, tensor, memory, dtype, inside, at) type##_read(memory, dtype, inside, at)
#define OKL_READ_BY_CALL(type, tensor, memory, dtype, inside, at)                                  \
    type##_read_by_call(memory, dtype, inside, at)

#define OKL_UNROLL_STEPS

/* For each of `count` elements: draw n[j] of seeds[j], and the `ways` - 1 after it, of `size` bytes
 * each. `ways` is at most 32. */
OKL_API void okl_draw(void *to, int size, const u64 *seeds, const u64 *n, int count, int ways);
#define u64_random_each(to, seeds, n, count, neighbours, ways)                                     \
    okl_draw(to, sizeof *(to), seeds, n, count, ways)
#define u64_random64_each u64_random_each

/* Outside a window, sites are for devices alone, and each `read` is done as it is written. */
#define OKL_PLACES(site, rank) (void)site##_axes
#define OKL_PLACE_AT(site, axis, subscript)
#define OKL_READ_AT(type, name, read, site, number, tensor, rank)                                  \
    (void)name##_shifts;                                                                           \
    const type name = read

/* What the part of a window uses. Sizes and strides, and `number`, `rank` and `sure`, are for
 * devices. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */
#define OKL_ROOM(at) (void *)(e->reader->room + (size_t)(at)*OKL_ROOM_LANES)
#define OKL_ARRAY(type, name, at) type *const name = OKL_ROOM(at)
#define OKL_SITE(name, rank, at) OKL_ARRAY(i64, name, at)
#define OKL_EACH_AIMED(sites)                                                                      \
    for (int j = 0, count = ~e->reader->steady & (sites) ? e->count : 2; j < count; j++)
#define OKL_AIM(site, number, tensor)                                                              \
    const u32 site##_odd = e->reader->steady >> (number)&1 ? 0 : e->reader->aim(e, tensor, site)
#define OKL_FETCH(type, name, at, site, number, tensor, rank, sure)                                \
    (void)site##_axes;                                                                             \
    const type *const name =                                                                       \
        e->reader->fetch(e, tensor, site, site##_odd, name##_shifts, OKL_ROOM(at))
#define OKL_FETCH_ONE(type, name, site, number, tensor, rank, sure)                                \
    (void)site##_axes;                                                                             \
    type name##_found;                                                                             \
    e->reader->fetch_one(e, tensor, site, name##_shifts, &name##_found);                           \
    const type name = name##_found
/* NOLINTEND(bugprone-macro-parentheses) */
#define OKL_BLOCKS(n, length) for (i64 from##n = 0; from##n < (length); from##n += OKL_SUM_BLOCK)
#define OKL_BLOCK_END(n, length) i64_min(from##n + OKL_SUM_BLOCK, length)
#define OKL_ROUNDS(n, from, to)                                                                    \
    for (i64 far##n = (from), near##n = 0; far##n + near##n < (to); far##n++)
#define OKL_JOIN(n, type, join, totals)
#define OKL_JOIN_PICKS(n, type, join, best, at)
#define OKL_ROUND(n) far##n

typedef const void *okl_memory;
typedef uint64_t okl_offset;

static inline int64_t okl__on_axis(const int64_t *list, int rank, int64_t axis, int64_t absent) {
    if (axis < -rank || axis >= rank) return absent;
    return list[axis < 0 ? axis + rank : axis];
}

static inline int64_t okl__shape(const okl_tensor *t, int64_t axis) {
    return okl__on_axis(t->shape, t->rank, axis, 1);
}

static inline int64_t okl__stride(const okl_tensor *t, int64_t axis) {
    return okl__on_axis(t->strides, t->rank, axis, 0);
}

static inline int64_t okl__rank(const okl_tensor *t) {
    return t->rank;
}

static inline int64_t okl__len(const okl_tensor *t) {
    uint64_t count = 1;
    for (int axis = 0; axis < t->rank; axis++) count *= (uint64_t)t->shape[axis];
    return (int64_t)count;
}

static inline int64_t okl__buffer_len(const okl_tensor *t) {
    return (int64_t)(t->bytes / okl_dtype_size(t->dtype));
}

#endif
