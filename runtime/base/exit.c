#include "exit.h"

#include <stdatomic.h>
#include <stdlib.h>

static atomic_bool exiting;

static void note_exit(void) {
    exiting = true;
}

void okl__watch_for_exit(void) {
    atexit(note_exit); /* the last handler to be registered runs first */
}

bool okl__is_exiting(void) {
    return exiting;
}
