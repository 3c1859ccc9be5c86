/* opkiln cache */
#include "cli.h"

#include "device/cache_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *cache_folder(const cli_args *args) {
    static char usual[PATH_MAX];
    const char *named = flag(args, "--folder", NULL);
    if (named && !*named) quit(EXIT_USAGE, "--folder is empty");
    if (!named && !okl__cache_path(usual, sizeof usual))
        quit(EXIT_FAILED, "the cache is off: OPKILN_CACHE_DIR is empty, or HOME is not set; "
                          "name one in --folder");
    return named ? named : usual;
}

/* A library that opkiln-gen has built from spec files. */
static bool is_build(const char *name) {
    if (strncmp(name, "ops-", 4) || strspn(name + 4, "0123456789abcdef") != OKL_KEY_DIGITS)
        return false;
    return !strcmp(name + 4 + OKL_KEY_DIGITS, ".so");
}

static int is_ours(const struct dirent *item) {
    return okl__is_entry(item->d_name) || okl__is_draft(item->d_name) ||
           okl__is_stamp(item->d_name) || is_build(item->d_name);
}

/* Whether two files' names start with the same label. */
static bool same_label(const char *a, const char *b) {
    return !strncmp(a, b, strcspn(a, "-") + 1);
}

static void print_usage(const char *name, cli_usage usage) {
    printf("  %-8.*s %7" PRId64 " kernels %9.1f MiB\n", (int)strcspn(name, "-"), name,
           usage.entries, (double)usage.bytes / (1 << 20));
}

typedef enum { COUNT, LIST, CLEAR } action;

/* Goes through opkiln's own files, by name. A folder that is not there has none. */
static cli_usage walk(const char *path, action doing) {
    cli_usage total = {0}, label = {0};
    struct dirent **items;
    const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int count = folder < 0 ? -1 : scandirat(folder, ".", &items, is_ours, alphasort);
    if (count < 0 && errno == ENOENT) return total;
    if (count < 0) quit(EXIT_FAILED, "cannot read the folder '%s': %s", path, strerror(errno));
    for (int i = 0; i < count; i++) {
        const char *name = items[i]->d_name;
        struct stat info;
        if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(info.st_mode)) {
            if (doing == CLEAR && unlinkat(folder, name, 0) != 0 && errno != ENOENT)
                quit(EXIT_FAILED, "cannot delete %s in '%s': %s", name, path, strerror(errno));
            label.entries += okl__is_entry(name);
            total.builds += is_build(name);
            *(is_build(name) ? &total.build_bytes : &label.bytes) += info.st_size;
        }
        if (i + 1 == count || !same_label(name, items[i + 1]->d_name)) {
            if (doing == LIST && label.entries) print_usage(name, label);
            total.entries += label.entries;
            total.bytes += label.bytes;
            label = (cli_usage){0};
        }
        free(items[i]);
    }
    free(items);
    if (doing == CLEAR) okl__forget_tally(folder);
    close(folder);
    return total;
}

cli_usage folder_usage(const char *path) {
    return walk(path, COUNT);
}

static const char *remark(const char *path) {
    struct stat info;
    if (stat(path, &info) != 0) return errno == ENOENT ? " (not made yet)" : "";
    if (!okl__is_trusted(&info)) return " (ignored: other users may write to it)";
    return access(path, W_OK) ? " (read-only)" : "";
}

static void run(const cli_args *args) {
    static const char *const actions[] = {"show", "clear", NULL};
    const bool clears = args->count && choose("action", *args->operands, nth_string, actions, NULL);
    const char *path = cache_folder(args);
    if (clears) {
        const cli_usage gone = walk(path, CLEAR);
        printf("deleted %" PRId64 " kernels (%.1f MiB) from %s\n", gone.entries,
               (double)gone.bytes / (1 << 20), path);
        if (gone.builds)
            printf("deleted %" PRId64 " builds of spec files (%.1f MiB)\n", gone.builds,
                   (double)gone.build_bytes / (1 << 20));
        return;
    }
    printf("%s%s\n", path, remark(path));
    const cli_usage usage = walk(path, LIST);
    print_usage("total", usage);
    printf("  the cap is %" PRId64 " MiB\n", okl__cache_cap_mb());
    if (usage.builds)
        printf("  %-8s %7" PRId64 " builds  %9.1f MiB\n", "specs", usage.builds,
               (double)usage.build_bytes / (1 << 20));
}

const cli_command cache_command = {
    .name = "cache",
    .operands = " [show | clear]",
    .summary = "show or clear the kernel cache",
    .details =
        "Shows where the cache is and what it holds, or deletes its kernels and its builds of\n"
        "spec files. Other files in the folder are left alone.",
    .most = 1,
    .flags = {{"--folder", "DIR", "the cache (default: the one that apps use)"}},
    .run = run,
};
