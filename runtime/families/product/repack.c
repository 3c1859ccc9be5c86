/* Finds the factors of a product by indices that lie so badly that a copy pays. */
#include "subscripts.h"
#include "tiling.h"

static const double LEAST_WORK = 0x1p27, LEAST_REUSE = 256; /* products, in all and an element */

static bool lies_badly(const okl_target *target, const okl_problem *p, int side) {
    okl_tiling t = {.loop = OKL_MMA};
    const bool has_units = okl__choose_units(target, p, true, &t) && okl__term_size(p, side) <= 2;
    const bool is_deep = okl__is_deep(p, side);
    if (!p->factors[side].is_computed)
        return has_units && (okl__alignment(p, side > 0) * okl__term_size(p, side) < 16 ||
                             (okl__term_size(p, side) == 1 && !is_deep));
    okl_study study;
    int64_t step = 0;
    okl__study_factors(p->job, p->job->facts.frame.rank - 1, 1, &study);
    okl__site_step(&study, okl__largest_read(p->job, okl__factor_code(p, side)), &step);
    const int run = okl__factor_code(p, side)->run;
    const bool could_run =
        run && p->job->facts.frame.shape[p->job->facts.frame.rank - 1] % run == 0;
    return could_run && step != 1;
}

/* Less is faster. Folded axes come first, in the generator's order, and then the others as the
 * output has them. */
static double rank_of(const okl_job *job, uint32_t axes) {
    const okl_factors *code = job->step->factors;
    const uint32_t kept = axes & ((1U << (code->rank - code->depth_rank)) - 1);
    if (!kept) return axes ? -(double)(32 - __builtin_clz(axes)) : 1e300;
    return (double)okl__abs(job->facts.placed[0]->strides[31 - __builtin_clz(kept)]);
}

/* False if it has those strides already. Lines that cannot join the next are padded to 16 bytes. */
static bool order_axes(const okl_job *job, const okl_site *site, okl_tensor *wanted) {
    const okl_tensor *t = job->facts.placed[site->tensor];
    const int64_t size = okl__size(job, site->tensor);
    const bool pads = job->step->factors->depth_rank == 1;
    bool differs = false;
    uint32_t left = (1U << t->rank) - 1;
    for (int64_t stride = 1; left;) {
        int next = 31 - __builtin_clz(left);
        for (int d = next; d--;)
            if (okl__has(left, d) &&
                rank_of(job, site->axes[d].slots) < rank_of(job, site->axes[next].slots))
                next = d;
        left &= ~(1U << next);
        wanted->strides[next] = stride;
        differs |= t->shape[next] > 1 && t->strides[next] != stride;
        if (t->shape[next] > 1)
            stride = stride == 1 && pads ? okl__round_up(t->shape[next], okl__max(16 / size, 1))
                                         : stride * t->shape[next];
    }
    return differs || (job->addresses[site->tensor] + (uint64_t)(t->offset * size)) % 16;
}

uint32_t okl__product_repacks(const okl_target *target, const okl_job *job, okl_tensor *wanted) {
    const okl_tensor *frame = &job->facts.frame;
    double work = 1;
    for (int d = 0; d < frame->rank; d++) work *= (double)frame->shape[d];
    if (!job->step->factors || !target->gpu || work < LEAST_WORK) return 0;
    okl_problem p;
    okl__pose_problem(job, false, &p);
    for (int side = 0; side < okl__factor_count(&p); side++) {
        const okl_factor_code *code = okl__factor_code(&p, side);
        const okl_site *site = okl__largest_read(job, code);
        if (code->read < 0) continue;
        const okl_tensor *t = job->facts.placed[site->tensor];
        double count = 1;
        for (int d = 0; d < t->rank; d++) count *= (double)t->shape[d];
        if (!count || count * LEAST_REUSE > work || !lies_badly(target, &p, side) ||
            !order_axes(job, site, wanted))
            continue;
        uint32_t views = 0;
        for (int n = 0, i = job->step->product.a; n < okl__factor_count(&p); n++, i++)
            views |= (uint32_t)(job->step->factors->each[n].read >= 0 && job->facts.placed[i] == t)
                     << i;
        return views;
    }
    return 0;
}
