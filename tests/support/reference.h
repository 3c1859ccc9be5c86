/* What each catalogue op should give, written by hand in wider arithmetic. */
#ifndef SUPPORT_REFERENCE_H
#define SUPPORT_REFERENCE_H

#include "numbers.h"

/* One element's inputs, then the scalars. */
typedef struct {
    okl_dtype type, out_type;
    int output;
    bool flushes; /* the device has no subnormals in the compute type */
    number args[4];
} question;

typedef enum {
    STRICT,    /* each part within its slack, and a zero has the right sign */
    ANY_ZERO,  /* the same, with zeros of either sign */
    ANY_SIGN,  /* the same, with infinities of either sign too */
    MOVED,     /* the bits of the input `from` */
    NONFINITE, /* a complex result with NaN or an infinity in it */
    ANYTHING   /* the design leaves it open */
} strictness;

typedef struct {
    number value, slack; /* with no slack, the value rounded to the dtype */
    strictness how;
    int from;
} answer;

typedef enum {
    SAME_TYPE,
    TO_BOOL,
    TO_PART,    /* complex to real */
    FROM_PARTS, /* real to complex */
    SELECTS,    /* the first input is bool */
    CASTS,      /* to each dtype of `out_types` */
    HAS_DEGREE, /* a recurrence */
    GRADIENT,   /* the last input is the seed, and each output has its own input's shape */
} signature;

typedef struct {
    const char *names; /* of ops, with spaces between; op(x; s) has the reference of op(a, b) */
    unsigned types;
    signature kind;
    unsigned out_types;
    answer (*reference)(const question *);
} reference_row;

/* Each ends with a row of zeros. */
extern const reference_row exact_rows[], maths_rows[];

/* Whether `got`, an element of `dtype`, is an acceptable answer. Not for MOVED. */
bool acceptable(okl_dtype dtype, const void *got, const answer *wanted);

bool fits(real x, okl_dtype dtype);

/* A list of ROW(id, names, types, kind, expression) becomes functions and rows through these. The
 * expression sees the arguments as numbers x, y and their real parts a, b, c. */
#define AS_FUNCTION(id, names, types, kind, expression)                                            \
    static answer reference_##id(const question *q) {                                              \
        const number x = q->args[0], y = q->args[1];                                               \
        const real a = x.re, b = y.re, c = q->args[2].re;                                          \
        (void)a, (void)b, (void)c;                                                                 \
        return expression;                                                                         \
    }
#define AS_ROW(id, names, types, kind, expression) {names, types, kind, 0, reference_##id},

static inline answer exactly(real value) {
    return (answer){.value = {value, 0}};
}

#endif
