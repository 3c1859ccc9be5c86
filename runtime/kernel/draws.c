/* The random draws of a part on the cpu. It lists one Philox block for each run of draws that share
 * one, and works those out in vectors. */
#include "block.h"

#include <opkiln/kernel.h>

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    MOST_DRAWS = 512, /* at a time */
    MOST_LANES = 8,
    ROOM = MOST_DRAWS + MOST_LANES
};

typedef struct {
    int count;
    u64 seeds[ROOM], counters[ROOM];
    u64 words[2 * ROOM];
} blocks;

#ifdef __x86_64__
/* Each lane of 64 bits holds a word in its low half, and anything in the other. A compiler that is
 * left to find the widening product shuffles as much as it multiplies. */
#define DEFINE_PHILOX(name, isa, vector, multiply)                                                 \
    __attribute__((target(isa))) static void name(blocks *b) {                                     \
        typedef u64 lanes __attribute__((vector_size(sizeof(vector))));                            \
        const lanes zero = {0}, by0 = zero + 0xd2511f53U, by2 = zero + 0xcd9e8d57U;                \
        for (int i = 0; i < b->count; i += (int)sizeof(lanes) / 8) {                               \
            lanes k0, w0, w2 = zero, w3 = zero;                                                    \
            memcpy(&k0, b->seeds + i, sizeof k0);                                                  \
            memcpy(&w0, b->counters + i, sizeof w0);                                               \
            lanes k1 = k0 >> 32, w1 = w0 >> 32;                                                    \
            _Pragma("GCC unroll 10") for (int round = 0; round < 10; round++) {                    \
                const lanes low = (lanes)multiply((vector)w0, (vector)by0);                        \
                const lanes high = (lanes)multiply((vector)w2, (vector)by2);                       \
                w0 = high >> 32 ^ w1 ^ k0, w1 = high, k0 += 0x9e3779b9U;                           \
                w2 = low >> 32 ^ w3 ^ k1, w3 = low, k1 += 0xbb67ae85U;                             \
            }                                                                                      \
            w0 = (w0 & UINT32_MAX) | w1 << 32, w2 = (w2 & UINT32_MAX) | w3 << 32;                  \
            memcpy(b->seeds + i, &w0, sizeof w0);                                                  \
            memcpy(b->counters + i, &w2, sizeof w2);                                               \
        }                                                                                          \
        for (int i = 0; i < b->count; i++)                                                         \
            b->words[2 * i] = b->seeds[i], b->words[2 * i + 1] = b->counters[i];                   \
    }
DEFINE_PHILOX(philox_sse2, "sse2", __m128i, _mm_mul_epu32)
DEFINE_PHILOX(philox_avx2, "avx2", __m256i, _mm256_mul_epu32)
DEFINE_PHILOX(philox_avx512, "avx512f", __m512i, _mm512_mul_epu32)

static void work_out(blocks *b) {
    static void (*const by_isa[])(blocks *) = {philox_sse2, philox_avx2, philox_avx512};
    memset(b->seeds + b->count, 0, MOST_LANES * sizeof(u64));
    memset(b->counters + b->count, 0, MOST_LANES * sizeof(u64));
    by_isa[okl__cpu_isa()](b);
}
#else
static void work_out(blocks *b) {
    for (int i = 0; i < b->count; i++) {
        const okl_philox block = okl_philox_at(b->seeds[i], b->counters[i]);
        b->words[2 * i] = u64_of_block(block, 0), b->words[2 * i + 1] = u64_of_block(block, 1);
    }
}
#endif

/* A block has 2^shift draws. */
OKL_FN void draw_consecutive(char *to, int shift, u64 seed, u64 first, int draws) {
    const size_t size = 16 >> shift, skipped = first & ((1 << shift) - 1);
    blocks b;
    b.count = (((int)skipped + draws - 1) >> shift) + 1;
    u64 n = first;
    for (int i = 0; i < b.count; i++, n += 1 << shift)
        b.seeds[i] = seed, b.counters[i] = n >> shift;
    work_out(&b);
    memcpy(to, (char *)b.words + skipped * size, (size_t)draws * size);
}

OKL_FN void draw_any(char *to, int shift, const u64 *seeds, const u64 *n, int count, int ways) {
    const size_t size = 16 >> shift;
    blocks b;
    int where[MOST_DRAWS], last = -1, draws = 0;
    u64 seed = 0, counter = UINT64_MAX; /* which no draw has */
    for (int j = 0; j < count; j++) {
        for (u64 draw = n[j]; draws < (j + 1) * ways; draw++) {
            last += ((draw >> shift ^ counter) | (seeds[j] ^ seed)) != 0;
            b.seeds[last] = seed = seeds[j], b.counters[last] = counter = draw >> shift;
            where[draws++] = (last << shift) + (int)(draw & ((1 << shift) - 1));
        }
    }
    b.count = last + 1;
    work_out(&b);
    for (int i = 0; i < draws; i++)
        memcpy(to + (size_t)i * size, (char *)b.words + (size_t)where[i] * size, size);
}

OKL_FN bool are_consecutive(const u64 *seeds, const u64 *n, int count, int ways) {
    u64 differs = 0, wanted = n[0];
    for (int j = 0; j < count; j++, wanted += (u64)ways)
        differs |= (n[j] ^ wanted) | (seeds[j] ^ seeds[0]);
    return !differs;
}

OKL_FN void draw(char *to, int shift, const u64 *seeds, const u64 *n, int count, int ways) {
    const int most = MOST_DRAWS / ways & -OKL_GRAIN;
    for (int j = 0; j < count; j += most, to += most * ways * (16 >> shift)) {
        const int some = i32_min(count - j, most);
        if (are_consecutive(seeds + j, n + j, some, ways))
            draw_consecutive(to, shift, seeds[j], n[j], some * ways);
        else
            draw_any(to, shift, seeds + j, n + j, some, ways);
    }
}

OKL_CLONE(draw, (char *to, int size, const u64 *seeds, const u64 *n, int count, int ways), {
    if (size == 4)
        draw(to, 2, seeds, n, count, ways);
    else
        draw(to, 1, seeds, n, count, ways);
})

void okl_draw(void *to, int size, const u64 *seeds, const u64 *n, int count, int ways) {
    static void (*const by_isa[])(char *, int, const u64 *, const u64 *, int, int) =
        OKL_CLONES(draw);
    by_isa[okl__cpu_isa()](to, size, seeds, n, count, ways);
}
