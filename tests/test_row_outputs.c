/* Steps of rows whose outputs differ in shape: one for each element, one for each row, and one that
 * is summed across rows. The frame is [i, j, k, l], and a row is [j, l]. */
#include <opkiln/opkiln.h>

#include "device/context.h"
#include "families/rows/rows.h"
#include "spec.h"
#include "support/tensors.h"

#include <stdlib.h>

enum { PER_ROW = 0x5, PER_COLUMN = 0xA, ALL = 0xF, OUTPUTS = 3 };

typedef struct {
    int64_t shape[4];
    okl_dtype dtype;
    bool by_columns; /* column-major, so that neighbours in memory are in different rows */
} trial;

static const trial trials[] = {
    {{700, 1, 1, 24}, OKL_F32, false},  {{37, 1, 1, 768}, OKL_BF16, false},
    {{9, 1, 1, 1003}, OKL_F32, false},  {{3, 1, 1, 70001}, OKL_F32, false},
    {{40, 1, 1, 9000}, OKL_F64, false}, {{96, 1, 1, 50}, OKL_F32, true},
    {{12, 1, 1, 9001}, OKL_F16, true},  {{5, 3, 7, 20}, OKL_F32, false},
    {{6, 9, 2, 11}, OKL_F64, true},     {{20011, 1, 1, 3}, OKL_F32, false},
    {{1, 1, 1, 300}, OKL_F32, false},   {{50, 1, 1, 1}, OKL_F32, false},
    {{5, 1, 3, 0}, OKL_F32, false},     {{0, 3, 1, 40}, OKL_F32, false},
    {{0, 1, 1, 0}, OKL_F32, false},     {{2, 1, 1, 300000}, OKL_F32, false},
};

/* Whole numbers from -1 to 1, so that sums are exact in any order, on the axes in `axes`. */
static okl_tensor make(const trial *t, uint32_t axes, uint64_t seed) {
    int64_t shape[4];
    for (int d = 0; d < 4; d++) shape[d] = axes >> d & 1 ? t->shape[d] : 1;
    const okl_tensor made = blank(t->dtype, 4, shape);
    for (int64_t i = 0; seed && i < count_of(&made); i++)
        set_value(&made, i, random_in(&seed, -1, 1));
    return t->by_columns && count_of(&made) ? column_major(made) : made;
}

static void run(const trial *t, bool sums, bool general, const okl_tensor *outs,
                const okl_tensor *ins) {
    const okl_op *op = sums ? spec_op_three_ways() : spec_op_two_ways();
    const okl_form *form = op->forms;
    while (form->dtypes[0] != t->dtype) form++;
    okl_step step = form->code->steps[0];
    step.once = 2, step.across = sums ? 4 : 0;
    okl_job job = {form->code, &step, op->out_count, .tensor_count = op->out_count + op->in_count};
    okl__set_dtypes(&job, form->dtypes);
    for (int i = 0; i < job.tensor_count; i++) {
        job.facts.given[i] = i < op->out_count ? &outs[i] : &ins[i - op->out_count];
        EXPECT_OK(okl__place(ctx, &job, i, job.facts.given[i]));
    }
    job.facts.frame = blank(t->dtype, 4, t->shape);
    job.facts.reduced = PER_COLUMN;
    job.facts.row_length = t->shape[1] * t->shape[3];
    form->code->prepare(&job.facts);
    okl_rows rows;
    okl__find_rows(&job, &rows);
    okl_target target = ctx->target;
    EXPECT_OK(!target.dialect         ? okl__cpu_rows(ctx, &job)
              : general && rows.count ? okl__run_general_rows(ctx, &target, &job, &rows)
                                      : okl__device_rows(ctx, &job));
}

static void check(const trial *t, bool sums, bool general) {
    if (!supported(t->dtype)) SKIP("the device has no fp64");
    doing("trial %d%s", (int)(t - trials), sums ? ", with sums across rows" : "");
    const uint32_t axes[OUTPUTS] = {ALL, PER_ROW, PER_COLUMN};
    const okl_tensor x = make(t, ALL, 1), w = make(t, PER_COLUMN, 2), own = make(t, PER_ROW, 3);
    okl_tensor outs[OUTPUTS], wanted[OUTPUTS];
    for (int i = 0; i < OUTPUTS; i++) outs[i] = to_device(wanted[i] = make(t, axes[i], 0));
    run(t, sums, general, outs, (okl_tensor[]){to_device(x), to_device(w), to_device(own)});
    const int64_t *n = t->shape, length = n[1] * n[3];
    real *columns = calloc((size_t)length + 1, sizeof *columns);
#define AT(p) (((row / n[2] * n[1] + (p) / n[3]) * n[2] + row % n[2]) * n[3] + (p) % n[3])
    for (int64_t row = 0; row < n[0] * n[2]; row++) {
        real sum = 0, top = -INFINITY;
        for (int64_t p = 0; p < length; p++) {
            sum += value_at(&x, AT(p)) * value_at(&w, p);
            top = fmaxl(top, value_at(&x, AT(p)));
        }
        const int64_t i = row / n[2];
        set_value(&wanted[1], row, sum + value_at(&own, row) + i);
        for (int64_t p = 0; p < length; p++) {
            set_value(&wanted[0], AT(p), value_at(&x, AT(p)) * value_at(&w, p) - sum);
            columns[p] += value_at(&x, AT(p)) * value_at(&own, row) + top;
        }
    }
    for (int64_t p = 0; p < length; p++) set_value(&wanted[2], p, columns[p]);
    free(columns);
    for (int i = 0; i < OUTPUTS - !sums; i++) EXPECT_SAME(outs[i], wanted[i]);
    release_temps();
}

SWEEP(each_output_gets_its_shape, 2 * COUNT(trials)) {
    check(&trials[item / 2], item % 2, false);
}

SWEEP(general_kernels_take_them_too, 2 * COUNT(trials)) {
    if (!ctx->target.dialect) SKIP("cpu has one loop");
    check(&trials[item / 2], item % 2, true);
}
