/* Reads a trace's events one at a time. Jansson parses each; this steps over what lies between. */
#include "trace.h"

#include "backends/driver.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* As in jansson.h, which the build does not need. */
typedef struct json_t json;
typedef struct json_error_t {
    int line, column, position;
    char source[80], text[160];
} json_error;
enum { DISABLE_EOF_CHECK = 2, DECODE_ANY = 4, DECODE_INT_AS_REAL = 8, ALLOW_NUL = 16 };

/* clang-format off */
#define JANSSON_SYMBOLS(X) \
    X(json *, load, json_load_callback, \
      (size_t (*)(void *, size_t, void *), void *, size_t, json_error *)) \
    X(json *, member, json_object_get, (const json *, const char *)) \
    X(const char *, string, json_string_value, (const json *)) \
    X(double, number, json_number_value, (const json *)) \
    X(json *, yes, json_true, (void)) \
    X(void, release, json_delete, (json *))
/* clang-format on */

static struct { JANSSON_SYMBOLS(OKL_AS_FIELD) } jansson;

typedef struct {
    const char *path;
    FILE *file;
    int last; /* the byte that was read last, or EOF */
    long line;
} reader;

char *printable(const char *text) {
    char *made = malloc(4 * strlen(text) + 1), *to = made;
    if (!made) quit(EXIT_FAILED, "out of memory");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        to += *at >= ' ' && *at <= '~' ? (*to = (char)*at, 1) : sprintf(to, "\\x%02x", *at);
    *to = '\0';
    return made;
}

static _Noreturn void refuse_file(const reader *r, const char *why) {
    quit(EXIT_FAILED, "%s:%ld: not a trace: %s", r->path, r->line, printable(why));
}

static int next_byte(reader *r) {
    r->last = getc_unlocked(r->file);
    r->line += r->last == '\n';
    if (r->last == EOF && ferror(r->file))
        quit(EXIT_FAILED, "cannot read %s: %s", r->path, strerror(errno));
    return r->last;
}

static void put_back(reader *r) {
    r->line -= r->last == '\n';
    ungetc(r->last, r->file);
}

/* The next byte that is not a blank, which stays unread. */
static int peek(reader *r) {
    while (isspace(next_byte(r))) continue;
    put_back(r);
    return r->last;
}

static bool skip(reader *r, int byte) {
    return peek(r) == byte && next_byte(r) == byte;
}

/* One at a time, so that Jansson takes none that follow its value. */
static size_t feed(void *to, size_t room, void *from) {
    (void)room;
    const int byte = next_byte(from);
    *(char *)to = (char)byte;
    return byte != EOF;
}

/* NULL if the file ends inside it. */
static json *read_value(reader *r) {
    const int first = peek(r);
    json_error error;
    json *value = jansson.load(
        feed, r, DISABLE_EOF_CHECK | DECODE_ANY | DECODE_INT_AS_REAL | ALLOW_NUL, &error);
    if (!value && peek(r) != EOF) refuse_file(r, error.text);
    if (value && !strchr("{[\"", first)) put_back(r); /* only the next byte ends a number */
    return value;
}

static const char *string_at(const json *object, const char *key) {
    const char *text = jansson.string(jansson.member(object, key));
    return text ? text : "";
}

static double number_at(const json *object, const char *key) {
    return jansson.number(jansson.member(object, key));
}

static trace_event event_of(const json *e) {
    const json *args = jansson.member(e, "args");
    return (trace_event){
        string_at(e, "name"),
        string_at(e, "ph"),
        string_at(e, "cat"),
        number_at(e, "pid"),
        number_at(e, "tid"),
        number_at(e, "ts"),
        number_at(e, "dur"),
        string_at(args, "tensors"),
        string_at(args, "op"),
        string_at(args, jansson.member(args, "text") ? "text" : "name"),
        number_at(args, "bytes"),
        number_at(args, "device_us"),
        jansson.member(args, "partial") == jansson.yes(),
        jansson.member(args, "replayed") == jansson.yes(),
    };
}

/* These two say whether they came to their closing bracket. */
static bool read_events(reader *r, void (*take)(const trace_event *)) {
    while (!skip(r, ']')) {
        if (r->last != '{' && r->last != EOF) refuse_file(r, "expected an event, in braces");
        json *value = read_value(r);
        if (!value) return false;
        const trace_event event = event_of(value);
        take(&event);
        jansson.release(value);
        if (!skip(r, ',') && r->last != ']' && r->last != EOF)
            refuse_file(r, "expected ',' or ']' after an event");
    }
    return true;
}

static bool read_members(reader *r, void (*take)(const trace_event *)) {
    bool found = false;
    while (!skip(r, '}')) {
        json *key = read_value(r);
        if (!key) return false;
        const char *name = jansson.string(key);
        if (!skip(r, ':') && r->last != EOF) refuse_file(r, "expected ':' after a key");
        const bool has_events = name && !strcmp(name, "traceEvents") && skip(r, '[');
        jansson.release(key);
        found |= has_events;
        json *other = has_events ? NULL : read_value(r);
        if (has_events ? !read_events(r, take) : !other) return false;
        jansson.release(other);
        skip(r, ',');
    }
    if (!found) refuse_file(r, "it has no list called traceEvents");
    return true;
}

bool read_trace(const char *path, void (*take)(const trace_event *event)) {
    static const char *const symbols[] = {JANSSON_SYMBOLS(OKL_AS_NAME) NULL};
    if (okl__load_library("libjansson.so.4", symbols, &jansson) != OKL_OK)
        quit(EXIT_MISSING,
             "reading a trace needs Jansson: install libjansson4, or jansson on "
             "Fedora (%s)",
             okl_last_error());
    reader r = {path, fopen(path, "rb"), .line = 1};
    if (!r.file) quit(EXIT_FAILED, "cannot open %s: %s", path, strerror(errno));
    if (skip(&r, 0xEF) && !(skip(&r, 0xBB) && skip(&r, 0xBF))) refuse_file(&r, "it is not JSON");
    const bool is_list = skip(&r, '[');
    if (!is_list && !skip(&r, '{'))
        refuse_file(&r, r.last == EOF ? "it is empty"
                                      : "expected '[' or '{', in UTF-8 and not compressed");
    const bool whole = (is_list ? read_events : read_members)(&r, take);
    if (whole && peek(&r) != EOF) refuse_file(&r, "more follows its end");
    fclose(r.file);
    return !whole;
}
