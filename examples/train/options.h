/* The command line. */
#ifndef OPTIONS_H
#define OPTIONS_H

#include <opkiln/opkiln.h>

typedef struct {
    const char *path, *device;
    okl_dtype dtype;
    int64_t layers, width, heads, context, batch, steps, seed, every, sample;
    double rate, dropout, clip;
} options;

options parse_options(int argc, char **argv);

#endif
