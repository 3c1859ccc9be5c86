/* A stand-in for the CUDA driver, with one GPU or two. It runs no kernel but the marker of a trace;
 * it fails the test on a call that the real one would refuse for want of a current context, or in a
 * capture. */
#ifndef FAKE_CUDA_H
#define FAKE_CUDA_H

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/nvrtc.h"

extern struct fake_cuda {
    /* To be set. */
    int arch, version, max_cluster;
    size_t free_bytes;
    bool capturing, has_peers;
    bool stalls;      /* no marker ever runs */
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
    int markers, waits, peers_enabled;
    /* Each event that was recorded (r) or waited for (w) and each copy between contexts (c), with
     * the number of its stream's GPU. */
    char order[64];
} fake;

#define FAKE_CONTEXT ((okl_cu_context)&fake)

/* What each kernel and copy between contexts takes, by the GPU's clock. */
enum { FAKE_NANOSECONDS = 5000 };

void install_fake_cuda(void);
void add_fake_gpu(void);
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
