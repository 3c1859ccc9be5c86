/* Calls that between them take every path of the runtime, for the tests that change its
 * circumstances. Each is judged by what an undisturbed cpu context gives, which other suites hold
 * against references. */
#ifndef SUPPORT_WORKLOADS_H
#define SUPPORT_WORKLOADS_H

#include "precompile/sample.h"
#include "products.h"

enum {
    ON_HOST = 1,    /* all tensors */
    FRESH = 2,      /* the output is OKL_EMPTY */
    OVERLAPPED = 4, /* the first input is the output, flipped */
    INEXACT = 8,    /* back ends may differ in the last bits */
    LARGE = 16,     /* too slow for a simulator */
    ESSENTIAL = 32, /* stands for its loop in every sample; a product's are in `matmul` */
    WITH_I32 = 64,  /* for the inputs that are declared i64 */
};

/* Tensors are m by n. Whole operands are k by n, but a product's first is m by k. A concat has k
 * parts. An op with named indices has the tensors of size m of reference_indices.h. A gradient
 * has those of reference_gradients.h, with `b` for the seed's layout. */
typedef struct {
    const char *op;
    okl_dtype dtype;
    int64_t m, k, n;
    matrix_layout a, b, out;
    okl_axes axes;
    unsigned flags;
} workload;

/* The first CORE_WORKLOADS take each path of the host's code; the rest, the other kernels. */
enum { CORE_WORKLOADS = 18, MOST_INPUTS = 5 };
/* As a target's round_bytes, it cuts attention's gradient in two. */
enum { FEW_ROUNDS = 1000 };
extern const workload workloads[];
extern const int workload_count;

/* Its tensors are temps of the thread that prepared it. */
typedef struct {
    const workload *w;
    const okl_op *op; /* NULL for a concat */
    int count;
    okl_tensor ins[MOST_INPUTS], out, wanted; /* a gradient's outputs follow each other in `out` */
    okl_axes axes;
    okl_tensor start; /* what the output holds beforehand, if the op has named indices */
    okl_scalar scalars[3];
} errand;

errand prepare_errand(int workload_number);
/* The bare call, on any tensors like the errand's. */
okl_status call_errand(okl_context *on, const errand *e, okl_tensor *out, const okl_tensor *ins);
/* Leaves the result in `e->out`. However it ends, it must leave nothing allocated in `on`. */
okl_status run_errand(okl_context *on, const errand *e);
bool expect_errand_right(const errand *e);

/* A call of an op with guessed scalars, for contexts that plan it and run nothing. */
typedef struct {
    const char *op;
    okl_dtype dtype;
    okl_sample_call sample;
} blank_call;
okl_status make_blank_call(okl_context *on, const blank_call *c);

#endif
