#include <opkiln/kernel.h>

#include "strips.h"

/* A sum may be fused, and fma() would be a call where there is no such instruction. */
#ifdef __clang__
#pragma clang fp contract(fast)
#else
#pragma GCC optimize("fp-contract=fast")
#endif

#define EACH_ROW _Pragma("GCC unroll 6") for (int64_t y = 0; y < OKL_STRIP_ROWS; y++)
#define EACH_VECTOR(count) _Pragma("GCC unroll 4") for (int64_t x = 0; x < (count); x++)

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type */
#define VECTOR(real, bytes) real __attribute__((vector_size(bytes), aligned(1), may_alias))

#define STRIP(name, real, bytes, count)                                                            \
    OKL_CLONE(name, (const okl_strip *s), {                                                        \
        typedef VECTOR(real, bytes) vector;                                                        \
        const vector *columns = s->columns;                                                        \
        const real *rows[OKL_STRIP_ROWS];                                                          \
        vector *sums[OKL_STRIP_ROWS];                                                              \
        vector held[OKL_STRIP_ROWS][count];                                                        \
        const int64_t odd = s->reals - 1;                                                          \
        EACH_ROW {                                                                                 \
            rows[y] = (const real *)s->rows + (y & ~odd) * OKL_STRIP_DEPTH + (y & odd);            \
            sums[y] = (vector *)((real *)s->sums + y * s->sums_pitch);                             \
            EACH_VECTOR(count) held[y][x] = sums[y][x];                                            \
        }                                                                                          \
        for (int64_t z = 0; z < s->depth; z++)                                                     \
            EACH_ROW EACH_VECTOR(count) held[y][x] +=                                              \
                rows[y][z * s->reals] * columns[z * (count) + x];                                  \
        EACH_ROW EACH_VECTOR(count) sums[y][x] = held[y][x];                                       \
    })

#define DOT(name, real, bytes)                                                                     \
    OKL_CLONE(name, (const okl_strip *s), {                                                        \
        typedef VECTOR(real, bytes) vector;                                                        \
        const int64_t lanes = sizeof(vector) / sizeof(real);                                       \
        const real *row = s->rows;                                                                 \
        const real *column = s->columns;                                                           \
        vector held[4] = {{0}};                                                                    \
        real sum = 0;                                                                              \
        int64_t z = 0;                                                                             \
        for (; z + 4 * lanes <= s->depth; z += 4 * lanes) {                                        \
            const vector *across = (const vector *)(row + z);                                      \
            const vector *down = (const vector *)(column + z);                                     \
            EACH_VECTOR(4) held[x] += across[x] * down[x];                                         \
        }                                                                                          \
        for (; z < s->depth; z++) sum += row[z] * column[z];                                       \
        held[0] += held[1] + (held[2] + held[3]);                                                  \
        for (int i = 0; i < lanes; i++) sum += held[0][i];                                         \
        *(real *)s->sums += sum;                                                                   \
    })
/* NOLINTEND(bugprone-macro-parentheses) */

/* Each instruction set gets vectors of its own size, and as many as its registers hold. */
#define LEVEL(real, isa, vector_bytes, count)                                                      \
    STRIP(real##_strip_##isa, real, vector_bytes, count)                                           \
    DOT(real##_dot_##isa, real, vector_bytes)                                                      \
    static okl_strip_kernels real##_level_##isa(void) {                                            \
        return (okl_strip_kernels){(okl_strip_fn *[])OKL_CLONES(real##_strip_##isa)[isa],          \
                                   (okl_strip_fn *[])OKL_CLONES(real##_dot_##isa)[isa],            \
                                   (vector_bytes) * (count)};                                      \
    }
#define LEVELS(real) LEVEL(real, 0, 16, 2) LEVEL(real, 1, 32, 2) LEVEL(real, 2, 64, 4)
LEVELS(u32)
LEVELS(u64)
LEVELS(f32)
LEVELS(f64)

okl_strip_kernels okl__strip_kernels(okl_dtype sum, int isa) {
#define ALL(real)                                                                                  \
    { real##_level_0, real##_level_1, real##_level_2 }
    static okl_strip_kernels (*const all[][OKL_ISA_COUNT])(void) = {ALL(u32), ALL(u64), ALL(f32),
                                                                    ALL(f64)};
    const bool wide = sum == OKL_I64 || sum == OKL_U64 || sum == OKL_F64 || sum == OKL_C128;
    return all[2 * (sum >= OKL_F32) + wide][isa]();
}
