/* Everything an app needs: contexts, tensors, views, and a wrapper for each catalogue op. */
#ifndef OPKILN_OPKILN_H
#define OPKILN_OPKILN_H

#include <opkiln/core.h>
#include <opkiln/graph.h>
#include <opkiln/io.h>
#include <opkiln/op.h>
#include <opkiln/ops.h>
#include <opkiln/precompile.h>
#include <opkiln/sort.h>
#include <opkiln/typed.h>

#endif
