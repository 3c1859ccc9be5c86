/* The part of the CUDA driver API that opkiln uses. tests/test_vendor.c holds it against cuda.h.
 * Symbols carry the version suffix that cuda.h would give them. */
#pragma once

#include "backends/driver.h"

typedef struct CUctx_st *okl_cu_context;
typedef struct CUstream_st *okl_cu_stream;
typedef struct CUevent_st *okl_cu_event;
typedef struct CUmod_st *okl_cu_module;
typedef struct CUfunc_st *okl_cu_function;
typedef struct CUgraph_st *okl_cu_graph;
typedef struct CUgraphExec_st *okl_cu_executable;
typedef unsigned long long okl_cu_pointer;
struct CUlaunchConfig_st;
struct CUtensorMap_st;

typedef struct {
    unsigned id;
    _Alignas(8) unsigned value[16];
} okl_cu_attribute;

/* Laid out as struct CUlaunchConfig_st. */
typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    okl_cu_stream stream;
    okl_cu_attribute *attributes;
    unsigned attribute_count;
} okl_cu_config;

/* clang-format off */
#define OKL_CUDA_CONSTANTS(X) \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    X(CUDA_ERROR_DEINITIALIZED, 4) \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1) \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
    X(CU_EVENT_DISABLE_TIMING, 2) \
    X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1) \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
    X(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4) \
    X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6) \
    X(CU_MEMHOSTREGISTER_DEVICEMAP, 2) \
    X(CU_MEMORYTYPE_DEVICE, 2) \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
    X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8) \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
    X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) \
    X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
    X(CU_STREAM_NON_BLOCKING, 1) \
    X(CU_STREAM_PER_THREAD, 2) \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT16, 1) \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT8, 0) \
    X(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0) \
    X(CU_TENSOR_MAP_INTERLEAVE_NONE, 0) \
    X(CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2) \
    X(CU_TENSOR_MAP_SWIZZLE_128B, 3)

/* After one of these, every later call on the device fails. */
#define OKL_CUDA_STICKY_ERRORS(X) \
    X(CUDA_ERROR_ECC_UNCORRECTABLE, 214) \
    X(CUDA_ERROR_CONTAINED, 226) \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700) \
    X(CUDA_ERROR_LAUNCH_TIMEOUT, 702) \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709) \
    X(CUDA_ERROR_ASSERT, 710) \
    X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714) \
    X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715) \
    X(CUDA_ERROR_MISALIGNED_ADDRESS, 716) \
    X(CUDA_ERROR_INVALID_ADDRESS_SPACE, 717) \
    X(CUDA_ERROR_INVALID_PC, 718) \
    X(CUDA_ERROR_LAUNCH_FAILED, 719) \
    X(CUDA_ERROR_TENSOR_MEMORY_LEAK, 721) \
    X(CUDA_ERROR_MPS_CLIENT_TERMINATED, 810) \
    X(CUDA_ERROR_EXTERNAL_DEVICE, 911)

#define OKL_CUDA_SYMBOLS(X) \
    X(unsigned, init, cuInit, (unsigned)) \
    X(unsigned, version, cuDriverGetVersion, (int *)) \
    X(unsigned, error_name, cuGetErrorName, (unsigned, const char **)) \
    X(unsigned, device_count, cuDeviceGetCount, (int *)) \
    X(unsigned, device, cuDeviceGet, (int *, int)) \
    X(unsigned, device_name, cuDeviceGetName, (char *, int, int)) \
    X(unsigned, device_attribute, cuDeviceGetAttribute, (int *, unsigned, int)) \
    X(unsigned, device_memory, cuDeviceTotalMem_v2, (size_t *, int)) \
    X(unsigned, retain_context, cuDevicePrimaryCtxRetain, (okl_cu_context *, int)) \
    X(unsigned, release_context, cuDevicePrimaryCtxRelease_v2, (int)) \
    X(unsigned, current_context, cuCtxGetCurrent, (okl_cu_context *)) \
    X(unsigned, push_context, cuCtxPushCurrent_v2, (okl_cu_context)) \
    X(unsigned, pop_context, cuCtxPopCurrent_v2, (okl_cu_context *)) \
    X(unsigned, create_stream, cuStreamCreate, (okl_cu_stream *, unsigned)) \
    X(unsigned, destroy_stream, cuStreamDestroy_v2, (okl_cu_stream)) \
    X(unsigned, stream_context, cuStreamGetCtx, (okl_cu_stream, okl_cu_context *)) \
    X(unsigned, sync_stream, cuStreamSynchronize, (okl_cu_stream)) \
    X(unsigned, create_event, cuEventCreate, (okl_cu_event *, unsigned)) \
    X(unsigned, record_event, cuEventRecord, (okl_cu_event, okl_cu_stream)) \
    X(unsigned, wait_for_event, cuStreamWaitEvent, (okl_cu_stream, okl_cu_event, unsigned)) \
    X(unsigned, destroy_event, cuEventDestroy_v2, (okl_cu_event)) \
    X(unsigned, is_capturing, cuStreamIsCapturing, (okl_cu_stream, unsigned *)) \
    X(unsigned, swap_capture_mode, cuThreadExchangeStreamCaptureMode, (unsigned *)) \
    X(unsigned, begin_capture, cuStreamBeginCapture_v2, (okl_cu_stream, unsigned)) \
    X(unsigned, end_capture, cuStreamEndCapture, (okl_cu_stream, okl_cu_graph *)) \
    X(unsigned, destroy_graph, cuGraphDestroy, (okl_cu_graph)) \
    X(unsigned, instantiate, cuGraphInstantiateWithFlags, \
      (okl_cu_executable *, okl_cu_graph, unsigned long long)) \
    X(unsigned, launch_graph, cuGraphLaunch, (okl_cu_executable, okl_cu_stream)) \
    X(unsigned, destroy_executable, cuGraphExecDestroy, (okl_cu_executable)) \
    X(unsigned, alloc, cuMemAlloc_v2, (okl_cu_pointer *, size_t)) \
    X(unsigned, release, cuMemFree_v2, (okl_cu_pointer)) \
    X(unsigned, pointer_attributes, cuPointerGetAttributes, \
      (unsigned, unsigned *, void **, okl_cu_pointer)) \
    X(unsigned, upload, cuMemcpyHtoDAsync_v2, \
      (okl_cu_pointer, const void *, size_t, okl_cu_stream)) \
    X(unsigned, download, cuMemcpyDtoHAsync_v2, (void *, okl_cu_pointer, size_t, okl_cu_stream)) \
    X(unsigned, can_access_peer, cuDeviceCanAccessPeer, (int *, int, int)) \
    X(unsigned, enable_peer, cuCtxEnablePeerAccess, (okl_cu_context, unsigned)) \
    X(unsigned, copy_peer, cuMemcpyPeerAsync, \
      (okl_cu_pointer, okl_cu_context, okl_cu_pointer, okl_cu_context, size_t, okl_cu_stream)) \
    X(unsigned, register_memory, cuMemHostRegister_v2, (void *, size_t, unsigned)) \
    X(unsigned, unregister_memory, cuMemHostUnregister, (void *)) \
    X(unsigned, mapped_address, cuMemHostGetDevicePointer_v2, \
      (okl_cu_pointer *, void *, unsigned)) \
    X(unsigned, load_module, cuModuleLoadData, (okl_cu_module *, const void *)) \
    X(unsigned, unload_module, cuModuleUnload, (okl_cu_module)) \
    X(unsigned, function, cuModuleGetFunction, (okl_cu_function *, okl_cu_module, const char *)) \
    X(unsigned, function_attribute, cuFuncGetAttribute, (int *, unsigned, okl_cu_function)) \
    X(unsigned, set_function_attribute, cuFuncSetAttribute, (okl_cu_function, unsigned, int)) \
    X(unsigned, map_tensor, cuTensorMapEncodeTiled, \
      (struct CUtensorMap_st *, unsigned, uint32_t, void *, const uint64_t *, const uint64_t *, \
       const uint32_t *, const uint32_t *, unsigned, unsigned, unsigned, unsigned)) \
    X(unsigned, max_cluster, cuOccupancyMaxPotentialClusterSize, \
      (int *, okl_cu_function, const struct CUlaunchConfig_st *)) \
    X(unsigned, launch, cuLaunchKernelEx, \
      (const struct CUlaunchConfig_st *, okl_cu_function, void **, void **))
/* clang-format on */

enum { OKL_CUDA_CONSTANTS(OKL_AS_CONSTANT) };

extern struct okl_cuda_api { OKL_CUDA_SYMBOLS(OKL_AS_FIELD) } okl__cu;
