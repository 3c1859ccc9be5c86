/* Elements are sorted by keys: unsigned numbers of their size. */
#pragma once

#include "sort.h"

/* For a key, take off the `sign`, and negate what had it. What was over `top` then, a NaN or a
 * true, becomes the greatest signed number. Last, invert the bits of `flip`. */
typedef struct {
    uint64_t sign, top, flip;
} okl_order;

okl_order okl__order_of(const okl_sorting *s);
/* The bits of an element that no other comes after. */
uint64_t okl__last_bits(const okl_sorting *s);

static inline int okl__bits_in(uint64_t n) {
    return n ? 64 - __builtin_clzll(n) : 0;
}

okl_status okl__sort_on_cpu(okl_context *ctx, const okl_sorting *s);
okl_status okl__sort_on_device(okl_context *ctx, const okl_sorting *s);
