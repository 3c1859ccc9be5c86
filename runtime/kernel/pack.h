/* What the packers in generated/loops are made of. Each writes at byte `at` of the arguments, and
 * returns where it ends. */
#pragma once

#include "plan.h"

#include <string.h>

static inline size_t okl__put_32(char *to, size_t at, int64_t value) {
    const uint32_t low = (uint32_t)value;
    memcpy(to + at, &low, sizeof low);
    return at + sizeof low;
}

static inline size_t okl__put_64(char *to, size_t at, int64_t value) {
    memcpy(to + at, &value, sizeof value);
    return at + sizeof value;
}

/* The okl_divisor of templates/lanes.j2. */
static inline size_t okl__put_divisor(char *to, size_t at, int64_t value) {
    const int shift = value > 1 ? 64 - __builtin_clzll((uint64_t)value - 1) : 0;
    const int64_t magic = (((INT64_C(1) << shift) - value) << 32) / okl__max(value, 1) + 1;
    return okl__put_32(to, okl__put_32(to, okl__put_32(to, at, value), magic), shift);
}

static inline size_t okl__put_zeros(char *to, size_t at, size_t bytes) {
    if (bytes) memset(to + at, 0, bytes);
    return at + bytes;
}
