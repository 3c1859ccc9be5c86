/* An app may round another way, flush subnormals or trap. None of that may reach scalars, the cpu's
 * loops, a compiler, or the threads that are started meanwhile, which inherit the mode. */
#pragma once

#include <fenv.h>
#include <stdbool.h>

typedef struct {
    bool switched;
    fenv_t apps;
} okl_float_mode;

/* Whether the mode is known to be the default. Saving and setting it costs more than a small op. */
static inline bool okl__in_default_mode(void) {
#ifdef __x86_64__
    enum { STICKY_FLAGS = 0x3F, DEFAULT_MXCSR = 0x1F80 };
    return (__builtin_ia32_stmxcsr() & ~(unsigned)STICKY_FLAGS) == DEFAULT_MXCSR;
#else
    return false;
#endif
}

static inline void okl__enter_default_mode(okl_float_mode *mode) {
    mode->switched = !okl__in_default_mode() && fegetenv(&mode->apps) == 0;
    if (mode->switched) fesetenv(FE_DFL_ENV);
}

static inline void okl__leave_default_mode(const okl_float_mode *mode) {
    if (mode->switched) fesetenv(&mode->apps);
}
