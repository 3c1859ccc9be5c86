#include "reference_random.h"

static void philox(uint32_t c[4], uint64_t seed, uint64_t counter) {
    c[0] = (uint32_t)counter, c[1] = (uint32_t)(counter >> 32), c[2] = c[3] = 0;
    for (uint32_t round = 0; round < 10; round++) {
        const uint64_t first = 0xD2511F53ULL * c[0], second = 0xCD9E8D57ULL * c[2];
        c[0] = (uint32_t)(second >> 32) ^ c[1] ^ ((uint32_t)seed + round * 0x9E3779B9U);
        c[2] = (uint32_t)(first >> 32) ^ c[3] ^ ((uint32_t)(seed >> 32) + round * 0xBB67AE85U);
        c[1] = (uint32_t)second, c[3] = (uint32_t)first;
    }
}

uint32_t philox_word(uint64_t seed, uint64_t n) {
    uint32_t c[4];
    philox(c, seed, n / 4);
    return c[n % 4];
}

uint64_t philox_pair(uint64_t seed, uint64_t n) {
    uint32_t c[4];
    philox(c, seed, n / 2);
    return c[n % 2 * 2] | (uint64_t)c[n % 2 * 2 + 1] << 32;
}

real uniform_draw(okl_dtype dtype, uint64_t seed, uint64_t n) {
    if (dtype == OKL_F64) return ldexpl((real)(philox_pair(seed, n) >> 11), -53);
    return ldexpl((real)(philox_word(seed, n) >> 8), -24);
}

/* Newton's method, on erf near the middle and on the logarithm of erfc in the tails. */
real normal_quantile(real u) {
    const real x = fabsl(2 * u - 1), half_root_pi = sqrtl(acosl(-1)) / 2;
    real y = x < 0.5 ? x : sqrtl(-logl(1 - x));
    for (int i = 0; i < 6; i++) {
        const real miss = x < 0.5 ? x - erfl(y) : logl(erfcl(y) / (1 - x)) * erfcl(y);
        y += miss * expl(y * y) * half_root_pi;
    }
    return copysignl(sqrtl(2) * y, u - 0.5L);
}

real normal_draw(okl_dtype dtype, uint64_t seed, uint64_t n) {
    const real u = dtype == OKL_F64 ? uniform_draw(dtype, seed, n) + 0x1p-54L
                                    : ldexpl(philox_word(seed, n) + 0.5L, -32);
    return normal_quantile(u);
}

real gumbel_draw(uint64_t seed, uint64_t n) {
    return -logl(-log1pl(-fminl(ldexpl(philox_word(seed, n) + 0.5L, -32), 1 - 0x1p-24L)));
}
