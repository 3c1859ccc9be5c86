/* A source is the variant's macros, the maths, the lanes, the op's code and a loop shape, less the
 * functions that nothing calls.
 *
 * In the templates, a line that starts with @ROLE is repeated for each slot in that role, together
 * with any lines after it that start with a bare @. In them $n is the slot's number, $i its place
 * among those repeated, $d its tensor's dtype, $s that dtype's size, and $c its compute type.
 * For reducing ops, $o is the code's name, $k a row slot's fold, $m the slot paired with it, $p the
 * position along the row, and $g the stage that writes a row slot or first reads an operand,
 * OKL_MAP if that is the map. $f declares the gap, if any, after a total in their struct. */
#include "source.h"

#include "prune.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const char *const okl__sources[][3];

typedef struct {
    FILE *out;
    const okl_target *target;
    const okl_job *job;
    uint32_t used; /* the operands that the kernel moves */
} writer;

static const char *find_text(const okl_target *target, const char *name) {
    for (int i = 0; okl__sources[i][0]; i++)
        if (!strcmp(okl__sources[i][0], target->dialect) && !strcmp(okl__sources[i][1], name))
            return okl__sources[i][2];
    return "";
}

static const okl_row_slot *row_slot(const okl_code *code, int n) {
    n -= OKL_MAX_OPERANDS;
    return n >= 0 && n < code->row_slot_count ? &code->row_slots[n] : NULL;
}

static bool is_role(const char *role, const char *name) {
    return !strncmp(role, name, strlen(name));
}

static bool has_row_role(const okl_row_slot *slot, const char *role) {
    if (is_role(role, "singles")) return slot->role < OKL_ROW_ARGMIN;
    if (is_role(role, "pairs")) return slot->role >= OKL_ROW_ARGMIN && slot->role < OKL_ROW_PAIRED;
    if (is_role(role, "picks")) return slot->role == OKL_ROW_ARGMIN || slot->role == OKL_ROW_ARGMAX;
    if (is_role(role, "sums")) return slot->role == OKL_ROW_ADD && slot->dtype >= OKL_F32;
    return is_role(role, "slots") ||
           is_role(role, slot->role == OKL_ROW_DERIVED ? "derived" : "totals");
}

static bool has_role(const writer *w, const char *role, int n) {
    const okl_job *job = w->job;
    const okl_code *code = job->code;
    if (is_role(role, "uniforms")) return n < code->uniform_count;
    if (is_role(role, "stages")) return n < code->stage_count;
    if (is_role(role, "rows")) return n < code->stage_count && code->stages[n].row.run[0];
    if (row_slot(code, n)) return has_row_role(row_slot(code, n), role);
    if (n >= okl__operand_count(job)) return false;
    const uint32_t named = code->map.slots | code->check.slots | okl__folded(code);
    const bool used = okl__has(w->used, n), tensor = n < job->tensor_count;
    const bool source = used && n >= job->out_count;
    const struct {
        const char *name;
        bool holds;
    } roles[] = {
        {"tensors", tensor},
        {"slots", okl__has(named, n) || okl__holds_product(job, n)},
        {"left", okl__holds_product(job, n)},
        {"right", job->code->product.dtype && n == job->code->product.b},
        {"stores", used && !source},
        {"sources", source},
        {"loads", source && tensor},
        {"indices", source && !tensor},
        {"reads", okl__has(job->code->subscripted, n)},
        {"rebased", okl__has(okl__rebased(code), n)},
    };
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++)
        if (is_role(role, roles[i].name)) return roles[i].holds;
    return false;
}

/* Whether it is aligned to 8 bytes. */
static bool is_long(const okl_row_slot *slot) {
    return okl_dtype_size(slot->dtype) >= 8 && slot->dtype != OKL_C64;
}

static void put_stage(const writer *w, int n) {
    const okl_code *code = w->job->code;
    const okl_row_slot *slot = row_slot(code, n);
    int stage = 0;
    while (!slot && stage < code->stage_count && !okl__has(code->stages[stage].terms.slots, n))
        stage++;
    fprintf(w->out, stage < code->stage_count ? "%d" : "OKL_MAP", slot ? slot->stage : stage);
}

/* rusticl 22.3 loses fields as it copies a struct with padding, so okl_total spells its own out. */
static bool has_gap_after(const okl_code *code, const okl_row_slot *total) {
    const okl_row_slot *next = NULL;
    size_t end = 0;
    bool has_longs = false;
    for (const okl_row_slot *s = code->row_slots; s < code->row_slots + code->row_slot_count; s++) {
        if (s->role == OKL_ROW_DERIVED) continue;
        has_longs |= is_long(s);
        if (s <= total) end = (is_long(s) ? 0 : end) + okl_dtype_size(s->dtype);
        if (s > total && !next) next = s;
    }
    return end % 8 && (next ? is_long(next) : has_longs);
}

static void put_for_slot(const writer *w, const char *at, const char *end, int n, int place) {
    static const char *const folds[] = {"add", "mul", "min", "max", "argmin", "argmax", "product"};
    const okl_row_slot *slot = row_slot(w->job->code, n);
    const okl_dtype dtype = n < w->job->tensor_count ? w->job->facts.dtypes[n] : OKL_I64;
    for (; at < end; at++) {
        if (*at == '@' && at[-1] == '\n') continue;
        if (*at != '$') {
            fputc(*at, w->out);
            continue;
        }
        switch (*++at) {
        case 'n': fprintf(w->out, "%d", n); break;
        case 'i': fprintf(w->out, "%d", place); break;
        case 's': fprintf(w->out, "%zu", okl_dtype_size(dtype)); break;
        case 'd': fputs(okl_dtype_name(dtype), w->out); break;
        case 'o': fputs(w->job->code->name, w->out); break;
        case 'k': fputs(slot ? folds[slot->role] : "", w->out); break;
        case 'm': fprintf(w->out, "%d", n + 1); break;
        case 'p': fprintf(w->out, "%d", w->job->code->position); break;
        case 'f':
            if (slot && has_gap_after(w->job->code, slot)) fprintf(w->out, " u32 gap%d;", n);
            break;
        case 'g': put_stage(w, n); break;
        default: fputs(okl_dtype_name(slot ? slot->dtype : okl__slot_type(w->job, n)), w->out);
        }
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
        for (int n = 0, place = 0; n < OKL_MAX_UNIFORMS; n++) {
            if (!has_role(w, role, n)) continue;
            if (place) fputc('\n', w->out);
            put_for_slot(w, body, at, n, place++);
        }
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

static void put_macros(const writer *w, okl_variant variant) {
    const okl_job *job = w->job;
    const okl_code *code = job->code;
    const bool checks = variant.flags & OKL_CHECK;
    const struct {
        const char *name;
        int value;
    } macros[] = {
        {"PTX", w->target->ptx},
        {"GROUP", variant.group},
        {"RESIDENT", variant.resident},
        {"V", variant.vector},
        {"ITEMS", variant.items},
        {"RAGGED", !!(variant.flags & OKL_RAGGED)},
        {"WIDE", !!(variant.flags & OKL_WIDE)},
        {"WHOLE_WARPS", !!(code->flags & OKL_CODE_STEPS)},
        {"SIGNS", !!(code->flags & OKL_CODE_SIGNS)},
        {"CHECK", checks ? code->check_slot : 0},
        {"BY_VALUE", variant.by_value},
        {"OPERANDS", okl__operand_count(job)},
        {"UNIFORMS", code->uniform_count + __builtin_popcount(okl__rebased(code))},
        {"ORIGINS", okl__operand_count(job) + code->uniform_count},
        {"SIZE_0", okl__size(job, 0)},
    };
    for (size_t i = 0; i < sizeof macros / sizeof *macros; i++)
        fprintf(w->out, "#define OKL_%s %d\n", macros[i].name, macros[i].value);
    for (int i = 0; i < variant.macro_count; i++)
        fprintf(w->out, "#define OKL_%s %d\n", variant.macros[i].name, variant.macros[i].value);
    for (int i = 0; i < code->dtype_count; i++) {
        const okl_dtype dtype = job->facts.dtypes[i];
        fprintf(w->out, "#define OKL_DTYPE_%d %d // %s\n", i, dtype, okl_dtype_name(dtype));
    }
}

char *okl__source(const okl_target *target, const okl_job *job, okl_variant variant) {
    const okl_code *code = job->code;
    const bool checks = variant.flags & OKL_CHECK;
    char *text = NULL;
    size_t length = 0;
    const writer w = {open_memstream(&text, &length), target, job,
                      checks ? code->check.slots : code->map.slots | okl__folded(code)};
    if (!w.out) return NULL;
    put_macros(&w, variant);
    put_template(&w, "maths");
    put_template(&w, "lanes");
    fputc('\n', w.out);
    put_code(w.out, code->text);
    fprintf(w.out, "#define okl_part %s_%s\n", code->name, checks ? "check" : "map");
    if (checks) fprintf(w.out, "#define OKL_VERDICT e.s%d\n", code->check_slot);
    if (variant.shares) put_template(&w, variant.shares);
    put_template(&w, variant.loop);
    const bool failed = ferror(w.out);
    if (fclose(w.out) || failed) {
        free(text);
        return NULL;
    }
    if (text) okl__prune(text, length);
    return text;
}
