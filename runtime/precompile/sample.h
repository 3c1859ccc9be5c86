/* The tensors of a sample call. */
#pragma once

#include "kernel/family.h"

/* Gives memory to a tensor that has only its dtype and shape. On failure it is left empty. */
okl_status okl__alloc_described(okl_context *ctx, okl_tensor *t, bool transposed);

/* Allocates the tensors, outputs first, and leaves their memory as it is. The outputs of a reducing
 * op are left to the call. Whatever it returns, the caller frees them all. */
okl_status okl__make_sample(okl_context *ctx, const okl_op *op, const okl_form *form,
                            const okl_sample *sample, okl_tensor tensors[OKL_MAX_TENSORS]);
