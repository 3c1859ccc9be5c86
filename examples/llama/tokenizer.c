#include "tokenizer.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define FILE_NAME "tokenizer.json"

static const char WORD[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

static void add_split(tokenizer *t, const char *pattern) {
    int error;
    PCRE2_SIZE where;
    pcre2_code *split = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                      PCRE2_UTF | PCRE2_UCP, &error, &where, NULL);
    if (!*pattern || !split || t->split_count == MOST_SPLITS)
        fail(FILE_NAME ": cannot split by the pattern \"%s\"", pattern);
    t->splits[t->split_count++] = split;
}

/* A stage of the tokenizer is one step, a list of them under `name`, or absent. */
static const json_t *step_of(const json_t *stage, const char *name, size_t i) {
    const json_t *steps = member(stage, name);
    return steps ? json_array_get(steps, i) : i == 0 ? stage : NULL;
}

static void read_splits(tokenizer *t, const json_t *stage) {
    const json_t *step;
    const char *type = "";
    for (size_t i = 0; (step = step_of(stage, "pretokenizers", i)); i++) {
        type = text_of(step, "type");
        require_plain(
            FILE_NAME, step,
            "{\"add_prefix_space\": false, \"behavior\": \"Isolated\", \"invert\": false}");
        if (strcmp(type, "Split") == 0)
            add_split(t, text_of(member(step, "pattern"), "Regex"));
        else if (strcmp(type, "Digits") == 0)
            add_split(t, json_is_true(member(step, "individual_digits")) ? "\\p{N}" : "\\p{N}+");
        else if (strcmp(type, "ByteLevel") != 0)
            fail(FILE_NAME ": cannot run the pre_tokenizer \"%s\"", type);
        else if (!json_is_false(member(step, "use_regex")))
            add_split(t, WORD);
    }
    if (strcmp(type, "ByteLevel") != 0) fail(FILE_NAME ": the last pre_tokenizer is not ByteLevel");
}

static void read_merges(tokenizer *t, const json_t *merges) {
    if (!json_is_array(merges)) fail(FILE_NAME " has no merges");
    for (size_t i = 0; i < json_array_size(merges); i++) {
        json_t *merge = json_array_get(merges, i);
        const char *left, *right;
        const bool is_list = json_unpack(merge, "[ss!]", &left, &right) == 0;
        json_t *key = is_list ? json_sprintf("%s %s", left, right) : json_incref(merge);
        if (!json_is_string(key)) fail(FILE_NAME ": merge %zu is not two tokens", i);
        json_object_set_new(t->ranks, json_string_value(key), json_integer((json_int_t)i + 1));
        json_decref(key);
    }
}

static int64_t checked_id(const json_t *id, const char *spelling, int64_t vocabulary) {
    if (!json_is_integer(id) || json_integer_value(id) < 0 || json_integer_value(id) >= vocabulary)
        fail(FILE_NAME ": the id of \"%s\" is not from 0 to %" PRId64, spelling, vocabulary - 1);
    return json_integer_value(id);
}

static void read_spellings(tokenizer *t, int64_t vocabulary) {
    const char *spelling;
    json_t *value;
    size_t i;
    if (!json_is_object(t->ids)) fail(FILE_NAME " has no vocab");
    json_object_foreach(t->ids, spelling, value) {
        t->spellings[checked_id(value, spelling, vocabulary)] = spelling;
    }
    json_array_foreach(t->added, i, value) {
        require_plain(FILE_NAME, value,
                      "{\"single_word\": false, \"lstrip\": false, \"rstrip\": false}");
        spelling = text_of(value, "content");
        t->spellings[checked_id(member(value, "id"), spelling, vocabulary)] =
            json_is_true(member(value, "special")) ? NULL : spelling;
    }
    for (int byte = 0, spare = 256; byte < 256; byte++) {
        const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        const int code = printable ? byte : spare++;
        t->letters[byte][0] = (char)(code < 0x80 ? code : 0xC0 | code >> 6);
        t->letters[byte][1] = (char)(code < 0x80 ? 0 : 0x80 | (code & 0x3F));
    }
}

/* The special tokens that a template puts before the text. */
static void read_opening(tokenizer *t, const json_t *stage, int64_t vocabulary) {
    const json_t *step, *special;
    for (size_t i = 0; (step = step_of(stage, "processors", i)); i++) {
        const json_t *parts = member(step, "single");
        for (size_t n = 0; (special = member(json_array_get(parts, n), "SpecialToken")); n++) {
            const char *name = text_of(special, "id");
            const json_t *ids = member(member(member(step, "special_tokens"), name), "ids");
            if (t->opening_count == MOST_OPENING) fail(FILE_NAME ": the template is too long");
            t->opening[t->opening_count++] = checked_id(json_array_get(ids, 0), name, vocabulary);
        }
    }
}

tokenizer load_tokenizer(const char *folder, int64_t vocabulary) {
    json_t *file = read_json_object(folder, FILE_NAME), *model = member(file, "model");
    require_plain(FILE_NAME, model,
                  "{\"type\": \"BPE\", \"byte_fallback\": false, \"dropout\": null,"
                  " \"continuing_subword_prefix\": \"\", \"end_of_word_suffix\": \"\"}");
    require_plain(FILE_NAME, file, "{\"normalizer\": null}");
    tokenizer t = {.file = file,
                   .ids = member(model, "vocab"),
                   .ranks = json_object(),
                   .added = member(file, "added_tokens"),
                   .takes_words = json_is_true(member(model, "ignore_merges")),
                   .spellings = allocate(vocabulary, sizeof(char *))};
    read_spellings(&t, vocabulary);
    read_merges(&t, member(model, "merges"));
    read_splits(&t, member(file, "pre_tokenizer"));
    read_opening(&t, member(file, "post_processor"), vocabulary);
    return t;
}

/* Writes the spelling of some bytes, and returns its end. */
static char *spell(const tokenizer *t, char *to, const char *from, const char *end) {
    for (*to = '\0'; from < end;) to = stpcpy(to, t->letters[(unsigned char)*from++]);
    return to;
}

typedef struct {
    const char *start;
    int rank; /* of the merge with the next piece; 0 until it is looked up */
} piece;

/* Makes the merge of lowest rank until none is left, and returns the number of pieces. */
static size_t merge_pieces(const tokenizer *t, piece *pieces, size_t count, char *key) {
    for (;;) {
        int best = INT_MAX;
        for (piece *p = pieces; p + 1 < pieces + count; p++) {
            if (!p->rank) {
                spell(t, stpcpy(spell(t, key, p[0].start, p[1].start), " "), p[1].start,
                      p[2].start);
                const json_t *rank = json_object_get(t->ranks, key);
                p->rank = rank ? (int)json_integer_value(rank) : INT_MAX;
            }
            if (p->rank < best) best = p->rank;
        }
        if (best == INT_MAX) return count;
        size_t kept = 0;
        for (size_t i = 0; i <= count; i++, kept++) {
            pieces[kept] = pieces[i];
            if (pieces[i].rank != best) continue;
            pieces[kept].rank = pieces[kept ? kept - 1 : 0].rank = 0;
            i++;
        }
        count = kept - 1;
    }
}

/* These two return the end of the tokens that they write. */
static int64_t *encode_word(const tokenizer *t, const char *word, size_t length, int64_t *tokens) {
    piece *pieces = allocate(length + 1, sizeof *pieces);
    char *bytes = allocate(length, 1), *key = allocate(length + 1, 2);
    size_t count = 0;
    for (size_t i = 0; i < length; i++) /* a byte with no token is dropped */
        if (member(t->ids, t->letters[(unsigned char)word[i]])) bytes[count++] = word[i];
    for (size_t i = 0; i <= count; i++) pieces[i].start = bytes + i;
    spell(t, key, bytes, bytes + count);
    if (t->takes_words && count && member(t->ids, key))
        pieces[1].start = bytes + count, count = 1;
    else
        count = merge_pieces(t, pieces, count, key);
    for (size_t i = 0; i < count; i++) {
        spell(t, key, pieces[i].start, pieces[i + 1].start);
        if (!member(t->ids, key)) fail(FILE_NAME " has no token \"%s\"", key);
        *tokens++ = json_integer_value(member(t->ids, key));
    }
    free(key);
    free(bytes);
    free(pieces);
    return tokens;
}

/* What a split matches is a piece, and so is what lies between. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int64_t *encode_piece(const tokenizer *t, int split, const char *text, size_t length,
                             int64_t *tokens) {
    if (split == t->split_count) return encode_word(t, text, length, tokens);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    if (!match) fail("out of memory");
    for (size_t at = 0, end; at < length; at = end) {
        const uint32_t options = PCRE2_NOTEMPTY | (at ? PCRE2_NO_UTF_CHECK : 0); /* checked at 0 */
        const int found =
            pcre2_match(t->splits[split], (PCRE2_SPTR)text, length, at, options, match, NULL);
        if (found < PCRE2_ERROR_NOMATCH)
            fail(found < PCRE2_ERROR_UTF8_ERR21 ? "the prompt is too long to split into words"
                                                : "the prompt is not valid UTF-8");
        const size_t start = found < 0 ? length : pcre2_get_ovector_pointer(match)[0];
        end = found < 0 ? length : pcre2_get_ovector_pointer(match)[1];
        if (start > at) tokens = encode_piece(t, split + 1, text + at, start - at, tokens);
        if (end > start) tokens = encode_piece(t, split + 1, text + start, end - start, tokens);
    }
    pcre2_match_data_free(match);
    return tokens;
}

/* Returns the length of the longest added token that the text starts with, or 0. */
static size_t match_added(const tokenizer *t, const char *text, int64_t *id) {
    size_t longest = 0;
    for (size_t i = 0; i < json_array_size(t->added); i++) {
        const json_t *token = json_array_get(t->added, i);
        const char *content = text_of(token, "content");
        if (strlen(content) <= longest || strncmp(text, content, strlen(content)) != 0) continue;
        longest = strlen(content);
        *id = json_integer_value(member(token, "id"));
    }
    return longest;
}

int64_t encode(const tokenizer *t, const char *text, int64_t *tokens) {
    int64_t *end = mempcpy(tokens, t->opening, t->opening_count * sizeof *tokens), id = 0;
    while (*text) {
        size_t plain = 0, marked = 0;
        while (text[plain] && !(marked = match_added(t, text + plain, &id))) plain++;
        end = encode_piece(t, 0, text, plain, end);
        if (marked) *end++ = id;
        text += plain + marked;
    }
    return end - tokens;
}

/* An added token may hold characters that stand for no byte, and so for themselves. */
void print_token(const tokenizer *t, int64_t token) {
    for (const char *rest = t->spellings[token]; rest && *rest;) {
        int byte = 0;
        while (byte < 256 && strncmp(rest, t->letters[byte], strlen(t->letters[byte])) != 0) byte++;
        putchar(byte < 256 ? byte : *rest);
        rest += byte < 256 ? strlen(t->letters[byte]) : 1;
    }
}

void free_tokenizer(tokenizer *t) {
    for (int i = 0; i < t->split_count; i++) pcre2_code_free(t->splits[i]);
    json_decref(t->file);
    json_decref(t->ranks);
    free(t->spellings);
}
