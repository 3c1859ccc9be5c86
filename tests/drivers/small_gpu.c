/* Preloaded over PoCL, this has it pass for a small GPU, and refuse what such a GPU would. */
#define CL_TARGET_OPENCL_VERSION 120
#include "small_gpu.h"

#include <CL/cl.h>
#include <dlfcn.h>
#include <string.h>

#pragma GCC visibility push(default)

#define REAL(name) (__extension__(__typeof__(name) *) dlsym(RTLD_NEXT, #name))
#define ANSWER(type, answer)                                                                       \
    if (status == CL_SUCCESS && value) memcpy(value, &(type){answer}, sizeof(type));               \
    break

/* The local memory that the thread has given to the kernel that it is about to launch. */
static _Thread_local size_t local_bytes;

/* Registers decide a kernel's limit. Here it is the number of arguments, which a binary keeps. */
static size_t group_limit(cl_kernel kernel) {
    static const size_t limits[] = {SMALL_GPU_LEAST_GROUP, 128, SMALL_GPU_GROUP, 96};
    cl_uint count = 0;
    clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    return limits[count % 4];
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *value,
                       size_t *filled) {
    const cl_int status = REAL(clGetDeviceInfo)(device, name, size, value, filled);
    switch (name) {
    case CL_DEVICE_TYPE: ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_MAX_COMPUTE_UNITS: ANSWER(cl_uint, 3);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: ANSWER(size_t, SMALL_GPU_GROUP);
    case CL_DEVICE_LOCAL_MEM_SIZE: ANSWER(cl_ulong, SMALL_GPU_LOCAL);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: ANSWER(cl_ulong, SMALL_GPU_LARGEST);
    default: break;
    }
    return status;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info name, size_t size, void *value,
                                size_t *filled) {
    const cl_int status = REAL(clGetKernelWorkGroupInfo)(kernel, device, name, size, value, filled);
    switch (name) {
    case CL_KERNEL_WORK_GROUP_SIZE: ANSWER(size_t, group_limit(kernel));
    case CL_KERNEL_LOCAL_MEM_SIZE: ANSWER(cl_ulong, SMALL_GPU_KERNELS_LOCAL);
    default: break;
    }
    return status;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                      cl_int *status) {
    if (bytes <= SMALL_GPU_LARGEST)
        return REAL(clCreateBuffer)(context, flags, bytes, host, status);
    if (status) *status = CL_INVALID_BUFFER_SIZE;
    return NULL;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    if (!value) local_bytes = size;
    return REAL(clSetKernelArg)(kernel, index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint waits, const cl_event *before, cl_event *event) {
    const size_t bytes = local_bytes + SMALL_GPU_KERNELS_LOCAL;
    local_bytes = 0;
    if (local && *local > group_limit(kernel)) return CL_INVALID_WORK_GROUP_SIZE;
    if (bytes > SMALL_GPU_LOCAL) return CL_OUT_OF_RESOURCES;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, waits, before,
                                        event);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
