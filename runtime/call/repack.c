/* Runs a step on copies of the inputs that its family would rather read in another order. */
#include "call.h"

#include "families/families.h"

enum { MOST_COPIES = 3 };

/* Room for `wanted`, which has its strides, and the values of `t` in it. */
static okl_status copy_into(okl_context *ctx, const okl_tensor *t, const okl_tensor *wanted,
                            okl_tensor *made) {
    int64_t count = 1;
    for (int d = 0; d < t->rank; d++) count = okl__max(count, wanted->strides[d] * t->shape[d]);
    OKL_TRY(okl_alloc(ctx, made, t->dtype, 1, &count));
    made->rank = t->rank;
    for (int d = 0; d < t->rank; d++)
        made->shape[d] = t->shape[d], made->strides[d] = wanted->strides[d];
    return okl__copy_aside(ctx, made, t, "repacking a factor");
}

/* Points the views of one tensor that kernels read in place at another. */
static okl_status replace(okl_context *ctx, okl_job *job, uint32_t views, const okl_tensor *copy) {
    for (int i = 0; views >> i; i++)
        if (okl__has(views, i)) OKL_TRY(okl__place(ctx, job, i, copy));
    if (job->code->prepare) job->code->prepare(&job->facts);
    return OKL_OK;
}

okl_status okl__run_repacked(okl_context *ctx, okl_job *job) {
    const okl_family *family = okl__families[job->step->family];
    okl_tensor copies[MOST_COPIES], wanted;
    okl_status status = OKL_OK;
    int count = 0;
    while (status == OKL_OK && count < MOST_COPIES) {
        const uint32_t views = family->repacks(&ctx->target, job, &wanted);
        if (!views) break;
        okl_tensor *copy = &copies[count++];
        *copy = (okl_tensor)OKL_EMPTY;
        status = copy_into(ctx, job->facts.placed[__builtin_ctz(views)], &wanted, copy);
        if (status == OKL_OK) status = replace(ctx, job, views, copy);
    }
    /* With no room for a copy, or no kernel, the input is read where it lies. */
    if (status == OKL_OK || status == OKL_ERROR_MEMORY || status == OKL_ERROR_NO_DEVICE)
        status = family->run(ctx, job);
    while (count) okl_free(&copies[--count]);
    return status;
}
