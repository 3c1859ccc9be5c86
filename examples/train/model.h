/* A transformer on the device. Nothing here waits for the device, so all of it can be recorded. */
#ifndef MODEL_H
#define MODEL_H

#include "options.h"

enum { BYTES = 256 };

/* A layer is two blocks, one of attention and one of gelu. A last block gives the logits. */
typedef struct {
    okl_tensor gain, in, out;
} block;

/* The weights, or their gradient: one buffer, and views of it. */
typedef struct {
    okl_tensor all, places, bytes;
    block *blocks;
} parameters;

/* What a block takes in and works out, or the gradients of those. Ops allocate most of them. */
typedef struct {
    okl_tensor stream, branch, normed, wide, mixed;
} state;

typedef struct {
    okl_context *ctx;
    options o;
    parameters w, d_w;
    okl_tensor seed; /* of the masks */
} model;

/* The model's work on some rows of a batch. */
typedef struct {
    okl_tensor text;
    int64_t first; /* row */
    double dropout;
    state *states; /* one for each block, and one for what the last leaves */
} pass;

/* What training on so many rows takes, without the ops' scratch memory. */
double least_bytes(options o, int64_t rows);

/* Their tensors have no values yet. okl_close frees those, and the caller the two arrays. */
model make_model(okl_context *ctx, options o);
pass make_pass(const model *m, okl_tensor text, int64_t first, double dropout);

/* Gives the logits of the byte after each of the text's. Record it once for a pass. */
okl_tensor forward(const model *m, pass *p);
/* Takes the gradient of those logits, and leaves that of the weights in m->d_w. */
void backward(model *m, const pass *p, okl_tensor d_logits);

#endif
