/* Op code on the cpu: the slots of one thread, filled from a patch of the frame and emptied into
 * it. */
#pragma once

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
/* Gives lanes the values of an index. */
void okl__count_up(int64_t *lanes, int64_t first, okl_patch patch);

okl_scalar okl__element_value(okl_dtype dtype, const void *element);

enum { OKL_BLOCK_BYTES = 32 * 1024 };

typedef struct {
    const okl_job *job;
    uint32_t used;
    void *slots[OKL_MAX_SLOTS];
    void *buffers[OKL_MAX_OPERANDS]; /* what a slot is, unless it can be the tensor's own memory */
    const void *memory[OKL_MAX_TENSORS];
    okl_lanes lanes;
    _Alignas(64) char room[OKL_BLOCK_BYTES];
} okl_block;

/* For op code that takes no slots. It fills in `memory`, which has room for each tensor. */
okl_lanes okl__lanes_of(const okl_job *job, const void **memory);

/* The most lanes that a block has room for, given the operands that it uses. */
int okl__block_lanes(const okl_job *job, uint32_t used);
void okl__open_block(okl_block *block, const okl_job *job, uint32_t used);

/* `at` is the operand's offset at the patch's first element, and `patch` has its steps. */
void okl__fill_slot(okl_block *block, int operand, int64_t at, okl_patch patch);
void okl__empty_slot(const okl_block *block, int operand, int64_t at, okl_patch patch);

/* Runs a part on the first `count` lanes. */
void okl__run_part(okl_block *block, const okl_part *part, int count);
