#include "families.h"

#include "device/context.h"

extern const okl_family okl__map_family, okl__rows_family, okl__product_family;

const okl_family *const okl__families[] = {
    [OKL_FAMILY_MAP] = &okl__map_family,
    [OKL_FAMILY_ROWS] = &okl__rows_family,
    [OKL_FAMILY_PRODUCT] = &okl__product_family,
};

okl_status okl__run(okl_context *ctx, const okl_job *job) {
    const okl_family *family = okl__families[job->step->family];
    if (ctx->target.dialect) return family->run(ctx, job);
    atomic_fetch_add_explicit(&ctx->launches, 1, memory_order_relaxed);
    return family->run_on_cpu(ctx, job);
}
