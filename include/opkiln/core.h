/* Contexts, tensors and views. Apps include <opkiln/opkiln.h>. */
#ifndef OPKILN_CORE_H
#define OPKILN_CORE_H

#include <opkiln/version.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define OKL_API __attribute__((visibility("default")))

/* OKL_SHAPE(2, 3) stands for the two arguments `rank, list`. Rank 0 is spelled `0, NULL`.
 * OKL_EMPTY initialises a tensor that has no memory yet. */
/* clang-format off */
#ifdef __cplusplus
extern "C++" {
template <size_t N> struct okl__sizes { int64_t items[N]; };
template <class... Items> constexpr okl__sizes<sizeof...(Items)> okl__sizes_of(Items... items) {
    return {{static_cast<int64_t>(items)...}};
}
}
#define OKL_SHAPE(...) \
    static_cast<int>(sizeof(okl__sizes_of(__VA_ARGS__)) / sizeof(int64_t)), \
    static_cast<const int64_t *>(okl__sizes_of(__VA_ARGS__).items)
#define OKL_EMPTY {}
extern "C" {
#else
#define OKL_SHAPE(...) \
    (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), \
    ((const int64_t[]){__VA_ARGS__})
#define OKL_EMPTY {0}
#endif
/* clang-format on */

enum { OKL_MAX_RANK = 16 };

typedef enum {
    OKL_NO_DTYPE,
    OKL_BOOL,
    OKL_I8,
    OKL_I16,
    OKL_I32,
    OKL_I64,
    OKL_U8,
    OKL_U16,
    OKL_U32,
    OKL_U64,
    OKL_F8E4M3,
    OKL_F8E5M2,
    OKL_BF16,
    OKL_F16,
    OKL_F32,
    OKL_F64,
    OKL_C64,
    OKL_C128
} okl_dtype;

typedef enum {
    OKL_OK,
    OKL_ERROR_ARGUMENT,    /* a null pointer, or a tensor that is freed, foreign or out of bounds */
    OKL_ERROR_DTYPE,       /* the op has no form for these dtypes */
    OKL_ERROR_SHAPE,       /* shapes, ranks or axes that do not fit together */
    OKL_ERROR_VALUE,       /* a scalar out of range, or a failed `require` */
    OKL_ERROR_NO_DEVICE,   /* the device, its driver, or a kernel and its compiler are missing */
    OKL_ERROR_UNSUPPORTED, /* the device cannot do this */
    OKL_ERROR_MEMORY,
    OKL_ERROR_COMPILE,
    OKL_ERROR_DEVICE
} okl_status;

typedef struct okl_context okl_context;

/* A set of axes, a bit for each: write OKL_AXIS(1), since a bare 1 is axis 0. Negative axes count
 * from the end, so bit 31 is the last one. */
typedef uint32_t okl_axes;
#define OKL_AXIS(axis) (UINT32_C(1) << (31 & (axis)))
#define OKL_ALL_AXES UINT32_C(0xFFFFFFFF)

/* As the `stop` of okl_slice: the end of the axis. */
#define OKL_END INT64_MAX

/* A view of memory, passed by value. */
typedef struct okl_tensor {
    void *data;           /* start of the memory: host pointer, CUdeviceptr or cl_mem */
    size_t bytes;         /* its size; every view is checked against it */
    okl_context *context; /* NULL for host memory */
    uint64_t id;          /* of the allocation, never reused; 0 for borrowed memory */
    const char *fault;    /* not NULL: why this view could not be made */
    int64_t offset;       /* offset and strides count elements; strides may be <= 0 */
    okl_dtype dtype;
    int32_t rank;
    int64_t shape[OKL_MAX_RANK], strides[OKL_MAX_RANK];
    uint64_t reserved; /* 0 */
} okl_tensor;

/* The version of the library that is running, such as "1.2.3". OKL_VERSION is the headers'. */
OKL_API const char *okl_version(void);

/* Opens "cuda", "cuda:1", "opencl", "opencl:1" or "cpu". NULL means $OPKILN_DEVICE, else the first
 * usable CUDA GPU, else OpenCL GPU, else "cpu". A named device never falls back. */
OKL_API okl_status okl_open(okl_context **ctx, const char *device);
/* Opens a context on the app's own CUstream or in-order cl_command_queue. */
OKL_API okl_status okl_open_cuda(okl_context **ctx, int device, void *stream);
OKL_API okl_status okl_open_opencl(okl_context **ctx, void *queue);
/* The context's CUstream or cl_command_queue; NULL on "cpu". */
OKL_API void *okl_native(okl_context *ctx);
/* What was opened, such as "cuda:0 (NVIDIA H100 80GB HBM3)". Valid until okl_close. */
OKL_API const char *okl_device_name(okl_context *ctx);
/* Waits for everything that was asked of the context. */
OKL_API okl_status okl_sync(okl_context *ctx);
/* Gives the memory that the context keeps for reuse back to the driver. It may wait. */
OKL_API okl_status okl_trim(okl_context *ctx);
/* Waits, then frees the context and whatever is still allocated in it. */
OKL_API void okl_close(okl_context *ctx);
/* The message of this thread's latest failure. */
OKL_API const char *okl_last_error(void);
/* A counter or a fact of the device, by name; -1 if there is none of that name. */
OKL_API int64_t okl_stat(okl_context *ctx, const char *name);

/* A dtype's name in specs, such as "bf16", and its size in bytes; "none" and 0 for other values. */
OKL_API const char *okl_dtype_name(okl_dtype dtype);
OKL_API size_t okl_dtype_size(okl_dtype dtype);

/* Row-major tensors over the app's host memory, the app's device memory, and new device memory. */
OKL_API okl_tensor okl_host(const void *data, okl_dtype dtype, int rank, const int64_t *shape);
OKL_API okl_tensor okl_wrap(okl_context *ctx, void *data, size_t bytes, okl_dtype dtype, int rank,
                            const int64_t *shape);
OKL_API okl_status okl_alloc(okl_context *ctx, okl_tensor *t, okl_dtype dtype, int rank,
                             const int64_t *shape);
/* Frees the memory under `t` and leaves OKL_EMPTY. Other views of it are refused from then on. */
OKL_API okl_status okl_free(okl_tensor *t);
/* Fails as a call would on `t`: if it has a fault, was freed, or reaches outside its memory. */
OKL_API okl_status okl_validate(okl_tensor t);

/* Views cost nothing. A bad one carries a `fault`, which the next call reports. */
OKL_API okl_tensor okl_strided(okl_tensor t, int rank, const int64_t *shape, const int64_t *strides,
                               int64_t offset);
OKL_API okl_tensor okl_reshape(okl_tensor t, int rank, const int64_t *shape);
OKL_API okl_tensor okl_transpose(okl_tensor t, int axis_a, int axis_b);
OKL_API okl_tensor okl_permute(okl_tensor t, int rank, const int64_t *axes);
/* Negative bounds, like negative axes, count from the end. */
OKL_API okl_tensor okl_slice(okl_tensor t, int axis, int64_t start, int64_t stop, int64_t step);
/* The elements at one place along an axis, without that axis. */
OKL_API okl_tensor okl_index(okl_tensor t, int axis, int64_t at);
/* With a new axis of size 1, which is `axis` of the result. */
OKL_API okl_tensor okl_unsqueeze(okl_tensor t, int axis);
OKL_API okl_tensor okl_flip(okl_tensor t, okl_axes axes);
OKL_API okl_tensor okl_view_as(okl_tensor t, okl_dtype dtype);
/* Puts axis i of `t` at axis dims[i] of `shape` and repeats it along the rest. */
OKL_API okl_tensor okl_broadcast_in_dim(okl_tensor t, int rank, const int64_t *shape,
                                        const int64_t *dims);

/* Joins `inputs` along `axis`. An OKL_EMPTY `out` is allocated. */
OKL_API okl_status okl_concat(okl_context *ctx, okl_tensor *out, const okl_tensor *inputs,
                              int count, int axis);

#ifdef __cplusplus
}
#endif
#endif
