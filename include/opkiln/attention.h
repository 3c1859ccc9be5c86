/* How generated code describes a step of attention. code.h says what may change here.
 *
 * A *row* is one query of one head. For each key in its range, the row's query times that key is a
 * product, and the op turns that into a score. The row's values, weighed by the softmax of its
 * scores, give a mean for each column. The op turns those into its results. */
#ifndef OPKILN_ATTENTION_H
#define OPKILN_ATTENTION_H

#include <opkiln/code.h>

enum { OKL_MOST_OUTER = 6, OKL_MOST_HELD = 12 };

/* The op's functions take a place: an array of i64 with these entries. */
enum {
    OKL_AT_KEY,
    OKL_AT_COLUMN, /* along the depth of a query or a key; along the width of the others */
    OKL_AT_QUERY,  /* neither keys nor values depend on this */
    OKL_AT_HEAD,
    OKL_AT_OUTER, /* any other axes */
    /* `begin` fills in the rest: the row's range of keys, which does not end before it starts, and
     * then what its scores have in common. */
    OKL_AT_FIRST = OKL_AT_OUTER + OKL_MOST_OUTER,
    OKL_AT_END,
    OKL_AT_STRIP,
    OKL_AT_COUNT = OKL_AT_STRIP + OKL_MOST_HELD
};

/* A summary is a second output, with one element for each row. */
enum { OKL_QUERIES, OKL_KEYS, OKL_VALUES, OKL_RESULTS, OKL_SUMMARIES, OKL_SIDE_COUNT };

typedef struct okl_attention_sizes {
    int64_t depth, width, queries, heads;
    int64_t share;     /* if it is positive, keys and values depend just on head / share */
    int64_t most_keys; /* no range ends past this; INT64_MAX if the host cannot tell */
    double scale;      /* if a score is just its product times a number, that; else NaN */
    int64_t outer[OKL_MOST_OUTER];
} okl_attention_sizes;

/* Runs over `count` values of the compute type, from a place on. */
typedef void okl_attention_loop(const okl_lanes *e, const int64_t *at, void *values, int count,
                                double log_sum);

typedef struct okl_side_code {
    int8_t dtype;  /* where the table has what it is loaded as, converted to or stored as */
    int8_t tensor; /* if each of its lines runs along one axis of a tensor, that; else -1 */
    int8_t across; /* that axis, or -1 if a line has one element */
    int8_t along;  /* the axis that its query or key alone steps along, by 1; or -1 */
    bool looks_up; /* where its lines lie depends on the elements of a tensor, as with pages */
    /* With a tensor: how many elements its line starts past [0, ..., 0], or OKL_NOWHERE for a line
     * outside the tensor, which counts as zeros. */
    int64_t (*line)(const okl_lanes *e, const int64_t *at);
    /* Along the columns: gives an input's elements, or turns means into an output's. */
    okl_attention_loop *loop[OKL_ISA_COUNT];
} okl_side_code;

typedef struct okl_attention_code {
    uint8_t type; /* OKL_F32 or OKL_F64, in which it computes */
    int32_t outer_rank, side_count, score_cost;
    bool finds_cheaply; /* ranges and the lines of inputs take no costly function, such as sin */
    /* A tensor that the score reads along the keys, such as a bias, or -1; and that axis. The place
     * then has where the row's line of it starts, as `line` would give that, at OKL_AT_STRIP. */
    int8_t strip, strip_axis;
    void (*measure)(const okl_facts *facts, okl_attention_sizes *to);
    void (*begin)(const okl_lanes *e, int64_t *at);
    okl_attention_loop *score[OKL_ISA_COUNT]; /* along the keys: from products to scores */
    okl_side_code sides[OKL_SIDE_COUNT];
    const char *text; /* of the functions that only devices have */
} okl_attention_code;

#endif
