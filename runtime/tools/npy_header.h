/* The start of a .npy file: the magic, a version, a length, and a Python dict of that length. */
#pragma once

#include "base/text.h"

#define OKL_NPY_MAGIC "\x93NUMPY"
enum { OKL_NPY_MAGIC_BYTES = sizeof OKL_NPY_MAGIC - 1 };

typedef struct {
    okl_dtype dtype;
    bool swapped; /* its byte order is not the host's */
    bool fortran_order;
    int rank;
    int64_t shape[OKL_MAX_RANK], bytes;
} okl_npy_header;

/* Reads the dict, which has a 0 after its `length` bytes. */
okl_status okl__parse_npy_header(const char *dict, size_t length, okl_npy_header *header);

/* All that np.save puts before the elements of a row-major array like `t`. */
okl_status okl__make_npy_header(const okl_tensor *t, okl_text *header);
