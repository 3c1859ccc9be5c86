/* Compiling for an architecture, with no driver. */
#include "base/error.h"
#include "cuda_device.h"
#include "nvrtc.h"

static bool describe(const char *architecture, okl_target *target) {
    const int arch = okl__parse_architecture(architecture);
    if (arch) *target = okl__cuda_target(arch);
    return arch;
}

static okl_status check(const okl_target *target) {
    const okl_nvrtc *nvrtc;
    return okl__find_nvrtc(target->ptx, OKL_NEWEST_NVRTC, &nvrtc);
}

static okl_cache_target cache_target(const okl_target *target) {
    return okl__nvrtc_cache_target(target->ptx);
}

static okl_status compile(const okl_target *target, const char *source, okl_blob *image) {
    const okl_nvrtc *nvrtc;
    OKL_TRY(okl__find_nvrtc(target->ptx, OKL_NEWEST_NVRTC, &nvrtc));
    return okl__nvrtc_compile(nvrtc, target->ptx, source, image);
}

const okl_cross_compiler okl__cuda_cross = {describe, check, cache_target, compile};
