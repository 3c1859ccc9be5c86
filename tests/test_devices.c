/* OpenCL devices that have less than an H100 or PoCL. Most of this runs under
 * scripts/run-on-driver, which brings such a device. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "device/kernels.h"
#include "drivers/small_gpu.h"
#include "precompile/dry.h"
#include "support/probe.h"
#include "support/workloads.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

/* Only the two typedefs, which stand under an #if, and comments may name the wide types. */
TEST(narrower_kernels_hold_nothing_of_f64) {
    const okl_target target = {"opencl", .units = 24, .max_group = 256, .shared_bytes = 32 << 10,
                               .gpu = true};
    const uint32_t some = 1 << OKL_F32 | 1 << OKL_BF16 | 1 << OKL_I64 | 1 << OKL_C64;
    const okl_precompile_options options = {
        .dtypes = full ? ~(1U << OKL_F64 | 1U << OKL_C128) : some, .minimal = !full};
    okl_context *dry;
    ASSERT_OK(okl__open_dry(&dry, &target));
    const okl_op *op;
    for (int n = 0; (op = okl_nth_op(n)); n++) {
        okl_status status = okl__note_ops(dry, &op, 1, &options);
        if (status == OKL_ERROR_DTYPE) /* it takes none of those few */
            status = okl__note_ops(dry, &op, 1, &(okl_precompile_options){.minimal = true});
        ASSERT_OK(status);
    }
    regex_t wide;
    ck_assert(!regcomp(&wide, "^[^/]*\\b(f64|c128|double)\\b", REG_EXTENDED | REG_NEWLINE));
    int64_t count;
    const okl_noted *kernels = okl__noted(dry, &count);
    ck_assert_int_gt(count, 1000);
    for (int64_t i = 0; i < count; i += full ? 1 : 7) {
        char *source = okl__noted_source(dry, &kernels[i]);
        const char *rest = strstr(source, "} c128;") + strlen("} c128;");
        regmatch_t found;
        EXPECT(regexec(&wide, rest, 1, &found, 0), "%s, %s loop: %.80s", kernels[i].code->name,
               kernels[i].variant.loop->name, rest + found.rm_so);
        free(source);
    }
    regfree(&wide);
    okl_close(dry);
}

static void run_workload(int n, bool small_groups) {
    if (!supported(workloads[n].dtype)) SKIP("the device has no fp64");
    const okl_target own = ctx->target;
    if (small_groups) ctx->target.max_group = 16, ctx->target.shared_bytes = 2048;
    const errand e = prepare_errand(n);
    if (EXPECT_OK(run_errand(ctx, &e))) expect_errand_right(&e);
    ctx->target = own;
    release_temps();
}

WHOLE_SWEEP(every_loop_runs, device &&strcmp(device, "cpu") ? workload_count : 0) {
    if (!(workloads[item].flags & ESSENTIAL) && !in_sample(item)) SKIP("outside the sample");
    run_workload(item, false);
}

SWEEP(loops_run_with_16_threads_and_2_kb_of_local_memory, on_driver(NULL) ? workload_count : 0) {
    run_workload(item, true);
}

DEVICE_TEST(rusticl_lacks_what_it_is_there_to_lack) {
    if (!on_driver("rusticl")) SKIP("only on rusticl");
    ck_assert(!okl_stat(ctx, "fp64") && !okl_stat(ctx, "subnormals"));
    okl_tensor x = LIST(OKL_F64, 1);
    EXPECT_ERROR(okl_neg(ctx, &x, x), OKL_ERROR_UNSUPPORTED, "f64", "no fp64");
    release_temps();
}

/* Without this, silence could mean that nothing was refusing. */
DEVICE_TEST(the_small_gpu_refuses_a_launch_past_its_limits) {
    if (!on_driver("small-gpu")) SKIP("only on the small GPU");
    okl_kernel *kernel;
    ASSERT_OK(probe_kernel(ctx, (probe){1, 1, true}, &kernel));
    okl_launch launch = {1, (uint32_t)kernel->max_group + 1, 8, .buffer_count = 1, .word_count = 1};
    ck_assert_int_lt(kernel->max_group, ctx->target.max_group);
    EXPECT_ERROR(ctx->backend->launch(ctx, kernel, &launch), OKL_ERROR_DEVICE, "-54");
    launch.group_size = 1, launch.shared_bytes = (uint32_t)ctx->target.shared_bytes;
    EXPECT_ERROR(ctx->backend->launch(ctx, kernel, &launch), OKL_ERROR_DEVICE, "-5 ");
    okl_target target = ctx->target;
    ck_assert(ctx->backend->fit(ctx, kernel, &launch, &target) == OKL_PLAN_AGAIN);
    ck_assert_int_eq(target.shared_bytes, SMALL_GPU_LOCAL - SMALL_GPU_KERNELS_LOCAL);
}

/* In place, so that a launch that was repeated would show. */
BACKEND_TEST(a_kernel_that_is_too_large_is_compiled_once) {
    if (!on_driver("small-gpu")) SKIP("only on the small GPU");
    for (int process = 0; process < 2; process++) {
        ASSERT_OK(okl_open(&ctx, device));
        okl_tensor x = to_device(LIST(OKL_I32, 1, 2, 3));
        const char *const kernels = process ? "cache_hits" : "compiled";
        const int64_t launches = okl_stat(ctx, "launches"), before = okl_stat(ctx, kernels);
        for (int call = 0; call < 2; call++) ASSERT_OK(okl_add(ctx, &x, x, x));
        ck_assert_int_eq(okl_stat(ctx, "launches") - launches, 2);
        ck_assert_int_eq(okl_stat(ctx, kernels) - before, 2);
        EXPECT_VALUES(x, 4, 8, 12);
        release_temps();
        okl_close(ctx);
    }
}

DEVICE_TEST(the_largest_allocation_is_granted_and_then_named) {
    if (!on_driver("small-gpu")) SKIP("only on the small GPU");
    okl_tensor t;
    for (int64_t less = 1000; less >= 0; less -= 500) {
        ASSERT_OK(okl_alloc(ctx, &t, OKL_U8, OKL_SHAPE(SMALL_GPU_LARGEST - less)));
        okl_tensor end = okl_slice(t, 0, t.shape[0] - 1, OKL_END, 1);
        EXPECT_OK(ctx->backend->upload(ctx, t.data, (size_t)end.offset, "x", 1));
        ASSERT_OK(okl_free(&t));
    }
    EXPECT_ERROR(okl_alloc(ctx, &t, OKL_U8, OKL_SHAPE(SMALL_GPU_LARGEST + 1)), OKL_ERROR_MEMORY,
                 "100000001", "largest allocation is 100000000");
}
