/* The records of all allocations in the process. Records are reused but never freed, so an id can
 * be looked up whatever has become of its memory or its context. */
#pragma once

#include <opkiln/core.h>
#include <stdatomic.h>
#include <sys/queue.h>

typedef struct okl_pool_block {
    _Atomic uint64_t id; /* 0 unless a tensor holds the block */
    uint64_t last_id;
    okl_context *context;
    void *data;
    size_t bytes, capacity;
    uint64_t era; /* of its context's recorder, when the tensor took it */
    size_t use;   /* see recording.c */
    TAILQ_ENTRY(okl_pool_block) in_pool;
    LIST_ENTRY(okl_pool_block) in_bin; /* or in a reserve */
} okl_pool_block;

/* The block that has this id now, or NULL. It needs no lock. */
okl_pool_block *okl__find_block(uint64_t id);

/* The rest need the pools' lock. okl__new_block returns NULL if memory ran out. */
okl_pool_block *okl__new_block(void);
void okl__drop_block(okl_pool_block *block);
/* Gives the block an id that no other has had or will have. */
uint64_t okl__issue_id(okl_pool_block *block);
bool okl__has_ids_left(const okl_pool_block *block);
