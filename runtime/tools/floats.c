#include "floats.h"

#include "base/integers.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PRECISION = 8, MAX_DIGITS = 17 };

static double round_to(okl_dtype dtype, double x) {
    if (dtype != OKL_F16 || x == 0) return dtype == OKL_F32 ? (float)x : x;
    const int unit = (int)okl__max(ilogb(x), -14) - 10;
    return ldexp(nearbyint(ldexp(x, -unit)), unit);
}

/* digits * 10^power */
typedef struct {
    int64_t digits;
    int power;
} decimal;

static decimal nearest(double x, int count) {
    char text[48], *at = text;
    snprintf(text, sizeof text, "%.*e", count - 1, x);
    int64_t digits = 0;
    for (; *at != 'e'; at++)
        if (*at >= '0' && *at <= '9') digits = digits * 10 + (*at - '0');
    return (decimal){digits, (int)strtol(at + 1, NULL, 10) - (count - 1)};
}

static bool reads_as(decimal d, okl_dtype dtype, double x) {
    char text[48];
    snprintf(text, sizeof text, "%" PRId64 "e%d", d.digits, d.power);
    return x == (dtype == OKL_F32 ? strtof(text, NULL) : round_to(dtype, strtod(text, NULL)));
}

/* The fewest digits from `least` on that tell x from its neighbours, or else the `most`. */
static decimal shortest(okl_dtype dtype, double x, int least, int most) {
    for (int count = least;; count++) {
        const decimal near = nearest(x, count), above = {near.digits + 1, near.power};
        if (reads_as(near, dtype, x)) return near;
        /* A power of two has more room above it than below. */
        if (reads_as(above, dtype, x)) return above;
        if (count >= most) return near;
    }
}

/* The sign and what is before the point; what is after it, less its last zeros; the exponent. */
typedef struct {
    char whole[48], fraction[48];
    int exponent;
} parts;

/* Of a finite x, with `least` to `most` digits after the point. Without `scientific`, x is 0 or
 * from about 1e-4 to 1e16, and `least` is 0. */
static parts split(const okl_float_style *style, double x, int least, int most) {
    static const char zeros[] = "0000000000000000";
    const int before = style->scientific ? 1 : nearest(fabs(x), MAX_DIGITS).power + MAX_DIGITS;
    const decimal d = shortest(style->dtype, fabs(x), least + 1, before + most);
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, d.digits);
    parts p = {.exponent = length - 1 + d.power};
    const int point = style->scientific ? 1 : p.exponent + 1;
    while (length > 1 && digits[length - 1] == '0') digits[--length] = '\0';
    if (x == 0) p.exponent = 0;
    const int shown = (int)okl__max(0, okl__min(point, length));
    const char *sign = signbit(x) ? "-" : style->imaginary ? "+" : "";
    snprintf(p.whole, sizeof p.whole, "%s%.*s%.*s", sign, shown, digits,
             point > 0 ? point - shown : 1, zeros);
    snprintf(p.fraction, sizeof p.fraction, "%.*s%s", point < 0 ? -point : 0, zeros,
             digits + shown);
    return p;
}

static const char *special(double x, bool plus) {
    const char *text = isnan(x) ? "+nan" : x < 0 ? "-inf" : "+inf";
    return text + (*text == '+' && !plus);
}

static double scientific_from(okl_dtype dtype, double for_f64) {
    return dtype == OKL_F16 ? 1e3 : dtype == OKL_F32 ? 1e6 : for_f64;
}

static void widen(int *width, size_t needed) {
    *width = (int)okl__max(*width, (int64_t)needed);
}

okl_float_style okl__float_style(okl_dtype dtype, bool imaginary, const double *values,
                                 int64_t count) {
    double low = INFINITY, high = 0;
    size_t special_width = 0;
    for (const double *x = values; x < values + count; x++) {
        if (!isfinite(*x) && special_width < 4) special_width = strlen(special(*x, imaginary));
        if (!isfinite(*x) || *x == 0) continue;
        low = fmin(low, fabs(*x));
        high = fmax(high, fabs(*x));
    }
    okl_float_style style = {.dtype = dtype, .imaginary = imaginary, .exponent = 2};
    style.scientific = high >= scientific_from(dtype, 1e8) || low < round_to(dtype, 1e-4) ||
                       round_to(dtype, high / low) > 1000;
    for (const double *x = values; x < values + count; x++) {
        if (!isfinite(*x)) continue;
        const parts p = split(&style, *x, 0, PRECISION);
        widen(&style.whole, strlen(p.whole));
        widen(&style.fraction, strlen(p.fraction));
        if (abs(p.exponent) >= 100) style.exponent = 3;
    }
    const size_t rest = 1 + (size_t)style.fraction;
    if (!style.scientific && special_width > rest) widen(&style.whole, special_width - rest);
    return style;
}

void okl__say_element(okl_text *to, const okl_float_style *style, double x) {
    const char *unit = style->imaginary ? "j" : "";
    if (!isfinite(x)) {
        const int right = style->fraction + (style->scientific ? 2 + style->exponent : 0);
        okl__say(to, "%*s%s", style->whole + 1 + right, special(x, style->imaginary), unit);
        return;
    }
    const parts p = style->scientific ? split(style, x, style->fraction, style->fraction)
                                      : split(style, x, 0, PRECISION);
    const int spare = style->fraction - (int)strlen(p.fraction);
    okl__say(to, "%*s.%s", style->whole, p.whole, p.fraction);
    if (style->scientific)
        okl__say(to, "%.*de%+.*d%s", spare, 0, style->exponent, p.exponent, unit);
    else
        okl__say(to, "%s%*s", unit, spare, "");
}

/* `ending` follows a whole number that has no exponent. */
static void say_part(okl_text *to, okl_dtype dtype, double x, bool plus, const char *ending) {
    if (!isfinite(x)) {
        okl__say(to, "%s", special(x, plus));
        return;
    }
    okl_float_style style = {.dtype = dtype, .imaginary = plus};
    style.scientific = x != 0 && (fabs(x) < 1e-4 || fabs(x) >= scientific_from(dtype, 1e16));
    const parts p = split(&style, x, 0, 2 * MAX_DIGITS);
    okl__say(to, "%s%s%s", p.whole, *p.fraction ? "." : style.scientific ? "" : ending, p.fraction);
    if (style.scientific) okl__say(to, "e%+.2d", p.exponent);
}

void okl__say_alone(okl_text *to, okl_dtype dtype, double re, const double *im) {
    const bool pair = im && (re != 0 || signbit(re));
    if (pair) okl__say(to, "(");
    if (pair || !im) say_part(to, dtype, re, false, im ? "" : ".0");
    if (!im) return;
    say_part(to, dtype, *im, pair, "");
    okl__say(to, pair ? "j)" : "j");
}
