/* The runtime's own declarations, against the vendors' headers where those are installed. */
#include "backends/cuda/cuda_api.h"
#include "backends/cuda/nvrtc.h"
#include "backends/opencl/opencl_api.h"
#include "harness.h"

#include <string.h>

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#include <cuda.h>
#include <nvrtc.h>
#elif __has_include("/usr/local/cuda/include/cuda.h") &&                                           \
                    __has_include("/usr/local/cuda/include/nvrtc.h")
#include "/usr/local/cuda/include/cuda.h"
#include "/usr/local/cuda/include/nvrtc.h"
#endif

#if __has_include(<CL/cl_ext.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#endif

/* A header that renames the symbol, as cuda.h does to add _v2, makes the two spellings differ. */
#define SPELLING(symbol) #symbol
#define SAME_FUNCTION(result, field, symbol, parameters)                                           \
    EXPECT(__builtin_types_compatible_p(__typeof__(symbol), result parameters) &&                  \
               strcmp(#symbol, SPELLING(symbol)) == 0,                                             \
           "%s", #symbol);
#define SAME_VALUE(name, value) EXPECT((intptr_t)(name) == (value), "%s", #name);
#define SAME_PLACE(ours, field, theirs, member)                                                    \
    EXPECT(offsetof(ours, field) == offsetof(theirs, member) && sizeof(ours) == sizeof(theirs),    \
           "%s", #member)

TEST(cuda_and_nvrtc) {
#if CUDA_VERSION >= 13000
    OKL_CUDA_SYMBOLS(SAME_FUNCTION)
    OKL_CUDA_CONSTANTS(SAME_VALUE)
    OKL_CUDA_STICKY_ERRORS(SAME_VALUE)
    OKL_NVRTC_SYMBOLS(SAME_FUNCTION)
    OKL_NVRTC_CONSTANTS(SAME_VALUE)
    SAME_PLACE(okl_cu_config, grid[0], CUlaunchConfig, gridDimX);
    SAME_PLACE(okl_cu_config, block[0], CUlaunchConfig, blockDimX);
    SAME_PLACE(okl_cu_config, shared_bytes, CUlaunchConfig, sharedMemBytes);
    SAME_PLACE(okl_cu_config, stream, CUlaunchConfig, hStream);
    SAME_PLACE(okl_cu_config, attributes, CUlaunchConfig, attrs);
    SAME_PLACE(okl_cu_config, attribute_count, CUlaunchConfig, numAttrs);
    SAME_PLACE(okl_cu_attribute, id, CUlaunchAttribute, id);
    SAME_PLACE(okl_cu_attribute, value[0], CUlaunchAttribute,
               value.programmaticStreamSerializationAllowed);
    SAME_PLACE(okl_cu_attribute, value[0], CUlaunchAttribute, value.clusterDim.x);
    SAME_PLACE(okl_cu_attribute, value[2], CUlaunchAttribute, value.clusterDim.z);
    EXPECT(sizeof(okl_tensor_map) == sizeof(CUtensorMap) &&
               _Alignof(okl_tensor_map) == _Alignof(CUtensorMap),
           "CUtensorMap");
#else
    SKIP("the headers of CUDA 13 are not installed");
#endif
}

TEST(opencl) {
#ifdef CL_VERSION_1_2
    OKL_OPENCL_SYMBOLS(SAME_FUNCTION)
    OKL_OPENCL_CONSTANTS(SAME_VALUE)
#else
    SKIP("the OpenCL headers are not installed");
#endif
}
