/* Every tests/test_NAME.c is the suite NAME of one program, and needs no list and no main:
 *
 *   TEST(name) { ... }          runs once, in a process of its own
 *   BACKEND_TEST(name) { ... }  once for each back end, in a process of its own that has touched no
 *                               driver yet, so it may fork and set variables; it opens `device`
 *   DEVICE_TEST(name) { ... }   once for each back end, on `ctx`, which a suite's tests share. It
 *                               must not fork.
 *   KERNEL_TEST(name) { ... }   the same, for a test that spends its time compiling kernels
 *   SWEEP(name, count) { ... }  for each back end and each `item` below `count`, on `ctx`, spread
 *                               over processes and threads. Each item counts as a test.
 *   WHOLE_SWEEP(name, count)    the same, for items of which none can be spared
 *
 * --sample skips some of each suite's kernel tests and of each SWEEP's items. Kernel tests and
 * sweeps share `ctx` with those of other suites, so they must leave it as they found it, and cannot
 * count on a disk cache. Any other process starts with an empty `scratch` folder and with
 * OPKILN_CACHE_DIR=scratch/cache.
 *
 * Check's ck_assert macros end a test. EXPECT goes on, costs nothing when it passes, and is the
 * only one for sweeps and threads. A forked child reports through _exit. Helpers are in
 * tests/support/, and the runtime's headers can be included by name.
 * Include <opkiln/opkiln.h> before this header, or its parameters will shadow `ctx`.
 *
 *   make tests SUITES="views cache" && build/opkiln-tests --devices cpu views cache.some_test */
#ifndef HARNESS_H
#define HARNESS_H

#include <check.h>
#include <opkiln/op.h>

extern const char *device; /* "cpu", "opencl" or "cuda"; NULL in a TEST */
extern okl_context *ctx;
extern const char *scratch;
extern bool full; /* --full: nothing is sampled */

/* GCC and Clang spell these differently. */
#ifndef __has_feature
#define __has_feature(name) 0 /* NOLINT(bugprone-reserved-identifier): Clang's name */
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { UNDER_ASAN = true, UNDER_SANITIZER = true };
#elif defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
enum { UNDER_ASAN = false, UNDER_SANITIZER = true };
#else
enum { UNDER_ASAN = false, UNDER_SANITIZER = false };
#endif

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* Says what this thread is at, for the messages of failures and crashes that follow. */
PRINTF_LIKE void doing(const char *format, ...);

/* Each fails the test, but lets it go on, unless the condition holds, which it yields. */
#define EXPECT(condition, ...)                                                                     \
    may_ignore((condition) || (fail_at(__FILE__, __LINE__, __VA_ARGS__), false))
#define EXPECT_OK(call) expect_status(__FILE__, __LINE__, call, OKL_OK, (const char *[]){NULL})
/* The call must return the status, with a message that holds each of the texts that follow. */
#define EXPECT_ERROR(call, status, ...)                                                            \
    expect_status(__FILE__, __LINE__, call, status, (const char *[]){__VA_ARGS__, NULL})

#define ASSERT_OK(call) ck_assert_msg((call) == OKL_OK, "%s: %s", #call, okl_last_error())

/* Leaves the test, which is reported as skipped. */
#define SKIP(reason)                                                                               \
    do {                                                                                           \
        skip_because(reason);                                                                      \
        return;                                                                                    \
    } while (0)

/* Whether --sample takes the case of that number, for a test that loops over costly ones. */
bool in_sample(int number);

/* The next number of a seeded sequence; any value of `*state` is a seed. */
uint64_t random_bits(uint64_t *state);
/* From `low` to `high`, both included. */
int64_t random_in(uint64_t *state, int64_t low, int64_t high);

/* What the macros are made of. */

typedef enum { ONCE, PER_BACKEND, ON_CONTEXT, OF_KERNELS, SPREAD, SPREAD_WHOLE } test_kind;
typedef struct {
    const char *file, *name;
    test_kind kind;
    void (*body)(int item);
    int (*count)(void);
} test_case;

static inline bool may_ignore(bool value) {
    return value;
}
void add_test(test_case test);
void skip_because(const char *reason);
__attribute__((format(printf, 3, 4))) void fail_at(const char *file, int line, const char *format,
                                                   ...);
bool expect_status(const char *file, int line, okl_status got, okl_status wanted,
                   const char *const *texts);

#define DEFINE_TEST(name, kind, count)                                                             \
    static void test_##name(int item);                                                             \
    static int count_##name(void) {                                                                \
        return (count);                                                                            \
    }                                                                                              \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        add_test((test_case){__FILE__, #name, kind, test_##name, count_##name});                   \
    }                                                                                              \
    static void test_##name(__attribute__((unused)) int item)

#define TEST(name) DEFINE_TEST(name, ONCE, 1)
#define BACKEND_TEST(name) DEFINE_TEST(name, PER_BACKEND, 1)
#define DEVICE_TEST(name) DEFINE_TEST(name, ON_CONTEXT, 1)
#define KERNEL_TEST(name) DEFINE_TEST(name, OF_KERNELS, 1)
#define SWEEP(name, count) DEFINE_TEST(name, SPREAD, count)
#define WHOLE_SWEEP(name, count) DEFINE_TEST(name, SPREAD_WHOLE, count)

#endif
