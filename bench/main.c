/* Options, and the loop over rows. A worker process measures them, so that a crash, a hang or a
 * lost device costs one row. */
#include "bench.h"
#include "device.h"
#include "job.h"
#include "measure.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROW_SECONDS = 120, MAX_RESTARTS = 10, MAX_SCALE = 2048 };

static const char usage[] =
    "usage: bench [OPTION...] [TABLE...]\n"
    "Times opkiln against the speed of a copy, and checks each result.\n\n"
    "TABLE is part of a name: element, layout, axes, matmul, small, first (the default is these\n"
    "six), permutations, lengths, shapes; or all.\n"
    "  --device NAME  as okl_open takes it; by default the best one\n"
    "  --row TEXT     only rows with TEXT in their name; may be repeated\n"
    "  --scale N      1/N of the elements, 1 to 2048; by default 16 on cpu, else 1\n"
    "  --json FILE    write every result there, one a line\n"
    "  --list         print the rows' definitions as JSON and measure nothing\n"
    "  --first-call   print the microseconds of the first row's first call in this process\n";

typedef struct {
    const char *device, *texts[MAX_ROWS];
    int text_count, scale;
    bool tables[TABLES], list, first_call;
    FILE *json;
} options;

/* Shared with the worker, which chooses the rows once it knows the device. */
typedef struct {
    row rows[MAX_ROWS];
    result results[MAX_ROWS];
    int count, next;
    bool ready; /* the worker got as far as its first row */
} progress;

static void choose_table(options *o, const char *text) {
    bool all = !strcmp(text, "all"), found = false;
    for (table t = 0; t < TABLES; t++)
        if (all || strstr(table_names[t], text)) found = o->tables[t] = true;
    if (!found) die("no table has '%s' in its name\n%s", text, usage);
}

static int parse_scale(const char *text) {
    char *end = NULL;
    long scale = strtol(text, &end, 10);
    if (*end || scale < 1 || scale > MAX_SCALE)
        die("--scale takes 1 to %d, not '%s'", MAX_SCALE, text);
    return (int)scale;
}

static void parse(options *o, int argc, char **argv) {
    static const struct option flags[] = {{"device", 1, NULL, 'd'}, {"row", 1, NULL, 'r'},
                                          {"scale", 1, NULL, 's'},  {"json", 1, NULL, 'j'},
                                          {"list", 0, NULL, 'l'},   {"first-call", 0, NULL, 'f'},
                                          {"help", 0, NULL, 'h'},   {NULL, 0, NULL, 0}};
    const char *json = NULL;
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        switch (flag) {
        case 'd': o->device = optarg; break;
        case 's': o->scale = parse_scale(optarg); break;
        case 'j': json = optarg; break;
        case 'l': o->list = true; break;
        case 'f': o->first_call = true; break;
        case 'r':
            if (o->text_count == MAX_ROWS) die("more than %d of --row", MAX_ROWS);
            o->texts[o->text_count++] = optarg;
            break;
        default: fputs(usage, flag == 'h' ? stdout : stderr); exit(flag == 'h' ? 0 : 2);
        }
    }
    for (table t = 0; t < PERMUTATIONS; t++) o->tables[t] = optind == argc;
    for (int i = optind; i < argc; i++) choose_table(o, argv[i]);
    if (json && !(o->json = fopen(json, "w"))) die("cannot write %s: %s", json, strerror(errno));
}

static int choose_rows(const options *o, row *rows, int scale) {
    int all = make_rows(rows, scale), count = 0;
    for (int i = 0; i < all; i++) {
        bool named = o->text_count == 0;
        for (int k = 0; k < o->text_count; k++) named |= strstr(rows[i].name, o->texts[k]) != NULL;
        if (named && o->tables[rows[i].table]) rows[count++] = rows[i];
    }
    if (count == 0) die("no row of these tables has that in its name; --list shows them");
    return count;
}

/* A sweep prints only its faults; its figures go to the summary and the file. */
static void finish_row(const options *o, progress *p, bool has_targets) {
    const row *r = &p->rows[p->next];
    const result *res = &p->results[p->next++];
    if (r->table < PERMUTATIONS || res->outcome >= WRONG) print_result(r, res, has_targets);
    if (o->json) print_result_json(o->json, r, res);
    fflush(NULL);
}

static void work(const options *o, progress *p) {
    alarm(ROW_SECONDS);
    open_device(o->device);
    int scale = o->scale ? o->scale : strncmp(dev.name, "cpu", 3) ? 1 : 16;
    p->count = choose_rows(o, p->rows, scale);
    double rate = measure_copy(((size_t)1 << 30) / (size_t)scale);
    if (p->next == 0)
        printf("%s, 1/%d size, copy %.1f GB/s\n", okl_device_name(dev.ctx), scale, rate / 1e3);
    p->ready = true;
    while (p->next < p->count) {
        const row *r = &p->rows[p->next];
        result *res = &p->results[p->next];
        if (r->table < PERMUTATIONS && (p->next == 0 || r[-1].table != r->table))
            print_heading(r->table);
        fflush(NULL);
        alarm(ROW_SECONDS);
        if (r->table == SMALL)
            measure_small(r, res);
        else if (r->table == FIRST)
            measure_first(r, res);
        else
            measure(r, res);
        finish_row(o, p, scale == 1 && !strncmp(dev.name, "cuda", 4));
    }
    okl_close(dev.ctx);
    _Exit(0);
}

static bool supervise(const options *o, progress *p) {
    for (int restarts = 0; restarts <= MAX_RESTARTS; restarts++) {
        int status = 0;
        p->ready = false;
        pid_t worker = fork();
        if (worker == 0) work(o, p);
        if (worker < 0 || waitpid(worker, &status, 0) < 0) die("worker: %s", strerror(errno));
        if (!p->ready || p->next == p->count) return status == 0;
        result *res = &p->results[p->next];
        res->outcome = FAILED;
        if (WIFSIGNALED(status))
            snprintf(res->note, sizeof res->note, "%s", strsignal(WTERMSIG(status)));
        finish_row(o, p, false);
        if (p->next == p->count) break;
    }
    return false;
}

int main(int argc, char **argv) {
    static options o;
    parse(&o, argc, argv);
    must(bench_register());
    progress *p = mmap(NULL, sizeof *p, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (p == MAP_FAILED) die("out of memory");
    if (o.list || o.first_call) {
        int count = choose_rows(&o, p->rows, o.scale ? o.scale : 1);
        for (int i = 0; o.list && i < count; i++) print_row_json(stdout, &p->rows[i]);
        if (o.list) return 0;
        open_device(o.device);
        printf("%.1f\n", time_first_call(p->rows));
        return 0;
    }
    bool passed = supervise(&o, p);
    if (p->next > 0) print_summary(p->rows, p->results, p->count);
    for (int i = 0; i < p->count; i++) passed &= p->results[i].outcome < WRONG;
    return !passed;
}
