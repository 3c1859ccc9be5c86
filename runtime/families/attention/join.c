/* Rows whose keys are shared out among groups. */
#include "base/error.h"
#include "device/context.h"
#include "kernels.h"

enum { MOST_SCRATCH = 4000000 };

static int64_t part_values(const okl_attending *p) {
    return p->bundles * p->rows * (p->n.width + 2);
}

int64_t okl__most_splits(const okl_attending *p) {
    return okl__max(MOST_SCRATCH / (int64_t)okl_dtype_size(p->code->type) / part_values(p), 1);
}

static void plan_join(const okl_target *target, const okl_attending *p, int64_t splits,
                      okl_plan *plan) {
    const okl_variant variant = {&okl__attention_join, OKL_WIDE, 1, 1,
                                 .group = okl__usual_group(target)};
    const okl_parts_args args = {okl__begin_attention(target, p, &variant, plan), splits,
                                 okl__max(p->n.width, 1), p->rows};
    plan->launch.buffers[plan->launch.buffer_count++] = NULL;
    plan->launch.shared_bytes = 16;
    plan->launch.groups =
        (uint32_t)okl__ceil_div(p->bundles * p->rows * args.columns, variant.group);
    okl__pack_parts(plan, &args);
}

okl_status okl__launch_split(okl_context *ctx, okl_target *target, const okl_attending *p,
                             okl_plan *plan, int64_t splits) {
    if (splits == 1) return okl__launch(ctx, target, p->job, plan);
    okl_plan join;
    okl_tensor parts = OKL_EMPTY;
    plan_join(target, p, splits, &join);
    OKL_TRY(okl_alloc(ctx, &parts, p->code->type, OKL_SHAPE(splits * part_values(p))));
    plan->launch.buffers[plan->launch.buffer_count - 1] = parts.data;
    join.launch.buffers[join.launch.buffer_count - 1] = parts.data;
    okl_status status = okl__launch(ctx, target, p->job, plan);
    if (status == OKL_OK) status = okl__launch(ctx, target, p->job, &join);
    okl_free(&parts);
    return status;
}
