/* CUDA source to cubins, through NVRTC. None of this needs a driver or a GPU. */
#pragma once

#include "backends/driver.h"

typedef struct okl_nvrtc okl_nvrtc;

/* The newest NVRTC that has `arch`, which is 90 for compute capability 9.0, and is of major version
 * `newest` at most. OKL_ERROR_NO_DEVICE means that there is no NVRTC, and OKL_ERROR_UNSUPPORTED
 * that none has the architecture. */
enum { OKL_NEWEST_NVRTC = 13, OKL_OLDEST_NVRTC = 12 };
okl_status okl__find_nvrtc(int arch, int newest, const okl_nvrtc **nvrtc);

okl_status okl__nvrtc_compile(const okl_nvrtc *nvrtc, int arch, const char *source,
                              okl_blob *image);

/* 90 for "sm_90", "sm_90a" or "90"; 0 for text of no such form. */
int okl__parse_architecture(const char *name);

/* Where the disk cache keeps what okl__nvrtc_compile makes. It does not load NVRTC. */
okl_cache_target okl__nvrtc_cache_target(int arch);

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the vendor's tag */
typedef struct _nvrtcProgram *okl_nvrtc_program;

/* clang-format off */
#define OKL_NVRTC_CONSTANTS(X) \
    X(NVRTC_ERROR_OUT_OF_MEMORY, 1) \
    X(NVRTC_ERROR_INVALID_OPTION, 5)

#define OKL_NVRTC_SYMBOLS(X) \
    X(unsigned, version, nvrtcVersion, (int *, int *)) \
    X(unsigned, arch_count, nvrtcGetNumSupportedArchs, (int *)) \
    X(unsigned, archs, nvrtcGetSupportedArchs, (int *)) \
    X(const char *, error_name, nvrtcGetErrorString, (unsigned)) \
    X(unsigned, create, nvrtcCreateProgram, (okl_nvrtc_program *, const char *, const char *, int, \
                                             const char *const *, const char *const *)) \
    X(unsigned, destroy, nvrtcDestroyProgram, (okl_nvrtc_program *)) \
    X(unsigned, compile, nvrtcCompileProgram, (okl_nvrtc_program, int, const char *const *)) \
    X(unsigned, log_size, nvrtcGetProgramLogSize, (okl_nvrtc_program, size_t *)) \
    X(unsigned, log, nvrtcGetProgramLog, (okl_nvrtc_program, char *)) \
    X(unsigned, cubin_size, nvrtcGetCUBINSize, (okl_nvrtc_program, size_t *)) \
    X(unsigned, cubin, nvrtcGetCUBIN, (okl_nvrtc_program, char *))
/* clang-format on */

enum { OKL_NVRTC_CONSTANTS(OKL_AS_CONSTANT) };

struct okl_nvrtc {
    OKL_NVRTC_SYMBOLS(OKL_AS_FIELD)
    int major, minor;
    bool loaded;
};

/* One for each major version, the newest first, which is also the place of OPKILN_NVRTC's. */
extern okl_nvrtc okl__nvrtcs[OKL_NEWEST_NVRTC - OKL_OLDEST_NVRTC + 1];
