#include "text.h"

#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void okl__say(okl_text *to, const char *format, ...) {
    const size_t room = sizeof to->text - to->length;
    va_list args;
    va_start(args, format);
    const int wanted = vsnprintf(to->text + to->length, room, format, args);
    va_end(args);
    if (wanted > 0) to->length += (size_t)wanted < room ? (size_t)wanted : room - 1;
}

static void append_real(okl_text *to, const char *before, double value, bool single) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    const locale_t apps = uselocale(plain);
    char text[40];
    const bool whole = value > -1e17 && value < 1e17 && value == (double)(int64_t)value;
    for (int digits = whole ? 17 : 6; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (single ? strtof(text, NULL) == value : strtod(text, NULL) == value) break;
    }
    uselocale(apps);
    if (plain) freelocale(plain);
    okl__say(to, "%s%s", text[0] == '-' ? "" : before, text);
}

void okl__say_scalar(okl_text *to, okl_scalar value, bool single) {
    if (value.dtype == OKL_I64) okl__say(to, "%" PRId64, value.as.i);
    if (value.dtype == OKL_U64) okl__say(to, "%" PRIu64, value.as.u);
    if (value.dtype == OKL_F64 || value.dtype == OKL_C128)
        append_real(to, "", value.as.f[0], single);
    if (value.dtype == OKL_C128) {
        append_real(to, "+", value.as.f[1], single);
        okl__say(to, "i");
    }
}
