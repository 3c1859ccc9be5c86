/* Which kernels ops need. These ask a dry context for them. */
#ifndef OKL_NEEDS_H
#define OKL_NEEDS_H

#include <opkiln/precompile.h>

/* Whether every dtype that a caller chooses to get this form is in the mask. Those that the op
 * fixes, or that follow from the others, need not be. */
bool okl__form_is_within(const okl_op *op, const okl_form *form, uint32_t dtypes);

/* Enough kernels for every call of the ops, and for copying and joining tensors of their dtypes. */
okl_status okl__note_ops(okl_context *dry, const okl_op *const *ops, int op_count,
                         const okl_precompile_options *options);

#endif
