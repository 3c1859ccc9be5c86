"""How the languages that templates are rendered into spell what they all need.

What only some devices can do is in templates/capabilities.j2.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    name: str
    suffix: str
    device: bool  # compiled at run time; if not, with the library
    i64: str
    u64: str
    f32_suffix: str  # of the language's own float functions: the "f" of expf
    fast: str  # declares a function that is always inlined
    slow: str  # declares one that is never inlined
    f32_bits: str  # these four reinterpret their argument
    f32_from_bits: str
    f64_bits: str
    f64_from_bits: str
    own_maths: frozenset[str]  # missing from the language, or too loose or too slow there
    preamble: str = ""
    table: str = "const"  # declares an array of constants inside a function
    if_f64: str = "1"  # the preprocessor's test for double precision
    if_fp8: str = "OKL_PTX >= 90"  # and for PTX's fp8 conversions, which 8.9 got in CUDA 12.1
    global_: str = ""  # address spaces, each with its trailing blank
    local: str = ""
    kernel: str = ""  # declares the entry point, given OKL_GROUP and OKL_RESIDENT
    by_value: str = ""  # qualifies a struct argument that is indexed at run time
    restrict: str = "restrict"
    shared_param: str = ""  # one of these two declares `shared`, the group's local memory
    shared_local: str = ""
    local_address: str = ""  # turns a local pointer into PTX's 32-bit address
    flat: bool = False  # a buffer is an address, to which the host adds a tensor's offset
    starts_early: bool = False  # a kernel may be started before the one ahead of it has ended
    tensor_maps: bool = False  # a kernel's arguments can describe tensors to Hopper's TMA
    item: str = ""
    group: str = ""
    groups: str = ""
    barrier: str = ""
    mul_hi: str = ""
    long_mul_hi: str = ""  # of two u64
    popcount: str = ""  # of a u32
    clz: str = ""  # of a u32
    atomic_min: str = ""  # these are for 32 bits, in global or local memory
    atomic_max: str = ""
    atomic_add: str = ""
    atomic_or: str = ""
    atomic_cas: str = ""
    long_atomics: str = ""  # the line that turns on the next two, which are for 64 bits
    long_atomic_add: str = ""
    long_atomic_cas: str = ""
    swap_halves: str = "{0} << 16 | {0} >> 16"  # of a u32


def _functions(both: str = "", f32: str = "", f64: str = "") -> frozenset[str]:
    """The full names of functions for both float types, and of those for one alone."""
    wide = [f"f64_{name}" for name in both.split() + f64.split()]
    return frozenset(wide + [f"f32_{name}" for name in both.split() + f32.split()])


CUDA = Dialect(
    name="cuda",
    suffix="cu",
    device=True,
    i64="long long",
    u64="unsigned long long",
    f32_suffix="f",
    fast="static __device__ __forceinline__",
    slow="static __device__ __noinline__",
    f32_bits="__float_as_uint",
    f32_from_bits="__uint_as_float",
    f64_bits="(u64)__double_as_longlong",
    f64_from_bits="__longlong_as_double",
    own_maths=_functions(f32="pow"),
    preamble="""\
#if OKL_HAS_ARGS_IN_PLACE
#define OKL_IN_PLACE __grid_constant__
#else
#define OKL_IN_PLACE
#endif""",
    if_fp8="OKL_PTX >= 90 || "
    "(OKL_PTX == 89 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ > 1200)",
    kernel='extern "C" __global__ __launch_bounds__(OKL_GROUP, OKL_RESIDENT)',
    by_value="OKL_IN_PLACE ",
    restrict="__restrict__",
    shared_local="extern __shared__ __align__(16) u8 shared[];",
    local_address="(u32)__cvta_generic_to_shared",
    flat=True,
    starts_early=True,
    tensor_maps=True,
    item="threadIdx.x",
    group="blockIdx.x",
    groups="gridDim.x",
    barrier="__syncthreads()",
    mul_hi="__umulhi",
    long_mul_hi="__umul64hi({0}, {1})",
    popcount="__popc",
    clz="__clz((int){0})",
    atomic_min="atomicMin",
    atomic_max="atomicMax",
    atomic_add="atomicAdd",
    atomic_or="atomicOr",
    atomic_cas="atomicCAS",
    long_atomic_add="atomicAdd",
    long_atomic_cas="atomicCAS",
)

OPENCL = Dialect(
    name="opencl",
    suffix="cl",
    device=True,
    i64="long",
    u64="ulong",
    f32_suffix="",
    fast="static inline __attribute__((always_inline))",
    slow="static __attribute__((noinline))",
    f32_bits="as_uint",
    f32_from_bits="as_float",
    f64_bits="as_ulong",
    f64_from_bits="as_double",
    own_maths=_functions("log1p tanh erf erfc", f32="pow", f64="exp sinh cosh"),
    preamble="""\
#define asm __asm__
#if OKL_HAS_FIXED_GROUPS // PoCL aborts if asked for the binary of such a kernel while that runs
#define OKL_GROUP_IS_FIXED __attribute__((reqd_work_group_size(OKL_GROUP, 1, 1)))
#else
#define OKL_GROUP_IS_FIXED
#endif
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif""",
    if_f64="defined(cl_khr_fp64)",
    global_="__global ",
    local="__local ",
    kernel="__kernel OKL_GROUP_IS_FIXED",
    shared_param=", __local uint4 *shared_quads",
    shared_local="__local u8 *const shared = (__local u8 *)shared_quads;",
    local_address="(u32)(u64)",
    item="(u32)get_local_id(0)",
    group="(u32)get_group_id(0)",
    groups="(u32)get_num_groups(0)",
    barrier="barrier(CLK_LOCAL_MEM_FENCE)",
    mul_hi="mul_hi",
    long_mul_hi="mul_hi({0}, {1})",
    popcount="popcount",
    clz="clz({0})",
    atomic_min="atomic_min",
    atomic_max="atomic_max",
    atomic_add="atomic_add",
    atomic_or="atomic_or",
    atomic_cas="atomic_cmpxchg",
    long_atomics="#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable",
    long_atomic_add="atom_add",
    long_atomic_cas="atom_cmpxchg",
    swap_halves="rotate({0}, 16u)",  # shifts would compile to llvm.fshl, which Oclgrind cannot run
)

C = Dialect(
    name="c",
    suffix="h",
    device=False,
    i64="int64_t",
    u64="uint64_t",
    f32_suffix="f",
    fast="static inline __attribute__((always_inline, unused))",
    slow="static __attribute__((noinline, unused))",
    f32_bits="OKL_F32_BITS",
    f32_from_bits="OKL_F32_FROM_BITS",
    f64_bits="OKL_F64_BITS",
    f64_from_bits="OKL_F64_FROM_BITS",
    # A call into libm would also keep its loop from being vectorised.
    own_maths=_functions(
        "rsqrt exp exp10 expm1 log log2 log10 log1p tanh erf erfc", f32="exp2 pow sin cos tan"
    ),
    preamble="""\
#include <math.h>
#include <opkiln/core.h>
#define OKL_PTX 0
#define OKL_F32_BITS(x) ((union { float f; uint32_t u; }){.f = (x)}.u)
#define OKL_F32_FROM_BITS(x) ((union { float f; uint32_t u; }){.u = (x)}.f)
#define OKL_F64_BITS(x) ((union { double f; uint64_t u; }){.f = (x)}.u)
#define OKL_F64_FROM_BITS(x) ((union { double f; uint64_t u; }){.u = (x)}.f)""",
    table="static const",
    long_mul_hi="(u64)(__extension__(unsigned __int128){0} * {1} >> 64)",
)

DEVICE_DIALECTS = (CUDA, OPENCL)
