/* What the subcommands of `opkiln` share. A function that meets bad input says so and exits. */
#ifndef OKL_CLI_H
#define OKL_CLI_H

#include "base/error.h"
#include "device/backend.h"

#include <opkiln/indices.h>

enum { EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_MISSING = 3 };
enum { MAX_FLAGS = 16 };

typedef struct {
    const char *name;
    const char *value; /* what the help calls it; "" if the flag takes none */
    const char *help;
} cli_flag;

typedef struct cli_args cli_args;

typedef struct {
    const char *name, *operands, *summary, *details;
    int least, most; /* operands */
    cli_flag flags[MAX_FLAGS + 1];
    void (*run)(const cli_args *args);
} cli_command;

struct cli_args {
    const cli_command *command;
    int count;
    char **operands;
    const char *values[MAX_FLAGS];
};

extern const cli_command devices_command, ops_command, eval_command, source_command, bench_command,
    trace_command, cache_command, precompile_command;

/* clang-format off */
#define LIBRARY_FLAGS \
    {"--library", "FILE", "a shared library with an app's own ops"}, \
    {"--prefix", "NAME", "their prefix (default: NAME of libNAME.so)"}
#define CALL_FLAGS \
    {"--dtype", "T[,U]", "the dtype, or two as in cast's f32,i8 (default: f32)"}, \
    {"--i32", "NAMES", "inputs that are declared i64, to pass as i32"}, \
    {"--axes", "LIST", "the axes to reduce, such as 0,2 or all (default: -1)"}, \
    {"--device", "NAME", "cuda, cuda:1, opencl or cpu (default: as for an app)"}
#define SAMPLE_FLAGS \
    {"--shape", "SHAPE", "of every tensor (default: 4096x4096); MxKxN for matmul"}, \
    {"--inputs", "SHAPES", "of each input, where they differ: 64x768,768"}, \
    {"--outputs", "SHAPES", "of each output, where the inputs do not imply them"}, \
    {"--transpose", "NAMES", "tensors whose last two axes are swapped in memory"}, \
    {"--channels-last", "NAMES", "tensors whose axis 1 comes last in memory"}, \
    {"--scalars", "LIST", "the scalars (default: all 1, if the op takes that)"}
/* clang-format on */

/* main.c */

/* The value that a flag was given, else `otherwise`. */
const char *flag(const cli_args *args, const char *name, const char *otherwise);

/* support.c */

OKL_PRINTF(2) _Noreturn void quit(int code, const char *format, ...);
/* Quits with the library's message, unless `status` is OKL_OK. */
void must(okl_status status);
void *must_allocate(size_t count, size_t size);
/* The fields of a text between separators, then NULL. They last as long as the process. */
const char *const *split(const char *text, const char *separators);
double seconds(void);

/* choose.c */

/* The name of that index, or NULL past the last. */
typedef const char *name_fn(const void *list, int index);
/* The index of `word` among the names. `kind` reads as "op"; `hint` says where they are listed,
 * or is NULL to list them. */
int choose(const char *kind, const char *word, name_fn *name, const void *list, const char *hint);
/* Quits as `choose` does, with the name nearest to `meant`. */
_Noreturn void refuse(const char *kind, const char *word, const char *meant, name_fn *name,
                      const void *list, const char *hint);
/* A name_fn for an array of strings that ends in NULL. */
const char *nth_string(const void *list, int index);

/* names.c */

const okl_op *find_op(const char *name);
okl_dtype find_dtype(const char *name);
/* Registers the ops of --library, if it was given. Returns the index of the first op to list. */
int load_library(const cli_args *args);
const okl_cross_compiler *find_architecture(const char *name, okl_target *target);
/* Opens --device. */
okl_context *open_device(const cli_args *args);

/* numbers.c */

/* The context for work on host tensors. */
okl_context *host_context(void);
/* `name` says in messages what the text is for. */
okl_scalar parse_scalar(const char *name, const char *text);
/* A host tensor, from "2", "1,2,3" or "[[1, 2], [3, 4]]". */
okl_tensor parse_tensor(const char *name, const char *text, okl_dtype dtype);
/* Prints a row-major host tensor in the form that parse_tensor reads. */
void print_tensor(okl_tensor t);
int64_t element_count(const okl_tensor *t);

/* call.c */

typedef struct {
    const okl_op *op;
    const okl_form *form;
    okl_step step;                       /* its last */
    const okl_nest *nest;                /* if it has named indices */
    okl_tensor tensors[OKL_MAX_TENSORS]; /* outputs first */
    okl_scalar scalars[OKL_MAX_SCALARS];
    okl_axes axes;
} cli_call;

/* The op of the first operand, the axes of --axes, and empty tensors with their dtypes. */
cli_call begin_call(const cli_args *args);
int find_tensor(const okl_op *op, const char *name);
/* A bit for each tensor that the flag lists. */
uint32_t named_tensors(const cli_args *args, const okl_op *op, const char *name);
/* Reads "4096x768", and returns the rank. */
int parse_shape(const char *text, int64_t *shape);
/* The items of a flag's list, or NULL if it was not given. */
const char *const *one_each(const cli_args *args, const char *name, const char *separator,
                            int wanted);
okl_status run_call(okl_context *ctx, cli_call *call);

/* sample.c */

/* Gives the call tensors, whose elements are not set, and scalars, by SAMPLE_FLAGS. */
void make_sample(const cli_args *args, okl_context *ctx, cli_call *call);
/* Quits if the call fails, and says which flags change the sample. */
void run_sample(okl_context *ctx, cli_call *call);

/* cache.c */

typedef struct {
    int64_t entries, bytes;
} cli_usage;

/* --folder, else the cache's. Quits if there is neither. */
const char *cache_folder(const cli_args *args);
cli_usage folder_usage(const char *path);

#endif
