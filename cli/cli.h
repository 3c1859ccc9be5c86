/* What the subcommands of `opkiln` share. A function that meets bad input says so and exits. */
#ifndef OKL_CLI_H
#define OKL_CLI_H

#include "base/error.h"
#include "base/integers.h"
#include "device/backend.h"
#include "kernel/family.h"

#include <opkiln/indices.h>

enum { EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_MISSING = 3 };
enum { MAX_FLAGS = 20 };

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
#define LAYOUT_FLAGS \
    {"--transpose", "NAMES", "tensors whose last two axes are swapped in memory"}, \
    {"--channels-last", "NAMES", "tensors whose axis 1 comes last in memory"}, \
    {"--strides", "LIST", "tensors' strides, in elements: x=1x4096,w=-1"}
#define SAMPLE_FLAGS \
    {"--shape", "SHAPE", "of every tensor (default: 4096x4096); MxKxN for matmul"}, \
    {"--sizes", "LIST", "of the op's named indices: m=16,k=4096"}, \
    {"--inputs", "SHAPES", "or .npy files, for each input: 64x768,w.npy"}, \
    {"--outputs", "SHAPES", "of each output, where the inputs do not imply them"}, \
    {"--scalars", "LIST", "the scalars (default: all 1, if the op takes that)"}, \
    LAYOUT_FLAGS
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
/* What printf would print. It lasts as long. */
OKL_PRINTF(1) char *text_of(const char *format, ...);
bool ends_with(const char *text, const char *end);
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
const okl_cross_compiler *find_architecture(const char *name, okl_target *target);
/* Opens --device. */
okl_context *open_device(const cli_args *args);

/* own.c */

typedef struct {
    int first; /* for okl_nth_op: the app's first op, or 0 if it has none */
    int files; /* how many of the first operands are spec files */
} cli_own;

/* Registers the ops of those files, and of --library. */
cli_own load_own_ops(const cli_args *args);

/* build.c */

/* Has opkiln-gen build spec files, and gives dlopen's handle on the library. */
void *build_specs(char *const *files, int count);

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
    bool has_scalars; /* of a sample: they were given */
    okl_axes axes;
    int operand_count; /* of those after the op's name */
    char *const *operands;
    uint32_t from_files;               /* the tensors that have values in `files` */
    okl_tensor files[OKL_MAX_TENSORS]; /* on the host, in the dtypes of `tensors` */
} cli_call;

/* The op that the operands name, and the axes of --axes. */
cli_call begin_call(const cli_args *args);
static inline int tensor_count(const okl_op *op) {
    return op->out_count + op->in_count;
}
int find_tensor(const okl_op *op, const char *name);
/* A bit for each tensor that the flag lists. */
uint32_t named_tensors(const cli_args *args, const okl_op *op, const char *name);
/* Reads "4096x768", and returns the rank. */
int parse_shape(const char *text, int64_t *shape);
/* The items of a flag's list, or NULL if it was not given. */
const char *const *one_each(const cli_args *args, const okl_op *op, const char *name,
                            const char *separator, int wanted);
okl_status run_call(okl_context *ctx, cli_call *call);

/* form.c */

/* Gives the call its form, and its tensors their dtypes, by --dtype or by its files. `texts` has
 * what was typed for each tensor, or NULL; those that name .npy files are loaded. */
void choose_form(const cli_args *args, cli_call *call, const char *const *texts);

/* files.c */

static inline bool is_npy(const char *text) {
    return text && ends_with(text, ".npy");
}
/* These two give row-major host tensors. The second quits if more than rounding would be lost. */
okl_tensor load_file(const char *path);
okl_tensor convert_file(const char *path, okl_tensor t, okl_dtype dtype);
/* The files of --save, one for each output, or NULL. Quits if one could not be saved. */
const char *const *files_to_save(const cli_args *args, const cli_call *call);
/* Returns the dtype that the file has. */
okl_dtype save_file(const char *path, okl_tensor t);

/* layout.c */

/* A bit for each tensor that LAYOUT_FLAGS name. */
uint32_t laid_out(const cli_args *args, const okl_op *op);
/* Gives the call's tensor `i`, of which only the dtype and shape count, memory in that layout. */
void lay_out(const cli_args *args, okl_context *ctx, cli_call *call, int i);
/* Sets its elements to those of a row-major host tensor. Those in one place must be equal. */
void set_values(okl_context *ctx, const cli_call *call, int i, okl_tensor values);
/* The bytes that a view reaches, each counted once. */
int64_t bytes_reached(okl_tensor t);

/* sample.c */

/* Gives the call tensors and scalars, by its operands and SAMPLE_FLAGS. No element is set. If it is
 * to be `timed`, sizes that are not given are kept small enough for that. */
void make_sample(const cli_args *args, okl_context *ctx, cli_call *call, bool timed);
/* Makes the call on a dry context, to settle the scalars that were not given and the shapes of the
 * outputs in `left`. If it fails, it settles just the scalars. */
bool rehearse(const cli_args *args, cli_call *call, uint32_t left);
/* Quits if the call fails, and says which flags change the sample. */
void run_sample(okl_context *ctx, cli_call *call);

/* sizes.c */

/* The three steps of --sizes: for the shape that a sample starts from; for the axes along which the
 * indices run; and for indices with a range of their own, which takes rehearsals. */
void size_shape(const cli_args *args, const cli_call *call, okl_sample_call *sample);
void size_axes(const cli_args *args, cli_call *call);
void size_ranges(const cli_args *args, cli_call *call, uint32_t left);

/* work.c. These take a call that the op accepts, with all its shapes. */

okl_measures measure_indices(const cli_call *call);
/* Whether its named indices may keep a cpu busy for seconds. */
bool is_laborious(const cli_call *call);
/* The multiplications of its products; 0 if it has none, or they depend on a mask. */
double count_terms(const cli_call *call, bool on_cpu);

/* cache.c */

typedef struct {
    int64_t entries, bytes; /* of kernels */
    int64_t builds, build_bytes;
} cli_usage;

/* --folder, else the cache's. Quits if there is neither. */
const char *cache_folder(const cli_args *args);
cli_usage folder_usage(const char *path);

#endif
