/* An app's own ops, from spec files or from a library. */
#include "cli.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int count_ops(void) {
    int count = 0;
    while (okl_nth_op(count)) count++;
    return count;
}

/* Returns whether the function added an op. */
static bool register_by(void *function) {
    okl_status (*register_ops)(void);
    memcpy(&register_ops, &function, sizeof function);
    const int before = count_ops();
    must(register_ops());
    return okl_nth_op(before);
}

static void load_library(const char *file, const char *prefix) {
    char path[PATH_MAX];
    /* dlopen would search the loader's path for a bare name. */
    void *library = realpath(file, path) ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library) {
        const char *why = dlerror();
        quit(EXIT_USAGE, "cannot load %s: %s", file, why ? why : "there is no such file");
    }
    const char *stem = basename(file) + (strncmp(basename(file), "lib", 3) ? 0 : 3);
    const char *symbol = text_of("%s_register", prefix ? prefix : *split(stem, "."));
    void *found = dlsym(library, symbol);
    if (!found) quit(EXIT_USAGE, "%s has no %s; give its ops' prefix in --prefix", file, symbol);
    if (!register_by(found))
        quit(EXIT_USAGE, "%s has no ops, or keeps them in a private copy of opkiln", file);
}

static void load_specs(char *const *files, int count) {
    if (is_npy(*files)) quit(EXIT_USAGE, "an op or a spec file is needed before '%s'", *files);
    if (ends_with(*files, ".so")) quit(EXIT_USAGE, "give a library as --library '%s'", *files);
    for (int i = 0; i < count; i++)
        if (access(files[i], R_OK) != 0)
            quit(EXIT_USAGE, "cannot read the spec file '%s': %s", files[i], strerror(errno));
    void *found = dlsym(build_specs(files, count), "my_register");
    if (!found || !register_by(found)) quit(EXIT_FAILED, "'%s' has no ops", *files);
}

cli_own load_own_ops(const cli_args *args) {
    const char *library = flag(args, "--library", NULL), *prefix = flag(args, "--prefix", NULL);
    if (!library && prefix) quit(EXIT_USAGE, "--prefix goes with --library");
    int files = args->count && strpbrk(args->operands[0], "./");
    while (files && files < args->count && ends_with(args->operands[files], ".ops")) files++;
    const cli_own own = {library || files ? count_ops() : 0, files};
    if (library) load_library(library, prefix);
    if (files) load_specs(args->operands, files);
    return own;
}
