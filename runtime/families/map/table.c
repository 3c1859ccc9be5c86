/* A costly op of one narrow input runs once on every value that the input can have, and its
 * elements are then looked up. The op's own kernel fills the table, so the bits are the same. */
#include "planner.h"

#include "base/error.h"
#include "device/context.h"
#include "device/kernels.h"
#include "kernel/launch.h"

#include <stdlib.h>

enum {
    COST_PER_BYTE = 9,      /* below it, computing keeps up with memory */
    F16_COST_PER_BYTE = 14, /* usual f16 values lie far apart in a table, which slows it */
};

bool okl__suits_table(const okl_job *job, const okl_layout *layout) {
    const okl_part *map = &job->step->map;
    if (layout->axes[0].size < OKL_TABLE_FROM || job->tensor_count != 2) return false;
    if (map->slots != 0x3 || job->code->subscripted) return false;
    const int out = okl__size(job, 0), in = okl__size(job, 1);
    const int cost_per_byte = job->facts.dtypes[1] == OKL_F16 ? F16_COST_PER_BYTE : COST_PER_BYTE;
    return out <= 2 && in <= 2 && (int)map->cost >= cost_per_byte * (out + in);
}

static void plan_whole(const okl_target *target, const okl_job *job, okl_plan *plan) {
    okl_layout layout;
    okl__lay_out(job, &layout);
    okl__plan_map(target, job, &layout, plan);
}

/* Keeps `made` with the kernel, unless it failed to be filled or another thread was first. */
static okl_status keep(okl_context *ctx, okl_kernel *kernel, void **made, okl_status filled) {
    void *kept = NULL;
    if (filled == OKL_OK && atomic_compare_exchange_strong(&kernel->memo, &kept, *made))
        return OKL_OK;
    ctx->backend->release(ctx, *made);
    *made = kept;
    return filled;
}

/* Every value of the input in order, kept with the kernel that looks up. */
static okl_status find_values(okl_context *ctx, okl_kernel *lookup, okl_tensor *values) {
    values->data = atomic_load(&lookup->memo);
    if (values->data) return OKL_OK;
    uint8_t *host = malloc(values->bytes);
    if (!host) return OKL_FAIL(OKL_ERROR_MEMORY, "no host memory for a table");
    const size_t size = okl_dtype_size(values->dtype);
    for (size_t i = 0; i < values->bytes; i++) host[i] = (uint8_t)(i / size >> 8 * (i % size));
    okl_status status = ctx->backend->alloc(ctx, values->bytes, &values->data);
    if (status == OKL_OK)
        status = keep(ctx, lookup, &values->data,
                      ctx->backend->upload(ctx, values->data, 0, host, values->bytes));
    free(host);
    return status;
}

static okl_tensor list_of(okl_dtype dtype, int64_t count, okl_context *ctx) {
    return (okl_tensor){.bytes = (size_t)count * okl_dtype_size(dtype),
                        .context = ctx,
                        .dtype = dtype,
                        .rank = 1,
                        .shape = {count},
                        .strides = {1}};
}

/* A table is kept with the op's kernel. One that depends on scalars or metadata, or whose filling
 * is only being recorded in a graph, goes in `scratch` and serves one call. */
static okl_status find_table(okl_context *ctx, okl_target *target, const okl_job *job,
                             okl_kernel *lookup, okl_tensor *table, okl_tensor *scratch) {
    okl_tensor values = list_of(job->facts.dtypes[1], table->shape[0], ctx);
    OKL_TRY(find_values(ctx, lookup, &values));
    okl_job fill = *job;
    fill.facts.frame = values;
    fill.facts.placed[0] = table;
    fill.facts.placed[1] = &values;
    fill.addresses[0] = fill.addresses[1] = 0;
    okl_plan plan;
    plan_whole(target, &fill, &plan);
    okl_kernel *kernel;
    OKL_TRY(okl__find_kernel(ctx, target, &fill, &plan, &kernel));
    table->data = atomic_load(&kernel->memo);
    if (table->data) return OKL_OK;
    if (job->code->uniform_count || okl__capturing(ctx)) {
        OKL_TRY(okl_alloc(ctx, scratch, table->dtype, 1, table->shape));
        plan.launch.buffers[0] = table->data = scratch->data;
        return okl__launch(ctx, target, &fill, &plan);
    }
    OKL_TRY(ctx->backend->alloc(ctx, table->bytes, &table->data));
    plan.launch.buffers[0] = table->data;
    return keep(ctx, kernel, &table->data, okl__launch(ctx, target, &fill, &plan));
}

okl_job okl__lookup_job(const okl_job *job) {
    okl_job lookup = *job;
    okl__take_own_op(&lookup, &okl__map__lookup_op, OKL_U16);
    for (int i = 0; i < 3; i++) lookup.facts.dtypes[i] = okl__bits_type(okl__size(job, i % 2));
    return lookup;
}

static okl_status look_up(okl_context *ctx, okl_target *target, const okl_job *job) {
    okl_job lookup = okl__lookup_job(job);
    okl_tensor table = list_of(lookup.facts.dtypes[2], 1 << 8 * okl__size(job, 1), ctx);
    okl_tensor scratch = OKL_EMPTY;
    lookup.facts.placed[2] = &table;
    okl_plan plan;
    okl_kernel *kernel;
    plan_whole(target, &lookup, &plan);
    OKL_TRY(okl__find_kernel(ctx, target, &lookup, &plan, &kernel));
    /* The app's graph cannot hold the upload that a lookup's first use needs, so it computes
     * instead. */
    if (!atomic_load(&kernel->memo) && okl__app_captures(ctx)) {
        plan_whole(target, job, &plan);
        return okl__launch(ctx, target, job, &plan);
    }
    okl_status status = find_table(ctx, target, job, kernel, &table, &scratch);
    plan.launch.buffers[2] = table.data;
    if (status == OKL_OK) status = okl__launch(ctx, target, &lookup, &plan);
    okl_free(&scratch);
    return status;
}

okl_status okl__run_by_table(okl_context *ctx, const okl_job *job) {
    OKL_RETURN_FITTED(ctx, target, look_up(ctx, &target, job))
}
