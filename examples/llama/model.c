#include "model.h"

#include "llama.h"
#include "support.h"

static okl_tensor first(okl_tensor t, int64_t count) {
    return okl_slice(t, 0, 0, count, 1);
}

/* Views some heads of [tokens, columns] as [tokens, heads, size]. */
static okl_tensor heads_of(const model *m, okl_tensor t, int64_t from, int64_t count) {
    t = okl_reshape(t, OKL_SHAPE(t.shape[0], t.shape[1] / m->c.head_size, m->c.head_size));
    return okl_slice(t, 1, from, from + count, 1);
}

/* Adds attention to x, which gives y. */
static void add_attention(const model *m, const layer *l, okl_tensor x, okl_tensor y) {
    const int64_t count = x.shape[0], heads = m->c.heads, key_heads = m->c.key_heads;
    okl_tensor qkv = first(m->qkv, count), mixed = first(m->mixed, count), cache = l->cache;
    okl_tensor even = okl_slice(qkv, 1, 0, OKL_END, 2), odd = okl_slice(qkv, 1, 1, OKL_END, 2);
    check(llama_project(m->ctx, &even, &odd, x, l->attention_gain, l->qkv, m->frequency, m->at,
                        m->c.epsilon));
    check(llama_remember(m->ctx, &cache, okl_slice(qkv, 1, mixed.shape[1], OKL_END, 1), m->at));

    okl_tensor out = heads_of(m, mixed, 0, heads);
    check(llama_attend(m->ctx, &out, heads_of(m, qkv, 0, heads), heads_of(m, cache, 0, key_heads),
                       heads_of(m, cache, key_heads, key_heads), m->at));
    check(llama_absorb(m->ctx, &y, x, mixed, l->attention_out));
}

/* Adds the feed-forward network to y, which gives x. */
static void add_mlp(const model *m, const layer *l, okl_tensor y, okl_tensor x) {
    okl_tensor hidden = first(m->hidden, x.shape[0]);
    check(llama_expand(m->ctx, &hidden, y, l->mlp_gain, l->gate, l->up, m->c.epsilon));
    check(llama_absorb(m->ctx, &x, y, hidden, l->down));
}

void feed(model *m, int64_t count) {
    okl_tensor x = first(m->x, count), y = first(m->y, count);
    check(llama_embed(m->ctx, &x, m->embeddings, m->text, m->at));
    for (int i = 0; i < m->c.layers; i++) {
        add_attention(m, &m->layers[i], x, y);
        add_mlp(m, &m->layers[i], y, x);
    }
    check(llama_advance(m->ctx, &m->at, m->at, count));
    okl_tensor logits = okl_reshape(m->logits, OKL_SHAPE(1, m->c.vocabulary));
    check(llama_predict(m->ctx, &logits, okl_slice(x, 0, count - 1, count, 1), m->last_gain,
                        m->unembeddings, m->c.epsilon));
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
