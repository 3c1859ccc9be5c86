#include "planner.h"

#include "kernel/sites.h"

enum { UNROLLED_AXES = 4 };

/* Operands that are `still` along a vector take few registers. */
static int lane_limit(const okl_step *step, uint32_t still) {
    const okl_part both = {.slots = step->walked & ~still, .cost = step->map.cost + step->aim.cost};
    return okl__lane_limit(&both);
}

okl_variant okl__scalar_variant(const okl_target *target, const okl_scatter *s,
                                const okl_loop *loop, int rank, int lanes) {
    const int walked = s->general || rank > UNROLLED_AXES ? OKL_MAX_RANK : rank + (rank == 3);
    return (okl_variant){
        .loop = loop,
        .flags = s->wide || s->general ? OKL_WIDE : 0,
        .vector = 1,
        .items = (uint8_t)(target->gpu && !s->general ? okl__min(lanes, lane_limit(s->job->step, 0))
                                                      : 1),
        .group = okl__usual_group(target),
        .options = {[OKL_OPTION_RANK] = walked, [OKL_OPTION_WRITE] = s->job->step->write}};
}

static bool is_aligned(const okl_scatter *s, const okl_layout *layout, int tensor, int vector) {
    for (int d = 0; layout == &s->columns && d < s->entries.rank; d++)
        if (s->entries.axes[d].strides[tensor] % vector) return false;
    return okl__is_aligned(s->job, layout, tensor, vector) &&
           (tensor || s->places.gap % vector == 0);
}

void okl__take_vectors(const okl_scatter *s, const okl_layout *layout, bool may_be_ragged,
                       int items, okl_variant *variant) {
    const okl_job *job = s->job;
    const okl_layout_axis *row = layout->axes;
    int vector = lane_limit(job->step, 0);
    uint32_t still = 0;
    for (int i = 0; i < layout->count; i++) {
        const int64_t step = row->strides[i];
        still |= (uint32_t)(step == 0) << i;
        if (step != 0 && step != 1) return;
        if (step == 0 || i >= job->tensor_count) continue;
        while (vector > 1 && (vector * okl__size(job, i) > 16 || !is_aligned(s, layout, i, vector)))
            vector /= 2;
    }
    while (vector > row->size || (row->size % vector && !(may_be_ragged && layout->rank == 1)))
        vector /= 2;
    if (vector == 1 || s->general) return;
    variant->flags |= row->size % vector ? OKL_RAGGED : 0;
    items = (int)okl__min(items, lane_limit(job->step, still) / vector);
    variant->items = (uint8_t)okl__min(variant->items, items);
    variant->vector = (uint8_t)vector;
    variant->options[OKL_OPTION_STILL] = (int)still;
    okl__tune_sites(job, layout, layout == &s->columns ? &s->entries : NULL, layout->starts,
                    variant);
}

int okl__list_axes(const okl_layout *layout, const okl_variant *variant, int vector,
                   okl_scatter_axis *axes) {
    const int walked = variant->options[OKL_OPTION_RANK];
    const int rank = walked > UNROLLED_AXES ? layout->rank : walked;
    for (int d = 0; d < rank; d++, vector = 1) {
        const bool real = d < layout->rank;
        axes[d].size = real ? okl__ceil_div(layout->axes[d].size, vector) : 1;
        axes[d].by = okl__min(axes[d].size, INT32_MAX);
        for (int i = 0; i < layout->count; i++)
            axes[d].steps[i] = real ? layout->axes[d].strides[i] * vector : 0;
    }
    return rank;
}
