#include "sample.h"

#include "base/error.h"
#include "call/steps.h"

#include <string.h>

okl_status okl__alloc_described(okl_context *ctx, okl_tensor *t, bool transposed) {
    okl_tensor wanted = *t;
    *t = (okl_tensor)OKL_EMPTY;
    if (!transposed || wanted.rank < 2)
        return okl_alloc(ctx, t, wanted.dtype, wanted.rank, wanted.shape);
    int64_t *const last = wanted.shape + wanted.rank - 1;
    const int64_t columns = last[0];
    last[0] = last[-1], last[-1] = columns;
    OKL_TRY(okl_alloc(ctx, t, wanted.dtype, wanted.rank, wanted.shape));
    *t = okl_transpose(*t, -2, -1);
    return OKL_OK;
}

/* Keeps the last `rank` axes, or repeats the first until there are as many. */
static void set_rank(okl_tensor *t, int rank) {
    const okl_tensor was = *t;
    t->rank = rank;
    for (int d = 0; d < rank; d++) {
        const int from = was.rank - rank + d;
        t->shape[d] = was.rank ? was.shape[from < 0 ? 0 : from] : 1;
    }
}

static void describe(const okl_op *op, const okl_code *code, const okl_step *step,
                     const okl_sample *sample, int i, okl_tensor *t) {
    t->rank = sample->rank;
    memcpy(t->shape, sample->shape, sizeof t->shape);
    if (step->family == OKL_FAMILY_PRODUCT) {
        const int64_t *const mkn = sample->shape + --t->rank - 2;
        t->shape[t->rank - 2] = mkn[i == step->product.b && i != step->product.a];
        t->shape[t->rank - 1] = mkn[i == step->product.a ? 1 : 2];
        if (i == step->product.a || i == step->product.b) return;
    }
    if (okl__has(code->subscripted, i))
        set_rank(t, code->ranks[i]);
    else if (sample->lean && i > op->out_count && t->rank)
        set_rank(t, 1);
}

okl_status okl__make_sample(okl_context *ctx, const okl_op *op, const okl_form *form,
                            const okl_sample *sample, okl_tensor tensors[OKL_MAX_TENSORS]) {
    memset(tensors, 0, OKL_MAX_TENSORS * sizeof *tensors);
    okl_steps steps;
    okl__find_steps(op, form, &steps);
    const okl_step *step = okl__last_step(&steps);
    if (step->family == OKL_FAMILY_PRODUCT && sample->rank < 3)
        return OKL_FAIL(OKL_ERROR_SHAPE, "%s: a product's shape is M, K, N, after any batch axes",
                        op->name);
    for (int i = 0; i < op->out_count + op->in_count; i++) {
        tensors[i].dtype = form->dtypes[i];
        if (i < op->out_count && op->takes_axes) continue;
        describe(op, form->code, step, sample, i, &tensors[i]);
        OKL_TRY(okl__alloc_described(ctx, &tensors[i], okl__has(sample->transposed, i)));
    }
    return OKL_OK;
}
