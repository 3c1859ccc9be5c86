/* Copies of checked tensors that are not empty, whatever their strides. On failure nothing stays
 * allocated. */
#ifndef OKL_TRANSFER_H
#define OKL_TRANSFER_H

#include "device/tensor.h"

/* Allocates a tensor with no gaps and the shape, order of axes, directions and repeats of `t`. */
okl_status okl__alloc_like(okl_context *ctx, const okl_tensor *t, okl_tensor *made);
/* A new device tensor with the values of `host`. */
okl_status okl__upload(okl_context *ctx, const okl_tensor *host, const okl_extent *extent,
                       okl_tensor *made);
/* From a tensor that okl__alloc_like made for `host`. */
okl_status okl__download(okl_context *ctx, const okl_tensor *from, const okl_tensor *host,
                         const okl_extent *extent);

#endif
