#include "probe.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>

static const char cuda_source[] =
    "struct words { unsigned long long at[%d]; };\n"
    "extern \"C\" __global__ void okl_kernel(unsigned long long *out, const words w) {\n"
    "#if __CUDA_ARCH__ >= 900\n"
    "    asm volatile(\"griddepcontrol.wait;\" ::: \"memory\");\n"
    "#endif\n"
    "    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    unsigned long long value = i + %d + w.at[sizeof w / 8 - 1];\n"
    "    extern __shared__ volatile unsigned long long slots[];\n"
    "    if (%d) { slots[%d - i] = value; value = slots[%d - i]; }\n"
    "    out[i] = value;\n"
    "}\n";

static const char opencl_source[] = "typedef struct { ulong at[%d]; } words;\n"
                                    "kernel void okl_kernel(global ulong *out, %s%s) {\n"
                                    "    const uint i = get_global_id(0);\n"
                                    "    ulong value = i + %d + %sat[sizeof(words) / 8 - 1];\n"
                                    "#if %d\n"
                                    "    slots[%d - i] = value;\n"
                                    "    value = slots[%d - i];\n"
                                    "#endif\n"
                                    "    out[i] = value;\n"
                                    "}\n";

/* Nearly all that the device offers, which on CUDA is past the default limit. */
static int shared_slots(const okl_target *target) {
    return (target->shared_bytes < 1 << 18 ? target->shared_bytes : 1 << 18) / 8 - 128;
}

char *probe_source(const okl_target *target, probe p) {
    const bool by_value = okl__words_by_value(target, 1, p.words);
    const int last = shared_slots(target) - 1;
    char *text;
    const int length = strcmp(target->dialect, "cuda") == 0
                           ? asprintf(&text, cuda_source, p.words, p.number, p.shared, last, last)
                           : asprintf(&text, opencl_source, p.words,
                                      by_value ? "words w" : "global const words *w",
                                      p.shared ? ", local volatile ulong *slots" : "", p.number,
                                      by_value ? "w." : "w->", p.shared, last, last);
    return length < 0 ? NULL : text;
}

typedef struct {
    const okl_target *target;
    probe p;
} request;

static char *source_for(const void *argument) {
    const request *r = argument;
    return probe_source(r->target, r->p);
}

okl_status probe_kernel(okl_context *on, probe p, okl_kernel **kernel) {
    const okl_kernel_key key = {{(uint64_t)p.number, (uint64_t)p.words, p.shared}};
    return okl__kernel(on, key, source_for, &(request){&on->target, p}, kernel);
}

okl_status launch_probe(okl_context *on, probe p, okl_tensor out, uint64_t last_word) {
    okl_kernel *kernel;
    OKL_TRY(okl__check_context(on));
    OKL_TRY(probe_kernel(on, p, &kernel));
    okl_launch launch = {.groups = 2,
                         .group_size = PROBE_ITEMS / 2,
                         .shared_bytes = p.shared ? 8 * (uint32_t)shared_slots(&on->target) : 0,
                         .buffer_count = 1,
                         .word_count = p.words,
                         .buffers = {out.data}};
    launch.words[p.words - 1] = last_word;
    return on->backend->launch(on, kernel, &launch);
}

okl_status run_probe(okl_context *on, probe p) {
    okl_tensor out;
    uint64_t got[PROBE_ITEMS];
    const uint64_t word = (uintptr_t)got; /* differs between threads */
    OKL_TRY(okl_alloc(on, &out, OKL_U64, OKL_SHAPE(PROBE_ITEMS)));
    okl_status status = launch_probe(on, p, out, word);
    if (status == OKL_OK) status = on->backend->download(on, got, out.data, 0, sizeof got);
    for (int i = 0; status == OKL_OK && i < PROBE_ITEMS; i++)
        if (got[i] != word + (uint64_t)(i + p.number))
            status = OKL_FAIL(OKL_ERROR_VALUE, "probe %d is wrong at %d", p.number, i);
    okl_free(&out);
    return status;
}
