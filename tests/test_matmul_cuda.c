/* Which kernel each NVIDIA generation gets for a product. Over the fake driver they are compiled
 * and launched, but not run. */
#include <opkiln/opkiln.h>

#include "backends/cuda/nvrtc.h"
#include "support/fake_cuda.h"
#include "support/products.h"

/* A kernel is known by the threads in its groups, and by its tensor maps. */
static const struct {
    int arch;
    trial product;
    unsigned threads;
    int maps;
} choices[] = {
    {90, {.dtype = OKL_BF16, 128, 64, 128, BY_ROWS, BY_ROWS}, 384, 2},
    {90, {.dtype = OKL_F16, 33, 65, 17, PADDED_COLUMNS, PADDED_COLUMNS}, 256, 2},
    {90, {.dtype = OKL_BF16, 33, 65, 17, BY_ROWS, BY_ROWS}, 128, 0},
    {90, {SMALL_GPU, OKL_F8E4M3, 500, 184, 500, BY_ROWS, BY_COLUMNS, BY_ROWS}, 512, 0},
    {90, {SMALL_GPU, OKL_F8E5M2, 500, 176, 500, BY_ROWS, BY_COLUMNS, BY_ROWS}, 512, 0},
    {90, {.dtype = OKL_F64, 64, 64, 64, BY_ROWS, BY_COLUMNS}, 128, 0},
    {90, {.dtype = OKL_BF16, 1, 512, 512, BY_ROWS, BY_ROWS}, 256, 0},
    {90, {.dtype = OKL_C64, 1, 100000, 1, BY_ROWS, BY_ROWS}, 256, 0},
    {80, {.dtype = OKL_F16, 64, 64, 64, BY_COLUMNS, BY_ROWS}, 128, 0},
    {80, {.dtype = OKL_F64, 64, 64, 64, SCATTERED, BY_ROWS}, 128, 0},
    {100, {.dtype = OKL_BF16, 128, 64, 128, BY_ROWS, BY_ROWS}, 128, 0},
    {75, {.dtype = OKL_F16, 64, 64, 64, BY_ROWS, BY_ROWS}, 64, 0},
    {75, {.dtype = OKL_I8, 2, 2, 2, BY_ROWS, BY_ROWS}, 256, 0},
};

static okl_tensor on_device(okl_context *on, okl_dtype dtype, matrix_layout layout, int64_t rows,
                            int64_t columns) {
    const okl_tensor t = laid_out(dtype, layout, OKL_SHAPE(rows, columns));
    const okl_tensor memory = unfilled(on, dtype, OKL_SHAPE((int64_t)t.bytes / size_of(dtype)));
    return okl_strided(memory, t.rank, t.shape, t.strides, t.offset);
}

TEST(each_generation_gets_its_kernels) {
    if (!real_nvrtc(90)) SKIP("NVRTC is not installed");
    for (int i = 0; i < COUNT(choices); i++) {
        const trial t = choices[i].product;
        okl_context *on;
        doing("choice %d", i);
        install_fake_cuda();
        fake.arch = choices[i].arch;
        fake.free_bytes = 1 << 26;
        if (t.as == SMALL_GPU) fake.most_shared = 227 << 10; /* for the largest tiles */
        ASSERT_OK(okl_open(&on, "cuda"));
        if (t.as == SMALL_GPU) on->target.units = 4;
        okl_tensor out = on_device(on, t.dtype, BY_ROWS, t.m, t.n);
        const okl_tensor a = on_device(on, t.dtype, t.a, t.m, t.k);
        const okl_tensor b = on_device(on, t.dtype, t.b, t.k, t.n);
        const int64_t operands = okl_stat(on, "peak_bytes");
        EXPECT_OK(okl_matmul(on, &out, a, b));
        EXPECT(fake.config.block[0] == choices[i].threads && fake.maps == choices[i].maps,
               "%u threads, %d maps", fake.config.block[0], fake.maps);
        EXPECT(okl_stat(on, "launches") == (t.k < 1000 ? 1 : 2), "only a deep product is sliced");
        EXPECT(okl_stat(on, "peak_bytes") <= operands + operands / 100, "too much scratch");
        okl_close(on);
    }
    release_temps();
}
