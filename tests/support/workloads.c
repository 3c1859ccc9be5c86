#include "workloads.h"

#include "base/error.h"
#include "device/context.h"
#include "forms.h"
#include "reference_gradients.h"

#include <string.h>

enum { DOWN = OKL_AXIS(0), ALONG = OKL_AXIS(1) };

const workload workloads[] = {
    {"add", OKL_F32, 37, 0, 61, .flags = FRESH | ESSENTIAL},
    {"sub", OKL_I16, 9, 0, 70, SCATTERED, PADDED_ROWS, SCATTERED, .flags = ON_HOST | ESSENTIAL},
    {"sum", OKL_F32, 1, 0, 140000, .axes = ALONG, .flags = FRESH | ESSENTIAL},
    {"neg", OKL_I32, 5, 0, 33, .flags = OVERLAPPED},
    {"embedding", OKL_BF16, 19, 4, 40, .flags = 0},
    {"concat", OKL_F16, 7, 5, 13, BY_ROWS, SCATTERED, .flags = FRESH | ESSENTIAL},
    {"concat", OKL_U8, 7, 3, 13, BY_COLUMNS, BY_ROWS, SCATTERED, .flags = ON_HOST},
    {"matmul", OKL_F32, 1, 40000, 2, BY_ROWS, BY_COLUMNS, .flags = FRESH},
    {"matmul", OKL_BF16, 40, 24, 72, .flags = 0},
    {"gelu", OKL_F8E4M3, 1024, 0, 1024, .flags = INEXACT | LARGE | ESSENTIAL},
    {"elu", OKL_F16, 1024, 0, 1024, .flags = INEXACT | LARGE | FRESH},
    {"softmax", OKL_F32, 300, 0, 512, .axes = DOWN, .flags = INEXACT | LARGE},
    {"csr_matvec", OKL_I32, 0, .flags = ON_HOST | WITH_I32 | ESSENTIAL},
    {"index_add", OKL_BF16, 0, .flags = INEXACT | ESSENTIAL},
    {"layer_norm_grad", OKL_F32, 2, .flags = INEXACT | FRESH},
    {"matmul_grad", OKL_BF16, 0, .a = PADDED_ROWS, .b = BY_COLUMNS, .flags = INEXACT | ON_HOST},
    {"embedding_grad", OKL_F16, 0, .b = PADDED_ROWS, .flags = INEXACT},
    {"attention_grad", OKL_F32, 3, .flags = INEXACT | FRESH},

    {"copy", OKL_U8, 3, 0, 700, PADDED_ROWS, .flags = 0},
    {"mul", OKL_F16, 24, 0, 64, PADDED_ROWS, .flags = 0},
    {"copy", OKL_F32, 96, 0, 64, BY_COLUMNS, .flags = ESSENTIAL},
    {"add", OKL_I8, 131, 0, 77, BY_COLUMNS, BY_ROWS, .flags = 0},
    {"copy", OKL_C64, 2101, 0, 2, BY_COLUMNS, .flags = 0},
    {"legendre_p", OKL_F32, 5, 0, 101, SCATTERED, .flags = INEXACT},
    {"concat", OKL_F32, 5, 4, 64, .flags = 0},
    {"sum", OKL_I8, 301, 0, 3, .axes = ALONG, .flags = ESSENTIAL},
    {"softmax", OKL_BF16, 5, 0, 1003, .axes = ALONG, .flags = INEXACT | ESSENTIAL},
    {"softmax", OKL_F32, 70, 0, 48, .axes = DOWN, .flags = INEXACT | ESSENTIAL},
    {"layer_norm", OKL_F16, 2, 0, 2048, .axes = ALONG, .flags = INEXACT},
    {"argmax", OKL_F32, 17, 0, 4100, .axes = ALONG},
    {"argmin", OKL_I16, 3000, 0, 8, .axes = DOWN},
    {"log_softmax", OKL_F32, 1, 0, 40001, .axes = ALONG, .flags = INEXACT},
    {"dot", OKL_F64, 9, 0, 50, SCATTERED, BY_COLUMNS, .axes = DOWN | ALONG},
    {"cumsum", OKL_F32, 1, 0, 40001, .axes = ALONG, .flags = ESSENTIAL},
    {"cumsum", OKL_I8, 35, 0, 50, .axes = ALONG, .flags = FRESH},
    {"logcumsumexp", OKL_BF16, 90, 0, 24, .axes = DOWN, .flags = INEXACT},
    {"linear_scan", OKL_I32, 3, 0, 600, BY_ROWS, PADDED_ROWS, .axes = ALONG},
    {"sum", OKL_F32, 0, 0, 3, .axes = DOWN, .flags = ON_HOST},
    {"matmul", OKL_F32, 2, 0, 2, .flags = ON_HOST},
    {"matmul", OKL_I8, 3, 5, 7, BY_ROWS, BY_COLUMNS, .flags = 0},
    {"matmul_bias", OKL_F16, 3, 100, 136, .flags = 0},
    {"matmul", OKL_C64, 31, 17, 33, BY_COLUMNS, SCATTERED, SCATTERED, .flags = 0},
    {"matmul", OKL_I32, 60, 9, 124, .flags = 0},
    {"matmul", OKL_F32, 124, 20, 380, .out = PADDED_ROWS},
    {"depthwise_conv2d", OKL_BF16, 1, .flags = INEXACT | ESSENTIAL},
    {"depthwise_conv2d", OKL_F16, 4, .flags = INEXACT | LARGE},
    {"max_pool2d", OKL_F32, 0, .flags = FRESH},
    {"resize_bilinear", OKL_F32, 0, .flags = INEXACT},
    {"take_along", OKL_U8, 0, .flags = WITH_I32},
    {"csr_matvec", OKL_BF16, 4, .flags = INEXACT | LARGE},
    {"csr_matmul", OKL_I64, 0, .flags = FRESH},
    {"index_put", OKL_C64, 0, .flags = WITH_I32},
    {"index_add", OKL_I16, 1, .flags = 0},
    {"index_add", OKL_F16, 4, .flags = INEXACT | LARGE},
    {"index_max", OKL_F32, 0, .flags = 0},
    {"bincount", OKL_U8, 0, .flags = ESSENTIAL},
    {"histogram", OKL_F32, 2, .flags = 0},
    {"cross_entropy", OKL_F32, 1, .flags = INEXACT | WITH_I32},
    {"attention", OKL_F32, 0, .flags = INEXACT | FRESH | ESSENTIAL},
    {"attention_cached", OKL_F32, 5, .flags = INEXACT | LARGE},
    {"attention_paged", OKL_F32, 2, .flags = INEXACT | WITH_I32},
    {"rope", OKL_BF16, 0, .flags = INEXACT},
    {"rms_norm_grad", OKL_F32, 0, .flags = INEXACT | ESSENTIAL},
    {"layer_norm_grad", OKL_F16, 1, .flags = INEXACT},
    {"softmax_grad", OKL_BF16, 4, .flags = INEXACT | LARGE},
    {"cross_entropy_grad", OKL_F32, 1, .flags = INEXACT},
};
const int workload_count = COUNT(workloads);

static bool is_gradient(const errand *e) {
    return strstr(e->w->op, "_grad");
}

static okl_status call_op(okl_context *on, const errand *e, okl_tensor *outs,
                          const okl_tensor *ins) {
    return okl_call(on, e->op, outs, e->op->out_count, ins, e->count, e->scalars,
                    e->op->scalar_count, e->axes);
}

static okl_tensor part_for(const errand *e, const okl_tensor *out, int output) {
    int64_t start = 0;
    for (int i = 0; i < output; i++) start += count_of(&e->ins[i]);
    const okl_tensor *like = &e->ins[output];
    return okl_reshape(okl_slice(*out, 0, start, start + count_of(like), 1), like->rank,
                       like->shape);
}

/* Fresh outputs are joined afterwards. */
static okl_status call_gradient(okl_context *on, const errand *e, okl_tensor *out,
                                const okl_tensor *ins) {
    const int count = e->op->out_count;
    okl_tensor outs[MOST_INPUTS] = {OKL_EMPTY}, flat[MOST_INPUTS];
    if (!(e->w->flags & FRESH)) {
        for (int i = 0; i < count; i++) outs[i] = part_for(e, out, i);
        return call_op(on, e, outs, ins);
    }
    okl_status status = call_op(on, e, outs, ins);
    for (int i = 0; i < count && status != OKL_OK; i++)
        EXPECT(!outs[i].data && !outs[i].rank, "a failure changed OKL_EMPTY");
    OKL_TRY(status);
    for (int i = 0; i < count; i++) flat[i] = okl_reshape(outs[i], OKL_SHAPE(count_of(&outs[i])));
    status = okl_concat(on, out, flat, count, 0);
    for (int i = 0; i < count; i++) EXPECT_OK(okl_free(&outs[i]));
    return status;
}

okl_status call_errand(okl_context *on, const errand *e, okl_tensor *out, const okl_tensor *ins) {
    if (!e->op) return okl_concat(on, out, ins, e->count, 1);
    return (is_gradient(e) ? call_gradient : call_op)(on, e, out, ins);
}

static okl_status run_on_device(okl_context *on, const errand *e, okl_tensor *out,
                                okl_tensor *ins) {
    for (int i = 0; i < e->count; i++) OKL_TRY(upload_exactly(on, &e->ins[i], &ins[i]));
    const okl_tensor *result = out;
    if (e->w->flags & OVERLAPPED) {
        result = ins;
        OKL_TRY(call_errand(on, e, ins, (okl_tensor[]){okl_flip(ins[0], OKL_ALL_AXES)}));
    } else if (e->w->flags & FRESH) {
        const okl_status status = call_errand(on, e, out, ins);
        EXPECT(status == OKL_OK || (!out->data && !out->rank), "a failure changed OKL_EMPTY");
        OKL_TRY(status);
    } else {
        OKL_TRY(upload_exactly(on, e->start.data ? &e->start : &e->out, out));
        OKL_TRY(call_errand(on, e, out, ins));
    }
    return on->backend->download(on, e->out.data, result->data, 0, e->out.bytes);
}

okl_status run_errand(okl_context *on, const errand *e) {
    memset(e->out.data, 0xFF, e->out.bytes);
    if (e->w->flags & ON_HOST) return call_errand(on, e, (okl_tensor[]){e->out}, e->ins);
    okl_tensor out = OKL_EMPTY, ins[MOST_INPUTS] = {OKL_EMPTY};
    const okl_status status = run_on_device(on, e, &out, ins);
    for (int i = 0; i < e->count; i++) EXPECT_OK(free_exactly(&ins[i]));
    EXPECT_OK(free_exactly(&out));
    return status;
}

/* A large tensor repeats a small one, which is much quicker to make. */
static okl_tensor filled(okl_dtype dtype, matrix_layout layout, int64_t m, int64_t n, int seed) {
    const okl_tensor t = laid_out(dtype, layout, OKL_SHAPE(m, n));
    if (layout > BY_COLUMNS) return with_whole_values(t, seed);
    const okl_tensor some = with_whole_values(blank(dtype, OKL_SHAPE(1009)), seed);
    for (size_t at = 0; at < t.bytes; at += some.bytes)
        memcpy((char *)t.data + at, some.data,
               t.bytes - at < some.bytes ? t.bytes - at : some.bytes);
    return t;
}

/* By the dtype of the first input that is not for indices. */
static const okl_form *form_for(const okl_op *op, okl_dtype dtype) {
    const okl_form *form = op->forms;
    const int input = __builtin_ctz(~(form->code->takes_i32 | 1));
    while (form->dtypes[input] != dtype) form++;
    return form;
}

okl_status make_blank_call(okl_context *on, const blank_call *c) {
    const okl_op *op = okl_find_op(c->op);
    okl_tensor t[OKL_MAX_TENSORS];
    okl_scalar scalars[OKL_MAX_SCALARS];
    okl_status status = okl__make_sample(on, op, form_for(op, c->dtype), &c->sample, t);
    if (status == OKL_OK) status = okl__call_with_guesses(on, op, t, scalars, c->sample.axes);
    for (int i = 0; i < op->out_count + op->in_count; i++) okl_free(&t[i]);
    return status;
}

static void make_op_tensors(const workload *w, errand *e) {
    const okl_form *form = form_for(e->op, w->dtype);
    const bool product = is_product(form), per_row = form->code->flags & OKL_CODE_PER_ROW;
    e->count = e->op->in_count;
    for (int i = 0; i < e->count; i++) {
        const bool left = product && i == 0, whole = e->op->whole >> (1 + i) & 1;
        e->ins[i] = filled(form->dtypes[1 + i], i ? w->b : w->a, whole && !left ? w->k : w->m,
                           left ? w->k : w->n, i);
    }
    if (form->code->subscripted) {
        e->ins[1] = blank(OKL_I64, OKL_SHAPE(w->m, 1));
        for (int64_t i = 0; i < w->m; i++) set_value(&e->ins[1], i, i % w->k);
    }
    e->out = laid_out(
        form->dtypes[0], w->out,
        OKL_SHAPE(per_row && w->axes & DOWN ? 1 : w->m, per_row && w->axes & ALONG ? 1 : w->n));
}

static void pose(const workload *w, errand *e) {
    const index_problem p = pose_index_problem(find_index_reference(w->op), w->dtype,
                                               w->flags & WITH_I32 ? OKL_I32 : OKL_I64, (int)w->m);
    e->count = e->op->in_count;
    memcpy(e->ins, p.ins, sizeof p.ins);
    for (int i = 0; i < COUNT(p.scalars); i++) e->scalars[i] = okl_scalar_f64((double)p.scalars[i]);
    e->start = p.out;
    e->out = blank(p.out.dtype, p.out.rank, p.out.shape);
}

/* Its float operands become small and whole, as other workloads' are. */
static void pose_as_gradient(const workload *w, errand *e) {
    const gradient_problem p = pose_gradient(w->op, w->dtype, (int)w->m);
    int64_t count = 0;
    e->count = e->op->in_count;
    for (int i = 0; i < e->count; i++) {
        e->ins[i] = copy_laid_out(p.ins[i], i + 1 < e->count ? w->a : w->b);
        if (e->ins[i].dtype == w->dtype) with_whole_values(e->ins[i], i);
        if (i < e->op->out_count) count += count_of(&p.ins[i]);
    }
    memcpy(e->scalars, p.scalars, sizeof p.scalars);
    e->axes = p.axes;
    e->out = blank(w->dtype, OKL_SHAPE(count));
}

errand prepare_errand(int workload_number) {
    const workload *w = &workloads[workload_number];
    errand e = {w, okl_find_op(w->op), .count = (int)w->k, .axes = w->axes,
                .scalars = {okl_scalar_i64(3)}};
    doing("workload %d, %s %s", workload_number, w->op, okl_dtype_name(w->dtype));
    if (is_gradient(&e)) {
        pose_as_gradient(w, &e);
    } else if (e.op && names_outputs(e.op->forms)) {
        pose(w, &e);
    } else if (e.op) {
        make_op_tensors(w, &e);
    } else {
        for (int i = 0; i < e.count; i++)
            e.ins[i] = filled(w->dtype, i % 2 ? w->b : w->a, w->m, w->n, i);
        e.out = laid_out(w->dtype, w->out, OKL_SHAPE(w->m, w->n * w->k));
    }
    okl_context *cpu;
    if (EXPECT_OK(okl_open(&cpu, "cpu"))) EXPECT_OK(run_errand(cpu, &e));
    okl_close(cpu);
    e.wanted = to_host(e.out);
    return e;
}

static bool is_near(const errand *e, real got, real wanted) {
    const okl_dtype dtype = e->out.dtype;
    if (got == wanted || (isnan(got) && isnan(wanted))) return true;
    const real slack = ulp(dtype, wanted) + 64 * FLT_EPSILON * (fabsl(wanted) + 1);
    return e->w->flags & INEXACT && fabsl(got - wanted) <= slack;
}

/* The gaps between the elements are compared too. */
bool expect_errand_right(const errand *e) {
    const okl_dtype dtype = e->out.dtype;
    const size_t size = size_of(dtype);
    if (memcmp(e->out.data, e->wanted.data, e->out.bytes) == 0) return true;
    for (size_t at = 0; at < e->out.bytes; at += size) {
        const char *got = (char *)e->out.data + at, *wanted = (char *)e->wanted.data + at;
        if (memcmp(got, wanted, size) == 0) continue;
        const number a = load(dtype, got), b = load(dtype, wanted);
        if (!EXPECT(is_near(e, a.re, b.re) && is_near(e, a.im, b.im), "at byte %zu: got %s, not %s",
                    at, show(dtype, got).text, show(dtype, wanted).text))
            return false;
    }
    return true;
}
