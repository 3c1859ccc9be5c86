#include "panels.h"

#include <opkiln/maths.h>

enum { SPARE_BYTES = 16 << 10 };

static void convert(okl_scalar from, okl_dtype sum, void *to) {
#define AS(type) (from.dtype == OKL_I64 ? (type)from.as.i : AS_OTHER(type))
#define AS_OTHER(type) (from.dtype == OKL_U64 ? (type)from.as.u : (type)from.as.f[0])
    const double imaginary = from.dtype == OKL_C128 ? from.as.f[1] : 0;
    switch (sum) {
    case OKL_F32: *(f32 *)to = AS(f32); break;
    case OKL_F64: *(f64 *)to = AS(f64); break;
    case OKL_C64: *(c64 *)to = (c64){AS(f32), (f32)imaginary}; break;
    case OKL_C128: *(c128 *)to = (c128){AS(f64), imaginary}; break;
    case OKL_I32:
    case OKL_U32: *(u32 *)to = (u32)from.as.u; break;
    default: *(u64 *)to = from.as.u;
    }
}

static okl_dtype sum_of(const okl_problem *p) {
    return p->job->step->product.dtype;
}

void okl__make_sums(const okl_problem *p, okl_dtype dtype, void *to, const void *from, int length,
                    int64_t step) {
    if (okl__compute_type(dtype) != sum_of(p)) {
        const int64_t bytes = step * (int64_t)okl_dtype_size(dtype);
        for (int64_t i = 0; i < length; i++)
            convert(okl__element_value(dtype, (const char *)from + i * bytes), sum_of(p),
                    (char *)to + i * okl_dtype_size(sum_of(p)));
        return;
    }
    const okl_matrix_kernels *kernels = step == 1 ? okl__matrix_kernels(dtype) : NULL;
    if (kernels)
        kernels->copy(&(okl_lines){to, from, length, 1, length, 0, 0, 0});
    else
        okl__widen(dtype, to, from, (okl_patch){length, 1, step, 0});
}

const void *okl__source_at(const okl_source *source, int64_t x, int64_t z) {
    const int64_t at =
        (source->deep ? x : z) * source->pitch + (source->deep ? z : x) * source->step;
    return source->first +
           at * okl__size(source->p->job, source->p->factors[source->factor].tensor);
}

static void read_matrix(const okl_source *source, int64_t x, int64_t z, const okl_lines *lines) {
    const okl_problem *p = source->p;
    const okl_dtype dtype = okl__factor_dtype(p, source->factor);
    const int64_t size = (int64_t)okl_dtype_size(dtype), sum = (int64_t)okl_dtype_size(sum_of(p));
    const char *from = okl__source_at(source, x, z);
    for (int64_t y = 0; y < lines->count; y++)
        okl__make_sums(p, dtype, (char *)lines->to + y * lines->to_pitch * sum,
                       from + y * source->pitch * size, lines->length, source->step);
}

void okl__take_as_matrix(okl_source *source, int64_t own, int64_t depth) {
    const okl_dtype dtype = okl__factor_dtype(source->p, source->factor);
    source->step = source->deep ? depth : own, source->pitch = source->deep ? own : depth;
    if (source->step == 1 && okl__compute_type(dtype) == sum_of(source->p))
        source->kernels = okl__matrix_kernels(dtype);
}

void okl__open_source(okl_source *source, const okl_problem *p, int factor) {
    const okl_factor *f = &p->factors[factor];
    source->p = p, source->factor = factor, source->deep = okl__is_deep(p, factor);
    source->read = read_matrix, source->kernels = NULL;
    source->block = 0, source->even.jumps = false;
    if (f->is_computed)
        okl__open_computed(source);
    else
        okl__take_as_matrix(source, f->strides[okl__own_axis(factor)], f->depth_stride);
}

void okl__aim_source(okl_source *source) {
    const okl_problem *p = source->p;
    const okl_factor *f = &p->factors[source->factor];
    if (source->even.jumps) okl__aim_even_read(source);
    if (f->is_computed || !p->depth) return;
    const okl_tensor *tensor = p->job->facts.placed[f->tensor];
    int64_t at = tensor->offset + f->start;
    for (int d = 0; d < p->frame.rank; d++) at += source->at[d] * f->strides[d];
    source->first = (const char *)tensor->data + at * okl__size(p->job, f->tensor);
}

/* Reads whole lines, and then deals their pieces out. */
static void read_pieces(const okl_source *source, int64_t x, int64_t z, okl_lines lines) {
    _Alignas(64) char spare[SPARE_BYTES];
    const int words = (int)okl_dtype_size(sum_of(source->p)) / 4;
    const int most = SPARE_BYTES / 4 / words / lines.length;
    for (int64_t y = 0; y < lines.count; y += most) {
        const int count = (int)okl__min(most, lines.count - y);
        source->read(
            source, x, z + y,
            &(okl_lines){spare, NULL, lines.length, count, lines.length, lines.length, 0, 0});
        okl__matrix_kernels(OKL_U32)->copy(
            &(okl_lines){(u32 *)lines.to + y * lines.to_pitch * words, spare, lines.length * words,
                         count, lines.piece * words, lines.to_pitch * words,
                         (int64_t)lines.length * words, lines.piece_pitch * words});
    }
}

void okl__pack(const okl_source *source, int64_t x, int64_t z, okl_lines lines) {
    if (source->kernels) {
        lines.from = okl__source_at(source, x, z);
        lines.from_pitch = source->pitch;
        source->kernels->copy(&lines);
    } else if (lines.piece < lines.length) {
        read_pieces(source, x, z, lines);
    } else {
        source->read(source, x, z, &lines);
    }
}
