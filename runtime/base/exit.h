/* Drivers and compilers have static objects, which exit() may destroy before it gets to the app's
 * own. What would crash from then on is refused. */
#pragma once

#include <stdbool.h>

/* Call this after anything that can make such objects. */
void okl__watch_for_exit(void);
bool okl__is_exiting(void);
