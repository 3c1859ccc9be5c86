/* The roles and placeholders that before.j2 declares. */
#include "scan.h"

static const okl_row_slot *row_slot(const okl_step *step, int n) {
    n -= OKL_MAX_OPERANDS;
    return n >= 0 && n < step->row_slot_count ? &step->row_slots[n] : NULL;
}

static bool is_affine(const okl_row_slot *s) {
    return s->role == OKL_ROW_AFFINE || s->role == OKL_ROW_RESETTING;
}

/* Those of a stage's totals, up to a slot. A product of floats has a word for its exponent. */
static int words_before(const okl_step *step, int stage, const okl_row_slot *end) {
    int words = 0;
    for (const okl_row_slot *s = step->row_slots; s < end; s++) {
        if (s->stage != stage || !okl__is_total(s)) continue;
        words += (int)okl_dtype_size(s->dtype) / 4;
        words += s->role == OKL_ROW_PAIRED && is_affine(s - 1) && s->dtype >= OKL_F32;
    }
    return words;
}

static int stage_words(const okl_step *step, int stage) {
    return words_before(step, stage, step->row_slots + step->row_slot_count);
}

int okl__total_words(const okl_step *step) {
    int most = 1;
    for (int n = 0; n < step->stage_count; n++) most = (int)okl__max(most, stage_words(step, n));
    return most;
}

bool okl__has_scan_role(const okl_job *job, int role, int n) {
    const okl_step *step = job->step;
    const okl_row_slot *s = row_slot(step, n);
    switch ((okl_scan_role)role) {
    case OKL_ROLE_STAGES: return n < step->stage_count;
    case OKL_ROLE_TURNS: return n < step->stage_count && step->stages[n].row.run[0];
    case OKL_ROLE_PLACE: return okl__scan_puts(job) && n == step->position;
    case OKL_ROLE_TOTALS: return s && okl__is_total(s);
    case OKL_ROLE_FOLDS: return s && okl__is_total(s) && s->role != OKL_ROW_PAIRED;
    case OKL_ROLE_SUMS: return s && s->role == OKL_ROW_ADD && s->dtype >= OKL_F32;
    case OKL_ROLE_PICKS: return s && (s->role == OKL_ROW_ARGMIN || s->role == OKL_ROW_ARGMAX);
    case OKL_ROLE_CARRIED: return s && s->role == OKL_ROW_CARRIED;
    }
    return s && role == OKL_ROLE_SLOTS;
}

static const char *fold_name(const okl_row_slot *slot) {
    static const char *const names[] = {
        "add",    "mul",      "min",     "max",
        "argmin", "argmax",   "product", [OKL_ROW_LOG_SUM] = "log_sum",
        "affine", "resetting"};
    return names[slot->role];
}

bool okl__spell_for_scan(FILE *out, const okl_job *job, char letter, int n) {
    const okl_step *step = job->step;
    const okl_row_slot *slot = row_slot(step, n);
    if (letter == 'o')
        fputs(job->code->name, out);
    else if (letter == 'w')
        fprintf(out, "%d", slot ? words_before(step, slot->stage, slot) : stage_words(step, n));
    else if (!slot || letter == 'n')
        return false;
    else if (letter == 'c' || letter == 'k')
        fputs(letter == 'c' ? okl_dtype_name(slot->dtype) : fold_name(slot), out);
    else
        fprintf(out, "%d", letter == 'g' ? slot->stage : letter == 'm' ? n + 1 : step->position);
    return true;
}
