#include "settings.h"

#include "error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *okl__setting(const char *name) {
    return secure_getenv(name);
}

int64_t okl__parse_number(const char *text) {
    const size_t digits = strspn(text, "0123456789");
    return digits == 0 || digits > 18 || text[digits] ? -1 : strtoll(text, NULL, 10);
}

int64_t okl__number_setting(const char *name, int64_t least, int64_t most, int64_t otherwise) {
    const char *text = okl__setting(name);
    if (!text || !*text) return otherwise;
    const int64_t value = okl__parse_number(text);
    if (value >= least && value <= most) return value;
    okl__log("ignoring %s=%s: expected a whole number from %" PRId64 " to %" PRId64, name, text,
             least, most);
    return otherwise;
}
