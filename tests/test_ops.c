/* Every per-element op and recurrence, in every dtype and layout, against its reference.
 * OPKILN_TEST_OPS="exp ln" and OPKILN_TEST_DTYPES="f16 f32" choose forms in place of the sample. */
#include "support/reference.h"
#include "support/reference_gradients.h"
#include "support/samples.h"

#include <opkiln/code.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An op in one combination of dtypes. */
typedef struct {
    char name[32];
    const reference_row *row;
    okl_dtype type, in_type, out_type;
    int layout; /* the only one that a sampling run tries */
} form;

/* Where an operand's [rows, cols] elements lie. A step of 0 stands for a whole row or column. */
typedef struct {
    int offset, row_step, col_step;
} placement;

static const struct layout {
    const char *name;
    placement out, first_input, other_inputs;
} layouts[] = {
    {"dense", {0, 0, 1}, {0, 0, 1}, {0, 0, 1}},
    {"unaligned", {1, 0, 1}, {3, 0, 1}, {2, 0, 1}},
    {"reversed", {0, 0, 1}, {0, 0, -1}, {0, 0, 1}},
    {"stepped", {0, 0, 2}, {1, 0, 3}, {0, 0, 1}},
    {"transposed input", {0, 0, 1}, {0, 1, 0}, {0, 0, 1}},
    {"transposed output", {1, 1, 0}, {0, 0, 1}, {0, 0, -1}},
};

enum { MAX_FORMS = 4096, MARGIN = 32 };

static form forms[MAX_FORMS], samples[MAX_FORMS], chosen[MAX_FORMS];
static int form_count, sample_count, chosen_count;
static bool narrowed;

/* A missing list holds every word. */
static bool holds(const char *list, const char *word) {
    const size_t length = strlen(word);
    for (const char *at = list; at && (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
    return !list;
}

/* Adds an op's forms, and one of them, a different dtype and layout each time, to the samples. */
static void add_forms(const reference_row *row, const char *name, int length) {
    const int first = form_count;
    for (okl_dtype type = OKL_BOOL; type <= OKL_C128; type++) {
        for (okl_dtype out = OKL_BOOL; out <= OKL_C128 && among(type, row->types); out++) {
            const okl_dtype implied = row->kind == TO_BOOL   ? OKL_BOOL
                                      : row->kind == TO_PART ? part_of(type)
                                                             : type;
            if (!among(out, row->kind == CASTS ? row->out_types : ONLY(implied))) continue;
            form *f = &forms[form_count++];
            *f = (form){"", row, type, row->kind == FROM_PARTS ? part_of(type) : type, out, 0};
            snprintf(f->name, sizeof f->name, "%.*s", length, name);
        }
    }
    uint64_t seed = sample_count;
    for (int n = 0; n < (row->kind == CASTS ? 4 : name == row->names); n++) {
        samples[sample_count] = forms[random_in(&seed, first, form_count - 1)];
        /* The last two layouts take the longest to compile. */
        samples[sample_count].layout = sample_count % (sample_count % 7 ? 4 : COUNT(layouts));
        sample_count++;
    }
}

__attribute__((constructor)) static void list_forms(void) {
    const reference_row *tables[] = {maths_rows, exact_rows};
    for (int t = 0; t < 2; t++) {
        for (const reference_row *row = tables[t]; row->names; row++) {
            for (const char *name = row->names; *name; name += *name == ' ') {
                const int length = (int)strcspn(name, " ");
                add_forms(row, name, length);
                name += length;
            }
        }
    }
    const char *ops = getenv("OPKILN_TEST_OPS"), *dtypes = getenv("OPKILN_TEST_DTYPES");
    narrowed = ops || dtypes;
    for (const form *f = forms; f < forms + form_count; f++)
        if (holds(ops, f->name) && holds(dtypes, okl_dtype_name(f->type)))
            chosen[chosen_count++] = *f;
}

/* One call's worth of a form: its inputs and, once judged, its outputs, all dense on the host. */
typedef struct {
    const form *form;
    const okl_op *op;
    okl_tensor ins[3], outs[2];
    okl_scalar scalars[2];
    question question;
    char label[160];
    int item;
    bool every_16_bits;
} trial;

/* Of the further scalars and layouts of a form with 65,536 inputs, cpu takes every third. */
static bool is_spared(const trial *t, int turn) {
    return t->every_16_bits && !full && !sampling() && turn > 0 && (t->item + turn) % 3;
}

static void set_scalar(trial *t, int index, okl_dtype dtype, number value) {
    const okl_dtype kept = among(dtype, BOOLS | INTS) ? dtype : compute_of(dtype);
    const number x = {round_to(kept, value.re),
                      among(dtype, COMPLEXES) ? round_to(kept, value.im) : 0};
    t->question.args[t->op->in_count + index] = x;
    t->scalars[index] = among(dtype, COMPLEXES) ? okl_scalar_c128((double)x.re, (double)x.im)
                        : among(dtype, FLOATS)  ? okl_scalar_f64((double)x.re)
                        : x.re < 0              ? okl_scalar_i64((int64_t)x.re)
                                                : okl_scalar_u64((uint64_t)x.re);
    const size_t used = strlen(t->label);
    snprintf(t->label + used, sizeof t->label - used, "; %.10Lg", x.re);
}

/* Returns false once there are no more scalars to try. */
static bool choose_scalars(trial *t, int round) {
    static const real floats[] = {2.5, -0.1L, 0, 1, 0.5, -3, 2, INFINITY, NAN};
    static const real ints[] = {3, -1, 0, 1, 39, -INFINITY, INFINITY, 2, -7};
    static const int degrees[] = {7, 0, 1, 2, 32, 61};
    const form *f = t->form;
    const bool recurrence = f->row->kind == HAS_DEGREE;
    if (round >= (!t->op->scalar_count ? 1 : recurrence ? COUNT(degrees) : COUNT(floats)))
        return false;
    snprintf(t->label, sizeof t->label, "%s %s to %s", f->name, okl_dtype_name(f->in_type),
             okl_dtype_name(f->out_type));
    const real *values = among(f->type, BOOLS | INTS) ? ints : floats;
    for (int i = 0; i < t->op->scalar_count; i++) {
        const number value = {values[(round + 3 * i) % COUNT(floats)], floats[(round + 1) % 7]};
        if (!recurrence)
            set_scalar(t, i, f->type, value);
        else if (i == 0)
            set_scalar(t, i, OKL_U32, (number){degrees[round], 0});
        else
            set_scalar(t, i, f->type, (number){round % 2 ? 2.5 : 0.75, 0});
    }
    return true;
}

static okl_status call(const trial *t, okl_tensor *outs, const okl_tensor *ins) {
    return okl_call(ctx, t->op, outs, t->op->out_count, ins, t->op->in_count, t->scalars,
                    t->op->scalar_count, 0);
}

/* A view of the shape and dtype of `like`, amid guard bytes. */
static okl_tensor place(const okl_tensor *like, placement where) {
    const int64_t rows = like->shape[0], cols = like->shape[1];
    const int64_t step = where.col_step ? where.col_step : rows, size = step < 0 ? -step : step;
    const int64_t strides[] = {where.row_step ? where.row_step : cols * size, step};
    const int64_t span = (rows - 1) * strides[0] + (cols - 1) * size + 1;
    const okl_tensor memory = blank(like->dtype, OKL_SHAPE(span + 2 * MARGIN));
    return okl_strided(memory, 2, like->shape, strides,
                       MARGIN + where.offset + (step < 0 ? (cols - 1) * size : 0));
}

/* Copies between host matrices of one shape; with `erase`, leaves guard bytes in `from`. */
static void copy_matrix(const okl_tensor *to, const okl_tensor *from, bool erase) {
    const int64_t size = size_of(to->dtype), cols = to->shape[1];
    const int64_t run = to->strides[1] == 1 && from->strides[1] == 1 ? cols : 1;
    for (int64_t row = 0; row < to->shape[0]; row++) {
        char *a = element(to, row * cols), *b = element(from, row * cols);
        for (int64_t col = 0; col < cols; col += run) {
            memcpy(a + col * to->strides[1] * size, b + col * from->strides[1] * size, run * size);
            if (erase) memset(b + col * from->strides[1] * size, GUARD, run * size);
        }
    }
}

/* Runs on device tensors in a layout, checks the guard bytes, and gives dense host results. */
static bool run(const trial *t, const struct layout *layout, okl_tensor *results) {
    doing("%s, %s", t->label, layout->name);
    okl_tensor ins[3], outs[2];
    for (int i = 0; i < t->op->in_count; i++) {
        ins[i] = place(&t->ins[i], i ? layout->other_inputs : layout->first_input);
        copy_matrix(&ins[i], &t->ins[i], false);
        ins[i] = to_device(ins[i]);
    }
    for (int i = 0; i < t->op->out_count; i++) outs[i] = to_device(place(&t->outs[i], layout->out));
    if (!EXPECT_OK(call(t, outs, ins))) return false;
    for (int i = 0; i < t->op->out_count; i++) {
        const okl_tensor out = to_host(outs[i]);
        results[i] = blank(out.dtype, 2, out.shape);
        copy_matrix(&results[i], &out, true);
        if (!EXPECT_UNTOUCHED(out)) return false;
    }
    return true;
}

typedef struct {
    char text[3 * sizeof(element_text) + 8];
} inputs_text;

static inputs_text show_inputs(const trial *t, int64_t index) {
    inputs_text shown = {""};
    for (int i = 0, used = 0; i < t->op->in_count; i++)
        used += snprintf(shown.text + used, sizeof shown.text - used, "%s%s", i ? ", " : "",
                         show(t->ins[i].dtype, element(&t->ins[i], index)).text);
    return shown;
}

/* A device without subnormals may take any of f32's for a zero of either sign: an operand, or a
 * value on the way, which an operand may then magnify. */
static bool is_right_but_flushed(const trial *t, const question *q, answer wanted,
                                 const void *got) {
    real largest = 1;
    for (const number *x = q->args; x < q->args + t->op->in_count + t->op->scalar_count; x++) {
        const float parts[] = {(float)x->re, (float)x->im};
        if (fpclassify(parts[0]) == FP_SUBNORMAL || fpclassify(parts[1]) == FP_SUBNORMAL)
            return true;
        largest = fminl(fmaxl(largest, fabsl(x->re)), 128);
    }
    const okl_dtype dtype = t->form->out_type;
    if (wanted.how == STRICT) wanted.how = ANY_ZERO;
    if (fabsl(wanted.value.re) < FLT_MIN / FLT_EPSILON) wanted.slack.re += largest * FLT_MIN;
    if (fabsl(wanted.value.im) < FLT_MIN / FLT_EPSILON) wanted.slack.im += largest * FLT_MIN;
    return acceptable(dtype, got, &wanted);
}

/* As element, without its divisions. */
static const void *dense_element(const okl_tensor *t, int64_t index) {
    return (const char *)t->data + index * size_of(t->dtype);
}

static bool judge(const trial *t, int output) {
    const okl_tensor *out = &t->outs[output];
    const int64_t count = count_of(out);
    question q = t->question;
    q.output = output;
    q.flushes = !okl_stat(ctx, "subnormals") &&
                among(compute_of(t->form->type), ONLY(OKL_F32) | ONLY(OKL_C64));
    int64_t wrong = 0;
    for (int64_t i = 0; i < count; i++) {
        for (int n = 0; n < t->op->in_count; n++)
            q.args[n] = load(t->ins[n].dtype, dense_element(&t->ins[n], i));
        answer wanted = t->form->row->reference(&q);
        const void *got = dense_element(out, i);
        if (wanted.how == MOVED
                ? !memcmp(got, dense_element(&t->ins[wanted.from], i), size_of(out->dtype))
                : acceptable(out->dtype, got, &wanted))
            continue;
        if (q.flushes && wanted.how != MOVED && is_right_but_flushed(t, &q, wanted, got)) continue;
        if (wanted.how == MOVED) wanted.value = q.args[wanted.from];
        EXPECT(++wrong > 2, "output %d of %s: got %s, wanted %s%.21Lg%+.21Lgi within %.3Lg", output,
               show_inputs(t, i).text, show(out->dtype, got).text,
               wanted.how == NONFINITE ? "something not finite, unlike " : "", wanted.value.re,
               wanted.value.im, wanted.slack.re);
    }
    return EXPECT(!wrong, "%" PRId64 " of %" PRId64 " are wrong", wrong, count);
}

/* Element i of the dense `results` must be element i % period of the outputs that were judged. */
static void expect_same_bits(const trial *t, const okl_tensor *results, int64_t period) {
    const okl_dtype dtype = t->form->out_type;
    const bool moves = t->form->row->reference(&t->question).how == MOVED;
    for (int n = 0; n < t->op->out_count; n++) {
        const size_t size = size_of(dtype), stretch = period * size;
        for (size_t start = 0; start < results[n].bytes; start += stretch) {
            const char *got = (char *)results[n].data + start, *wanted = t->outs[n].data;
            if (!memcmp(got, wanted, stretch)) continue;
            for (size_t at = 0; at < stretch; at += size) {
                if (moves ? !memcmp(got + at, wanted + at, size)
                          : same_element(dtype, got + at, wanted + at))
                    continue;
                EXPECT(false, "element %zu, of %s: got %s, but %s in the first layout",
                       (start + at) / size, show_inputs(t, (int64_t)(at / size)).text,
                       show(dtype, got + at).text, show(dtype, wanted + at).text);
                return;
            }
        }
    }
}

/* The first `period` inputs, `times` over: stored that often, or broadcast. */
static void try_repeated(const trial *t, const char *name, int64_t times, int64_t period,
                         bool stored) {
    doing("%s, %s", t->label, name);
    okl_tensor ins[3], outs[2];
    for (int i = 0; i < t->op->in_count; i++) {
        const size_t bytes = period * size_of(t->ins[i].dtype);
        ins[i] = blank(t->ins[i].dtype, OKL_SHAPE(stored ? times : 1, period));
        for (size_t at = 0; at < ins[i].bytes; at += bytes)
            memcpy((char *)ins[i].data + at, t->ins[i].data, bytes);
    }
    for (int i = 0; i < t->op->out_count; i++)
        outs[i] = blank(t->form->out_type, OKL_SHAPE(times, period));
    if (EXPECT_OK(call(t, outs, ins))) expect_same_bits(t, outs, period);
}

/* Each special value alone must be refused if it does not fit; then such inputs become zeros. */
static void try_refusals(const trial *t) {
    const okl_tensor *in = &t->ins[0];
    const okl_tensor specials = special_values(part_of(in->dtype));
    okl_tensor one = blank(in->dtype, OKL_SHAPE(1)), out = blank(t->form->out_type, OKL_SHAPE(1));
    for (int64_t i = 0; i < count_of(&specials); i++) {
        const real x = value_at(&specials, i);
        store(in->dtype, one.data, (number){x, 1e30});
        doing("%s of %.21Lg", t->label, x);
        if (fits(x, out.dtype))
            EXPECT_OK(call(t, &out, &one));
        else
            EXPECT_ERROR(call(t, &out, &one), OKL_ERROR_VALUE, "cast_checked");
    }
    for (int64_t i = 0; i < count_of(in); i++)
        if (!fits(value_at(in, i), out.dtype)) set_value(in, i, 0);
}

static void try_layouts(trial *t, int round) {
    if (!run(t, &layouts[t->form->layout], t->outs)) return;
    for (int i = 0; i < t->op->out_count; i++)
        if (!judge(t, i)) return;
    const int64_t count = count_of(&t->outs[0]);
    const bool narrow = t->op->in_count == 1 && few_combinations(t->form->in_type, 1);
    if (is_simulated()) return;
    if (narrow && round < (full ? 2 : 1) && (!sampling() || t->form->layout == 0))
        try_repeated(t, "table", (1 << 20) / count + 1, count, true);
    if (sampling() || (round > 0 && !full)) return;
    okl_tensor results[2] = {OKL_EMPTY};
    for (int i = 1; i < COUNT(layouts); i++)
        if (!is_spared(t, i) && run(t, &layouts[i], results)) expect_same_bits(t, results, count);
    if (t->form->row->kind == GRADIENT) return; /* it would sum; see gradient_calls */
    try_repeated(t, "broadcast row", 5, 1001, false);
    try_repeated(t, "broadcast element", 1001, 1, false);
}

SWEEP(match_references, sampling() && !narrowed ? sample_count : chosen_count) {
    const form *f = sampling() && !narrowed ? &samples[item] : &chosen[item];
    trial t = {.form = f,
               .item = item,
               .op = okl_find_op(f->name),
               .question = {.type = f->type, .out_type = f->out_type}};
    doing("%s %s", f->name, okl_dtype_name(f->type));
    if (!EXPECT(t.op, "no such op")) return;
    if (!supported(f->type) || !supported(f->out_type)) SKIP("the device has no fp64");
    const int inputs = t.op->in_count;
    /* A gradient in 16 bits gets every value of its one input, each with some seed. */
    const int swept = f->row->kind == GRADIENT && size_of(f->type) == 2 ? inputs - 1 : inputs;
    t.every_16_bits = few_combinations(f->in_type, swept) && swept * size_of(f->in_type) == 2;
    int64_t shape[] = {t.every_16_bits ? 259 : 131, t.every_16_bits ? 255 : 77};
    if (is_simulated()) shape[0] = 5;
    for (int i = 0; i < inputs; i++)
        t.ins[i] = blank(f->row->kind == SELECTS && i == 0 ? OKL_BOOL : f->in_type, 2, shape);
    for (int i = 0; i < t.op->out_count; i++) t.outs[i] = blank(f->out_type, 2, shape);
    fill_samples(t.ins, inputs);
    if (t.every_16_bits && swept < inputs) fill_samples(t.ins, swept);
    for (int round = 0; choose_scalars(&t, round); round++) {
        if (is_spared(&t, round)) continue;
        if (!strcmp(f->name, "cast_checked")) try_refusals(&t);
        try_layouts(&t, round);
        if (is_simulated()) break;
    }
    release_temps();
}

TEST(every_op_has_a_reference) {
    /* Their references are in the indexing suite, as those of ops with axes are in `reduce`. */
    static const char indexing[] = "arange take take_or_zero embedding embedding_or_zero";
    /* And theirs in the matmul and epilogues suites. */
    static const char products[] = "matmul matmul_bias matmul_bias_gelu";
    static const char random[] = "rand randn randint dropout";
    const okl_op *op;
    for (int n = 0; (op = okl_nth_op(n)); n++) {
        if (holds(random, op->name)) continue; /* see the suite of that name */
        if (holds(indexing, op->name) || holds(products, op->name) || op->takes_axes) continue;
        if (op->forms->code->nest || find_index_reference(op->name)) continue; /* see index_ops */
        if (find_gradient_reference(op->name)) continue;
        int count = 0;
        for (int i = 0; i < form_count; i++) count += !strcmp(forms[i].name, op->name);
        EXPECT(count == op->form_count, "%s has %d forms, and references for %d", op->name,
               op->form_count, count);
    }
}
