/* Reads safetensors files: an 8-byte size, a JSON header of that size, and the tensors' bytes. */
#ifndef WEIGHTS_H
#define WEIGHTS_H

#include "support.h"

typedef struct {
    okl_context *ctx;
    const char *folder; /* NULL for random weights */
    json_t *index;      /* says which file has each tensor, if there are several */
    const char *name;   /* of the file that is open */
    FILE *file;
    json_t *header;
    int64_t start, size; /* of the tensors' bytes */
} weights;

weights open_weights(okl_context *ctx, const char *folder);
/* Fills `to`, a vector or a matrix on the device, from the tensor `key`, which has its shape. */
void read_weight(weights *w, const char *key, okl_tensor to);
void close_weights(weights *w);

#endif
