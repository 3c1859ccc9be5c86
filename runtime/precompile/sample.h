/* The tensors and scalars of a sample call. */
#pragma once

#include "kernel/family.h"

/* As the fastest axis of a tensor: the last, the one before it, and an image's channels. */
enum { OKL_ROW_MAJOR_ORDER = -1, OKL_TRANSPOSED = -2, OKL_CHANNELS_LAST = 1 };

/* Gives memory to a tensor that has only its dtype and shape. It is row-major, but that the axis
 * `fastest`, if it has one, comes last. On failure it is left empty. */
okl_status okl__alloc_described(okl_context *ctx, okl_tensor *t, int fastest);

/* The tensor that takes a sample's shape, in an op with named outputs: the first input with two
 * axes or more, else with one; if none has an axis, the first output. */
int okl__leader(const okl_op *op, const okl_code *code);
/* Its rank, or -1 if the op has no named outputs. */
int okl__leading_rank(const okl_op *op, const okl_form *form);

/* Gives the tensors, outputs first, their dtypes and shapes. `left` gets the outputs that are left
 * to the call: those of a reducing op, and named ones that the caller need not give. */
okl_status okl__describe_sample(const okl_op *op, const okl_form *form,
                                const okl_sample_call *sample, okl_tensor tensors[OKL_MAX_TENSORS],
                                uint32_t *left);

/* Looks for sizes that the op's `require` takes, such as a packed tensor's number of blocks and of
 * bytes. It changes only axes that no index runs along, of inputs other than `fixed`, and none if
 * it finds no such sizes. */
void okl__meet_requirements(const okl_op *op, const okl_form *form, int fixed, okl_tensor *tensors);

/* Describes the tensors, allocates all but those, and leaves their memory as it is. Whatever it
 * returns, the caller frees them all. */
okl_status okl__make_sample(okl_context *ctx, const okl_op *op, const okl_form *form,
                            const okl_sample_call *sample, okl_tensor tensors[OKL_MAX_TENSORS]);

/* Calls the op on the tensors of a sample with one guess at its scalars after another, until its
 * `require` takes one, which is left in `scalars`. If it takes none, the first is. */
okl_status okl__call_with_guesses(okl_context *ctx, const okl_op *op, okl_tensor *tensors,
                                  okl_scalar scalars[OKL_MAX_SCALARS], okl_axes axes);
