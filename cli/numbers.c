/* Numbers and tensors as text. */
#include "cli.h"

#include "base/text.h"
#include "kernel/block.h"

#include <opkiln/opkiln.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

okl_context *host_context(void) {
    static okl_context *host;
    if (!host) must(okl_open(&host, "cpu"));
    return host;
}

int64_t element_count(const okl_tensor *t) {
    int64_t count = 1;
    for (int d = 0; d < t->rank; d++) count *= t->shape[d];
    return count;
}

/* Whole numbers stay exact, but -0 is a float. */
static bool parse_integer(const char *text, okl_scalar *value) {
    char *end;
    errno = 0;
    *value = *text == '-' ? okl_scalar_i64(strtoll(text, &end, 10))
                          : okl_scalar_u64(strtoull(text, &end, 10));
    return end != text && !*end && !errno && (*text != '-' || value->as.i);
}

okl_scalar parse_scalar(const char *name, const char *text) {
    okl_scalar value;
    text += strspn(text, " \t\n");
    if (!strcmp(text, "true") || !strcmp(text, "false")) return okl_scalar_i64(*text == 't');
    if (parse_integer(text, &value)) return value;
    char *end, *last;
    const double first = strtod(text, &end), second = strtod(end, &last);
    if (end != text && !*end) return okl_scalar_f64(first);
    if (end != text && *last && strchr("ij", *last) && !last[1]) {
        if (last == end) return okl_scalar_c128(0, first);
        if (*end == '+' || *end == '-') return okl_scalar_c128(first, second);
    }
    if (access(text, F_OK) == 0)
        quit(EXIT_USAGE,
             "%s: '%.100s' is not a number; only an input may be a file, and a .npy one", name,
             text);
    quit(EXIT_USAGE, "%s: '%.100s' is not a number, such as 3, -2.5e-3, inf, nan, true or 1+2i",
         name, text);
}

typedef struct {
    const char *name, *at;
    okl_tensor t; /* a size of -1 is not known yet, nor is a rank of -1 */
    int64_t count;
} reader;

static bool take(reader *r, char wanted) {
    r->at += strspn(r->at, " \t\n");
    if (*r->at != wanted) return false;
    r->at += wanted != '\0';
    return true;
}

static void expect(const reader *r, bool holds, const char *otherwise) {
    if (!holds)
        quit(EXIT_USAGE, "%s: %s %s '%.20s'", r->name, otherwise, *r->at ? "before" : "at the end,",
             *r->at ? r->at : r->at - 1);
}

static void read_element(reader *r) {
    const size_t length = strcspn(r->at, ",[] \t\n"), size = okl_dtype_size(r->t.dtype);
    if (!length) quit(EXIT_USAGE, "%s: a number is missing", r->name);
    char *text = memcpy(must_allocate(length + 1, 1), r->at, length);
    r->at += length;
    const okl_scalar value = parse_scalar(r->name, text);
    okl_tensor to = okl_host((char *)r->t.data + r->count++ * size, r->t.dtype, 0, NULL);
    /* cast rounds once, and fill refuses what does not fit. */
    const bool rounds = to.dtype >= (value.dtype == OKL_C128 ? OKL_C64 : OKL_F8E4M3);
    if (rounds)
        must(okl_cast(host_context(), &to, okl_host(&value.as, value.dtype, 0, NULL)));
    else if (okl_call(host_context(), okl_op_fill(), &to, 1, NULL, 0, &value, 1, 0) != OKL_OK)
        quit(EXIT_USAGE, "%s: %s cannot hold %s; see --dtype", r->name, okl_dtype_name(to.dtype),
             text);
}

static void read_item(reader *r, int depth) { /* NOLINT(misc-no-recursion) */
    const bool is_list = take(r, '['), is_empty = is_list && take(r, ']');
    expect(r, depth + is_list <= OKL_MAX_RANK, "more than 16 lists are open");
    if (r->t.rank < 0 && (!is_list || is_empty)) r->t.rank = depth + is_list;
    expect(r, r->t.rank < 0 || is_list == (depth < r->t.rank), "lists and numbers are mixed");
    if (!is_list) {
        read_element(r);
        return;
    }
    int64_t length = 0;
    for (bool more = !is_empty; more; more = take(r, ','), length++) read_item(r, depth + 1);
    expect(r, is_empty || take(r, ']'), "a ',' or ']' is missing");
    if (r->t.shape[depth] < 0) r->t.shape[depth] = length;
    expect(r, r->t.shape[depth] == length, "the lists differ in length");
}

okl_tensor parse_tensor(const char *name, const char *text, okl_dtype dtype) {
    const size_t length = strlen(text);
    if (strchr(text, ',') && !strchr(text, '[')) text = text_of("[%s]", text);
    reader r = {
        name, text,
        .t = {must_allocate(length + 1, okl_dtype_size(dtype)), .dtype = dtype, .rank = -1}};
    memset(r.t.shape, -1, sizeof r.t.shape);
    read_item(&r, 0);
    expect(&r, take(&r, '\0'), r.t.rank ? "the list has ended" : "a ',' is missing");
    return okl_host(r.t.data, dtype, r.t.rank, r.t.shape);
}

static void print_element(const okl_tensor *t, int64_t at) {
    const okl_scalar value =
        okl__element_value(t->dtype, (char *)t->data + at * okl_dtype_size(t->dtype));
    okl_text text = {0};
    if (t->dtype == OKL_BOOL)
        okl__say(&text, value.as.i ? "true" : "false");
    else
        okl__say_scalar(&text, value, t->dtype != OKL_F64 && t->dtype != OKL_C128);
    fputs(text.text + !strncmp(text.text, "-nan", 4), stdout); /* a NaN's sign means nothing */
}

static void print_item(const okl_tensor *t, int depth, int64_t at) { /* NOLINT(misc-no-recursion) */
    if (depth == t->rank) {
        print_element(t, at);
        return;
    }
    putchar('[');
    for (int64_t i = 0; i < t->shape[depth]; i++) {
        if (i) fputs(", ", stdout);
        print_item(t, depth + 1, at + i * t->strides[depth]);
    }
    putchar(']');
}

void print_tensor(okl_tensor t) {
    print_item(&t, 0, 0);
}
