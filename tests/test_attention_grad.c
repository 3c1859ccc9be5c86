/* The gradient of attention against the reference of support/attention.h. Contexts with little
 * room for a round slice small calls as others do large ones. */
#include <opkiln/opkiln.h>

#include "spec.h"

#include "device/context.h"
#include "support/attention_ops.h"
#include "support/listed.h"

#include <string.h>

static const struct {
    int of;
    const okl_op *(*op)(void);
} gradients[] = {
    {PLAIN, okl_op_attention_grad},        {PAGED, spec_op_paged_grad},
    {WITH_ALIBI, spec_op_with_alibi_grad}, {WITH_BIAS, spec_op_with_bias_grad},
    {WITH_CAP, spec_op_with_cap_grad},     {WITH_WINDOW, spec_op_with_window_grad},
    {WITH_MASK, spec_op_with_mask_grad},   {WITH_EPILOGUE, spec_op_with_epilogue_grad},
};

static const okl_op *gradient_of(int op) {
    int n = 0;
    while (gradients[n].of != op) n++;
    return gradients[n].op();
}

static bool is_thorough(void) {
    return full || (device && !strncmp(device, "cuda", 4));
}

/* A call has a dozen kernels, and each takes a second to compile. */
static bool is_sparing(void) {
    return !is_thorough() && sampling();
}

static okl_context *with_room(int bytes) {
    okl_context *on = NULL;
    if (EXPECT_OK(okl_open(&on, device))) on->target.round_bytes = bytes;
    return on;
}

static void check(okl_context *on, attention_case c) {
    const attention_grad_call g = pose_attention_grad(c);
    if (on && call_twice(on, gradient_of(c.op), g.tensors, g.of.scalars) &&
        expect_attention_grad_right(&g)) {
        expect_gaps_untouched(g.d_q);
        expect_gaps_untouched(g.d_k);
    }
    release_temps();
}

/* The slices are of queries, of a group's heads, of groups, of batches, and then there is one. */
SWEEP(seeded, (full ? 8 : is_sparing() ? 1 : 3) * COUNT(gradients)) {
    static const okl_dtype dtypes[] = {OKL_F32, OKL_BF16, OKL_F16};
    static const int64_t sizes[] = {8, 64, 5, 128, 24, 33};
    if (is_simulated()) SKIP("too many kernels for a simulator");
    const int round = item / COUNT(gradients);
    uint64_t seed = (uint64_t)item;
    attention_case c = {gradients[item % COUNT(gradients)].of, dtypes[(round + item) % 3], 3, 3,
                        .share = 3};
    c.depth = sizes[round ? random_in(&seed, 0, COUNT(sizes) - 1) : 0];
    c.width = round % 2 ? sizes[random_in(&seed, 0, COUNT(sizes) - 1)] : c.depth;
    for (int i = 0; i < COUNT(c.layouts); i++)
        c.layouts[i] = (head_layout)random_in(&seed, 0, round < 2 ? PADDED : HEAD_LAYOUTS - 1);
    okl_context *on = with_room(0);
    for (int turn = 0; on && turn < (is_sparing() ? 1 : 5); turn++) {
        c.seed = random_bits(&seed) % 1000000;
        c.queries = random_in(&seed, turn == 4 ? 1 : 20, turn == 4 ? 3 : 70);
        c.keys = turn ? random_in(&seed, 1, 90) : c.queries;
        c.spread = turn % 2 ? 3 : 1;
        c.causal = turn != 1;
        c.wild = turn % 2;
        c.places = turn == 2 ? 5 : 16;
        const int64_t line = c.depth + c.width, head = 4 * c.queries * (3 * c.keys + 2 * line);
        const int64_t group = 3 * head + 8 * c.keys * line;
        const int64_t rooms[] = {head * 2 / 5, head * 5 / 2, group * 5 / 2, group * 7, 1 << 30};
        on->target.round_bytes = rooms[turn];
        check(on, c);
    }
    okl_close(on);
}

SWEEP(every_dtype, 6) {
    if (is_sparing() || is_simulated()) SKIP("left to index_ops");
    if (!supported(OKL_F8E4M3 + item)) SKIP("no fp64");
    check(ctx, (attention_case){PLAIN, OKL_F8E4M3 + item, 2, 2, 2, 70, 131, 32, .causal = true});
}

/* With a GPU's tuned kernels, in several rounds. */
static const attention_case large[] = {
    {PLAIN, OKL_BF16, 1, 2, 2, 1100, 1100, 128, .causal = true},
    {PLAIN, OKL_F16, 2, 3, 1, 500, 901, 64,
     .layouts = {BY_TOKENS, BY_TOKENS, BY_TOKENS, BY_TOKENS}},
    {PLAIN, OKL_BF16, 1, 1, 4, 700, 400, 256, .causal = true},
    {PLAIN, OKL_BF16, 70000, 1, 1, 2, 3, 16, .causal = true},
    {PLAIN, OKL_BF16, 2, 2, 4, 1, 20000, .depth = 64},
    {PLAIN, OKL_F32, 1, 1, 2, 700, 1300, 64, .causal = true},
    {PAGED, OKL_BF16, 2, 2, 2, 300, 1000, 128, .places = 16, .wild = true},
    {WITH_ALIBI, OKL_BF16, 1, 2, 2, 640, 640, .depth = 64},
    {WITH_BIAS, OKL_BF16, 2, 1, 2, 600, 902, 128, .window = 300},
    {WITH_CAP, OKL_F16, 1, 2, 2, 1024, 1024, 128, .spread = 2, .window = 500},
    {WITH_WINDOW, OKL_BF16, 3, 1, 2, 384, 2000, 128, .window = 300},
    {WITH_MASK, OKL_BF16, 2, 1, 2, 500, 770, .depth = 64},
};

SWEEP(large, is_thorough() ? COUNT(large) : 1) {
    if (!is_thorough() || is_simulated()) SKIP("only on cuda, or with --full");
    okl_context *on = with_room(8 << 20);
    check(on, large[item]);
    okl_close(on);
}

DEVICE_TEST(no_keys_and_no_queries) {
    if (is_sparing()) SKIP("only on cpu and cuda, or with --full");
    for (int keys = 0; keys < 2; keys++)
        check(ctx, (attention_case){PLAIN, OKL_F32, 2, 1, 2, keys ? 0 : 3, keys, .depth = 1});
}

static okl_tensor column(okl_tensor list) {
    return okl_reshape(list, OKL_SHAPE(1, 1, -1, 1));
}

/* The scores are all 0. The first query sees no key, the second one, and the last both. */
KERNEL_TEST(a_query_that_sees_no_key_may_hold_anything) {
    if (is_sparing()) SKIP("only on cpu and cuda, or with --full");
    okl_tensor d_q = column(blank(OKL_F32, OKL_SHAPE(3))), d_k = column(LIST(OKL_F32, 9, 9)),
               d_v = column(LIST(OKL_F32, 9, 9));
    const okl_tensor q = column(LIST(OKL_F32, NAN, 5, 2)), k = column(LIST(OKL_F32, 0, 0));
    EXPECT_OK(okl_attention_grad(ctx, &d_q, &d_k, &d_v, q, k, column(LIST(OKL_F32, 1, 3)),
                                 column(LIST(OKL_F32, NAN, 8, 4)), 1, true));
    EXPECT_VALUES(d_q, 0, 0, 0);
    EXPECT(fabsl(value_at(&d_k, 0) + 4) + fabsl(value_at(&d_k, 1) - 4) < 1e-5, "d_k");
    EXPECT(fabsl(value_at(&d_v, 0) - 10) + fabsl(value_at(&d_v, 1) - 2) < 1e-5, "d_v");
    release_temps();
}

static int upload_call(okl_context *on, const attention_grad_call *g, okl_tensor *placed) {
    const okl_op *op = gradient_of(g->of.c.op);
    for (int i = 0; i < op->out_count + op->in_count; i++)
        EXPECT_OK(upload_exactly(on, &g->tensors[i], &placed[i]));
    return op->out_count + op->in_count;
}

static okl_status call_placed(okl_context *on, const attention_grad_call *g, okl_tensor *placed) {
    const okl_op *op = gradient_of(g->of.c.op);
    return okl_call(on, op, placed, op->out_count, placed + op->out_count, op->in_count,
                    g->of.scalars, op->scalar_count, 0);
}

static void expect_placed_right(const attention_grad_call *g, const okl_tensor *outputs) {
    okl_context *on = outputs->context;
    for (int i = 0; i < 3; i++)
        EXPECT_OK(
            on->backend->download(on, g->tensors[i].data, outputs[i].data, 0, g->tensors[i].bytes));
    expect_attention_grad_right(g);
}

/* The later rounds must still find the inputs as they were. */
KERNEL_TEST(the_outputs_may_be_the_inputs) {
    if (is_sparing()) SKIP("only on cpu and cuda, or with --full");
    okl_context *on = with_room(4000);
    const attention_grad_call g =
        pose_attention_grad((attention_case){PLAIN, OKL_F32, 2, 1, 2, 30, 20, .depth = 8});
    okl_tensor t[COUNT(g.tensors)];
    const int count = upload_call(on, &g, t);
    EXPECT_OK(
        okl_attention_grad(on, &t[3], &t[4], &t[5], t[3], t[4], t[5], t[6], g.of.scale, false));
    expect_placed_right(&g, t + 3);
    for (int i = 0; i < count; i++) free_exactly(&t[i]);
    okl_close(on);
    release_temps();
}

KERNEL_TEST(a_graph_has_all_the_rounds) {
    okl_context *on = with_room(4000);
    const attention_grad_call g = pose_attention_grad(
        (attention_case){WITH_WINDOW, OKL_F32, 1, 2, 2, 15, 40, 8, .window = 50});
    okl_tensor t[COUNT(g.tensors)];
    const int count = upload_call(on, &g, t);
    okl_graph *graph;
    ASSERT_OK(okl_record(on));
    EXPECT_OK(call_placed(on, &g, t));
    ASSERT_OK(okl_record_end(on, &graph));
    for (int used = 40; used > 0; used -= 17) {
        set_value(&g.of.used, 0, used);
        EXPECT_OK(on->backend->upload(on, t[count - 2].data, 0, g.of.used.data, g.of.used.bytes));
        EXPECT_OK(okl_replay(graph));
        expect_placed_right(&g, t);
    }
    okl_graph_free(graph);
    for (int i = 0; i < count; i++) free_exactly(&t[i]);
    okl_close(on);
    release_temps();
}

/* Many batches, many heads, one large group, and one long head; the scores would take 48 MB. */
SWEEP(scratch_is_bounded, 4) {
    enum { ROOM = 2 << 20 };
    static const attention_case cases[] = {
        {PLAIN, OKL_F32, 64, 1, 1, 256, 256, .depth = 2},
        {PLAIN, OKL_F32, 1, 64, 1, 256, 256, .depth = 2},
        {WITH_ALIBI, OKL_F32, 1, 1, 64, 256, 256, .depth = 2},
        {PLAIN, OKL_F32, 1, 1, 1, 2048, 2048, 2, .causal = true},
    };
    if (is_sparing() || is_simulated()) SKIP("only on cpu and cuda, or with --full");
    okl_context *on = with_room(ROOM);
    const attention_grad_call g = pose_attention_grad(cases[item]);
    okl_tensor t[COUNT(g.tensors)];
    const int count = upload_call(on, &g, t);
    const int64_t operands = okl_stat(on, "peak_bytes");
    EXPECT_OK(call_placed(on, &g, t));
    const int64_t extra = okl_stat(on, "peak_bytes") - operands;
    EXPECT(extra <= 2 * ROOM, "%d bytes of scratch", (int)extra);
    for (int i = 0; i < count; i++) free_exactly(&t[i]);
    okl_close(on);
    release_temps();
}

TEST(threads_change_no_bit) {
    const attention_grad_call g = pose_attention_grad(
        (attention_case){PLAIN, OKL_F32, 1, 2, 3, 170, 150, 40, .causal = true});
    okl_tensor alone[3];
    for (int threads = 1; threads < 6; threads += 2) {
        okl_context *on = with_threads(threads);
        call_on(on, okl_op_attention_grad(), g.tensors, g.of.scalars);
        for (int i = 0; i < COUNT(alone); i++)
            if (threads == 1)
                alone[i] = to_host(g.tensors[i]);
            else
                EXPECT_SAME(g.tensors[i], alone[i]);
        okl_close(on);
    }
    release_temps();
}

BACKEND_TEST(general_kernels) {
    if (!strcmp(device, "cpu")) SKIP("cpu has no kernels");
    if (!is_thorough()) SKIP("only on cuda, or with --full");
    ctx = with_room(100000);
    keep_to_listed(ctx, okl_op_attention_grad(),
                   (okl_precompile_options){.dtypes = 1U << OKL_BF16, .minimal = true});
    check(ctx, (attention_case){PLAIN, OKL_BF16, 2, 1, 2, 70, 150, 64, .causal = true});
    okl_close(ctx);
}
