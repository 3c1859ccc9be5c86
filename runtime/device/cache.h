/* Entries of the disk cache, which docs/cache.md describes. Nothing here fails or sets the thread's
 * message: a cache that cannot be used only misses. It needs no context and no driver. */
#pragma once

#include <opkiln/core.h>

/* Bytes from malloc. */
typedef struct {
    void *data;
    size_t bytes;
} okl_blob;

/* All that decides an image, beside its source. */
typedef struct {
    char label[16]; /* starts the entries' names: "sm_90a", "opencl" */
    unsigned char hash[16];
} okl_cache_target;

/* `description` holds the compiler's options and whatever tells the device from others. */
okl_cache_target okl__cache_target(const char *label, const char *description);

/* What the cache has for targets of this label: nothing, only what other versions of opkiln wrote,
 * or entries of this version too. */
typedef enum { OKL_NO_ENTRIES, OKL_OTHERS_ENTRIES, OKL_OWN_ENTRIES } okl_cache_content;
okl_cache_content okl__cache_content(const okl_cache_target *target);

typedef struct {
    int folder, draft; /* descriptors, or -1; `draft` is the claimed file that becomes the entry */
    unsigned char key[16];
    char name[56];
    bool uncapped; /* writing it evicts nothing; okl__forget_tally must follow */
} okl_cache_entry;

#define OKL_NO_CACHE_ENTRY                                                                         \
    { .folder = -1, .draft = -1 }

void okl__cache_open(okl_cache_entry *entry, const okl_cache_target *target, const char *source);
/* The same in another folder. The entry takes the descriptor over. */
void okl__cache_open_in(okl_cache_entry *entry, int folder, const okl_cache_target *target,
                        const char *source);
/* True if the entry is there and whole. */
bool okl__cache_read(const okl_cache_entry *entry, okl_blob *image);
/* Asks for the right to write the entry, waiting a while for a process that has it. Returns whether
 * the entry is worth reading again. */
bool okl__cache_claim(okl_cache_entry *entry);
/* True if the entry was claimed and is now written. */
bool okl__cache_write(okl_cache_entry *entry, okl_blob image);
/* Gives up the claim, if any. It may be called again. */
void okl__cache_close(okl_cache_entry *entry);
