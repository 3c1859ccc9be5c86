/* The roles and placeholders that shared.j2 declares. */
#ifndef OKL_ROWS_ROLES_H
#define OKL_ROWS_ROLES_H

#include "kernel/family.h"

bool okl__has_row_role(const okl_job *job, int role, int n);
bool okl__spell_for_rows(FILE *out, const okl_job *job, char letter, int n);

#endif
