#include "version.h"

#include "error.h"

const char *okl_version(void) {
    return OKL_VERSION_TEXT;
}

okl_status okl__check_version(const char *caller, const okl_op *op) {
    if (op->version >= 1 && op->version <= OKL_OP_VERSION) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_ARGUMENT,
                    "%s: the op is from version %u.%u, but this library is %s: use a library that "
                    "is at least as new, or regenerate the op with this one's opkiln-gen",
                    caller, op->version / 1000, op->version % 1000, okl_version());
}
