/* Plans strided.j2. */
#include "planner.h"

enum { X = 0, Y = 1 };
_Static_assert((int)OKL_STRIDED_AXES > OKL_MAX_RANK, "spread_items may add an axis");

static bool steps_suit_vectors(const okl_job *job, const okl_layout *layout, int vector) {
    for (int i = 0; i < job->tensor_count; i++) {
        const int64_t step = layout->axes[0].strides[i];
        const int most = vector * okl__size(job, i) <= 16;
        if (i < job->out_count ? step != 1 : okl__abs(step) > most) return false;
    }
    return vector > 1;
}

/* Whether an operand's vectors are aligned in every row. */
static bool is_aligned(const okl_job *job, const okl_layout *layout, int operand, int vector) {
    const int64_t step = layout->axes[0].strides[operand];
    if (step == 0) return true;
    for (int d = 1; d < layout->rank; d++)
        if (layout->axes[d].strides[operand] % vector) return false;
    return okl__phase(job, layout, operand, vector) == (step > 0 ? 0 : vector - 1);
}

/* The flags with which rows can go by such vectors, or -1. */
static int flags_for(const okl_job *job, const okl_layout *layout, int vector) {
    if (job->step->condition || !steps_suit_vectors(job, layout, vector)) return -1;
    const int64_t row = layout->axes[0].size;
    bool aligned = row % vector == 0;
    for (int i = 0; i < job->tensor_count; i++) aligned &= is_aligned(job, layout, i, vector);
    /* A ragged row wastes the threads at its ends, so it has to be long. */
    const bool ragged = !aligned && row >= (layout->rank == 1 ? 1 : 16) * (int64_t)vector &&
                        okl__outputs_agree(job, layout, vector);
    return aligned ? 0 : ragged ? OKL_RAGGED : -1;
}

static okl_variant choose(const okl_target *target, const okl_job *job, const okl_layout *layout) {
    int flags = flags_for(job, layout, okl__seeded_variant(target, job, 0).vector);
    if (flags >= 0) return okl__seeded_variant(target, job, flags);
    flags = flags_for(job, layout, okl__vector(job, layout->used));
    return okl__direct_variant(target, job, &okl__map_strided, flags >= 0, flags < 0 ? 0 : flags);
}

/* The elements that the threads of a row are aligned to; 1 if they need not be moved. */
static int64_t row_alignment(const okl_job *job, const okl_layout *layout,
                             const okl_variant *variant) {
    if (job->step->condition || layout->axes[0].strides[0] != 1) return 1;
    const int64_t bytes = layout->axes[0].size * okl__size(job, 0);
    const int64_t wanted = bytes >= 2048 ? 128 : bytes >= 256 ? OKL_SECTOR : 1;
    const int alignment = (int)okl__max(wanted / okl__size(job, 0), variant->vector);
    return is_aligned(job, layout, 0, alignment) ? 1 : alignment;
}

static okl_axis scaled(const okl_axis *axis, int64_t size, int64_t factor, int count) {
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a layout has an axis */
    okl_axis result = {size, {0}, {axis->bounds[X] * factor, axis->bounds[Y] * factor}};
    for (int i = 0; i < count; i++) result.steps[i] = axis->steps[i] * factor;
    return result;
}

/* Takes a thread's items out of one axis, and returns their distance. Sets the end of Y. */
static okl_axis spread_items(const okl_plan *plan, int count, okl_axis *axes, int *rank,
                             int64_t *y_end) {
    const int64_t items = plan->variant.items, group = plan->variant.group;
    const bool whole_warps = axes[0].size >= 32;
    const bool next_rows =
        *rank > 1 && whole_warps && (axes[1].size % items == 0 || axes[1].size >= 16 * items);
    if (*rank == 1 || (!next_rows && axes[0].size >= 4 * group * items)) {
        const okl_axis row = axes[0];
        for (int d = (*rank)++; d > 1; d--) axes[d] = axes[d - 1];
        axes[0].size = group;
        axes[1] = scaled(&row, okl__ceil_div(row.size, group * items), group * items, count);
        return scaled(&row, items, group, count);
    }
    okl_axis *outer = &axes[1];
    for (int d = 2; d < *rank && !next_rows; d++)
        if (axes[d].size > outer->size) outer = &axes[d];
    outer->bounds[Y] = 1;
    *y_end = outer->size;
    /* Short rows coalesce only with their neighbours, so there the items lie far apart. */
    const int64_t each = okl__ceil_div(outer->size, items);
    const okl_axis distance = scaled(outer, items, next_rows ? 1 : each, count);
    *outer = scaled(outer, each, next_rows ? items : 1, count);
    return distance;
}

void okl__plan_strided(const okl_target *target, const okl_job *job, const okl_layout *layout,
                       okl_plan *plan) {
    const okl_variant variant = choose(target, job, layout);
    const int vector = variant.vector, count = layout->count;
    okl__begin_plan(target, job, layout, &variant, plan);

    okl_axis axes[OKL_STRIDED_AXES];
    int rank = layout->rank;
    for (int d = 0; d < rank; d++) {
        axes[d] = (okl_axis){.size = layout->axes[d].size, .bounds = {d == 0}};
        for (int i = 0; i < count; i++) axes[d].steps[i] = layout->axes[d].strides[i];
    }
    const int64_t row = layout->axes[0].size;
    const int64_t alignment = row_alignment(job, layout, &variant);
    axes[0] = scaled(&axes[0], okl__ceil_div(row + alignment - 1, vector), vector, count);
    int64_t y_end = 1, threads = 1;
    const okl_axis distance = spread_items(plan, count, axes, &rank, &y_end);
    for (int d = 0; d < rank; d++) threads *= axes[d].size;
    plan->launch.groups = (uint32_t)okl__ceil_div(threads, plan->launch.group_size);

    okl_strided_args args = {.threads = threads,
                             .rank = rank,
                             .x_end = row,
                             .y_end = y_end,
                             .alignment = alignment - 1,
                             .axes = axes,
                             .axes_count = rank};
    for (int i = 0; i < count; i++) {
        args.lane_steps[i] = layout->axes[0].strides[i];
        okl__reach(layout, i, &args.reach[i][0], &args.reach[i][1]);
        args.item_steps[i] = distance.steps[i];
    }
    for (int k = X; k <= Y; k++) args.item_steps[count + k] = distance.bounds[k];
    okl__pack_strided(plan, &args);
}
