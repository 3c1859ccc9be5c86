/* The family of windows. No spec reaches it yet. */
#include "kernel/family.h"

const okl_family okl__window_family = {0};
