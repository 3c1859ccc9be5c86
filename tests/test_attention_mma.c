/* How attention on mma.sync is cut up on each NVIDIA generation. Over the fake driver its kernels
 * are compiled and launched, but not run; the suite `attention` runs them. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "support/fake_cuda.h"
#include "support/products.h"

/* A GPU has 132 multiprocessors here, and four heads share their keys. The last three numbers are
 * those of the last launch. */
static const struct {
    int arch, kib, most_cluster;
    int64_t bundles, queries, keys, size;
    int launches;
    unsigned groups, threads, cluster;
} choices[] = {
    {90, 227, 8, 8, 1, 1024, 128, 1, 64, 128, 8},    /* a token is one launch, */
    {90, 227, 2, 8, 1, 1024, 128, 1, 16, 128, 2},    /* also on a slice of a GPU */
    {90, 227, 8, 8, 1, 32768, 128, 2, 16, 256, 0},   /* clusters would not fill the device */
    {90, 227, 8, 144, 1, 4096, 128, 1, 576, 128, 4}, /* whole tiles would load it unevenly */
    {90, 227, 8, 2048, 1, 100, 64, 1, 2048, 32, 0},  /* a warp each */
    {80, 163, 0, 64, 128, 512, 128, 1, 256, 128, 0},
    {86, 99, 0, 64, 128, 512, 256, 1, 512, 128, 0},
    {89, 99, 0, 3, 1, 4096, 64, 2, 3, 256, 0},
    {120, 99, 8, 200, 16, 512, 256, 1, 200, 128, 0}, /* no room for a cluster's inbox */
};

TEST(each_generation_gets_its_tiling) {
    if (!real_nvrtc(120)) SKIP("no NVRTC that knows sm_120 is installed");
    for (int i = 0; i < COUNT(choices); i++) {
        okl_context *on;
        doing("choice %d", i);
        install_fake_cuda();
        fake.arch = choices[i].arch;
        fake.most_shared = choices[i].kib << 10;
        fake.max_cluster = choices[i].most_cluster;
        fake.free_bytes = 1 << 29;
        ASSERT_OK(okl_open(&on, "cuda"));
        on->target.units = 132;
        const int64_t bundles = choices[i].bundles, size = choices[i].size;
        const okl_dtype dtype = i % 2 ? OKL_F16 : OKL_BF16;
        okl_tensor q = unfilled(on, dtype, OKL_SHAPE(bundles, 4, choices[i].queries, size));
        okl_tensor k = unfilled(on, dtype, OKL_SHAPE(bundles, 1, choices[i].keys, size));
        okl_tensor out = OKL_EMPTY;
        EXPECT_OK(okl_attention(on, &out, q, k, k, 1, true));
        const unsigned cluster = fake.config.attribute_count > 1 ? fake.attributes[1].value[0] : 0;
        EXPECT(fake.launches == choices[i].launches && fake.config.grid[0] == choices[i].groups &&
                   fake.config.block[0] == choices[i].threads && cluster == choices[i].cluster,
               "%d launches, then %u groups of %u threads in clusters of %u", fake.launches,
               fake.config.grid[0], fake.config.block[0], cluster);
        okl_close(on);
    }
    release_temps();
}
