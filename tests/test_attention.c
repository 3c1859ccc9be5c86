/* Attention, the catalogue's and users' own, against the reference of support/attention.h. Devices
 * that are slow to compile get few kernels; `cuda` and --full get sizes that reach the tuned ones.
 */
#include <opkiln/opkiln.h>

#include "spec.h"

#include "device/context.h"
#include "support/fake_cuda.h"
#include "support/listed.h"

#include "support/attention_ops.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define PICK(seed, list) ((list)[random_in(seed, 0, COUNT(list) - 1)])

static const int64_t edges[] = {1,  2,  15,  16,  17,  31,  32,  33, 63,
                                64, 65, 127, 128, 129, 255, 256, 257};
static const okl_dtype usual_dtypes[] = {OKL_BF16, OKL_F16, OKL_F32};

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static bool is_thorough(void) {
    return full || (device && !strncmp(device, "cuda", 4));
}

/* Each kernel takes seconds to compile. */
static bool is_sparing(void) {
    return !is_thorough() && sampling();
}

/* A simulator gets a little over one tile each way. */
static attention_case bounded(attention_case c) {
    if (!is_simulated()) return c;
    if (c.batch > 2) c.batch = 2;
    if (c.share > 2) c.share = 2;
    if (c.queries > 6) c.queries = 5 + c.queries % 2;
    if (c.keys > 70) c.keys = 64 + c.keys % 7;
    c.key_heads = 1;
    return c;
}

/* Lines that are not aligned take one kernel whatever their size, which the known cases take too.
 */
static attention_case spared(attention_case c) {
    if (!is_sparing()) return c;
    c.dtype = OKL_F32;
    for (int i = 0; i < COUNT(c.layouts); i++) c.layouts[i] = SHIFTED;
    return c;
}

static void check(attention_case c) {
    const char *chosen = getenv("OPKILN_TEST_OPS");
    if (!supported(c.dtype)) SKIP("no fp64");
    if (chosen && !strstr(chosen, attention_ops[c.op].op()->name)) SKIP("not in OPKILN_TEST_OPS");
    check_attention(NULL, bounded(c));
}

/* Seeded calls */

/* What fixes the kernels. The first rounds are tidy, so that each op meets the tuned ones. */
static attention_case draw_form(int n, uint64_t *seed) {
    static const int64_t sizes[2][6] = {{64, 128, 32, 96, 80, 256}, {5, 24, 33, 40, 72, 136}};
    const int round = n / ATTENTION_OPS;
    const bool tidy = round < 2 || round % 2;
    attention_case c = {n % ATTENTION_OPS, usual_dtypes[(n + round) % 2],
                        .as = round ? (guise)random_in(seed, 0, GUISES - 1) : AS_IT_IS,
                        .with_i32 = random_bits(seed) & 1};
    if (round % 3 == 2) c.dtype = OKL_F32;
    c.depth = round < 2 ? sizes[0][(n / 2 + round) % 2] : PICK(seed, sizes[!tidy]);
    if (round && random_bits(seed) & 1) c.width = PICK(seed, sizes[!tidy]);
    if (is_simulated()) c.depth = c.depth / 8 + 1, c.width /= 8;
    for (int i = 0; i < COUNT(c.layouts); i++)
        c.layouts[i] = (head_layout)random_in(seed, 0, tidy ? PADDED : HEAD_LAYOUTS - 1);
    return c;
}

/* A prompt, then a token or a few, then a part of a prompt; and again with inputs that are worse.
 */
static void draw_call(attention_case *c, int turn, uint64_t *seed) {
    static const int64_t shares[] = {1, 1, 2, 3, 4, 7, 8, 16}, places[] = {16, 16, 64, 1, 5, 256};
    static const double spreads[] = {0.25, 1, 4, 30, -2};
    const int64_t longest = is_thorough() ? 700 : 150;
    c->seed = random_bits(seed) % 1000000;
    c->batch = random_in(seed, 1 + (turn >= 3), 3);
    c->key_heads = random_in(seed, 1, 2);
    c->share = turn % 3 == 1 ? PICK(seed, shares) : random_in(seed, 1, 3);
    c->queries =
        turn % 3 == 1 ? random_in(seed, 1, turn == 1 ? 1 : 5) : random_in(seed, 20, longest);
    c->keys = turn == 0 ? c->queries : random_in(seed, 1, longest * (turn % 3 == 1 ? 6 : 1));
    c->spread = turn ? PICK(seed, spreads) : 1;
    c->places = turn < 2 ? 16 : PICK(seed, places);
    c->causal = turn % 2 == 0;
    c->wild = turn == 3 || turn == 4;
    c->spoiled = turn >= 5;
}

static int rounds(void) {
    return setting("OPKILN_TEST_ROUNDS", ATTENTION_OPS * (full ? 12 : is_sparing() ? 1 : 4));
}

SWEEP(seeded, rounds()) {
    const int n =
        setting("OPKILN_TEST_FIRST", 0) + item + is_sparing() * (item % 3) * ATTENTION_OPS;
    uint64_t seed = (uint64_t)n;
    attention_case c = draw_form(n, &seed);
    for (int turn = 0; turn < 8; turn++) {
        draw_call(&c, turn, &seed);
        if (is_thorough() || (turn + n) % 3 == 0) check(c);
    }
}

SWEEP(every_dtype, 6) {
    if (is_sparing()) SKIP("left to index_ops");
    for (int op = PLAIN; op <= PAGED; op++)
        for (int few = 0; few < 2; few++)
            check((attention_case){op, OKL_F8E4M3 + item, 2, 2, 2, few ? 1 : 70, 131, 32,
                                   .causal = true, .with_i32 = item % 2});
}

static const int64_t head_sizes[][2] = {
    {1, 1},     {2, 3},     {7, 7},     {8, 8},     {16, 16},   {24, 24},   {48, 48},
    {63, 65},   {80, 80},   {112, 112}, {128, 1},   {8, 128},   {160, 160}, {192, 128},
    {255, 255}, {256, 256}, {257, 257}, {264, 264}, {576, 512}, {20, 1100}, {1100, 20}};

SWEEP(head_sizes, COUNT(head_sizes)) {
    const int64_t depth = head_sizes[item][0], width = head_sizes[item][1];
    if (is_simulated() && depth + width > 130) SKIP("too large for a simulator");
    for (int n = 0; n < (full ? 3 : 1); n++) {
        const okl_dtype dtype = usual_dtypes[full ? n : item % 2];
        check(spared(
            (attention_case){PLAIN, dtype, 1, 1, 2, 133, 150, depth, width, .causal = true}));
        if (is_thorough())
            check((attention_case){CACHED, dtype, 2, 2, 4, 1, 531, depth, .width = width});
    }
}

/* An item has one kernel's worth of options, and where it is thorough every pair of lengths. */
SWEEP(lengths_around_each_edge, is_thorough() ? 8 : 2) {
    const int64_t depth = !is_thorough() ? 8 : item & 2 ? 64 : 128;
    for (int m = 0; m < COUNT(edges); m++)
        for (int n = 0; n < COUNT(edges); n++) {
            if (is_thorough() ? (m + n) % 2 != item / 4 : n != (5 * m + item) % COUNT(edges))
                continue;
            check(spared((attention_case){PLAIN, OKL_BF16, 1, 1, 1, edges[m], edges[n], depth,
                                          .seed = (uint64_t)(m + 100 * n), .spread = 0.5,
                                          .causal = item & 1}));
        }
}

static const attention_case large[] = {
    {PLAIN, OKL_BF16, 2, 2, 4, 2048, 2048, 128, .causal = true},
    {PLAIN, OKL_BF16, 3, 6, 1, 1100, 1500, 64, .layouts = {BY_TOKENS, BY_TOKENS, BY_TOKENS}},
    {PLAIN, OKL_F16, 1, 2, 1, 1500, 1100, 128, .as = SMALL_GPU, .causal = true, .spoiled = true},
    {PLAIN, OKL_BF16, 1, 1, 2, 900, 4099, 256, .as = OLDER_GPU, .causal = true},
    {PLAIN, OKL_BF16, 1, 1, 1, 130, 20001, 128, .spread = 0.25},
    {PLAIN, OKL_F32, 1, 2, 2, 700, 1300, 64, .causal = true},
    {PLAIN, OKL_BF16, 70000, 1, 1, 1, 3, 16, .causal = true},
    {PLAIN, OKL_BF16, 1, 1, 1, 70000, 20, 64, .causal = false},
    {PLAIN, OKL_BF16, 2, 3, 1, 1150, 1300, 64, .as = SMALL_GPU, .causal = true, .spoiled = true},
    {PLAIN, OKL_BF16, 2, 3, 1, 300, 500, 256, .as = SMALL_GPU, .causal = true, .spoiled = true},
    {PLAIN,
     OKL_F16,
     9,
     4,
     1,
     100,
     90,
     184,
     136,
     {TURNED, SHIFTED, SHARED, PADDED},
     .as = SMALL_GPU},
    {WITH_RANGES, OKL_BF16, 2, 2, 2, 700, 900, 128, .as = SMALL_GPU, .spoiled = true},
    {WITH_WINDOW, OKL_F16, 3, 2, 1, 700, 2000, 128, .as = SMALL_GPU, .window = 300,
     .spoiled = true},
    {CACHED, OKL_BF16, 1, 2, 4, 1, 32771, 128, .spread = 0.25},
    {CACHED, OKL_BF16, 1, 1, 1, 1, 150001, 64, .spread = 4},
    {CACHED, OKL_BF16, 40, 4, 4, 1, 700, 128, .wild = true},
    {CACHED, OKL_BF16, 3, 1, 71, 1, 5000, 64, .with_i32 = true},
    {CACHED, OKL_F16, 3, 2, 8, 4, 6000, 128, .as = OLDER_GPU, .spoiled = true},
    {CACHED, OKL_F32, 2, 1, 3, 1, 20000, 64, .spread = 4},
    {CACHED, OKL_BF16, 3, 2, 2, 600, 2500, 128, .as = SMALL_GPU},
    {PAGED, OKL_BF16, 4, 2, 4, 1, 8200, 128, .places = 16, .with_i32 = true},
    {PAGED, OKL_BF16, 3, 2, 4, 2, 5000, 64, .places = 256, .wild = true},
    {PAGED, OKL_BF16, 2, 1, 8, 1, 9000, 128, .places = 1},
    {PAGED, OKL_BF16, 2, 2, 2, 500, 2000, 128, .places = 128},
    {WITH_ALIBI, OKL_BF16, 1, 4, 2, 2048, 2048, 128, .as = AS_IT_IS},
    {WITH_BIAS, OKL_BF16, 2, 2, 2, 600, 902, 128, .as = SMALL_GPU, .window = 300, .spoiled = true},
    {WITH_BIAS, OKL_F16, 1, 2, 1, 600, 901, 64, .as = SMALL_GPU, .window = 700},
    {WITH_MASK, OKL_BF16, 2, 2, 2, 500, 770, 64, .as = SMALL_GPU},
    {WITH_CAP, OKL_BF16, 1, 4, 2, 2048, 2048, 128, .spread = 2, .window = 500},
    {WITH_WINDOW, OKL_BF16, 3, 2, 4, 1, 12000, 128, .window = 4096},
    {WITH_MASK, OKL_BF16, 2, 1, 4, 2, 20000, 64, .as = AS_IT_IS},
    {WITH_LOGS, OKL_BF16, 1, 1, 4, 1, 30000, 128, .spread = 4},
};

SWEEP(large, is_thorough() ? COUNT(large) : 1) {
    if (!is_thorough() || is_simulated()) SKIP("only on cuda, or with --full");
    check(large[item]);
}

/* Each way in which mma.c cuts a call up. */
static const attention_case tilings[] = {
    {WITH_LOGS, OKL_BF16, 1, 3, 3, 1, 1024, 64, .spread = 4},
    {WITH_WINDOW, OKL_F16, 2, 2, 4, 3, 3000, 128, .window = 2100, .spoiled = true},
    {PAGED, OKL_BF16, 2, 1, 4, 7, 2500, 80, 48, .places = 5, .spoiled = true},
    {PAGED, OKL_F16, 1, 2, 8, 8, 1500, 256, .places = 16, .wild = true},
    {WITH_BYTE_CACHE, OKL_BF16, 1, 1, 2, 1, 40000, 36, .spread = 4},
    {CACHED, OKL_BF16, 300, 4, 2, 1, 100, 256, .wild = true},
    {PAGED, OKL_BF16, 20, 2, 2, 130, 300, 128, .places = 16, .spoiled = true},
    {WITH_EPILOGUE, OKL_F16, 20, 2, 2, 70, 300, 200, 136, .layouts = {TURNED, SHIFTED, BACKWARDS}},
};

/* Every second one takes the GPU for one without clusters, and with the local memory of sm_86. */
SWEEP(each_tiling, is_thorough() ? 2 * COUNT(tilings) : 1) {
    okl_context *on;
    if (!ctx->target.matrix_units) SKIP("no matrix units");
    if (!EXPECT_OK(okl_open(&on, device))) return;
    on->target.tensor_maps = false;
    if (item % 2) on->target.max_cluster = 0;
    if (item % 2 && on->target.shared_bytes > 99 << 10) on->target.shared_bytes = 99 << 10;
    check_attention(on, tilings[item / 2]);
    okl_close(on);
}

/* A product and the scale must not meet in a way that overflows where the score does not. */
SWEEP(extreme_scales, 3) {
    static const double spreads[] = {1e-30, 1e4, -1e4, 1e30, -1e30};
    if (is_sparing()) SKIP("only on cpu and cuda, or with --full");
    for (int n = 0; n < 2 * COUNT(spreads); n++)
        check((attention_case){CACHED, usual_dtypes[item], 2, 1, 2, n % 2 ? 1 : 150,
                               n % 2 ? 2000 : 300, 64, .spread = spreads[n / 2]});
}

DEVICE_TEST(no_keys_and_no_queries) {
    for (int op = PLAIN; op <= PAGED; op += is_sparing() ? 3 : 1)
        for (int keys = 0; keys < 2; keys++)
            check((attention_case){op, OKL_F32, 2, 1, 2, keys ? 0 : 3, keys, .depth = 1});
}

/* Known values */

static okl_tensor column(okl_tensor list) {
    return okl_reshape(list, OKL_SHAPE(1, 1, -1, 1));
}

static okl_tensor zeros(int64_t count) {
    return column(uniform(OKL_F32, 0, 0, OKL_SHAPE(count)));
}

DEVICE_TEST(causal_with_unequal_lengths) {
    okl_tensor two = zeros(2), three = zeros(3);
    const okl_tensor v = column(LIST(OKL_F32, 1, 2, 3, 6));
    EXPECT_OK(okl_attention(ctx, &two, zeros(2), zeros(4), v, 1, true));
    EXPECT_VALUES(two, 2, 3);
    EXPECT_OK(okl_attention(ctx, &three, zeros(3), zeros(2), column(LIST(OKL_F32, 1, 3)), 1, true));
    EXPECT_VALUES(three, 0, 1, 2);
    release_temps();
}

/* The scores are all 0, so each result is the sum of the values in reach, over 8. */
DEVICE_TEST(keys_outside_their_tensor_count_as_zeros) {
    const int64_t shifts[] = {0, -2, -6, 2, -8, 4, (int64_t)1 << 32};
    const real wanted[] = {15, 15, 3, 12, 0, 0, 0};
    const okl_tensor q = uniform(OKL_BF16, 0, 0, OKL_SHAPE(1, 2));
    const okl_tensor v = okl_reshape(LIST(OKL_BF16, 1, 0, 2, 0, 4, 0, 8, 0), OKL_SHAPE(4, 2));
    okl_tensor out = uniform(OKL_BF16, 7, 7, OKL_SHAPE(1, 2));
    for (int i = 0; i < COUNT(shifts); i++) {
        doing("a shift of %" PRId64, shifts[i]);
        EXPECT_OK(spec_with_shift(ctx, &out, q, v, v, 8, shifts[i]));
        EXPECT_VALUES(out, wanted[i] / 8, 0);
    }
    release_temps();
}

DEVICE_TEST(only_the_used_part_of_a_cache_counts) {
    okl_tensor out = zeros(1);
    const okl_tensor k = column(LIST(OKL_F32, 5, 5, NAN, NAN, NAN, NAN, NAN, NAN));
    const okl_tensor v = column(LIST(OKL_F32, 1, 3, NAN, NAN, NAN, NAN, NAN, NAN));
    const real used[] = {2, 1, 0, -1, INT64_MIN, 3, INT64_MAX}, wanted[] = {2, 1, 0, 0, 0, NAN, 2};
    for (int n = 0; n < COUNT(used); n++) {
        const int64_t keys = used[n] > 8 ? 2 : 8;
        doing("%.0Lf in use", used[n]);
        EXPECT_OK(okl_attention_cached(ctx, &out, zeros(1), okl_slice(k, 2, 0, keys, 1),
                                       okl_slice(v, 2, 0, keys, 1), LIST(OKL_I64, used[n]), 1));
        EXPECT_VALUES(out, wanted[n]);
    }
    release_temps();
}

KERNEL_TEST(a_bad_page_holds_zeros) {
    okl_tensor out = zeros(1);
    const okl_tensor k = okl_reshape(zeros(4), OKL_SHAPE(2, 1, 2, 1));
    const okl_tensor v = okl_reshape(LIST(OKL_F32, 1, 3, 10, 30), OKL_SHAPE(2, 1, 2, 1));
    const real second[] = {0, 2, -1, 0x1p32L, INT64_MIN};
    for (int n = 0; n < COUNT(second); n++) {
        const okl_tensor pages = okl_reshape(LIST(OKL_I64, 1, second[n]), OKL_SHAPE(1, 2));
        doing("page %.0Lf", second[n]);
        EXPECT_OK(okl_attention_paged(ctx, &out, zeros(1), k, v, pages, LIST(OKL_I64, 99), 1));
        EXPECT_VALUES(out, n ? 10 : 11);
    }
    release_temps();
}

static okl_tensor shaped(int64_t batch, int64_t heads, int64_t length, int64_t size) {
    return blank(OKL_F32, OKL_SHAPE(batch, heads, length, size));
}

DEVICE_TEST(misfits_are_refused) {
    okl_tensor out = shaped(1, 4, 3, 8);
    const okl_tensor q = shaped(1, 4, 3, 8), k = shaped(1, 2, 5, 8), used = LIST(OKL_I64, 1);
    const okl_tensor three = shaped(1, 3, 5, 8), none = shaped(1, 0, 5, 8),
                     more = shaped(1, 8, 5, 8);
    const okl_tensor pages = okl_reshape(used, OKL_SHAPE(1, 1));
    const okl_status value = OKL_ERROR_VALUE, shape = OKL_ERROR_SHAPE;
    EXPECT_ERROR(okl_attention(ctx, &out, q, three, three, 1, false), value, "%", "[1, 3, 5, 8]");
    EXPECT_ERROR(okl_attention(ctx, &out, q, more, more, 1, false), value, "requires");
    EXPECT_ERROR(okl_attention(ctx, &out, q, none, none, 1, false), value, "requires");
    EXPECT_ERROR(okl_attention(ctx, &out, q, k, shaped(1, 1, 5, 8), 1, false), value, "requires");
    EXPECT_ERROR(okl_attention(ctx, &out, q, k, shaped(1, 2, 6, 8), 1, true), value, "requires");
    EXPECT_ERROR(okl_attention(ctx, &out, q, shaped(1, 2, 5, 7), k, 1, true), shape, "'q'", "'k'");
    EXPECT_ERROR(okl_attention(ctx, &out, q, k, shaped(2, 2, 5, 8), 1, true), shape, "'v'");
    EXPECT_ERROR(okl_attention(ctx, &out, q, k, shaped(1, 2, 5, 9), 1, true), shape, "'out'");
    EXPECT_ERROR(okl_attention(ctx, &out, q, k, used, 1, true), OKL_ERROR_DTYPE, "attention");
    EXPECT_ERROR(okl_attention_cached(ctx, &out, q, three, three, used, 1), value, "requires");
    EXPECT_ERROR(okl_attention_cached(ctx, &out, q, k, k, LIST(OKL_I64, 1, 1), 1), shape, "'used'");
    EXPECT_ERROR(okl_attention_paged(ctx, &out, q, three, three, pages, used, 1), value,
                 "requires");
    EXPECT_ERROR(okl_attention_paged(ctx, &out, q, k, shaped(2, 2, 5, 8), pages, used, 1), value,
                 "requires");
    EXPECT_ERROR(okl_attention_paged(ctx, &out, q, k, k, used, used, 1), shape, "'pages'");
    EXPECT_UNTOUCHED(out);
    release_temps();
}

/* In the life of an app */

/* Returns how many there are. */
static int upload_call(okl_context *on, const attention_call *p, okl_tensor *placed) {
    const int count = p->op->out_count + p->op->in_count;
    for (int i = 0; i < count; i++) EXPECT_OK(upload_exactly(on, &p->tensors[i], &placed[i]));
    return count;
}

static okl_status call_placed(okl_context *on, const attention_call *p, okl_tensor *placed) {
    const okl_op *op = p->op;
    return okl_call(on, op, placed, op->out_count, placed + op->out_count, op->in_count, p->scalars,
                    op->scalar_count, 0);
}

static void expect_placed_right(const attention_call *p, const okl_tensor *out) {
    okl_context *on = out->context;
    if (EXPECT_OK(on->backend->download(on, p->out.data, out->data, 0, p->out.bytes)))
        expect_attention_right(p);
}

DEVICE_TEST(the_output_may_be_the_queries) {
    const attention_call p =
        pose_attention(bounded((attention_case){PLAIN, OKL_F32, 1, 1, 2, 200, 9, .depth = 1}));
    okl_tensor t[COUNT(p.tensors)];
    const int count = upload_call(ctx, &p, t);
    EXPECT_OK(okl_attention(ctx, &t[1], t[1], t[2], t[3], p.scale, false));
    expect_placed_right(&p, &t[1]);
    for (int i = 0; i < count; i++) free_exactly(&t[i]);
    release_temps();
}

/* Each tensor's second batch, or its later pages, lie over 2^31 elements in. */
DEVICE_TEST(offsets_past_2_to_the_31) {
    if (is_sparing() || is_simulated() || UNDER_SANITIZER)
        SKIP("only on cpu and cuda, or with --full");
    const int64_t far = (INT64_C(1) << 31) + 4096, room = 1 << 18;
    okl_tensor memory;
    if (okl_alloc(ctx, &memory, OKL_BF16, OKL_SHAPE(far + 5 * room)) != OKL_OK) SKIP("no room");
    for (int n = 0; n < 4; n++) {
        const attention_call p = pose_attention((attention_case){
            CACHED + n % 2, OKL_BF16, 2, 1, 2, n / 2 ? 1 : 130, 512, 64, .places = 256});
        okl_tensor t[COUNT(p.tensors)] = {OKL_EMPTY};
        for (int i = 0; i < p.op->out_count + p.op->in_count; i++) {
            const okl_tensor *host = &p.tensors[i];
            if (host->dtype != OKL_BF16) {
                t[i] = to_device(*host);
                continue;
            }
            const int64_t step = far / (host->shape[0] - 1) / 64 * 64;
            const int64_t strides[] = {step, host->strides[1], host->strides[2], 1};
            t[i] = okl_strided(memory, 4, host->shape, strides, i * room);
            EXPECT_OK(okl_copy(ctx, &t[i], *host));
        }
        EXPECT_OK(call_placed(ctx, &p, t));
        EXPECT_OK(okl_copy(ctx, (okl_tensor[]){p.out}, t[0]));
        expect_attention_right(&p);
        release_temps();
    }
    okl_free(&memory);
}

static void replay_with_lengths(attention_case c) {
    const int64_t lengths[] = {c.keys, 1, 17, 0, c.keys / 2, c.keys + 5};
    const attention_call p = pose_attention(c);
    okl_tensor t[COUNT(p.tensors)];
    const int count = upload_call(ctx, &p, t);
    okl_graph *graph;
    ASSERT_OK(okl_record(ctx));
    EXPECT_OK(call_placed(ctx, &p, t));
    ASSERT_OK(okl_record_end(ctx, &graph));
    for (int n = 0; n < COUNT(lengths); n++) {
        set_value(&p.used, 0, lengths[n]);
        EXPECT_OK(ctx->backend->upload(ctx, t[count - 1].data, 0, p.used.data, p.used.bytes));
        EXPECT_OK(okl_replay(graph));
        expect_placed_right(&p, t);
    }
    okl_graph_free(graph);
    for (int i = 0; i < count; i++) free_exactly(&t[i]);
    release_temps();
}

DEVICE_TEST(a_graph_follows_the_lengths_of_its_cache) {
    replay_with_lengths((attention_case){CACHED, OKL_F32, 1, 2, 4, 1, 40, .depth = 1});
    if (!is_thorough()) return;
    replay_with_lengths((attention_case){CACHED, OKL_BF16, 1, 2, 4, 1, 9000, .depth = 128});
    replay_with_lengths((attention_case){PAGED, OKL_BF16, 1, 2, 4, 1, 3000, .depth = 128});
    /* A prompt with more tiles than a GPU has units, whose groups take them from a counter. */
    replay_with_lengths((attention_case){CACHED, OKL_BF16, 1, 8, 8, 512, 1024, .depth = 64});
}

/* Scratch may be 1% of the operands, or 4 MB. */
static void expect_little_scratch(okl_context *on, attention_case c) {
    const attention_call p = pose_attention(c);
    okl_tensor t[COUNT(p.tensors)];
    const int count = upload_call(on, &p, t);
    const int64_t operands = okl_stat(on, "peak_bytes");
    EXPECT_OK(call_placed(on, &p, t));
    const int64_t extra = okl_stat(on, "peak_bytes") - operands;
    EXPECT(extra <= 4000000 || extra <= operands / 100, "%d bytes of scratch", (int)extra);
    for (int i = 0; i < count; i++) free_exactly(&t[i]);
    okl_close(on);
    release_temps();
}

/* The scores would take 8 MB. */
SWEEP(scores_are_never_stored, ATTENTION_OPS) {
    okl_context *on;
    if (is_sparing() || is_simulated()) SKIP("only on cpu and cuda, or with --full");
    if (EXPECT_OK(okl_open(&on, device)))
        expect_little_scratch(on, (attention_case){item, OKL_F32, 1, 1, 1, 1450, 1450, .depth = 2});
}

/* An H100's plans, over the fake driver. Few queries split their keys, whose sums need room. */
/* Rows in several tiles, keys in several pieces, and heads too large to pack. */
TEST(threads_change_no_bit) {
    static const attention_case cases[] = {
        {PLAIN, OKL_F32, 1, 2, 3, 70, 150, 40, .causal = true},
        {WITH_LOGS, OKL_F32, 1, 1, 2, 9, 9000, 8, .spread = 4},
        {WITH_RANGES, OKL_F32, 2, 1, 1, 30, 2500, 16, .spoiled = true},
        {PAGED, OKL_F64, 2, 1, 5, 2, 1500, 24, .places = 5, .wild = true},
        {PLAIN, OKL_F32, 1, 1, 2, 7, 300, 3000, .width = 70, .causal = true},
        {PLAIN, OKL_F32, 1, 1, 1, 2, 3, 3, .width = 300000},
    };
    enum { CONTEXTS = 3 };
    okl_context *const on[CONTEXTS] = {with_threads(1), with_threads(2), with_threads(5)};
    for (int i = 0; i < COUNT(cases); i++) {
        const attention_call p = pose_attention(cases[i]);
        EXPECT(call_on(on[0], p.op, p.tensors, p.scalars) && expect_attention_right(&p), "%d", i);
        const okl_tensor alone = to_host(p.out);
        for (int n = 1; n < CONTEXTS; n++) {
            memset(element(&p.out, 0), 0xFF, (size_t)size_of(p.out.dtype));
            if (call_on(on[n], p.op, p.tensors, p.scalars)) EXPECT_SAME(p.out, alone);
        }
        release_temps();
    }
    for (int n = 0; n < CONTEXTS; n++) okl_close(on[n]);
}

/* With equal terms a running sum errs the same way at each step, and in f32 would be out by 0.5%.
 * There are too many heads for a row to be cut into pieces. */
TEST(the_cpu_keeps_long_rows_accurate) {
    enum { HEADS = 40, KEYS = 1 << 19 };
    static const int64_t still[4];
    okl_context *on = with_threads(2);
    okl_tensor out = blank(OKL_F32, OKL_SHAPE(HEADS, 1, 1, 1));
    const okl_tensor q = okl_strided(LIST(OKL_F32, 1), 4, out.shape, still, 0);
    const okl_tensor v = okl_strided(LIST(OKL_F32, 0.1), OKL_SHAPE(HEADS, 1, KEYS, 1), still, 0);
    EXPECT_OK(okl_attention(on, &out, q, v, v, 1, false));
    for (int n = 0; n < HEADS; n++)
        EXPECT(fabsl(value_at(&out, n) / 0.1F - 1) < 0x1p-19, "%.9Lg", value_at(&out, n));
    release_temps();
    okl_close(on);
}

TEST(a_gpu_needs_little_scratch) {
    static const int64_t rows[] = {1, 4, 16, 64, 65, 128, 500};
    for (int n = 0; n < 2 * COUNT(rows); n++) {
        okl_context *on;
        install_fake_cuda();
        install_fake_nvrtc();
        fake.free_bytes = 1 << 28;
        fake.most_shared = 227 << 10;
        ASSERT_OK(okl_open(&on, "cuda"));
        on->target.units = 132;
        expect_little_scratch(on, (attention_case){CACHED + n % 2, OKL_BF16, 1, 1, 4, rows[n / 2],
                                                   16384, .depth = 128});
    }
}

/* cpu has no kernels to miss, and is left out. */
BACKEND_TEST(general_kernels) {
    if (!strcmp(device, "cpu")) SKIP("cpu has no kernels");
    for (int n = 0; n < (full ? ATTENTION_OPS : is_thorough() ? 2 : 1); n++) {
        const int op = (PAGED + n) % ATTENTION_OPS;
        const okl_dtype dtype = usual_dtypes[n % 3];
        const okl_precompile_options options = {.dtypes = 1U << dtype, .minimal = true};
        ASSERT_OK(okl_open(&ctx, device));
        keep_to_listed(ctx, attention_ops[op].op(), options);
        check((attention_case){op, dtype, 2, 1, 2, 70, 150, .depth = is_simulated() ? 8 : 64});
        if (is_thorough()) {
            check((attention_case){op, dtype, 2, 2, 4, 1, 3000, 128, .with_i32 = true});
            check((attention_case){op, dtype, 2, 1, 3, 37, 45, 300, 7,
                                   .layouts = {TURNED, BACKWARDS, SHIFTED, ODD_PITCH},
                                   .wild = true});
        }
        okl_close(ctx);
    }
}
