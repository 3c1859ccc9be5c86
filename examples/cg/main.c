/* Conjugate gradient on a CSR matrix: Poisson's equation on a square grid, with a load of 1 on
 * every cell. The loop only queues work, and the host first waits when it asks for the result. */
#include "cg.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIZE = 16384, MAX_STEPS = 1000000000 };

typedef struct {
    okl_tensor ptr, col, a;
} matrix;

static _Noreturn void fail(const char *what, const char *why) {
    fprintf(stderr, "cg: %s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

static void check(okl_status status) {
    if (status != OKL_OK) fail("opkiln", okl_last_error());
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) fail("calloc", strerror(errno));
    return memory;
}

/* -1 unless the text is a number from 0 to `most`. */
static int number(const char *text, int most) {
    char *end;
    const long value = strtol(text, &end, 10);
    return end == text || *end || value < 0 || value > most ? -1 : (int)value;
}

/* Moves a vector to the device. */
static okl_tensor upload(okl_context *ctx, void *values, okl_dtype dtype, int count) {
    okl_tensor t = OKL_EMPTY;
    check(okl_copy(ctx, &t, okl_host(values, dtype, OKL_SHAPE(count))));
    free(values);
    return t;
}

/* A row has 4 for its own cell, and -1 for each neighbour that is on the grid. */
static matrix poisson(okl_context *ctx, int size) {
    static const int moves[5][2] = {{-1, 0}, {0, -1}, {0, 0}, {0, 1}, {1, 0}};
    const int rows = size * size;
    int32_t *ptr = allocate((size_t)rows + 1, sizeof *ptr);
    int32_t *col = allocate((size_t)rows * 5, sizeof *col), entries = 0;
    double *a = allocate((size_t)rows * 5, sizeof *a);
    for (int row = 0; row < rows; ptr[++row] = entries) {
        for (int n = 0; n < 5; n++) {
            const int i = row / size + moves[n][0], j = row % size + moves[n][1];
            if (i < 0 || i >= size || j < 0 || j >= size) continue;
            col[entries] = i * size + j;
            a[entries++] = i * size + j == row ? 4 : -1;
        }
    }
    return (matrix){upload(ctx, ptr, OKL_I32, rows + 1), upload(ctx, col, OKL_I32, entries),
                    upload(ctx, a, OKL_F64, entries)};
}

static okl_tensor filled(okl_context *ctx, double value, int rank, const int64_t *shape) {
    okl_tensor t;
    check(okl_alloc(ctx, &t, OKL_F64, rank, shape));
    check(okl_fill(ctx, &t, value));
    return t;
}

/* Leaves the solution in `result`, and returns the residual's length over the load's. */
static double solve(okl_context *ctx, matrix m, okl_tensor result, int steps) {
    const int64_t n = result.shape[0];
    okl_tensor x = filled(ctx, 0, 1, &n), r = filled(ctx, 1, 1, &n), p = filled(ctx, 1, 1, &n);
    okl_tensor q = OKL_EMPTY, pq = OKL_EMPTY;
    okl_tensor rr[2] = {filled(ctx, (double)n, 0, NULL), OKL_EMPTY}; /* for even and odd steps */
    for (int step = 0; step < steps; step++) {
        okl_tensor *last = &rr[step % 2], *next = &rr[1 - step % 2];
        check(cg_apply(ctx, &q, m.ptr, m.col, m.a, p));
        check(okl_dot(ctx, &pq, p, q, OKL_ALL_AXES));
        check(cg_advance(ctx, &x, &r, next, x, r, p, q, *last, pq));
        check(cg_turn(ctx, &p, r, p, *next, *last));
    }
    double squared = 0;
    okl_tensor on_host = okl_host(&squared, OKL_F64, 0, NULL);
    check(okl_copy(ctx, &on_host, rr[steps % 2]));
    check(okl_copy(ctx, &result, x));
    return sqrt(squared / (double)n);
}

int main(int argc, char **argv) {
    const int size = argc > 2 ? number(argv[1], MAX_SIZE) : -1;
    const int steps = argc > 2 ? number(argv[2], MAX_STEPS) : -1;
    if (argc > 4 || size < 1 || steps < 0) {
        fprintf(stderr,
                "usage: cg SIZE STEPS [FILE]\n"
                "SIZE is from 1 to %d, and STEPS up to %d. FILE gets the solution as raw f64.\n"
                "OPKILN_DEVICE names the device.\n",
                MAX_SIZE, MAX_STEPS);
        return 2;
    }
    okl_context *ctx;
    check(okl_open(&ctx, NULL));
    const size_t cells = (size_t)size * (size_t)size;
    double *x = allocate(cells, sizeof *x);
    const double residual =
        solve(ctx, poisson(ctx, size), okl_host(x, OKL_F64, OKL_SHAPE((int64_t)cells)), steps);
    FILE *file = argv[3] ? fopen(argv[3], "wb") : NULL;
    if (argv[3] && (!file || fwrite(x, sizeof *x, cells, file) != cells || fclose(file) != 0))
        fail(argv[3], strerror(errno));
    printf("%s\nresidual after %d steps: %.9g\n", okl_device_name(ctx), steps, residual);
    free(x);
    okl_close(ctx); /* which frees its tensors */
    return EXIT_SUCCESS;
}
