/* What the catalogue's gradients should give, from the textbook derivatives in wider arithmetic.
 * Those of per-element ops are in reference_maths.c, and attention's has a file of its own. */
#ifndef SUPPORT_REFERENCE_GRADIENTS_H
#define SUPPORT_REFERENCE_GRADIENTS_H

#include "reference_indices.h"

/* A call, on row-major host tensors. Output i is the gradient of input i, and the seed is last. */
typedef struct {
    const okl_op *op;
    okl_dtype dtype;
    uint64_t seed;
    okl_tensor ins[4];
    okl_scalar scalars[3];
    okl_axes axes;
    index_answer *answers[3]; /* they start as zeros */
} gradient_problem;

/* Those from SMALL_SIZES on are too large for a simulator. */
enum { GRADIENT_SIZES = 9 };

typedef struct {
    const char *name;
    void (*pose)(gradient_problem *p, int size);
    void (*solve)(gradient_problem *p);
} gradient_reference;

extern const gradient_reference gradient_references[];
extern const int gradient_reference_count;

/* NULL if there is none. */
const gradient_reference *find_gradient_reference(const char *name);

/* Any gradient that has a reference, or attention's. It lasts as its tensors do. */
gradient_problem pose_gradient(const char *name, okl_dtype dtype, int size);
void solve_gradient(gradient_problem *p);

#endif
