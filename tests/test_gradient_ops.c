/* The catalogue's gradients of norms, softmaxes, cross_entropy, embedding and matmul against their
 * references. OPKILN_TEST_OPS="softmax_grad" leaves the others out. */
#include "support/products.h"
#include "support/reference_gradients.h"
#include "support/reference_rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { DTYPES = OKL_F64 - OKL_F8E4M3 + 1 };

/* Without subnormals, a value on the way may be lost whole. */
static real slack_of(okl_dtype dtype, const index_answer *answer) {
    const bool flushes = dtype != OKL_F64 && !okl_stat(ctx, "subnormals");
    const real unit = ulp(compute_of(dtype), answer->size);
    return answer->ulps * fmaxl(unit, flushes ? FLT_MIN : 0);
}

static void judge(const gradient_problem *p, int output, okl_tensor got) {
    got = to_host(got);
    for (int64_t i = 0; i < count_of(&got); i++) {
        const index_answer *answer = &p->answers[output][i];
        const real value = value_at(&got, i), slack = slack_of(p->dtype, answer);
        if (!EXPECT(is_within_bound(p->dtype, value, answer->value.re, slack),
                    "element %" PRId64 " of %s: got %.17Lg, wanted %.17Lg within %.3Lg", i,
                    p->op->params[output], value, answer->value.re, slack))
            return;
    }
    expect_gaps_untouched(got);
}

/* The second call must give the same bits. */
static void try_layout(const gradient_problem *p, matrix_layout layout) {
    const okl_op *op = p->op;
    okl_tensor ins[OKL_MAX_TENSORS] = {OKL_EMPTY}, outs[2][OKL_MAX_TENSORS];
    for (int i = 0; i < op->in_count; i++) ins[i] = to_device(copy_laid_out(p->ins[i], layout));
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; i < op->out_count; i++)
            outs[turn][i] = to_device(laid_out(p->dtype, layout, ins[i].rank, ins[i].shape));
        if (!EXPECT_OK(okl_call(ctx, op, outs[turn], op->out_count, ins, op->in_count, p->scalars,
                                op->scalar_count, p->axes)))
            return;
    }
    for (int i = 0; i < op->out_count; i++)
        if (EXPECT_MEMORY(outs[1][i], outs[0][i])) judge(p, i, outs[0][i]);
}

/* Where kernels are compiled, each op and size has one dtype and one layout. On cpu small sizes
 * have every dtype and layout, and large ones every third dtype. */
SWEEP(match_references, gradient_reference_count *GRADIENT_SIZES *(sampling() ? 1 : DTYPES)) {
    const int op = item % gradient_reference_count, n = item / gradient_reference_count;
    const int size = n % (is_simulated() ? SMALL_SIZES : GRADIENT_SIZES), turn = n / GRADIENT_SIZES;
    const okl_dtype dtype = OKL_F8E4M3 + (op + n % GRADIENT_SIZES + turn) % DTYPES;
    const char *name = gradient_references[op].name, *chosen = getenv("OPKILN_TEST_OPS");
    if (chosen && !strstr(chosen, name)) SKIP("not in OPKILN_TEST_OPS");
    if (!supported(dtype)) SKIP("the device has no fp64");
    const bool is_small = size < SMALL_SIZES;
    if (!is_small && turn % 3 && !full) return;
    gradient_problem p = pose_gradient(name, dtype, size);
    solve_gradient(&p);
    const int usual = (op + n) % 2 ? BY_ROWS : (op + n) / 2 % LAYOUTS;
    for (matrix_layout layout = BY_ROWS; layout < LAYOUTS; layout++) {
        doing("%s %s, size %d, layout %d", name, okl_dtype_name(dtype), size, layout);
        if ((int)layout == usual || (is_small && !strcmp(device, "cpu"))) try_layout(&p, layout);
    }
    release_temps();
}

TEST(every_dtype_has_a_reference) {
    for (int i = 0; i < gradient_reference_count; i++) {
        const okl_op *op = okl_find_op(gradient_references[i].name);
        unsigned types = 0;
        for (int f = 0; f < op->form_count; f++) types |= ONLY(op->forms[f].dtypes[0]);
        EXPECT(types == FLOATS, "%s has other dtypes than its reference", op->name);
    }
}
