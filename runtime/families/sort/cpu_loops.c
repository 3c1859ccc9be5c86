/* Compiles cpu_sized.h for each size and instruction set. */
#include "cpu.h"

#include "kernel/block.h"

#include <string.h>

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#pragma GCC optimize("tree-vectorize", "vect-cost-model=dynamic")
#define INDEPENDENT _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#define UNROLLED _Pragma("GCC unroll 8")
#endif

#define JOINED(name, bits, isa) name##_##bits##_##isa
#define NAMED(name, bits, isa) JOINED(name, bits, isa)
#define OWN(name) NAMED(name, BITS, ISA)
#define ALL_SIZES(isa) &loops_8_##isa, &loops_16_##isa, &loops_32_##isa, &loops_64_##isa

#define ISA 0
#define TARGET
#include "cpu_sizes.h"
#ifdef __x86_64__
#define ISA 1
#define TARGET __attribute__((target("avx2")))
#include "cpu_sizes.h"
#define ISA 2
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl")))
#include "cpu_sizes.h"
static const okl_cpu_loops *const all[][4] = {{ALL_SIZES(0)}, {ALL_SIZES(1)}, {ALL_SIZES(2)}};
#else
static const okl_cpu_loops *const all[][4] = {{ALL_SIZES(0)}, {ALL_SIZES(0)}, {ALL_SIZES(0)}};
#endif

const okl_cpu_loops *okl__cpu_sort_loops(int size) {
    return all[okl__cpu_isa()][__builtin_ctz((unsigned)size)];
}
