/* The operands that `source` and `bench` make up. */
#include "cli.h"

#include "precompile/dry.h"
#include "precompile/sample.h"

#include <string.h>

enum { USUAL_BITS = 24, LEAST_BITS = 4 };

/* About 2^bits elements, with as many axes as the op has subscripts for a tensor. */
static okl_sample_call usual_sample(const cli_call *call, int bits) {
    if (okl__is_matmul(&call->step)) return (okl_sample_call){3, .shape = {1024, 1024, 1024}};
    int rank = okl__leading_rank(call->op, call->form);
    for (int i = 0; i < OKL_MAX_TENSORS; i++)
        if (call->form->code->ranks[i] > rank) rank = call->form->code->ranks[i];
    okl_sample_call sample = {.rank = rank > 2 ? rank : 2};
    for (int d = 0; d < sample.rank; d++) sample.shape[d] = 1 << bits / sample.rank;
    return sample;
}

/* The shape or file that was given for each tensor, or NULL. Returns whether the inputs were. */
static bool read_texts(const cli_args *args, const cli_call *call, const char **texts) {
    const okl_op *op = call->op;
    const char *const *inputs = one_each(args, op, "--inputs", ",", op->in_count);
    const char *const *outputs = one_each(args, op, "--outputs", ",", op->out_count);
    const int count = call->operand_count;
    if (count && inputs) quit(EXIT_USAGE, "give the inputs after the op or in --inputs, not both");
    if (count && count != op->in_count && count != op->in_count + op->scalar_count)
        quit(EXIT_USAGE,
             "%s takes a shape or a .npy file for each input, then all its scalars or none, but "
             "got %d\n%s",
             op->name, count, op->signature);
    for (int n = 0; n < count && n < op->in_count; n++)
        if (!is_npy(call->operands[n]) && strpbrk(call->operands[n], ",[.-"))
            quit(EXIT_USAGE, "%s: '%.100s' is neither a shape, such as 4096x768, nor a .npy file",
                 op->params[op->out_count + n], call->operands[n]);
    if (count && op->in_count) inputs = (const char *const *)call->operands;
    if (inputs && outputs && flag(args, "--shape", NULL))
        quit(EXIT_USAGE, "--inputs and --outputs leave no tensor for --shape");
    if (inputs && flag(args, "--sizes", NULL))
        quit(EXIT_USAGE, "give --sizes or the inputs' shapes, not both");
    for (int i = 0; i < op->out_count; i++)
        texts[i] = outputs ? outputs[i] : inputs ? flag(args, "--shape", NULL) : NULL;
    for (int n = 0; inputs && n < op->in_count; n++) texts[op->out_count + n] = inputs[n];
    return inputs;
}

static void read_scalars(const cli_args *args, cli_call *call) {
    const okl_op *op = call->op;
    const char *const *scalars = one_each(args, op, "--scalars", ",", op->scalar_count);
    if (call->operand_count > op->in_count) {
        if (scalars)
            quit(EXIT_USAGE, "give the scalars after the inputs or in --scalars, not both");
        scalars = (const char *const *)call->operands + op->in_count;
    }
    for (int i = 0; scalars && i < op->scalar_count; i++)
        call->scalars[i] = parse_scalar(op->params[tensor_count(op) + i], scalars[i]);
    call->has_scalars = scalars;
}

/* Gives the tensors the shapes of a sample, and returns the outputs that are left to the call. */
static uint32_t make_up_shapes(const cli_args *args, cli_call *call, int bits) {
    const char *shape = flag(args, "--shape", NULL), *sizes = flag(args, "--sizes", NULL);
    okl_sample_call sample = usual_sample(call, bits);
    sample.axes = call->axes;
    if (shape) sample.rank = parse_shape(shape, sample.shape);
    if (sizes) size_shape(args, call, &sample);
    okl_tensor described[OKL_MAX_TENSORS];
    uint32_t left;
    must(okl__describe_sample(call->op, call->form, &sample, described, &left));
    for (int i = 0; i < tensor_count(call->op); i++) {
        described[i].dtype = call->tensors[i].dtype;
        call->tensors[i] = described[i];
    }
    if (sizes) size_axes(args, call);
    return left;
}

/* The same for the tensors that have a text. Returns those. */
static uint32_t take_shapes(cli_call *call, const char *const *texts) {
    uint32_t taken = 0;
    for (int i = 0; i < tensor_count(call->op); i++) {
        okl_tensor *t = &call->tensors[i];
        if (!texts[i]) continue;
        taken |= 1U << i;
        t->rank = is_npy(texts[i]) ? call->files[i].rank : parse_shape(texts[i], t->shape);
        if (is_npy(texts[i])) memcpy(t->shape, call->files[i].shape, sizeof t->shape);
    }
    return taken;
}

static void allocate(const cli_args *args, okl_context *ctx, cli_call *call, uint32_t left) {
    for (int i = 0; i < tensor_count(call->op); i++) {
        if (okl__has(left, i))
            call->tensors[i] = (okl_tensor){.dtype = call->tensors[i].dtype};
        else
            lay_out(args, ctx, call, i);
    }
}

bool rehearse(const cli_args *args, cli_call *call, uint32_t left) {
    static const okl_target any = {
        "opencl",    .warp = 1,   .units = 16, .max_group = 256, .shared_bytes = 32 << 10,
        .gpu = true, .fp64 = true};
    okl_context *dry;
    cli_call trial = *call;
    must(okl__open_dry(&dry, &any));
    allocate(args, dry, &trial, left);
    const okl_status status =
        call->has_scalars
            ? run_call(dry, &trial)
            : okl__call_with_guesses(dry, call->op, trial.tensors, call->scalars, call->axes);
    for (int i = 0; status == OKL_OK && i < call->op->out_count; i++) {
        call->tensors[i].rank = trial.tensors[i].rank;
        memcpy(call->tensors[i].shape, trial.tensors[i].shape, sizeof trial.tensors[i].shape);
    }
    okl_close(dry);
    return status == OKL_OK;
}

void make_sample(const cli_args *args, okl_context *ctx, cli_call *call, bool timed) {
    const char *texts[OKL_MAX_TENSORS] = {0};
    const bool has_inputs = read_texts(args, call, texts), sized = flag(args, "--sizes", NULL);
    choose_form(args, call, texts);
    read_scalars(args, call);
    const bool may_shrink =
        timed && call->nest && !has_inputs && !sized && !*texts && !flag(args, "--shape", NULL);
    for (int bits = USUAL_BITS;; bits--) {
        uint32_t left =
            has_inputs ? (1U << call->op->out_count) - 1 : make_up_shapes(args, call, bits);
        left &= ~take_shapes(call, texts);
        if (sized) size_ranges(args, call, left);
        const bool fits = rehearse(args, call, left); /* if not, the real call says why */
        if (fits && may_shrink && bits > LEAST_BITS && is_laborious(call)) continue;
        allocate(args, ctx, call, fits ? 0 : left);
        return;
    }
}

void run_sample(okl_context *ctx, cli_call *call) {
    const okl_status status = run_call(ctx, call);
    if (status == OKL_ERROR_VALUE || status == OKL_ERROR_SHAPE)
        quit(EXIT_USAGE, "%s\n--shape, --inputs, --outputs and --scalars set the operands",
             okl_last_error());
    must(status);
}
