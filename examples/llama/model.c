#include "model.h"

#include "llama.h"
#include "support.h"

static okl_tensor first(okl_tensor t, int64_t count) {
    return okl_slice(t, 0, 0, count, 1);
}

static okl_tensor last(okl_tensor t) {
    return okl_slice(t, 0, t.shape[0] - 1, OKL_END, 1);
}

static okl_tensor every_other(okl_tensor t, int64_t column) {
    return okl_slice(t, 1, column, OKL_END, 2);
}

/* Views some heads of [tokens, columns] as [tokens, heads, size]. */
static okl_tensor heads_of(const model *m, okl_tensor t, int64_t from, int64_t count) {
    t = okl_reshape(t, OKL_SHAPE(t.shape[0], t.shape[1] / m->c.head_size, m->c.head_size));
    return okl_slice(t, 1, from, from + count, 1);
}

/* Leaves what the tokens of x attend to in m->mixed. */
static void attend(const model *m, const layer *l, okl_tensor x) {
    const int64_t heads = m->c.heads, key_heads = m->c.key_heads;
    const okl_tensor qkv = first(m->qkv, x.shape[0]);
    okl_tensor even = every_other(qkv, 0), even_cache = every_other(l->cache, 0);
    okl_tensor odd = every_other(qkv, 1), odd_cache = every_other(l->cache, 1);
    check(llama_project(m->ctx, &even, &odd, &even_cache, &odd_cache, x, l->attention_gain, l->qkv,
                        m->frequency, m->at, m->c.epsilon));

    const okl_tensor keys = heads_of(m, l->cache, 0, key_heads);
    const okl_tensor values = heads_of(m, l->cache, key_heads, key_heads);
    okl_tensor mixed = heads_of(m, first(m->mixed, x.shape[0]), 0, heads);
    check(llama_attend(m->ctx, &mixed, heads_of(m, qkv, 0, heads), keys, values, m->at));
}

/* Adds that to x, and then the feed-forward network. */
static void update(const model *m, const layer *l, okl_tensor x, okl_tensor mixed) {
    okl_tensor hidden = first(m->hidden, x.shape[0]);
    check(llama_add_linear(m->ctx, &x, x, mixed, l->attention_out));
    check(llama_expand(m->ctx, &hidden, x, l->mlp_gain, l->gate, l->up, m->c.epsilon));
    check(llama_add_linear(m->ctx, &x, x, hidden, l->down));
}

void feed(model *m, int64_t count) {
    okl_tensor x = first(m->x, count), mixed = first(m->mixed, count);
    check(llama_embed(m->ctx, &x, m->embeddings, m->text, m->at));
    for (int i = 0; i < m->c.layers; i++) {
        attend(m, &m->layers[i], x);
        if (i == m->c.layers - 1) x = last(x), mixed = last(mixed); /* the rest are in the cache */
        update(m, &m->layers[i], x, mixed);
    }
    check(llama_advance(m->ctx, &m->at, m->at, count));
    okl_tensor logits = okl_reshape(m->logits, OKL_SHAPE(1, m->c.vocabulary));
    check(llama_predict(m->ctx, &logits, x, m->last_gain, m->unembeddings, m->c.epsilon));
}

void choose(model *m, sampling s) {
    if (s.temperature == 0 || s.top_k == 1) {
        check(llama_choose_likeliest(m->ctx, &m->text, m->logits, m->at));
        return;
    }
    const int64_t k = s.top_k && s.top_k < m->c.vocabulary ? s.top_k : m->c.vocabulary;
    okl_tensor best = first(m->best, k), tokens = first(m->best_tokens, k);
    check(okl_topk(m->ctx, &best, &tokens, m->logits, k, 0, true));
    check(llama_choose(m->ctx, &m->text, best, tokens, m->seed, m->at, s.temperature, s.top_p));
}
