/* What a driver does to the app's process: its signals, its address space and its exit. */
#include <opkiln/opkiln.h>

#include "backends/devices.h"
#include "backends/opencl/opencl.h"
#include "backends/signals.h"
#include "support/children.h"
#include "support/tensors.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

static bool works(okl_context *on) {
    int32_t values[] = {7, -7}, divisors[] = {0, 2};
    okl_tensor t = okl_host(values, OKL_I32, OKL_SHAPE(2));
    return EXPECT_OK(okl_div(on, &t, t, okl_host(divisors, OKL_I32, OKL_SHAPE(2)))) &&
           values[0] == 0 && values[1] == -3;
}

/* Signals */

static volatile sig_atomic_t caught;

static void note_signal(int which) {
    caught = which;
}

static void expect_handlers_kept(const char *name) {
    struct sigaction before[32] = {0}, after = {0};
    sigset_t mask_before = {0}, mask_after = {0};
    signal(SIGUSR1, note_signal), signal(SIGINT, note_signal), signal(SIGHUP, SIG_IGN);
    for (int n = 1; n < COUNT(before); n++) sigaction(n, NULL, &before[n]);
    pthread_sigmask(SIG_BLOCK, NULL, &mask_before);
    okl_context *on;
    ASSERT_OK(okl_open(&on, name));
    ck_assert(works(on));
    for (int n = 1; n < COUNT(before); n++)
        EXPECT(sigaction(n, NULL, &after) != 0 || after.sa_handler == before[n].sa_handler,
               "the handler of %s has changed", strsignal(n));
    pthread_sigmask(SIG_BLOCK, NULL, &mask_after);
    ck_assert_mem_eq(&mask_before, &mask_after, sizeof mask_after);
    ck_assert(raise(SIGUSR1) == 0 && caught == SIGUSR1);
    okl_close(on);
}

TEST(the_default_device_leaves_the_apps_handlers) {
    unsetenv("OPKILN_DEVICE");
    expect_handlers_kept(NULL);
}

BACKEND_TEST(a_named_device_leaves_the_apps_handlers) {
    expect_handlers_kept(device);
}

/* As another thread would, from a library of its own, while a kernel is being compiled. */
TEST(a_handler_that_the_app_sets_meanwhile_stays) {
    void (*in_a_library)(int);
    void *symbol = dlsym(RTLD_NEXT, "_exit");
    memcpy(&in_a_library, &symbol, sizeof symbol);
    okl_signal_guard guard;
    okl__guard_signals(&guard, false);
    signal(SIGUSR1, in_a_library);
    okl__restore_signals(&guard);
    ck_assert(symbol && signal(SIGUSR1, SIG_DFL) == in_a_library);
}

/* Then PoCL leaves them at first, and LLVM takes them at the first compile. */
BACKEND_TEST(a_compiler_leaves_the_apps_handlers) {
    setenv("POCL_SIGFPE_HANDLER", "0", 1);
    setenv("POCL_CACHE_DIR", scratch, 1);
    expect_handlers_kept(device);
}

/* A thread of the driver's that did not block it would end the process. */
BACKEND_TEST(the_app_can_wait_for_a_signal) {
    ASSERT_OK(okl_open(&ctx, device));
    ck_assert(works(ctx));
    sigset_t wanted;
    sigemptyset(&wanted), sigaddset(&wanted, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    kill(getpid(), SIGUSR2);
    usleep(50000);
    ck_assert_int_eq(sigtimedwait(&wanted, NULL, &(struct timespec){.tv_sec = 5}), SIGUSR2);
    okl_close(ctx);
}

/* Exit. A handler that is registered first runs last, as a C++ global's destructor does. */

static enum { CLOSES, LEAVES_OPEN, GROWS_FIRST, CALLS_AGAIN, CALLS_ANOTHER, GROWS, ENDINGS } ending;
static okl_tensor pending, large;

static void end_late(void) {
    const bool shuts_down = ctx->ends_at_exit || ctx->backend == &okl__cuda_backend;
    if (ending == CALLS_AGAIN && okl_exp(ctx, &pending, pending) != OKL_OK &&
        !(shuts_down && strstr(okl_last_error(), "exiting")))
        _exit(3);
    if (ending == CALLS_ANOTHER && okl_sin(ctx, &pending, pending) != OKL_OK &&
        !strstr(okl_last_error(), "exiting"))
        _exit(4);
    if (ending == GROWS && okl_exp(ctx, &large, large) != OKL_OK &&
        !strstr(okl_last_error(), "exiting"))
        _exit(5);
    if (ending != LEAVES_OPEN) okl_close(ctx);
}

static int exit_with_work_queued(void) {
    char cold[4200];
    snprintf(cold, sizeof cold, "%s/%d", scratch, ending);
    setenv("POCL_CACHE_DIR", cold, 1);
    setenv("OPKILN_CACHE_DIR", "", 1);
    atexit(end_late);
    if (okl_open(&ctx, device) != OKL_OK ||
        okl_alloc(ctx, &large, OKL_F32, OKL_SHAPE(1000000)) != OKL_OK)
        return 1;
    for (int64_t count = 1000; count <= (ending == GROWS_FIRST ? 1000000 : 1000); count *= 1000)
        if (okl_alloc(ctx, &pending, OKL_F32, 1, &count) != OKL_OK ||
            okl_exp(ctx, &pending, pending) != OKL_OK)
            return 2;
    exit(0);
}

BACKEND_TEST(the_app_may_exit_with_work_queued) {
    if (on_driver("small-gpu")) SKIP("it hides that it compiles as a launch starts");
    if (on_driver("rusticl")) SKIP("it compiles for every launch, in a thread that exit() races");
    for (ending = CLOSES; ending < ENDINGS; ending++) {
        if (!in_sample(ending)) continue;
        const int result = result_of(spawn(exit_with_work_queued));
        EXPECT(result == 0, "ending %d gave %d", ending, result);
    }
}

/* Memory */

static bool leave_room(int64_t bytes) {
    char text[64] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    ck_assert(file && fgets(text, sizeof text, file) && fclose(file) == 0);
    const rlim_t most = (rlim_t)(strtoll(text, NULL, 10) * getpagesize() + bytes);
    struct rlimit limit;
    return setrlimit(RLIMIT_AS, &(struct rlimit){most, RLIM_INFINITY}) == 0 &&
           getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur == most;
}

static okl_status touched(okl_context *on, okl_tensor *t, int64_t bytes) {
    const okl_status status = okl_alloc(on, t, OKL_U8, 1, &bytes);
    return status == OKL_OK ? on->backend->upload(on, t->data, 0, "x", 1) : status;
}

BACKEND_TEST(a_full_address_space_is_an_error_once_idle_memory_is_back) {
    okl_context *idle;
    okl_tensor t;
    ASSERT_OK(okl_open(&ctx, device));
    ASSERT_OK(okl_open(&idle, "cpu"));
    const bool on_host = ctx->backend == &okl__opencl_backend
                             ? ((okl_opencl_state *)ctx->state)->on_host
                             : !ctx->target.dialect;
    ASSERT_OK(touched(ctx, &t, 1));
    if (on_host && !UNDER_SANITIZER && leave_room(600 << 20)) {
        EXPECT_ERROR(okl_alloc(ctx, &t, OKL_U8, OKL_SHAPE(1 << 30)), OKL_ERROR_MEMORY,
                     "1073741824");
        ASSERT_OK(touched(idle, &t, 500 << 20));
        ASSERT_OK(okl_free(&t));
        ck_assert_int_ge(okl_stat(idle, "bytes_reserved"), 500 << 20);
        EXPECT_OK(touched(ctx, &t, 200 << 20));
        ck_assert_int_eq(okl_stat(idle, "bytes_reserved"), 0);
    } else {
        skip_because("its memory cannot be limited from here");
    }
    okl_close(idle);
    okl_close(ctx);
}
