/* Loops in AVX-512 for formats whose block is 32 codes and a scale. One vector holds the 16 values
 * that the codes can stand for, scaled and rounded, and each code picks a lane of it. */
#ifndef OPKILN_WIDE_H
#define OPKILN_WIDE_H

#include <opkiln/sinks.h>

#if OKL_HAS_AVX2

#define OKL__WIDE_TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma,f16c")))
#define OKL__WIDE_FN OKL__WIDE_TARGET static OKL__INLINING

enum { OKL__WIDE_LINES = 4, OKL__WIDE_AHEAD = 4096 };

OKL_VECTOR_FN bool okl__goes_wide(const okl_blocks *b, okl__format format) {
    return format.is_coded && format.parts == 1 && format.is_even && !format.has_line_tables &&
           b->has_avx512;
}

/* As okl__round. */
OKL__WIDE_FN __m512 okl__round_wide(const okl__sink *s, __m512 x) {
    if (s->dtype == OKL_F32) return x;
    if (s->dtype == OKL_F16)
        return _mm512_cvtph_ps(_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
    if (s->format.is_tame) return _mm512_fmadd_ps(x, _mm512_set1_ps(0x1p16F), x * (1 - 0x1p16F));
    __m512 most = x * (0x1p-16F - 1);
    __asm__("" : "+v"(x), "+v"(most));
    return (x + most) * 0x1p16F;
}

/* What the codes of the block in the sink stand for. */
OKL__WIDE_FN __m512 okl__choices(const okl__sink *s, __m512 entries) {
    const __m512 scale = s->has_f16_scale ? _mm512_cvtph_ps(_mm256_set1_epi16((i16)s->scale_bits))
                                          : _mm512_set1_ps(f32_from_bits(s->scale_bits));
    /* The entries are so short that their products with that function's constants are exact. */
    if (s->format.has_bytes && s->dtype == OKL_BF16)
        return _mm512_fmadd_ps(entries * 0x1p16F, scale, entries * (1 - 0x1p16F) * scale);
    return okl__round_wide(s, entries * scale);
}

/* Only the low four bits of a lane count, and a smaller table repeats. */
OKL__WIDE_FN __m512 okl__choose(const okl__sink *s, __m512 choices, int half) {
    const __m256i bytes = (__m256i)s->bytes;
    const __m128i codes = s->codes[half].from
                              ? _mm_loadu_si128((const __m128i *)s->codes[half].from)
                          : half ? _mm256_extracti128_si256(bytes, 1)
                                 : _mm256_castsi256_si128(bytes);
    return _mm512_permutexvar_ps(
        _mm512_srli_epi32(_mm512_cvtepu8_epi32(codes), s->codes[half].shift), choices);
}

/* The lanes of each of four vectors. */
OKL__WIDE_FN __m128 okl__wide_totals(const __m512 *x) {
    const __m512 a = _mm512_unpacklo_ps(x[0], x[1]) + _mm512_unpackhi_ps(x[0], x[1]);
    const __m512 b = _mm512_unpacklo_ps(x[2], x[3]) + _mm512_unpackhi_ps(x[2], x[3]);
    const __m512 all = _mm512_shuffle_ps(a, b, 0x44) + _mm512_shuffle_ps(a, b, 0xee);
    const __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}

/* Neighbouring lines go together, and fetch later ones ahead. Memory is quickest if it is asked in
 * order, so where lines lie close they take turns along all of those. Gives what each block adds to
 * the distance. */
OKL_VECTOR_FN i64 okl__aim_ahead(const okl_blocks *b, okl__sink *s, int together) {
    const i64 band = together * b->apart, step = (i64)s->steps[0];
    const i64 ahead = band ? (OKL__WIDE_AHEAD / band + 1) * band : b->ahead;
    const bool is_close = !s->steps[1] && band && b->apart <= 2 * step * b->count;
    const i64 gap = is_close ? (u32)b->apart / b->count : b->apart;
    OKL__EACH_LINE s[l].ahead = ahead + l * (gap - b->apart);
    return is_close ? together * gap - step : 0;
}

#define OKL__WIDE(name)                                                                            \
    OKL__WIDE_FN bool name##_add_wide(const okl_blocks *b, int dtype) {                            \
        const int together = OKL__WIDE_LINES;                                                      \
        okl__table tables[OKL__MOST_TABLES];                                                       \
        if (!name##_tables(b, 0, tables)) return false;                                            \
        const __m512 entries = _mm512_loadu_ps(tables[0].entries);                                 \
        for (i64 first = 0; first < b->lines; first += together) {                                 \
            okl__sink s[OKL__WIDE_LINES];                                                          \
            i64 lines[OKL__WIDE_LINES];                                                            \
            __m512 sums[2][OKL__WIDE_LINES];                                                       \
            OKL__EACH_LINE {                                                                       \
                lines[l] = i64_min(first + l, b->lines - 1);                                       \
                s[l] = name##_open(b, dtype, lines[l], tables);                                    \
                s[l].task = OKL__KEEPS;                                                            \
                sums[0][l] = sums[1][l] = _mm512_setzero_ps();                                     \
            }                                                                                      \
            const i64 count = okl__lend_spans(s, together) ? b->count : 0;                         \
            const i64 drift = okl__aim_ahead(b, s, together);                                      \
            for (i64 block = 0; block < count; block++) {                                          \
                OKL__EACH_LINE {                                                                   \
                    name##_block(b, lines[l], b->first + block, tables, &s[l]);                    \
                    const __m512 choices = okl__choices(&s[l], entries);                           \
                    OKL__EACH_HALF sums[h][l] = _mm512_fmadd_ps(                                   \
                        okl__choose(&s[l], choices, h),                                            \
                        _mm512_loadu_ps(b->plain_row + 32 * block + 16 * h), sums[h][l]);          \
                }                                                                                  \
                OKL__EACH_LINE s[l].ahead += drift;                                                \
                OKL__EACH_LINE OKL__EACH_SPAN s[l].spans[n] += s[0].steps[n];                      \
            }                                                                                      \
            OKL__EACH_LINE sums[0][l] += sums[1][l];                                               \
            const __m128 totals = okl__wide_totals(sums[0]);                                       \
            OKL__EACH_LINE {                                                                       \
                *s[l].to = s[l].is_outside ? f32_nan() : totals[l];                                \
            }                                                                                      \
        }                                                                                          \
        return true;                                                                               \
    }                                                                                              \
    OKL__WIDE_FN bool name##_store_wide(const okl_blocks *b, int dtype) {                          \
        okl__table tables[OKL__MOST_TABLES];                                                       \
        if (!name##_tables(b, 0, tables)) return false;                                            \
        const __m512 entries = _mm512_loadu_ps(tables[0].entries);                                 \
        __mmask16 are_numbers = 0xffff;                                                            \
        for (i64 line = 0; line < b->lines; line++) {                                              \
            okl__sink s = name##_open(b, dtype, line, tables);                                     \
            if (s.is_outside) return false;                                                        \
            s.task = OKL__KEEPS;                                                                   \
            for (i64 block = 0; block < b->count; block++, s.to += 32) {                           \
                name##_block(b, line, b->first + block, tables, &s);                               \
                const __m512 choices = okl__choices(&s, entries);                                  \
                are_numbers &= _mm512_cmp_ps_mask(choices, choices, _CMP_ORD_Q);                   \
                OKL__EACH_HALF _mm512_storeu_ps(s.to + 16 * h, okl__choose(&s, choices, h));       \
                OKL__EACH_SPAN s.spans[n] += s.steps[n];                                           \
            }                                                                                      \
        }                                                                                          \
        return are_numbers == 0xffff;                                                              \
    }
#define OKL__EACH_HALF OKL__UNROLLED for (i64 h = 0; h < 2; h++)

/* Defines NAME_KIND, which says whether it has done the work. */
#define OKL__WIDE_FOR(name, kind, dtype)                                                           \
    OKL__WIDE_TARGET                                                                               \
    __attribute__((noinline, unused)) static bool name##_##kind(const okl_blocks *b) {             \
        if (!okl__goes_wide(b, name##_format)) return false;                                       \
        return b->row ? name##_add_wide(b, dtype) : name##_store_wide(b, dtype);                   \
    }
#define OKL__WENT_WIDE(name, kind) (okl__goes_wide(b, name##_format) && name##_##kind(b))

#else

#define OKL__WIDE(name)
#define OKL__WIDE_FOR(name, kind, dtype)
#define OKL__WENT_WIDE(name, kind) false

#endif

#endif
