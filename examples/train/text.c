#include "text.h"

#include "../shared/program.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

text open_text(const char *path, int64_t row) {
    struct stat about;
    const int file = open(path, O_RDONLY | O_NONBLOCK); /* a pipe would wait for its writer */
    if (file < 0 || fstat(file, &about) != 0) fail("cannot open %s: %s", path, strerror(errno));
    if (!S_ISREG(about.st_mode))
        fail("%s is %s", path, S_ISDIR(about.st_mode) ? "a folder" : "not a regular file");
    const text t = {path, file, about.st_size, row};
    if (t.size < row)
        fail("%s is too short: it has %" PRId64 " bytes, and needs %" PRId64
             ", one more than the context",
             path, t.size, row);
    return t;
}

void read_rows(const text *t, uint8_t *rows, uint64_t first, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const uint64_t hash = (first + (uint64_t)i) * 0x9e3779b97f4a7c15 >> 16;
        const off_t start = (off_t)hash % (t->size - t->row + 1);
        const ssize_t got = pread(t->file, rows + i * t->row, (size_t)t->row, start);
        if (got != t->row)
            fail("cannot read %s: %s", t->path, got < 0 ? strerror(errno) : "it has shrunk");
    }
}
