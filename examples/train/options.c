#include "options.h"

#include "../shared/program.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] =
    "usage: [mpirun -n RANKS] train [OPTIONS] FILE    learns to predict the file's bytes\n"
    "  --device NAME   cuda, opencl or cpu; by default the best one present\n"
    "  --dtype NAME    of activations and gradients: f32 (the default) or bf16\n"
    "  --layers N      2 by default\n"
    "  --width N       channels; 64 by default\n"
    "  --heads N       which share the channels evenly; 4 by default\n"
    "  --context N     bytes in a row; 64 by default\n"
    "  --batch N       rows in a step, over all ranks; 16 by default\n"
    "  --steps N       500 by default\n"
    "  --rate X        of learning, which falls from this to 0; 0.01 by default\n"
    "  --dropout X     0.1 by default\n"
    "  --clip X        the greatest norm of a gradient; 1 by default\n"
    "  --seed N        0 by default\n"
    "  --every N       steps between lines of output; 25 by default\n"
    "  --sample N      bytes that the model writes at the end; 200 by default\n";

static okl_dtype dtype_named(const char *name) {
    if (strcmp(name, "f32") == 0) return OKL_F32;
    if (strcmp(name, "bf16") == 0) return OKL_BF16;
    fail("--dtype takes f32 or bf16, not '%s'", name);
}

options parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"device", required_argument, NULL, 'd'}, {"dtype", required_argument, NULL, 't'},
        {"layers", required_argument, NULL, 'l'}, {"width", required_argument, NULL, 'w'},
        {"heads", required_argument, NULL, 'a'},  {"context", required_argument, NULL, 'c'},
        {"batch", required_argument, NULL, 'b'},  {"steps", required_argument, NULL, 'n'},
        {"rate", required_argument, NULL, 'r'},   {"dropout", required_argument, NULL, 'p'},
        {"clip", required_argument, NULL, 'k'},   {"seed", required_argument, NULL, 's'},
        {"every", required_argument, NULL, 'e'},  {"sample", required_argument, NULL, 'm'},
        {"help", no_argument, NULL, 'h'},         {0}};
    options o = {
        .dtype = OKL_F32, .layers = 2, .width = 64, .heads = 4, .context = 64, .batch = 16};
    o.steps = 500, o.rate = 0.01, o.dropout = 0.1, o.clip = 1, o.every = 25, o.sample = 200;
    int letter;
    while ((letter = getopt_long(argc, argv, "", known, NULL)) != -1 && !strchr("h?", letter)) {
        if (letter == 'd') o.device = optarg;
        if (letter == 't') o.dtype = dtype_named(optarg);
        if (letter == 'l') o.layers = whole("--layers", optarg, 1, 1000);
        if (letter == 'w') o.width = whole("--width", optarg, 1, 65536);
        if (letter == 'a') o.heads = whole("--heads", optarg, 1, 65536);
        if (letter == 'c') o.context = whole("--context", optarg, 1, 65536);
        if (letter == 'b') o.batch = whole("--batch", optarg, 1, 65536);
        if (letter == 'n') o.steps = whole("--steps", optarg, 1, 1e9);
        if (letter == 'r') o.rate = number("--rate", optarg, 0, 1000);
        if (letter == 'p') o.dropout = number("--dropout", optarg, 0, 0.99);
        if (letter == 'k') o.clip = number("--clip", optarg, 1e-9, 1e9);
        if (letter == 's') o.seed = whole("--seed", optarg, 0, 4e9);
        if (letter == 'e') o.every = whole("--every", optarg, 1, 1e9);
        if (letter == 'm') o.sample = whole("--sample", optarg, 0, 1e9);
    }
    if (letter != -1 || argc - optind != 1) {
        fputs(USAGE, letter == 'h' ? stdout : stderr);
        exit(letter == 'h' ? EXIT_SUCCESS : 2);
    }
    if (o.width % o.heads)
        fail("%" PRId64 " heads cannot share a width of %" PRId64 " evenly", o.heads, o.width);
    o.path = argv[optind];
    return o;
}
