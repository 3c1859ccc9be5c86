/* References in plain C, one element at a time. They catch a fast kernel that is wrong; the tests
 * hold the ops to their bounds. */
#include "device.h"
#include "job.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    const job *job;
    int output;
    int64_t at[MAX_RANK];
    double x[MAX_INPUTS]; /* for an op without reducers or matmul: the inputs at that place */
    const double *scalars;
    int64_t terms; /* of a reducer or an inner product */
    double size;   /* set where the terms may cancel: the sum of their sizes */
} sample;

static double broadcast(const sample *s, int input) {
    const okl_tensor *t = &s->job->in[input];
    int64_t index = t->offset;
    for (int i = t->rank - 1, axis = s->job->out->rank - 1; i >= 0 && axis >= 0; i--, axis--)
        index += s->at[axis] % t->shape[i] * t->strides[i];
    return s->job->blocks[input][index % PERIOD];
}

/* An element of a matrix, or 0 outside it. A vector is the same in every row. */
static double entry(const sample *s, int input, int64_t i, int64_t j) {
    const okl_tensor *t = &s->job->in[input];
    int last = t->rank - 1;
    if (j < 0 || j >= t->shape[last] || (last && (i < 0 || i >= t->shape[0]))) return 0;
    return s->job->blocks[input][(last * i * t->strides[0] + j * t->strides[last]) % PERIOD];
}

static double term(const sample *s, int input, int64_t k) {
    return s->job->row->axes == OKL_AXIS(0) ? entry(s, input, k, s->at[0])
                                            : entry(s, input, s->at[0], k);
}

static double counted(sample *s, double value) {
    s->size += fabs(value);
    return value;
}

/* p[k+1] = (((c0 k + c1) x + c2 k + c3) p[k] - (c4 k + c5) p[k-1]) / (c6 k + 1) */
static double recur(sample *s, double first, const double c[7]) {
    double before = 1, p = first, x = s->x[0];
    for (int k = 1; k < (int)s->scalars[0]; k++) {
        double next = ((c[0] * k + c[1]) * x + c[2] * k + c[3]) * p - (c[4] * k + c[5]) * before;
        before = counted(s, p);
        p = next / (c[6] * k + 1);
    }
    return p;
}

static double adam(sample *s) {
    const double *x = s->x, *h = s->scalars;
    double m = counted(s, h[1] * x[2]) + counted(s, (1 - h[1]) * x[1]);
    double v = h[2] * x[3] + (1 - h[2]) * x[1] * x[1];
    return s->output == 2 ? v : s->output == 1 ? m : x[0] - h[0] * m / (sqrt(v) + h[3]);
}

static double stencil(sample *s) {
    int64_t i = s->at[0], j = s->at[1];
    s->size = 3;
    return entry(s, 0, i - 1, j) + entry(s, 0, i + 1, j) + entry(s, 0, i, j - 1) +
           entry(s, 0, i, j + 1) - 4 * s->x[0];
}

static double sum(sample *s, bool of_products) {
    double total = 0;
    for (int64_t k = 0; k < s->terms; k++)
        total += counted(s, term(s, 0, k) * (of_products ? term(s, 1, k) : 1));
    return total;
}

static double mean(sample s) {
    return sum(&s, false) / (double)s.terms;
}

static double squares(const sample *s, double centre) {
    double total = 0;
    for (int64_t k = 0; k < s->terms; k++) total += pow(term(s, 0, k) - centre, 2);
    return total;
}

static double normed(sample *s, double centre) {
    s->size = 3;
    return (s->x[0] - centre) / sqrt(squares(s, centre) / (double)s->terms + s->scalars[0]);
}

static double argmax(const sample *s) {
    int64_t best = 0;
    for (int64_t k = 1; k < s->terms; k++)
        if (term(s, 0, k) > term(s, 0, best)) best = k;
    return (double)best;
}

static double softmax(const sample *s) {
    double total = 0;
    for (int64_t k = 0; k < s->terms; k++) total += exp(term(s, 0, k));
    return exp(s->x[0]) / total;
}

static double matmul(sample *s) {
    double total = 0;
    for (int64_t k = 0; k < s->terms; k++)
        total += counted(s, entry(s, 0, s->at[0], k) * entry(s, 1, k, s->at[1]));
    return total;
}

static double gelu_tanh(double x) {
    return x / 2 * (1 + tanh(sqrt(2 / acos(-1)) * (x + 0.044715 * x * x * x)));
}

static double reference(sample *s) {
    const char *op = s->job->row->op;
    const double x = s->x[0], y = s->x[1], z = s->x[2], scalar = s->scalars[0];
    const int64_t i = s->at[0], j = s->at[1];
#define OP(name, value)                                                                            \
    if (!strcmp(op, #name)) return (value)
    OP(copy, x);
    OP(cast, x);
    OP(add, s->job->out->dtype == OKL_U8 ? fmod(x + y, 256) : x + y);
    OP(mul, (x * y));
    OP(relu, fmax(x, 0));
    OP(gelu, x / 2 * erfc(-x / sqrt(2)));
    OP(mish, tanh(log1p(exp(x))) * x);
    OP(softplus, log1p(exp(x)));
    OP(sin, sin(x));
    OP(tanh, tanh(x));
    OP(pow_scalar, pow(x, scalar));
    OP(gt_scalar, x > scalar);
    OP(swiglu, x / (1 + exp(-x)) * y);
    OP(chebyshev_t, recur(s, x, (const double[]){0, 2, 0, 0, 0, 1, 0}));
    OP(legendre_p, recur(s, x, (const double[]){2, 1, 0, 0, 1, 0, 1}));
    OP(laguerre_l, recur(s, 1 - x, (const double[]){0, -1, 2, 1, 1, 0, 1}));
    OP(adam, adam(s));
    OP(concat, entry(s, 0, i, j) + entry(s, 1, i, j - s->job->in->shape[1]));
    OP(normalize, (x - y) * z);
    OP(stencil, stencil(s));
    OP(sum, sum(s, false));
    OP(dot, sum(s, true));
    OP(var, squares(s, mean(*s)) / ((double)s->terms - scalar));
    OP(argmax, argmax(s));
    OP(softmax, softmax(s));
    OP(layer_norm, normed(s, mean(*s)) * y + z);
    OP(rms_norm, normed(s, 0) * y);
    OP(matmul, matmul(s));
    OP(matmul_bias_gelu, gelu_tanh(matmul(s) + z));
#undef OP
    die("check.c has no reference for %s", op);
}

/* One rounding to the output, and 128 of the compute type on the size of the terms. */
static double tolerance(okl_dtype dtype, double want, double size) {
    double computing = 128 * (fabs(want) + size);
    switch (dtype) {
    case OKL_BF16: return 0x1p-7 * fabs(want) + FLT_EPSILON * computing;
    case OKL_F16: return 0x1p-10 * fabs(want) + FLT_EPSILON * computing + 0x1p-24;
    case OKL_F32: return FLT_EPSILON * computing;
    case OKL_F64: return DBL_EPSILON * computing;
    default: return 0;
    }
}

static int64_t term_count(const job *j) {
    if (j->row->axes == OKL_AXIS(0)) return j->in->shape[0];
    return j->row->axes || strstr(j->row->op, "matmul") ? j->in->shape[j->in->rank - 1] : 1;
}

static bool check_element(const job *j, int output, int64_t index, char *note, size_t size) {
    const okl_tensor *out = &j->out[output];
    sample s = {.job = j, .output = output, .scalars = j->row->scalars, .terms = term_count(j)};
    for (int axis = 0; axis < out->rank; axis++)
        s.at[axis] = index / out->strides[axis] % out->shape[axis];
    for (int i = 0; i < j->in_count; i++) s.x[i] = broadcast(&s, i);
    double want = reference(&s), got = read_element(out, index);
    if (fabs(got - want) <= tolerance(out->dtype, want, s.size)) return true;
    snprintf(note, size, "output %d, element %" PRId64 " is %.9g, not %.9g", output, index, got,
             want);
    return false;
}

/* The last element, the first, then random ones; fewer where each takes many terms. */
bool check(const job *j, char *note, size_t size) {
    int64_t count = element_count(j->out), samples = 2 + (1 << 19) / (term_count(j) + 4096);
    uint64_t state = 1;
    for (int64_t n = 0; n < samples && n < count; n++) {
        int64_t index = n > 1 ? (int64_t)(uniform(&state) * (double)count) : n ? 0 : count - 1;
        for (int output = 0; output < j->out_count; output++)
            if (!check_element(j, output, index, note, size)) return false;
    }
    return true;
}
