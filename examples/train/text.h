/* The file to learn. Only the rows that a step needs are read, so its size costs nothing. */
#ifndef TEXT_H
#define TEXT_H

#include <stdint.h>

typedef struct {
    const char *path;
    int file;
    int64_t size, row; /* in bytes */
} text;

text open_text(const char *path, int64_t row);
/* Reads some of an endless sequence of rows, which lie scattered over the file. */
void read_rows(const text *t, uint8_t *rows, uint64_t first, int64_t count);

#endif
