/* The gradients of the factors of a matmul. With g for that of the product, they are g b^T and
 * a^T g, each summed along the batch axes on which its factor is broadcast. */
#include "call.h"

#include "families/families.h"

enum { LEFT = 1, RIGHT = 2, BOTH = LEFT | RIGHT };

/* One of those products. All three have one rank, and the depth is the last axis of both sides. */
typedef struct {
    okl_tensor out, sides[2];
} product;

static void begin_product(okl_job *job, okl_dtype sum, const uint8_t *dtypes, bool adds) {
    const okl_family *family = okl__families[OKL_FAMILY_PRODUCT];
    const okl_op *op = adds ? family->times_plus : family->times;
    const okl_form *form = op->forms;
    while (form->dtypes[0] != dtypes[0] || form->dtypes[1] != sum) form++;
    *job = (okl_job){form->code, form->code->steps, 1, .tensor_count = 1 + op->in_count};
    okl__set_dtypes(job, form->dtypes);
    job->facts.dtypes[1] = dtypes[1], job->facts.dtypes[2] = dtypes[2];
}

static okl_tensor transposed(const okl_tensor *t, int rank) {
    return okl_transpose(okl__in_rank(t, rank), -1, -2);
}

/* Makes batch axis `d` of a side part of its depth, if a view can. */
static bool fold(okl_tensor *t, int d) {
    const int last = t->rank - 1;
    if (t->shape[last] == 1) t->strides[last] = t->strides[d];
    if (t->shape[last] > 1 && t->strides[d] != t->strides[last] * t->shape[last]) return false;
    t->shape[last] *= t->shape[d];
    t->shape[d] = 1;
    return true;
}

/* Folds the axes that both sides can, in whichever order they allow, and returns the others. */
static uint32_t fold_together(product *p, uint32_t axes) {
    for (int d = p->out.rank; d-- > 0;) {
        okl_tensor sides[] = {p->sides[0], p->sides[1]};
        if (!okl__has(axes, d) || !fold(&sides[0], d) || !fold(&sides[1], d)) continue;
        p->sides[0] = sides[0], p->sides[1] = sides[1];
        axes &= ~(1U << d);
        d = p->out.rank;
    }
    return axes;
}

static bool fold_in_order(okl_tensor *t, uint32_t axes) {
    okl_tensor folded = *t;
    for (int d = t->rank; d-- > 0;)
        if (okl__has(axes, d) && !fold(&folded, d)) return false;
    *t = folded;
    return true;
}

/* A copy in which those axes go on from the depth. Its fastest axis of the last two is the side's.
 */
static okl_status copy_to_fold(okl_context *ctx, const okl_tensor *t, uint32_t axes,
                               okl_tensor *copy) {
    const int depth = t->rank - 1, own = t->rank - 2;
    const bool is_deep = okl__abs(t->strides[depth]) < okl__abs(t->strides[own]);
    OKL_TRY(okl_alloc(ctx, copy, t->dtype, t->rank, t->shape));
    int order[OKL_MAX_RANK], count = 0;
    if (!is_deep) order[count++] = own;
    order[count++] = depth;
    for (int d = own; d-- > 0;)
        if (okl__has(axes, d)) order[count++] = d;
    if (is_deep) order[count++] = own;
    for (int d = own; d-- > 0;)
        if (!okl__has(axes, d)) order[count++] = d;
    int64_t stride = 1;
    for (int n = 0; n < count; stride *= t->shape[order[n++]]) copy->strides[order[n]] = stride;
    return okl__copy_aside(ctx, copy, t, "folding batch axes into a product");
}

static okl_status launch(const okl_call_state *call, const product *p, const okl_tensor *addend) {
    const okl_tensor right = transposed(&p->sides[1], p->out.rank);
    const okl_tensor *const tensors[] = {&p->out, &p->sides[0], &right, addend};
    okl_job job;
    begin_product(&job, call->steps.gradient->product.dtype,
                  (uint8_t[]){p->out.dtype, p->sides[0].dtype, right.dtype}, addend);
    okl__set_row_major(&job.facts.frame, p->out.rank, p->out.shape);
    for (int i = 0; i < 3 + !!addend; i++) OKL_TRY(okl__place(call->ctx, &job, i, tensors[i]));
    return okl__run_step(call, &job);
}

/* Storing each batch's product could take far more memory than copying a side does. */
static okl_status multiply(const okl_call_state *call, product p, const okl_tensor *addend) {
    uint32_t axes = 0;
    for (int d = 0; d < p.out.rank - 2; d++)
        axes |= (uint32_t)(p.out.shape[d] == 1 && p.sides[0].shape[d] > 1) << d;
    axes = fold_together(&p, axes);
    okl_tensor copies[] = {OKL_EMPTY, OKL_EMPTY};
    okl_status status = OKL_OK;
    for (int side = 0; side < 2 && status == OKL_OK; side++) {
        if (fold_in_order(&p.sides[side], axes)) continue;
        status = copy_to_fold(call->ctx, &p.sides[side], axes, &copies[side]);
        p.sides[side] = copies[side];
        if (status == OKL_OK) fold_in_order(&p.sides[side], axes);
    }
    if (status == OKL_OK) status = launch(call, &p, addend);
    okl_free(&copies[0]), okl_free(&copies[1]);
    return status;
}

/* The sides of the matmul whose gradients an output gets, as bits. */
static int sides_of(const okl_gradient *gradient, int output) {
    const uint32_t *outputs = gradient->product.outputs;
    return okl__has(outputs[0], output) * LEFT | okl__has(outputs[1], output) * RIGHT;
}

static okl_status write_factor(const okl_call_state *call, int output, const okl_tensor *g) {
    const okl_gradient *gradient = call->steps.gradient;
    const okl_tensor *const *placed = call->job.facts.placed;
    const int a = gradient->product.a, b = gradient->product.b, rank = g->rank;
    const okl_tensor out = okl__in_rank(placed[output], rank);
    const product of_a = {out, {*g, okl__in_rank(placed[b], rank)}};
    product of_b = {out, {transposed(placed[a], rank), transposed(g, rank)}};
    const int sides = sides_of(gradient, output);
    if (sides != BOTH) return multiply(call, sides == LEFT ? of_a : of_b, NULL);
    of_b.out = (okl_tensor)OKL_EMPTY;
    OKL_TRY(okl_alloc(call->ctx, &of_b.out, gradient->product.dtype, rank, out.shape));
    okl_status status = multiply(call, of_b, NULL);
    if (status == OKL_OK) status = multiply(call, of_a, &of_b.out);
    okl_free(&of_b.out);
    return status;
}

static okl_dtype stored_type(const okl_form *form) {
    const int n = form->code->gradient->product.scratch - OKL_MAX_TENSORS;
    return form->dtypes[form->code->nest->scratch[n].dtype];
}

void okl__product_shape(const okl_call_state *call, okl_tensor *made) {
    okl__families[OKL_FAMILY_PRODUCT]->shape(&call->job, call->op->params, made);
}

/* A seed is read where it lies, unless another operand has made the frame larger than the product.
 */
static okl_status take_seed(const okl_call_state *call, okl_tensor *g, okl_tensor *own) {
    const okl_gradient *gradient = call->steps.gradient;
    const okl_tensor *seed = call->job.facts.placed[gradient->product.seed];
    okl_tensor made;
    okl__product_shape(call, &made);
    made = okl__in_rank(&made, seed->rank);
    *g = *seed;
    if (okl__has_shape(seed, made.rank, made.shape)) return OKL_OK;
    OKL_TRY(okl_alloc(call->ctx, own, stored_type(call->form), made.rank, made.shape));
    *g = *own;
    return okl__add_up(call, own, seed);
}

okl_status okl__write_whole(const okl_call_state *call, const okl_tensor *stored) {
    const okl_gradient *gradient = call->steps.gradient;
    const bool has_terms = okl__has_elements(&call->job.facts.frame);
    okl_tensor g = stored ? *stored : (okl_tensor)OKL_EMPTY, own = OKL_EMPTY;
    okl_status status = has_terms && gradient->product.seed ? take_seed(call, &g, &own) : OKL_OK;
    for (int i = 0; i < call->op->out_count && status == OKL_OK; i++) {
        if (!call->extents[i].count) continue;
        if (okl__has(gradient->cleared, i) || (sides_of(gradient, i) && !has_terms))
            status = okl__clear(call, call->job.facts.placed[i]);
        else if (sides_of(gradient, i))
            status = write_factor(call, i, &g);
    }
    okl_free(&own);
    return status;
}

static okl_status list_product(okl_context *dry, okl_dtype sum, const uint8_t *dtypes, bool adds) {
    static const okl_tensor point = {.rank = 0};
    okl_job job;
    begin_product(&job, sum, dtypes, adds);
    for (int i = 0; i < job.tensor_count; i++) job.facts.placed[i] = &point;
    return okl__families[OKL_FAMILY_PRODUCT]->list(dry, &job);
}

static okl_status list_factor(okl_context *dry, const okl_gradient *gradient, const uint8_t *dtypes,
                              int output, uint8_t g) {
    const int a = gradient->product.a, b = gradient->product.b;
    const uint8_t sum = gradient->product.dtype, out = dtypes[output];
    const int sides = sides_of(gradient, output);
    if (sides & LEFT)
        OKL_TRY(list_product(dry, sum, (uint8_t[]){out, g, dtypes[b]}, sides == BOTH));
    if (sides & RIGHT)
        OKL_TRY(
            list_product(dry, sum, (uint8_t[]){sides == BOTH ? sum : out, dtypes[a], g}, false));
    return OKL_OK;
}

okl_status okl__list_whole(okl_context *dry, const okl_op *op, const okl_form *form,
                           const uint8_t *dtypes) {
    const okl_gradient *gradient = form->code->gradient;
    const int seed = gradient->product.seed;
    for (int i = 0; i < op->out_count; i++) {
        if (!okl__has(gradient->cleared, i) && !sides_of(gradient, i)) continue;
        OKL_TRY(okl__list_total(dry, dtypes[i], okl__compute_type(dtypes[i])));
        if (!sides_of(gradient, i)) continue;
        OKL_TRY(list_factor(dry, gradient, dtypes, i, stored_type(form)));
        if (seed) OKL_TRY(list_factor(dry, gradient, dtypes, i, dtypes[seed]));
    }
    return seed ? okl__list_total(dry, stored_type(form), dtypes[seed]) : OKL_OK;
}
