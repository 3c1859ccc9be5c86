/* Launches put.j2. */
#include "planner.h"

#include "base/error.h"

bool okl__can_put(const okl_target *target, const okl_scatter *s) {
    return s->job->step->write == OKL_WRITE_SET &&
           (s->entry_count == 1 || okl__size(s->job, 0) <= target->whole_bytes);
}

okl_status okl__put(okl_context *ctx, okl_target *target, const okl_scatter *s) {
    okl_variant variant = okl__scalar_variant(target, s, &okl__scatter_put, s->frame.rank, 4);
    okl__take_vectors(s, &s->frame, true, 2, &variant);
    okl_plan plan;
    okl__begin_plan(target, s->job, &s->frame, &variant, &plan);
    okl_scatter_axis axes[OKL_MAX_RANK];
    okl_put_args args = {.vectors = okl__ceil_div(s->writes, variant.vector),
                         .writes = s->writes,
                         .axes = axes,
                         .axes_count = okl__list_axes(&s->frame, &variant, variant.vector, axes)};
    const int64_t tile = (int64_t)variant.group * variant.items;
    for (; args.first < args.vectors; args.first += OKL_MOST_GROUPS * tile) {
        const int64_t groups = okl__ceil_div(args.vectors - args.first, tile);
        plan.launch.groups = (uint32_t)okl__min(groups, OKL_MOST_GROUPS);
        okl__pack_put(&plan, &args);
        OKL_TRY(okl__launch(ctx, target, s->job, &plan));
    }
    return OKL_OK;
}
