/* The command line. */
#ifndef OPTIONS_H
#define OPTIONS_H

#include "model.h"

typedef struct {
    const char *device;
    const char *folder, *prompt; /* for a model in files */
    const char *size;            /* for a random one, with a prompt of */
    int64_t length;              /* so many tokens */
    layout how;
    sampling draw;
    int64_t wanted, rounds, seed;
    bool ids;
} options;

options parse_options(int argc, char **argv);

#endif
