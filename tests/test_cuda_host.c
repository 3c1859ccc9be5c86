/* The host's side of the CUDA back end, over a fake driver, so that it is tested with no GPU. */
#include "backends/cuda/cuda_device.h"
#include "backends/cuda/nvrtc.h"
#include "backends/devices.h"
#include "base/error.h"
#include "harness.h"
#include "support/fake_cuda.h"
#include "support/faults.h"
#include "support/probe.h"
#include "support/workloads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const probe sample = {1, 1, true};

/* Puts a made-up cubin in the cache, as a machine without a GPU would put a real one. */
static void precompile(void) {
    const okl_cache_target target = okl__nvrtc_cache_target(fake.arch);
    char *source = probe_source(
        &(okl_target){.dialect = "cuda", .shared_bytes = 100 << 10, .param_bytes = 4096}, sample);
    okl_cache_entry entry;
    okl__cache_open(&entry, &target, source);
    okl__cache_claim(&entry);
    ck_assert(okl__cache_write(&entry, (okl_blob){"\177ELF", 4}));
    okl__cache_close(&entry);
    free(source);
}

static okl_context *open_fake(int arch) {
    okl_context *on;
    install_fake_cuda();
    fake.arch = arch;
    precompile();
    ASSERT_OK(okl_open(&on, "cuda"));
    return on;
}

static okl_tensor bytes_on(okl_context *on, int64_t count) {
    return unfilled(on, OKL_U8, OKL_SHAPE(count));
}

static okl_status use(okl_context *on) {
    okl_tensor t;
    char bytes[4] = "abc";
    OKL_TRY(okl_alloc(on, &t, OKL_U64, OKL_SHAPE(PROBE_ITEMS)));
    OKL_TRY(on->backend->upload(on, t.data, 0, bytes, sizeof bytes));
    OKL_TRY(launch_probe(on, sample, t, 5));
    OKL_TRY(on->backend->download(on, bytes, t.data, 0, sizeof bytes));
    OKL_TRY(okl_sync(on));
    return okl_free(&t);
}

TEST(launches_carry_their_arguments_and_attributes) {
    for (int arch = 80; arch <= 90; arch += 10) {
        okl_context *on = open_fake(arch);
        const okl_tensor t = bytes_on(on, 512);
        ASSERT_OK(launch_probe(on, sample, t, 77));
        ck_assert(fake.arguments[0] == (uintptr_t)t.data && fake.arguments[1] == 77);
        ck_assert(fake.config.grid[0] == 2 && fake.config.block[0] == 32);
        ck_assert(fake.config.stream == okl_native(on) && fake.config.shared_bytes > 48 << 10);
        ck_assert_uint_eq(fake.config.attribute_count, arch == 90);
        okl_close(on);
    }
    okl_context *on = open_fake(90);
    okl_kernel *kernel;
    okl_launch launch = {.groups = 8, .group_size = 1, .cluster = 4, .buffer_count = 1};
    ASSERT_OK(probe_kernel(on, sample, &kernel));
    ASSERT_OK(on->backend->launch(on, kernel, &launch));
    ck_assert(fake.config.attribute_count == 2 && fake.attributes[0].value[0] == 1);
    ck_assert(fake.attributes[1].value[0] == 4 && fake.attributes[1].value[2] == 1);
    on->target.param_bytes = 4096;
    launch.word_count = 600;
    EXPECT_ERROR(on->backend->launch(on, kernel, &launch), OKL_ERROR_UNSUPPORTED, "4096");
    okl_close(on);
}

TEST(the_threads_context_is_left_as_found) {
    okl_context *on = open_fake(90);
    const okl_cu_context others[] = {(okl_cu_context)&on, FAKE_CONTEXT};
    EXPECT_OK(use(on));
    ck_assert_int_eq(fake.depth, 0);
    for (int i = 0; i < 2; i++) {
        fake.stack[0] = others[i], fake.depth = 1, fake.pushes = 0;
        EXPECT_OK(use(on));
        ck_assert(fake.depth == 1 && fake.stack[0] == others[i]);
        ck_assert((fake.pushes == 0) == (others[i] == FAKE_CONTEXT));
    }
    okl_close(on);
}

TEST(a_precompiled_cache_needs_no_nvrtc) {
    okl_context *on;
    install_fake_cuda();
    unsetenv("OPKILN_DEVICE");
    setenv("OPKILN_NVRTC", "/no/such/libnvrtc.so", 1);
    ASSERT_OK(okl_open(&on, NULL));
    ck_assert(on->backend != &okl__cuda_backend && fake.resources == 0);
    okl_close(on);

    precompile();
    ASSERT_OK(okl_open(&on, NULL));
    EXPECT_OK(use(on));
    ck_assert(okl_stat(on, "cache_hits") == 1 && !okl__nvrtcs->loaded);
    okl_kernel *kernel;
    EXPECT_ERROR(probe_kernel(on, (probe){2, 1, false}, &kernel), OKL_ERROR_NO_DEVICE,
                 "OPKILN_NVRTC", "/no/such");
    okl_close(on);
}

TEST(nvrtc_is_loaded_by_the_first_miss) {
    okl_context *on = open_fake(90);
    EXPECT_OK(use(on));
    ck_assert(!okl__nvrtcs->loaded);
    okl_kernel *kernel;
    const okl_status status = probe_kernel(on, (probe){2, OKL_MAX_WORDS, true}, &kernel);
    const int64_t compiled = okl_stat(on, "compiled");
    okl_close(on);
    if (status == OKL_ERROR_NO_DEVICE) SKIP("NVRTC is not installed");
    EXPECT_OK(status);
    ck_assert(compiled == 1 && okl__nvrtcs->loaded);
    okl_blob image;
    EXPECT_ERROR(okl__nvrtc_compile(real_nvrtc(90), 90, "int x = y;", &image), OKL_ERROR_COMPILE,
                 "sm_90a", "\"y\"");
    EXPECT_ERROR(okl__nvrtc_compile(real_nvrtc(90), 20, "", &image), OKL_ERROR_UNSUPPORTED,
                 "sm_20");
}

/* Opens the default device, and says whether that is the fake GPU, with a compiler. */
static bool compiles_by_default(int arch) {
    okl_context *on;
    okl_kernel *kernel;
    fake.arch = arch;
    ASSERT_OK(okl_open(&on, NULL));
    const bool is_fake = on->backend == &okl__cuda_backend;
    if (is_fake) EXPECT_OK(probe_kernel(on, (probe){2, 1, false}, &kernel));
    okl_close(on);
    return is_fake;
}

TEST(the_nvrtc_that_has_the_gpu_is_used) {
    const okl_nvrtc *nvrtc;
    unsetenv("OPKILN_DEVICE");
    unsetenv("OPKILN_NVRTC");
    install_fake_cuda();
    install_fake_nvrtc();
    ck_assert(okl__find_nvrtc(70, 13, &nvrtc) == OKL_OK && nvrtc->major == 12);
    ck_assert(okl__find_nvrtc(90, 13, &nvrtc) == OKL_OK && nvrtc->major == 13);
    ck_assert(compiles_by_default(70) && compiles_by_default(120));
    fake.version = 12080; /* which runs nothing of NVRTC 13's */
    ck_assert(compiles_by_default(90) && !compiles_by_default(121));
}

TEST(an_nvrtc_that_lacks_the_gpu_is_as_good_as_none) {
    install_fake_nvrtc();
    install_fake_nvrtc_for(12, 75, 90);
    okl_context *on = open_fake(70);
    okl_kernel *kernel;
    EXPECT_OK(use(on));
    EXPECT_ERROR(probe_kernel(on, (probe){2, 1, false}, &kernel), OKL_ERROR_NO_DEVICE,
                 "not in the cache", "sm_70", "an older NVRTC");
    okl_close(on);
}

TEST(a_miss_in_another_versions_cache_says_so) {
    char ours[4200], theirs[4200];
    snprintf(ours, sizeof ours, "%s/cache/sm_90a-%s.okl.stamp", scratch, okl_version());
    snprintf(theirs, sizeof theirs, "%s/cache/sm_90a-99.0.0.okl.stamp", scratch);
    setenv("OPKILN_NVRTC", "/no/such/libnvrtc.so", 1);
    okl_context *on = open_fake(90);
    okl_kernel *kernel;
    EXPECT_ERROR(probe_kernel(on, (probe){2, 1, false}, &kernel), OKL_ERROR_NO_DEVICE,
                 "not in the");
    ck_assert(!strstr(okl_last_error(), "another version") && rename(ours, theirs) == 0);
    EXPECT_ERROR(probe_kernel(on, (probe){3, 1, false}, &kernel), OKL_ERROR_NO_DEVICE,
                 "another version", "precompile again", okl_version());
    EXPECT_OK(use(on));
    okl_close(on);
}

/* The fake driver fails the test on a cluster that is too large. */
TEST(clusters_are_as_large_as_the_driver_allows) {
    static const blank_call calls[] = {
        {"softmax", OKL_F32, {2, .shape = {16, 120000}, OKL_AXIS(1)}},
        {"matmul", OKL_BF16, {3, .shape = {256, 512, 4096 * 8}}},
        {"matmul", OKL_BF16, {3, .shape = {128, 4096, 128}}},
        {"matmul", OKL_F32, {3, .shape = {128, 4096, 128}}}};
    install_fake_nvrtc();
    for (int n = 0; n < 4 * COUNT(calls); n++) {
        okl_context *on = open_fake(90);
        on->target.units = 132;
        fake.free_bytes = 1 << 30;
        fake.max_cluster = (const int[]){8, 3, 2, 1}[n % 4];
        doing("call %d, in clusters of up to %d", n / 4, fake.max_cluster);
        int asked[2];
        for (int again = 0; again < 2; again++) {
            EXPECT_OK(make_blank_call(on, &calls[n / 4]));
            asked[again] = fake.cluster_questions;
        }
        EXPECT(asked[0] > 0 && asked[1] == asked[0], "%d questions, then %d", asked[0], asked[1]);
        EXPECT(fake.max_cluster < 8 || fake.config.attribute_count == 2, "no cluster");
        okl_close(on);
    }
}

TEST(a_sticky_error_loses_the_device) {
    okl_context *on = open_fake(90);
    okl_tensor t = bytes_on(on, 8);
    fake.failure = 700;
    faults = (struct faults){DRIVER, .countdown = 4}; /* past the context and the capture */
    EXPECT_ERROR(okl_sync(on), OKL_ERROR_DEVICE, "700", "lost");
    EXPECT_ERROR(use(on), OKL_ERROR_DEVICE, "lost");
    EXPECT_OK(okl_free(&t));
    okl_close(on);
    ck_assert_int_eq(fake.resources, 0);
}

TEST(cached_blocks_go_back_when_memory_runs_out) {
    okl_context *on = open_fake(90);
    okl_tensor t = bytes_on(on, 400 << 10);
    ASSERT_OK(okl_free(&t));
    bytes_on(on, 800 << 10);
    ck_assert_int_eq(okl_stat(on, "bytes_reserved"), 800 << 10);
    EXPECT_ERROR(okl_alloc(on, &t, OKL_U8, OKL_SHAPE(400 << 10)), OKL_ERROR_MEMORY,
                 "819200 in use");
    okl_close(on);
    ck_assert_int_eq(fake.resources, 0);
}

TEST(another_contexts_idle_memory_gives_way) {
    okl_context *idle = open_fake(90), *on;
    ASSERT_OK(okl_open(&on, "cuda"));
    okl_tensor t = bytes_on(idle, 500 << 10), kept = bytes_on(idle, 400 << 10);
    ASSERT_OK(okl_free(&t));
    bytes_on(on, 100 << 10);
    ck_assert_int_ge(okl_stat(idle, "bytes_reserved"), 900 << 10);
    bytes_on(on, 200 << 10);
    ck_assert_int_eq(okl_stat(idle, "bytes_reserved"), 400 << 10);
    EXPECT_OK(okl_validate(kept));
    okl_close(idle);
    okl_close(on);
    ck_assert_int_eq(fake.resources, 0);
}

TEST(the_last_byte_can_be_had) {
    okl_context *on = open_fake(90);
    fake.free_bytes = 1000001;
    bytes_on(on, 1000001);
    okl_close(on);
}

TEST(a_graph_keeps_the_memory_freed_in_its_capture) {
    okl_context *on = open_fake(90);
    fake.capturing = true;
    okl_tensor t = bytes_on(on, 512);
    const void *captured = t.data;
    EXPECT_OK(launch_probe(on, sample, t, 0));
    EXPECT_ERROR(on->backend->upload(on, t.data, 0, "x", 1), OKL_ERROR_UNSUPPORTED, "graph");
    EXPECT_ERROR(okl_sync(on), OKL_ERROR_UNSUPPORTED, "graph");
    EXPECT_ERROR(okl_trim(on), OKL_ERROR_UNSUPPORTED, "graph");
    EXPECT_OK(okl_free(&t));
    fake.capturing = false;
    ck_assert(bytes_on(on, 512).data != captured);
    okl_close(on);
    ck_assert(fake.resources == 0 && fake.depth == 0);
}

TEST(an_apps_stream_and_pointers_are_checked) {
    okl_context *on;
    install_fake_cuda();
    EXPECT_ERROR(okl_open_cuda(&on, 0, &on), OKL_ERROR_ARGUMENT, "primary context");
    EXPECT_ERROR(okl_open_cuda(&on, 1, NULL), OKL_ERROR_NO_DEVICE, "cuda:1", "cuda:0 (Fake)");
    ASSERT_OK(okl_open_cuda(&on, 0, NULL));
    ck_assert_ptr_null(okl_native(on));
    char *data = bytes_on(on, 512).data;
    ck_assert_ptr_null(okl_wrap(on, data + 12, 500, OKL_U8, 0, NULL).fault);
    ck_assert(strstr(okl_wrap(on, data + 12, 501, OKL_U8, 0, NULL).fault, "past the end"));
    ck_assert(strstr(okl_wrap(on, &on, 1, OKL_U8, 0, NULL).fault, "okl_host"));
    okl_close(on);
    ck_assert_int_eq(fake.resources, 0);
}
