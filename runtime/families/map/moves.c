/* The copies that the runtime makes for itself. */
#include "base/error.h"
#include "device/context.h"
#include "planner.h"

okl_status okl__make_move(okl_context *ctx, const okl_tensor *to, const okl_tensor *from,
                          okl_job *job) {
    const okl_dtype bits = okl__bits_type(okl_dtype_size(to->dtype));
    okl__take_own_op(job, &okl__map__move_op, bits);
    okl__set_row_major(&job->facts.frame, to->rank, to->shape);
    for (int i = 0; i < 2; i++) {
        job->facts.given[i] = i ? from : to;
        job->facts.dtypes[i] = bits;
        OKL_TRY(okl__place(ctx, job, i, job->facts.given[i]));
    }
    return OKL_OK;
}

okl_status okl__move(okl_context *ctx, const okl_tensor *to, const okl_tensor *from) {
    okl_tensor ends[2] = {*to, *from};
    for (int d = 0; d < to->rank; d++)
        if (to->strides[d] == 0) ends[0].shape[d] = ends[1].shape[d] = 1;
    okl_job job;
    OKL_TRY(okl__make_move(ctx, &ends[0], &ends[1], &job));
    const bool on_device = to->context && ctx->target.dialect;
    return (on_device ? okl__map_family.run : okl__map_family.run_on_cpu)(ctx, &job);
}
