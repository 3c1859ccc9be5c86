#include "draft.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

static okl_status fail(const char *before, int error) {
    return OKL_FAIL(OKL_ERROR_ARGUMENT, "%s%s", before, strerror(error));
}

/* Goes from d->folder to the folder of `path`, and takes the rest of it as d->name. */
static okl_status enter_folder(okl_draft *d, const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (strlen(path) >= sizeof d->name) return fail("", ENAMETOOLONG);
    if (!*name) return fail("", slash ? EISDIR : ENOENT);
    snprintf(d->name, sizeof d->name, "%.*s.", (int)(name - path), path);
    const int folder = openat(d->folder, d->name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return fail("its folder: ", errno);
    if (d->folder >= 0) close(d->folder);
    d->folder = folder;
    memcpy(d->name, name, strlen(name) + 1);
    return OKL_OK;
}

/* Follows symlinks, a dangling one too. It stops at those of /proc, which stand for open files. */
static okl_status follow(okl_draft *d, const char *path) {
    char target[PATH_MAX + 1];
    for (int links = 0; links <= MAX_LINKS; links++, path = target) {
        OKL_TRY(enter_folder(d, path));
        struct statfs system;
        if (fstatfs(d->folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC) return OKL_OK;
        const ssize_t length = readlinkat(d->folder, d->name, target, PATH_MAX);
        if (length < 0) return OKL_OK;
        target[length] = '\0';
    }
    return fail("", ELOOP);
}

/* A write past the limit would end the process with SIGXFSZ. */
static okl_status check_limit(int64_t bytes) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || (rlim_t)bytes <= limit.rlim_cur) return OKL_OK;
    return fail("it would pass the process's RLIMIT_FSIZE: ", EFBIG);
}

static okl_status open_directly(okl_draft *d, int64_t bytes) {
    d->file = openat(d->folder, d->name, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
    struct stat info;
    if (d->file < 0 || fstat(d->file, &info) != 0) return fail("", errno);
    return S_ISREG(info.st_mode) ? check_limit(info.st_size + bytes) : OKL_OK;
}

static okl_status create(okl_draft *d, mode_t mode) {
    static _Atomic unsigned drafts;
    do {
        snprintf(d->draft_name, sizeof d->draft_name, ".opkiln-%d-%u.tmp", (int)getpid(), drafts++);
        d->file = openat(d->folder, d->draft_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (d->file < 0 && errno == EEXIST);
    if (d->file >= 0) return OKL_OK;
    d->draft_name[0] = '\0';
    return fail("no file can be made in its folder: ", errno);
}

okl_status okl__begin_draft(okl_draft *d, const char *path, int64_t bytes) {
    *d = (okl_draft){.folder = AT_FDCWD, .file = -1};
    OKL_TRY(follow(d, path));
    struct stat old;
    const bool exists = fstatat(d->folder, d->name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (!exists && errno != ENOENT) return fail("", errno);
    if (exists && !S_ISREG(old.st_mode)) return open_directly(d, bytes);
    if (exists && faccessat(d->folder, d->name, W_OK, AT_EACCESS) != 0) return fail("", errno);
    OKL_TRY(check_limit(bytes));
    OKL_TRY(create(d, exists ? 0600 : 0666));
    d->replaces = exists;
    if (exists) {
        /* Only root may keep another's ownership, and some file systems have neither. */
        (void)!fchown(d->file, (uid_t)-1, old.st_gid);
        fchmod(d->file, old.st_mode & ACCESSPERMS);
        (void)!fchown(d->file, old.st_uid, (gid_t)-1);
    }
    /* Where the file system can tell, what will not fit is refused at once. */
    if (fallocate(d->file, 0, 0, bytes) != 0 && (errno == ENOSPC || errno == EFBIG))
        return fail("", errno);
    return OKL_OK;
}

okl_status okl__write_draft(const okl_draft *d, const char *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t put = TEMP_FAILURE_RETRY(write(d->file, data + done, bytes - done));
        if (put <= 0) return fail("", put ? errno : ENOSPC);
        done += (size_t)put;
    }
    return OKL_OK;
}

okl_status okl__end_draft(okl_draft *d, okl_status status) {
    /* A crash must not find the old file gone and the new one unwritten. */
    if (status == OKL_OK && d->replaces && fdatasync(d->file) != 0) status = fail("", errno);
    if (d->file >= 0 && close(d->file) != 0 && status == OKL_OK) status = fail("", errno);
    if (d->draft_name[0]) {
        if (status == OKL_OK && renameat(d->folder, d->draft_name, d->folder, d->name) != 0)
            status = fail("", errno);
        if (status != OKL_OK) unlinkat(d->folder, d->draft_name, 0);
    }
    if (d->folder >= 0) close(d->folder);
    return status;
}
