/* opkiln devices */
#include "cli.h"

#include "backends/devices.h"
#include "device/context.h"

#include <stdio.h>

static void show_device(const okl_backend *backend, int number) {
    okl_context *ctx;
    if (okl__open_context(&ctx, backend, number, NULL) != OKL_OK) {
        printf("%s:%d cannot be opened: %s\n", backend->name, number, okl_last_error());
        return;
    }
    const okl_target *target = &ctx->target;
    printf("%s: %.1f GiB", ctx->name, (double)ctx->memory / (1 << 30));
    if (target->dialect) printf(", %d units", target->units);
    if (backend == &okl__cuda_backend) printf(", sm_%d", target->ptx);
    printf("%s%s%s\n", target->fp64 ? "" : ", no fp64", target->subnormals ? "" : ", no subnormals",
           target->exact_division ? "" : ", inexact division");
    if (backend->check_compiler && backend->check_compiler(ctx) != OKL_OK)
        printf("  not usable: %s\n", okl_last_error());
    okl_close(ctx);
}

static void run(const cli_args *args) {
    for (const okl_backend *const *backend = okl__backends; *backend; backend++) {
        const okl_devices *devices;
        if (okl__list_devices(*backend, &devices) != OKL_OK)
            printf("%s: none: %s\n", (*backend)->name, okl_last_error());
        else
            for (int i = 0; i < devices->count; i++) show_device(*backend, i);
    }
    okl_context *ctx = open_device(args);
    printf("default: %s\n", ctx->name);
    okl_close(ctx);
}

const cli_command devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "list the devices, and say why a back end is missing",
    .details = "Lists the devices of each back end, or why it has none, and the one that an app\n"
               "gets by default.",
    .run = run,
};
