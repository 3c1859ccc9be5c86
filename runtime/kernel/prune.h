/* Drops unused functions from a source. That makes it quicker to compile and easier to read, and
 * leaves nothing of f64 for a device without it. */
#ifndef OKL_PRUNE_H
#define OKL_PRUNE_H

#include <stddef.h>

/* A function starts in column 0 with OKL_FN or OKL_SLOW, after its // comments, and ends with that
 * line or at the next lone brace. It stands before its callers. */
void okl__prune(char *text, size_t length);

#endif
