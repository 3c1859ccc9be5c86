/* Loads and stores for op code that runs as the C that it was compiled to. */
#ifndef OKL_CONVERT_H
#define OKL_CONVERT_H

#include "job.h"

/* Which of okl_part.run this processor can take. OPKILN_CPU_ISA=0 or 1 picks a lower one. */
int okl__cpu_isa(void);

/* A rectangle of elements: `rows` of `length`, with steps in elements. Its lanes have no gaps. */
typedef struct {
    int length, rows;
    int64_t step, row_step;
} okl_patch;

/* Between the elements of a dtype and lanes of its compute type. */
void okl__widen(okl_dtype dtype, void *lanes, const void *first, okl_patch patch);
void okl__narrow(okl_dtype dtype, void *first, const void *lanes, okl_patch patch);

okl_scalar okl__element_value(okl_dtype dtype, const void *element);

#endif
