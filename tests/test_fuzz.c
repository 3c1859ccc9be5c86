/* Seeded calls of every op with tensors whose fields have been tampered with. A call is refused
 * with nothing done, or its descriptors were sound and it writes only its outputs. Under the
 * sanitizers this also finds reads outside memory, and sizes that overflow. */
#include "device/context.h"
#include "support/fake_cuda.h"
#include "support/forms.h"
#include "support/tensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { BYTES = 2048, MOST_WORK = 1 << 14 };

typedef struct {
    uint64_t seed;
    const okl_op *op;
    const okl_form *form;
    int count;
    okl_tensor tensors[OKL_MAX_TENSORS];
    okl_scalar scalars[OKL_MAX_SCALARS];
    okl_axes axes;
} round_state;

/* For each operand, memory on the host and in the context; and what a tensor must not have. */
static okl_tensor homes[2][OKL_MAX_TENSORS], freed, foreign;
static int op_count;

#define PICK(r, list) (list)[random_bits(&(r)->seed) % COUNT(list)]

static bool one_in(round_state *r, int n) {
    return random_in(&r->seed, 1, n) == 1;
}

static int64_t odd_number(round_state *r) {
    static const uint8_t powers[] = {0, 1, 2, 4, 9, 11, 16, 31, 32, 59, 61, 62, 63};
    const uint64_t near = (UINT64_C(1) << PICK(r, powers)) + (uint64_t)random_in(&r->seed, -1, 1);
    return one_in(r, 4) ? 0 : (int64_t)(one_in(r, 3) ? -near : near);
}

static void tamper(round_state *r, okl_tensor *t) {
    const int axis = (int)random_in(&r->seed, 0, 2);
    const int64_t value = odd_number(r);
    const okl_tensor other = one_in(r, 2) ? freed : foreign;
    switch (random_in(&r->seed, 0, 17)) {
    case 0: t->rank = one_in(r, 2) ? (int32_t)value : (int32_t)random_in(&r->seed, 0, 17); break;
    case 1: t->dtype = (okl_dtype)(one_in(r, 2) ? value : random_in(&r->seed, 0, 18)); break;
    case 2: t->bytes = (uint64_t)value < t->bytes || value < 0 ? (size_t)value : 0; break;
    case 3: t->id = one_in(r, 2) ? other.id : (uint64_t)value; break;
    case 4: t->context = one_in(r, 2) ? other.context : (okl_context *)r; break;
    case 5: *t = other; break;
    case 6: t->data = NULL; break;
    case 7: t->reserved = (uint64_t)value; break;
    case 8: *t = (okl_tensor){.dtype = t->dtype}; break;
    case 9:
        if (t->data && t->bytes) t->data = (char *)t->data + 1, t->bytes--;
        break;
    case 10: t->offset = value; break;
    case 11: t->shape[axis] = value; break;
    case 12: t->shape[axis] = value, t->strides[axis] = 0; break;
    case 13: t->shape[axis] = 1, t->strides[axis] = value; break;
    case 14: t->shape[axis] = 0, t->strides[(axis + 1) % 3] = t->offset = value; break;
    case 15: *t = okl_slice(okl_flip(*t, (okl_axes)value), axis, 0, OKL_END, value); break;
    default: t->strides[axis] = value;
    }
}

static okl_tensor view_of(round_state *r, int operand, int rank, const int64_t *shape) {
    okl_tensor t = homes[one_in(r, 2)][one_in(r, 8) ? 0 : operand];
    t.dtype = r->form->dtypes[operand];
    t.rank = rank;
    t.offset = random_in(&r->seed, 0, 3);
    for (int d = OKL_MAX_RANK - 1, stride = 1; d >= 0; d--) {
        t.shape[d] = d < rank ? shape[d] : 1;
        t.strides[d] = stride;
        stride *= (int)t.shape[d] + !t.shape[d];
    }
    return t;
}

static int rank_of(const okl_op *op, const okl_code *code, int tensor, int of_frame) {
    if (code->subscripted >> tensor & 1) return code->ranks[tensor];
    if (!code->nest || !code->nest->named_outputs) return of_frame;
    return tensor < op->out_count ? code->nest->out_ranks[tensor] : 0;
}

static void draw_call(round_state *r) {
    static const double values[] = {0, 1, 2, 3, 3, 3, -1, 0.5, NAN, INFINITY, 0x1p63, -0x1p63};
    const okl_op *op = r->op = okl_nth_op((int)random_in(&r->seed, 0, op_count - 1));
    while (one_in(r, 2) && !op->takes_axes && !op->whole)
        op = r->op = okl_nth_op((int)random_in(&r->seed, 0, op_count - 1));
    r->form = &op->forms[random_in(&r->seed, 0, op->form_count - 1)];
    r->count = op->out_count + op->in_count;
    const okl_code *code = r->form->code;
    const int64_t side = random_in(&r->seed, 0, 4), shape[OKL_MAX_RANK] = {side, side, side, 1};
    const int rank = (int)random_in(&r->seed, is_product(r->form) ? 2 : 0, 3);
    for (int i = 0; i < r->count; i++) {
        const int own = rank_of(op, code, i, rank);
        r->tensors[i] = view_of(r, i, own, shape);
        if (code->takes_i32 >> i & 1 && one_in(r, 2)) r->tensors[i].dtype = OKL_I32;
        /* Some of these ops need unequal sides, as a filter has. */
        if (code->nest && own && one_in(r, 3))
            r->tensors[i].shape[random_in(&r->seed, 0, own - 1)] = random_in(&r->seed, 1, 2);
        if (i < op->out_count && one_in(r, 3))
            r->tensors[i] = (okl_tensor){.dtype = r->form->dtypes[i]};
    }
    for (int64_t n = random_in(&r->seed, 0, 3); n > 0; n--) {
        /* The same change to every tensor gets past the checks of one against another. */
        const int64_t chosen = one_in(r, 3) ? -1 : random_in(&r->seed, 0, r->count - 1);
        const uint64_t seed = r->seed;
        for (int i = 0; i < r->count; i++)
            if (chosen < 0 || chosen == i) r->seed = seed, tamper(r, &r->tensors[i]);
    }
    for (int i = 0; i < op->scalar_count; i++) {
        r->scalars[i] = okl_scalar_f64(PICK(r, values));
        if (one_in(r, 30)) r->scalars[i].dtype = (okl_dtype)random_in(&r->seed, 0, 18);
    }
    r->axes = one_in(r, 20)    ? (okl_axes)odd_number(r)
              : op->takes_axes ? (okl_axes)random_in(&r->seed, 0, (1 << rank) - 1)
                               : 0;
}

static bool is_fresh(const okl_tensor *t) {
    return !t->data && !t->context && !t->bytes && !t->rank;
}

/* In arithmetic that cannot wrap. Only a copy takes a tensor of another context. */
static bool is_sound(const okl_tensor *t, bool copies) {
    const bool may_cross = copies && t->context == foreign.context;
    if (t->fault || t->reserved || (unsigned)t->rank > OKL_MAX_RANK || t->dtype - 1U >= OKL_C128 ||
        (t->context && t->context != ctx && !may_cross) || (t->id && t->id == freed.id))
        return false;
    real low = t->offset, high = t->offset, count = 1;
    for (int d = 0; d < t->rank; d++) {
        if (t->shape[d] < 0) return false;
        count *= t->shape[d];
        *(t->strides[d] < 0 ? &low : &high) += (real)(t->shape[d] - 1) * t->strides[d];
    }
    return count == 0 || (t->data && low >= 0 && (high + 1) * size_of(t->dtype) <= t->bytes);
}

/* A sound call may ask for years of work, unless its frame is empty. */
static bool could_take_long(const round_state *r) {
    real longest[OKL_MAX_RANK] = {0}, work = 1;
    bool empty = false;
    for (const okl_tensor *t = r->tensors; t < r->tensors + r->count; t++) {
        if (!is_fresh(t) && !is_sound(t, r->op == okl_find_op("copy"))) return false;
        for (int d = 0; d < t->rank; d++) {
            longest[d] = fmaxl(longest[d], t->shape[t->rank - 1 - d]);
            empty |= t->shape[d] == 0 && !r->op->takes_axes && !r->op->whole;
        }
    }
    for (int d = 0; d < OKL_MAX_RANK; d++) work *= fmaxl(longest[d], 1);
    return work > MOST_WORK && !empty;
}

static void expect_memory_untouched(const round_state *r, bool written) {
    static const char zeros[BYTES];
    for (int i = 0; written && i < r->op->out_count; i++)
        for (int64_t n = 0; n < count_of(&r->tensors[i]); n++)
            memset(element(&r->tensors[i], n), 0, size_of(r->tensors[i].dtype));
    for (int i = 0; i < 2 * r->count; i++)
        if (!EXPECT(!memcmp(homes[i % 2][i / 2].data, zeros, BYTES), "a stray write"))
            memset(homes[i % 2][i / 2].data, 0, BYTES);
}

static okl_status play_round(uint64_t seed) {
    round_state r = {.seed = seed};
    draw_call(&r);
    if (could_take_long(&r)) return OKL_ERROR_UNSUPPORTED;
    const round_state before = r;
    const okl_op *op = r.op;
    const bool joins = !op->takes_axes && !op->whole && op->out_count == 1 && one_in(&r, 8);
    const char *name = joins ? "concat" : op->name;
    const int64_t bytes = okl_stat(ctx, "bytes_in_use");
    doing("%s, seed %" PRIu64, name, seed);
    const okl_status status =
        joins ? okl_concat(ctx, r.tensors, r.tensors + 1, op->in_count, (int)seed % 4 - 1)
              : okl_call(ctx, op, r.tensors, op->out_count, r.tensors + op->out_count, op->in_count,
                         r.scalars, op->scalar_count, r.axes);
    for (int i = 0; i < r.count && status == OKL_OK; i++)
        EXPECT(is_sound(&r.tensors[i], op == okl_find_op("copy") && !joins),
               "tensor %d was accepted", i);
    if (status != OKL_OK)
        EXPECT(status <= OKL_ERROR_VALUE && !strncmp(okl_last_error(), name, strlen(name)) &&
                   !memcmp(r.tensors, before.tensors, sizeof r.tensors),
               "status %d: %s", status, okl_last_error());
    expect_memory_untouched(&r, status == OKL_OK);
    for (int i = 0; i < op->out_count && status == OKL_OK; i++)
        if (is_fresh(&before.tensors[i])) EXPECT_OK(okl_free(&r.tensors[i]));
    EXPECT(okl_stat(ctx, "bytes_in_use") == bytes, "memory is left");
    return status;
}

/* The device's memory must be the host's. */
static void fuzz(const char *name, int rounds) {
    okl_context *other;
    okl_tensor stale;
    ASSERT_OK(okl_open(&ctx, name));
    ASSERT_OK(okl_open(&other, "cpu"));
    ASSERT_OK(okl_alloc(other, &foreign, OKL_U8, OKL_SHAPE(3)));
    for (int i = 0; i < OKL_MAX_TENSORS; i++) {
        homes[0][i] = blank(OKL_U8, OKL_SHAPE(BYTES));
        ASSERT_OK(okl_alloc(ctx, &homes[1][i], OKL_U8, OKL_SHAPE(BYTES)));
        for (int k = 0; k < 2; k++) memset(homes[k][i].data, 0, BYTES);
    }
    ASSERT_OK(okl_alloc(ctx, &stale, OKL_U8, OKL_SHAPE(3)));
    freed = stale;
    ASSERT_OK(okl_free(&stale));
    while (okl_nth_op(op_count)) op_count++;
    int outcomes[OKL_ERROR_DEVICE + 1] = {0};
    for (int round = 0; round < rounds; round++) outcomes[play_round((uint64_t)round)]++;
    for (int status = OKL_OK; status <= OKL_ERROR_VALUE; status++)
        EXPECT(outcomes[status] > rounds / (status ? 200 : 5), "status %d came only %d times",
               status, outcomes[status]);
    okl_close(other);
    okl_close(ctx);
}

TEST(descriptors_on_cpu) {
    fuzz("cpu", full ? 2000000 : 200000);
}

TEST(descriptors_through_the_planners) {
    install_fake_cuda();
    install_fake_nvrtc();
    fake.free_bytes = 1 << 26;
    setenv("OPKILN_CACHE_DIR", "", 1);
    fuzz("cuda", full ? 500000 : 2000);
}
