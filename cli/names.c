/* Finds the op, dtype, architecture or device that a word names. */
#include "cli.h"

#include "backends/devices.h"
#include "base/settings.h"
#include "precompile/dry.h"

#include <ctype.h>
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
