/* Which of an op's forms a call takes. */
#include "cli.h"

#include "call/steps.h"

#include <stdio.h>
#include <string.h>

/* The dtypes that a tensor can have, given those that are chosen. */
static uint32_t choices(const okl_op *op, const okl_dtype *chosen, int tensor) {
    uint32_t found = 0;
    for (const okl_form *form = op->forms; form < op->forms + op->form_count; form++) {
        bool agrees = true;
        for (int i = 0; i < op->out_count + op->in_count; i++)
            agrees &= !chosen[i] || chosen[i] == form->dtypes[i];
        found |= (uint32_t)agrees << form->dtypes[tensor];
    }
    return found;
}

static _Noreturn void refuse_dtype(const okl_op *op, int tensor, const char *name, uint32_t among) {
    char list[128] = "";
    for (int dtype = 0, length = 0; among >> dtype; dtype++)
        if (among >> dtype & 1) length += sprintf(list + length, " %s", okl_dtype_name(dtype));
    quit(EXIT_USAGE, "%s: '%s' cannot be %s\nchoose from:%s", op->name, op->params[tensor], name,
         list);
}

static int inputs_first(const okl_op *op, int n) {
    return (n + op->out_count) % tensor_count(op);
}

/* The dtypes that a word of a signature stands for; none if it is not a dtype or a set. */
static uint32_t dtypes_named(const char *word) {
    static const struct {
        const char *name;
        okl_dtype first, last;
    } sets[] = {{"sint", OKL_I8, OKL_I64},    {"uint", OKL_U8, OKL_U64},
                {"int", OKL_I8, OKL_U64},     {"float", OKL_F8E4M3, OKL_F64},
                {"real", OKL_I8, OKL_F64},    {"complex", OKL_C64, OKL_C128},
                {"number", OKL_I8, OKL_C128}, {"all", OKL_BOOL, OKL_C128}};
    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++)
        if (!strcmp(word, sets[i].name)) return (2U << sets[i].last) - (1U << sets[i].first);
    for (int dtype = OKL_BOOL; dtype <= OKL_C128; dtype++)
        if (!strcmp(word, okl_dtype_name(dtype))) return 1U << dtype;
    return 0;
}

/* The dtypes that the op's type variable number `n` ranges over. Only its signature tells. */
static uint32_t range_of(const okl_op *op, int n) {
    uint32_t range = 0;
    for (const char *const *line = split(op->signature, "\n"); *line; line++) {
        const char *types = *line + strlen(*line);
        while (!strchr(")]", types[-1])) types--;
        const char *const *variable = split(types, ",");
        for (int i = 0; i < n && *variable; i++) variable++;
        if (!*variable) return 0;
        bool in_range = false; /* past "for" or "in" */
        for (const char *const *word = split(*variable, " |"); *word; word++) {
            if (in_range) range |= dtypes_named(*word);
            in_range |= !strcmp(*word, n ? "in" : "for");
        }
    }
    return range;
}

/* Takes the names from the `n`th on as type variables, and gives each to an open tensor that can
 * have it. A variable with a single dtype leaves none open. */
static bool settle_any(const okl_op *op, const char *const *names, int n, okl_dtype *chosen) {
    if (!names[n]) return true;
    const okl_dtype dtype = find_dtype(names[n]);
    const uint32_t range = range_of(op, n);
    if (!(range >> dtype & 1)) return false;
    if (range == 1U << dtype) return settle_any(op, names, n + 1, chosen);
    for (int k = 0; k < tensor_count(op); k++) {
        const int i = inputs_first(op, k);
        const uint32_t among = choices(op, chosen, i);
        if (!(among & (among - 1)) || !(among >> dtype & 1)) continue;
        chosen[i] = dtype;
        if (settle_any(op, names, n + 1, chosen)) return true;
        chosen[i] = OKL_NO_DTYPE;
    }
    return false;
}

/* The form that has the chosen dtypes, and the default one for each tensor that is still open. */
static const okl_form *form_with(const okl_op *op, okl_dtype *chosen) {
    for (int n = 0; n < tensor_count(op); n++) {
        const int i = inputs_first(op, n);
        const uint32_t among = choices(op, chosen, i);
        chosen[i] = among >> OKL_F32 & 1   ? OKL_F32
                    : among >> OKL_I32 & 1 ? OKL_I32
                                           : (okl_dtype)__builtin_ctz(among);
    }
    for (const okl_form *form = op->forms;; form++) {
        int i = 0;
        while (i < tensor_count(op) && form->dtypes[i] == chosen[i]) i++;
        if (i == tensor_count(op)) return form;
    }
}

/* Each name settles the next tensor, inputs first, whose dtype is still open. Names that do not
 * fit that way are taken as the op's type variables. */
static const okl_form *find_form(const okl_op *op, const char *list) {
    okl_dtype chosen[OKL_MAX_TENSORS] = {0}, otherwise[OKL_MAX_TENSORS] = {0};
    const char *const *names = split(list, ","), *const *name = names;
    int misfit = -1;
    for (int n = 0; n < tensor_count(op) && *name && misfit < 0; n++) {
        const int i = inputs_first(op, n);
        const uint32_t among = choices(op, chosen, i);
        if (!(among & (among - 1)) && (op->form_count > 1 || n > 0)) continue;
        if (among >> find_dtype(*name) & 1)
            chosen[i] = find_dtype(*name++);
        else
            misfit = i;
    }
    if (!*name) return form_with(op, chosen);
    if (settle_any(op, names, 0, otherwise)) return form_with(op, otherwise);
    if (op->form_count == 1)
        quit(EXIT_USAGE, "%s cannot be %s: it is defined only as\n%s", op->name, list,
             op->signature);
    if (misfit >= 0) refuse_dtype(op, misfit, *name, choices(op, chosen, misfit));
    quit(EXIT_USAGE, "%s has no use for '%s' in --dtype %s", op->name, *name, list);
}

/* Each file settles its tensor, inputs first. */
static const okl_form *form_of_files(const cli_call *call, const char *const *paths) {
    const okl_op *op = call->op;
    okl_dtype chosen[OKL_MAX_TENSORS] = {0};
    for (int n = 0; n < tensor_count(op); n++) {
        const int i = inputs_first(op, n);
        if (!okl__has(call->from_files, i)) continue;
        const uint32_t among = choices(op, chosen, i);
        const okl_dtype held = call->files[i].dtype;
        const bool widens = held == OKL_I32 && okl__has(okl__takes_i32(op), i);
        chosen[i] = widens && !okl__has(among, OKL_I32) ? OKL_I64 : held;
        if (!okl__has(among, chosen[i]))
            refuse_dtype(op, i,
                         text_of("%s, as in '%s'; with --dtype, files are converted",
                                 okl_dtype_name(held), paths[i]),
                         among);
    }
    return form_with(op, chosen);
}

void choose_form(const cli_args *args, cli_call *call, const char *const *texts) {
    const okl_op *op = call->op;
    const char *list = flag(args, "--dtype", NULL);
    uint32_t narrow = named_tensors(args, op, "--i32");
    for (int i = 0; i < tensor_count(op); i++) {
        if (okl__has(narrow & ~okl__takes_i32(op), i))
            quit(EXIT_USAGE, "--i32 is for inputs that are declared i64, and '%s' is not\n%s",
                 op->params[i], op->signature);
        if (!is_npy(texts[i])) continue;
        call->from_files |= 1U << i;
        call->files[i] = load_file(texts[i]);
        if (call->files[i].dtype == OKL_I32) narrow |= okl__takes_i32(op) & 1U << i;
    }
    call->form = list ? find_form(op, list) : form_of_files(call, texts);
    okl_steps steps;
    okl__find_steps(op, call->form, &steps);
    call->step = *okl__last_step(&steps);
    call->nest = steps.nest;
    for (int i = 0; i < tensor_count(op); i++) {
        const bool narrowed = okl__has(narrow, i) && call->form->dtypes[i] == OKL_I64;
        call->tensors[i].dtype = narrowed ? OKL_I32 : call->form->dtypes[i];
        if (okl__has(call->from_files, i))
            call->files[i] = convert_file(texts[i], call->files[i], call->tensors[i].dtype);
    }
}
