/* Vendors' libraries, loaded at run time from one list of symbols each. */
#pragma once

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

enum { OKL_MAX_DEVICES = 64 };

typedef struct {
    int count;
    struct okl_device {
        char name[96];
        bool gpu;
        void *handle;
    } items[OKL_MAX_DEVICES];
} okl_devices;

typedef struct okl_driver {
    const char *title;
    /* Loads the library and lists at least one device. It runs until it has succeeded once. */
    okl_status (*start)(okl_devices *devices);
    pthread_mutex_t lock;
    _Atomic int process; /* the one that started it */
    okl_devices devices;
} okl_driver;

/* Starts a back end's driver, and fails in a child of the process that did. The list is never
 * empty, and lasts as long as the process. */
okl_status okl__list_devices(const okl_backend *backend, const okl_devices **devices);

/* Gives a target what inline PTX of this level can do, under any driver; 0 is for none. */
static inline void okl__set_ptx(okl_target *target, int ptx) {
    target->ptx = ptx;
    target->warp = ptx >= 70 ? 32 : 1;
    target->matrix_units = ptx >= 80;
}
