#include "signals.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

enum { LAST_SIGNAL = 31 }; /* before the real-time ones */

/* Guards overlap, and the second must not take a driver's handlers for the app's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int guards;
static struct sigaction apps[LAST_SIGNAL + 1];

void okl__guard_signals(okl_signal_guard *guard, bool starts_threads) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, starts_threads ? &blocked : NULL, &guard->mask);
    sigaltstack(NULL, &guard->stack);
    pthread_mutex_lock(&lock);
    for (int n = 1; !guards && n <= LAST_SIGNAL; n++) sigaction(n, NULL, &apps[n]);
    guards++;
    pthread_mutex_unlock(&lock);
}

/* Any other change was made by a thread of the app, and stays. */
static bool is_a_drivers(const struct sigaction *action) {
    static const char *const marks[] = {"ocl", "OpenCL", "LLVM", "clang", "comgr", "libigc"};
    void *handler;
    memcpy(&handler, &action->sa_handler, sizeof handler);
    Dl_info info;
    const char *file = dladdr(handler, &info) ? strrchr(info.dli_fname, '/') : NULL;
    for (size_t i = 0; file && !strncmp(file, "/lib", 4) && i < sizeof marks / sizeof *marks; i++)
        if (strstr(file, marks[i])) return true;
    return false;
}

void okl__restore_signals(const okl_signal_guard *guard) {
    pthread_mutex_lock(&lock);
    for (int n = 1; n <= LAST_SIGNAL; n++) {
        struct sigaction now;
        if (sigaction(n, NULL, &now) != 0 || now.sa_handler == apps[n].sa_handler) continue;
        if (is_a_drivers(&now))
            sigaction(n, &apps[n], NULL);
        else
            apps[n] = now;
    }
    guards--;
    pthread_mutex_unlock(&lock);
    sigaltstack(&guard->stack, NULL);
    pthread_sigmask(SIG_SETMASK, &guard->mask, NULL);
}
