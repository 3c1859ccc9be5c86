#include "cache_folder.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/version.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The tally has a byte for each page of entries. Appending is atomic, so processes keep count
 * without a lock, and the folder is read only when the count passes the cap. */
#define TALLY_NAME "opkiln.tally"
#define STAMP_SUFFIX ".okl.stamp"
enum { PAGE_BYTES = 4096, PAGES_PER_MB = (1 << 20) / PAGE_BYTES, DEFAULT_CAP_MB = 512 };

bool okl__cache_path(char *path, size_t size) {
    const char *named = okl__setting("OPKILN_CACHE_DIR"), *xdg = okl__setting("XDG_CACHE_HOME");
    const char *home = okl__setting("HOME");
    int length = 0;
    if (named)
        length = snprintf(path, size, "%s", named);
    else if (xdg && *xdg == '/')
        length = snprintf(path, size, "%s/opkiln", xdg);
    else if (home && *home)
        length = snprintf(path, size, "%s/.cache/opkiln", home);
    return length > 0 && (size_t)length < size;
}

static void make_folders(const char *whole, mode_t mode) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", whole);
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, mode);
        *slash = '/';
    }
}

bool okl__is_trusted(const struct stat *info) {
    return !(info->st_mode & S_IWOTH) && (info->st_uid == geteuid() || info->st_uid == 0);
}

int okl__open_folder(const char *path, mode_t mode) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT) {
        make_folders(path, mode);
        if (mkdir(path, mode) == 0 || errno == EEXIST)
            folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    struct stat info;
    if (folder < 0 || (fstat(folder, &info) == 0 && okl__is_trusted(&info))) return folder;
    close(folder);
    errno = 0;
    return -1;
}

const char *okl__folder_fault(int error) {
    return error ? strerror(error) : "other users may write to it";
}

int okl__open_cache_folder(void) {
    char path[PATH_MAX];
    if (!okl__cache_path(path, sizeof path)) return -1;
    const int folder = okl__open_folder(path, 0700);
    if (folder < 0) okl__log("not using the cache in %s: %s", path, okl__folder_fault(errno));
    return folder;
}

/* What follows the label and its hyphen, if the name starts as ours do; else "". */
static const char *after_label(const char *name) {
    const size_t label = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return label == 0 || name[label] != '-' ? "" : name + label + 1;
}

/* What follows the key, likewise. */
static const char *suffix_of(const char *name) {
    const char *key = after_label(name);
    return strspn(key, "0123456789abcdef") == OKL_KEY_DIGITS ? key + OKL_KEY_DIGITS : "";
}

bool okl__is_entry(const char *name) {
    return strcmp(suffix_of(name), OKL_ENTRY_SUFFIX) == 0;
}

bool okl__is_draft(const char *name) {
    return strcmp(suffix_of(name), OKL_ENTRY_SUFFIX OKL_DRAFT_SUFFIX) == 0;
}

typedef struct {
    char text[64];
} stamp_name;

static stamp_name stamp_of(const char *label) {
    stamp_name name;
    snprintf(name.text, sizeof name.text, "%.*s-" OKL_VERSION_TEXT STAMP_SUFFIX,
             (int)strcspn(label, "-"), label);
    return name;
}

void okl__stamp(int folder, const char *label) {
    const int file =
        openat(folder, stamp_of(label).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file >= 0) close(file);
}

bool okl__is_stamped(int folder, const char *label) {
    return faccessat(folder, stamp_of(label).text, F_OK, 0) == 0;
}

bool okl__is_stamp(const char *name) {
    const char *version = after_label(name);
    const size_t length = strspn(version, "0123456789.");
    return length > 1 && strcmp(version + length - 1, STAMP_SUFFIX) == 0;
}

static DIR *open_listing(int folder) {
    const int copy = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = copy < 0 ? NULL : fdopendir(copy);
    if (!listing && copy >= 0) close(copy);
    return listing;
}

bool okl__folder_has_label(int folder, const char *label) {
    DIR *listing = open_listing(folder);
    if (!listing) return false;
    const size_t length = strlen(label);
    bool found = false;
    for (const struct dirent *item; !found && (item = readdir(listing));)
        found = strncmp(item->d_name, label, length) == 0 && item->d_name[length] == '-' &&
                okl__is_entry(item->d_name);
    closedir(listing);
    return found;
}

typedef struct {
    char name[64];
    struct timespec used;
    int64_t pages;
} file;

typedef struct {
    file *files;
    size_t count, room;
} inventory;

static int64_t pages_of(int64_t bytes) {
    return (bytes + PAGE_BYTES - 1) / PAGE_BYTES;
}

static bool add_file(inventory *all, int folder, const char *name) {
    struct stat info;
    const size_t size = strlen(name) + 1;
    if (!(okl__is_entry(name) || okl__is_draft(name)) || size > sizeof all->files->name ||
        fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(info.st_mode))
        return true;
    if (all->count == all->room) {
        all->room = 2 * all->room + 64;
        file *grown = realloc(all->files, all->room * sizeof *grown);
        if (!grown) return false;
        all->files = grown;
    }
    file *added = &all->files[all->count++];
    *added = (file){.used = info.st_mtim, .pages = pages_of(info.st_size)};
    memcpy(added->name, name, size);
    return true;
}

static int by_last_use(const void *left, const void *right) {
    const struct timespec a = ((const file *)left)->used, b = ((const file *)right)->used;
    if (a.tv_sec != b.tv_sec) return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

/* Goes an eighth below the cap, so that the next sweep is far off. Returns the pages left. */
static int64_t evict(int folder, inventory *all, int64_t cap) {
    int64_t pages = 0;
    for (size_t i = 0; i < all->count; i++) pages += all->files[i].pages;
    if (!all->files || pages <= cap) return pages;
    qsort(all->files, all->count, sizeof *all->files, by_last_use);
    for (size_t i = 0; i < all->count && pages > cap - cap / 8; i++)
        if (unlinkat(folder, all->files[i].name, 0) == 0 || errno == ENOENT)
            pages -= all->files[i].pages;
    return pages;
}

/* Returns the pages left, or -1 if the folder could not be read. */
static int64_t sweep(int folder, int64_t cap) {
    DIR *listing = open_listing(folder);
    if (!listing) return -1;
    inventory all = {0};
    bool complete = true;
    for (const struct dirent *item; complete && (item = readdir(listing));)
        complete = add_file(&all, folder, item->d_name);
    closedir(listing);
    const int64_t pages = complete ? evict(folder, &all, cap) : -1;
    free(all.files);
    return pages;
}

static bool may_grow_to(int64_t bytes) {
    struct rlimit limit;
    return bytes >= 0 && getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)bytes <= limit.rlim_cur;
}

static int64_t length_of(int descriptor) {
    return lseek(descriptor, 0, SEEK_END);
}

bool okl__append(int descriptor, const void *data, size_t bytes) {
    const int64_t length = length_of(descriptor);
    if (length < 0 || !may_grow_to(length + (int64_t)bytes)) return false;
    for (size_t done = 0; done < bytes;) {
        const ssize_t put =
            TEMP_FAILURE_RETRY(write(descriptor, (const char *)data + done, bytes - done));
        if (put <= 0) return false;
        done += (size_t)put;
    }
    return true;
}

static bool add_to_tally(int tally, int64_t pages) {
    static const char marks[256];
    for (; pages > 0; pages -= (int64_t)sizeof marks)
        if (!okl__append(tally, marks,
                         pages < (int64_t)sizeof marks ? (size_t)pages : sizeof marks))
            return false;
    return true;
}

int64_t okl__cache_cap_mb(void) {
    return okl__number_setting("OPKILN_CACHE_MAX_MB", 0, INT32_MAX, DEFAULT_CAP_MB);
}

void okl__forget_tally(int folder) {
    unlinkat(folder, TALLY_NAME, 0);
}

void okl__count_new_entry(int folder, size_t bytes) {
    const int64_t cap = okl__cache_cap_mb() * PAGES_PER_MB;
    const int tally =
        openat(folder, TALLY_NAME,
               O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);
    const bool counted = length_of(tally) > 0 && add_to_tally(tally, pages_of((int64_t)bytes));
    if (!counted || length_of(tally) > cap) {
        /* Emptied before the listing, it can count another writer's entry twice, but not lose it.
         */
        const bool emptied = tally >= 0 && ftruncate(tally, 0) == 0;
        const int64_t left = sweep(folder, cap);
        if (!emptied || left < 0 || !add_to_tally(tally, left)) okl__forget_tally(folder);
    }
    if (tally >= 0) close(tally);
}
