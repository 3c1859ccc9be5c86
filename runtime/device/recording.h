/* What calls do while their context records. A call goes its usual way, but its work is kept in
 * the graph, not run, and its scratch memory stays with the graph. */
#pragma once

#include "graph.h"

/* The graph of the call that this thread is in, or NULL. */
extern _Thread_local okl_graph *okl__keeper;

/* Whether the work of this call is kept. That was settled as it began, whatever other threads have
 * done since. The context has passed okl__check_context. */
static inline bool okl__keeps(const okl_context *ctx) {
    return ctx->recorder.graph && okl__keeper;
}

/* These go around a call that has not been checked yet. The second is needed only if the first says
 * that the call is kept or traced. One that is kept holds back those of other threads until then,
 * and its work is dropped if it failed. */
bool okl__begin_call(okl_context *ctx, const char *name);
void okl__end_call(okl_context *ctx, okl_status status);

/* Whether this call's next kernel may read a tensor before it waits for those ahead of it. Only the
 * last of them can still be running, and only in a recording is it known that nothing else will
 * come between. Borrowed memory never is, since any other tensor may overlap it. */
bool okl__is_settled(const okl_context *ctx, const okl_tensor *t);

/* The rest are for a call that okl__keeps. This adds work, whose `bytes` of data the caller fills.
 */
okl_status okl__keep_work(okl_context *ctx, okl_work_fn *run, size_t bytes, void **data);
okl_status okl__keep_launch(okl_context *ctx, okl_kernel *kernel, const okl_launch *launch);
/* The graph needs this live allocation. */
okl_status okl__keep_use(const okl_tensor *t);
/* In place of okl__pool_take. */
okl_status okl__take_kept(okl_tensor *t);

/* In place of okl__pool_give, inside a call or not, if the context may be recording. */
okl_status okl__give_kept(const okl_tensor *t);
