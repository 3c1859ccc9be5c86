#include "error.h"

#include "settings.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_BYTES = 4096 };

static _Thread_local char last_error[MESSAGE_BYTES];

const char *okl_last_error(void) {
    return last_error;
}

void okl__set_error(const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    if (vsnprintf(message, sizeof message, format, args) < 0) message[0] = '\0';
    va_end(args);
    memcpy(last_error, message, strlen(message) + 1);
}

void okl__log(const char *format, ...) {
    const char *setting = okl__setting("OPKILN_LOG");
    if (!setting || strcmp(setting, "1") != 0) return;
    char message[MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    if (vsnprintf(message, sizeof message, format, args) >= 0)
        fprintf(stderr, "opkiln: %s\n", message);
    va_end(args);
}

okl_list_text okl__list_text(int count, const int64_t *items) {
    okl_list_text list = {"["};
    size_t length = 1;
    for (int i = 0; items && i < count && i < OKL_MAX_RANK; i++)
        length += (size_t)snprintf(list.text + length, sizeof list.text - length, "%s%" PRId64,
                                   i ? ", " : "", items[i]);
    list.text[length] = ']';
    return list;
}
