/* The kernel for many rows, and the transposition that packs its columns. */
#include "simd.h"

#include "block.h"
#include "strips.h"

#include <string.h>

#define ADD_PRODUCT(sum, a, b) ((sum) + *(a) * (b))

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type */
#define STRIP(name, real, add, isa, bytes, count)                                                  \
    TARGET_##isa static void name##_strip_##isa(const okl_strip *given) {                          \
        typedef VECTOR(real, bytes) vector;                                                        \
        const okl_strip s = *given;                                                                \
        const int64_t odd = s.reals - 1, step = s.row_step * s.reals;                              \
        const int64_t pitch = s.sums_pitch * s.reals, end = s.depth * step;                        \
        const vector *columns = s.columns;                                                         \
        const real *rows[OKL_STRIP_ROWS];                                                          \
        EACH(y, OKL_STRIP_ROWS) {                                                                  \
            const int64_t row = okl__min(y >> odd, s.height - 1);                                  \
            rows[y] = (const real *)s.rows + row * s.row_pitch * s.reals + (y & odd);              \
        }                                                                                          \
        real *sums = s.sums, *const last = sums + (int64_t)s.width * s.reals;                      \
        for (; sums < last; sums += (count) * ((bytes) / sizeof(real))) {                          \
            vector held[OKL_STRIP_ROWS][count];                                                    \
            EACH(y, OKL_STRIP_ROWS) EACH(x, count) {                                               \
                held[y][x] = (vector){0};                                                          \
                if (x * (bytes) % 64 == 0) __builtin_prefetch((vector *)(sums + y * pitch) + x);   \
            }                                                                                      \
            _Pragma("GCC unroll 2") for (int64_t z = 0; z < end; z += step, columns += (count)) {  \
                EACH(y, OKL_STRIP_ROWS)                                                            \
                EACH(x, count) held[y][x] = add(held[y][x], rows[y] + z, columns[x]);              \
            }                                                                                      \
            EACH(y, OKL_STRIP_ROWS) EACH(x, count) {                                               \
                vector *to = (vector *)(sums + y * pitch) + x;                                     \
                if (!s.fresh) held[y][x] += *to;                                                   \
                *to = held[y][x];                                                                  \
            }                                                                                      \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Each instruction set gets vectors of its own size, and as many as its registers hold. */
#define LEVEL(isa, bytes, count)                                                                   \
    STRIP(u32, u32, ADD_PRODUCT, isa, bytes, count)                                                \
    STRIP(u64, u64, ADD_PRODUCT, isa, bytes, count)                                                \
    STRIP(f32, f32, ADD_PRODUCT, isa, bytes, count)                                                \
    STRIP(f64, f64, ADD_PRODUCT, isa, bytes, count)                                                \
    static const level level_##isa = {                                                             \
        {u32_strip_##isa, u64_strip_##isa, f32_strip_##isa, f64_strip_##isa}, (bytes) * (count)};

typedef struct {
    okl_strip_fn *strips[4];
    int bytes;
} level;

LEVEL(0, 16, 2)
#ifdef __x86_64__
LEVEL(1, 32, 2)
LEVEL(2, 64, 4)
static const level *const levels[] = {&level_0, &level_1, &level_2};

#define PAIRS_0(sum, a, b)                                                                         \
    ((sum) + (vector)_mm_madd_epi16(_mm_set1_epi32((i32) * (a)), (__m128i)(b)))
#define PAIRS_1(sum, a, b)                                                                         \
    ((sum) + (vector)_mm256_madd_epi16(_mm256_set1_epi32((i32) * (a)), (__m256i)(b)))
#define PAIRS_2(sum, a, b)                                                                         \
    ((sum) + (vector)_mm512_madd_epi16(_mm512_set1_epi32((i32) * (a)), (__m512i)(b)))
STRIP(pairs, u32, PAIRS_0, 0, 16, 2)
STRIP(pairs, u32, PAIRS_1, 1, 32, 2)
STRIP(pairs, u32, PAIRS_2, 2, 64, 4)
static okl_strip_fn *const pairs[] = {pairs_strip_0, pairs_strip_1, pairs_strip_2};

/* The instruction for bf16 is two fused steps, the high halves first, but it takes what is
 * subnormal for 0. The careful kernels take the same steps, so where none is they give the same
 * bits. */
#define WORD_AT(a) (*(const word *)(a))
#define HIGH(words) (vector)((words)&0xffff0000)
#define LOW(words) (vector)((words) << 16)
#define BF16_STEPS(sum, a, b) ((sum) + HIGH(a) * HIGH(b) + LOW(a) * LOW(b))
#define CAREFUL_1(sum, a, b) BF16_STEPS(sum, (words_1)_mm256_set1_epi32(WORD_AT(a)), (words_1)(b))
#define CAREFUL_2(sum, a, b) BF16_STEPS(sum, (words_2)_mm512_set1_epi32(WORD_AT(a)), (words_2)(b))
#define BF16_1(sum, a, b)                                                                          \
    _mm256_dpbf16_ps(sum, (__m256bh)_mm256_set1_epi32(WORD_AT(a)), (__m256bh)(b))
#define BF16_2(sum, a, b)                                                                          \
    _mm512_dpbf16_ps(sum, (__m512bh)_mm512_set1_epi32(WORD_AT(a)), (__m512bh)(b))
typedef i32 __attribute__((may_alias)) word;
typedef VECTOR(u32, 32) words_1;
typedef VECTOR(u32, 64) words_2;
STRIP(careful, f32, CAREFUL_1, 1, 32, 2)
STRIP(careful, f32, CAREFUL_2, 2, 64, 4)
STRIP(narrow_bf16, f32, BF16_1, 3, 32, 2)
STRIP(bf16, f32, BF16_2, 3, 64, 4)

/* AMD's processors run that instruction as often as a single fused step. */
static bool has_quick_bf16(void) {
    return okl__cpu_isa() == 2 && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16");
}
#else
static const level *const levels[] = {&level_0};
static okl_strip_fn *const pairs[] = {NULL};
#endif

static okl_strip_kernel kernel_of(okl_dtype sum, okl_dtype fits, int isa) {
    const bool wide = sum == OKL_I64 || sum == OKL_U64 || sum == OKL_F64 || sum == OKL_C128;
    const level *its = levels[isa];
    if (fits == OKL_I16 && pairs[isa])
        return (okl_strip_kernel){pairs[isa], its->bytes, fits, NULL};
#ifdef __x86_64__
    if (fits == OKL_BF16 && has_quick_bf16())
        return (okl_strip_kernel){isa == 2 ? bf16_strip_3 : narrow_bf16_strip_3, its->bytes, fits,
                                  isa == 2 ? careful_strip_2 : careful_strip_1};
#endif
    return (okl_strip_kernel){its->strips[2 * (sum >= OKL_F32) + wide], its->bytes, OKL_NO_DTYPE,
                              NULL};
}

okl_strip_kernel okl__strip_kernel(okl_dtype sum, okl_dtype fits, int64_t width) {
    const okl_strip_kernel widest = kernel_of(sum, fits, okl__cpu_isa());
    const bool is_half_idle = 2 * width * (int64_t)okl_dtype_size(sum) <= widest.bytes;
    return okl__cpu_isa() == 2 && is_half_idle ? kernel_of(sum, fits, 1) : widest;
}

/* Turns a square of 16 bytes a side. */
INLINE void turn_square(char *to, int64_t to_pitch, const char *from, int64_t pitch, int size) {
    typedef VECTOR(f32, 16) words;
    const int side = 16 / size;
    words in[4], out[4];
    EACH(y, side) in[y] = *(const words *)(from + y * pitch);
    if (size == 4) {
        EACH(y, 2) {
            const words a = in[2 * y], b = in[2 * y + 1];
            out[y] = (words){a[0], b[0], a[1], b[1]};
            out[y + 2] = (words){a[2], b[2], a[3], b[3]};
        }
        EACH(y, 4) in[y] = out[y];
    }
    EACH(y, side >> 1) {
        const words a = in[2 * y], b = in[2 * y + 1];
        out[2 * y] = (words){a[0], a[1], b[0], b[1]};
        out[2 * y + 1] = (words){a[2], a[3], b[2], b[3]};
    }
    EACH(y, side) {
        *(words *)(to + y * to_pitch) = size == 16 ? in[y] : out[y];
    }
}

INLINE void turn(okl_lines l, int size) {
    const int64_t side = 16 / size, to_pitch = l.to_pitch * size, pitch = l.from_pitch * size;
    const int64_t length = l.length / side * side, count = l.count / side * side;
    char *const to = l.to;
    const char *const from = l.from;
    for (int64_t y = 0; y < count; y += side)
        for (int64_t x = 0; x < length; x += side)
            turn_square(to + x * to_pitch + y * size, to_pitch, from + y * pitch + x * size, pitch,
                        size);
    for (int64_t y = 0; y < l.count; y++)
        for (int64_t x = y < count ? length : 0; x < l.length; x++)
            memcpy(to + x * to_pitch + y * size, from + y * pitch + x * size, (size_t)size);
}

#ifdef __x86_64__
/* Turns eight lines of words at a time, and says how many lines that took. */
TARGET_1 static int turn_by_eights(okl_lines l) {
    const int length = l.length & -4, count = l.count & -8;
    for (int64_t y = 0; y < count; y += 8) {
        const f32 *const from = (const f32 *)l.from + y * l.from_pitch;
        f32 *const to = (f32 *)l.to + y;
        for (int64_t x = 0; x < length; x += 4) {
            __m256 in[4], pairs_of[4];
            EACH(n, 4)
            in[n] = _mm256_set_m128(_mm_loadu_ps(from + (n + 4) * l.from_pitch + x),
                                    _mm_loadu_ps(from + n * l.from_pitch + x));
            EACH(n, 2) {
                pairs_of[n] = _mm256_unpacklo_ps(in[2 * n], in[2 * n + 1]);
                pairs_of[n + 2] = _mm256_unpackhi_ps(in[2 * n], in[2 * n + 1]);
            }
            EACH(n, 2) {
                const __m256 a = pairs_of[2 * n], b = pairs_of[2 * n + 1];
                _mm256_storeu_ps(to + (x + 2 * n) * l.to_pitch, _mm256_shuffle_ps(a, b, 0x44));
                _mm256_storeu_ps(to + (x + 2 * n + 1) * l.to_pitch, _mm256_shuffle_ps(a, b, 0xee));
            }
        }
        for (int64_t x = length; x < l.length; x++)
            EACH(n, 8) memcpy(to + x * l.to_pitch + n, from + n * l.from_pitch + x, sizeof *to);
    }
    return count;
}
#endif

void okl__turn(void *to, int64_t to_pitch, const void *from, int64_t from_pitch, int length,
               int count, int size) {
    okl_lines lines = {to, from, length, count, length, to_pitch, from_pitch, 0};
#ifdef __x86_64__
    const int done = size == 4 && okl__cpu_isa() ? turn_by_eights(lines) : 0;
    lines.to = (f32 *)to + done, lines.from = (const f32 *)from + done * from_pitch;
    lines.count -= done;
#endif
    if (size == 4)
        turn(lines, 4);
    else if (size == 8)
        turn(lines, 8);
    else
        turn(lines, 16);
}
