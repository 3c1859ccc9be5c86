/* Tensors in .npy files. */
#include "cli.h"

#include <opkiln/io.h>
#include <opkiln/opkiln.h>

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Memory of the cpu's context is host memory, and that context is never closed. */
static okl_tensor as_host(okl_tensor t) {
    return okl_host(t.data, t.dtype, t.rank, t.shape);
}

okl_tensor load_file(const char *path) {
    okl_tensor t = OKL_EMPTY;
    const okl_status status = okl_load_npy(host_context(), &t, path);
    if (status != OKL_OK)
        quit(status == OKL_ERROR_MEMORY ? EXIT_FAILED : EXIT_USAGE, "%s", okl_last_error());
    return as_host(t);
}

/* Bools, integers, floats and complex numbers: each kind has the values of those before it. */
static int kind_of(okl_dtype dtype) {
    return (dtype >= OKL_I8) + (dtype >= OKL_F8E4M3) + (dtype >= OKL_C64);
}

okl_tensor convert_file(const char *path, okl_tensor t, okl_dtype dtype) {
    if (t.dtype == dtype) return t;
    if (kind_of(t.dtype) > kind_of(dtype))
        quit(EXIT_USAGE, "'%s' holds %s, which is not converted to %s", path,
             okl_dtype_name(t.dtype), okl_dtype_name(dtype));
    okl_tensor made = {.dtype = dtype};
    const okl_status status =
        (dtype < OKL_F8E4M3 ? okl_cast_checked : okl_cast)(host_context(), &made, t);
    if (status == OKL_ERROR_VALUE)
        quit(EXIT_USAGE, "'%s' has a value that %s cannot hold\n%s", path, okl_dtype_name(dtype),
             okl_last_error());
    must(status);
    return as_host(made);
}

static bool numpy_lacks(okl_dtype dtype) {
    return dtype >= OKL_F8E4M3 && dtype <= OKL_BF16;
}

static const char *folder_of(const char *path) {
    return text_of("%.*s.", (int)(basename(path) - path), path);
}

/* Why the file could not be written, as an errno; or 0. */
static int obstacle(const char *path) {
    struct stat info;
    if (stat(path, &info) == 0)
        return S_ISDIR(info.st_mode) ? EISDIR : access(path, W_OK) ? errno : 0;
    if (errno != ENOENT) return errno;
    return access(folder_of(path), W_OK | X_OK) ? errno : 0;
}

/* One name for a file, which need not exist. */
static const char *place_of(const char *path) {
    char found[PATH_MAX];
    if (realpath(path, found)) return text_of("%s", found);
    return realpath(folder_of(path), found) ? text_of("%s/%s", found, basename(path)) : path;
}

const char *const *files_to_save(const cli_args *args, const cli_call *call) {
    const okl_op *op = call->op;
    const char *rest = flag(args, "--save", NULL), *widens = flag(args, "--widen", NULL);
    if (!rest && widens) quit(EXIT_USAGE, "--widen goes with --save");
    if (!rest) return NULL;
    const char **paths = must_allocate(strlen(rest) + 1, sizeof *paths);
    int count = 0;
    for (const char *end; (end = strstr(rest, ".npy,")); rest = end + strlen(".npy,"))
        paths[count++] = text_of("%.*s.npy", (int)(end - rest), rest);
    paths[count++] = rest;
    if (!is_npy(rest)) quit(EXIT_USAGE, "--save: '%s' does not end in .npy", rest);
    if (count != op->out_count)
        quit(EXIT_USAGE, "--save lists %d, but %s has %d", count, op->name, op->out_count);
    for (int i = 0; i < count; i++) {
        for (int k = 0; k < i; k++)
            if (!strcmp(place_of(paths[k]), place_of(paths[i])))
                quit(EXIT_USAGE, "--save lists '%s' twice", paths[i]);
        if (numpy_lacks(call->tensors[i].dtype) && !widens)
            quit(EXIT_USAGE, "--save: '%s' is %s, which NumPy lacks; --widen saves it as f32",
                 op->params[i], okl_dtype_name(call->tensors[i].dtype));
        const int error = obstacle(paths[i]);
        if (error) quit(EXIT_FAILED, "cannot save '%s': %s", paths[i], strerror(error));
    }
    return paths;
}

okl_dtype save_file(const char *path, okl_tensor t) {
    if (numpy_lacks(t.dtype)) t = convert_file(path, t, OKL_F32);
    if (okl_save_npy(path, t) != OKL_OK) quit(EXIT_FAILED, "%s", okl_last_error());
    return t.dtype;
}
