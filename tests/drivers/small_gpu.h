/* The limits that small_gpu.c imposes. */
#ifndef DRIVERS_SMALL_GPU_H
#define DRIVERS_SMALL_GPU_H

enum {
    SMALL_GPU_GROUP = 256,         /* the device's; most kernels have less, */
    SMALL_GPU_LEAST_GROUP = 64,    /* down to this */
    SMALL_GPU_LOCAL = 16 << 10,    /* bytes, */
    SMALL_GPU_KERNELS_LOCAL = 768, /* of which each kernel takes these for itself */
    SMALL_GPU_LARGEST = 100000000, /* not a size that the pool rounds to */
};

#endif
