/* Whether views share memory. "No" is always right; "yes" may stand for "too hard to tell". */
#ifndef OKL_OVERLAP_H
#define OKL_OVERLAP_H

#include "tensor.h"

/* Both take tensors that okl__check_tensor has passed. */
bool okl__overlaps_itself(const okl_tensor *t);
bool okl__overlaps(const okl_tensor *a, const okl_extent *a_extent, const okl_tensor *b,
                   const okl_extent *b_extent);

#endif
