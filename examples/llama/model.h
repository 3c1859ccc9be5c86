/* A Llama on the device. Once it is loaded, nothing here waits for the device or changes from one
 * token to the next, so a step can be recorded. */
#ifndef MODEL_H
#define MODEL_H

#include "config.h"

#include <opkiln/opkiln.h>

enum { MOST_FED = 1024 }; /* tokens in one step */

typedef struct {
    okl_dtype dtype;   /* of activations and caches */
    okl_dtype weights; /* of matrices; as in llama.ops, u8 is Q4_0 and i8 is Q8_0 */
    int64_t positions; /* the longest text */
} layout;

typedef struct {
    double temperature, top_p;
    int64_t top_k;
} sampling;

typedef struct {
    okl_tensor attention_gain, qkv, attention_out, mlp_gain, gate, up, down;
    okl_tensor cache; /* [positions, keys and then values] */
} layer;

typedef struct {
    okl_context *ctx;
    config c;
    layer *layers; /* the caller frees this, and okl_close the tensors */
    okl_tensor embeddings, last_gain, unembeddings, frequency;
    okl_tensor text, at, seed; /* the tokens, and how many of them the caches hold */
    okl_tensor x, qkv, mixed, hidden, logits, best, best_tokens; /* what ops hand on */
} model;

/* With no folder, the weights are random. */
model load_model(okl_context *ctx, const char *folder, config c, layout how);
/* Takes in the next `count` tokens of the text, and leaves the logits of the one after. */
void feed(model *m, int64_t count);
/* Draws that token, and adds it to the text. */
void choose(model *m, sampling s);

#endif
