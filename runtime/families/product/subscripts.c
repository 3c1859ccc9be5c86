#include "subscripts.h"

#include "knob.h"

enum { MOST_SPAN_RANK = 8, BY_ADDRESS = 7 };
enum { UNTESTED, TESTED_NEARBY, TESTED };

static okl_known of_axis(const void *asker, int slot) {
    const okl_study *study = asker;
    const okl_tensor *frame = &study->terms.job->facts.frame;
    const int64_t extent =
        slot == OKL_RUN_NUMBER ? frame->shape[frame->rank - 1] / study->run : frame->shape[slot];
    if (study->along == OKL_AT_ORIGIN) return (okl_known){.modulus = 1};
    return (okl_known){
        {true, true}, {slot == study->along}, extent > 1 ? 1 : OKL_MOST_MODULUS,
        .high = (double)okl__max(extent - 1, 0)};
}

void okl__study_factors(const okl_job *job, int along, int run, okl_study *study) {
    study->along = along, study->run = run;
    study->terms.job = job, study->terms.of_slot = of_axis, study->terms.asker = study;
    study->terms.lanes[0] = OKL_MOST_LENGTH, study->terms.lanes[1] = 1;
    okl__study_terms(&study->terms);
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

/* A span is fetched in aligned loads of one width. Its first byte lies `phase` past a multiple of
 * `grain`, and where that is less than the width, the kernel finds out the rest. */
static int span_option(const okl_study *study, const okl_site *site, bool may_copy) {
    const okl_job *job = study->terms.job;
    const okl_tensor *t = job->facts.placed[site->tensor];
    const uint64_t size = (uint64_t)okl__size(job, site->tensor);
    uint64_t first = job->addresses[site->tensor] + (uint64_t)t->offset * size, bits = 16, bytes = 0;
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
    if (!bytes || is_empty) return tests;
    uint64_t grain = bits & -bits, width = okl__max((int64_t)grain, KNOB("W", 8));
    if (may_copy && bytes == 16 && grain == 16 && first % 16 == 0) return tests | BY_ADDRESS;
    while (width > 4 && (width / 2 >= first % grain + bytes || !may_overread(job, site->tensor, width)))
        width /= 2;
    if (!may_overread(job, site->tensor, width)) return tests;
    grain = (uint64_t)okl__min((int64_t)grain, (int64_t)width);
    return tests | __builtin_ctzll(width) | __builtin_ctzll(grain) << 3 | (int)(first % grain) << 6;
}

bool okl__plan_spans(const okl_problem *p, int side, bool may_copy, int *sites) {
    const okl_factor_code *code = okl__factor_code(p, side);
    okl_study study;
    okl__study_factors(p->job, -1, code->run, &study);
    may_copy &= code->read >= 0 && code->span_count == 1 &&
                okl__size(p->job, p->factors[side].tensor) * code->run == 16;
    for (int i = code->first_span; i < code->first_span + code->span_count; i++)
        sites[i] = span_option(&study, &p->job->step->window->sites[i], may_copy);
    return may_copy && (sites[code->first_span] & BY_ADDRESS) == BY_ADDRESS;
}
