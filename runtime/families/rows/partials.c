/* The outputs that are summed across rows. A loop leaves a few lines of partial sums for each, and
 * a job of this same family adds those up. */
#include "rows.h"

#include "base/error.h"
#include "device/context.h"

static int64_t size_of_sum(const okl_job *job, int output) {
    return (int64_t)okl_dtype_size(okl__slot_type(job, output));
}

okl_status okl__make_partials(okl_context *ctx, const okl_job *job, const okl_rows *rows,
                              int64_t before, okl_partials *partials) {
    int64_t bytes = before;
    for (int i = 0; job->step->across >> i; i++) {
        if (!okl__has(job->step->across, i)) continue;
        partials->starts[i] = okl__round_up(bytes, 64);
        bytes = partials->starts[i] + partials->lines * rows->length * size_of_sum(job, i);
    }
    partials->memory = (okl_tensor)OKL_EMPTY;
    return bytes ? okl_alloc(ctx, &partials->memory, OKL_U8, 1, &bytes) : OKL_OK;
}

static void begin_sum(const okl_job *job, int output, okl_job *sum) {
    const okl_dtype type = okl__slot_type(job, output);
    *sum = (okl_job){.facts = {.dtypes = {job->facts.dtypes[output], type}}};
    okl__take_own_op(sum, &okl__rows__total_op, type);
}

bool okl__adds_partials(const okl_job *job) {
    const okl_op *op = &okl__rows__total_op;
    for (int i = 0; i < op->form_count; i++)
        if (op->forms[i].code == job->code) return true;
    return false;
}

static void add_axis(okl_tensor *t, int64_t size, int64_t stride) {
    t->shape[t->rank] = size;
    t->strides[t->rank++] = stride;
}

static okl_status sum_output(okl_context *ctx, const okl_job *job, const okl_rows *rows,
                             const okl_partials *partials, int output) {
    okl_job sum;
    begin_sum(job, output, &sum);
    okl_tensor out = *job->facts.placed[output], in = partials->memory;
    out.offset = rows->kept.starts[output];
    in.dtype = sum.facts.dtypes[1];
    in.offset = partials->starts[output] / size_of_sum(job, output);
    out.rank = in.rank = 0;
    int64_t step = partials->position_step;
    for (int d = 0; d < rows->reduced.rank; step *= rows->reduced.axes[d++].size) {
        add_axis(&out, rows->reduced.axes[d].size, rows->reduced.axes[d].strides[output]);
        add_axis(&in, rows->reduced.axes[d].size, step);
    }
    if (partials->lines != 1) { /* then the frame has a kept axis, so there is room for one here */
        sum.facts.reduced = 1U << in.rank;
        add_axis(&out, 1, 0);
        add_axis(&in, partials->lines, partials->line_step);
    }
    sum.facts.frame = in;
    sum.facts.row_length = partials->lines;
    sum.facts.placed[0] = &out;
    sum.addresses[0] = job->addresses[output];
    sum.facts.placed[1] = &in; /* its address is as aligned as 0 */
    return ctx->target.dialect ? okl__device_rows(ctx, &sum) : okl__cpu_rows(ctx, &sum);
}

okl_status okl__sum_partials(okl_context *ctx, const okl_job *job, const okl_rows *rows,
                             const okl_partials *partials) {
    for (int i = 0; rows->length && job->step->across >> i; i++)
        if (okl__has(job->step->across, i)) OKL_TRY(sum_output(ctx, job, rows, partials, i));
    return OKL_OK;
}

okl_status okl__list_partial_sums(okl_context *ctx, const okl_job *job) {
    for (int i = 0; job->step->across >> i; i++) {
        if (!okl__has(job->step->across, i)) continue;
        okl_job sum;
        begin_sum(job, i, &sum);
        sum.facts.placed[0] = sum.facts.placed[1] = job->facts.placed[i];
        OKL_TRY(okl__list_general_rows(ctx, &sum));
    }
    return OKL_OK;
}
