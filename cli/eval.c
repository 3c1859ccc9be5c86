/* opkiln eval */
#include "cli.h"

#include "device/context.h"
#include "device/tensor.h"

#include <opkiln/io.h>
#include <opkiln/opkiln.h>

#include <limits.h>
#include <stdio.h>

enum { MOST_PRINTED = 1000 };

/* The inputs, the scalars, and the outputs of --into. */
static void read_values(const cli_args *args, cli_call *call) {
    const okl_op *op = call->op;
    const int wanted = op->in_count + op->scalar_count;
    if (call->operand_count != wanted)
        quit(EXIT_USAGE, "%s takes %d value%s, but got %d\n%s", op->name, wanted,
             wanted == 1 ? "" : "s", call->operand_count, op->signature);
    const char *const *into = one_each(args, op, "--into", ";", op->out_count);
    const char *texts[OKL_MAX_TENSORS] = {0};
    for (int i = 0; i < tensor_count(op); i++)
        texts[i] = i >= op->out_count ? call->operands[i - op->out_count] : into ? into[i] : NULL;
    choose_form(args, call, texts);
    for (int i = 0; i < tensor_count(op); i++) {
        okl_tensor *t = &call->tensors[i];
        if (texts[i])
            *t =
                is_npy(texts[i]) ? call->files[i] : parse_tensor(op->params[i], texts[i], t->dtype);
    }
    for (int i = op->out_count; i < tensor_count(op); i++) /* a list of one has no comma */
        if (!call->tensors[i].rank && call->form->code->ranks[i] == 1 && !is_npy(texts[i]))
            call->tensors[i] = okl_unsqueeze(call->tensors[i], 0);
    for (int i = 0; i < op->scalar_count; i++)
        call->scalars[i] =
            parse_scalar(op->params[tensor_count(op) + i], call->operands[op->in_count + i]);
}

static okl_tensor zeros(okl_dtype dtype, int rank, const int64_t *shape) {
    int64_t count;
    must(okl__count(dtype, rank, shape, &count));
    return okl_host(must_allocate((size_t)count, okl_dtype_size(dtype)), dtype, rank, shape);
}

/* Outputs of --shape or --outputs start as zeros. With no flag, the call allocates them. */
static void give_outputs(const cli_args *args, cli_call *call) {
    const okl_op *op = call->op;
    const char *shape = flag(args, "--shape", NULL), *values = flag(args, "--into", NULL);
    const char *const *shapes = one_each(args, op, "--outputs", ",", op->out_count);
    if (!!shape + !!shapes + !!values > 1)
        quit(EXIT_USAGE, "give only one of --shape, --outputs and --into");
    const bool named = call->nest && call->nest->named_outputs;
    const bool needed = named ? call->nest->needed : call->form->code->flags & OKL_CODE_NO_FRAME;
    if (needed && !shape && !shapes && !values)
        quit(EXIT_USAGE, "%s needs --shape%s: its inputs do not imply the output's", op->name,
             named && call->nest->kept ? " or --into" : "");
    for (int i = 0; i < op->out_count && (shape || shapes); i++) {
        if (shape && named && needed && !(call->nest->needed >> i & 1)) continue;
        int64_t sizes[OKL_MAX_RANK];
        const int rank = parse_shape(shape ? shape : shapes[i], sizes);
        call->tensors[i] = zeros(call->tensors[i].dtype, rank, sizes);
    }
}

/* Moves tensors to the device, in the layouts that flags ask for. */
static void take_layouts(const cli_args *args, okl_context *ctx, cli_call *call) {
    const uint32_t wanted = laid_out(args, call->op);
    okl_tensor described[OKL_MAX_TENSORS];
    okl_arg list[OKL_MAX_TENSORS];
    uint32_t fresh = 0;
    for (int i = 0; i < tensor_count(call->op); i++) {
        const okl_tensor values = call->tensors[i];
        if (okl__has(wanted, i) && okl__is_empty(&values)) {
            fresh |= 1U << i;
        } else if (okl__has(wanted, i)) {
            lay_out(args, ctx, call, i);
            set_values(ctx, call, i, values);
        }
        described[i] = call->tensors[i];
        list[i] = (okl_arg){.tensor = &described[i]};
    }
    if (fresh) must(okl_describe(ctx, call->op, list, call->scalars, call->axes));
    for (int i = 0; fresh >> i; i++) {
        if (!okl__has(fresh, i)) continue;
        call->tensors[i] = described[i];
        lay_out(args, ctx, call, i);
    }
}

/* Gives a row-major host tensor. What the call has allocated comes down as it is. */
static okl_tensor download(okl_context *ctx, okl_tensor t, bool is_row_major) {
    if (!t.context) return t;
    okl_tensor host = zeros(t.dtype, t.rank, t.shape);
    if (!is_row_major)
        must(okl_copy(ctx, &host, t));
    else if (element_count(&t))
        must(ctx->backend->download(ctx, host.data, t.data, 0, host.bytes));
    return host;
}

/* The empty lists of a tensor with no elements count too. */
static bool is_long(const okl_tensor *t) {
    int64_t items = 1;
    for (int d = 0; d < t->rank && t->shape[d]; d++) items *= t->shape[d];
    return items > MOST_PRINTED;
}

static void run(const cli_args *args) {
    cli_call call = begin_call(args);
    const okl_op *op = call.op;
    read_values(args, &call);
    bool has_axes = false; /* a lone number has no last axis */
    for (int i = 0; i < op->in_count; i++) has_axes |= call.tensors[op->out_count + i].rank > 0;
    if (op->takes_axes && !has_axes && !flag(args, "--axes", NULL)) call.axes = OKL_ALL_AXES;
    give_outputs(args, &call);
    const char *const *paths = files_to_save(args, &call);

    okl_context *ctx = open_device(args);
    take_layouts(args, ctx, &call);
    must(run_call(ctx, &call));
    for (int i = 0; i < op->out_count; i++) {
        const okl_tensor t = download(ctx, call.tensors[i], !okl__has(laid_out(args, op), i));
        if (paths) {
            const okl_dtype saved = save_file(paths[i], t);
            printf("%s: %s %s in %s\n", op->params[i], okl_dtype_name(saved),
                   okl__list_text(t.rank, t.shape).text, paths[i]);
            continue;
        }
        const bool shortens = call.from_files && is_long(&t);
        if (op->out_count > 1) printf("%s =%c", op->params[i], shortens ? '\n' : ' ');
        if (shortens) {
            must(okl_print(stdout, t));
        } else {
            print_tensor(t);
            putchar('\n');
        }
    }
    okl_close(ctx);
}

const cli_command eval_command = {
    .name = "eval",
    .operands = " [FILE.ops] OP [VALUE...]",
    .summary = "try an op on typed-in numbers or .npy files",
    .details =
        "Runs an op and prints its outputs. The values are its inputs, then its scalars. An\n"
        "input is a number, a list such as 1,2,3, nested lists such as '[[1,2],[3,4]]', or a\n"
        ".npy file. The op's name may be left out after a spec file that has no other.\n\n"
        "  opkiln eval leaky_relu -2,0,3 0.1\n"
        "  opkiln eval sum '[[1,2],[3,4]]' --axes 0 --dtype i8\n"
        "  opkiln eval bincount 0,2,2 --into 10,20,30\n"
        "  opkiln eval my.ops soft_clip x.npy 2 --save y.npy",
    .least = 1,
    .most = INT_MAX,
    .flags = {CALL_FLAGS,
              {"--shape", "SHAPE", "of the outputs, such as 2x3, where it is not implied"},
              {"--outputs", "SHAPES", "of each output, where they differ: 2x3,2"},
              {"--into", "VALUES", "what the outputs hold at the start, with ; between them"},
              {"--save", "FILES", "a .npy file for each output, in place of printing it"},
              {"--widen", "", "save bf16 and fp8, which NumPy lacks, as f32"},
              LAYOUT_FLAGS,
              LIBRARY_FLAGS},
    .run = run,
};
