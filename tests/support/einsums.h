/* Products by indices: seeded problems for an op, and one reference for them all.
 *
 * An index is a small letter. A capital is the size of an axis that no index spans. */
#ifndef SUPPORT_EINSUMS_H
#define SUPPORT_EINSUMS_H

#include "products.h"

enum { LETTERS = 128, MOST_PRODUCTS = 3, MOST_OPERANDS = 8, SIZE_CLASSES = 11 };

typedef struct einsum_call einsum_call;

/* A value, and how far from it an op's may be. */
typedef struct {
    real re, im, slack;
} estimate;

/* A factor of one of the op's products, at `c->at`. The depth is walked innermost, from 0. */
typedef estimate factor_fn(einsum_call *c, int product);

enum {
    WHOLE_ONLY = 1,  /* its result jumps where a sum is rounded */
    ROUNDED = 2,     /* its factors are not whole, even where its inputs are */
    KEEPS = 4,       /* it reads its output's old values */
    MAY_OVERLAP = 8, /* its last input with the output's axes may be the output itself */
    CONVOLVES = 16,  /* the left side is usually the longer one, and channels are often last */
};

typedef struct {
    const okl_op *(*op)(void);
    /* The letters of the batch, the left side, the right side and the depth, as in "b,im,n,k". */
    const char *indices;
    /* Those of each tensor's axes, with spaces between tensors. Before them may stand * for scales,
     * % for blocks that start with an f16 scale, or @ for positions below the size `R`. */
    const char *axes;
    /* By default the first input, and the one after it for each product. */
    factor_fn *left, *right;
    /* An output at `c->at`. By default each output is one of the sums. */
    real (*finish)(const einsum_call *c, int output, const real *sums);
    /* Sets the other sizes, once the indices have theirs. */
    void (*measure)(einsum_call *c, uint64_t *seed);
    /* Of the sums along the right side, if the output lacks that. */
    estimate (*fold)(const estimate *sums, int64_t count);
    const char *scalars; /* the letters whose sizes they are */
    int more_products;
    int block, bytes; /* the depth is `K` blocks of that many weights, each of `B` bytes */
    unsigned flags;
} einsum;

typedef enum { BATCH, LEFT, RIGHT, DEPTH, SIDES } side;

struct einsum_call {
    const einsum *e;
    const okl_op *op;
    okl_dtype dtype; /* of the first input */
    guise as;
    bool whole;   /* floats are small multiples of 1/2, so that most sums are exact */
    bool tidy;    /* sizes and addresses are aligned */
    int in_place; /* the tensor that is the first output too, or 0 */
    char letters[SIDES][8], axes[MOST_OPERANDS][8];
    int64_t size[LETTERS], at[LETTERS];
    okl_tensor tensors[MOST_OPERANDS]; /* outputs first; no run changes them */
    real kept[2];                      /* for a factor, along one line of the depth */
};

/* Draws a dtype, sizes of a class, layouts and values, for about `most_terms` terms at the most. */
void draw_einsum(einsum_call *c, const einsum *e, int size_class, int64_t most_terms,
                 uint64_t seed);
/* Runs it on copies of its outputs, which are left in `outs`. */
bool run_einsum(okl_context *on, const einsum_call *c, okl_tensor *outs);
/* Holds every element against the reference, and the gaps. It spoils `outs`. */
void expect_einsum_right(einsum_call *c, const okl_tensor *outs);

/* A tensor's element at `c->at`; an input's likewise; and an input's at any place, or 0 outside. */
void *current_element(const einsum_call *c, const okl_tensor *t, int position);
estimate current(const einsum_call *c, int input);
estimate input_at(const einsum_call *c, int input, const int64_t *at);
#define INPUT_AT(c, input, ...) input_at(c, input, (const int64_t[OKL_MAX_RANK]){__VA_ARGS__})

int64_t extent_of(const einsum_call *c, side s);
real epsilon_of(const einsum_call *c);

#endif
