/* Recording calls once, to run them many times. */
#ifndef OPKILN_GRAPH_H
#define OPKILN_GRAPH_H

#include <opkiln/core.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct okl_graph okl_graph;

/* From here on the context's calls are checked and kept, not run. One that would wait for the
 * device is refused. A call that fails adds nothing, and the recording goes on. */
OKL_API okl_status okl_record(okl_context *ctx);
OKL_API okl_status okl_record_end(okl_context *ctx, okl_graph **graph);
/* Runs the calls on what their tensors hold now. It is refused once one of those has been freed. */
OKL_API okl_status okl_replay(okl_graph *graph);
/* Frees its scratch memory too. It takes NULL, and may come before or after okl_close. */
OKL_API void okl_graph_free(okl_graph *graph);

#ifdef __cplusplus
}
#endif
#endif
