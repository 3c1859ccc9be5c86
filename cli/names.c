/* Finds the op, dtype, architecture, device or library that a word names. */
#include "cli.h"

#include "backends/devices.h"
#include "base/settings.h"
#include "precompile/dry.h"

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *nth_op(const void *unused, int index) {
    (void)unused;
    const okl_op *op = okl_nth_op(index);
    return op ? op->name : NULL;
}

const okl_op *find_op(const char *name) {
    choose("op", name, nth_op, NULL, "'opkiln ops' lists them");
    return okl_find_op(name);
}

static const char *nth_dtype(const void *unused, int index) {
    (void)unused;
    return index < OKL_C128 ? okl_dtype_name(index + 1) : NULL;
}

okl_dtype find_dtype(const char *name) {
    return 1 + choose("dtype", name, nth_dtype, NULL, NULL);
}

const okl_cross_compiler *find_architecture(const char *name, okl_target *target) {
    static const char *const known[] = {"sm_50",  "sm_52",  "sm_60",  "sm_61",  "sm_70", "sm_75",
                                        "sm_80",  "sm_86",  "sm_87",  "sm_89",  "sm_90", "sm_100",
                                        "sm_103", "sm_110", "sm_120", "sm_121", NULL};
    const okl_cross_compiler *compiler = okl__find_architecture(name, target);
    char meant[64] = "sm_"; /* by its digits, as in 9.0 or compute_90 */
    for (size_t i = 0, length = strlen(meant); name[i] && length + 1 < sizeof meant; i++)
        if (isdigit((unsigned char)name[i])) meant[length++] = name[i];
    for (int i = 0; compiler && known[i]; i++)
        if (!strcmp(known[i], meant)) return compiler;
    /* NVRTC, where there is one, has the last word on the rest. */
    if (compiler && compiler->check(target) != OKL_ERROR_UNSUPPORTED) return compiler;
    refuse("architecture", name, meant[3] ? meant : name, nth_string, known, NULL);
}

static const char *nth_backend(const void *unused, int index) {
    (void)unused;
    return okl__backends[index] ? okl__backends[index]->name : NULL;
}

okl_context *open_device(const cli_args *args) {
    const char *named = flag(args, "--device", NULL), *set = okl__setting("OPKILN_DEVICE");
    if (named || (set && *set))
        choose(named ? "device" : "OPKILN_DEVICE", *split(named ? named : set, ":"), nth_backend,
               NULL, NULL);
    okl_context *ctx;
    must(okl_open(&ctx, named));
    return ctx;
}

int load_library(const cli_args *args) {
    const char *file = flag(args, "--library", NULL), *prefix = flag(args, "--prefix", NULL);
    if (!file && prefix) quit(EXIT_USAGE, "--prefix goes with --library");
    if (!file) return 0;
    char path[PATH_MAX], symbol[256];
    /* dlopen would search the loader's path for a bare name. */
    void *library = realpath(file, path) ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library) {
        const char *why = dlerror();
        quit(EXIT_USAGE, "cannot load %s: %s", file, why ? why : "there is no such file");
    }
    const char *stem = basename(file) + (strncmp(basename(file), "lib", 3) ? 0 : 3);
    snprintf(symbol, sizeof symbol, "%.*s_register", prefix ? 200 : (int)strcspn(stem, "."),
             prefix ? prefix : stem);
    void *found = dlsym(library, symbol);
    if (!found) quit(EXIT_USAGE, "%s has no %s; give its ops' prefix in --prefix", file, symbol);
    okl_status (*register_ops)(void);
    memcpy(&register_ops, &found, sizeof found);
    int first = 0;
    while (okl_nth_op(first)) first++;
    must(register_ops());
    if (!okl_nth_op(first))
        quit(EXIT_USAGE, "%s has no ops, or keeps them in a private copy of opkiln", file);
    return first;
}
