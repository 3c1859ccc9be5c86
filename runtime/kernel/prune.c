/* Drops unused functions from a source. That makes it quicker to compile and easier to read, and
 * leaves nothing of f64 for a device without it. */
#include "launch.h"

#include <string.h>

enum { BUCKETS = 4096 }; /* the maths has about a quarter as many functions */

/* The functions of a text, by the hashes of their names. */
typedef struct {
    const char *text;
    const char *end; /* of what has not been moved yet; the functions after it are settled */
    struct function {
        uint32_t name : 31, mentioned : 1; /* the name's place in the text; 0 for a free bucket */
    } buckets[BUCKETS];
} functions;

static bool in_name(char c) {
    return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
}

static uint32_t first_bucket(const char *at, const char *end) {
    uint32_t h = 2166136261U;
    while (at < end) h = (h ^ (uint8_t)*at++) * 16777619U;
    return (h ^ h >> 15) % BUCKETS;
}

static bool is_head(const char *line) {
    return !strncmp(line, "OKL_FN ", 7) || !strncmp(line, "OKL_SLOW ", 9);
}

/* The bucket of the function that starts at `head`, which is filled if it was free. */
static struct function *function_at(functions *all, const char *head) {
    const char *end = strchr(head, '('), *name = end;
    while (in_name(name[-1])) name--;
    uint32_t bucket = first_bucket(name, end);
    while (all->buckets[bucket].name && all->text + all->buckets[bucket].name != name)
        bucket = (bucket + 1) % BUCKETS;
    all->buckets[bucket].name = (uint32_t)(name - all->text);
    return &all->buckets[bucket];
}

static void mention_name(functions *all, const char *name, size_t length) {
    for (uint32_t bucket = first_bucket(name, name + length); all->buckets[bucket].name;
         bucket = (bucket + 1) % BUCKETS) {
        const char *own = all->text + all->buckets[bucket].name;
        if (own < all->end && !strncmp(own, name, length) && own[length] == '(')
            all->buckets[bucket].mentioned = true;
    }
}

static void mention(functions *all, const char *at, const char *end) {
    for (; at < end; at++) {
        if (at[0] == '/' && at[1] == '/') at = strchrnul(at, '\n');
        const char *name = at;
        while (at < end && in_name(*at)) at++;
        if (at > name) mention_name(all, name, (size_t)(at-- - name));
    }
}

/* False if there are too many. */
static bool list_functions(functions *all) {
    int count = 0;
    for (const char *line = all->text; count < BUCKETS - 1 && (line = strstr(line, "\nOKL_"));)
        count += is_head(++line) && function_at(all, line);
    return count < BUCKETS - 1;
}

static char *line_before(char *text, char *end) {
    char *newline = end - 1 > text ? memrchr(text, '\n', (size_t)(end - 1 - text)) : NULL;
    return newline ? newline + 1 : text;
}

/* The start of the definition that ends at `end`, or of the line that does. */
static char *piece_before(char *text, char *end) {
    char *line = line_before(text, end);
    if (line[0] != '}' || line[1] != '\n') return line;
    char *head = line;
    do head = line_before(text, head);
    while (head > text && (*head == ' ' || *head == '#' || *head == '\n'));
    return is_head(head) ? head : line;
}

void okl__prune(char *text, size_t length) {
    functions all = {text, text + length, {{0}}};
    if (!list_functions(&all)) return;
    /* A macro may name a function that is defined after it. */
    for (const char *line = text; (line = strstr(line, "\n#define ")); line++)
        mention(&all, line, strchrnul(line + 1, '\n'));
    char *kept = text + length;
    for (char *end = kept, *piece; end > text; end = piece) {
        piece = piece_before(text, end);
        all.end = end;
        if (is_head(piece) && !function_at(&all, piece)->mentioned) {
            while (piece > text && !strncmp(line_before(text, piece), "//", 2))
                piece = line_before(text, piece);
        } else if (*piece != '\n' || *kept != '\n') {
            mention(&all, piece, end);
            kept = memmove(kept - (end - piece), piece, (size_t)(end - piece));
        }
    }
    memmove(text, kept, strlen(kept) + 1);
}
