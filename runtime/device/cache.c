#include "cache.h"

#include "base/error.h"
#include "cache_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FORMAT_VERSION = 1, MAX_IMAGE_BYTES = 1 << 28, PATIENCE_MS = 5000, POLL_MS = 4 };

typedef struct {
    char magic[8];
    uint64_t version, bytes;
    unsigned char key[16], checksum[16];
} header;

static void put_hash(unsigned char *out, XXH128_hash_t hash) {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, hash);
    memcpy(out, canonical.digest, sizeof canonical.digest);
}

static header header_for(const okl_cache_entry *entry, okl_blob image) {
    header h = {.magic = "opkiln\n", .version = FORMAT_VERSION, .bytes = image.bytes};
    memcpy(h.key, entry->key, sizeof h.key);
    put_hash(h.checksum, XXH3_128bits(image.data, image.bytes));
    return h;
}

okl_cache_target okl__cache_target(const char *label, const char *description) {
    okl_cache_target target = {0};
    snprintf(target.label, sizeof target.label, "%s", label);
    put_hash(target.hash, XXH3_128bits(description, strlen(description)));
    return target;
}

okl_cache_content okl__cache_content(const okl_cache_target *target) {
    const int folder = okl__open_cache_folder();
    if (folder < 0) return OKL_NO_ENTRIES;
    const bool found = okl__folder_has_label(folder, target->label);
    const bool stamped = okl__is_stamped(folder, target->label);
    close(folder);
    return !found ? OKL_NO_ENTRIES : stamped ? OKL_OWN_ENTRIES : OKL_OTHERS_ENTRIES;
}

void okl__cache_open(okl_cache_entry *entry, const okl_cache_target *target, const char *source) {
    okl__cache_open_in(entry, okl__open_cache_folder(), target, source);
}

void okl__cache_open_in(okl_cache_entry *entry, int folder, const okl_cache_target *target,
                        const char *source) {
    *entry = (okl_cache_entry){.folder = folder, .draft = -1};
    unsigned char both[32];
    memcpy(both, target->hash, 16);
    put_hash(both + 16, XXH3_128bits(source, strlen(source)));
    put_hash(entry->key, XXH3_128bits(both, sizeof both));
    char digits[OKL_KEY_DIGITS + 1];
    for (size_t i = 0; i < sizeof entry->key; i++)
        snprintf(digits + 2 * i, 3, "%02x", entry->key[i]);
    snprintf(entry->name, sizeof entry->name, "%s-%s" OKL_ENTRY_SUFFIX, target->label, digits);
}

static bool read_all(int file, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t got = TEMP_FAILURE_RETRY(read(file, (char *)data + done, bytes - done));
        if (got <= 0) return false;
        done += (size_t)got;
    }
    return true;
}

static bool read_image(const okl_cache_entry *entry, int file, okl_blob *image) {
    struct stat info;
    header found;
    if (fstat(file, &info) != 0 || !S_ISREG(info.st_mode) || !okl__is_trusted(&info) ||
        !read_all(file, &found, sizeof found) || found.bytes == 0 ||
        found.bytes > MAX_IMAGE_BYTES || (uint64_t)info.st_size != sizeof found + found.bytes)
        return false;
    *image = (okl_blob){malloc(found.bytes), found.bytes};
    if (image->data && read_all(file, image->data, image->bytes)) {
        const header expected = header_for(entry, *image);
        if (memcmp(&found, &expected, sizeof found) == 0) return true;
    }
    free(image->data);
    return false;
}

bool okl__cache_read(const okl_cache_entry *entry, okl_blob *image) {
    if (entry->folder < 0) return false;
    const int file = openat(entry->folder, entry->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return false;
    const bool whole = read_image(entry, file, image);
    if (whole)
        futimens(file, NULL); /* eviction goes by the time of last use */
    else
        okl__log("ignoring %s: it is damaged, untrusted or of another version", entry->name);
    close(file);
    return whole;
}

typedef struct {
    char text[72];
} draft_name;

static draft_name draft_of(const okl_cache_entry *entry) {
    draft_name name;
    snprintf(name.text, sizeof name.text, "%s" OKL_DRAFT_SUFFIX, entry->name);
    return name;
}

/* False once the file has been renamed or removed by another process. */
static bool is_current_draft(const okl_cache_entry *entry, int file) {
    struct stat opened, named;
    return fstat(file, &opened) == 0 &&
           fstatat(entry->folder, draft_of(entry).text, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           opened.st_ino == named.st_ino;
}

/* False if another process holds the claim. The system drops the lock of one that is killed. */
static bool try_claim(okl_cache_entry *entry) {
    const int file = openat(entry->folder, draft_of(entry).text,
                            O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);
    if (file < 0) return true;
    const bool held = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (held || !is_current_draft(entry, file)) {
        close(file);
        return false;
    }
    entry->draft = file;
    return true;
}

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool okl__cache_claim(okl_cache_entry *entry) {
    if (entry->folder < 0) return false;
    for (const int64_t deadline = now_ms() + PATIENCE_MS; now_ms() < deadline;) {
        if (try_claim(entry)) return true;
        nanosleep(&(struct timespec){.tv_nsec = POLL_MS * 1000000L}, NULL);
    }
    okl__log("taking over %s from a process that seems to be stopped", entry->name);
    unlinkat(entry->folder, draft_of(entry).text, 0);
    try_claim(entry);
    return true;
}

/* There is no fsync: the checksum finds what a power cut leaves. */
bool okl__cache_write(okl_cache_entry *entry, okl_blob image) {
    const header h = header_for(entry, image);
    const bool written =
        entry->draft >= 0 && image.bytes <= MAX_IMAGE_BYTES && ftruncate(entry->draft, 0) == 0 &&
        okl__append(entry->draft, &h, sizeof h) &&
        okl__append(entry->draft, image.data, image.bytes) &&
        is_current_draft(entry, entry->draft) &&
        renameat(entry->folder, draft_of(entry).text, entry->folder, entry->name) == 0;
    if (written) okl__stamp(entry->folder, entry->name);
    if (written && !entry->uncapped) okl__count_new_entry(entry->folder, sizeof h + image.bytes);
    return written;
}

void okl__cache_close(okl_cache_entry *entry) {
    if (entry->draft >= 0) {
        if (is_current_draft(entry, entry->draft)) unlinkat(entry->folder, draft_of(entry).text, 0);
        close(entry->draft);
    }
    if (entry->folder >= 0) close(entry->folder);
    entry->folder = entry->draft = -1;
}
