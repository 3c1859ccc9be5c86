/* Calls from apps that fork, use threads, have small stacks, set a floating-point mode, or have no
 * place for a cache. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "spec.h"
#include "support/children.h"
#include "support/workloads.h"

#include <fcntl.h>
#include <fenv.h>
#include <opkiln/code.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Whether the context negates a host list. */
static bool works(okl_context *on) {
    int32_t values[] = {1, -2, 3};
    okl_tensor t = okl_host(values, OKL_I32, OKL_SHAPE(3));
    return okl_neg(on, &t, t) == OKL_OK && values[0] == -1 && values[1] == 2 && values[2] == -3;
}

static int open_and_work(void) {
    okl_context *on;
    const bool right = EXPECT_OK(okl_open(&on, device)) && works(on);
    okl_close(on);
    return !right;
}

BACKEND_TEST(contexts_come_and_go) {
    okl_context *first, *second;
    okl_tensor t, out = OKL_EMPTY;
    ck_assert(open_and_work() == 0);
    ASSERT_OK(okl_open(&first, device));
    ASSERT_OK(okl_open(&second, device));
    ck_assert(works(first) && works(second) && works(first));
    ASSERT_OK(okl_alloc(first, &t, OKL_I32, OKL_SHAPE(3)));
    EXPECT_ERROR(okl_neg(second, &out, t), OKL_ERROR_ARGUMENT, "neg", "'x'", "another context");
    okl_close(first);
    EXPECT_ERROR(okl_neg(second, &out, t), OKL_ERROR_ARGUMENT, "closed");
    ck_assert(!out.data && works(second));
    okl_close(second);
}

static int call_in_the_child(void) {
    if (!ctx->target.dialect) return !works(ctx);
    alarm(2);
    return works(ctx) || !strstr(okl_last_error(), "fork");
}

BACKEND_TEST(a_forked_child_is_refused_at_once) {
    ASSERT_OK(okl_open(&ctx, device));
    ck_assert(works(ctx));
    ck_assert_int_eq(result_of(spawn(call_in_the_child)), 0);
    ck_assert(works(ctx));
    okl_close(ctx);
}

BACKEND_TEST(no_usable_cache_folder) {
    char home[4200];
    snprintf(home, sizeof home, "%s/home", scratch);
    unsetenv("OPKILN_CACHE_DIR");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    ck_assert_int_eq(open_and_work(), 0);
    setenv("HOME", home, 1);
    ck_assert(close(creat(home, 0600)) == 0 && open_and_work() == 0 && unlink(home) == 0);
    ck_assert(mkdir(home, 0500) == 0 && open_and_work() == 0);
    setenv("HOME", "/proc", 1); /* read-only for root too */
    ck_assert_int_eq(open_and_work(), 0);
}

/* Runs an op called "same" in a new context, and returns how many kernels that compiled. */
static int64_t compiled_for(int added, void (*change)(okl_context *on)) {
    char text[128];
    snprintf(text, sizeof text,
             "OKL_FN void same_map(OKL_LANES *e) { OKL_EACH { e->s0[j] = e->s1[j] + %d; } }",
             added);
    const okl_step step = {OKL_FAMILY_MAP, .walked = 3, .map.slots = 3};
    const okl_code code = {1, "same", text, .dtype_count = 2, .step_count = 1, .steps = &step};
    const okl_form form = {&code, (const uint8_t[]){OKL_I32, OKL_I32}};
    okl_op op = *okl_op_neg();
    op.name = "same", op.forms = &form, op.form_count = 1;
    okl_context *on;
    okl_tensor t = LIST(OKL_I32, 10);
    ASSERT_OK(okl_open(&on, device));
    on->target.max_group = 32; /* which no kernel's own limit is below */
    if (change) change(on);
    ASSERT_OK(okl_call(on, &op, &t, 1, &t, 1, NULL, 0, 0));
    EXPECT_VALUES(t, 10 + added);
    const int64_t compiled = okl_stat(on, "compiled");
    okl_close(on);
    return compiled;
}

static void change_the_shared_text(okl_context *on) {
    on->target.max_group = 16;
}

static void change_a_flag(okl_context *on) {
    on->cache_target = okl__cache_target(on->cache_target.label, "another flag");
}

BACKEND_TEST(no_key_is_stale) {
    if (strcmp(device, "cpu") == 0) SKIP("cpu has no kernels");
    ck_assert(compiled_for(1, NULL) == 1 && compiled_for(2, NULL) == 1);
    ck_assert(compiled_for(1, change_the_shared_text) == 1 && compiled_for(1, change_a_flag) == 1);
    ck_assert(compiled_for(1, NULL) == 0 && compiled_for(2, NULL) == 0);
}

/* Threads take the same workloads in different orders, so that their launches interleave. */
static void *run_workloads(void *first) {
    static const int few[] = {0, 2, 7};
    const int count = sampling() ? COUNT(few) : CORE_WORKLOADS;
    for (int i = 0; i < count; i++) {
        const int turn = (*(int *)first + i) % count, n = sampling() ? few[turn] : turn;
        if (workloads[n].flags & LARGE && *(int *)first % 8) continue;
        const errand e = prepare_errand(n);
        for (int round = 0; round < 3; round++)
            if (EXPECT_OK(run_errand(ctx, &e))) expect_errand_right(&e);
        release_temps();
    }
    return NULL;
}

BACKEND_TEST(sixteen_threads_share_a_cold_context) {
    pthread_t threads[16];
    int firsts[COUNT(threads)];
    setenv("OPKILN_THREADS", "3", 1);
    ASSERT_OK(okl_open(&ctx, device));
    for (int i = 0; i < COUNT(threads); i++) {
        firsts[i] = i;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_workloads, &firsts[i]), 0);
    }
    for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    ck_assert_int_eq(okl_stat(ctx, "bytes_in_use"), 0);
    okl_close(ctx);
}

static void *run_one(void *e) {
    if (EXPECT_OK(run_errand(ctx, e))) expect_errand_right(e);
    return NULL;
}

/* A gradient's passes, with a sum across rows and that of its partial sums, go deepest. */
static void *run_deepest(void *unused) {
    const okl_tensor x = to_device(uniform(OKL_F32, 1, 1, OKL_SHAPE(600, 64)));
    const okl_tensor w = okl_slice(x, 0, 0, 64, 1), bias = okl_slice(x, 0, 0, 1, 1);
    okl_tensor d_x = to_device(x), d_w = to_device(w), d_bias = to_device(bias);
    if (EXPECT_OK(spec_g_biased_grad(ctx, &d_x, &d_w, &d_bias, x, w, bias, x)))
        EXPECT_SAME(d_bias, uniform(OKL_F32, 600, 600, OKL_SHAPE(64)));
    release_temps();
    return unused;
}

/* The guard is wide, so that a large frame cannot step over it. */
BACKEND_TEST(a_small_stack_is_enough) {
    if (UNDER_SANITIZER) SKIP("sanitizers need more");
    ASSERT_OK(okl_open(&ctx, device));
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, (ctx->target.dialect ? 256 : 128) << 10);
    pthread_attr_setguardsize(&small, 1 << 20);
    for (int n = 0; n < (sampling() ? 1 : workload_count); n++) {
        if (!supported(workloads[n].dtype)) continue;
        errand e = prepare_errand(n);
        pthread_t thread;
        ck_assert_int_eq(pthread_create(&thread, &small, run_one, &e), 0);
        pthread_join(thread, NULL);
        release_temps();
    }
    pthread_t thread;
    doing("the deepest call");
    if (!sampling() && EXPECT(!pthread_create(&thread, &small, run_deepest, NULL), "no thread"))
        pthread_join(thread, NULL);
    okl_close(ctx);
}

/* Rounds up, traps, and where it can flushes subnormals. Returns the mode as a number. */
static unsigned odd_mode(bool set) {
    if (set) fesetround(FE_UPWARD), feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
#ifdef __x86_64__
    enum { FLUSHES = 0x8040, STICKY_FLAGS = 0x3F };
    if (set) __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | FLUSHES);
    return __builtin_ia32_stmxcsr() | STICKY_FLAGS;
#else
    return (unsigned)(fegetround() | fegetexcept());
#endif
}

BACKEND_TEST(the_apps_floating_point_mode_changes_nothing) {
    enum { LENGTH = 200000 };
    const okl_scalar scalars[] = {okl_scalar_f64(1 + 0x1p-30), okl_scalar_i64((1 << 24) + 1),
                                  okl_scalar_f64(0x1p-140), okl_scalar_f64(1e300),
                                  okl_scalar_f64(3)};
    const okl_tensor x = okl_reshape(LIST(OKL_F32, 1, 0, 1 + 0x1p-23), OKL_SHAPE(3, 1));
    okl_tensor outs[COUNT(scalars)], ints = LIST(OKL_I32, 1);
    for (int i = 0; i < COUNT(outs); i++) outs[i] = blank(OKL_F32, OKL_SHAPE(3, LENGTH));

    setenv("OPKILN_THREADS", "3", 1);
    const unsigned mode = odd_mode(true);
    EXPECT_OK(okl_open(&ctx, device));
    for (int i = 0; i < COUNT(scalars); i++)
        EXPECT_OK(okl_call(ctx, okl_op_mul_scalar(), &outs[i], 1, &x, 1, &scalars[i], 1, 0));
    EXPECT_ERROR(okl_add_scalar(ctx, &ints, ints, NAN), OKL_ERROR_VALUE, "nan");
    EXPECT_ERROR(okl_add_scalar(ctx, &ints, ints, 0x1.999999999999ap-4), OKL_ERROR_VALUE,
                 "is 0.1,");
    const unsigned after = odd_mode(false);
    fesetenv(FE_DFL_ENV);
    ck_assert_uint_eq(after, mode);

    const real wanted[][3] = {{1, 0, 1 + 0x1p-23},
                              {0x1p24, 0, 0x1p24 + 2},
                              {0x1p-140, 0, 0x1p-140},
                              {INFINITY, NAN, INFINITY},
                              {3, 0, 3 + 0x1p-21}};
    for (int i = 0; i < COUNT(outs); i++)
        if (i != 2 || okl_stat(ctx, "subnormals"))
            EXPECT_SAME(outs[i],
                        broadcast_to(okl_reshape(from_list(OKL_F32, 3, wanted[i]), OKL_SHAPE(3, 1)),
                                     2, outs[i].shape));
    okl_close(ctx);
}
