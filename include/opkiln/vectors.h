/* The vectors in which the cpu unpacks a product's factor; see okl_blocks in indices.h. Only
 * generated C files include this. On x86-64 they need AVX2, and elsewhere they are plain C.
 *
 * A part is 32 neighbouring values, in four vectors that are called quarters. Quarter q has four
 * values from 4q on, and four from 16 + 4q on: AVX2 shuffles bytes only within halves. */
#ifndef OPKILN_VECTORS_H
#define OPKILN_VECTORS_H

#include <opkiln/kernel.h>

#include <string.h>

#if defined(__x86_64__) && !defined(OKL_PLAIN_VECTORS)
#include <immintrin.h>
#define OKL_HAS_AVX2 1
#else
#define OKL_HAS_AVX2 0
#endif
#ifdef __x86_64__
#define OKL_VECTOR_TARGET __attribute__((target("avx2,fma,f16c")))
#else
#define OKL_VECTOR_TARGET
#endif
#define OKL_VECTOR_FN OKL_VECTOR_TARGET static inline __attribute__((always_inline, unused))

typedef f32 okl__floats __attribute__((vector_size(32)));
typedef i32 okl__ints __attribute__((vector_size(32)));
typedef u32 okl__words __attribute__((vector_size(32)));
typedef u8 okl__bytes __attribute__((vector_size(32)));

/* Each plane has one byte of the first 16 entries. */
typedef struct {
    f32 entries[32];
    u8 planes[4][16];
} okl__table;

#define OKL_EACH_LANE for (int lane = 0; lane < 8; lane++)
#define OKL_EACH_QUARTER _Pragma("GCC unroll 4") for (int q = 0; q < 4; q++)
#define OKL_HALVES(a, b)                                                                           \
    { a, a, a, a, b, b, b, b }

/* `width` bits, from that bit of memory on. They lie in at most four bytes. */
OKL_VECTOR_FN u32 okl__field(const u8 *from, int bit, int width) {
    const int count = (bit % 8 + width + 7) / 8;
    u32 word = 0;
    from += bit / 8;
    word = from[0] | (count > 1 ? (u32)from[1] << 8 : 0) | (count > 2 ? (u32)from[2] << 16 : 0) |
           (count > 3 ? (u32)from[3] << 24 : 0);
    return word >> bit % 8 & ~0U >> (32 - width);
}

#if OKL_HAS_AVX2

OKL_VECTOR_FN __m256i okl__window(const u8 *from, int size) {
    if (size == 16) return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)from));
    if (size == 8) return _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)from));
    return _mm256_set1_epi32((i32)okl__field(from, 0, 8 * size));
}

OKL_VECTOR_FN __m256i okl__windows(const u8 *from, int low, int high, int size) {
    if (size == 16 && high == low + 16) return _mm256_loadu_si256((const __m256i *)(from + low));
    const __m256i first = okl__window(from + low, size);
    return high == low ? first : _mm256_blend_epi32(first, okl__window(from + high, size), 0xf0);
}

/* A field for each lane. Each half counts its bits in `size` bytes, from `low` or `high` on. */
OKL_VECTOR_FN okl__words okl__fields(const u8 *from, int low, int high, int size, okl__words bits,
                                     int width) {
    const okl__words bytes = (bits >> 3) * 0x01010101 + 0x03020100;
    const __m256i words = _mm256_shuffle_epi8(okl__windows(from, low, high, size), (__m256i)bytes);
    return (okl__words)words >> (bits & 7) & ~0U >> (32 - width);
}

/* 16 bytes from each of two places. */
OKL_VECTOR_FN okl__words okl__load(const u8 *from, int low, int high) {
    return (okl__words)okl__windows(from, low, high, 16);
}

/* The bytes of a quarter, as byte `place` of each lane. */
OKL_VECTOR_FN okl__ints okl__quarter(okl__bytes bytes, u32 q, int place) {
    const okl__words which = ((okl__words){0, 1, 2, 3, 0, 1, 2, 3} + 4 * q) ^ 0x80;
    return (okl__ints)_mm256_shuffle_epi8((__m256i)bytes,
                                          (__m256i)(which << 8 * place ^ 0x80808080));
}

OKL_VECTOR_FN okl__floats okl__fma(okl__floats a, okl__floats b, okl__floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

OKL_VECTOR_FN okl__floats okl__as_f16(okl__ints bits) {
    const __m256i low = (__m256i)(bits & 0xffff);
    return _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

OKL_VECTOR_FN okl__floats okl__one_f16(i32 bits) {
    return _mm256_cvtph_ps(_mm_set1_epi16((i16)bits));
}

/* A table of 2^width floats. */
OKL_VECTOR_FN okl__floats okl__look_up(const okl__table *table, okl__ints index, int width) {
    __m256 found[4];
    OKL_EACH_QUARTER found[q] = _mm256_permutevar8x32_ps(
        _mm256_loadu_ps(table->entries + (8 * q >> width ? 0 : 8 * q)), (__m256i)index);
    if (width <= 3) return found[0];
    const __m256 odd = (__m256)((okl__words)index << 28), late = (__m256)((okl__words)index << 27);
    const __m256 early = _mm256_blendv_ps(found[0], found[1], odd);
    if (width == 4) return early;
    return _mm256_blendv_ps(early, _mm256_blendv_ps(found[2], found[3], odd), late);
}

/* The same for a quarter of a part's indices of up to 4 bits, one byte of the floats at a time. */
OKL_VECTOR_FN okl__floats okl__look_up_bytes(const okl__table *table, okl__bytes index,
                                             int quarter) {
    __m256i bytes[4], pairs[2];
    OKL_EACH_QUARTER bytes[q] =
        _mm256_shuffle_epi8(okl__window(table->planes[q], 16), (__m256i)index);
    pairs[0] = quarter < 2 ? _mm256_unpacklo_epi8(bytes[0], bytes[1])
                           : _mm256_unpackhi_epi8(bytes[0], bytes[1]);
    pairs[1] = quarter < 2 ? _mm256_unpacklo_epi8(bytes[2], bytes[3])
                           : _mm256_unpackhi_epi8(bytes[2], bytes[3]);
    return (okl__floats)(quarter % 2 ? _mm256_unpackhi_epi16(pairs[0], pairs[1])
                                     : _mm256_unpacklo_epi16(pairs[0], pairs[1]));
}

/* A product with 1 - 2^-16 drops the last 16 bits, which a sum then gets back, rounded as a bf16's
 * are, even if it is subnormal. An infinity becomes NaN. */
OKL_VECTOR_FN okl__floats okl__finite_bf16(okl__floats x) {
    okl__floats most = x * (0x1p-16F - 1);
    __asm__("" : "+x"(most)); /* it must not be fused */
    return (x + most) * 0x1p16F;
}

#else

OKL_VECTOR_FN okl__words okl__fields(const u8 *from, int low, int high, int size, okl__words bits,
                                     int width) {
    (void)size;
    OKL_EACH_LANE bits[lane] = okl__field(from + (lane < 4 ? low : high), (int)bits[lane], width);
    return bits;
}

OKL_VECTOR_FN okl__words okl__load(const u8 *from, int low, int high) {
    okl__words words;
    memcpy(&words, from + low, 16);
    memcpy((char *)&words + 16, from + high, 16);
    return words;
}

OKL_VECTOR_FN okl__ints okl__quarter(okl__bytes bytes, u32 q, int place) {
    const u32 low = ((okl__words)bytes)[q], high = ((okl__words)bytes)[q + 4];
    const okl__words shifts = {0, 8, 16, 24, 0, 8, 16, 24};
    return (okl__ints)(((okl__words)OKL_HALVES(low, high) >> shifts & 0xff) << 8 * place);
}

OKL_VECTOR_FN okl__floats okl__fma(okl__floats a, okl__floats b, okl__floats c) {
    OKL_EACH_LANE a[lane] = f32_fma(a[lane], b[lane], c[lane]);
    return a;
}

OKL_VECTOR_FN okl__floats okl__as_f16(okl__ints bits) {
    okl__floats x = {0};
    OKL_EACH_LANE x[lane] = i32_as_f16(bits[lane]);
    return x;
}

OKL_VECTOR_FN okl__floats okl__one_f16(i32 bits) {
    const f32 x = i32_as_f16(bits);
    return (okl__floats)OKL_HALVES(x, x);
}

OKL_VECTOR_FN okl__floats okl__look_up(const okl__table *table, okl__ints index, int width) {
    okl__floats x = {0};
    (void)width;
    OKL_EACH_LANE x[lane] = table->entries[index[lane]];
    return x;
}

OKL_VECTOR_FN okl__floats okl__look_up_bytes(const okl__table *table, okl__bytes index,
                                             int quarter) {
    return okl__look_up(table, okl__quarter(index, (u32)quarter, 0), 4);
}

OKL_VECTOR_FN okl__floats okl__finite_bf16(okl__floats x) {
    const okl__words bits = (okl__words)x,
                     rounded = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
    return (okl__floats)(rounded | (okl__words)(x != x));
}

#endif

OKL_VECTOR_FN okl__floats okl__from_ints(okl__ints x) {
    return __builtin_convertvector(x, okl__floats);
}

OKL_VECTOR_FN okl__floats okl__as_f32(okl__ints bits) {
    return (okl__floats)bits;
}

OKL_VECTOR_FN okl__floats okl__as_bf16(okl__ints bits) {
    return (okl__floats)((okl__words)bits << 16);
}

OKL_VECTOR_FN okl__floats okl__as_f8e5m2(okl__ints bits) {
    return okl__as_f16((okl__ints)((okl__words)bits << 8));
}

/* As an f16 it is 256 times too small. Adding 1 carries out of a NaN alone. */
OKL_VECTOR_FN okl__floats okl__as_f8e4m3(okl__ints bits) {
    const okl__ints moved = (okl__ints)((okl__words)bits << 24) >> 17;
    return okl__as_f16(moved ^ ((moved + 0x80) & 0x4000)) * 256;
}

/* It may drop the sign of a zero. */
OKL_VECTOR_FN okl__floats okl__round_term(okl__floats x, int dtype) {
    if (dtype == OKL_F32) return x;
#if OKL_HAS_AVX2
    if (dtype == OKL_F16) return _mm256_cvtph_ps(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
    if (dtype == OKL_BF16) {
        const okl__floats finite = okl__finite_bf16(x);
        return _mm256_blendv_ps(finite, x, _mm256_cmp_ps(finite, finite, _CMP_UNORD_Q));
    }
#else
    if (dtype == OKL_BF16) return okl__finite_bf16(x);
    OKL_EACH_LANE x[lane] = f16_widen(f16_narrow(x[lane]));
#endif
    return x;
}

OKL_VECTOR_FN void okl__split_table(okl__table *table) {
    OKL_EACH_QUARTER for (int n = 0; n < 16; n++) table->planes[q][n] =
        (u8)(f32_bits(table->entries[n]) >> 8 * q);
}

/* Takes the parts of one line: it stores them, or adds up their products with a row. */
typedef struct {
    bool adds;
    int dtype;    /* that values are rounded to: f32, bf16 or f16 */
    bool is_tame; /* they are far from both ends of the range of an f32, or 0, or not finite */
    f32 unit;     /* a power of two, which they still have to be multiplied by */
    f32 *to;
    const f32 *row;
    okl__floats sums[4];
} okl__sink;

OKL_VECTOR_FN okl__sink okl__open_sink(const okl_blocks *b, i64 line, bool adds, int dtype,
                                       bool is_tame, f32 unit) {
    return (okl__sink){adds, dtype, is_tame, unit, b->to + line * b->pitch, b->row, {{0}}};
}

/* Whether the unit is left to the end. */
OKL_VECTOR_FN bool okl__defers(const okl__sink *s) {
    return s->adds && s->dtype != OKL_F16;
}

OKL_VECTOR_FN okl__floats okl__row(const okl__sink *s, int64_t q) {
    okl__floats row;
    memcpy(&row, s->row + 8 * q, sizeof row);
    return row;
}

OKL_VECTOR_FN void okl__take(okl__sink *s, const okl__floats *part) {
    OKL_EACH_QUARTER {
        okl__floats x = part[q];
        const okl__floats split = OKL_HALVES(0x1p16F, 0x1p16F);
        if (!s->adds || s->dtype != OKL_BF16)
            x = okl__round_term(x, s->dtype);
        else
            x = s->is_tame ? okl__fma(x, split, x * (1 - 0x1p16F)) : okl__finite_bf16(x);
        if (s->adds) {
            s->sums[q] = okl__fma(x, okl__row(s, q), s->sums[q]);
        } else {
            typedef f32 half __attribute__((vector_size(16), aligned(4), may_alias));
            ((half *)s->to)[q] = (half){x[0], x[1], x[2], x[3]};
            ((half *)s->to)[q + 4] = (half){x[4], x[5], x[6], x[7]};
        }
    }
    if (s->adds)
        s->row += 32;
    else
        s->to += 32;
}

/* Of integers and their tame scale, which a sum that rounds none of them can be multiplied by. */
OKL_VECTOR_FN void okl__take_scaled(okl__sink *s, const okl__floats *codes, okl__floats scale) {
    okl__floats part[4];
    if (s->adds && s->dtype == OKL_F32) {
        okl__floats sum = codes[0] * okl__row(s, 0);
        OKL_EACH_QUARTER if (q) sum = okl__fma(codes[q], okl__row(s, q), sum);
        s->sums[0] = okl__fma(sum, scale, s->sums[0]);
        s->row += 32;
        return;
    }
    if (!okl__defers(s)) scale *= s->unit;
    OKL_EACH_QUARTER part[q] = codes[q] * scale;
    okl__take(s, part);
}

OKL_VECTOR_FN void okl__close_sink(const okl__sink *s) {
    if (!s->adds) return;
    typedef f32 half __attribute__((vector_size(16)));
    const okl__floats x = (s->sums[0] + s->sums[1]) + (s->sums[2] + s->sums[3]);
    half sum = (half){x[0], x[1], x[2], x[3]} + (half){x[4], x[5], x[6], x[7]};
    sum += (half){sum[2], sum[3], sum[0], sum[1]};
    *s->to = (sum[0] + sum[1]) * (okl__defers(s) ? s->unit : 1);
}

/* Where a span's bytes lie side by side: in its tensor, or else in `copy`, with 0 for what is
 * outside. `axes` has the size and the stride of each axis. */
OKL_VECTOR_FN const u8 *okl__find_span(const u8 *memory, const i64 *first, const i64 *axes,
                                       int rank, i64 axis, int length, int size, u8 *copy,
                                       i64 ahead) {
    const u64 extent = (u64)axes[2 * axis], stride = (u64)axes[2 * axis + 1];
    const bool fits = extent >= (u64)length && (length == 1 || stride == 1);
    bool is_inside = true;
    u64 offset = 0;
    _Pragma("GCC unroll 8") for (i64 d = 0; d < rank; d++) {
        is_inside &= d == axis || (u64)first[d] < (u64)axes[2 * d];
        offset += (u64)first[d] * (u64)axes[2 * d + 1];
    }
    if (__builtin_expect(is_inside & fits & ((u64)first[axis] <= extent - (u64)length), 1)) {
        memory += (i64)offset * size;
        for (int n = 0; n < length * size; n += 64)
            __builtin_prefetch((const void *)((uintptr_t)memory + (uintptr_t)(ahead + n)));
        return memory;
    }
    _Pragma("GCC unroll 1") for (i64 n = 0; n < length; n++, offset += stride) {
        static const u32 zero = 0;
        const bool is_there = is_inside && (u64)first[axis] + (u64)n < extent;
        memcpy(copy + n * size, is_there ? (const void *)(memory + (i64)offset * size) : &zero,
               (size_t)size);
    }
    return copy;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name */
#define OKL_FIND_SPAN(name, tensor, rank, axis, length, size)                                      \
    u8 name##_copy[(length) * (size)];                                                             \
    const u8 *const name = okl__find_span(OKL_MEMORY(tensor), name##_first, name##_axes, rank,     \
                                          axis, length, size, name##_copy, b->ahead)
/* NOLINTEND(bugprone-macro-parentheses) */

#define OKL_EACH_BLOCK                                                                             \
    for (u32 block = b->first, end = block + b->count; at[OKL_RUN_NUMBER] = block, block < end;    \
         block++)

/* okl_factor_code.unpack, from NAME_lines(b, adds, dtype). */
#define OKL_UNPACK(name)                                                                           \
    OKL_VECTOR_TARGET static bool name(const okl_blocks *b) {                                      \
        return b->row ? name##_lines(b, true, OKL_F32) : name##_lines(b, false, OKL_F32);          \
    }
#define OKL_UNPACK_ROUNDED(name, entry)                                                            \
    OKL_VECTOR_TARGET static bool name(const okl_blocks *b) {                                      \
        const int dtype = b->e->facts->dtypes[entry];                                              \
        if (dtype != OKL_BF16 && dtype != OKL_F16) return false;                                   \
        if (!b->row) return name##_lines(b, false, dtype);                                         \
        return dtype == OKL_F16 ? name##_lines(b, true, OKL_F16)                                   \
                                : name##_lines(b, true, OKL_BF16);                                 \
    }

#endif
