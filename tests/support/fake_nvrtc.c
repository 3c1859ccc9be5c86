/* A stand-in for NVRTC. Its cubins are a magic number, and take no time to make. */
#include "backends/cuda/nvrtc.h"
#include "fake_cuda.h"
#include "faults.h"

#include <string.h>

static const char image[] = "\177ELF", log_text[] = "a fake log";

#define MAY_FAIL                                                                                   \
    if (strikes(DRIVER, __func__)) return OKL_NVRTC_ERROR_OUT_OF_MEMORY

static const char *error_name(unsigned result) {
    (void)result;
    return "NVRTC_ERROR_FAKE";
}

static unsigned create_program(okl_nvrtc_program *program, const char *source, const char *name,
                               int count, const char *const *headers, const char *const *names) {
    (void)source, (void)name, (void)count, (void)headers, (void)names;
    MAY_FAIL;
    fake.resources++;
    *program = (okl_nvrtc_program)&fake;
    return 0;
}

static unsigned destroy_program(okl_nvrtc_program *program) {
    fake.resources--;
    *program = NULL;
    return 0;
}

static unsigned compile_program(okl_nvrtc_program program, int count, const char *const *options) {
    (void)program, (void)count, (void)options;
    MAY_FAIL;
    return 0;
}

#define TEXT(name, text)                                                                           \
    static unsigned name##_size(okl_nvrtc_program program, size_t *bytes) {                        \
        (void)program;                                                                             \
        MAY_FAIL;                                                                                  \
        *bytes = sizeof(text);                                                                     \
        return 0;                                                                                  \
    }                                                                                              \
    static unsigned get_##name(okl_nvrtc_program program, char *to) {                              \
        (void)program;                                                                             \
        MAY_FAIL;                                                                                  \
        memcpy(to, text, sizeof(text));                                                            \
        return 0;                                                                                  \
    }
TEXT(log, log_text)
TEXT(cubin, image)

/* An NVRTC's functions are not told whose they are, so each major version has its own. */
static int ranges[2][2];

#define ARCHS(n)                                                                                   \
    static unsigned arch_count_##n(int *count) {                                                   \
        *count = ranges[n][1] - ranges[n][0] + 1;                                                  \
        return 0;                                                                                  \
    }                                                                                              \
    static unsigned archs_##n(int *archs) {                                                        \
        for (int arch = ranges[n][0]; arch <= ranges[n][1]; arch++) *archs++ = arch;               \
        return 0;                                                                                  \
    }
ARCHS(0)
ARCHS(1)

void install_fake_nvrtc_for(int major, int oldest, int newest) {
    const int n = OKL_NEWEST_NVRTC - major;
    ranges[n][0] = oldest, ranges[n][1] = newest;
    okl__nvrtcs[n] = (okl_nvrtc){.arch_count = n ? arch_count_1 : arch_count_0,
                                 .archs = n ? archs_1 : archs_0,
                                 .error_name = error_name,
                                 .create = create_program,
                                 .destroy = destroy_program,
                                 .compile = compile_program,
                                 .log_size = log_size,
                                 .log = get_log,
                                 .cubin_size = cubin_size,
                                 .cubin = get_cubin,
                                 .major = major,
                                 .loaded = true};
}

void install_fake_nvrtc(void) {
    install_fake_nvrtc_for(13, 75, 121);
    install_fake_nvrtc_for(12, 50, 90);
}
