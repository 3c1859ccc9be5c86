/* Bytes that grow at their end. Once memory has run out, nothing more is added. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    char *data; /* from malloc */
    size_t size, room;
    bool failed;
} okl_buffer;

void okl__put_bytes(okl_buffer *to, const void *data, size_t size);
/* These add no NUL, and no locale changes them. The numbers are not negative. */
void okl__put_text(okl_buffer *to, const char *text);
void okl__put_number(okl_buffer *to, int64_t value);
void okl__put_thousandths(okl_buffer *to, int64_t value);
/* As the inside of a JSON string. A byte that is not UTF-8 becomes U+FFFD. */
void okl__put_escaped(okl_buffer *to, const char *text);
