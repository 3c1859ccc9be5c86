/* The ops that have one right result. */
#include "reference.h"

static answer pair(real re, real im) {
    return (answer){.value = {re, im}};
}
static answer moved(int from) {
    return (answer){.how = MOVED, .from = from};
}

/* Integers */

#define A ((integer)a)
#define B ((integer)b)
#define WRAPS(value) exactly(wrap_to(q->out_type, value))

static integer product(integer a, integer b) {
    return (uint64_t)a * (uint64_t)b;
}

static integer floor_quotient(integer a, integer b) {
    return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0;
}

static integer power(integer base, integer exponent) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 ? base : 1) : 0;
    if (exponent == 0) return 1;
    const integer root = power(base, exponent / 2);
    return product(product(root, root), exponent % 2 ? base : 1);
}

static integer floor_root(integer x) {
    integer root = 0;
    for (integer bit = (integer)1 << 32; bit; bit /= 2)
        if ((root + bit) * (root + bit) <= x) root += bit;
    return root;
}

/* Of the dtype's bits, those that are set, or those above the highest of them. */
static integer count_bits(const question *q, integer x, bool leading) {
    int set = 0, above = 0;
    for (int bit = 0; bit < 8 * size_of(q->type); bit++) {
        set += (int)(x >> bit & 1);
        above = x >> bit & 1 ? 0 : above + 1;
    }
    return leading ? above : set;
}

/* By halves of b, since two u64 multiply to more than an `integer` holds. */
static integer high_half(const question *q, integer a, integer b) {
    if (size_of(q->type) < 8) return a * b >> 8 * size_of(q->type);
    return (a * (b >> 32) + (a * (b & UINT32_MAX) >> 32)) >> 32;
}

/* Floats: one operation in the compute type, as a long double would round twice. */

#define IN_C(a, op, b)                                                                             \
    (compute_of(q->type) == OKL_F64 ? (real)((double)(a)op(double)(b))                             \
                                    : (real)((float)(a)op(float)(b)))
#define CALL_IN_C(name, ...)                                                                       \
    exactly(compute_of(q->type) == OKL_F64 ? name(__VA_ARGS__) : name##f(__VA_ARGS__))

static real greater(real a, real b) {
    return isnan(a) || isnan(b) ? NAN : a > b || (a == b && signbit(b)) ? a : b;
}

static real lesser(real a, real b) {
    return -greater(-a, -b);
}

static answer float_mod(const question *q, real a, real b) {
    const real r = fmodl(a, b);
    return exactly(r == 0 ? copysignl(0, b) : (r < 0) != (b < 0) ? IN_C(r, +, b) : r);
}

/* Comparisons */

static bool is_true(number x) {
    return x.re != 0 || x.im != 0;
}

/* A scalar is first rounded to the dtype; a tensor's element already is. */
static real in_type(const question *q, real b) {
    return round_to(part_of(q->type), b);
}

static bool equal(const question *q, number x, number y) {
    return x.re == in_type(q, y.re) && x.im == in_type(q, y.im);
}

/* Casts */

bool fits(real x, okl_dtype dtype) {
    return x >= lowest(dtype) && x <= highest(dtype);
}

static answer cast(const question *q) {
    const number x = q->args[0];
    if (q->out_type == OKL_BOOL) return exactly(is_true(x));
    if (among(q->type, INTS) && among(q->out_type, INTS)) return WRAPS((integer)x.re);
    return (answer){.value = x};
}

static answer cast_saturate(const question *q) {
    const real x = q->args[0].re, low = lowest(q->out_type), high = highest(q->out_type);
    return exactly(x < low ? low : x > high ? high : x);
}

// clang-format off
#define ROWS(ROW)                                                                                  \
    ROW(int_add, "add add_scalar", INTS, SAME_TYPE, WRAPS(A + B))                                  \
    ROW(int_sub, "sub sub_scalar", INTS, SAME_TYPE, WRAPS(A - B))                                  \
    ROW(int_mul, "mul mul_scalar", INTS, SAME_TYPE, WRAPS(product(A, B)))                          \
    ROW(int_div, "div div_scalar", INTS, SAME_TYPE, WRAPS(B ? A / B : 0))                          \
    ROW(int_rem, "rem", INTS, SAME_TYPE, WRAPS(B ? A % B : 0))                                     \
    ROW(int_floor_div, "floor_div", INTS, SAME_TYPE, WRAPS(floor_quotient(A, B)))                  \
    ROW(int_mod, "mod", INTS, SAME_TYPE, WRAPS(B ? A - B * floor_quotient(A, B) : 0))              \
    ROW(int_neg, "neg", INTS, SAME_TYPE, WRAPS(-A))                                                \
    ROW(int_square, "square", INTS, SAME_TYPE, WRAPS(product(A, A)))                               \
    ROW(int_abs, "abs", INTS, SAME_TYPE, WRAPS(A < 0 ? -A : A))                                    \
    ROW(int_pow, "pow pow_scalar", INTS, SAME_TYPE, WRAPS(power(A, B)))                            \
    ROW(int_sqrt, "sqrt", INTS, SAME_TYPE, WRAPS(floor_root(A)))                                   \
    ROW(bit_and, "bit_and", INTS, SAME_TYPE, WRAPS(A & B))                                         \
    ROW(bit_or, "bit_or", INTS, SAME_TYPE, WRAPS(A | B))                                           \
    ROW(bit_xor, "bit_xor", INTS, SAME_TYPE, WRAPS(A ^ B))                                         \
    ROW(popcount, "popcount", INTS, SAME_TYPE, WRAPS(count_bits(q, A, false)))                     \
    ROW(clz, "clz", INTS, SAME_TYPE, WRAPS(count_bits(q, A, true)))                                \
    ROW(mulhi, "mulhi", INTS, SAME_TYPE, WRAPS(high_half(q, A, B)))                                \
    ROW(bit_not, "bit_not", INTS, SAME_TYPE, WRAPS(~A))                                            \
    ROW(shl, "shift_left", INTS, SAME_TYPE, WRAPS(B < 0 || B > 63 ? 0 : (uint64_t)A << B))         \
    ROW(shr, "shift_right", INTS, SAME_TYPE, WRAPS(A >> (B < 0 || B > 63 ? 64 : B)))               \
    ROW(add, "add add_scalar", FLOATS | COMPLEXES, SAME_TYPE,                                      \
        pair(IN_C(a, +, b), IN_C(x.im, +, y.im)))                                                  \
    ROW(sub, "sub sub_scalar", FLOATS | COMPLEXES, SAME_TYPE,                                      \
        pair(IN_C(a, -, b), IN_C(x.im, -, y.im)))                                                  \
    ROW(neg, "neg", FLOATS | COMPLEXES, SAME_TYPE, pair(-a, -x.im))                                \
    ROW(mul, "mul mul_scalar", FLOATS, SAME_TYPE, exactly(IN_C(a, *, b)))                          \
    ROW(div, "div div_scalar", FLOATS, SAME_TYPE, exactly(IN_C(a, /, b)))                          \
    ROW(square, "square", FLOATS, SAME_TYPE, exactly(IN_C(a, *, a)))                               \
    ROW(recip, "recip", FLOATS, SAME_TYPE, exactly(IN_C(1, /, a)))                                 \
    ROW(sqrt, "sqrt", FLOATS, SAME_TYPE, CALL_IN_C(sqrt, a))                                       \
    ROW(fma, "fma", FLOATS, SAME_TYPE, CALL_IN_C(fma, a, b, c))                                    \
    ROW(axpy, "axpy", FLOATS, SAME_TYPE, CALL_IN_C(fma, c, a, b))                                  \
    ROW(rem, "rem", FLOATS, SAME_TYPE, exactly(fmodl(a, b)))                                       \
    ROW(mod, "mod", FLOATS, SAME_TYPE, float_mod(q, a, b))                                         \
    ROW(abs, "abs", FLOATS, SAME_TYPE, exactly(fabsl(a)))                                          \
    ROW(copysign, "copysign", FLOATS, SAME_TYPE, exactly(copysignl(a, b)))                         \
    ROW(floor, "floor", FLOATS, SAME_TYPE, exactly(floorl(a)))                                     \
    ROW(ceil, "ceil", FLOATS, SAME_TYPE, exactly(ceill(a)))                                        \
    ROW(trunc, "trunc", FLOATS, SAME_TYPE, exactly(truncl(a)))                                     \
    ROW(round, "round", FLOATS, SAME_TYPE, exactly(rintl(a)))                                      \
    ROW(leaky, "leaky_relu prelu prelu_scalar", FLOATS, SAME_TYPE,                                 \
        exactly(a > 0 ? a : a == -INFINITY && b == 0 ? -b : IN_C(b, *, a)))                        \
    ROW(isnan, "isnan", FLOATS, TO_BOOL, exactly(isnan(a)))                                        \
    ROW(isinf, "isinf", FLOATS, TO_BOOL, exactly(isinf(a)))                                        \
    ROW(isfinite, "isfinite", FLOATS, TO_BOOL, exactly(isfinite(a)))                               \
    ROW(maximum, "maximum maximum_scalar", REALS, SAME_TYPE, exactly(greater(a, b)))               \
    ROW(minimum, "minimum minimum_scalar", REALS, SAME_TYPE, exactly(lesser(a, b)))                \
    ROW(clamp, "clamp", REALS, SAME_TYPE, exactly(lesser(greater(a, b), c)))                       \
    ROW(relu, "relu", REALS, SAME_TYPE, exactly(greater(a, 0)))                                    \
    ROW(sign, "sign", REALS, SAME_TYPE, exactly(isnan(a) ? a : (a > 0) - (a < 0)))                 \
    ROW(eq, "eq eq_scalar", ALL_DTYPES, TO_BOOL, exactly(equal(q, x, y)))                          \
    ROW(ne, "ne ne_scalar", ALL_DTYPES, TO_BOOL, exactly(!equal(q, x, y)))                         \
    ROW(lt, "lt lt_scalar", REALS | BOOLS, TO_BOOL, exactly(a < in_type(q, b)))                    \
    ROW(le, "le le_scalar", REALS | BOOLS, TO_BOOL, exactly(a <= in_type(q, b)))                   \
    ROW(gt, "gt gt_scalar", REALS | BOOLS, TO_BOOL, exactly(a > in_type(q, b)))                    \
    ROW(ge, "ge ge_scalar", REALS | BOOLS, TO_BOOL, exactly(a >= in_type(q, b)))                   \
    ROW(not, "logical_not", ALL_DTYPES, TO_BOOL, exactly(!is_true(x)))                             \
    ROW(and, "logical_and", ALL_DTYPES, TO_BOOL, exactly(is_true(x) && is_true(y)))                \
    ROW(or, "logical_or", ALL_DTYPES, TO_BOOL, exactly(is_true(x) || is_true(y)))                  \
    ROW(xor, "logical_xor", ALL_DTYPES, TO_BOOL, exactly(is_true(x) != is_true(y)))                \
    ROW(real, "real", COMPLEXES, TO_PART, exactly(a))                                              \
    ROW(imag, "imag", COMPLEXES, TO_PART, exactly(x.im))                                           \
    ROW(conj, "conj", COMPLEXES, SAME_TYPE, pair(a, -x.im))                                        \
    ROW(complex, "complex", COMPLEXES, FROM_PARTS, pair(a, b))                                     \
    ROW(copy, "copy", ALL_DTYPES, SAME_TYPE, moved(0))                                             \
    ROW(select, "select", ALL_DTYPES, SELECTS, moved(a != 0 ? 1 : 2))                              \
    ROW(fill, "fill", ALL_DTYPES, SAME_TYPE, pair(a, x.im))

ROWS(AS_FUNCTION)

const reference_row exact_rows[] = {
    ROWS(AS_ROW)
    {"cast", ALL_DTYPES, CASTS, ALL_DTYPES, cast},
    {"cast_checked", ALL_DTYPES, CASTS, INTS, cast},
    {"cast_saturate", REALS, CASTS, REALS, cast_saturate},
    {0},
};
// clang-format on
