/* Continues a text with a Llama. */
#include "llama.h"
#include "options.h"
#include "tokenizer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* To read tokens the host must wait for the device, which then stands idle until it has new work.
 * So they are made and read in bursts, which grow until one takes this many seconds. */
static const double BURST = 0.02;

typedef struct {
    options o;
    tokenizer t;
    model m;
    okl_graph *step;       /* makes one token */
    int64_t *text, prompt; /* the host's copy, and how many of its tokens were given */
} job;

static void read_prompt(job *j, const config *c) {
    j->text = allocate(c->positions + MOST_OPENING + (j->o.prompt ? strlen(j->o.prompt) : 0),
                       sizeof *j->text);
    j->prompt = j->o.prompt ? encode(&j->t, j->o.prompt, j->text) : j->o.length;
    if (j->prompt == 0) fail("the prompt is empty");
    if (j->o.wanted > c->positions - j->prompt)
        fail("the prompt is too long: its %" PRId64 " tokens and %" PRId64
             " new ones exceed the model's %" PRId64 " positions",
             j->prompt, j->o.wanted, c->positions);
    for (int64_t i = 0; i < j->o.length; i++) j->text[i] = i * 7919 % c->vocabulary;
}

static void take_in_prompt(job *j, uint64_t seed) {
    model *m = &j->m;
    const int64_t start = 0;
    okl_tensor given = okl_slice(m->text, 0, 0, j->prompt, 1);
    check(okl_copy(m->ctx, &given, okl_host(j->text, OKL_I64, 1, &j->prompt)));
    check(okl_copy(m->ctx, &m->at, okl_host(&start, OKL_I64, 0, NULL)));
    check(okl_copy(m->ctx, &m->seed, okl_host(&seed, OKL_U64, 0, NULL)));
    for (int64_t left = j->prompt; left > 0; left -= MOST_FED)
        feed(m, left < MOST_FED ? left : MOST_FED);
    choose(m, j->o.draw);
}

static void record_step(job *j) {
    check(okl_record(j->m.ctx));
    feed(&j->m, 1);
    choose(&j->m, j->o.draw);
    check(okl_record_end(j->m.ctx, &j->step));
}

static void print_id(const model *m, int64_t token) {
    float log_probability = 0;
    okl_tensor out = okl_host(&log_probability, OKL_F32, 0, NULL);
    check(llama_confidence(m->ctx, &out, m->logits, token));
    printf("%" PRId64 " %.6f\n", token, log_probability);
}

/* Waits for some tokens and prints them. Returns whether the text goes on. */
static bool show(job *j, int64_t from, int64_t count) {
    okl_tensor copy = okl_host(j->text + from, OKL_I64, 1, &count);
    check(okl_copy(j->m.ctx, &copy, okl_slice(j->m.text, 0, from, from + count, 1)));
    bool goes_on = true;
    for (const int64_t *token = j->text + from; goes_on && count-- > 0; token++) {
        goes_on = !is_end(&j->m.c, *token);
        if (j->o.ids)
            print_id(&j->m, *token);
        else if (j->o.prompt && goes_on)
            print_token(&j->t, *token);
    }
    fflush(stdout);
    return goes_on;
}

static void generate(job *j, uint64_t seed) {
    for (int64_t i = 0; j->o.ids && i < j->prompt; i++)
        printf("%" PRId64 "%c", j->text[i], i + 1 < j->prompt ? ' ' : '\n');
    const double start = seconds();
    take_in_prompt(j, seed);
    bool goes_on = show(j, j->prompt, 1);
    const double first = seconds();
    int64_t made = 1;
    for (int64_t burst = 1; goes_on && made < j->o.wanted;) {
        const double before = seconds();
        const int64_t count = burst < j->o.wanted - made ? burst : j->o.wanted - made;
        for (int64_t i = 0; i < count; i++) check(okl_replay(j->step));
        goes_on = show(j, j->prompt + made, count);
        made += count;
        if (seconds() - before < BURST && !j->o.ids) burst *= 2;
    }
    const double prompt = first - start, rest = seconds() - first;
    if (j->o.prompt && !j->o.ids) putchar('\n');
    if (fflush(stdout) != 0 || ferror(stdout)) fail("cannot write the output");
    fprintf(stderr, "%s: a prompt of %" PRId64 " in %.3f ms (%.1f tokens/s)",
            okl_device_name(j->m.ctx), j->prompt, 1e3 * prompt, (double)j->prompt / prompt);
    if (made > 1)
        fprintf(stderr, ", then %.4f ms a token (%.1f tokens/s)", 1e3 * rest / (double)(made - 1),
                (double)(made - 1) / rest);
    fputc('\n', stderr);
}

int main(int argc, char **argv) {
    job j = {.o = parse_options(argc, argv)};
    const config c = j.o.folder ? read_config(j.o.folder) : config_of_size(j.o.size);
    if (j.o.folder) j.t = load_tokenizer(j.o.folder, c.vocabulary);
    read_prompt(&j, &c);

    okl_context *ctx;
    check(okl_open(&ctx, j.o.device));
    j.o.how.positions = j.prompt + j.o.wanted;
    j.m = load_model(ctx, j.o.folder, c, j.o.how);
    record_step(&j);
    for (int64_t round = 0; round < j.o.rounds; round++) generate(&j, (uint64_t)(j.o.seed + round));
    okl_graph_free(j.step);
    okl_close(ctx);
    free(j.m.layers);
    free(j.text);
    free_tokenizer(&j.t);
    return EXIT_SUCCESS;
}
