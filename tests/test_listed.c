/* Whatever the call, the kernels that okl_precompile lists are enough. The calls are seeded, and go
 * through the fake driver on memory that is never touched, so they can be of any size. */
#include <opkiln/opkiln.h>

#include "spec.h"

#include "base/error.h"
#include "device/context.h"
#include "precompile/sample.h"
#include "support/fake_cuda.h"
#include "support/forms.h"
#include "support/listed.h"
#include "support/reference_indices.h"

static const int architectures[] = {90, 75, 80, 86, 120};
static uint64_t seed, next_address = 1 << 20;
static char host_memory[1 << 16] __attribute__((aligned(16)));

static okl_status no_alloc(okl_context *on, size_t bytes, void **data) {
    (void)on;
    *data = (void *)(uintptr_t)next_address; /* NOLINT(performance-no-int-to-ptr) */
    next_address += (bytes / 256 + 1) * 256;
    return OKL_OK;
}

static void no_release(okl_context *on, void *data) {
    (void)on, (void)data;
}

static okl_status no_upload(okl_context *on, void *to, size_t at, const void *from, size_t bytes) {
    (void)on, (void)to, (void)at, (void)from, (void)bytes;
    return OKL_OK;
}

static okl_status no_download(okl_context *on, void *to, void *from, size_t at, size_t bytes) {
    return no_upload(on, to, at, from, bytes);
}

static okl_status no_launch(okl_context *on, okl_kernel *kernel, const okl_launch *launch) {
    (void)kernel;
    EXPECT((int)launch->shared_bytes <= on->target.shared_bytes && launch->groups - 1 < INT32_MAX,
           "a bad launch");
    return OKL_OK;
}

static void open_listed(int arch, const okl_op *op, okl_precompile_options options) {
    install_fake_cuda();
    fake.arch = arch;
    ASSERT_OK(okl_open(&ctx, "cuda"));
    ctx->memory = UINT64_C(1) << 48;
    ctx->target.units = (int)random_in(&seed, 2, 160);
    keep_to_listed(ctx, op, options);
    listed.pretends = true;
    listed.backend.launch = no_launch;
    listed.backend.alloc = no_alloc;
    listed.backend.release = no_release;
    listed.backend.upload = no_upload;
    listed.backend.download = no_download;
}

static bool one_in(int n) {
    return random_in(&seed, 1, n) == 1;
}

/* Shares out up to 2^bits elements. Sizes are often round, and now and then 0. */
static void draw_shape(int rank, int bits, int64_t *shape) {
    for (int d = 0; d < rank; d++) shape[d] = 1;
    for (int i = 0; rank && i < bits; i++)
        shape[i < rank && rank > 6 ? i : random_in(&seed, 0, random_in(&seed, 0, rank - 1))] *= 2;
    for (int d = 0; d < rank; d++) {
        const int64_t other = random_in(&seed, d, rank - 1), size = shape[other];
        shape[other] = shape[d];
        shape[d] = one_in(2) ? size : random_in(&seed, size / 2 + 1, size);
        if (one_in(200)) shape[d] = 0;
    }
}

/* Axes may be out of order, padded, stepped, reversed or, in an input, broadcast. */
static okl_tensor draw_tensor(okl_dtype dtype, int rank, const int64_t *shape, bool input,
                              int mess) {
    int order[OKL_MAX_RANK];
    int64_t strides[OKL_MAX_RANK], count = one_in(4 * mess) ? 2 : 1;
    int64_t offset = one_in(mess) ? random_in(&seed, 1, 8) : 0;
    const int64_t before = offset;
    for (int d = 0; d < rank; d++) order[d] = rank - 1 - d;
    for (int i = 0; i < rank; i++) {
        const int other = one_in(mess) ? (int)random_in(&seed, i, rank - 1) : i, d = order[other];
        order[other] = order[i];
        strides[d] = input && one_in(4 * mess) ? 0 : one_in(4 * mess) ? -count : count;
        if (strides[d] < 0 && shape[d]) offset += (shape[d] - 1) * count;
        if (strides[d] && shape[d]) count *= shape[d] + (i < 2 && one_in(2 * mess));
    }
    count += before;
    okl_tensor memory = okl_host(host_memory, dtype, 1, &count);
    if (memory.bytes > sizeof host_memory || !input || !one_in(4))
        ASSERT_OK(okl_alloc(ctx, &memory, dtype, 1, &count));
    return okl_strided(memory, rank, shape, strides, offset);
}

static okl_dtype draw_dtype(const okl_form *form, int i) {
    return form->code->takes_i32 >> i & 1 && one_in(2) ? OKL_I32 : form->dtypes[i];
}

/* A factor or a table may be the square of the sample, and too large even to pretend. */
static bool is_too_large(const okl_op *op, const okl_tensor *t) {
    for (int i = 0; i < op->out_count + op->in_count; i++) {
        double count = 1;
        for (int d = 0; d < t[i].rank; d++) count *= (double)t[i].shape[d];
        if (count > 0x1p40) return true;
    }
    return false;
}

/* The shapes follow from the indices. Outputs that are left to a first call are given to a second.
 */
static okl_status draw_named_call(const okl_op *op, const okl_form *form) {
    const int leading = okl__leading_rank(op, form), mess = one_in(3) ? 1000 : 3;
    okl_sample_call sample = {.rank = leading >= 0 ? leading : (int)random_in(&seed, 1, 3)};
    /* An output may have an element for each pair of the inputs': that of a sparse product with a
     * matrix does, and those of the tests' own ops may. */
    const bool pairs = !find_index_reference(op->name) ||
                       (last_step(form)->family == OKL_FAMILY_UNEVEN && leading > 1);
    const int bits = (int)random_in(&seed, 0, pairs ? 18 : one_in(6) ? 33 : 24);
    draw_shape(sample.rank, bits, sample.shape);
    okl_tensor t[OKL_MAX_TENSORS];
    okl_scalar scalars[OKL_MAX_SCALARS];
    uint32_t left;
    OKL_TRY(okl__describe_sample(op, form, &sample, t, &left));
    if (is_too_large(op, t)) return OKL_ERROR_SHAPE;
    for (int i = 0; i < op->out_count + op->in_count; i++) {
        /* The axes of a needed output that no index runs along may have any size. */
        if (leading > 0 && i < op->out_count && t[i].rank && bits <= 24 && one_in(8))
            draw_shape(1, (int)random_in(&seed, 0, 12), t[i].shape);
        if (!(left >> i & 1))
            t[i] =
                draw_tensor(draw_dtype(form, i), t[i].rank, t[i].shape, i >= op->out_count, mess);
    }
    const okl_axes axes = op->takes_axes ? OKL_AXIS(-1) : 0;
    OKL_TRY(okl__call_with_guesses(ctx, op, t, scalars, axes));
    for (int i = 0; i < op->out_count; i++)
        t[i] = draw_tensor(t[i].dtype, t[i].rank, t[i].shape, false, mess);
    return okl__call_with_guesses(ctx, op, t, scalars, axes);
}

/* Each plain input of a gradient with a frame may be broadcast, and so may a factor's batch axes.
 */
static okl_status draw_gradient_call(const okl_op *op, const okl_form *form) {
    const okl_gradient *gradient = form->code->gradient;
    const int rank = (int)random_in(&seed, is_product(form) ? 3 : 1, 5),
              mess = one_in(3) ? 1000 : 3;
    okl_sample_call sample = {rank,
                              .axes = op->takes_axes ? OKL_AXIS(random_in(&seed, 0, rank - 1)) : 0};
    draw_shape(rank, (int)random_in(&seed, 0, 24), sample.shape);
    if (is_product(form) && gradient->product.a == gradient->product.b)
        sample.shape[rank - 1] = sample.shape[rank - 2] = sample.shape[rank - 3] %= 1024;
    okl_tensor t[OKL_MAX_TENSORS];
    okl_scalar scalars[OKL_MAX_SCALARS];
    uint32_t left;
    OKL_TRY(okl__describe_sample(op, form, &sample, t, &left));
    if (is_too_large(op, t)) return OKL_ERROR_SHAPE;
    for (int i = op->out_count + op->in_count - 1; i >= 0; i--) {
        const bool is_whole = op->whole >> i & 1, is_input = i >= op->out_count;
        const bool may_shrink = is_input && !(gradient->seeds >> i & 1) &&
                                (i > op->out_count || !op->takes_axes) &&
                                (!is_whole || is_product(form));
        for (int d = 0; may_shrink && d < t[i].rank - 2 * is_whole; d++)
            if (one_in(3)) t[i].shape[d] = 1;
        if (is_input && form->code->subscripted >> i & 1) draw_shape(t[i].rank, 10, t[i].shape);
        const okl_tensor *like = &t[is_input ? i : gradient->of[i]];
        t[i] = draw_tensor(draw_dtype(form, i), like->rank, like->shape, is_input, mess);
    }
    return okl__call_with_guesses(ctx, op, t, scalars, sample.axes);
}

static okl_status draw_call(const okl_op *op, const okl_form *form) {
    const okl_code *code = form->code;
    const int least = is_product(form) ? 2 : 0, mess = one_in(3) ? 1000 : 3;
    const int rank = (int)random_in(&seed, least, one_in(8) ? OKL_MAX_RANK : 4);
    const int bits = (int)random_in(&seed, 0, one_in(6) ? 33 : 24);
    int64_t shape[OKL_MAX_RANK], depth;
    draw_shape(rank, bits, shape);
    const bool square =
        is_product(form) && last_step(form)->product.a == last_step(form)->product.b;
    draw_shape(1, (int)random_in(&seed, 0, bits > 24 || (square && bits > 8) ? 8 : 16), &depth);
    for (int d = 0; is_product(form) && d < rank - 5; d++) shape[d] = shape[d] > 1 && d < 3 ? 2 : 1;
    okl_tensor tensors[OKL_MAX_TENSORS] = {OKL_EMPTY};
    for (int i = 0; i < op->out_count + op->in_count; i++) {
        okl_tensor own = {.rank = rank};
        for (int d = 0; d < rank; d++) own.shape[d] = shape[d];
        if (is_product(form) && i == last_step(form)->product.a) own.shape[rank - 1] = depth;
        if (is_product(form) && i == last_step(form)->product.b) own.shape[rank - 2] = depth;
        if (code->subscripted >> i & 1 && !is_product(form))
            draw_shape(own.rank = code->ranks[i], one_in(4) ? 33 : 10, own.shape);
        tensors[i].dtype = form->dtypes[i];
        if (i >= op->out_count || !(code->flags & OKL_CODE_PER_ROW))
            tensors[i] =
                draw_tensor(draw_dtype(form, i), own.rank, own.shape, i >= op->out_count, mess);
    }
    okl_tensor ins[OKL_MAX_TENSORS] = {OKL_EMPTY};
    for (int i = 0; i < op->in_count; i++) ins[i] = tensors[op->out_count + i];
    /* An input that overlaps the output is copied first. */
    if (op->in_count && !op->whole && ins->dtype == tensors->dtype && tensors->rank && one_in(6))
        *ins = okl_flip(*tensors, OKL_AXIS(0));
    okl_scalar scalars[OKL_MAX_SCALARS];
    for (int i = 0; i < op->scalar_count; i++) scalars[i] = okl_scalar_i64(1);
    okl_axes axes = (okl_axes)random_bits(&seed) & ((1U << rank) - 1);
    if (code->flags & OKL_CODE_SCANS && rank) axes = OKL_AXIS(axes % rank);
    okl_status status = okl_call(ctx, op, tensors, op->out_count, ins, op->in_count, scalars,
                                 op->scalar_count, op->takes_axes ? axes : 0);
    if (status == OKL_OK && tensors->rank && bits < 30 && one_in(4)) {
        const okl_tensor parts[] = {
            *tensors, draw_tensor(tensors->dtype, tensors->rank, tensors->shape, true, mess)};
        okl_tensor joined = OKL_EMPTY;
        status = okl_concat(ctx, &joined, parts, 2, (int)random_in(&seed, 0, tensors->rank - 1));
    }
    return status;
}

/* Every kernel of that family is listed. */
static bool only_maps(const okl_form *form) {
    const okl_nest *nest = form->code->nest;
    for (int i = 0; nest && i < nest->pass_count; i++)
        if (last_step(&(okl_form){.code = nest->passes[i].code})->family != OKL_FAMILY_MAP)
            return false;
    return last_step(form)->family == OKL_FAMILY_MAP && !form->code->gradient;
}

/* Returns how many calls the op took. The rest must fail on their shapes, or its `require`. */
static int try_form(const okl_op *op, const okl_form *form, int calls) {
    okl_op alone = *op;
    alone.forms = form;
    alone.form_count = 1;
    const int arch = architectures[random_in(&seed, 0, COUNT(architectures) - 1)];
    open_listed(arch, &alone, (okl_precompile_options){.minimal = true});
    int taken = 0;
    for (int i = 0; i < calls; i++) {
        doing("%s, form %d, sm_%d, call %d", op->name, (int)(form - op->forms), arch, i);
        const okl_status status = (form->code->gradient ? draw_gradient_call
                                   : form->code->nest   ? draw_named_call
                                                        : draw_call)(&alone, form);
        taken += status == OKL_OK;
        if (status != OKL_ERROR_SHAPE && status != OKL_ERROR_VALUE && !EXPECT_OK(status)) break;
    }
    const bool tuned =
        (op->takes_axes && last_step(form)->family != OKL_FAMILY_MAP) || is_product(form);
    if (only_maps(form)) EXPECT(listed.misses == 0, "%d kernels are not listed", listed.misses);
    if (tuned && taken > calls / 4) EXPECT(listed.misses > 0, "no general kernel was tried");
    okl_close(ctx);
    ctx = NULL;
    return taken;
}

/* One form of every third op, of the catalogue and the tests, and of each gradient or op with named
 * indices; with --full, every form of all. */
TEST(random_calls_need_only_listed_kernels) {
    ASSERT_OK(spec_register());
    int made = 0, taken = 0;
    for (int n = 0; okl_nth_op(n); n++) {
        const okl_op *op = okl_nth_op(n);
        const int calls = (op->takes_axes || op->whole ? 60 : 100) * (full ? 4 : 1);
        for (int f = 0; f < op->form_count; f++) {
            if (!full && ((n % 3 && !op->forms->code->nest && !op->forms->code->gradient) ||
                          f != n * 7 % op->form_count))
                continue;
            seed = 1000 * (uint64_t)n + (uint64_t)f;
            taken += try_form(op, &op->forms[f], calls);
            made += calls;
        }
    }
    okl__log("%d of %d calls were taken", taken, made);
    ck_assert_int_gt(taken, made * 8 / 10);
}

TEST(lookup_tables_are_listed) {
    open_listed(90, okl_op_gelu(), (okl_precompile_options){.dtypes = 1 << OKL_BF16});
    okl_tensor x, y = OKL_EMPTY;
    ASSERT_OK(okl_alloc(ctx, &x, OKL_BF16, OKL_SHAPE(1 << 24)));
    EXPECT_OK(okl_gelu(ctx, &y, x));
    ck_assert_int_eq(okl_stat(ctx, "launches"), 2); /* one fills the table, and one looks up */
    okl_close(ctx);
}

TEST(an_output_of_another_dtype_can_be_downloaded) {
    open_listed(90, okl_op_argmax(),
                (okl_precompile_options){.dtypes = 1 << OKL_F32, .minimal = true});
    okl_tensor x, best = OKL_EMPTY, host = okl_host(host_memory, OKL_I64, OKL_SHAPE(8));
    ASSERT_OK(okl_alloc(ctx, &x, OKL_F32, OKL_SHAPE(8, 100)));
    EXPECT_OK(okl_argmax(ctx, &best, x, OKL_AXIS(1)));
    EXPECT_OK(okl_copy(ctx, &host, best));
    okl_close(ctx);
}

TEST(i32_indices_can_be_uploaded_and_get_tuned_kernels) {
    open_listed(90, okl_op_cross_entropy(), (okl_precompile_options){.dtypes = 1 << OKL_BF16});
    ctx->target = okl__cuda_target(90);
    fake.most_shared = ctx->target.shared_bytes;
    okl_tensor x, target, loss = OKL_EMPTY;
    ASSERT_OK(okl_alloc(ctx, &x, OKL_BF16, OKL_SHAPE(1024, 50257)));
    ASSERT_OK(okl_alloc(ctx, &target, OKL_I32, OKL_SHAPE(1024)));
    EXPECT_OK(okl_copy(ctx, &target, okl_host(host_memory, OKL_I32, OKL_SHAPE(1024))));
    EXPECT_OK(okl_cross_entropy(ctx, &loss, x, target));
    ck_assert_int_eq(listed.misses, 0);
    okl_close(ctx);
}

TEST(the_shapes_of_a_transformer_get_their_tuned_kernels) {
    static const int64_t tokens[] = {1, 512, 4096}, widths[] = {768, 3072, 4096};
    const okl_precompile_options options = {.dtypes = 1 << OKL_BF16};
    const okl_op *const ops[] = {okl_op_softmax(), okl_op_rms_norm(), okl_op_sum(), okl_op_matmul(),
                                 NULL};
    for (int i = 0; ops[i]; i++) {
        open_listed(90, ops[i], options);
        ctx->target = okl__cuda_target(90);
        fake.most_shared = ctx->target.shared_bytes;
        for (int n = 0; n < COUNT(tokens) * COUNT(widths); n++) {
            const int64_t width = widths[n % COUNT(widths)];
            okl_tensor in[2], out = OKL_EMPTY;
            const okl_scalar eps = okl_scalar_f64(1e-5);
            ASSERT_OK(okl_alloc(ctx, in, OKL_BF16, OKL_SHAPE(tokens[n / COUNT(widths)], width)));
            ASSERT_OK(
                okl_alloc(ctx, in + 1, OKL_BF16, ops[i]->whole ? 2 : 1, (int64_t[]){width, width}));
            EXPECT_OK(okl_call(ctx, ops[i], &out, 1, in, ops[i]->in_count, &eps,
                               ops[i]->scalar_count, ops[i]->takes_axes ? OKL_AXIS(-1) : 0));
        }
        EXPECT(listed.misses == 0, "%s: %d tuned kernels are not listed", ops[i]->name,
               listed.misses);
        okl_close(ctx);
    }
}
