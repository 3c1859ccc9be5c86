/* opkiln bench */
#include "cli.h"

#include "base/settings.h"
#include "base/text.h"
#include "device/context.h"
#include "kernel/job.h"

#include <opkiln/opkiln.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATTERN = 65521, BATCHES = 9 };
static const double BATCH_SECONDS = 0.02;

/* Floats are from 1/8 to 1 and integers from 0 to 3, which suits most ops and indices. */
static void fill(okl_context *ctx, const okl_tensor *t, unsigned seed) {
    static float values[PATTERN];
    for (int i = 0; i < PATTERN; i++) {
        const int bits = rand_r(&seed) >> 4;
        values[i] = t->dtype >= OKL_F8E4M3 ? (float)(512 + bits % 3584) / 4096 : (float)(bits % 4);
    }
    okl_tensor pattern = {.dtype = t->dtype};
    must(okl_cast(host_context(), &pattern, okl_host(values, OKL_F32, OKL_SHAPE(PATTERN))));
    for (size_t at = 0; at < t->bytes; at += pattern.bytes) {
        const size_t bytes = t->bytes - at < pattern.bytes ? t->bytes - at : pattern.bytes;
        must(ctx->backend->upload(ctx, t->data, at, pattern.data, bytes));
    }
    okl_free(&pattern);
}

/* "N" draws each element from 0 to N - 1, "A..B" from A to B, and "+N" counts from 0 in steps of N.
 */
static void fill_integers(okl_context *ctx, const cli_call *call, int tensor, const char *rule) {
    const okl_tensor *t = &call->tensors[tensor];
    const char *name = call->op->params[tensor], *dots = strstr(rule, "..");
    const bool counts = *rule == '+';
    const int64_t low = dots ? okl__parse_number(*split(rule, ".")) : 0, count = element_count(t);
    const int64_t n =
        dots ? okl__parse_number(dots + 2) + 1 - low : okl__parse_number(rule + counts);
    if (low < 0 || n < !counts)
        quit(
            EXIT_USAGE,
            "--integers: '%.100s' is neither a bound, as in %s=1000, a range, 5..9, nor a step, +8",
            rule, name);
    if (okl__has(call->from_files, tensor))
        quit(EXIT_USAGE, "--integers: '%s' has the values of its file", name);
    int64_t *values = must_allocate((size_t)count, sizeof *values);
    unsigned seed = 1U + (unsigned)tensor;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t high = (uint64_t)rand_r(&seed), bits = high << 31 | (uint64_t)rand_r(&seed);
        values[i] = low + (int64_t)(counts ? (uint64_t)i * (uint64_t)n : bits % (uint64_t)n);
    }
    okl_tensor held = {.dtype = t->dtype};
    if (t->dtype < OKL_I8 || t->dtype > OKL_U64 ||
        okl_cast_checked(host_context(), &held, okl_host(values, OKL_I64, 1, &count)) != OKL_OK)
        quit(EXIT_USAGE, "--integers: '%s' is %s, which is not for the integers of %.100s", name,
             okl_dtype_name(t->dtype), rule);
    set_values(ctx, call, tensor, okl_host(held.data, t->dtype, t->rank, t->shape));
    okl_free(&held);
}

static void fill_tensors(const cli_args *args, okl_context *ctx, const cli_call *call) {
    const okl_op *op = call->op;
    for (int i = 0; i < tensor_count(op); i++) {
        if (okl__has(call->from_files, i))
            set_values(ctx, call, i, call->files[i]);
        else if (i >= op->out_count || (call->nest && okl__has(call->nest->kept, i)))
            fill(ctx, &call->tensors[i], 1U + (unsigned)(i - op->out_count));
    }
    const char *list = flag(args, "--integers", NULL);
    for (const char *const *item = list ? split(list, ",") : NULL; item && *item; item++) {
        const char *const *sides = split(*item, "=");
        fill_integers(ctx, call, find_tensor(op, sides[0]), sides[1] ? sides[1] : "");
    }
    must(okl_sync(ctx));
}

/* Seconds for each of so many calls in a row. */
static double time_calls(okl_context *ctx, cli_call *call, int count) {
    const double start = seconds();
    for (int i = 0; i < count; i++) run_sample(ctx, call);
    must(okl_sync(ctx));
    return (seconds() - start) / count;
}

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void print_operands(const cli_args *args, const cli_call *call) {
    const okl_op *op = call->op;
    const bool strided = flag(args, "--strides", NULL);
    for (int i = 0; i < tensor_count(op); i++) {
        const okl_tensor *t = &call->tensors[i];
        printf("  %-9s %s %s", op->params[i], okl_dtype_name(t->dtype),
               okl__list_text(t->rank, t->shape).text);
        if (strided) printf(", strides %s", okl__list_text(t->rank, t->strides).text);
        putchar('\n');
    }
    for (int i = 0; i < op->scalar_count; i++) {
        okl_text text = {0};
        okl__say_scalar(&text, call->scalars[i], false);
        printf("  %-9s %s\n", op->params[tensor_count(op) + i], text.text);
    }
}

static void print_rates(const okl_context *ctx, const cli_call *call, double each) {
    double bytes = 0;
    for (int i = 0; i < tensor_count(call->op); i++)
        bytes += (double)bytes_reached(call->tensors[i]);
    printf("memory      %.1f GB/s, counting each tensor once\n", 1e-9 * bytes / each);
    const double terms = count_terms(call, !ctx->target.dialect);
    const bool is_matmul = okl__is_matmul(&call->step);
    const okl_tensor *a = &call->tensors[is_matmul ? call->step.product.a : call->op->out_count];
    if (is_matmul || terms > 0)
        printf("arithmetic  %.1f GFLOP/s\n", (a->dtype >= OKL_C64 ? 8e-9 : 2e-9) * terms / each);
}

static void run(const cli_args *args) {
    cli_call call = begin_call(args);
    okl_context *ctx = open_device(args);
    make_sample(args, ctx, &call, true);
    fill_tensors(args, ctx, &call);

    /* Filling may have taken kernels too. */
    const int64_t compiled = okl_stat(ctx, "compiled"), hits = okl_stat(ctx, "cache_hits");
    const double first = time_calls(ctx, &call, 1);
    int count = 1;
    while (count * time_calls(ctx, &call, count) < BATCH_SECONDS) count *= 2;
    double times[BATCHES];
    for (int i = 0; i < BATCHES; i++) times[i] = time_calls(ctx, &call, count);
    qsort(times, BATCHES, sizeof *times, ascending);

    printf("%s on %s\n", call.op->name, ctx->name);
    print_operands(args, &call);
    printf("first call  %.1f ms (kernels: %d compiled, %d from the cache)\n", 1e3 * first,
           (int)(okl_stat(ctx, "compiled") - compiled), (int)(okl_stat(ctx, "cache_hits") - hits));
    printf("each call   %.2f us (%.2f to %.2f, in %d batches of %d)\n", 1e6 * times[BATCHES / 2],
           1e6 * times[0], 1e6 * times[BATCHES - 1], BATCHES, count);
    print_rates(ctx, &call, times[BATCHES / 2]);
    okl_close(ctx);
}

const cli_command bench_command = {
    .name = "bench",
    .operands = " [FILE.ops] OP [INPUT...] [SCALAR...]",
    .summary = "time an op",
    .details =
        "Times calls of an op on tensors that are on the device. The figure is the median of\n"
        "batches of calls in a row, by the host's clock, so it includes their launches. An\n"
        "input is a shape or a .npy file.\n\n"
        "  opkiln bench softmax --dtype bf16 --shape 8192x4096\n"
        "  opkiln bench rms_norm 8192x4096 4096 1e-5\n"
        "  opkiln bench my.ops nearest --sizes i=100000,j=256,d=64\n"
        "  opkiln bench csr_matvec --inputs 100001,800000,800000,100000 --integers "
        "ptr=+8,col=100000",
    .least = 1,
    .most = INT_MAX,
    .flags = {CALL_FLAGS,
              SAMPLE_FLAGS,
              {"--integers", "LIST",
               "NAME=N draws below N, NAME=A..B in that range; NAME=+N counts"},
              LIBRARY_FLAGS},
    .run = run,
};
