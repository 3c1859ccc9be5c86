#include "version.h"

#include "error.h"

const char *okl_version(void) {
    return OKL_VERSION_TEXT;
}

okl_status okl__refuse_version(const char *caller, uint32_t version) {
    return OKL_FAIL(OKL_ERROR_ARGUMENT,
                    "%s: the op is from version %u.%u, but this library is %s: use a library that "
                    "is at least as new, or regenerate the op with this one's opkiln-gen",
                    caller, version / 1000, version % 1000, okl_version());
}
