/* A source is the options, the maths, the lanes, the op's code and a loop, less the functions that
 * nothing calls. templates/loop.j2 says what the options, roles and placeholders mean. */
#include "launch.h"

#include "family.h"
#include "loops/common.h"
#include "sites.h"

#include <stdlib.h>
#include <string.h>

extern const char *const okl__sources[][3];

typedef struct {
    FILE *out;
    const okl_target *target;
    const okl_job *job;
    const okl_loop *loop;
} writer;

static const char *find_text(const okl_target *target, const char *name) {
    for (int i = 0; okl__sources[i][0]; i++)
        if (!strcmp(okl__sources[i][0], target->dialect) && !strcmp(okl__sources[i][1], name))
            return okl__sources[i][2];
    return "";
}

static bool has_common_role(const okl_job *job, okl_common_role role, int n) {
    const bool tensor = n < job->tensor_count;
    const bool walked = n < okl__operand_count(job) && okl__has(job->step->walked, n);
    const bool source = walked && n >= job->out_count;
    switch (role) {
    case OKL_ROLE_UNIFORMS: return n < job->code->uniform_count;
    case OKL_ROLE_TENSORS: return tensor;
    case OKL_ROLE_SLOTS: return walked;
    case OKL_ROLE_STORES: return walked && !source;
    case OKL_ROLE_SOURCES: return source;
    case OKL_ROLE_LOADS: return source && tensor;
    case OKL_ROLE_INDICES: return source && !tensor;
    case OKL_ROLE_READS: return tensor && okl__has(job->code->subscripted, n);
    case OKL_ROLE_REBASED: return tensor && okl__has(okl__rebased(job), n);
    }
    return false;
}

static const char *dtype_name(okl_dtype dtype) {
    return (int)dtype == OKL_I32_AS_I64 ? "i32_as_i64" : okl_dtype_name(dtype);
}

static void spell(const writer *w, char letter, int n, int place) {
    const okl_family *family = w->loop->family;
    const okl_dtype dtype = n < w->job->tensor_count ? w->job->facts.dtypes[n] : OKL_I64;
    if (family->spell && family->spell(w->out, w->job, letter, n)) return;
    switch (letter) {
    case 'n': fprintf(w->out, "%d", n); break;
    case 'i': fprintf(w->out, "%d", place); break;
    case 's': fprintf(w->out, "%d", n < w->job->tensor_count ? okl__size(w->job, n) : 8); break;
    case 'd': fputs(dtype_name(dtype), w->out); break;
    case 'c': fputs(okl_dtype_name(okl__slot_type(w->job, n)), w->out); break;
    default: break; /* `make gen` lets no other through */
    }
}

/* Writes the lines from `at` to `end` for each slot in the role whose name lies before them. */
static void put_role(const writer *w, const char *name, const char *at, const char *end) {
    bool (*const has_own)(const okl_job *, int, int) = w->loop->family->has_role;
    const char *const *roles = w->loop->roles;
    int role = 0;
    while (strncmp(roles[role], name, (size_t)(at - name)) || roles[role][at - name]) role++;
    for (int n = 0, place = 0; n < OKL_MAX_UNIFORMS; n++) {
        if (!has_common_role(w->job, role, n) && !(has_own && has_own(w->job, role, n))) continue;
        if (place) fputc('\n', w->out);
        for (const char *c = at; c < end; c++) {
            if (*c == '$')
                spell(w, *++c, n, place);
            else if (*c != '@' || c[-1] != '\n')
                fputc(*c, w->out);
        }
        place++;
    }
}

static void put_template(const writer *w, const char *name) {
    const char *at = strchr(find_text(w->target, name), '\n'); /* past the generator's mark */
    for (const char *role; (role = strstr(at, "\n@"));) {
        fwrite(at, 1, (size_t)(role + 1 - at), w->out);
        role += 2;
        const char *body = role + strspn(role, "abcdefghijklmnopqrstuvwxyz");
        at = strchr(body, '\n');
        while (at[1] == '@' && at[2] == ' ') at = strchr(at + 1, '\n');
        put_role(w, role, body, at);
    }
    fputs(at, w->out);
}

/* The preprocessor left the op's code on one line. */
static void put_code(FILE *out, const char *text) {
    int blocks = 0, brackets = 0;
    for (const char *at = text; *at; at++) {
        const bool opens = *at == '{' && at[1] == ' ', closes = *at == '}' && at[-1] == ' ';
        brackets += (*at == '(') - (*at == ')');
        blocks += opens - closes;
        fputc(*at, out);
        if (!opens && !closes && !(*at == ';' && brackets == 0)) continue;
        if (at[1] == ' ') at++;
        fprintf(out, "\n%*s", 4 * (blocks - (at[1] == '}')), "");
    }
}

static void put_options(const writer *w, okl_variant variant) {
    const okl_job *job = w->job;
    const okl_code *code = job->code;
    const int common[OKL_COMMON_OPTIONS] = {
        [OKL_OPTION_PTX] = w->target->ptx,
        [OKL_OPTION_WARP] = w->target->warp,
        [OKL_OPTION_GROUP] = variant.group,
        [OKL_OPTION_RESIDENT] = variant.resident,
        [OKL_OPTION_V] = variant.vector,
        [OKL_OPTION_ITEMS] = variant.items,
        [OKL_OPTION_RAGGED] = !!(variant.flags & OKL_RAGGED),
        [OKL_OPTION_WIDE] = !!(variant.flags & OKL_WIDE),
        [OKL_OPTION_WHOLE_WARPS] = !!(code->flags & OKL_CODE_RECURS),
        [OKL_OPTION_SIGNS] = !!(code->flags & OKL_CODE_SIGNS),
        [OKL_OPTION_BY_VALUE] = variant.by_value,
        [OKL_OPTION_OPERANDS] = okl__operand_count(job),
        [OKL_OPTION_UNIFORMS] = code->uniform_count + __builtin_popcount(okl__rebased(job)),
        [OKL_OPTION_ORIGINS] = okl__operand_count(job) + code->uniform_count,
        [OKL_OPTION_SIZE_0] = okl__size(job, 0),
        [OKL_OPTION_SITES] = okl__window_of(job)->site_count,
    };
    for (int i = 0; w->loop->options[i]; i++)
        fprintf(w->out, "#define OKL_%s %d\n", w->loop->options[i],
                i < OKL_COMMON_OPTIONS ? common[i] : variant.options[i - OKL_COMMON_OPTIONS]);
    for (int i = 0; i < code->dtype_count; i++) {
        const okl_dtype dtype = job->facts.dtypes[i];
        fprintf(w->out, "#define OKL_DTYPE_%d %d // %s\n", i, dtype, dtype_name(dtype));
    }
}

static void put_sites(const writer *w, const okl_variant *variant) {
    fputs("\n#define OKL_SITE_OPTION(n) (", w->out);
    for (int i = 0; i < OKL_TUNED_SITES; i++)
        if (variant->sites[i]) fprintf(w->out, "n == %d ? %d : ", i, variant->sites[i]);
    fputs("0)", w->out);
    put_template(w, "sites");
}

char *okl__source(const void *request) {
    const okl_request *r = request;
    const okl_code *code = r->job->code;
    char *text = NULL;
    size_t length = 0;
    const writer w = {open_memstream(&text, &length), r->target, r->job, r->variant->loop};
    if (!w.out) return NULL;
    put_options(&w, *r->variant);
    put_template(&w, "maths");
    put_template(&w, "lanes");
    if (r->target->stamps) put_template(&w, "stamps");
    if (okl__window_of(r->job)->site_count) put_sites(&w, r->variant);
    if (w.loop->before) put_template(&w, w.loop->before);
    fputc('\n', w.out);
    put_code(w.out, code->text);
    if (w.job->step->factors) put_code(w.out, w.job->step->factors->text);
    if (w.job->step->attention) put_code(w.out, w.job->step->attention->text);
    fprintf(w.out, "#define okl_part %s_%s\n", code->name,
            w.job->step->condition ? "check" : "map");
    if (w.job->step->aim.run[0]) fprintf(w.out, "#define okl_aim %s_aim\n", code->name);
    if (w.loop->shared) put_template(&w, w.loop->shared);
    put_template(&w, w.loop->name);
    const bool failed = ferror(w.out);
    if (fclose(w.out) || failed) {
        free(text);
        return NULL;
    }
    if (text) okl__prune(text, length);
    return text;
}
