/* A context that has only the kernels that okl_precompile would give it, and no compiler. */
#ifndef SUPPORT_LISTED_H
#define SUPPORT_LISTED_H

#include "device/backend.h"

#include <opkiln/precompile.h>

extern struct listed {
    okl_backend backend; /* the context's, to be changed further */
    bool pretends;       /* a listed kernel is not really compiled: for the fake driver */
    bool spares_bytes;   /* kernels on u8, which to_device and to_host use, need not be listed */
    int spared;          /* of those */
    int count;           /* of the listed kernels */
    int misses;          /* of kernels that were asked for, and not listed */
} listed;

/* One context at a time. It turns the disk cache off. */
void keep_to_listed(okl_context *on, const okl_op *op, okl_precompile_options options);

#endif
