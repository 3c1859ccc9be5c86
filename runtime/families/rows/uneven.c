/* The family of rows of uneven length. No spec reaches it yet. */
#include "kernel/family.h"

const okl_family okl__uneven_family = {0};
