/* The operands that `source` and `bench` make up. */
#include "cli.h"

#include "precompile/dry.h"
#include "precompile/sample.h"

#include <string.h>

enum { USUAL_BITS = 24 };

/* About 2^24 elements, with as many axes as the op has subscripts for a tensor. */
static okl_sample_call usual_sample(const cli_call *call) {
    if (okl__is_matmul(&call->step)) return (okl_sample_call){3, .shape = {1024, 1024, 1024}};
    int rank = okl__leading_rank(call->op, call->form);
    for (int i = 0; i < OKL_MAX_TENSORS; i++)
        if (call->form->code->ranks[i] > rank) rank = call->form->code->ranks[i];
    okl_sample_call sample = {.rank = rank > 2 ? rank : 2};
    for (int d = 0; d < sample.rank; d++) sample.shape[d] = 1 << USUAL_BITS / sample.rank;
    return sample;
}

/* Gives the tensors their shapes, and returns the outputs that are left to the call. */
static uint32_t describe(const cli_args *args, cli_call *call) {
    const okl_op *op = call->op;
    const char *shape = flag(args, "--shape", NULL);
    const char *const *inputs = one_each(args, "--inputs", ",", op->in_count);
    const char *const *outputs = one_each(args, "--outputs", ",", op->out_count);
    if (shape && inputs && outputs)
        quit(EXIT_USAGE, "--inputs and --outputs leave no tensor for --shape");
    okl_tensor described[OKL_MAX_TENSORS] = {OKL_EMPTY};
    uint32_t left = shape ? 0 : (1U << op->out_count) - 1;
    if (!inputs) {
        okl_sample_call sample = usual_sample(call);
        sample.axes = call->axes;
        if (shape) sample.rank = parse_shape(shape, sample.shape);
        must(okl__describe_sample(op, call->form, &sample, described, &left));
    }
    for (int i = 0; i < op->out_count + op->in_count; i++) {
        const char *own = i < op->out_count && outputs ? outputs[i]
                          : !inputs                    ? NULL
                          : i < op->out_count          ? shape
                                                       : inputs[i - op->out_count];
        if (own) described[i].rank = parse_shape(own, described[i].shape);
        described[i].dtype = call->tensors[i].dtype;
        call->tensors[i] = described[i];
    }
    return outputs ? 0 : left;
}

static void allocate(const cli_args *args, okl_context *ctx, cli_call *call, uint32_t left) {
    const uint32_t transposed = named_tensors(args, call->op, "--transpose");
    const uint32_t channels_last = named_tensors(args, call->op, "--channels-last");
    if (transposed & channels_last)
        quit(EXIT_USAGE, "a tensor cannot be in both --transpose and --channels-last");
    for (int i = 0; i < call->op->out_count + call->op->in_count; i++) {
        const int fastest = okl__has(transposed, i)      ? OKL_TRANSPOSED
                            : okl__has(channels_last, i) ? OKL_CHANNELS_LAST
                                                         : OKL_ROW_MAJOR_ORDER;
        if (!okl__has(left, i)) must(okl__alloc_described(ctx, &call->tensors[i], fastest));
    }
}

/* Makes the call on a dry context, to settle the scalars that were not given and the shapes of the
 * outputs that are left to it. Returns those that still are. The real call reports any failure. */
static uint32_t rehearse(const cli_args *args, cli_call *call, uint32_t left) {
    static const okl_target any = {
        "opencl",    .warp = 1,   .units = 16, .max_group = 256, .shared_bytes = 32 << 10,
        .gpu = true, .fp64 = true};
    okl_context *dry;
    cli_call trial = *call;
    must(okl__open_dry(&dry, &any));
    allocate(args, dry, &trial, left);
    const okl_status status =
        flag(args, "--scalars", NULL)
            ? run_call(dry, &trial)
            : okl__call_with_guesses(dry, call->op, trial.tensors, call->scalars, call->axes);
    for (int i = 0; status == OKL_OK && i < call->op->out_count; i++) {
        call->tensors[i].rank = trial.tensors[i].rank;
        memcpy(call->tensors[i].shape, trial.tensors[i].shape, sizeof trial.tensors[i].shape);
    }
    okl_close(dry);
    return status == OKL_OK ? 0 : left;
}

void make_sample(const cli_args *args, okl_context *ctx, cli_call *call) {
    const okl_op *op = call->op;
    const char *const *scalars = one_each(args, "--scalars", ",", op->scalar_count);
    for (int i = 0; scalars && i < op->scalar_count; i++)
        call->scalars[i] = parse_scalar(op->params[op->out_count + op->in_count + i], scalars[i]);
    allocate(args, ctx, call, rehearse(args, call, describe(args, call)));
}

void run_sample(okl_context *ctx, cli_call *call) {
    const okl_status status = run_call(ctx, call);
    if (status == OKL_ERROR_VALUE || status == OKL_ERROR_SHAPE)
        quit(EXIT_USAGE, "%s\n--shape, --inputs, --outputs and --scalars set the operands",
             okl_last_error());
    must(status);
}
