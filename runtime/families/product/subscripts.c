#include "subscripts.h"

enum {
    MOST_SPAN_RANK = 8,
    BY_ADDRESS = 7,
    STAGED = 1 << 26,
    MOST_STAGE = 2048,
    MOST_COLUMN = 1 << 19 /* bytes; a tile of them fits 32 bits */
};
enum { UNTESTED, TESTED_NEARBY, TESTED };

static okl_known of_axis(const void *asker, int slot) {
    const okl_study *study = asker;
    const okl_tensor *frame = &study->terms.job->facts.frame;
    const int64_t extent =
        slot == OKL_RUN_NUMBER ? frame->shape[frame->rank - 1] / study->run : frame->shape[slot];
    if (study->runs && slot == OKL_RUN_NUMBER)
        return (okl_known){{true, true}, {study->runs}, 1, .high = study->runs - 1};
    if (study->runs) return (okl_known){{true, true}, {0, slot == study->along}, .modulus = 1};
    if (study->along == OKL_AT_ORIGIN) return (okl_known){.modulus = 1};
    return (okl_known){{true, true},
                       {slot == study->along},
                       extent > 1 ? 1 : OKL_MOST_MODULUS,
                       .high = (double)okl__max(extent - 1, 0)};
}

static void start_study(const okl_job *job, int along, int run, int runs, okl_study *study) {
    study->along = along, study->run = run, study->runs = runs;
    study->terms.job = job, study->terms.of_slot = of_axis, study->terms.asker = study;
    study->terms.lanes[0] = OKL_MOST_LENGTH, study->terms.lanes[1] = runs ? OKL_MOST_LENGTH : 1;
    okl__study_terms(&study->terms);
}

void okl__study_factors(const okl_job *job, int along, int run, okl_study *study) {
    start_study(job, along, run, 0, study);
}

const okl_site *okl__largest_read(const okl_job *job, const okl_factor_code *code) {
    const okl_site *const sites = job->step->window->sites, *largest = NULL;
    const okl_tensor *const *tensors = job->facts.placed;
    if (code->read >= 0) return &sites[code->read];
    for (int i = code->first_span; i < code->first_span + code->span_count; i++)
        if (!largest || tensors[sites[i].tensor]->bytes > tensors[largest->tensor]->bytes)
            largest = &sites[i];
    return largest;
}

bool okl__site_step(const okl_study *study, const okl_site *site, int64_t *step) {
    const okl_tensor *t = study->terms.job->facts.placed[site->tensor];
    uint64_t sum = 0;
    for (int d = 0; d < t->rank; d++) {
        const okl_known *known = okl__known(&study->terms, site->axes[d].term);
        if (!known->steady[0]) return false;
        if (t->shape[d] > 1) sum += (uint64_t)known->slope[0] * (uint64_t)t->strides[d];
    }
    *step = (int64_t)sum;
    return true;
}

bool okl__stays_inside(const okl_study *study, const okl_site *site, int d) {
    const okl_known *known = okl__known(&study->terms, site->axes[d].term);
    const int64_t size = study->terms.job->facts.placed[site->tensor]->shape[d];
    return known->low >= 0 && known->high + site->axes[d].most < (double)size &&
           known->high < 0x1p52;
}

static int test_on(const okl_study *study, const okl_site *site, int d) {
    const okl_known *known = okl__known(&study->terms, site->axes[d].term);
    const bool is_nearby = known->low > -0x1p30 && known->high < 0x1p30 &&
                           study->terms.job->facts.placed[site->tensor]->shape[d] < INT32_MAX;
    return okl__stays_inside(study, site, d) ? UNTESTED : is_nearby ? TESTED_NEARBY : TESTED;
}

/* Whether the aligned pieces of `width` bytes that hold a tensor's elements are all its own. */
static bool may_overread(const okl_job *job, int tensor, uint64_t width) {
    const okl_tensor *t = job->facts.placed[tensor];
    const uint64_t size = (uint64_t)okl__size(job, tensor), start = job->addresses[tensor];
    int64_t low = t->offset, high = t->offset;
    for (int d = 0; d < t->rank; d++)
        *(t->strides[d] < 0 ? &low : &high) += (t->shape[d] - 1) * t->strides[d];
    const uint64_t first = start + (uint64_t)low * size, last = start + (uint64_t)high * size;
    return (first & -width) >= start && (last | (width - 1)) < start + t->bytes;
}

static int span_length(const okl_job *job, const okl_site *site) {
    int length = 1;
    for (int d = 0; d < job->facts.placed[site->tensor]->rank; d++) length += site->axes[d].most;
    return length;
}

/* A span is fetched in aligned loads of one width. Its first byte lies `phase` past a multiple of
 * `grain`, and where that is less than the width, the kernel finds out the rest. */
static int span_option(const okl_study *study, const okl_site *site, int load_bytes,
                       bool may_copy) {
    const okl_job *job = study->terms.job;
    const okl_tensor *t = job->facts.placed[site->tensor];
    const uint64_t size = (uint64_t)okl__size(job, site->tensor);
    uint64_t first = job->addresses[site->tensor] + (uint64_t)t->offset * size, bits = 16,
             bytes = 0;
    int tests = 0;
    bool is_empty = false;
    for (int d = 0; d < t->rank && d < MOST_SPAN_RANK; d++) {
        const okl_known *known = okl__known(&study->terms, site->axes[d].term);
        const uint64_t step = t->shape[d] > 1 ? (uint64_t)t->strides[d] * size : 0;
        const int test = test_on(study, site, d);
        tests |= test << (10 + 2 * d);
        first += known->phase * step, bits |= known->modulus * step;
        is_empty |= t->shape[d] == 0;
        if (site->axes[d].most && step == size && test == UNTESTED)
            bytes = size * (uint64_t)(site->axes[d].most + 1);
    }
    if (!bytes && !tests && span_length(job, site) == 1 && load_bytes == 4) bytes = size;
    if (!bytes || is_empty) return tests;
    uint64_t grain = bits & -bits, width = okl__max((int64_t)grain, load_bytes);
    if (grain == 1 && bytes > 16 && width == 4) width = 8; /* words at odd steps meet in banks */
    if (may_copy && bytes == 16 && grain == 16 && first % 16 == 0) return tests | BY_ADDRESS;
    while (width > 4 &&
           (width / 2 >= first % grain + bytes || !may_overread(job, site->tensor, width)))
        width /= 2;
    if (!may_overread(job, site->tensor, width)) return tests;
    grain = (uint64_t)okl__min((int64_t)grain, (int64_t)width);
    return tests | __builtin_ctzll(width) | __builtin_ctzll(grain) << 3 | (int)(first % grain) << 6;
}

/* As okl_fetch_span fills them. */
static int span_words(const okl_job *job, const okl_site *site, int option) {
    const int width = 1 << (option & 7), grain = 1 << (option >> 3 & 7),
              size = okl__size(job, site->tensor);
    const int length = span_length(job, site);
    if (width == 1) return length * ((size + 3) / 4);
    return (int)okl__round_up(width - grain + (option >> 6 & 15) + length * size, width) / 4 +
           (grain < width);
}

int okl__plan_spans(const okl_problem *p, int side, int load_bytes, bool may_copy, int *sites) {
    const okl_factor_code *code = okl__factor_code(p, side);
    okl_study study;
    okl__study_factors(p->job, -1, code->run, &study);
    may_copy &= code->read >= 0 && code->span_count == 1 &&
                okl__size(p->job, p->factors[side].tensor) * code->run == 16;
    int words = 0;
    for (int i = code->first_span; i < code->first_span + code->span_count; i++) {
        const okl_site *site = &p->job->step->window->sites[i];
        sites[i] = span_option(&study, site, load_bytes, may_copy);
        if ((sites[i] & BY_ADDRESS) == BY_ADDRESS) return -1;
        words += span_words(p->job, site, sites[i]);
    }
    return words;
}

/* The one axis of the frame that a factor has, but for the last; -1 if there is no such. */
static int only_axis(const okl_problem *p, int side) {
    const okl_tensor *frame = &p->job->facts.frame;
    int found = -1, count = 0;
    for (int d = 0; d < frame->rank - 1; d++) {
        const bool is_folded = p->merged[d].axis == OKL_DEPTH_AXIS;
        if (frame->shape[d] > 1 && (is_folded || p->merged[d].axis == OKL_ACROSS ||
                                    okl__has(okl__factor_code(p, side)->axes, d)))
            found = d, count++;
    }
    return count == 1 && p->merged[found].axis == OKL_ACROSS ? found : -1;
}

/* In bytes: a span's steps from run to run and from column to column, and how far it reaches. */
static bool measure_span(const okl_study *study, const okl_site *site, int64_t *steps,
                         int64_t *reach) {
    const okl_tensor *t = study->terms.job->facts.placed[site->tensor];
    const int64_t size = okl__size(study->terms.job, site->tensor);
    steps[0] = steps[1] = reach[0] = 0, reach[1] = size;
    for (int d = 0; d < t->rank; d++) {
        const okl_known *known = okl__known(&study->terms, site->axes[d].term);
        const int64_t stride = t->shape[d] > 1 ? t->strides[d] * size : 0;
        if (!known->steady[0] || !known->steady[1] || stride < 0 || known->low < 0 ||
            known->high > 0x1p30)
            return false;
        for (int k = 0; k < 2; k++) steps[k] += known->slope[k] * stride;
        reach[0] += (int64_t)known->low * stride,
            reach[1] += ((int64_t)known->high + site->axes[d].most) * stride;
    }
    return true;
}

bool okl__plan_stage(const okl_problem *p, int side, int *sites, okl_stage_plan *plan) {
    const okl_job *job = p->job;
    const okl_factor_code *code = okl__factor_code(p, side);
    const okl_site *largest = okl__largest_read(job, code);
    const int axis = only_axis(p, side);
    if (!largest || axis < 0 || p->slice_depth || !may_overread(job, largest->tensor, 16))
        return false;
    okl_study study;
    start_study(job, axis, code->run, 32, &study);
    *plan = (okl_stage_plan){largest->tensor, .start = INT64_MAX};
    for (int i = code->first_span; i < code->first_span + code->span_count; i++) {
        const okl_site *site = &job->step->window->sites[i];
        int64_t steps[2], reach[2];
        if (site->tensor != plan->tensor) continue;
        if (sites[i] >> 10 || !(sites[i] & 7) || !measure_span(&study, site, steps, reach))
            return false;
        if (plan->end && (plan->step != steps[0] || plan->column != steps[1])) return false;
        plan->step = steps[0], plan->column = steps[1];
        plan->start = okl__min(plan->start, reach[0]), plan->end = okl__max(plan->end, reach[1]);
        sites[i] |= STAGED;
    }
    const okl_tensor *t = job->facts.placed[plan->tensor];
    const uint64_t origin =
        job->addresses[plan->tensor] + (uint64_t)(t->offset * okl__size(job, plan->tensor));
    const int64_t bytes = plan->end - plan->start,
                  bits = plan->step | plan->column | (int64_t)(origin % 16) | plan->start | 16;
    plan->skews = (int)(16 - (bits & -bits));
    plan->bytes = (int)okl__round_up(okl__min(bytes, MOST_STAGE) + plan->skews, 16);
    plan->end = (int64_t)((job->addresses[plan->tensor] + t->bytes) / 16 * 16 - origin);
    return plan->step > 0 && plan->step <= MOST_STAGE &&
           bytes <= okl__min(plan->step + plan->step / 4, MOST_STAGE) && plan->column >= 0 &&
           plan->column < MOST_COLUMN && p->depth / code->run / 32 * plan->step < MOST_COLUMN;
}
