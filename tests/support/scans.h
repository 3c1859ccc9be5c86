/* Calls of ops that scan, against plain loops in wider arithmetic. */
#ifndef SUPPORT_SCANS_H
#define SUPPORT_SCANS_H

#include "reference_indices.h"

/* One row of a call. An output for each row has its answer at [0]. */
typedef struct {
    okl_dtype dtype;
    int64_t length;
    const number *x, *y; /* the first two inputs */
    index_answer *out[3];
} scan_row;

typedef enum {
    WHOLE_TERMS, /* from -4 to 4, so that sums are exact in any order */
    ANY_TERMS,   /* from -4 to 4, with fractions */
    FACTORS,     /* whose product stays near 1; odd ones for integers */
    DECAYS,      /* at most 1 in size */
    SIZES,       /* whole, from 1 to 4 */
    ROW_VALUES,  /* whole, and one for each row */
} scan_terms;

typedef struct {
    const char *name;
    unsigned types;
    scan_terms terms[2];
    bool per_row;
    void (*solve)(const scan_row *row);
} scan_reference;

/* The catalogue's come first. Those with named indices take rank 2, and run along axis 1. */
extern const scan_reference scan_references[];
extern const int scan_reference_count;
enum { CATALOGUE_SCANS = 6 };
#define SCAN_SCALAR 0.25

/* NULL if there is none. */
const scan_reference *find_scan_reference(const char *name);

typedef enum { BY_ROWS, BY_COLUMNS, FLIPPED, SHIFTED, PADDED, STEPPED, SCAN_LAYOUTS } scan_layout;

typedef struct {
    const char *name;
    okl_dtype dtype;
    int rank;
    int64_t shape[5];
    int axis;
    scan_layout layouts[3]; /* of the outputs, and of each input */
} scan_trial;

/* Calls it twice, and checks each result, the gaps between them, and that the bits are the same.
 * Returns the launches of one call. */
int64_t try_scan(const okl_op *op, const scan_trial *trial);

#endif
