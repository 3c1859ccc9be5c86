/* Opening and closing, launches, threads, fork, workers and the registry. */
#include "backends/devices.h"
#include "base/workers.h"
#include "harness.h"
#include "support/children.h"
#include "support/probe.h"
#include "support/tensors.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

TEST(a_named_device_never_falls_back) {
    const char *const names[] = {"gpu",       "",      "cuda:99",
                                 "opencl:99", "cpu:1", "cuda:",
                                 "opencl:-1", "cpux",  "opencl:99999999999999999999"};
    for (int i = 0; i < COUNT(names); i++) {
        okl_context *on = (okl_context *)&on;
        EXPECT_ERROR(okl_open(&on, names[i]), OKL_ERROR_NO_DEVICE, names[i],
                     "devices here:", "cpu");
        ck_assert_ptr_null(on);
    }
    okl_context *on;
    EXPECT_ERROR(okl_open(NULL, "cpu"), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(okl_open_opencl(&on, NULL), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(okl_open_cuda(&on, -1, NULL), OKL_ERROR_NO_DEVICE, "cuda:-1");
}

TEST(the_default_is_the_setting_else_a_gpu_else_cpu) {
    okl_context *on;
    setenv("OPKILN_DEVICE", "tpu", 1);
    EXPECT_ERROR(okl_open(&on, NULL), OKL_ERROR_NO_DEVICE, "tpu", "OPKILN_DEVICE");
    setenv("OPKILN_DEVICE", "cpu", 1);
    ASSERT_OK(okl_open(&on, NULL));
    ck_assert(on->backend == &okl__cpu_backend && !okl_native(on));
    okl_close(on);
    unsetenv("OPKILN_DEVICE");
    ASSERT_OK(okl_open(&on, NULL));
    ck_assert(on->target.gpu || on->backend == &okl__cpu_backend);
    okl_close(on);
}

DEVICE_TEST(a_closed_context_is_refused) {
    okl_context *on;
    ASSERT_OK(okl_open(&on, device));
    ck_assert(strstr(okl_device_name(on), device) == okl_device_name(on));
    ck_assert(okl_stat(on, "launches") == 0 && okl_stat(on, "fp64") >= 0);
    ck_assert(okl_stat(on, "lunches") == -1 && okl_stat(on, NULL) == -1);
    EXPECT_OK(okl_sync(on));
    EXPECT_ERROR(okl_sync((okl_context *)((char *)on + 8)), OKL_ERROR_ARGUMENT, "never opened");
    okl_close(on);
    EXPECT_ERROR(okl_sync(on), OKL_ERROR_ARGUMENT, "closed");
    ck_assert(okl_stat(on, "launches") == -1 && !okl_native(on));
    okl_close(on);
    okl_close(NULL);
}

DEVICE_TEST(kernels_take_many_words_and_shared_memory) {
    if (!ctx->target.dialect) SKIP("cpu has no kernels");
    EXPECT_OK(run_probe(ctx, (probe){1, 1, true}));
    EXPECT_OK(run_probe(ctx, (probe){2, OKL_MAX_WORDS, false}));
    if (ctx->target.param_bytes && ctx->target.param_bytes / 8 - 2 <= OKL_MAX_WORDS)
        EXPECT_OK(run_probe(ctx, (probe){3, ctx->target.param_bytes / 8 - 2, true}));
}

static char *broken_source(const void *request) {
    (void)request;
    return strdup("#error deliberately broken\n");
}

BACKEND_TEST(a_compile_error_carries_the_log) {
    okl_context *on;
    okl_kernel *kernel;
    if (strcmp(device, "cpu") == 0) SKIP("cpu has no kernels");
    ck_assert_ptr_nonnull(freopen("/dev/null", "w", stderr)); /* PoCL prints a count of errors */
    ASSERT_OK(okl_open(&on, device));
    for (int i = 0; i < 2; i++)
        EXPECT_ERROR(okl__kernel(on, (okl_kernel_key){{9}}, broken_source, NULL, &kernel),
                     OKL_ERROR_COMPILE, "deliberately broken");
    ck_assert_int_eq(okl_stat(on, "compiled"), 0);
    okl_close(on);
}

static void *run_probes(void *unused) {
    for (int i = 0; i < 200; i++) EXPECT_OK(run_probe(ctx, (probe){10 + i % 2, 2, false}));
    return unused;
}

DEVICE_TEST(threads_that_miss_together_compile_once) {
    if (!ctx->target.dialect) SKIP("cpu has no kernels");
    const int64_t before = okl_stat(ctx, "compiled");
    pthread_t threads[16];
    for (int i = 0; i < COUNT(threads); i++) pthread_create(&threads[i], NULL, run_probes, NULL);
    for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    ck_assert_int_eq(okl_stat(ctx, "compiled"), before + 2);
}

static void count_task(void *job, int64_t task) {
    ((int *)job)[task]++;
}

static bool runs_each_task_once(okl_context *on, int count) {
    int runs[101] = {0};
    okl__parallel(&on->workers, count, count_task, runs);
    for (int i = 0; i < COUNT(runs); i++)
        if (runs[i] != (i < count)) return false;
    return true;
}

static okl_tensor inherited;

static int use_inherited(void) {
    const okl_status expected = ctx->target.dialect ? OKL_ERROR_DEVICE : OKL_OK;
    okl_context *again;
    okl_tensor t;
    const bool right =
        okl_sync(ctx) == expected && okl_alloc(ctx, &t, OKL_U8, 0, NULL) == expected &&
        okl_free(&inherited) == expected && okl_open(&again, device) == expected &&
        (expected == OKL_OK || strstr(okl_last_error(), "fork")) && runs_each_task_once(ctx, 100);
    okl_close(ctx);
    return !right || okl_open(&again, "cpu") != OKL_OK;
}

BACKEND_TEST(a_forked_child_keeps_only_cpu) {
    ASSERT_OK(okl_open(&ctx, device));
    ASSERT_OK(okl_alloc(ctx, &inherited, OKL_U8, 0, NULL));
    ck_assert(runs_each_task_once(ctx, 100));
    ck_assert_int_eq(result_of(spawn(use_inherited)), 0);
    if (ctx->target.dialect) EXPECT_OK(run_probe(ctx, (probe){1, 1, false}));
    EXPECT_OK(okl_free(&inherited));
    okl_close(ctx);
}

static void *run_batches(void *on) {
    for (int i = 0; i < 2000; i++) EXPECT(runs_each_task_once(on, i % 101), "batch %d", i);
    return NULL;
}

static void meet_task(void *barrier, int64_t task) {
    (void)task;
    pthread_barrier_wait(barrier);
}

TEST(workers_run_together) {
    okl_context *on;
    setenv("OPKILN_THREADS", "4", 1);
    ASSERT_OK(okl_open(&on, "cpu"));
    ck_assert_int_eq(on->target.units, 4);
    for (unsigned count = 1; count <= 4; count++) {
        pthread_barrier_t barrier;
        pthread_barrier_init(&barrier, NULL, count);
        okl__parallel(&on->workers, count, meet_task, &barrier);
        pthread_barrier_destroy(&barrier);
    }

    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++) pthread_create(&threads[i], NULL, run_batches, on);
    for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    okl_close(on);
}

TEST(idle_workers_sleep) {
    okl_context *on = with_threads(2);
    ck_assert(runs_each_task_once(on, 100));
    const clock_t before = clock();
    nanosleep(&(struct timespec){0, 200000000}, NULL);
    ck_assert_int_lt(clock() - before, CLOCKS_PER_SEC / 50);
    ck_assert(runs_each_task_once(on, 100));
    okl_close(on);
}

TEST(ops_are_found_listed_and_registered) {
    int count = 0;
    for (const okl_op *op; (op = okl_nth_op(count)); count++)
        EXPECT(okl_find_op(op->name) == op, "%s", op->name);
    ck_assert(count > 0 && !okl_nth_op(-1) && !okl_find_op("no such op") && !okl_find_op(NULL));

    static okl_op own, rival, old;
    const okl_op *first = okl_nth_op(0);
    own = rival = old = *first;
    old.version++;
    EXPECT_ERROR(okl_register_op(&old), OKL_ERROR_ARGUMENT, "regenerate");
    EXPECT_ERROR(okl_register_op(NULL), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_OK(okl_register_op(&own));
    EXPECT_OK(okl_register_op(&own));
    EXPECT_ERROR(okl_register_op(&rival), OKL_ERROR_ARGUMENT, first->name);
    ck_assert(okl_find_op(first->name) == &own && okl_nth_op(0) == first);
    ck_assert(okl_nth_op(count) == &own && !okl_nth_op(count + 1));
}
