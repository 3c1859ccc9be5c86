/* The thread's last error, and the log. */
#pragma once

#include <opkiln/core.h>

#define OKL_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* Sets the message that okl_last_error returns. An argument may be okl_last_error() itself. */
OKL_PRINTF(1) __attribute__((cold)) void okl__set_error(const char *format, ...);

/* Sets the message and yields `status`. */
#define OKL_FAIL(status, ...) (okl__set_error(__VA_ARGS__), (status))

/* Returns from the calling function unless `call` yields OKL_OK. */
#define OKL_TRY(call)                                                                              \
    do {                                                                                           \
        const okl_status tried = (call);                                                           \
        if (tried != OKL_OK) return tried;                                                         \
    } while (0)

/* Prints one line to stderr if OPKILN_LOG=1. */
OKL_PRINTF(1) void okl__log(const char *format, ...);

/* A list such as "[2, 3]", for messages. */
typedef struct {
    char text[OKL_MAX_RANK * 22 + 3];
} okl_list_text;
okl_list_text okl__list_text(int count, const int64_t *items);
