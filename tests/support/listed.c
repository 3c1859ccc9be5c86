#include "listed.h"

#include "backends/cuda/cuda_device.h"
#include "backends/devices.h"
#include "base/error.h"
#include "harness.h"
#include "precompile/dry.h"
#include "tensors.h"

#include <stdlib.h>
#include <string.h>

struct listed listed;
static const okl_backend *whole;
static char *sources[4096];

static okl_status compile(okl_context *on, okl_kernel *kernel, const char *source,
                          okl_blob *image) {
    if (listed.spares_bytes && strstr(source, "// u8\n")) {
        listed.spared++;
        return whole->compile(on, kernel, source, image);
    }
    for (int i = 0; i < listed.count; i++) {
        if (strcmp(sources[i], source) != 0) continue;
        return listed.pretends ? whole->load(on, kernel, (okl_blob){"\177ELF", 4})
                               : whole->compile(on, kernel, source, image);
    }
    listed.misses++;
    return OKL_FAIL(OKL_ERROR_NO_DEVICE, "this kernel is not listed:\n%.600s", source);
}

static void list_for(const okl_target *target, const okl_op *op,
                     const okl_precompile_options *options) {
    okl_context *dry;
    int64_t count;
    ASSERT_OK(okl__open_dry(&dry, target));
    ASSERT_OK(okl__note_ops(dry, &op, 1, options));
    const okl_noted *kernels = okl__noted(dry, &count);
    ck_assert_int_le(listed.count + count, COUNT(sources));
    for (int64_t i = 0; i < count; i++)
        sources[listed.count++] = okl__noted_source(dry, &kernels[i]);
    okl_close(dry);
}

void keep_to_listed(okl_context *on, const okl_op *op, okl_precompile_options options) {
    setenv("OPKILN_CACHE_DIR", "", 1);
    while (listed.count) free(sources[--listed.count]);
    whole = on->backend;
    listed = (struct listed){.backend = *whole};
    listed.backend.compile = compile;
    on->backend = &listed.backend;

    okl_target target = whole == &okl__cuda_backend ? okl__cuda_target(on->target.ptx) : on->target;
    list_for(&target, op, &options);
    /* A kernel whose own limit is lower is planned again. */
    for (target.max_group = 128; on_driver(NULL) && target.max_group >= 32; target.max_group /= 2)
        list_for(&target, op, &options);
}
