/* The files of a model's folder. Whatever goes wrong ends the program with a message. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include "../shared/program.h"

#include <jansson.h>
#include <stdio.h>

bool has_file(const char *folder, const char *name);
FILE *open_file(const char *folder, const char *name);
json_t *read_json_object(const char *folder, const char *name);

/* NULL if it is absent or null, or `object` is no object. */
json_t *member(const json_t *object, const char *name);
/* "" if it is no string. */
const char *text_of(const json_t *object, const char *name);
/* Refuses a member of `object` whose value is not the one in the JSON text `plain`. */
void require_plain(const char *file, const json_t *object, const char *plain);

#endif
