/* What each catalogue op with named indices, and each weight format, should give, written by hand
 * in wider arithmetic. */
#ifndef SUPPORT_REFERENCE_INDICES_H
#define SUPPORT_REFERENCE_INDICES_H

#include "tensors.h"

/* An element of the output, which may be off by `ulps` ULP of `size` in the compute type. */
typedef struct {
    number value;
    real ulps, size;
} index_answer;

/* A call, on row-major host tensors. */
typedef struct {
    okl_dtype dtype, index_dtype; /* T, and that of the inputs that are declared i64 */
    uint64_t seed;
    const char *op;
    okl_tensor out, ins[5]; /* `out` as it is before the call */
    real scalars[3];
    index_answer *answers; /* they start as the values of `out` */
    real lost_on_cuda;     /* the share of an answer's size that matrix units may be off by */
} index_problem;

/* Each op has so many sizes. Those from SMALL_SIZES on are too large for a simulator. */
enum { SMALL_SIZES = 4, INDEX_SIZES = 6 };

typedef struct {
    const char *name;
    unsigned types;
    bool needs_output;
    void (*pose)(index_problem *p, int size); /* makes the tensors and the scalars */
    void (*solve)(index_problem *p);
} index_reference;

extern const index_reference index_references[];
extern const int index_reference_count;

/* NULL if there is none. */
const index_reference *find_index_reference(const char *name);

/* With its answers. It lasts as its tensors do. */
index_problem pose_index_problem(const index_reference *reference, okl_dtype dtype,
                                 okl_dtype index_dtype, int size);

#endif
