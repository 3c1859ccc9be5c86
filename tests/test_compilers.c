/* Kernels of every loop through the compilers of GPUs that are not at hand, for
 * `make test-compilers`. */
#include <opkiln/opkiln.h>

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/nvrtc.h"
#include "device/context.h"
#include "families/map/planner.h"
#include "kernel/launch.h"
#include "precompile/dry.h"
#include "spec.h"
#include "support/fake_cuda.h"
#include "support/workloads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void check_fn(const okl_noted *kernel, const char *source, int arch);

/* Packed weights and fp8, against one row, a few and many. */
static void make_products(okl_context *dry) {
    const okl_tensor w = unfilled(dry, OKL_U8, OKL_SHAPE(4096, 16, 144));
    const okl_tensor b = okl_transpose(unfilled(dry, OKL_F8E4M3, OKL_SHAPE(4096, 4096)), 0, 1);
    for (int64_t rows = 1; rows <= 256; rows *= 16) {
        okl_tensor y = OKL_EMPTY, z = OKL_EMPTY;
        ASSERT_OK(okl_linear_q4_k(dry, &y, unfilled(dry, OKL_BF16, OKL_SHAPE(rows, 4096)), w));
        ASSERT_OK(okl_matmul(dry, &z, unfilled(dry, OKL_F8E4M3, OKL_SHAPE(rows, 4096)), b));
    }
}

/* NVRTC crashes if warps with different numbers of registers both call sin or cos. */
static void make_waves(okl_context *dry) {
    const okl_tensor x = unfilled(dry, OKL_BF16, OKL_SHAPE(16384, 16));
    okl_tensor y = OKL_EMPTY, z = OKL_EMPTY;
    ASSERT_OK(spec_with_wavy_range(dry, &y, x, x, x));
    ASSERT_OK(spec_with_wavy_score(dry, &z, x, x, x));
}

/* Each loop that sorts, with words of one, two and three registers between them. */
static void make_sorts(okl_context *dry) {
    static const struct {
        okl_dtype dtype;
        int64_t length, k;
    } sorts[] = {{OKL_F32, 100, 100},
                 {OKL_F64, 256, 8},
                 {OKL_BF16, 1 << 20, 1500},
                 {OKL_F32, 1 << 22, 1 << 22}};
    for (int i = 0; i < COUNT(sorts); i++) {
        okl_tensor values = OKL_EMPTY, indices = OKL_EMPTY;
        const okl_tensor x = unfilled(dry, sorts[i].dtype, OKL_SHAPE(sorts[i].length));
        ASSERT_OK(okl_topk(dry, &values, &indices, x, sorts[i].k, 0, true));
    }
}

/* What the workloads lack: the fp8 conversions, and the kernels that only large calls get. */
/* Its groups share the keys out, in a cluster where there are any. */
static void make_one_query(okl_context *dry) {
    const okl_tensor q = unfilled(dry, OKL_F16, OKL_SHAPE(1, 4, 1, 64));
    const okl_tensor k = unfilled(dry, OKL_F16, OKL_SHAPE(1, 1, 1024, 64));
    okl_tensor out = OKL_EMPTY;
    ASSERT_OK(okl_attention(dry, &out, q, k, k, 1, false));
}

static void make_large_calls(okl_context *dry) {
    static const blank_call calls[] = {
        {"add", OKL_F8E4M3, {1, .shape = {4096}}},
        {"add", OKL_F8E5M2, {1, .shape = {4096}}},
        {"sin", OKL_F32, {1, .shape = {4096}}},
        {"softmax", OKL_F32, {2, .shape = {2048, 50257}, OKL_AXIS(1)}},
        {"matmul", OKL_BF16, {3, .shape = {4096, 4096, 4096}}},
        {"matmul", OKL_F16, {3, .shape = {64, 4096, 4096}}},
        {"matmul", OKL_F64, {3, .shape = {1024, 1024, 1024}}},
        {"matmul_bias_gelu", OKL_BF16, {3, .shape = {16384, 768, 3072}, .lean = true}},
        {"attention", OKL_BF16, {3, .shape = {32, 4096, 128}}},
        {"depthwise_conv2d", OKL_BF16, {4, .shape = {64, 128, 56, 56}}},
        {"csr_matvec", OKL_F32, {1, .shape = {1 << 22}}},
        {"index_add", OKL_F32, {2, .shape = {65536, 1024}}},
        {"bincount", OKL_U8, {1, .shape = {1 << 24}}},
        {"cross_entropy", OKL_BF16, {2, .shape = {8192, 128256}}},
        {"layer_norm_grad", OKL_BF16, {2, .shape = {16384, 768}, OKL_AXIS(1), .lean = true}},
        {"prelu_grad", OKL_F16, {2, .shape = {16384, 256}, .lean = true}},
    };
    for (int i = 0; i < COUNT(calls); i++) ASSERT_OK(make_blank_call(dry, &calls[i]));
    make_products(dry);
    if (dry->target.matrix_units) make_one_query(dry);
    if (dry->target.tensor_maps) make_waves(dry);
}

/* Checks the kernels of those calls, and every `step`-th of the sorts' and workloads'. */
static void check_kernels(const okl_target *target, int step, check_fn *check) {
    okl_context *dry;
    int64_t large, count;
    ASSERT_OK(okl__open_dry(&dry, target));
    make_large_calls(dry);
    okl__noted(dry, &large);
    make_sorts(dry);
    for (int n = 0; n < workload_count; n++) {
        const errand e = prepare_errand(n);
        ASSERT_OK(run_errand(dry, &e));
        release_temps();
    }
    const okl_noted *kernels = okl__noted(dry, &count);
    ck_assert_int_ge(count, workload_count);
    for (int64_t i = 0; i < count; i++) {
        if (!full && i >= large && (i + target->ptx) % step) continue;
        doing("%s, %s loop", kernels[i].code->name, kernels[i].variant.loop->name);
        char *source = okl__noted_source(dry, &kernels[i]);
        check(&kernels[i], source, target->ptx);
        free(source);
    }
    okl_close(dry);
}

/* NVRTC */

static okl_nvrtc older;

/* A wgmma that waits for the one before is only a warning, and halves the speed. */
static unsigned compile_and_read_log(okl_nvrtc_program program, int count,
                                     const char *const *options) {
    const unsigned result = okl__nvrtcs->compile(program, count, options);
    size_t size = 0;
    older.log_size(program, &size);
    char *log = calloc(size + 1, 1);
    older.log(program, log);
    EXPECT(!strstr(log, "serialized"), "%s", log);
    free(log);
    return result;
}

static void compile_with_nvrtc(const okl_noted *kernel, const char *source, int arch) {
    (void)kernel;
    okl_blob image;
    if (EXPECT_OK(okl__nvrtc_compile(&older, arch, source, &image)))
        EXPECT(image.bytes, "no image");
    free(image.data);
}

static void check_nvrtc_12(int arch, int step) {
    const char *file = getenv("OPKILN_TEST_NVRTC_12");
    if (!file) SKIP("only under make test-compilers");
    setenv("OPKILN_NVRTC", file, 1);
    ck_assert_msg(real_nvrtc(arch), "%s", okl_last_error());
    older = *real_nvrtc(arch);
    older.compile = compile_and_read_log;
    ck_assert_int_eq(older.major, 12);
    const okl_target target = okl__cuda_target(arch);
    check_kernels(&target, step, compile_with_nvrtc);
}

/* clang-format off */
TEST(nvrtc_12_for_sm_50) { check_nvrtc_12(50, 8); }
TEST(nvrtc_12_for_sm_61) { check_nvrtc_12(61, 1); }
TEST(nvrtc_12_for_sm_70) { check_nvrtc_12(70, 8); }
TEST(nvrtc_12_for_sm_75) { check_nvrtc_12(75, 8); }
TEST(nvrtc_12_for_sm_80) { check_nvrtc_12(80, 8); }
TEST(nvrtc_12_for_sm_89) { check_nvrtc_12(89, 8); }
TEST(nvrtc_12_for_sm_90) { check_nvrtc_12(90, 4); }
/* clang-format on */

/* OpenCL */

/* clang's assembly for the source, for pclose. */
static FILE *assemble(const char *source, const char *options) {
    FILE *file = fopen("kernel.cl", "w");
    ck_assert(file && fputs(source, file) >= 0 && fclose(file) == 0);
    char command[256];
    snprintf(command, sizeof command, "$OPKILN_TEST_CLANG %s -w -cl-std=CL1.2 -S -o - kernel.cl",
             options);
    FILE *assembly = popen(command, "r");
    ck_assert_ptr_nonnull(assembly);
    return assembly;
}

static void compile_to_ptx(const okl_noted *kernel, const char *source, int arch) {
    (void)kernel, (void)arch;
    FILE *assembly = assemble(source, "-target nvptx64-nvidia-nvcl -O1");
    bool has_entry = false;
    for (char line[256]; fgets(line, sizeof line, assembly);)
        has_entry |= strstr(line, ".entry okl_kernel") != NULL;
    EXPECT(pclose(assembly) == 0 && has_entry, "it did not compile");
}

/* No other driver gets the OpenCL C that holds PTX, such as that for matrix units. */
TEST(clang_for_nvidias_opencl) {
    if (!getenv("OPKILN_TEST_CLANG")) SKIP("only under make test-compilers");
    ck_assert(chdir(scratch) == 0);
    okl_target h100 = {
        "opencl",    .units = 132, .max_group = 1024, .shared_bytes = 47 << 10, .param_bytes = 4096,
        .gpu = true, .fp64 = true};
    okl__set_ptx(&h100, 90);
    check_kernels(&h100, 4, compile_to_ptx);
}

static void compile_with_clang(const okl_noted *kernel, const char *source, int arch) {
    (void)arch;
    FILE *assembly = assemble(source, "-target amdgcn-amd-amdhsa -mcpu=gfx90a -O3 "
                                      "-cl-fp32-correctly-rounded-divide-sqrt");
    static const char field[] = ".amdhsa_private_segment_fixed_size";
    long bytes = -1;
    for (char line[256]; fgets(line, sizeof line, assembly);)
        if (strstr(line, field)) bytes = strtol(strstr(line, field) + strlen(field), NULL, 10);
    EXPECT(pclose(assembly) == 0 && bytes >= 0, "it did not compile");
    const bool per_element = kernel->variant.loop->family == &okl__map_family;
    EXPECT(!per_element || bytes <= 0, "each thread has %ld bytes of scratch memory", bytes);
}

TEST(clang_for_gfx90a) {
    if (!getenv("OPKILN_TEST_CLANG")) SKIP("only under make test-compilers");
    ck_assert(chdir(scratch) == 0);
    const okl_target mi200 = {
        "opencl",    .warp = 1,   .units = 104, .max_group = 256, .shared_bytes = 64 << 10,
        .gpu = true, .fp64 = true};
    check_kernels(&mi200, 1, compile_with_clang);
    /* And one variant after another, of one per-element op after another. */
    const okl_op *op;
    for (int n = 0, turn = 0; (op = okl_nth_op(n)); n += full ? 1 : 4) {
        const okl_form *form = &op->forms[n * 7 % op->form_count];
        if (form->code->nest) continue; /* the workloads have those */
        const okl_step *step = &form->code->steps[turn % form->code->step_count];
        if (step->family != OKL_FAMILY_MAP) continue;
        okl_job job = {form->code, step, op->out_count,
                       .tensor_count = op->out_count + op->in_count};
        okl__set_dtypes(&job, form->dtypes);
        okl_variant variants[OKL_MAX_VARIANTS];
        const int count = okl__list_variants(&mi200, &job, variants);
        const okl_noted kernel = {form->code, *step, .variant = variants[turn++ % count]};
        doing("%s %s, %s loop", op->name, okl_dtype_name(form->dtypes[0]),
              kernel.variant.loop->name);
        char *source = okl__source(&(okl_request){&mi200, &job, &kernel.variant});
        compile_with_clang(&kernel, source, 0);
        free(source);
    }
}
