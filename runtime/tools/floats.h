/* Floats as NumPy prints them. `dtype` is f16, f32 or f64, and the values are exact in it. These
 * need the default float mode, but no locale changes them. */
#pragma once

#include "base/text.h"

/* How all the floats of an array, or all their real or imaginary parts, are laid out. */
typedef struct {
    okl_dtype dtype;
    bool imaginary, scientific;
    int whole, fraction, exponent; /* the widths of those parts */
} okl_float_style;

okl_float_style okl__float_style(okl_dtype dtype, bool imaginary, const double *values,
                                 int64_t count);
void okl__say_element(okl_text *to, const okl_float_style *style, double x);

/* A tensor of rank 0, which has all its digits. `im` is NULL unless it is complex. */
void okl__say_alone(okl_text *to, okl_dtype dtype, double re, const double *im);
