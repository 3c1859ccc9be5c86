/* A costly op of one narrow input runs once on every value that the input can have, and its
 * elements are then looked up. The op's own kernel fills the table, so the bits are the same. */
#ifndef OKL_TABLE_H
#define OKL_TABLE_H

#include "map.h"

/* For a dense layout. */
bool okl__suits_table(const okl_job *job, const okl_layout *layout);
okl_status okl__run_by_table(okl_context *ctx, const okl_job *job);
/* The job that then looks the results up, less its table. */
okl_job okl__lookup_job(const okl_job *job);

#endif
