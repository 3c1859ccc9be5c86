/* The file that a process's contexts trace to. After each write it is a whole JSON array. */
#pragma once

#include "base/buffer.h"

#include <opkiln/core.h>

/* `pattern` is OPKILN_TRACE. While any context holds the file, others share it, whatever theirs. */
okl_status okl__hold_trace_file(const char *pattern);
void okl__release_trace_file(void);

/* Starts an event with its comma, and leaves it open after the last of these. `name` is escaped. */
void okl__begin_event(okl_buffer *to, const char *phase, const char *name, int track);
/* A whole event that names a track, and one that tells the reader what the trace lacks. */
void okl__name_track(okl_buffer *to, int track, const char *name);
void okl__put_notice(okl_buffer *to, const char *text);

/* Writes the events and empties the buffer. The first failure ends the trace. */
void okl__write_events(okl_buffer *events);

/* A child of fork() starts a file of its own if it comes to write. */
void okl__leave_trace_file_to_parent(void);
