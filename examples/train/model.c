#include "model.h"

#include "../shared/program.h"
#include "train.h"

#include <math.h>

static int64_t last_block(options o) {
    return 2 * o.layers;
}

static bool attends(int64_t i) {
    return i % 2 == 0;
}

/* Takes a matrix off the front of a buffer. */
static okl_tensor take(okl_tensor *rest, int64_t rows, int64_t columns) {
    const okl_tensor front = okl_slice(*rest, 0, 0, rows * columns, 1);
    *rest = okl_slice(*rest, 0, rows * columns, OKL_END, 1);
    return okl_reshape(front, OKL_SHAPE(rows, columns));
}

static int64_t count_weights(options o) {
    return (o.context + 2 * (int64_t)BYTES + last_block(o) + 1 + 12 * o.layers * o.width) * o.width;
}

double least_bytes(options o, int64_t rows) {
    const double size = (double)okl_dtype_size(o.dtype), tokens = (double)(rows * o.context);
    const int64_t per_token = (18 * o.layers + 19) * o.width + 2 * (int64_t)BYTES;
    return (double)count_weights(o) * (2 * size + 12) + tokens * (double)per_token * size;
}

static parameters make_parameters(okl_context *ctx, options o) {
    const int64_t last = last_block(o);
    parameters p = {.blocks = allocate((size_t)last + 1, sizeof(block))};
    check(okl_alloc(ctx, &p.all, o.dtype, OKL_SHAPE(count_weights(o))));
    okl_tensor rest = p.all;
    p.places = take(&rest, o.context, o.width);
    p.bytes = take(&rest, BYTES, o.width);
    for (int64_t i = 0; i <= last; i++) {
        block *b = &p.blocks[i];
        b->gain = okl_reshape(take(&rest, 1, o.width), OKL_SHAPE(o.width));
        b->in = take(&rest, i == last ? BYTES : (attends(i) ? 3 : 4) * o.width, o.width);
        if (i < last) b->out = take(&rest, o.width, (attends(i) ? 1 : 4) * o.width);
    }
    return p;
}

model make_model(okl_context *ctx, options o) {
    model m = {ctx, o, make_parameters(ctx, o), make_parameters(ctx, o), OKL_EMPTY};
    check(okl_alloc(ctx, &m.seed, OKL_U64, 0, NULL));
    return m;
}

pass make_pass(const model *m, okl_tensor text, int64_t first, double dropout) {
    return (pass){text, first, dropout, allocate((size_t)last_block(m->o) + 2, sizeof(state))};
}

/* Views one part of t, such as the keys in `wide`, as [rows, heads, places, size]. */
static okl_tensor heads(const model *m, okl_tensor t, int64_t part) {
    t = okl_slice(t, 2, part * m->o.width, (part + 1) * m->o.width, 1);
    t = okl_reshape(t, OKL_SHAPE(t.shape[0], t.shape[1], m->o.heads, -1));
    return okl_transpose(t, 1, 2);
}

static double scale(options o) {
    return sqrt((double)o.heads / (double)o.width);
}

static void attend(const model *m, state *s) {
    check(okl_alloc(m->ctx, &s->mixed, m->o.dtype, 3, s->normed.shape));
    okl_tensor out = heads(m, s->mixed, 0);
    check(okl_attention(m->ctx, &out, heads(m, s->wide, 0), heads(m, s->wide, 1),
                        heads(m, s->wide, 2), scale(m->o), true));
}

static void attend_grad(const model *m, const state *s, const state *d) {
    okl_tensor d_q = heads(m, d->wide, 0), d_k = heads(m, d->wide, 1), d_v = heads(m, d->wide, 2);
    check(okl_attention_grad(m->ctx, &d_q, &d_k, &d_v, heads(m, s->wide, 0), heads(m, s->wide, 1),
                             heads(m, s->wide, 2), heads(m, d->mixed, 0), scale(m->o), true));
}

okl_tensor forward(const model *m, pass *p) {
    okl_context *ctx = m->ctx;
    state *s = p->states;
    check(train_embed(ctx, &s->stream, &s->branch, m->w.places, m->w.bytes, p->text));
    for (int64_t i = 0;; i++, s++) {
        const block *w = &m->w.blocks[i];
        check(train_join(ctx, &s[1].stream, &s->normed, s->stream, s->branch, w->gain, m->seed,
                         i * m->o.batch + p->first, p->dropout));
        check(train_linear(ctx, &s->wide, s->normed, w->in));
        if (i == last_block(m->o)) return s->wide;
        if (attends(i))
            attend(m, s);
        else
            check(okl_gelu(ctx, &s->mixed, s->wide));
        check(train_linear(ctx, &s[1].branch, s->mixed, w->out));
    }
}

/* The calls of forward(), in reverse. The gradient of an op takes that op's inputs, then the
 * gradients of its outputs, then its scalars. Each tensor has one reader, so none needs a sum. */
void backward(model *m, const pass *p, okl_tensor d_logits) {
    okl_context *ctx = m->ctx;
    const int64_t last = last_block(m->o);
    state turns[2] = {0}; /* a block needs only its own gradients and the next one's */
    check(okl_alloc(ctx, &turns[0].wide, m->o.dtype, 3, p->states->wide.shape));
    check(okl_alloc(ctx, &turns[1].stream, m->o.dtype, 3, p->states->stream.shape));
    check(okl_fill(ctx, &turns[1].stream, 0)); /* nothing reads the last stream */
    for (int64_t i = last; i >= 0; i--) {
        const block *w = &m->w.blocks[i];
        block *d_w = &m->d_w.blocks[i];
        const state *s = &p->states[i], *d_next = &turns[1 - i % 2];
        state *d = &turns[i % 2];
        if (i < last) {
            check(train_linear_grad(ctx, &d->mixed, &d_w->out, s->mixed, w->out, d_next->branch));
            if (attends(i))
                attend_grad(m, s, d);
            else
                check(okl_gelu_grad(ctx, &d->wide, s->wide, d->mixed));
        }
        check(train_linear_grad(ctx, &d->normed, &d_w->in, s->normed, w->in,
                                i < last ? d->wide : d_logits));
        check(train_join_grad(ctx, &d->stream, &d->branch, &d_w->gain, s->stream, s->branch,
                              w->gain, m->seed, d_next->stream, d->normed,
                              i * m->o.batch + p->first, p->dropout));
    }
    check(train_embed_grad(ctx, &m->d_w.places, &m->d_w.bytes, m->w.places, m->w.bytes, p->text,
                           turns[0].stream, turns[0].branch));
}
