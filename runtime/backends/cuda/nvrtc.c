#include "nvrtc.h"

#include "base/error.h"
#include "base/settings.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ARCHS = 128 };

/* The options that change the code, beside the architecture. They are part of the cache's key. */
#define CODE_OPTION "--fmad=false"

okl_nvrtc okl__nvrtcs[OKL_NEWEST_NVRTC - OKL_OLDEST_NVRTC + 1];

/* NVRTC asks for its built-ins by bare name, so the file beside it has to be loaded first. */
static void load_builtins(const okl_nvrtc *nvrtc) {
    void *inside;
    memcpy(&inside, &nvrtc->version, sizeof inside);
    Dl_info info;
    const char *slash = dladdr(inside, &info) ? strrchr(info.dli_fname, '/') : NULL;
    if (!slash) return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - info.dli_fname),
             info.dli_fname, nvrtc->major, nvrtc->minor);
    (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static bool load_file(okl_nvrtc *nvrtc, const char *file) {
    static const char *const symbols[] = {OKL_NVRTC_SYMBOLS(OKL_AS_NAME) NULL};
    if (nvrtc->loaded || okl__load_library(file, symbols, nvrtc) != OKL_OK) return nvrtc->loaded;
    nvrtc->version(&nvrtc->major, &nvrtc->minor);
    load_builtins(nvrtc);
    okl__log("loaded NVRTC %d.%d", nvrtc->major, nvrtc->minor);
    return nvrtc->loaded = true;
}

static bool load_major(okl_nvrtc *nvrtc, int version) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "libnvrtc.so.%d", version);
    if (load_file(nvrtc, path)) return true;
    const char *const roots[] = {okl__setting("CUDA_HOME"), okl__setting("CUDA_PATH"),
                                 "/usr/local/cuda"};
    for (size_t i = 0; i < 2 * (sizeof roots / sizeof *roots); i++) {
        if (!roots[i / 2] || !*roots[i / 2]) continue;
        snprintf(path, sizeof path, "%s/%s/libnvrtc.so.%d", roots[i / 2], i % 2 ? "lib" : "lib64",
                 version);
        if (load_file(nvrtc, path)) return true;
    }
    /* Toolkits lie side by side, and /usr/local/cuda is only one of them. */
    snprintf(path, sizeof path, "/usr/local/cuda-%d/lib64/libnvrtc.so.%d", version, version);
    return load_file(nvrtc, path);
}

static okl_status check_arch(const okl_nvrtc *nvrtc, int arch) {
    int archs[MOST_ARCHS], count = 0;
    if (nvrtc->arch_count(&count) || count < 1 || count > MOST_ARCHS || nvrtc->archs(archs))
        return OKL_OK; /* compiling will tell */
    for (int i = 0; i < count; i++)
        if (archs[i] == arch) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_UNSUPPORTED,
                    "NVRTC %d.%d does not know the architecture sm_%d, only some from sm_%d to "
                    "sm_%d; install %s NVRTC, or name one in OPKILN_NVRTC",
                    nvrtc->major, nvrtc->minor, arch, archs[0], archs[count - 1],
                    arch < archs[0] ? "an older" : "a newer");
}

static okl_status find(int arch, int newest, const okl_nvrtc **found) {
    const char *named = okl__setting("OPKILN_NVRTC");
    if (named && *named) {
        *found = okl__nvrtcs;
        if (load_file(okl__nvrtcs, named)) return check_arch(*found, arch);
        return OKL_FAIL(OKL_ERROR_NO_DEVICE, "cannot load NVRTC from OPKILN_NVRTC: %s",
                        okl_last_error());
    }
    *found = NULL;
    for (int version = newest; version >= OKL_OLDEST_NVRTC; version--) {
        okl_nvrtc *nvrtc = &okl__nvrtcs[OKL_NEWEST_NVRTC - version];
        if (load_major(nvrtc, version) && check_arch(*found = nvrtc, arch) == OKL_OK) return OKL_OK;
    }
    if (*found) return check_arch(*found, arch);
    return OKL_FAIL(
        OKL_ERROR_NO_DEVICE,
        "NVRTC is needed to compile a CUDA kernel, and libnvrtc.so.%d is not on the "
        "loader's path or under CUDA_HOME, CUDA_PATH or /usr/local/cuda; install it, or "
        "name it in OPKILN_NVRTC",
        newest);
}

okl_status okl__find_nvrtc(int arch, int newest, const okl_nvrtc **nvrtc) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const okl_status status =
        find(arch, newest < OKL_NEWEST_NVRTC ? newest : OKL_NEWEST_NVRTC, nvrtc);
    pthread_mutex_unlock(&lock);
    return status;
}

int okl__parse_architecture(const char *name) {
    if (!strncmp(name, "sm_", 3)) name += 3;
    const int64_t arch = strcmp(name, "90a") ? okl__parse_number(name) : 90;
    return arch >= 50 && arch < 1000 ? (int)arch : 0;
}

okl_cache_target okl__nvrtc_cache_target(int arch) {
    char label[16], description[64];
    snprintf(label, sizeof label, "sm_%d%s", arch, arch == 90 ? "a" : ""); /* wgmma needs the a */
    snprintf(description, sizeof description, "cuda %s " CODE_OPTION, label);
    return okl__cache_target(label, description);
}

static okl_status fail(const okl_nvrtc *nvrtc, unsigned result, okl_nvrtc_program program,
                       const char *architecture) {
    size_t size = 0;
    char *log = program && nvrtc->log_size(program, &size) == 0 ? calloc(size + 1, 1) : NULL;
    if (log) nvrtc->log(program, log);
    okl__set_error("NVRTC %d.%d failed for %s with %s\n%s", nvrtc->major, nvrtc->minor,
                   architecture, nvrtc->error_name(result), log ? log : "");
    free(log);
    if (result == OKL_NVRTC_ERROR_OUT_OF_MEMORY) return OKL_ERROR_MEMORY;
    return result == OKL_NVRTC_ERROR_INVALID_OPTION ? OKL_ERROR_UNSUPPORTED : OKL_ERROR_COMPILE;
}

static unsigned compile(const okl_nvrtc *nvrtc, okl_nvrtc_program program,
                        const char *architecture) {
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s", architecture);
    const char *options[4] = {target, CODE_OPTION};
    int count = 2;
    const int version = 100 * nvrtc->major + nvrtc->minor;
    if (version >= 1204) options[count++] = "--minimal";
    if (version >= 1209) options[count++] = "--no-cache";
    return nvrtc->compile(program, count, options);
}

static unsigned take_cubin(const okl_nvrtc *nvrtc, okl_nvrtc_program program, okl_blob *image) {
    size_t bytes;
    unsigned result = nvrtc->cubin_size(program, &bytes);
    if (result) return result;
    char *cubin = malloc(bytes);
    result = cubin ? nvrtc->cubin(program, cubin) : OKL_NVRTC_ERROR_OUT_OF_MEMORY;
    if (result)
        free(cubin);
    else
        *image = (okl_blob){cubin, bytes};
    return result;
}

okl_status okl__nvrtc_compile(const okl_nvrtc *nvrtc, int arch, const char *source,
                              okl_blob *image) {
    *image = (okl_blob){0};
    const okl_cache_target target = okl__nvrtc_cache_target(arch);
    okl_nvrtc_program program = NULL;
    unsigned result = nvrtc->create(&program, source, "okl_kernel.cu", 0, NULL, NULL);
    if (!result) result = compile(nvrtc, program, target.label);
    if (!result) result = take_cubin(nvrtc, program, image);
    const okl_status status = result ? fail(nvrtc, result, program, target.label) : OKL_OK;
    if (program) nvrtc->destroy(&program);
    return status;
}
