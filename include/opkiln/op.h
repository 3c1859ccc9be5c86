/* Ops as data: listing them, reading their signatures, and calling them by name. */
#ifndef OPKILN_OP_H
#define OPKILN_OP_H

#include <opkiln/core.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A library runs the ops of its own minor version and of every earlier one. */
enum { OKL_OP_VERSION = OKL_VERSION / 1000 };
enum { OKL_MAX_TENSORS = 16, OKL_MAX_SCALARS = 16 };

/* `dtype` is OKL_I64 (as.i), OKL_U64 (as.u), OKL_F64 (as.f[0]) or OKL_C128 (as.f). */
typedef struct {
    okl_dtype dtype;
    union {
        int64_t i;
        uint64_t u;
        double f[2];
    } as;
} okl_scalar;

/* One combination of dtypes that an op accepts. */
typedef struct okl_form {
    const struct okl_code *code;
    const uint8_t *dtypes; /* an okl_dtype for each parameter, in the order of okl_op.params */
} okl_form;

/* Written by the generator. It must outlive the contexts that it is called on. */
typedef struct okl_op {
    uint32_t version; /* OKL_OP_VERSION */
    const char *name;
    const char *signature; /* as in the spec; one line for each definition */
    const char *doc;
    int32_t out_count, in_count, scalar_count;
    bool takes_axes;
    uint32_t whole;            /* bit i: params[i] is a whole operand, `name[]` */
    const char *const *params; /* the names of the outputs, then inputs, then scalars */
    int32_t form_count;
    const okl_form *forms;
} okl_op;

/* A registered op of that name, else the catalogue's, else NULL. */
OKL_API const okl_op *okl_find_op(const char *name);
/* Lists the catalogue by name, then the registered ops; NULL past the end. */
OKL_API const okl_op *okl_nth_op(int index);
/* Lets okl_find_op and okl_nth_op see an app's own op, for the life of the process. */
OKL_API okl_status okl_register_op(const okl_op *op);

/* Runs an op. `axes` is 0 for an op that takes none. */
OKL_API okl_status okl_call(okl_context *ctx, const okl_op *op, okl_tensor *outs, int out_count,
                            const okl_tensor *ins, int in_count, const okl_scalar *scalars,
                            int scalar_count, okl_axes axes);

/* okl_call as the wrappers use it: `args` point at the outputs, then the inputs, where they lie.
 * An argument's `dtype`, unless OKL_NO_DTYPE, is the one that its tensor has or will be given. */
typedef struct {
    const void *tensor; /* an okl_tensor, or a typed tensor */
    okl_dtype dtype;
} okl_arg;
OKL_API okl_status okl_call_args(okl_context *ctx, const okl_op *op, const okl_arg *args,
                                 const okl_scalar *scalars, okl_axes axes);
/* Checks that call, but for the values of elements, and runs nothing. Each OKL_EMPTY output gets
 * its dtype, shape, row-major strides and `bytes`, for a caller that allocates them itself. */
OKL_API okl_status okl_describe(okl_context *ctx, const okl_op *op, const okl_arg *args,
                                const okl_scalar *scalars, okl_axes axes);

static inline okl_scalar okl_scalar_i64(int64_t value) {
    okl_scalar scalar = {OKL_I64, {value}};
    return scalar;
}

static inline okl_scalar okl_scalar_u64(uint64_t value) {
    okl_scalar scalar = {OKL_U64, {0}};
    scalar.as.u = value;
    return scalar;
}

static inline okl_scalar okl_scalar_c128(double re, double im) {
    okl_scalar scalar = {OKL_C128, {0}};
    scalar.as.f[0] = re;
    scalar.as.f[1] = im;
    return scalar;
}

static inline okl_scalar okl_scalar_f64(double value) {
    okl_scalar scalar = okl_scalar_c128(value, 0);
    scalar.dtype = OKL_F64;
    return scalar;
}

#ifdef __cplusplus
}
#endif
#endif
