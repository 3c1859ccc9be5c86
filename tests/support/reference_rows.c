#include "reference_rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define EACH(i) for (int64_t i = 0; (i) < r->count; (i)++)
#define X(i) (r->in[0][i].re)

static void give(row *r, int64_t i, real value, real bound) {
    r->wanted[i] = (number){value, 0};
    r->bound[i] = bound;
}

static real size(number z) {
    return z.im == 0 ? fabsl(z.re) : hypotl(z.re, z.im);
}

static number times(number a, number b) {
    if (a.im == 0 && b.im == 0) return (number){a.re * b.re, 0};
    return (number){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static uint64_t bits(number x) {
    return (uint64_t)(integer)x.re;
}

/* Adds in pairs, so that the reference's own error is nothing beside an f64 bound. */
static number total(const number *terms, int64_t count) { /* NOLINT(misc-no-recursion) */
    if (count <= 1) return count ? terms[0] : (number){0, 0};
    const number a = total(terms, count / 2), b = total(terms + count / 2, count - count / 2);
    return (number){a.re + b.re, a.im + b.im};
}

static void sum(row *r) {
    real sizes = 0;
    uint64_t wrapped = 0;
    if (among(r->type, FLOATS | COMPLEXES)) {
        EACH(i) sizes += size(r->in[0][i]);
        r->wanted[0] = total(r->in[0], r->count);
        r->bound[0] = r->sum_eps * sizes;
        return;
    }
    EACH(i) wrapped += bits(r->in[0][i]);
    give(r, 0, wrap_to(r->out_type, wrapped), 0);
}

static void dot(row *r) {
    EACH(i) {
        const number a = r->in[0][i], b = r->in[1][i];
        r->in[0][i] = among(r->type, INTS) ? (number){bits(a) * bits(b), 0} : times(a, b);
    }
    sum(r);
}

static void prod(row *r) {
    number product = {1, 0};
    uint64_t wrapped = 1;
    if (among(r->type, FLOATS | COMPLEXES)) {
        EACH(i) product = times(product, r->in[0][i]);
        r->wanted[0] = product;
        r->bound[0] = 2 * (real)r->count * r->eps * size(product);
        return;
    }
    EACH(i) wrapped *= bits(r->in[0][i]);
    give(r, 0, wrap_to(r->out_type, wrapped), 0);
}

static int64_t extreme(const row *r, int sign) {
    int64_t best = 0;
    EACH(i) if (!isnan(X(best)) && (isnan(X(i)) || sign * X(i) > sign * X(best))) best = i;
    return best;
}

static int64_t zeros(const row *r) {
    int64_t count = 0;
    EACH(i) count += X(i) == 0;
    return count;
}

/* clang-format off */
static void amax(row *r) { give(r, 0, X(extreme(r, 1)), 0); }
static void amin(row *r) { give(r, 0, X(extreme(r, -1)), 0); }
static void argmax(row *r) { give(r, 0, extreme(r, 1), 0); }
static void argmin(row *r) { give(r, 0, extreme(r, -1), 0); }
static void any(row *r) { give(r, 0, zeros(r) < r->count, 0); }
static void all(row *r) { give(r, 0, zeros(r) == 0, 0); }
/* clang-format on */

static void mean(row *r) {
    sum(r);
    give(r, 0, r->wanted[0].re / r->count, r->bound[0] / r->count);
}

/* Takes the mean off the row. It does so twice, as the first one is rounded. */
static void centre(row *r) {
    for (int turn = 0; turn < 2; turn++) {
        mean(r);
        EACH(i) X(i) -= r->wanted[0].re;
    }
}

static real sum_of_products(row *r, int a, int b) {
    EACH(i) r->wanted[i] = times(r->in[a][i], r->in[b][i]);
    return total(r->wanted, r->count).re;
}

static void var(row *r) {
    centre(r);
    const real value = sum_of_products(r, 0, 0) / fmaxl(r->count - r->scalar, 0);
    give(r, 0, value, value * r->sum_eps);
}

static void norm2(row *r) {
    const real length = sqrtl(sum_of_products(r, 0, 0));
    give(r, 0, length, length * r->sum_eps);
}

static void cosine(row *r) {
    const real lengths = sqrtl(sum_of_products(r, 0, 0) * sum_of_products(r, 1, 1));
    give(r, 0, sum_of_products(r, 0, 1) / lengths, 2 * r->sum_eps);
}

/* Takes the greatest element off the row, and returns the sum of the exponentials. */
static real exponentials(row *r) {
    const real top = X(extreme(r, 1));
    EACH(i) r->wanted[i] = (number){expl(X(i) -= top), 0};
    return total(r->wanted, r->count).re;
}

static void softmax(row *r) {
    const real scale = 1 / exponentials(r);
    EACH(i) give(r, i, r->wanted[i].re * scale, r->wanted[i].re * scale * r->sum_eps);
}

static void masked_softmax(row *r) {
    EACH(i) if (r->in[1][i].re == 0) X(i) = -INFINITY;
    softmax(r);
}

/* The logarithm of that sum. The greatest element's term would swamp the others. */
static real log_of_exponentials(row *r) {
    const int64_t greatest = extreme(r, 1);
    exponentials(r);
    r->wanted[greatest].re -= 1;
    return log1pl(total(r->wanted, r->count).re);
}

static void log_softmax(row *r) {
    const real shift = log_of_exponentials(r), slack = r->sum_eps * fminl(shift, 1);
    EACH(i) give(r, i, X(i) - shift, slack + 4 * r->eps * (shift - X(i)));
}

static void logsumexp(row *r) {
    const real top = X(extreme(r, 1)), shift = log_of_exponentials(r);
    give(r, 0, top + shift, r->sum_eps * fminl(shift, 1) + 4 * r->eps * (shift + fabsl(top)));
}

static void normalise(row *r, real slip) {
    const real scale = 1 / sqrtl(sum_of_products(r, 0, 0) / r->count + r->scalar);
    EACH(i) {
        const real w = r->in[1][i].re, y = X(i) * scale * w;
        give(r, i, y, fabsl(y) * r->sum_eps + fabsl(w) * scale * slip);
    }
}

static void rms_norm(row *r) {
    normalise(r, 0);
}

static void layer_norm(row *r) {
    centre(r);
    mean(r); /* whose bound is in the distances from the mean */
    normalise(r, r->bound[0]);
    EACH(i) give(r, i, r->wanted[i].re + r->in[2][i].re, r->bound[i] + r->eps * size(r->in[2][i]));
}

const row_reference row_references[] = {
    {"sum", ALL_DTYPES, false, 0, sum},
    {"prod", ALL_DTYPES, false, 0, prod},
    {"dot", REALS | COMPLEXES, false, 0, dot},
    {"amax", REALS | BOOLS, false, 0, amax},
    {"amin", REALS | BOOLS, false, 0, amin},
    {"argmax", REALS | BOOLS, false, 0, argmax},
    {"argmin", REALS | BOOLS, false, 0, argmin},
    {"any", REALS | BOOLS, false, 0, any},
    {"all", REALS | BOOLS, false, 0, all},
    {"mean", FLOATS, false, 0, mean},
    {"var", FLOATS, false, 0.5, var},
    {"norm2", FLOATS, false, 0, norm2},
    {"logsumexp", FLOATS, false, 0, logsumexp},
    {"softmax", FLOATS, true, 0, softmax},
    {"log_softmax", FLOATS, true, 0, log_softmax},
    {"rms_norm", FLOATS, true, 0.125, rms_norm},
    {"layer_norm", FLOATS, true, 0.125, layer_norm},
    {"masked_softmax", FLOATS, true, 0, masked_softmax},
    {"cosine", FLOATS, false, 0, cosine},
};
const int row_reference_count = COUNT(row_references);

const row_reference *find_row_reference(const char *name) {
    for (int i = 0; i < row_reference_count; i++)
        if (!strcmp(row_references[i].name, name)) return &row_references[i];
    return NULL;
}

bool is_within_bound(okl_dtype dtype, real got, real wanted, real bound) {
    if (!isfinite(wanted)) bound = 0;
    const real low = round_to(dtype, wanted - bound), high = round_to(dtype, wanted + bound);
    if (isnan(got)) return isnan(low) || isnan(high);
    return !isnan(wanted) && got >= (isnan(low) ? wanted : low) &&
           got <= (isnan(high) ? wanted : high);
}

/* The view with the reduced axes last, so that row-major order goes row by row. */
static okl_tensor by_rows(okl_tensor t, uint32_t axes) {
    int64_t order[OKL_MAX_RANK];
    int count = 0;
    for (uint32_t reduced = 0; reduced < 2; reduced++)
        for (int d = 0; d < t.rank; d++)
            if ((axes >> d & 1) == reduced) order[count++] = d;
    return okl_permute(t, t.rank, order);
}

static bool judge_row(const row *r, const okl_tensor *out, int64_t first, int64_t count) {
    const okl_dtype part = part_of(out->dtype);
    for (int64_t i = 0; i < count; i++) {
        const number got = load(out->dtype, element(out, first + i)), wanted = r->wanted[i];
        if (!EXPECT(is_within_bound(part, got.re, wanted.re, r->bound[i]) &&
                        is_within_bound(part, got.im, wanted.im, r->bound[i]),
                    "element %" PRId64 " of row %" PRId64
                    ": got %.20Lg%+Lgi, wanted %.20Lg%+Lgi within %Lg",
                    i, first / count, got.re, got.im, wanted.re, wanted.im, r->bound[i]))
            return false;
    }
    return true;
}

bool judge_rows(const row_reference *reference, okl_tensor out, const okl_tensor *ins, int in_count,
                uint32_t axes) {
    row r = {ins->dtype, out.dtype, 1, .scalar = reference->scalar};
    for (int d = 0; d < ins->rank; d++) r.count *= axes >> d & 1 ? ins->shape[d] : 1;
    r.eps = size_of(part_of(r.type)) == 8 ? DBL_EPSILON : FLT_EPSILON;
    r.sum_eps = (log2l(r.count + !r.count) + 32) * r.eps;
    const int64_t room = r.count + 1, each = reference->per_element ? r.count : 1;
    r.wanted = calloc(4 * room, sizeof(number));
    r.bound = calloc(room, sizeof(real));
    if (reference->per_element) out = by_rows(out, axes);
    okl_tensor rows[3];
    for (int k = 0; k < in_count; k++) {
        r.in[k] = r.wanted + (k + 1) * room;
        rows[k] = by_rows(ins[k], axes);
    }
    bool right = EXPECT(r.wanted && r.bound, "out of memory");
    for (int64_t n = 0; right && n * each < count_of(&out); n++) {
        for (int k = 0; k < in_count; k++)
            for (int64_t i = 0; i < r.count; i++)
                r.in[k][i] = load(ins[k].dtype, element(&rows[k], n * r.count + i));
        reference->answer(&r);
        right = judge_row(&r, &out, n * each, each);
    }
    free(r.wanted);
    free(r.bound);
    return right;
}
