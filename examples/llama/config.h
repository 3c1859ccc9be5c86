/* The sizes and settings of a model. */
#ifndef CONFIG_H
#define CONFIG_H

#include <stdbool.h>
#include <stdint.h>

enum { MOST_ENDS = 32 };

typedef struct {
    int64_t layers, width, hidden, heads, key_heads, head_size, vocabulary, positions;
    double epsilon;
    bool tied; /* the embeddings also make the logits */
    struct {
        double theta, factor, low, high, trained;
    } rope;
    int64_t ends[MOST_ENDS]; /* the tokens that end a text */
    int end_count;
} config;

/* From config.json, and generation_config.json if it is there. */
config read_config(const char *folder);
/* The shapes of SmolLM2 for "135M", and of Llama 3 for "1B" and "8B". */
config config_of_size(const char *size);
bool is_end(const config *c, int64_t token);

#endif
