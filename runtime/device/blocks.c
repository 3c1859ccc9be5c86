#include "blocks.h"

#include <stdlib.h>

/* An id is the record's index, and above it the number of times that the record has been used. */
enum { CHUNK_BLOCKS = 1 << 12, MAX_BLOCKS = 1 << 26 };

static okl_pool_block first_chunk[CHUNK_BLOCKS];
static _Atomic(okl_pool_block *) later_chunks[MAX_BLOCKS / CHUNK_BLOCKS];
static uint32_t block_count;
static LIST_HEAD(, okl_pool_block) spare;

static okl_pool_block *block_at(uint64_t index) {
    okl_pool_block *chunk = index < CHUNK_BLOCKS ? first_chunk : later_chunks[index / CHUNK_BLOCKS];
    return chunk ? &chunk[index % CHUNK_BLOCKS] : NULL;
}

okl_pool_block *okl__find_block(uint64_t id) {
    okl_pool_block *block = block_at(id % MAX_BLOCKS);
    return id && block && block->id == id ? block : NULL;
}

okl_pool_block *okl__new_block(void) {
    okl_pool_block *block = LIST_FIRST(&spare);
    if (block) {
        LIST_REMOVE(block, in_bin);
        return block;
    }
    if (block_count == MAX_BLOCKS) return NULL;
    if (!block_at(block_count))
        later_chunks[block_count / CHUNK_BLOCKS] = calloc(CHUNK_BLOCKS, sizeof *block);
    block = block_at(block_count);
    if (block) block->last_id = block_count++;
    return block;
}

void okl__drop_block(okl_pool_block *block) {
    if (okl__has_ids_left(block)) LIST_INSERT_HEAD(&spare, block, in_bin);
}

uint64_t okl__issue_id(okl_pool_block *block) {
    block->last_id += MAX_BLOCKS;
    atomic_store_explicit(&block->id, block->last_id, memory_order_release);
    return block->last_id;
}

bool okl__has_ids_left(const okl_pool_block *block) {
    return block->last_id <= UINT64_MAX - MAX_BLOCKS;
}
