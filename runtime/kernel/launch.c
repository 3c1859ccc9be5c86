#include "launch.h"

#include "base/error.h"
#include "device/context.h"
#include "device/kernels.h"
#include "device/recording.h"
#include "device/trace.h"

static uint64_t mix(uint64_t hash, uint64_t value) {
    return ((hash ^ hash >> 32) + value) * UINT64_C(0x9E3779B97F4A7C15);
}

okl_status okl__find_kernel(okl_context *ctx, okl_target *target, const okl_job *job,
                            const okl_plan *plan, okl_kernel **kernel) {
    const okl_variant *v = &plan->variant;
    const uint64_t usual = v->flags | (uint64_t)v->vector << 8 | (uint64_t)v->items << 16 |
                           (uint64_t)v->resident << 24 | (uint64_t)v->group << 32 |
                           (uint64_t)v->by_value << 48 | (uint64_t)job->step_number << 49;
    /* Two ops may have one hash, but their names are in their sources, which the disk cache goes
     * by. */
    uint64_t rest =
        mix(mix((uintptr_t)v->loop, (uintptr_t)job->code->name), (uint64_t)job->tensor_count);
    for (int i = 0; i < job->code->dtype_count; i++) rest = mix(rest, job->facts.dtypes[i]);
    for (int i = 0; i < v->loop->option_count; i++) rest = mix(rest, (uint64_t)v->options[i]);
    for (int i = 0; job->step->window && i < OKL_TUNED_SITES; i++)
        rest = mix(rest, (uint64_t)v->sites[i]);
    const okl_kernel_key key = {{job->code->hash, usual, rest}};
    const okl_request r = {target, job, v};
    OKL_TRY(okl__kernel(ctx, key, okl__source, &r, kernel));
    return ctx->backend->fit ? ctx->backend->fit(ctx, *kernel, &plan->launch, target) : OKL_OK;
}

static okl_status launch(okl_context *ctx, okl_kernel *kernel, const okl_launch *run) {
    atomic_fetch_add_explicit(&ctx->launches, 1, memory_order_relaxed);
    return ctx->backend->launch(ctx, kernel, run);
}

static __attribute__((noinline)) okl_status launch_watched(okl_context *ctx, okl_kernel *kernel,
                                                           const okl_plan *plan) {
    okl_status status;
    OKL_IN_SPAN(status, ctx, OKL_SPAN_KERNEL, plan->variant.loop->name, 0,
                (okl__keeps(ctx) ? okl__keep_launch : launch)(ctx, kernel, &plan->launch));
    return status;
}

okl_status okl__launch(okl_context *ctx, okl_target *target, const okl_job *job,
                       const okl_plan *plan) {
    okl_kernel *kernel;
    OKL_TRY(okl__find_kernel(ctx, target, job, plan, &kernel));
    return ctx->watched ? launch_watched(ctx, kernel, plan) : launch(ctx, kernel, &plan->launch);
}
