/* What the ops of specs/scan.ops and tests/specs/scans.ops should give. */
#include "scans.h"

#include <string.h>

#define EACH for (int64_t t = 0; t < r->length; t++)
#define X r->x[t].re
#define Y r->y[t].re

enum { SUM_ULPS = 32 };

static index_answer exact(real value) {
    return (index_answer){.value = {value, 0}};
}

static index_answer near(real value, real ulps, real size) {
    return (index_answer){{value, 0}, ulps, size};
}

static real size_of_number(number z) {
    return hypotl(z.re, z.im);
}

/* Integers wrap in `dtype`. */
static number times_plus(okl_dtype dtype, number a, number h, number b) {
    if (among(dtype, INTS)) {
        const uint64_t low = (uint64_t)(integer)a.re * (uint64_t)(integer)h.re;
        return (number){wrap_to(dtype, low + (integer)b.re), 0};
    }
    if (!among(dtype, COMPLEXES)) return (number){a.re * h.re + b.re, 0};
    return (number){a.re * h.re - a.im * h.im + b.re, a.re * h.im + a.im * h.re + b.im};
}

static okl_dtype total_type(okl_dtype dtype) {
    return among(dtype, SINTS | BOOLS) ? OKL_I64 : among(dtype, INTS) ? OKL_U64 : dtype;
}

static void cumsum(const scan_row *r) {
    index_answer sum = {.ulps = SUM_ULPS};
    EACH {
        sum.value = times_plus(total_type(r->dtype), (number){1, 0}, sum.value, r->x[t]);
        sum.size += size_of_number(r->x[t]);
        r->out[0][t] = sum;
    }
}

static void cumprod(const scan_row *r) {
    number product = {1, 0};
    EACH {
        product = times_plus(total_type(r->dtype), r->x[t], product, (number){0, 0});
        const real ulps = (among(r->dtype, COMPLEXES) ? 3 : 1) * (real)(t + 1);
        r->out[0][t] = (index_answer){product, ulps, size_of_number(product)};
    }
}

static void extremes(const scan_row *r, index_answer *lows, index_answer *highs) {
    real low = INFINITY, high = -INFINITY;
    EACH {
        low = fminl(low, X), high = fmaxl(high, X);
        if (lows) lows[t] = exact(low);
        if (highs) highs[t] = exact(high);
    }
}

static void cummax(const scan_row *r) {
    extremes(r, NULL, r->out[0]);
}

static void cummin(const scan_row *r) {
    extremes(r, r->out[0], NULL);
}

static void logcumsumexp(const scan_row *r) {
    real sum = 0, top = -INFINITY;
    EACH {
        sum += expl(X), top = fmaxl(top, X);
        r->out[0][t] = near(logl(sum), SUM_ULPS + sqrtl(t), fabsl(top) + logl(sum) - top + 1);
    }
}

/* Each step may lose a few ULP of its terms' magnitudes, and later steps shrink that as they do h.
 */
static void linear_scan(const scan_row *r) {
    index_answer h = {.ulps = 4};
    real magnitude = 0;
    EACH {
        h.value = times_plus(r->dtype, r->x[t], h.value, r->y[t]);
        magnitude = size_of_number(r->x[t]) * magnitude + size_of_number(r->y[t]);
        h.size = size_of_number(r->x[t]) * h.size + magnitude;
        r->out[0][t] = h;
    }
}

static void decayed(const scan_row *r) {
    real sum = 0;
    EACH {
        sum += X * X;
        r->out[0][t] = near(Y * expl(-SCAN_SCALAR * sum) + X, 8, fabsl(X) + fabsl(Y));
    }
}

static void twice(const scan_row *r) {
    real first = 0, second = 0, size = 0;
    EACH {
        first += X, second += first, size += fabsl(first);
        r->out[0][t] = near(second, SUM_ULPS, size);
    }
}

static void spread(const scan_row *r) {
    extremes(r, r->out[0], r->out[1]);
    EACH r->out[2][t] = exact(r->out[1][t].value.re - r->out[0][t].value.re);
}

static void running_mean(const scan_row *r) {
    real sum = 0;
    EACH sum += X, r->out[0][t] = near(sum / (t + 1), 3, sum / (t + 1));
}

static void shares(const scan_row *r) {
    real sum = 0, total = 0;
    EACH total += X;
    EACH sum += X, r->out[0][t] = near(sum / total, 3, sum / total);
}

static void cdf(const scan_row *r) {
    real sum = 0, total = 0;
    EACH total += expl(X);
    EACH sum += expl(X), r->out[0][t] = near(sum / total, 2 * SUM_ULPS, sum / total);
}

static void drawdown(const scan_row *r) {
    real top = -INFINITY, depth = -1, total = 0;
    EACH {
        top = fmaxl(top, X), total += top - X;
        if (top - X > depth) depth = top - X, r->out[1][0] = exact(t);
    }
    r->out[0][0] = exact(depth), r->out[2][0] = near(total, SUM_ULPS, total);
}

static void passing(const scan_row *r) {
    real sum = 0, count = 0;
    EACH sum += X, count += sum <= Y;
    r->out[0][0] = exact(count);
}

static void reaches(const scan_row *r) {
    real sum = 0, count = 0;
    EACH sum += X, count += sum < Y;
    r->out[0][0] = exact(count);
}

static void less_mean_peak(const scan_row *r) {
    real top = -INFINITY, total = 0;
    EACH top = fmaxl(top, X), total += top;
    EACH r->out[0][t] = near(X - total / r->length, 4, 8);
}

static void smoothed(const scan_row *r) {
    real y = r->length ? r->y[0].re : 0;
    EACH y += SCAN_SCALAR * (X - y), r->out[0][t] = near(y, 16, 4);
}

static void offsets(const scan_row *r) {
    real y = 3;
    EACH r->out[0][t] = exact(y), y += X;
}

static void segments(const scan_row *r) {
    real y = 0;
    EACH y = (Y ? 0 : y) + X, r->out[0][t] = exact(y);
}

static void queued(const scan_row *r) {
    real wait = 0, sum = 0;
    EACH wait = fmaxl(wait + X, 0), sum += wait, r->out[0][t] = near(sum, SUM_ULPS, sum);
}

static void longest_queue(const scan_row *r) {
    real wait = 0, most = -INFINITY;
    EACH wait = fmaxl(wait + X, 0), most = fmaxl(most, wait);
    r->out[0][0] = exact(most);
}

enum { F32 = ONLY(OKL_F32), F64 = ONLY(OKL_F64), I32 = ONLY(OKL_I32), BF16 = ONLY(OKL_BF16) };

const scan_reference scan_references[] = {
    {"cumsum", ALL_DTYPES, {ANY_TERMS}, false, cumsum},
    {"cumprod", ALL_DTYPES, {FACTORS}, false, cumprod},
    {"cummax", REALS | BOOLS, {ANY_TERMS}, false, cummax},
    {"cummin", REALS | BOOLS, {ANY_TERMS}, false, cummin},
    {"logcumsumexp", FLOATS, {ANY_TERMS}, false, logcumsumexp},
    {"linear_scan", REALS | COMPLEXES, {DECAYS, ANY_TERMS}, false, linear_scan},
    {"decayed", FLOATS, {ANY_TERMS, ANY_TERMS}, false, decayed},
    {"twice", F32 | F64 | ONLY(OKL_I64), {WHOLE_TERMS}, false, twice},
    {"spread", F32 | I32, {WHOLE_TERMS}, false, spread},
    {"running_mean", F32, {WHOLE_TERMS}, false, running_mean},
    {"shares", F32, {SIZES}, false, shares},
    {"cdf", F32 | BF16, {ANY_TERMS}, false, cdf},
    {"drawdown", F32 | I32, {WHOLE_TERMS}, true, drawdown},
    {"passing", F32 | I32, {WHOLE_TERMS, WHOLE_TERMS}, true, passing},
    {"less_mean_peak", F32, {WHOLE_TERMS}, false, less_mean_peak},
    {"reaches", F32, {WHOLE_TERMS, ROW_VALUES}, true, reaches},
    {"smoothed", F32 | F64 | BF16, {ANY_TERMS, ROW_VALUES}, false, smoothed},
    {"offsets", F32 | I32, {WHOLE_TERMS}, false, offsets},
    {"segments", F32 | I32, {WHOLE_TERMS, WHOLE_TERMS}, false, segments},
    {"queued", F32 | I32, {WHOLE_TERMS}, false, queued},
    {"longest_queue", F32, {WHOLE_TERMS}, true, longest_queue},
};
const int scan_reference_count = COUNT(scan_references);

const scan_reference *find_scan_reference(const char *name) {
    for (int i = 0; i < scan_reference_count; i++)
        if (!strcmp(scan_references[i].name, name)) return &scan_references[i];
    return NULL;
}
