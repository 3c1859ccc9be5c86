/* The library over the fake CUDA driver, for Python to load: kernels are compiled but not run. */
#include "backends/cuda/nvrtc.h"
#include "base/error.h"
#include "device/context.h"
#include "support/fake_cuda.h"
#include "support/faults.h"

#include "harness.h"

#include <stdio.h>
#include <stdlib.h>

void fail_at(const char *file, int line, const char *format, ...) {
    fprintf(stderr, "%s:%d: %s\n", file, line, format);
    abort();
}

bool strikes(fault_kind kind, const char *call) {
    (void)kind, (void)call;
    return false;
}

OKL_API okl_status open_fake_gpu(okl_context **on);
okl_status open_fake_gpu(okl_context **on) {
    if (!real_nvrtc(90)) return OKL_ERROR_NO_DEVICE;
    install_fake_cuda();
    fake.free_bytes = 1 << 30;
    OKL_TRY(okl_open(on, "cuda"));
    (*on)->target.units = 132;
    return OKL_OK;
}

/* Kernels are only planned. That holds for every context of this copy of the library. */
OKL_API okl_status open_fake_gpu_and_compiler(okl_context **on);
okl_status open_fake_gpu_and_compiler(okl_context **on) {
    install_fake_nvrtc();
    return open_fake_gpu(on);
}
