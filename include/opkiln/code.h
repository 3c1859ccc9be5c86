/* How generated code describes an op to the runtime. Apps have no need of it, but they link
 * with it: whatever changes here, the library must go on reading the ops of every earlier
 * OKL_OP_VERSION, and the generated files of 0.2.0 and later must still compile. */
#ifndef OPKILN_CODE_H
#define OPKILN_CODE_H

#include <opkiln/op.h>

enum {
    OKL_MAX_INDICES = 8,
    OKL_MAX_UNIFORMS = 256,
    OKL_MAX_DTYPES = OKL_MAX_TENSORS + OKL_MAX_SCALARS + OKL_C128,
    OKL_MAX_OPERANDS = OKL_MAX_TENSORS + OKL_MAX_INDICES,
    OKL_MAX_ROW_SLOTS = 128,
    OKL_MAX_SLOTS = OKL_MAX_OPERANDS + OKL_MAX_ROW_SLOTS,
    OKL_BLOCK = 512, /* the most elements that a part sees at once on the cpu */
    OKL_GRAIN = 16,  /* their number is a multiple of this */
    OKL_ISA_COUNT = 3
};

/* As the axis of an index: the row-major position in the whole frame, and in the reduced axes. */
#define OKL_ROW_MAJOR INT64_MIN
#define OKL_ALONG_ROW (INT64_MIN + 1)

/* In okl_facts.dtypes: an i32 tensor that is given for an i64 input. */
enum { OKL_I32_AS_I64 = OKL_C128 + 1 };

/* A call as the host sees it. `prepare` reads the first half and fills the second. */
typedef struct okl_facts {
    const okl_tensor *given[OKL_MAX_TENSORS];  /* as the caller passed them, outputs first */
    const okl_tensor *placed[OKL_MAX_TENSORS]; /* as kernels find them */
    okl_tensor frame;                          /* its shape, with row-major strides */
    uint32_t reduced;                          /* the frame's axes that make up a row */
    int64_t row_length;
    okl_scalar scalars[OKL_MAX_SCALARS]; /* each exact in its compute type */
    uint8_t dtypes[OKL_MAX_DTYPES];      /* the form's, but unsigned for moved tensors */
    int64_t axes[OKL_MAX_INDICES];       /* the frame axis that each index follows */
    uint64_t uniforms[OKL_MAX_UNIFORMS]; /* the values that are the same for all elements */
    /* For passes that run in rounds: which this is, and the scratch that one should aim at. */
    int64_t round, round_bytes;
    const okl_tensor *call_frame; /* which a pass's may differ from */
} okl_facts;

/* A block of elements on the cpu. Op code reads and writes slots: arrays of a compute type, one
 * for each tensor and then one for each index. Row slots are numbered from OKL_MAX_OPERANDS. */
typedef struct okl_lanes {
    int count;
    void *const *slots;
    const void *const *memory; /* of each subscripted tensor: its element [0, ..., 0] */
    const okl_facts *facts;
    struct okl_reader *reader; /* in OKL_FAMILY_WINDOW; see indices.h */
    int abreast; /* for a serial part of OKL_FAMILY_SCAN: the lanes are steps along so many rows */
    int spare;   /* how many of the last lanes only fill the count up */
} okl_lanes;

/* A function from slots to slots. Loops fill the slots, call it, and empty them. */
typedef struct okl_part {
    void (*run[OKL_ISA_COUNT])(const okl_lanes *e); /* baseline, AVX2, AVX-512 */
    uint32_t slots;                                 /* those of tensors and indices that it uses */
    uint32_t cost;                                  /* roughly, in instructions an element */
} okl_part;

/* A stage of a reducing op. `terms` writes the row slots that fold, and the loop puts the
 * row's total in every lane of each. Then `row`, if there is one, writes the derived slots.
 *
 * In OKL_FAMILY_SCAN each lane gets the total up to its own element. There `row` is serial: it
 * takes the elements in turn, and keeps a state for each row in the first lanes of carried slots.
 */
typedef struct okl_stage {
    okl_part terms, row;
} okl_stage;

/* The folds are those of templates/maths/fold.j2. */
typedef enum {
    OKL_ROW_ADD,
    OKL_ROW_MUL,
    OKL_ROW_MIN,
    OKL_ROW_MAX,
    OKL_ROW_ARGMIN, /* these three fold together with the next slot, */
    OKL_ROW_ARGMAX,
    OKL_ROW_PRODUCT,
    OKL_ROW_PAIRED, /* which is this */
    OKL_ROW_DERIVED,
    /* The rest are of scans. The first three have a paired slot of their own type. */
    OKL_ROW_LOG_SUM,   /* the greatest term, and the sum of exp(x - that) over the others */
    OKL_ROW_AFFINE,    /* b and a become the h of h = a h + b after the element, and before it */
    OKL_ROW_RESETTING, /* the same, but an a of 0 forgets an h that is not finite */
    OKL_ROW_CARRIED
} okl_row_role;

typedef struct okl_row_slot {
    uint8_t role, dtype, stage;
} okl_row_slot;

enum {
    OKL_CODE_F64 = 1,      /* a device needs double precision for it */
    OKL_CODE_RECURS = 2,   /* it has a recurrence, which gains from many elements a thread */
    OKL_CODE_NO_FRAME = 4, /* the output's shape would be a guess, so the caller must give it */
    OKL_CODE_CHECKS_POSITION = 8, /* its condition itself reads the row-major index */
    OKL_CODE_PER_ROW = 16,        /* it reduces, and its outputs have one element for each row */
    OKL_CODE_PICKS = 32,          /* it picks an element of each row, so there must be one */
    OKL_CODE_SIGNS = 64,          /* it can tell the sign of a NaN */
    OKL_CODE_SCANS = 128,         /* it takes just one axis */
    OKL_CODE_DRAWS = 256,         /* it draws random numbers, which gain from vectors */
};

/* Each family of kernels is a folder of runtime/families. */
typedef enum {
    OKL_FAMILY_MAP,
    OKL_FAMILY_ROWS,
    OKL_FAMILY_PRODUCT,
    OKL_FAMILY_WINDOW,
    OKL_FAMILY_UNEVEN,
    OKL_FAMILY_SCATTER,
    OKL_FAMILY_SCAN,
    OKL_FAMILY_ATTENTION
} okl_family_tag;

/* How a scatter's value meets what the output holds. */
typedef enum { OKL_WRITE_SET, OKL_WRITE_ADD, OKL_WRITE_MIN, OKL_WRITE_MAX } okl_write;

/* What a device's kernels can do with a step of rows. The parts named here are only in the text. */
enum {
    OKL_STEP_EARLY = 1, /* no output for each element needs a total */
    OKL_STEP_ADDS = 2,  /* NAME_adds is NAME_terms0, but adds its terms to what their slots hold */
    OKL_STEP_MOVES = 4, /* NAME_move is as gen/back/joins.py says; no part has a `run` */
    OKL_STEP_NESTS = 8, /* a part has folds of its own */
};

/* As the place of a scatter's value: outside the output. */
#define OKL_NOWHERE INT64_MIN

/* One run of a family's kernels over the frame. */
typedef struct okl_step {
    okl_family_tag family;
    uint32_t walked; /* the tensors and indices whose slots any of its parts uses */
    okl_part map;    /* writes the outputs */

    /* OKL_FAMILY_MAP. With a `condition` the step is a check, and writes no output: `map` turns the
     * row-major index in `check_slot` to -1 wherever the condition holds. */
    const char *condition;
    int32_t check_slot;

    /* OKL_FAMILY_ROWS and OKL_FAMILY_SCAN. The stages run before the map. */
    int32_t stage_count, row_slot_count;
    int32_t position; /* the index that is paired with the terms of argmin and argmax, or 0 */
    const okl_stage *stages;
    const okl_row_slot *row_slots;

    /* OKL_FAMILY_PRODUCT. The map finds matmul(a, b), summed in `dtype`, in slot `a`. For a product
     * by indices, see `factors`. */
    struct {
        uint8_t a, b, dtype;
    } product;

    /* OKL_FAMILY_ROWS, where the map runs for each element. Outputs in `once` have stride 0 along
     * the row, and their slots hold one value for all of it; they are written for an empty row too.
     * Outputs in `across` have stride 0 from row to row, and get the sum of the rows' values. */
    uint32_t once, across;
    uint32_t traits;
    const struct okl_code *joined; /* the same work in one step with OKL_STEP_MOVES, or NULL */

    /* The sites and loops of OKL_FAMILY_WINDOW. Other steps may have sites, and no loops. */
    const struct okl_window *window;

    /* OKL_FAMILY_UNEVEN: each element of the frame is a row. `aim` writes the row's first position
     * to the index slot `position`, and where it ends, which is no less, to `end`. The one stage
     * then finds each position of the row in slot `position`, and the map runs once a row.
     * facts.row_length is the size of the axis that positions run along, or 0 if there is none.
     *
     * OKL_FAMILY_SCATTER: the map gives a value for the one output, which steps only along the
     * frame's axes that `aim` does not depend on. Tensor 1 has the output's other axes. `aim`
     * writes the offset along those, in elements, or OKL_NOWHERE, to the index slot `position`.
     * A step of OKL_FAMILY_SCAN with an `aim` writes so too, with `=` and by plain stores.
     * So does one of OKL_FAMILY_PRODUCT, on a device: the offset of output n is in slot `position`
     * + n, and after the outputs come the other axes of each that has any. */
    okl_part aim;
    int32_t end;
    okl_write write;

    const struct okl_factors *factors;          /* NULL for matmul */
    const struct okl_attention_code *attention; /* all that a step of that family has */
} okl_step;

/* What the gradient of an op with a frame has. Its frame is that op's, and its step gives an output
 * a term for each element of that. Those are summed along the axes where the output is broadcast.
 */
typedef struct okl_gradient {
    uint8_t of[OKL_MAX_TENSORS]; /* for each output, the input whose shape it has */
    uint32_t seeds;              /* the inputs that have the shape of that op's outputs, */
    bool per_row;                /* which is one element for each row */
    uint32_t cleared;            /* the outputs that are 0, which no pass writes */
    /* If `dtype` is not 0, that op sums matmul(a, b) in it. A pass leaves the product's gradient in
     * `scratch`, numbered as in a view, unless it is just the input `seed`. Either may be 0.
     */
    struct {
        uint8_t a, b, dtype, scratch, seed;
        uint32_t outputs[2]; /* for each side, none or the one that gets its gradient */
    } product;
} okl_gradient;

/* The code of all the forms of an op that compute alike. */
typedef struct okl_code {
    uint64_t hash;    /* of all that follows, less the name */
    const char *name; /* its parts are the functions NAME_map, NAME_check, NAME_terms0... */
    const char *text; /* their source, for devices */
    /* Returns NULL, or the text of the condition on scalars and metadata that failed. One that ends
     * in a space goes on with the i64 in uniforms[0]. */
    const char *(*prepare)(okl_facts *facts);
    uint32_t flags;
    int32_t dtype_count, index_count, uniform_count;
    uint32_t moved;       /* tensors whose values are only moved, and so handled as bits */
    uint32_t subscripted; /* tensors read through subscripts */
    uint8_t ranks[OKL_MAX_TENSORS]; /* how many subscripts each of those is given */
    /* In the order in which they run. An op of version 1 has other fields from here on, so read
     * these through okl__find_steps. */
    int32_t step_count;
    const okl_step *steps;
    uint32_t takes_i32;           /* the inputs that are declared i64 */
    const struct okl_nest *nest;  /* of an op with named indices, whose `steps` only describe it */
    const okl_gradient *gradient; /* of a form's own code, and not of its passes' */
} okl_code;

#endif
