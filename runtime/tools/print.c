/* okl_print: which elements are shown, and NumPy's layout of them. */
#include "base/float_mode.h"
#include "base/integers.h"
#include "floats.h"
#include "kernel/block.h"
#include "pieces.h"

#include <errno.h>
#include <inttypes.h>
#include <opkiln/io.h>
#include <stdlib.h>
#include <string.h>

/* NumPy's defaults. It has no MAX_SHOWN, which one item at each edge keeps to at any rank. */
enum { THRESHOLD = 1000, EDGE_ITEMS = 3, LINE_WIDTH = 75, MAX_SHOWN = 1 << OKL_MAX_RANK };

typedef struct {
    const okl_tensor *t;
    int64_t shown[OKL_MAX_RANK], count; /* along each axis, and in all */
    char *elements;                     /* those that are shown, in order */
    double *reals, *imaginaries;        /* of floats */
    okl_float_style real_style, imaginary_style;
    int width; /* of an integer or a bool */
    int64_t next;
    okl_text line;
    FILE *stream;
    int error; /* of the first write that failed */
} printer;

static void choose_shown(printer *p, int64_t all) {
    int64_t most = all > THRESHOLD ? 2 * EDGE_ITEMS : THRESHOLD;
    do {
        p->count = 1;
        for (int d = 0; d < p->t->rank; d++)
            p->count *= p->shown[d] = okl__min(p->t->shape[d], most);
        most -= 2;
    } while (p->count > MAX_SHOWN);
}

static int64_t offset_of(const printer *p, int64_t n) {
    int64_t offset = p->t->offset;
    for (int d = p->t->rank - 1; d >= 0; n /= p->shown[d--]) {
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an empty tensor is not fetched */
        const int64_t i = n % p->shown[d], hidden = p->t->shape[d] - p->shown[d];
        offset += (i < p->shown[d] / 2 ? i : i + hidden) * p->t->strides[d];
    }
    return offset;
}

static okl_status read_run(const okl_tensor *t, char *to, int64_t first, int64_t count) {
    const size_t size = okl_dtype_size(t->dtype), at = (size_t)first * size;
    if (okl__on_device(t))
        return t->context->backend->download(t->context, to, t->data, at, (size_t)count * size);
    memcpy(to, (const char *)t->data + at, (size_t)count * size);
    return OKL_OK;
}

/* It takes no kernel, so nothing is compiled. `spare` has room for as many elements as are shown.
 */
static okl_status fetch(const printer *p, const okl_extent *extent, char *spare) {
    const int64_t size = (int64_t)okl_dtype_size(p->t->dtype),
                  span = extent->high - extent->low + 1;
    okl_tensor from = *p->t;
    int64_t base = 0;
    if (span <= p->count) { /* as a small view that is transposed or broadcast is */
        OKL_TRY(read_run(p->t, spare, extent->low, span));
        from = okl_host(spare, from.dtype, 1, &span);
        base = extent->low;
    }
    for (int64_t n = 0, run; n < p->count; n += run) {
        const int64_t first = offset_of(p, n);
        for (run = 1; n + run < p->count && offset_of(p, n + run) == first + run;) run++;
        OKL_TRY(read_run(&from, p->elements + n * size, first - base, run));
    }
    return OKL_OK;
}

static okl_scalar value_at(const printer *p, int64_t n) {
    return okl__element_value(p->t->dtype, p->elements + (size_t)n * okl_dtype_size(p->t->dtype));
}

static void say_element(okl_text *to, const printer *p, int64_t n) {
    const okl_dtype dtype = p->t->dtype;
    const double *im = dtype >= OKL_C64 ? &p->imaginaries[n] : NULL;
    if (dtype == OKL_BOOL) {
        okl__say(to, "%*s", p->t->rank ? 5 : 0, value_at(p, n).as.i ? "True" : "False");
    } else if (dtype == OKL_U64) {
        okl__say(to, "%*" PRIu64, p->width, value_at(p, n).as.u);
    } else if (dtype < OKL_U64) {
        okl__say(to, "%*" PRId64, p->width, value_at(p, n).as.i);
    } else if (p->t->rank == 0) {
        okl__say_alone(to, p->real_style.dtype, p->reals[n], im);
    } else {
        okl__say_element(to, &p->real_style, p->reals[n]);
        if (im) okl__say_element(to, &p->imaginary_style, *im);
    }
}

static void measure_integers(printer *p) {
    for (int64_t n = 0; n < p->count; n++) {
        okl_text word = {0};
        say_element(&word, p, n);
        p->width = (int)word.length;
    }
}

/* The floats that NumPy lacks are shown as the f32 that they equal. */
static void measure_floats(printer *p) {
    const okl_dtype dtype = p->t->dtype;
    const okl_dtype as = dtype == OKL_F64 || dtype == OKL_C128 ? OKL_F64
                         : dtype == OKL_F16                    ? OKL_F16
                                                               : OKL_F32;
    for (int64_t n = 0; n < p->count; n++) {
        const okl_scalar value = value_at(p, n);
        p->reals[n] = value.as.f[0];
        p->imaginaries[n] = value.as.f[1];
    }
    p->real_style = okl__float_style(as, false, p->reals, p->count);
    if (dtype >= OKL_C64) p->imaginary_style = okl__float_style(as, true, p->imaginaries, p->count);
}

static void end_line(printer *p, int newlines, int indent) {
    okl_text *line = &p->line;
    while (line->length && line->text[line->length - 1] == ' ') line->length--;
    while (newlines--) okl__say(line, "\n");
    if (!p->error && fwrite(line->text, 1, line->length, p->stream) < line->length)
        p->error = errno ? errno : EIO;
    line->length = 0;
    okl__say(line, "%*s", indent, "");
}

static void put_axis(printer *p, int axis) {
    const int rank = p->t->rank;
    const int64_t shown = p->shown[axis], gap = shown < p->t->shape[axis] ? shown / 2 : -1;
    okl__say(&p->line, "[");
    for (int64_t i = 0; i < shown + (gap >= 0); i++) {
        if (axis < rank - 1) {
            if (i) end_line(p, rank - 1 - axis, axis + 1);
            if (i == gap)
                okl__say(&p->line, "...");
            else
                put_axis(p, axis + 1);
            continue;
        }
        okl_text word = {3, "..."};
        if (i != gap) {
            word.length = 0;
            say_element(&word, p, p->next++);
        }
        if (i) okl__say(&p->line, " ");
        if (i && (int)(p->line.length + word.length) > LINE_WIDTH - rank) end_line(p, 1, rank);
        okl__say(&p->line, "%s", word.text);
    }
    okl__say(&p->line, "]");
}

static okl_status put(printer *p) {
    if (p->t->dtype > OKL_U64)
        measure_floats(p);
    else
        measure_integers(p);
    flockfile(p->stream);
    errno = 0;
    if (p->count == 0)
        okl__say(&p->line, "[]");
    else if (p->t->rank == 0)
        say_element(&p->line, p, 0);
    else
        put_axis(p, 0);
    end_line(p, 1, 0);
    if (!p->error && fflush(p->stream) != 0) p->error = errno ? errno : EIO;
    funlockfile(p->stream);
    if (!p->error) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_ARGUMENT, "the stream cannot be written: %s", strerror(p->error));
}

static okl_status print(FILE *stream, const okl_tensor *t) {
    if (!stream) return OKL_FAIL(OKL_ERROR_ARGUMENT, "the stream is NULL");
    okl_extent extent;
    OKL_TRY(okl__check_readable(t, &extent));
    printer p = {.t = t, .stream = stream};
    choose_shown(&p, extent.count);
    double *memory = calloc((size_t)p.count + 1, 2 * sizeof(double) + okl_dtype_size(t->dtype));
    if (!memory) return OKL_FAIL(OKL_ERROR_MEMORY, "out of host memory");
    p.reals = memory;
    p.imaginaries = p.reals + p.count;
    p.elements = (char *)(p.imaginaries + p.count);
    okl_status status = p.count ? fetch(&p, &extent, (char *)memory) : OKL_OK;
    if (status == OKL_OK) status = put(&p);
    free(memory);
    return status;
}

okl_status okl_print(FILE *stream, okl_tensor t) {
    okl_float_mode mode;
    okl__enter_default_mode(&mode);
    const okl_status status = print(stream, &t);
    okl__leave_default_mode(&mode);
    return status == OKL_OK ? OKL_OK : OKL_FAIL(status, "okl_print: %s", okl_last_error());
}
