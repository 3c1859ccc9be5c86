/* What the files of `opkiln trace` share. */
#pragma once

#include "cli.h"

/* Of one event. A text that it lacks is "", and a number 0. */
typedef struct {
    const char *name, *phase, *category;
    double process, track, start, duration; /* times are in microseconds */
    /* Its `args`. `text` is a track's name, or what a notice says. */
    const char *tensors, *op, *text;
    double bytes, device_time;
    bool partial, replayed;
} trace_event;

/* Hands over each event, which lasts for that call. Returns whether the file is cut short. */
bool read_trace(const char *path, void (*take)(const trace_event *event));

/* A copy from malloc that cannot steer a terminal: all but printable ASCII is spelled \xNN. */
char *printable(const char *text);
