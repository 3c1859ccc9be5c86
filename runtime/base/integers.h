/* Arithmetic on sizes and masks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline bool okl__has(uint32_t mask, int bit) {
    return mask >> bit & 1;
}
static inline int64_t okl__abs(int64_t x) {
    return x < 0 ? -x : x;
}
static inline int64_t okl__min(int64_t a, int64_t b) {
    return a < b ? a : b;
}
static inline int64_t okl__max(int64_t a, int64_t b) {
    return a > b ? a : b;
}
static inline int64_t okl__ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}
static inline int64_t okl__round_up(int64_t a, int64_t b) {
    return okl__ceil_div(a, b) * b;
}
