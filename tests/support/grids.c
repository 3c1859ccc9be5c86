#include <opkiln/opkiln.h>

#include "grids.h"

#include "device/context.h"

okl_context *open_as_gpu(void) {
    okl_context *own = NULL;
    if (!EXPECT_OK(okl_open(&own, device))) return NULL;
    own->target.gpu = own->target.dialect != NULL;
    own->target.units = own->target.dialect ? 0 : own->target.units;
    return own;
}

void draw_grid(int64_t *shape, int order, uint64_t *seed) {
    static const int64_t lengths[] = {1, 3, 7, 8, 16, 24, 32, 33, 208, 400};
    const int fastest = (const int[]){2, 0, 1}[order];
    for (int d = 0; d < 3; d++)
        shape[d] = d == fastest ? lengths[random_in(seed, 0, is_simulated() ? 6 : 9)]
                                : random_in(seed, 1, is_simulated() ? 5 : 19);
}

okl_tensor new_grid(okl_dtype dtype, const int64_t *shape, int order, uint64_t *seed) {
    static const int64_t orders[][3] = {{0, 1, 2}, {1, 2, 0}, {0, 2, 1}};
    const int64_t skipped = random_in(seed, 0, 7) == 0;
    int64_t strides[3], count = 1;
    for (int n = 2; n >= 0; n--)
        strides[orders[order][n]] = count, count *= shape[orders[order][n]];
    const okl_tensor memory = blank(dtype, OKL_SHAPE(count + skipped));
    for (int64_t i = 0; i < count + skipped; i++) set_value(&memory, i, random_in(seed, -1, 2));
    const okl_tensor t = okl_strided(memory, 3, shape, strides, skipped);
    return random_in(seed, 0, 7) ? t : okl_flip(t, OKL_AXIS(random_in(seed, 0, 2)));
}

bool grid_holds(const okl_tensor *t, int64_t c, int64_t i, int64_t j) {
    return c >= 0 && c < t->shape[0] && i >= 0 && i < t->shape[1] && j >= 0 && j < t->shape[2];
}

real grid_at(const okl_tensor *t, int64_t c, int64_t i, int64_t j) {
    return grid_holds(t, c, i, j) ? value_at(t, (c * t->shape[1] + i) * t->shape[2] + j) : 0;
}
