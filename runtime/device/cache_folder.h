/* The disk cache's folder: where it is, whether to trust it, and keeping it under its cap. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* An entry is called LABEL-KEY.okl, and LABEL-KEY.okl.part while it is being made. */
enum { OKL_KEY_DIGITS = 32 };
#define OKL_ENTRY_SUFFIX ".okl"
#define OKL_DRAFT_SUFFIX ".part"

/* False if the cache is off. */
bool okl__cache_path(char *path, size_t size);
/* Makes a folder of that mode if need be. On -1, okl__folder_fault(errno) says why. */
int okl__open_folder(const char *path, mode_t mode);
const char *okl__folder_fault(int error);
/* Makes the folder if need be. Returns -1 if the cache is off, unusable or untrusted. */
int okl__open_cache_folder(void);

bool okl__is_trusted(const struct stat *info);
bool okl__folder_has_label(int folder, const char *label);
/* Whether a file has the name of an entry, and of one being made. */
bool okl__is_entry(const char *name);
bool okl__is_draft(const char *name);

/* An empty file, LABEL-VERSION.okl.stamp, says that this version has written entries of that label.
 * These take a label, or the name of an entry. */
void okl__stamp(int folder, const char *label);
bool okl__is_stamped(int folder, const char *label);
/* Whether a file has the name of any version's stamp. */
bool okl__is_stamp(const char *name);

int64_t okl__cache_cap_mb(void);
/* Has the next new entry count the folder afresh. */
void okl__forget_tally(int folder);
/* Evicts entries if this one takes the folder past its cap. */
void okl__count_new_entry(int folder, size_t bytes);

/* Writes all of `data` at the file's end. Past the limit on file sizes it fails, with no signal. */
bool okl__append(int descriptor, const void *data, size_t bytes);
