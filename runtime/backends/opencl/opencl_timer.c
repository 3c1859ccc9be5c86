/* Times kernels by their events, which are the tickets. */
#include "base/error.h"
#include "opencl.h"

static okl_cl_event event_of(uint64_t ticket) {
    return (okl_cl_event)(uintptr_t)ticket; /* NOLINT(performance-no-int-to-ptr) */
}

static okl_status open_timer(okl_context *ctx) {
    uint64_t properties = 0;
    OKL_TRY(okl__opencl_status(okl__cl.queue_info(ctx->native, OKL_CL_QUEUE_PROPERTIES,
                                                  sizeof properties, &properties, NULL),
                               "looking at the queue"));
    if (properties & OKL_CL_QUEUE_PROFILING_ENABLE) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_UNSUPPORTED, "its queue lacks CL_QUEUE_PROFILING_ENABLE");
}

static bool ask(okl_cl_event event, unsigned name, int64_t *time) {
    return okl__cl.event_time(event, name, sizeof *time, time, NULL) == 0;
}

static okl_timing read_times(okl_context *ctx, uint64_t ticket, okl_times *times) {
    okl_cl_event event = event_of(ticket);
    int stage;
    if (okl__cl.event_info(event, OKL_CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof stage, &stage,
                           NULL) != 0)
        return OKL_UNTIMED;
    if (stage >= OKL_CL_RUNNING) return OKL_NOT_YET;
    /* In the app's queue, what a kernel waited for may have been the app's own work. */
    const bool is_own = ((okl_opencl_state *)ctx->state)->owns_queue;
    const bool known =
        ask(event, is_own ? OKL_CL_PROFILING_COMMAND_QUEUED : OKL_CL_PROFILING_COMMAND_START,
            &times->ready) &&
        ask(event, OKL_CL_PROFILING_COMMAND_START, &times->start) &&
        ask(event, OKL_CL_PROFILING_COMMAND_END, &times->end);
    return known ? OKL_TIMED : OKL_UNTIMED;
}

static void forget(uint64_t ticket) {
    okl__cl.release_event(event_of(ticket));
}

const okl_timer okl__opencl_timer = {
    .open = open_timer,
    .launch = okl__opencl_launch,
    .read = read_times,
    .forget = forget,
};
