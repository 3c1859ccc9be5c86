#ifndef OKL_VERSION_H
#define OKL_VERSION_H

#include <opkiln/op.h>

#define OKL_QUOTED(number) #number
#define OKL_DOTTED(major, minor, patch)                                                            \
    OKL_QUOTED(major) "." OKL_QUOTED(minor) "." OKL_QUOTED(patch)
#define OKL_VERSION_TEXT OKL_DOTTED(OKL_VERSION_MAJOR, OKL_VERSION_MINOR, OKL_VERSION_PATCH)

okl_status okl__refuse_version(const char *caller, uint32_t version);

/* Fails unless this release or an earlier one made the op. It reads no field but the first. */
static inline okl_status okl__check_version(const char *caller, const okl_op *op) {
    if (op->version >= 1 && op->version <= OKL_OP_VERSION) return OKL_OK;
    return okl__refuse_version(caller, op->version);
}

#endif
