/* okl_load_npy. Nothing is allocated or written until the file is known to hold its elements. */
#include "base/integers.h"
#include "npy_header.h"
#include "pieces.h"

#include <byteswap.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <opkiln/io.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_HEADER_BYTES = 65535, FIRST_HELD_BYTES = 1 << 16 };

typedef struct {
    int file;
    int64_t size; /* of the file; -1 for a pipe or a device */
    int64_t read; /* so far */
    okl_npy_header header;
    char *dict;
    char *held; /* a pipe's elements */
    const char *next_held;
} source;

/* Gets fewer than `bytes` only at the end of the file. */
static okl_status read_some(source *s, char *data, int64_t bytes, int64_t *got) {
    for (*got = 0; *got < bytes;) {
        const ssize_t more = TEMP_FAILURE_RETRY(read(s->file, data + *got, (size_t)(bytes - *got)));
        if (more < 0) return OKL_FAIL(OKL_ERROR_ARGUMENT, "%s", strerror(errno));
        if (more == 0) break;
        *got += more;
        s->read += more;
    }
    return OKL_OK;
}

static okl_status read_all(source *s, void *data, int64_t bytes, const char *what) {
    int64_t got;
    OKL_TRY(read_some(s, data, bytes, &got));
    if (got == bytes) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_VALUE, "it is truncated: it ends in its %s, after %" PRId64 " bytes",
                    what, s->read);
}

/* `start` has the first bytes of a file without the magic. */
static const char *likely_kind(const char *start, int64_t length) {
    static const struct {
        const char *magic, *kind;
    } kinds[] = {
        {"PK\x03\x04", "a zip archive, such as a .npz or a PyTorch checkpoint: unzip a .npz first"},
        {"PK\x05\x06", "an empty zip archive"},
        {"\x1F\x8B", "compressed with gzip: gunzip it first"},
        {"\x80", "a Python pickle, which is never loaded"},
        {"\x89HDF", "HDF5"},
        {"GGUF", "GGUF"},
        {"versio", "a Git LFS pointer: fetch the file with `git lfs pull`"},
        {"\xEF\xBF\xBDNUM", "one that was damaged by being saved as text"},
        {"\xC2\x93NUMP", "one that was damaged by being saved as text"},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (strncmp(start, kinds[i].magic, strlen(kinds[i].magic)) == 0) return kinds[i].kind;
    for (int64_t i = 0; i < length; i++)
        if ((start[i] < ' ' || start[i] > '~') && (start[i] < '\t' || start[i] > '\r'))
            return "other binary data";
    return length ? "text" : "empty";
}

static okl_status read_header(source *s) {
    char magic[OKL_NPY_MAGIC_BYTES + 1] = "";
    int64_t got;
    OKL_TRY(read_some(s, magic, OKL_NPY_MAGIC_BYTES, &got));
    if (got == 0 || memcmp(magic, OKL_NPY_MAGIC, (size_t)got) != 0)
        return OKL_FAIL(OKL_ERROR_VALUE, "it is not a .npy file; it seems to be %s",
                        likely_kind(magic, got));
    uint8_t version[2], size[4] = {0};
    OKL_TRY(read_all(s, version, sizeof version, "header"));
    if (version[0] < 1 || version[0] > 3 || version[1])
        return OKL_FAIL(OKL_ERROR_VALUE, "its format is version %d.%d, not 1.0, 2.0 or 3.0",
                        version[0], version[1]);
    OKL_TRY(read_all(s, size, version[0] == 1 ? 2 : 4, "header"));
    const uint32_t length = size[0] | size[1] << 8 | size[2] << 16 | (uint32_t)size[3] << 24;
    if (length > MAX_HEADER_BYTES)
        return OKL_FAIL(OKL_ERROR_VALUE,
                        "its header claims to be %" PRIu32 " bytes long, past the limit of %d: it "
                        "is damaged, or holds a structured array",
                        length, MAX_HEADER_BYTES);
    s->dict = calloc(length + 1, 1);
    if (!s->dict) return OKL_FAIL(OKL_ERROR_MEMORY, "no host memory for its header");
    OKL_TRY(read_all(s, s->dict, length, "header"));
    return okl__parse_npy_header(s->dict, length, &s->header);
}

static okl_status refuse_short(const okl_npy_header *h, int64_t there) {
    return OKL_FAIL(OKL_ERROR_VALUE,
                    "it is truncated: its header claims %s %s, or %" PRId64
                    " bytes, but only %" PRId64 " follow",
                    okl_dtype_name(h->dtype), okl__list_text(h->rank, h->shape).text, h->bytes,
                    there);
}

static okl_status check_length(const source *s) {
    const int64_t there = s->size - s->read, extra = there - s->header.bytes;
    if (extra < 0) return refuse_short(&s->header, there);
    if (extra == 0) return OKL_OK;
    char next[OKL_NPY_MAGIC_BYTES];
    if (pread(s->file, next, sizeof next, s->size - extra) == sizeof next &&
        memcmp(next, OKL_NPY_MAGIC, sizeof next) == 0)
        return OKL_FAIL(OKL_ERROR_VALUE, "it holds more than one array: save each to its own file");
    return OKL_FAIL(OKL_ERROR_VALUE, "it has %" PRId64 " bytes more than its header claims", extra);
}

/* A pipe has no length to check, so memory grows with what arrives. What follows stays unread. */
static okl_status hold_elements(source *s) {
    for (int64_t done = 0, got; done < s->header.bytes; done += got) {
        const int64_t room = okl__min(s->header.bytes, okl__max(2 * done, FIRST_HELD_BYTES));
        char *grown = realloc(s->held, (size_t)room);
        if (!grown) return OKL_FAIL(OKL_ERROR_MEMORY, "no host memory for %" PRId64 " bytes", room);
        s->next_held = s->held = grown;
        OKL_TRY(read_some(s, s->held + done, room - done, &got));
        if (done + got < room) return refuse_short(&s->header, done + got);
    }
    return OKL_OK;
}

#define SWAP_EACH(bits)                                                                            \
    for (uint##bits##_t word, *at = (void *)data; (char *)at < data + bytes; *at++ = word)         \
    word = bswap_##bits(*at)

static okl_status fill(void *user, char *data, size_t bytes) {
    source *s = user;
    if (s->held) {
        memcpy(data, s->next_held, bytes);
        s->next_held += bytes;
    } else {
        OKL_TRY(read_all(s, data, (int64_t)bytes, "elements"));
    }
    const okl_dtype dtype = s->header.dtype;
    const size_t swapped = s->header.swapped ? okl_dtype_size(dtype) >> (dtype >= OKL_C64) : 0;
    if (swapped == 2) SWAP_EACH(16);
    if (swapped == 4) SWAP_EACH(32);
    if (swapped == 8) SWAP_EACH(64);
    for (size_t i = 0; dtype == OKL_BOOL && i < bytes; i++) data[i] = (char)(data[i] != 0);
    return OKL_OK;
}

static okl_status check_fit(okl_context *ctx, const okl_tensor *t, const okl_npy_header *h) {
    if (t->dtype && t->dtype != h->dtype)
        return OKL_FAIL(OKL_ERROR_DTYPE, "it holds %s, but the tensor is %s; load it, then cast",
                        okl_dtype_name(h->dtype), okl_dtype_name(t->dtype));
    if (!okl__is_empty(t) && !okl__has_shape(t, h->rank, h->shape))
        return OKL_FAIL(OKL_ERROR_SHAPE, "it has shape %s, but the tensor has %s",
                        okl__list_text(h->rank, h->shape).text,
                        okl__list_text(t->rank, t->shape).text);
    if (!ctx->target.fp64 && (h->dtype == OKL_F64 || h->dtype == OKL_C128))
        return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "it holds %s, but %s has no fp64",
                        okl_dtype_name(h->dtype), ctx->name);
    return OKL_OK;
}

static okl_status read_into(okl_context *ctx, okl_tensor *t, source *s) {
    struct stat info;
    if (fstat(s->file, &info) != 0) return OKL_FAIL(OKL_ERROR_ARGUMENT, "%s", strerror(errno));
    s->size = S_ISREG(info.st_mode) ? info.st_size : -1;
    OKL_TRY(read_header(s));
    const okl_npy_header *h = &s->header;
    OKL_TRY(check_fit(ctx, t, h));
    OKL_TRY(s->size < 0 ? hold_elements(s) : check_length(s));

    okl_tensor made = *t;
    if (okl__is_empty(t)) OKL_TRY(okl_alloc(ctx, &made, h->dtype, h->rank, h->shape));
    okl_tensor as_stored = made;
    for (int d = 0; h->fortran_order && d < h->rank / 2; d++)
        as_stored = okl_transpose(as_stored, d, -1 - d);
    const okl_status status = okl__each_piece(&as_stored, OKL_INTO_TENSOR, fill, s);
    if (status == OKL_OK)
        *t = made;
    else if (okl__is_empty(t))
        okl_free(&made);
    return status;
}

static okl_status load(okl_context *ctx, okl_tensor *t, const char *path) {
    OKL_TRY(okl__check_context(ctx));
    OKL_TRY(okl__may_wait(ctx, "it writes the tensor's elements"));
    if (!t) return OKL_FAIL(OKL_ERROR_ARGUMENT, "the pointer to the tensor is NULL");
    if (!okl__is_empty(t)) {
        okl_extent extent;
        const okl_status status = okl__check_tensor(ctx, t, &extent);
        if (status != OKL_OK) return OKL_FAIL(status, "the tensor: %s", okl_last_error());
        if (okl__overlaps_itself(t))
            return OKL_FAIL(OKL_ERROR_ARGUMENT, "the tensor may overlap itself");
    }
    source s = {.file = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC)};
    if (s.file < 0) return OKL_FAIL(OKL_ERROR_ARGUMENT, "%s", strerror(errno));
    const okl_status status = read_into(ctx, t, &s);
    close(s.file);
    free(s.dict);
    free(s.held);
    return status;
}

okl_status okl_load_npy(okl_context *ctx, okl_tensor *t, const char *path) {
    if (!path) return OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_load_npy: the path is NULL");
    const okl_status status = load(ctx, t, path);
    if (status == OKL_OK) return OKL_OK;
    return OKL_FAIL(status, "cannot load '%.2000s': %s", path, okl_last_error());
}
