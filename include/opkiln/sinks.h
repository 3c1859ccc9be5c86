/* A sink takes the parts of a packed factor's blocks on the cpu, for one of the loops of unpack.h.
 */
#ifndef OPKILN_SINKS_H
#define OPKILN_SINKS_H

#include <opkiln/vectors.h>

enum { OKL__MOST_SPANS = 8, OKL__MOST_TABLES = 4, OKL__MOST_LINES = 3 };

typedef struct {
    int parts;            /* of a block */
    bool is_tame;         /* values are far from both ends of f32's range, or 0, or not finite */
    bool has_line_tables; /* they differ from line to line */
    bool is_even;         /* all its spans step evenly from block to block */
    f32 unit;             /* 0 unless parts have scales; else a power of two that those lack */
    bool has_bytes;       /* each part is signed bytes times a scale */
    bool is_coded;        /* each part is also up to 16 entries of table 0, times a short scale */
} okl__format;

/* The bf16 products of table 0 with every fraction of ten bits. A scale's exponent changes no
 * rounding. */
typedef struct __attribute__((may_alias)) {
    bool is_made, is_right;
    _Alignas(32) u8 planes[1024][32];
    f32 powers[128]; /* by the sign and the exponent, and then those of subnormals */
} okl__rounded;
_Static_assert(sizeof(okl__rounded) <= OKL_UNPACK_ROOM, "the runtime gives it that much");

typedef enum {
    OKL__STORES, /* the values */
    OKL__ADDS,   /* their products with a row */
    OKL__KEEPS,  /* the codes of a block of one part, and their scale */
    OKL__PROBES, /* finds the spans that step evenly, and whether they lie inside their tensors */
} okl__task;

typedef struct {
    okl__format format;
    okl__task task;
    int dtype;  /* that values are rounded to: f32, bf16 or f16 */
    bool waits; /* it leaves a part of bytes in the next fields, for okl__add_bytes */
    okl__bytes bytes;
    okl__floats scale;
    const u8 *planes;
    struct {
        const u8 *from; /* if not NULL, each of 16 bytes from here on has one of half the codes */
        int shift;
    } codes[2];
    u32 scale_bits;
    bool has_f16_scale; /* else it is an f32 */
    i64 ahead;
    f32 *to;
    const f32 *row;
    const okl__rounded *rounded;
    uintptr_t spans[OKL__MOST_SPANS], steps[OKL__MOST_SPANS];
    bool is_outside;
    okl__floats sums[2];
} okl__sink;

OKL_VECTOR_FN const u8 *okl__prefetched(const okl__sink *s, uintptr_t span, int bytes) {
    for (int n = 0; n < bytes; n += 64)
        __builtin_prefetch((const void *)(span + (uintptr_t)(s->ahead + n)));
    if (!span) __builtin_unreachable();
    return (const u8 *)span;
}

/* Where a span's bytes lie side by side: in its tensor, or else in `copy`, with 0 for what is
 * outside. NULL if the sink can take no copy. `axes` has the size and the stride of each axis. */
OKL_VECTOR_FN const u8 *okl__find_span(okl__sink *s, int even, const u8 *memory, const i64 *first,
                                       const i64 *axes, int rank, i64 axis, int length, int size,
                                       u8 *copy) {
    if (even >= 0 && (s->task == OKL__ADDS || s->task == OKL__KEEPS))
        return okl__prefetched(s, s->spans[even], length * size);
    const u64 extent = (u64)axes[2 * axis], stride = (u64)axes[2 * axis + 1];
    bool is_inside = true;
    u64 offset = 0;
    OKL__UNROLLED for (i64 d = 0; d < rank; d++) {
        is_inside &= d == axis || (u64)first[d] < (u64)axes[2 * d];
        offset += (u64)first[d] * (u64)axes[2 * d + 1];
    }
    const bool is_whole = is_inside & (extent >= (u64)length) & (length == 1 || stride == 1) &
                          ((u64)first[axis] <= extent - (u64)length);
    const uintptr_t span = (uintptr_t)memory + offset * (u64)size;
    if (s->task == OKL__PROBES) {
        if (even >= 0) s->spans[even] = span, s->is_outside |= !is_whole;
        return copy;
    }
    if (__builtin_expect(is_whole, 1)) return okl__prefetched(s, span, length * size);
    if (s->task == OKL__ADDS) return NULL;
    _Pragma("GCC unroll 1") for (i64 n = 0; n < length; n++, offset += stride) {
        static const u32 zero = 0;
        const bool is_there = is_inside && (u64)first[axis] + (u64)n < extent;
        memcpy(copy + n * size, is_there ? (const void *)(memory + (i64)offset * size) : &zero,
               (size_t)size);
    }
    return copy;
}

/* `even` counts the spans that step evenly from block to block, and is -1 for any other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name */
#define OKL_FIND_SPAN(name, even, tensor, rank, axis, length, size)                                \
    u8 name##_copy[(length) * (size)];                                                             \
    const u8 *const name = okl__find_span(sink, even, OKL_MEMORY(tensor), name##_first,            \
                                          name##_axes, rank, axis, length, size, name##_copy);     \
    if (!name) return false
/* NOLINTEND(bugprone-macro-parentheses) */

OKL_VECTOR_FN okl__floats okl__row(const okl__sink *s, i64 part, i64 q) {
    okl__floats row;
    memcpy(&row, s->row + 32 * part + 8 * q, sizeof row);
    return row;
}

/* An infinity may become NaN, and a zero lose its sign. */
OKL_VECTOR_FN okl__floats okl__round(const okl__sink *s, okl__floats x) {
    if (s->dtype == OKL_F32) return x;
    if (s->dtype == OKL_F16) return okl__round_f16(x);
    if (!s->format.is_tame || !OKL_HAS_AVX2) return okl__round_bf16(x);
    return okl__fma(x, (okl__floats)OKL_HALVES(0x1p16F, 0x1p16F), x * (1 - 0x1p16F));
}

OKL_VECTOR_FN bool okl__takes_codes(const okl__sink *s) {
    return s->format.is_coded && s->task == OKL__ADDS && s->dtype == OKL_BF16;
}

/* Whether the unit is left to the end. */
OKL_VECTOR_FN bool okl__defers(const okl__sink *s) {
    return s->format.unit != 0 && s->task == OKL__ADDS && s->dtype != OKL_F16 &&
           !okl__takes_codes(s);
}

OKL_VECTOR_FN void okl__take(okl__sink *s, i64 part, const okl__floats *values) {
    if (s->task == OKL__ADDS && !okl__takes_codes(s)) {
        OKL_EACH_QUARTER s->sums[q % 2] =
            okl__fma(okl__round(s, values[q]), okl__row(s, part, q), s->sums[q % 2]);
    }
    if (s->task != OKL__STORES) return;
    OKL__UNROLLED for (i64 n = 0; n < 2; n++) {
        const okl__floats a = okl__round(s, values[2 * n]), b = okl__round(s, values[2 * n + 1]);
        okl__store_halves(s->to + 32 * part + 8 * n, a, b);
        if (s->dtype == OKL_BF16) s->sums[n] = okl__fma(a, b, s->sums[n]); /* to find a NaN */
    }
}

/* Of integers and their tame scale, which a sum that rounds none of them can be multiplied by. */
OKL_VECTOR_FN void okl__take_scaled(okl__sink *s, i64 part, const okl__floats *integers,
                                    okl__floats scale) {
    okl__floats values[4];
    if (s->task == OKL__ADDS && s->dtype == OKL_F32) {
        okl__floats sum = integers[0] * okl__row(s, part, 0);
        OKL_EACH_QUARTER if (q) sum = okl__fma(integers[q], okl__row(s, part, q), sum);
        s->sums[0] = okl__fma(sum, scale, s->sums[0]);
        return;
    }
    if (!okl__defers(s)) scale *= s->format.unit;
    OKL_EACH_QUARTER values[q] = integers[q] * scale;
    okl__take(s, part, values);
}

#define OKL__EACH_LINE OKL__UNROLLED for (int l = 0; l < together; l++)

/* A processor looks too few instructions ahead to keep busy with one part. So this takes those of a
 * few lines together, a quarter of each in turn. */
OKL_VECTOR_FN void okl__add_bytes(okl__sink *s, int together, i64 part) {
    okl__floats sums[OKL__MOST_LINES] = {{0}}, values[OKL__MOST_LINES] = {{0}};
    OKL_EACH_QUARTER {
        const okl__floats row = okl__row(s, part, q);
        OKL__EACH_LINE values[l] = okl__takes_codes(s)
                                       ? okl__look_up_bf16(s[l].planes, s[l].bytes, q)
                                       : okl__from_ints(okl__quarter(s[l].bytes, (u32)q, 3));
        OKL__EACH_LINE sums[l] = q ? okl__fma(values[l], row, sums[l]) : values[l] * row;
    }
    OKL__EACH_LINE s[l].sums[0] = okl__fma(sums[l], s[l].scale, s[l].sums[0]);
}

/* They go to the top of their lanes, so the unit is 2^-24. */
OKL_VECTOR_FN void okl__take_bytes(okl__sink *s, i64 part, okl__bytes bytes, okl__floats scale) {
    okl__floats integers[4];
    if (s->waits) {
        s->bytes = bytes, s->scale = scale;
        return;
    }
    OKL_EACH_QUARTER integers[q] = okl__from_ints(okl__quarter(bytes, (u32)q, 3));
    okl__take_scaled(s, part, integers, scale);
}

OKL_VECTOR_FN void okl__take_codes(okl__sink *s, i64 part, okl__bytes codes, u32 fraction,
                                   f32 power) {
    s->bytes = codes, s->planes = s->rounded->planes[fraction];
    s->scale = (okl__floats)OKL_HALVES(power, power);
    if (!s->waits) okl__add_bytes(s, 1, part);
}

/* Comes before the codes, if each half of them is the same bits of 16 neighbouring bytes. */
OKL_VECTOR_FN void okl__point_at_codes(okl__sink *s, int half, const u8 *from, int shift) {
    if (!from) __builtin_unreachable();
    s->codes[half].from = from, s->codes[half].shift = shift;
}

/* These take the same part again, for a format that is coded, with the bits of its scale. */
OKL_VECTOR_FN void okl__take_f16_codes(okl__sink *s, i64 part, okl__bytes codes, u32 scale) {
    if (s->task == OKL__KEEPS) s->bytes = codes, s->scale_bits = scale, s->has_f16_scale = true;
    if (!okl__takes_codes(s)) return;
    u32 fraction = scale & 0x3ff, power = (scale & 0xffff) >> 10;
    if (__builtin_expect(!(scale & 0x7c00), 0)) {
        const u32 bits = f32_bits((f32)fraction);
        power = fraction ? 64 + (power & 32) + (bits >> 23) - 127 : 0;
        fraction = bits >> 13 & 0x3ff;
    }
    okl__take_codes(s, part, codes, fraction, s->rounded->powers[power]);
}

/* Near the ends of the range the exponent does change the rounding, so the sum is made NaN. */
OKL_VECTOR_FN void okl__take_f32_codes(okl__sink *s, i64 part, okl__bytes codes, u32 scale) {
    if (s->task == OKL__KEEPS) s->bytes = codes, s->scale_bits = scale;
    if (!okl__takes_codes(s)) return;
    u32 power = scale & 0xff800000;
    if (__builtin_expect((scale << 1) - (47U << 24) >= 160U << 24, 0)) power = scale << 1 ? ~0U : 0;
    okl__take_codes(s, part, codes, scale >> 13 & 0x3ff, f32_from_bits(power));
}

OKL_VECTOR_FN void okl__take_bf16_codes(okl__sink *s, i64 part, okl__bytes codes, u32 scale) {
    okl__take_f32_codes(s, part, codes, scale << 16);
}

OKL_VECTOR_TARGET __attribute__((noinline, unused)) static void
okl__make_rounded(okl__rounded *restrict r, const f32 *restrict entries) {
    r->is_made = r->is_right = true;
    for (int n = 0; n < 16; n++) {
        const f32 size = f32_abs(entries[n]);
        r->is_right &= size == 0 || (size > 0x1p-40F && size < 0x1p40F);
    }
    for (u32 n = 0; n < 64; n++) {
        r->powers[n] = f16_widen(n << 10);
        r->powers[64 + n] = f32_from_bits(n >> 5 << 31 | (103 + n % 32) << 23);
    }
    okl__floats low, high, scale = OKL_HALVES(1, 1);
    memcpy(&low, entries, sizeof low), memcpy(&high, entries + 8, sizeof high);
    for (int fraction = 0; fraction < 1024; fraction++, scale += 0x1p-10F)
        okl__store_planes(r->planes[fraction], okl__round_bf16(low * scale),
                          okl__round_bf16(high * scale));
}

OKL_VECTOR_FN f32 okl__total(const okl__sink *s) {
    typedef f32 half __attribute__((vector_size(16)));
    const okl__floats x = s->sums[0] + s->sums[1];
    half sum = (half){x[0], x[1], x[2], x[3]} + (half){x[4], x[5], x[6], x[7]};
    sum += (half){sum[2], sum[3], sum[0], sum[1]};
    return (sum[0] + sum[1]) * (okl__defers(s) ? s->format.unit : 1);
}

OKL_VECTOR_FN okl__sink okl__open_sink(const okl_blocks *b, okl__format format, okl__task task,
                                       int dtype, i64 line) {
    return (okl__sink){format,
                       task,
                       dtype,
                       .ahead = b->ahead,
                       b->to + line * b->pitch,
                       b->row,
                       .rounded = b->room};
}

#define OKL__EACH_SPAN OKL__UNROLLED for (int n = 0; n < OKL__MOST_SPANS; n++)

OKL_VECTOR_FN int okl__lines_together(okl__format format, int dtype) {
    if (format.parts > 1 || format.has_line_tables || !format.is_even) return 1;
    if (dtype == OKL_F32 && format.has_bytes) return OKL__MOST_LINES;
    return dtype == OKL_BF16 && format.is_coded ? 2 : 1;
}

/* Lines whose spans lie outside take those of another, if there is one. Their sums are not kept. */
OKL_VECTOR_FN bool okl__lend_spans(okl__sink *s, int together) {
    okl__sink inside = s[0];
    OKL__EACH_LINE if (!s[l].is_outside) inside = s[l];
    OKL__EACH_LINE OKL__EACH_SPAN if (s[l].is_outside) s[l].spans[n] = inside.spans[n];
    return !inside.is_outside;
}

/* False if the format's products are not all well inside the range. */
OKL_VECTOR_FN bool okl__ready_rounded(const okl_blocks *b, const okl__table *table) {
    okl__rounded *const rounded = b->room;
    if (!rounded->is_made) okl__make_rounded(rounded, table->entries);
    return rounded->is_right;
}

#endif
