/* What is measured. The Python part reads the same rows through `bench --list`. */
#ifndef BENCH_ROWS_H
#define BENCH_ROWS_H

#include <opkiln/op.h>

#include <stdio.h>

enum { MAX_ROWS = 512, MAX_RANK = 8, MAX_INPUTS = 4, MAX_OUTPUTS = 3, MAX_SCALARS = 4 };

typedef enum {
    ELEMENT,
    LAYOUT,
    AXES,
    MATMUL,
    SMALL,
    FIRST,
    PERMUTATIONS,
    LENGTHS,
    SHAPES,
    TABLES
} table;
extern const char *const table_names[TABLES];

/* A row-major tensor of random values, and the view of it that the op is given. */
typedef struct {
    okl_dtype dtype;
    int64_t shape[MAX_RANK + 1]; /* ends at the first 0 */
    int64_t permute[MAX_RANK];   /* all 0: as it lies */
    bool reverse;                /* along the last axis */
    double low, high;            /* both 0: -3 to 3, or 0 to 255 for u8 */
} operand;

typedef struct {
    table table;
    char name[128];
    const char *op;
    operand in[MAX_INPUTS]; /* ends at the first without a dtype */
    okl_dtype out;          /* where the inputs do not imply it */
    int scalar_count;
    double scalars[MAX_SCALARS];
    okl_axes axes;
    double over_floor; /* the target on CUDA, as time over floor; 0 for none */
    double of_cublas;  /* the same for a product, as a part of cuBLAS's rate */
} row;

/* Writes every row, with about 1/scale of its elements, and returns how many there are. */
int make_rows(row rows[MAX_ROWS], int scale);
void print_row_json(FILE *file, const row *r);

int input_count(const row *r);
int operand_rank(const operand *o);
bool is_permuted(const operand *o);
/* Uniform in [0, 1), and the same on every machine. */
double uniform(uint64_t *state);

#endif
