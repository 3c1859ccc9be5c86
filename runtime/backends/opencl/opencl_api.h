/* The part of OpenCL 1.2 that opkiln uses. tests/test_vendor.c holds it against CL/cl.h. */
#pragma once

#include "backends/driver.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the standard's tags */
typedef struct _cl_platform_id *okl_cl_platform;
typedef struct _cl_device_id *okl_cl_device;
typedef struct _cl_context *okl_cl_context;
typedef struct _cl_command_queue *okl_cl_queue;
typedef struct _cl_mem *okl_cl_mem;
typedef struct _cl_program *okl_cl_program;
typedef struct _cl_kernel *okl_cl_kernel;
typedef struct _cl_event *okl_cl_event;
/* NOLINTEND(bugprone-reserved-identifier) */

/* clang-format off */
#define OKL_OPENCL_CONSTANTS(X) \
    X(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4) \
    X(CL_OUT_OF_RESOURCES, -5) \
    X(CL_OUT_OF_HOST_MEMORY, -6) \
    X(CL_BUILD_PROGRAM_FAILURE, -11) \
    X(CL_INVALID_BUFFER_SIZE, -61) \
    X(CL_PLATFORM_NAME, 0x0902) \
    X(CL_PLATFORM_VERSION, 0x0901) \
    X(CL_DEVICE_TYPE, 0x1000) \
    X(CL_DEVICE_TYPE_CPU, 2) \
    X(CL_DEVICE_TYPE_GPU, 4) \
    X(CL_DEVICE_TYPE_ACCELERATOR, 8) \
    X(CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002) \
    X(CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004) \
    X(CL_DEVICE_MAX_WORK_ITEM_SIZES, 0x1005) \
    X(CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010) \
    X(CL_DEVICE_MAX_PARAMETER_SIZE, 0x1017) \
    X(CL_DEVICE_SINGLE_FP_CONFIG, 0x101B) \
    X(CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F) \
    X(CL_DEVICE_LOCAL_MEM_SIZE, 0x1023) \
    X(CL_DEVICE_ENDIAN_LITTLE, 0x1026) \
    X(CL_DEVICE_NAME, 0x102B) \
    X(CL_DRIVER_VERSION, 0x102D) \
    X(CL_DEVICE_VERSION, 0x102F) \
    X(CL_DEVICE_EXTENSIONS, 0x1030) \
    X(CL_DEVICE_PLATFORM, 0x1031) \
    X(CL_DEVICE_DOUBLE_FP_CONFIG, 0x1032) \
    X(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, 0x103A) \
    X(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, 0x4000) \
    X(CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, 0x4001) \
    X(CL_FP_DENORM, 1) \
    X(CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128) \
    X(CL_CONTEXT_PLATFORM, 0x1084) \
    X(CL_QUEUE_CONTEXT, 0x1090) \
    X(CL_QUEUE_DEVICE, 0x1091) \
    X(CL_QUEUE_PROPERTIES, 0x1093) \
    X(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 1) \
    X(CL_QUEUE_PROFILING_ENABLE, 2) \
    X(CL_MEM_READ_WRITE, 1) \
    X(CL_MEM_READ_ONLY, 4) \
    X(CL_MEM_USE_HOST_PTR, 8) \
    X(CL_MEM_ALLOC_HOST_PTR, 16) \
    X(CL_MEM_COPY_HOST_PTR, 32) \
    X(CL_MEM_OBJECT_BUFFER, 0x10F0) \
    X(CL_MEM_TYPE, 0x1100) \
    X(CL_MEM_FLAGS, 0x1101) \
    X(CL_MEM_SIZE, 0x1102) \
    X(CL_MEM_HOST_PTR, 0x1103) \
    X(CL_MEM_CONTEXT, 0x1106) \
    X(CL_MEM_ASSOCIATED_MEMOBJECT, 0x1107) \
    X(CL_MEM_OFFSET, 0x1108) \
    X(CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 2) \
    X(CL_PROGRAM_DEVICES, 0x1163) \
    X(CL_PROGRAM_BINARY_SIZES, 0x1165) \
    X(CL_PROGRAM_BINARIES, 0x1166) \
    X(CL_PROGRAM_BUILD_LOG, 0x1183) \
    X(CL_KERNEL_WORK_GROUP_SIZE, 0x11B0) \
    X(CL_KERNEL_LOCAL_MEM_SIZE, 0x11B2) \
    X(CL_EVENT_COMMAND_EXECUTION_STATUS, 0x11D3) \
    X(CL_PROFILING_COMMAND_QUEUED, 0x1280) \
    X(CL_PROFILING_COMMAND_START, 0x1282) \
    X(CL_PROFILING_COMMAND_END, 0x1283) \
    X(CL_RUNNING, 1)

/* How the queries end, and how the commands do. */
#define OKL_CL_QUERY unsigned, size_t, void *, size_t *
#define OKL_CL_EVENTS unsigned, const okl_cl_event *, okl_cl_event *

#define OKL_OPENCL_SYMBOLS(X) \
    X(int, platforms, clGetPlatformIDs, (unsigned, okl_cl_platform *, unsigned *)) \
    X(int, platform_info, clGetPlatformInfo, (okl_cl_platform, OKL_CL_QUERY)) \
    X(int, devices, clGetDeviceIDs, \
      (okl_cl_platform, uint64_t, unsigned, okl_cl_device *, unsigned *)) \
    X(int, device_info, clGetDeviceInfo, (okl_cl_device, OKL_CL_QUERY)) \
    X(okl_cl_context, create_context, clCreateContext, \
      (const intptr_t *, unsigned, const okl_cl_device *, \
       void (*)(const char *, const void *, size_t, void *), void *, int *)) \
    X(int, retain_context, clRetainContext, (okl_cl_context)) \
    X(int, release_context, clReleaseContext, (okl_cl_context)) \
    X(okl_cl_queue, create_queue, clCreateCommandQueue, \
      (okl_cl_context, okl_cl_device, uint64_t, int *)) \
    X(int, queue_info, clGetCommandQueueInfo, (okl_cl_queue, OKL_CL_QUERY)) \
    X(int, retain_queue, clRetainCommandQueue, (okl_cl_queue)) \
    X(int, release_queue, clReleaseCommandQueue, (okl_cl_queue)) \
    X(int, flush, clFlush, (okl_cl_queue)) \
    X(int, finish, clFinish, (okl_cl_queue)) \
    X(okl_cl_mem, create_buffer, clCreateBuffer, \
      (okl_cl_context, uint64_t, size_t, void *, int *)) \
    X(int, buffer_info, clGetMemObjectInfo, (okl_cl_mem, OKL_CL_QUERY)) \
    X(int, release_buffer, clReleaseMemObject, (okl_cl_mem)) \
    X(int, migrate, clEnqueueMigrateMemObjects, \
      (okl_cl_queue, unsigned, const okl_cl_mem *, uint64_t, OKL_CL_EVENTS)) \
    X(int, upload, clEnqueueWriteBuffer, \
      (okl_cl_queue, okl_cl_mem, unsigned, size_t, size_t, const void *, OKL_CL_EVENTS)) \
    X(int, download, clEnqueueReadBuffer, \
      (okl_cl_queue, okl_cl_mem, unsigned, size_t, size_t, void *, OKL_CL_EVENTS)) \
    X(okl_cl_program, from_source, clCreateProgramWithSource, \
      (okl_cl_context, unsigned, const char **, const size_t *, int *)) \
    X(okl_cl_program, from_binary, clCreateProgramWithBinary, \
      (okl_cl_context, unsigned, const okl_cl_device *, const size_t *, const unsigned char **, \
       int *, int *)) \
    X(int, build, clBuildProgram, (okl_cl_program, unsigned, const okl_cl_device *, const char *, \
                                   void (*)(okl_cl_program, void *), void *)) \
    X(int, build_info, clGetProgramBuildInfo, (okl_cl_program, okl_cl_device, OKL_CL_QUERY)) \
    X(int, program_info, clGetProgramInfo, (okl_cl_program, OKL_CL_QUERY)) \
    X(int, release_program, clReleaseProgram, (okl_cl_program)) \
    X(okl_cl_kernel, create_kernel, clCreateKernel, (okl_cl_program, const char *, int *)) \
    X(int, kernel_info, clGetKernelWorkGroupInfo, (okl_cl_kernel, okl_cl_device, OKL_CL_QUERY)) \
    X(int, release_kernel, clReleaseKernel, (okl_cl_kernel)) \
    X(int, set_argument, clSetKernelArg, (okl_cl_kernel, unsigned, size_t, const void *)) \
    X(int, launch, clEnqueueNDRangeKernel, (okl_cl_queue, okl_cl_kernel, unsigned, const size_t *, \
                                            const size_t *, const size_t *, OKL_CL_EVENTS)) \
    X(int, event_info, clGetEventInfo, (okl_cl_event, OKL_CL_QUERY)) \
    X(int, event_time, clGetEventProfilingInfo, (okl_cl_event, OKL_CL_QUERY)) \
    X(int, retain_event, clRetainEvent, (okl_cl_event)) \
    X(int, wait, clWaitForEvents, (unsigned, const okl_cl_event *)) \
    X(int, release_event, clReleaseEvent, (okl_cl_event))
/* clang-format on */

enum { OKL_OPENCL_CONSTANTS(OKL_AS_CONSTANT) };

extern struct okl_opencl_api { OKL_OPENCL_SYMBOLS(OKL_AS_FIELD) } okl__cl;
