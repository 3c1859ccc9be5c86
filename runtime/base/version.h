#pragma once

#include <opkiln/op.h>

#define OKL_QUOTED(number) #number
#define OKL_DOTTED(major, minor, patch)                                                            \
    OKL_QUOTED(major) "." OKL_QUOTED(minor) "." OKL_QUOTED(patch)
#define OKL_VERSION_TEXT OKL_DOTTED(OKL_VERSION_MAJOR, OKL_VERSION_MINOR, OKL_VERSION_PATCH)

/* Fails unless this release or an earlier one made the op. It reads no field but the first. */
okl_status okl__check_version(const char *caller, const okl_op *op);
