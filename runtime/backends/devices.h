/* The list of back ends. The rest of the runtime names none outside its own folder. */
#pragma once

#include "driver.h"

extern const okl_backend okl__cuda_backend, okl__opencl_backend, okl__cpu_backend;
extern const okl_backend *const okl__backends[]; /* the best first; it ends in NULL */

/* The compiler that has an architecture of this name, and its target; NULL if there is none. */
const okl_cross_compiler *okl__find_architecture(const char *name, okl_target *target);
