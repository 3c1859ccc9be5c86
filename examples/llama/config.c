#include "config.h"

#include "support.h"

#include <string.h>

enum { MOST_LAYERS = 1024, MOST_HEADS = 4096, MOST_SIZE = 1 << 24 };

/* Settings that would make it another network. Each may be absent or null, or have this value. */
static const char PLAIN[] =
    "{\"model_type\": \"llama\", \"hidden_act\": \"silu\", \"attention_bias\": false,"
    " \"mlp_bias\": false, \"rope_interleaved\": false, \"sliding_window\": null,"
    " \"partial_rotary_factor\": 1.0, \"quantization_config\": null}";

/* A `usual` of 0 means that it must be there. */
static int64_t size_named(const json_t *object, const char *name, int64_t usual, int most) {
    const json_t *value = member(object, name);
    const int64_t size = value ? json_integer_value(value) : usual;
    if (size < 1 || size > most)
        fail("config.json needs \"%s\", an integer from 1 to %d", name, most);
    return size;
}

static double number_named(const json_t *object, const char *name, double usual) {
    const json_t *value = member(object, name);
    const double number = value ? json_number_value(value) : usual;
    if (number < 1e-30 || number > 1e30) fail("config.json needs \"%s\", a positive number", name);
    return number;
}

/* Version 5 of transformers renamed rope_scaling, and moved rope_theta into it. */
static void read_rope(config *c, const json_t *object) {
    const json_t *rope = member(object, "rope_scaling");
    if (!rope) rope = member(object, "rope_parameters");
    c->rope.theta = number_named(rope, "rope_theta", number_named(object, "rope_theta", 10000));
    c->rope.factor = c->rope.low = c->rope.trained = 1, c->rope.high = 2;
    const char *type = text_of(rope, member(rope, "rope_type") ? "rope_type" : "type");
    require_plain("config.json", rope, "{\"partial_rotary_factor\": 1.0}");
    if (!*type || strcmp(type, "default") == 0) return;
    if (strcmp(type, "llama3") != 0)
        fail("config.json: cannot run the rope scaling \"%s\", only \"llama3\"", type);
    c->rope.factor = number_named(rope, "factor", 0);
    c->rope.low = number_named(rope, "low_freq_factor", 0);
    c->rope.high = number_named(rope, "high_freq_factor", 0);
    c->rope.trained = number_named(rope, "original_max_position_embeddings", 0);
    if (c->rope.high <= c->rope.low)
        fail("config.json: \"high_freq_factor\" is not above \"low_freq_factor\"");
}

/* There may be one, or a list. */
static void add_ends(config *c, const json_t *object, const char *file) {
    const json_t *ends = member(object, "eos_token_id");
    for (size_t i = 0; i < (json_is_array(ends) ? json_array_size(ends) : ends != NULL); i++) {
        const json_t *end = json_is_array(ends) ? json_array_get(ends, i) : ends;
        if (!json_is_integer(end) || c->end_count == MOST_ENDS)
            fail("%s: \"eos_token_id\" is not a token or a list of a few", file);
        c->ends[c->end_count++] = json_integer_value(end);
    }
}

config read_config(const char *folder) {
    json_t *object = read_json_object(folder, "config.json");
    require_plain("config.json", object, PLAIN);
    config c = {.layers = size_named(object, "num_hidden_layers", 0, MOST_LAYERS),
                .width = size_named(object, "hidden_size", 0, MOST_SIZE),
                .hidden = size_named(object, "intermediate_size", 0, MOST_SIZE),
                .heads = size_named(object, "num_attention_heads", 0, MOST_HEADS),
                .vocabulary = size_named(object, "vocab_size", 0, MOST_SIZE),
                .positions = size_named(object, "max_position_embeddings", 2048, MOST_SIZE),
                .epsilon = number_named(object, "rms_norm_eps", 1e-6),
                .tied = json_is_true(member(object, "tie_word_embeddings"))};
    c.key_heads = size_named(object, "num_key_value_heads", c.heads, MOST_HEADS);
    c.head_size = size_named(object, "head_dim", c.width / c.heads, 256);
    if (c.heads % c.key_heads)
        fail("config.json: \"num_key_value_heads\" does not divide \"num_attention_heads\"");
    if (c.head_size % 2) fail("config.json: \"head_dim\" is odd");
    read_rope(&c, object);
    add_ends(&c, object, "config.json");
    json_decref(object);
    if (has_file(folder, "generation_config.json")) {
        object = read_json_object(folder, "generation_config.json");
        add_ends(&c, object, "generation_config.json");
        json_decref(object);
    }
    return c;
}

config config_of_size(const char *size) {
    static const struct {
        const char *name;
        config c;
    } known[] = {
        {"135M", {30, 576, 1536, 9, 3, 64, 49152, 8192, 1e-5, true, .rope = {1e5, 1, 1, 2, 1}}},
        {"1B", {16, 2048, 8192, 32, 8, 64, 128256, 8192, 1e-5, true, .rope = {5e5, 1, 1, 2, 1}}},
        {"8B", {32, 4096, 14336, 32, 8, 128, 128256, 8192, 1e-5, false, .rope = {5e5, 1, 1, 2, 1}}},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(size, known[i].name) == 0) return known[i].c;
    fail("--random knows the sizes 135M, 1B and 8B, not '%s'", size);
}

bool is_end(const config *c, int64_t token) {
    for (int i = 0; i < c->end_count; i++)
        if (c->ends[i] == token) return true;
    return false;
}
