/* The family of steps that hold reducers. Their rows may be empty. */
#include "rows.h"
#include "device/context.h"
#include "kernel/launch.h"

enum { MOST_USUAL_ELEMENTS = 1 << 30 };

/* The job's twin reads long rows once less. */
static okl_status run_joined(okl_context *ctx, okl_target *target, const okl_job *job,
                             const okl_rows *rows, okl_row_shape shape) {
    okl_job twin = *job;
    twin.code = job->step->joined;
    twin.step = twin.code->steps;
    if (twin.code->prepare) twin.code->prepare(&twin.facts); /* it has no conditions */
    const bool joins = okl__shape_joined_rows(target, &twin, rows, &shape);
    return okl__run_rows(ctx, target, joins ? &twin : job, rows, shape);
}

static okl_status run_fitted(okl_context *ctx, okl_target *target, const okl_job *job,
                             const okl_rows *rows) {
    const okl_row_shape shape = okl__shape_rows(target, job, rows);
    const bool joins = job->step->joined && shape.mode != OKL_HELD && !rows->tiled;
    const okl_status status = (joins ? run_joined : okl__run_rows)(ctx, target, job, rows, shape);
    return status == OKL_ERROR_NO_DEVICE ? okl__run_general_rows(ctx, target, job, rows) : status;
}

okl_status okl__device_rows(okl_context *ctx, const okl_job *job) {
    okl_rows rows;
    okl__find_rows(job, &rows);
    if (!rows.count) return okl__sum_partials(ctx, job, &rows, &(okl_partials){0});
    OKL_RETURN_FITTED(ctx, target, run_fitted(ctx, &target, job, &rows))
}

static void list_rows(int64_t length, okl_sample_fn *take, void *sampler) {
    static const int64_t counts[] = {1, 64, 1024, 1 << 16, 0};
    for (const int64_t *count = counts; *count && *count * length <= MOST_USUAL_ELEMENTS; count++) {
        take(sampler, (okl_sample_call){2, {*count, length}, OKL_AXIS(1), .lean = true});
        take(sampler, (okl_sample_call){2, {*count, length}, OKL_AXIS(1), .lean = false});
    }
}

static void list_usual(const okl_step *step, okl_sample_fn *take, void *sampler) {
    (void)step;
    for (int64_t length = 2; length <= 1 << 24; length *= 2) {
        const int between = length < 64 ? 1 : 4; /* up to the next power of two */
        for (int i = 0; i < between; i++) list_rows(length + i * length / between, take, sampler);
        for (int64_t columns = 1024; length >= 16 && columns <= 1 << 16; columns *= 64)
            if (columns * length <= MOST_USUAL_ELEMENTS)
                take(sampler, (okl_sample_call){2, {length, columns}, OKL_AXIS(0), .lean = true});
    }
    list_rows(50257, take, sampler);
    list_rows(1000001, take, sampler);
}

const okl_family okl__rows_family = {okl__device_rows,
                                     okl__cpu_rows,
                                     okl__list_general_rows,
                                     list_usual,
                                     .has_role = okl__has_row_role,
                                     .total = &okl__rows__total_op,
                                     .spell = okl__spell_for_rows};
