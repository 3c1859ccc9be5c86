/* The roles and placeholders that shared.j2 declares. */
#include "rows.h"

static const okl_row_slot *row_slot(const okl_step *step, int n) {
    n -= OKL_MAX_OPERANDS;
    return n >= 0 && n < step->row_slot_count ? &step->row_slots[n] : NULL;
}

static bool derives(const okl_step *step, int stage) {
    for (const okl_row_slot *s = step->row_slots; s < step->row_slots + step->row_slot_count; s++)
        if (s->role == OKL_ROW_DERIVED && s->stage == stage) return true;
    return false;
}

bool okl__has_row_role(const okl_job *job, int role, int n) {
    const okl_step *step = job->step;
    const okl_row_slot *s = row_slot(step, n);
    switch ((okl_rows_role)role) {
    case OKL_ROLE_STAGES: return n < step->stage_count;
    case OKL_ROLE_ROWS: return derives(step, n);
    case OKL_ROLE_TOTALS: return s && s->role != OKL_ROW_DERIVED;
    case OKL_ROLE_DERIVED: return s && s->role == OKL_ROW_DERIVED;
    case OKL_ROLE_SINGLES: return s && s->role < OKL_ROW_ARGMIN;
    case OKL_ROLE_PAIRS: return s && s->role >= OKL_ROW_ARGMIN && s->role < OKL_ROW_PAIRED;
    case OKL_ROLE_PICKS: return s && (s->role == OKL_ROW_ARGMIN || s->role == OKL_ROW_ARGMAX);
    case OKL_ROLE_SUMS: return s && s->role == OKL_ROW_ADD && s->dtype >= OKL_F32;
    case OKL_ROLE_SUMMED: return n < job->out_count && okl__has(step->across, n);
    }
    return s && role == OKL_ROLE_SLOTS;
}

/* Whether it is aligned to 8 bytes. */
static bool is_long(const okl_row_slot *slot) {
    return okl_dtype_size(slot->dtype) >= 8 && slot->dtype != OKL_C64;
}

/* rusticl 22.3 loses fields as it copies a struct with padding, so okl_total spells its own out. */
static bool has_gap_after(const okl_step *step, const okl_row_slot *total) {
    const okl_row_slot *next = NULL;
    size_t end = 0;
    bool has_longs = false;
    for (const okl_row_slot *s = step->row_slots; s < step->row_slots + step->row_slot_count; s++) {
        if (s->role == OKL_ROW_DERIVED) continue;
        has_longs |= is_long(s);
        if (s <= total) end = (is_long(s) ? 0 : end) + okl_dtype_size(s->dtype);
        if (s > total && !next) next = s;
    }
    return end % 8 && (next ? is_long(next) : has_longs);
}

static void put_stage(FILE *out, const okl_step *step, int n) {
    const okl_row_slot *slot = row_slot(step, n);
    int stage = 0;
    while (!slot && stage < step->stage_count && !okl__has(step->stages[stage].terms.slots, n))
        stage++;
    fprintf(out, stage < step->stage_count ? "%d" : "OKL_MAP", slot ? slot->stage : stage);
}

bool okl__spell_for_rows(FILE *out, const okl_job *job, char letter, int n) {
    static const char *const folds[] = {"add", "mul", "min", "max", "argmin", "argmax", "product"};
    const okl_row_slot *slot = row_slot(job->step, n);
    if (letter == 'o')
        fputs(job->code->name, out);
    else if (letter == 'g')
        put_stage(out, job->step, n);
    else if (!slot)
        return false;
    else if (letter == 'c' || letter == 'k')
        fputs(letter == 'c' ? okl_dtype_name(slot->dtype) : folds[slot->role], out);
    else if (letter == 'm' || letter == 'p')
        fprintf(out, "%d", letter == 'm' ? n + 1 : job->step->position);
    else if (letter == 'f' && has_gap_after(job->step, slot))
        fprintf(out, " u32 gap%d;", n);
    else
        return letter == 'f';
    return true;
}
