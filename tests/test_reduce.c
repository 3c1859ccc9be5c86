/* The ops that take axes against their references: every form, lengths around every boundary of the
 * loop, and random axes and strides. */
#include <opkiln/opkiln.h>

#include "spec.h"
#include "support/reference_gradients.h"
#include "support/reference_rows.h"

#include <opkiln/code.h>

#include <inttypes.h>
#include <string.h>

typedef struct {
    const char *name;
    okl_dtype dtype;
    int rank;
    int64_t shape[OKL_MAX_RANK];
    uint32_t axes;
    uint64_t seed;
    bool scattered; /* each tensor has its own order of axes, steps, gaps and repeats */
} trial;

static const okl_op *find_op(const char *name) {
    if (!strcmp(name, "cosine")) return spec_op_cosine();
    return strcmp(name, "masked_softmax") ? okl_find_op(name) : spec_op_masked_softmax();
}

static const okl_form *find_form(const okl_op *op, okl_dtype dtype) {
    for (const okl_form *form = op->forms; form < op->forms + op->form_count; form++)
        if (form->dtypes[op->out_count] == dtype) return form;
    return NULL;
}

/* A view into guard bytes. It repeats along the axes in `repeats`. */
static okl_tensor lay_out(trial *t, okl_dtype dtype, int rank, const int64_t *shape,
                          uint32_t repeats) {
    int64_t strides[OKL_MAX_RANK], order[OKL_MAX_RANK], offset = 16, span = 1;
    const bool odd = t->scattered && random_in(&t->seed, 0, 2) == 0;
    for (int d = 0; d < rank; d++) {
        const int64_t other = odd ? random_in(&t->seed, 0, d) : d;
        order[d] = rank - 1 - d;
        order[d] = order[other];
        order[other] = rank - 1 - d;
    }
    for (int n = 0; n < rank; n++) {
        const int64_t d = order[n], kind = t->scattered ? random_in(&t->seed, 0, 11) : -1;
        span = kind == 0 ? 2 * span : kind <= 2 && kind > 0 && n ? span + 4 * kind - 3 : span;
        strides[d] = repeats >> d & 1 ? 0 : kind == 3 ? -span : span;
        if (strides[d] < 0) offset += (shape[d] - 1) * span;
        if (strides[d]) span *= shape[d];
    }
    if (odd) offset += random_in(&t->seed, 0, 3);
    return okl_strided(blank(dtype, OKL_SHAPE(span + 40)), rank, shape, strides, offset);
}

/* Values that keep each op's result telling: odd factors, factors near 1, ties, and rare zeros. */
static number draw(trial *t, okl_dtype dtype, int64_t length) {
    const uint64_t bits = random_bits(&t->seed);
    const real unit = (real)(bits >> 11) * 0x1p-52L - 1,
               other = (real)(uint16_t)bits * 0x1p-15L - 1;
    const bool rare = bits % (uint64_t)(length + 2) == 0;
    if (!strcmp(t->name, "any") || !strcmp(t->name, "all"))
        return (number){rare == (t->name[1] == 'n'), 0};
    if (!strcmp(t->name, "prod") && !among(dtype, INTS))
        return dtype == OKL_BOOL
                   ? (number){!rare, 0}
                   : (number){copysignl(1, other) + unit / sqrtl(4 * length), other / length};
    if (dtype == OKL_BOOL) return (number){bits >> 20 & 1, 0};
    if (among(dtype, INTS)) return (number){wrap_to(dtype, bits | (t->name[0] == 'p')), 0};
    return (number){t->name[0] == 'a' && rare && bits >> 62 == 0 ? NAN : 3 * unit + 0.25L, other};
}

static okl_tensor make_input(trial *t, okl_dtype dtype, uint32_t repeats) {
    const okl_tensor in = lay_out(t, dtype, t->rank, t->shape, repeats);
    int64_t length = 1;
    for (int d = 0; d < t->rank; d++) length *= t->axes >> d & 1 ? t->shape[d] : 1;
    const okl_tensor memory =
        okl_host(in.data, dtype, OKL_SHAPE((int64_t)in.bytes / size_of(dtype)));
    for (int64_t i = 0; i < memory.shape[0]; i++)
        store(dtype, element(&memory, i), draw(t, dtype, length + !length));
    return in;
}

static okl_tensor make_output(trial *t, okl_dtype dtype, bool per_element) {
    const bool keeps = random_bits(&t->seed) & 1;
    int64_t shape[OKL_MAX_RANK];
    int rank = 0;
    for (int d = 0; d < t->rank; d++) {
        const bool gone = t->axes >> d & 1 && !per_element;
        if (!gone || keeps) shape[rank++] = gone ? 1 : t->shape[d];
    }
    return lay_out(t, dtype, rank, shape, 0);
}

static void try(trial t) {
    const okl_op *op = find_op(t.name);
    const row_reference *reference = find_row_reference(t.name);
    const okl_form *form = find_form(op, t.dtype);
    if (!supported(t.dtype)) SKIP("the device has no fp64");
    doing("%s %s, rank %d [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
          "...], axes %#x, seed %" PRIu64,
          t.name, okl_dtype_name(t.dtype), t.rank, t.shape[0], t.shape[1], t.shape[2], t.shape[3],
          t.axes, t.seed);
    okl_tensor ins[3], on_device[3];
    for (int k = 0; k < op->in_count; k++) {
        const uint32_t some = random_bits(&t.seed) % 3 ? 0 : (uint32_t)random_bits(&t.seed);
        const uint32_t weights = k && op->scalar_count ? ~t.axes : 0;
        ins[k] = make_input(&t, form->dtypes[1 + k], t.scattered && k ? some : weights);
        on_device[k] = to_device(ins[k]);
    }
    const okl_tensor blanked = make_output(&t, form->dtypes[0], reference->per_element);
    const okl_scalar scalar = okl_scalar_f64((double)reference->scalar);
    okl_tensor outs[2] = {to_device(blanked), to_device(blanked)};
    for (int n = 0; n < 2; n++)
        EXPECT_OK(okl_call(ctx, op, &outs[n], 1, on_device, op->in_count, &scalar, op->scalar_count,
                           t.axes));
    const okl_tensor got = to_host(outs[0]);
    if (judge_rows(reference, got, ins, op->in_count, t.axes) && EXPECT_MEMORY(outs[1], got)) {
        for (int64_t i = 0; i < count_of(&got); i++)
            memset(element(&got, i), GUARD, size_of(got.dtype));
        EXPECT_UNTOUCHED(got);
    }
    release_temps();
}

static trial any_form(uint64_t seed, const row_reference *reference) {
    trial t = {reference->name, .seed = seed};
    do t.dtype = (okl_dtype)random_in(&t.seed, OKL_BOOL, OKL_C128);
    while (!among(t.dtype, reference->types));
    return t;
}

TEST(every_op_has_a_reference) {
    const okl_op *op;
    for (int n = 0; (op = okl_nth_op(n)); n++) {
        const row_reference *reference = find_row_reference(op->name);
        if (op->forms->code->flags & OKL_CODE_SCANS) continue; /* see the suite `scans` */
        if (find_gradient_reference(op->name)) continue;
        if (!op->takes_axes || !EXPECT(reference, "%s has no reference", op->name)) continue;
        unsigned types = 0;
        for (int i = 0; i < op->form_count; i++) types |= ONLY(op->forms[i].dtypes[1]);
        EXPECT(types == reference->types, "%s has other dtypes than its reference", op->name);
    }
}

SWEEP(every_form, row_reference_count *(sampling() ? 1 : OKL_C128)) {
    /* Rows, length, and the axis: one for each way in which a kernel can hold a row. */
    static const int64_t shapes[][3] = {
        {37, 16, 1}, {9, 1003, 1}, {5, 96, 0}, {2, 70001, 1}, {2100, 16, 0}};
    trial t = any_form(item, &row_references[item % row_reference_count]);
    if (!sampling()) t.dtype = OKL_BOOL + item / row_reference_count;
    if (!among(t.dtype, row_references[item % row_reference_count].types)) return;
    t.rank = 2;
    for (int i = 0; i < COUNT(shapes); i++) {
        if (!full && i != item % COUNT(shapes)) continue;
        memcpy(t.shape, shapes[i], 2 * sizeof *t.shape);
        t.axes = 1U << shapes[i][2];
        try(t);
    }
}

enum { POWERS = 19, NEAR = 5, KINDS = 8, LENGTHS = POWERS * NEAR * KINDS };

/* Rows of 2^k, one fewer, one more, half as many more, and a vector more, on either axis. */
SWEEP(lengths, full ? LENGTHS : sampling() ? 12 : LENGTHS / 16) {
    static const trial kinds[KINDS] = {
        {"softmax", OKL_F32, .axes = 2},    {"sum", OKL_BF16, .axes = 2},
        {"layer_norm", OKL_F16, .axes = 2}, {"argmax", OKL_U8, .axes = 2},
        {"var", OKL_F64, .axes = 2},        {"sum", OKL_F32, .axes = 1},
        {"softmax", OKL_BF16, .axes = 1},   {"argmin", OKL_F32, .axes = 1}};
    const int n = item * 257 % LENGTHS;
    const int64_t power = INT64_C(2) << n / KINDS / NEAR;
    const int64_t length = power + (int64_t[NEAR]){0, -1, 1, power / 2, 8}[n / KINDS % NEAR];
    trial t = kinds[n % KINDS];
    t.rank = 2;
    t.seed = n;
    t.shape[t.axes == 2] = length;
    t.shape[t.axes != 2] = (length > 100000 ? 2 : 3 + 40000 / length) + (n / KINDS & 1);
    try(t);
}

SWEEP(random_layouts, full ? 600 : sampling() ? 12 : 300) {
    trial t = any_form(1000 + item, &row_references[item * 7 % row_reference_count]);
    t.scattered = true;
    t.rank = (int)random_in(&t.seed, 0, item % 8 ? 4 : 9);
    t.axes = (uint32_t)random_bits(&t.seed) & ((1U << t.rank) - 1);
    int64_t room = INT64_C(1) << random_in(&t.seed, 8, 16);
    for (int left = t.rank; left > 0; left--) {
        const int64_t most = (int64_t)pow((double)room, left > 1 ? 1.6 / left : 1);
        int64_t size = random_in(&t.seed, 1, most + 1);
        if (size > 8 && random_bits(&t.seed) & 1) size &= -8;
        t.shape[(left + item) % t.rank] = size;
        room = (room + size - 1) / size;
    }
    try(t);
}
