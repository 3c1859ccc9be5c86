/* A hand-written kernel, for testing the back ends and the kernel cache without the generator. */
#ifndef PROBE_H
#define PROBE_H

#include "device/context.h"
#include "device/kernels.h"

/* Each of its 64 work-items writes its index + `number` + the last word to a u64. */
typedef struct {
    int number, words;
    bool shared; /* it passes the value through the end of its local memory */
} probe;

enum { PROBE_ITEMS = 64 };

/* From malloc. */
char *probe_source(const okl_target *target, probe p);
okl_status probe_kernel(okl_context *on, probe p, okl_kernel **kernel);
okl_status launch_probe(okl_context *on, probe p, okl_tensor out, uint64_t last_word);
/* Launches it and checks what it wrote. A wrong value is OKL_ERROR_VALUE. */
okl_status run_probe(okl_context *on, probe p);

#endif
