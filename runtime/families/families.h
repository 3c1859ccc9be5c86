/* The table of families. Other layers reach all but the map family through it alone. */
#pragma once

#include "kernel/family.h"

extern const okl_family *const okl__families[]; /* by okl_family_tag */
