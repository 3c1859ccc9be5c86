/* What the cpu's vector kernels share. Level 0 is the baseline, 1 AVX2, 2 AVX-512 and 3 that with
 * its instructions for bf16. */
#pragma once

#include <opkiln/kernel.h>

/* A sum may be fused, and fma() would be a call where there is no such instruction. */
#ifdef __clang__
#pragma clang fp contract(fast)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#pragma GCC optimize("fp-contract=fast")
#define UNROLLED _Pragma("GCC unroll 8")
#endif

#define TARGET_0
#ifdef __x86_64__
#include <immintrin.h>
#define TARGET_1 __attribute__((target("avx2,fma,f16c")))
#define TARGET_2 __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma,f16c")))
#define TARGET_3 __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,avx512bf16,fma,f16c")))
#endif

#define INLINE static inline __attribute__((always_inline))
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */
#define EACH(i, count) UNROLLED for (int64_t i = 0; i < (count); i++)
#define VECTOR(real, bytes) real __attribute__((vector_size(bytes), aligned(1), may_alias))
/* NOLINTEND(bugprone-macro-parentheses) */
