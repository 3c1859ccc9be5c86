/* References for the ops that take axes, in long double, and a judge that applies them. */
#ifndef SUPPORT_REFERENCE_ROWS_H
#define SUPPORT_REFERENCE_ROWS_H

#include "tensors.h"

typedef struct {
    okl_dtype type, out_type;
    int64_t count;
    number *in[3];
    real scalar;
    real eps, sum_eps; /* of the compute type, and the bound of a sum over that of its sizes */
    number *wanted;    /* one, or `count` */
    real *bound;       /* before the store rounds */
} row;

typedef struct {
    const char *name;
    unsigned types;
    bool per_element;
    real scalar;
    void (*answer)(row *r);
} row_reference;

extern const row_reference row_references[];
extern const int row_reference_count;

const row_reference *find_row_reference(const char *name);

/* Whether some value within the bound of `wanted` rounds to `got`. */
bool is_within_bound(okl_dtype dtype, real got, real wanted, real bound);

/* Whether `out` is right for host inputs of one shape. Bit d of `axes` is axis d. */
bool judge_rows(const row_reference *reference, okl_tensor out, const okl_tensor *ins, int in_count,
                uint32_t axes);

#endif
