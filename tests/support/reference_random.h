/* Philox4x32-10 and the draws that are made of it, written apart from the library's. */
#ifndef SUPPORT_REFERENCE_RANDOM_H
#define SUPPORT_REFERENCE_RANDOM_H

#include "numbers.h"

/* Words n, and 2n and 2n + 1. */
uint32_t philox_word(uint64_t seed, uint64_t n);
uint64_t philox_pair(uint64_t seed, uint64_t n);

real normal_quantile(real u);

/* Of a float dtype, before any rounding to it. */
real uniform_draw(okl_dtype dtype, uint64_t seed, uint64_t n);
real normal_draw(okl_dtype dtype, uint64_t seed, uint64_t n);
/* What `sample` adds to a logit. */
real gumbel_draw(uint64_t seed, uint64_t n);

#endif
