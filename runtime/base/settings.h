/* Environment variables. */
#pragma once

#include <stdint.h>

/* NULL if unset, and always in a set-user-ID program: some settings name code to run. */
const char *okl__setting(const char *name);

/* A whole number from `least` to `most`; `otherwise` if it is unset or anything else. */
int64_t okl__number_setting(const char *name, int64_t least, int64_t most, int64_t otherwise);

/* The value of a string of at most 18 decimal digits, else -1. */
int64_t okl__parse_number(const char *text);
