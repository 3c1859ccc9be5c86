#include "tensors.h"

#include "backends/devices.h"
#include "base/error.h"
#include "device/context.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct temp {
    struct temp *next;
    okl_tensor tensor;
} temp;

static _Thread_local temp *temps;

static void *allocate(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    if (memory) return memory;
    fprintf(stderr, "out of memory for %zu bytes\n", bytes);
    abort();
}

static okl_tensor keep(okl_tensor t) {
    temp *kept = allocate(sizeof *kept);
    *kept = (temp){temps, t};
    temps = kept;
    return t;
}

bool on_driver(const char *name) {
    const char *brought = getenv("OPKILN_TEST_DRIVER");
    return brought && (!name || !strcmp(brought, name)) && device && !strncmp(device, "opencl", 6);
}

bool is_simulated(void) {
    return getenv("OCLGRIND_DATA_RACES") && device && !strncmp(device, "opencl", 6);
}

okl_status alloc_exactly(okl_context *on, okl_tensor *t, okl_dtype dtype, int64_t count) {
    const bool watched = on->backend == &okl__cpu_backend ? UNDER_ASAN : is_simulated();
    if (!watched || count == 0) return okl_alloc(on, t, dtype, 1, &count);
    const size_t bytes = (size_t)(count * size_of(dtype));
    void *data;
    OKL_TRY(on->backend->alloc(on, bytes, &data));
    *t = okl_wrap(on, data, bytes, dtype, 1, &count);
    return OKL_OK;
}

okl_status free_exactly(okl_tensor *t) {
    if (t->id || !t->context || !t->data) return okl_free(t);
    t->context->backend->release(t->context, t->data);
    *t = (okl_tensor)OKL_EMPTY;
    return OKL_OK;
}

okl_status upload_exactly(okl_context *on, const okl_tensor *host, okl_tensor *placed) {
    OKL_TRY(alloc_exactly(on, placed, host->dtype, (int64_t)host->bytes / size_of(host->dtype)));
    *placed = okl_strided(*placed, host->rank, host->shape, host->strides, host->offset);
    return on->backend->upload(on, placed->data, 0, host->data, host->bytes);
}

void release_temps(void) {
    while (temps) {
        temp *first = temps;
        temps = first->next;
        if (first->tensor.context)
            EXPECT_OK(free_exactly(&first->tensor));
        else
            free(first->tensor.data);
        free(first);
    }
}

int64_t count_of(const okl_tensor *t) {
    int64_t count = 1;
    for (int axis = 0; axis < t->rank; axis++) count *= t->shape[axis];
    return count;
}

void *element(const okl_tensor *t, int64_t index) {
    int64_t at = t->offset;
    for (int axis = t->rank - 1; axis > 0; axis--) {
        at += index % t->shape[axis] * t->strides[axis];
        index /= t->shape[axis];
    }
    if (t->rank) at += index * t->strides[0];
    return (char *)t->data + at * size_of(t->dtype);
}

okl_tensor unfilled(okl_context *on, okl_dtype dtype, int rank, const int64_t *shape) {
    okl_tensor t;
    ASSERT_OK(okl_alloc(on, &t, dtype, rank, shape));
    return t;
}

okl_tensor blank(okl_dtype dtype, int rank, const int64_t *shape) {
    size_t bytes = size_of(dtype);
    for (int axis = 0; axis < rank; axis++) bytes *= shape[axis];
    void *memory = keep((okl_tensor){.data = allocate(bytes)}).data;
    return okl_host(memset(memory, GUARD, bytes), dtype, rank, shape);
}

okl_tensor noise(okl_dtype dtype, uint64_t seed, int rank, const int64_t *shape) {
    const okl_tensor t = blank(dtype, rank, shape);
    for (size_t at = 0; at < t.bytes; at += 8) {
        const uint64_t bits = random_bits(&seed) & (dtype == OKL_BOOL ? 0x0101010101010101 : ~0ULL);
        memcpy((char *)t.data + at, &bits, t.bytes - at < 8 ? t.bytes - at : 8);
    }
    return t;
}

okl_tensor counting(okl_dtype dtype, int rank, const int64_t *shape) {
    const okl_tensor t = blank(dtype, rank, shape);
    for (int64_t i = 0; i < count_of(&t); i++) set_value(&t, i, i);
    return t;
}

okl_tensor uniform(okl_dtype dtype, real low, real high, int rank, const int64_t *shape) {
    const okl_tensor t = blank(dtype, rank, shape);
    uint64_t seed = t.bytes + (uint64_t)(int64_t)(1000 * low);
    for (int64_t i = 0; i < count_of(&t); i++)
        set_value(&t, i, low + (high - low) * random_bits(&seed) * 0x1p-64L);
    return t;
}

okl_tensor whole_numbers(okl_dtype dtype, int64_t low, int64_t high, int rank,
                         const int64_t *shape) {
    const okl_tensor t = blank(dtype, rank, shape);
    uint64_t seed = (uint64_t)count_of(&t);
    for (int64_t i = 0; i < count_of(&t); i++) set_value(&t, i, random_in(&seed, low, high));
    return t;
}

okl_tensor from_list(okl_dtype dtype, int count, const real *values) {
    const okl_tensor parts = blank(part_of(dtype), OKL_SHAPE(count));
    for (int i = 0; i < count; i++) set_value(&parts, i, values[i]);
    return okl_host(parts.data, dtype, OKL_SHAPE((int64_t)parts.bytes / size_of(dtype)));
}

static okl_tensor all_bytes(okl_tensor t) {
    t.dtype = OKL_U8;
    t.rank = 1;
    t.offset = 0;
    t.shape[0] = (int64_t)t.bytes;
    t.strides[0] = 1;
    return t;
}

static okl_tensor move_to(okl_tensor memory, okl_tensor t) {
    const okl_tensor from = all_bytes(t);
    if (t.bytes && !t.context && !memory.context && memory.data && t.data)
        memcpy(memory.data, t.data, t.bytes);
    else if (t.bytes)
        EXPECT_OK(okl_call(ctx, okl_find_op("copy"), &memory, 1, &from, 1, NULL, 0, 0));
    t.data = memory.data;
    t.context = memory.context;
    t.id = memory.id;
    return t;
}

okl_tensor to_host(okl_tensor t) {
    return move_to(blank(OKL_U8, OKL_SHAPE((int64_t)t.bytes)), t);
}

okl_tensor to_device(okl_tensor t) {
    okl_tensor memory = OKL_EMPTY;
    if (!EXPECT_OK(alloc_exactly(ctx, &memory, OKL_U8, (int64_t)t.bytes))) return t;
    return move_to(keep(memory), t);
}

okl_tensor column_major(okl_tensor t) {
    okl_tensor result = blank(t.dtype, t.rank, t.shape);
    for (int axis = 0; axis < t.rank; axis++)
        result.strides[axis] = axis ? result.strides[axis - 1] * t.shape[axis - 1] : 1;
    for (int64_t i = 0; i < count_of(&t); i++)
        memcpy(element(&result, i), element(&t, i), size_of(t.dtype));
    return result;
}

bool expect_same(const char *file, int line, okl_tensor got, okl_tensor wanted) {
    const int64_t count = count_of(&wanted);
    if (got.fault || got.dtype != wanted.dtype || count_of(&got) != count) {
        fail_at(file, line, "got %" PRId64 " of %s, wanted %" PRId64 " of %s", count_of(&got),
                got.fault ? got.fault : okl_dtype_name(got.dtype), count,
                okl_dtype_name(wanted.dtype));
        return false;
    }
    if (got.context) got = to_host(got);
    if (wanted.context) wanted = to_host(wanted);
    for (int64_t i = 0; i < count; i++) {
        const void *a = element(&got, i), *b = element(&wanted, i);
        if (same_element(got.dtype, a, b)) continue;
        fail_at(file, line, "%s element %" PRId64 ": got %s, wanted %s", okl_dtype_name(got.dtype),
                i, show(got.dtype, a).text, show(got.dtype, b).text);
        return false;
    }
    return true;
}

bool expect_memory(const char *file, int line, okl_tensor got, okl_tensor wanted) {
    if (got.context) got = to_host(got);
    if (wanted.context) wanted = to_host(wanted);
    if (got.bytes == wanted.bytes && !memcmp(got.data, wanted.data, got.bytes)) return true;
    return expect_same(file, line, all_bytes(got), all_bytes(wanted));
}

bool expect_shape(const char *file, int line, okl_tensor t, int rank, const int64_t *shape) {
    int axis = 0;
    while (axis < rank && t.shape[axis] == shape[axis]) axis++;
    if (t.rank == rank && axis == rank) return true;
    fail_at(file, line, "rank %d, wanted %d; the first %d axes agree", t.rank, rank, axis);
    return false;
}

bool sampling(void) {
    return !full && device && strcmp(device, "cpu");
}

bool supported(okl_dtype dtype) {
    return part_of(dtype) != OKL_F64 || okl_stat(ctx, "fp64");
}

okl_context *with_threads(int count) {
    char text[16];
    okl_context *opened;
    snprintf(text, sizeof text, "%d", count);
    setenv("OPKILN_THREADS", text, 1);
    ASSERT_OK(okl_open(&opened, "cpu"));
    return opened;
}
