#include "program.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void fail(const char *format, ...) {
    char message[8192]; /* written at once, so that those of several ranks do not mix */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
    exit(EXIT_FAILURE);
}

void check(okl_status status) {
    if (status != OKL_OK) fail("%s", okl_last_error());
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) fail("out of memory");
    return memory;
}

double number(const char *name, const char *text, double least, double most) {
    char *end;
    const double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= most))
        fail("%s takes a number from %g to %g, not '%s'", name, least, most, text);
    return value;
}

int64_t whole(const char *name, const char *text, double least, double most) {
    const double value = number(name, text, least, most);
    if (value != (double)(int64_t)value) fail("%s takes a whole number, not '%s'", name, text);
    return (int64_t)value;
}

double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
