/* The short way for the commonest small call: a per-element op on row-major device tensors of one
 * shape. It has nothing to broadcast, copy or sort. */
#ifndef OKL_PLAIN_H
#define OKL_PLAIN_H

#include "call.h"

/* Whether a call whose tensors and form have been taken is such a one, and sound. If so, it has its
 * frame. If not, nothing has changed that the long way does not set again. */
bool okl__is_plain(okl_call_state *call, okl_axes axes);

/* Launches the kernel that the planner would choose. */
okl_status okl__run_plain(okl_call_state *call);

#endif
