/* The slots of one thread, filled from a patch of the frame and emptied into it. */
#ifndef OKL_BLOCK_H
#define OKL_BLOCK_H

#include "convert.h"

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

/* The most lanes that a block has room for, given the operands that it uses. */
int okl__block_lanes(const okl_job *job, uint32_t used);
void okl__open_block(okl_block *block, const okl_job *job, uint32_t used);

/* `at` is the operand's offset at the patch's first element, and `patch` has its steps. */
void okl__fill_slot(okl_block *block, int operand, int64_t at, okl_patch patch);
void okl__empty_slot(const okl_block *block, int operand, int64_t at, okl_patch patch);

/* Runs a part on the first `count` lanes. */
void okl__run_part(okl_block *block, const okl_part *part, int count);

#endif
