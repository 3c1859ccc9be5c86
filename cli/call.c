/* From flags to a call of an op. */
#include "cli.h"

#include "base/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static okl_axes parse_axes(const okl_op *op, const char *list) {
    if (!list) return op->takes_axes ? OKL_AXIS(-1) : 0;
    if (!op->takes_axes) quit(EXIT_USAGE, "%s reduces nothing, so it takes no --axes", op->name);
    if (!strcmp(list, "all")) return OKL_ALL_AXES;
    okl_axes axes = 0;
    for (const char *const *text = split(list, ","); *text; text++) {
        const bool back = **text == '-';
        const int64_t axis = okl__parse_number(*text + back);
        if (axis < 0 || axis >= OKL_MAX_RANK + back)
            quit(EXIT_USAGE, "--axes: '%.100s' is not 'all', or an axis from -16 to 15", *text);
        axes |= OKL_AXIS(back ? -axis : axis);
    }
    return axes;
}

static const char *nth_tensor(const void *list, int index) {
    const okl_op *op = list;
    return index < tensor_count(op) ? op->params[index] : NULL;
}

int find_tensor(const okl_op *op, const char *name) {
    return choose("tensor", name, nth_tensor, op, NULL);
}

uint32_t named_tensors(const cli_args *args, const okl_op *op, const char *name) {
    const char *list = flag(args, name, NULL);
    uint32_t tensors = 0;
    for (const char *const *each = list ? split(list, ",") : NULL; each && *each; each++)
        tensors |= 1U << find_tensor(op, *each);
    return tensors;
}

/* Not a number, a shape or a file, unless an op has that name. */
static bool is_a_name(const char *word) {
    static const char *const numbers[] = {"inf", "infinity", "nan", "true", "false", NULL};
    for (const char *at = word; *at; at++)
        if (!isalpha((unsigned char)*at) && *at != '_' &&
            (at == word || !isdigit((unsigned char)*at)))
            return false;
    for (int i = 0; numbers[i]; i++)
        if (!strcasecmp(word, numbers[i])) return okl_find_op(word);
    return true;
}

static const okl_op *only_op(int first) {
    if (!okl_nth_op(first + 1)) return okl_nth_op(first);
    fputs("opkiln: there are several ops, so name one after the file\nchoose from:", stderr);
    for (int i = first; okl_nth_op(i); i++) fprintf(stderr, " %s", okl_nth_op(i)->name);
    fputc('\n', stderr);
    exit(EXIT_USAGE);
}

cli_call begin_call(const cli_args *args) {
    const cli_own own = load_own_ops(args);
    const bool named =
        !own.files || (own.files < args->count && is_a_name(args->operands[own.files]));
    const okl_op *op = named ? find_op(args->operands[own.files]) : only_op(own.first);
    return (cli_call){op, .axes = parse_axes(op, flag(args, "--axes", NULL)),
                      .operand_count = args->count - own.files - named,
                      .operands = args->operands + own.files + named};
}

int parse_shape(const char *text, int64_t *shape) {
    int rank = 0;
    for (const char *const *size = split(text, "x,"); *size; size++)
        if (rank == OKL_MAX_RANK || (shape[rank++] = okl__parse_number(*size)) < 0)
            quit(EXIT_USAGE, "'%.100s' is not a shape of up to 16 sizes, such as 4096x768", text);
    return rank;
}

const char *const *one_each(const cli_args *args, const okl_op *op, const char *name,
                            const char *separator, int wanted) {
    if (!flag(args, name, NULL)) return NULL;
    const char *const *items = split(flag(args, name, NULL), separator);
    int count = 0;
    while (items[count]) count++;
    if (count != wanted)
        quit(EXIT_USAGE, "%s lists %d, but %s has %d", name, count, op->name, wanted);
    return items;
}

okl_status run_call(okl_context *ctx, cli_call *call) {
    const okl_op *op = call->op;
    return okl_call(ctx, op, call->tensors, op->out_count, call->tensors + op->out_count,
                    op->in_count, call->scalars, op->scalar_count, call->axes);
}
