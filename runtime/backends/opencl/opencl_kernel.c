/* The OpenCL back end: building and launching kernels. */
#include "backends/signals.h"
#include "base/error.h"
#include "base/exit.h"
#include "device/kernels.h"
#include "device/recording.h"
#include "opencl.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MILESTONE_LAUNCHES = 1024, APPS_PATIENCE_MS = 2000, OWN_PATIENCE_MS = 60000 };

static okl_status refuse_source(const okl_opencl_state *state, okl_cl_program program) {
    size_t size = 0;
    okl__cl.build_info(program, state->device, OKL_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log) okl__cl.build_info(program, state->device, OKL_CL_PROGRAM_BUILD_LOG, size, log, NULL);
    okl__set_error("the OpenCL compiler refused a kernel\n%s", log ? log : "");
    free(log);
    return OKL_ERROR_COMPILE;
}

static int ask_limits(const okl_context *ctx, okl_kernel *kernel) {
    const okl_opencl_state *state = ctx->state;
    size_t group = 0;
    uint64_t local = 0;
    int result = okl__cl.kernel_info(kernel->function, state->device, OKL_CL_KERNEL_WORK_GROUP_SIZE,
                                     sizeof group, &group, NULL);
    if (!result)
        result = okl__cl.kernel_info(kernel->function, state->device, OKL_CL_KERNEL_LOCAL_MEM_SIZE,
                                     sizeof local, &local, NULL);
    /* NVIDIA's answers 256 for any kernel, though it compiles each for the size in its source. */
    kernel->max_group = ctx->target.ptx || !group ? ctx->target.max_group : (int)group;
    kernel->static_shared_bytes = (int)local;
    if (result) okl__cl.release_kernel(kernel->function);
    return result;
}

/* Takes over `program`, which was made with `result`. */
static okl_status build(const okl_context *ctx, okl_kernel *kernel, okl_cl_program program,
                        int result) {
    const okl_opencl_state *state = ctx->state;
    okl_signal_guard guard;
    okl__guard_signals(&guard, false);
    if (!result) result = okl__cl.build(program, 1, &state->device, state->options, NULL, NULL);
    if (!result) kernel->function = okl__cl.create_kernel(program, "okl_kernel", &result);
    okl__restore_signals(&guard);
    if (!result) result = ask_limits(ctx, kernel);
    kernel->module = program;
    if (!result) return OKL_OK;
    const okl_status status = result == OKL_CL_BUILD_PROGRAM_FAILURE
                                  ? refuse_source(state, program)
                                  : okl__opencl_status(result, "building a kernel");
    if (program) okl__cl.release_program(program);
    return status;
}

okl_status okl__opencl_compile(okl_context *ctx, okl_kernel *kernel, const char *source,
                               okl_blob *image) {
    (void)image; /* the first launch saves it */
    const okl_opencl_state *state = ctx->state;
    int result = 0;
    okl_cl_program program = okl__cl.from_source(state->context, 1, &source, NULL, &result);
    return build(ctx, kernel, program, result);
}

/* PoCL's binary is a copy of files in its own cache, and a process that compiles the same source
 * removes the bitcode there for a moment. PoCL copies the rest, and crashes as it loads that. */
static bool lacks_its_bitcode(okl_blob image) {
    static const char magic[] = "poclbin", name[] = "/program.bc";
    return image.bytes >= sizeof magic && memcmp(image.data, magic, sizeof magic) == 0 &&
           !memmem(image.data, image.bytes, name, sizeof name - 1);
}

okl_status okl__opencl_load(okl_context *ctx, okl_kernel *kernel, okl_blob image) {
    const okl_opencl_state *state = ctx->state;
    if (state->on_host && lacks_its_bitcode(image))
        return OKL_FAIL(OKL_ERROR_COMPILE, "PoCL left the bitcode out of its binary");
    const unsigned char *binary = image.data;
    int result = 0;
    okl_cl_program program = okl__cl.from_binary(state->context, 1, &state->device, &image.bytes,
                                                 &binary, NULL, &result);
    return build(ctx, kernel, program, result);
}

void okl__opencl_unload(okl_context *ctx, okl_kernel *kernel) {
    (void)ctx;
    okl__cl.release_kernel(kernel->function);
    okl__cl.release_program(kernel->module);
}

/* A program has a binary for each device of its context, and an app's context may have several. */
static okl_blob binary_of(const okl_opencl_state *state, okl_cl_program program) {
    okl_cl_device devices[OKL_MAX_DEVICES] = {0};
    size_t sizes[OKL_MAX_DEVICES] = {0}, listed = 0;
    if (okl__cl.program_info(program, OKL_CL_PROGRAM_DEVICES, sizeof devices, devices, &listed) ||
        okl__cl.program_info(program, OKL_CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL))
        return (okl_blob){0};
    for (size_t i = 0; i < OKL_MAX_DEVICES; i++) {
        if (devices[i] != state->device || sizes[i] == 0) continue;
        void *binaries[OKL_MAX_DEVICES] = {0};
        binaries[i] = malloc(sizes[i]);
        if (binaries[i] &&
            !okl__cl.program_info(program, OKL_CL_PROGRAM_BINARIES, listed, binaries, NULL))
            return (okl_blob){binaries[i], sizes[i]};
        free(binaries[i]);
    }
    return (okl_blob){0};
}

okl_status okl__opencl_fit(okl_context *ctx, okl_kernel *kernel, const okl_launch *run,
                           okl_target *target) {
    const okl_opencl_state *state = ctx->state;
    const bool lowered = okl__lower(&target->max_group, run->group_size, kernel->max_group) ||
                         okl__lower(&target->shared_bytes, run->shared_bytes,
                                    state->local_bytes - kernel->static_shared_bytes);
    if (!lowered && !okl__keeps(ctx)) return OKL_OK;
    /* It may never be launched, and other contexts should neither wait for its image until then nor
     * compile it only to ask. */
    pthread_mutex_lock(&kernel->lock);
    if (okl__wants_image(kernel)) okl__save_kernel(kernel, binary_of(state, kernel->module));
    pthread_mutex_unlock(&kernel->lock);
    return lowered ? OKL_PLAN_AGAIN : OKL_OK;
}

/* PoCL makes a kernel's machine code in a thread of its own as a launch starts, and again for a
 * grid of another magnitude. Only then does the binary hold it, and until then exit() would pull
 * the compiler from under that thread. This says whether to wait for it. */
static bool may_compile(const okl_opencl_state *state, okl_kernel *kernel, const okl_launch *run) {
    const uint64_t items = (uint64_t)run->groups * run->group_size;
    const uint64_t magnitude = UINT64_C(1) << __builtin_clzll(items + 1); /* one ends at 65,534 */
    const bool is_new = state->on_host && !(kernel->grids & magnitude);
    if (!okl__is_exiting()) kernel->grids |= magnitude;
    return is_new;
}

/* The wait is bounded, since the app may be holding its queue back. */
static void await_start(const okl_context *ctx, okl_cl_event event) {
    const okl_opencl_state *state = ctx->state;
    const int patience = state->owns_queue ? OWN_PATIENCE_MS : APPS_PATIENCE_MS;
    okl__cl.flush(ctx->native);
    for (int quarters = 0, stage; quarters < 4 * patience; quarters++) {
        if (okl__cl.event_info(event, OKL_CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof stage, &stage,
                               NULL) != 0 ||
            stage <= OKL_CL_RUNNING)
            break;
        nanosleep(&(struct timespec){.tv_nsec = 250000}, NULL);
    }
    okl__watch_for_exit();
}

/* `spilled` is the buffer that holds the words, if they do not go by value. */
static int set_arguments(okl_cl_kernel function, const okl_launch *run, okl_cl_mem spilled) {
    unsigned at = 0;
    int result = 0;
    for (int i = 0; !result && i < run->buffer_count; i++)
        result = okl__cl.set_argument(function, at++, sizeof(okl_cl_mem), &run->buffers[i]);
    if (!result && spilled)
        result = okl__cl.set_argument(function, at++, sizeof(okl_cl_mem), &spilled);
    else if (!result && run->word_count)
        result = okl__cl.set_argument(function, at++, (size_t)run->word_count * 8, run->words);
    if (!result && run->shared_bytes)
        result = okl__cl.set_argument(function, at, run->shared_bytes, NULL);
    return result;
}

/* The lock also keeps a kernel's one set of arguments from the first to the enqueue. */
static int enqueue(okl_context *ctx, okl_kernel *kernel, const okl_launch *run,
                   okl_cl_event *event) {
    okl_opencl_state *state = ctx->state;
    const size_t local = run->group_size, global = local * run->groups;
    int result = 0;
    okl_cl_mem spilled = NULL;
    pthread_mutex_lock(&state->lock);
    if (run->word_count && !okl__words_by_value(&ctx->target, run->buffer_count, run->word_count))
        spilled =
            okl__cl.create_buffer(state->context, OKL_CL_MEM_READ_ONLY | OKL_CL_MEM_COPY_HOST_PTR,
                                  (size_t)run->word_count * 8, (void *)run->words, &result);
    if (!result) result = set_arguments(kernel->function, run, spilled);
    if (!result)
        result =
            okl__cl.launch(ctx->native, kernel->function, 1, NULL, &global, &local, 0, NULL, event);
    if (spilled) okl__cl.release_buffer(spilled);
    pthread_mutex_unlock(&state->lock);
    return result;
}

okl_status okl__opencl_launch(okl_context *ctx, okl_kernel *kernel, const okl_launch *run,
                              uint64_t *ticket) {
    okl_opencl_state *state = ctx->state;
    const bool milestone = ++state->launches % MILESTONE_LAUNCHES == 0;
    okl_cl_event event = NULL;
    pthread_mutex_lock(&kernel->lock);
    const bool waits = may_compile(state, kernel, run);
    if (waits && okl__is_exiting()) {
        pthread_mutex_unlock(&kernel->lock);
        return OKL_FAIL(OKL_ERROR_DEVICE, "the process is exiting, so the compiler is gone");
    }
    const int result = enqueue(ctx, kernel, run, waits || milestone || ticket ? &event : NULL);
    if (ticket && !result) okl__cl.retain_event(event), *ticket = (uintptr_t)event;
    if (waits && !result) await_start(ctx, event);
    if (okl__wants_image(kernel))
        okl__save_kernel(kernel, result ? (okl_blob){0} : binary_of(state, kernel->module));
    pthread_mutex_unlock(&kernel->lock);

    /* A queue grows without limit, so each milestone waits for the one before. */
    if (milestone && event) event = atomic_exchange(&state->milestone, event);
    if (milestone && event) okl__cl.wait(1, &event);
    if (event) okl__cl.release_event(event);
    return okl__opencl_status(result, "launching a kernel");
}
