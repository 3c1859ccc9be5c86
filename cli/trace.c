/* opkiln trace: sums up what OPKILN_TRACE wrote. */
#include "trace.h"

#include <math.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum { OPS, COMPILES, TRANSFERS, COPIES, HOST, TRACKS, NOTICES } section;

typedef struct row {
    struct row *next;
    section in;
    char *name, *detail; /* with `in`, its key */
    double count, timed, time, bytes, timed_bytes, host_time;
    bool partial;
    char *title; /* the rest are of a track */
    double first, last;
} row;

static struct {
    bool by_shape;
    void *tree;
    row *rows;
    size_t count;
} all;

static int by_key(const void *left, const void *right) {
    const row *a = left, *b = right;
    if (a->in != b->in) return a->in < b->in ? -1 : 1;
    const int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->detail, b->detail);
}

static row *find_row(section in, const char *name, const char *detail) {
    const row key = {NULL, in, printable(name), .detail = printable(detail)};
    row **found = tfind(&key, &all.tree, by_key);
    if (found) {
        free(key.name);
        free(key.detail);
        return *found;
    }
    row *made = must_allocate(1, sizeof *made);
    *made = key;
    made->next = all.rows;
    made->first = INFINITY;
    made->last = -INFINITY;
    if (!tsearch(made, &all.tree, by_key)) quit(EXIT_FAILED, "out of memory");
    all.count++;
    return all.rows = made;
}

static row *find_track(const trace_event *e) {
    char id[64];
    snprintf(id, sizeof id, "%.17g %.17g", e->process, e->track);
    return find_row(TRACKS, id, "");
}

/* A call, a transfer and a copy have an event on the host's track, and one on the device's if they
 * were timed. Those of a replay have only the second. */
static const struct {
    const char *category;
    section in;
    bool on_device;
} kinds[] = {
    {"call", OPS, false},
    {"op", OPS, true},
    {"host_transfer", TRANSFERS, false},
    {"transfer", TRANSFERS, true},
    {"host_copy", COPIES, false},
    {"copy", COPIES, true},
    {"compile", COMPILES, false},
    {"wait", HOST, false},
    {"replay", HOST, false},
};

static void add(const trace_event *e, section in, bool on_device) {
    row *r = find_row(in, e->name, in == COPIES ? e->op : all.by_shape ? e->tensors : "");
    if (!on_device || e->replayed) r->count++, r->bytes += e->bytes;
    if (on_device) r->timed++, r->time += e->device_time, r->timed_bytes += e->bytes;
    if (!on_device) r->host_time += e->duration;
    r->partial |= e->partial;
}

static void take(const trace_event *e) {
    if (!strcmp(e->phase, "M") && !strcmp(e->name, "thread_name")) {
        row *track = find_track(e);
        free(track->title);
        track->title = printable(e->text);
    }
    if (!strcmp(e->category, "notice")) find_row(NOTICES, e->text, "")->count++;
    if (strcmp(e->phase, "X") != 0) return;
    if (!strcmp(e->category, "kernel") || !strcmp(e->category, "transfer")) {
        row *track = find_track(e);
        track->count++;
        track->time += e->duration;
        track->first = fmin(track->first, e->start);
        track->last = fmax(track->last, e->start + e->duration);
    }
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (!strcmp(e->category, kinds[i].category)) add(e, kinds[i].in, kinds[i].on_device);
}

/* What the device took no part in has the host's time. */
static double time_of(const row *r) {
    return r->timed || r->in == OPS ? r->time : r->host_time;
}

static int by_time(const void *left, const void *right) {
    const row *a = *(row *const *)left, *b = *(row *const *)right;
    if (a->in != b->in || time_of(a) == time_of(b)) return by_key(a, b);
    return time_of(a) > time_of(b) ? -1 : 1;
}

static void print_rate(const row *r) {
    const double bytes = r->timed ? r->timed_bytes : r->bytes;
    char text[32] = "-";
    if (bytes > 0 && time_of(r) > 0)
        snprintf(text, sizeof text, "%s%.1f", r->partial ? "<" : "", bytes / time_of(r) / 1e3);
    printf(" %9s", text);
}

static void print_row(const row *r, int width, double total) {
    if (r->in == NOTICES) {
        printf("note: %s\n", r->name);
    } else if (r->in == TRACKS) {
        const double span = r->last - r->first;
        printf("%s: busy for %.3f ms of %.3f, so %.1f%% idle\n", r->title ? r->title : r->name,
               r->time / 1e3, span / 1e3, span > 0 ? 100 * (1 - r->time / span) : 0);
    } else {
        printf("%-*s %9.0f %11.3f", width, r->name, r->count, time_of(r) / 1e3);
        if (r->in == OPS)
            printf(" %5.1f%% %10.2f", total > 0 ? 100 * r->time / total : 0,
                   r->timed ? r->time / r->timed : 0);
        if (r->in == TRANSFERS || r->in == COPIES) printf(" %17.0f", r->bytes);
        if (r->in != COMPILES && r->in != HOST) print_rate(r);
        if (r->in == OPS) printf(" %10.3f", r->host_time / 1e3);
        printf("%s%s\n", *r->detail ? "  " : "", r->detail);
    }
}

static void print_heading(section in, int width) {
    static const char *const headings[][2] = {
        [OPS] = {"op", "    calls   device ms  share    mean us      GB/s    host ms"},
        [COMPILES] = {"kernel", "    count          ms"},
        [TRANSFERS] = {"transfer", "    count          ms             bytes      GB/s"},
        [COPIES] = {"hidden copy", "    count          ms             bytes      GB/s  op"},
        [HOST] = {"host", "    count          ms"}};
    if (in < TRACKS) printf("%-*s %s\n", width, headings[in][0], headings[in][1]);
}

static void run(const cli_args *args) {
    enum { WIDEST = 40 };
    const char *path = args->operands[0];
    all.by_shape = flag(args, "--shapes", NULL);
    if (read_trace(path, take))
        fprintf(stderr, "opkiln: %s is cut short; this sums up its whole events\n", path);
    row **rows = must_allocate(all.count, sizeof(row *));
    size_t count = 0;
    int width = (int)strlen("hidden copy");
    double total = 0;
    for (row *r = all.rows; r; r = r->next) {
        if (!r->count && !r->timed) continue;
        rows[count++] = r;
        if (r->in == OPS) total += r->time;
        if (r->in < TRACKS) width = (int)fmax(width, (double)strnlen(r->name, WIDEST));
    }
    if (!count) puts("it has no calls of opkiln");
    qsort(rows, count, sizeof(row *), by_time);
    for (size_t i = 0; i < count; i++) {
        if (i && rows[i]->in != rows[i - 1]->in) putchar('\n');
        if (!i || rows[i]->in != rows[i - 1]->in) print_heading(rows[i]->in, width);
        print_row(rows[i], width, total);
    }
}

const cli_command trace_command = {
    "trace",
    " FILE",
    "sum up a trace by op",
    "Sums up the file that a program wrote under OPKILN_TRACE=FILE.\n"
    "A rate after < is an upper bound, since the op may reach only a part of its tensors.",
    1,
    1,
    {{"--shapes", "", "a row for each op and set of shapes"}},
    run,
};
