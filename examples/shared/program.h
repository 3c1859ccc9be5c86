/* What the larger examples share. Whatever goes wrong ends the program with a message. */
#ifndef PROGRAM_H
#define PROGRAM_H

#include <opkiln/opkiln.h>

_Noreturn __attribute__((format(printf, 1, 2))) void fail(const char *format, ...);
void check(okl_status status);
/* Zeroed memory. */
void *allocate(size_t count, size_t size);

/* The value that `text` gives the option `name`. */
double number(const char *name, const char *text, double least, double most);
int64_t whole(const char *name, const char *text, double least, double most);

double seconds(void);

#endif
