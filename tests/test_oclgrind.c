/* Every loop at sizes that a simulator can run, for `make test-oclgrind`. Oclgrind reports
 * races and accesses outside memory even where the result is right. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "device/kernels.h"
#include "support/workloads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each is planned as for a small GPU, and as for a CPU. */
WHOLE_SWEEP(workloads, is_simulated() ? 2 * workload_count : 0) {
    if (workloads[item / 2].flags & LARGE) SKIP("too large for a simulator");
    const errand e = prepare_errand(item / 2);
    const okl_target own = ctx->target;
    ctx->target.gpu = item % 2;
    ctx->target.round_bytes = FEW_ROUNDS;
    if (EXPECT_OK(run_errand(ctx, &e))) expect_errand_right(&e);
    ctx->target = own;
    release_temps();
}

static char *copy_of(const void *text) {
    return strdup(text);
}

/* Runs a kernel with this body on a buffer of 4 ints, and looks for the words in Oclgrind's log. */
static void expect_report(const char *body, const char *words) {
    char source[256], path[4200], log[4096] = "";
    snprintf(source, sizeof source, "kernel void okl_kernel(global int *out) { %s; }", body);
    snprintf(path, sizeof path, "%s/log", scratch);
    setenv("OCLGRIND_LOG", path, 1);
    okl_context *on;
    okl_tensor out;
    okl_kernel *kernel;
    ASSERT_OK(okl_open(&on, device));
    ASSERT_OK(alloc_exactly(on, &out, OKL_I32, 4));
    ASSERT_OK(okl__kernel(on, (okl_kernel_key){{1}}, copy_of, source, &kernel));
    ASSERT_OK(on->backend->launch(
        on, kernel,
        &(okl_launch){.groups = 1, .group_size = 4, .buffer_count = 1, .buffers = {out.data}}));
    ASSERT_OK(okl_sync(on));
    ASSERT_OK(free_exactly(&out));
    okl_close(on);
    FILE *file = fopen(path, "r");
    ck_assert(file && fread(log, 1, sizeof log - 1, file) > 0 && fclose(file) == 0);
    EXPECT(strstr(log, words), "no \"%s\" in: %s", words, log);
}

/* Without these, silence could mean that nothing was watching. */
BACKEND_TEST(a_race_is_reported) {
    if (!is_simulated()) SKIP("only under Oclgrind");
    expect_report("out[0] = get_global_id(0)", "data race");
}

BACKEND_TEST(a_write_outside_memory_is_reported) {
    if (!is_simulated()) SKIP("only under Oclgrind");
    expect_report("out[1 + get_global_id(0)] = 1", "Invalid write");
}
