/* Lloyd's k-means on points from a file, with the first of them as the first centres. The loop only
 * queues work, and the host first waits when it asks for the result. */
#include "kmeans.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_NUMBER = 1000000 };

static _Noreturn void fail(const char *what, const char *why) {
    fprintf(stderr, "kmeans: %s: %s\n", what, why);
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

/* 0 unless the text is a number from 1 to MAX_NUMBER. */
static int number(const char *text) {
    char *end;
    const long value = strtol(text, &end, 10);
    return *end || value < 1 || value > MAX_NUMBER ? 0 : (int)value;
}

/* Gives the points on the device, one to a row. */
static okl_tensor read_points(okl_context *ctx, const char *path, int dims, int clusters) {
    struct stat about;
    FILE *file = fopen(path, "rb");
    if (!file || fstat(fileno(file), &about) != 0) fail(path, strerror(errno));
    const size_t point_bytes = (size_t)dims * sizeof(float);
    const size_t count = (size_t)about.st_size / point_bytes;
    if ((size_t)about.st_size % point_bytes)
        fail(path, "it does not hold a whole number of points");
    if (count < (size_t)clusters) fail(path, "it has fewer points than there are clusters");
    float *values = allocate(count, point_bytes);
    if (fread(values, point_bytes, count, file) != count) fail(path, "it cannot be read");
    fclose(file);
    okl_tensor x = OKL_EMPTY;
    check(okl_copy(ctx, &x, okl_host(values, OKL_F32, OKL_SHAPE((int64_t)count, dims))));
    free(values);
    return x;
}

/* Leaves the centres, and how many points each is the mean of, in the two results. */
static void cluster(okl_context *ctx, okl_tensor x, okl_tensor centres, okl_tensor sizes,
                    int steps) {
    okl_tensor c = OKL_EMPTY, which = OKL_EMPTY, sums, counts;
    check(okl_copy(ctx, &c, okl_slice(x, 0, 0, centres.shape[0], 1)));
    check(okl_alloc(ctx, &sums, OKL_F32, 2, centres.shape));
    check(okl_alloc(ctx, &counts, OKL_I64, 1, centres.shape));
    for (int step = 0; step < steps; step++) {
        check(kmeans_nearest(ctx, &which, x, c));
        check(okl_fill(ctx, &sums, 0));
        check(okl_fill(ctx, &counts, 0));
        check(kmeans_add_up(ctx, &sums, x, which));
        check(kmeans_tally(ctx, &counts, which));
        check(kmeans_recentre(ctx, &c, sums, counts, c));
    }
    check(okl_copy(ctx, &centres, c));
    check(okl_copy(ctx, &sizes, counts));
}

int main(int argc, char **argv) {
    const int dims = argc == 5 ? number(argv[2]) : 0, clusters = dims ? number(argv[3]) : 0;
    const int steps = clusters ? number(argv[4]) : 0;
    if (!steps) {
        fprintf(stderr,
                "usage: kmeans FILE DIMS CLUSTERS STEPS\n"
                "FILE holds points of DIMS raw f32 each. The numbers are from 1 to %d.\n"
                "Prints each cluster's size and centre. OPKILN_DEVICE names the device.\n",
                MAX_NUMBER);
        return 2;
    }
    okl_context *ctx;
    check(okl_open(&ctx, NULL));
    const okl_tensor x = read_points(ctx, argv[1], dims, clusters);
    float *centres = allocate((size_t)clusters * (size_t)dims, sizeof *centres);
    int64_t *sizes = allocate((size_t)clusters, sizeof *sizes);
    cluster(ctx, x, okl_host(centres, OKL_F32, OKL_SHAPE(clusters, dims)),
            okl_host(sizes, OKL_I64, OKL_SHAPE(clusters)), steps);
    printf("# %s\n", okl_device_name(ctx));
    for (int64_t j = 0; j < clusters; j++) {
        printf("%" PRId64, sizes[j]);
        for (int d = 0; d < dims; d++) printf(" %.9g", centres[j * dims + d]);
        printf("\n");
    }
    free(centres);
    free(sizes);
    okl_close(ctx); /* which frees its tensors */
    return EXIT_SUCCESS;
}
