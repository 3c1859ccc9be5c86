#include "planner.h"

enum { TILED_FROM = 4096 }; /* elements */

bool okl__outputs_agree(const okl_job *job, const okl_layout *layout, int vector) {
    for (int i = 1; i < job->out_count; i++) {
        if (okl__phase(job, layout, i, vector) != okl__phase(job, layout, 0, vector)) return false;
        for (int d = 0; d < layout->rank; d++)
            if (layout->axes[d].strides[i] != layout->axes[d].strides[0]) return false;
    }
    return true;
}

int okl__axis_to_split(const okl_job *job, const okl_layout *layout) {
    for (int i = 0; i < layout->count; i++) {
        int widest = 0;
        int64_t span = 0, widest_span = 0;
        for (int d = 0; d < layout->rank; d++) {
            const int64_t far = (layout->axes[d].size - 1) * okl__abs(layout->axes[d].strides[i]);
            if (far > widest_span) widest_span = far, widest = d;
            span += far;
        }
        if (span * okl__size(job, i) > OKL_MOST_IN_32_BITS) return widest;
    }
    return -1;
}

/* Whether some input would be read in pieces too short to fill the memory's bursts, or the rows
 * are too short and odd for vectors, with elements too narrow to do without. */
static bool wants_tiles(const okl_job *job, const okl_layout *layout, const okl_variant *strided) {
    if (layout->rank == 1 || okl__layout_count(layout) < TILED_FROM) return false;
    const int64_t row = layout->axes[0].size;
    for (int i = job->out_count; i < job->tensor_count; i++) {
        const int fastest = okl__fastest_axis(layout, i);
        int moving = 0;
        for (int d = 0; d < layout->rank; d++) moving += layout->axes[d].strides[i] != 0;
        if (moving < 2) continue;
        if (fastest != 0 && layout->axes[0].strides[i] != 0) return true;
        if (row * okl__size(job, i) < 512 && okl__abs(layout->axes[1].strides[i]) > 2 * row)
            return true;
    }
    return strided->vector == 1 && okl__size(job, 0) < 4;
}

void okl__plan_map(const okl_target *target, const okl_job *job, const okl_layout *layout,
                   okl_plan *plan) {
    if (okl__is_dense(job, layout)) {
        okl__plan_dense(target, job, layout, plan);
        return;
    }
    okl__plan_strided(target, job, layout, plan);
    if (!job->step->condition && wants_tiles(job, layout, &plan->variant))
        okl__plan_tiled(target, job, layout, plan);
}
