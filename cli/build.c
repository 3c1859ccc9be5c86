/* Runs opkiln-gen, which builds spec files into a shared library. */
#include "cli.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define GENERATOR "opkiln-gen"
enum { NO_CACHE = 4 }; /* one of its exit codes */

/* The one beside this program, else a name to look for on PATH. */
static const char *find_generator(void) {
    char own[PATH_MAX];
    if (!realpath("/proc/self/exe", own)) return GENERATOR;
    const char *beside = text_of("%.*s" GENERATOR, (int)(basename(own) - own), own);
    return access(beside, X_OK) == 0 ? beside : GENERATOR;
}

/* Returns its process, whose stdout is `output`; or says why there is none, and returns 0. */
static pid_t start(const char *const *words, int output, const sigset_t *blocked) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t child;
    const int error = posix_spawnp(&child, *words, &actions, &attributes, (char **)words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (!error) return child;
    fprintf(
        stderr,
        "opkiln: cannot run %s: %s\na spec file needs opkiln-gen, beside opkiln or on PATH, and "
        "Python and a C compiler for that\n",
        *words, strerror(error));
    return 0;
}

/* Builds in `folder`, or in the cache if that is NULL. Returns an exit code; with 0, it has set
 * `library`. Any failure has been reported. */
static int build(char *const *files, int count, const char *folder, const sigset_t *blocked,
                 void **library) {
    const char **words = must_allocate((size_t)count + 6, sizeof *words), **word = words;
    *word++ = find_generator();
    *word++ = "--build";
    if (folder) *word++ = "-o", *word++ = folder;
    *word++ = "--";
    memcpy(word, files, (size_t)count * sizeof *files);

    int ends[2], status = 0;
    FILE *output = pipe2(ends, O_CLOEXEC) == 0 ? fdopen(ends[0], "r") : NULL;
    if (!output) quit(EXIT_FAILED, "cannot make a pipe: %s", strerror(errno));
    const pid_t child = start(words, ends[1], blocked);
    close(ends[1]);
    char path[PATH_MAX + 1];
    const size_t length = fread(path, 1, sizeof path, output);
    path[length ? length - 1 : 0] = '\0'; /* only the last newline is not part of it */
    fclose(output);
    if (!child) return EXIT_MISSING;
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status)) {
        fprintf(stderr, "opkiln: %s has ended: %s\n", *words, strsignal(WTERMSIG(status)));
        return EXIT_FAILED;
    }
    if (status) return WEXITSTATUS(status);
    *library = *path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (*library) return 0;
    fprintf(stderr, "opkiln: cannot load what %s has built: %s\n", *words,
            *path ? dlerror() : "it has named no library");
    return EXIT_FAILED;
}

static int remove_item(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

/* A signal to end waits until the folder is gone. */
static int build_in_passing(char *const *files, int count, const sigset_t *blocked,
                            void **library) {
    const char *usual = getenv("TMPDIR"), *parent = usual && *usual == '/' ? usual : P_tmpdir;
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT), sigaddset(&endings, SIGTERM), sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    const char *folder = mkdtemp(text_of("%s/opkiln-XXXXXX", parent));
    if (!folder)
        quit(EXIT_FAILED, "there is no cache to build in, and no folder can be made in '%s': %s",
             parent, strerror(errno));
    const int code = build(files, count, folder, blocked, library);
    nftw(folder, remove_item, 4, FTW_DEPTH | FTW_PHYS);
    sigprocmask(SIG_SETMASK, blocked, NULL);
    return code;
}

void *build_specs(char *const *files, int count) {
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, exit codes are lost */
    void *library = NULL;
    int code = build(files, count, NULL, &blocked, &library);
    if (code == NO_CACHE) code = build_in_passing(files, count, &blocked, &library);
    if (code) exit(code == EXIT_MISSING ? code : EXIT_FAILED);
    return library;
}
