/* The ops that have an error bound, and the judge of all answers. */
#include "harness.h"
#include "reference.h"

#include <complex.h>
#include <string.h>

static bool part_acceptable(okl_dtype dtype, real got, real value, real slack, strictness how) {
    const bool any_zero = how != STRICT;
    if (how == ANY_SIGN && isinf(value)) return isinf(got);
    if (slack == 0 || !isfinite(value)) {
        const real rounded = round_to(dtype, value);
        return same_real(got, rounded) || (any_zero && got == rounded);
    }
    if (!isfinite(got))
        return same_real(got, round_to(dtype, value + slack)) ||
               same_real(got, round_to(dtype, value - slack));
    if (got == 0 && !any_zero && !signbit(got) != !signbit(value)) return false;
    return fabsl(got - value) <= slack;
}

bool acceptable(okl_dtype dtype, const void *got, const answer *wanted) {
    const number x = load(dtype, got);
    const okl_dtype part = part_of(dtype);
    if (wanted->how == ANYTHING) return true;
    if (wanted->how == NONFINITE) return !isfinite(x.re) || !isfinite(x.im);
    return part_acceptable(part, x.re, wanted->value.re, wanted->slack.re, wanted->how) &&
           (part == dtype ||
            part_acceptable(part, x.im, wanted->value.im, wanted->slack.im, wanted->how));
}

static real unit(const question *q, real x) {
    return ulp(compute_of(q->type), x);
}

/* An error of `slack` in the compute type, then the store's rounding. */
static answer within(const question *q, real value, real slack, strictness how) {
    if (size_of(q->out_type) < 4) slack += ulp(q->out_type, fabsl(value) + slack) / 2;
    return (answer){.value = {value, 0}, .slack = {slack, 0}, .how = how};
}

/* `count` ULP in f32 and f64; one in the narrow floats. */
static answer ulps(const question *q, real value, real count) {
    const real slack = (size_of(q->out_type) < 4 ? 1 : count) * ulp(q->out_type, value);
    return (answer){.value = {value, 0}, .slack = {slack, 0}};
}

/* The makers' bounds. CUDA's and glibc's count from the rounded result and OpenCL's from the exact
 * one. cpu mixes the C library's functions with opkiln's own, and gets the wider of the first two.
 */
static answer built_in(const question *q, real value, int opencl, int cuda32, int cuda64,
                       int glibc32, int glibc64) {
    const bool wide = compute_of(q->type) == OKL_F64;
    const int cuda = wide ? cuda64 : cuda32, glibc = wide ? glibc64 : glibc32;
    if (!strncmp(device, "opencl", 6)) return ulps(q, value, opencl);
    return ulps(q, value, 0.5 + (!strcmp(device, "cpu") && glibc > cuda ? glibc : cuda));
}

/* By Newton's method, which comes at the root from one side. */
static real erf_inverse(real x) {
    const real size = fabsl(x);
    if (!(size < 1)) return size == 1 ? x * INFINITY : NAN;
    real y = sqrtl(-log1pl(-size * size) * M_PI_4l), step = 1;
    while (fabsl(step) > y * 0x1p-40L) {
        step = (size < 0.5 ? size - erfl(y) : erfcl(y) - (1 - size)) * expl(y * y) / M_2_SQRTPIl;
        y += step;
    }
    return copysignl(y, x);
}

/* Activations, as functions of two arguments */

static real gated(real x, real gate) {
    return x == -INFINITY ? -0.0L : x * gate;
}
static real logistic(real x) {
    return 1 / (1 + expl(-x));
}
static real log_add_exp(real a, real b) {
    return a == b ? a + M_LN2l : a > b ? a + log1pl(expl(b - a)) : b + log1pl(expl(a - b));
}

#define ACTIVATION(name, expression)                                                               \
    static real name(real x, __attribute__((unused)) real y) {                                     \
        return expression;                                                                         \
    }
ACTIVATION(sigmoid, logistic(x))
ACTIVATION(softplus, log_add_exp(x, 0))
ACTIVATION(log_sigmoid, -log_add_exp(-x, 0))
ACTIVATION(silu, gated(x, logistic(x)))
ACTIVATION(mish, gated(x, tanhl(log_add_exp(x, 0))))
ACTIVATION(gelu, gated(x, erfcl(-x *M_SQRT1_2l) / 2))
ACTIVATION(gelu_tanh, gated(x, logistic(2 * sqrtl(2 / M_PIl) * (x + 0.044715L * x * x * x))))
ACTIVATION(elu, x > 0 ? x : y * expm1l(x))

/* 8 ULP, times the condition number where that is over 1. */
static real activation_ulps(real (*f)(real, real), real a, real b, real value) {
    const real h = 0x1p-24L;
    const real change = fabsl(f(a + a * h, b) - value) + (b ? fabsl(f(a, b + b * h) - value) : 0);
    const real condition = change / h / fabsl(value);
    return 8 * (isfinite(condition) && condition > 1 ? condition : 1);
}

static answer activation(const question *q, real (*f)(real, real), real a, real b) {
    const real value = f(a, b);
    return ulps(q, value, size_of(q->type) < 4 ? 1 : activation_ulps(f, a, b, value));
}

/* Two inputs can cancel, which no narrow dtype hides. */
static answer logaddexp(const question *q, real a, real b) {
    const real value = log_add_exp(a, b);
    return within(q, value, activation_ulps(log_add_exp, a, b, value) * unit(q, value), ANY_ZERO);
}

/* silu of a finite gate is zero only at zero, though even a long double may underflow. */
static answer swiglu(const question *q, real gate, real up) {
    if (isinf(up) && isfinite(gate)) return exactly(gate * up);
    const real s = silu(gate, 0);
    return within(q, s * up, activation_ulps(silu, gate, 0, s) * unit(q, s * up), STRICT);
}

/* Their slopes */

/* The slope of x times a gate. Where the gate is level, an infinite x adds nothing. */
static real gated_slope(real x, real gate, real slope) {
    return slope == 0 ? gate : gate + x * slope;
}
static real logistic_slope(real x) {
    return logistic(x) * logistic(-x);
}
static real mish_slope(real x, __attribute__((unused)) real y) {
    const real inner = log_add_exp(x, 0), secant = 1 / coshl(inner);
    return gated_slope(x, tanhl(inner), secant * secant * logistic(x));
}
static real gelu_tanh_slope(real x, __attribute__((unused)) real y) {
    const real factor = 2 * sqrtl(2 / M_PIl), u = factor * (x + 0.044715L * x * x * x);
    const real bend = isinf(x) ? 0 : 3 * 0.044715L * x * x;
    return gated_slope(x, logistic(u), logistic_slope(u) * factor * (1 + bend));
}
ACTIVATION(sigmoid_slope, logistic_slope(x))
ACTIVATION(log_sigmoid_slope, logistic(-x))
ACTIVATION(silu_slope, gated_slope(x, logistic(x), logistic_slope(x)))
ACTIVATION(gelu_slope,
           gated_slope(x, erfcl(-x *M_SQRT1_2l) / 2, expl(-x *x / 2) / sqrtl(2 * M_PIl)))
ACTIVATION(elu_slope, x > 0 ? 1 : expl(x))

/* A value on the way, and how far off it may be. */
typedef struct {
    real value, slack;
} estimate;

static real step_at(const question *q, real x) {
    return fmaxl(unit(q, x), q->flushes ? FLT_MIN : 0);
}

/* It has the bound of an activation, or twice that if it is a sum of two terms that can cancel. */
static estimate slope_at(const question *q, real (*f)(real, real), real x) {
    const real value = f(x, 0);
    const int terms =
        f == silu_slope || f == mish_slope || f == gelu_slope || f == gelu_tanh_slope ? 2 : 1;
    return (estimate){value, terms * activation_ulps(f, x, 0, value) * step_at(q, value)};
}

/* With the product's rounding. */
static estimate times(const question *q, estimate x, real factor) {
    const real value = x.value * factor;
    /* What may have underflowed gives NaN beside an infinity. */
    if (isinf(factor) && fabsl(x.value) <= x.slack) return (estimate){value, INFINITY};
    return (estimate){value, isfinite(value)  ? x.slack * fabsl(factor) + step_at(q, value)
                             : isinf(x.slack) ? INFINITY
                                              : 0};
}

/* The narrow dtypes may be 1 ULP off. */
static answer gradient(const question *q, estimate x) {
    if (!isfinite(x.value) && isinf(x.slack)) return (answer){.how = NONFINITE};
    answer wanted = within(q, x.value, x.slack, ANY_ZERO);
    wanted.slack.re = fmaxl(wanted.slack.re, ulp(q->out_type, x.value));
    return wanted;
}

static answer seeded(const question *q, real (*slope)(real, real), real x, real seed) {
    return gradient(q, times(q, slope_at(q, slope, x), seed));
}

/* The factors may meet in either order. */
static answer seeded_with(const question *q, estimate slope, real factor, real seed) {
    const estimate one = times(q, times(q, slope, factor), seed);
    const estimate other = times(q, times(q, slope, seed), factor);
    return gradient(q, (estimate){one.value, fmaxl(one.slack, other.slack)});
}

static answer elu_grad(const question *q, real x, real seed, real alpha) {
    if (x > 0) return (answer){.value = {seed, 0}, .how = ANY_ZERO};
    return seeded_with(q, slope_at(q, elu_slope, x), alpha, seed);
}

static answer swiglu_grad(const question *q, real gate, real up, real seed) {
    if (q->output) return seeded(q, silu, gate, seed);
    if (gate >= 0 && isfinite(up) && fabsl(up) > 0.75L * highest(compute_of(q->type)))
        return (answer){.how = ANYTHING}; /* it may overflow on the way */
    return seeded_with(q, slope_at(q, silu_slope, gate), up, seed);
}

/* The seed where x is positive, and else one product. */
static answer leaky_grad(const question *q, real x, real seed, real slope) {
    const real value = q->output ? (x > 0 ? 0 : x * seed) : x > 0 ? seed : slope * seed;
    const real rounded = q->type == OKL_F64 && !(x > 0)
                             ? (double)(q->output ? x : slope) * (double)seed
                             : round_to(compute_of(q->type), value);
    return (answer){.value = {rounded, 0}, .how = ANY_ZERO};
}

/* Other ops of real numbers */

static answer lerp(const question *q, real a, real b, real t) {
    if (isnan(a) || isnan(b) || isnan(t)) return exactly(NAN);
    if (t == 0 || t == 1) return exactly(t == 0 ? a : b);
    if (a == b) return (answer){.value = {isinf(t) ? NAN : a, 0}, .how = ANY_ZERO};
    if (isinf(a) || isinf(b)) return exactly((isinf(a) ? (1 - t) * a : 0) + (isinf(b) ? t * b : 0));
    const real size = fmaxl(fabsl(a), fabsl(b)) * fmaxl(1, fabsl(t));
    return within(q, a + t * (b - a), 4 * unit(q, size), ANY_ZERO);
}

/* Exact until the quotient nears the precision of the compute type. */
static answer floor_div(const question *q, real a, real b) {
    if (b == 0) return exactly(a / b);
    const real r = fmodl(a, b), quotient = roundl((a - r) / b) - (r != 0 && (r < 0) != (b < 0));
    if (quotient == 0) return exactly(copysignl(0, a / b));
    return unit(q, quotient) <= 0.125 ? exactly(quotient) : ulps(q, quotient, 3);
}

/* Complex numbers: 8 eps times the size of the result, in each part */

typedef long double complex wide_complex;
#define X __builtin_complex(x.re, x.im)
#define Y __builtin_complex(y.re, y.im)

static bool is_finite(number x) {
    return isfinite(x.re) && isfinite(x.im);
}

static real slack_of(const question *q, real size) {
    return 8 * fmaxl(unit(q, 1) * (isfinite(size) ? fabsl(size) : 1), unit(q, 0));
}

static answer near(const question *q, wide_complex z, real re_size, real im_size) {
    return (answer){.value = {creall(z), cimagl(z)},
                    .slack = {slack_of(q, re_size), slack_of(q, im_size)},
                    .how = ANY_ZERO};
}

static bool has_finite_part(number x) {
    return isfinite(x.re) || isfinite(x.im);
}

/* C and NumPy disagree on where the infinities and NaNs of a product or quotient go. */
static answer arithmetic(const question *q, wide_complex z) {
    const real top = highest(compute_of(q->type)), size = fmaxl(fabsl(creall(z)), fabsl(cimagl(z)));
    if (!is_finite((number){creall(z), cimagl(z)}) || size > 1.001L * top)
        return (answer){.how = NONFINITE};
    if (size > top) return (answer){.how = ANYTHING};
    return near(q, z, cabsl(z), cabsl(z));
}

/* As in NumPy, a divisor with no finite part gives NaN, where C may give 0. */
static answer quotient(const question *q, number x, number y) {
    if (!is_finite(x) || !has_finite_part(y)) return (answer){.how = NONFINITE};
    if (isinf(y.re) || isinf(y.im)) return (answer){.how = ANY_ZERO};
    return arithmetic(q, X / Y);
}

/* The parts have the signs of the conjugate's. */
static answer reciprocal(const question *q, number x) {
    answer wanted = quotient(q, (number){1, 0}, x);
    if (wanted.how != ANY_ZERO) return wanted;
    wanted.value = (number){copysignl(wanted.value.re, x.re), copysignl(wanted.value.im, -x.im)};
    wanted.how = STRICT;
    return wanted;
}

/* As C's Annex G has it, which leaves open the signs that come of a NaN or an infinite angle. */
static answer function(const question *q, wide_complex z, real re_size, real im_size) {
    const number x = q->args[0];
    answer wanted = near(q, z, re_size, im_size);
    wanted.how = isnan(x.re) || isnan(x.im) || isnan(cimagl(z)) ? ANY_SIGN : STRICT;
    return wanted;
}

static answer by_parts(const question *q, wide_complex z) {
    return function(q, z, creall(z), cimagl(z));
}

/* The real part's condition number is 1 over its size. */
static answer complex_log(const question *q, wide_complex z) {
    answer wanted = function(q, z, fmaxl(1, fabsl(creall(z))), cimagl(z));
    if (creall(z) != 0 && fabsl(creall(z)) <= wanted.slack.re) wanted.how = ANY_ZERO;
    return wanted;
}

/* Either part may be NaN where the other's sign is open. `times` widens the bound. */
static answer periodic(const question *q, wide_complex z, real times) {
    answer wanted = function(q, z, times * creall(z), times * cimagl(z));
    if (isnan(creall(z)) || (isinf(q->args[0].re) && isinf(q->args[0].im))) wanted.how = ANY_SIGN;
    return wanted;
}

/* By the modulus, times the condition number. As in NumPy, 0 has only positive powers. */
static answer complex_pow(const question *q, number x, number y) {
    if (y.re == 0 && y.im == 0) return (answer){.value = {1, 0}};
    if (x.re == 0 && x.im == 0) return (answer){.value = {y.re > 0 ? 0 : NAN, y.re > 0 ? 0 : NAN}};
    const real condition = 1 + cabsl(Y) * (1 + cabsl(clogl(X)));
    if (!(condition * unit(q, 1) < 0x1p-7L)) return (answer){.how = ANYTHING};
    const wide_complex z = cexpl(Y * clogl(X));
    const real top = highest(compute_of(q->type)), size = cabsl(z);
    if (size > top * (1 - 8 * condition * unit(q, 1)))
        return (answer){.how = size > 2 * top ? NONFINITE : ANYTHING};
    const real normal = fmaxl(size, unit(q, 0) / unit(q, 1));
    return near(q, z, condition * normal, condition * normal);
}

/* Recurrences: p[0] = 1, and p[k+1] = u p[k] - v p[k-1] */

typedef struct {
    real first, u, v;
} step;

#define STEP(name, first, u, v)                                                                    \
    static step name(real x, __attribute__((unused)) real k, __attribute__((unused)) real alpha) { \
        return (step){first, u, v};                                                                \
    }
// clang-format off
STEP(chebyshev_t, x, 2 * x, 1)
STEP(chebyshev_u, 2 * x, 2 * x, 1)
STEP(chebyshev_v, 2 * x - 1, 2 * x, 1)
STEP(chebyshev_w, 2 * x + 1, 2 * x, 1)
STEP(hermite_h, 2 * x, 2 * x, 2 * k)
STEP(hermite_he, x, x, k)
STEP(legendre, x, (2 * k + 1) * x / (k + 1), k / (k + 1))
STEP(laguerre, 1 + alpha - x, (2 * k + 1 + alpha - x) / (k + 1), (k + alpha) / (k + 1))
STEP(gegenbauer, 2 * alpha * x, 2 * (k + alpha) * x / (k + 1), (k - 1 + 2 * alpha) / (k + 1))
// clang-format on

static answer recurrence(const question *q, step (*terms)(real, real, real)) {
    const int n = (int)q->args[1].re;
    real x = q->args[0].re;
    if (n == 0 || isnan(x)) return exactly(n == 0 ? 1 : x);
    if (isinf(x)) x = copysignl(1e400L, x);
    real before = 1, p = terms(x, 0, q->args[2].re).first, largest = fabsl(p) > 1 ? fabsl(p) : 1;
    for (int k = 1; k < n; k++) {
        /* Far past every dtype's range only the sign is left to follow. */
        if (fabsl(p) > 1e4000L) before *= 1e-1000L, p *= 1e-1000L, largest *= 1e-1000L;
        const step s = terms(x, k, q->args[2].re);
        const real next = s.u * p - s.v * before;
        before = p;
        p = next;
        if (fabsl(p) > largest) largest = fabsl(p);
    }
    return within(q, p, 4.0L * (n + 1) * (n + 1) * unit(q, 1) * largest, ANY_ZERO);
}

/* The figures are ULP: OpenCL; CUDA f32 and f64; glibc f32 and f64. */
// clang-format off
#define BUILT_IN(ROW, name, value, ...)                                                            \
    ROW(name, #name, FLOATS, SAME_TYPE, built_in(q, value, __VA_ARGS__))
#define NAMED(ROW, name, kind, how) ROW(name, #name, FLOATS, kind, how)
#define ROWS(ROW)                                                                                  \
    BUILT_IN(ROW, rsqrt, 1 / sqrtl(a), 2, 2, 1, 1, 1)                                              \
    BUILT_IN(ROW, cbrt, cbrtl(a), 2, 1, 1, 1, 4)                                                   \
    BUILT_IN(ROW, exp, expl(a), 3, 2, 1, 1, 1)                                                     \
    BUILT_IN(ROW, exp2, exp2l(a), 3, 2, 1, 1, 1)                                                   \
    BUILT_IN(ROW, exp10, exp10l(a), 3, 2, 1, 1, 2)                                                 \
    BUILT_IN(ROW, expm1, expm1l(a), 3, 1, 1, 1, 1)                                                 \
    BUILT_IN(ROW, ln, logl(a), 3, 1, 1, 1, 1)                                                      \
    BUILT_IN(ROW, log2, log2l(a), 3, 1, 1, 1, 2)                                                   \
    BUILT_IN(ROW, log10, log10l(a), 3, 2, 1, 2, 2)                                                 \
    BUILT_IN(ROW, log1p, log1pl(a), 2, 1, 1, 1, 1)                                                 \
    BUILT_IN(ROW, erf, erfl(a), 16, 2, 2, 1, 1)                                                    \
    BUILT_IN(ROW, erfc, erfcl(a), 16, 4, 5, 3, 5)                                                  \
    BUILT_IN(ROW, sin, sinl(a), 4, 2, 2, 1, 1)                                                     \
    BUILT_IN(ROW, cos, cosl(a), 4, 2, 2, 1, 1)                                                     \
    BUILT_IN(ROW, sincos, q->output ? cosl(a) : sinl(a), 4, 2, 2, 1, 1)                            \
    BUILT_IN(ROW, tan, tanl(a), 5, 4, 2, 1, 1)                                                     \
    BUILT_IN(ROW, asin, asinl(a), 4, 2, 2, 1, 1)                                                   \
    BUILT_IN(ROW, acos, acosl(a), 4, 2, 2, 1, 1)                                                   \
    BUILT_IN(ROW, atan, atanl(a), 5, 2, 2, 1, 1)                                                   \
    BUILT_IN(ROW, sinh, sinhl(a), 4, 3, 2, 2, 2)                                                   \
    BUILT_IN(ROW, cosh, coshl(a), 4, 2, 1, 2, 2)                                                   \
    BUILT_IN(ROW, tanh, tanhl(a), 5, 2, 1, 2, 2)                                                   \
    BUILT_IN(ROW, asinh, asinhl(a), 4, 3, 3, 2, 2)                                                 \
    BUILT_IN(ROW, acosh, acoshl(a), 4, 4, 3, 2, 2)                                                 \
    BUILT_IN(ROW, atanh, atanhl(a), 5, 3, 2, 2, 2)                                                 \
    BUILT_IN(ROW, atan2, atan2l(a, b), 6, 3, 2, 2, 1)                                              \
    BUILT_IN(ROW, hypot, hypotl(a, b), 4, 3, 2, 1, 1)                                              \
    ROW(pow, "pow pow_scalar", FLOATS, SAME_TYPE, built_in(q, powl(a, b), 16, 4, 2, 1, 1))         \
    NAMED(ROW, erfinv, SAME_TYPE, ulps(q, erf_inverse(a), 5))                                      \
    NAMED(ROW, sigmoid, SAME_TYPE, activation(q, sigmoid, a, 0))                                   \
    NAMED(ROW, log_sigmoid, SAME_TYPE, activation(q, log_sigmoid, a, 0))                           \
    NAMED(ROW, softplus, SAME_TYPE, activation(q, softplus, a, 0))                                 \
    NAMED(ROW, silu, SAME_TYPE, activation(q, silu, a, 0))                                         \
    NAMED(ROW, mish, SAME_TYPE, activation(q, mish, a, 0))                                         \
    NAMED(ROW, gelu, SAME_TYPE, activation(q, gelu, a, 0))                                         \
    NAMED(ROW, gelu_tanh, SAME_TYPE, activation(q, gelu_tanh, a, 0))                               \
    NAMED(ROW, elu, SAME_TYPE, ulps(q, elu(a, b), 8))                                              \
    NAMED(ROW, swiglu, SAME_TYPE, swiglu(q, a, b))                                                 \
    NAMED(ROW, relu_grad, GRADIENT, exactly(a <= 0 ? 0 : b)) \
    ROW(leaky_grad, "leaky_relu_grad prelu_scalar_grad", FLOATS, GRADIENT, leaky_grad(q, a, b, c)) \
    NAMED(ROW, prelu_grad, GRADIENT, leaky_grad(q, a, c, b)) \
    NAMED(ROW, elu_grad, GRADIENT, elu_grad(q, a, b, c)) \
    NAMED(ROW, sigmoid_grad, GRADIENT, seeded(q, sigmoid_slope, a, b)) \
    NAMED(ROW, log_sigmoid_grad, GRADIENT, seeded(q, log_sigmoid_slope, a, b)) \
    NAMED(ROW, softplus_grad, GRADIENT, seeded(q, sigmoid, a, b)) \
    NAMED(ROW, silu_grad, GRADIENT, seeded(q, silu_slope, a, b)) \
    NAMED(ROW, mish_grad, GRADIENT, seeded(q, mish_slope, a, b)) \
    NAMED(ROW, gelu_grad, GRADIENT, seeded(q, gelu_slope, a, b)) \
    NAMED(ROW, gelu_tanh_grad, GRADIENT, seeded(q, gelu_tanh_slope, a, b)) \
    NAMED(ROW, swiglu_grad, GRADIENT, swiglu_grad(q, a, b, c)) \
    NAMED(ROW, logaddexp, SAME_TYPE, logaddexp(q, a, b))                                           \
    NAMED(ROW, lerp, SAME_TYPE, lerp(q, a, b, c))                                                  \
    NAMED(ROW, floor_div, SAME_TYPE, floor_div(q, a, b))                                           \
    NAMED(ROW, chebyshev_t, HAS_DEGREE, recurrence(q, chebyshev_t))                                \
    NAMED(ROW, chebyshev_u, HAS_DEGREE, recurrence(q, chebyshev_u))                                \
    NAMED(ROW, chebyshev_v, HAS_DEGREE, recurrence(q, chebyshev_v))                                \
    NAMED(ROW, chebyshev_w, HAS_DEGREE, recurrence(q, chebyshev_w))                                \
    NAMED(ROW, hermite_h, HAS_DEGREE, recurrence(q, hermite_h))                                    \
    NAMED(ROW, hermite_he, HAS_DEGREE, recurrence(q, hermite_he))                                  \
    NAMED(ROW, legendre_p, HAS_DEGREE, recurrence(q, legendre))                                    \
    NAMED(ROW, gegenbauer_c, HAS_DEGREE, recurrence(q, gegenbauer))                                \
    ROW(laguerre, "laguerre_l laguerre_gen", FLOATS, HAS_DEGREE, recurrence(q, laguerre))          \
    ROW(complex_mul, "mul mul_scalar", COMPLEXES, SAME_TYPE, arithmetic(q, X * Y))                 \
    ROW(complex_div, "div div_scalar", COMPLEXES, SAME_TYPE, quotient(q, x, y))                    \
    ROW(complex_square, "square", COMPLEXES, SAME_TYPE, arithmetic(q, X * X))                      \
    ROW(complex_recip, "recip", COMPLEXES, SAME_TYPE, reciprocal(q, x))                            \
    ROW(complex_sqrt, "sqrt", COMPLEXES, SAME_TYPE, by_parts(q, csqrtl(X)))                        \
    ROW(complex_exp, "exp", COMPLEXES, SAME_TYPE, by_parts(q, cexpl(X)))                           \
    ROW(complex_ln, "ln", COMPLEXES, SAME_TYPE, complex_log(q, clogl(X)))                          \
    ROW(complex_sin, "sin", COMPLEXES, SAME_TYPE, periodic(q, csinl(X), 1))                        \
    ROW(complex_cos, "cos", COMPLEXES, SAME_TYPE, periodic(q, ccosl(X), 1))                        \
    ROW(complex_tan, "tan", COMPLEXES, SAME_TYPE, periodic(q, ctanl(X), 2))                        \
    ROW(complex_sinh, "sinh", COMPLEXES, SAME_TYPE, periodic(q, csinhl(X), 1))                     \
    ROW(complex_cosh, "cosh", COMPLEXES, SAME_TYPE, periodic(q, ccoshl(X), 1))                     \
    ROW(complex_tanh, "tanh", COMPLEXES, SAME_TYPE, periodic(q, ctanhl(X), 2))                     \
    ROW(complex_pow, "pow pow_scalar", COMPLEXES, SAME_TYPE, complex_pow(q, x, y))                 \
    ROW(complex_abs, "abs", COMPLEXES, TO_PART, built_in(q, hypotl(a, x.im), 4, 3, 2, 1, 1))       \
    ROW(angle, "angle", COMPLEXES, TO_PART, built_in(q, atan2l(x.im, a), 6, 3, 2, 2, 1))

ROWS(AS_FUNCTION)

const reference_row maths_rows[] = {ROWS(AS_ROW) {0}};
// clang-format on
