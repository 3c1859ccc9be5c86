/* okl_save_npy. */
#include "draft.h"
#include "npy_header.h"
#include "pieces.h"

#include <opkiln/io.h>

static okl_status write_piece(void *draft, char *data, size_t bytes) {
    return okl__write_draft(draft, data, bytes);
}

static okl_status save(const char *path, const okl_tensor *t) {
    okl_extent extent;
    okl_text header;
    OKL_TRY(okl__check_readable(t, &extent));
    OKL_TRY(okl__make_npy_header(t, &header));
    const size_t bytes = header.length + (size_t)extent.count * okl_dtype_size(t->dtype);
    okl_draft draft;
    okl_status status = okl__begin_draft(&draft, path, (int64_t)bytes);
    if (status == OKL_OK) status = okl__write_draft(&draft, header.text, header.length);
    if (status == OKL_OK) status = okl__each_piece(t, OKL_FROM_TENSOR, write_piece, &draft);
    return okl__end_draft(&draft, status);
}

okl_status okl_save_npy(const char *path, okl_tensor t) {
    if (!path) return OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_save_npy: the path is NULL");
    const okl_status status = save(path, &t);
    if (status == OKL_OK) return OKL_OK;
    return OKL_FAIL(status, "cannot save '%.2000s': %s", path, okl_last_error());
}
