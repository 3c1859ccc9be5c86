/* A scatter on the cpu. No result depends on the number of threads. */
#include "cpu.h"

enum { WIDE_ROW = 32, MOST_TABLES = 64, WRITES_PER_CELL = 8, CELLS_PER_WRITE = 3 };

static okl_status write_in_order(const okl_scatter *s) {
    okl_write_fn *const write = okl__writer(s->job->facts.dtypes[0], s->job->step->write);
    okl_hand h;
    okl__open_hand(&h, s);
    for (int64_t n = 0, count; n < s->writes; n += count) {
        count = okl__take_writes(&h, n, s->writes);
        write(h.out, h.places, h.values, (int)count);
    }
    return OKL_OK;
}

okl_status okl__cpu_scatter(okl_context *ctx, const okl_job *job) {
    okl_scatter s;
    okl__find_scatter(job, &s);
    if (s.width >= WIDE_ROW && okl__can_sort(&s)) {
        okl__split_frame(&s);
        return okl__cpu_fold_rows(ctx, &s);
    }
    if (job->step->write != OKL_WRITE_ADD || s.entry_count == 1) return write_in_order(&s);

    const int64_t bytes = s.cells.count * okl__summer(okl__slot_type(job, 0))->size;
    const int64_t room = okl__scatter_budget(&s) / bytes;
    const int64_t worthwhile =
        s.writes / okl__max(OKL_TASK_WRITES, WRITES_PER_CELL * s.cells.count);
    const int64_t tables = okl__min(okl__min(room, worthwhile), MOST_TABLES);
    if (tables > 1) return okl__cpu_sum_in_tables(ctx, &s, tables);
    if (!okl__adds_floats(job)) return write_in_order(&s);
    /* Narrow sums are all kept until the end, for which a table is the smaller. */
    const bool narrow = okl__rounds_sums(job);
    const bool dense = (room > 0 || narrow) && s.cells.count <= CELLS_PER_WRITE * s.writes;
    if (dense || (narrow && s.writes > INT32_MAX)) return okl__cpu_sum_in_tables(ctx, &s, 1);
    return okl__cpu_sum_hashed(ctx, &s);
}
