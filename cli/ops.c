/* opkiln ops */
#include "cli.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static bool takes(const okl_op *op, okl_dtype dtype) {
    for (const okl_form *form = op->forms; form < op->forms + op->form_count; form++)
        if (memchr(form->dtypes, (int)dtype, (size_t)op->out_count + op->in_count)) return true;
    return false;
}

static void show_op(const okl_op *op) {
    const int count = op->out_count + op->in_count + op->scalar_count;
    printf("%s\n\n%s%s", op->signature, op->doc, *op->doc ? "\n\n" : "");
    if (op->takes_axes) puts("It takes the axes to reduce.\n");
    for (int row = -1; row < op->form_count; row++) {
        for (int i = 0; i < count; i++) {
            const int name = (int)strlen(op->params[i]), width = name > 6 ? name : 6;
            printf("  %-*s", i + 1 < count ? width : 0,
                   row < 0 ? op->params[i] : okl_dtype_name(op->forms[row].dtypes[i]));
        }
        putchar('\n');
    }
}

static void run(const cli_args *args) {
    const cli_own own = load_own_ops(args);
    if (args->count > own.files + 1)
        quit(EXIT_USAGE, "too many arguments; usage: opkiln ops%s", args->command->operands);
    if (args->count > own.files) {
        show_op(find_op(args->operands[own.files]));
        return;
    }
    const char *word = flag(args, "--search", ""), *named = flag(args, "--dtype", NULL);
    const okl_dtype dtype = named ? find_dtype(named) : OKL_NO_DTYPE;
    int shown = 0;
    const okl_op *op;
    for (int i = own.first; (op = okl_nth_op(i)); i++) {
        if (dtype && !takes(op, dtype)) continue;
        if (!strcasestr(op->name, word) && !strcasestr(op->doc, word)) continue;
        printf("%-*.*s%s%.*s\n", *op->doc ? 39 : 0, (int)strcspn(op->signature, ")") + 1,
               op->signature, *op->doc ? " " : "", (int)strcspn(op->doc, "\n"), op->doc);
        shown++;
    }
    if (!shown) quit(EXIT_FAILED, "no op matches");
}

const cli_command ops_command = {
    .name = "ops",
    .operands = " [FILE.ops] [OP]",
    .summary = "list the ops, or describe one",
    .details =
        "Lists the ops: the catalogue's, or those of a spec file or a library. With OP, shows\n"
        "its signature, its documentation and each combination of dtypes that it takes.",
    .most = INT_MAX,
    .flags = {{"--search", "WORD", "list ops with this in their name or documentation"},
              {"--dtype", "DTYPE", "list ops that take or give this dtype"},
              LIBRARY_FLAGS},
    .run = run,
};
