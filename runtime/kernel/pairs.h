/* Words that hold two neighbouring steps of a product's depth, as i16 or bf16; see strips.h. */
#pragma once

#include <opkiln/core.h>

/* These take sums, which are i32 or f32. If there is an odd one, its partner is 0. */

/* Makes one line of pairs of each two lines. `to` may be `from`, or any line before it. */
void okl__pair_lines(okl_dtype pairs, uint32_t *to, const uint32_t *from, int length, int count,
                     int64_t pitch);
/* Pairs the neighbours within a line. */
void okl__pair_along(okl_dtype pairs, uint32_t *to, const uint32_t *from, int length);

/* Whether a product of two of these bf16 might have bits below f32's normal range. */
bool okl__has_tiny_pairs(const uint32_t *pairs, int64_t count);
