/* GGUF's block formats, written by hand. */
#ifndef SUPPORT_REFERENCE_PACKED_H
#define SUPPORT_REFERENCE_PACKED_H

#include "numbers.h"

enum { LONGEST_BLOCK = 256 };

typedef struct {
    const char *name;
    int weights, bytes;
    int scale_at, scales; /* where its f16 scales are; with none, its first byte is an exponent */
    void (*unpack)(const uint8_t *block, real *weights);
    void (*pack)(const float *weights, uint8_t *block); /* or NULL */
} block_format;

/* The one that an op's name ends in. */
const block_format *format_in(const char *op);

#endif
