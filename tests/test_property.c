/* Random layouts against a plain loop. OPKILN_TEST_ROUNDS sets the rounds for each op, and
 * OPKILN_TEST_SEED the seed of the first, so a failure's seed with one round repeats it. */
#include "spec.h"
#include "support/tensors.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 4, MARGIN = 64 };

typedef enum { COPY, SUB, SELECT, TO_FLOAT, TRUNCATE, CUBE, MARKED } rule;

/* A sampling run takes the first four. Outputs come first in `dtypes`. */
static const struct subject {
    const char *name;
    rule rule;
    okl_dtype dtypes[MAX_OPERANDS];
} subjects[] = {
    {"copy", COPY, {OKL_U8, OKL_U8}},
    {"sub", SUB, {OKL_I16, OKL_I16, OKL_I16}},
    {"cast", TO_FLOAT, {OKL_F32, OKL_U8}},
    {"marked", MARKED, {OKL_U32, OKL_U32, OKL_U32, OKL_U32}},
    {"copy", COPY, {OKL_F16, OKL_F16}},
    {"copy", COPY, {OKL_F32, OKL_F32}},
    {"copy", COPY, {OKL_C64, OKL_C64}},
    {"copy", COPY, {OKL_C128, OKL_C128}},
    {"sub", SUB, {OKL_U8, OKL_U8, OKL_U8}},
    {"sub", SUB, {OKL_I32, OKL_I32, OKL_I32}},
    {"sub", SUB, {OKL_U64, OKL_U64, OKL_U64}},
    {"select", SELECT, {OKL_BF16, OKL_BOOL, OKL_BF16, OKL_BF16}},
    {"select", SELECT, {OKL_C128, OKL_BOOL, OKL_C128, OKL_C128}},
    {"cast", TRUNCATE, {OKL_I8, OKL_I64}},
    {"pow_scalar", CUBE, {OKL_U8, OKL_U8}},
    {"pow_scalar", CUBE, {OKL_U16, OKL_U16}},
};

/* One element, on raw bits. `at` points at it in each operand. */
static void apply(const struct subject *s, char *const *at, uint64_t first, uint64_t last) {
    const size_t size = size_of(s->dtypes[0]);
    uint64_t in[MAX_OPERANDS] = {0}, result = 0;
    for (int i = 1; i < MAX_OPERANDS && s->dtypes[i] && size <= 8; i++)
        memcpy(&in[i], at[i], size_of(s->dtypes[i]));
    switch (s->rule) {
    case COPY: memcpy(at[0], at[1], size); return;
    case SELECT: memcpy(at[0], at[*at[1] ? 2 : 3], size); return;
    case TO_FLOAT: memcpy(at[0], &(float){(float)in[1]}, size); return;
    case SUB: result = in[1] - in[2]; break;
    case TRUNCATE: result = in[1]; break;
    case CUBE: result = in[1] * in[1] * in[1]; break;
    case MARKED:
        result = in[2] + in[3];
        memcpy(at[1], &(uint64_t){in[2] - in[3] + first + 1000 * last}, size);
        break;
    }
    memcpy(at[0], &result, size);
}

static void plain_loop(const struct subject *s, const okl_tensor *views, int count) {
    const okl_tensor *frame = &views[0];
    int64_t index[OKL_MAX_RANK] = {0};
    char unused[16] = {0}, *at[MAX_OPERANDS] = {unused, unused, unused, unused};
    int64_t steps[MAX_OPERANDS][OKL_MAX_RANK] = {{0}};
    for (int i = 0; i < count; i++) {
        const okl_tensor *t = &views[i];
        at[i] = (char *)t->data + t->offset * size_of(t->dtype);
        for (int axis = 0; axis < t->rank; axis++)
            if (t->shape[axis] > 1)
                steps[i][axis + frame->rank - t->rank] = t->strides[axis] * size_of(t->dtype);
    }
    for (int64_t left = count_of(frame); left > 0; left--) {
        apply(s, at, index[0], index[frame->rank ? frame->rank - 1 : 0]);
        for (int axis = frame->rank - 1; axis >= 0; axis--) {
            const bool carry = ++index[axis] == frame->shape[axis];
            if (carry) index[axis] = 0;
            for (int i = 0; i < count; i++)
                at[i] += steps[i][axis] * (carry ? 1 - frame->shape[axis] : 1);
            if (!carry) break;
        }
    }
}

static bool one_in(uint64_t *seed, int n) {
    return random_in(seed, 1, n) == 1;
}

/* Mostly small; often past the size from which tiles are used; at times past that of tables. */
static okl_tensor draw_frame(uint64_t *seed, bool huge) {
    static const int sizes[] = {8, 300, 9000, 9000, 40000, 150000};
    double left = huge ? 3 << 20 : sizes[random_in(seed, 0, COUNT(sizes) - 1)];
    okl_tensor t = {.rank =
                        (int)random_in(seed, huge, one_in(seed, 3) && !huge ? OKL_MAX_RANK : 4)};
    for (int axis = 0; axis < t.rank; axis++) {
        const int64_t share = (int64_t)(pow(left, 1.0 / (t.rank - axis)) + 0.5);
        int64_t size = random_in(seed, share / 2 + 1, share + share / 2 + (share == 0));
        if (axis < t.rank - 1 && one_in(seed, 4))
            size = random_in(seed, 1, 4);
        else if (size > 16 && one_in(seed, 3))
            size -= size % 16;
        const int other = (int)random_in(seed, 0, axis);
        t.shape[axis] = t.shape[other];
        t.shape[other] = size;
        left /= (double)size;
    }
    if (t.rank && one_in(seed, 40)) t.shape[random_in(seed, 0, t.rank - 1)] = 0;
    return t;
}

/* Axes in any order, with gaps, in either direction: no two elements meet. */
static void draw_strides(uint64_t *seed, okl_tensor *t, bool dense) {
    const bool shuffled = !dense && one_in(seed, 2), gaps = !dense && one_in(seed, 2);
    const bool flips = !dense && one_in(seed, 3);
    int order[OKL_MAX_RANK] = {0};
    for (int i = 0; i < t->rank; i++) {
        const int other = shuffled ? (int)random_in(seed, 0, i) : i;
        order[i] = order[other];
        order[other] = i;
    }
    int64_t stride = gaps && one_in(seed, 3) ? random_in(seed, 2, 3) : 1;
    for (int i = t->rank - 1; i >= 0; i--) {
        t->strides[order[i]] = flips && one_in(seed, 2) ? -stride : stride;
        stride *= t->shape[order[i]] ? t->shape[order[i]] : 1;
        if (gaps && one_in(seed, t->rank)) stride += random_in(seed, 1, stride < 16 ? stride : 16);
    }
}

/* An input may also lack axes, repeat along them, or overlap itself. */
static void draw_input(uint64_t *seed, okl_tensor *t, bool dense) {
    const bool repeats = !dense && one_in(seed, 3);
    const int dropped = repeats && one_in(seed, 3) ? (int)random_in(seed, 0, t->rank) : 0;
    t->rank -= dropped;
    memmove(t->shape, t->shape + dropped, t->rank * sizeof *t->shape);
    for (int axis = 0; axis < t->rank; axis++)
        if (repeats && one_in(seed, 3)) t->shape[axis] = 1;
    draw_strides(seed, t, dense);
    for (int axis = 0; axis < t->rank; axis++)
        if (repeats && one_in(seed, 4)) t->strides[axis] = random_in(seed, -1, 1);
}

/* Sets the offset, and returns the bytes that the view and its margins need. */
static int64_t draw_offset(uint64_t *seed, okl_tensor *t, bool dense) {
    int64_t high = 0;
    t->offset = MARGIN + (!dense && one_in(seed, 2) ? random_in(seed, 1, 17) : 0);
    for (int axis = 0; axis < t->rank; axis++) {
        const int64_t reach = t->shape[axis] ? (t->shape[axis] - 1) * t->strides[axis] : 0;
        *(reach < 0 ? &t->offset : &high) += llabs(reach);
    }
    return (t->offset + high + MARGIN) * size_of(t->dtype);
}

static okl_tensor over(okl_tensor memory, okl_tensor view) {
    memory.dtype = view.dtype;
    memory.rank = view.rank;
    memory.offset = view.offset;
    memcpy(memory.shape, view.shape, sizeof view.shape);
    memcpy(memory.strides, view.strides, sizeof view.strides);
    return memory;
}

static void describe(int index, const okl_tensor *t, int home) {
    char text[OKL_MAX_RANK * 44] = "";
    for (int axis = 0, used = 0; axis < t->rank; axis++)
        used += snprintf(text + used, sizeof text - used, " %" PRId64 ":%" PRId64, t->shape[axis],
                         t->strides[axis]);
    EXPECT(false, "operand %d: %s in %s memory %d at %" PRId64 ", size:stride%s", index,
           okl_dtype_name(t->dtype), t->context ? "device" : "host", home, t->offset, text);
}

static void play_round(const struct subject *s, const okl_op *op, uint64_t seed) {
    const int outs = op->out_count, count = outs + op->in_count;
    const bool huge = one_in(&seed, s->rule == CUBE ? 10 : 100),
               dense = one_in(&seed, huge ? 2 : 10);
    const okl_tensor frame = draw_frame(&seed, huge);
    okl_tensor views[MAX_OPERANDS], before[MAX_OPERANDS], memory[MAX_OPERANDS];
    okl_tensor plain[MAX_OPERANDS] = {OKL_EMPTY};
    int homes[MAX_OPERANDS]; /* the operand whose memory each one lies in */
    int64_t bytes[MAX_OPERANDS] = {0};
    for (int i = 0; i < count; i++) {
        views[i] = frame;
        views[i].dtype = s->dtypes[i];
        (i < outs ? draw_strides : draw_input)(&seed, &views[i], dense);
        const int64_t need = draw_offset(&seed, &views[i], dense);
        const bool shares = i >= outs && s->dtypes[i] != OKL_BOOL && one_in(&seed, 4);
        homes[i] = shares ? (int)random_in(&seed, 0, outs - 1) : i;
        if (shares && s->dtypes[i] == s->dtypes[0] && one_in(&seed, 2)) views[i] = views[homes[i]];
        if (need > bytes[homes[i]]) bytes[homes[i]] = need;
    }
    for (int i = 0; i < count; i++) {
        before[i] = noise(s->dtypes[i], random_bits(&seed),
                          OKL_SHAPE((bytes[i] + 15) / 16 * 16 / size_of(s->dtypes[i])));
        memory[i] = placed(before[i], !one_in(&seed, 4));
        plain[i] = over(i < outs ? to_host(before[i]) : before[homes[i]], views[i]);
        views[i] = over(memory[homes[i]], views[i]);
    }
    plain_loop(s, plain, count);
    const okl_scalar three = okl_scalar_i64(3);
    bool right = EXPECT_OK(
        okl_call(ctx, op, views, outs, views + outs, op->in_count, &three, op->scalar_count, 0));
    for (int i = 0; i < count && right; i++)
        right = EXPECT_MEMORY(memory[i], i < outs ? plain[i] : before[i]);
    for (int i = 0; i < count && !right; i++) describe(i, &views[i], homes[i]);
}

static uint64_t from_environment(const char *name, uint64_t otherwise) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

SWEEP(same_bits_as_a_plain_loop, sampling() ? 4 : COUNT(subjects)) {
    const struct subject *s = &subjects[item];
    if (!supported(s->dtypes[0])) SKIP("the device has no fp64");
    const okl_op *op = s->rule == MARKED ? spec_op_marked() : okl_find_op(s->name);
    const uint64_t rounds = from_environment("OPKILN_TEST_ROUNDS", full         ? 1000
                                                                   : sampling() ? 200
                                                                                : 100);
    const uint64_t first = from_environment("OPKILN_TEST_SEED", 1000000 * (uint64_t)item);
    for (uint64_t seed = first; seed - first < rounds; seed++) {
        doing("%s %s, seed %" PRIu64, s->name, okl_dtype_name(s->dtypes[0]), seed);
        play_round(s, op, seed);
        release_temps();
    }
}
