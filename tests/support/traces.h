/* The file of OPKILN_TRACE, read by its lines. tests/test_trace.py reads it as JSON. */
#ifndef SUPPORT_TRACES_H
#define SUPPORT_TRACES_H

#include "harness.h"

/* Sets OPKILN_TRACE to that file of the scratch folder, and opens the device. */
okl_context *open_traced(const char *name, const char *device_name);

/* Reads a file of the scratch folder. It fails the test unless that has both its brackets, and the
 * slices of each track nest. */
PRINTF_LIKE void read_trace(const char *format, ...);

/* The lines of the latest trace that hold all the texts, in which ' stands for ". */
#define EVENTS(...) count_events((const char *[]){__VA_ARGS__, NULL})
#define EXPECT_EVENTS(count, ...)                                                                  \
    EXPECT(EVENTS(__VA_ARGS__) == (count), "%d events have %s", EVENTS(__VA_ARGS__), #__VA_ARGS__)
int count_events(const char *const *texts);

#endif
