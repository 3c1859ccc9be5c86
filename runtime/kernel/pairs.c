#include <opkiln/kernel.h>

#include "block.h"
#include "pairs.h"

typedef u16 __attribute__((may_alias)) half;

enum { LEAST_SAFE = (127 - 56) << 7 }; /* the last bit of 2^-56 is worth 2^-63 */

static int shift_of(okl_dtype pairs) {
    return pairs == OKL_BF16 ? 16 : 0;
}

OKL_FN void pair(u32 *to, const u32 *low, const u32 *high, u32 mask, int shift, int length) {
    OKL_INDEPENDENT for (int x = 0; x < length; x++) to[x] =
        (low[x] >> shift & 0xffff) | (high[x] & mask) >> shift << 16;
}
OKL_CLONE(pair, (u32 * to, const u32 *low, const u32 *high, u32 mask, int shift, int length),
          { pair(to, low, high, mask, shift, length); })

void okl__pair_lines(okl_dtype pairs, uint32_t *to, const uint32_t *from, int length, int count,
                     int64_t pitch) {
    static void (*const clones[])(u32 *, const u32 *, const u32 *, u32, int, int) =
        OKL_CLONES(pair);
    for (int y = 0; y < count; y += 2, to += pitch, from += 2 * pitch) {
        const bool is_odd = y + 1 == count;
        clones[okl__cpu_isa()](to, from, is_odd ? from : from + pitch, is_odd ? 0 : ~0U,
                               shift_of(pairs), length);
    }
}

OKL_FN void halve(half *to, const u32 *from, int shift, int length) {
    OKL_INDEPENDENT for (int x = 0; x < length; x++) to[x] = (u16)(from[x] >> shift);
}
OKL_CLONE(halve, (half * to, const u32 *from, int shift, int length),
          { halve(to, from, shift, length); })

void okl__pair_along(okl_dtype pairs, uint32_t *to, const uint32_t *from, int length) {
    static void (*const clones[])(half *, const u32 *, int, int) = OKL_CLONES(halve);
    clones[okl__cpu_isa()]((half *)to, from, shift_of(pairs), length);
    if (length % 2) ((half *)to)[length] = 0;
}

/* Less 1, a zero is the greatest. */
OKL_FN void find_least(const half *from, i64 count, u16 *found) {
    u16 least = UINT16_MAX;
    for (i64 x = 0; x < count; x++) {
        const u16 size = (u16)((from[x] & 0x7fff) - 1);
        least = size < least ? size : least;
    }
    *found = least;
}
OKL_CLONE(find_least, (const half *from, i64 count, u16 *found),
          { find_least(from, count, found); })

bool okl__has_tiny_pairs(const uint32_t *pairs, int64_t count) {
    static void (*const clones[])(const half *, i64, u16 *) = OKL_CLONES(find_least);
    u16 least;
    clones[okl__cpu_isa()]((const half *)pairs, 2 * count, &least);
    return least < LEAST_SAFE - 1;
}
