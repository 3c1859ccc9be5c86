/* For cpu_loops.c, once for each ISA and its TARGET. */
#define BITS 8
#define T uint8_t
#include "cpu_sized.h"
#define BITS 16
#define T uint16_t
#include "cpu_sized.h"
#define BITS 32
#define T uint32_t
#include "cpu_sized.h"
#define BITS 64
#define T uint64_t
#include "cpu_sized.h"
#undef ISA
#undef TARGET
