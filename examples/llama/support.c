#include "support.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *path_of(const char *folder, const char *name) {
    char *path = allocate(strlen(folder) + strlen(name) + 2, 1);
    sprintf(path, "%s/%s", folder, name);
    return path;
}

bool has_file(const char *folder, const char *name) {
    char *path = path_of(folder, name);
    const bool has = access(path, F_OK) == 0;
    free(path);
    return has;
}

FILE *open_file(const char *folder, const char *name) {
    char *path = path_of(folder, name);
    FILE *file = fopen(path, "rb");
    if (!file) fail("cannot open %s: %s", path, strerror(errno));
    free(path);
    return file;
}

json_t *read_json_object(const char *folder, const char *name) {
    FILE *file = open_file(folder, name);
    json_error_t error;
    json_t *object = json_loadf(file, 0, &error);
    fclose(file);
    if (!object) fail("%s is damaged or cut short: line %d: %s", name, error.line, error.text);
    if (!json_is_object(object)) fail("%s does not hold a JSON object", name);
    return object;
}

json_t *member(const json_t *object, const char *name) {
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

const char *text_of(const json_t *object, const char *name) {
    const char *text = json_string_value(member(object, name));
    return text ? text : "";
}

void require_plain(const char *file, const json_t *object, const char *plain) {
    json_t *wanted = json_loads(plain, 0, NULL), *value;
    const char *name;
    json_object_foreach(wanted, name, value) {
        const json_t *given = member(object, name);
        if (!given || json_equal(given, value)) continue;
        fail("%s: cannot run a model whose \"%s\" is %.80s", file, name,
             json_dumps(given, JSON_ENCODE_ANY));
    }
    json_decref(wanted);
}
