/* The ways to run attention. */
#pragma once

#include "problem.h"

/* A tuned one gives OKL_ERROR_NO_DEVICE, with nothing written, if it does not suit the call or its
 * kernels cannot be had. */
typedef okl_status okl_attend_fn(okl_context *ctx, okl_target *target, const okl_attending *p);

okl_attend_fn okl__attend_by_wgmma, okl__attend_by_mma, okl__attend_generally;

/* The most groups that can share out each row's keys, within the scratch memory that a call may
 * take. */
int64_t okl__most_splits(const okl_attending *p);

/* Launches a plan with the scratch memory as its last buffer. With several `splits`, its kernel
 * leaves parts there, and this joins them. */
okl_status okl__launch_split(okl_context *ctx, okl_target *target, const okl_attending *p,
                             okl_plan *plan, int64_t splits);

/* Asks a dry context for the general kernels. */
okl_status okl__list_attention(okl_context *dry, const okl_job *job);

okl_status okl__cpu_attention(okl_context *ctx, const okl_job *job);
