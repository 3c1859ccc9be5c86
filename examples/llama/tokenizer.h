/* Byte-pair encoding over bytes, as SmolLM2 and Llama 3 have it, from tokenizer.json. */
#ifndef TOKENIZER_H
#define TOKENIZER_H

#include "support.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MOST_SPLITS = 8, MOST_OPENING = 8 };

typedef struct {
    json_t *file;
    json_t *ids;            /* by spelling */
    json_t *ranks;          /* by the two spellings that merge, with a space between */
    json_t *added;          /* tokens such as <|im_end|>, which are found before all else */
    bool takes_words;       /* a word that is a token needs no merges */
    const char **spellings; /* by id; none for those added tokens that are not printed */
    char letters[256][3];   /* how spellings write each byte: a printable character */
    pcre2_code *splits[MOST_SPLITS]; /* each cuts the pieces that the one before left */
    int64_t opening[MOST_OPENING];   /* what every text starts with */
    int split_count, opening_count;
} tokenizer;

tokenizer load_tokenizer(const char *folder, int64_t vocabulary);
/* Returns the number of tokens, which is at most MOST_OPENING + strlen(text). */
int64_t encode(const tokenizer *t, const char *text, int64_t *tokens);
void print_token(const tokenizer *t, int64_t token);
void free_tokenizer(tokenizer *t);

#endif
