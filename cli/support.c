/* Quitting with a message, memory and text that last, and the clock. */
#include "cli.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void quit(int code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    fflush(stdout);
    fputs("opkiln: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    exit(code);
}

void must(okl_status status) {
    if (status == OKL_OK) return;
    const bool mistaken =
        status == OKL_ERROR_ARGUMENT || status == OKL_ERROR_DTYPE || status == OKL_ERROR_SHAPE;
    const int code = status == OKL_ERROR_NO_DEVICE ? EXIT_MISSING : EXIT_FAILED;
    quit(mistaken ? EXIT_USAGE : code, "%s", okl_last_error());
}

/* Blocks stay on a list until the process ends, so that leak checkers know they are held. */
void *must_allocate(size_t count, size_t size) {
    static void *volatile latest;
    enum { HEADER = 16 };
    void **block = count < (SIZE_MAX - HEADER) / size ? calloc(1, HEADER + count * size) : NULL;
    if (!block) quit(EXIT_FAILED, "out of memory");
    *block = latest;
    latest = block;
    return (char *)block + HEADER;
}

const char *const *split(const char *text, const char *separators) {
    const size_t size = strlen(text) + 1;
    char *rest = memcpy(must_allocate(size, 1), text, size);
    const char **fields = must_allocate(size + 1, sizeof *fields);
    for (int i = 0; rest; i++) fields[i] = strsep(&rest, separators);
    return fields;
}

char *text_of(const char *format, ...) {
    va_list values, again;
    va_start(values, format);
    va_copy(again, values);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, values) + 1;
    char *text = must_allocate(size, 1);
    vsnprintf(text, size, format, again);
    va_end(again);
    va_end(values);
    return text;
}

bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
