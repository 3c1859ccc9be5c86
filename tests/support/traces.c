#include "traces.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LINES = 1 << 14, LINE_BYTES = 512, MOST_DEPTH = 8 };

static char lines[MOST_LINES][LINE_BYTES];
static int line_count;

typedef struct {
    double track, start, end;
} slice;

okl_context *open_traced(const char *name, const char *device_name) {
    char path[4200];
    snprintf(path, sizeof path, "%s/%s", scratch, name);
    setenv("OPKILN_TRACE", path, 1);
    okl_context *on;
    ASSERT_OK(okl_open(&on, device_name));
    return on;
}

static double number_after(const char *line, const char *key) {
    return strtod(strstr(line, key) + strlen(key), NULL);
}

static int outer_first(const void *left, const void *right) {
    const slice *a = left, *b = right;
    if (a->track != b->track) return a->track < b->track ? -1 : 1;
    if (a->start != b->start) return a->start < b->start ? -1 : 1;
    return (a->end < b->end) - (a->end > b->end);
}

static void expect_nesting(void) {
    static slice slices[MOST_LINES];
    int count = 0, depth = 0;
    for (int i = 0; i < line_count; i++) {
        if (!strstr(lines[i], "\"ph\":\"X\"")) continue;
        const double start = number_after(lines[i], "\"ts\":");
        slices[count++] = (slice){number_after(lines[i], "\"tid\":"), start,
                                  start + number_after(lines[i], "\"dur\":")};
    }
    qsort(slices, (size_t)count, sizeof *slices, outer_first);
    const slice *open[MOST_DEPTH];
    for (const slice *s = slices; s < slices + count; s++) {
        while (depth && (open[depth - 1]->track != s->track || open[depth - 1]->end <= s->start))
            depth--;
        EXPECT(!depth || s->end <= open[depth - 1]->end, "the slice at %f sticks out", s->start);
        ck_assert_int_lt(depth, MOST_DEPTH);
        open[depth++] = s;
    }
}

void read_trace(const char *format, ...) {
    char path[4200];
    const int length = snprintf(path, sizeof path, "%s/", scratch);
    va_list args;
    va_start(args, format);
    vsnprintf(path + length, sizeof path - (size_t)length, format, args);
    va_end(args);
    FILE *file = fopen(path, "r");
    ck_assert_msg(file, "there is no %s", path);
    for (line_count = 0; line_count < MOST_LINES && fgets(lines[line_count], LINE_BYTES, file);)
        line_count++;
    fclose(file);
    ck_assert(line_count > 2 && !strcmp(lines[0], "[\n") && !strcmp(lines[line_count - 1], "]\n"));
    for (int i = 1; i < line_count - 1; i++)
        EXPECT(*lines[i] == '{' && strstr(lines[i], i < line_count - 2 ? "}},\n" : "}}\n"),
               "line %d is not an event: %s", i + 1, lines[i]);
    expect_nesting();
}

static bool holds(const char *line, const char *text) {
    char wanted[LINE_BYTES] = "";
    for (int i = 0; text[i]; i++) wanted[i] = text[i] == '\'' ? '"' : text[i];
    return strstr(line, wanted);
}

int count_events(const char *const *texts) {
    int count = 0;
    for (int i = 0; i < line_count; i++) {
        const char *const *text = texts;
        while (*text && holds(lines[i], *text)) text++;
        count += !*text;
    }
    return count;
}
