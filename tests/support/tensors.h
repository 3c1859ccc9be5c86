/* Tensors for tests, on `ctx`. They last until the thread calls release_temps. */
#ifndef SUPPORT_TENSORS_H
#define SUPPORT_TENSORS_H

#include "harness.h"
#include "numbers.h"

enum { GUARD = 0xA5 };

void release_temps(void);

/* Whether scripts/run-on-driver has brought that driver, or with NULL any. */
bool on_driver(const char *name);
/* Whether kernels run in Oclgrind. */
bool is_simulated(void);
/* As okl_alloc of `count` elements, and okl_free. Where AddressSanitizer or Oclgrind watches, the
 * memory is not the pool's, whose rounding would hide an access just past the end. */
okl_status alloc_exactly(okl_context *on, okl_tensor *t, okl_dtype dtype, int64_t count);
okl_status free_exactly(okl_tensor *t);
/* The same view of a copy of all the memory under a host tensor, for free_exactly. */
okl_status upload_exactly(okl_context *on, const okl_tensor *host, okl_tensor *placed);

/* As okl_alloc, which must succeed. It is no temp: okl_free or okl_close frees it. */
okl_tensor unfilled(okl_context *on, okl_dtype dtype, int rank, const int64_t *shape);

/* Row-major host tensors: of GUARD bytes, of random bits, of 0, 1, 2..., and of a list. */
okl_tensor blank(okl_dtype dtype, int rank, const int64_t *shape);
okl_tensor noise(okl_dtype dtype, uint64_t seed, int rank, const int64_t *shape);
okl_tensor counting(okl_dtype dtype, int rank, const int64_t *shape);
okl_tensor from_list(okl_dtype dtype, int count, const real *values);
/* A complex dtype takes two values an element. */
#define LIST(dtype, ...)                                                                           \
    from_list(dtype, COUNT(((const real[]){__VA_ARGS__})), (const real[]){__VA_ARGS__})
/* A row-major host tensor of numbers from `low` to `high`. */
okl_tensor uniform(okl_dtype dtype, real low, real high, int rank, const int64_t *shape);
/* Whole, from `low` to `high`. Their seed is their count. */
okl_tensor whole_numbers(okl_dtype dtype, int64_t low, int64_t high, int rank,
                         const int64_t *shape);

/* The same view of a copy of all the memory under `t`. */
okl_tensor to_device(okl_tensor t);
okl_tensor to_host(okl_tensor t);
static inline okl_tensor placed(okl_tensor t, bool on_device) {
    return on_device ? to_device(t) : to_host(t);
}

/* The same values as a host tensor, in column-major memory. */
okl_tensor column_major(okl_tensor t);

int64_t count_of(const okl_tensor *t);
/* A host tensor's element, by its row-major index. */
void *element(const okl_tensor *t, int64_t index);
static inline real value_at(const okl_tensor *t, int64_t index) {
    return load(t->dtype, element(t, index)).re;
}
static inline void set_value(const okl_tensor *t, int64_t index, real value) {
    store(t->dtype, element(t, index), (number){value, 0});
}

/* Each takes tensors from anywhere. EXPECT_SAME compares the dtypes, the counts, and the elements
 * in row-major order; EXPECT_MEMORY all the bytes under two views. */
#define EXPECT_SAME(got, wanted) expect_same(__FILE__, __LINE__, got, wanted)
#define EXPECT_VALUES(got, ...) EXPECT_SAME(got, LIST((got).dtype, __VA_ARGS__))
#define EXPECT_MEMORY(got, wanted) expect_memory(__FILE__, __LINE__, got, wanted)
#define EXPECT_UNTOUCHED(t) EXPECT_MEMORY(t, blank(OKL_U8, OKL_SHAPE((int64_t)(t).bytes)))
#define EXPECT_SHAPE(t, ...) expect_shape(__FILE__, __LINE__, t, OKL_SHAPE(__VA_ARGS__))
bool expect_same(const char *file, int line, okl_tensor got, okl_tensor wanted);
bool expect_memory(const char *file, int line, okl_tensor got, okl_tensor wanted);
bool expect_shape(const char *file, int line, okl_tensor t, int rank, const int64_t *shape);

/* Whether a run that is not --full takes only a sample here, because each kernel is compiled. */
bool sampling(void);
/* A new `cpu` context, for okl_close. It leaves OPKILN_THREADS set. */
okl_context *with_threads(int count);
/* False for f64 and c128 on a device without fp64. */
bool supported(okl_dtype dtype);

#endif
