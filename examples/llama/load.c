/* Puts a model on the device. */
#include "llama.h"
#include "model.h"
#include "weights.h"

#include <inttypes.h>

typedef struct {
    weights w;
    layout how;
    char scope[48]; /* the start of the keys */
} loader;

static okl_tensor make(const loader *l, okl_dtype dtype, int rank, const int64_t *shape) {
    okl_tensor t;
    check(okl_alloc(l->w.ctx, &t, dtype, rank, shape));
    return t;
}

static okl_tensor filled(loader *l, const char *name, okl_tensor to) {
    char key[128];
    snprintf(key, sizeof key, "%s%s.weight", l->scope, name);
    read_weight(&l->w, key, to);
    return to;
}

static okl_tensor load_gain(loader *l, const char *name, int64_t width) {
    return filled(l, name, make(l, l->how.dtype, OKL_SHAPE(width)));
}

static bool is_packed(const loader *l) {
    return l->how.weights == OKL_U8 || l->how.weights == OKL_I8;
}

static okl_tensor unpacked_matrix(const loader *l, int64_t rows, int64_t columns) {
    if (is_packed(l) && columns % 32)
        fail("cannot quantise rows of %" PRId64 " weights: blocks have 32", columns);
    return make(l, is_packed(l) ? OKL_F32 : l->how.weights, OKL_SHAPE(rows, columns));
}

static okl_tensor packed(const loader *l, okl_tensor matrix) {
    if (!is_packed(l)) return matrix;
    okl_tensor blocks = OKL_EMPTY;
    const bool is_q4 = l->how.weights == OKL_U8;
    check((is_q4 ? okl_quantize_q4_0 : okl_quantize_q8_0)(l->w.ctx, &blocks, matrix));
    check(okl_free(&matrix));
    return okl_view_as(blocks, l->how.weights);
}

static okl_tensor load_matrix(loader *l, const char *name, int64_t rows, int64_t columns) {
    return packed(l, filled(l, name, unpacked_matrix(l, rows, columns)));
}

/* The files pair row d of a head with row d + size / 2. Here they become neighbours, which leaves
 * the product of a query and a key as it was. */
static void fill_in_pairs(loader *l, const char *name, okl_tensor to, int64_t size) {
    const int64_t heads = to.shape[0] / size, width = to.shape[1];
    okl_tensor halves = filled(l, name, make(l, to.dtype, 2, to.shape));
    to = okl_transpose(okl_reshape(to, OKL_SHAPE(heads, size / 2, 2, width)), 1, 2);
    check(okl_copy(l->w.ctx, &to, okl_reshape(halves, 4, to.shape)));
    check(okl_free(&halves));
}

static layer load_layer(loader *l, const config *c) {
    const int64_t queries = c->heads * c->head_size, keys = c->key_heads * c->head_size;
    layer it = {.attention_gain = load_gain(l, "input_layernorm", c->width)};
    const okl_tensor all = unpacked_matrix(l, queries + 2 * keys, c->width);
    fill_in_pairs(l, "self_attn.q_proj", okl_slice(all, 0, 0, queries, 1), c->head_size);
    fill_in_pairs(l, "self_attn.k_proj", okl_slice(all, 0, queries, queries + keys, 1),
                  c->head_size);
    filled(l, "self_attn.v_proj", okl_slice(all, 0, queries + keys, OKL_END, 1));
    it.qkv = packed(l, all);
    it.attention_out = load_matrix(l, "self_attn.o_proj", c->width, queries);
    it.mlp_gain = load_gain(l, "post_attention_layernorm", c->width);
    it.gate = load_matrix(l, "mlp.gate_proj", c->hidden, c->width);
    it.up = load_matrix(l, "mlp.up_proj", c->hidden, c->width);
    it.down = load_matrix(l, "mlp.down_proj", c->width, c->hidden);
    it.cache = make(l, l->how.dtype, OKL_SHAPE(l->how.positions, 2 * keys));
    return it;
}

static void make_state(const loader *l, model *m) {
    const config *c = &m->c;
    const okl_dtype dtype = l->how.dtype;
    const int64_t queries = c->heads * c->head_size, keys = c->key_heads * c->head_size;
    const int64_t fed = l->how.positions < MOST_FED ? l->how.positions : MOST_FED;
    m->frequency = make(l, OKL_F32, OKL_SHAPE(queries / 2 + keys));
    check(llama_frequencies(m->ctx, &m->frequency, c->head_size, queries + keys, c->rope.theta,
                            c->rope.factor, c->rope.low, c->rope.high, c->rope.trained));
    m->text = make(l, OKL_I64, OKL_SHAPE(l->how.positions));
    m->at = make(l, OKL_I64, 0, NULL);
    m->seed = make(l, OKL_U64, 0, NULL);
    m->x = make(l, dtype, OKL_SHAPE(fed, c->width));
    m->qkv = make(l, dtype, OKL_SHAPE(fed, queries + 2 * keys));
    m->mixed = make(l, dtype, OKL_SHAPE(fed, queries));
    m->hidden = make(l, dtype, OKL_SHAPE(fed, c->hidden));
    m->logits = make(l, OKL_F32, OKL_SHAPE(c->vocabulary));
    m->best = make(l, OKL_F32, OKL_SHAPE(c->vocabulary));
    m->best_tokens = make(l, OKL_I64, OKL_SHAPE(c->vocabulary));
}

model load_model(okl_context *ctx, const char *folder, config c, layout how) {
    loader l = {open_weights(ctx, folder), how, ""};
    model m = {.ctx = ctx, .c = c, .layers = allocate(c.layers, sizeof(layer))};
    m.embeddings = load_matrix(&l, "model.embed_tokens", c.vocabulary, c.width);
    m.unembeddings = c.tied ? m.embeddings : load_matrix(&l, "lm_head", c.vocabulary, c.width);
    m.last_gain = load_gain(&l, "model.norm", c.width);
    for (int i = 0; i < c.layers; i++) {
        snprintf(l.scope, sizeof l.scope, "model.layers.%d.", i);
        m.layers[i] = load_layer(&l, &c);
    }
    make_state(&l, &m);
    close_weights(&l.w);
    check(okl_trim(ctx));
    return m;
}
