/* opkiln source */
#include "cli.h"

#include "base/settings.h"
#include "device/context.h"
#include "precompile/dry.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static okl_target typical(const char *architecture) {
    okl_target target;
    find_architecture(architecture, &target);
    return target;
}

static okl_target find_target(const cli_args *args) {
    const char *arch = flag(args, "--arch", NULL), *device = flag(args, "--device", NULL);
    if (arch && device) quit(EXIT_USAGE, "give --arch or --device, not both");
    if (arch) return typical(arch);
    okl_context *ctx = open_device(args);
    const okl_target target = ctx->target;
    okl_close(ctx);
    if (target.dialect) return target;
    if (device)
        quit(EXIT_USAGE, "cpu compiles nothing at run time: its C is in the generator's output; "
                         "try --device opencl or --arch sm_90");
    fputs("opkiln: the default device compiles nothing, so this is for --arch sm_90\n", stderr);
    return typical("sm_90");
}

static bool is_own(const cli_call *call, const okl_code *code) {
    for (int i = 0; call->nest && i < call->nest->pass_count; i++)
        if (call->nest->passes[i].code == code) return true;
    return code == call->form->code;
}

/* The op's own last kernel, unless --kernel names another. */
static int64_t pick(const cli_args *args, const cli_call *call, const okl_noted *kernels,
                    int64_t count) {
    if (!count) quit(EXIT_FAILED, "this call needs no kernel: its outputs are empty");
    const char *named = flag(args, "--kernel", NULL);
    if (named) {
        const int64_t number = okl__parse_number(named);
        if (number < 1 || number > count)
            quit(EXIT_USAGE, "--kernel is '%.100s', but this call has %d", named, (int)count);
        return number - 1;
    }
    int64_t own = count - 1;
    while (own > 0 && !is_own(call, kernels[own].code)) own--;
    if (count > 1)
        fprintf(stderr, "opkiln: this is kernel %d of the call's %d; --kernel picks another\n",
                (int)own + 1, (int)count);
    return own;
}

static void run(const cli_args *args) {
    cli_call call = begin_call(args);
    const okl_target target = find_target(args);
    okl_context *dry;
    must(okl__open_dry(&dry, &target));
    make_sample(args, dry, &call, false);
    run_sample(dry, &call);
    int64_t count;
    const okl_noted *kernels = okl__noted(dry, &count);
    char *source = okl__noted_source(dry, &kernels[pick(args, &call, kernels, count)]);
    if (!source) quit(EXIT_FAILED, "out of memory");
    fputs(source, stdout);
    free(source);
    okl_close(dry);
}

const cli_command source_command = {
    .name = "source",
    .operands = " [FILE.ops] OP [INPUT...] [SCALAR...]",
    .summary = "print the exact text that gets compiled",
    .details = "Prints the CUDA or OpenCL C that a call of the op hands to the compiler. The loop\n"
               "depends on the shapes and the device. With --arch no GPU is needed. An input is a\n"
               "shape or a .npy file.\n\n"
               "  opkiln source softmax --dtype bf16 --shape 4096x768 --arch sm_90\n"
               "  opkiln source my.ops soft_clip 64x768 --strides x=1x64 --arch sm_90",
    .least = 1,
    .most = INT_MAX,
    .flags = {CALL_FLAGS,
              {"--arch", "NAME", "a CUDA architecture such as sm_90, in place of --device"},
              SAMPLE_FLAGS,
              {"--kernel", "N", "which kernel, where the call needs several"},
              LIBRARY_FLAGS},
    .run = run,
};
