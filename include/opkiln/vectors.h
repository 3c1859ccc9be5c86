/* The vectors in which the cpu unpacks a product's factor; unpack.h has the loops. On x86-64 they
 * need AVX2, and elsewhere they are plain C.
 *
 * A part is 32 neighbouring values, in four vectors that are called quarters. Quarter q has four
 * values from 4q on, and four from 16 + 4q on: AVX2 shuffles bytes only within halves. */
#ifndef OPKILN_VECTORS_H
#define OPKILN_VECTORS_H

#include <opkiln/kernel.h>

#include <string.h>

#ifdef __aarch64__
#include <arm_neon.h>
#endif
#if defined(__x86_64__) && !defined(OKL_PLAIN_VECTORS)
#include <immintrin.h>
#define OKL_HAS_AVX2 1
#else
#define OKL_HAS_AVX2 0
#endif
#pragma GCC diagnostic ignored "-Wpsabi" /* every function here is static */
#ifdef __x86_64__
#define OKL_VECTOR_TARGET __attribute__((target("avx2,fma,f16c")))
#else
#define OKL_VECTOR_TARGET
#endif
/* Inlining all of it under a sanitizer takes GCC minutes. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(__OPTIMIZE__)
#define OKL__INLINING __attribute__((noinline, unused))
#else
#define OKL__INLINING inline __attribute__((always_inline, unused))
#endif
#define OKL_VECTOR_FN OKL_VECTOR_TARGET static OKL__INLINING

typedef f32 okl__floats __attribute__((vector_size(32)));
typedef i32 okl__ints __attribute__((vector_size(32)));
typedef u32 okl__words __attribute__((vector_size(32)));
typedef u8 okl__bytes __attribute__((vector_size(32)));

/* Each plane has one byte of the first 16 entries. */
typedef struct {
    f32 entries[32];
    u8 planes[4][16];
} okl__table;

#ifdef __clang__
#define OKL__UNROLLED _Pragma("clang loop unroll(full)")
#else
#define OKL__UNROLLED _Pragma("GCC unroll 8")
#endif
#define OKL_EACH_LANE for (int lane = 0; lane < 8; lane++)
#define OKL_EACH_QUARTER OKL__UNROLLED for (int q = 0; q < 4; q++)
#define OKL_HALVES(a, b)                                                                           \
    { a, a, a, a, b, b, b, b }

/* `width` bits, from that bit of memory on. They lie in at most four bytes. */
OKL_VECTOR_FN u32 okl__field(const u8 *from, int bit, int width) {
    const int count = (bit % 8 + width + 7) / 8;
    from += bit / 8;
    const u32 word = from[0] | (count > 1 ? (u32)from[1] << 8 : 0) |
                     (count > 2 ? (u32)from[2] << 16 : 0) | (count > 3 ? (u32)from[3] << 24 : 0);
    return word >> bit % 8 & ~0U >> (32 - width);
}

#if OKL_HAS_AVX2

OKL_VECTOR_FN __m256i okl__window(const u8 *from, int size) {
    if (size == 16) return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)from));
    if (size == 8) return _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)from));
    return _mm256_set1_epi32((i32)okl__field(from, 0, 8 * size));
}

OKL_VECTOR_FN __m256i okl__windows(const u8 *low, const u8 *high, int size) {
    const intptr_t apart = (intptr_t)high - (intptr_t)low;
    const bool is_known = __builtin_constant_p(apart);
    if (is_known && size == 16 && apart == 16) return _mm256_loadu_si256((const __m256i *)low);
    const __m256i first = okl__window(low, size);
    return is_known && !apart ? first : _mm256_blend_epi32(first, okl__window(high, size), 0xf0);
}

/* A field for each lane. Each half counts its bits in `size` bytes, from `low` or `high` on. */
OKL_VECTOR_FN okl__words okl__fields(const u8 *low, const u8 *high, int size, okl__words bits,
                                     int width) {
    const u32 unused = 0x80808080 & ~(~0U >> (32 - width) / 8 * 8); /* of a field of whole bytes */
    const bool is_whole =
        width % 8 == 0 &&
        !((bits[0] | bits[1] | bits[2] | bits[3] | bits[4] | bits[5] | bits[6] | bits[7]) & 7);
    const okl__words bytes = ((bits >> 3) * 0x01010101 + 0x03020100) | (is_whole ? unused : 0);
    const okl__words words =
        (okl__words)_mm256_shuffle_epi8(okl__windows(low, high, size), (__m256i)bytes);
    return is_whole ? words : words >> (bits & 7) & ~0U >> (32 - width);
}

/* 16 bytes from each of two places. */
OKL_VECTOR_FN okl__words okl__load(const u8 *low, const u8 *high) {
    return (okl__words)okl__windows(low, high, 16);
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
OKL_VECTOR_FN okl__floats okl__round_bf16(okl__floats x) {
    okl__floats most = x * (0x1p-16F - 1);
    __asm__("" : "+x"(x), "+x"(most)); /* neither product may be fused */
    return (x + most) * 0x1p16F;
}

OKL_VECTOR_FN okl__floats okl__round_f16(okl__floats x) {
    return _mm256_cvtph_ps(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

/* Two neighbouring quarters, each value in its place. */
OKL_VECTOR_FN void okl__store_halves(f32 *to, okl__floats a, okl__floats b) {
    typedef f32 floats __attribute__((vector_size(32), aligned(4))); /* which alias only floats */
    *(floats *)to = _mm256_permute2f128_ps(a, b, 0x20);
    *(floats *)(to + 16) = _mm256_permute2f128_ps(a, b, 0x31);
}

/* The low bytes of a part. */
OKL_VECTOR_FN okl__bytes okl__to_bytes(okl__words a, okl__words b, okl__words c, okl__words d) {
    return (okl__bytes)_mm256_packus_epi16(_mm256_packus_epi32((__m256i)a, (__m256i)b),
                                           _mm256_packus_epi32((__m256i)c, (__m256i)d));
}

/* Of 16 floats that are bf16: the low byte of each, and then the high one. */
OKL_VECTOR_FN void okl__store_planes(u8 *planes, okl__floats a, okl__floats b) {
    const u32 low = 0x0e0a0602, high = low + 0x01010101;
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    const __m256i both = (__m256i)(okl__words){low, low, high, high, low, low, high, high};
    const __m256i words = _mm256_blend_epi32(_mm256_shuffle_epi8((__m256i)a, both),
                                             _mm256_shuffle_epi8((__m256i)b, both), 0xaa);
    _mm256_storeu_si256((__m256i *)planes, _mm256_permutevar8x32_epi32(words, order));
}

/* As okl__look_up_bytes, in the two planes of a table of bf16. */
OKL_VECTOR_FN okl__floats okl__look_up_bf16(const u8 *planes, okl__bytes index, int quarter) {
    const __m256i low = _mm256_shuffle_epi8(okl__window(planes, 16), (__m256i)index);
    const __m256i high = _mm256_shuffle_epi8(okl__window(planes + 16, 16), (__m256i)index);
    const __m256i zero = _mm256_setzero_si256();
    const __m256i pairs =
        quarter < 2 ? _mm256_unpacklo_epi8(low, high) : _mm256_unpackhi_epi8(low, high);
    return (okl__floats)(quarter % 2 ? _mm256_unpackhi_epi16(zero, pairs)
                                     : _mm256_unpacklo_epi16(zero, pairs));
}

#else

/* GCC takes vectors of this size apart lane by lane, and minutes over it if it may inline these. */
#define OKL__CALLED OKL_VECTOR_TARGET static __attribute__((noinline, unused))

OKL__CALLED okl__words okl__fields(const u8 *low, const u8 *high, int size, okl__words bits,
                                   int width) {
    (void)size;
    OKL_EACH_LANE bits[lane] = okl__field(lane < 4 ? low : high, (int)bits[lane], width);
    return bits;
}

OKL_VECTOR_FN okl__words okl__load(const u8 *low, const u8 *high) {
    okl__words words;
    memcpy(&words, low, 16);
    memcpy((char *)&words + 16, high, 16);
    return words;
}

OKL_VECTOR_FN okl__ints okl__quarter(okl__bytes bytes, u32 q, int place) {
    const u32 low = ((okl__words)bytes)[q], high = ((okl__words)bytes)[q + 4];
    const okl__words shifts = {0, 8, 16, 24, 0, 8, 16, 24};
    return (okl__ints)(((okl__words)OKL_HALVES(low, high) >> shifts & 0xff) << 8 * place);
}

OKL_VECTOR_FN okl__floats okl__fma(okl__floats a, okl__floats b, okl__floats c) {
#ifdef __aarch64__
    union {
        okl__floats whole;
        float32x4_t halves[2];
    } x = {a}, y = {b}, z = {c};
    for (int n = 0; n < 2; n++) z.halves[n] = vfmaq_f32(z.halves[n], x.halves[n], y.halves[n]);
    return z.whole;
#else
    OKL_EACH_LANE a[lane] = f32_fma(a[lane], b[lane], c[lane]);
    return a;
#endif
}

OKL__CALLED okl__floats okl__as_f16(okl__ints bits) {
    okl__floats x = {0};
    OKL_EACH_LANE x[lane] = i32_as_f16(bits[lane]);
    return x;
}

OKL_VECTOR_FN okl__floats okl__one_f16(i32 bits) {
    const f32 x = i32_as_f16(bits);
    return (okl__floats)OKL_HALVES(x, x);
}

OKL__CALLED okl__floats okl__look_up(const okl__table *table, okl__ints index, int width) {
    okl__floats x = {0};
    (void)width;
    OKL_EACH_LANE x[lane] = table->entries[index[lane]];
    return x;
}

OKL_VECTOR_FN okl__floats okl__look_up_bytes(const okl__table *table, okl__bytes index,
                                             int quarter) {
    return okl__look_up(table, okl__quarter(index, (u32)quarter, 0), 4);
}

OKL__CALLED okl__floats okl__round_bf16(okl__floats x) {
    const okl__words bits = (okl__words)x,
                     rounded = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
    return (okl__floats)(rounded | (okl__words)(x != x));
}

OKL__CALLED okl__floats okl__round_f16(okl__floats x) {
    OKL_EACH_LANE x[lane] = f16_widen(f16_narrow(x[lane]));
    return x;
}

OKL_VECTOR_FN void okl__store_halves(f32 *to, okl__floats a, okl__floats b) {
    OKL_EACH_LANE to[lane / 4 * 16 + lane % 4] = a[lane],
                                            to[lane / 4 * 16 + lane % 4 + 4] = b[lane];
}

OKL__CALLED okl__bytes okl__to_bytes(okl__words a, okl__words b, okl__words c, okl__words d) {
    const okl__words part[] = {a, b, c, d};
    okl__bytes bytes = {0};
    OKL_EACH_QUARTER OKL_EACH_LANE bytes[lane / 4 * 16 + 4 * q + lane % 4] = (u8)part[q][lane];
    return bytes;
}

OKL__CALLED void okl__store_planes(u8 *planes, okl__floats a, okl__floats b) {
    for (int n = 0; n < 32; n++)
        planes[n] = (u8)(f32_bits(n & 8 ? b[n % 8] : a[n % 8]) >> (n < 16 ? 16 : 24));
}

OKL__CALLED okl__floats okl__look_up_bf16(const u8 *planes, okl__bytes index, int quarter) {
    okl__words bits = (okl__words)okl__quarter(index, (u32)quarter, 0);
    OKL_EACH_LANE bits[lane] = (u32)planes[bits[lane]] << 16 | (u32)planes[16 + bits[lane]] << 24;
    return (okl__floats)bits;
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

OKL_VECTOR_FN void okl__split_table(okl__table *table) {
    OKL_EACH_QUARTER for (int n = 0; n < 16; n++) table->planes[q][n] =
        (u8)(f32_bits(table->entries[n]) >> 8 * q);
}

#endif
