/* Calls of the catalogue's attention and of tests/specs/attention.ops, and one plain reference for
 * them all. */
#ifndef SUPPORT_ATTENTION_H
#define SUPPORT_ATTENTION_H

#include "products.h"

/* What an op has. Its further tensors and its scalars come in this order. */
enum {
    HAS_PAGES = 1 << 0,
    HAS_USED = 1 << 1,
    HAS_SLOPES = 1 << 2,
    HAS_BIAS = 1 << 3,
    HAS_MASK = 1 << 4,
    HAS_RANGES = 1 << 5,
    HAS_GATE = 1 << 6,
    MAY_BE_CAUSAL = 1 << 7,
    HAS_WINDOW = 1 << 8,
    HAS_CAP = 1 << 9,
    IS_CAUSAL = 1 << 10,
    HAS_LOGS = 1 << 11,
    HAS_BYTE_CACHE = 1 << 12,
    HAS_TOKENS_FIRST = 1 << 13,
    HAS_ONE_HEAD = 1 << 14,
};

typedef struct {
    const okl_op *(*op)(void);
    unsigned has;
} attention_op;

/* The catalogue's come first, and take any float. attention_ops.h defines the table, as only suites
 * are built after spec.h. */
enum {
    PLAIN,
    CACHED,
    PAGED,
    WITH_ALIBI,
    WITH_BIAS,
    WITH_CAP,
    WITH_WINDOW,
    WITH_MASK,
    WITH_LOGS,
    WITH_RANGES,
    WITH_EPILOGUE,
    WITH_BYTE_CACHE,
    TOKENS_FIRST,
    ONE_HEAD,
    ATTENTION_OPS
};
extern const attention_op attention_ops[ATTENTION_OPS];

/* Of [batch, heads, length, size]. Up to PADDED, lines are as aligned as their size allows. */
typedef enum {
    BY_HEADS,
    BY_TOKENS,
    PADDED,
    SHARED,  /* an input's batches all lie in one place */
    SHIFTED, /* by one element */
    ODD_PITCH,
    TURNED,
    BACKWARDS,
    HEAD_LAYOUTS
} head_layout;

/* Those that are 0 get a seeded or a usual value. */
typedef struct {
    int op;
    okl_dtype dtype;
    int64_t batch, key_heads, share, queries, keys, depth, width;
    head_layout layouts[4]; /* of the output, q, k and v */
    guise as;
    uint64_t seed;
    double spread; /* the deviation of the scaled products; it may be negative */
    int64_t places, window;
    bool causal, with_i32;
    bool wild;    /* lengths and page numbers may lie outside the cache */
    bool spoiled; /* a few keys and values are NaN or infinite */
} attention_case;

/* Host tensors, with NaN in their gaps and in whatever of a cache no query sees. */
typedef struct {
    attention_case c;
    const okl_op *op;
    unsigned has;
    okl_tensor out, logs, q, k, v; /* with the heads first, whatever the op's order */
    okl_tensor pages, used, extra;
    double scale, cap;
    okl_tensor tensors[7]; /* as the op takes them, outputs first */
    okl_scalar scalars[3];
} attention_call;

attention_call pose_attention(attention_case c);
/* Holds the outputs against the reference: every row, or of a large call a seeded sample. */
bool expect_attention_right(const attention_call *call);
/* As call_on, twice. Both calls must give the same bits. */
bool call_twice(okl_context *on, const okl_op *op, const okl_tensor *tensors,
                const okl_scalar *scalars);
/* Poses and calls twice on `on`, or with NULL in the case's guise. Both must give the same bits,
 * and the right ones. It releases the thread's temps. */
bool check_attention(okl_context *on, attention_case c);

/* A call of the gradient. Each `d_` has the shape of its tensor, or is empty if the op lacks it. */
typedef struct {
    attention_call of;
    okl_tensor d_q, d_k, d_v, d_extra, d_out, d_logs;
    okl_tensor tensors[12];
} attention_grad_call;

attention_grad_call pose_attention_grad(attention_case c);
bool expect_attention_grad_right(const attention_grad_call *call);

#endif
