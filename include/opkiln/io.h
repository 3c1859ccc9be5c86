/* Printing tensors, and NumPy's .npy files. These calls wait for the device. */
#ifndef OPKILN_IO_H
#define OPKILN_IO_H

#include <opkiln/core.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Writes what NumPy's print(array) would, and flushes. Only the elements shown are read. */
OKL_API okl_status okl_print(FILE *stream, okl_tensor t);

/* Takes any view. If it fails, a file that was at `path` is still whole. */
OKL_API okl_status okl_save_npy(const char *path, okl_tensor t);
/* An OKL_EMPTY `t` is allocated, row-major. Any other must have the file's shape and dtype. */
OKL_API okl_status okl_load_npy(okl_context *ctx, okl_tensor *t, const char *path);

#ifdef __cplusplus
}
#endif
#endif
