/* Vendors' libraries, loaded at run time from one list of symbols each. */
#ifndef OKL_DRIVER_H
#define OKL_DRIVER_H

#include "device/backend.h"

#include <pthread.h>
#include <stdatomic.h>

/* What the lists expand to. X(result, field, symbol, parameters) declares a function, and
 * X(name, value) a constant, which gets the vendor's name with OKL_ before it. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */
#define OKL_AS_FIELD(result, field, symbol, parameters) result(*field) parameters;
#define OKL_AS_NAME(result, field, symbol, parameters) #symbol,
#define OKL_AS_CONSTANT(name, value) OKL_##name = (value),

/* Opens `file` and fills `table`, a struct of function pointers, from `symbols`, which ends with
 * NULL. The library stays loaded. A NULL `file` is the process itself. */
okl_status okl__load_library(const char *file, const char *const *symbols, void *table);

typedef struct {
    const char *title;
    /* Loads the library and lists at least one device. It runs until it has succeeded once. */
    okl_status (*start)(okl_devices *devices);
    pthread_mutex_t lock;
    _Atomic int process; /* the one that started it */
    okl_devices devices;
} okl_driver;

/* A back end's `list`. It fails in a child of the process that started the driver. */
okl_status okl__start_driver(okl_driver *driver, const okl_devices **devices);

/* Gives a target what inline PTX of this level can do, under any driver; 0 is for none. */
static inline void okl__set_ptx(okl_target *target, int ptx) {
    target->ptx = ptx;
    target->warp = ptx >= 70 ? 32 : 1;
    target->matrix_units = ptx >= 80;
}

#endif
