/* opkiln eval */
#include "cli.h"

#include "device/context.h"
#include "device/tensor.h"

#include <limits.h>
#include <stdio.h>

static void read_operands(const cli_args *args, cli_call *call) {
    const okl_op *op = call->op;
    if (args->count - 1 != op->in_count + op->scalar_count)
        quit(EXIT_USAGE, "%s takes %d value%s, but got %d\n%s", op->name,
             op->in_count + op->scalar_count, op->in_count + op->scalar_count == 1 ? "" : "s",
             args->count - 1, op->signature);
    for (int n = 0; n < args->count - 1; n++) {
        const int i = op->out_count + n;
        const char *name = op->params[i], *text = args->operands[1 + n];
        if (n < op->in_count)
            call->tensors[i] = parse_tensor(name, text, call->tensors[i].dtype);
        else
            call->scalars[n - op->in_count] = parse_scalar(name, text);
    }
}

/* The outputs of a call are row-major, so they come down as they are. */
static okl_tensor download(okl_context *ctx, okl_tensor t) {
    if (!t.context) return t;
    void *memory = must_allocate(t.bytes, 1);
    if (element_count(&t)) must(ctx->backend->download(ctx, memory, t.data, 0, t.bytes));
    return okl_host(memory, t.dtype, t.rank, t.shape);
}

/* Outputs of --shape or --outputs start as zeros. With no flag, the call allocates them. */
static void give_outputs(const cli_args *args, cli_call *call) {
    const okl_op *op = call->op;
    const char *shape = flag(args, "--shape", NULL);
    const char *const *shapes = one_each(args, "--outputs", ",", op->out_count);
    const char *const *values = one_each(args, "--into", ";", op->out_count);
    if (!!shape + !!shapes + !!values > 1)
        quit(EXIT_USAGE, "give only one of --shape, --outputs and --into");
    const bool named = call->nest && call->nest->named_outputs;
    const bool needed = named ? call->nest->needed : call->form->code->flags & OKL_CODE_NO_FRAME;
    if (needed && !shape && !shapes && !values)
        quit(EXIT_USAGE, "%s needs --shape%s: its inputs do not imply the output's", op->name,
             named && call->nest->kept ? " or --into" : "");
    for (int i = 0; i < op->out_count && (shape || shapes || values); i++) {
        okl_tensor *t = &call->tensors[i];
        if (values) {
            *t = parse_tensor(op->params[i], values[i], t->dtype);
            continue;
        }
        if (shape && named && needed && !(call->nest->needed >> i & 1)) continue;
        int64_t sizes[OKL_MAX_RANK], count;
        const int rank = parse_shape(shape ? shape : shapes[i], sizes);
        must(okl__count(t->dtype, rank, sizes, &count));
        *t =
            okl_host(must_allocate((size_t)count, okl_dtype_size(t->dtype)), t->dtype, rank, sizes);
    }
}

static void run(const cli_args *args) {
    cli_call call = begin_call(args);
    const okl_op *op = call.op;
    read_operands(args, &call);
    bool has_axes = false; /* a lone number has no last axis */
    for (int i = 0; i < op->in_count; i++) has_axes |= call.tensors[op->out_count + i].rank > 0;
    if (op->takes_axes && !has_axes && !flag(args, "--axes", NULL)) call.axes = OKL_ALL_AXES;
    give_outputs(args, &call);

    okl_context *ctx = open_device(args);
    must(run_call(ctx, &call));
    for (int i = 0; i < op->out_count; i++) {
        if (op->out_count > 1) printf("%s = ", op->params[i]);
        print_tensor(download(ctx, call.tensors[i]));
        putchar('\n');
    }
    okl_close(ctx);
}

const cli_command eval_command = {
    .name = "eval",
    .operands = " OP [VALUE...]",
    .summary = "try an op on typed-in numbers",
    .details =
        "Runs an op and prints its outputs. The values are its inputs, then its scalars. An\n"
        "input is a number, a list such as 1,2,3, or nested lists such as '[[1,2],[3,4]]'.\n\n"
        "  opkiln eval leaky_relu -2,0,3 0.1\n"
        "  opkiln eval sum '[[1,2],[3,4]]' --axes 0 --dtype i8\n"
        "  opkiln eval bincount 0,2,2 --into 10,20,30",
    .least = 1,
    .most = INT_MAX,
    .flags = {CALL_FLAGS,
              {"--shape", "SHAPE", "of the outputs, such as 2x3, where it is not implied"},
              {"--outputs", "SHAPES", "of each output, where they differ: 2x3,2"},
              {"--into", "VALUES", "what the outputs hold at the start, with ; between them"},
              LIBRARY_FLAGS},
    .run = run,
};
