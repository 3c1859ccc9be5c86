/* A stand-in for the CUDA driver, with one GPU. It runs no kernel; it fails the test on a call that
 * the real one would refuse for want of a current context, or in a capture. */
#ifndef FAKE_CUDA_H
#define FAKE_CUDA_H

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/nvrtc.h"

extern struct fake_cuda {
    /* To be set. */
    int arch, version, max_cluster;
    size_t free_bytes;
    bool capturing;
    unsigned failure; /* what a call returns when faults.h makes it fail */

    /* To be read. */
    okl_cu_context stack[4];
    int depth;     /* of the stack */
    int resources; /* contexts, streams, blocks, modules, programs and graphs held */
    int pushes, most_shared, shared_limit, maps, cluster_questions;
    int launches, graph_launches; /* that were queued to run, or that the app captured */
    int nodes, early_nodes;       /* of the latest graph: all, and the dependent launches */
    okl_cu_config config;         /* these three are of the latest launch */
    okl_cu_attribute attributes[2];
    uint64_t arguments[2];
} fake;

#define FAKE_CONTEXT ((okl_cu_context)&fake)

void install_fake_cuda(void);
/* Without this, kernels go through the real NVRTC. */
void install_fake_nvrtc(void);
/* One of that major version, which has the architectures from `oldest` to `newest`. */
void install_fake_nvrtc_for(int major, int oldest, int newest);

/* NULL if none is installed that has the architecture. */
static inline const okl_nvrtc *real_nvrtc(int arch) {
    const okl_nvrtc *nvrtc;
    return okl__find_nvrtc(arch, OKL_NEWEST_NVRTC, &nvrtc) == OKL_OK ? nvrtc : NULL;
}

#endif
