/* Ops by name: the generated catalogue, and those that the app registers. */
#include "base/error.h"
#include "base/version.h"

#include <opkiln/op.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

extern const okl_op *const okl__catalogue[]; /* sorted by name */
extern const int okl__catalogue_count;

/* The list only grows, at its end, so it needs no lock and an op keeps its index. */
typedef struct node {
    const okl_op *op;
    _Atomic(struct node *) next;
} node;

static _Atomic(node *) registered;

static int compare_name(const void *name, const void *item) {
    return strcmp(name, (*(const okl_op *const *)item)->name);
}

const okl_op *okl_find_op(const char *name) {
    if (!name) return NULL;
    for (const node *at = registered; at; at = at->next)
        if (strcmp(at->op->name, name) == 0) return at->op;
    const okl_op *const *found = bsearch(name, okl__catalogue, (size_t)okl__catalogue_count,
                                         sizeof(const okl_op *), compare_name);
    return found ? *found : NULL;
}

const okl_op *okl_nth_op(int index) {
    if (index < 0) return NULL;
    if (index < okl__catalogue_count) return okl__catalogue[index];
    const node *at = registered;
    for (int skip = index - okl__catalogue_count; at && skip > 0; skip--) at = at->next;
    return at ? at->op : NULL;
}

/* Returns the node that has the name of `added`: that one, unless the name was taken. */
static const node *append(node *added) {
    for (_Atomic(node *) *link = &registered;;) {
        node *at = NULL;
        if (atomic_compare_exchange_strong(link, &at, added)) return added;
        if (strcmp(at->op->name, added->op->name) == 0) return at;
        link = &at->next;
    }
}

okl_status okl_register_op(const okl_op *op) {
    if (!op) return OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_register_op: the op is NULL");
    OKL_TRY(okl__check_version("okl_register_op", op));
    if (!op->name || !*op->name)
        return OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_register_op: the op has no name");
    node *added = calloc(1, sizeof *added);
    if (!added) return OKL_FAIL(OKL_ERROR_MEMORY, "okl_register_op: out of host memory");
    added->op = op;
    const node *holder = append(added);
    if (holder != added) free(added);
    if (holder->op == op) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_ARGUMENT, "okl_register_op: another op is registered as '%s'",
                    op->name);
}
