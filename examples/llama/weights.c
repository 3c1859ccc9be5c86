#include "weights.h"

#include "llama.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define WHOLE "model.safetensors"
#define INDEX WHOLE ".index.json"
enum { MAX_HEADER = 100000000 }; /* the format's own limit */

weights open_weights(okl_context *ctx, const char *folder) {
    const bool sharded = folder && !has_file(folder, WHOLE) && has_file(folder, INDEX);
    return (weights){ctx, folder, .index = sharded ? read_json_object(folder, INDEX) : NULL};
}

static void *read_bytes(const weights *w, int64_t at, size_t count) {
    void *bytes = allocate(count, 1);
    if (fseeko(w->file, at, SEEK_SET) != 0 || fread(bytes, 1, count, w->file) != count)
        fail("%s is cut short or unreadable: no %zu bytes at %" PRId64, w->name, count, at);
    return bytes;
}

static void close_file(weights *w) {
    json_decref(w->header);
    if (w->file) fclose(w->file);
}

static void open_file_of(weights *w, const char *key) {
    const char *name = w->index ? text_of(member(w->index, "weight_map"), key) : WHOLE;
    if (!*name || strchr(name, '/')) fail(INDEX " names no file of the folder for %s", key);
    if (w->file && strcmp(name, w->name) == 0) return;
    close_file(w);
    w->name = name, w->file = open_file(w->folder, name);
    uint64_t *length = read_bytes(w, 0, sizeof *length);
    if (*length > MAX_HEADER) fail("%s is not a safetensors file (a Git LFS pointer?)", name);
    char *text = read_bytes(w, sizeof *length, *length);
    json_error_t error;
    w->header = json_loadb(text, *length, 0, &error);
    if (!w->header) fail("%s has a damaged header: %s", name, error.text);
    w->start = (int64_t)(sizeof *length + *length);
    fseeko(w->file, 0, SEEK_END);
    w->size = ftello(w->file) - w->start;
    free(text);
    free(length);
}

static okl_dtype float_named(const char *name) {
    for (okl_dtype dtype = OKL_BF16; dtype <= OKL_F64; dtype++)
        if (strcasecmp(name, okl_dtype_name(dtype)) == 0) return dtype;
    return OKL_NO_DTYPE;
}

/* Gains are near 1, and a matrix keeps the size of what it multiplies. */
static void draw_weight(const weights *w, const char *key, okl_tensor to) {
    uint32_t seed = 0;
    while (*key) seed = 31 * seed + (unsigned char)*key++;
    const double spread = to.rank == 1 ? 0.1 : 1 / sqrt((double)to.shape[1]);
    check(llama_noise(w->ctx, &to, seed, to.rank == 1, spread));
}

void read_weight(weights *w, const char *key, okl_tensor to) {
    if (!w->folder) {
        draw_weight(w, key, to);
        return;
    }
    open_file_of(w, key);
    json_t *entry = member(w->header, key), *sizes;
    if (!entry) fail("%s has no tensor %s", w->name, key);
    const char *type;
    json_int_t begin, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II]}", "dtype", &type, "shape", &sizes, "data_offsets",
                    &begin, &end) != 0)
        fail("%s has a damaged entry for %s", w->name, key);
    const okl_dtype dtype = float_named(type);
    if (!dtype) fail("%s: %s is %s, not BF16, F16, F32 or F64", w->name, key, type);
    int64_t bytes = (int64_t)okl_dtype_size(dtype);
    for (int d = 0; d < to.rank; bytes *= to.shape[d++])
        if (json_array_size(sizes) != (size_t)to.rank ||
            json_integer_value(json_array_get(sizes, d)) != to.shape[d])
            fail("%s: the shape of %s does not fit config.json", w->name, key);
    if (begin < 0 || end < begin || end - begin != bytes)
        fail("%s: the offsets of %s do not fit its shape", w->name, key);
    if (end > w->size) fail("%s is cut short: %s lies past its end", w->name, key);

    void *data = read_bytes(w, w->start + begin, (size_t)bytes);
    const okl_tensor stored = okl_host(data, dtype, to.rank, to.shape);
    check((dtype == to.dtype ? okl_copy : okl_cast)(w->ctx, &to, stored));
    free(data);
}

void close_weights(weights *w) {
    close_file(w);
    json_decref(w->index);
}
