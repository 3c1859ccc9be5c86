/* Runs a product by indices, and works it out again in long double. */
#include "einsums.h"

#include <inttypes.h>
#include <string.h>

int64_t extent_of(const einsum_call *c, side s) {
    int64_t extent = 1;
    for (const char *letter = c->letters[s]; *letter; letter++) extent *= c->size[(int)*letter];
    return extent;
}

real epsilon_of(const einsum_call *c) {
    return compute_of(c->dtype) == OKL_F64 ? DBL_EPSILON : FLT_EPSILON;
}

/* Sets a side's indices to their `position`-th values. */
static void seek(einsum_call *c, side s, int64_t position) {
    for (const char *letter = c->letters[s]; *letter; letter++) {
        c->at[(int)*letter] = position % c->size[(int)*letter];
        position /= c->size[(int)*letter];
    }
}

void *current_element(const einsum_call *c, const okl_tensor *t, int position) {
    int64_t at = t->offset;
    for (int axis = 0; axis < t->rank; axis++)
        at += c->at[(int)c->axes[position][axis]] * t->strides[axis];
    return (char *)t->data + at * size_of(t->dtype);
}

static estimate exactly(number x) {
    return (estimate){x.re, x.im, 0};
}

estimate current(const einsum_call *c, int input) {
    const int n = c->op->out_count + input;
    return exactly(load(c->tensors[n].dtype, current_element(c, &c->tensors[n], n)));
}

estimate input_at(const einsum_call *c, int input, const int64_t *at) {
    const okl_tensor *t = &c->tensors[c->op->out_count + input];
    int64_t place = t->offset;
    for (int axis = 0; axis < t->rank; axis++) {
        if (at[axis] < 0 || at[axis] >= t->shape[axis]) return (estimate){0};
        place += at[axis] * t->strides[axis];
    }
    return exactly(load(t->dtype, (char *)t->data + place * size_of(t->dtype)));
}

bool run_einsum(okl_context *on, const einsum_call *c, okl_tensor *outs) {
    okl_tensor tensors[MOST_OPERANDS];
    okl_scalar scalars[OKL_MAX_SCALARS];
    memcpy(tensors, c->tensors, sizeof tensors);
    for (int n = 0; n < c->op->out_count; n++) outs[n] = tensors[n] = to_host(tensors[n]);
    tensors[c->in_place] = tensors[0];
    for (int n = 0; n < c->op->scalar_count; n++)
        scalars[n] = okl_scalar_i64(c->size[(int)c->e->scalars[n]]);
    return call_on(on, c->op, tensors, scalars);
}

/* The reference */

/* A factor's element. Whatever a spec computes fits a double. */
typedef struct {
    double re, im, size, slack;
} entry;

static void *room_for(int64_t count, size_t bytes) {
    return blank(OKL_U8, OKL_SHAPE(count, (int64_t)bytes)).data;
}

/* A factor as lines along the depth. */
static void spell_out(einsum_call *c, side s, int product, entry *to) {
    factor_fn *factor = s == LEFT ? c->e->left : c->e->right;
    const int64_t lines = extent_of(c, s), depth = extent_of(c, DEPTH);
    for (int64_t line = 0; line < lines; line++) {
        seek(c, s, line);
        for (int64_t z = 0; z < depth; z++) {
            seek(c, DEPTH, z);
            const estimate x =
                factor ? factor(c, product) : current(c, s == LEFT ? 0 : 1 + product);
            *to++ = (entry){x.re, x.im, x.im ? hypotl(x.re, x.im) : fabsl(x.re), x.slack};
        }
    }
}

static bool is_fp8(okl_dtype dtype) {
    return dtype == OKL_F8E4M3 || dtype == OKL_F8E5M2;
}

static estimate dot(const einsum_call *c, const entry *a, const entry *b, int64_t depth) {
    if (among(c->dtype, INTS)) { /* products wrap at 32 bits, and sums have 64 */
        int64_t sum = 0;
        for (int64_t z = 0; z < depth; z++) sum += (int32_t)((int64_t)a[z].re * (int64_t)b[z].re);
        return (estimate){.re = sum};
    }
    double size = 0, slack = 0, quick = 0;
    for (int64_t z = 0; z < depth; z++) {
        quick += a[z].re * b[z].re;
        size += a[z].size * b[z].size;
        slack += a[z].slack * b[z].size + a[z].size * b[z].slack;
    }
    /* Infinities and NaN come out the same in any order, and long doubles are slow with them. */
    if (!isfinite(quick)) return (estimate){.re = quick};
    estimate sum = {0};
    for (int64_t z = 0; z < depth; z++) sum.re += (real)a[z].re * b[z].re;
    for (int64_t z = 0; among(c->dtype, COMPLEXES) && z < depth; z++) {
        sum.re -= (real)a[z].im * b[z].im;
        sum.im += (real)a[z].re * b[z].im + (real)a[z].im * b[z].re;
    }
    if (c->whole && !(c->e->flags & ROUNDED) && size < 0x1p22) return sum;
    const bool on_fp8_units = is_fp8(c->dtype) && !strncmp(device, "cuda", 4);
    sum.slack = slack + size * (on_fp8_units ? 0x1p-6L : depth * epsilon_of(c));
    return sum;
}

/* What follows the sums moves as they do within their slack, and has roundings of its own. */
static estimate finished(const einsum_call *c, int output, const estimate *sums, int64_t apart) {
    if (!c->e->finish) return sums[output * apart];
    const int count = 1 + c->e->more_products;
    real at[MOST_PRODUCTS], size = 0;
    for (int p = 0; p < count; p++) size += fabsl(at[p] = sums[p * apart].re);
    estimate result = {.re = c->e->finish(c, output, at)};
    if (among(c->tensors[output].dtype, INTS)) return result;
    for (int corner = 0; corner < 1 << count; corner++) {
        for (int p = 0; p < count; p++)
            at[p] = sums[p * apart].re + (corner >> p & 1 ? 1 : -1) * sums[p * apart].slack;
        result.slack = fmaxl(result.slack, fabsl(c->e->finish(c, output, at) - result.re));
    }
    result.slack += 16 * epsilon_of(c) * (fabsl(result.re) + size);
    return result;
}

static bool expect_element(const einsum_call *c, const okl_tensor *outs, int output,
                           estimate wanted) {
    const okl_dtype dtype = outs[output].dtype, part = part_of(dtype);
    const void *place = current_element(c, &outs[output], output);
    const number got = load(dtype, place);
    if (among(dtype, INTS)) wanted.re = wrap_to(dtype, (integer)wanted.re);
    const bool right = among(dtype, INTS) ? got.re == wanted.re
                       : isnan(wanted.re)
                           ? isnan(got.re)
                           : within(part, got.re, wanted.re, wanted.slack) &&
                                 (part == dtype || within(part, got.im, wanted.im, wanted.slack));
    return EXPECT(right,
                  "output %d at m %" PRId64 ", n %" PRId64 ", b %" PRId64 ", i %" PRId64
                  ", j %" PRId64 ": got %s, wanted %.17Lg within %.3Lg",
                  output, c->at['m'], c->at['n'], c->at['b'], c->at['i'], c->at['j'],
                  show(dtype, place).text, wanted.re, wanted.slack);
}

/* `sums` has those of one row, for one product after another. */
static bool expect_row(einsum_call *c, const okl_tensor *outs, const estimate *sums) {
    const int64_t columns = extent_of(c, RIGHT);
    if (c->e->fold) return expect_element(c, outs, 0, c->e->fold(sums, columns));
    for (int64_t n = 0; n < columns; n++) {
        seek(c, RIGHT, n);
        for (int output = 0; output < c->op->out_count; output++)
            if (!expect_element(c, outs, output, finished(c, output, sums + n, columns)))
                return false;
    }
    return true;
}

void expect_einsum_right(einsum_call *c, const okl_tensor *outs) {
    const int64_t rows = extent_of(c, LEFT), columns = extent_of(c, RIGHT);
    const int64_t depth = extent_of(c, DEPTH), products = 1 + c->e->more_products;
    entry *left = room_for(products * rows * depth, sizeof *left);
    entry *right = room_for(products * columns * depth, sizeof *right);
    estimate *sums = room_for(products * columns, sizeof *sums);
    for (int64_t batch = 0; batch < extent_of(c, BATCH); batch++) {
        seek(c, BATCH, batch);
        for (int p = 0; p < products; p++) {
            spell_out(c, LEFT, p, left + p * rows * depth);
            spell_out(c, RIGHT, p, right + p * columns * depth);
        }
        for (int64_t m = 0; m < rows; m++) {
            for (int64_t n = 0; n < products * columns; n++)
                sums[n] = dot(c, left + (n / columns * rows + m) * depth, right + n * depth, depth);
            seek(c, LEFT, m);
            if (!expect_row(c, outs, sums)) return;
        }
    }
    for (int output = 0; output < c->op->out_count; output++) expect_gaps_untouched(outs[output]);
}
