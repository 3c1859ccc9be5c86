/* okl_precompile, through NVRTC, and an app on the fake driver that then has no NVRTC. */
#include <opkiln/opkiln.h>

#include "spec.h"

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/nvrtc.h"
#include "harness.h"
#include "precompile/dry.h"
#include "support/children.h"
#include "support/fake_cuda.h"

#include <fenv.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { FAILED, DONE, NO_NVRTC };

static char folder[512];

static bool count_calls(void *user, int64_t done, int64_t total) {
    int64_t *seen = user;
    if (done == seen[0]) seen[0]++;
    seen[1] = total;
    return true;
}

static int fill_folder(void) {
    const okl_op *op = spec_op_positive_scale();
    int64_t seen[2] = {0, 0};
    const okl_precompile_options options = {folder, .progress = count_calls, .user = seen};
    setenv("OPKILN_CACHE_MAX_MB", "0", 1); /* a cap must not cost it what it has just made */
    const okl_status status = okl_precompile("sm_80", &op, 1, &options);
    if (status == OKL_ERROR_NO_DEVICE) return NO_NVRTC;
    return status == OKL_OK && seen[1] > 0 && seen[0] == seen[1] + 1 ? DONE : FAILED;
}

TEST(an_app_runs_its_own_op_from_a_read_only_cache) {
    snprintf(folder, sizeof folder, "%s/to be shipped/kernels", scratch);
    const int result = result_of(spawn(fill_folder));
    if (result == NO_NVRTC) SKIP("NVRTC is not installed");
    ck_assert_int_eq(result, DONE);
    chmod(folder, 0555);
    setenv("OPKILN_CACHE_DIR", folder, 1);
    setenv("OPKILN_NVRTC", "/no/such/libnvrtc.so", 1);
    unsetenv("OPKILN_DEVICE");
    install_fake_cuda();
    fake.arch = 80;
    okl_context *on;
    okl_tensor x, y = OKL_EMPTY, z = OKL_EMPTY;
    ASSERT_OK(okl_open(&on, NULL));
    ASSERT_OK(okl_alloc(on, &x, OKL_F32, OKL_SHAPE(128, 128)));
    EXPECT_OK(spec_positive_scale(on, &y, x, 2));
    EXPECT_OK(spec_positive_scale(on, &y, okl_transpose(y, 0, 1), 2));
    EXPECT_OK(okl_concat(on, &z, (okl_tensor[]){x, y}, 2, 1));
    EXPECT(okl_stat(on, "cache_hits") >= 4 && okl_stat(on, "compiled") == 0, "the counts");
    EXPECT(!okl__nvrtcs->loaded, "NVRTC was loaded");
    for (int again = 0; again < 2; again++) {
        EXPECT_ERROR(okl_neg(on, &y, x), OKL_ERROR_NO_DEVICE, "neg: ", "not in the cache", "NVRTC");
        EXPECT_ERROR(okl_softmax(on, &y, x, OKL_AXIS(1)), OKL_ERROR_NO_DEVICE, "not in the cache");
    }
    okl_close(on);
    chmod(folder, 0755);
}

/* An app may call either first, and then asks the cache for that one's source. */
TEST(ops_that_compute_alike_each_get_their_kernels) {
    const okl_op *ops[] = {okl_op_mod(), okl_op_rem()};
    const okl_target target = okl__cuda_target(90);
    okl_context *dry;
    int64_t count, of_mod = 0, of_rem = 0;
    ASSERT_OK(okl__open_dry(&dry, &target));
    ASSERT_OK(okl__note_ops(dry, ops, 2, &(okl_precompile_options){.dtypes = 1 << OKL_U32}));
    const okl_noted *kernels = okl__noted(dry, &count);
    for (int64_t i = 0; i < count; i++) {
        of_mod += !strcmp(kernels[i].code->name, "okl__mod_u32");
        of_rem += !strcmp(kernels[i].code->name, "okl__rem_u32");
    }
    EXPECT(of_mod > 0 && of_rem == of_mod, "%d and %d kernels", (int)of_mod, (int)of_rem);
    okl_close(dry);
}

static bool stop_at_once(void *user, int64_t done, int64_t total) {
    (void)user, (void)done, (void)total;
    return false;
}

TEST(reserved_options_are_refused) {
    const okl_precompile_options options = {.reserved = {[3] = 1}};
    const okl_op *op = okl_op_neg();
    EXPECT_ERROR(okl_precompile("sm_80", &op, 1, &options), OKL_ERROR_ARGUMENT, "reserved");
}

TEST(the_progress_function_can_stop_it) {
    snprintf(folder, sizeof folder, "%s/kernels", scratch);
    const okl_precompile_options options = {folder, .progress = stop_at_once};
    const okl_op *op = okl_op_neg();
    if (!real_nvrtc(90)) SKIP("NVRTC is not installed");
    EXPECT_ERROR(okl_precompile("sm_80", &op, 1, &options), OKL_ERROR_VALUE, "stopped");
    ck_assert_int_eq(rmdir(folder), 0); /* so it was empty */
}

static bool note_rounding(void *user, int64_t done, int64_t total) {
    (void)total;
    *(int *)user = fegetround();
    return done == 0; /* so the last note is from a thread that has compiled */
}

TEST(the_apps_float_mode_does_not_reach_the_compiler) {
    snprintf(folder, sizeof folder, "%s/kernels", scratch);
    int seen = -1;
    const okl_precompile_options options = {folder, .progress = note_rounding, .user = &seen};
    const okl_op *op = okl_op_neg();
    if (!real_nvrtc(90)) SKIP("NVRTC is not installed");
    fesetround(FE_UPWARD);
    EXPECT_ERROR(okl_precompile("sm_80", &op, 1, &options), OKL_ERROR_VALUE, "stopped");
    const int after = fegetround();
    fesetround(FE_TONEAREST);
    ck_assert_int_eq(seen, FE_TONEAREST);
    ck_assert_int_eq(after, FE_UPWARD);
}

TEST(bad_arguments_are_refused_before_any_folder_is_made) {
    snprintf(folder, sizeof folder, "%s/kernels", scratch);
    const okl_precompile_options options = {.folder = folder},
                                 floats = {folder, .dtypes = 1 << OKL_F32};
    okl_op old = *okl_op_neg();
    old.version += 1;
    const okl_op *ops[] = {okl_op_bit_and(), NULL, &old};
    EXPECT_ERROR(okl_precompile("hopper", ops, 1, &options), OKL_ERROR_ARGUMENT, "hopper", "sm_90");
    EXPECT_ERROR(okl_precompile(NULL, ops, 1, NULL), OKL_ERROR_ARGUMENT, "NULL");
    EXPECT_ERROR(okl_precompile("sm_90", ops, 0, &options), OKL_ERROR_ARGUMENT, "empty");
    EXPECT_ERROR(okl_precompile("sm_90", ops, 2, &options), OKL_ERROR_ARGUMENT, "op 1");
    EXPECT_ERROR(okl_precompile("sm_90", ops + 2, 1, &options), OKL_ERROR_ARGUMENT, "regenerate");
    EXPECT_ERROR(okl_precompile("sm_90", ops, 1, &floats), OKL_ERROR_DTYPE, "dtypes");
    setenv("OPKILN_NVRTC", "/no/such/libnvrtc.so", 1);
    EXPECT_ERROR(okl_precompile("sm_90", ops, 1, &options), OKL_ERROR_NO_DEVICE, "NVRTC");
    ck_assert(access(folder, F_OK) != 0);
}
