/* Finds a word in a list, or suggests the nearest name. */
#include "cli.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 64 };

static int least(int a, int b) {
    return a < b ? a : b;
}

/* The letters to add, drop, change or swap to get from one word to the other, whatever the case. */
static int distance(const char *a, const char *b) {
    const int m = (int)strnlen(a, LONGEST), n = (int)strnlen(b, LONGEST);
    int d[LONGEST + 1][LONGEST + 1];
    for (int i = 0; i <= m; i++) {
        for (int k = 0; k <= n; k++) {
            d[i][k] = i + k;
            if (i == 0 || k == 0) continue;
            const bool differ = tolower((unsigned char)a[i - 1]) != b[k - 1];
            d[i][k] = least(d[i - 1][k - 1] + differ, least(d[i - 1][k], d[i][k - 1]) + 1);
            if (i > 1 && k > 1 && a[i - 1] == b[k - 2] && a[i - 2] == b[k - 1])
                d[i][k] = least(d[i][k], d[i - 2][k - 2] + 1);
        }
    }
    return d[m][n];
}

/* As "float32" is to "f32", and "-d" to "--device": one word has all the letters of the other. */
static bool abbreviates(const char *brief, const char *whole) {
    if (*brief != *whole || strlen(brief) < 2) return false;
    for (; *whole; whole++) brief += *brief == *whole;
    return !*brief;
}

/* What other tools, and people, call things. */
static const char *const synonyms[][2] = {
    {"half", "f16"},     {"float", "f32"},         {"double", "f64"},     {"int", "i32"},
    {"long", "i64"},     {"complex", "c64"},       {"gpu", "cuda"},       {"nvidia", "cuda"},
    {"log", "ln"},       {"where", "select"},      {"list", "ops"},       {"run", "eval"},
    {"-o", "--folder"},  {"--output", "--folder"}, {"--dir", "--folder"}, {"t4", "sm_75"},
    {"a100", "sm_80"},   {"l4", "sm_89"},          {"h100", "sm_90"},     {"h200", "sm_90"},
    {"hopper", "sm_90"}, {"b200", "sm_100"}};

static const char *synonym(const char *word, name_fn *name, const void *list) {
    const char *other;
    for (size_t s = 0; s < sizeof synonyms / sizeof *synonyms; s++)
        for (int i = 0; !strcasecmp(word, synonyms[s][0]) && (other = name(list, i)); i++)
            if (!strcmp(other, synonyms[s][1])) return other;
    return NULL;
}

static const char *nearest(const char *word, name_fn *name, const void *list) {
    const int near = 1 + (int)strnlen(word, LONGEST) / 4;
    const char *best = NULL, *other;
    for (int i = 0, lowest = INT_MAX; (other = name(list, i)); i++) {
        const int apart = distance(word, other);
        const bool related = abbreviates(word, other) || abbreviates(other, word);
        int alike = 0; /* a longer start in common decides a tie */
        while (alike < LONGEST - 1 && word[alike] && word[alike] == other[alike]) alike++;
        const int score = (2 * apart - related) * LONGEST - alike;
        if ((apart <= near || related) && score < lowest) {
            lowest = score;
            best = other;
        }
    }
    return best;
}

void refuse(const char *kind, const char *word, const char *meant, name_fn *name, const void *list,
            const char *hint) {
    const char *other = synonym(word, name, list);
    if (!other) other = nearest(meant, name, list);
    fprintf(stderr, "opkiln: unknown %s '%.100s'", kind, word);
    if (other) fprintf(stderr, "; did you mean '%s'?", other);
    fprintf(stderr, "\n%s", hint ? hint : "choose from:");
    for (int i = 0; !hint && (other = name(list, i)); i++) fprintf(stderr, " %s", other);
    fputc('\n', stderr);
    exit(EXIT_USAGE);
}

int choose(const char *kind, const char *word, name_fn *name, const void *list, const char *hint) {
    const char *other;
    for (int i = 0; (other = name(list, i)); i++)
        if (!strcmp(other, word)) return i;
    refuse(kind, word, word, name, list, hint);
}

const char *nth_string(const void *list, int index) {
    return ((const char *const *)list)[index];
}
