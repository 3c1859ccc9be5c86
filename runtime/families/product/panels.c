#include "panels.h"

#include <opkiln/maths.h>

#include "kernel/block.h"

static int own_axis(const okl_source *source) {
    return source->factor ? OKL_ACROSS : OKL_DOWN;
}

void okl__open_source(okl_source *source, const okl_problem *p, int factor, const int64_t *at) {
    *source = (okl_source){p, factor, okl__is_deep(p, factor), at, NULL, 0};
    const okl_factor *f = &p->factors[factor];
    const okl_dtype dtype = okl__factor_dtype(p, factor);
    const int64_t own = f->strides[own_axis(source)];
    source->pitch = source->deep ? own : f->depth_stride;
    if ((source->deep ? f->depth_stride : own) == 1 &&
        okl__compute_type(dtype) == p->job->step->product.dtype)
        source->kernels = okl__matrix_kernels(dtype);
}

const void *okl__source_at(const okl_source *source, int64_t x, int64_t z) {
    const okl_problem *p = source->p;
    const okl_factor *f = &p->factors[source->factor];
    const okl_tensor *tensor = p->job->facts.placed[f->tensor];
    int64_t at = tensor->offset + f->start + x * f->strides[own_axis(source)] + z * f->depth_stride;
    for (int d = 0; d < p->frame.rank; d++) at += source->at[d] * f->strides[d];
    return (const char *)tensor->data + at * okl__size(p->job, f->tensor);
}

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

/* A stretch of one line of a strided matrix. */
static void read_strided(const okl_source *source, int64_t x, int64_t z, int length, char *to) {
    const okl_problem *p = source->p;
    const okl_factor *f = &p->factors[source->factor];
    const okl_dtype dtype = okl__factor_dtype(p, source->factor), sum = p->job->step->product.dtype;
    const int64_t step = source->deep ? f->depth_stride : f->strides[own_axis(source)];
    const char *from = okl__source_at(source, x, z);
    if (okl__compute_type(dtype) == sum) {
        okl__widen(dtype, to, from, (okl_patch){length, 1, step, 0});
        return;
    }
    const int64_t bytes = step * okl__size(p->job, f->tensor);
    for (int64_t i = 0; i < length; i++)
        convert(okl__element_value(dtype, from + i * bytes), sum, to + i * okl_dtype_size(sum));
}

void okl__pack(const okl_source *source, int64_t x, int64_t z, okl_lines lines) {
    if (source->kernels) {
        lines.from = okl__source_at(source, x, z);
        lines.from_pitch = source->pitch;
        source->kernels->copy(&lines);
        return;
    }
    const int64_t size = (int64_t)okl_dtype_size(source->p->job->step->product.dtype);
    for (int64_t y = 0; y < lines.count; y++) {
        char *to = (char *)lines.to + y * lines.to_pitch * size;
        for (int64_t i = 0; i < lines.length; i += lines.piece, to += lines.piece_pitch * size)
            read_strided(source, x + (source->deep ? y : i), z + (source->deep ? i : y),
                         (int)okl__min(lines.piece, lines.length - i), to);
    }
}
