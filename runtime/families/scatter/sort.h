/* A stable radix sort of 64-bit words by some of their bits. It knows nothing of scatters. */
#pragma once

#include "device/backend.h"

typedef struct {
    okl_tensor *memory;        /* begins with the room that okl__lay_out_words asks for */
    int64_t count;             /* under 2^31 */
    int64_t list_at, spare_at; /* in bytes */
} okl_word_list;

/* Lays out the room for `count` words, and returns its bytes. */
int64_t okl__lay_out_words(int64_t count, okl_word_list *words);

/* Sorts by `bits` bits from bit `low` on, and leaves `list_at` at the result. Its one kernel is
 * launched alike for any count. */
okl_status okl__sort_words(okl_context *ctx, okl_target *target, okl_word_list *words, int low,
                           int bits);
/* The same on the host, between two arrays. Returns the one with the result. */
uint64_t *okl__sort_words_here(uint64_t *list, uint64_t *spare, int64_t count, int low, int bits);
