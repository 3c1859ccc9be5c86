/* The loops that unpack a product's factor on the cpu; see okl_blocks in indices.h. Only generated
 * C files include this. They give it two functions and a description:
 *
 *   NAME_tables(b, line, tables)               fills in the factor's tables
 *   NAME_block(b, line, block, tables, sink)   finds a block's spans, and gives the sink its parts
 *   NAME_format                                an okl__format
 *
 * All is inlined, so what a sink does not take of a block is never worked out. */
#ifndef OPKILN_UNPACK_H
#define OPKILN_UNPACK_H

#include <opkiln/wide.h>

#define OKL__STORE(name)                                                                           \
    OKL_VECTOR_FN bool name##_store(const okl_blocks *b, int dtype) {                              \
        okl__table tables[OKL__MOST_TABLES];                                                       \
        for (i64 line = 0; line < b->lines; line++) {                                              \
            if ((!line || name##_format.has_line_tables) && !name##_tables(b, line, tables))       \
                return false;                                                                      \
            okl__sink s = okl__open_sink(b, name##_format, OKL__STORES, dtype, line);              \
            for (i64 n = 0; n < b->count; n++, s.to += (i64)32 * name##_format.parts)              \
                name##_block(b, line, b->first + n, tables, &s);                                   \
            if (dtype == OKL_BF16 && f32_isnan(okl__total(&s))) return false;                      \
        }                                                                                          \
        return true;                                                                               \
    }

#define OKL__ADD(name)                                                                             \
    OKL_VECTOR_FN okl__sink name##_open(const okl_blocks *b, int dtype, i64 line,                  \
                                        const okl__table *tables) {                                \
        okl__sink s = okl__open_sink(b, name##_format, OKL__PROBES, dtype, line), next = s;        \
        name##_block(b, line, (i64)b->first + b->count - 1, tables, &s);                           \
        name##_block(b, line, b->first, tables, &s);                                               \
        name##_block(b, line, (i64)b->first + 1, tables, &next);                                   \
        OKL__EACH_SPAN s.steps[n] = next.spans[n] - s.spans[n];                                    \
        s.task = OKL__ADDS, s.waits = okl__lines_together(name##_format, dtype) > 1;               \
        return s;                                                                                  \
    }                                                                                              \
    OKL_VECTOR_FN bool name##_add(const okl_blocks *b, int dtype) {                                \
        const okl__format format = name##_format;                                                  \
        const int together = okl__lines_together(format, dtype);                                   \
        const i64 apart = (b->lines + together - 1) / together;                                    \
        okl__table tables[OKL__MOST_TABLES];                                                       \
        if (!name##_tables(b, 0, tables)) return false;                                            \
        if (format.is_coded && dtype == OKL_BF16 && !okl__ready_rounded(b, tables)) return false;  \
        for (i64 first = 0; first < apart; first++) {                                              \
            okl__sink s[OKL__MOST_LINES];                                                          \
            i64 lines[OKL__MOST_LINES];                                                            \
            if (first && format.has_line_tables) name##_tables(b, first, tables);                  \
            OKL__EACH_LINE lines[l] = i64_min(first + l * apart, b->lines - 1);                    \
            OKL__EACH_LINE s[l] = name##_open(b, dtype, lines[l], tables);                         \
            const i64 end = (i64)b->first + (okl__lend_spans(s, together) ? b->count : 0);         \
            for (i64 block = b->first; block < end; block++) {                                     \
                OKL__EACH_LINE s[l].is_outside |=                                                  \
                    !name##_block(b, lines[l], block, tables, &s[l]);                              \
                if (together > 1) okl__add_bytes(s, together, 0);                                  \
                OKL__EACH_LINE s[l].row += (i64)32 * format.parts;                                 \
                OKL__EACH_LINE OKL__EACH_SPAN s[l].spans[n] += s[0].steps[n];                      \
            }                                                                                      \
            OKL__EACH_LINE {                                                                       \
                *s[l].to = s[l].is_outside ? f32_nan() : okl__total(&s[l]);                        \
            }                                                                                      \
        }                                                                                          \
        return true;                                                                               \
    }

/* okl_factor_code.unpack, for values that are f32, i32, or rounded to that entry of the dtypes. */
#define OKL_UNPACK(name)                                                                           \
    OKL__STORE(name)                                                                               \
    OKL__ADD(name)                                                                                 \
    OKL__WIDE(name)                                                                                \
    OKL__WIDE_FOR(name, f32, OKL_F32)                                                              \
    OKL_VECTOR_TARGET static bool name(const okl_blocks *b) {                                      \
        if (OKL__WENT_WIDE(name, f32)) return true;                                                \
        return b->row ? name##_add(b, OKL_F32) : name##_store(b, OKL_F32);                         \
    }
#define OKL_UNPACK_INTEGERS(name)                                                                  \
    OKL__STORE(name)                                                                               \
    OKL_VECTOR_TARGET static bool name(const okl_blocks *b) {                                      \
        return !b->row && name##_store(b, OKL_F32);                                                \
    }
#define OKL_UNPACK_ROUNDED(name, entry)                                                            \
    OKL__STORE(name)                                                                               \
    OKL__ADD(name)                                                                                 \
    OKL__WIDE(name)                                                                                \
    OKL__WIDE_FOR(name, bf16, OKL_BF16)                                                            \
    OKL__WIDE_FOR(name, f16, OKL_F16)                                                              \
    OKL_VECTOR_TARGET static bool name(const okl_blocks *b) {                                      \
        const int dtype = b->e->facts->dtypes[entry];                                              \
        if (dtype == OKL_BF16 && OKL__WENT_WIDE(name, bf16)) return true;                          \
        if (dtype == OKL_F16 && OKL__WENT_WIDE(name, f16)) return true;                            \
        if (dtype == OKL_BF16)                                                                     \
            return b->row ? name##_add(b, OKL_BF16) : name##_store(b, OKL_BF16);                   \
        return dtype == OKL_F16 && (b->row ? name##_add(b, OKL_F16) : name##_store(b, OKL_F16));   \
    }

#endif
