/* How a kernel gets the terms of each factor, and what its matrix units take them as. */
#include "subscripts.h"
#include "tiling.h"

uint64_t okl__factor_address(const okl_problem *p, int side) {
    const okl_factor *f = &p->factors[side];
    const int64_t first = p->job->facts.placed[f->tensor]->offset + f->start;
    return p->job->addresses[f->tensor] + (uint64_t)first * (uint64_t)okl__term_size(p, side);
}

int okl__alignment(const okl_problem *p, int side) {
    const bool deep = okl__is_deep(p, side);
    const uint64_t size = (uint64_t)okl__term_size(p, side);
    uint64_t bits = 16 / size;
    for (int n = side; n < (side ? okl__factor_count(p) : 1); n++) {
        const okl_factor *f = &p->factors[n];
        const int64_t own = f->strides[okl__own_axis(n)];
        if ((deep ? f->depth_stride : own) != 1) return 1;
        bits |= okl__factor_address(p, n) / size | (uint64_t)(deep ? own : f->depth_stride);
        for (int d = OKL_BATCH; d < OKL_PRODUCT_AXES; d++) bits |= (uint64_t)f->strides[d];
    }
    return (int)(bits & -bits);
}

/* The length of the lines of a computed factor along the depth: that of its fastest folded axis. */
static int64_t line_of(const okl_problem *p) {
    const okl_tensor *frame = &p->job->facts.frame;
    for (int d = 0; d < frame->rank; d++)
        if (p->merged[d].axis == OKL_DEPTH_AXIS && p->merged[d].inner == 1 && frame->shape[d] > 1)
            return frame->shape[d];
    return 1;
}

void okl__choose_plain_way(const okl_problem *p, okl_tiling *t, int side, int most) {
    const bool is_computed = p->factors[side].is_computed, deep = okl__is_deep(p, side);
    const int64_t line = deep ? p->depth : okl__extent(p, okl__own_axis(side));
    const int64_t bits = most | (is_computed ? line_of(p) | 16 / okl__term_size(p, side)
                                             : line | okl__alignment(p, side));
    t->ways[side] = is_computed ? OKL_BY_ELEMENTS : OKL_MATRIX;
    t->runs[side] = (int)(bits & -bits);
    t->words[side] = 4;
}

void okl__choose_deep_way(const okl_problem *p, okl_tiling *t, int side) {
    const okl_factor *f = &p->factors[side];
    const int size = okl__term_size(p, side);
    const int widest =
        (int)okl__max(size, t->units[side] ? (int64_t)okl_dtype_size(t->units[side]) : 1);
    okl__choose_plain_way(p, t, side, 16 / size);
    if (f->is_computed && f->has_runs) {
        bool copies = true;
        for (int tries = 0; tries < 2; tries++) { /* both planes are copied, or neither */
            for (int n = side; n < (side ? okl__factor_count(p) : 1); n++) {
                t->words[side] = okl__plan_spans(p, n, t->load_bytes, copies, t->spans);
                copies &= t->words[side] < 0;
            }
        }
        if (copies) t->words[side] = 4;
        t->ways[side] = copies ? OKL_COPIED : OKL_BY_RUNS;
        t->runs[side] = okl__factor_code(p, side)->run;
    } else if (!f->is_computed && (!okl__is_deep(p, side) || t->runs[side] * widest < 16)) {
        t->ways[side] = OKL_GATHERED;
        t->runs[side] = 16 / widest;
        t->words[side] = t->runs[side] * ((size + 3) / 4);
    }
}

static bool is_fp8(okl_dtype dtype) {
    return dtype == OKL_F8E4M3 || dtype == OKL_F8E5M2;
}

static bool is_half(okl_dtype dtype) {
    return dtype == OKL_F16 || dtype == OKL_BF16;
}

bool okl__choose_units(const okl_target *target, const okl_problem *p, bool has_fp8,
                       okl_tiling *t) {
    const okl_dtype a = okl__factor_dtype(p, 0), b = okl__factor_dtype(p, 1);
    const okl_dtype sum = p->job->step->product.dtype;
    const bool bytes = (a == OKL_I8 || a == OKL_U8) && (b == OKL_I8 || b == OKL_U8);
    if (!target->matrix_units) return false;
    if ((bytes && sum == OKL_I32) || (a == b && a == OKL_F64 && sum == a) ||
        /* fp8 units keep fewer bits than matmul promises. */
        (is_fp8(a) && is_fp8(b) && has_fp8 && p->job->step->factors)) {
        t->units[0] = a, t->units[1] = b;
    } else if (sum == OKL_F32 &&
               (is_fp8(a) ? is_fp8(b) || is_half(b) : is_half(a) && (a == b || is_fp8(b)))) {
        t->units[0] = t->units[1] = is_half(a) ? a : is_half(b) ? b : OKL_F16;
    }
    return t->units[0];
}
