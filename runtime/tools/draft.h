/* Writes a file whole or not at all: a draft beside it takes its place at the end. A pipe, a device
 * or one of the process's open files, such as /dev/stdout, is written directly. */
#pragma once

#include "base/error.h"

#include <limits.h>

typedef struct {
    int folder, file;
    bool replaces;       /* there is an old file */
    char draft_name[48]; /* in the folder; "" if there is no draft */
    char name[PATH_MAX];
} okl_draft;

/* For a file of that many bytes. okl__end_draft must follow, even if this fails. */
okl_status okl__begin_draft(okl_draft *d, const char *path, int64_t bytes);
okl_status okl__write_draft(const okl_draft *d, const char *data, size_t bytes);
/* Keeps the draft if `status` is OKL_OK, and else removes it. It yields the first failure. */
okl_status okl__end_draft(okl_draft *d, okl_status status);
