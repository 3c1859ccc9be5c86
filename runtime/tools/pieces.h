/* A tensor's elements in row-major order, a piece at a time, so that no whole copy is needed. */
#pragma once

#include "base/error.h"
#include "device/context.h"
#include "device/tensor.h"

static inline bool okl__on_device(const okl_tensor *t) {
    return t->context && t->context->target.dialect;
}

/* Fails unless `t` is sound, and its elements can be waited for now. */
okl_status okl__check_readable(const okl_tensor *t, okl_extent *extent);

typedef enum { OKL_FROM_TENSOR, OKL_INTO_TENSOR } okl_direction;
/* Takes or fills the next `bytes`, which hold whole elements. */
typedef okl_status okl_piece_fn(void *user, char *data, size_t bytes);

/* `t` has been checked. */
okl_status okl__each_piece(const okl_tensor *t, okl_direction direction, okl_piece_fn *visit,
                           void *user);
