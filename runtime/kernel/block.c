#include "block.h"

#include <string.h>

static int lane_size(const okl_job *job, int operand) {
    return (int)okl_dtype_size(okl__slot_type(job, operand));
}

int okl__block_lanes(const okl_job *job, uint32_t used) {
    int bytes = 0, lanes = OKL_BLOCK;
    for (int i = 0; used >> i; i++) bytes += okl__has(used, i) ? lane_size(job, i) : 0;
    while (lanes * bytes > OKL_BLOCK_BYTES) lanes /= 2;
    return lanes;
}

static char *element(const okl_job *job, int tensor, int64_t at) {
    return (char *)job->facts.placed[tensor]->data + at * okl__size(job, tensor);
}

okl_lanes okl__lanes_of(const okl_job *job, const void **memory) {
    for (int i = 0; i < okl__operand_count(job); i++) {
        if (!okl__has(job->code->subscripted, i)) continue;
        const okl_tensor *t = job->facts.placed[i];
        const bool inside = t->data && (uint64_t)t->offset < t->bytes;
        memory[i] = inside ? element(job, i, t->offset) : NULL;
    }
    return (okl_lanes){.memory = memory, .facts = &job->facts};
}

void okl__open_block(okl_block *block, const okl_job *job, uint32_t used) {
    const size_t lanes = (size_t)okl__block_lanes(job, used);
    char *room = block->room;
    block->job = job;
    block->used = used;
    block->lanes = okl__lanes_of(job, block->memory);
    block->lanes.slots = block->slots;
    for (int i = 0; i < okl__operand_count(job); i++) {
        block->buffers[i] = room;
        if (okl__has(used, i)) room += lanes * (size_t)lane_size(job, i);
    }
}

static bool is_direct(const okl_job *job, int operand, okl_patch patch) {
    return operand < job->tensor_count && okl__is_as_slot(job, operand) && patch.step == 1 &&
           patch.length * patch.rows % OKL_GRAIN == 0 &&
           (patch.rows == 1 || patch.row_step == patch.length);
}

void okl__fill_slot(okl_block *block, int operand, int64_t at, okl_patch patch) {
    const okl_job *job = block->job;
    const bool direct = is_direct(job, operand, patch);
    char *lanes = block->slots[operand] =
        direct ? element(job, operand, at) : block->buffers[operand];
    if (direct || operand < job->out_count) return;
    const int count = patch.length * patch.rows;
    if (patch.row_step == patch.step * patch.length) patch = (okl_patch){count, 1, patch.step, 0};
    if (operand < job->tensor_count)
        okl__widen(job->facts.dtypes[operand], lanes, element(job, operand, at), patch);
    else
        okl__count_up(block->buffers[operand], at, patch);
    const size_t size = (size_t)lane_size(job, operand);
    memset(lanes + (size_t)count * size, 0, (size_t)(-count & (OKL_GRAIN - 1)) * size);
}

void okl__empty_slot(const okl_block *block, int operand, int64_t at, okl_patch patch) {
    const okl_job *job = block->job;
    if (is_direct(job, operand, patch)) return;
    if (patch.row_step == patch.step * patch.length)
        patch = (okl_patch){patch.length * patch.rows, 1, patch.step, 0};
    okl__narrow(job->facts.dtypes[operand], element(job, operand, at), block->slots[operand],
                patch);
}

void okl__run_part(okl_block *block, const okl_part *part, int count) {
    block->lanes.count = (int)okl__round_up(count, OKL_GRAIN);
    block->lanes.spare = block->lanes.count - count;
    part->run[okl__cpu_isa()](&block->lanes);
}
