#include "numbers.h"

#include <stdio.h>
#include <string.h>

static const struct format {
    int size, fraction_bits, min_exponent;
    real highest;
} formats[] = {
    [OKL_BOOL] = {1, 0, 0, 1},           [OKL_I8] = {1, 0, 0, INT8_MAX},
    [OKL_I16] = {2, 0, 0, INT16_MAX},    [OKL_I32] = {4, 0, 0, INT32_MAX},
    [OKL_I64] = {8, 0, 0, INT64_MAX},    [OKL_U8] = {1, 0, 0, UINT8_MAX},
    [OKL_U16] = {2, 0, 0, UINT16_MAX},   [OKL_U32] = {4, 0, 0, UINT32_MAX},
    [OKL_U64] = {8, 0, 0, UINT64_MAX},   [OKL_F8E4M3] = {1, 3, -6, 448},
    [OKL_F8E5M2] = {1, 2, -14, 57344},   [OKL_BF16] = {2, 7, -126, 0x1.FEp127},
    [OKL_F16] = {2, 10, -14, 65504},     [OKL_F32] = {4, 23, -126, FLT_MAX},
    [OKL_F64] = {8, 52, -1022, DBL_MAX}, [OKL_C64] = {8, 0, 0, 0},
    [OKL_C128] = {16, 0, 0, 0},
};

int size_of(okl_dtype dtype) {
    return formats[dtype].size;
}

okl_dtype part_of(okl_dtype dtype) {
    return dtype == OKL_C64 ? OKL_F32 : dtype == OKL_C128 ? OKL_F64 : dtype;
}

okl_dtype compute_of(okl_dtype dtype) {
    return part_of(dtype) == OKL_F64 ? OKL_F64 : OKL_F32;
}

real highest(okl_dtype dtype) {
    return formats[dtype].highest;
}

real lowest(okl_dtype dtype) {
    return among(dtype, FLOATS) ? -highest(dtype) : among(dtype, SINTS) ? -highest(dtype) - 1 : 0;
}

/* Nearly every one is a normal double, whose bits are far quicker to write than ldexpl is. */
static real power_of_two(int exponent) {
    if (exponent < -1022 || exponent > 1023) return ldexpl(1, exponent);
    double power;
    memcpy(&power, &(uint64_t){(uint64_t)(exponent + 1023) << 52}, sizeof power);
    return power;
}

static int exponent_of(const struct format *format, real x) {
    const int exponent = x != 0 && isfinite(x) ? ilogbl(x) : format->min_exponent;
    return exponent > format->min_exponent ? exponent : format->min_exponent;
}

real ulp(okl_dtype dtype, real x) {
    return power_of_two(exponent_of(&formats[dtype], x) - formats[dtype].fraction_bits);
}

real round_to(okl_dtype dtype, real x) {
    if (dtype == OKL_BOOL) return x != 0;
    if (among(dtype, INTS))
        return isnan(x) ? 0 : truncl(fminl(fmaxl(x, lowest(dtype)), highest(dtype))) + 0;
    if (isnan(x)) return x;
    if (isfinite(x)) {
        const real unit = ulp(dtype, x), rounded = rintl(x / unit) * unit;
        if (fabsl(rounded) <= highest(dtype)) return rounded;
    }
    return dtype == OKL_F8E4M3 ? NAN : copysignl(INFINITY, x);
}

real wrap_to(okl_dtype dtype, integer x) {
    const integer span = (integer)1 << 8 * size_of(dtype), low = x & (span - 1);
    return among(dtype, SINTS) && low >= span / 2 ? (real)(int64_t)(low - span) : (uint64_t)low;
}

/* The bits of infinity; f8e4m3 has none, and only its last code is NaN. */
static uint64_t first_special(okl_dtype dtype) {
    const uint64_t sign = UINT64_C(1) << (8 * size_of(dtype) - 1);
    return dtype == OKL_F8E4M3 ? sign - 1 : sign - (UINT64_C(1) << formats[dtype].fraction_bits);
}

static real load_real(okl_dtype dtype, const void *from) {
    const struct format *format = &formats[dtype];
    uint64_t bits = 0;
    memcpy(&bits, from, format->size);
    if (dtype == OKL_BOOL) return bits;
    if (among(dtype, INTS)) return wrap_to(dtype, bits);
    const uint64_t sign = UINT64_C(1) << (8 * format->size - 1), size = bits & (sign - 1);
    const int field = (int)(size >> format->fraction_bits), steps = field ? field - 1 : 0;
    real x = size == first_special(dtype) && dtype != OKL_F8E4M3 ? INFINITY : NAN;
    if (size < first_special(dtype))
        x = (size - ((uint64_t)steps << format->fraction_bits)) *
            power_of_two(format->min_exponent + steps - format->fraction_bits);
    return bits & sign ? -x : x;
}

static void store_real(okl_dtype dtype, void *to, real value) {
    const struct format *format = &formats[dtype];
    const real x = round_to(dtype, value);
    const uint64_t sign = UINT64_C(1) << (8 * format->size - 1);
    uint64_t bits;
    if (!among(dtype, FLOATS))
        bits = x < 0 ? (uint64_t)(int64_t)x : (uint64_t)x;
    else if (isnan(x))
        bits = sign - 1;
    else if (isinf(x))
        bits = first_special(dtype);
    else
        bits =
            ((uint64_t)(exponent_of(format, x) - format->min_exponent) << format->fraction_bits) +
            (uint64_t)(fabsl(x) / ulp(dtype, x));
    if (among(dtype, FLOATS) && signbit(x)) bits |= sign;
    memcpy(to, &bits, format->size);
}

number load(okl_dtype dtype, const void *from) {
    const okl_dtype part = part_of(dtype);
    return (number){load_real(part, from),
                    part == dtype ? 0 : load_real(part, (const char *)from + size_of(part))};
}

void store(okl_dtype dtype, void *to, number value) {
    const okl_dtype part = part_of(dtype);
    store_real(part, to, value.re);
    if (part != dtype) store_real(part, (char *)to + size_of(part), value.im);
}

bool same_real(real a, real b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

bool same_element(okl_dtype dtype, const void *a, const void *b) {
    if (!memcmp(a, b, size_of(dtype))) return true;
    const number x = load(dtype, a), y = load(dtype, b);
    return same_real(x.re, y.re) && same_real(x.im, y.im);
}

element_text show(okl_dtype dtype, const void *element) {
    element_text shown;
    const number x = load(dtype, element);
    unsigned long long bits = 0;
    if (among(dtype, COMPLEXES)) {
        snprintf(shown.text, sizeof shown.text, "%.17Lg%+.17Lgi", x.re, x.im);
    } else if (among(dtype, FLOATS)) {
        memcpy(&bits, element, size_of(dtype));
        snprintf(shown.text, sizeof shown.text, "%.17Lg (0x%llX)", x.re, bits);
    } else {
        snprintf(shown.text, sizeof shown.text, "%.0Lf", x.re);
    }
    return shown;
}
