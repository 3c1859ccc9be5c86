/* Reducing kernels through NVRTC, over a fake driver, so that they are compiled with no GPU. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "spec.h"
#include "support/fake_cuda.h"
#include "support/tensors.h"

static const struct call {
    const char *op;
    okl_dtype dtype;
    int64_t shape[2];
    int axis, launches;
    bool cluster; /* on Hopper */
} calls[] = {
    {"softmax", OKL_BF16, {4096, 4096}, 1, 1, false},
    {"softmax", OKL_F32, {2048, 50257}, 1, 1, true},
    {"log_softmax", OKL_F64, {2, 1 << 22}, 1, 2, false},
    {"log_softmax", OKL_BF16, {8192, 128256}, 1, 1, true},
    {"softmax", OKL_F16, {4096, 50257}, 1, 1, true},
    {"logsumexp", OKL_F32, {2048, 50257}, 1, 1, false},
    {"softmax", OKL_F16, {2048, 8192}, 0, 1, true},
    {"argmax", OKL_F8E4M3, {2048, 50257}, 1, 1, false},
    {"sum", OKL_I8, {100000, 3}, 1, 1, false},
    {"prod", OKL_C128, {1 << 20, 5}, 0, 2, false},
    {"any", OKL_BOOL, {1, INT64_C(1) << 32}, 1, 2, false},
};

static void compile_for(int arch) {
    install_fake_cuda();
    fake.arch = arch;
    fake.free_bytes = SIZE_MAX / 2;
    okl_context *on;
    if (okl_open(&on, "cuda") == OKL_ERROR_NO_DEVICE) SKIP("NVRTC is not installed");
    on->memory = fake.free_bytes;
    on->target.units = 132;
    for (const struct call *c = calls; c < calls + COUNT(calls); c++) {
        doing("%s %s for sm_%d", c->op, okl_dtype_name(c->dtype), arch);
        okl_tensor x, out = OKL_EMPTY;
        ASSERT_OK(okl_alloc(on, &x, c->dtype, 2, c->shape));
        const int64_t before = okl_stat(on, "launches");
        EXPECT_OK(okl_call(on, okl_find_op(c->op), &out, 1, &x, 1, NULL, 0, OKL_AXIS(c->axis)));
        const int64_t launches = okl_stat(on, "launches") - before;
        EXPECT(arch < 90 || launches == c->launches, "%d launches", (int)launches);
        EXPECT((fake.config.attribute_count == 2) == (c->cluster && arch >= 90), "the cluster");
        okl_free(&x);
        okl_free(&out);
    }
    doing("an operand that is both walked and subscripted, for sm_%d", arch);
    okl_tensor x, out = OKL_EMPTY;
    ASSERT_OK(okl_alloc(on, &x, OKL_F32, OKL_SHAPE(1001)));
    EXPECT_OK(spec_variation(on, &out, x, OKL_AXIS(0)));
    doing("all pairs, for sm_%d", arch);
    okl_tensor fx = OKL_EMPTY, fy = OKL_EMPTY;
    const okl_tensor p = okl_reshape(x, OKL_SHAPE(1001, 1));
    EXPECT_OK(spec_pull(on, &fx, &fy, p, p, x, x, x, OKL_AXIS(1)));
    okl_close(on);
}

TEST(turing) {
    compile_for(75);
}

TEST(hopper) {
    compile_for(90);
}
