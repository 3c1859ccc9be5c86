#include "watched_opencl.h"

#include "backends/opencl/opencl_api.h"
#include "faults.h"

struct watched_opencl watched;
static struct okl_opencl_api real;

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists */
#define MAY_FAIL(name, parameters, arguments)                                                      \
    static int name parameters {                                                                   \
        return strikes(DRIVER, #name) ? watched.failure : real.name arguments;                     \
    }
#define MAKES(type, name, parameters, arguments)                                                   \
    static type name parameters {                                                                  \
        *result = watched.failure;                                                                 \
        type made = strikes(DRIVER, #name) ? NULL : real.name arguments;                           \
        watched.resources += made != NULL;                                                         \
        return made;                                                                               \
    }
#define RELEASES(type, name)                                                                       \
    static int name(type held) {                                                                   \
        watched.resources--;                                                                       \
        return real.name(held);                                                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define QUERY unsigned name, size_t size, void *value, size_t *filled
#define ASKED name, size, value, filled
#define EVENTS unsigned waits, const okl_cl_event *before, okl_cl_event *event
#define ORDER waits, before, event

/* clang-format off */
MAY_FAIL(platform_info, (okl_cl_platform of, QUERY), (of, ASKED))
MAY_FAIL(device_info, (okl_cl_device of, QUERY), (of, ASKED))
MAY_FAIL(buffer_info, (okl_cl_mem of, QUERY), (of, ASKED))
MAY_FAIL(program_info, (okl_cl_program of, QUERY), (of, ASKED))
MAY_FAIL(event_info, (okl_cl_event of, QUERY), (of, ASKED))
MAY_FAIL(build_info, (okl_cl_program of, okl_cl_device on, QUERY), (of, on, ASKED))
MAY_FAIL(kernel_info, (okl_cl_kernel of, okl_cl_device on, QUERY), (of, on, ASKED))
MAY_FAIL(flush, (okl_cl_queue queue), (queue))
MAY_FAIL(finish, (okl_cl_queue queue), (queue))
MAY_FAIL(migrate,
         (okl_cl_queue queue, unsigned count, const okl_cl_mem *buffers, uint64_t flags, EVENTS),
         (queue, count, buffers, flags, ORDER))
MAY_FAIL(upload,
         (okl_cl_queue queue, okl_cl_mem to, unsigned blocks, size_t at, size_t bytes,
          const void *from, EVENTS),
         (queue, to, blocks, at, bytes, from, ORDER))
MAY_FAIL(download,
         (okl_cl_queue queue, okl_cl_mem from, unsigned blocks, size_t at, size_t bytes, void *to,
          EVENTS),
         (queue, from, blocks, at, bytes, to, ORDER))
MAY_FAIL(build,
         (okl_cl_program program, unsigned count, const okl_cl_device *on, const char *options,
          void (*tell)(okl_cl_program, void *), void *user),
         (program, count, on, options, tell, user))
MAY_FAIL(set_argument, (okl_cl_kernel kernel, unsigned at, size_t size, const void *value),
         (kernel, at, size, value))

MAKES(okl_cl_context, create_context,
      (const intptr_t *how, unsigned count, const okl_cl_device *on,
       void (*tell)(const char *, const void *, size_t, void *), void *user, int *result),
      (how, count, on, tell, user, result))
MAKES(okl_cl_queue, create_queue, (okl_cl_context in, okl_cl_device on, uint64_t how, int *result),
      (in, on, how, result))
MAKES(okl_cl_mem, create_buffer,
      (okl_cl_context in, uint64_t flags, size_t bytes, void *host, int *result),
      (in, flags, bytes, host, result))
MAKES(okl_cl_program, from_source,
      (okl_cl_context in, unsigned count, const char **texts, const size_t *sizes, int *result),
      (in, count, texts, sizes, result))
MAKES(okl_cl_program, from_binary,
      (okl_cl_context in, unsigned count, const okl_cl_device *on, const size_t *sizes,
       const unsigned char **images, int *results, int *result),
      (in, count, on, sizes, images, results, result))
MAKES(okl_cl_kernel, create_kernel, (okl_cl_program of, const char *name, int *result),
      (of, name, result))

RELEASES(okl_cl_context, release_context)
RELEASES(okl_cl_queue, release_queue)
RELEASES(okl_cl_mem, release_buffer)
RELEASES(okl_cl_program, release_program)
RELEASES(okl_cl_kernel, release_kernel)
RELEASES(okl_cl_event, release_event)

#define WATCHED(X) \
    X(platform_info) X(device_info) X(buffer_info) X(program_info) X(event_info) X(build_info) \
    X(flush) X(finish) X(migrate) X(upload) X(download) X(build) X(set_argument) X(launch) \
    X(create_context) X(create_queue) X(create_buffer) X(from_source) X(from_binary) \
    X(create_kernel) X(release_context) X(release_queue) X(release_buffer) X(release_program) \
    X(release_kernel) X(release_event) X(kernel_info)
/* clang-format on */

static int launch(okl_cl_queue queue, okl_cl_kernel kernel, unsigned rank, const size_t *offset,
                  const size_t *global, const size_t *local, EVENTS) {
    if (strikes(DRIVER, "launch")) return watched.failure;
    const int result = real.launch(queue, kernel, rank, offset, global, local, ORDER);
    watched.resources += !result && event;
    return result;
}

void watch_opencl(void) {
    real = okl__cl;
#define PUT(name) okl__cl.name = name;
    WATCHED(PUT)
}
