#include <stdlib.h>
#define KNOB(name, otherwise) (getenv("K_" name) ? atoi(getenv("K_" name)) : (otherwise))
