#include "products.h"

#include "device/context.h"

#include <pthread.h>
#include <string.h>

okl_tensor laid_out(okl_dtype dtype, matrix_layout layout, int rank, const int64_t *shape) {
    const bool turned = layout == BY_COLUMNS || layout == PADDED_COLUMNS;
    const int fast = rank - 1 - turned, slow = rank - 2 + turned;
    int64_t strides[OKL_MAX_RANK];
    strides[fast] = layout == SCATTERED ? -2 : 1;
    strides[slow] = layout == SCATTERED     ? 2 * shape[fast] + 1
                    : layout >= PADDED_ROWS ? (shape[fast] / 16 + 1) * 16
                                            : shape[fast];
    int64_t count = strides[slow] * (shape[slow] + (layout >= PADDED_ROWS));
    for (int axis = rank - 3; axis >= 0; count *= shape[axis--]) strides[axis] = count;
    const okl_tensor memory = blank(dtype, OKL_SHAPE(count));
    memset(memory.data, 0xFF, memory.bytes);
    const int64_t offset = layout == SCATTERED && shape[fast] ? 2 * shape[fast] - 1 : 0;
    return okl_strided(memory, rank, shape, strides, offset);
}

okl_tensor copy_laid_out(okl_tensor t, matrix_layout layout) {
    if (t.rank < 2) return t;
    const okl_tensor copy = laid_out(t.dtype, layout, t.rank, t.shape);
    for (int64_t i = 0, count = count_of(&t); i < count; i++)
        memcpy(element(&copy, i), element(&t, i), size_of(t.dtype));
    return copy;
}

okl_tensor with_random_values(okl_tensor t, uint64_t seed) {
    for (int64_t i = 0, count = count_of(&t); i < count; i++) {
        const uint64_t bits = random_bits(&seed), more = random_bits(&seed);
        if (among(t.dtype, INTS))
            memcpy(element(&t, i), &bits, size_of(t.dtype));
        else
            store(t.dtype, element(&t, i), (number){bits * 0x1p-63L - 1, more * 0x1p-63L - 1});
    }
    return t;
}

okl_tensor with_whole_values(okl_tensor t, uint64_t seed) {
    const int least = among(t.dtype, SINTS | FLOATS | COMPLEXES) ? -3 : 0;
    for (int64_t i = 0, count = count_of(&t); i < count; i++) {
        const real re = random_in(&seed, least, 3), im = random_in(&seed, least, 3);
        store(t.dtype, element(&t, i), (number){re, among(t.dtype, COMPLEXES) ? im : 0});
    }
    return t;
}

okl_context *in_guise(guise as) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static okl_context *contexts[GUISES];
    if (as == AS_IT_IS || !ctx->target.dialect) return ctx;
    pthread_mutex_lock(&lock);
    if (!contexts[as] && EXPECT_OK(okl_open(&contexts[as], device))) {
        contexts[as]->target.gpu = true;
        contexts[as]->target.units = 4;
        contexts[as]->target.tensor_maps &= as != OLDER_GPU;
    }
    pthread_mutex_unlock(&lock);
    return contexts[as];
}

bool call_on(okl_context *on, const okl_op *op, const okl_tensor *tensors,
             const okl_scalar *scalars) {
    okl_tensor copies[OKL_MAX_TENSORS] = {0};
    const int outs = op->out_count, count = outs + op->in_count;
    bool ok = on;
    for (int i = 0; ok && i < count; i++)
        if (i && tensors[i].data == tensors[0].data)
            copies[i] = copies[0];
        else
            ok = EXPECT_OK(upload_exactly(on, &tensors[i], &copies[i]));
    ok = ok && EXPECT_OK(okl_call(on, op, copies, outs, copies + outs, op->in_count, scalars,
                                  op->scalar_count, 0));
    for (int i = 0; ok && i < outs; i++)
        ok = EXPECT_OK(
            on->backend->download(on, tensors[i].data, copies[i].data, 0, tensors[i].bytes));
    for (int i = 0; i < count; i++)
        if (!i || tensors[i].data != tensors[0].data) free_exactly(&copies[i]);
    return ok;
}

okl_tensor broadcast_to(okl_tensor t, int rank, const int64_t *shape) {
    int64_t strides[OKL_MAX_RANK] = {0};
    for (int back = 1; back <= t.rank; back++)
        strides[rank - back] = t.shape[t.rank - back] == 1 ? 0 : t.strides[t.rank - back];
    return okl_strided(t, rank, shape, strides, t.offset);
}

/* A factor's elements as lines along the depth, one for each batch and row or column. */
static const exact_sum *lines_of(okl_tensor t, const okl_tensor *frame, int64_t lines) {
    okl_tensor shape = *frame;
    shape.shape[shape.rank - 2] = lines;
    shape.shape[shape.rank - 1] = t.shape[t.rank - 1];
    t = broadcast_to(t, shape.rank, shape.shape);
    const int64_t count = count_of(&t);
    exact_sum *terms = blank(OKL_U8, OKL_SHAPE(count, sizeof *terms)).data;
    for (int64_t i = 0; i < count; i++) {
        const number x = load(t.dtype, element(&t, i));
        terms[i] = (exact_sum){x, x.im ? hypotl(x.re, x.im) : fabsl(x.re)};
    }
    return terms;
}

static exact_sum dot(const exact_sum *a, const exact_sum *b, int64_t depth, unsigned kinds) {
    real re = 0, im = 0, size = 0;
    if (!(kinds & (FLOATS | COMPLEXES))) {
        uint64_t sum = 0;
#define BITS(x) ((x).value.re < 0 ? -(uint64_t)(x).size : (uint64_t)(x).size)
        for (int64_t z = 0; z < depth; z++) sum += BITS(a[z]) * BITS(b[z]);
        return (exact_sum){{(real)(int64_t)sum, 0}, 0};
    }
    for (int64_t z = 0; z < depth; z++) {
        re += a[z].value.re * b[z].value.re;
        size += a[z].size * b[z].size;
    }
    for (int64_t z = 0; kinds & COMPLEXES && z < depth; z++) {
        re -= a[z].value.im * b[z].value.im;
        im += a[z].value.re * b[z].value.im + a[z].value.im * b[z].value.re;
    }
    return (exact_sum){{re, im}, size};
}

exact_sum *exact_product(okl_tensor a, okl_tensor b, const okl_tensor *frame) {
    const int64_t m = frame->shape[frame->rank - 2], n = frame->shape[frame->rank - 1];
    const int64_t depth = a.shape[a.rank - 1], count = count_of(frame);
    const exact_sum *rows = lines_of(a, frame, m);
    const exact_sum *columns = lines_of(okl_transpose(b, -1, -2), frame, n);
    exact_sum *sums = blank(OKL_U8, OKL_SHAPE(count, sizeof *sums)).data;
    for (int64_t i = 0; i < count; i++)
        sums[i] = dot(rows + i / n * depth, columns + (i / n / m * n + i % n) * depth, depth,
                      ONLY(a.dtype) | ONLY(b.dtype));
    return sums;
}

void expect_gaps_untouched(okl_tensor out) {
    for (int64_t i = 0, count = count_of(&out); i < count; i++)
        memset(element(&out, i), 0xFF, size_of(out.dtype));
    for (size_t at = 0; at < out.bytes; at++)
        if (!EXPECT(((uint8_t *)out.data)[at] == 0xFF, "byte %zu, in a gap, was written", at))
            break;
}

bool within(okl_dtype dtype, real got, real wanted, real slack) {
    return got >= round_to(dtype, wanted - slack) && got <= round_to(dtype, wanted + slack);
}
