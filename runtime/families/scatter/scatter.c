/* The family of writes at computed places. No spec reaches it yet. */
#include "kernel/family.h"

const okl_family okl__scatter_family = {0};
