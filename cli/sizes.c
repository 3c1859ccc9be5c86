/* --sizes: the shapes of a sample, from the sizes of the op's named indices. */
#include "cli.h"

#include "base/settings.h"
#include "precompile/sample.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_STEP = 256 }; /* along an axis, from one value of an index to the next */

/* Each name once. An index that the generator has made up may have a phrase for one. */
static const char *nth_index(const void *list, int wanted) {
    const okl_nest *nest = list;
    for (int n = 0; n < nest->named_count; n++) {
        int first = 0;
        while (strcmp(nest->named[first].name, nest->named[n].name)) first++;
        if (first == n && !strchr(nest->named[n].name, ' ') && wanted-- == 0)
            return nest->named[n].name;
    }
    return NULL;
}

/* For each index its size, or -1. */
static const int64_t *read_sizes(const cli_args *args, const cli_call *call) {
    const okl_nest *nest = call->nest;
    if (!nest || !nest->named_count)
        quit(EXIT_USAGE, "%s names no indices, so give --shape in place of --sizes",
             call->op->name);
    int64_t *sizes = must_allocate(OKL_MAX_NAMED, sizeof *sizes);
    memset(sizes, -1, OKL_MAX_NAMED * sizeof *sizes);
    for (const char *const *item = split(flag(args, "--sizes", NULL), ","); *item; item++) {
        const char *equals = strchr(*item, '='), *name = *split(*item, "=");
        const int64_t size = equals ? okl__parse_number(equals + 1) : -1;
        if (size < 0)
            quit(EXIT_USAGE, "--sizes: '%.100s' is not an index and its size, as in %s=64", *item,
                 nest->named->name);
        choose("index", name, nth_index, nest, NULL);
        for (int n = 0; n < nest->named_count; n++) {
            if (strcmp(nest->named[n].name, name)) continue;
            if (sizes[n] >= 0) quit(EXIT_USAGE, "--sizes lists '%s' twice", name);
            sizes[n] = size;
        }
    }
    return sizes;
}

/* A gradient has `at`, `at2` and so on, to go along axes that have no index in its op. */
static bool is_made_up(const char *name) {
    return !strncmp(name, "at", 2) && !name[2 + strspn(name + 2, "0123456789")];
}

static bool has_index(const okl_nest *nest, int tensor, int axis) {
    for (const okl_named *index = nest->named; index < nest->named + nest->named_count; index++)
        for (int k = 0; k < index->axis_count && !is_made_up(index->name); k++)
            if (index->axes[k].tensor == tensor && index->axes[k].axis == axis) return true;
    return false;
}

/* An axis with no index has the size at its place in the shape: that of the leading tensor's index
 * there, else of an output's. */
void size_shape(const cli_args *args, const cli_call *call, okl_sample_call *sample) {
    const int64_t *sizes = read_sizes(args, call);
    const okl_nest *nest = call->nest;
    if (!nest->named_outputs) return;
    const int lead = okl__leader(call->op, call->form->code);
    const int rank = okl__leading_rank(call->op, call->form);
    for (int n = 0; n < nest->named_count; n++) {
        for (int k = 0; sizes[n] >= 0 && k < nest->named[n].axis_count; k++) {
            const okl_tensor_axis at = nest->named[n].axes[k];
            const bool is_plain = nest->named[n].rule == OKL_AXES_AGREE;
            if (at.tensor != lead && (at.tensor >= call->op->out_count || !is_plain)) continue;
            const int back = (at.tensor == lead ? rank : nest->out_ranks[at.tensor]) - at.axis;
            if (back <= sample->rank && (at.tensor == lead || !has_index(nest, lead, rank - back)))
                sample->shape[sample->rank - back] = sizes[n];
        }
    }
}

static void set_axes(cli_call *call, const okl_named *index, int64_t size) {
    for (const okl_tensor_axis *at = index->axes; at < index->axes + index->axis_count; at++)
        if (at->axis < call->tensors[at->tensor].rank)
            call->tensors[at->tensor].shape[at->axis] = size;
}

void size_axes(const cli_args *args, cli_call *call) {
    const int64_t *sizes = read_sizes(args, call);
    for (int n = 0; n < call->nest->named_count; n++)
        if (sizes[n] >= 0) set_axes(call, &call->nest->named[n], sizes[n]);
}

/* Gives a size to the index's own axes, and to the inputs' axes with no index that are at some
 * places. Bit 0 of those is the last axis. */
static void stretch(cli_call *call, int n, uint32_t places, int64_t size) {
    const okl_named *index = &call->nest->named[n];
    for (const okl_tensor_axis *at = index->axes; at < index->axes + index->axis_count; at++)
        if (at->tensor >= call->op->out_count) call->tensors[at->tensor].shape[at->axis] = size;
    for (int i = call->op->out_count; i < tensor_count(call->op); i++) {
        okl_tensor *t = &call->tensors[i];
        for (int d = 0; d < t->rank; d++)
            if (okl__has(places, t->rank - 1 - d) && !has_index(call->nest, i, d))
                t->shape[d] = size;
    }
}

/* The longest of the indices that have the name of this one; -1 if the op refuses the call. */
static int64_t range_of(const cli_args *args, cli_call call, uint32_t left, int n) {
    if (!rehearse(args, &call, left)) return -1;
    const okl_measures measures = measure_indices(&call);
    int64_t range = 0;
    for (int k = 0; k < call.nest->named_count; k++)
        if (!strcmp(call.nest->named[k].name, call.nest->named[n].name))
            range = okl__max(range, measures.extents[k]);
    return range;
}

/* A range is taken to grow with the axes that it depends on, so bisection finds their size. */
static bool bisect(const cli_args *args, cli_call *call, uint32_t left, int n, uint32_t places,
                   int64_t wanted) {
    int64_t low = 0, high = MOST_STEP * (okl__min(wanted, INT32_MAX) + MOST_STEP);
    for (int64_t size = wanted; low <= high; size = okl__min(2 * low, (low + high) / 2)) {
        cli_call trial = *call;
        stretch(&trial, n, places, size);
        const int64_t range = range_of(args, trial, left, n);
        if (range == wanted) {
            *call = trial;
            return true;
        }
        if (range < wanted)
            low = size + 1;
        else
            high = size - 1;
    }
    return false;
}

/* Changes the axes at as few places as will do, and at most two. */
static void seek_range(const cli_args *args, cli_call *call, uint32_t left, int n, int64_t wanted) {
    int64_t rank = 0;
    for (int i = 0; i < tensor_count(call->op); i++) rank = okl__max(rank, call->tensors[i].rank);
    for (int count = 0; count <= 2; count++)
        for (uint32_t places = 0; places < 1U << rank; places++)
            if (__builtin_popcount(places) == count && bisect(args, call, left, n, places, wanted))
                return;
}

void size_ranges(const cli_args *args, cli_call *call, uint32_t left) {
    const int64_t *sizes = read_sizes(args, call);
    const okl_nest *nest = call->nest;
    for (int n = 0; n < nest->named_count; n++)
        if (sizes[n] >= 0 && nest->named[n].rule != OKL_AXES_AGREE &&
            range_of(args, *call, left, n) != sizes[n])
            seek_range(args, call, left, n, sizes[n]);
    for (int n = 0; n < nest->named_count; n++) {
        const int64_t range = sizes[n] < 0 ? -1 : range_of(args, *call, left, n);
        if (range >= 0 && range != sizes[n])
            quit(EXIT_USAGE,
                 "--sizes: the range of '%s' comes to %" PRId64
                 ", and no shapes were found that make it %" PRId64
                 "; set the operands with --shape, --inputs and --scalars",
                 nest->named[n].name, range, sizes[n]);
    }
}
