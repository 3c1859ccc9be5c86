#include "options.h"

#include "support.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] =
    "usage: llama [OPTIONS] FOLDER PROMPT          continues the prompt\n"
    "       llama [OPTIONS] --random SIZE LENGTH   times 135M, 1B or 8B random weights\n"
    "FOLDER holds config.json, tokenizer.json, and model.safetensors or its shards.\n"
    "  --device NAME    cuda, opencl or cpu; by default the best one present\n"
    "  --dtype NAME     of activations and the cache: bf16 (the default) or f32\n"
    "  --weights NAME   bf16, f32, q8_0 or q4_0; by default the dtype\n"
    "  --tokens N       the most tokens to add; 128 by default\n"
    "  --temperature X  0, the default, always takes the likeliest token\n"
    "  --top-k N        draw from the N likeliest; 50 by default, and 0 for all\n"
    "  --top-p X        and of those, from the fewest whose chances reach X; 0.9 by default\n"
    "  --seed N         0 by default\n"
    "  --rounds N       do it all N times, each with the next seed\n"
    "  --ids            print the prompt's token ids, then each new id and its log-probability\n";

static const double MOST = 1e15; /* of a whole number, which a double must hold */

static okl_dtype format(const char *name, const char *text, int choices) {
    static const char *const names[] = {"bf16", "f32", "q8_0", "q4_0"};
    static const okl_dtype dtypes[] = {OKL_BF16, OKL_F32, OKL_I8, OKL_U8};
    for (int i = 0; i < choices; i++)
        if (strcmp(text, names[i]) == 0) return dtypes[i];
    fail("%s takes bf16%s, not '%s'", name, choices == 2 ? " or f32" : ", f32, q8_0 or q4_0", text);
}

options parse_options(int argc, char **argv) {
    static const struct option known[] = {{"device", required_argument, NULL, 'd'},
                                          {"dtype", required_argument, NULL, 'a'},
                                          {"weights", required_argument, NULL, 'w'},
                                          {"tokens", required_argument, NULL, 'n'},
                                          {"temperature", required_argument, NULL, 't'},
                                          {"top-k", required_argument, NULL, 'k'},
                                          {"top-p", required_argument, NULL, 'p'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"rounds", required_argument, NULL, 'r'},
                                          {"random", required_argument, NULL, 'z'},
                                          {"ids", no_argument, NULL, 'i'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    options o = {.how.dtype = OKL_BF16, .draw = {0, 0.9, 50}, .wanted = 128, .rounds = 1};
    int letter;
    while ((letter = getopt_long(argc, argv, "", known, NULL)) != -1 && !strchr("h?", letter)) {
        if (letter == 'd') o.device = optarg;
        if (letter == 'a') o.how.dtype = format("--dtype", optarg, 2);
        if (letter == 'w') o.how.weights = format("--weights", optarg, 4);
        if (letter == 'n') o.wanted = whole("--tokens", optarg, 1, MOST);
        if (letter == 't') o.draw.temperature = number("--temperature", optarg, 0, 1e6);
        if (letter == 'k') o.draw.top_k = whole("--top-k", optarg, 0, MOST);
        if (letter == 'p') o.draw.top_p = number("--top-p", optarg, 0, 1);
        if (letter == 's') o.seed = whole("--seed", optarg, 0, MOST);
        if (letter == 'r') o.rounds = whole("--rounds", optarg, 1, MOST);
        if (letter == 'z') o.size = optarg;
        if (letter == 'i') o.ids = true;
    }
    if (letter != -1 || argc - optind != (o.size ? 1 : 2)) {
        fputs(USAGE, letter == 'h' ? stdout : stderr);
        exit(letter == 'h' ? EXIT_SUCCESS : 2);
    }
    if (o.size)
        o.length = whole("LENGTH", argv[optind], 1, MOST);
    else
        o.folder = argv[optind], o.prompt = argv[optind + 1];
    if (!o.how.weights) o.how.weights = o.how.dtype;
    return o;
}
