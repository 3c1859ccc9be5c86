/* opkiln bench */
#include "cli.h"

#include "device/context.h"

#include <opkiln/opkiln.h>

#include <stdio.h>
#include <stdlib.h>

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

static void print_rates(const cli_call *call, double each) {
    double bytes = 0;
    for (int i = 0; i < call->op->out_count + call->op->in_count; i++)
        bytes += (double)call->tensors[i].bytes;
    printf("memory      %.1f GB/s, counting each tensor once\n", 1e-9 * bytes / each);
    if (call->step.family != OKL_FAMILY_PRODUCT) return;
    const okl_tensor *a = &call->tensors[call->step.product.a];
    const double terms = (double)element_count(call->tensors) * (double)a->shape[a->rank - 1];
    printf("arithmetic  %.1f GFLOP/s\n", (a->dtype >= OKL_C64 ? 8e-9 : 2e-9) * terms / each);
}

static void run(const cli_args *args) {
    cli_call call = begin_call(args);
    const okl_op *op = call.op;
    okl_context *ctx = open_device(args);
    make_sample(args, ctx, &call);
    for (int i = 0; i < op->in_count; i++) fill(ctx, &call.tensors[op->out_count + i], 1U + i);

    const double first = time_calls(ctx, &call, 1);
    int count = 1;
    while (count * time_calls(ctx, &call, count) < BATCH_SECONDS) count *= 2;
    double times[BATCHES];
    for (int i = 0; i < BATCHES; i++) times[i] = time_calls(ctx, &call, count);
    qsort(times, BATCHES, sizeof *times, ascending);

    printf("%s on %s\n", op->name, ctx->name);
    for (int i = 0; i < op->out_count + op->in_count; i++) {
        const okl_tensor *t = &call.tensors[i];
        printf("  %-9s %s %s\n", op->params[i], okl_dtype_name(t->dtype),
               okl__list_text(t->rank, t->shape).text);
    }
    printf("first call  %.1f ms (kernels: %d compiled, %d from the cache)\n", 1e3 * first,
           (int)okl_stat(ctx, "compiled"), (int)okl_stat(ctx, "cache_hits"));
    printf("each call   %.2f us (%.2f to %.2f, in %d batches of %d)\n", 1e6 * times[BATCHES / 2],
           1e6 * times[0], 1e6 * times[BATCHES - 1], BATCHES, count);
    print_rates(&call, times[BATCHES / 2]);
    okl_close(ctx);
}

const cli_command bench_command = {
    .name = "bench",
    .operands = " OP",
    .summary = "time an op",
    .details =
        "Times calls of an op on tensors that are on the device. The figure is the median of\n"
        "batches of calls in a row, by the host's clock, so it includes their launches.\n\n"
        "  opkiln bench softmax --dtype bf16 --shape 8192x4096\n"
        "  opkiln bench rms_norm --inputs 8192x4096,4096 --scalars 1e-5",
    .least = 1,
    .most = 1,
    .flags = {CALL_FLAGS, SAMPLE_FLAGS, LIBRARY_FLAGS},
    .run = run,
};
