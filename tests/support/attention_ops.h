/* The table of attention.h, for any number of suites to include after spec.h. */
#ifndef SUPPORT_ATTENTION_OPS_H
#define SUPPORT_ATTENTION_OPS_H

#include "attention.h"

__attribute__((weak)) const attention_op attention_ops[] = {
    {okl_op_attention, MAY_BE_CAUSAL},
    {okl_op_attention_cached, HAS_USED | IS_CAUSAL},
    {okl_op_attention_paged, HAS_PAGES | HAS_USED | IS_CAUSAL},
    {spec_op_with_alibi, HAS_SLOPES | IS_CAUSAL},
    {spec_op_with_bias, HAS_BIAS | HAS_WINDOW | IS_CAUSAL},
    {spec_op_with_cap, HAS_WINDOW | HAS_CAP | IS_CAUSAL},
    {spec_op_with_window, HAS_USED | HAS_WINDOW | IS_CAUSAL},
    {spec_op_with_mask, HAS_MASK | HAS_LOGS},
    {spec_op_with_logs, HAS_LOGS | IS_CAUSAL},
    {spec_op_with_ranges, HAS_RANGES},
    {spec_op_with_epilogue, HAS_GATE},
    {spec_op_with_byte_cache, HAS_BYTE_CACHE},
    {spec_op_tokens_first, HAS_TOKENS_FIRST | IS_CAUSAL},
    {spec_op_one_head, HAS_ONE_HEAD},
};

#endif
