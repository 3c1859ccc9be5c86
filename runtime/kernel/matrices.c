/* The kernels that read a matrix where it lies, and widen its elements in registers. */
#include "simd.h"

#include "block.h"
#include "strips.h"

#undef OKL_PLAIN_VECTORS /* that is for generated code */
#include <opkiln/wide.h>

#define AS_IT_IS(x) (x)

INLINE void fetch(const void *from, int64_t ahead) {
    __builtin_prefetch((const void *)((uintptr_t)from + (uintptr_t)ahead));
}

/* dtype, its element, the type of its sums, and the conversion to that */
#define NARROW(X, isa, bytes)                                                                      \
    X(I8, i8, u32, (u32), isa, bytes)                                                              \
    X(F8E4M3, u8, f32, f8e4m3_widen, isa, bytes)                                                   \
    X(F8E5M2, u8, f32, f8e5m2_widen, isa, bytes)                                                   \
    X(BF16, u16, f32, bf16_widen, isa, bytes)                                                      \
    X(F16, u16, f32, f16_widen, isa, bytes)
#define WIDE(X, isa, bytes)                                                                        \
    X(U32, u32, u32, AS_IT_IS, isa, bytes)                                                         \
    X(U64, u64, u64, AS_IT_IS, isa, bytes)                                                         \
    X(F32, f32, f32, AS_IT_IS, isa, bytes)                                                         \
    X(F64, f64, f64, AS_IT_IS, isa, bytes)

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-signed-char-misuse,cert-str34-c): the arguments
 * are types, and i8 is a number */
#define TYPES(NAME, element, real, widen, isa, bytes) typedef VECTOR(real, bytes) NAME##_##isa;
#define LOAD(NAME, element, isa)                                                                   \
    TARGET_##isa INLINE NAME##_##isa load_##NAME##_##isa(const element *from)
#define LOAD_WHOLE(NAME, element, real, widen, isa, bytes)                                         \
    LOAD(NAME, element, isa) {                                                                     \
        return *(const NAME##_##isa *)from;                                                        \
    }
#define LOAD_LANES(NAME, element, real, widen, isa, bytes)                                         \
    LOAD(NAME, element, isa) {                                                                     \
        real lanes[(bytes) / sizeof(real)];                                                        \
        _Pragma("GCC unroll 1") for (size_t i = 0; i < (bytes) / sizeof(real); i++) lanes[i] =     \
            widen(from[i]);                                                                        \
        return *(NAME##_##isa *)lanes;                                                             \
    }

#define DOTS(NAME, element, real, widen, isa, bytes)                                               \
    TARGET_##isa INLINE void dots_##NAME##_##isa(okl_strip s, int height) {                        \
        typedef NAME##_##isa vector;                                                               \
        const int64_t lanes = (bytes) / sizeof(real), whole = s.depth & -lanes;                    \
        const real *const rows = s.rows;                                                           \
        for (int64_t n = 0; n < s.width; n++) {                                                    \
            const element *columns[OKL_DOT_COLUMNS];                                               \
            vector held[OKL_THIN_ROWS][OKL_DOT_COLUMNS];                                           \
            EACH(x, OKL_DOT_COLUMNS) {                                                             \
                columns[x] = (const element *)s.columns + (n + x * s.apart) * s.column_pitch;      \
                EACH(y, height) held[y][x] = (vector){0};                                          \
            }                                                                                      \
            for (int64_t z = 0; z < whole; z += lanes) {                                           \
                if (z * sizeof(element) % OKL_CACHE_LINE == 0) EACH(x, OKL_DOT_COLUMNS)            \
                fetch(columns[x] + z, s.ahead);                                                    \
                EACH(x, OKL_DOT_COLUMNS) {                                                         \
                    const vector column = load_##NAME##_##isa(columns[x] + z);                     \
                    EACH(y, height)                                                                \
                    held[y][x] += *(const vector *)(rows + y * s.row_pitch + z) * column;          \
                }                                                                                  \
            }                                                                                      \
            EACH(y, height) {                                                                      \
                real *const to = (real *)s.sums + y * s.sums_pitch + n;                            \
                VECTOR(real, 4 * sizeof(real)) sums;                                               \
                ADD_ACROSS_##isa(sums, held[y], real, bytes);                                      \
                EACH(x, OKL_DOT_COLUMNS) sums[x] += to[x * s.apart];                               \
                EACH(x, OKL_DOT_COLUMNS) to[x * s.apart] = sums[x];                                \
            }                                                                                      \
        }                                                                                          \
        if (whole < s.depth) rest_##NAME(&s, whole);                                               \
    }

/* The lanes of each of four vectors, by halves. */
#define ADD_ACROSS_0 ADD_ACROSS
#define ADD_ACROSS_1 ADD_ACROSS
#define ADD_ACROSS(sums, held, real, bytes)                                                        \
    EACH(x, OKL_DOT_COLUMNS) {                                                                     \
        union {                                                                                    \
            vector whole;                                                                          \
            VECTOR(real, 16) halves[(bytes) / 16];                                                 \
        } its = {held[x]};                                                                         \
        if ((bytes) > 16) its.halves[0] += its.halves[(bytes) / 16 - 1];                           \
        const VECTOR(real, 16) half = its.halves[0];                                               \
        const int last = 16 / sizeof(real) - 1;                                                    \
        sums[x] =                                                                                  \
            last == 1 ? half[0] + half[1] : (half[0] + half[last - 1]) + (half[1] + half[last]);   \
    }

/* What whole vectors leave of the depth. */
#define REST(NAME, element, real, widen, isa, bytes)                                               \
    __attribute__((noinline)) static void rest_##NAME(const okl_strip *s, int64_t first) {         \
        for (int64_t n = 0; n < (int64_t)s->width * (s->apart ? OKL_DOT_COLUMNS : 1); n++) {       \
            const int64_t x = n % s->width + n / s->width * s->apart;                              \
            const element *column = (const element *)s->columns + x * s->column_pitch;             \
            for (int64_t y = 0; y < s->height; y++) {                                              \
                const real *row = (const real *)s->rows + y * s->row_pitch;                        \
                real sum = 0;                                                                      \
                for (int64_t z = first; z < s->depth; z++) sum += row[z] * widen(column[z]);       \
                ((real *)s->sums)[y * s->sums_pitch + x] += sum;                                   \
            }                                                                                      \
        }                                                                                          \
    }

/* The width is a multiple of OKL_GRAIN, so that all columns are summed alike. */
#define PASS(NAME, element, real, widen, isa, bytes)                                               \
    TARGET_##isa INLINE void pass_##NAME##_##isa(okl_strip s, int height) {                        \
        typedef NAME##_##isa vector;                                                               \
        const int64_t lanes = (bytes) / sizeof(real), count = (bytes) == 64 ? 4 : 2;               \
        const real *const rows = s.rows;                                                           \
        for (int64_t n = 0; n < s.width; n += count * lanes) {                                     \
            const element *columns = (const element *)s.columns + n;                               \
            real *const sums = (real *)s.sums + n;                                                 \
            vector held[OKL_THIN_ROWS][4];                                                         \
            EACH(y, height) EACH(x, count) held[y][x] = ((vector *)(sums + y * s.sums_pitch))[x];  \
            for (int64_t z = 0; z < s.depth; z++) EACH(x, count) {                                 \
                    const element *const from = columns + z * s.column_pitch + x * lanes;          \
                    if (x * lanes * sizeof *from % OKL_CACHE_LINE == 0) fetch(from, s.ahead);      \
                    const vector column = load_##NAME##_##isa(from);                               \
                    EACH(y, height) held[y][x] += rows[y * s.row_pitch + z] * column;              \
                }                                                                                  \
            EACH(y, height) EACH(x, count)((vector *)(sums + y * s.sums_pitch))[x] = held[y][x];   \
        }                                                                                          \
    }

#define COPY(NAME, element, real, widen, isa, bytes)                                               \
    TARGET_##isa static void copy_##NAME##_##isa(const okl_lines *lines) {                         \
        const okl_lines l = *lines;                                                                \
        const int64_t lanes = (bytes) / sizeof(real);                                              \
        for (int64_t y = 0; y < l.count; y++) {                                                    \
            const element *from = (const element *)l.from + y * l.from_pitch;                      \
            real *to = (real *)l.to + y * l.to_pitch;                                              \
            for (int64_t left = l.length; left > 0; left -= l.piece) {                             \
                const int64_t length = okl__min(left, l.piece);                                    \
                int64_t x = 0;                                                                     \
                for (; x + lanes <= length; x += lanes) {                                          \
                    __builtin_prefetch(from + x + OKL_STRIP_ROWS * l.from_pitch, 0, 2);            \
                    *(NAME##_##isa *)(to + x) = load_##NAME##_##isa(from + x);                     \
                }                                                                                  \
                for (int64_t i = 0; i < (length & (lanes - 1)); i++)                               \
                    to[x + i] = widen(from[x + i]);                                                \
                from += length, to += l.piece_pitch;                                               \
            }                                                                                      \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses,bugprone-signed-char-misuse,cert-str34-c) */

#define FOR_HEIGHT(kernel, isa, height)                                                            \
    TARGET_##isa static void kernel##_##height(const okl_strip *s) {                               \
        kernel(*s, height);                                                                        \
    }
#define FOR_HEIGHTS(kernel, isa)                                                                   \
    FOR_HEIGHT(kernel, isa, 1) FOR_HEIGHT(kernel, isa, 2) FOR_HEIGHT(kernel, isa, 3)
#define KERNELS(NAME, element, real, widen, isa, bytes)                                            \
    DOTS(NAME, element, real, widen, isa, bytes)                                                   \
    PASS(NAME, element, real, widen, isa, bytes)                                                   \
    COPY(NAME, element, real, widen, isa, bytes)                                                   \
    FOR_HEIGHTS(dots_##NAME##_##isa, isa) FOR_HEIGHTS(pass_##NAME##_##isa, isa)
#define HEIGHTS(kernel)                                                                            \
    { kernel##_1, kernel##_2, kernel##_3 }
#define ENTRY(NAME, element, real, widen, isa, bytes)                                              \
    [OKL_##                                                                                        \
        NAME] = {HEIGHTS(dots_##NAME##_##isa), HEIGHTS(pass_##NAME##_##isa), copy_##NAME##_##isa},
#define ALL(X, isa, bytes) NARROW(X, isa, bytes) WIDE(X, isa, bytes)

ALL(REST, 0, 16)
ALL(TYPES, 0, 16)
NARROW(LOAD_LANES, 0, 16)
WIDE(LOAD_WHOLE, 0, 16)
ALL(KERNELS, 0, 16)
static const okl_matrix_kernels baseline[OKL_C128 + 1] = {ALL(ENTRY, 0, 16)};

#ifdef __x86_64__
ALL(TYPES, 1, 32)
WIDE(LOAD_WHOLE, 1, 32)

LOAD(I8, i8, 1) {
    return (I8_1)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)from));
}

/* As an f16 it is 256 times too small. Adding 1 carries out of a NaN alone. */
LOAD(F8E4M3, u8, 1) {
    typedef VECTOR(u16, 16) halves;
    const halves moved = (halves)_mm_cvtepi8_epi16(_mm_loadl_epi64((const void *)from)) << 7;
    return _mm256_cvtph_ps((__m128i)(moved ^ ((moved + 0x80) & 0x4000))) * 256;
}

LOAD(F8E5M2, u8, 1) {
    return _mm256_cvtph_ps(
        _mm_unpacklo_epi8(_mm_setzero_si128(), _mm_loadl_epi64((const void *)from)));
}

LOAD(BF16, u16, 1) {
    return (BF16_1)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from)),
                                     16);
}

LOAD(F16, u16, 1) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}

ALL(KERNELS, 1, 32)
static const okl_matrix_kernels avx2[OKL_C128 + 1] = {ALL(ENTRY, 1, 32)};

/* AVX-512 has its own just for the usual floats. They leave sizes that do not fit to AVX2. */
#define USUAL(X)                                                                                   \
    X(BF16, u16, f32, bf16_widen, 2, 64)                                                           \
    X(F16, u16, f32, f16_widen, 2, 64)                                                             \
    X(F32, f32, f32, AS_IT_IS, 2, 64)
USUAL(TYPES)
LOAD_WHOLE(F32, f32, f32, AS_IT_IS, 2, 64)

LOAD(BF16, u16, 2) {
    return (BF16_2)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from)),
                                     16);
}

LOAD(F16, u16, 2) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
}

#define ADD_ACROSS_2(sums, held, real, bytes)                                                      \
    (sums) = okl__wide_totals((__m512[]){(held)[0], (held)[1], (held)[2], (held)[3]})
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type */
#define WIDEST_FOR(NAME, element, height)                                                          \
    TARGET_2 static void dots_##NAME##_2_##height(const okl_strip *s) {                            \
        if (s->depth % 16)                                                                         \
            dots_##NAME##_1_##height(s);                                                           \
        else                                                                                       \
            dots_##NAME##_2(*s, height);                                                           \
    }                                                                                              \
    TARGET_2 static void pass_##NAME##_2_##height(const okl_strip *s) {                            \
        okl_strip most = *s, rest = *s;                                                            \
        rest.width %= 64, most.width -= rest.width;                                                \
        pass_##NAME##_2(most, height);                                                             \
        if (!rest.width) return;                                                                   \
        rest.columns = (const element *)rest.columns + most.width;                                 \
        rest.sums = (f32 *)rest.sums + most.width;                                                 \
        pass_##NAME##_1_##height(&rest);                                                           \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define WIDEST(NAME, element, real, widen, isa, bytes)                                             \
    DOTS(NAME, element, real, widen, isa, bytes)                                                   \
    PASS(NAME, element, real, widen, isa, bytes)                                                   \
    WIDEST_FOR(NAME, element, 1) WIDEST_FOR(NAME, element, 2) WIDEST_FOR(NAME, element, 3)
#define WIDEST_ENTRY(NAME, ...)                                                                    \
    [OKL_##NAME] = {HEIGHTS(dots_##NAME##_2), HEIGHTS(pass_##NAME##_2), copy_##NAME##_1},
USUAL(WIDEST)
static const okl_matrix_kernels avx512[OKL_F32 + 1] = {USUAL(WIDEST_ENTRY)};
#endif

void okl__by_thin_bands(okl_strip_fn *const *kernels, okl_strip strip, int size) {
    for (int left = strip.height; left; left -= strip.height) {
        strip.height = left == OKL_THIN_ROWS + 1 ? 2 : (int)okl__min(left, OKL_THIN_ROWS);
        kernels[strip.height - 1](&strip);
        strip.rows = (const char *)strip.rows + strip.height * strip.row_pitch * size;
        strip.sums = (char *)strip.sums + strip.height * strip.sums_pitch * size;
    }
}

const okl_matrix_kernels *okl__matrix_kernels(okl_dtype dtype) {
    const okl_matrix_kernels *all = baseline;
#ifdef __x86_64__
    if (okl__cpu_isa() == 2 && dtype <= OKL_F32 && avx512[dtype].copy) return &avx512[dtype];
    if (okl__cpu_isa()) all = avx2;
#endif
    if (dtype == OKL_I32 || dtype == OKL_I64) dtype = okl__bits_type(okl_dtype_size(dtype));
    return dtype <= OKL_C128 && all[dtype].copy ? &all[dtype] : NULL;
}
