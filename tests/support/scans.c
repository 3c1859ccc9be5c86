/* Makes the tensors of a scan_trial, and checks its results. */
#include <opkiln/opkiln.h>

#include "scans.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const scan_trial *trial;
    const scan_reference *reference;
    const okl_op *op;
    okl_tensor t[5]; /* on the host, outputs first */
    int64_t length, inner, rows;
} scan_call;

static okl_tensor laid_out(okl_dtype dtype, int rank, const int64_t *shape, scan_layout layout) {
    int64_t strides[OKL_MAX_RANK], count = layout == STEPPED ? 2 : 1;
    for (int i = 0; i < rank; i++) {
        const int d = layout == BY_COLUMNS ? i : rank - 1 - i;
        strides[d] = count;
        count *= layout == PADDED && i == 0 ? shape[d] / 16 * 16 + 16 : shape[d] ? shape[d] : 1;
    }
    const okl_tensor memory = blank(dtype, OKL_SHAPE(count + (layout == SHIFTED)));
    const okl_tensor view = okl_strided(memory, rank, shape, strides, layout == SHIFTED);
    return layout == FLIPPED ? okl_flip(view, OKL_ALL_AXES) : view;
}

static real fraction(uint64_t *seed) {
    return (real)random_in(seed, -(1L << 60), 1L << 60) / (1L << 60);
}

static number draw_term(okl_dtype dtype, scan_terms terms, real *product, uint64_t *seed) {
    const bool is_int = among(dtype, INTS | BOOLS);
    if (dtype == OKL_BOOL) return (number){random_in(seed, 0, 40) < (terms == FACTORS ? 40 : 9), 0};
    if (terms == SIZES) return (number){random_in(seed, 1, 4), 0};
    if (is_int && (terms == FACTORS || terms == DECAYS))
        return (number){2 * random_in(seed, 0, 9) + 1, 0};
    if (is_int && terms == ANY_TERMS) return (number){wrap_to(dtype, random_bits(seed)), 0};
    if (is_int || terms == WHOLE_TERMS || terms == ROW_VALUES)
        return (number){random_in(seed, -4, 4), 0};
    if (terms == ANY_TERMS) return (number){4 * fraction(seed), 4 * fraction(seed)};
    const real turn =
        among(dtype, COMPLEXES) ? 3 * fraction(seed) : acosl(-1) * (fraction(seed) < 0);
    real size = 1 - powl(fraction(seed), 8);
    if (terms == FACTORS) size = powl(1.25L + fraction(seed) / 4, *product > 1 ? -1 : 1);
    *product *= round_to(part_of(dtype), size);
    return (number){size * cosl(turn), size * sinl(turn)};
}

/* The row-major index in a tensor of position `at` of a row, or of the row if it has just one
 * value. */
static int64_t index_in(const scan_call *c, const okl_tensor *t, int64_t row, int64_t at) {
    if (t->rank < c->trial->rank) return row;
    return (row / c->inner * c->length + at) * c->inner + row % c->inner;
}

static void make_tensors(scan_call *c) {
    const scan_trial *trial = c->trial;
    const okl_op *op = c->op;
    const okl_form *form = op->forms;
    while (form->dtypes[op->out_count] != trial->dtype) form++;
    int64_t kept[OKL_MAX_RANK] = {0};
    for (int d = 0; d + 1 < trial->rank; d++) kept[d] = trial->shape[d + (d >= trial->axis)];
    uint64_t seed = (uint64_t)(c->length * 31 + c->rows);
    for (int i = 0; i < op->out_count + op->in_count; i++) {
        const int input = i - op->out_count;
        const bool one =
            input < 0 ? c->reference->per_row : c->reference->terms[input] == ROW_VALUES;
        okl_tensor *t = &c->t[i];
        *t = laid_out(form->dtypes[i], trial->rank - one, one ? kept : trial->shape,
                      trial->layouts[input < 0 ? 0 : input + 1]);
        for (int64_t row = 0; input >= 0 && row < c->rows; row++) {
            real product = 1;
            for (int64_t at = 0; at < (one ? 1 : c->length); at++)
                store(t->dtype, element(t, index_in(c, t, row, at)),
                      draw_term(t->dtype, c->reference->terms[input], &product, &seed));
        }
    }
}

static bool is_near(okl_dtype dtype, real got, real wanted, const index_answer *a) {
    if (!among(dtype, FLOATS | COMPLEXES)) return got == wanted;
    const okl_dtype part = part_of(dtype);
    const real slack = a->ulps * ulp(compute_of(dtype), a->size);
    const real low = round_to(part, wanted - slack), high = round_to(part, wanted + slack);
    return isnan(got) ? isnan(low) || isnan(high) : !(got < low) && !(got > high);
}

/* Takes each result over into the host's output, where the gaps are as they were. */
static bool check_row(const scan_call *c, const okl_tensor *got, int64_t row, const scan_row *r) {
    for (int i = 0; i < c->op->out_count; i++) {
        for (int64_t at = 0; at < (c->reference->per_row ? 1 : c->length); at++) {
            const int64_t index = index_in(c, &got[i], row, at);
            const okl_dtype dtype = got[i].dtype;
            const number value = load(dtype, element(&got[i], index));
            const index_answer *a = &r->out[i][at];
            memcpy(element(&c->t[i], index), element(&got[i], index), (size_t)size_of(dtype));
            if (!EXPECT(is_near(dtype, value.re, a->value.re, a) &&
                            is_near(dtype, value.im, a->value.im, a),
                        "output %d, row %ld, position %ld is %s, not %.12Lg", i, (long)row,
                        (long)at, show(dtype, element(&got[i], index)).text, a->value.re))
                return false;
        }
    }
    return true;
}

static void check(const scan_call *c, const okl_tensor *got) {
    const size_t room = (size_t)c->length + 1;
    number *ins = calloc(2 * room, sizeof *ins);
    index_answer *outs = calloc(3 * room, sizeof *outs);
    const scan_row r = {
        c->trial->dtype, c->length, ins, ins + room, {outs, outs + room, outs + 2 * room}};
    bool right = true;
    for (int64_t row = 0; right && row < c->rows; row++) {
        for (int i = 0; i < c->op->in_count; i++) {
            const okl_tensor *t = &c->t[c->op->out_count + i];
            for (int64_t at = 0; at < c->length; at++)
                ins[i * room + at] = load(t->dtype, element(t, index_in(c, t, row, at)));
        }
        c->reference->solve(&r);
        right = check_row(c, got, row, &r);
    }
    for (int i = 0; right && i < c->op->out_count; i++) EXPECT_MEMORY(got[i], c->t[i]);
    free(ins), free(outs);
}

int64_t try_scan(const okl_op *op, const scan_trial *trial) {
    scan_call c = {trial,      find_scan_reference(trial->name),
                   op,         .length = trial->shape[trial->axis],
                   .inner = 1, .rows = 1};
    doing("%s %s, rank %d [%ld, %ld, %ld], axis %d, layouts %d %d %d", trial->name,
          okl_dtype_name(trial->dtype), trial->rank, (long)trial->shape[0], (long)trial->shape[1],
          (long)trial->shape[2], trial->axis, trial->layouts[0], trial->layouts[1],
          trial->layouts[2]);
    for (int d = 0; d < trial->rank; d++) {
        c.inner *= d > trial->axis ? trial->shape[d] : 1;
        c.rows *= d != trial->axis ? trial->shape[d] : 1;
    }
    make_tensors(&c);
    const okl_scalar scalar = okl_scalar_f64(SCAN_SCALAR);
    okl_tensor placed[5] = {0}, got[2][3] = {0};
    int64_t launches = 0;
    for (int run = 0; run < 2; run++) {
        for (int i = 0; i < op->out_count + (run ? 0 : op->in_count); i++)
            placed[i] = to_device(c.t[i]);
        launches = okl_stat(ctx, "launches");
        if (!EXPECT_OK(okl_call(ctx, op, placed, op->out_count, placed + op->out_count,
                                op->in_count, &scalar, op->scalar_count,
                                op->takes_axes ? OKL_AXIS(trial->axis) : 0)))
            return 0;
        launches = okl_stat(ctx, "launches") - launches;
        for (int i = 0; i < op->out_count; i++) got[run][i] = to_host(placed[i]);
    }
    for (int i = 0; i < op->out_count; i++) EXPECT_MEMORY(got[1][i], got[0][i]);
    check(&c, got[0]);
    release_temps();
    return launches;
}
