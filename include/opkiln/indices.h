/* How generated code describes named indices and subscripts. code.h says what may change here. */
#ifndef OPKILN_INDICES_H
#define OPKILN_INDICES_H

#include <opkiln/code.h>

enum { OKL_MAX_NAMED = 256, OKL_MAX_SCRATCH = 96, OKL_MAX_CHOICES = 64 };

/* An op with named indices is a nest: a list of passes. Each runs a code of its own over a frame of
 * indices, on views of the call's tensors and of scratch memory. */

typedef struct okl_tensor_axis {
    uint8_t tensor, axis;
} okl_tensor_axis;

/* What an index asks of the axes of inputs in which it stands alone. */
typedef enum { OKL_AXES_AGREE, OKL_AXES_HOLD_IT, OKL_AXES_CUT_IT } okl_axes_rule;

typedef struct okl_named {
    const char *name;
    okl_axes_rule rule;
    int32_t axis_count;
    const okl_tensor_axis *axes; /* outputs' too, which must have its extent */
} okl_named;

/* A list of indices: a frame, or the shape of a tensor. */
typedef struct okl_space {
    int32_t rank;
    uint8_t indices[OKL_MAX_RANK];
} okl_space;

typedef enum {
    OKL_VIEW_WHOLE,  /* the tensor as it is */
    OKL_VIEW_WALKED, /* in the frame's shape, less the axes that follow none of the frame's */
    OKL_VIEW_REST    /* just those axes */
} okl_view_kind;

/* An axis that follows one past the frame's last goes with the position in an uneven row. It is
 * then the view's first, before those of the frame. */
typedef struct okl_view {
    uint8_t tensor; /* of the call; scratch is numbered from OKL_MAX_TENSORS */
    uint8_t kind;
    uint8_t follows[OKL_MAX_RANK]; /* for each of the tensor's axes, 1 + the frame's, or 0 */
} okl_view;

typedef struct okl_pass {
    const okl_code *code;  /* its `given` tensors are the call's, and its `placed` ones the views */
    const uint8_t *dtypes; /* where the form's table has each entry of the code's */
    uint64_t when, unless; /* the choices that must have been made, and must not */
    okl_space frame;       /* of rank -1 for the call's own */
    uint32_t reduced;
    int32_t along; /* of OKL_FAMILY_UNEVEN: the index whose extent is facts.row_length, or -1 */
    int32_t out_count, view_count;
    const okl_view *views;
    /* 0, or 1 + the index whose extent is a number of rounds. Neighbouring passes with the same one
     * run that often, all of them in each round. Other extents may depend on facts.round. */
    int32_t rounds;
} okl_pass;

typedef enum {
    OKL_LIES_BY_INDICES,
    OKL_LIES_BY_ROW, /* these two have no `shape`, but that of the call's frame */
    OKL_LIES_BY_ELEMENT,
    /* The rest are views of a plain operand, or of scratch of those two kinds. */
    OKL_LIES_FLIPPED,  /* along the one axis that is reduced */
    OKL_LIES_LEADING,  /* by the frame's first axes, then by all its others as one */
    OKL_LIES_TRAILING, /* by all its other axes as one, then by its last ones */
    OKL_LIES_ROWS      /* by all its rows as one axis */
} okl_lies;

typedef struct okl_scratch {
    uint8_t dtype; /* where the form's table has it */
    okl_space shape;
    uint8_t lies, of; /* an okl_lies, and the tensor that it views */
} okl_scratch;

typedef struct okl_measures {
    int64_t extents[OKL_MAX_NAMED];
    /* Among passes that do the same work, by which suits these sizes on a device, and on the cpu.
     */
    uint64_t choices, cpu_choices;
} okl_measures;

typedef struct okl_nest {
    /* Reads scalars and the `given` tensors, but no output that the call may allocate. */
    void (*measure)(const okl_facts *facts, okl_measures *to);
    bool named_outputs; /* so the call has no frame */
    uint32_t needed;    /* the outputs that the caller must give */
    uint32_t kept;      /* those that keep some of their values, or add to them */
    uint32_t single;    /* the inputs that must have one element */
    uint8_t out_ranks[OKL_MAX_TENSORS];
    /* Of an output with no subscripts: 0, or the input of one element whose gradient it is. */
    uint8_t like[OKL_MAX_TENSORS];
    uint16_t in_place[OKL_MAX_TENSORS]; /* for each output, the inputs that it may be */
    /* For each output, the choices that need racing stores to leave its elements whole. */
    uint64_t if_whole[OKL_MAX_TENSORS];
    int32_t named_count, scratch_count, pass_count;
    const okl_named *named;
    const okl_scratch *scratch;
    const okl_pass *passes;
} okl_nest;

/* A step of OKL_FAMILY_WINDOW reads through sites, and on a device so may one of rows or a scatter.
 * A site is a tensor and a subscript for each of its axes and each element in hand. A read adds
 * shifts that are the same for all those elements, so the taps of a stencil share one site. */

/* The lanes that an array has room for. With just OKL_BLOCK, arrays would fight for a cache's sets.
 */
enum { OKL_ROOM_LANES = OKL_BLOCK + OKL_GRAIN };

/* On the cpu. A site has OKL_BLOCK subscripts for each axis, and a read two shifts for each. */
typedef struct okl_reader {
    char *room;
    uint32_t steady; /* the sites known to step evenly, of which two subscripts are enough */
    /* The axes whose subscripts do not go up or down in even steps. */
    uint32_t (*aim)(const okl_lanes *e, int tensor, const int64_t *site);
    /* The values of the elements in hand: in `to`, or where they lie. */
    const void *(*fetch)(const okl_lanes *e, int tensor, const int64_t *site, uint32_t odd,
                         const int64_t *shifts, void *to);
    /* For a site with one subscript for each axis. */
    void (*fetch_one)(const okl_lanes *e, int tensor, const int64_t *site, const int64_t *shifts,
                      void *to);
} okl_reader;

/* How a subscript is made, so that a planner can tell how it changes along the frame. */
typedef enum {
    OKL_TERM_NUMBER,  /* a */
    OKL_TERM_UNIFORM, /* the i64 in word a */
    OKL_TERM_SLOT,    /* of operand a */
    OKL_TERM_UNKNOWN, /* but the same for all elements in hand */
    OKL_TERM_ADD,     /* from here on a and b are earlier terms */
    OKL_TERM_SUB,
    OKL_TERM_MUL,
    OKL_TERM_DIV,
    OKL_TERM_REM,
    OKL_TERM_LESS,
    OKL_TERM_EITHER, /* a or b, as term c says */
    OKL_TERM_OTHER   /* any function of the two */
} okl_term_kind;

typedef struct okl_term {
    okl_term_kind kind;
    int32_t a, b, c;
} okl_term;

typedef struct okl_site_axis {
    int32_t term;
    uint32_t slots;      /* of the operands in that */
    int32_t least, most; /* of the constants in its shifts */
    int32_t back, ahead; /* the least and the greatest factor of a counter in them, or 0 */
    uint32_t counters;   /* the loops of those counters; all bits if shifts hold anything else */
} okl_site_axis;

typedef struct okl_site {
    uint8_t tensor;
    int32_t reads;
    uint32_t within; /* the loops around its reads */
    const okl_site_axis *axes;
} okl_site;

/* A window adds up this many terms of a sum before it adds them to the rest. */
enum { OKL_SUM_BLOCK = 256 };

/* A loop over a folded index, which the elements in hand go through together. */
typedef struct okl_counter {
    int32_t length; /* a term: a number or a uniform */
    int32_t outer;  /* the loop around it, which comes earlier, or -1 */
    int32_t cost;   /* of a round, less the loops in it, as in okl_part */
    bool joins;     /* threads can share its rounds out, and join their totals */
    int32_t held;   /* bytes that each element carries through it */
} okl_counter;

typedef struct okl_window {
    int32_t term_count, site_count, counter_count;
    int32_t room; /* bytes of arrays for each element in hand, on the cpu */
    const okl_term *terms;
    const okl_site *sites;
    const okl_counter *counters;
} okl_window;

/* A product by indices. Its frame ends with the folded axes, and the map runs over the others.
 * Factor n has tensor `product.a + n`, whose dtype is what the factor is loaded as or converted to.
 * The first factor multiplies each of the others, and the map finds those sums from slot `a` on.
 *
 * The step's window has the factors' terms and sites. There a slot is an axis of the frame, or the
 * number of a run: so many neighbouring elements of the last axis, from a multiple of that on. */
enum { OKL_RUN_NUMBER = OKL_MAX_RANK, OKL_PACKED_RUN = 32 };

enum { OKL_UNPACK_ROOM = 33 << 10 };

/* Some lines of a packed factor on the cpu, each a few blocks of the last axis. */
typedef struct okl_blocks {
    const okl_lanes *e;
    const int64_t *at;   /* the coordinates of the first line */
    int32_t axis, lines; /* the others follow it on that axis */
    uint32_t first, count;
    int64_t ahead; /* how far on to prefetch, in bytes */
    float *to;     /* gets each line, `pitch` apart */
    int64_t pitch;
    /* If not NULL, a line gives just its dot product with this, whose values are in the order of
     * vectors.h. A result that is not finite may be wrong. */
    const float *row;
    void *room; /* with a row: OKL_UNPACK_ROOM bytes that last through the call; the first was 0 */
    const float *plain_row; /* the same values, in their own order */
    int64_t apart;          /* roughly, the bytes from one line to the next; or 0 */
    bool has_avx512;
} okl_blocks;

typedef struct okl_factor_code {
    uint32_t axes; /* that it depends on */
    int32_t read;  /* if it is one read of its tensor and no more, the site of that; else -1 */
    /* Writes its values along the last axis to slot 0, from the coordinates in slot 1 on. */
    okl_part fill;
    /* The length of a run, which is OKL_PACKED_RUN if it divides the last index; 0 for no runs.
     * They are right only where the term `assumes` is not 0. Their spans are sites, each of which
     * has an axis with a `most` unless it is one element. A kernel fetches those into `words`. */
    int32_t run, assumes, first_span, span_count, words;
    /* For the cpu, or 0 and NULL. It needs AVX2 on x86-64, and gives false if it cannot be used. */
    int32_t block;
    bool (*unpack)(const okl_blocks *blocks);
    /* For the cpu, if its read has subscripts that are not linear: gives them all at one place. */
    void (*locate)(const okl_lanes *e, const int64_t *at, int64_t *to);
} okl_factor_code;

typedef struct okl_factors {
    int32_t count, rank, depth_rank;
    int32_t table_count; /* NAME_tableN gives the entry that a thread holds for the runs */
    bool has_totals;  /* NAME_totals sets uniforms that come from folds. The cpu has no such pass */
    const char *text; /* of that, and of NAME_factorN, NAME_fetchN and NAME_makeN */
    const okl_factor_code *each;
} okl_factors;

#endif
