/* Builds a message piece by piece. */
#pragma once

#include "error.h"

#include <opkiln/op.h>

typedef struct {
    size_t length;
    char text[1024]; /* what does not fit is cut off */
} okl_text;

OKL_PRINTF(2) void okl__say(okl_text *to, const char *format, ...);

/* With as few digits as give the value back; an f32's if `single`. No locale changes the text. */
void okl__say_scalar(okl_text *to, okl_scalar value, bool single);
