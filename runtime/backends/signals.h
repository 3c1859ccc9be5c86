/* Keeps the app's signal handlers its own. PoCL takes SIGFPE as it starts, and the LLVM inside many
 * drivers takes a dozen more, then or at its first compile. */
#pragma once

#include <signal.h>
#include <stdbool.h>

typedef struct {
    sigset_t mask;
    stack_t stack;
} okl_signal_guard;

/* These go around a call into a driver. If it `starts_threads`, they inherit a mask that leaves
 * signals to the app's threads, and signals wait meanwhile. */
void okl__guard_signals(okl_signal_guard *guard, bool starts_threads);
void okl__restore_signals(const okl_signal_guard *guard);
