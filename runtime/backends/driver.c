#include "driver.h"

#include "base/error.h"
#include "base/float_mode.h"
#include "signals.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

okl_status okl__load_library(const char *file, const char *const *symbols, void *table) {
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library) return OKL_FAIL(OKL_ERROR_NO_DEVICE, "%s", dlerror());
    for (size_t i = 0; symbols[i]; i++) {
        void *function = dlsym(library, symbols[i]);
        if (!function) {
            dlclose(library);
            return OKL_FAIL(OKL_ERROR_NO_DEVICE, "%s has no %s; it may be too old",
                            file ? file : "the process", symbols[i]);
        }
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return OKL_OK;
}

static okl_status start(okl_driver *driver) {
    okl_float_mode mode;
    okl_signal_guard guard;
    okl__enter_default_mode(&mode);
    okl__guard_signals(&guard, true);
    const okl_status status = driver->start(&driver->devices);
    okl__restore_signals(&guard);
    okl__leave_default_mode(&mode);
    return status;
}

okl_status okl__list_devices(const okl_backend *backend, const okl_devices **devices) {
    static const okl_devices host = {.count = 1};
    okl_driver *driver = backend->driver;
    *devices = driver ? &driver->devices : &host;
    if (!driver) return OKL_OK;
    /* This comes before the lock, which a child may have inherited in the locked state. */
    const int self = getpid();
    int starter = 0;
    if (!atomic_compare_exchange_strong(&driver->process, &starter, self) && starter != self)
        return OKL_FAIL(OKL_ERROR_DEVICE, "%s was started before fork(), and a child cannot use it",
                        driver->title);
    pthread_mutex_lock(&driver->lock);
    const okl_status status = driver->devices.count ? OKL_OK : start(driver);
    if (status != OKL_OK) driver->devices.count = 0;
    driver->process = status == OKL_OK ? self : 0;
    pthread_mutex_unlock(&driver->lock);
    return status;
}
