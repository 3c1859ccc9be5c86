/* A plan is a kernel and its launch. Making one takes a job and a description of the device, and
 * touches no device and no memory of the job. */
#pragma once

#include "device/backend.h"
#include "layout.h"

/* A template of a family's folder. `make gen` describes each, in generated/loops. */
typedef struct {
    const char *name;   /* such as "map/dense" */
    const char *shared; /* NULL, or the template that goes before it */
    const char *before; /* NULL, or the one that goes before the op's code */
    const struct okl_family *family;
    int option_count;                          /* of its family */
    const char *const *options, *const *roles; /* the common ones, the family's, then NULL */
} okl_loop;

enum {
    OKL_RAGGED = 1, /* vectors may be unaligned, or hang over the end of a row */
    OKL_WIDE = 2,   /* indices and subscripts take 64 bits */
};

/* The most that a kernel may count in 32 bits. The rest is for threads that run past the end. */
enum { OKL_MOST_IN_32_BITS = INT32_MAX - (1 << 24) };

enum { OKL_USUAL_GROUP = 256, OKL_MAX_OPTIONS = 32 };
enum { OKL_TUNED_SITES = 16 }; /* any further ones are read an element at a time */

/* With a job's step and dtypes, this fixes a kernel's source. */
typedef struct {
    const okl_loop *loop;
    uint8_t flags;
    uint8_t vector, items;        /* elements in a vector, and vectors that a thread holds */
    uint8_t resident;             /* groups that must fit on a multiprocessor at once; 0 for any */
    uint16_t group;               /* threads */
    bool by_value;                /* see okl__words_by_value */
    int options[OKL_MAX_OPTIONS]; /* the family's own */
    int sites[OKL_TUNED_SITES];   /* see sites.h */
} okl_variant;

typedef struct {
    const okl_target *target;
    okl_variant variant;
    int operands, starts, word_count; /* of `words`; the starts are those of buffers */
    okl_launch launch;
} okl_plan;

/* The most elements that a thread can take through a part at once. */
int okl__lane_limit(const okl_part *part);
/* The elements in a vector of the widest of these operands, or fewer for a costly map. */
int okl__vector(const okl_job *job, uint32_t operands);
uint16_t okl__usual_group(const okl_target *target);

/* Starts the launch with the buffers, and the arguments with `words`: each operand's start, in
 * bytes or for an index in ones, then the uniforms, then the origins of okl__rebased. The planner
 * then sets the grid, and gives the other arguments to its loop's generated okl__pack_NAME. */
void okl__begin_plan(const okl_target *target, const okl_job *job, const okl_layout *layout,
                     const okl_variant *variant, okl_plan *plan);
/* For okl__pack_NAME, once the arguments have come to so many bytes. */
void okl__end_plan(okl_plan *plan, size_t bytes);
